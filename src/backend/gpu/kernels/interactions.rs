//! Exact interaction indices and best coalitions, from the leaves of the coalition tree.
//!
//! Bit masks here have the leaf's concepts in the low 4 bits, the leaf's index above those, and then the batch's.

use std::collections::BTreeMap;

use faer::Mat;

use super::coalitions::{BATCH_BITS, Batch, LEAF_CONCEPTS, Tree};
use super::{INTERACTION_SUMS, INTERACTION_TERMS};
use crate::Result;
use crate::backend::gpu::Gpu;
use crate::backend::{ComputeBackend, DeviceMatrix, Game, Interactions, get_members};

/// Fields of interaction_terms.wgsl: the weighted sums, and then five best coalitions with their indices.
const SUM_FIELD_COUNT: usize = 17;
const FIELD_COUNT: usize = SUM_FIELD_COUNT + 10;
const MAX_SLICE_COUNT: usize = 64;
/// Batches per readback.
const MAX_PENDING_BATCHES: usize = 32;

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct TermParams {
    node_count: u32,
    node_stride: u32,
    shared_size: u32,
    tolerance: f32,
    slope: f32,
}

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct SumParams {
    node_count: u32,
    node_stride: u32,
    sum_count: u32,
    output_offset: u32,
}

/// A weighted sum of worths: the degree of its weight, and the concepts that its coalitions contain.
type Term = (usize, u64);

/// Every term over `bit_count` concepts, in the order of the fields where those are a leaf's.
fn list_terms(bit_count: usize) -> Vec<Term> {
    let pairs = (0..bit_count).flat_map(|high| (0..=high).map(move |low| 1_u64 << high | 1 << low));
    let mut masks: Vec<u64> = pairs.chain([0]).collect();
    masks.sort_unstable();
    let list_degree = |degree: usize| {
        masks.iter().filter(move |mask| mask.count_ones() as usize <= degree).map(move |&mask| (degree, mask))
    };
    (0..3).flat_map(list_degree).collect()
}

pub fn compute_interactions(gpu: &Gpu, game: &Game) -> Result<Interactions> {
    let players = game.players();
    if players < LEAF_CONCEPTS {
        // Padding concepts would enter the best coalitions.
        return crate::backend::cpu::interactions::compute_interactions(game, &gpu.reporter);
    }
    let tree = Tree::new(gpu, game);
    let bit_count = LEAF_CONCEPTS + tree.get_depth().min(BATCH_BITS);
    let (terms, fields) = (list_terms(bit_count), list_terms(LEAF_CONCEPTS));
    let get_query = |&(degree, mask): &Term| {
        [fields.partition_point(|&field| field < (degree, mask % 16)) as u32, (mask / 16) as u32]
    };
    let size_queries = (0..=bit_count as u32).map(|size| [SUM_FIELD_COUNT as u32, size]);
    let queries: Vec<[u32; 2]> = terms.iter().map(get_query).chain(size_queries).collect();
    let weights: Vec<[f32; 4]> =
        game.get_interaction_weights().iter().map(|&[a, b, c]| [a, b, c, 0.0].map(|weight| weight as f32)).collect();
    let (query_words, weights) = (gpu.upload_words(&queries), gpu.upload_words(&weights));

    let (node_count, batch_count) = (1_usize << (bit_count - LEAF_CONCEPTS), tree.get_batch_count());
    let (slice_count, pending_count) =
        (node_count.div_ceil(4096).min(MAX_SLICE_COUNT), batch_count.min(MAX_PENDING_BATCHES));
    let node_terms = gpu.allocate_uninitialized(node_count, FIELD_COUNT);
    let results = gpu.allocate_uninitialized(2 * queries.len() * slice_count, pending_count);
    let mut totals =
        Totals { sums: BTreeMap::new(), best_coalitions: vec![(f64::NEG_INFINITY, 0); players + 1], bit_count };
    tree.for_each_batch(|Batch { leaves, index }| {
        let params = TermParams {
            node_count: node_count as u32,
            node_stride: leaves.stride as u32,
            shared_size: index.count_ones(),
            tolerance: game.tolerance as f32,
            slope: (game.variances.iter().sum::<f64>() / players as f64) as f32,
        };
        INTERACTION_TERMS.with_params(params).dispatch(
            gpu,
            &[leaves, &weights, &node_terms],
            [node_count.div_ceil(64), 1, 1],
        );
        let params = SumParams {
            node_count: params.node_count,
            node_stride: params.node_stride,
            sum_count: terms.len() as u32,
            output_offset: (index % pending_count * results.stride / 2) as u32,
        };
        let grid = [queries.len(), slice_count, 1];
        INTERACTION_SUMS.with_params(params).dispatch(gpu, &[&node_terms, &query_words, &results], grid);
        if (index + 1) % pending_count == 0 {
            let results = gpu.download(&[results.view()])?.remove(0);
            for column in 0..pending_count {
                totals.add_batch(index + 1 - pending_count + column, &terms, results.col_as_slice(column));
            }
        }
        Ok(())
    })?;
    Ok(totals.finish(players))
}

struct Totals {
    sums: BTreeMap<Term, f64>,
    best_coalitions: Vec<(f64, u64)>,
    /// Of a coalition within a batch.
    bit_count: usize,
}

impl Totals {
    /// `results` has the output of interaction_sums.wgsl for this batch.
    fn add_batch(&mut self, index: usize, terms: &[Term], results: &[f64]) {
        let (results, batch_mask) = (results.as_chunks::<2>().0, (index as u64) << self.bit_count);
        let get_slices = |query: usize| results.iter().skip(query).step_by(terms.len() + self.bit_count + 1);
        let batch_terms = list_terms((usize::BITS - index.leading_zeros()) as usize);
        let shared_masks: Vec<u64> = batch_terms
            .iter()
            .filter(|(degree, mask)| *degree == 2 && mask & !(index as u64) == 0)
            .map(|(_, mask)| mask << self.bit_count)
            .collect();
        for (query, &(degree, mask)) in terms.iter().enumerate() {
            let sum: f64 = get_slices(query).map(|[sum, _]| sum).sum();
            for mask in
                shared_masks.iter().map(|shared| shared | mask).filter(|mask| mask.count_ones() as usize <= degree)
            {
                *self.sums.entry((degree, mask)).or_default() += sum;
            }
        }
        for size in 0..=self.bit_count {
            let best = &mut self.best_coalitions[size + index.count_ones() as usize];
            for &[worth, coalition] in get_slices(terms.len() + size) {
                if worth > best.0 {
                    *best = (worth, batch_mask | coalition as u64);
                }
            }
        }
    }

    fn finish(self, players: usize) -> Interactions {
        let get_concept =
            |bit: usize| if bit < LEAF_CONCEPTS { players - LEAF_CONCEPTS + bit } else { players - 1 - bit };
        let get_sum = |degree: usize, mask: u64| self.sums[&(degree, mask)];
        let mut indices = Mat::zeros(players, players);
        for (high, low) in (0..players).flat_map(|high| (0..high).map(move |low| (high, low))) {
            let (first, second) = (get_concept(high), get_concept(low));
            indices[(first.max(second), first.min(second))] =
                get_sum(0, 0) + get_sum(1, 1 << high) + get_sum(1, 1 << low) + get_sum(2, 1 << high | 1 << low);
        }
        let to_concepts =
            |&(worth, mask): &(f64, u64)| (worth, get_members(mask).map(|bit| 1 << get_concept(bit)).sum());
        Interactions { indices, best_coalitions: self.best_coalitions.iter().map(to_concepts).collect() }
    }
}
