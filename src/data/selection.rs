//! Some of another source's rows.

use std::ops::{Deref, Range};

use super::{Element, Rows, Scratch, Values};
use crate::Result;

/// The chosen rows of a source, which is held by reference or by [`SharedRows`](super::SharedRows).
pub struct Selection<S> {
    name: String,
    source: S,
    rows: Vec<usize>,
}

impl<S: Deref<Target: Rows>> Selection<S> {
    /// The rows for which `keep` is true, in their order.
    pub fn new(source: S, keep: impl FnMut(&usize) -> bool) -> Self {
        let rows = (0..source.count()).filter(keep).collect();
        Self::of(source, rows)
    }

    /// These rows, which are in order.
    pub(crate) fn of(source: S, rows: Vec<usize>) -> Self {
        Self { name: source.name().into(), rows, source }
    }

    /// Sets what error messages call these rows.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }
}

impl<S: Deref<Target: Rows> + Sync> Rows for Selection<S> {
    fn name(&self) -> &str {
        &self.name
    }

    fn count(&self) -> usize {
        self.rows.len()
    }

    fn width(&self) -> usize {
        self.source.width()
    }

    fn is_volatile(&self) -> bool {
        self.source.is_volatile()
    }

    fn element(&self) -> Element {
        self.source.element()
    }

    fn read<'a>(&'a self, rows: Range<usize>, scratch: &'a mut Scratch) -> Result<Values<'a>> {
        scratch.fill(self.element(), rows.len() * self.width(), |mut target| {
            let mut inner = Scratch::default();
            for run in self.rows[rows].chunk_by(|row, next| row + 1 == *next) {
                let bytes = self.source.read(run[0]..run[0] + run.len(), &mut inner)?.bytes();
                let (filled, rest) = target.split_at_mut(bytes.len());
                filled.copy_from_slice(bytes);
                target = rest;
            }
            Ok(())
        })
    }

    fn locate(&self, row: usize) -> (&str, usize) {
        self.source.locate(self.rows[row])
    }

    fn release(&self, rows: Range<usize>) {
        if let [first, .., last] = self.rows[rows] {
            self.source.release(first..last + 1);
        }
    }
}
