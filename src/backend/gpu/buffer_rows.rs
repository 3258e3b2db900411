//! The caller's buffers, as operands and as a source of rows.

use std::ops::Range;

use faer::Mat;

use super::chunks::MAX_CHUNK_ROWS;
use super::kernels::repack::repack;
use super::kernels::samples::{Chunk, Format};
use super::matrix::VECTOR_BYTES;
use super::runtime::Binding;
use super::{Gpu, GpuDevice, GpuMatrix};
use crate::backend::{ComputeBackend, DeviceMatrix, Standardization};
use crate::data::{AffineTransform, BufferMatrix, Element, Rows, Scratch, Values, chunk_ranges};
use crate::{Array, Error, Result};

/// The most values that are decoded for the host at a time.
const MAX_READ_VALUES: usize = 1 << 22;

/// Samples in a wgpu buffer, from [`Engine::buffer_rows`](crate::Engine::buffer_rows). That engine reads them on the device.
pub struct BufferRows {
    device: GpuDevice,
    matrix: BufferMatrix,
}

impl Gpu {
    /// How many rows fit in one binding, both at their own stride and with padding.
    pub(super) fn get_window_rows(&self, matrix: &BufferMatrix) -> usize {
        let capacity = 4 * self.max_elements() as u64 - self.capabilities().binding_alignment;
        ((capacity / matrix.row_stride.next_multiple_of(VECTOR_BYTES as u64)) as usize).clamp(1, MAX_CHUNK_ROWS)
    }

    /// Some rows of `matrix` in place, as columns.
    pub(super) fn get_window(&self, matrix: &BufferMatrix, rows: Range<usize>) -> GpuMatrix {
        let (start, value_bytes, capabilities) =
            (matrix.bytes(rows.clone()).start, matrix.element.size() as u64, self.capabilities());
        let binding_offset = start - start % capabilities.binding_alignment;
        // The binding does not depend on the row count, so that batches of any size share a bind group.
        let size = (matrix.buffer.size() - binding_offset).min(capabilities.max_binding_bytes) / 4 * 4;
        GpuMatrix {
            binding: Some(Binding { buffer: matrix.buffer.clone(), offset: binding_offset, size }),
            size: [matrix.columns, rows.len()],
            offset: ((start - binding_offset) / value_bytes) as usize,
            stride: if rows.len() > 1 {
                (matrix.row_stride / value_bytes) as usize
            } else {
                matrix.columns.next_multiple_of(8)
            },
            owner: None,
        }
    }

    /// The same with every row on whole vectors. Rows that are not are copied to scratch memory.
    pub(super) fn get_aligned_window(&self, matrix: &BufferMatrix, rows: Range<usize>) -> GpuMatrix {
        let (window, value_bytes) = (self.get_window(matrix, rows.clone()), matrix.element.size());
        let last_vector_end = matrix.bytes(rows).end.next_multiple_of(VECTOR_BYTES as u64);
        if window.view().is_aligned(VECTOR_BYTES / value_bytes) && last_vector_end <= matrix.buffer.size() {
            return window;
        }
        let mut copy = self.allocate(window.size, value_bytes);
        repack(self, &mut copy, &window, value_bytes);
        copy
    }

    /// Brings rows to the host as float32, one after another.
    fn download_buffer_rows(&self, matrix: &BufferMatrix, rows: Range<usize>) -> Result<Vec<f32>> {
        let (zero_terms, mut values) = (self.zeros(matrix.columns, 2), Vec::new());
        let max_rows = self.get_max_columns(matrix.columns).min(MAX_READ_VALUES / matrix.columns);
        for part in chunk_ranges(rows, self.get_window_rows(matrix).min(max_rows)) {
            let mut decoded = self.allocate_uninitialized(matrix.columns, part.len());
            let window = self.get_aligned_window(matrix, part);
            Chunk::new(&window, Format::from_element(matrix.element), &zero_terms).centre(self, decoded.view_mut());
            values.extend(self.download_f32(decoded)?.col_iter().flat_map(|row| row.iter()));
        }
        Ok(values)
    }

