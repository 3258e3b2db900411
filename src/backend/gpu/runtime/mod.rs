//! Devices, buffers and submissions. Nothing here knows what a kernel computes.

pub(crate) mod adapter;
mod bind_groups;
mod command;
mod context;
mod parameters;
mod pipelines;
mod pool;
mod profiler;
mod readback;
mod stream;
mod upload;

pub(super) use command::{Access, Binding, Dispatch, Shader};
pub(super) use context::Capabilities;
pub use context::GpuCounters;
pub(crate) use context::{Context, GpuOptions};
pub use readback::Readback;
pub(super) use readback::{ReadbackPool, Region};
pub(super) use stream::Stream;
pub(super) use upload::{StagingRing, upload_rows};
