//! Traces, tagged by the concepts that show most in their states.

use std::collections::HashMap;

use serde::Serialize;

use super::Reading;
use crate::error::quoted;
use crate::{Error, Result};

const TAGS: usize = 3;

/// Traces with their tags, in order of first appearance.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Traces {
    /// The concepts, in the order of each trace's intensities.
    pub concept_names: Vec<String>,
    /// The traces.
    pub traces: Vec<Trace>,
}

/// A run of states, such as one streaming session.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trace {
    /// What the user calls it.
    pub name: String,
    /// The number of its states.
    pub states: usize,
    /// Its three most intense concepts, the first first.
    pub tags: Vec<String>,
    /// Each concept's mean level over those states, from 0 for absent to 1 for dominant.
    pub intensities: Vec<f64>,
}

/// What two controllers scored on each trace.
#[derive(Debug, Clone, PartialEq)]
pub struct Metric {
    /// What error messages call these scores.
    pub input: String,
    /// A trace's name, and the first and the second controller's score.
    pub scores: Vec<(String, [f64; 2])>,
}

/// Two controllers on the traces that carry one tag.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Contrast {
    /// The tag, or `None` for all traces.
    pub concept: Option<String>,
    /// The number of those traces.
    pub traces: usize,
    /// Each controller's mean score.
    pub means: [f64; 2],
    /// The second less the first.
    pub difference: f64,
    /// Of that difference, paired by trace. `None` for a single trace.
    pub standard_error: Option<f64>,
}

impl Reading {
    /// Tags traces, given the name of each state's trace. `input` is what error messages call those.
    pub fn traces(&self, input: &str, names: &[impl AsRef<str>]) -> Result<Traces> {
        Error::check_rows(input, names.len(), &self.input, self.count())?;
        let (mut members, mut positions) = (Vec::<(&str, Vec<usize>)>::new(), HashMap::new());
        for (state, name) in names.iter().map(|name| name.as_ref().trim()).enumerate() {
            if name.is_empty() {
                return Err(Error::unreadable(input, format!("row {state} (counting from 0) names no trace")));
            }
            let position = *positions.entry(name).or_insert(members.len());
            members.resize(members.len().max(position + 1), (name, Vec::new()));
            members[position].1.push(state);
        }
        let concepts = &self.head.concepts;
        let trace = |(name, states): (&str, Vec<usize>)| {
            let mean = self.mean(states.iter().copied());
            let intensity = |concept: usize| 0.5 * mean[concepts.len() + concept] + mean[2 * concepts.len() + concept];
            let mut ranked: Vec<usize> = (0..concepts.len()).collect();
            ranked.sort_by(|&a, &b| intensity(b).total_cmp(&intensity(a)));
            let tags = ranked.iter().take(TAGS).map(|&concept| concepts[concept].clone()).collect();
            Trace {
                name: name.into(),
                states: states.len(),
                tags,
                intensities: (0..concepts.len()).map(intensity).collect(),
            }
        };
        Ok(Traces { concept_names: concepts.clone(), traces: members.into_iter().map(trace).collect() })
    }
}

impl Traces {
    /// The traces that are tagged with a concept, the most intense first.
    pub fn tagged(&self, concept: &str) -> Result<Self> {
        let unknown =
            || Error::bad_option("concept", format!("{concept:?}"), format!("one of {}", quoted(&self.concept_names)));
        let position = self.concept_names.iter().position(|name| name == concept).ok_or_else(unknown)?;
        let mut traces: Vec<_> =
            self.traces.iter().filter(|trace| trace.tags.iter().any(|tag| tag == concept)).cloned().collect();
        traces.sort_by(|a, b| b.intensities[position].total_cmp(&a.intensities[position]));
        Ok(Self { concept_names: self.concept_names.clone(), traces })
    }

    /// Compares two controllers on all traces, and then on those of each tag, the largest gain first.
    pub fn compare(&self, metric: &Metric) -> Result<Vec<Contrast>> {
        let fault = |name: &str, cause: &str| Error::unreadable(&metric.input, format!("the trace {name:?} {cause}"));
        let mut scores = HashMap::new();
        for (name, pair) in &metric.scores {
            if !pair.iter().all(|score| score.is_finite()) {
                return Err(fault(name, "has a score that is not finite"));
            } else if scores.insert(name.trim(), *pair).is_some() {
                return Err(fault(name, "has more than one row"));
            }
        }
        let pair =
            |trace: &Trace| scores.get(trace.name.as_str()).copied().ok_or_else(|| fault(&trace.name, "has no scores"));
        let pairs = self.traces.iter().map(pair).collect::<Result<Vec<_>>>()?;
        let contrast = |concept: Option<&String>| {
            let carries = |trace: &Trace| concept.is_none_or(|concept| trace.tags.contains(concept));
            let pairs: Vec<_> =
                self.traces.iter().zip(&pairs).filter(|(trace, _)| carries(trace)).map(|both| both.1).collect();
            let count = pairs.len() as f64;
            let means = [0, 1].map(|side| pairs.iter().map(|pair| pair[side]).sum::<f64>() / count);
            let difference = means[1] - means[0];
            let squares: f64 = pairs.iter().map(|pair| (pair[1] - pair[0] - difference).powi(2)).sum();
            let standard_error = (count > 1.0).then(|| (squares / (count * (count - 1.0))).sqrt());
            (count > 0.0).then(|| Contrast {
                concept: concept.cloned(),
                traces: pairs.len(),
                means,
                difference,
                standard_error,
            })
        };
        let mut by_concept: Vec<_> = self.concept_names.iter().map(Some).filter_map(contrast).collect();
        by_concept.sort_by(|a, b| b.difference.total_cmp(&a.difference));
        Ok(contrast(None).into_iter().chain(by_concept).collect())
    }
}
