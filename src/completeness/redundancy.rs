//! Which concepts could be dropped. All of it follows from the game, without reading the samples.

use faer::linalg::solvers::Solve;
use faer::{Mat, Side};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::Serialize;

use super::candidates::{Residual, pick_greedily};
use super::{Options, Solver, shapley};
use crate::backend::cpu::coalitions::Residuals;
use crate::backend::{Game, Interactions, get_members, host};
use crate::{Error, Result};

/// The most concepts for which interactions are sampled, and the largest subset that is listed.
const MAX_CONCEPT_COUNT: usize = 256;
/// Steps of elimination that sampling the interactions may take.
const SAMPLING_WORK: usize = 1 << 30;

/// How far the concepts stand in for each other.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Redundancy {
    /// κ of each concept alone.
    pub solo: Vec<f64>,
    /// κ of all concepts but each one.
    pub leave_one_out: Vec<f64>,
    /// Pairwise Shapley interaction indices: negative where two concepts overlap, and positive where
    /// they cover more together than apart. `None` past 256 concepts.
    pub interactions: Option<Vec<Vec<f64>>>,
    /// The best subset of each size, from one concept up. A greedy list ends where nothing adds more.
    pub best_subsets: Vec<Subset>,
    /// If not, the interactions are sampled and the subsets are chosen greedily.
    pub is_exact: bool,
}

/// Some of the concepts.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Subset {
    /// What they cover.
    pub kappa: f64,
    /// Their positions, in order.
    pub concepts: Vec<usize>,
}

pub(super) fn measure(solver: &dyn Solver, game: &Game, options: &Options) -> Result<Redundancy> {
    let residuals =
        Residual::from_columns(&game.coordinates, &host::scale_rows(game.coordinates.as_ref(), &game.variances));
    let solo = residuals.iter().map(|residual| residual.gain(game.tolerance)).collect();
    let is_exact = shapley::is_exact(solver, game, options);
    let (interactions, best_subsets) = if is_exact {
        let Interactions { mut indices, best_coalitions } = solver.exact_interactions(game)?;
        host::mirror_lower(&mut indices);
        let to_subset = |&(kappa, coalition): &(f64, u64)| Subset { kappa, concepts: get_members(coalition).collect() };
        (Some(indices), best_coalitions[1..].iter().map(to_subset).collect())
    } else {
        let mut subset = Subset { kappa: 0.0, concepts: Vec::new() };
        let subsets = pick_greedily(residuals, MAX_CONCEPT_COUNT, game.tolerance).into_iter().map(|pick| {
            subset.kappa += pick.gain;
            subset.concepts.insert(subset.concepts.partition_point(|&concept| concept < pick.index), pick.index);
            subset.clone()
        });
        ((game.players() <= MAX_CONCEPT_COUNT).then(|| sample_interactions(game, options.seed)), subsets.collect())
    };
    let rows = |matrix: Mat<f64>| (0..game.players()).map(|row| matrix.col_as_slice(row).into()).collect();
    Ok(Redundancy {
        solo,
        leave_one_out: leave_one_out(game)?,
        interactions: interactions.map(rows),
        best_subsets,
        is_exact,
    })
}

/// Leaving a concept out can lose only its dual direction, and loses it if the others barely reach along it.
fn leave_one_out(game: &Game) -> Result<Vec<f64>> {
    let (concepts, kappa) = (game.coordinates.as_ref(), game.variances.iter().sum::<f64>());
    let factor = host::product(concepts, concepts.transpose())
        .llt(Side::Lower)
        .map_err(|_| Error::NoConvergence("factoring the concepts"))?;
    let duals = factor.solve(concepts);
    let overlaps = host::product(concepts.transpose(), duals.as_ref());
    let without = |concept: usize| {
        let (dual, square) = (duals.col_as_slice(concept), duals.col(concept).squared_norm_l2());
        let others = overlaps.col_as_slice(concept).iter().enumerate().filter(|&(other, _)| other != concept);
        let is_lost = others.map(|(_, overlap)| overlap * overlap).sum::<f64>() <= game.tolerance.powi(2) * square;
        let loss =
            dual.iter().zip(&game.variances).map(|(entry, variance)| entry * entry * variance).sum::<f64>() / square;
        if is_lost { (kappa - loss).max(0.0) } else { kappa }
    };
    Ok((0..game.players()).map(without).collect())
}

/// Along random orderings, every pair still outside the coalition is tried on it.
fn sample_interactions(game: &Game, seed: u64) -> Mat<f64> {
    const TASKS: u64 = 16;
    let (players, floor) = (game.players(), game.tolerance.powi(2));
    let orderings = (SAMPLING_WORK / players.pow(3) / TASKS as usize).clamp(4, 256);
    let whole = Residuals::new(game);
    let run = |task: u64| {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed.wrapping_mul(TASKS).wrapping_add(task));
        let (mut order, mut sums): (Vec<usize>, _) = ((0..players).collect(), Mat::<f64>::zeros(players, players));
        for _ in 0..orderings {
            order.shuffle(&mut random);
            let (mut state, mut next) = (whole.reordered(&order), whole.clone());
            for size in 0..players - 1 {
                let weight =
                    players as f64 / ((players - size) * (players - size - 1) * orderings) as f64 / TASKS as f64;
                for first in size..players {
                    for second in first + 1..players {
                        sums[(order[first], order[second])] += weight * state.synergy(first, second, floor);
                    }
                }
                state.add_concept(size, floor, &mut next);
                std::mem::swap(&mut state, &mut next);
            }
        }
        &sums + sums.transpose()
    };
    (0..TASKS)
        .into_par_iter()
        .map(run)
        .collect::<Vec<_>>()
        .into_iter()
        .fold(Mat::zeros(players, players), |sum, part| sum + part)
}
