//! The leading eigenvectors of a scatter matrix S, by randomized block Krylov iteration.
//!
//! The basis is the Q of one growing Householder QR, so it stays orthogonal even when the samples
//! run out of rank. The same factorisation yields the small core matrix QᵀSQ and the residuals.

use faer::{Mat, MatRef, Side};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::qr::HouseholderQr;
use super::ritz::Ritz;
use crate::Result;
use crate::backend::{ComputeBackend, DeviceMatrix, host};

/// Products with S that the leading axes usually take.
pub(crate) const TYPICAL_PRODUCT_COUNT: usize = 5;
/// Residuals say little until the start has been through this many products.
const MIN_PRODUCT_COUNT: usize = 3;
/// Products between later convergence checks, where a check stalls the device.
const PRODUCTS_PER_READBACK: usize = 3;
/// Float32 products cannot resolve axes more exactly than this.
const MIN_ANGLE: f64 = 1e-5;
/// The core's order at which the basis is restarted, unless the blocks are too wide for that.
const MAX_CORE_ORDER: usize = 256;
/// A direction counts as nearly an eigenvector if less than this share of its squared image leaves its subspace.
const MIN_ESCAPING_SHARE: f64 = 0.05;

/// Principal axes, largest first.
pub(crate) struct Axes {
    /// Each axis's share of the variance.
    pub shares: Vec<f64>,
    /// One row per axis, and one column for each vector that was carried along.
    pub loadings: Mat<f64>,
}

/// What the leading axes are needed for, which tells the iteration when to stop.
pub(crate) struct LeadingAxes<'a> {
    /// Unit vectors that are probably correlated with the leading axes.
    pub basis: MatRef<'a, f64>,
    /// Given approximate shares of the leading axes, how many of them matter.
    pub get_count: &'a dyn Fn(&[f64]) -> usize,
    /// Given approximate axes, the angle by which their span may be off.
    pub get_max_angle: &'a dyn Fn(&Axes) -> Result<f64>,
    pub seed: u64,
}

/// The matrix S.
pub(crate) trait SymmetricOperator<B: ComputeBackend> {
    fn multiply(&mut self, block: &B::Matrix) -> Result<B::Matrix>;

    /// The lower triangle of `block`ᵀ S `block`, if that costs less than a product.
    fn project(&mut self, _block: &B::Matrix) -> Result<Option<B::Matrix>> {
        Ok(None)
    }
}

impl<B: ComputeBackend, F: FnMut(&B::Matrix) -> Result<B::Matrix>> SymmetricOperator<B> for F {
    fn multiply(&mut self, block: &B::Matrix) -> Result<B::Matrix> {
        self(block)
    }
}

/// A block from [`create_exact_start`], with its product by S.
pub(crate) struct FirstProduct {
    pub start: Mat<f64>,
    pub image: Mat<f64>,
}

pub(crate) struct Krylov<'a, B> {
    pub backend: &'a B,
    pub request: &'a LeadingAxes<'a>,
    /// The trace of S.
    pub total: f64,
    /// The vectors whose loadings are returned. By default, the coordinate axes.
    pub carried: Option<MatRef<'a, f64>>,
    pub max_column_count: usize,
    pub max_product_count: usize,
}

/// Columns multiplied at a time for a basis of this rank: about half as many again, in whole vector registers.
pub(crate) fn get_block_size(rank: usize) -> usize {
    (rank + 4).next_multiple_of(8).max(rank * 3 / 16 * 8)
}

/// `basis` and random columns. A little noise on `basis` keeps an axis that it misses exactly from being missed for good.
fn create_noisy_start(basis: MatRef<'_, f64>, seed: u64) -> Mat<f64> {
    let (height, block) = (basis.nrows(), get_block_size(basis.ncols()));
    let (mut integers, scale) = (vec![0_i16; height * block], 0.3 / (height as f64).sqrt() / f64::from(i16::MAX));
    Xoshiro256PlusPlus::seed_from_u64(seed).fill(&mut integers[..]);
    let mut start =
        MatRef::from_column_major_slice(&integers, height, block).map(|&integer| scale * f64::from(integer));
    let mut first = start.subcols_mut(0, basis.ncols());
    first += basis;
    start
}

