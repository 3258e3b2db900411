//! Row sources: matrices in memory and in files, read a few rows at a time.

mod array;
mod buffer_matrix;
mod columns;
mod concepts;
mod element;
mod labels;
mod layout;
mod selection;
mod stack;
mod transform;

use std::ops::Range;

pub use array::Array;
#[cfg(feature = "files")]
pub(crate) use array::Storage;
pub use buffer_matrix::BufferMatrix;
pub(crate) use columns::deviations;
pub use columns::{ColumnMap, Mapped};
pub use concepts::Concepts;
pub(crate) use concepts::check_widths;
pub use element::{Element, Float, Scratch, Values};
use faer::Mat;
pub use labels::Labels;
pub(crate) use labels::distinct_classes;
pub(crate) use layout::Layout;
pub use selection::Selection;
pub use stack::Stack;
pub(crate) use transform::AffineTransform;

use crate::{Error, Result};

/// A matrix with one sample per row, which any thread can read in pieces.
pub trait Rows: Sync {
    /// What error messages call this matrix.
    fn name(&self) -> &str;

    /// The number of rows.
    fn count(&self) -> usize;

    /// The number of columns.
    fn width(&self) -> usize;

    /// The type of the values that [`read`](Self::read) returns.
    fn element(&self) -> Element;

    /// The given rows, one after another. A source that does not hold them so copies them to `scratch`.
    fn read<'a>(&'a self, rows: Range<usize>, scratch: &'a mut Scratch) -> Result<Values<'a>>;

    /// Every value, row after row, finite or not.
    fn to_vec(&self) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.count() * self.width()];
        self.read(0..self.count(), &mut Scratch::default())?.widen(&mut values);
        Ok(values)
    }

    /// The file and the row in it that a row comes from, for error messages.
    fn locate(&self, row: usize) -> (&str, usize) {
        (self.name(), row)
    }

    /// The memory that reading these rows would touch, if it is one piece. It is only prefetched.
    fn peek(&self, _rows: Range<usize>) -> &[u8] {
        &[]
    }

    /// A hint that these rows will be read soon.
    fn prefetch(&self, _rows: Range<usize>) {}

    /// A hint that these rows are not needed until the next pass.
    fn release(&self, _rows: Range<usize>) {}

    /// Whether the app may rewrite these rows while they are read, so that a task has to copy them first.
    fn is_volatile(&self) -> bool {
        false
    }

    /// Where the rows lie, if that is on a GPU. An engine on that device reads them there.
    fn on_device(&self) -> Option<(&wgpu::Device, &BufferMatrix)> {
        None
    }
}

/// Rows that can be cloned and kept, whatever their source.
pub type SharedRows<'a> = std::sync::Arc<dyn Rows + Send + 'a>;

/// Cuts `range` into consecutive pieces of at most `step`.
pub(crate) fn chunk_ranges(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    range.clone().step_by(step.max(1)).map(move |start| start..range.end.min(start + step.max(1)))
}

/// The given rows as the columns of a float64 matrix, after checking that every value is finite.
pub(crate) fn read_finite(source: &dyn Rows, rows: Range<usize>) -> Result<Mat<f64>> {
    let width = source.width();
    let mut scratch = Scratch::default();
    let values = source.read(rows.clone(), &mut scratch)?;
    let mut matrix = Mat::zeros(width, rows.len());
    for (index, row) in rows.enumerate() {
        let target = matrix.col_as_slice_mut(index);
        values.slice(index * width..(index + 1) * width).widen(target);
        if let Some(column) = target.iter().position(|value| !value.is_finite()) {
            let (input, row) = source.locate(row);
            return Err(Error::NotFinite { input: input.into(), row, column, value: target[column] });
        }
    }
    Ok(matrix)
}

/// Ranges that cover `source`, each small enough for [`read_finite`] to stay in cache.
pub(crate) fn slabs(source: &dyn Rows) -> impl Iterator<Item = Range<usize>> + use<> {
    chunk_ranges(0..source.count(), (1 << 17) / source.width().max(1))
}
