//! The one serializable result of a run. JSON, the terminal summary, CSV and HTML are views of it.

mod comparison;
#[cfg(feature = "export")]
mod export;
#[cfg(feature = "cli")]
pub(crate) mod pages;
#[cfg(feature = "cli")]
pub(crate) mod terminal;
mod verdict;

use std::fmt;

pub use comparison::{Comparison, NamedReport};
use serde::Serialize;

use crate::{Adapter, Backend, Candidates, Completeness, Options, Probe};

/// The findings of one analysis, with what is needed to read and to repeat it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The number of samples.
    pub rows: usize,
    /// Their dimension.
    pub columns: usize,
    /// The concepts, in the order of every per-concept list.
    pub concept_names: Vec<String>,
    /// What was found.
    #[serde(flatten)]
    pub completeness: Completeness,
    /// How well each concept could be fitted, if they were fitted here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probes: Option<Vec<Probe>>,
    /// What a pool of further concepts would add, if one was ranked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidates: Option<Candidates>,
    /// The settings that were used.
    pub options: Options,
    /// Where it ran.
    pub device: Device,
    /// How long the analysis took.
    pub seconds: f64,
    /// The version of ccgpu.
    pub version: &'static str,
}

/// What an engine runs on.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Device {
    /// The back end, never `Auto`.
    pub backend: Backend,
    /// The GPU, on the `gpu` back end.
    pub adapter: Option<Adapter>,
    /// The host's threads.
    pub threads: usize,
    /// Whether `auto` looked for a hardware GPU and found none.
    pub no_hardware_gpu: bool,
    /// Why `auto` chose this back end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Device {
    pub(crate) fn new(backend: Backend, adapter: Option<Adapter>) -> Self {
        Self { backend, adapter, threads: rayon::current_num_threads(), no_hardware_gpu: false, reason: None }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.adapter {
            Some(Adapter { name, api, kind, .. }) => write!(formatter, "gpu: {name}, {kind}, {api}"),
            None => write!(formatter, "{}: {}", self.backend, counted(self.threads, "thread")),
        }?;
        self.reason.iter().try_for_each(|reason| write!(formatter, " ({reason})"))
    }
}

/// "1 row", "12,000 rows".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{} {noun}{}", groups.join(","), if count == 1 { "" } else { "s" })
}

/// A share, with enough decimals to tell it from 0% and 100%.
pub(crate) fn percent(share: f64) -> String {
    let distance = share.min(1.0 - share);
    let decimals = if (5e-7..0.01).contains(&distance) { (-distance.log10().floor() as usize - 1).min(4) } else { 1 };
    format!("{:.decimals$}%", 100.0 * share)
}

/// Positions in `values`, from the largest value down.
pub(crate) fn ranking(values: &[f64]) -> Vec<usize> {
    let mut ranked: Vec<usize> = (0..values.len()).collect();
    ranked.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    ranked
}

/// A user's text on one line. Control characters would otherwise act on a terminal or break an SVG file.
pub(crate) fn printable(text: &str) -> String {
    text.replace(
        |letter: char| {
            letter.is_control()
                || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
        },
        " ",
    )
}
