//! Running moments that never leave the device, recorded into the caller's encoders.

use std::collections::VecDeque;

use faer::{Mat, MatRef};

use super::kernels::matmul::Product;
use super::kernels::reduce::sum_slices;
use super::kernels::samples::{Chunk, Format};
use super::kernels::track::Merge;
use super::runtime::ReadbackPool;
use super::{Gpu, GpuDevice, GpuMatrix, Readback};
use crate::backend::{ComputeBackend, DeviceMatrix, Update};
use crate::data::{BufferMatrix, chunk_ranges};
use crate::{Error, Result};

/// The leading rows of a batch whose mean centres it. It only has to be near the true one.
const CENTRING_ROWS: usize = 1024;
/// The caller's buffers whose bind groups are kept.
const MAX_RECENT_BUFFERS: usize = 32;

pub(crate) struct Tracker {
    gpu: Gpu,
    /// Orthonormal columns, of which the first `rank` count towards κ*.
    basis: GpuMatrix,
    rank: usize,
    directions: GpuMatrix,
    decay: f32,
    zero_terms: GpuMatrix,
    /// Each feature's origin and its mean from there, which makes them centring terms, and its variance.
    features: GpuMatrix,
    /// The lower triangles of the covariance on the basis, and of the whole one if that is kept.
    covariance: GpuMatrix,
    whole_covariance: Option<GpuMatrix>,
    /// κ*, the weight of the samples so far, and their total variance.
    summary: GpuMatrix,
    /// The most recently used first.
    recent_buffers: VecDeque<wgpu::Buffer>,
    readbacks: ReadbackPool,
}

impl Tracker {
    pub fn new(
        device: &GpuDevice,
        basis: MatRef<'_, f64>,
        rank: usize,
        directions: MatRef<'_, f64>,
        decay: f32,
        keeps_whole_covariance: bool,
    ) -> Result<Self> {
        let (gpu, (width, axis_count)) = (device.create_exclusive_backend(), basis.shape());
        let tracker = gpu.run_job(|| {
            Ok(Self {
                gpu: gpu.clone(),
                basis: gpu.upload(basis),
                rank,
                directions: gpu.upload(directions),
                decay,
                zero_terms: gpu.zeros(width, 2),
                features: gpu.zeros(width, 3),
                covariance: gpu.zeros(axis_count, axis_count),
                whole_covariance: keeps_whole_covariance.then(|| gpu.zeros(width, width)),
                summary: gpu.zeros(3, 1),
                recent_buffers: VecDeque::new(),
                readbacks: ReadbackPool::default(),
            })
        })?;
        gpu.lock_stream().make_external();
        Ok(tracker)
    }

    pub fn summary(&self) -> &wgpu::Buffer {
        &self.summary.binding.as_ref().expect("a failed allocation makes no tracker").buffer
    }

    /// Each window of rows is merged as a batch of its own.
    pub fn update(&mut self, encoder: &mut wgpu::CommandEncoder, samples: &BufferMatrix) -> Result<()> {
        let window_rows = self.gpu.get_window_rows(samples).min(self.gpu.get_max_rows(self.basis.size[1]));
        for rows in chunk_ranges(0..samples.rows, window_rows) {
            let decay = if rows.start == 0 { self.decay } else { 1.0 };
            self.merge_window(
                &self.gpu.get_aligned_window(samples, rows),
                Format::from_element(samples.element),
                decay,
            );
        }
        self.encode(encoder, &[samples])
    }

    pub fn score(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        samples: &BufferMatrix,
        scores: &BufferMatrix,
    ) -> Result<()> {
        let (gpu, format) = (&self.gpu, Format::from_element(samples.element));
        for rows in chunk_ranges(0..samples.rows, gpu.get_window_rows(samples).min(gpu.get_window_rows(scores) / 4 * 4))
        {
            let (window, mut target) = (gpu.get_aligned_window(samples, rows.clone()), gpu.get_window(scores, rows));
            let product = Chunk::new(&window, format, &self.features).project(self.directions.view());
            product.run(gpu, target.view_mut().transpose(), Update::Replace);
        }
        self.encode(encoder, &[samples, scores])
    }

