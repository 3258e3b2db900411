//! `ccgpu text`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;

use super::compute::{ComputeFlags, progress_bar};
use super::config::{Config, read_text};
use super::names::Names;
use super::{print, print_json};
use crate::files::{Input, save_array};
use crate::output::write_atomically;
use crate::report::{counted, printable};
use crate::text::{Client, Plan, Survey, concept_name, drop_duplicates, render};
use crate::{Error, Result, Rows};

/// Propose concepts, describe states, and embed texts
#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Propose concepts from a survey, add your own, and drop near duplicates
    Concepts {
        /// A config with a `[concepts]` table
        config: PathBuf,
        #[command(flatten)]
        job: Job,
    },
    /// Put each state of a table into words, with a language model or a template alone
    Describe {
        /// A config with a `[describe]` table
        config: PathBuf,
        #[command(flatten)]
        job: Job,
    },
    /// Turn texts into vectors, with a local model unless a config names an API
    Embed {
        /// One text per line or row
        texts: PathBuf,
        /// The column that holds them
        #[arg(long)]
        key: Option<String>,
        /// A name on the Hugging Face hub, or a folder [default: sentence-transformers/all-MiniLM-L6-v2]
        #[arg(long)]
        model: Option<String>,
        /// A config with an `[embedding]` table
        #[arg(long)]
        config: Option<PathBuf>,
        #[command(flatten)]
        job: Job,
    },
}

#[derive(clap::Args)]
pub(super) struct Job {
    /// The file to write: .txt or .jsonl for texts, and .npy for vectors
    #[arg(long, value_name = "FILE", required_unless_present = "dry_run")]
    out: Option<PathBuf>,
    /// Count the requests that would be sent, and send none
    #[arg(long)]
    dry_run: bool,
    /// Print the summary as JSON, and nothing else
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compute: ComputeFlags,
}

/// A config's `[concepts]` table.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Proposal {
    pub survey: Option<PathBuf>,
    subject: String,
    count: usize,
    pub own: Option<Names>,
    threshold: f64,
}

impl Default for Proposal {
    fn default() -> Self {
        Self { survey: None, subject: "a learned controller".into(), count: 16, own: None, threshold: 0.875 }
    }
}

/// A config's `[describe]` table.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Description {
    pub states: Option<Input>,
    pub prompt: Option<PathBuf>,
    pub template: Option<PathBuf>,
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Concepts { config, job } => {
                let config = Config::read(&config)?;
                job.concepts(&config).map_err(|error| config.locate(&["concepts", "embedding", "chat"], error))
            }
            Self::Describe { config, job } => {
                let config = Config::read(&config)?;
                job.describe(&config).map_err(|error| config.locate(&["describe", "chat"], error))
            }
            Self::Embed { texts, key, model, config, job } => {
                let mut config = config.as_deref().map_or_else(|| Ok(Config::default()), Config::read)?;
                config.embedding.model = model.or(config.embedding.model);
                job.embed(&Input { key, ..Input::new(texts) }, &config)
                    .map_err(|error| config.locate(&["embedding"], error))
            }
        }
    }
}

fn chat(config: &Config) -> Result<Client> {
    if config.chat.url.is_none() {
        return Err(Error::bad_option(
            "`url` in `[chat]`",
            "missing",
            "the base of an OpenAI-compatible API; there is no default host",
        ));
    }
    let mut client = Client::new(&config.chat)?;
    client.on_progress(progress_bar());
    Ok(client)
}

