//! The heavy float32 operations, as one trait with a CPU and a GPU implementation.
//!
//! Matrices are column-major and stay on their device. Only the methods that return host values wait
//! for it, so those are where a device's errors surface.

pub(crate) mod cpu;
mod draws;
mod game;
pub(crate) mod gpu;
pub(crate) mod host;
mod layers;
#[cfg(test)]
pub(crate) mod tests;
mod view;

use std::ops::Range;

pub(crate) use draws::GaussianDraws;
use faer::{Mat, MatRef};
pub(crate) use game::{Game, Interactions, Orderings, get_members};
pub(crate) use layers::{Activation, Attention, Layers, Standardization, Step};
pub(crate) use view::{DeviceMatrix, MatrixView};

use crate::Result;
use crate::data::{AffineTransform, Rows};
use crate::progress::ProgressReporter;

/// The most columns that [`ComputeBackend::factor_panel`] takes.
pub(crate) const PANEL_WIDTH: usize = 32;

pub(crate) type View<'a, B> = MatrixView<&'a <B as ComputeBackend>::Matrix>;
pub(crate) type ViewMut<'a, B> = MatrixView<&'a mut <B as ComputeBackend>::Matrix>;

/// What happens to a product's destination.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Update {
    Replace,
    /// Adds the product times this factor.
    Add(f32),
}

/// A panel as (I - V Yᵀ) R.
pub(crate) struct PanelFactors<M> {
    /// [V Y], each with the panel's shape.
    pub reflector: M,
    /// Square and upper triangular. Its rows past the panel's last row are zero.
    pub triangle: M,
}

/// A symmetric matrix A as Q T Qᵀ.
pub(crate) struct Tridiagonal<M> {
    /// The diagonal and the subdiagonal of T, as columns.
    pub diagonals: M,
    /// Qᵀ times the carried vectors.
    pub carried: M,
}

/// Clones share their work: a matrix from one can be passed to another.
pub(crate) trait ComputeBackend: Clone + Sync {
    type Matrix: DeviceMatrix + Send + Sync;

    fn reporter(&self) -> &ProgressReporter;

