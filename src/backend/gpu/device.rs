//! An opened GPU, and the streams that jobs lease from it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use parking_lot::Mutex;

use super::runtime::{Context, Stream};
use super::{Adapter, Gpu, GpuCounters};
use crate::data::{BufferMatrix, Rows};
use crate::progress::ProgressReporter;

/// Each idle stream keeps its buffers, so only as many are kept as usually run side by side.
const MAX_IDLE_STREAM_COUNT: usize = 4;

#[derive(Clone)]
pub(crate) struct GpuDevice {
    pub adapter: Adapter,
    pub(super) context: Arc<Context>,
    pub(super) memory_budget: u64,
    idle_streams: Arc<Mutex<Vec<Arc<Mutex<Stream>>>>>,
}

/// One job's exclusive use of a stream. It ends when the job's back end and all its matrices are dropped.
pub(super) struct StreamLease {
    pub device: GpuDevice,
    pub stream: Arc<Mutex<Stream>>,
    pub active_job_count: AtomicUsize,
    is_reusable: bool,
}

impl GpuDevice {
    pub fn new(context: Context, memory_budget: u64) -> Self {
        let adapter = Adapter::describe(&context.device.adapter_info());
        Self { adapter, context: context.into(), memory_budget, idle_streams: Arc::default() }
    }

    /// A back end whose commands and failures are separate from those of every other.
    pub fn create_backend(&self, reporter: ProgressReporter) -> Gpu {
        let idle = self.idle_streams.lock().pop();
        self.lease_stream(idle, true, reporter)
    }

    /// The same with buffers that no later job gets, since a caller's encoders may refer to them at any time.
    pub(super) fn create_exclusive_backend(&self) -> Gpu {
        self.lease_stream(None, false, ProgressReporter::default())
    }

    /// The counters since the last call.
    pub fn take_counters(&self) -> GpuCounters {
        std::mem::take(&mut self.context.lock_counters())
    }

    /// The caller's buffer, if `rows` lie in one on this device.
    pub fn find_buffer<'a>(&self, rows: &'a dyn Rows) -> Option<&'a BufferMatrix> {
        rows.on_device().filter(|(device, _)| **device == self.context.device).map(|(_, matrix)| matrix)
    }

    #[cfg(test)]
    pub fn destroy(&self) {
        self.context.device.destroy();
    }

    fn lease_stream(&self, stream: Option<Arc<Mutex<Stream>>>, is_reusable: bool, reporter: ProgressReporter) -> Gpu {
        let stream =
            stream.unwrap_or_else(|| Mutex::new(Stream::new(Arc::clone(&self.context), self.memory_budget)).into());
        let lease = StreamLease { device: self.clone(), stream, active_job_count: 0.into(), is_reusable };
        Gpu { lease: lease.into(), reporter }
    }
}

impl Drop for StreamLease {
    fn drop(&mut self) {
        self.stream.lock().reset();
        let mut idle_streams = self.device.idle_streams.lock();
        if self.is_reusable && idle_streams.len() < MAX_IDLE_STREAM_COUNT {
            idle_streams.push(Arc::clone(&self.stream));
        }
    }
}
