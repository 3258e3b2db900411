//! Named concept directions.

use faer::{Mat, MatRef};

use super::{Rows, read_finite};
use crate::{Error, Result};

/// Directions under this length do not count towards the rank, however precise the file's type is.
const RANK_TOLERANCE: f64 = 1e-4;

/// A set of concepts: one direction in the representation space for each name.
#[derive(Debug, Clone)]
pub struct Concepts {
    input: String,
    names: Vec<String>,
    /// One unit column per concept.
    directions: Mat<f64>,
    tolerance: f64,
}

impl Concepts {
    /// The most concepts that can be analysed together.
    pub const MAX: usize = 4096;
    /// The most that a pool of candidates may hold.
    pub const MAX_CANDIDATES: usize = 100_000;

    /// One concept per row, named `concept 0`, `concept 1` and so on.
    pub fn new(vectors: &dyn Rows) -> Result<Self> {
        Self::check_size(vectors)?;
        Self::named(vectors, (0..vectors.count()).map(|row| format!("concept {row}")))
    }

    /// One concept per row, with a name for each.
    pub fn named(vectors: &dyn Rows, names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        Self::check_size(vectors)?;
        let input = vectors.name().to_owned();
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        if names.len() != vectors.count() {
            return Err(Error::NameCount { input, concepts: vectors.count(), names: names.len() });
        }
        let tolerance = vectors.element().epsilon().max(RANK_TOLERANCE);
        Self { input, names, directions: read_finite(vectors, 0..vectors.count())?, tolerance }.normalized()
    }

    /// One concept per column, at full precision.
    pub(crate) fn from_columns(input: &str, names: Vec<String>, directions: Mat<f64>) -> Result<Self> {
        Self { input: input.into(), names, directions, tolerance: RANK_TOLERANCE }.normalized()
    }

    fn normalized(mut self) -> Result<Self> {
        for (row, mut direction) in self.directions.col_iter_mut().enumerate() {
            let length = direction.norm_l2();
            if length == 0.0 {
                return Err(Error::ZeroConcept { input: self.input, row, name: self.names[row].clone() });
            }
            direction /= length;
        }
        Ok(self)
    }

    /// The same concepts with other directions, one per column.
    pub(crate) fn redirected(&self, directions: Mat<f64>) -> Result<Self> {
        Self { input: self.input.clone(), names: self.names.clone(), directions, ..*self }.normalized()
    }

    /// Each concept's direction, of length 1.
    pub fn vectors(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        (0..self.names.len()).map(|concept| self.directions.col_as_slice(concept))
    }

    /// The names, in input order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The dimension of the space that the concepts lie in.
    pub fn width(&self) -> usize {
        self.directions.nrows()
    }

    pub(crate) fn directions(&self) -> MatRef<'_, f64> {
        self.directions.as_ref()
    }

    pub(crate) fn tolerance(&self) -> f64 {
        self.tolerance
    }

    fn check_size(vectors: &dyn Rows) -> Result<()> {
        if vectors.count() == 0 || vectors.width() == 0 {
            return Err(Error::Empty { input: vectors.name().into() });
        }
        let advice = format!("{} should hold one concept per row", vectors.name());
        Error::check_limit("the number of vectors", vectors.count(), Self::MAX_CANDIDATES, &advice)
    }

    pub(crate) fn check_fit(&self, samples: &str, shape: [usize; 2]) -> Result<()> {
        check_widths(&self.input, [self.names.len(), self.width()], samples, shape)
    }
}

/// Checks that two matrices are equally wide, and says so if transposing one would make them so.
pub(crate) fn check_widths(input: &str, shape: [usize; 2], other: &str, other_shape: [usize; 2]) -> Result<()> {
    if shape[1] == other_shape[1] {
        return Ok(());
    }
    let transposable = [(input, shape[0] == other_shape[1]), (other, other_shape[0] == shape[1])];
    let hint = match transposable.iter().find(|(_, fits)| *fits) {
        Some((name, _)) => format!("; the transpose of {name} would fit, so save it with one vector per row"),
        None => String::new(),
    };
    let (input, other) = (input.into(), other.into());
    Err(Error::WidthMismatch { input, width: shape[1], other, other_width: other_shape[1], hint })
}
