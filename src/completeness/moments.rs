//! A summary of samples that is enough for every analysis.

use faer::{Col, Mat, MatRef};

use super::Projection;
use crate::backend::host;
use crate::data::{Rows, read_finite};
use crate::{Error, Result};

/// The count, mean and scatter matrix of any number of samples, in float64.
///
/// Build it batch by batch with [`Engine::update`](crate::Engine::update), merge the parts of a data
/// set in any order, and try new concepts on it without reading the samples again.
#[derive(Debug, Clone, PartialEq)]
pub struct Moments {
    name: String,
    count: usize,
    mean: Vec<f64>,
    scatter: Mat<f64>,
}

impl Default for Moments {
    fn default() -> Self {
        Self::from_parts(0, Vec::new(), Mat::new())
    }
}

impl Moments {
    /// The moments of no samples. The first batch sets the width.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn from_parts(count: usize, mean: Vec<f64>, scatter: Mat<f64>) -> Self {
        Self { name: "moments".into(), count, mean, scatter }
    }

    /// The moments of rows that are all the same.
    pub(crate) fn of_constant(rows: &dyn Rows) -> Result<Self> {
        let mean = read_finite(rows, 0..1)?.col_as_slice(0).into();
        Ok(Self::from_parts(rows.count(), mean, Mat::zeros(rows.width(), rows.width())))
    }

    /// Sets what error messages call these moments.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The number of samples.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.mean.len()
    }

    /// The mean sample.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The rows of the scatter matrix: the sum of (x - mean)(x - mean)ᵀ over the samples.
    pub fn scatter(&self) -> impl Iterator<Item = &[f64]> {
        (0..self.width()).map(|row| self.scatter.col_as_slice(row))
    }

    /// Adds the samples that `other` summarises.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.count == 0 {
            *self = other.clone().named(self.name.clone());
        } else if other.count > 0 {
            self.check_width(&other.name, other.width())?;
            let count = self.count.saturating_add(other.count);
            let weight = other.count as f64 / count as f64;
            let step = Col::from_fn(self.width(), |column| other.mean[column] - self.mean[column]);
            faer::zip!(&mut self.scatter, &other.scatter).for_each_with_index(
                |row, column, faer::unzip!(sum, part)| {
                    *sum += part + step[row] * step[column] * (self.count as f64 * weight);
                },
            );
            self.mean.iter_mut().zip(step.iter()).for_each(|(mean, step)| *mean += step * weight);
            self.count = count;
        }
        Ok(())
    }

    pub(crate) fn check_width(&self, input: &str, width: usize) -> Result<()> {
        if self.count == 0 || width == self.width() {
            return Ok(());
        }
        let (input, other, hint) = (input.into(), self.name.clone(), String::new());
        Err(Error::WidthMismatch { input, width, other, other_width: self.width(), hint })
    }

    fn total(&self) -> Result<f64> {
        match host::trace(self.scatter.as_ref()) {
            total if !total.is_finite() => {
                Err(Error::unreadable(&self.name, "the scatter overflows float64; rescale the samples"))
            }
            total if total > 0.0 => Ok(total),
            _ => Err(Error::Constant { input: self.name.clone() }),
        }
    }

    /// The covariance, scaled to trace 1.
    pub(super) fn covariance_shares(&self) -> Result<Mat<f64>> {
        Ok(&self.scatter / self.total()?)
    }

    pub(super) fn project(&self, basis: MatRef<'_, f64>) -> Result<Projection> {
        self.total()?;
        let gram = host::product(basis.transpose(), host::product(self.scatter.as_ref(), basis).as_ref());
        Ok(Projection::new(gram, self.scatter.diagonal().column_vector().iter().copied().collect()))
    }
}
