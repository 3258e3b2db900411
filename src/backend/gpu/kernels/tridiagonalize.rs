//! Householder tridiagonalization, with one dispatch and one read of the trailing matrix per column.

use super::TRIDIAGONALIZE;
use crate::Result;
use crate::backend::gpu::{Gpu, GpuMatrix};
use crate::backend::{ComputeBackend, DeviceMatrix, Tridiagonal, View};

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct Params {
    order: u32,
    row_count: u32,
    width: u32,
    state_stride: u32,
    step: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tile {
    pub row_count: usize,
    pub workgroup_size: usize,
}

impl Default for Tile {
    fn default() -> Self {
        Self { row_count: 8, workgroup_size: 256 }
    }
}

/// This kernel moves 8n³/3 bytes, and the host's band chase takes about 10n² ns. So the largest order at which
/// it wins is proportional to the memory bandwidth, for which the kind of adapter is the only evidence.
pub fn is_faster_than_band(gpu: &Gpu, [order, carried_count]: [usize; 2]) -> bool {
    order <= gpu.device().adapter.get_max_tridiagonalize_order() && order + carried_count <= gpu.get_max_columns(order)
}

pub fn tridiagonalize(
    gpu: &Gpu,
    symmetric: View<'_, Gpu>,
    carried: View<'_, Gpu>,
    tile: Tile,
) -> Result<Tridiagonal<GpuMatrix>> {
    let [order, carried_count] = carried.size;
    // The kernel's rows are the columns here.
    let row_count = order + carried_count;
    let mut matrix = gpu.zeros(order, row_count);
    gpu.copy(matrix.view_mut().columns(..order), symmetric);
    gpu.copy(matrix.view_mut().columns(order..), carried);
    let (states, diagonals) = ([(); 2].map(|()| gpu.zeros(row_count, 2)), gpu.allocate_uninitialized(order, 2));
    let stage = gpu.reporter.stage("reducing the covariance", order);
    for step in 0..order {
        let params = Params {
            order: order as u32,
            row_count: row_count as u32,
            width: matrix.stride as u32 / 4,
            state_stride: states[0].stride as u32 / 4,
            step: step as u32,
        };
        let group_count = (row_count - step - 1).div_ceil(tile.row_count).max(1);
        TRIDIAGONALIZE
            .with_params(params)
            .with_constants([("TILE_ROWS", tile.row_count as u32), ("WORKGROUP_SIZE", tile.workgroup_size as u32)])
            .with_work(64 * (order - step) * (row_count - step))
            .dispatch(gpu, &[&matrix, &states[step % 2], &states[1 - step % 2], &diagonals], [group_count, 1, 1]);
        stage.advance(1)?;
    }
    Ok(Tridiagonal { diagonals, carried: gpu.duplicate(matrix.view().columns(order..)) })
}
