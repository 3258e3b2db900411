//! Rows that lie in a wgpu buffer.

use std::ops::Range;

use super::Element;
use crate::{Error, Result};

/// Where a matrix lies in a wgpu buffer. Offsets and strides are in bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferMatrix {
    /// A buffer with `STORAGE` usage.
    pub buffer: wgpu::Buffer,
    /// `F32`, `F16` or `Bf16`. None needs a device feature.
    pub element: Element,
    /// The number of samples.
    pub rows: usize,
    /// The values in each.
    pub columns: usize,
    /// Where the first row starts.
    pub offset: u64,
    /// From the start of one row to that of the next.
    pub row_stride: u64,
    /// Whether the caller has promised not to rewrite the buffer while a task reads it.
    pub is_immutable: bool,
}

impl BufferMatrix {
    /// Rows that lie one after another from the start of the buffer.
    pub fn new(buffer: &wgpu::Buffer, element: Element, rows: usize, columns: usize) -> Self {
        let row_stride = (columns as u64).saturating_mul(element.size() as u64);
        Self { buffer: buffer.clone(), element, rows, columns, offset: 0, row_stride, is_immutable: false }
    }

    /// The same rows from another offset, and at another stride. Both must be whole values.
    #[must_use]
    pub fn strided(self, offset: u64, row_stride: u64) -> Self {
        Self { offset, row_stride, ..self }
    }

    /// Promises that the buffer is not rewritten while a task reads it, so that
    /// [`Engine::analyze_async`](crate::Engine::analyze_async) takes no snapshot.
    #[must_use]
    pub fn immutable(self) -> Self {
        Self { is_immutable: true, ..self }
    }

    /// The bytes that these rows touch, up to a whole word.
    pub(crate) fn bytes(&self, rows: Range<usize>) -> Range<u64> {
        let start = |row: usize| self.offset.saturating_add(self.row_stride.saturating_mul(row as u64));
        let end = start(rows.end - 1).saturating_add((self.columns as u64).saturating_mul(self.element.size() as u64));
        start(rows.start)..end.saturating_add(3) / 4 * 4
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let (size, fault) = (self.element.size() as u64, |cause: String| Err(Error::unreadable("the buffer", cause)));
        if self.columns == 0 {
            Err(Error::Empty { input: "the buffer".into() })
        } else if self.element == Element::F64 {
            fault("holds float64, which shaders cannot read".into())
        } else if !self.buffer.usage().contains(wgpu::BufferUsages::STORAGE) {
            fault("lacks STORAGE usage".into())
        } else if !self.offset.is_multiple_of(size) || !self.row_stride.is_multiple_of(size) {
            fault(format!(
                "its offset, {}, and row stride, {}, must be multiples of {size} bytes",
                self.offset, self.row_stride
            ))
        } else if self.row_stride / size < self.columns as u64 {
            fault(format!(
                "its row stride, {} bytes, is less than {} values of {}",
                self.row_stride, self.columns, self.element
            ))
        } else if self.rows > 0 && self.bytes(0..self.rows).end > self.buffer.size() {
            fault(format!(
                "has {} bytes, and {} rows need {}",
                self.buffer.size(),
                self.rows,
                self.bytes(0..self.rows).end
            ))
        } else {
            Ok(())
        }
    }
}
