//! The shift and scale that bring samples near zero and one before any float32 product.

use std::ops::Range;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::{Element, Rows, Values, read_finite, slabs};
use crate::{Error, Result};

/// A sample `x` enters every computation as `(x - shift) * scale - offset`.
///
/// The shift only has to be near the mean, so a few rows give it and no pass is spent on it. The
/// first real pass measures what is left, and that becomes the `offset` of the later ones.
#[derive(Debug, Clone)]
pub(crate) struct AffineTransform {
    pub shift: Vec<f64>,
    /// The shift rounded to float32, which is what samples narrower than float64 get.
    pub narrow_shift: Vec<f32>,
    /// A power of two, so that scaling is exact.
    pub scale: f64,
    /// Whether the mean is so small beside the spread that subtracting it after a product loses under two bits.
    pub has_small_mean: bool,
}

impl AffineTransform {
    pub const SAMPLED_ROWS: usize = 16;

    /// From a few rows spread over the source.
    pub fn estimate(source: &dyn Rows) -> Result<Self> {
        let taken = source.count().min(Self::SAMPLED_ROWS);
        let rows = (0..taken).map(|index| index * source.count() / taken).map(|row| row..row + 1);
        // The full survey tells constant data from a dull sample, and finds the first bad value.
        Self::from_rows(source, rows, taken).or_else(|_| Self::survey(source))
    }

    /// From every row, which also checks that the values are finite and vary.
    pub fn survey(source: &dyn Rows) -> Result<Self> {
        Self::from_rows(source, slabs(source), source.count())
    }

    fn from_rows(source: &dyn Rows, ranges: impl Iterator<Item = Range<usize>>, count: usize) -> Result<Self> {
        let first = read_finite(source, 0..1)?;
        let first = first.col_as_slice(0);
        let (mut shift, mut spread, weight) = (vec![0.0; first.len()], 0.0_f64, 1.0 / count as f64);
        // Half the squared distance of two rows estimates the variance, and the smallest is immune to outliers.
        let mut min_squared_distance = f64::INFINITY;
        for range in ranges {
            let rows = read_finite(source, range.clone())?;
            for row in 0..rows.ncols() {
                let mut squared_distance = 0.0_f64;
                for ((mean, value), origin) in shift.iter_mut().zip(rows.col_as_slice(row)).zip(first) {
                    *mean += (value - origin) * weight;
                    spread = spread.max((value - origin).abs());
                    squared_distance = squared_distance.algebraic_add((value - origin).powi(2));
                }
                if range.start + row > 0 {
                    min_squared_distance = min_squared_distance.min(squared_distance);
                }
            }
            source.release(range);
        }
        if spread == 0.0 {
            return Err(Error::Constant { input: source.name().into() });
        }
        shift.iter_mut().zip(first).for_each(|(mean, origin)| *mean += origin);
        let largest_exponent = if source.element() == Element::F64 { 1020.0 } else { 126.0 };
        let scale = (-spread.log2().round()).clamp(-largest_exponent, largest_exponent).exp2();
        let has_small_mean = shift.iter().map(|mean| mean * mean).sum::<f64>() < 7.5 * min_squared_distance;
        Ok(Self { narrow_shift: shift.iter().map(|&mean| mean as f32).collect(), shift, scale, has_small_mean })
    }

    /// The point that this transform and `offset` move to zero, for samples of this type.
    pub fn origin(&self, element: Element, offset: &[f64]) -> Vec<f64> {
        let applied = |shift: f64| if element == Element::F64 { shift } else { f64::from(shift as f32) };
        self.shift.iter().zip(offset).map(|(&shift, offset)| applied(shift) + offset / self.scale).collect()
    }

    /// Writes one row in this transform. Inlined, so that it is compiled for the caller's vector width.
    #[inline(always)]
    pub fn centre(&self, row: Values<'_>, offset: &[f32], target: &mut [f32]) {
        let scale = self.scale as f32;
        let terms = self.narrow_shift.iter().zip(offset);
        if let Some(row) = row.get::<f32>() {
            for ((to, from), (shift, offset)) in target.iter_mut().zip(row).zip(terms) {
                *to = (from - shift) * scale - offset;
            }
        } else if let Some(row) = row.get::<bf16>() {
            for ((to, from), (shift, offset)) in target.iter_mut().zip(row).zip(terms) {
                *to = (f32::from_bits(u32::from(from.to_bits()) << 16) - shift) * scale - offset;
            }
        } else if let Some(row) = row.get::<f16>() {
            row.convert_to_f32_slice(&mut target[..row.len()]);
            for (value, (shift, offset)) in target.iter_mut().zip(terms) {
                *value = (*value - shift) * scale - offset;
            }
        } else if let Some(row) = row.get::<f64>() {
            for ((to, from), (shift, offset)) in target.iter_mut().zip(row).zip(self.shift.iter().zip(offset)) {
                *to = ((from - shift) * self.scale) as f32 - offset;
            }
        }
    }
}
