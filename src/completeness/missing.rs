//! What the concepts miss: the principal axes of the variance outside their span.

use faer::{Mat, MatRef};
use serde::Serialize;

use super::{Axes, LeadingAxes, Options, Solver};
use crate::backend::cpu::Cpu;
use crate::backend::{ComputeBackend, host};
use crate::linalg::krylov::{Krylov, get_block_size};
use crate::{Error, Result};

/// Samples shown at each end of a direction.
const SAMPLES: usize = 5;
/// A direction that adds less is rounding.
const LEAST_GAIN: f64 = 1e-6;
/// How far the directions' span may be off, in radians.
const ANGLE: f64 = 1e-2;

/// A direction that no concept covers.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Direction {
    /// What adding it as a concept would add to κ*. The gains of several add up.
    pub gain: f64,
    /// The samples furthest along it, furthest first. Empty for moments.
    pub high: Vec<Sample>,
    /// The samples furthest the other way.
    pub low: Vec<Sample>,
    /// The direction, with length 1 and its largest entry positive.
    #[serde(skip)]
    pub vector: Vec<f64>,
}

/// A sample that stands out.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sample {
    /// Its row, counting from 0.
    pub row: usize,
    /// Along a direction, its distance from the mean in standard deviations.
    pub score: f64,
    /// Its text or id, for the caller to fill in.
    pub text: Option<String>,
}

/// The part of `vectors` outside the span of the orthonormal `basis`.
pub(super) fn outside(basis: MatRef<'_, f64>, vectors: MatRef<'_, f64>) -> Mat<f64> {
    vectors - host::product(basis, host::product(basis.transpose(), vectors).as_ref())
}

pub(super) fn directions(solver: &mut dyn Solver, basis: MatRef<'_, f64>, options: &Options) -> Result<Vec<Direction>> {
    let Axes { shares, loadings } = uncovered_axes(solver, basis, options)?;
    let count = worth_showing(&shares, options);
    let mut vectors = loadings.subrows(0, count).transpose().to_owned();
    for mut vector in vectors.col_iter_mut() {
        let largest = vector
            .as_ref()
            .iter()
            .fold(0.0, |largest: f64, &entry| if entry.abs() > largest.abs() { entry } else { largest });
        vector *= largest.signum();
    }
    let scores = solver.centred().filter(|_| count > 0).map(|samples| samples.scores(vectors.as_ref())).transpose()?;
    let direction = |axis: usize| {
        let end = |sign: f32| {
            scores.as_ref().map_or(Vec::new(), |scores| furthest(scores.col_as_slice(axis), sign, shares[axis].sqrt()))
        };
        Direction { gain: shares[axis], high: end(1.0), low: end(-1.0), vector: vectors.col_as_slice(axis).into() }
    };
    Ok((0..count).map(direction).collect())
}

/// How many of the leading axes are reported.
fn worth_showing(shares: &[f64], options: &Options) -> usize {
    shares.iter().take(options.suggestions).take_while(|&&gain| gain > LEAST_GAIN).count()
}

/// The loadings are the axes themselves, as rows.
fn uncovered_axes(solver: &mut dyn Solver, basis: MatRef<'_, f64>, options: &Options) -> Result<Axes> {
    // The iteration's own arithmetic is slight, so the host does it. Its products run on the back end.
    let cpu = Cpu { reporter: solver.reporter().clone(), memory_budget: u64::MAX };
    let (width, no_start) = (basis.nrows(), Mat::zeros(basis.nrows(), options.suggestions));
    let count = |shares: &[f64]| worth_showing(shares, options).max(1);
    let leading =
        LeadingAxes { basis: no_start.as_ref(), get_count: &count, get_max_angle: &|_| Ok(ANGLE), seed: options.seed };
    let block = get_block_size(options.suggestions);
    let is_small = width <= 10 * block;
    let mut products = solver.products(if is_small { width } else { 8 * block })?;
    let mut uncovered =
        |vectors: MatRef<'_, f64>| Ok(outside(basis, products(outside(basis, vectors).as_ref())?.as_ref()));
    if is_small {
        let (shares, axes) = host::eigen(uncovered(Mat::identity(width, width).as_ref())?.as_ref())?;
        return Ok(Axes { shares, loadings: axes.transpose().to_owned() });
    }
    let mut multiply =
        |block: &Mat<f32>| Ok(cpu.upload(uncovered(block.map(|&entry| f64::from(entry)).as_ref())?.as_ref()));
    let krylov = Krylov {
        backend: &cpu,
        request: &leading,
        total: 1.0,
        carried: None,
        max_column_count: usize::MAX,
        max_product_count: 1000,
    };
    krylov.run(&mut multiply, None)?.ok_or(Error::NoConvergence("the search for missing directions"))
}

fn furthest(scores: &[f32], sign: f32, deviation: f64) -> Vec<Sample> {
    let mut rows: Vec<usize> = Vec::new();
    for (row, score) in scores.iter().enumerate().filter(|(_, score)| *score * sign > 0.0) {
        if rows.len() < SAMPLES || score.abs() > scores[rows[SAMPLES - 1]].abs() {
            rows.insert(rows.partition_point(|&kept| scores[kept].abs() >= score.abs()), row);
            rows.truncate(SAMPLES);
        }
    }
    rows.into_iter().map(|row| Sample { row, score: f64::from(scores[row]) / deviation, text: None }).collect()
}
