//! Leaving out columns, and scaling the rest to equal variance.

use std::ops::{Deref, Range};

use faer::Mat;

use super::{AffineTransform, Concepts, Element, Rows, Scratch, Values, read_finite, slabs};
use crate::{Error, Result};

/// A change of the representation space, to be applied to samples and concepts alike.
#[derive(Debug, Clone)]
pub struct ColumnMap {
    input: String,
    shape: [usize; 2],
    kept: Vec<Kept>,
}

#[derive(Debug, Clone, Copy)]
struct Kept {
    column: usize,
    mean: f64,
    factor: f64,
}

impl ColumnMap {
    /// Drops the `excluded` columns of `samples`. With `standardize`, the others get variance 1, and
    /// those that are constant are dropped too.
    pub fn new(samples: &dyn Rows, excluded: &[usize], standardize: bool) -> Result<Self> {
        let (input, width) = (samples.name().to_owned(), samples.width());
        if let Some(column) = excluded.iter().find(|&&column| column >= width) {
            return Err(Error::bad_option("exclude_columns", column, format!("below {width}, the width of {input}")));
        } else if samples.count() < 2 {
            return Err(Error::TooFewRows { input, rows: samples.count() });
        }
        let frame = AffineTransform::survey(samples)?;
        let deviations = if standardize { deviations(samples, &frame)? } else { vec![1.0; width] };
        let columns = (0..width).filter(|column| !excluded.contains(column) && deviations[*column] > 0.0);
        let kept = columns
            .map(|column| Kept { column, mean: frame.shift[column], factor: frame.scale / deviations[column] })
            .collect();
        Ok(Self { input, shape: [samples.count(), width], kept })
    }

    /// Samples in the new space.
    pub fn samples<S: Deref<Target: Rows>>(&self, source: S) -> Result<Mapped<S>> {
        super::concepts::check_widths(source.name(), [source.count(), source.width()], &self.input, self.shape)?;
        Ok(Mapped { source, kept: self.kept.clone() })
    }

    /// Concepts in the new space. They are differences between samples, so they scale as samples do.
    pub fn concepts(&self, concepts: &Concepts) -> Result<Concepts> {
        concepts.check_fit(&self.input, self.shape)?;
        let entry =
            |row: usize, concept| concepts.directions()[(self.kept[row].column, concept)] * self.kept[row].factor;
        concepts.redirected(Mat::from_fn(self.kept.len(), concepts.names().len(), entry))
    }

    /// A direction of the new space in the old one, with length 1 and zeros for dropped columns.
    pub fn restore(&self, direction: &[f64]) -> Vec<f64> {
        let mut restored = faer::Col::<f64>::zeros(self.shape[1]);
        self.kept.iter().zip(direction).for_each(|(kept, value)| restored[kept.column] = value / kept.factor);
        let length = restored.norm_l2();
        restored.iter().map(|value| value / length).collect()
    }

    /// The old position of a column of the new space.
    pub fn original(&self, column: usize) -> usize {
        self.kept[column].column
    }
}

/// Each column's standard deviation in a frame that surveyed these samples.
pub(crate) fn deviations(samples: &dyn Rows, frame: &AffineTransform) -> Result<Vec<f64>> {
    let mut squares = vec![0.0; samples.width()];
    for rows in slabs(samples) {
        let slab = read_finite(samples, rows.clone())?;
        for sample in 0..slab.ncols() {
            for ((square, value), mean) in squares.iter_mut().zip(slab.col_as_slice(sample)).zip(&frame.shift) {
                *square += ((value - mean) * frame.scale).powi(2);
            }
        }
        samples.release(rows);
    }
    Ok(squares.into_iter().map(|square| (square / samples.count() as f64).sqrt()).collect())
}

/// Samples seen through a [`ColumnMap`].
pub struct Mapped<S> {
    source: S,
    kept: Vec<Kept>,
}

impl<S: Deref<Target: Rows> + Sync> Rows for Mapped<S> {
    fn name(&self) -> &str {
        self.source.name()
    }

    fn count(&self) -> usize {
        self.source.count()
    }

    fn width(&self) -> usize {
        self.kept.len()
    }

    fn is_volatile(&self) -> bool {
        self.source.is_volatile()
    }

    fn element(&self) -> Element {
        Element::F32
    }

    fn read<'a>(&'a self, rows: Range<usize>, scratch: &'a mut Scratch) -> Result<Values<'a>> {
        let (target, mut inner) = (scratch.floats::<f32>(rows.len() * self.width()), Scratch::default());
        let (values, mut row) = (self.source.read(rows, &mut inner)?, vec![0.0; self.source.width()]);
        for (index, target) in target.chunks_mut(self.width()).enumerate() {
            values.slice(index * row.len()..(index + 1) * row.len()).widen(&mut row);
            target
                .iter_mut()
                .zip(&self.kept)
                .for_each(|(to, kept)| *to = ((row[kept.column] - kept.mean) * kept.factor) as f32);
        }
        Ok((&*target).into())
    }

    fn locate(&self, row: usize) -> (&str, usize) {
        self.source.locate(row)
    }

    fn release(&self, rows: Range<usize>) {
        self.source.release(rows);
    }
}
