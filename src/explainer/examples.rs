//! States with what is known about them, and splits of those.

use std::collections::HashSet;

use rand::Rng;
use rand::seq::SliceRandom;

use super::Outputs;
use super::outputs::Kind;
use crate::{Error, Result, Rows};

/// More held-out states would slow every check and settle nothing further.
const MOST_HELD_OUT: f64 = 10_000.0;

/// States to train or test an explainer on. Row `i` of each part is about the same state.
#[derive(Clone, Copy)]
pub struct Examples<'a> {
    /// The controller's embedding of each state.
    pub embeddings: &'a dyn Rows,
    /// What the controller did.
    pub outputs: &'a Outputs,
    /// A score for each concept. Training needs them, and testing can do without.
    pub scores: Option<&'a dyn Rows>,
}

impl Examples<'_> {
    /// Checks that the parts fit each other and this many concepts.
    pub(super) fn check(&self, concepts: usize) -> Result<()> {
        let (name, count) = (self.embeddings.name(), self.embeddings.count());
        if count == 0 || self.embeddings.width() == 0 || concepts == 0 {
            return Err(Error::Empty { input: self.scores.filter(|_| concepts == 0).map_or(name, Rows::name).into() });
        }
        Error::check_rows(&self.outputs.input, self.outputs.count(), name, count)?;
        let Some(scores) = self.scores else { return Ok(()) };
        Error::check_rows(scores.name(), scores.count(), name, count)?;
        if scores.width() != concepts {
            return Err(Error::NameCount { input: scores.name().into(), concepts: scores.width(), names: concepts });
        }
        Ok(())
    }
}

/// Questions pick concepts and actions by name, so no two may share one.
pub(crate) fn check_distinct(key: &'static str, names: &[String]) -> Result<()> {
    let mut seen = HashSet::new();
    match names.iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::bad_option(key, format!("a list with {name:?} twice"), "free of repeats")),
        None => Ok(()),
    }
}

/// The rows that are kept and those that are held out, in order. Every action is held out in
/// proportion, and keeps at least one row.
pub(super) fn split(outputs: &Outputs, share: f64, random: &mut impl Rng) -> Result<[Vec<usize>; 2]> {
    let action = |row: usize| if let Kind::Actions(actions) = &outputs.kind { actions[row] } else { 0 };
    let mut rows: Vec<usize> = (0..outputs.count()).collect();
    rows.shuffle(random);
    rows.sort_by_key(|&row| action(row));
    let (share, mut owed, mut parts) = (share.min(MOST_HELD_OUT / rows.len() as f64), 0.5, [Vec::new(), Vec::new()]);
    for (place, &row) in rows.chunk_by(|&a, &b| action(a) == action(b)).flat_map(|run| run.iter().enumerate()) {
        owed += share;
        let is_held_out = place > 0 && owed >= 1.0;
        owed -= f64::from(is_held_out);
        parts[usize::from(is_held_out)].push(row);
    }
    if parts[1].is_empty() {
        let cause = "has too few states of each action to hold any out; if it holds values, set `continuous = true`";
        return Err(Error::unreadable(&outputs.input, cause));
    }
    parts.iter_mut().for_each(|part| part.sort_unstable());
    Ok(parts)
}
