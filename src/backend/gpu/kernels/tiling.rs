//! How matmul.wgsl divides a product among workgroups.

/// Enough to fill a card with 132 multiprocessors several times over.
const TARGET_GROUP_COUNT: usize = 1024;
/// A longer slice would lose float32 accuracy, and run for too long in one invocation.
pub const MAX_SLICE_DEPTH: usize = 2048;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tiling {
    /// A workgroup's rows and columns of the output.
    pub tile: [usize; 2],
    /// The 4 × 4 blocks of one invocation, down and across.
    pub blocks: [usize; 2],
    /// Inner steps that are staged at a time.
    pub depth: usize,
    /// The inner dimension is sliced until a dispatch has about this many workgroups.
    pub target_group_count: usize,
}

/// How one dispatch divides the inner dimension.
#[derive(Debug, Clone, Copy)]
pub struct Slices {
    pub count: usize,
    pub depth: usize,
}

impl Tiling {
    pub const fn new(tile: [usize; 2], blocks: [usize; 2], depth: usize) -> Self {
        Self { tile, blocks, depth, target_group_count: TARGET_GROUP_COUNT }
    }

    /// The tiling for an output with this many columns, within `workgroup_bytes` of workgroup memory.
    pub fn select(column_count: usize, workgroup_bytes: usize) -> Self {
        let tiling = match column_count {
            0..=16 => Self::new([128, 16], [1, 1], 16),
            17..=24 => Self::new([128, 24], [1, 3], 16),
            25..=32 => Self::new([128, 32], [1, 4], 16),
            33..=64 => Self::new([128, 64], [2, 2], 16),
            _ => Self::new([128, 128], [2, 2], 16),
        };
        if tiling.get_workgroup_bytes() <= workgroup_bytes { tiling } else { Self { depth: 8, ..tiling } }
    }

    pub fn get_workgroup_bytes(&self) -> usize {
        4 * (self.tile[0] + self.tile[1]) * (self.depth + 1)
    }

    /// Slices `depth` for `tile_count` tiles, with at most `max_count` slices in a dispatch.
    pub fn get_slices(&self, tile_count: usize, depth: usize, max_count: usize) -> Slices {
        // A shorter slice would spend more on its partial result than on the product.
        let min_depth = 4 * self.tile[1];
        let count = (self.target_group_count / tile_count).min(max_count).min(depth / min_depth).max(1);
        let dispatch_count = depth.div_ceil(count * MAX_SLICE_DEPTH);
        Slices { count, depth: depth.div_ceil(dispatch_count * count).next_multiple_of(self.depth) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tall_thin_products_get_several_workgroups_per_multiprocessor() {
        for (row_count, column_count, depth) in
            [(5000_usize, 16, 3096), (3096, 24, 5000), (16, 16, 262_144), (768, 768, 200_000)]
        {
            let tiling = Tiling::select(column_count, 16 << 10);
            let tile_count = row_count.div_ceil(tiling.tile[0]) * column_count.div_ceil(tiling.tile[1]);
            let slices = tiling.get_slices(tile_count, depth, usize::MAX);
            assert!(
                tile_count * slices.count >= 3 * 132 && slices.depth <= MAX_SLICE_DEPTH,
                "{tiling:?} has {slices:?}"
            );
        }
    }
}
