//! The commands that put a question to a trained explainer.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::sources::States;
use crate::cli::compute::ComputeFlags;
use crate::cli::inspect::ReadingFlags;
use crate::cli::{print, print_json};
use crate::explainer::{Explainer, LEVELS, Question, Reading, Traces};
use crate::files::{Input, save_array};
use crate::report::pages::Page;
use crate::{Result, Settings, SharedRows};

#[derive(clap::Args)]
struct Subject {
    /// A model file from `train` or `import`
    model: PathBuf,
    /// The controller's embedding of each state, one per row
    embeddings: PathBuf,
    /// Print the answer as JSON, and nothing else
    #[arg(long)]
    json: bool,
    /// Write report.html, report.json and tables to this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    compute: ComputeFlags,
}

impl Subject {
    fn open(&self) -> Result<(Explainer, SharedRows<'static>)> {
        let mut input = Input::new(&self.embeddings);
        self.reading.apply(&mut input);
        let explainer = Explainer::open(&self.model)?;
        let embeddings = input.rows_in_order(explainer.columns())?;
        Ok((explainer, embeddings))
    }

    fn read(&self) -> Result<(Explainer, Reading)> {
        let (explainer, embeddings) = self.open()?;
        let reading = self.compute.engine(Settings::default())?.read(&explainer, &*embeddings)?;
        Ok((explainer, reading))
    }

    fn traces(&self, names: &Path) -> Result<Traces> {
        let (_, reading) = self.read()?;
        reading.traces(&names.display().to_string(), &Input::new(names).trace_names(reading.count())?)
    }

    fn answer(&self, page: &Page, answer: &impl Serialize) -> Result<()> {
        self.out.iter().try_for_each(|folder| page.write_to(folder, answer))?;
        let wrote = self.out.iter().map(|folder| format!("\n\nWrote {}", folder.join("report.html").display()));
        if self.json { print_json(answer) } else { print(format_args!("{page}{}", wrote.collect::<String>())) }
    }
}

/// Measure how well an explainer follows the controller on some states
#[derive(clap::Args)]
pub(in crate::cli) struct Test {
    /// What the controller did in each state
    #[arg(long, value_name = "FILE")]
    actions: PathBuf,
    /// Names for the actions 0, 1, 2 and so on, if training had any
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    action_names: Option<Vec<String>>,
    /// Each state's concept scores, for the level accuracy
    #[arg(long, value_name = "FILE")]
    concept_scores: Option<PathBuf>,
    #[command(flatten)]
    subject: Subject,
}

impl Test {
    pub fn execute(self) -> Result<()> {
        let (explainer, embeddings) = self.subject.open()?;
        let outputs = Input::new(self.actions).outputs(embeddings.count(), Some(explainer.is_continuous()))?;
        let outputs = if let Some(names) = &self.action_names { outputs.named(names)? } else { outputs };
        let states = States {
            embeddings,
            outputs,
            scores: self
                .concept_scores
                .map(|path| Input::new(path).rows_in_order(Some(explainer.concepts())))
                .transpose()?,
        };
        let found = self.subject.compute.engine(Settings::default())?.evaluate(&explainer, states.examples())?;
        self.subject.answer(&Page::of_evaluation(&found), &found)
    }
}

#[derive(clap::Args)]
struct QuestionFlags {
    /// The rows to explain, counting from 0, such as 7 or 0-99,150 [default: all]
    #[arg(long, visible_alias = "state", value_name = "ROWS", value_parser = rows)]
    states: Option<Rows>,
    /// Explain what sets them apart from these rows
    #[arg(long, value_name = "ROWS", value_parser = rows)]
    against: Option<Rows>,
    /// The action or continuous output to explain [default: the one taken]
    #[arg(long, allow_hyphen_values = true)]
    action: Option<String>,
    /// Explain why it is taken rather than this one
    #[arg(long, value_name = "ACTION", allow_hyphen_values = true)]
    instead_of: Option<String>,
}

/// An alias, so that clap takes the list as one value.
type Rows = Vec<usize>;

fn rows(text: &str) -> Result<Rows, &'static str> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last): (usize, usize) = first.trim().parse().ok().zip(last.trim().parse().ok())?;
        (first <= last && last - first < 1 << 26).then_some(first..=last)
    };
    let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
    Ok(ranges.ok_or("expected rows or ranges of them, such as 7 or 0-99,150")?.into_iter().flatten().collect())
}

impl From<QuestionFlags> for Question {
    fn from(QuestionFlags { states, against, action, instead_of }: QuestionFlags) -> Self {
        Self { states: states.unwrap_or_default(), against: against.unwrap_or_default(), action, instead_of }
    }
}

