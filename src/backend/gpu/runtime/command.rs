//! Recorded dispatches, and how they are encoded.

use glam::UVec3;

use super::Context;
use super::bind_groups::BindGroupCache;
use super::parameters::{BLOCK_SLOT_COUNT, ParameterBlock};
use super::pipelines::{Pipeline, PipelineKey};
use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    Read,
    Write,
}

/// A compute shader with one entry point. It declares a struct `Params`, but not the variable `params`.
pub(crate) struct Shader {
    pub name: &'static str,
    pub source: &'static str,
    /// Of the storage buffers in group 0.
    pub bindings: &'static [Access],
    pub params_size: usize,
}

impl Shader {
    /// The whole module, with `params` declared.
    pub fn compose_source(&self, has_immediates: bool) -> String {
        let params = if has_immediates {
            include_str!("../../../../shaders/shared/params_immediate.wgsl")
        } else {
            include_str!("../../../../shaders/shared/params_uniform.wgsl")
        };
        [self.source, params].concat()
    }
}

/// A byte range of a storage buffer.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Binding {
    pub buffer: wgpu::Buffer,
    pub offset: u64,
    pub size: u64,
}

pub(crate) struct Dispatch {
    pub shader: &'static Shader,
    /// Values for the shader's `override` declarations.
    pub constants: Vec<(&'static str, u32)>,
    pub params: Vec<u8>,
    pub bindings: Vec<Binding>,
    pub grid: UVec3,
}

/// Dispatches with all their wgpu objects, so that encoding them cannot fail.
pub(super) struct Batch {
    pub dispatches: Vec<Dispatch>,
    objects: Vec<(Pipeline, wgpu::BindGroup)>,
    /// Empty with immediates. They must be kept until the batch is submitted.
    pub blocks: Vec<ParameterBlock>,
}

impl Batch {
    pub fn prepare(context: &Context, cache: &mut BindGroupCache, dispatches: Vec<Dispatch>) -> Result<Self> {
        let keys: Vec<_> =
            dispatches.iter().map(|dispatch| PipelineKey::new(dispatch.shader, &dispatch.constants)).collect();
        let pipelines = context.pipelines.get_all(context, &keys)?;
        let write_block = |dispatches: &[Dispatch]| {
            context.parameters.write_block(context, dispatches.iter().map(|dispatch| dispatch.params.as_slice()))
        };
        let blocks = if context.capabilities.has_immediates {
            Vec::new()
        } else {
            dispatches.chunks(BLOCK_SLOT_COUNT).map(write_block).collect::<Result<_>>()?
        };
        let bind = |(pipeline, dispatch): (Pipeline, &Dispatch)| {
            let bind_group = cache.get_or_create(context, &pipeline.layout, &dispatch.bindings);
            (pipeline, bind_group)
        };
        let objects = context.run_with_error_scopes(|| pipelines.into_iter().zip(&dispatches).map(bind).collect());
        context.lock_counters().dispatches += dispatches.len() as u64;
        // After an error, the cache may hold invalid bind groups.
        Ok(Self { objects: objects.inspect_err(|_| cache.retain(|_| false))?, dispatches, blocks })
    }

    /// Timestamps belong to passes, so with them each dispatch gets its own.
    pub fn encode(&self, encoder: &mut wgpu::CommandEncoder, timestamps: Option<&wgpu::QuerySet>) {
        let pass_size = if timestamps.is_some() { 1 } else { self.dispatches.len() };
        for indices in crate::data::chunk_ranges(0..self.dispatches.len(), pass_size) {
            let timestamp_writes = timestamps.map(|query_set| wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(2 * indices.start as u32),
                end_of_pass_write_index: Some(2 * indices.start as u32 + 1),
            });
            let mut pass =
                encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: Some("ccgpu"), timestamp_writes });
            for index in indices {
                let (Dispatch { params, grid, .. }, (pipeline, bind_group)) =
                    (&self.dispatches[index], &self.objects[index]);
                pass.set_pipeline(&pipeline.pipeline);
                pass.set_bind_group(0, bind_group, &[]);
                match self.blocks.get(index / BLOCK_SLOT_COUNT) {
                    Some(block) => block.bind_slot(&mut pass, index % BLOCK_SLOT_COUNT),
                    None => pass.set_immediates(0, params),
                }
                pass.dispatch_workgroups(grid.x, grid.y, grid.z);
            }
        }
    }
}