    /// See [`Layers::standardize`](crate::backend::Layers::standardize).
    pub(super) fn standardize_buffer(
        &self,
        matrix: &BufferMatrix,
        rows: Range<usize>,
        Standardization { shift, factor, limit }: Standardization<'_>,
    ) -> Result<Option<GpuMatrix>> {
        if factor.iter().any(|&factor| factor != 0.0 && !(factor as f32).is_normal()) {
            return Ok(None);
        }
        // The offset takes what float32 rounds off the shift.
        let get_terms =
            |feature: usize| [shift[feature], shift[feature] - f64::from(shift[feature] as f32), factor[feature]];
        let terms = self.upload(Mat::from_fn(shift.len(), 3, |feature, column| get_terms(feature)[column]).as_ref());
        let (mut scaled, mut excess) = (self.allocate_uninitialized(rows.len(), matrix.columns), self.zeros(1, 1));
        for part in chunk_ranges(rows.clone(), self.get_window_rows(matrix)) {
            let output = scaled.view_mut().rows(part.start - rows.start..part.end - rows.start).transpose();
            let window = self.get_aligned_window(matrix, part);
            Chunk::new(&window, Format::from_element(matrix.element), &terms).standardize(
                self,
                output,
                limit,
                &mut excess,
            );
        }
        Ok((self.download_f32(excess)?[(0, 0)] == 0.0).then_some(scaled))
    }

    /// As [`AffineTransform::estimate`], with one readback for all the rows that it samples.
    pub(super) fn estimate_buffer_transform(&self, rows: &dyn Rows, matrix: &BufferMatrix) -> Result<AffineTransform> {
        let count = matrix.rows.min(AffineTransform::SAMPLED_ROWS);
        let sampled = BufferMatrix {
            rows: count,
            row_stride: matrix.row_stride * (matrix.rows / count) as u64,
            ..matrix.clone()
        };
        AffineTransform::survey(&Array::from_vec(self.download_buffer_rows(&sampled, 0..count)?, matrix.columns)?)
            .or_else(|_| AffineTransform::survey(rows))
    }
}

impl BufferRows {
    pub(crate) fn new(device: &GpuDevice, matrix: BufferMatrix) -> Result<Self> {
        matrix.validate()?;
        if matrix.rows == 0 {
            return Err(Error::Empty { input: "the buffer".into() });
        }
        let max_columns = device.context.capabilities.max_binding_bytes as usize / VECTOR_BYTES;
        Error::check_limit("the number of columns on this device", matrix.columns, max_columns, "")?;
        Ok(Self { device: device.clone(), matrix })
    }

    /// A copy on the device of what the buffer holds after the work submitted so far. It does not wait.
    pub fn snapshot(&self) -> Result<Self> {
        let (source, context) = (&self.matrix, &self.device.context);
        let row_bytes = (source.columns * source.element.size()) as u64;
        let padded_bytes = row_bytes.next_multiple_of(VECTOR_BYTES as u64);
        let fits = padded_bytes * source.rows as u64 <= context.device.limits().max_buffer_size;
        let row_stride = if fits { padded_bytes } else { row_bytes.next_multiple_of(4) };
        let buffer = context.create_buffer(row_stride * source.rows as u64, wgpu::BufferUsages::STORAGE)?;
        let matrix =
            BufferMatrix::new(&buffer, source.element, source.rows, source.columns).strided(0, row_stride).immutable();
        let gpu = self.device.create_backend(Default::default());
        gpu.run_job(|| {
            for rows in chunk_ranges(0..source.rows, gpu.get_window_rows(source)) {
                repack(
                    &gpu,
                    &mut gpu.get_window(&matrix, rows.clone()),
                    &gpu.get_window(source, rows),
                    source.element.size(),
                );
            }
            Ok(Self { device: self.device.clone(), matrix })
        })
    }
}

impl Rows for BufferRows {
    fn name(&self) -> &str {
        "the buffer"
    }

    fn count(&self) -> usize {
        self.matrix.rows
    }

    fn width(&self) -> usize {
        self.matrix.columns
    }

    fn is_volatile(&self) -> bool {
        !self.matrix.is_immutable
    }

    fn element(&self) -> Element {
        Element::F32
    }

    fn read<'a>(&'a self, rows: Range<usize>, scratch: &'a mut Scratch) -> Result<Values<'a>> {
        let (gpu, target) = (self.device.create_backend(Default::default()), scratch.floats(rows.len() * self.width()));
        target.copy_from_slice(&gpu.download_buffer_rows(&self.matrix, rows)?);
        Ok((&*target).into())
    }

    fn on_device(&self) -> Option<(&wgpu::Device, &BufferMatrix)> {
        Some((&self.device.context.device, &self.matrix))
    }
}
