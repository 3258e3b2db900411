//! Bind groups, reused while their buffers are.

use std::collections::HashMap;

use super::{Binding, Context};

/// Bounds the cache where a caller's buffer is bound at ever new offsets.
const MAX_ENTRY_COUNT: usize = 4096;

#[derive(Default)]
pub(super) struct BindGroupCache(HashMap<(wgpu::BindGroupLayout, Vec<Binding>), wgpu::BindGroup>);

impl BindGroupCache {
    pub fn get_or_create(
        &mut self,
        context: &Context,
        layout: &wgpu::BindGroupLayout,
        bindings: &[Binding],
    ) -> wgpu::BindGroup {
        if self.0.len() == MAX_ENTRY_COUNT {
            self.0.clear();
        }
        let create = || {
            let entries: Vec<_> = (0..)
                .zip(bindings)
                .map(|(binding, &Binding { ref buffer, offset, size })| wgpu::BindGroupEntry {
                    binding,
                    resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                        buffer,
                        offset,
                        size: wgpu::BufferSize::new(size),
                    }),
                })
                .collect();
            context.lock_counters().bind_groups += 1;
            context.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: Some("ccgpu"),
                layout,
                entries: &entries,
            })
        };
        self.0.entry((layout.clone(), bindings.into())).or_insert_with(create).clone()
    }

    /// A bind group keeps its buffers alive, so it is dropped with the first of them.
    pub fn retain(&mut self, is_kept: impl Fn(&wgpu::Buffer) -> bool) {
        self.0.retain(|(_, bindings), _| bindings.iter().all(|binding| is_kept(&binding.buffer)));
    }
}
