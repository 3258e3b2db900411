//! Gram matrices of random directions, which are generated on the device.

use std::ops::Range;

use faer::Mat;

use super::matmul::Product;
use super::tiling::MAX_SLICE_DEPTH;
use super::{GAUSSIAN_DRAWS, get_invocation_grid};
use crate::Result;
use crate::backend::gpu::Gpu;
use crate::backend::{ComputeBackend, DeviceMatrix, GaussianDraws};
use crate::data::chunk_ranges;

/// The most values in the draws that are generated together.
const MAX_BATCH_VALUES: usize = 1 << 23;

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct Params {
    first_axis: u32,
    axis_count: u32,
    rank: u32,
    first_draw: u32,
    draw_count: u32,
    draw_stride: u32,
}

/// The draws are stacked along the inner dimension, so each slice of one product belongs to one draw.
pub fn multiply_draws(
    gpu: &Gpu,
    draws: &GaussianDraws,
    indices: Range<usize>,
    first_axis: usize,
) -> Result<Vec<Mat<f64>>> {
    let (rank, axis_count) = (draws.rank, draws.deviations.len());
    let slices_per_draw = (axis_count - first_axis).div_ceil(MAX_SLICE_DEPTH);
    let slice_depth = (axis_count - first_axis).div_ceil(slices_per_draw).next_multiple_of(32);
    let draw_stride = slices_per_draw * slice_depth;
    let (inputs, keys) =
        (gpu.upload_words(&[&draws.table[..], &draws.deviations].concat()), gpu.upload_words(&draws.keys));
    let multiply_batch = |batch: Range<usize>| {
        let directions = gpu.allocate_uninitialized(batch.len() * draw_stride, 2 * rank);
        let params = Params {
            first_axis: first_axis as u32,
            axis_count: axis_count as u32,
            rank: rank as u32,
            first_draw: batch.start as u32,
            draw_count: batch.len() as u32,
            draw_stride: draw_stride as u32,
        };
        GAUSSIAN_DRAWS.with_params(params).dispatch(
            gpu,
            &[&inputs, &keys, &directions],
            get_invocation_grid(directions.size[0]),
        );
        Product::new(directions.view().transpose(), directions.view().columns(..rank)).evaluate_slices(gpu, slice_depth)
    };
    let draw_values = 2 * rank.next_multiple_of(2) * draw_stride.max(slices_per_draw * rank);
    let batch_size =
        (MAX_BATCH_VALUES.min(gpu.max_elements()) / draw_values).min(usize::from(u16::MAX) / slices_per_draw);
    let products: Vec<_> = chunk_ranges(indices, batch_size).map(multiply_batch).collect();

    let mut grams = Vec::new();
    for slices in gpu.download(&products.iter().map(DeviceMatrix::view).collect::<Vec<_>>())? {
        for columns in chunk_ranges(0..slices.ncols(), slices_per_draw * rank) {
            grams.push(
                chunk_ranges(columns, rank).fold(Mat::zeros(2 * rank, rank), |sum, slice| sum + slices.get(.., slice)),
            );
        }
    }
    Ok(grams)
}
