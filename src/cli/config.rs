//! The config file. Each command reads the tables that it needs.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::de::DeTable;

use super::explainer::Sources;
use super::names::Names;
use super::study::Study;
use super::text::{Description, Proposal};
use crate::explainer::TrainOptions;
use crate::text::Endpoint;
use crate::{Error, FitOptions, Options, Result, Settings};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    pub data: Study,
    /// Each is `data` with some keys replaced.
    pub compare: Vec<Study>,
    pub fit: FitOptions,
    pub analysis: Options,
    pub explainer: Sources,
    pub train: TrainOptions,
    pub concepts: Proposal,
    pub describe: Description,
    pub embedding: Endpoint,
    pub chat: Endpoint,
    pub compute: Settings,
    #[serde(skip)]
    path: PathBuf,
    #[serde(skip)]
    pub text: String,
}

/// A whole text file, the same however its editor marks and ends lines.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).map_err(|error| Error::unreadable(path.display(), error))?;
    match text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n") {
        text if text.contains('\0') => Err(Error::unreadable(path.display(), "is not UTF-8 text")),
        text => Ok(text),
    }
}

impl Config {
    /// Reads a config, and makes its paths relative to its own folder.
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        let parsed: Self = toml::from_str(&text).map_err(|error| match error.span() {
            // The usual message quotes the line, and would print a key that was pasted there.
            Some(span) if text.get(span.clone()).is_some_and(is_secret) => {
                let advice =
                    "is unknown; a key belongs in an environment variable, and that variable's name in `key_env`";
                Error::unreadable(place(path, &text, span.start), format!("`{}` {advice}", &text[span]))
            }
            _ => Error::unreadable(path.display(), error.to_string().trim_end()),
        })?;
        let mut config = Self { path: path.into(), text, ..parsed };
        config.rebase(path.parent().unwrap_or(Path::new("")));
        config.analysis.validate().map_err(|error| config.locate(&["analysis"], error))?;
        // Reports quote the config, so a secret in any table is refused.
        config.embedding.validate().map_err(|error| config.locate(&["embedding"], error))?;
        config.chat.validate().map_err(|error| config.locate(&["chat"], error))?;
        Ok(config)
    }

    fn rebase(&mut self, folder: &Path) {
        let Self { data, compare, explainer, concepts, describe, embedding, chat, compute, .. } = self;
        let studies = compare.iter_mut().chain([data]).flat_map(Study::inputs);
        let inputs = studies
            .chain(explainer.inputs())
            .chain(&mut describe.states)
            .chain(concepts.own.as_mut().and_then(Names::file));
        inputs.for_each(|input| input.rebase(folder));
        let paths = [
            &mut compute.pipeline_cache,
            &mut embedding.cache,
            &mut chat.cache,
            &mut concepts.survey,
            &mut describe.prompt,
            &mut describe.template,
        ];
        paths.into_iter().flatten().for_each(|path| *path = folder.join(&path));
        if let Some(model) =
            embedding.model.as_mut().filter(|model| embedding.url.is_none() && folder.join(model).is_dir())
        {
            *model = folder.join(&model).display().to_string();
        }
    }

    /// Adds the file and line to an error about a key that one of these tables sets.
    pub fn locate(&self, tables: &[&str], error: Error) -> Error {
        let key = match error {
            Error::BadOption { key, .. } => key,
            Error::NameCount { .. } => "concept_names",
            _ => return error,
        };
        let all = DeTable::parse(&self.text).map(toml::Spanned::into_inner).unwrap_or_default();
        let Some(value) = tables.iter().find_map(|table| all.get(*table)?.get_ref().get(key)) else { return error };
        Error::unreadable(place(&self.path, &self.text, value.span().start), error)
    }
}

fn place(path: &Path, text: &str, offset: usize) -> String {
    format!("{}, line {}", path.display(), 1 + text[..offset].matches('\n').count())
}

fn is_secret(key: &str) -> bool {
    let is_bare = key.chars().all(|letter| letter.is_ascii_alphabetic() || "-_".contains(letter));
    is_bare
        && ["key", "token", "secret", "password", "authorization"].iter().any(|end| key.to_lowercase().ends_with(end))
}
