//! `ccgpu run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::compute::{ComputeFlags, progress_bar};
use super::config::Config;
use super::embedding::Embedding;
use super::inspect::ReadingFlags;
use super::names::Names;
use super::study::{Outcome, Study};
use super::table::Table;
use super::{print, print_json};
use crate::files::{Input, save_vectors};
use crate::report::terminal::Summary;
use crate::{Analysis, Comparison, Engine, Error, FitMethod, NamedReport, Result};

/// Measure how well concepts cover a model's representations
#[derive(clap::Args)]
pub(super) struct Run {
    /// A config file; `ccgpu init` writes an example
    #[arg(required_unless_present_any = ["representations", "texts"])]
    config: Option<PathBuf>,
    /// Compute only these [default: all]
    #[arg(long, value_delimiter = ',', value_name = "KEY,...")]
    only: Vec<Analysis>,
    /// Print the report as JSON, and nothing else
    #[arg(long)]
    json: bool,
    /// Write report.html, report.json, tables and figures to this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Exit with status 1 if κ* is under this, such as 0.8 or 80%
    #[arg(long, value_name = "KAPPA", value_parser = share)]
    fail_under: Option<f64>,
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    compute: ComputeFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Files, instead of a config or over it")]
struct FileFlags {
    /// One sample per row
    #[arg(long, value_name = "FILE")]
    representations: Option<PathBuf>,
    /// One text per sample, to embed
    #[arg(long, value_name = "FILE", conflicts_with = "representations")]
    texts: Option<PathBuf>,
    /// One text per concept, to embed
    #[arg(long, value_name = "FILE", conflicts_with_all = ["concepts", "labels"])]
    concept_texts: Option<PathBuf>,
    /// One concept per row
    #[arg(long, value_name = "FILE")]
    concepts: Option<PathBuf>,
    /// A class or scores for each sample, to fit concepts to
    #[arg(long, value_name = "FILE", conflicts_with = "concepts")]
    labels: Option<PathBuf>,
    /// How to fit them [default: mean_difference]
    #[arg(long)]
    method: Option<FitMethod>,
    /// One name per concept
    #[arg(long, value_name = "FILE")]
    concept_names: Option<PathBuf>,
    /// Scale every column to variance 1
    #[arg(long)]
    standardize: bool,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let (number, unit) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    number
        .parse::<f64>()
        .ok()
        .map(|number| number / unit)
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("expected 0 to 1, or 0% to 100%")
}

impl Run {
    pub fn execute(self, arguments: &[OsString]) -> Result<()> {
        let config = self.config()?;
        let (mut runs, mut vectors) = (Vec::new(), Vec::new());
        for (name, Outcome { report, fitted, missing }) in self
            .analyze(&config)
            .map_err(|error| config.locate(&["data", "analysis", "fit", "embedding", "compute"], error))?
        {
            runs.push(NamedReport { name, report });
            vectors.push([("fitted-concepts.npy", fitted), ("missing-directions.npy", missing)]);
        }
        let (comparison, is_single) = (Comparison { runs }, config.compare.is_empty());
        let first = &comparison.runs[0].report;
        match (is_single, self.json) {
            (true, true) => print_json(first),
            (true, false) => print(Summary(first)),
            (false, true) => print_json(&comparison),
            (false, false) => print(summarize(&comparison)),
        }?;
        if let Some(folder) = &self.out {
            let rerun = format!("{}\n\n{}", command_line(arguments), config.text);
            if is_single {
                first.write_to(folder, rerun.trim_end())
            } else {
                comparison.write_to(folder, rerun.trim_end())
            }?;
            for (number, files) in (1..).zip(vectors) {
                let folder = if is_single { folder.clone() } else { folder.join(format!("run-{number}")) };
                files
                    .iter()
                    .filter(|(_, rows)| !rows.is_empty())
                    .try_for_each(|(name, rows)| save_vectors(folder.join(name), rows))?;
            }
            if !self.json {
                print(format_args!("Wrote {}", folder.join("report.html").display()))?;
            }
        }
        let required = self.fail_under.unwrap_or(0.0);
        let Some(run) = comparison.runs.iter().find(|run| run.report.completeness.kappa < required) else {
            return Ok(());
        };
        Err(Error::Incomplete {
            kappa: run.report.completeness.kappa,
            required,
            run: if is_single { String::new() } else { format!(" in {:?}", run.name) },
        })
    }

