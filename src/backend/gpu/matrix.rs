//! Matrices in device buffers.

use std::sync::Arc;

use super::device::StreamLease;
use super::runtime::{Binding, Region};
use crate::backend::{DeviceMatrix, MatrixView};

/// Bytes in the widest load of a shader.
pub(super) const VECTOR_BYTES: usize = 16;

/// A column-major matrix. In those that are allocated here, every column starts on a vector, the padding
/// holds arbitrary bits, and one spare vector follows the last column.
pub(crate) struct GpuMatrix {
    /// `None` after a failed allocation, which the next read reports.
    pub(super) binding: Option<Binding>,
    pub(super) size: [usize; 2],
    /// In values, from the start of the binding and from one column to the next.
    pub(super) offset: usize,
    pub(super) stride: usize,
    /// The stream whose pool gets the buffer back. `None` for a caller's buffer.
    pub(super) owner: Option<Arc<StreamLease>>,
}

/// `View` of shared/view.wgsl.
#[repr(C)]
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct ViewParams {
    pub offset: u32,
    pub row_stride: u32,
    pub column_stride: u32,
    pub slice_stride: u32,
}

impl GpuMatrix {
    /// Values of the whole matrix, with its padding.
    pub(super) fn get_padded_count(&self) -> usize {
        self.stride * self.size[1]
    }

    /// The whole of a float32 matrix, with its padding. `None` after a failed allocation.
    pub(super) fn get_region(&self) -> Option<Region<'_>> {
        self.view().get_region()
    }
}

impl DeviceMatrix for GpuMatrix {
    fn size(&self) -> [usize; 2] {
        self.size
    }
}

impl Drop for GpuMatrix {
    fn drop(&mut self) {
        if let Some((binding, owner)) = self.binding.take().zip(self.owner.as_ref()) {
            owner.stream.lock().release(binding.buffer);
        }
    }
}

impl<'a> MatrixView<&'a GpuMatrix> {
    pub(super) fn get_params(self) -> ViewParams {
        let [row_stride, column_stride] =
            if self.transposed { [self.matrix.stride, 1] } else { [1, self.matrix.stride] };
        let offset = self.matrix.offset + self.start[0] * row_stride + self.start[1] * column_stride;
        let [offset, row_stride, column_stride] = [offset, row_stride, column_stride].map(|value| value as u32);
        ViewParams { offset, row_stride, column_stride, slice_stride: 0 }
    }

    /// Whether the stored columns of this view start on vectors of `vector_size` values.
    pub(super) fn is_aligned(self, vector_size: usize) -> bool {
        (self.get_params().offset as usize).is_multiple_of(vector_size)
            && self.matrix.stride.is_multiple_of(vector_size)
    }

    /// Whether the view is whole stored columns, and so one range of bytes.
    pub(super) fn is_contiguous(self) -> bool {
        !self.transposed && self.size[0] == self.matrix.size[0]
    }

    /// The bytes of a contiguous float32 view.
    pub(super) fn get_region(self) -> Option<Region<'a>> {
        let start = 4 * u64::from(self.get_params().offset);
        let bytes = start..start + 4 * (self.matrix.stride * self.size[1]) as u64;
        Some(Region { buffer: &self.matrix.binding.as_ref()?.buffer, bytes })
    }
}
