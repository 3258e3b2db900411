//! Which samples are on the device. They cross the bus in their stored type, with rows padded to whole vectors.
//!
//! The first rows stay resident, as far as the memory budget allows. The rest go through one smaller buffer in
//! every pass, so that the host fills staging buffers with the next chunk while the device works on the last.

use std::ops::Range;

use faer::Mat;
use wgpu::WriteOnly;

use super::kernels::samples::{Centring, Chunk, Format};
use super::matrix::VECTOR_BYTES;
use super::runtime::upload_rows;
use super::{Gpu, GpuMatrix};
use crate::backend::{ComputeBackend, DeviceMatrix};
use crate::data::{AffineTransform, Element, Rows, Scratch};
use crate::{Error, Result};

/// Bounds the number of terms in a chunk's float32 sums.
pub(super) const MAX_CHUNK_ROWS: usize = 1 << 18;
/// About what the staging buffers hold together.
const STREAMED_CHUNK_BYTES: usize = 1 << 26;

pub(super) struct GpuSamples<'a> {
    pub gpu: Gpu,
    pub rows: &'a dyn Rows,
    transform: AffineTransform,
    format: Format,
    /// On the device, with padding.
    row_bytes: usize,
    chunk_rows: usize,
    /// The leading chunks, each with one sample per column.
    resident: Vec<GpuMatrix>,
    max_resident_count: usize,
}

/// One thread's memory for rows that have to be converted.
#[derive(Default)]
struct RowBuffers {
    scratch: Scratch,
    narrowed: Vec<f32>,
    padded: Vec<u8>,
}

impl<'a> GpuSamples<'a> {
    pub fn new(gpu: &Gpu, rows: &'a dyn Rows, transform: AffineTransform) -> Self {
        let buffer = gpu.device().find_buffer(rows);
        let format = Format::from_element(buffer.map_or(rows.element(), |matrix| matrix.element));
        let row_bytes = (rows.width() * format.get_value_bytes()).next_multiple_of(VECTOR_BYTES);
        let budget = usize::try_from(gpu.device().memory_budget).unwrap_or(usize::MAX);
        let max_rows = buffer.map_or(MAX_CHUNK_ROWS, |matrix| gpu.get_window_rows(matrix)).min(rows.count());
        let chunk_rows = ((4 * gpu.max_elements()).min(budget / 8) / row_bytes).clamp(1, max_rows);
        let max_resident_count = budget / 2 / (chunk_rows * row_bytes);
        Self {
            gpu: gpu.clone(),
            rows,
            transform,
            format,
            row_bytes,
            chunk_rows,
            resident: Vec::new(),
            max_resident_count,
        }
    }

