//! The ordered commands of one job, with the buffers and bind groups that they reuse.
//!
//! Recording never returns an error. The first failure is kept, later commands are skipped, and every
//! read reports it until the job ends.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};

use wgpu::{Buffer, BufferUsages as Usage, SubmissionIndex};

use super::bind_groups::BindGroupCache;
use super::command::Batch;
use super::pool::{BufferPool, get_size_class};
use super::readback::{Marker, ReadbackPool, Region, Staging};
use super::{Context, Dispatch, StagingRing, profiler};
use crate::{Error, Result};

/// Dispatches per submission. After a readback the device is idle, so the size starts small and doubles.
const BATCH_SIZES: std::ops::Range<usize> = 16..256;
/// Multiplications per submission, which keeps it well under a watchdog's timeout.
const MAX_BATCH_WORK: u64 = 1 << 36;
/// Unfinished submissions. More would only delay a cancellation.
const MAX_IN_FLIGHT: usize = 32;
/// Submissions between readbacks, each with a completion marker.
pub(super) const MAX_MARKER_COUNT: u64 = 1024;
/// A failed staging allocation loses the device, so writes are small.
const MAX_WRITE_BYTES: usize = 1 << 24;
/// Idle memory that is kept between jobs, unless the memory budget is under eight times this.
const MAX_IDLE_BYTES: u64 = 1 << 29;
/// Scratch buffers for a caller's encoder are at least this large, so that batches of most sizes share them.
const MIN_EXTERNAL_SCRATCH_BYTES: u64 = 1 << 20;

pub(crate) struct Stream {
    context: Arc<Context>,
    memory_budget: u64,
    pool: BufferPool,
    readbacks: ReadbackPool,
    bind_groups: BindGroupCache,
    pub staging_rings: Vec<StagingRing>,
    pending: Vec<Dispatch>,
    pending_work: u64,
    batch_size: usize,
    in_flight: VecDeque<SubmissionIndex>,
    /// Each submission since the last readback copies `marker` to the next word of `marker_log`.
    marker: Option<Marker>,
    marker_log: Option<Buffer>,
    marker_count: u64,
    /// Whether dispatches go to a caller's encoder, so that nothing is submitted.
    is_external: bool,
    failure: Option<Error>,
}

/// A submitted read, which can be waited for without the stream's lock.
pub(crate) struct PendingRead {
    context: Arc<Context>,
    submission: SubmissionIndex,
    values: mpsc::Receiver<Option<Result<Vec<f32>>>>,
}

impl PendingRead {
    pub fn wait(self) -> Result<Vec<f32>> {
        self.context.poll(Some(self.submission))?;
        // Another thread's poll may still be running the callback.
        self.values.recv().ok().flatten().ok_or_else(|| self.context.get_map_error())?
    }
}

impl Stream {
    pub fn new(context: Arc<Context>, memory_budget: u64) -> Self {
        Self {
            context,
            memory_budget,
            pool: BufferPool::default(),
            readbacks: ReadbackPool::default(),
            bind_groups: BindGroupCache::default(),
            staging_rings: Vec::new(),
            pending: Vec::new(),
            pending_work: 0,
            batch_size: BATCH_SIZES.start,
            in_flight: VecDeque::new(),
            marker: None,
            marker_log: None,
            marker_count: 0,
            is_external: false,
            failure: None,
        }
    }