/// An orthonormal block that starts with `basis` itself, so that its product also gives the covariance on `basis`.
pub(crate) fn create_exact_start(basis: MatRef<'_, f64>, seed: u64) -> Option<Mat<f64>> {
    let mut start = create_noisy_start(basis, seed);
    start.subcols_mut(0, basis.ncols()).copy_from(basis);
    let factor = host::compute_gram(start.as_ref()).llt(Side::Lower).ok()?;
    host::solve_transposed_in_place(factor.L(), start.as_mut());
    Some(start)
}

impl FirstProduct {
    /// Whether the first `rank` columns span nearly an eigenvector. It would converge at once, and
    /// could end the iteration before a larger one has emerged from the random columns.
    fn spans_eigenvector(&self, rank: usize) -> bool {
        let (basis, image) = (self.start.subcols(0, rank), self.image.subcols(0, rank));
        let inside = host::product(basis.transpose(), image);
        let margin = host::compute_gram(image) * (1.0 - MIN_ESCAPING_SHARE) - host::compute_gram(inside.as_ref());
        margin.llt(Side::Lower).is_err()
    }
}

impl<'a, B: ComputeBackend> Krylov<'a, B> {
    /// `None` if the axes need more products or columns than are allowed.
    pub fn run(&self, operator: &mut impl SymmetricOperator<B>, first: Option<FirstProduct>) -> Result<Option<Axes>> {
        let (backend, (width, rank)) = (self.backend, self.request.basis.shape());
        let block = get_block_size(rank);
        let capacity = MAX_CORE_ORDER.max(6 * block).min(self.max_column_count).min(width);
        if capacity < 4 * block {
            return Ok(None);
        }
        let mut basis = HouseholderQr::with_capacity(backend, width, capacity.min((TYPICAL_PRODUCT_COUNT + 1) * block));
        let mut known_image = self.start_basis(&mut basis, first);
        let carried = self.carried.map(|vectors| backend.upload(vectors));
        // The lower triangle of QᵀSQ / tr S, and the images whose columns of it are still on the device.
        let (mut core, mut images) = (Mat::zeros(capacity, capacity), Vec::new());
        let mut next_check = if backend.is_asynchronous() { TYPICAL_PRODUCT_COUNT } else { MIN_PRODUCT_COUNT };
        let mut is_nearly_converged = false;
        for product_count in 1..=self.max_product_count {
            let (order, columns) = (basis.column_count(), basis.get_last_columns(block));
            if is_nearly_converged && let Some(gram) = operator.project(&columns)? {
                let (mut read, coordinates) = self.download(&basis, carried.as_ref(), order, vec![gram.view()])?;
                host::mirror_lower(&mut read[0]);
                core.get_mut(order - block..order, order - block..order).copy_from(&read[0] / self.total);
                let ritz = Ritz::from_last_gram(backend, core.get(..order, ..order), block, coordinates.as_ref())?;
                if let Some(axes) = self.extract_converged_axes(&basis, &ritz)? {
                    return Ok(Some(axes));
                }
            }
            let mut image = known_image.take().map_or_else(|| operator.multiply(&columns), Ok)?;
            basis.extend(image.view_mut());
            images.push((order, image));
            let is_full = order + 2 * block > capacity;
            if product_count < next_check.min(self.max_product_count) && !is_full {
                continue;
            }

            next_check = product_count + if backend.is_asynchronous() { PRODUCTS_PER_READBACK } else { 1 };
            let views = images.iter().map(|(order, image)| image.view().rows(..order + block)).collect();
            let (read, coordinates) = self.download(&basis, carried.as_ref(), order, views)?;
            for ((order, _), column) in images.drain(..).zip(read) {
                let column = column / self.total;
                core.get_mut(order - block..order, ..order).copy_from(column.get(..order, ..).transpose());
                core.get_mut(order..order + block, order - block..order).copy_from(column.get(order.., ..));
            }
            let ritz = Ritz::new(backend, core.get(..order + block, ..order), block, coordinates.as_ref())?;
            if let Some(axes) = self.extract_converged_axes(&basis, &ritz)? {
                return Ok(Some(axes));
            }
            let count = (self.request.get_count)(&ritz.shares);
            is_nearly_converged = !backend.is_asynchronous() && !is_full && ritz.is_nearly_converged(count, block);
            if is_full {
                let kept_count = (count + block).max(order / 3);
                if kept_count + 2 * block > capacity {
                    return Ok(None);
                }
                basis = self.restart(&basis, &mut core, kept_count, capacity)?;
            }
        }
        Ok(None)
    }

