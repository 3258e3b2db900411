//! Copies of samples between layouts, in their stored type.

use super::{REPACK, get_invocation_grid};
use crate::backend::gpu::{Gpu, GpuMatrix};

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct Params {
    source_offset: u32,
    source_stride: u32,
    row_size: u32,
    row_count: u32,
    output_offset: u32,
    output_stride: u32,
}

/// Both have a column per sample, and values of `value_bytes` each. The columns of `target` must start on words.
pub fn repack(gpu: &Gpu, target: &mut GpuMatrix, source: &GpuMatrix, value_bytes: usize) {
    let ([feature_count, sample_count], to_units) = (source.size, |values: usize| (values * value_bytes / 2) as u32);
    let params = Params {
        source_offset: to_units(source.offset),
        source_stride: to_units(source.stride),
        row_size: to_units(feature_count),
        row_count: sample_count as u32,
        output_offset: to_units(target.offset) / 2,
        output_stride: to_units(target.stride) / 2,
    };
    let grid = get_invocation_grid((feature_count * value_bytes).div_ceil(4) * sample_count);
    REPACK.with_params(params).dispatch(gpu, &[source, target], grid);
}
