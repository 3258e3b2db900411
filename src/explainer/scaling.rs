//! Bringing each column to mean 0 and variance 1.

use std::ops::Range;

use faer::Mat;

use crate::backend::{Layers, Standardization};
use crate::data::{AffineTransform, deviations, read_finite};
use crate::{Error, Result, Rows};

/// Past this, squares of the scaled values could overflow float32 inside a network.
const FARTHEST: f32 = 1e12;

/// A value enters a network as `(value - shift) * factor`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Scaling {
    pub shift: Vec<f64>,
    /// 0 for a constant column, about which training can learn nothing.
    pub factor: Vec<f64>,
}

impl Scaling {
    pub fn none(width: usize) -> Self {
        Self { shift: vec![0.0; width], factor: vec![1.0; width] }
    }

    pub(super) fn standardizing(rows: &dyn Rows) -> Result<Self> {
        let frame = AffineTransform::survey(rows)?;
        let factor = |deviation: f64| if deviation > 0.0 { frame.scale / deviation } else { 0.0 };
        let factor = deviations(rows, &frame)?.into_iter().map(factor).collect();
        Ok(Self { shift: frame.shift, factor })
    }

    /// The given rows, scaled, on the device. Those that are there already come to the host only to have a fault named.
    pub(super) fn upload_scaled<B: Layers>(
        &self,
        backend: &B,
        source: &dyn Rows,
        rows: Range<usize>,
    ) -> Result<B::Matrix> {
        let terms = Standardization { shift: &self.shift, factor: &self.factor, limit: FARTHEST };
        match backend.standardize(source, rows.clone(), terms)? {
            Some(scaled) => Ok(scaled),
            None => Ok(backend.upload_f32(self.apply(source, rows)?.transpose())),
        }
    }

    /// The given rows, scaled, as columns.
    pub(super) fn apply(&self, source: &dyn Rows, rows: Range<usize>) -> Result<Mat<f32>> {
        let (values, mut scaled) = (read_finite(source, rows.clone())?, Mat::zeros(self.shift.len(), rows.len()));
        for (index, row) in rows.enumerate() {
            let (target, values) = (scaled.col_as_slice_mut(index), values.col_as_slice(index));
            for ((to, value), (shift, factor)) in target.iter_mut().zip(values).zip(self.shift.iter().zip(&self.factor))
            {
                *to = ((value - shift) * factor) as f32;
            }
            if let Some(column) = target.iter().position(|value| value.abs() > FARTHEST) {
                let (input, row) = source.locate(row);
                let cause = format!(
                    "row {row}, column {column} is {:e} (counting from 0), far outside what the explainer can read",
                    values[column]
                );
                return Err(Error::unreadable(input, cause));
            }
        }
        Ok(scaled)
    }
}