    /// Runs a whole job, and fails if any of its operations did. The back end can be used again afterwards.
    fn run_job<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work()
    }

    /// Whether operations run behind the host, so that each download stalls both.
    fn is_asynchronous(&self) -> bool;

    /// The most values that one matrix can hold, with its row count rounded up to a multiple of 4.
    fn max_elements(&self) -> usize;

    /// The most rows that a matrix with this many columns can have.
    fn get_max_rows(&self, column_count: usize) -> usize {
        self.max_elements() / column_count / 4 * 4
    }

    /// The most columns that a matrix with this many rows can have.
    fn get_max_columns(&self, row_count: usize) -> usize {
        self.max_elements() / row_count.next_multiple_of(4)
    }

    /// The most concepts whose coalitions can be enumerated in about a second.
    fn max_exact_players(&self) -> usize;

    /// A matrix with arbitrary contents, to be overwritten.
    fn allocate_uninitialized(&self, row_count: usize, column_count: usize) -> Self::Matrix;

    /// Consecutive columns of the identity, the first with its one in `first_row`.
    fn identity(&self, row_count: usize, column_count: usize, first_row: usize) -> Self::Matrix;

    fn zeros(&self, row_count: usize, column_count: usize) -> Self::Matrix {
        self.identity(row_count, column_count, row_count.next_multiple_of(4))
    }

    fn upload(&self, matrix: MatRef<'_, f64>) -> Self::Matrix;

    fn upload_f32(&self, matrix: MatRef<'_, f32>) -> Self::Matrix;

    /// Reads several views with one wait.
    fn download(&self, views: &[View<'_, Self>]) -> Result<Vec<Mat<f64>>>;

    /// Reads these matrices, stacked by rows. There must be at least one.
    fn download_stacked(&self, matrices: Vec<Self::Matrix>) -> Result<Mat<f32>>;

    fn download_f32(&self, matrix: Self::Matrix) -> Result<Mat<f32>> {
        self.download_stacked(vec![matrix])
    }

    fn copy(&self, target: ViewMut<'_, Self>, source: View<'_, Self>);

    fn duplicate(&self, source: View<'_, Self>) -> Self::Matrix {
        let mut copy = self.allocate_uninitialized(source.size[0], source.size[1]);
        self.copy(copy.view_mut(), source);
        copy
    }

    fn multiply(&self, target: ViewMut<'_, Self>, update: Update, left: View<'_, Self>, right: View<'_, Self>);

    fn product(&self, left: View<'_, Self>, right: View<'_, Self>) -> Self::Matrix {
        let mut product = self.allocate_uninitialized(left.size[0], right.size[1]);
        self.multiply(product.view_mut(), Update::Replace, left, right);
        product
    }

    /// Adds `factor * left * right` to the lower triangle of `target`. The rest is left undefined.
    fn update_lower(&self, target: ViewMut<'_, Self>, factor: f32, left: View<'_, Self>, right: View<'_, Self>);

    /// Prepares a lower triangle for use as a symmetric matrix, on a back end that reads both triangles.
    fn complete_symmetric(&self, lower: ViewMut<'_, Self>);

    /// Sets `target` to `symmetric * right`. [`complete_symmetric`](Self::complete_symmetric) must come first.
    fn multiply_symmetric(&self, target: ViewMut<'_, Self>, symmetric: View<'_, Self>, right: View<'_, Self>);

    /// Householder QR of at most [`PANEL_WIDTH`] columns. A dependent column is not reflected.
    fn factor_panel(&self, panel: View<'_, Self>) -> PanelFactors<Self::Matrix>;

    /// Reduces a completed symmetric matrix column by column. `None` where going through a band is faster.
    fn tridiagonalize(
        &self,
        _symmetric: View<'_, Self>,
        _carried: View<'_, Self>,
    ) -> Result<Option<Tridiagonal<Self::Matrix>>> {
        Ok(None)
    }

    fn estimate_transform(&self, rows: &dyn Rows) -> Result<AffineTransform> {
        AffineTransform::estimate(rows)
    }

    /// Makes `rows` available for passes. Nothing is read until the first one.
    fn load<'a>(&self, rows: &'a dyn Rows, transform: AffineTransform) -> Box<dyn SamplePasses<Self> + 'a>;

    /// Shapley values from every coalition.
    fn exact_shapley(&self, game: &Game) -> Result<Vec<f64>>;

    /// Interaction indices and the best coalitions, from every coalition.
    fn exact_interactions(&self, game: &Game) -> Result<Interactions>;

    /// For each ordering, a column with each concept's gain summed over the positions in `sizes` that it
    /// could be moved to, and divided by the number of concepts.
    fn permutation_gains(&self, game: &Game, batches: &[Orderings]) -> Result<Vec<Mat<f64>>>;

    /// [X ΛX]ᵀ X for each of these draws, where X has the draw's axes from `first_axis` on.
    fn multiply_draws(&self, draws: &GaussianDraws, indices: Range<usize>, first_axis: usize) -> Result<Vec<Mat<f64>>>;
}

/// Passes over the samples Z, each row after its [`AffineTransform`] and less `offset`.
pub(crate) trait SamplePasses<B: ComputeBackend> {
    /// The lower triangle of YᵀY, where Y = Z · `basis`. `column_sums` gets a row per feature, with its sum and
    /// its sum of squares.
    fn project(&mut self, offset: &[f32], basis: &B::Matrix, column_sums: Option<&mut B::Matrix>) -> Result<B::Matrix>;

    /// Zᵀ(Z · `block`), and the same `column_sums`.
    fn multiply_scatter(
        &mut self,
        offset: &[f32],
        block: &B::Matrix,
        column_sums: Option<&mut B::Matrix>,
    ) -> Result<B::Matrix>;

    /// Z · `basis`, in blocks of rows.
    fn get_scores(&mut self, offset: &[f32], basis: &B::Matrix) -> Result<Vec<B::Matrix>>;

    /// Zᵀ · `weights`, which has a row per sample.
    fn back_project(&mut self, offset: &[f32], weights: MatRef<'_, f32>) -> Result<B::Matrix>;

    /// The lower triangle of ZᵀZ.
    fn get_scatter(&mut self, offset: &[f32]) -> Result<B::Matrix>;

    /// The given samples, as columns.
    fn gather(&mut self, offset: &[f32], rows: Range<usize>) -> Result<B::Matrix>;

    /// A column with each sample's squared norm, in blocks of rows.
    fn get_squared_norms(&mut self, offset: &[f32]) -> Result<Vec<B::Matrix>>;
}
