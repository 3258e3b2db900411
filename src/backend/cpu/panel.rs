//! Householder QR of one narrow panel.

use faer::{Mat, MatRef};
use pulp::Simd;

use super::product::multiply;
use super::vector::{add_scaled, dot, reflection, vectorized};
use crate::backend::{PanelFactors, Update};

pub(super) fn factor_panel(panel: MatRef<'_, f32>) -> PanelFactors<Mat<f32>> {
    let (height, width) = panel.shape();
    let (mut reflector, mut triangle) = (Mat::zeros(height, 2 * width), Mat::zeros(width, width));
    let mut taus = vec![0.0; width];
    vectorized!(|simd| reflect_columns(simd, panel, &mut reflector, &mut triangle, &mut taus));

    // The reflections multiply to I - V T Vᵀ, with T upper triangular, so Y = V Tᵀ.
    let ((v, y), mut t) = (reflector.as_mut().split_at_col_mut(width), Mat::<f32>::zeros(width, width));
    let (v, mut overlaps) = (v.as_ref(), Mat::zeros(width, width));
    multiply(overlaps.as_mut(), Update::Replace, v.transpose(), v);
    for (column, &tau) in taus.iter().enumerate() {
        for row in 0..column {
            t[(row, column)] = -tau * (row..column).map(|step| t[(row, step)] * overlaps[(step, column)]).sum::<f32>();
        }
        t[(column, column)] = tau;
    }
    multiply(y, Update::Replace, v, t.transpose());
    PanelFactors { reflector, triangle }
}

/// Writes V to the first columns of `reflector`, R to `triangle`, and each reflection's factor to `taus`.
#[inline(always)]
fn reflect_columns<S: Simd>(
    simd: S,
    panel: MatRef<'_, f32>,
    reflector: &mut Mat<f32>,
    triangle: &mut Mat<f32>,
    taus: &mut [f32],
) {
    let (height, width) = panel.shape();
    let mut column = vec![0.0; height];
    for index in 0..width {
        faer::ColMut::from_slice_mut(&mut column).copy_from(panel.col(index));
        let step_count = index.min(height);
        for (step, tau) in taus[..step_count].iter().enumerate() {
            let weight = tau * dot(simd, reflector.col_as_slice(step), &column);
            add_scaled(simd, &mut column, -weight, reflector.col_as_slice(step));
        }
        triangle.col_as_slice_mut(index)[..step_count].copy_from_slice(&column[..step_count]);
        if index < height {
            (taus[index], triangle[(index, index)]) = reflection(simd, &mut column[index..]);
            reflector.col_as_slice_mut(index)[index..].copy_from_slice(&column[index..]);
        }
    }
}