/// Explain a decision in one state, or the mean over several
#[derive(clap::Args)]
pub(in crate::cli) struct Why {
    #[command(flatten)]
    question: QuestionFlags,
    #[command(flatten)]
    subject: Subject,
}

impl Why {
    pub fn execute(self) -> Result<()> {
        let explanation = self.subject.read()?.1.explain(&self.question.into())?;
        self.subject.answer(&Page::of_explanation(&explanation), &explanation)
    }
}

/// Give the action and the reasons for it in each state; --out also writes them as .npy arrays
#[derive(clap::Args)]
pub(in crate::cli) struct Predict {
    #[command(flatten)]
    question: QuestionFlags,
    #[command(flatten)]
    subject: Subject,
}

impl Predict {
    pub fn execute(self) -> Result<()> {
        let ((explainer, reading), question) = (self.subject.read()?, Question::from(self.question));
        let answers = reading.contributions(&question)?;
        let reading = if question.states.is_empty() { reading } else { reading.select(&question.states)? };
        let (states, concepts, outputs) = (reading.count(), explainer.concepts().len(), explainer.outputs().len());
        let page = Page::of_contributions(&explainer, &question.states, &answers);
        let mut answer =
            json!({ "concept_names": explainer.concepts(), "levels": LEVELS, "output_names": explainer.outputs() });
        if let Some(folder) = &self.subject.out {
            save_array(
                &folder.join("actions.npy"),
                &[states],
                &answers.actions.iter().map(|&action| action as i64).collect::<Vec<_>>(),
            )?;
            save_array(&folder.join("outputs.npy"), &[states, outputs], &reading.outputs())?;
            save_array(&folder.join("bias.npy"), &[states], &answers.bias)?;
            save_array(&folder.join("probabilities.npy"), &[states, 3, concepts], reading.probabilities())?;
            save_array(&folder.join("contributions.npy"), &[states, 3, concepts], &answers.values)?;
        } else if self.subject.json {
            let nested = |values: &[f32]| {
                values.chunks(3 * concepts).map(|state| json!(state.chunks(concepts).collect::<Vec<_>>())).collect()
            };
            answer["actions"] = answers.actions.iter().map(|&action| explainer.outputs()[action].as_str()).collect();
            answer["outputs"] = reading.outputs().chunks(outputs).collect();
            answer["bias"] = answers.bias.into();
            answer["probabilities"] = nested(reading.probabilities());
            answer["contributions"] = nested(&answers.values);
        }
        self.subject.answer(&page, &answer)
    }
}

/// Tag each trace with its top three concepts
#[derive(clap::Args)]
pub(in crate::cli) struct Tag {
    /// The name of each state's trace
    #[arg(long, value_name = "FILE")]
    traces: PathBuf,
    /// List only the traces with this tag, the most intense first
    #[arg(long)]
    concept: Option<String>,
    #[command(flatten)]
    subject: Subject,
}

impl Tag {
    pub fn execute(self) -> Result<()> {
        let all = self.subject.traces(&self.traces)?;
        let traces = if let Some(concept) = &self.concept { all.tagged(concept)? } else { all };
        self.subject.answer(&Page::of_traces(&traces, self.concept.as_deref()), &traces)
    }
}

/// Compare two controllers' scores on the traces of each concept
#[derive(clap::Args)]
pub(in crate::cli) struct Compare {
    /// The name of each state's trace
    #[arg(long, value_name = "FILE")]
    traces: PathBuf,
    /// A table of three columns: the trace, and each controller's score on it
    #[arg(long, value_name = "FILE")]
    metric: PathBuf,
    #[command(flatten)]
    subject: Subject,
}

impl Compare {
    pub fn execute(self) -> Result<()> {
        let (metric, controllers) = Input::new(self.metric).metric()?;
        let contrasts = self.subject.traces(&self.traces)?.compare(&metric)?;
        self.subject.answer(
            &Page::of_contrasts(&contrasts, &controllers),
            &json!({ "controllers": controllers, "comparison": contrasts }),
        )
    }
}

/// Show which concepts a data set barely exercises
#[derive(clap::Args)]
pub(in crate::cli) struct Gaps {
    #[command(flatten)]
    subject: Subject,
}

impl Gaps {
    pub fn execute(self) -> Result<()> {
        let exercise = self.subject.read()?.1.exercise();
        self.subject.answer(&Page::of_exercise(&exercise), &json!({ "concepts": exercise }))
    }
}