    pub fn set_failure(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    pub fn check_failure(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Submits what is pending, and returns and clears the job's failure.
    pub fn finish_job(&mut self) -> Result<()> {
        self.flush();
        if !self.is_external {
            self.context.pipelines.save();
        }
        let Some(error) = self.failure.take() else { return Ok(()) };
        (self.marker, self.marker_count) = (None, 0);
        self.pending.clear();
        Err(error)
    }

    /// Prepares for reuse by another job: frees large buffers, and releases those of the caller.
    pub fn reset(&mut self) {
        self.pending.clear();
        self.is_external = false;
        let _ = self.finish_job();
        let max_bytes = MAX_IDLE_BYTES.min(self.memory_budget / 8);
        self.pool.trim(max_bytes);
        self.readbacks.trim(max_bytes / 8);
        self.bind_groups.retain(|buffer| self.pool.contains(buffer));
    }

    /// A storage buffer with arbitrary contents. Commands run in order, so its last use may still be pending.
    pub fn allocate(&mut self, bytes: u64) -> Result<Buffer> {
        let min_bytes = if self.is_external { MIN_EXTERNAL_SCRATCH_BYTES } else { 0 };
        let size = get_size_class(bytes.max(min_bytes)).min(self.context.capabilities.max_binding_bytes);
        if let Some(buffer) = self.pool.take(size..=if self.is_external { u64::MAX } else { size }) {
            return Ok(buffer);
        }
        if !self.is_external {
            self.free_idle_buffers((self.memory_budget / 4).max(MAX_IDLE_BYTES / 8));
        }
        self.context.create_buffer(size, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST)
    }

    pub fn release(&mut self, buffer: Buffer) {
        self.pool.insert(buffer);
    }

    /// Frees all but `max_bytes` of the idle buffers, and waits for the commands that keep them alive.
    pub fn free_idle_buffers(&mut self, max_bytes: u64) {
        let removed = self.pool.trim(max_bytes);
        if !removed.is_empty() {
            self.flush();
            self.bind_groups.retain(|buffer| !removed.contains(buffer));
            self.record(|stream| stream.context.poll(stream.in_flight.drain(..).next_back()));
        }
    }

    pub fn write(&mut self, buffer: &Buffer, bytes: &[u8]) {
        // A queue write runs before the dispatches that are not yet submitted.
        if self.pending.iter().flat_map(|dispatch| &dispatch.bindings).any(|binding| binding.buffer == *buffer) {
            self.flush();
        }
        self.context.lock_counters().bytes_uploaded += bytes.len() as u64;
        for (offset, part) in (0..).step_by(MAX_WRITE_BYTES).zip(bytes.chunks(MAX_WRITE_BYTES)) {
            self.record(|Self { context, .. }| {
                context.run_with_error_scopes(|| context.queue.write_buffer(buffer, offset, part))
            });
            if part.len() == MAX_WRITE_BYTES {
                self.record(|stream| stream.submit(|_| ()));
            }
        }
    }

    /// `work` is the number of multiplications, where that can be large.
    pub fn dispatch(&mut self, dispatch: Dispatch, work: u64) {
        if self.failure.is_none() {
            self.pending.push(dispatch);
            self.pending_work += work;
        }
        if self.pending.len() >= self.batch_size || self.pending_work >= MAX_BATCH_WORK {
            self.flush();
            self.batch_size = (2 * self.batch_size).min(BATCH_SIZES.end);
        }
    }

    /// Starts the pending dispatches, without waiting for them.
    pub fn flush(&mut self) {
        if !self.pending.is_empty() && !self.is_external {
            self.record(|stream| stream.submit(|_| ()));
        }
    }

    /// Submits the pending dispatches, followed by the commands of `append`.
    pub(super) fn submit_with(&mut self, append: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<SubmissionIndex> {
        self.record(|stream| stream.submit(append)).ok_or_else(|| self.failure.clone().unwrap_or(Error::Cancelled))
    }

    /// Submits the pending dispatches, and a copy of `regions` to the host.
    pub fn start_read(&mut self, regions: &[Region<'_>]) -> Result<PendingRead> {
        self.check_failure()?;
        let (marker, marker_log) = (self.take_marker()?, self.get_marker_log()?);
        let staging = self.readbacks.take_staging(&self.context, regions, &marker, self.marker_count + 1)?;
        let (earlier_bytes, (sender, values)) = (4 * std::mem::take(&mut self.marker_count), mpsc::channel());
        let submission = self.submit_batch(|encoder| {
            staging.copy_values(encoder, regions);
            if earlier_bytes > 0 {
                encoder.copy_buffer_to_buffer(&marker_log, 0, &staging.buffer, staging.value_bytes, earlier_bytes);
            }
            marker.block.copy_word(encoder, &staging.buffer, staging.value_bytes + earlier_bytes);
        })?;
        self.map_staging(staging, sender)?;
        self.context.lock_counters().readbacks += 1;
        self.batch_size = BATCH_SIZES.start;
        Ok(PendingRead { context: Arc::clone(&self.context), submission, values })
    }

    /// From now on, dispatches are kept for [`encode_external`](Self::encode_external).
    pub fn make_external(&mut self) {
        self.is_external = true;
    }

    /// Moves the pending dispatches to a caller's encoder.
    pub fn encode_external(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        let dispatches = std::mem::take(&mut self.pending);
        self.finish_job()?;
        let batch = Batch::prepare(&self.context, &mut self.bind_groups, dispatches)?;
        batch.encode(encoder, None);
        encoder.on_submitted_work_done(move || drop(batch.blocks));
        Ok(())
    }

    /// Drops the bind groups that keep a caller's buffer alive.
    pub fn forget_buffer(&mut self, buffer: &Buffer) {
        self.bind_groups.retain(|other| other != buffer);
    }

    /// Runs `work` unless the job has failed, and keeps its error.
    fn record<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        self.check_failure().and_then(|()| work(self)).map_err(|error| self.set_failure(error)).ok()
    }

    fn take_marker(&mut self) -> Result<Marker> {
        self.marker.take().map_or_else(|| Marker::new(&self.context), Ok)
    }

    fn get_marker_log(&mut self) -> Result<Buffer> {
        let create = || self.context.create_buffer(4 * MAX_MARKER_COUNT, Usage::COPY_SRC | Usage::COPY_DST);
        let buffer = self.marker_log.take().map_or_else(create, Ok)?;
        Ok(self.marker_log.insert(buffer).clone())
    }

    fn map_staging(&self, staging: Staging, sender: mpsc::Sender<Option<Result<Vec<f32>>>>) -> Result<()> {
        let (buffer, bytes) = (staging.buffer.clone(), ..staging.total_bytes);
        let on_mapped =
            move |outcome: Result<(), _>| _ = sender.send(outcome.ok().and_then(|()| staging.take_values()));
        self.context.run_with_error_scopes(|| buffer.map_async(wgpu::MapMode::Read, bytes, on_mapped))
    }

    /// A submission that logs its marker for the next readback.
    fn submit(&mut self, append: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<SubmissionIndex> {
        if self.marker_count == MAX_MARKER_COUNT {
            self.start_read(&[])?.wait()?;
        }
        let (marker, marker_log, offset) = (self.take_marker()?, self.get_marker_log()?, 4 * self.marker_count);
        let submission = self.submit_batch(|encoder| {
            append(encoder);
            marker.block.copy_word(encoder, &marker_log, offset);
        })?;
        (self.marker, self.marker_count) = (Some(marker), self.marker_count + 1);
        Ok(submission)
    }

    fn submit_batch(&mut self, append: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<SubmissionIndex> {
        let context = &*self.context;
        let batch = Batch::prepare(context, &mut self.bind_groups, std::mem::take(&mut self.pending))?;
        let timestamps = profiler::create_timestamps(context, &batch)?;
        let commands = context.run_with_error_scopes(|| {
            let mut encoder = context.device.create_command_encoder(&Default::default());
            batch.encode(&mut encoder, timestamps.as_ref());
            append(&mut encoder);
            encoder.finish()
        })?;
        let submission = context.submit(commands)?;
        self.pending_work = 0;
        self.in_flight.push_back(submission.clone());
        if self.in_flight.len() > MAX_IN_FLIGHT {
            context.poll(self.in_flight.pop_front())?;
        }
        timestamps.map_or(Ok(()), |timestamps| profiler::add_kernel_seconds(context, &batch, &timestamps))?;
        Ok(submission)
    }
}
