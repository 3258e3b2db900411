//! Exact Shapley values, summed over the leaves of the coalition tree.

use super::COALITION_LEAVES;
use super::coalitions::{BATCH_BITS, Batch, LEAF_CONCEPTS, Tree};
use super::reduce::sum_slices;
use crate::Result;
use crate::backend::gpu::Gpu;
use crate::backend::{ComputeBackend, DeviceMatrix, Game, Update};

/// The floats that coalition_leaves.wgsl writes per workgroup.
const SUM_COUNT: usize = BATCH_BITS + 2 * LEAF_CONCEPTS;
const MAX_GROUP_COUNT: usize = 1024;

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct Params {
    node_count: u32,
    node_stride: u32,
    shared_size: u32,
    tolerance: f32,
}

pub fn compute_shapley(gpu: &Gpu, game: &Game) -> Result<Vec<f64>> {
    let tree = Tree::new(gpu, game);
    let (inside, everywhere) = tree.game.get_shapley_weights();
    let weights: Vec<_> =
        inside.iter().zip(everywhere).map(|(&inside, everywhere)| [inside as f32, everywhere as f32]).collect();
    let (weights, mut sums) =
        (gpu.upload_words(&weights), gpu.allocate_uninitialized(SUM_COUNT, tree.get_batch_count()));
    tree.for_each_batch(|Batch { leaves, index }| {
        let group_count = leaves.size[0].div_ceil(128).min(MAX_GROUP_COUNT);
        let partial = gpu.allocate_uninitialized(SUM_COUNT, group_count);
        let params = Params {
            node_count: leaves.size[0] as u32,
            node_stride: leaves.stride as u32,
            shared_size: index.count_ones(),
            tolerance: game.tolerance as f32,
        };
        COALITION_LEAVES.with_params(params).dispatch(gpu, &[leaves, &weights, &partial], [group_count, 1, 1]);
        sum_slices(gpu, sums.view_mut().columns(index..=index), Update::Replace, partial.view());
        Ok(())
    })?;

    let (sums, depth) = (gpu.download(&[sums.view()])?.remove(0), tree.get_depth());
    let get_term = |concept: usize, batch: usize| {
        let sums = sums.col_as_slice(batch);
        let (inside, everywhere) = (sums[BATCH_BITS + LEAF_CONCEPTS], sums[BATCH_BITS + LEAF_CONCEPTS + 1]);
        let with_concept = match depth.checked_sub(concept + 1) {
            None => sums[BATCH_BITS + concept - depth],
            Some(bit) if bit < BATCH_BITS => sums[bit],
            Some(bit) => inside * (batch >> (bit - BATCH_BITS) & 1) as f64,
        };
        with_concept - everywhere
    };
    Ok((0..game.players()).map(|concept| (0..sums.ncols()).map(|batch| get_term(concept, batch)).sum()).collect())
}
