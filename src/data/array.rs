//! A strided matrix over bytes in memory or in a mapped file.

use std::ops::Range;
use std::sync::Arc;

use super::{Element, Float, Layout, Rows, Scratch, Values};
use crate::{Error, Result};

/// The bytes behind an [`Array`].
pub(crate) trait Storage: Send + Sync {
    fn bytes(&self) -> &[u8];
    fn prefetch(&self, _bytes: Range<usize>) {}
    fn release(&self, _bytes: Range<usize>) {}
}

impl<T: Float> Storage for &[T] {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl<T: bytemuck::Pod + Send + Sync> Storage for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// A matrix with one sample or concept per row. Cloning it does not copy the values.
#[derive(Clone)]
pub struct Array<'a> {
    name: String,
    storage: Arc<dyn Storage + 'a>,
    layout: Layout,
}

impl<'a> Array<'a> {
    /// Borrows rows of `width` values that lie one after another.
    pub fn new<T: Float>(values: &'a [T], width: usize) -> Result<Self> {
        Self::packed(Arc::new(values), T::ELEMENT, width)
    }

    /// Takes rows of `width` values that lie one after another.
    pub fn from_vec<T: Float>(values: Vec<T>, width: usize) -> Result<Self> {
        Self::packed(Arc::new(values), T::ELEMENT, width)
    }

    /// Sets what error messages call this matrix.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Swaps rows and columns, without copying.
    #[must_use]
    pub fn transposed(mut self) -> Self {
        self.layout.shape.reverse();
        self.layout.strides.reverse();
        self
    }

    fn packed(storage: Arc<dyn Storage + 'a>, element: Element, width: usize) -> Result<Self> {
        let count = storage.bytes().len() / element.size();
        if width == 0 || !count.is_multiple_of(width) {
            return Err(Error::bad_option("width", width, format!("a divisor of the number of values, {count}")));
        }
        let (shape, strides) = ([count / width, width], [width.saturating_mul(element.size()), element.size()]);
        Ok(Self::strided("array", storage, Layout { element, swap_bytes: false, offset: 0, shape, strides }))
    }

    /// The caller has checked that `layout` stays inside `storage`.
    pub(crate) fn strided(name: &str, storage: Arc<dyn Storage + 'a>, layout: Layout) -> Self {
        Self { name: name.into(), storage, layout }
    }
}

impl Rows for Array<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn count(&self) -> usize {
        self.layout.shape[0]
    }

    fn width(&self) -> usize {
        self.layout.shape[1]
    }

    fn element(&self) -> Element {
        self.layout.element
    }

    fn read<'a>(&'a self, rows: Range<usize>, scratch: &'a mut Scratch) -> Result<Values<'a>> {
        self.layout.read(self.storage.bytes(), rows, scratch)
    }

    fn peek(&self, rows: Range<usize>) -> &[u8] {
        self.layout.contiguous(rows).map_or(&[], |bytes| &self.storage.bytes()[bytes])
    }

    fn prefetch(&self, rows: Range<usize>) {
        if let Some(bytes) = self.layout.contiguous(rows) {
            self.storage.prefetch(bytes);
        }
    }

    fn release(&self, rows: Range<usize>) {
        if let Some(bytes) = self.layout.contiguous(rows) {
            self.storage.release(bytes);
        }
    }
}

impl std::fmt::Debug for Array<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} ({} × {}, {:?})", self.name, self.count(), self.width(), self.element())
    }
}
