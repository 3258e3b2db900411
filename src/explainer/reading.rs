//! States as the explainer sees them.

use std::ops::Range;

use faer::{Mat, MatMut};
use rayon::prelude::*;
use serde::Serialize;

use super::network::Link;
use super::{Explainer, Head};
use crate::backend::{Layers, host};
use crate::data::{check_widths, chunk_ranges};
use crate::{Error, Result, Rows};

/// States whose outputs are worked out together.
const BLOCK: usize = 512;

/// The probability of each level of each concept, for some states.
#[derive(Debug, Clone)]
pub struct Reading {
    pub(super) input: String,
    pub(super) head: Head,
    pub(super) probabilities: Vec<f32>,
}

/// How often a data set shows a concept.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Exercise {
    /// The concept.
    pub concept: String,
    /// The expected share of the states in which it is dominant.
    pub dominant: f64,
    /// That share in training.
    pub in_training: f64,
    /// Whether it is under a quarter of the share in training, or under 1%.
    pub is_gap: bool,
}

pub(crate) fn read<B: Layers>(backend: &B, explainer: &Explainer, embeddings: &dyn Rows) -> Result<Reading> {
    let (states, concepts) = (embeddings.count(), explainer.concepts().len());
    check_widths(embeddings.name(), [states, embeddings.width()], "the explainer's input", [0, explainer.width()])?;
    if states == 0 {
        return Err(Error::Empty { input: embeddings.name().into() });
    }
    let widest = explainer.mapping.0.iter().map(|part| part.nrows()).max().unwrap_or(1);
    let step = backend.batch_rows().min(backend.get_max_rows(widest).min((1 << 23) / widest)).max(1);
    let (network, stage) = (explainer.mapping.upload(backend), backend.reporter().stage("reading states", states));
    let mut probabilities = vec![0.0; states * 3 * concepts];
    let read_batch = |(batch, target): (usize, &mut [f32])| {
        let rows = batch * step..states.min((batch + 1) * step);
        let inputs = explainer.scaling.upload_scaled(backend, embeddings, rows.clone())?;
        let found = backend.download_f32(network.predict(backend, &inputs, Link::Softmax(concepts)))?;
        MatMut::from_row_major_slice_mut(target, rows.len(), 3 * concepts).copy_from(found);
        embeddings.release(rows.clone());
        stage.advance(rows.len())
    };
    let batches = probabilities.par_chunks_mut(step * 3 * concepts).enumerate();
    batches.map(read_batch).find_first(Result::is_err).unwrap_or(Ok(()))?;
    Ok(Reading { input: embeddings.name().into(), head: explainer.head.clone(), probabilities })
}

/// The position of the first largest value.
pub(crate) fn largest<T: PartialOrd>(values: &[T]) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

impl Reading {
    /// The number of states.
    pub fn count(&self) -> usize {
        self.probabilities.len() / self.head.weight.nrows()
    }

    /// The probabilities, laid out state × level × concept.
    pub fn probabilities(&self) -> &[f32] {
        &self.probabilities
    }

    /// The explainer's outputs, laid out state × output. For actions they are logits.
    pub fn outputs(&self) -> Vec<f64> {
        self.map_outputs(|outputs, all| all.extend(outputs))
    }

    /// For each state, the position of its largest output in [`Explainer::outputs`].
    pub fn actions(&self) -> Vec<usize> {
        self.map_outputs(|outputs, all| all.push(largest(outputs)))
    }

    /// How often these states show each concept, the least exercised first.
    pub fn exercise(&self) -> Vec<Exercise> {
        let means = self.mean(0..self.count());
        let exercise = |((concept, &dominant), &in_training): ((&String, &f64), &f64)| Exercise {
            concept: concept.clone(),
            dominant,
            in_training,
            is_gap: dominant < (in_training / 4.0).max(0.01),
        };
        let Head { concepts, usual, .. } = &self.head;
        let mut all: Vec<_> = concepts.iter().zip(&means[2 * concepts.len()..]).zip(usual).map(exercise).collect();
        all.sort_by(|a, b| (a.dominant / a.in_training).total_cmp(&(b.dominant / b.in_training)));
        all
    }

    /// These rows alone.
    pub(crate) fn select(&self, states: &[usize]) -> Result<Self> {
        self.check_rows("states", states)?;
        let probabilities = states.iter().flat_map(|&state| self.state(state)).copied().collect();
        Ok(Self { input: self.input.clone(), head: self.head.clone(), probabilities })
    }

    pub(super) fn check_rows(&self, key: &'static str, rows: &[usize]) -> Result<()> {
        let expected = || format!("below {}, the number of rows in {}", self.count(), self.input);
        rows.iter().find(|&&row| row >= self.count()).map_or(Ok(()), |row| Err(Error::bad_option(key, row, expected())))
    }

    pub(super) fn state(&self, state: usize) -> &[f32] {
        &self.probabilities[state * self.head.weight.nrows()..][..self.head.weight.nrows()]
    }

    /// The mean probabilities of these states.
    pub(super) fn mean(&self, states: impl ExactSizeIterator<Item = usize>) -> Vec<f64> {
        let (mut sums, count) = (vec![0.0; self.head.weight.nrows()], states.len() as f64);
        for state in states {
            sums.iter_mut().zip(self.state(state)).for_each(|(sum, &probability)| *sum += f64::from(probability));
        }
        sums.into_iter().map(|sum| sum / count).collect()
    }

    /// The most likely level of a concept in a state.
    pub(super) fn level(&self, state: usize, concept: usize) -> usize {
        largest(&[0, 1, 2].map(|level| self.state(state)[level * self.head.concepts.len() + concept]))
    }

    /// These states with each concept certain of its most likely level.
    pub(super) fn hardened(&self) -> Self {
        let concepts = self.head.concepts.len();
        let mut probabilities = vec![0.0; self.probabilities.len()];
        for (state, row) in probabilities.chunks_mut(3 * concepts).enumerate() {
            (0..concepts).for_each(|concept| row[self.level(state, concept) * concepts + concept] = 1.0);
        }
        Self { input: self.input.clone(), head: self.head.clone(), probabilities }
    }

    /// Lets `keep` add to a list what it wants of each state's outputs.
    fn map_outputs<T: Send + Clone>(&self, keep: impl Fn(&[f64], &mut Vec<T>) + Sync) -> Vec<T> {
        let Head { weight, bias, .. } = &self.head;
        let block = |states: Range<usize>| {
            let mut probabilities = Mat::zeros(weight.nrows(), states.len());
            for (index, state) in states.clone().enumerate() {
                crate::Values::from(self.state(state)).widen(probabilities.col_as_slice_mut(index));
            }
            let (mut outputs, mut kept) = (host::product(weight.transpose(), probabilities.as_ref()), Vec::new());
            for index in 0..states.len() {
                outputs.col_as_slice_mut(index).iter_mut().zip(bias).for_each(|(output, bias)| *output += bias);
                keep(outputs.col_as_slice(index), &mut kept);
            }
            kept
        };
        chunk_ranges(0..self.count(), BLOCK).collect::<Vec<_>>().into_par_iter().map(block).collect::<Vec<_>>().concat()
    }
}
