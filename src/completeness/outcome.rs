//! What an analysis finds. A part that was not asked for is `None`, and is left out of the JSON.

use serde::Serialize;

use super::{Direction, Redundancy, Sample};

/// The findings for one set of concepts on one set of samples. Shares are fractions of the variance.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Completeness {
    /// The number of independent concept directions.
    pub rank: usize,
    /// κ*, the share of the variance inside the concepts' span.
    pub kappa: f64,
    /// The most that any `rank` directions could cover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ceiling: Option<f64>,
    /// How many leading axes the concepts cover.
    #[serde(flatten)]
    pub significance: Option<Significance>,
    /// Shapley values of κ*.
    #[serde(flatten, serialize_with = "global")]
    pub shapley_global: Option<Shapley>,
    /// Shapley values on the top k* axes. `Some(None)` where there is no k*.
    #[serde(flatten, serialize_with = "significant")]
    pub shapley_significant: Option<Option<Shapley>>,
    /// What random directions would cover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    /// κ(τ).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub curve: Option<Curve>,
    /// The share of each principal axis, largest first, up to the negligible tail.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spectrum: Option<Vec<f64>>,
    /// The few columns that hold most of the variance, if a few do.
    pub dominant_columns: Vec<Share>,
    /// The same for rows. Each `score` is a share of the variance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dominant_rows: Option<Vec<Sample>>,
    /// Which concepts could be dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redundancy: Option<Redundancy>,
    /// The leading directions outside the concepts' span, largest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<Vec<Direction>>,
    /// The spread over disjoint parts of the rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folds: Option<Folds>,
}

/// A column's share of the variance.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Share {
    /// Its position, counting from 0.
    pub index: usize,
    /// Its share.
    pub share: f64,
}

/// k* and τ*, which are `None` where no k passes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Significance {
    /// The largest k with κ(k) ≥ 1 - ε.
    pub k_star: Option<usize>,
    /// The share of the top k* axes.
    pub tau_star: Option<f64>,
    /// The band that τ* falls in.
    pub class: Class,
}

/// The published grades of τ*.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// No k passes.
    None,
    /// Under 50%.
    Limited,
    /// From 50%.
    Moderate,
    /// From 70%.
    Substantial,
    /// From 90%.
    Comprehensive,
}

impl Class {
    /// Each class with the τ* at which it starts, best first.
    pub const BANDS: [(Self, f64); 4] =
        [(Self::Comprehensive, 0.9), (Self::Substantial, 0.7), (Self::Moderate, 0.5), (Self::Limited, 0.0)];

    pub(crate) fn of(tau_star: Option<f64>) -> Self {
        let band = Self::BANDS.into_iter().find(|&(_, start)| tau_star.is_some_and(|tau| tau >= start));
        band.map_or(Self::None, |(class, _)| class)
    }
}

impl std::fmt::Display for Class {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// One Shapley value per concept, in input order.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Shapley {
    /// The values. They sum to the worth of all concepts together.
    pub values: Vec<f64>,
    /// `None` if the values are exact.
    pub sampling: Option<Sampling>,
}

/// How precise sampled Shapley values are.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sampling {
    /// The number of orderings drawn.
    pub permutations: usize,
    /// One per concept.
    pub standard_errors: Vec<f64>,
}

fn global<S: serde::Serializer>(shapley: &Option<Shapley>, serializer: S) -> Result<S::Ok, S::Error> {
    shapley_keys("shapley_global", shapley.as_ref().map(Some), serializer)
}

fn significant<S: serde::Serializer>(shapley: &Option<Option<Shapley>>, serializer: S) -> Result<S::Ok, S::Error> {
    shapley_keys("shapley_significant", shapley.as_ref().map(Option::as_ref), serializer)
}

/// The values go under `key` as a plain list, with the method beside them.
fn shapley_keys<S: serde::Serializer>(
    key: &str,
    shapley: Option<Option<&Shapley>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    use serde::ser::SerializeMap;
    let mut map = serializer.serialize_map(None)?;
    if let Some(shapley) = shapley {
        map.serialize_entry(key, &shapley.map(|shapley| &shapley.values))?;
    }
    if let Some(Some(Shapley { sampling, .. })) = shapley {
        map.serialize_entry(&format!("{key}_method"), if sampling.is_some() { "sampled" } else { "exact" })?;
        if let Some(sampling) = sampling {
            map.serialize_entry(&format!("{key}_sampling"), sampling)?;
        }
    }
    map.end()
}

/// κ after reducing the samples to the leading axes that hold a share τ of the variance.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Curve {
    /// 50%, 50.5%, … 100%.
    pub tau: Vec<f64>,
    /// The number of axes kept at each τ.
    pub k: Vec<usize>,
    /// κ at each τ.
    pub kappa: Vec<f64>,
}

/// What as many random directions would cover.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Baseline {
    /// The mean κ of uniformly random directions.
    pub isotropic: f64,
    /// Directions drawn from the samples' own distribution.
    pub shuffled: Shuffled,
}

/// κ of mean-difference concepts fitted to shuffled labels.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Shuffled {
    /// The mean over the draws.
    pub mean: f64,
    /// The 95th percentile.
    pub p95: f64,
    /// The chance of a draw that scores at least κ*.
    pub p_value: f64,
    /// The number of draws.
    pub draws: usize,
}

/// A mean and a sample standard deviation.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Spread {
    /// The mean.
    pub mean: f64,
    /// The standard deviation.
    pub std: f64,
}

/// The findings on disjoint random parts of the rows. A part is `None` unless every fold has it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Folds {
    /// The number of folds.
    pub count: usize,
    /// κ*.
    pub kappa: Spread,
    /// τ*.
    pub tau_star: Option<Spread>,
    /// Each point of the curve.
    pub curve: Option<Vec<Spread>>,
    /// Each concept's global value.
    pub shapley_global: Option<Vec<Spread>>,
    /// Each concept's significant value.
    pub shapley_significant: Option<Vec<Spread>>,
}
