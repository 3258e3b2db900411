//! Tiles of samples, each read by one core and multiplied while it is in that core's cache.

use std::ops::Range;

use faer::{Mat, MatRef};
use rayon::prelude::*;

use super::Cpu;
use super::vector::vectorized;
use crate::Result;
use crate::data::{AffineTransform, Element, Rows, Scratch, Values, chunk_ranges};

/// Values in a tile that should stay in a core's own cache.
const CACHED_VALUES: usize = 1 << 15;
/// Every register tile's width divides this.
pub(super) const ROW_GROUP: usize = 24;
/// Tiles are summed in runs of at least this many, and then the runs, so that no sum has many terms.
const TILES_PER_RUN: usize = 64;
/// Scales at which products of unscaled samples stay far from overflow and underflow.
const SAFE_SCALES: Range<f64> = 1e-6..1e6;

pub(super) struct CpuSamples<'a> {
    pub cpu: Cpu,
    pub rows: &'a dyn Rows,
    pub transform: AffineTransform,
}

/// A few rows as they are stored, and the bytes of those that come next.
pub(super) struct Tile<'a> {
    pub values: Values<'a>,
    pub first: usize,
    pub rows: usize,
    pub upcoming: &'a [u8],
}

/// How one pass reads its tiles: a centred sample is `scale` times a column, less `origin`.
pub(super) struct TileReader<'a> {
    transform: &'a AffineTransform,
    offset: &'a [f32],
    /// Zero where the tiles are centred in a copy. Otherwise products get a rank-one correction.
    pub origin: Vec<f64>,
    unscaled_origin: Vec<f32>,
    pub scale: f32,
    is_in_place: bool,
}

impl TileReader<'_> {
    /// Memory for [`read`](Self::read), with columns that do not compete for the same cache sets.
    pub fn create_buffer(&self, tile_rows: usize) -> Mat<f32> {
        Mat::zeros(self.offset.len().next_multiple_of(32) + 16, if self.is_in_place { 0 } else { tile_rows })
    }

    /// The tile with a column per sample.
    pub fn read<'a>(&self, tile: &Tile<'a>, buffer: &'a mut Mat<f32>) -> MatRef<'a, f32> {
        let width = self.offset.len();
        if let Some(values) = tile.values.get().filter(|_| self.is_in_place) {
            return MatRef::from_column_major_slice(values, width, tile.rows);
        }
        vectorized!(|_| for row in 0..tile.rows {
            self.transform.centre(
                tile.values.slice(row * width..(row + 1) * width),
                self.offset,
                buffer.col_as_slice_mut(row),
            );
        });
        buffer.get(..width, ..tile.rows)
    }

    /// Adds each centred feature's sum and sum of squares to the two columns of `sums`.
    pub fn add_moments(&self, columns: MatRef<'_, f32>, sums: &mut Mat<f32>) {
        let whole_count = columns.nrows() / 32 * 32;
        vectorized!(|_| {
            for first in (0..whole_count).step_by(32) {
                self.add_strip_moments::<32>(columns, first, sums);
            }
            let rest_count = whole_count + (columns.nrows() - whole_count) / 8 * 8;
            for first in (whole_count..rest_count).step_by(8) {
                self.add_strip_moments::<8>(columns, first, sums);
            }
            for first in rest_count..columns.nrows() {
                self.add_strip_moments::<1>(columns, first, sums);
            }
        });
    }

    #[inline(always)]
    fn add_strip_moments<const HEIGHT: usize>(&self, columns: MatRef<'_, f32>, first: usize, sums: &mut Mat<f32>) {
        let origin: [f32; HEIGHT] = self.unscaled_origin[first..][..HEIGHT].try_into().expect("the strip is whole");
        let (mut totals, columns) = ([[0.0; HEIGHT]; 2], columns.try_as_col_major().expect("samples are contiguous"));
        for column in 0..columns.ncols() {
            let values = &columns.col(column).as_slice()[first..][..HEIGHT];
            for row in 0..HEIGHT {
                let centred = values[row] - origin[row];
                totals[0][row] += centred;
                totals[1][row] = centred.algebraic_mul(centred).algebraic_add(totals[1][row]);
            }
        }
        for (index, factor) in [self.scale, self.scale * self.scale].into_iter().enumerate() {
            let sums = &mut sums.col_as_slice_mut(index)[first..][..HEIGHT];
            for row in 0..HEIGHT {
                sums[row] += factor * totals[index][row];
            }
        }
    }
}

