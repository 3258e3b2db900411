//! Concept directions from labelled samples. All concepts share each pass over the samples.

mod auc;
mod classifier;
mod descent;

pub use classifier::Classifier;
use faer::Mat;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::completeness::Solver;
use crate::{Concepts, Error, Labels, Result};

/// How a concept's direction is found.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum), value(rename_all = "snake_case"))]
#[serde(rename_all = "snake_case")]
pub enum FitMethod {
    /// The mean of the positive samples less that of the others; for scores, the covariance with them.
    #[default]
    MeanDifference,
    /// Penalised least squares.
    Ridge,
    /// Penalised logistic regression. Scores are split at their median.
    Logistic,
}

/// The settings of a fit. These are the keys of a config's `[fit]` table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FitOptions {
    /// How directions are found.
    pub method: FitMethod,
    /// The L2 penalty of the probes, for samples scaled to a mean column variance of 1.
    pub penalty: f64,
    /// The fraction of each concept's positives and negatives that is held out for its AUC.
    pub holdout: f64,
    /// Seeds the choice of those.
    pub seed: u64,
}

impl Default for FitOptions {
    fn default() -> Self {
        Self { method: FitMethod::default(), penalty: 1.0, holdout: 0.2, seed: 0 }
    }
}

/// Concepts fitted to all their labelled samples, and how well the samples encode each.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Fitted {
    /// The directions.
    pub concepts: Concepts,
    /// One per concept.
    pub probes: Vec<Probe>,
}

/// How well a direction fitted without the held-out samples ranks them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Probe {
    /// How the direction was found.
    pub method: FitMethod,
    /// The area under the ROC curve, where 0.5 is chance. `None` with fewer than two samples on a side.
    pub auc: Option<f64>,
    /// Whether that is above chance, by a one-sided rank test at 5%.
    pub is_encoded: bool,
    /// Labelled samples that have the concept.
    pub positives: usize,
    /// Labelled samples that do not.
    pub negatives: usize,
}

/// One concept's task. Each list has an entry per sample.
struct Task {
    /// What is fitted, or NaN for an unlabelled sample.
    targets: Vec<f32>,
    is_positive: Vec<bool>,
    is_held_out: Vec<bool>,
}

impl Task {
    /// `None` if all labelled samples have the same score. `order` is a random order of the samples.
    fn new(scores: &[f32], order: &[usize], options: &FitOptions) -> Option<Self> {
        let (lowest, highest) = (scores.iter().copied().reduce(f32::min)?, scores.iter().copied().reduce(f32::max)?);
        let is_positive = split_at_median(scores);
        let mut is_held_out = vec![false; scores.len()];
        for side in [false, true] {
            let rows: Vec<usize> =
                order.iter().copied().filter(|&row| !scores[row].is_nan() && is_positive[row] == side).collect();
            let count =
                ((options.holdout * rows.len() as f64).round() as usize).max(1).min(rows.len().saturating_sub(1));
            rows[..count].iter().for_each(|&row| is_held_out[row] = true);
        }
        let target = |(&score, &is_positive): (&f32, &bool)| match options.method {
            FitMethod::Logistic if !score.is_nan() => f32::from(is_positive),
            _ => (score - lowest) / (highest - lowest),
        };
        (lowest < highest).then(|| Self {
            targets: scores.iter().zip(&is_positive).map(target).collect(),
            is_positive,
            is_held_out,
        })
    }

    /// The targets without the held-out samples.
    fn training(&self) -> Vec<f32> {
        self.targets
            .iter()
            .zip(&self.is_held_out)
            .map(|(&target, &is_held_out)| if is_held_out { f32::NAN } else { target })
            .collect()
    }

    fn probe(&self, scores: &[f32], method: FitMethod) -> Probe {
        let held_out =
            (0..scores.len()).filter(|&row| self.is_held_out[row]).map(|row| (scores[row], self.is_positive[row]));
        let (auc, is_encoded) = auc::rank_test(held_out.collect()).unzip();
        let positives = self.is_positive.iter().filter(|&&is_positive| is_positive).count();
        let labelled = self.targets.iter().filter(|target| !target.is_nan()).count();
        Probe { method, auc, is_encoded: is_encoded == Some(true), positives, negatives: labelled - positives }
    }
}

