//! The samples' covariance on a back end: measured in one pass, then multiplied by or formed whole.

use faer::{Mat, MatRef};

use super::{Centred, Moments, Projection};
use crate::backend::{ComputeBackend, DeviceMatrix, SamplePasses, Update, host};
use crate::data::{AffineTransform, Rows, chunk_ranges};
use crate::linalg::krylov::{FirstProduct, SymmetricOperator};
use crate::{Error, Result};

/// Reflections square the scatter matrix's entries, which must stay finite in float32.
const MAX_TOTAL: f64 = 1e17;
/// Values in one block of centred samples, on the N × N side.
pub(super) const BLOCK_VALUES: usize = 1 << 24;

/// What the pass that measures the mean also computes, for a basis B and the scatter matrix S.
#[derive(Clone, Copy, PartialEq)]
enum FirstPass {
    /// BᵀSB.
    Gram,
    /// SB.
    Image,
}

pub(super) struct Covariance<'a, B: ComputeBackend> {
    backend: B,
    rows: &'a dyn Rows,
    transform: AffineTransform,
    samples: Box<dyn SamplePasses<B> + 'a>,
    /// The mean after the transform, as the last projection measured it.
    mean: Vec<f64>,
    /// The trace of the scatter matrix after the transform, likewise.
    pub total: f64,
}

impl<'a, B: ComputeBackend> Covariance<'a, B> {
    pub fn new(backend: &B, rows: &'a dyn Rows) -> Result<Self> {
        Ok(Self::with_transform(backend, rows, backend.estimate_transform(rows)?))
    }

    fn with_transform(backend: &B, rows: &'a dyn Rows, transform: AffineTransform) -> Self {
        let samples = backend.load(rows, transform.clone());
        Self { backend: backend.clone(), rows, transform, samples, mean: Vec::new(), total: 0.0 }
    }

    fn offset(&self) -> Vec<f32> {
        self.mean.iter().map(|&mean| mean as f32).collect()
    }

    pub fn project(&mut self, basis: MatRef<'_, f64>) -> Result<Projection> {
        let (gram, squares) = self.run_first_pass(basis, FirstPass::Gram)?;
        Ok(Projection::new(gram, squares))
    }

    /// The projection on the first `rank` columns of `start`, from a pass that multiplies all of it by the scatter matrix.
    pub fn project_with_product(&mut self, start: Mat<f64>, rank: usize) -> Result<(Projection, FirstProduct)> {
        let (image, squares) = self.run_first_pass(start.as_ref(), FirstPass::Image)?;
        let mut gram = host::product(start.subcols(0, rank).transpose(), image.subcols(0, rank));
        host::mirror_lower(&mut gram);
        Ok((Projection::new(gram, squares), FirstProduct { start, image }))
    }

    /// Measures the mean. Returns the requested matrix, and the diagonal of the scatter matrix.
    fn run_first_pass(&mut self, basis: MatRef<'_, f64>, pass: FirstPass) -> Result<(Mat<f64>, Vec<f64>)> {
        if let Some(sums) = self.try_first_pass(basis, pass)? {
            return Ok(sums);
        }
        // Either a value is not finite, which the survey locates, or the sampled scale was far off.
        *self = Self::with_transform(&self.backend, self.rows, AffineTransform::survey(self.rows)?);
        self.try_first_pass(basis, pass)?.ok_or_else(|| Error::Overflow { input: self.rows.name().into() })
    }

    /// `None` if the sums are out of range.
    fn try_first_pass(&mut self, basis: MatRef<'_, f64>, pass: FirstPass) -> Result<Option<(Mat<f64>, Vec<f64>)>> {
        let (count, uploaded) = (self.rows.count() as f64, self.backend.upload(basis));
        let mut sums = self.backend.allocate_uninitialized(self.rows.width(), 2);
        self.mean = vec![0.0; self.rows.width()];
        let mut is_retry = false;
        loop {
            let offset = self.offset();
            let product = match pass {
                FirstPass::Gram => self.samples.project(&offset, &uploaded, Some(&mut sums)),
                FirstPass::Image => self.samples.multiply_scatter(&offset, &uploaded, Some(&mut sums)),
            }?;
            let mut read = self.backend.download(&[product.view(), sums.view()])?;
            let (mut product, drift, squares) = (read.swap_remove(0), read[0].col(0) / count, read[0].col(1));
            let (raw, excess) = (squares.sum(), count * drift.squared_norm_l2());
            if !(raw > 0.0 && raw < MAX_TOTAL) {
                return Ok(None);
            }
            self.mean = offset.iter().zip(drift.iter()).map(|(&offset, drift)| f64::from(offset) + drift).collect();
            // Taking away most of a float32 sum would leave its rounding, so centre better and repeat.
            if excess > raw / 2.0 && !std::mem::replace(&mut is_retry, true) {
                continue;
            }
            let along = host::product(basis.transpose(), drift.as_mat());
            if pass == FirstPass::Gram {
                host::mirror_lower(&mut product);
            }
            let left = if pass == FirstPass::Gram { along.as_ref() } else { drift.as_mat() };
            product -= host::product(left, (along.transpose() * count).as_ref());
            self.total = raw - excess;
            let squares = squares.iter().zip(drift.iter()).map(|(square, drift)| square - count * drift * drift);
            return Ok(Some((product, squares.collect())));
        }
    }

