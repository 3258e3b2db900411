//! Decompositions, each written once over [`ComputeBackend`](crate::backend::ComputeBackend).

pub(crate) mod krylov;
mod qr;
mod ritz;
pub(crate) mod spectrum;
