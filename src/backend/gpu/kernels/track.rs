//! The merge of one batch into running moments.

use super::{TRACK_COVARIANCE, TRACK_FEATURES, TRACK_SUMMARY, get_invocation_grid};
use crate::backend::ComputeBackend;
use crate::backend::gpu::{Gpu, GpuMatrix};

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct Params {
    sample_count: f32,
    decay: f32,
    feature_count: u32,
    feature_stride: u32,
    order: u32,
    stride: u32,
    rank: u32,
}

/// The steps of one merge. [`finish`](Self::finish) must come last, since it changes the summary's weight.
pub struct Merge<'a> {
    pub gpu: &'a Gpu,
    pub summary: &'a GpuMatrix,
    pub features: &'a GpuMatrix,
    pub sample_count: usize,
    pub decay: f32,
}

impl Merge<'_> {
    /// Returns the `means` of track_features.wgsl.
    pub fn merge_features(&self, batch: &GpuMatrix) -> GpuMatrix {
        let means = self.gpu.allocate_uninitialized(batch.size[0], 2);
        let grid = get_invocation_grid(batch.size[0]);
        TRACK_FEATURES.with_params(self.get_params(batch)).dispatch(
            self.gpu,
            &[self.summary, batch, self.features, &means],
            grid,
        );
        means
    }

    pub fn merge_covariance(&self, covariance: &GpuMatrix, scatter: &GpuMatrix, means: &GpuMatrix) {
        let (params, grid) = (self.get_params(covariance), get_invocation_grid(covariance.get_padded_count()));
        TRACK_COVARIANCE.with_params(params).dispatch(self.gpu, &[self.summary, scatter, means, covariance], grid);
    }

    pub fn finish(self, covariance: &GpuMatrix, rank: usize) {
        let params = Params { rank: rank as u32, ..self.get_params(covariance) };
        TRACK_SUMMARY.with_params(params).dispatch(self.gpu, &[self.features, covariance, self.summary], [1; 3]);
    }

    fn get_params(&self, target: &GpuMatrix) -> Params {
        Params {
            sample_count: self.sample_count as f32,
            decay: self.decay,
            feature_count: self.features.size[0] as u32,
            feature_stride: self.features.stride as u32,
            order: target.size[0] as u32,
            stride: target.stride as u32,
            rank: 0,
        }
    }
}
