//! Copies of results to the host, each with completion markers.
//!
//! A staging buffer maps successfully even if the commands that should have filled it never ran: after
//! a rejected submission, or when Metal's watchdog aborts one. So it is also sent marker words, with a
//! serial number that no earlier readback had.

use std::ops::Range;
use std::pin::Pin;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak, mpsc};
use std::task::{self, Poll};
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use parking_lot::Mutex;
use wgpu::BufferUsages as Usage;

use super::Context;
use super::parameters::ParameterBlock;
use super::pool::{BufferPool, get_size_class};
use crate::{Error, Result};

const MIN_STAGING_BYTES: u64 = 1 << 16;
/// How long `wait` allows for another thread to submit the encoder, once all earlier work is done.
const SUBMISSION_TIMEOUT: Duration = Duration::from_secs(1);
const POLL_INTERVALS: Range<Duration> = Duration::from_micros(20)..Duration::from_millis(2);

/// Bytes of a buffer that are to be read.
pub(crate) struct Region<'a> {
    pub buffer: &'a wgpu::Buffer,
    pub bytes: Range<u64>,
}

/// A serial number in device memory.
pub(super) struct Marker {
    pub block: ParameterBlock,
    pub serial: u32,
}

impl Marker {
    pub fn new(context: &Context) -> Result<Self> {
        static NEXT_SERIAL: AtomicU32 = AtomicU32::new(1);
        // New buffers hold zeros, so every serial is odd.
        let serial = NEXT_SERIAL.fetch_add(2, Relaxed);
        Ok(Self { block: context.parameters.write_block(context, [&serial.to_ne_bytes()[..]].into_iter())?, serial })
    }
}

/// Staging buffers for reading.
#[derive(Clone, Default)]
pub(crate) struct ReadbackPool(Arc<Mutex<BufferPool>>);

/// A staging buffer with values and then markers.
pub(super) struct Staging {
    pub buffer: wgpu::Buffer,
    pub value_bytes: u64,
    pub total_bytes: u64,
    serial: u32,
    pool: ReadbackPool,
}

