//! Matrix products, shared between the cores when they are large enough.

use faer::linalg::matmul::matmul;
use faer::reborrow::ReborrowMut;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::kernel::{Prefetcher, add_product, get_lane_count, prefetch_block};
use super::tiles::ROW_GROUP;
use crate::backend::{Update, host};
use crate::data::chunk_ranges;

/// Inner steps that are packed at a time, so that two panels fit the first-level cache.
const PACKED_DEPTH: usize = 160;

fn parallelism(left: MatRef<'_, f32>, right: MatRef<'_, f32>) -> Par {
    host::parallelism(left.nrows() * left.ncols() * right.ncols())
}

pub(super) fn multiply(target: MatMut<'_, f32>, update: Update, left: MatRef<'_, f32>, right: MatRef<'_, f32>) {
    let (accumulate, factor) = match update {
        Update::Replace => (Accum::Replace, 1.0),
        Update::Add(factor) => (Accum::Add, factor),
    };
    matmul(target, accumulate, left, right, factor, parallelism(left, right));
}

/// A matrix cut into contiguous panels of `height` rows, one in each column, with zeros after the last row.
fn pack_panels(matrix: MatRef<'_, f32>, factor: f32, height: usize, is_parallel: bool) -> Mat<f32> {
    let mut packed = Mat::zeros(height * matrix.ncols(), matrix.nrows().div_ceil(height));
    let pack = |(index, column): (usize, faer::ColMut<'_, f32>)| {
        let values = column.try_as_col_major_mut().expect("the columns are contiguous").as_slice_mut();
        let source = matrix.get(index * height..matrix.nrows().min((index + 1) * height), ..);
        MatMut::from_column_major_slice_mut(values, height, matrix.ncols())
            .subrows_mut(0, source.nrows())
            .copy_from(source);
        if factor != 1.0 {
            values.iter_mut().for_each(|value| *value *= factor);
        }
    };
    packed.par_col_iter_mut().enumerate().with_min_len(if is_parallel { 8 } else { usize::MAX }).for_each(pack);
    packed
}

pub(super) fn update_lower(mut target: MatMut<'_, f32>, factor: f32, left: MatRef<'_, f32>, right: MatRef<'_, f32>) {
    let (order, height, is_parallel) =
        (target.nrows(), ROW_GROUP.max(3 * get_lane_count()), parallelism(left, right) != Par::Seq);
    for steps in chunk_ranges(0..left.ncols(), PACKED_DEPTH) {
        let left = pack_panels(left.get(.., steps.clone()), factor, height, is_parallel);
        // Columns that are contiguous along the inner dimension are read in place.
        let right = right.get(steps.clone(), ..);
        let packed_right = (right.row_stride() != 1).then(|| pack_panels(right.transpose(), 1.0, height, is_parallel));
        let update_strip = |(index, mut strip): (usize, MatMut<'_, f32>)| {
            let columns = packed_right.as_ref().map_or(right.subcols(index * height, strip.ncols()), |packed| {
                MatRef::from_row_major_slice(packed.col_as_slice(index), steps.len(), height).subcols(0, strip.ncols())
            });
            let prefetcher = &mut Prefetcher::new(&[], 0);
            for rows in chunk_ranges(index * height..order, height) {
                let panel =
                    MatRef::from_column_major_slice(left.col_as_slice(rows.start / height), height, steps.len());
                prefetch_block(strip.as_ref().get(rows.end..order.min(rows.end + height), ..));
                let mut block = strip.rb_mut().get_mut(rows.clone(), ..);
                if rows.len() == height {
                    add_product(block, panel, columns, prefetcher);
                } else {
                    let mut padded = Mat::zeros(height, block.ncols());
                    add_product(padded.as_mut(), panel, columns, prefetcher);
                    block += padded.subrows(0, rows.len());
                }
            }
        };
        let strips = target.rb_mut().par_col_chunks_mut(height).enumerate();
        if is_parallel {
            strips.with_max_len(1).for_each(update_strip)
        } else {
            strips.with_min_len(usize::MAX).for_each(update_strip)
        }
    }
}

/// Each block below the diagonal is used twice while it is in cache, so the matrix is read once.
/// The product is formed transposed, so that the register tile's vectors run along the few columns of `right`.
pub(super) fn multiply_symmetric(mut target: MatMut<'_, f32>, symmetric: MatRef<'_, f32>, right: MatRef<'_, f32>) {
    const STRIP_WIDTH: usize = 96;
    const BLOCK_HEIGHT: usize = 192;
    let ((order, width), task_count) = (right.shape(), parallelism(symmetric, right).degree());
    let mut transposed = Mat::zeros(width.next_multiple_of(get_lane_count()), order);
    transposed.subrows_mut(0, width).copy_from(right.transpose());
    let sum_strips = |task: usize| {
        let (mut sum, prefetcher) = (Mat::zeros(transposed.nrows(), order), &mut Prefetcher::new(&[], 0));
        let mut block = Mat::zeros(BLOCK_HEIGHT + 16, STRIP_WIDTH);
        for strip in chunk_ranges(0..order, STRIP_WIDTH).skip(task).step_by(task_count) {
            let (near, diagonal) = (transposed.get(.., strip.clone()), symmetric.get(strip.clone(), strip.clone()));
            let mut mirrored = block.get_mut(..strip.len(), ..strip.len());
            mirrored.copy_from(diagonal);
            mirrored.copy_from_strict_triangular_upper(diagonal.transpose());
            add_product(sum.get_mut(.., strip.clone()), near, mirrored.as_ref(), prefetcher);
            for rows in chunk_ranges(strip.end..order, BLOCK_HEIGHT) {
                // The copy reads whole columns from memory, and has a stride that spreads over the cache's sets.
                let mut block = block.get_mut(..rows.len(), ..strip.len());
                block.copy_from(symmetric.get(rows.clone(), strip.clone()));
                add_product(
                    sum.get_mut(.., strip.clone()),
                    transposed.get(.., rows.clone()),
                    block.as_ref(),
                    prefetcher,
                );
                add_product(sum.get_mut(.., rows), near, block.as_ref().transpose(), prefetcher);
            }
        }
        sum
    };
    let sums: Vec<_> = (0..task_count).into_par_iter().map(sum_strips).collect();
    let total = sums.into_iter().reduce(|total, sum| total + sum).expect("there is at least one task");
    target.copy_from(total.subrows(0, width).transpose());
}
