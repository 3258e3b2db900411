//! The eigenpairs of a Krylov core, which approximate the principal axes, and their error estimates.

use faer::{Mat, MatRef};

use super::spectrum::compute_spectrum;
use crate::Result;
use crate::backend::{ComputeBackend, DeviceMatrix, host};

/// The error allowed in the summed share of the axes that matter.
const MAX_SHARE_ERROR: f64 = 2e-6;
/// About the factor by which one product reduces that error, on a power-law spectrum.
const TYPICAL_ERROR_REDUCTION: f64 = 30.0;
/// Up to this order the host solves a core, eigenvectors and all, sooner than a back end finds its spectrum.
const MAX_HOST_ORDER: usize = 256;

pub(super) struct Ritz {
    pub shares: Vec<f64>,
    /// A row per eigenvector, and a column per vector whose coordinates were given.
    pub loadings: Mat<f64>,
    residuals: Vec<f64>,
}

impl Ritz {
    /// `core` has the lower triangle of QᵀSQ, above the part of the last block's image that lies outside Q.
    pub fn new<B: ComputeBackend>(
        backend: &B,
        core: MatRef<'_, f64>,
        block: usize,
        coordinates: MatRef<'_, f64>,
    ) -> Result<Self> {
        let order = core.ncols();
        let outside = core.get(order.., order - block..);
        Self::solve(backend, core.subrows(0, order), block, coordinates, |last_rows| {
            host::product(outside, last_rows).col_iter().map(|residual| residual.norm_l2()).collect()
        })
    }

    /// The same without the last block's image. S is positive semidefinite, so the residual of a vector with
    /// part y in that block is at most √(yᵀAy · a), where A is the block's part of the core, and a is the largest
    /// Rayleigh quotient in the next block. Blocks move down the spectrum, so ‖A‖ stands in for a.
    pub fn from_last_gram<B: ComputeBackend>(
        backend: &B,
        core: MatRef<'_, f64>,
        block: usize,
        coordinates: MatRef<'_, f64>,
    ) -> Result<Self> {
        let gram = core.get(core.nrows() - block.., core.nrows() - block..);
        let norm = host::eigen(gram)?.0[0];
        Self::solve(backend, core, block, coordinates, |last_rows| {
            let images = host::product(gram, last_rows);
            last_rows
                .col_iter()
                .zip(images.col_iter())
                .map(|(part, image)| (part.transpose() * image * norm).abs().sqrt())
                .collect()
        })
    }

    /// `get_residuals` receives the last `block` rows of the eigenvectors.
    fn solve<B: ComputeBackend>(
        backend: &B,
        core: MatRef<'_, f64>,
        block: usize,
        coordinates: MatRef<'_, f64>,
        get_residuals: impl FnOnce(MatRef<'_, f64>) -> Vec<f64>,
    ) -> Result<Self> {
        let order = core.nrows();
        let last_columns = Mat::from_fn(order, block, |row, column| f64::from(row + block == order + column));
        let carried = faer::concat![[last_columns, coordinates]];
        let (shares, loadings) = if order <= MAX_HOST_ORDER {
            let (shares, vectors) = host::eigen(core)?;
            (shares, host::product(vectors.transpose(), carried.as_ref()))
        } else {
            let mut matrix = backend.upload(core);
            backend.complete_symmetric(matrix.view_mut());
            compute_spectrum(backend, matrix, backend.upload(carried.as_ref()))?
        };
        let (last_rows, loadings) = loadings.split_at_col(block);
        Ok(Self { shares, loadings: loadings.to_owned(), residuals: get_residuals(last_rows.transpose()) })
    }

    /// About how far the span of the first `count` axes is off, once their shares are accurate.
    pub fn estimate_angle(&self, count: usize, block: usize) -> Option<f64> {
        let tilts = self.estimate_tilts(count, block)?;
        // The last axis also mixes with the next, as far as their errors could close the gap.
        let gap = (self.shares[count - 1] - self.shares[count]).max(1e-5 * self.shares[count - 1]);
        let mixing = tilts[count - 1] * self.residuals[count] / gap;
        (self.estimate_share_error(&tilts) <= MAX_SHARE_ERROR).then(|| tilts.into_iter().fold(mixing, f64::max))
    }

    /// Whether the shares are not yet accurate, but probably will be after one more product.
    pub fn is_nearly_converged(&self, count: usize, block: usize) -> bool {
        let errors = MAX_SHARE_ERROR..MAX_SHARE_ERROR * TYPICAL_ERROR_REDUCTION;
        self.estimate_tilts(count, block).is_some_and(|tilts| errors.contains(&self.estimate_share_error(&tilts)))
    }

    /// The angle between each of the first `count` vectors and its axis.
    fn estimate_tilts(&self, count: usize, block: usize) -> Option<Vec<f64>> {
        // Residuals point at axes that the basis lacks, which lie a block's width down the spectrum.
        let missing_share = *self.shares.get(block.max(count + block / 3))?;
        Some(
            (0..count)
                .map(|axis| (self.residuals[axis] / (self.shares[axis] - missing_share).max(1e-12)).min(1.0))
                .collect(),
        )
    }

    fn estimate_share_error(&self, tilts: &[f64]) -> f64 {
        tilts.iter().zip(&self.residuals).map(|(tilt, residual)| tilt * residual).sum()
    }
}
