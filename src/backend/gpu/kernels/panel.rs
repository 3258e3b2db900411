//! Householder QR of a narrow panel, in three dispatches for up to several thousand rows.
//!
//! Tiles of rows are factored independently. Their triangles, under the panel's first rows, form a shorter
//! panel with the same R. Its reflector is then multiplied by the tiles' Q, which leave those first rows alone.

use super::{PANEL_EXPAND, PANEL_FACTOR};
use crate::backend::gpu::matrix::ViewParams;
use crate::backend::gpu::{Gpu, GpuMatrix};
use crate::backend::{ComputeBackend, DeviceMatrix, PanelFactors, View};

/// As in shared/panel.wgsl.
const TILE_ROWS: usize = 512;

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct FactorParams {
    panel: ViewParams,
    factors: ViewParams,
    reduced: ViewParams,
    row_count: u32,
    column_count: u32,
    kept_rows: u32,
}

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct ExpandParams {
    factors: ViewParams,
    inner: ViewParams,
    row_count: u32,
    column_count: u32,
}

pub fn factor_panel(gpu: &Gpu, panel: View<'_, Gpu>) -> PanelFactors<GpuMatrix> {
    let [height, width] = panel.size;
    let kept_rows = if height <= TILE_ROWS { 0 } else { width };
    let tile_count = (height - kept_rows).div_ceil(TILE_ROWS);
    let factors = gpu.allocate_uninitialized(height, 2 * width);
    let reduced = gpu.allocate_uninitialized(kept_rows + tile_count * width, width);
    let (layout, row_count, column_count) = (factors.view().get_params(), height as u32, width as u32);
    let params = FactorParams {
        panel: panel.get_params(),
        factors: layout,
        reduced: reduced.view().get_params(),
        row_count,
        column_count,
        kept_rows: kept_rows as u32,
    };
    PANEL_FACTOR.with_params(params).dispatch(gpu, &[panel.matrix, &factors, &reduced], [tile_count, 1, 1]);
    if kept_rows == 0 {
        return PanelFactors { reflector: factors, triangle: reduced };
    }

    let PanelFactors { reflector: inner, triangle } = factor_panel(gpu, reduced.view());
    let reflector = gpu.allocate_uninitialized(height, 2 * width);
    let params = ExpandParams { factors: layout, inner: inner.view().get_params(), row_count, column_count };
    let grid = [(height - kept_rows).div_ceil(256), width.div_ceil(2), 1];
    PANEL_EXPAND.with_params(params).dispatch(gpu, &[&factors, &inner, &reflector], grid);
    PanelFactors { reflector, triangle }
}
