//! Reduction of a symmetric band matrix to tridiagonal form, by chasing bulges on the host.
//!
//! Each sweep reflects one column onto its subdiagonal. That fills in a block below the band, whose
//! first column the next reflection clears, and so on down the matrix. The work is O(n² b).

use faer::{Mat, MatRef};
use pulp::Simd;
use rayon::prelude::*;

use crate::Result;
use crate::backend::PANEL_WIDTH;
use crate::backend::cpu::vector::{add_scaled, dot, reflection, vectorized};
use crate::data::chunk_ranges;
use crate::progress::ProgressReporter;

/// Values stored per column, for the band and a bulge below it.
const DEPTH: usize = 2 * PANEL_WIDTH;
/// Sweeps whose reflections are kept, and then applied to the carried vectors together.
const SWEEPS_PER_BATCH: usize = 32;

/// Carried vectors that are reflected together, one in each lane.
const STRIP_WIDTH: usize = 16;

type StripRow = [f32; STRIP_WIDTH];
type Vector = [f32; PANEL_WIDTH];

/// Entry (row, column) lies at `column * DEPTH + row - column`. The matrix is padded with zeros, so
/// that every block is whole and its loops have a fixed length.
pub(super) struct Band {
    size: usize,
    entries: Vec<f32>,
    /// The entries were divided by this, which keeps their squares in range.
    scale: f64,
}

/// I - τ v vᵀ on `PANEL_WIDTH` rows from `first`.
struct Reflection {
    first: usize,
    tau: f32,
    v: Vector,
}

impl Band {
    /// Reads the entries with `column ≤ row ≤ column + PANEL_WIDTH`.
    pub fn new(size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let scale = (0..size).map(|index| entry(index, index).abs()).fold(f64::MIN_POSITIVE, f64::max);
        let mut entries = vec![0.0; (size + 2 * PANEL_WIDTH) * DEPTH];
        for column in 0..size {
            for row in column..size.min(column + PANEL_WIDTH + 1) {
                entries[column * DEPTH + row - column] = (entry(row, column) / scale) as f32;
            }
        }
        Self { size, entries, scale }
    }

    /// The diagonal, the subdiagonal, and the columns of `carried` after the same reflections.
    pub fn tridiagonalize(
        mut self,
        carried: MatRef<'_, f64>,
        reporter: &ProgressReporter,
    ) -> Result<(Vec<f64>, Vec<f64>, Mat<f64>)> {
        let size = self.size;
        let create_strip = |columns: std::ops::Range<usize>| -> Vec<StripRow> {
            let get_entry = |row: usize, lane: usize| {
                if row < size && lane < columns.len() { carried[(row, columns.start + lane)] as f32 } else { 0.0 }
            };
            (0..size + PANEL_WIDTH).map(|row| std::array::from_fn(|lane| get_entry(row, lane))).collect()
        };
        let mut strips: Vec<_> = chunk_ranges(0..carried.ncols(), STRIP_WIDTH).map(create_strip).collect();
        let stage = reporter.stage("finding the spectrum", size);
        let (mut recorded, mut pending) = (Vec::new(), Vec::new());
        for sweeps in chunk_ranges(0..size - 2, SWEEPS_PER_BATCH) {
            recorded.clear();
            let chase = || {
                vectorized!(|simd| for column in sweeps.clone() {
                    self.sweep(simd, column, &mut recorded)
                })
            };
            rayon::join(chase, || reflect_all(&pending, &mut strips));
            std::mem::swap(&mut recorded, &mut pending);
            stage.advance(sweeps.len())?;
        }
        reflect_all(&pending, &mut strips);
        let along = |depth: usize| {
            (0..size - depth).map(|column| f64::from(self.entries[column * DEPTH + depth]) * self.scale).collect()
        };
        Ok((
            along(0),
            along(1),
            Mat::from_fn(size, carried.ncols(), |row, column| {
                strips[column / STRIP_WIDTH][row][column % STRIP_WIDTH].into()
            }),
        ))
    }

    /// `PANEL_WIDTH` entries of a column, from `row` down. Above the diagonal they belong to other columns.
    #[inline(always)]
    fn segment(&mut self, row: usize, column: usize) -> &mut [f32] {
        &mut self.entries[column * DEPTH + row - column..][..PANEL_WIDTH]
    }

