//! Uniform memory for the parameters of dispatches and for completion markers, leased in blocks.

use std::sync::Arc;

use parking_lot::Mutex;
use wgpu::BufferUsages as Usage;

use super::Context;
use super::context::MAX_PARAMS_BYTES;
use crate::Result;

pub(super) const BLOCK_SLOT_COUNT: usize = 32;
/// The largest uniform offset alignment that WebGPU allows.
const SLOT_BYTES: usize = 256;
/// Blocks are cut from buffers of this size, so that many frames can be in flight before another is needed.
const PAGE_BYTES: usize = 1 << 20;

#[derive(Clone)]
struct Location {
    buffer: wgpu::Buffer,
    bind_group: wgpu::BindGroup,
    offset: usize,
}

/// Returns to its pool when dropped, and may then be overwritten ahead of any commands that are not yet submitted.
pub(super) struct ParameterBlock {
    location: Location,
    idle: Arc<Mutex<Vec<Location>>>,
}

pub(super) struct ParameterPool {
    pub layout: wgpu::BindGroupLayout,
    idle: Arc<Mutex<Vec<Location>>>,
}

impl ParameterPool {
    pub fn new(device: &wgpu::Device) -> Self {
        let entries = &[wgpu::BindGroupLayoutEntry {
            binding: 0,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Uniform,
                has_dynamic_offset: true,
                min_binding_size: None,
            },
            count: None,
        }];
        let layout =
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: Some("ccgpu"), entries });
        Self { layout, idle: Arc::default() }
    }

    /// A block with these slots, from the queue's next submission on.
    pub fn write_block<'a>(&self, context: &Context, slots: impl Iterator<Item = &'a [u8]>) -> Result<ParameterBlock> {
        let idle = self.idle.lock().pop();
        let location = idle.map_or_else(|| self.create_page(context), Ok)?;
        let mut bytes = Vec::new();
        for (index, slot) in slots.enumerate() {
            bytes.resize(index * SLOT_BYTES, 0);
            bytes.extend_from_slice(slot);
        }
        context
            .run_with_error_scopes(|| context.queue.write_buffer(&location.buffer, location.offset as u64, &bytes))?;
        Ok(ParameterBlock { location, idle: Arc::clone(&self.idle) })
    }

    /// Returns the page's first block, and adds the others to the pool.
    fn create_page(&self, context: &Context) -> Result<Location> {
        let buffer = context.create_buffer(PAGE_BYTES as u64, Usage::UNIFORM | Usage::COPY_SRC | Usage::COPY_DST)?;
        let slot =
            wgpu::BufferBinding { buffer: &buffer, offset: 0, size: wgpu::BufferSize::new(MAX_PARAMS_BYTES.into()) };
        let entries = &[wgpu::BindGroupEntry { binding: 0, resource: wgpu::BindingResource::Buffer(slot) }];
        let descriptor = wgpu::BindGroupDescriptor { label: Some("ccgpu"), layout: &self.layout, entries };
        let bind_group = context.run_with_error_scopes(|| context.device.create_bind_group(&descriptor))?;
        let first = Location { buffer, bind_group, offset: 0 };
        let offsets = (0..PAGE_BYTES).step_by(BLOCK_SLOT_COUNT * SLOT_BYTES).skip(1);
        self.idle.lock().extend(offsets.map(|offset| Location { offset, ..first.clone() }));
        Ok(first)
    }
}

impl ParameterBlock {
    pub fn bind_slot(&self, pass: &mut wgpu::ComputePass<'_>, slot: usize) {
        pass.set_bind_group(1, &self.location.bind_group, &[(self.location.offset + slot * SLOT_BYTES) as u32]);
    }

    /// Records a copy of the block's first word.
    pub fn copy_word(&self, encoder: &mut wgpu::CommandEncoder, target: &wgpu::Buffer, offset: u64) {
        encoder.copy_buffer_to_buffer(&self.location.buffer, self.location.offset as u64, target, offset, 4);
    }
}

impl Drop for ParameterBlock {
    fn drop(&mut self) {
        self.idle.lock().push(self.location.clone());
    }
}
