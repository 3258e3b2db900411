//! What to compute, and how.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// One of the things that a run can compute.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum), value(rename_all = "snake_case"))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Analysis {
    /// κ*, the share of the variance that the concepts cover. Every run reports it.
    Kappa,
    /// k*, τ*, the class and the ceiling.
    TauStar,
    /// κ(τ) from 50% to 100%, and the spectrum.
    Curve,
    /// Each concept's share of κ*.
    ShapleyGlobal,
    /// Each concept's share on the top k* axes.
    ShapleySignificant,
    /// What random directions would cover.
    Baseline,
    /// Which concepts could be dropped: solo and leave-one-out coverage, interactions and best subsets.
    Redundancy,
    /// The leading directions that the concepts miss, and the samples at their ends.
    Missing,
    /// Whether a few rows hold most of the variance.
    Outliers,
}

impl Analysis {
    /// Every analysis.
    pub const ALL: &[Self] = &[
        Self::Kappa,
        Self::TauStar,
        Self::Curve,
        Self::ShapleyGlobal,
        Self::ShapleySignificant,
        Self::Baseline,
        Self::Redundancy,
        Self::Missing,
        Self::Outliers,
    ];
}

/// How Shapley values are found.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum ShapleyMethod {
    /// Exact where that takes about a second or less on the back end, and sampled beyond.
    #[default]
    Auto,
    /// From every coalition.
    Exact,
    /// From random orderings, with standard errors.
    Sampled,
}

/// The settings of an analysis. These are the keys of a config's `[analysis]` table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The analyses to run. All of them by default.
    pub only: Vec<Analysis>,
    /// k* is the largest k with κ(k) ≥ 1 - ε.
    pub epsilon: f64,
    /// Exact or sampled Shapley values.
    pub shapley: ShapleyMethod,
    /// Sampling stops once every standard error is under this fraction of the largest value.
    pub shapley_error: f64,
    /// Sampling stops after this many orderings at the latest.
    pub max_permutations: usize,
    /// Draws for the shuffled baseline. By default 199, or as few as 19 for very many concepts.
    pub baseline_draws: Option<usize>,
    /// How many missing directions to find, and how many candidates to pick from a pool.
    pub suggestions: usize,
    /// Also analyse this many disjoint random parts of the rows, and report their spread. 1 is off.
    pub folds: usize,
    /// Seeds every random choice.
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            only: Analysis::ALL.into(),
            epsilon: 1e-3,
            shapley: ShapleyMethod::Auto,
            shapley_error: 0.01,
            max_permutations: 100_000,
            baseline_draws: None,
            suggestions: 5,
            folds: 1,
            seed: 0,
        }
    }
}

impl Options {
    /// The most concepts for which exact Shapley values can be asked.
    pub const MAX_EXACT: usize = 40;

    /// The defaults, for these analyses alone.
    pub fn only(analyses: &[Analysis]) -> Self {
        Self { only: analyses.into(), ..Self::default() }
    }

    pub(crate) fn wants(&self, analysis: Analysis) -> bool {
        self.only.contains(&analysis)
    }

    /// Checks each setting's range. Every analysis does so too.
    pub fn validate(&self) -> Result<()> {
        for (key, value) in [("epsilon", self.epsilon), ("shapley_error", self.shapley_error)] {
            if !(value > 0.0 && value < 1.0) {
                return Err(Error::bad_option(key, value, "above 0 and below 1"));
            }
        }
        let counts = [
            ("folds", self.folds, 1..=1000),
            ("suggestions", self.suggestions, 1..=64),
            ("max_permutations", self.max_permutations, 4..=100_000_000),
            ("baseline_draws", self.baseline_draws.unwrap_or(1), 1..=1_000_000),
        ];
        match counts.into_iter().find(|(_, value, range)| !range.contains(value)) {
            Some((key, value, range)) => {
                Err(Error::bad_option(key, value, format!("from {} to {}", range.start(), range.end())))
            }
            None => Ok(()),
        }
    }
}

impl std::fmt::Display for Analysis {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
