//! Device time per kernel. Each profiled submission is waited for.

use wgpu::BufferUsages as Usage;

use super::Context;
use super::command::Batch;
use crate::Result;

/// `None` unless the device is profiled and the batch has a dispatch.
pub(super) fn create_timestamps(context: &Context, batch: &Batch) -> Result<Option<wgpu::QuerySet>> {
    let count = 2 * batch.dispatches.len() as u32;
    let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
    let create = || context.run_with_error_scopes(|| context.device.create_query_set(&descriptor));
    (context.is_profiled && count > 0).then(create).transpose()
}

pub(super) fn add_kernel_seconds(context: &Context, batch: &Batch, timestamps: &wgpu::QuerySet) -> Result<()> {
    let count = 2 * batch.dispatches.len() as u32;
    let resolved = context.create_buffer(8 * u64::from(count), Usage::QUERY_RESOLVE | Usage::COPY_SRC)?;
    let staging = context.create_buffer(resolved.size(), Usage::MAP_READ | Usage::COPY_DST)?;
    let (sender, mapped) = std::sync::mpsc::channel();
    let commands = context.run_with_error_scopes(|| {
        let mut encoder = context.device.create_command_encoder(&Default::default());
        encoder.resolve_query_set(timestamps, 0..count, &resolved, 0);
        encoder.copy_buffer_to_buffer(&resolved, 0, &staging, 0, None);
        encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., move |outcome| _ = sender.send(outcome));
        encoder.finish()
    })?;
    context.poll(Some(context.submit(commands)?))?;
    let view =
        mapped.recv().ok().and_then(|_| staging.get_mapped_range(..).ok()).ok_or_else(|| context.get_map_error())?;
    let tick_seconds = f64::from(context.queue.get_timestamp_period()) * 1e-9;
    for (dispatch, [start, end]) in batch.dispatches.iter().zip(bytemuck::pod_collect_to_vec::<u8, [u64; 2]>(&view)) {
        *context.lock_counters().kernel_seconds.entry(dispatch.shader.name).or_default() +=
            end.saturating_sub(start) as f64 * tick_seconds;
    }
    Ok(())
}
