//! The wgpu back end.

mod buffer_rows;
mod chunks;
mod device;
pub(crate) mod kernels;
mod matrix;
mod runtime;
mod samples;
mod tracker;
mod transfer;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

pub use buffer_rows::BufferRows;
pub(crate) use device::GpuDevice;
use device::StreamLease;
use faer::{Mat, MatRef};
use kernels::matmul::Product;
use matrix::{GpuMatrix, VECTOR_BYTES};
use parking_lot::MutexGuard;
pub use runtime::adapter::Adapter;
use runtime::{Binding, Capabilities, Stream};
pub(crate) use runtime::{Context, GpuOptions, adapter};
pub use runtime::{GpuCounters, Readback};
pub(crate) use tracker::Tracker;

use super::{
    ComputeBackend, Game, GaussianDraws, Interactions, Orderings, PanelFactors, SamplePasses, Tridiagonal, Update,
    View, ViewMut,
};
use crate::data::{AffineTransform, Rows};
use crate::progress::ProgressReporter;
use crate::{Error, Result};

/// One job's access to a [`GpuDevice`].
#[derive(Clone)]
pub(crate) struct Gpu {
    lease: Arc<StreamLease>,
    reporter: ProgressReporter,
}

impl Gpu {
    fn device(&self) -> &GpuDevice {
        &self.lease.device
    }

    fn capabilities(&self) -> Capabilities {
        self.device().context.capabilities
    }

    /// Dropping a matrix takes the same lock.
    fn lock_stream(&self) -> MutexGuard<'_, Stream> {
        self.lease.stream.lock()
    }

    /// A matrix of values of `value_bytes` each, with arbitrary contents.
    fn try_allocate(&self, size: [usize; 2], value_bytes: usize) -> Result<GpuMatrix> {
        let stride = size[0].next_multiple_of(VECTOR_BYTES / value_bytes);
        let (bytes, description) =
            (stride * size[1] * value_bytes, "the number of values in one matrix on this device");
        Error::check_limit(description, bytes / 4, self.max_elements(), "use the cpu back end")?;
        let buffer = self.lock_stream().allocate((bytes + VECTOR_BYTES) as u64)?;
        let binding = Binding { offset: 0, size: buffer.size(), buffer };
        Ok(GpuMatrix { binding: Some(binding), size, offset: 0, stride, owner: Some(Arc::clone(&self.lease)) })
    }

    /// The same, with a failure deferred to the next read.
    fn allocate(&self, size: [usize; 2], value_bytes: usize) -> GpuMatrix {
        self.try_allocate(size, value_bytes).unwrap_or_else(|error| {
            self.lock_stream().set_failure(error);
            GpuMatrix { binding: None, size, offset: 0, stride: size[0].next_multiple_of(8), owner: None }
        })
    }
}

impl ComputeBackend for Gpu {
    type Matrix = GpuMatrix;

    fn reporter(&self) -> &ProgressReporter {
        &self.reporter
    }

    fn run_job<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.lease.active_job_count.fetch_add(1, SeqCst);
        let outcome = work();
        let mut stream = self.lock_stream();
        let is_last = self.lease.active_job_count.fetch_sub(1, SeqCst) == 1;
        let status = if is_last { stream.finish_job() } else { stream.check_failure() };
        drop(stream);
        status.and(outcome)
    }

    fn is_asynchronous(&self) -> bool {
        true
    }

    fn max_elements(&self) -> usize {
        (self.capabilities().max_binding_bytes as usize - VECTOR_BYTES) / 4
    }

    fn max_exact_players(&self) -> usize {
        self.device().adapter.get_max_exact_players()
    }

    fn allocate_uninitialized(&self, row_count: usize, column_count: usize) -> GpuMatrix {
        self.allocate([row_count, column_count], 4)
    }

    fn identity(&self, row_count: usize, column_count: usize, first_row: usize) -> GpuMatrix {
        let mut matrix = self.allocate_uninitialized(row_count, column_count);
        kernels::fill::fill_identity(self, &mut matrix, first_row);
        matrix
    }

    fn upload(&self, matrix: MatRef<'_, f64>) -> GpuMatrix {
        self.upload_converted(matrix, |value| value as f32)
    }

    fn upload_f32(&self, matrix: MatRef<'_, f32>) -> GpuMatrix {
        self.upload_converted(matrix, |value| value)
    }

    fn download(&self, views: &[View<'_, Self>]) -> Result<Vec<Mat<f64>>> {
        self.download_converted(views, f64::from)
    }

    fn download_stacked(&self, matrices: Vec<GpuMatrix>) -> Result<Mat<f32>> {
        let views: Vec<_> = matrices.iter().map(super::DeviceMatrix::view).collect();
        Ok(super::host::stack_rows(self.download_converted(&views, |value| value)?))
    }

    fn copy(&self, target: ViewMut<'_, Self>, source: View<'_, Self>) {
        kernels::reduce::sum_slices(self, target, Update::Replace, source);
    }

    fn multiply(&self, target: ViewMut<'_, Self>, update: Update, left: View<'_, Self>, right: View<'_, Self>) {
        Product::new(left, right).run(self, target, update);
    }

    fn update_lower(&self, target: ViewMut<'_, Self>, factor: f32, left: View<'_, Self>, right: View<'_, Self>) {
        Product::new(left, right).lower_only().run(self, target, Update::Add(factor));
    }

    fn complete_symmetric(&self, lower: ViewMut<'_, Self>) {
        kernels::fill::mirror_lower(self, lower);
    }

    fn multiply_symmetric(&self, target: ViewMut<'_, Self>, symmetric: View<'_, Self>, right: View<'_, Self>) {
        self.multiply(target, Update::Replace, symmetric, right);
    }

    fn factor_panel(&self, panel: View<'_, Self>) -> PanelFactors<GpuMatrix> {
        kernels::panel::factor_panel(self, panel)
    }

    fn tridiagonalize(
        &self,
        symmetric: View<'_, Self>,
        carried: View<'_, Self>,
    ) -> Result<Option<Tridiagonal<GpuMatrix>>> {
        let is_faster = kernels::tridiagonalize::is_faster_than_band(self, carried.size);
        is_faster
            .then(|| kernels::tridiagonalize::tridiagonalize(self, symmetric, carried, Default::default()))
            .transpose()
    }

    fn estimate_transform(&self, rows: &dyn Rows) -> Result<AffineTransform> {
        let buffer = self.device().find_buffer(rows);
        buffer.map_or_else(|| AffineTransform::estimate(rows), |matrix| self.estimate_buffer_transform(rows, matrix))
    }

    fn load<'a>(&self, rows: &'a dyn Rows, transform: AffineTransform) -> Box<dyn SamplePasses<Self> + 'a> {
        Box::new(chunks::GpuSamples::new(self, rows, transform))
    }

    fn exact_shapley(&self, game: &Game) -> Result<Vec<f64>> {
        kernels::shapley::compute_shapley(self, game)
    }

    fn exact_interactions(&self, game: &Game) -> Result<Interactions> {
        kernels::interactions::compute_interactions(self, game)
    }

    fn permutation_gains(&self, game: &Game, batches: &[Orderings]) -> Result<Vec<Mat<f64>>> {
        kernels::permutations::compute_gains(self, game, batches)
    }

    fn multiply_draws(&self, draws: &GaussianDraws, indices: Range<usize>, first_axis: usize) -> Result<Vec<Mat<f64>>> {
        kernels::gaussian_draws::multiply_draws(self, draws, indices, first_axis)
    }
}
