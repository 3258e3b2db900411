//! Passes over the samples, as dispatches for each chunk.

use std::ops::Range;

use faer::MatRef;

use super::chunks::GpuSamples;
use super::kernels::matmul::Product;
use super::{Gpu, GpuMatrix};
use crate::Result;
use crate::backend::{ComputeBackend, DeviceMatrix, SamplePasses, Update};

/// The first chunk initialises a sum, and the others add to it.
fn get_update(first_row: usize) -> Update {
    if first_row == 0 { Update::Replace } else { Update::Add(1.0) }
}

impl SamplePasses<Gpu> for GpuSamples<'_> {
    fn project(
        &mut self,
        offset: &[f32],
        basis: &GpuMatrix,
        mut column_sums: Option<&mut GpuMatrix>,
    ) -> Result<GpuMatrix> {
        let rank = basis.size[1];
        let mut gram = self.gpu.allocate_uninitialized(rank, rank);
        self.for_each_chunk("projecting", offset, 0..self.rows.count(), rank, |gpu, chunk, first_row| {
            column_sums.iter_mut().for_each(|sums| chunk.sum_moments(gpu, sums.view_mut(), get_update(first_row)));
            let scores = chunk.project(basis.view()).evaluate(gpu);
            Product::new(scores.view().transpose(), scores.view()).lower_only().run(
                gpu,
                gram.view_mut(),
                get_update(first_row),
            );
        })?;
        Ok(gram)
    }

    fn multiply_scatter(
        &mut self,
        offset: &[f32],
        block: &GpuMatrix,
        mut column_sums: Option<&mut GpuMatrix>,
    ) -> Result<GpuMatrix> {
        let mut image = self.gpu.allocate_uninitialized(block.size[0], block.size[1]);
        self.for_each_chunk("finding axes", offset, 0..self.rows.count(), block.size[1], |gpu, chunk, first_row| {
            column_sums.iter_mut().for_each(|sums| chunk.sum_moments(gpu, sums.view_mut(), get_update(first_row)));
            let scores = chunk.project(block.view()).evaluate(gpu);
            chunk.back_project(scores.view()).run(gpu, image.view_mut(), get_update(first_row));
        })?;
        Ok(image)
    }

    fn get_scores(&mut self, offset: &[f32], basis: &GpuMatrix) -> Result<Vec<GpuMatrix>> {
        let mut blocks = Vec::new();
        self.for_each_chunk("scoring samples", offset, 0..self.rows.count(), basis.size[1], |gpu, chunk, _| {
            blocks.push(chunk.project(basis.view()).evaluate(gpu));
        })?;
        Ok(blocks)
    }

    fn back_project(&mut self, offset: &[f32], weights: MatRef<'_, f32>) -> Result<GpuMatrix> {
        let mut sums = self.gpu.allocate_uninitialized(self.rows.width(), weights.ncols());
        self.for_each_chunk(
            "weighting samples",
            offset,
            0..self.rows.count(),
            weights.ncols(),
            |gpu, chunk, first_row| {
                let weights = gpu.upload_f32(weights.subrows(first_row, chunk.get_sample_count()));
                chunk.back_project(weights.view()).run(gpu, sums.view_mut(), get_update(first_row));
            },
        )?;
        Ok(sums)
    }

    fn get_scatter(&mut self, offset: &[f32]) -> Result<GpuMatrix> {
        let mut scatter = self.gpu.allocate_uninitialized(self.rows.width(), self.rows.width());
        self.for_each_chunk("summing the covariance", offset, 0..self.rows.count(), 1, |gpu, chunk, first_row| {
            chunk.scatter().run(gpu, scatter.view_mut(), get_update(first_row));
        })?;
        Ok(scatter)
    }

    fn gather(&mut self, offset: &[f32], rows: Range<usize>) -> Result<GpuMatrix> {
        let mut columns = self.gpu.allocate_uninitialized(self.rows.width(), rows.len());
        self.for_each_chunk("centring samples", offset, rows.clone(), 1, |gpu, chunk, first_row| {
            chunk.centre(gpu, columns.view_mut().columns(first_row - rows.start..));
        })?;
        Ok(columns)
    }

    fn get_squared_norms(&mut self, offset: &[f32]) -> Result<Vec<GpuMatrix>> {
        let mut blocks = Vec::new();
        self.for_each_chunk("looking for outliers", offset, 0..self.rows.count(), 1, |gpu, chunk, _| {
            blocks.push(chunk.get_squared_norms(gpu));
        })?;
        Ok(blocks)
    }
}