    /// The config file, if any, with the flags applied.
    fn config(&self) -> Result<Config> {
        let mut config = self.config.as_deref().map_or_else(|| Ok(Config::default()), Config::read)?;
        let input = |path: &Option<PathBuf>| path.as_deref().map(Input::new);
        let flags = Study {
            representations: input(&self.files.representations),
            texts: input(&self.files.texts),
            concept_texts: input(&self.files.concept_texts).map(Names::File),
            concepts: input(&self.files.concepts),
            labels: input(&self.files.labels),
            concept_names: input(&self.files.concept_names).map(Names::File),
            standardize: self.files.standardize.then_some(true),
            ..Study::default()
        };
        config.compare =
            config.compare.iter().map(|study| flags.clone().over(study.clone().over(config.data.clone()))).collect();
        config.data = flags.over(config.data);
        config.compute = self.compute.over(config.compute);
        config.fit.method = self.files.method.unwrap_or(config.fit.method);
        if !self.only.is_empty() {
            config.analysis.only.clone_from(&self.only);
        }
        for study in config.compare.iter_mut().chain([&mut config.data]) {
            study.representations.iter_mut().chain(&mut study.texts).for_each(|input| self.reading.apply(input));
            study.inputs().for_each(|input| input.memory = Some(config.compute.memory_budget.as_u64() / 2));
        }
        Ok(config)
    }

    fn analyze(&self, config: &Config) -> Result<Vec<(String, Outcome)>> {
        let studies = if config.compare.is_empty() { std::slice::from_ref(&config.data) } else { &config.compare };
        let name = |study: &Study| {
            let stem = study.check()?.path.file_stem().map(Path::new).unwrap_or(Path::new("")).display().to_string();
            Ok(study.name.clone().unwrap_or(stem))
        };
        let names = studies.iter().map(name).collect::<Result<Vec<_>>>()?;
        let paths = studies.iter().filter_map(|study| study.representations.as_ref());
        let input_bytes = paths.filter_map(|input| Some(input.path.metadata().ok()?.len())).max().unwrap_or(0);
        let mut engine = Engine::open_for_input(config.compute.clone(), input_bytes, &config.analysis)?;
        engine.on_progress(progress_bar());
        let embedding = Embedding::new(&engine, &config.embedding);
        let distinct = |(number, name): (usize, &String)| {
            if names.iter().filter(|&other| other == name).count() > 1 {
                format!("{name} ({number})")
            } else {
                name.clone()
            }
        };
        (1..)
            .zip(&names)
            .map(distinct)
            .zip(studies)
            .map(|(name, study)| Ok((name, study.run(&engine, &embedding, &config.fit, &config.analysis)?)))
            .collect()
    }
}

fn summarize(comparison: &Comparison) -> String {
    let mut rows = comparison.table();
    let mut table = Table::new(rows.remove(0));
    rows.into_iter().for_each(|row| table.push(row));
    format!(
        "{table}\n{}\n\n{}",
        comparison.verdict().join("\n"),
        console::style(&comparison.runs[0].report.device).dim()
    )
}

/// As it could be typed again in a POSIX shell.
fn command_line(arguments: &[OsString]) -> String {
    let quote = |argument: &OsString| {
        let text = argument.to_string_lossy();
        let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "-_./,=%".contains(letter));
        if is_plain { format!(" {text}") } else { format!(" '{}'", text.replace('\'', r"'\''")) }
    };
    ["ccgpu".into()].into_iter().chain(arguments.iter().map(quote)).collect()
}
