//! How to train.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A way to train both mappings.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum Recipe {
    /// Standardised inputs and AdamW, with the architecture, penalty and length chosen on a validation split.
    #[default]
    Validated,
    /// Agua's architecture and settings, for a fixed number of epochs.
    Published,
}

/// The architecture of the concept mapping.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mapping {
    /// `linear`, unless `hidden` does better on the validation split. The published recipe takes `hidden`.
    #[default]
    Auto,
    /// One linear layer.
    Linear,
    /// Linear, ReLU, LayerNorm, Linear.
    Hidden,
}

/// The settings of training. These are the keys of a config's `[train]` table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TrainOptions {
    /// How to train.
    pub recipe: Recipe,
    /// What to train.
    pub mapping: Mapping,
    /// The width of the hidden layer.
    pub hidden: usize,
    /// The strength of the ElasticNet penalty. By default the recipe chooses it.
    pub penalty: Option<f64>,
    /// The share of the states set aside for validation, and again for testing if there is no test set.
    pub holdout: f64,
    /// Seeds every random choice.
    pub seed: u64,
}

impl Default for TrainOptions {
    fn default() -> Self {
        Self { recipe: Recipe::Validated, mapping: Mapping::Auto, hidden: 100, penalty: None, holdout: 0.15, seed: 0 }
    }
}

impl TrainOptions {
    pub(super) fn validate(&self) -> Result<()> {
        if !(2..=4096).contains(&self.hidden) {
            Err(Error::bad_option("hidden", self.hidden, "from 2 to 4096"))
        } else if !(0.01..=0.5).contains(&self.holdout) {
            Err(Error::bad_option("holdout", self.holdout, "from 0.01 to 0.5"))
        } else if let Some(penalty) = self.penalty.filter(|penalty| !(0.0..=1.0).contains(penalty)) {
            Err(Error::bad_option("penalty", penalty, "from 0 to 1"))
        } else {
            Ok(())
        }
    }
}
