//! Rectangular views of a back end's matrices.

use std::ops::{Bound, Range, RangeBounds};

/// A column-major matrix that views can be taken of.
pub(crate) trait DeviceMatrix: Sized {
    /// Rows, then columns.
    fn size(&self) -> [usize; 2];

    fn view(&self) -> MatrixView<&Self> {
        MatrixView { start: [0, 0], size: self.size(), transposed: false, matrix: self }
    }

    fn view_mut(&mut self) -> MatrixView<&mut Self> {
        MatrixView { start: [0, 0], size: self.size(), transposed: false, matrix: self }
    }
}

/// Part of a matrix, or of its transpose. `start` and `size` are as seen after transposing.
#[derive(Clone, Copy)]
pub(crate) struct MatrixView<M> {
    pub matrix: M,
    pub start: [usize; 2],
    pub size: [usize; 2],
    pub transposed: bool,
}

impl<M> MatrixView<M> {
    pub fn rows(self, range: impl RangeBounds<usize>) -> Self {
        self.narrow(0, range)
    }

    pub fn columns(self, range: impl RangeBounds<usize>) -> Self {
        self.narrow(1, range)
    }

    /// The square block on the diagonal that covers `range`.
    pub fn square(self, range: Range<usize>) -> Self {
        self.rows(range.clone()).columns(range)
    }

    pub fn transpose(mut self) -> Self {
        self.start.reverse();
        self.size.reverse();
        self.transposed ^= true;
        self
    }

    fn narrow(mut self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last + 1,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.size[axis],
        };
        assert!(start <= end && end <= self.size[axis], "{start}..{end} is outside 0..{}", self.size[axis]);
        self.start[axis] += start;
        self.size[axis] = end - start;
        self
    }
}

impl<M> MatrixView<&mut M> {
    pub fn view(&self) -> MatrixView<&M> {
        MatrixView { matrix: self.matrix, start: self.start, size: self.size, transposed: self.transposed }
    }

    pub fn view_mut(&mut self) -> MatrixView<&mut M> {
        MatrixView { matrix: self.matrix, start: self.start, size: self.size, transposed: self.transposed }
    }
}
