//! The engine through its public interfaces. Library tests run on every back end.

mod agreement;
mod app;
mod auto;
mod bad_input;
#[cfg(feature = "cli")]
mod cli;
mod decisions;
mod definitions;
mod embedded;
#[cfg(feature = "text")]
mod encoder;
#[cfg(feature = "cli")]
mod endpoint;
mod explainer;
#[cfg(feature = "cli")]
mod explainer_cli;
#[cfg(feature = "files")]
mod files;
mod fitting;
mod gpu_runtime;
mod host_app;
mod properties;
mod scale;
mod support;
#[cfg(feature = "cli")]
mod workflow;
