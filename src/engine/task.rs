//! Work that is awaited.
//!
//! An analysis alternates between the GPU and float64 work on the host, which would stall an executor
//! however the GPU was awaited. So each task has a thread, and needs no particular runtime.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use futures_channel::oneshot;

use super::Engine;
use crate::{Array, Concepts, Error, Options, Report, Result, Rows, SharedRows};

/// Work under way. Await it, or [`wait`](Self::wait) for it. Dropping it cancels the work.
#[must_use = "dropping a task cancels it"]
pub struct Task<T> {
    receiver: oneshot::Receiver<std::thread::Result<Result<T>>>,
    is_dropped: Arc<AtomicBool>,
}

impl Engine {
    /// Starts any work with this engine's device and compiled kernels.
    pub fn spawn<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Task<T> {
        let ((sender, receiver), is_dropped) = (oneshot::channel(), Arc::new(AtomicBool::new(false)));
        let engine = self.cancellable(Arc::clone(&is_dropped));
        std::thread::spawn(move || sender.send(catch_unwind(AssertUnwindSafe(|| work(&engine)))).is_ok());
        Task { receiver, is_dropped }
    }

    /// [`analyze`](Self::analyze), to be awaited. Samples in a wgpu buffer are copied first,
    /// so the app may rewrite it as soon as this returns. [`BufferMatrix::immutable`](crate::BufferMatrix::immutable) skips the copy.
    pub fn analyze_async(
        &self,
        samples: impl Rows + Send + 'static,
        concepts: &Concepts,
        options: &Options,
    ) -> Task<Report> {
        let (concepts, options) = (concepts.clone(), options.clone());
        let snapshot = samples.is_volatile().then(|| self.take_snapshot(&samples));
        self.spawn(move |engine| match snapshot {
            Some(snapshot) => engine.analyze(&*snapshot?, &concepts, &options),
            None => engine.analyze(&samples, &concepts, &options),
        })
    }

    /// A copy on the device if the samples are read there, and otherwise on the host.
    fn take_snapshot(&self, samples: &dyn Rows) -> Result<SharedRows<'static>> {
        Ok(match self.selector.get_open_gpu().and_then(|gpu| gpu.device.find_buffer(samples)) {
            Some(matrix) => Arc::new(self.buffer_rows(matrix.clone())?.snapshot()?),
            None => Arc::new(Array::from_vec(samples.to_vec()?, samples.width())?.named(samples.name())),
        })
    }

    /// An engine on the same device, whose work stops once `stop` is set.
    pub(crate) fn cancellable(&self, stop: Arc<AtomicBool>) -> Self {
        let mut engine = self.fork();
        let inherited = engine.cpu.reporter.0.clone();
        engine.on_progress(move |progress| match &inherited {
            _ if stop.load(Relaxed) => ControlFlow::Break(()),
            Some(callback) => callback(progress),
            None => ControlFlow::Continue(()),
        });
        engine
    }
}

impl<T> Task<T> {
    /// Blocks until the work is done.
    pub fn wait(self) -> Result<T> {
        pollster::block_on(self)
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let unwrap = |outcome: std::thread::Result<_>| outcome.unwrap_or_else(|panic| resume_unwind(panic));
        Pin::new(&mut self.receiver).poll(context).map(|outcome| outcome.map_or(Err(Error::Cancelled), unwrap))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.is_dropped.store(true, Relaxed);
    }
}
