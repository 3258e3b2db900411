//! Kernels that fill a matrix, or the upper half of one.

use super::{FILL, MIRROR, get_invocation_grid};
use crate::backend::ViewMut;
use crate::backend::gpu::matrix::ViewParams;
use crate::backend::gpu::{Gpu, GpuMatrix};

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct FillParams {
    stride: u32,
    column_count: u32,
    diagonal_row: u32,
}

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct MirrorParams {
    matrix: ViewParams,
    order: u32,
}

pub fn fill_identity(gpu: &Gpu, matrix: &mut GpuMatrix, diagonal_row: usize) {
    let [stride, column_count, diagonal_row] =
        [matrix.stride / 4, matrix.size[1], diagonal_row].map(|value| value as u32);
    let grid = get_invocation_grid(matrix.get_padded_count() / 4);
    FILL.with_params(FillParams { stride, column_count, diagonal_row }).dispatch(gpu, &[matrix], grid);
}

pub fn mirror_lower(gpu: &Gpu, matrix: ViewMut<'_, Gpu>) {
    let params = MirrorParams { matrix: matrix.view().get_params(), order: matrix.size[0] as u32 };
    let group_count = matrix.size[0].div_ceil(16);
    MIRROR.with_params(params).dispatch(gpu, &[matrix.matrix], [group_count, group_count, 1]);
}
