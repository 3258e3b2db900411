//! What is known about each sample, for fitting concepts.

use std::collections::HashSet;

use super::{Concepts, Rows};
use crate::{Error, Result};

/// A score for each sample and concept. A sample may be unlabelled for any concept.
#[derive(Debug, Clone)]
pub struct Labels {
    pub(crate) input: String,
    names: Vec<String>,
    /// One list per concept, with NaN for unlabelled samples.
    scores: Vec<Vec<f32>>,
}

impl Labels {
    /// One class per sample. Each class becomes a concept, set against the rest, in order of first
    /// appearance or, if all are numbers, of value. An empty class leaves its sample unlabelled.
    pub fn from_classes(input: &str, classes: &[impl AsRef<str>]) -> Result<Self> {
        let names = distinct_classes(classes);
        Error::check_limit(
            "the number of classes",
            names.len(),
            Concepts::MAX,
            &format!("is {input} really a column of labels?"),
        )?;
        Error::check_limit("samples × classes", classes.len() * names.len(), 1 << 29, "fit on fewer samples")?;
        let score = |class: &str, name: &str| if class.is_empty() { f32::NAN } else { f32::from(class == name) };
        let scores =
            names.iter().map(|name| classes.iter().map(|class| score(class.as_ref().trim(), name)).collect()).collect();
        Self::checked(input, names.into_iter().map(Into::into).collect(), scores)
    }

    /// One row per sample and one column per concept: 0 and 1, or any scores. NaN means unlabelled.
    pub fn from_scores(matrix: &dyn Rows) -> Result<Self> {
        let (input, width) = (matrix.name(), matrix.width());
        Error::check_limit(
            "the number of label columns",
            width,
            Concepts::MAX,
            &format!("{input} should hold one sample per row"),
        )?;
        let values = matrix.to_vec()?;
        if let Some(at) = values.iter().position(|&value| (value as f32).is_infinite()) {
            return Err(Error::NotFinite {
                input: input.into(),
                row: at / width,
                column: at % width,
                value: values[at],
            });
        }
        let scores =
            (0..width).map(|concept| values.iter().skip(concept).step_by(width).map(|&value| value as f32).collect());
        Self::checked(input, (0..width).map(|concept| format!("concept {concept}")).collect(), scores.collect())
    }

    fn checked(input: &str, names: Vec<String>, scores: Vec<Vec<f32>>) -> Result<Self> {
        if names.is_empty() {
            Err(Error::Empty { input: input.into() })
        } else {
            Ok(Self { input: input.into(), names, scores })
        }
    }

    /// Renames the concepts.
    pub fn named(self, names: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        if names.len() != self.names.len() {
            return Err(Error::NameCount { input: self.input, concepts: self.names.len(), names: names.len() });
        }
        Ok(Self { names, ..self })
    }

    /// Keeps the samples for which `keep` is true.
    pub fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        for scores in &mut self.scores {
            *scores = scores.iter().enumerate().filter(|&(row, _)| keep(row)).map(|(_, &score)| score).collect();
        }
    }

    /// The concepts' names.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The number of samples.
    pub fn count(&self) -> usize {
        self.scores[0].len()
    }

    pub(crate) fn scores(&self) -> &[Vec<f32>] {
        &self.scores
    }
}

/// The classes that are not empty, in order of first appearance or, if all are numbers, of value.
pub(crate) fn distinct_classes(classes: &[impl AsRef<str>]) -> Vec<&str> {
    let (all, mut seen) = (classes.iter().map(|class| class.as_ref().trim()), HashSet::new());
    let mut names: Vec<&str> = all.filter(|class| !class.is_empty() && seen.insert(*class)).collect();
    if names.iter().all(|name| name.parse::<i64>().is_ok()) {
        names.sort_by_key(|name| name.parse::<i64>().ok());
    }
    names
}