    pub fn reset(&self, encoder: &mut wgpu::CommandEncoder) {
        let state = [&self.features, &self.covariance, &self.summary].into_iter().chain(&self.whole_covariance);
        state.flat_map(|matrix| &matrix.binding).for_each(|binding| encoder.clear_buffer(&binding.buffer, 0, None));
    }

    /// `convert` gets the summary, and the lower triangle of the covariance on the basis.
    pub fn read_summary<T>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        convert: impl Fn([Mat<f64>; 2]) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Readback<T>> {
        self.read_matrices(encoder, [&self.summary, &self.covariance], convert)
    }

    /// `convert` gets the summary, the features, and the lower triangle of the whole covariance.
    pub fn read_moments<T>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        convert: impl Fn([Mat<f64>; 3]) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Readback<T>> {
        let covariance = self
            .whole_covariance
            .as_ref()
            .ok_or_else(|| Error::bad_option("moments", false, "true for moments to be read"))?;
        self.read_matrices(encoder, [&self.summary, &self.features, covariance], convert)
    }

    fn read_matrices<T, const N: usize>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        matrices: [&GpuMatrix; N],
        convert: impl Fn([Mat<f64>; N]) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Readback<T>> {
        let (regions, sizes): (Vec<_>, _) =
            (matrices.into_iter().flat_map(GpuMatrix::get_region).collect(), matrices.map(|matrix| matrix.size));
        self.readbacks.record(&self.gpu.device().context, encoder, &regions, move |values| {
            let mut values = values.as_slice();
            convert(sizes.map(|size| super::transfer::take_matrix(&mut values, size, f64::from)))
        })
    }

    fn encode(&mut self, encoder: &mut wgpu::CommandEncoder, matrices: &[&BufferMatrix]) -> Result<()> {
        let mut stream = self.gpu.lock_stream();
        for BufferMatrix { buffer, .. } in matrices {
            self.recent_buffers.retain(|other| other != buffer);
            self.recent_buffers.push_front(buffer.clone());
        }
        let kept_count = self.recent_buffers.len().min(MAX_RECENT_BUFFERS);
        self.recent_buffers.drain(kept_count..).for_each(|buffer| stream.forget_buffer(&buffer));
        stream.encode_external(encoder)
    }

    fn merge_window(&self, window: &GpuMatrix, format: Format, decay: f32) {
        let (gpu, [width, sample_count]) = (&self.gpu, window.size);
        // The first row is the shift, and the mean of the leading rows from there is the offset.
        let (mut batch, leading_count) = (gpu.zeros(width, 4), sample_count.min(CENTRING_ROWS));
        Chunk::new(window, format, &self.zero_terms).select_samples(..1).centre(gpu, batch.view_mut());
        let mut leading_sums = gpu.allocate_uninitialized(width, 2);
        Chunk::new(window, format, &batch).select_samples(..leading_count).sum_moments(
            gpu,
            leading_sums.view_mut(),
            Update::Replace,
        );
        sum_slices(
            gpu,
            batch.view_mut().columns(1..2),
            Update::Add(1.0 / leading_count as f32),
            leading_sums.view().columns(..1),
        );
        let slices = Chunk::new(window, format, &batch).get_moment_slices(gpu);
        sum_slices(gpu, batch.view_mut().columns(2..), Update::Replace, slices.view().rows(..width));

        let merge = Merge { gpu, summary: &self.summary, features: &self.features, sample_count, decay };
        let (chunk, means) = (Chunk::new(window, format, &batch), merge.merge_features(&batch));
        let scores = chunk.project(self.basis.view()).evaluate(gpu);
        let gram = Product::new(scores.view().transpose(), scores.view()).lower_only().evaluate(gpu);
        merge.merge_covariance(&self.covariance, &gram, &gpu.product(self.basis.view().transpose(), means.view()));
        if let Some(covariance) = &self.whole_covariance {
            merge.merge_covariance(covariance, &chunk.scatter().evaluate(gpu), &means);
        }
        merge.finish(&self.covariance, self.rank);
    }
}