impl ReadbackPool {
    pub(super) fn take_staging(
        &self,
        context: &Context,
        regions: &[Region<'_>],
        marker: &Marker,
        marker_count: u64,
    ) -> Result<Staging> {
        let value_bytes: u64 = regions.iter().map(|region| region.bytes.end - region.bytes.start).sum();
        let total_bytes = value_bytes + 4 * marker_count;
        let size = get_size_class(total_bytes.max(MIN_STAGING_BYTES));
        let size = size.min(context.capabilities.max_binding_bytes).max(total_bytes);
        let idle = self.0.lock().take(size..);
        let buffer = idle.map_or_else(|| context.create_buffer(size, Usage::MAP_READ | Usage::COPY_DST), Ok)?;
        context.lock_counters().bytes_downloaded += value_bytes;
        Ok(Staging { buffer, value_bytes, total_bytes, serial: marker.serial, pool: self.clone() })
    }

    pub(super) fn trim(&self, max_bytes: u64) {
        self.0.lock().trim(max_bytes);
    }

    /// Records copies of `regions` into the caller's encoder. `convert` gets their values, concatenated.
    pub fn record<T>(
        &self,
        context: &Arc<Context>,
        encoder: &mut wgpu::CommandEncoder,
        regions: &[Region<'_>],
        convert: impl Fn(Vec<f32>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Readback<T>> {
        let marker = Marker::new(context)?;
        let staging = self.take_staging(context, regions, &marker, 1)?;
        staging.copy_values(encoder, regions);
        marker.block.copy_word(encoder, &staging.buffer, staging.value_bytes);
        let (sender, receiver) = oneshot::channel();
        encoder.map_buffer_on_submit(
            &staging.buffer.clone(),
            wgpu::MapMode::Read,
            ..staging.total_bytes,
            move |outcome| {
                drop(marker);
                // The receiver may have been dropped.
                let _ = sender.send(outcome.ok().and_then(|()| staging.take_values()));
            },
        );
        Ok(Readback { context: Arc::clone(context), receiver, convert: Box::new(convert), poller: None })
    }
}

impl Staging {
    pub fn copy_values(&self, encoder: &mut wgpu::CommandEncoder, regions: &[Region<'_>]) {
        let mut offset = 0;
        for Region { buffer, bytes } in regions.iter().filter(|region| !region.bytes.is_empty()) {
            encoder.copy_buffer_to_buffer(buffer, bytes.start, &self.buffer, offset, bytes.end - bytes.start);
            offset += bytes.end - bytes.start;
        }
    }

    /// Reads the mapped buffer, and returns it to its pool. `None` if it is no longer mapped.
    pub fn take_values(self) -> Option<Result<Vec<f32>>> {
        let mut values: Vec<f32> =
            bytemuck::pod_collect_to_vec(&self.buffer.get_mapped_range(..self.total_bytes).ok()?);
        self.buffer.unmap();
        self.pool.0.lock().insert(self.buffer);
        let is_complete = values.drain(self.value_bytes as usize / 4..).all(|marker| marker.to_bits() == self.serial);
        let message = "a submission was rejected or aborted, so its result is missing";
        Some(if is_complete { Ok(values) } else { Err(Error::Gpu(message.into())) })
    }
}

/// A result on its way from the GPU, once its encoder has been submitted.
#[must_use = "dropping a readback discards its result"]
pub struct Readback<T> {
    context: Arc<Context>,
    receiver: oneshot::Receiver<Option<Result<Vec<f32>>>>,
    convert: Box<dyn Fn(Vec<f32>) -> Result<T> + Send + Sync>,
    /// The waker for a device failure. A thread polls the device for as long as this exists.
    poller: Option<Arc<Mutex<task::Waker>>>,
}

impl<T> Readback<T> {
    /// The result if it has arrived. Never blocks.
    pub fn try_take(&mut self) -> Option<Result<T>> {
        let status = self.context.poll(None);
        match self.receiver.try_recv() {
            Ok(None) => status.err().map(Err),
            Ok(Some(values)) => Some(self.finish(values)),
            Err(oneshot::Canceled) => Some(Err(Error::Cancelled)),
        }
    }

    /// Blocks until the result has arrived, but not for work that was submitted after it.
    /// It is an error if the encoder has not been submitted.
    pub fn wait(mut self) -> Result<T> {
        let (sender, idle_since) = mpsc::channel();
        self.context.queue.on_submitted_work_done(move || _ = sender.send(Instant::now()));
        let (mut intervals, mut deadline) = (get_poll_intervals(), None);
        loop {
            // The deadline is read first, so that a pause of this thread cannot skip the last poll.
            deadline = deadline.or_else(|| Some(idle_since.try_recv().ok()? + SUBMISSION_TIMEOUT));
            let is_overdue = deadline.is_some_and(|deadline| Instant::now() > deadline);
            match self.try_take() {
                Some(result) => return result,
                None if is_overdue => return Err(Error::NotSubmitted),
                None => std::thread::sleep(intervals.next().unwrap_or(POLL_INTERVALS.end)),
            }
        }
    }

    fn finish(&self, values: Option<Result<Vec<f32>>>) -> Result<T> {
        (self.convert)(values.ok_or_else(|| self.context.get_map_error())??)
    }
}

impl<T> Future for Readback<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<Result<T>> {
        let status = self.context.poll(None);
        let result = match Pin::new(&mut self.receiver).poll(task) {
            Poll::Ready(values) => values.map_or(Err(Error::Cancelled), |values| self.finish(values)),
            Poll::Pending if let Err(error) = status => Err(error),
            Poll::Pending => {
                match &self.poller {
                    Some(waker) => waker.lock().clone_from(task.waker()),
                    None => self.poller = Some(spawn_poller(&self.context, task.waker())),
                }
                return Poll::Pending;
            }
        };
        self.poller = None;
        Poll::Ready(result)
    }
}

/// wgpu runs callbacks only when the device is polled, which the caller may never do.
fn spawn_poller(context: &Arc<Context>, waker: &task::Waker) -> Arc<Mutex<task::Waker>> {
    let (context, waker) = (Arc::clone(context), Arc::new(Mutex::new(waker.clone())));
    let weak_waker: Weak<_> = Arc::downgrade(&waker);
    std::thread::spawn(move || {
        for interval in get_poll_intervals() {
            std::thread::sleep(interval);
            let Some(waker) = weak_waker.upgrade() else { return };
            if context.poll(None).is_err() {
                // An executor may poll the future from inside `wake`, which takes the lock.
                let waker = waker.lock().clone();
                return waker.wake();
            }
        }
    });
    waker
}

/// Exponential backoff. A blocking wait needs the submission's index, which only the caller has.
fn get_poll_intervals() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(POLL_INTERVALS.start), |interval| Some(interval.mul_f32(1.25).min(POLL_INTERVALS.end)))
}
