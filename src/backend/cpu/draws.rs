//! Gram matrices of random directions.

use std::ops::Range;

use faer::Mat;
use rayon::prelude::*;

use super::kernel::{Prefetcher, add_product, get_lane_count};
use super::vector::vectorized;
use super::widen;
use crate::backend::GaussianDraws;
use crate::data::chunk_ranges;

/// Axes that are generated at a time, so that they stay in cache.
const TILE_AXES: usize = 96;

pub(super) fn multiply_draws(draws: &GaussianDraws, indices: Range<usize>, first_axis: usize) -> Vec<Mat<f64>> {
    let (rank, height) = (draws.rank, (2 * draws.rank).next_multiple_of(get_lane_count()));
    let multiply = |&key: &u32| {
        // A column per axis, with its entries of X and then of ΛX.
        let (mut tile, mut grams) = (Mat::<f32>::zeros(height, TILE_AXES), Mat::zeros(height, rank));
        for axes in chunk_ranges(first_axis..draws.deviations.len(), TILE_AXES) {
            vectorized!(|_| for (index, axis) in axes.clone().enumerate() {
                let ((plain, weighted), variance) =
                    (tile.col_as_slice_mut(index).split_at_mut(rank), draws.deviations[axis].powi(2));
                for (column, (plain, weighted)) in plain.iter_mut().zip(weighted).enumerate() {
                    *plain = draws.get_entry(key, axis, column);
                    *weighted = *plain * variance;
                }
            });
            let tile = tile.subcols(0, axes.len());
            add_product(grams.as_mut(), tile, tile.subrows(0, rank).transpose(), &mut Prefetcher::new(&[], 0));
        }
        widen(grams.subrows(0, 2 * rank))
    };
    draws.keys[indices].par_iter().map(multiply).collect()
}
