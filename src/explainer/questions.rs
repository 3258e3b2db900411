//! Why this action, why not that one, and what sets two states apart.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::reading::largest;
use super::{Head, Reading};
use crate::{Error, Result};

/// What to explain. By default, the action that the explainer takes most often over all the states.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Question {
    /// The rows to explain, or none for all.
    pub states: Vec<usize>,
    /// Rows to set against those. The answer is then how the output differs.
    pub against: Vec<usize>,
    /// The action or continuous output to explain.
    pub action: Option<String>,
    /// Another action. The answer is then by how much the first leads it.
    pub instead_of: Option<String>,
}

/// The answer to a [`Question`], as a mean over its states. The contributions and the bias add up to `output`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// What was asked, with the action filled in.
    #[serde(flatten)]
    pub question: Question,
    /// The number of states explained.
    pub count: usize,
    /// Whether the output is a value, rather than a logit.
    pub is_continuous: bool,
    /// The output, or the difference that was asked for.
    pub output: f64,
    /// The part of it that no concept accounts for.
    pub bias: f64,
    /// Every concept, the largest contribution by size first.
    pub contributions: Vec<Contribution>,
}

/// What one concept adds to an output.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Contribution {
    /// The concept.
    pub concept: String,
    /// The sum over its levels.
    pub total: f64,
    /// Weight × probability at each of the [`LEVELS`](super::LEVELS).
    pub levels: [f64; 3],
    /// The probability of each level, less that in the states that are set against these.
    pub probabilities: [f64; 3],
}

/// The answer to a [`Question`] for each of its states. Without an action, each gets its own.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Contributions {
    /// The position of the output that is explained.
    pub actions: Vec<usize>,
    /// The part of it that no concept accounts for.
    pub bias: Vec<f64>,
    /// Weight × probability, laid out state × level × concept.
    pub values: Vec<f32>,
}

/// A question with its names and rows checked.
struct Asked<'a> {
    head: &'a Head,
    states: Vec<usize>,
    action: Option<usize>,
    rival: Option<usize>,
    /// The mean probabilities of the states that are set against those.
    against: Option<Vec<f64>>,
}

impl Asked<'_> {
    fn weights(&self, action: usize) -> Vec<f64> {
        let weight =
            |row| self.head.weight[(row, action)] - self.rival.map_or(0.0, |rival| self.head.weight[(row, rival)]);
        (0..self.head.weight.nrows()).map(weight).collect()
    }

    /// Between states, the bias cancels.
    fn bias(&self, action: usize) -> f64 {
        let bias = &self.head.bias;
        if self.against.is_some() { 0.0 } else { bias[action] - self.rival.map_or(0.0, |rival| bias[rival]) }
    }

    fn origin(&self) -> Vec<f64> {
        self.against.clone().unwrap_or_else(|| vec![0.0; self.head.weight.nrows()])
    }
}

impl Reading {
    /// Answers a question about one state, or about the mean of several.
    pub fn explain(&self, question: &Question) -> Result<Explanation> {
        let (asked, head) = (self.ask(question)?, &self.head);
        let mut votes = vec![0_usize; head.outputs.len()];
        self.chosen(&asked)?.into_iter().for_each(|action| votes[action] += 1);
        let action = largest(&votes);
        if asked.rival == Some(action) {
            let expected = "another than the action that is explained, which by default is the one taken";
            return Err(Error::bad_option("instead_of", format!("{:?}", head.outputs[action]), expected));
        }
        let (weights, mean, origin) = (asked.weights(action), self.mean(asked.states.iter().copied()), asked.origin());
        let contribution = |(concept, name): (usize, &String)| {
            let rows = [0, 1, 2].map(|level| level * head.concepts.len() + concept);
            let levels = rows.map(|row| weights[row] * (mean[row] - origin[row]));
            let probabilities = rows.map(|row| mean[row] - origin[row]);
            Contribution { concept: name.clone(), total: levels.iter().sum(), levels, probabilities }
        };
        let mut contributions: Vec<_> = head.concepts.iter().enumerate().map(contribution).collect();
        contributions.sort_by(|a, b| b.total.abs().total_cmp(&a.total.abs()));
        Ok(Explanation {
            question: Question { action: Some(head.outputs[action].clone()), ..question.clone() },
            count: asked.states.len(),
            is_continuous: head.is_continuous,
            output: contributions.iter().map(|part| part.total).sum::<f64>() + asked.bias(action),
            bias: asked.bias(action),
            contributions,
        })
    }

    /// Answers a question for each of its states.
    pub fn contributions(&self, question: &Question) -> Result<Contributions> {
        let asked = self.ask(question)?;
        let (actions, origin, width) = (self.chosen(&asked)?, asked.origin(), self.head.weight.nrows());
        let weights: Vec<_> = (0..self.head.outputs.len()).map(|action| asked.weights(action)).collect();
        let mut values = vec![0.0; actions.len() * width];
        values.par_chunks_mut(width).zip(&asked.states).zip(&actions).with_min_len(1024).for_each(
            |((values, &state), &action)| {
                for ((value, weight), (&probability, origin)) in
                    values.iter_mut().zip(&weights[action]).zip(self.state(state).iter().zip(&origin))
                {
                    *value = (weight * (f64::from(probability) - origin)) as f32;
                }
            },
        );
        Ok(Contributions { bias: actions.iter().map(|&action| asked.bias(action)).collect(), actions, values })
    }

    fn ask(&self, question: &Question) -> Result<Asked<'_>> {
        self.check_rows("states", &question.states)?;
        self.check_rows("against", &question.against)?;
        let output = |key, name: &Option<String>| name.as_ref().map(|name| self.head.output(key, name)).transpose();
        // Continuous outputs do not compete, so the first stands for them.
        let action = output("action", &question.action)?.or(self.head.is_continuous.then_some(0));
        Ok(Asked {
            head: &self.head,
            states: if question.states.is_empty() { (0..self.count()).collect() } else { question.states.clone() },
            action,
            rival: output("instead_of", &question.instead_of)?,
            against: (!question.against.is_empty()).then(|| self.mean(question.against.iter().copied())),
        })
    }

    /// The action to explain in each state.
    fn chosen(&self, asked: &Asked<'_>) -> Result<Vec<usize>> {
        Ok(match asked.action {
            Some(action) => vec![action; asked.states.len()],
            None if asked.states.iter().copied().eq(0..self.count()) => self.actions(),
            None => self.select(&asked.states)?.actions(),
        })
    }
}

impl Contributions {
    /// The concepts that contribute most by size in the state at this position, with their totals.
    pub fn leading(&self, position: usize, count: usize) -> Vec<(usize, f64)> {
        let concepts = self.values.len() / self.actions.len() / 3;
        let values = &self.values[position * 3 * concepts..][..3 * concepts];
        let total =
            |concept: usize| values[concept..].iter().step_by(concepts).map(|&value| f64::from(value)).sum::<f64>();
        let mut totals: Vec<_> = (0..concepts).map(|concept| (concept, total(concept))).collect();
        totals.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        totals.truncate(count);
        totals
    }
}