    /// The scatter matrix ZᵀZ.
    pub fn scatter(&mut self) -> Result<B::Matrix> {
        let mut scatter = self.samples.get_scatter(&self.offset())?;
        self.backend.complete_symmetric(scatter.view_mut());
        Ok(scatter)
    }

    /// ZZᵀ, and Z · `vectors`.
    pub fn gram(&mut self, vectors: &B::Matrix) -> Result<(B::Matrix, B::Matrix)> {
        let (backend, count, offset) = (&self.backend, self.rows.count(), self.offset());
        let (mut gram, mut scores) = (backend.zeros(count, count), backend.zeros(count, vectors.size()[1]));
        let step = backend.get_max_columns(self.rows.width()).min(BLOCK_VALUES / self.rows.width());
        let stage = backend.reporter().stage("multiplying samples", count * count / 2);
        for rows in chunk_ranges(0..count, step) {
            let block = self.samples.gather(&offset, rows.clone())?;
            let samples = block.view().transpose();
            backend.multiply(scores.view_mut().rows(rows.clone()), Update::Replace, samples, vectors.view());
            backend.update_lower(gram.view_mut().square(rows.clone()), 1.0, samples, block.view());
            for earlier in chunk_ranges(0..rows.start, step) {
                let other = self.samples.gather(&offset, earlier.clone())?;
                let target = gram.view_mut().rows(rows.clone()).columns(earlier);
                backend.multiply(target, Update::Replace, samples, other.view());
                stage.advance(rows.len() * step)?;
            }
        }
        backend.complete_symmetric(gram.view_mut());
        Ok((gram, scores))
    }

    pub fn moments(&mut self) -> Result<Moments> {
        self.project(Mat::identity(self.rows.width(), 1).as_ref())?;
        let scatter = self.scatter()?;
        let mut scatter =
            self.backend.download(&[scatter.view()])?.remove(0) / self.transform.scale / self.transform.scale;
        host::mirror_lower(&mut scatter);
        Ok(Moments::from_parts(self.rows.count(), self.transform.origin(self.rows.element(), &self.mean), scatter))
    }
}

impl<B: ComputeBackend> SymmetricOperator<B> for Covariance<'_, B> {
    fn multiply(&mut self, block: &B::Matrix) -> Result<B::Matrix> {
        self.samples.multiply_scatter(&self.offset(), block, None)
    }

    fn project(&mut self, block: &B::Matrix) -> Result<Option<B::Matrix>> {
        self.samples.project(&self.offset(), block, None).map(Some)
    }
}

impl<B: ComputeBackend> Centred for Covariance<'_, B> {
    fn scores(&mut self, basis: MatRef<'_, f64>) -> Result<Mat<f32>> {
        let scaled = self.backend.upload((basis * (self.rows.count() as f64 / self.total).sqrt()).as_ref());
        self.backend.download_stacked(self.samples.get_scores(&self.offset(), &scaled)?)
    }

    fn combine(&mut self, weights: MatRef<'_, f32>) -> Result<Mat<f64>> {
        let sums = self.samples.back_project(&self.offset(), weights)?;
        Ok(self.backend.download(&[sums.view()])?.remove(0) * (self.rows.count() as f64 / self.total).sqrt())
    }

    fn squares(&mut self) -> Result<Vec<f32>> {
        Ok(self.backend.download_stacked(self.samples.get_squared_norms(&self.offset())?)?.col_as_slice(0).into())
    }
}