impl Job {
    /// The file to write, unless this is a dry run. It is checked before anything is paid for.
    fn target(&self, extensions: &[&str], inputs: &[&Path]) -> Result<Option<&Path>> {
        let Some(out) = self.out.as_deref().filter(|_| !self.dry_run) else { return Ok(None) };
        if !extensions.iter().any(|wanted| out.extension().is_some_and(|extension| extension == *wanted)) {
            Err(Error::bad_option("--out", out.display(), format!("a .{} file", extensions.join(" or ."))))
        } else if out
            .canonicalize()
            .is_ok_and(|out| inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == out)))
        {
            Err(Error::unreadable(out.display(), "is one of the inputs, so it is not overwritten"))
        } else {
            Ok(Some(out))
        }
    }

    fn say(&self, json: serde_json::Value, words: std::fmt::Arguments<'_>) -> Result<()> {
        if self.json { print_json(&json) } else { print(words) }
    }

    fn show_plan(&self, plan: Plan, note: &str) -> Result<()> {
        let (requests, characters) = (counted(plan.requests, "request"), counted(plan.characters, "character"));
        self.say(
            json!(plan),
            format_args!(
                "Would send {requests} with {characters}. The cache has {} already.{note}",
                counted(plan.cached, "answer")
            ),
        )
    }

    fn concepts(&self, config: &Config) -> Result<()> {
        let Proposal { survey, subject, count, own, threshold } = &config.concepts;
        let own_file = if let Some(Names::File(input)) = own { Some(input.path.as_path()) } else { None };
        let target =
            self.target(&["txt", "jsonl"], &survey.as_deref().into_iter().chain(own_file).collect::<Vec<_>>())?;
        let (own, text) =
            (own.as_ref().map(Names::concept_texts).transpose()?, survey.as_deref().map(read_text).transpose()?);
        if own.is_none() && text.is_none() {
            return Err(Error::bad_option(
                "`survey`",
                "missing",
                "set in the config's `[concepts]` table, unless `own` is",
            ));
        } else if let Some(path) = survey.as_ref().filter(|_| text.as_ref().is_some_and(|text| text.trim().is_empty()))
        {
            return Err(Error::unreadable(path.display(), "is empty"));
        } else if !(1..=200).contains(count) {
            return Err(Error::bad_option("count", count, "from 1 to 200"));
        }
        let asking = text
            .as_ref()
            .map(|text| chat(config).map(|client| (client, Survey { text, subject, count: *count })))
            .transpose()?;
        let Some(out) = target else {
            let plan = asking.map(|(client, survey)| client.plan_proposal(survey)).transpose()?.unwrap_or_default();
            return self.show_plan(
                plan,
                if config.embedding.url.is_some() {
                    " Embedding the concepts takes one more request for every 32."
                } else {
                    ""
                },
            );
        };
        let engine = self.compute.engine(config.compute.clone())?;
        let embedder = engine.embedder(&config.embedding)?;
        let proposed = asking.map(|(client, survey)| client.propose(survey)).transpose()?;
        let all: Vec<String> =
            own.into_iter().chain(proposed).flatten().filter(|text| !text.trim().is_empty()).collect();
        let (kept, dropped) = drop_duplicates(&embedder, &all, *threshold)?;
        write_texts(out, &kept)?;
        let name = |text| printable(concept_name(text));
        let drops = dropped.iter().map(|drop| {
            let reason =
                if drop.cosine < *threshold { "the same name".into() } else { format!("cosine {:.3}", drop.cosine) };
            format!("Dropped {:?}, which is like {:?} ({reason}).\n", name(&drop.concept), name(&drop.like))
        });
        let lines: String = kept.iter().map(|text| format!("  {}\n", name(text))).chain(drops).collect();
        self.say(
            json!({ "concepts": kept, "dropped": dropped }),
            format_args!("{lines}Wrote {} to {}", counted(kept.len(), "concept"), out.display()),
        )
    }

    fn describe(&self, config: &Config) -> Result<()> {
        let Description { states, prompt, template } = &config.describe;
        let states = states
            .as_ref()
            .ok_or_else(|| Error::bad_option("`states`", "missing", "set in the config's `[describe]` table"))?;
        let ((Some(path), None) | (None, Some(path))) = (prompt, template) else {
            return Err(Error::bad_option("the number of `prompt` and `template` keys", 2 * prompt.iter().len(), "1"));
        };
        let target = self.target(&["txt", "jsonl"], &[&states.path, path])?;
        let client = prompt.as_ref().map(|_| chat(config)).transpose()?;
        let texts = render(&path.display().to_string(), &read_text(path)?, &states.records()?)?;
        let first = texts.first().ok_or_else(|| Error::Empty { input: states.path.display().to_string() })?;
        let Some(out) = target else {
            let sample: String = first.lines().map(|line| format!("\n  {}", printable(line))).collect();
            return self.show_plan(
                client.map(|client| client.plan(&texts)).transpose()?.unwrap_or_default(),
                &format!(" Row 0 gives:\n{sample}"),
            );
        };
        let texts = if let Some(client) = client { client.complete(&texts)? } else { texts };
        write_texts(out, &texts)?;
        self.say(
            json!({ "descriptions": texts.len() }),
            format_args!("Wrote {} to {}", counted(texts.len(), "description"), out.display()),
        )
    }

    fn embed(&self, input: &Input, config: &Config) -> Result<()> {
        let (target, name, texts) =
            (self.target(&["npy"], &[&input.path])?, input.path.display().to_string(), input.passages(None)?);
        if target.is_none() && config.embedding.url.is_none() {
            return self.show_plan(Plan::default(), " The model is local.");
        }
        let engine = self.compute.engine(config.compute.clone())?;
        let embedder = engine.embedder(&config.embedding)?;
        let Some(out) = target else { return self.show_plan(embedder.plan(&name, &texts)?, "") };
        let start = std::time::Instant::now();
        let vectors = embedder.embed(&name, &texts)?;
        let (rows, columns, seconds) = (vectors.count(), vectors.width(), start.elapsed().as_secs_f64());
        save_array(
            out,
            &[rows, columns],
            &vectors.to_vec()?.into_iter().map(|value| value as f32).collect::<Vec<_>>(),
        )?;
        let summary = json!({ "rows": rows, "columns": columns, "seconds": seconds });
        self.say(summary, format_args!("Wrote {} of {columns} values to {}", counted(rows, "vector"), out.display()))
    }
}

/// A line each. Only JSON Lines keeps a text's own line breaks.
fn write_texts(path: &Path, texts: &[String]) -> Result<()> {
    let is_json = path.extension().is_some_and(|extension| extension == "jsonl");
    let line = |text: &String| {
        if is_json {
            json!({ "text": text }).to_string()
        } else {
            text.split_whitespace().collect::<Vec<_>>().join(" ")
        }
    };
    write_atomically(path, |file| texts.iter().try_for_each(|text| writeln!(file, "{}", line(text))))
}
