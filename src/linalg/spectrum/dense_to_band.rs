//! Reduction of a symmetric matrix to band form, by blocked Householder steps on a back end.

use std::ops::Range;

use faer::Mat;

use super::band_to_tridiagonal::Band;
use crate::Result;
use crate::backend::{ComputeBackend, DeviceMatrix, PANEL_WIDTH, PanelFactors, Update, View, ViewMut};
use crate::data::chunk_ranges;
use crate::linalg::qr::apply_reflector;

/// The band QᵀAQ, and Qᵀ times `carried`.
pub(super) fn reduce_to_band<B: ComputeBackend>(
    backend: &B,
    mut matrix: B::Matrix,
    mut carried: B::Matrix,
) -> Result<(Band, Mat<f64>)> {
    let order = matrix.size()[0];
    let get_band_end = |columns: &Range<usize>| order.min(columns.end + PANEL_WIDTH);
    let stage = backend.reporter().stage("reducing the covariance", order);
    for columns in chunk_ranges(0..order, PANEL_WIDTH).filter(|columns| columns.end + 1 < order) {
        let PanelFactors { reflector, triangle } =
            backend.factor_panel(matrix.view().rows(columns.end..).columns(columns.clone()));
        let top = matrix.view_mut().rows(columns.end..get_band_end(&columns)).columns(columns.clone());
        let triangle = triangle.view().rows(..top.size[0]);
        backend.copy(top, triangle);
        let (v, y) = (reflector.view().columns(..PANEL_WIDTH), reflector.view().columns(PANEL_WIDTH..));
        apply_reflector(backend, [y, v], carried.view_mut().rows(columns.end..));
        reflect_both_sides(backend, [v, y], matrix.view_mut().square(columns.end..order));
        stage.advance(PANEL_WIDTH)?;
    }

    let get_strip = |columns: Range<usize>| matrix.view().rows(columns.start..get_band_end(&columns)).columns(columns);
    let views: Vec<_> = chunk_ranges(0..order, PANEL_WIDTH).map(get_strip).chain([carried.view()]).collect();
    let mut strips = backend.download(&views)?;
    let carried = strips.remove(strips.len() - 1);
    let get_entry = |row: usize, column: usize| {
        strips[column / PANEL_WIDTH][(row - column / PANEL_WIDTH * PANEL_WIDTH, column % PANEL_WIDTH)]
    };
    Ok((Band::new(order, get_entry), carried))
}

/// Replaces A by QᵀAQ = A - Y Wᵀ - W Yᵀ, where Q = I - V Yᵀ and W = AV - ½ Y (VᵀAV).
fn reflect_both_sides<B: ComputeBackend>(backend: &B, [v, y]: [View<'_, B>; 2], mut matrix: ViewMut<'_, B>) {
    let [height, width] = v.size;
    // [Y W Y] holds both factors of the update: [Y W] and [W Y].
    let (mut factors, w) = (backend.allocate_uninitialized(height, 3 * width), width..2 * width);
    backend.multiply_symmetric(factors.view_mut().columns(w.clone()), matrix.view(), v);
    let inner = backend.product(v.transpose(), factors.view().columns(w.clone()));
    backend.multiply(factors.view_mut().columns(w.clone()), Update::Add(-0.5), y, inner.view());
    backend.copy(factors.view_mut().columns(..w.start), y);
    backend.copy(factors.view_mut().columns(w.end..), y);
    let (left, right) = (factors.view().columns(..w.end), factors.view().columns(w.start..));
    backend.update_lower(matrix.view_mut(), -1.0, left, right.transpose());
    backend.complete_symmetric(matrix);
}
