//! The register tile behind the passes over the samples.
//!
//! A general product would repack its operands for every few rows and then wait for memory. This one
//! reads them in place, and fetches the next rows of samples while it multiplies.

use std::marker::PhantomData;

use faer::reborrow::ReborrowMut;
use faer::{MatMut, MatRef};
use pulp::Simd;

use super::vector::vectorized;
use crate::data::chunk_ranges;

/// Inner steps for which one operand stays in the first-level cache.
const DEPTH: usize = 192;

/// Floats in a vector register.
pub(super) fn get_lane_count() -> usize {
    fn of<S: Simd>(_: S) -> usize {
        S::F32_LANES
    }
    vectorized!(|simd| of(simd))
}

/// Memory to pull into the cache, a little at each inner step.
pub(super) struct Prefetcher<'a> {
    next: *const u8,
    /// Bytes for each multiplication of one float, times 2^16.
    rate: usize,
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> Prefetcher<'a> {
    /// Spreads `bytes` over this many multiplications.
    pub fn new(bytes: &'a [u8], multiplications: usize) -> Self {
        Self { next: bytes.as_ptr(), rate: (bytes.len() << 16).div_ceil(multiplications.max(1)), bytes: PhantomData }
    }
}

#[inline(always)]
fn prefetch(address: *const u8) {
    // SAFETY: a prefetch never faults, whatever the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
    let _ = address;
}

/// Adds `left * right` to a target that is `VECTORS` registers high, `COLUMNS` at a time.
/// Each shape is compiled alone: next to other loops, the compiler spills its sums.
#[inline(never)]
fn multiply_tiles<S: Simd, const VECTORS: usize, const COLUMNS: usize>(
    simd: S,
    target: MatMut<'_, f32>,
    left: MatRef<'_, f32>,
    right: MatRef<'_, f32>,
    prefetcher: &mut Prefetcher<'_>,
) {
    let (height, (depth, width)) = (VECTORS * S::F32_LANES, right.shape());
    assert!(target.shape() == (height, width) && left.shape() == (height, depth) && width.is_multiple_of(COLUMNS));
    assert!(target.row_stride() == 1 && left.row_stride() == 1);
    let stride = (2 * prefetcher.rate * height * COLUMNS).div_ceil(1 << 16);
    // SAFETY: the assertions above keep every access inside its matrix.
    vectorized!(@with simd, simd, unsafe {
        for first in (0..width as isize).step_by(COLUMNS) {
            let mut sums = [[simd.splat_f32s(0.0); VECTORS]; COLUMNS];
            let (mut column, mut row) = (left.as_ptr(), right.as_ptr().offset(first * right.col_stride()));
            let (steps, across, mut next) = ((left.col_stride(), right.row_stride()), right.col_stride(), prefetcher.next);
            let mut multiply_step = std::convert::identity(#[inline(always)] || {
                let vectors = column.cast::<[S::f32s; VECTORS]>().read_unaligned();
                for (index, sums) in (0..).zip(&mut sums) {
                    let factor = simd.splat_f32s(*row.offset(index * across));
                    for vector in 0..VECTORS {
                        sums[vector] = simd.mul_add_e_f32s(vectors[vector], factor, sums[vector]);
                    }
                }
                (column, row) = (column.wrapping_offset(steps.0), row.wrapping_offset(steps.1));
            });
            // Two steps share one prefetch and one branch.
            for _ in 0..depth / 2 {
                multiply_step();
                multiply_step();
                prefetch(next);
                next = next.wrapping_add(stride);
            }
            if depth % 2 == 1 {
                multiply_step();
            }
            prefetcher.next = next;
            let (corner, across) = (target.as_ptr_mut(), target.col_stride());
            for (index, sums) in (first..).zip(sums) {
                let column = corner.offset(index * across).cast::<S::f32s>();
                for (vector, sum) in sums.into_iter().enumerate() {
                    column.add(vector).write_unaligned(simd.add_f32s(column.add(vector).read_unaligned(), sum));
                }
            }
        }
    });
}

/// Whole tiles, and then the columns that are left over.
fn multiply_strip<S: Simd, const VECTORS: usize, const COLUMNS: usize>(
    simd: S,
    target: MatMut<'_, f32>,
    left: MatRef<'_, f32>,
    right: MatRef<'_, f32>,
    prefetcher: &mut Prefetcher<'_>,
) {
    let whole = target.ncols() / COLUMNS * COLUMNS;
    let (target, right) = (target.split_at_col_mut(whole), right.split_at_col(whole));
    multiply_tiles::<S, VECTORS, COLUMNS>(simd, target.0, left, right.0, prefetcher);
    if right.1.ncols() > 0 {
        multiply_tiles::<S, VECTORS, 1>(simd, target.1, left, right.1, prefetcher);
    }
}

#[inline(always)]
fn add_product_with<S: Simd>(
    simd: S,
    mut target: MatMut<'_, f32>,
    left: MatRef<'_, f32>,
    right: MatRef<'_, f32>,
    prefetcher: &mut Prefetcher<'_>,
) {
    for steps in chunk_ranges(0..left.ncols(), DEPTH) {
        let mut first = 0;
        while first < left.nrows() {
            // Four vectors go as two and two: a single one would leave the multipliers waiting for loads.
            let vectors = match (left.nrows() - first) / S::F32_LANES {
                4 => 2,
                vectors => vectors.clamp(1, 3),
            };
            let rows = first..first + vectors * S::F32_LANES;
            first = rows.end;
            let (target, left, right) = (
                target.rb_mut().get_mut(rows.clone(), ..),
                left.get(rows, steps.clone()),
                right.get(steps.clone(), ..),
            );
            match (vectors, S::REGISTER_COUNT >= 32) {
                (3, true) => multiply_strip::<S, 3, 8>(simd, target, left, right, prefetcher),
                (3, false) => multiply_strip::<S, 3, 4>(simd, target, left, right, prefetcher),
                (2, true) => multiply_strip::<S, 2, 8>(simd, target, left, right, prefetcher),
                (2, false) => multiply_strip::<S, 2, 6>(simd, target, left, right, prefetcher),
                _ => multiply_strip::<S, 1, 8>(simd, target, left, right, prefetcher),
            }
        }
    }
}

/// Adds `left * right` to `target`. The columns of `target` and `left` must be contiguous and a
/// multiple of [`get_lane_count`] long. `right` may have any layout.
pub(super) fn add_product(
    target: MatMut<'_, f32>,
    left: MatRef<'_, f32>,
    right: MatRef<'_, f32>,
    prefetcher: &mut Prefetcher<'_>,
) {
    vectorized!(|simd| add_product_with(simd, target, left, right, prefetcher));
}

/// Asks for a block that is about to be updated.
pub(super) fn prefetch_block(block: MatRef<'_, f32>) {
    for column in block.col_iter() {
        (0..=column.nrows()).step_by(16).for_each(|row| prefetch(column.as_ptr().wrapping_add(row).cast()));
    }
}
