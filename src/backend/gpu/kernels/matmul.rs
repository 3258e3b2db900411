//! Matrix products, whose operands may be samples in their stored type.

use std::ops::Range;

use super::MATMUL;
use super::reduce::sum_slices;
use super::samples::{Centring, Format};
use super::tiling::{Slices, Tiling};
use crate::backend::gpu::{Gpu, GpuMatrix};
use crate::backend::{ComputeBackend, DeviceMatrix, Update, View, ViewMut};
use crate::data::chunk_ranges;

/// The most values in all slices' partial results, unless the memory budget is small.
const MAX_PARTIAL_VALUES: usize = 1 << 25;

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct Params {
    offsets: [u32; 2],
    strides: [u32; 2],
    sizes: [u32; 2],
    first_step: u32,
    end_step: u32,
    slice_depth: u32,
    output_offset: u32,
    output_stride: u32,
    discard_index: u32,
    term_stride: u32,
    scale: f32,
    factor: f32,
    padding: u32,
}

/// The constants that select a variant of matmul.wgsl. Each pair is for the left and the right operand.
pub struct Variant {
    pub formats: [Format; 2],
    pub is_along_depth: [bool; 2],
    pub accumulates: bool,
    pub is_lower_only: bool,
    pub sums_tiles: bool,
    pub tiling: Tiling,
}

impl Variant {
    pub fn get_constants(&self) -> [(&'static str, u32); 12] {
        let Tiling { tile, blocks, depth, .. } = self.tiling;
        [
            ("LEFT_FORMAT", self.formats[0] as u32),
            ("RIGHT_FORMAT", self.formats[1] as u32),
            ("LEFT_ALONG_DEPTH", self.is_along_depth[0].into()),
            ("RIGHT_ALONG_DEPTH", self.is_along_depth[1].into()),
            ("ACCUMULATE", self.accumulates.into()),
            ("LOWER_ONLY", self.is_lower_only.into()),
            ("SUM_TILES", self.sums_tiles.into()),
            ("TILE_ROWS", tile[0] as u32),
            ("TILE_COLUMNS", tile[1] as u32),
            ("TILE_DEPTH", depth as u32),
            ("ROW_BLOCKS", blocks[0] as u32),
            ("COLUMN_BLOCKS", blocks[1] as u32),
        ]
    }
}

/// left · right.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    /// `left`, and the transpose of `right`.
    operands: [View<'a, Gpu>; 2],
    formats: [Format; 2],
    centring: Option<Centring<'a>>,
    is_lower_only: bool,
    tiling: Option<Tiling>,
}

impl<'a> Product<'a> {
    pub fn new(left: View<'a, Gpu>, right: View<'a, Gpu>) -> Self {
        assert_eq!(left.size[1], right.size[0]);
        let operands = [left, right.transpose()];
        Self { operands, formats: [Format::Plain; 2], centring: None, is_lower_only: false, tiling: None }
    }

    /// For operands that are samples.
    pub fn with_samples(self, formats: [Format; 2], centring: Centring<'a>) -> Self {
        Self { formats, centring: Some(centring), ..self }
    }

    /// For a symmetric result, such as a Gram matrix. Leaves the target's upper triangle undefined.
    pub fn lower_only(self) -> Self {
        Self { is_lower_only: true, ..self }
    }

    #[cfg(feature = "cli")]
    pub fn with_tiling(self, tiling: Tiling) -> Self {
        Self { tiling: Some(tiling), ..self }
    }

    pub fn evaluate(self, gpu: &Gpu) -> GpuMatrix {
        let mut product = gpu.allocate_uninitialized(self.operands[0].size[0], self.operands[1].size[0]);
        self.run(gpu, product.view_mut(), Update::Replace);
        product
    }

    pub fn run(self, gpu: &Gpu, target: ViewMut<'_, Gpu>, update: Update) {
        let [row_count, column_count] = target.size;
        assert_eq!(self.operands.map(|operand| operand.size[0]), target.size);
        if row_count == 0 || column_count == 0 {
            return;
        } else if self.operands[0].size[1] == 0 {
            return sum_slices(gpu, target, update, gpu.zeros(row_count, column_count).view());
        }
        let is_aligned = |side: usize| self.operands[side].is_aligned(self.formats[side].get_vector_size());
        let copies = [0, 1].map(|side| (!is_aligned(side)).then(|| gpu.duplicate(self.operands[side])));
        let operands = [0, 1].map(|side| copies[side].as_ref().map_or(self.operands[side], DeviceMatrix::view));
        let product = Product { operands, ..self };
        // Tiles are tall, so a short and wide product is computed as its transpose.
        if row_count <= 32 && column_count > 128 {
            let ([left, right], [left_format, right_format]) = (operands, self.formats);
            let transposed = Product { operands: [right, left], formats: [right_format, left_format], ..product };
            transposed.run_aligned(gpu, target.transpose(), update);
        } else {
            product.run_aligned(gpu, target, update);
        }
    }

