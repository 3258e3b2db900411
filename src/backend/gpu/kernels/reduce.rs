//! Sums of slices, and copies.

use super::{REDUCE, get_flat_grid};
use crate::backend::gpu::Gpu;
use crate::backend::gpu::matrix::ViewParams;
use crate::backend::{Update, View, ViewMut};

/// More would leave fewer than eight neighbouring entries to a workgroup, which is under one memory sector.
const MAX_LANE_COUNT: usize = 32;

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct Params {
    slices: ViewParams,
    output: ViewParams,
    row_count: u32,
    column_count: u32,
    slice_count: u32,
    lane_count: u32,
    factor: f32,
    accumulate: u32,
}

impl Update {
    pub(super) fn get_factor(self) -> f32 {
        if let Self::Add(factor) = self { factor } else { 1.0 }
    }
}

/// Sums the slices of the target's shape that lie side by side in `slices`.
pub fn sum_slices(gpu: &Gpu, target: ViewMut<'_, Gpu>, update: Update, slices: View<'_, Gpu>) {
    let [row_count, column_count] = target.size;
    let Some(slice_count) = slices.size[1].checked_div(column_count) else { return };
    assert_eq!(slices.size, [row_count, column_count * slice_count]);
    let lane_count = slice_count.div_ceil(8).next_power_of_two().min(MAX_LANE_COUNT);
    let source = slices.get_params();
    let params = Params {
        slices: ViewParams { slice_stride: source.column_stride * column_count as u32, ..source },
        output: target.view().get_params(),
        row_count: row_count as u32,
        column_count: column_count as u32,
        slice_count: slice_count as u32,
        lane_count: lane_count as u32,
        factor: update.get_factor(),
        accumulate: (update != Update::Replace).into(),
    };
    let grid = get_flat_grid((row_count * column_count * lane_count).div_ceil(256));
    REDUCE.with_params(params).dispatch(gpu, &[slices.matrix, target.matrix], grid);
}
