//! Completeness on the leading principal axes: κ(k), the curve, and the search for k*.

use faer::Mat;
use rayon::prelude::*;

use super::Curve;
use super::span::{Span, unit_columns};
use crate::Result;
use crate::backend::host;
use crate::linalg::krylov::Axes;

/// Axes that come after all but this share of the variance are noise.
const NEGLIGIBLE_TAIL: f64 = 1e-6;
/// Steps of the search for k* that interpolate, before it bisects.
const MAX_INTERPOLATION_COUNT: usize = 4;
const CURVE_STEPS: usize = 100;

impl Axes {
    /// From all the eigenvalues of a scatter matrix, largest first. The negligible tail is dropped.
    pub fn whole(values: &[f64], loadings: Mat<f64>) -> Self {
        let total: f64 = values.iter().sum();
        let (mut count, mut tail) = (values.len(), 0.0);
        // Rounding leaves zero eigenvalues with both signs, so their signed sum stays negligible.
        while count > 1 && tail + values[count - 1] <= NEGLIGIBLE_TAIL * total {
            count -= 1;
            tail += values[count];
        }
        let shares = values[..count].iter().map(|value| value / total).collect();
        Self { shares, loadings: loadings.subrows(0, count).to_owned() }
    }

    /// The same from the eigenvalues of ZZᵀ, and the loadings of Z times the vectors on its axes.
    pub fn from_gram(values: &[f64], loadings: Mat<f64>) -> Self {
        let Self { shares, loadings } = Self::whole(values, loadings);
        let factors: Vec<f64> = values.iter().map(|value| value.sqrt().recip()).collect();
        Self { shares, loadings: host::scale_rows(loadings.as_ref(), &factors) }
    }

    /// The share of the top `count` axes.
    pub fn cumulative(&self, count: usize) -> f64 {
        self.shares.iter().take(count).sum::<f64>().min(1.0)
    }
}

/// The largest k that can pass: `rank` directions cover no more than the top `rank` axes hold.
pub(super) fn last_candidate(shares: &[f64], rank: usize, epsilon: f64) -> usize {
    let bound = shares.iter().take(rank).sum::<f64>() / (1.0 - epsilon);
    let mut before = 0.0;
    let is_candidate = |&&share: &&f64| {
        let is_signal = before < 1.0 - NEGLIGIBLE_TAIL;
        before += share;
        is_signal && before <= bound
    };
    shares.iter().take_while(is_candidate).count().max(1)
}

/// Concepts on principal axes.
#[derive(Clone, Copy)]
pub(super) struct Reduction<'a> {
    pub axes: &'a Axes,
    /// The concepts' rank before any reduction.
    pub rank: usize,
    pub tolerance: f64,
    pub epsilon: f64,
}

impl Reduction<'_> {
    fn concepts(&self, k: usize) -> Mat<f64> {
        unit_columns(self.axes.loadings.subrows(0, k), self.tolerance)
    }

    /// κ on the top `k` axes, and the concepts' rank there.
    fn kappa(&self, k: usize) -> Result<(f64, usize)> {
        let span = Span::new(self.concepts(k).as_ref(), self.tolerance)?;
        let shares = &self.axes.shares[..k];
        Ok(((span.covered(shares) / shares.iter().sum::<f64>()).min(1.0), span.rank))
    }

    /// The largest k with κ(k) ≥ 1 - ε.
    pub fn k_star(&self) -> Result<Option<usize>> {
        let passes = |kappa: f64| kappa >= 1.0 - self.epsilon;
        let mut at_low: Option<(f64, usize)> = None;
        // κ(k) cannot rise once the concepts have their full rank, so a failure there rules out
        // every later k. Bisection finds the first such failure; below it, only a scan is safe.
        let (mut low, mut high) = (0, last_candidate(&self.axes.shares, self.rank, self.epsilon) + 1);
        let (mut kappa_at_high, mut interpolation_count) = (None, 0);
        while high - low > 1 {
            let middle = match at_low.zip(kappa_at_high) {
                // Past the rank, κ(k) falls about linearly, so interpolation usually needs fewer decompositions.
                Some(((kappa_at_low, _), kappa_at_high)) if interpolation_count < MAX_INTERPOLATION_COUNT => {
                    interpolation_count += 1;
                    let fraction: f64 = (kappa_at_low - (1.0 - self.epsilon)) / (kappa_at_low - kappa_at_high);
                    (low + (fraction.min(1.0) * (high - low) as f64) as usize).clamp(low + 1, high - 1)
                }
                _ if low == 0 => self.rank.min(high - 1),
                _ => low.midpoint(high),
            };
            let (kappa, rank) = self.kappa(middle)?;
            if rank >= self.rank && !passes(kappa) {
                (high, kappa_at_high) = (middle, Some(kappa))
            } else {
                (low, at_low) = (middle, Some((kappa, rank)))
            }
        }
        let mut k = low;
        while k > 0 {
            let (kappa, rank) = at_low.take().map_or_else(|| self.kappa(k), Ok)?;
            if passes(kappa) {
                return Ok(Some(k));
            }
            k = if rank == 0 { 0 } else { k - 1 };
        }
        Ok(None)
    }

    /// About the angle by which the axes could turn before k* changes.
    pub fn margin(&self) -> Result<f64> {
        let k_star = self.k_star()?.unwrap_or(1);
        let mut margin = f64::INFINITY;
        for k in k_star..=last_candidate(&self.axes.shares, self.rank, self.epsilon).min(k_star + 1) {
            let concepts = self.concepts(k);
            let (squares, _) = host::eigen(host::compute_gram(concepts.as_ref()).as_ref())?;
            let smallest = squares[k.min(self.rank) - 1].max(0.0).sqrt();
            margin = margin.min((smallest - self.tolerance).abs());
            if k > self.rank {
                let shortfall = 1.0 - self.kappa(k)?.0;
                margin = margin.min(smallest * (shortfall / self.epsilon - 1.0).abs());
            }
        }
        Ok(margin)
    }

    /// The concepts' span on the top `k` axes, and the covariance on that span's axes.
    pub fn project(&self, k: usize) -> Result<(Span, Mat<f64>)> {
        let span = Span::new(self.concepts(k).as_ref(), self.tolerance)?;
        let total = self.axes.cumulative(k);
        let shares: Vec<f64> = self.axes.shares[..k].iter().map(|share| share / total).collect();
        let weighted = host::scale_rows(span.axes.as_ref(), &shares);
        let covariance = host::product(span.axes.transpose(), weighted.as_ref());
        Ok((span, covariance))
    }

    /// Needs the whole spectrum. The last point has no reduction: `width` axes and `kappa`.
    pub fn curve(&self, width: usize, kappa: f64) -> Result<Curve> {
        let tau: Vec<f64> =
            (0..=CURVE_STEPS).map(|step| (CURVE_STEPS + step) as f64 / (2 * CURVE_STEPS) as f64).collect();
        let (mut kept, mut held) = (0, 0.0);
        let axes_for = |&tau: &f64| {
            while held < tau && kept < self.axes.shares.len() {
                held += self.axes.shares[kept];
                kept += 1;
            }
            kept
        };
        let mut k: Vec<usize> = tau[..CURVE_STEPS].iter().map(axes_for).collect();
        let runs = k.par_chunk_by(|k, next| k == next).map(|run| Ok(vec![self.kappa(run[0])?.0; run.len()]));
        let mut kappas = runs.collect::<Result<Vec<_>>>()?.concat();
        k.push(width);
        kappas.push(kappa);
        Ok(Curve { tau, k, kappa: kappas })
    }
}
