//! Blocked Householder QR, built from a back end's panel factorisation and products.

use crate::backend::{ComputeBackend, DeviceMatrix, PANEL_WIDTH, PanelFactors, Update, View, ViewMut};

/// Multiplies `block` by I - `outer` `inner`ᵀ.
pub(super) fn apply_reflector<B: ComputeBackend>(backend: &B, [outer, inner]: [View<'_, B>; 2], block: ViewMut<'_, B>) {
    if outer.size[1] > 0 {
        let weights = backend.product(inner.transpose(), block.view());
        backend.multiply(block, Update::Add(-1.0), outer, weights.view());
    }
}

/// The Q = I - V Yᵀ of a QR factorisation that grows by columns. It is orthogonal whatever their rank.
/// All reflections are kept in one V and one Y, so applying Q takes two products at any size.
pub(crate) struct HouseholderQr<'a, B: ComputeBackend> {
    backend: &'a B,
    /// V and Y, with spare columns.
    factors: [B::Matrix; 2],
    column_count: usize,
}

impl<'a, B: ComputeBackend> HouseholderQr<'a, B> {
    /// The identity of order `height`, with memory for `capacity` columns.
    pub fn with_capacity(backend: &'a B, height: usize, capacity: usize) -> Self {
        let factors = [backend.allocate_uninitialized(height, capacity), backend.zeros(height, capacity)];
        Self { backend, factors, column_count: 0 }
    }

    /// How many columns have been factored.
    pub fn column_count(&self) -> usize {
        self.column_count
    }

    /// Factors further columns, and writes their columns of R down to the new column count. Later rows are undefined.
    pub fn extend(&mut self, mut block: ViewMut<'_, B>) {
        self.apply_transpose(block.view_mut());
        let (backend, mut block) = (self.backend, block.rows(self.column_count..));
        let [height, width] = block.size;
        let step_count = height.min(width);
        if step_count == 0 {
            return;
        }
        if width <= PANEL_WIDTH {
            let PanelFactors { reflector, triangle } = backend.factor_panel(block.view());
            backend.copy(block.rows(..step_count), triangle.view().rows(..step_count));
            self.append([0, width].map(|first| reflector.view().columns(first..first + step_count)));
        } else {
            let (mut inner, half) =
                (Self::with_capacity(backend, height, step_count), (width / 2).next_multiple_of(PANEL_WIDTH));
            inner.extend(block.view_mut().columns(..half));
            inner.extend(block.view_mut().columns(half..));
            let below = block.rows(half.min(step_count)..step_count).columns(..half);
            let zeros = backend.zeros(below.size[0], half);
            backend.copy(below, zeros.view());
            self.append(inner.get_factors());
        }
    }

    /// Multiplies `block` by Q.
    pub fn apply(&self, block: ViewMut<'_, B>) {
        apply_reflector(self.backend, self.get_factors(), block);
    }

    /// Multiplies `block` by Qᵀ.
    pub fn apply_transpose(&self, block: ViewMut<'_, B>) {
        let [v, y] = self.get_factors();
        apply_reflector(self.backend, [y, v], block);
    }

    /// The last `count` of the factored columns of Q.
    pub fn get_last_columns(&self, count: usize) -> B::Matrix {
        let ([v, y], first) = (self.get_factors(), self.column_count - count);
        let mut columns = self.backend.identity(v.size[0], count, first);
        self.backend.multiply(columns.view_mut(), Update::Add(-1.0), v, y.rows(first..self.column_count).transpose());
        columns
    }

    fn get_factors(&self) -> [View<'_, B>; 2] {
        self.factors.each_ref().map(|factor| factor.view().columns(..self.column_count))
    }

    /// Q (I - v yᵀ) = I - [V Qv] [Y y]ᵀ, where `v` and `y` start below the factored rows.
    fn append(&mut self, [v, y]: [View<'_, B>; 2]) {
        let (backend, [height, capacity], first) = (self.backend, self.factors[0].size(), self.column_count);
        let columns = first..first + v.size[1];
        if columns.end > capacity {
            let mut grown = Self::with_capacity(
                backend,
                height,
                (2 * capacity).min(backend.get_max_columns(height)).max(columns.end),
            );
            for (target, source) in grown.factors.iter_mut().zip(self.get_factors()) {
                backend.copy(target.view_mut().columns(..first), source);
            }
            self.factors = grown.factors;
        }
        let rotated = (first > 0).then(|| {
            let ([old_v, old_y], mut rotated) = (self.get_factors(), backend.zeros(height, columns.len()));
            backend.copy(rotated.view_mut().rows(first..), v);
            let weights = backend.product(old_y.rows(first..).transpose(), v);
            backend.multiply(rotated.view_mut(), Update::Add(-1.0), old_v, weights.view());
            rotated
        });
        backend
            .copy(self.factors[0].view_mut().columns(columns.clone()), rotated.as_ref().map_or(v, DeviceMatrix::view));
        backend.copy(self.factors[1].view_mut().rows(first..).columns(columns.clone()), y);
        self.column_count = columns.end;
    }
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::*;
    use crate::backend::tests::{assert_close, on_both_backends, random, read};

    on_both_backends!(qr_is_orthogonal_at_any_rank_and_height);

    fn qr_is_orthogonal_at_any_rank_and_height<B: ComputeBackend>(backend: &B) {
        let shapes = [
            (1, 1, 1),
            (5, 9, 5),
            (33, 33, 33),
            (129, 70, 70),
            (20, 90, 20),
            (257, 40, 3),
            (40, 8, 0),
            (513, 9, 9),
            (547, 63, 50),
            (9000, 60, 40),
            (17_000, 5, 4),
        ];
        for (row_count, column_count, rank) in shapes {
            let matrix = random(row_count, rank) * random(rank, column_count);
            let (mut qr, mut r) =
                (HouseholderQr::with_capacity(backend, row_count, 1), backend.upload(matrix.as_ref()));
            let (half, order) = (column_count / 2 + 1, row_count.min(column_count));
            qr.extend(r.view_mut().columns(..half));
            qr.extend(r.view_mut().columns(half..));
            let (q, mut r) =
                (read(backend, &qr.get_last_columns(order)), read(backend, &r).subrows(0, order).to_owned());
            r.get_mut(half.min(order).., ..half).fill(0.0);
            assert_close(&(q.transpose() * &q), &Mat::identity(order, order), 3e-6);
            assert_close(&(&q * &r), &matrix, 1e-5);
            assert!((0..column_count).all(|column| (column + 1..order).all(|row| r[(row, column)] == 0.0)));

            let mut applied = backend.identity(row_count, order, 0);
            qr.apply(applied.view_mut());
            assert_close(&read(backend, &applied), &q, 1e-6);
        }
    }
}