    /// Calls `visit` with consecutive chunks that cover `requested`, and the index of each one's first row.
    /// `output_width` is the most columns in a matrix that `visit` allocates with a row per sample.
    pub fn for_each_chunk(
        &mut self,
        stage: &'static str,
        offset: &[f32],
        requested: Range<usize>,
        output_width: usize,
        mut visit: impl FnMut(&Gpu, Chunk<'_>, usize),
    ) -> Result<()> {
        let gpu = &self.gpu.clone();
        let (stage, (terms, scale)) = (gpu.reporter.stage(stage, requested.len()), self.upload_terms(offset));
        let (format, centring, max_rows) =
            (self.format, Centring { terms: &terms, scale }, gpu.get_max_rows(output_width));
        let mut start = requested.start;
        while start < requested.end {
            let temporary = self.prepare_chunk(start..requested.end)?;
            let columns = match &temporary {
                Some(matrix) => matrix.view(),
                None => self.resident[start / self.chunk_rows].view().columns(start % self.chunk_rows..),
            };
            let count = columns.size[1].min(requested.end - start);
            for part in crate::data::chunk_ranges(0..count, max_rows) {
                visit(gpu, Chunk { columns: columns.columns(part.clone()), format, centring }, start + part.start);
            }
            start += count;
            stage.advance(count)?;
        }
        Ok(())
    }

    /// The terms and the scale of a [`Centring`]. For float64 samples the host applies the shift and scale.
    fn upload_terms(&self, offset: &[f32]) -> (GpuMatrix, f32) {
        let is_transformed = self.rows.element() == Element::F64;
        let get_term = |feature: usize, column: usize| match column {
            0 if is_transformed => 0.0,
            0 => self.transform.narrow_shift[feature],
            _ => offset[feature],
        };
        let terms = self.gpu.upload_f32(Mat::from_fn(offset.len(), 2, get_term).as_ref());
        (terms, if is_transformed { 1.0 } else { self.transform.scale as f32 })
    }

    /// A matrix that starts with the first of `rows`, or `None` if that row is in `self.resident`.
    fn prepare_chunk(&mut self, rows: Range<usize>) -> Result<Option<GpuMatrix>> {
        let take_rows = |count: usize| rows.start..rows.end.min(rows.start + count.max(1));
        if let Some(matrix) = self.gpu.device().find_buffer(self.rows) {
            return Ok(Some(self.gpu.get_aligned_window(matrix, take_rows(self.chunk_rows))));
        }
        let index = rows.start / self.chunk_rows;
        if index == self.resident.len() && index < self.max_resident_count {
            match self.upload_chunk(index * self.chunk_rows..self.rows.count().min((index + 1) * self.chunk_rows)) {
                Ok(chunk) => self.resident.push(chunk),
                // The device has less memory than the budget, so half is freed and the rest is streamed.
                Err(Error::GpuMemory) => {
                    self.max_resident_count = index / 2;
                    self.resident.truncate(self.max_resident_count);
                    self.gpu.lock_stream().free_idle_buffers(0);
                }
                Err(error) => return Err(error),
            }
        }
        let streamed_rows = take_rows(self.chunk_rows.min(STREAMED_CHUNK_BYTES / self.row_bytes));
        (index >= self.resident.len()).then(|| self.upload_chunk(streamed_rows)).transpose()
    }

    fn upload_chunk(&self, rows: Range<usize>) -> Result<GpuMatrix> {
        let chunk = self.gpu.try_allocate([self.rows.width(), rows.len()], self.format.get_value_bytes())?;
        let buffer = &chunk.binding.as_ref().ok_or(Error::GpuMemory)?.buffer;
        // The previous chunk's dispatches run while this one is read.
        self.gpu.lock_stream().flush();
        let (context, stream) = (&self.gpu.device().context, &self.gpu.lease.stream);
        upload_rows(context, stream, buffer, [rows.len(), self.row_bytes], |buffers, part, target| {
            self.write_rows(rows.start + part.start..rows.start + part.end, buffers, target)
        })?;
        self.rows.release(rows);
        Ok(chunk)
    }

    fn write_rows(&self, rows: Range<usize>, buffers: &mut RowBuffers, mut target: WriteOnly<'_, [u8]>) -> Result<()> {
        let get_later_row = |row: usize| self.rows.count().min(row + STREAMED_CHUNK_BYTES / self.row_bytes);
        self.rows.prefetch(get_later_row(rows.start)..get_later_row(rows.end));
        let (width, mut values) = (self.rows.width(), self.rows.read(rows.clone(), &mut buffers.scratch)?);
        if self.rows.element() == Element::F64 {
            let zero_offset = vec![0.0; width];
            buffers.narrowed.resize(rows.len() * width, 0.0);
            for (row, narrowed) in buffers.narrowed.chunks_mut(width).enumerate() {
                self.transform.centre(values.slice(row * width..(row + 1) * width), &zero_offset, narrowed);
            }
            values = buffers.narrowed.as_slice().into();
        }
        let source_bytes = width * self.format.get_value_bytes();
        if source_bytes == self.row_bytes {
            target.copy_from_slice(values.bytes());
        } else {
            // Staging memory may be write-combined, which is slow unless it is written in order and without gaps.
            buffers.padded.resize(rows.len() * self.row_bytes, 0);
            for (padded, row) in
                buffers.padded.chunks_exact_mut(self.row_bytes).zip(values.bytes().chunks_exact(source_bytes))
            {
                padded[..source_bytes].copy_from_slice(row);
            }
            target.copy_from_slice(&buffers.padded);
        }
        Ok(())
    }
}
