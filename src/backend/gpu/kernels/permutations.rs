//! Sampled Shapley values: many orderings advance together, with a dispatch per position.

use faer::Mat;

use super::PERMUTATIONS;
use crate::Result;
use crate::backend::gpu::{Gpu, GpuMatrix};
use crate::backend::{ComputeBackend, DeviceMatrix, Game, Orderings};
use crate::data::chunk_ranges;

/// The most values in the directions of the orderings that run together.
const MAX_DIRECTION_VALUES: usize = 1 << 24;

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct Params {
    concept_count: u32,
    rank: u32,
    step: u32,
    first_size: u32,
    end_size: u32,
    min_squared_norm: f32,
}

pub fn compute_gains(gpu: &Gpu, game: &Game, batches: &[Orderings]) -> Result<Vec<Mat<f64>>> {
    let players = game.players();
    let values = game.coordinates.col_iter().flat_map(|concept| concept.iter()).chain(&game.variances);
    let concepts = gpu.upload_words(&values.map(|&value| value as f32).collect::<Vec<_>>());
    let totals: Vec<_> = batches.iter().map(|batch| sum_gains(gpu, game, &concepts, batch)).collect();
    let totals = gpu.download(&totals.iter().map(DeviceMatrix::view).collect::<Vec<_>>())?;
    let reshape = |totals: Mat<f64>| {
        Mat::from_fn(players, totals.nrows() / players, |concept, ordering| {
            totals[(ordering * players + concept, 0)] / players as f64
        })
    };
    Ok(totals.into_iter().map(reshape).collect())
}

/// One column, with each ordering's concepts in turn.
fn sum_gains(gpu: &Gpu, game: &Game, concepts: &GpuMatrix, Orderings { orders, sizes }: &Orderings) -> GpuMatrix {
    let (rank, players) = game.coordinates.shape();
    let mut totals = gpu.allocate_uninitialized(orders.len(), 1);
    let batch_size = (MAX_DIRECTION_VALUES.min(gpu.max_elements()) / (rank.max(4) * players)).min(u16::MAX.into());
    for batch in chunk_ranges(0..orders.len() / players, batch_size) {
        let entries = batch.start * players..batch.end * players;
        let orders = gpu.upload_words(&orders[entries.clone()]);
        let (directions, states) =
            (gpu.allocate_uninitialized(rank * entries.len(), 1), gpu.allocate_uninitialized(4, entries.len()));
        for step in 0..=sizes.end {
            let params = Params {
                concept_count: players as u32,
                rank: rank as u32,
                step: step as u32,
                first_size: sizes.start as u32,
                end_size: sizes.end as u32,
                min_squared_norm: game.tolerance.powi(2) as f32,
            };
            let grid = [players.div_ceil(64), batch.len(), 1];
            PERMUTATIONS.with_params(params).with_work(64 * directions.size[0]).dispatch(
                gpu,
                &[concepts, &orders, &directions, &states],
                grid,
            );
        }
        gpu.copy(totals.view_mut().rows(entries), states.view().rows(3..).transpose());
    }
    totals
}