/// Whether each score counts as having the concept. NaN does not.
fn split_at_median(scores: &[f32]) -> Vec<bool> {
    let mut known: Vec<f32> = scores.iter().copied().filter(|score| !score.is_nan()).collect();
    let Some(highest) = known.iter().copied().reduce(f32::max) else { return vec![false; scores.len()] };
    let middle = (known.len() - 1) / 2;
    let median = *known.select_nth_unstable_by(middle, f32::total_cmp).1;
    scores.iter().map(|&score| score > median || score == highest).collect()
}

/// Weights whose sum with the samples is the covariance with `targets`.
fn centred(targets: &[f32]) -> Vec<f32> {
    let known = || targets.iter().filter(|target| !target.is_nan());
    let mean = known().map(|&target| f64::from(target)).sum::<f64>() / known().count() as f64;
    targets.iter().map(|&target| if target.is_nan() { 0.0 } else { (f64::from(target) - mean) as f32 }).collect()
}

fn check(solver: &dyn Solver, labels: &Labels, options: &FitOptions, budget: u64) -> Result<()> {
    /// Targets, scores and gradients, for each sample and concept.
    const BYTES: usize = 32;
    let (source, concepts) = (solver.source(), labels.names().len());
    let [rows, _] = source.shape();
    if !(options.penalty > 0.0 && options.penalty.is_finite()) {
        Err(Error::bad_option("penalty", options.penalty, "above 0"))
    } else if !(options.holdout > 0.0 && options.holdout < 1.0) {
        Err(Error::bad_option("holdout", options.holdout, "above 0 and below 1"))
    } else if labels.count() != rows {
        Err(Error::unreadable(
            &labels.input,
            format!("labels {} samples, but {} has {rows}", labels.count(), source.name()),
        ))
    } else if (BYTES * rows * concepts) as u64 > budget {
        let advice = format!("{} samples would fit", budget / (BYTES * concepts) as u64);
        Err(Error::OverBudget {
            job: "fitting these concepts",
            needed: (BYTES * rows * concepts) as u64,
            budget,
            advice,
        })
    } else {
        Ok(())
    }
}

pub(crate) fn fit(solver: &mut dyn Solver, labels: &Labels, options: &FitOptions, budget: u64) -> Result<Fitted> {
    check(solver, labels, options, budget)?;
    let ([rows, width], count) = (solver.source().shape(), labels.names().len());
    let mut order: Vec<usize> = (0..rows).collect();
    order.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(options.seed));
    let task = |(scores, name): (&Vec<f32>, &String)| {
        let cause =
            || format!("every labelled sample has the same value for {name:?}, so there is nothing to set it against");
        Task::new(scores, &order, options).ok_or_else(|| Error::unreadable(&labels.input, cause()))
    };
    let tasks: Vec<Result<Task>> = labels.scores().par_iter().zip(labels.names()).map(task).collect();
    let tasks = tasks.into_iter().collect::<Result<Vec<_>>>()?;
    let (training, every): (Vec<_>, Vec<_>) = tasks.iter().map(|task| (task.training(), task.targets.clone())).unzip();

    solver.project(Mat::identity(width, 1).as_ref(), crate::completeness::AxesDemand::None)?;
    let is_probe = options.method != FitMethod::MeanDifference;
    let covariance = is_probe.then(|| descent::covariance(solver)).transpose()?.flatten();
    let name = solver.source().name().to_owned();
    let samples = solver
        .centred()
        .ok_or_else(|| Error::unreadable(name, "holds moments, and fitting concepts needs the samples"))?;
    let (scores, directions) = if is_probe {
        let mut descent = descent::Descent::new(samples, covariance, [rows, width, count], options);
        descent.minimize(&training)?;
        let scores = descent.scores();
        descent.minimize(&every)?;
        (scores, descent.directions())
    } else {
        let weights: Vec<Vec<f32>> = training.par_iter().chain(&every).map(|targets| centred(targets)).collect();
        let both = samples.combine(Mat::from_fn(rows, 2 * count, |row, column| weights[column][row]).as_ref())?;
        (samples.scores(both.subcols(0, count))?, both.subcols(count, count).to_owned())
    };
    let probes = tasks
        .par_iter()
        .enumerate()
        .map(|(concept, task)| task.probe(scores.col_as_slice(concept), options.method))
        .collect();
    Ok(Fitted { concepts: Concepts::from_columns(&labels.input, labels.names().into(), directions)?, probes })
}
