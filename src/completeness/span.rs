//! The span of a set of concepts, with dependent ones adding no direction.

use faer::{Mat, MatRef, Side};

use crate::Result;
use crate::backend::{Game, host};

/// Directions shorter than this are rounding, whatever the tolerance.
pub(super) const MIN_SINGULAR_VALUE: f64 = 1e-6;

pub(crate) struct Span {
    /// Orthonormal columns. The first `rank` have a singular value above the tolerance. The rest are
    /// too faint to count, but still tilt the span of a coalition that lacks some of the vectors.
    pub axes: Mat<f64>,
    pub rank: usize,
    /// The vectors on those axes.
    coordinates: Mat<f64>,
    tolerance: f64,
}

impl Span {
    /// The span of columns that have length 1 or 0. A float64 Gram matrix resolves singular values
    /// down to 1e-8, far below any tolerance.
    pub fn new(vectors: MatRef<'_, f64>, tolerance: f64) -> Result<Self> {
        let is_tall = vectors.nrows() > vectors.ncols();
        let tall = if is_tall { vectors } else { vectors.transpose() };
        let gram = host::compute_gram(tall);
        let mut lowered = gram.clone();
        lowered.diagonal_mut().column_vector_mut().iter_mut().for_each(|entry| *entry -= tolerance.powi(2));
        // If that is positive definite, no singular value is under the tolerance.
        if lowered.llt(Side::Lower).is_ok() {
            if !is_tall {
                let (axes, rank) = (Mat::identity(vectors.nrows(), vectors.nrows()), vectors.nrows());
                return Ok(Self { axes, rank, coordinates: vectors.to_owned(), tolerance });
            } else if let Ok(factor) = gram.llt(Side::Lower) {
                let mut axes = vectors.to_owned();
                host::solve_transposed_in_place(factor.L(), axes.as_mut());
                return Ok(Self {
                    axes,
                    rank: vectors.ncols(),
                    coordinates: factor.L().transpose().to_owned(),
                    tolerance,
                });
            }
        }
        let (squares, axes) = host::eigen(gram.as_ref())?;
        let sizes: Vec<f64> = squares
            .iter()
            .map(|square| square.sqrt())
            .take_while(|&size| size > tolerance.min(MIN_SINGULAR_VALUE))
            .collect();
        let rank = sizes.partition_point(|&size| size > tolerance);
        let axes = axes.subcols(0, sizes.len());
        let axes = if is_tall {
            let inverses: Vec<f64> = sizes.iter().map(|size| size.recip()).collect();
            host::product(vectors, host::scale_rows(axes.transpose(), &inverses).transpose())
        } else {
            axes.to_owned()
        };
        Ok(Self { coordinates: host::product(axes.transpose(), vectors), axes, rank, tolerance })
    }

    /// The variance inside the span, where the rows are uncorrelated with these variances.
    pub fn covered(&self, variances: &[f64]) -> f64 {
        let along = |axis| self.axes.col_as_slice(axis).iter().zip(variances).map(|(x, v)| x * x * v).sum::<f64>();
        (0..self.rank).map(along).sum()
    }

    /// The Shapley game on the first `count` axes, given the covariance on all of them.
    pub fn game(&self, covariance: MatRef<'_, f64>, count: usize) -> Result<Game> {
        let (variances, axes) = host::eigen(covariance.get(..count, ..count))?;
        let coordinates = host::product(axes.transpose(), self.coordinates.get(..count, ..));
        Ok(Game { coordinates, variances, tolerance: self.tolerance })
    }
}

/// Scales each column to length 1, or to 0 if it is no longer than `tolerance`.
pub(super) fn unit_columns(vectors: MatRef<'_, f64>, tolerance: f64) -> Mat<f64> {
    let mut units = vectors.to_owned();
    for mut column in units.col_iter_mut() {
        let length = column.squared_norm_l2().sqrt();
        column *= if length > tolerance { length.recip() } else { 0.0 };
    }
    units
}
