//! What random directions would cover.

use faer::{Mat, MatRef, Side};
use rayon::prelude::*;

use super::{Baseline, Options, Shuffled, Solver};
use crate::backend::{GaussianDraws, host};
use crate::data::chunk_ranges;
use crate::{Error, Result};

/// Multiplications that the default number of draws may take.
const DEFAULT_WORK: usize = 1 << 32;
/// Values in the Gram matrices that the back end returns at a time.
const MAX_BATCH_VALUES: usize = 1 << 22;
/// Added to a Gram matrix in proportion to its trace, so that directions under float64's resolution add nothing.
const RIDGE: f64 = 1e-14;
/// A draw this close to κ* ties with it: back ends differ by as much.
const TIE: f64 = 1e-6;

/// `shares` is the whole spectrum. In its eigenbasis a draw from N(0, Σ) is √λ ∘ g.
///
/// The back end sums the Gram matrices over the later axes in float32. The first axes, which can be larger by
/// many orders of magnitude, are added in float64. There are twice as many as directions, so they alone
/// have full rank, at a scale that the rest's rounding errors do not reach.
pub(super) fn measure(
    solver: &dyn Solver,
    shares: &[f64],
    rank: usize,
    kappa: f64,
    options: &Options,
) -> Result<Baseline> {
    let draws = options.baseline_draws.unwrap_or((DEFAULT_WORK / (shares.len() * rank * rank)).clamp(19, 199));
    let (directions, head_count) =
        (GaussianDraws::new(shares, rank, draws, options.seed), shares.len().min(2 * rank + 8));
    let (stage, mut scores) = (solver.reporter().stage("drawing chance directions", draws), Vec::new());
    for indices in chunk_ranges(0..draws, (MAX_BATCH_VALUES / (2 * rank * rank)).max(rayon::current_num_threads())) {
        let tails = (head_count < shares.len())
            .then(|| solver.multiply_draws(&directions, indices.clone(), head_count))
            .transpose()?;
        let score = |index: usize| {
            stage.advance(1)?;
            if rank >= shares.len() {
                return Ok(1.0);
            }
            let tail = tails.as_ref().map(|tails| tails[index - indices.start].as_ref());
            measure_coverage(directions.get_directions(index, 0..head_count), tail, shares)
        };
        scores.extend(indices.clone().into_par_iter().map(score).collect::<Result<Vec<f64>>>()?);
    }
    scores.sort_by(f64::total_cmp);
    let as_good = scores.iter().filter(|&&score| score >= kappa - TIE).count();
    let shuffled = Shuffled {
        mean: scores.iter().sum::<f64>() / draws as f64,
        p95: scores[((draws + 1) * 95).div_ceil(100).min(draws) - 1],
        p_value: (1 + as_good) as f64 / (1 + draws) as f64,
        draws,
    };
    Ok(Baseline { isotropic: rank as f64 / solver.source().shape()[1] as f64, shuffled })
}

/// tr(G⁻¹M) for G = XᵀX and M = XᵀΛX. `head` has the first rows of X, and `tail` has G above M for the others.
fn measure_coverage(mut head: Mat<f64>, tail: Option<MatRef<'_, f64>>, shares: &[f64]) -> Result<f64> {
    let (rank, mut gram) = (head.ncols(), host::compute_gram(head.as_ref()));
    tail.inspect(|tail| gram += tail.subrows(0, rank));
    let ridge = RIDGE * host::trace(gram.as_ref());
    gram.diagonal_mut().column_vector_mut().iter_mut().for_each(|entry| *entry += ridge);
    let factor = gram.llt(Side::Lower).map_err(|_| Error::NoConvergence("factoring random directions"))?;
    host::solve_transposed_in_place(factor.L(), head.as_mut());
    let mut covered: f64 = head.row_iter().zip(shares).map(|(row, share)| share * row.squared_norm_l2()).sum();
    if let Some(tail) = tail {
        let mut moment = tail.subrows(rank, rank).to_owned();
        host::solve_transposed_in_place(factor.L(), moment.as_mut());
        host::solve_transposed_in_place(factor.L(), moment.as_mut().transpose_mut());
        covered += host::trace(moment.as_ref());
    }
    Ok(covered.min(1.0))
}
