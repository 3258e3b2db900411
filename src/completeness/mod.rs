//! Concept completeness: κ*, the κ(τ) curve, τ*, Shapley values and chance baselines.
//!
//! The analysis is written once, over [`Solver`]. `float32` answers that trait on any
//! [`ComputeBackend`](crate::backend::ComputeBackend) back end, and `reference` answers it directly in float64.

mod analysis;
mod baseline;
mod candidates;
mod covariance;
mod dominance;
mod float32;
mod folds;
mod missing;
mod moments;
mod options;
mod outcome;
mod reduction;
mod redundancy;
mod reference;
mod route;
mod shapley;
mod span;

pub(crate) use analysis::{analyze, check_concepts};
pub(crate) use candidates::rank_candidates;
pub use candidates::{Candidates, Pick};
use faer::{Mat, MatRef};
pub(crate) use float32::Float32Solver;
pub(crate) use folds::{check_folds, folds};
pub use missing::{Direction, Sample};
pub use moments::Moments;
pub use options::{Analysis, Options, ShapleyMethod};
pub use outcome::*;
pub use redundancy::{Redundancy, Subset};
pub(crate) use reference::Reference;
pub(crate) use route::{Route, RouteCosts};
pub(crate) use span::Span;

use crate::Result;
use crate::backend::{Game, GaussianDraws, Interactions, Orderings};
use crate::data::Rows;
use crate::linalg::krylov::{Axes, LeadingAxes};
use crate::progress::ProgressReporter;

/// The most columns that samples may have.
pub const MAX_WIDTH: usize = 1 << 20;
/// The largest min(rows, columns) for which the whole spectrum is computed.
pub const MAX_SPECTRUM: usize = 16_384;

/// What an analysis reads: the samples, or their summary.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Rows(&'a dyn Rows),
    Moments(&'a Moments),
}

impl Source<'_> {
    pub fn name(&self) -> &str {
        match self {
            Self::Rows(rows) => rows.name(),
            Self::Moments(moments) => moments.name(),
        }
    }

    /// Rows, then columns.
    pub fn shape(&self) -> [usize; 2] {
        match self {
            Self::Rows(rows) => [rows.count(), rows.width()],
            Self::Moments(moments) => [moments.count(), moments.width()],
        }
    }
}

/// The covariance as seen from a basis, in shares of the total variance.
pub(crate) struct Projection {
    /// QᵀΣQ / tr Σ.
    pub covariance: Mat<f64>,
    /// Each column's share of the variance.
    pub column_shares: Vec<f64>,
}

impl Projection {
    /// From QᵀSQ and the diagonal of a scatter matrix S.
    fn new(gram: Mat<f64>, squares: Vec<f64>) -> Self {
        let total: f64 = squares.iter().sum();
        Self { covariance: gram / total, column_shares: squares.iter().map(|square| square / total).collect() }
    }
}

/// The axes that an analysis will ask for after its projection, so that the two can share passes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AxesDemand {
    None,
    /// The leading ones, for the first `rank` columns of the basis.
    Leading {
        rank: usize,
        seed: u64,
    },
    All,
}

/// Multiplies vectors by the covariance, scaled to trace 1.
pub(crate) type Products<'a> = Box<dyn FnMut(MatRef<'_, f64>) -> Result<Mat<f64>> + 'a>;

/// The questions that an analysis asks of its data.
pub(crate) trait Solver {
    fn source(&self) -> Source<'_>;

    fn reporter(&self) -> &ProgressReporter;

    /// Refuses a job that is past a limit or the memory budget.
    fn check_resource_limits(&self, concepts: usize, whole_spectrum: bool) -> Result<()>;

    /// One pass over the samples. It comes first: the others use the mean that it measures.
    fn project(&mut self, basis: MatRef<'_, f64>, demand: AxesDemand) -> Result<Projection>;

    /// The principal axes, all or at least the `leading` ones, with the loadings of `vectors`.
    fn axes(&mut self, vectors: MatRef<'_, f64>, leading: Option<&LeadingAxes<'_>>) -> Result<Axes>;

    /// Prepares for products with about this many vectors in all.
    fn products(&mut self, vectors: usize) -> Result<Products<'_>>;

    /// The samples, unless the source is moments.
    fn centred(&mut self) -> Option<&mut dyn Centred>;

    fn moments(&mut self) -> Result<Moments>;

    fn max_exact_players(&self) -> usize;

    fn exact_shapley(&self, game: &Game) -> Result<Vec<f64>>;

    fn exact_interactions(&self, game: &Game) -> Result<Interactions>;

    /// See [`ComputeBackend::multiply_draws`](crate::backend::ComputeBackend::multiply_draws).
    fn multiply_draws(
        &self,
        draws: &GaussianDraws,
        indices: std::ops::Range<usize>,
        first_axis: usize,
    ) -> Result<Vec<Mat<f64>>>;

    /// For each ordering, a column that estimates its sizes' part of the Shapley values without bias.
    fn permutation_gains(&self, game: &Game, batches: &[Orderings]) -> Result<Vec<Mat<f64>>>;
}

/// The samples less their mean, scaled to a mean squared length of 1.
pub(crate) trait Centred {
    /// Each sample's inner products with the columns of `basis`.
    fn scores(&mut self, basis: MatRef<'_, f64>) -> Result<Mat<f32>>;

    /// The samples summed with each column of `weights`.
    fn combine(&mut self, weights: MatRef<'_, f32>) -> Result<Mat<f64>>;

    /// Each sample's squared length, up to a common factor.
    fn squares(&mut self) -> Result<Vec<f32>>;
}