    #[inline(always)]
    fn sweep<S: Simd>(&mut self, simd: S, column: usize, reflections: &mut Vec<Reflection>) {
        let mut reflection = self.clear(simd, column + 1, column);
        loop {
            self.reflect_diagonal_block(simd, &reflection);
            let next = (reflection.first + PANEL_WIDTH < self.size).then(
                #[inline(always)]
                || self.reflect_block_below(simd, &reflection),
            );
            reflections.push(reflection);
            let Some(next) = next else { return };
            reflection = next;
        }
    }

    /// Zeroes a column's segment below `row`.
    #[inline(always)]
    fn clear<S: Simd>(&mut self, simd: S, row: usize, column: usize) -> Reflection {
        let (segment, mut v) = (self.segment(row, column), [0.0; PANEL_WIDTH]);
        v.copy_from_slice(segment);
        let (tau, head) = reflection(simd, &mut v);
        segment.fill(0.0);
        segment[0] = head;
        Reflection { first: row, tau, v }
    }

    /// Replaces the diagonal block A by HAH = A - v wᵀ - w vᵀ.
    #[inline(always)]
    fn reflect_diagonal_block<S: Simd>(&mut self, simd: S, &Reflection { first, tau, ref v }: &Reflection) {
        // Shifted windows on zero-padded vectors line up with the columns, which start on the diagonal.
        let (mut long_v, mut long_w) = ([0.0; DEPTH], [0.0; DEPTH]);
        long_v[..PANEL_WIDTH].copy_from_slice(v);
        let (mut w, mut across) = ([0.0; PANEL_WIDTH], [0.0; PANEL_WIDTH]);
        for index in 0..PANEL_WIDTH {
            across[index] = dot(simd, self.segment(first + index, first + index), &long_v[index..][..PANEL_WIDTH]);
            let whole = self.segment(first, first + index);
            for row in 0..PANEL_WIDTH {
                w[row] += if row as u32 > index as u32 { whole[row] } else { 0.0 } * v[index];
            }
        }
        for row in 0..PANEL_WIDTH {
            w[row] = tau * (w[row] + across[row]);
        }
        let correction = -0.5 * tau * dot(simd, &w, v);
        add_scaled(simd, &mut w, correction, v);
        long_w[..PANEL_WIDTH].copy_from_slice(&w);
        for index in 0..PANEL_WIDTH {
            let segment = self.segment(first + index, first + index);
            add_scaled(simd, segment, -w[index], &long_v[index..][..PANEL_WIDTH]);
            add_scaled(simd, segment, -v[index], &long_w[index..][..PANEL_WIDTH]);
        }
    }

    /// Applies `above` to the block below the diagonal one, from the right. Then clears that block's
    /// first column by a new reflection from the left, and returns it.
    #[inline(always)]
    fn reflect_block_below<S: Simd>(&mut self, simd: S, above: &Reflection) -> Reflection {
        let (first, row) = (above.first, above.first + PANEL_WIDTH);
        let mut image = [0.0; PANEL_WIDTH];
        for index in 0..PANEL_WIDTH {
            add_scaled(simd, &mut image, -above.tau * above.v[index], self.segment(row, first + index));
        }
        add_scaled(simd, self.segment(row, first), 1.0, &image);
        let next = self.clear(simd, row, first);
        let overlap = dot(simd, &next.v, &image);
        for (index, &entry) in above.v.iter().enumerate().skip(1) {
            let segment = self.segment(row, first + index);
            let weight = -next.tau * (dot(simd, segment, &next.v) + overlap * entry);
            add_scaled(simd, segment, entry, &image);
            add_scaled(simd, segment, weight, &next.v);
        }
        next
    }
}

fn reflect_all(reflections: &[Reflection], strips: &mut [Vec<StripRow>]) {
    strips.par_iter_mut().for_each(|strip| {
        vectorized!(|simd| for reflection in reflections {
            reflect_rows(simd, reflection, &mut strip[reflection.first..][..PANEL_WIDTH]);
        });
    });
}

#[inline(always)]
fn reflect_rows<S: Simd>(simd: S, Reflection { tau, v, .. }: &Reflection, rows: &mut [StripRow]) {
    // Independent sums hide the latency of each multiply-add.
    let (mut sums, mut weights) = ([[0.0; STRIP_WIDTH]; 4], [0.0; STRIP_WIDTH]);
    for index in (0..PANEL_WIDTH).step_by(4) {
        for part in 0..4 {
            add_scaled(simd, &mut sums[part], v[index + part], &rows[index + part]);
        }
    }
    for sum in &sums {
        add_scaled(simd, &mut weights, -tau, sum);
    }
    for (row, &entry) in rows.iter_mut().zip(v) {
        add_scaled(simd, row, entry, &weights);
    }
}