    /// The products over each `slice_depth` inner steps, side by side. That must be a multiple of 32.
    pub fn evaluate_slices(self, gpu: &Gpu, slice_depth: usize) -> GpuMatrix {
        self.run_slices(gpu, 0..self.operands[0].size[1], slice_depth)
    }

    fn run_aligned(self, gpu: &Gpu, mut target: ViewMut<'_, Gpu>, mut update: Update) {
        let ([row_count, column_count], depth) = (target.size, self.operands[0].size[1]);
        let budget_values = usize::try_from(gpu.device().memory_budget / 32).unwrap_or(usize::MAX);
        let max_values = MAX_PARTIAL_VALUES.min(budget_values).min(gpu.max_elements());
        let max_slice_count = max_values / (row_count.next_multiple_of(4) * column_count);
        let (tiling, [group_rows, group_columns]) = (self.get_tiling(gpu), self.get_tile_grid(gpu));
        let Slices { count, depth: slice_depth } =
            tiling.get_slices(group_rows * group_columns, depth, max_slice_count);
        // The kernel stores whole quads, which may overlap only the matrix's padding.
        let ends_on_quad = row_count % 4 == 0 || target.start[0] + row_count == target.matrix.size[0];
        let is_direct =
            !target.transposed && target.matrix.owner.is_some() && target.view().is_aligned(4) && ends_on_quad;
        for steps in chunk_ranges(0..depth, count * slice_depth) {
            if is_direct && steps.len() <= slice_depth {
                self.dispatch(gpu, target.view_mut(), update, steps, slice_depth);
            } else {
                sum_slices(gpu, target.view_mut(), update, self.run_slices(gpu, steps, slice_depth).view());
            }
            update = Update::Add(update.get_factor());
        }
    }

    fn run_slices(self, gpu: &Gpu, steps: Range<usize>, slice_depth: usize) -> GpuMatrix {
        let [row_count, column_count] = self.operands.map(|operand| operand.size[0]);
        let mut slices = gpu.allocate_uninitialized(row_count, column_count * steps.len().div_ceil(slice_depth));
        self.dispatch(gpu, slices.view_mut(), Update::Replace, steps, slice_depth);
        slices
    }

    fn get_tiling(&self, gpu: &Gpu) -> Tiling {
        self.tiling.unwrap_or_else(|| Tiling::select(self.operands[1].size[0], gpu.capabilities().workgroup_bytes))
    }

    /// Whether the tiles above the diagonal can be skipped.
    fn is_triangular(&self, gpu: &Gpu) -> bool {
        let tile = self.get_tiling(gpu).tile;
        let tiles_per_side = self.operands[0].size[0].div_ceil(tile[0]);
        self.is_lower_only && tile[0] == tile[1] && tiles_per_side * (tiles_per_side + 1) / 2 <= u16::MAX.into()
    }

    fn get_tile_grid(&self, gpu: &Gpu) -> [usize; 2] {
        let [rows, columns] = [0, 1].map(|side| self.operands[side].size[0].div_ceil(self.get_tiling(gpu).tile[side]));
        if self.is_triangular(gpu) { [rows * (rows + 1) / 2, 1] } else { [rows, columns] }
    }

    fn dispatch(&self, gpu: &Gpu, output: ViewMut<'_, Gpu>, update: Update, steps: Range<usize>, slice_depth: usize) {
        let [left, right] = self.operands;
        let to_vectors = |side: usize, values: u32| values / self.formats[side].get_vector_size() as u32;
        // Without samples the terms are never read, and any buffer can be bound in their place.
        let Centring { terms, scale } = self.centring.unwrap_or(Centring { terms: left.matrix, scale: 1.0 });
        let params = Params {
            offsets: [0, 1].map(|side| to_vectors(side, self.operands[side].get_params().offset)),
            strides: [0, 1].map(|side| to_vectors(side, self.operands[side].matrix.stride as u32)),
            sizes: self.operands.map(|operand| operand.size[0] as u32),
            first_step: steps.start as u32,
            end_step: steps.end as u32,
            slice_depth: slice_depth as u32,
            output_offset: output.view().get_params().offset / 4,
            output_stride: output.matrix.stride as u32 / 4,
            discard_index: (output.matrix.get_padded_count() / 4) as u32,
            term_stride: terms.stride as u32 / 4,
            scale,
            factor: update.get_factor(),
            padding: 0,
        };
        let variant = Variant {
            formats: self.formats,
            is_along_depth: self.operands.map(|operand| operand.transposed),
            accumulates: update != Update::Replace,
            is_lower_only: self.is_triangular(gpu),
            sums_tiles: self.is_lower_only,
            tiling: self.get_tiling(gpu),
        };
        let [group_rows, group_columns] = self.get_tile_grid(gpu);
        MATMUL
            .with_params(params)
            .with_constants(variant.get_constants())
            .with_work(left.size[0] * right.size[0] * steps.len())
            .dispatch(
                gpu,
                &[left.matrix, right.matrix, terms, output.matrix],
                [group_rows, group_columns, steps.len().div_ceil(slice_depth)],
            );
    }
}
