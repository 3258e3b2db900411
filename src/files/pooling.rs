//! Turning activations with positions (tokens, pixels) into one row per sample or per position.

use std::sync::Arc;

use rayon::prelude::*;
use serde::Deserialize;

use super::bytes::Origin;
use super::tensor::{Tensor, offsets};
use crate::data::Layout;
use crate::{Array, Element, Result, Scratch, Selection, SharedRows};

/// What to do with the axes between the samples and the features.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Pooling {
    /// Each position is a row of its own.
    Positions,
    /// The mean over the positions.
    Mean,
    /// Each feature's largest value.
    Max,
    /// The first position.
    First,
    /// The last position.
    Last,
    /// All positions side by side, in the file's order. Masked ones become zeros.
    Flatten,
}

/// A tensor whose first axis is the samples.
pub(super) struct Positions<'a> {
    tensor: &'a Tensor,
    /// One position, as a matrix of one row.
    row: Layout,
    /// From a sample's start to each of its positions.
    offsets: Vec<usize>,
    feature_axis: usize,
}

impl<'a> Positions<'a> {
    /// A negative `feature_axis` counts from the end.
    pub fn new(tensor: &'a Tensor, element: Element, feature_axis: isize, origin: &Origin) -> Result<Self> {
        let axes = tensor.shape.len();
        let axis = if feature_axis < 0 { axes.saturating_add_signed(feature_axis) } else { feature_axis as usize };
        if !(1..axes).contains(&axis) {
            let shape = &tensor.shape;
            return Err(origin.fault(format!(
                "has shape {shape:?} with the samples on axis 0, so feature_axis cannot be {feature_axis}"
            )));
        }
        let others = |values: &[usize]| [&values[1..axis], &values[axis + 1..]].concat();
        let row = tensor.layout(
            element,
            [1, tensor.shape[axis]],
            [tensor.shape[axis] * element.size(), tensor.strides[axis]],
        );
        Ok(Self { tensor, row, offsets: offsets(&others(&tensor.shape), &others(&tensor.strides)), feature_axis: axis })
    }

    /// Samples times positions, which is how many entries a mask has.
    pub fn count(&self) -> usize {
        self.tensor.shape[0] * self.offsets.len()
    }

    /// `mask` is true for the positions that count.
    pub fn pool(&self, pooling: Pooling, mask: Option<&[bool]>, origin: &Origin) -> Result<SharedRows<'static>> {
        let (samples, positions, width) = (self.tensor.shape[0], self.offsets.len(), self.row.shape[1]);
        let is_kept = |sample: usize, position: usize| mask.is_none_or(|mask| mask[sample * positions + position]);
        let shape = match pooling {
            Pooling::Positions => [self.count(), width],
            Pooling::Flatten => [samples, positions * width],
            _ => [samples, width],
        };
        let step = self.tensor.strides[0] / positions;
        let is_even = self
            .offsets
            .iter()
            .chain([&self.tensor.strides[0]])
            .enumerate()
            .all(|(position, &offset)| offset == position * step);
        let array = if pooling == Pooling::Positions && is_even {
            Array::strided(
                &origin.name,
                self.tensor.storage.clone(),
                Layout { shape, strides: [step, self.row.strides[1]], ..self.row },
            )
        } else {
            let element = if self.row.element == Element::F64 { Element::F64 } else { Element::F32 };
            origin.matrix(element, shape, |target| {
                let sample_bytes = target.len() / samples;
                target.par_chunks_mut(sample_bytes).enumerate().try_for_each(|(sample, target)| {
                    let kept: Vec<usize> = (0..positions).filter(|&position| is_kept(sample, position)).collect();
                    let values = self.pool_sample(sample, &kept, pooling, origin)?;
                    match element {
                        Element::F64 => target.copy_from_slice(bytemuck::cast_slice(&values)),
                        _ => bytemuck::cast_slice_mut::<u8, f32>(target)
                            .iter_mut()
                            .zip(values)
                            .for_each(|(to, from)| *to = from as f32),
                    }
                    Ok(())
                })
            })?
        };
        Ok(match mask {
            Some(mask) if pooling == Pooling::Positions => Arc::new(Selection::new(Arc::new(array), |&row| mask[row])),
            _ => Arc::new(array),
        })
    }

    fn pool_sample(&self, sample: usize, kept: &[usize], pooling: Pooling, origin: &Origin) -> Result<Vec<f64>> {
        let (width, start) = (self.row.shape[1], self.row.offset + sample * self.tensor.strides[0]);
        let (kept, mut pooled) = match pooling {
            Pooling::Positions | Pooling::Flatten => (kept, vec![0.0; self.offsets.len() * width]),
            _ if kept.is_empty() => {
                return Err(origin.fault(format!("the mask leaves sample {sample} (counting from 0) no position")));
            }
            Pooling::First => (&kept[..1], vec![0.0; width]),
            Pooling::Last => (&kept[kept.len() - 1..], vec![0.0; width]),
            Pooling::Mean => (kept, vec![0.0; width]),
            Pooling::Max => (kept, vec![f64::NEG_INFINITY; width]),
        };
        let inner: usize = self.tensor.shape[self.feature_axis + 1..].iter().product();
        let (mut row, mut scratch, weight) = (vec![0.0; width], Scratch::default(), 1.0 / kept.len() as f64);
        for &position in kept {
            let layout = Layout { offset: start + self.offsets[position], ..self.row };
            layout.read(self.tensor.storage.bytes(), 0..1, &mut scratch)?.widen(&mut row);
            match pooling {
                Pooling::Positions => pooled[position * width..][..width].copy_from_slice(&row),
                Pooling::Flatten => {
                    let places =
                        pooled[position / inner * inner * width + position % inner..].iter_mut().step_by(inner);
                    places.zip(&row).for_each(|(to, &from)| *to = from);
                }
                // A NaN must survive, to be reported.
                Pooling::Max => pooled
                    .iter_mut()
                    .zip(&row)
                    .for_each(|(to, &from)| *to = if from > *to || from.is_nan() { from } else { *to }),
                _ => pooled.iter_mut().zip(&row).for_each(|(to, from)| *to += from * weight),
            }
        }
        Ok(pooled)
    }
}