    /// Factors the first block. Returns its image, if `first` can be used.
    fn start_basis(&self, basis: &mut HouseholderQr<'_, B>, first: Option<FirstProduct>) -> Option<B::Matrix> {
        let (backend, LeadingAxes { basis: hint, seed, .. }) = (self.backend, self.request);
        let first = first.filter(|first| !first.spans_eigenvector(hint.ncols()));
        let mut start = match &first {
            Some(first) => backend.upload(first.start.as_ref()),
            None => backend.upload(create_noisy_start(*hint, *seed).as_ref()),
        };
        basis.extend(start.view_mut());
        // The R of an orthonormal block is its own inverse.
        first.map(|first| {
            backend.product(backend.upload(first.image.as_ref()).view(), start.view().rows(..basis.column_count()))
        })
    }

    /// Reads `views`, and the coordinates of the carried vectors on the first `order` columns of the basis.
    fn download(
        &self,
        basis: &HouseholderQr<'_, B>,
        carried: Option<&B::Matrix>,
        order: usize,
        views: Vec<crate::backend::View<'_, B>>,
    ) -> Result<(Vec<Mat<f64>>, Mat<f64>)> {
        let Some(carried) = carried else { return Ok((self.backend.download(&views)?, Mat::identity(order, order))) };
        let mut coordinates = self.backend.duplicate(carried.view());
        basis.apply_transpose(coordinates.view_mut());
        let mut read = self.backend.download(&[&views[..], &[coordinates.view().rows(..order)]].concat())?;
        let coordinates = read.remove(views.len());
        Ok((read, coordinates))
    }

    /// The axes, if they are accurate enough.
    fn extract_converged_axes(&self, basis: &HouseholderQr<'_, B>, ritz: &Ritz) -> Result<Option<Axes>> {
        let count = (self.request.get_count)(&ritz.shares);
        let Some(angle) = ritz.estimate_angle(count, get_block_size(self.request.basis.ncols())) else {
            return Ok(None);
        };
        let loadings = ritz.loadings.subrows(0, count);
        let loadings = match self.carried {
            Some(_) => loadings.to_owned(),
            None => self.backend.download(&[self.combine(basis, loadings.transpose()).view().transpose()])?.remove(0),
        };
        let axes = Axes { shares: ritz.shares[..count].into(), loadings };
        Ok((angle <= (self.request.get_max_angle)(&axes)?.max(MIN_ANGLE)).then_some(axes))
    }

    /// The basis times `weights`.
    fn combine(&self, basis: &HouseholderQr<'_, B>, weights: MatRef<'_, f64>) -> B::Matrix {
        let mut result = self.backend.zeros(self.request.basis.nrows(), weights.ncols());
        self.backend.copy(result.view_mut().rows(..weights.nrows()), self.backend.upload(weights).view());
        basis.apply(result.view_mut());
        result
    }

    /// A new basis of the best `kept_count` axes so far, followed by the block that is next to be multiplied.
    fn restart(
        &self,
        basis: &HouseholderQr<'_, B>,
        core: &mut Mat<f64>,
        kept_count: usize,
        capacity: usize,
    ) -> Result<HouseholderQr<'a, B>> {
        let (width, rank) = self.request.basis.shape();
        let block = get_block_size(rank);
        let order = basis.column_count() - block;
        let ritz =
            Ritz::new(self.backend, core.get(..order + block, ..order), block, Mat::identity(order, order).as_ref())?;
        let mut weights = Mat::zeros(order + block, kept_count + block);
        weights.get_mut(..order, ..kept_count).copy_from(ritz.loadings.subrows(0, kept_count).transpose());
        weights.get_mut(order.., kept_count..).diagonal_mut().fill(1.0);
        let mut restarted = HouseholderQr::with_capacity(self.backend, width, capacity);
        restarted.extend(self.combine(basis, weights.as_ref()).view_mut());
        core.fill(0.0);
        (0..kept_count).for_each(|axis| core[(axis, axis)] = ritz.shares[axis]);
        Ok(restarted)
    }
}
