//! How well an explainer follows its controller, and how far its reasons can be trusted.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde::Serialize;

use super::outputs::Kind;
use super::{Examples, Explainer, Question, Reading, levels, read};
use crate::backend::Layers;
use crate::data::{Selection, read_finite};
use crate::{Array, Result, Rows};

/// The noise that stability is measured under, in standard deviations of each column.
const NOISE: f64 = 0.05;
const MOST_NOISY_STATES: usize = 1000;
/// A weight under this share of its output's largest counts as zero.
const NEGLIGIBLE: f64 = 0.01;

/// An explainer's marks on some states.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The share of the states in which it takes the controller's action. For continuous outputs, their mean R².
    pub fidelity: f64,
    /// What always taking the most common action would score. `None` for continuous outputs.
    pub majority_rate: Option<f64>,
    /// The fidelity with each concept at its most likely level. The rest travels past the levels.
    pub hard_fidelity: f64,
    /// The share of the levels that it gets right, given concept scores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level_accuracy: Option<f64>,
    /// The same for each concept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concept_level_accuracy: Option<Vec<f64>>,
    /// The share of the output weights that are under 1% of their output's largest.
    pub sparsity: f64,
    /// The share of a state's top three concepts that stay so under noise of 5% of each column's deviation.
    pub stability: f64,
    /// The number of states.
    pub states: usize,
    /// The fidelity for each action or continuous output.
    pub recall: Vec<Recall>,
    /// The concepts, in the order of their accuracies.
    pub concept_names: Vec<String>,
}

/// The fidelity for one action or continuous output.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Recall {
    /// Its name.
    pub action: String,
    /// The states in which the controller takes it.
    pub states: usize,
    /// The share of those in which the explainer does too, or the output's R². `None` if it never shows or varies.
    pub recall: Option<f64>,
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0_f64), |(sum, count), value| (sum + value, count + 1.0));
    sum / count.max(1.0)
}

pub(crate) fn evaluate<B: Layers>(backend: &B, explainer: &Explainer, examples: Examples<'_>) -> Result<Evaluation> {
    let head = &explainer.head;
    examples.check(head.concepts.len())?;
    let truth = examples.outputs.aligned(&head.outputs, head.is_continuous)?;
    let reading = read(backend, explainer, examples.embeddings)?;
    let ((fidelity, recall), states) = (agreement(&reading, &truth), reading.count());

    let mut concept_level_accuracy = None;
    if let Some((scores, edges)) = examples.scores.zip(explainer.edges.as_ref()) {
        let scores = read_finite(scores, 0..states)?;
        let is_right =
            |state, concept| reading.level(state, concept) == levels::level(edges, concept, scores[(concept, state)]);
        let accuracy = |concept| mean((0..states).map(|state| is_right(state, concept).into()));
        concept_level_accuracy = Some((0..head.concepts.len()).map(accuracy).collect::<Vec<_>>());
    }
    let negligible = head.weight.col_iter().flat_map(|column| {
        let floor = NEGLIGIBLE * column.norm_max();
        column.iter().map(move |weight| f64::from(weight.abs() <= floor))
    });
    let most_common = recall.iter().map(|recall| recall.states).max().filter(|_| !head.is_continuous);
    Ok(Evaluation {
        fidelity,
        majority_rate: most_common.map(|count| count as f64 / states as f64),
        hard_fidelity: agreement(&reading.hardened(), &truth).0,
        level_accuracy: concept_level_accuracy.as_ref().map(|each| mean(each.iter().copied())),
        concept_level_accuracy,
        sparsity: mean(negligible),
        stability: stability(backend, explainer, examples.embeddings, &reading)?,
        states,
        recall,
        concept_names: head.concepts.clone(),
    })
}

/// The fidelity, and its parts.
fn agreement(reading: &Reading, truth: &Kind) -> (f64, Vec<Recall>) {
    let names = &reading.head.outputs;
    match truth {
        Kind::Actions(actions) => {
            let (found, mut counts) = (reading.actions(), vec![(0, 0); names.len()]);
            for (&action, &found) in actions.iter().zip(&found) {
                counts[action] = (counts[action].0 + 1, counts[action].1 + usize::from(action == found));
            }
            let recall = |(name, &(states, right)): (&String, &(usize, usize))| Recall {
                action: name.clone(),
                states,
                recall: (states > 0).then(|| right as f64 / states as f64),
            };
            let right: usize = counts.iter().map(|count| count.1).sum();
            (right as f64 / actions.len() as f64, names.iter().zip(&counts).map(recall).collect())
        }
        Kind::Values(values) => {
            let found = reading.outputs();
            let recall = |(output, name): (usize, &String)| {
                let (truth, found) = (values.row(output), found[output..].iter().step_by(names.len()));
                let centre = mean(truth.iter().copied());
                let error = mean(truth.iter().zip(found).map(|(truth, found)| (truth - found).powi(2)));
                let variance = mean(truth.iter().map(|truth| (truth - centre).powi(2)));
                let varies = truth.iter().any(|&value| value != truth[0]);
                Recall { action: name.clone(), states: values.ncols(), recall: varies.then(|| 1.0 - error / variance) }
            };
            let recall: Vec<_> = names.iter().enumerate().map(recall).collect();
            (mean(recall.iter().filter_map(|recall| recall.recall)), recall)
        }
    }
}

fn stability<B: Layers>(backend: &B, explainer: &Explainer, embeddings: &dyn Rows, reading: &Reading) -> Result<f64> {
    let states: Vec<usize> = (0..reading.count()).step_by(reading.count().div_ceil(MOST_NOISY_STATES)).collect();
    let clean = read_finite(&Selection::of(embeddings, states.clone()), 0..states.len())?;
    let deviation = |column: faer::RowRef<'_, f64>| {
        let centre = mean(column.iter().copied());
        mean(column.iter().map(|value| (value - centre).powi(2))).sqrt()
    };
    let (deviations, mut random): (Vec<f64>, _) =
        (clean.row_iter().map(deviation).collect(), Xoshiro256PlusPlus::seed_from_u64(0));
    let values = clean.col_iter().flat_map(|state| state.iter().zip(&deviations));
    let noisy = values.map(|(value, deviation)| value + NOISE * deviation * random.sample::<f64, _>(StandardNormal));
    let noisy = Array::from_vec(noisy.collect(), clean.nrows())?.named(embeddings.name());

    let before = reading.contributions(&Question { states: states.clone(), ..Question::default() })?;
    let after = read(backend, explainer, &noisy)?.contributions(&Question::default())?;
    Ok(mean((0..states.len()).flat_map(|state| {
        let after = after.leading(state, 3);
        before.leading(state, 3).into_iter().map(move |(concept, _)| after.iter().any(|kept| kept.0 == concept).into())
    })))
}
