//! Large uploads. Several threads fill reused staging buffers while the device copies and computes.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::mpsc;

use parking_lot::Mutex;
use rayon::prelude::*;
use wgpu::{BufferUsages as Usage, WriteOnly};

use super::{Context, Stream};
use crate::Result;
use crate::data::chunk_ranges;

const STAGING_BYTES: u64 = 4 << 20;
/// More threads than this would only wait for the bus.
const MAX_THREAD_COUNT: usize = 8;
/// A thread fills one buffer while the device reads the other.
const RING_SIZE: usize = 2;

/// One thread's staging buffers, oldest first.
#[derive(Default)]
pub(crate) struct StagingRing(VecDeque<InFlight>);

/// A staging buffer that is mapped again once `submission` is done.
struct InFlight {
    buffer: wgpu::Buffer,
    submission: wgpu::SubmissionIndex,
    is_mapped: mpsc::Receiver<bool>,
}

impl StagingRing {
    /// Creates a buffer while the ring has fewer than `capacity`.
    fn take_mapped(&mut self, context: &Context, size: u64, capacity: usize) -> Result<wgpu::Buffer> {
        let is_full = self.0.len() >= capacity;
        let Some(InFlight { buffer, submission, is_mapped }) = self.0.pop_front_if(|_| is_full) else {
            return context.create_buffer(size, Usage::MAP_WRITE | Usage::COPY_SRC);
        };
        context.poll(Some(submission))?;
        is_mapped.recv().is_ok_and(|is_mapped| is_mapped).then_some(buffer).ok_or_else(|| context.get_map_error())
    }

    fn push(&mut self, context: &Context, buffer: wgpu::Buffer, submission: wgpu::SubmissionIndex) -> Result<()> {
        let (sender, is_mapped) = mpsc::channel();
        let on_mapped = move |outcome: Result<(), _>| _ = sender.send(outcome.is_ok());
        context.run_with_error_scopes(|| buffer.map_async(wgpu::MapMode::Write, .., on_mapped))?;
        self.0.push_back(InFlight { buffer, submission, is_mapped });
        Ok(())
    }
}

/// Writes `row_count` rows of `row_bytes` each to the start of `target`. `fill` writes some of the rows,
/// with state of its own on each thread.
pub(crate) fn upload_rows<State: Default>(
    context: &Context,
    stream: &Mutex<Stream>,
    target: &wgpu::Buffer,
    [row_count, row_bytes]: [usize; 2],
    fill: impl Fn(&mut State, Range<usize>, WriteOnly<'_, [u8]>) -> Result<()> + Sync,
) -> Result<()> {
    let staging_bytes = STAGING_BYTES.min(context.capabilities.max_binding_bytes);
    let parts: Vec<_> = chunk_ranges(0..row_count, staging_bytes as usize / row_bytes).collect();
    let thread_count = rayon::current_num_threads().min(MAX_THREAD_COUNT).min(parts.len());
    let mut rings = std::mem::take(&mut stream.lock().staging_rings);
    rings.resize_with(rings.len().max(thread_count), StagingRing::default);

    let upload_parts = |(thread, ring): (usize, &mut StagingRing)| {
        let (mut state, own_parts) = (State::default(), parts.iter().skip(thread).step_by(thread_count));
        let capacity = own_parts.len().min(RING_SIZE);
        for rows in own_parts {
            let [offset, size] = [rows.start, rows.len()].map(|count| (count * row_bytes) as u64);
            let buffer = ring.take_mapped(context, staging_bytes, capacity)?;
            let mut view = buffer.get_mapped_range_mut(..size).map_err(|_| context.get_map_error())?;
            fill(&mut state, rows.clone(), view.slice(..))?;
            drop(view);
            context.run_with_error_scopes(|| buffer.unmap())?;
            let copy =
                |encoder: &mut wgpu::CommandEncoder| encoder.copy_buffer_to_buffer(&buffer, 0, target, offset, size);
            let submission = stream.lock().submit_with(copy)?;
            context.lock_counters().bytes_uploaded += size;
            ring.push(context, buffer, submission)?;
        }
        Ok(())
    };
    let outcomes: Vec<Result<()>> = rings[..thread_count].par_iter_mut().enumerate().map(upload_parts).collect();
    stream.lock().staging_rings = rings;
    outcomes.into_iter().collect()
}
