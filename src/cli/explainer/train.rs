//! `ccgpu explainer train`.

use std::path::PathBuf;

use super::sources::{Loaded, States};
use crate::cli::compute::ComputeFlags;
use crate::cli::config::Config;
use crate::cli::embedding::Embedding;
use crate::cli::{print, print_json};
use crate::explainer::{Explainer, Recipe, Trained, Training};
use crate::report::pages::Page;
use crate::{Device, Result};

/// Train an explainer from a config's `[explainer]` table, and test it
#[derive(clap::Args)]
pub(in crate::cli) struct Train {
    /// A config file
    config: PathBuf,
    /// The model file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How to train [default: validated]
    #[arg(long)]
    recipe: Option<Recipe>,
    /// Seeds every random choice [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    /// Print the report as JSON, and nothing else
    #[arg(long)]
    json: bool,
    /// Write report.html, report.json and tables to this folder
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    #[command(flatten)]
    compute: ComputeFlags,
}

#[derive(serde::Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    training: &'a Training,
    device: &'a Device,
}

impl Train {
    pub fn execute(self) -> Result<()> {
        Explainer::FORMAT.check_replaceable(&self.out)?;
        let mut config = Config::read(&self.config)?;
        config.train.recipe = self.recipe.unwrap_or(config.train.recipe);
        config.train.seed = self.seed.unwrap_or(config.train.seed);
        let (Trained { explainer, training }, device) = self
            .train(&config)
            .map_err(|error| config.locate(&["explainer", "train", "embedding", "compute"], error))?;
        explainer.save(&self.out)?;

        let (page, report) = (Page::of_training(&training, &device), Report { training: &training, device: &device });
        self.report.iter().try_for_each(|folder| page.write_to(folder, &report))?;
        if self.json { print_json(&report) } else { print(format_args!("{page}\n\nWrote {}", self.out.display())) }
    }

    fn train(&self, config: &Config) -> Result<(Trained, Device)> {
        let engine = self.compute.engine(config.compute.clone())?;
        let Loaded { concepts, columns, training, test } =
            config.explainer.load(&Embedding::new(&engine, &config.embedding))?;
        let (Trained { explainer, training }, device) = engine.train_with_device(
            training.examples(),
            &concepts,
            test.as_ref().map(States::examples),
            &config.train,
        )?;
        let trained = Trained { explainer: explainer.with_columns(columns), training };
        Ok((trained, device))
    }
}