impl CpuSamples<'_> {
    /// A reader that centres every tile in a copy.
    pub fn create_copying_reader<'a>(&'a self, offset: &'a [f32]) -> TileReader<'a> {
        TileReader {
            transform: &self.transform,
            offset,
            origin: vec![0.0; offset.len()],
            unscaled_origin: vec![0.0; offset.len()],
            scale: 1.0,
            is_in_place: false,
        }
    }

    /// A reader that multiplies float32 samples in place, if that is accurate. A product that `steps_across_rows`
    /// needs a copy where the rows start in only a few cache sets.
    pub fn create_reader<'a>(&'a self, offset: &'a [f32], steps_across_rows: bool) -> TileReader<'a> {
        let AffineTransform { narrow_shift, scale, has_small_mean, .. } = &self.transform;
        let is_aliased = steps_across_rows && offset.len().is_multiple_of(128);
        if self.rows.element() != Element::F32 || !has_small_mean || !SAFE_SCALES.contains(scale) || is_aliased {
            return self.create_copying_reader(offset);
        }
        let origin =
            narrow_shift.iter().zip(offset).map(|(&shift, &offset)| f64::from(shift) * scale + f64::from(offset));
        TileReader {
            transform: &self.transform,
            offset,
            unscaled_origin: origin.clone().map(|origin| (origin / scale) as f32).collect(),
            origin: origin.collect(),
            scale: *scale as f32,
            is_in_place: true,
        }
    }

    /// Sums what `add` makes of each tile, given state of its own on each core.
    /// The split depends on the number of cores alone, so the rounding is the same in every run.
    pub fn sum_tiles<const SUMS: usize, State>(
        &self,
        stage: &'static str,
        tile_rows: usize,
        shapes: [(usize, usize); SUMS],
        create_state: impl Fn() -> State + Sync,
        add: impl Fn(Tile<'_>, &mut State, &mut [Mat<f32>; SUMS]) + Sync,
    ) -> Result<[Mat<f32>; SUMS]> {
        let (count, width) = (self.rows.count(), self.rows.width());
        let stage = self.cpu.reporter.stage(stage, count);
        let zeros = || shapes.map(|(rows, columns)| Mat::zeros(rows, columns));
        let merge = |mut total: [Mat<f32>; SUMS], part: [Mat<f32>; SUMS]| {
            total.iter_mut().zip(part).for_each(|(total, part)| *total += part);
            total
        };
        let sum_share = |share: Range<usize>| {
            let (mut scratch, mut state, mut total) = (Scratch::default(), create_state(), None);
            let run_rows = share.len().div_ceil(tile_rows).isqrt().max(TILES_PER_RUN) * tile_rows;
            for run in chunk_ranges(share.clone(), run_rows) {
                let mut sums = zeros();
                self.rows.prefetch(run.start..share.end.min(run.end + run_rows));
                for rows in chunk_ranges(run.clone(), tile_rows) {
                    let upcoming = self.rows.peek(rows.end..share.end.min(rows.end + tile_rows));
                    let values = self.rows.read(rows.clone(), &mut scratch)?;
                    add(Tile { values, first: rows.start, rows: rows.len(), upcoming }, &mut state, &mut sums);
                    stage.advance(rows.len())?;
                }
                self.rows.release(run);
                total = total.into_iter().chain([sums]).reduce(merge);
            }
            Ok(total)
        };
        let share_bytes =
            8 * shapes.iter().map(|(rows, columns)| rows * columns).sum::<usize>() + 8 * tile_rows * width;
        let affordable = (self.cpu.memory_budget / share_bytes as u64).max(1) as usize;
        let shares = rayon::current_num_threads().min(affordable).min((count * width).div_ceil(2 * CACHED_VALUES));
        let shares: Vec<_> = chunk_ranges(0..count, count.div_ceil(shares)).collect();
        let sums = shares.into_par_iter().map(sum_share).collect::<Result<Vec<_>>>()?;
        Ok(sums.into_iter().flatten().reduce(merge).unwrap_or_else(zeros))
    }

    /// Rows per tile, for a product with `column_count` columns. A large operand does not stay in cache, so
    /// each reading of it has to serve more rows.
    pub fn get_tile_rows(&self, min_group_count: usize, column_count: usize) -> usize {
        let cached_count = (CACHED_VALUES / self.rows.width() / ROW_GROUP).clamp(min_group_count, 4);
        cached_count.max((column_count / ROW_GROUP).min(8)) * ROW_GROUP
    }
}
