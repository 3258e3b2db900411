//! The tree of all coalitions, expanded a batch of nodes at a time.
//!
//! A node's index, in binary, lists its choices with the first concept in the top bit.

use std::ops::Range;

use faer::Mat;

use super::COALITIONS;
use crate::Result;
use crate::backend::gpu::{Gpu, GpuMatrix};
use crate::backend::{ComputeBackend, Game, host};

/// Concepts that shared/leaf.wgsl decides.
pub const LEAF_CONCEPTS: usize = 4;
/// A batch has at most 2^20 leaves.
pub const BATCH_BITS: usize = 20;
/// Nodes higher up are larger, so fewer are kept at once, down to 2^14.
const MIN_LEVEL_BITS: usize = 14;
/// From this many concepts, the levels near the leaves are worth a pipeline each, with unrolled loops.
const MIN_UNROLLED_PLAYERS: usize = 30;
const MAX_UNROLLED_CONCEPTS: usize = 10;

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct Params {
    remaining: u32,
    first_parent: u32,
    count: u32,
    parent_stride: u32,
    child_stride: u32,
    tolerance: f32,
}

pub struct Tree<'a> {
    gpu: &'a Gpu,
    /// The game, with zero concepts added to fill a leaf. Those change no other concept's value.
    pub game: Game,
    /// The nodes at each depth, one per row.
    levels: Vec<GpuMatrix>,
}

/// Leaves that share their first choices.
pub struct Batch<'a> {
    pub leaves: &'a GpuMatrix,
    /// The shared choices, with the last in bit 0.
    pub index: usize,
}

impl<'a> Tree<'a> {
    pub fn new(gpu: &'a Gpu, game: &Game) -> Self {
        let players = game.players().max(LEAF_CONCEPTS);
        let mut padded = Game { coordinates: Mat::zeros(players, players), variances: game.variances.clone(), ..*game };
        padded.coordinates.get_mut(..game.variances.len(), ..game.players()).copy_from(&game.coordinates);
        padded.variances.resize(players, 0.0);
        let depth = players - LEAF_CONCEPTS;
        let allocate_level = |level: usize| {
            let (remaining, bits) = (players - level, BATCH_BITS.saturating_sub(depth - level).max(MIN_LEVEL_BITS));
            gpu.allocate_uninitialized(1 << bits.min(level), 1 + remaining * (remaining + 1))
        };
        let levels = [gpu.upload(create_root(&padded).as_ref())].into_iter().chain((1..=depth).map(allocate_level));
        Self { gpu, levels: levels.collect(), game: padded }
    }

    /// The number of concepts above the leaves.
    pub fn get_depth(&self) -> usize {
        self.levels.len() - 1
    }

    pub fn get_batch_count(&self) -> usize {
        1 << self.get_depth().saturating_sub(BATCH_BITS)
    }

    /// Calls `visit` for each batch, in order of index.
    pub fn for_each_batch(&self, mut visit: impl FnMut(Batch<'_>) -> Result<()>) -> Result<()> {
        let stage = self.gpu.reporter.stage("enumerating coalitions", self.get_batch_count());
        self.expand(0, 0..1, 0, &mut |batch| {
            visit(batch)?;
            self.gpu.lock_stream().check_failure()?;
            stage.advance(1)
        })
    }

    /// Expands `nodes` of a level to their leaves. `first_index` is the first node's index in the whole level.
    fn expand(
        &self,
        level: usize,
        nodes: Range<usize>,
        first_index: u64,
        visit: &mut dyn FnMut(Batch<'_>) -> Result<()>,
    ) -> Result<()> {
        let parents = &self.levels[level];
        let Some(children) = self.levels.get(level + 1) else {
            return visit(Batch { leaves: parents, index: (first_index >> BATCH_BITS) as usize });
        };
        if 2 * nodes.len() > children.size[0] {
            let half = nodes.len() / 2;
            self.expand(level, nodes.start..nodes.start + half, first_index, visit)?;
            return self.expand(level, nodes.start + half..nodes.end, first_index + half as u64, visit);
        }
        let remaining = self.game.players() - level - 1;
        let params = Params {
            remaining: remaining as u32,
            first_parent: nodes.start as u32,
            count: nodes.len() as u32,
            parent_stride: parents.stride as u32,
            child_stride: children.stride as u32,
            tolerance: self.game.tolerance as f32,
        };
        let is_unrolled = self.game.players() >= MIN_UNROLLED_PLAYERS && remaining <= MAX_UNROLLED_CONCEPTS;
        COALITIONS
            .with_params(params)
            .with_constants([("REMAINING", if is_unrolled { params.remaining } else { 0 })])
            .with_work(64 * nodes.len() * children.size[1])
            .dispatch(self.gpu, &[parents, children], [nodes.len().div_ceil(64), 1, 1]);
        self.expand(level + 1, 0..2 * nodes.len(), 2 * first_index, visit)
    }
}

/// The empty coalition, as one row of the fields in shared/node.wgsl.
fn create_root(game: &Game) -> Mat<f64> {
    let factors = game.coordinates.qr();
    let (q, r) = (factors.compute_Q(), factors.R());
    let covariance = host::product(q.transpose(), host::scale_rows(q.as_ref(), &game.variances).as_ref());
    let entries = (0..game.players()).flat_map(|column| (0..=column).map(move |row| (row, column)));
    let fields: Vec<f64> = [0.0].into_iter().chain(entries.flat_map(|entry| [r[entry], covariance[entry]])).collect();
    Mat::from_fn(1, fields.len(), |_, field| fields[field])
}
