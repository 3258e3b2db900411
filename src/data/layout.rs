//! Reading rows out of strided bytes.

use std::ops::Range;

use super::{Element, Scratch, Values};
use crate::Result;

/// Where a matrix's values lie. The offset and the strides are in bytes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    pub element: Element,
    pub swap_bytes: bool,
    pub offset: usize,
    pub shape: [usize; 2],
    pub strides: [usize; 2],
}

impl Layout {
    /// Borrows the rows if they are packed and aligned, and copies them otherwise.
    pub fn read<'a>(&self, bytes: &'a [u8], rows: Range<usize>, scratch: &'a mut Scratch) -> Result<Values<'a>> {
        if !self.swap_bytes
            && let Some(range) = self.contiguous(rows.clone())
            && let Some(values) = Values::from_bytes(self.element, &bytes[range])
        {
            return Ok(values);
        }
        scratch.fill(self.element, rows.len() * self.shape[1], |target| {
            match self.element.size() {
                2 => self.gather::<2>(bytes, rows, target),
                4 => self.gather::<4>(bytes, rows, target),
                _ => self.gather::<8>(bytes, rows, target),
            }
            Ok(())
        })
    }

    /// The bytes of these rows, if they lie one after another.
    pub fn contiguous(&self, rows: Range<usize>) -> Option<Range<usize>> {
        let Layout { element, offset, shape, strides, .. } = *self;
        let row_bytes = shape[1] * element.size();
        (strides == [row_bytes, element.size()]).then(|| offset + rows.start * row_bytes..offset + rows.end * row_bytes)
    }

    fn gather<const SIZE: usize>(&self, bytes: &[u8], rows: Range<usize>, target: &mut [u8]) {
        // Narrow strips keep a column-major source's cache lines alive from one row to the next.
        const STRIP: usize = 32;
        let Layout { offset, shape: [_, width], strides, swap_bytes, .. } = *self;
        let (target, _) = target.as_chunks_mut::<SIZE>();
        for strip in super::chunk_ranges(0..width, if strides[1] == SIZE { width } else { STRIP }) {
            for (row, values) in rows.clone().zip(target.chunks_exact_mut(width)) {
                let source = &bytes[offset + row * strides[0] + strip.start * strides[1]..];
                let values = &mut values[strip.clone()];
                if strides[1] == SIZE {
                    values.as_flattened_mut().copy_from_slice(&source[..strip.len() * SIZE]);
                } else {
                    for (column, value) in values.iter_mut().enumerate() {
                        value.copy_from_slice(&source[column * strides[1]..][..SIZE]);
                    }
                }
            }
        }
        if swap_bytes {
            target.iter_mut().for_each(|value| value.reverse());
        }
    }
}
