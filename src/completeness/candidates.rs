//! Which further concepts would add most.

use faer::Mat;
use rayon::prelude::*;
use serde::Serialize;

use super::missing::outside;
use super::span::Span;
use super::{AxesDemand, Solver};
use crate::data::chunk_ranges;
use crate::{Concepts, Error, Result};

/// Values in the candidates that are multiplied at a time.
const BLOCK_VALUES: usize = 1 << 21;

/// A pool of further concepts, ranked.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Candidates {
    /// The pool's names, in its order.
    pub names: Vec<String>,
    /// What each alone would add to κ*, in the same order.
    pub gains: Vec<f64>,
    /// The best few together, chosen one at a time.
    pub picks: Vec<Pick>,
}

/// One step of a greedy choice.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Pick {
    /// The chosen concept's position.
    pub index: usize,
    /// What it adds after the earlier picks.
    pub gain: f64,
}

/// A concept's part outside the span so far, and the covariance times that part.
pub(super) struct Residual {
    pub vector: faer::Col<f64>,
    pub image: faer::Col<f64>,
}

impl Residual {
    pub fn from_columns(vectors: &Mat<f64>, images: &Mat<f64>) -> Vec<Self> {
        vectors
            .col_iter()
            .zip(images.col_iter())
            .map(|(vector, image)| Self { vector: vector.to_owned(), image: image.to_owned() })
            .collect()
    }

    pub fn gain(&self, tolerance: f64) -> f64 {
        let square = self.vector.transpose() * &self.vector;
        if square > tolerance.powi(2) { (self.vector.transpose() * &self.image / square).max(0.0) } else { 0.0 }
    }
}

/// Takes the concept that adds most, up to `count` times, and stops early when none adds anything.
pub(super) fn pick_greedily(mut residuals: Vec<Residual>, count: usize, tolerance: f64) -> Vec<Pick> {
    let mut picks = Vec::new();
    while picks.len() < count {
        let gains: Vec<f64> = residuals.par_iter().with_min_len(64).map(|residual| residual.gain(tolerance)).collect();
        let best = gains.into_iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((index, gain)) = best.filter(|&(_, gain)| gain > 0.0) else { break };
        picks.push(Pick { index, gain });
        let length = residuals[index].vector.norm_l2();
        let (axis, image) = (&residuals[index].vector / length, &residuals[index].image / length);
        residuals.par_iter_mut().with_min_len(64).for_each(|residual| {
            let along = axis.transpose() * &residual.vector;
            faer::zip!(&mut residual.vector, &axis).for_each(|faer::unzip!(entry, axis)| *entry -= along * axis);
            faer::zip!(&mut residual.image, &image).for_each(|faer::unzip!(entry, image)| *entry -= along * image);
        });
    }
    picks
}

pub(crate) fn rank_candidates(
    solver: &mut dyn Solver,
    concepts: &Concepts,
    pool: &Concepts,
    count: usize,
    budget: u64,
) -> Result<Candidates> {
    let (size, width) = (pool.names().len(), pool.width());
    for set in [concepts, pool] {
        set.check_fit(solver.source().name(), solver.source().shape())?;
    }
    let needed = (24 * width * size) as u64;
    if needed > budget {
        let advice = format!("{} candidates would fit", budget / (24 * width) as u64);
        return Err(Error::OverBudget { job: "this pool of candidates", needed, budget, advice });
    }
    let tolerance = concepts.tolerance().max(pool.tolerance());
    let span = Span::new(concepts.directions(), concepts.tolerance())?;
    let basis = span.axes.subcols(0, span.rank);
    solver.project(basis, AxesDemand::None)?;
    let reporter = solver.reporter().clone();
    let (mut products, mut residuals, stage) =
        (solver.products(size)?, Vec::new(), reporter.stage("ranking candidates", size));
    for block in chunk_ranges(0..size, BLOCK_VALUES / width) {
        let vectors = outside(basis, pool.directions().get(.., block.clone()));
        residuals.extend(Residual::from_columns(&vectors, &products(vectors.as_ref())?));
        stage.advance(block.len())?;
    }
    let gains = residuals.par_iter().map(|residual| residual.gain(tolerance)).collect();
    Ok(Candidates { names: pool.names().into(), gains, picks: pick_greedily(residuals, count, tolerance) })
}
