//! A config's `[explainer]` table: which files to read, and how they become examples.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;

use crate::cli::embedding::Embedding;
use crate::cli::names::Names;
use crate::explainer::{Examples, Outputs};
use crate::files::Input;
use crate::{Concepts, Error, Result, SharedRows};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::cli) struct Sources {
    pub embeddings: Option<Input>,
    #[serde(alias = "outputs")]
    pub actions: Option<Input>,
    pub continuous: Option<bool>,
    pub action_names: Option<Names>,
    pub concept_scores: Option<Input>,
    pub descriptions: Option<Input>,
    pub description_embeddings: Option<Input>,
    pub concept_names: Option<Names>,
    pub concept_texts: Option<Names>,
    pub concept_embeddings: Option<Input>,
    pub test: Option<TestSources>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::cli) struct TestSources {
    embeddings: Input,
    #[serde(alias = "outputs")]
    actions: Input,
    concept_scores: Option<Input>,
    descriptions: Option<Input>,
    description_embeddings: Option<Input>,
}

/// What the files say about some states.
pub(super) struct States {
    pub embeddings: SharedRows<'static>,
    pub outputs: Outputs,
    pub scores: Option<SharedRows<'static>>,
}

impl States {
    pub fn examples(&self) -> Examples<'_> {
        Examples {
            embeddings: &*self.embeddings,
            outputs: &self.outputs,
            scores: self.scores.as_deref().map(|scores| scores as _),
        }
    }
}

pub(super) struct Loaded {
    pub concepts: Vec<String>,
    /// Of the embeddings.
    pub columns: Option<Vec<String>>,
    pub training: States,
    pub test: Option<States>,
}

/// The keys `concept_scores`, `descriptions` and `description_embeddings`.
type Scores<'a> = [&'a Option<Input>; 3];

impl Sources {
    pub fn inputs(&mut self) -> impl Iterator<Item = &mut Input> {
        let test = self.test.iter_mut().flat_map(|test| {
            let optional = [&mut test.concept_scores, &mut test.descriptions, &mut test.description_embeddings];
            optional.into_iter().flatten().chain([&mut test.embeddings, &mut test.actions])
        });
        let names = [&mut self.action_names, &mut self.concept_names, &mut self.concept_texts]
            .into_iter()
            .flatten()
            .filter_map(Names::file);
        let own = [
            &mut self.embeddings,
            &mut self.actions,
            &mut self.concept_scores,
            &mut self.descriptions,
            &mut self.description_embeddings,
            &mut self.concept_embeddings,
        ];
        own.into_iter().flatten().chain(names).chain(test)
    }

    pub(super) fn load(&self, embedding: &Embedding<'_>) -> Result<Loaded> {
        let missing = |key| Error::bad_option(key, "missing", "set in the config's `[explainer]` table");
        let embeddings = self.embeddings.as_ref().ok_or_else(|| missing("`embeddings`"))?;
        let actions = self.actions.as_ref().ok_or_else(|| missing("`actions`"))?;
        let own: Scores<'_> = [&self.concept_scores, &self.descriptions, &self.description_embeddings];
        let tested: Scores<'_> = self
            .test
            .as_ref()
            .map_or([&None; 3], |test| [&test.concept_scores, &test.descriptions, &test.description_embeddings]);
        for (keys, least) in [(own, 1), (tested, 0)] {
            let count = keys.into_iter().flatten().count();
            if !(least..=1).contains(&count) {
                return Err(Error::bad_option(
                    "the number of `concept_scores`, `descriptions` and `description_embeddings` keys",
                    count,
                    "1",
                ));
            }
        }
        let (columns, score_columns) = (embeddings.column_names()?, self.score_columns()?);
        let mut training = self.states(embeddings.rows()?, actions, self.continuous)?;
        let continuous = Some(training.outputs.is_continuous());
        let mut test = self
            .test
            .as_ref()
            .map(|test| self.states(test.embeddings.rows_in_order(columns.as_deref())?, &test.actions, continuous))
            .transpose()?;

        let directions = [own, tested]
            .iter()
            .any(|keys| keys[1].is_some() || keys[2].is_some())
            .then(|| self.directions(embedding))
            .transpose()?;
        training.scores = scores(own, None, &training, directions.as_ref(), embedding)?;
        if let Some(test) = &mut test {
            test.scores = scores(tested, score_columns.as_deref(), test, directions.as_ref(), embedding)?;
        }
        let count = training.scores.as_ref().map_or(0, |scores| scores.width());
        let concepts = match (&self.concept_names, directions, score_columns) {
            (Some(names), ..) => names.read(Some(count))?,
            (_, Some(directions), _) => directions.names().into(),
            (.., columns) => {
                columns.unwrap_or_else(|| (0..count).map(|concept| format!("concept {concept}")).collect())
            }
        };
        Ok(Loaded { concepts, columns, training, test })
    }

    /// The header of the training scores. The test scores must have the same columns, in any order.
    fn score_columns(&self) -> Result<Option<Vec<String>>> {
        let Some(input) = &self.concept_scores else { return Ok(None) };
        input.check_scores()?;
        let Some(columns) = input.column_names()? else { return Ok(None) };
        let distinct = BTreeSet::from_iter(&columns);
        if distinct.len() < columns.len() {
            return Err(Error::unreadable(input.path.display(), "its first row names a column twice"));
        }
        if let Some(tested) = self.test.as_ref().and_then(|test| test.concept_scores.as_ref())
            && tested.column_names()?.is_some_and(|own| BTreeSet::from_iter(&own) != distinct)
        {
            return Err(Error::unreadable(tested.path.display(), "its columns are not those of the training scores"));
        }
        Ok(Some(columns))
    }

    fn states(&self, embeddings: SharedRows<'static>, actions: &Input, continuous: Option<bool>) -> Result<States> {
        let mut outputs = actions.outputs(embeddings.count(), continuous)?;
        Error::check_rows(&actions.path.display().to_string(), outputs.count(), embeddings.name(), embeddings.count())?;
        if let Some(names) = &self.action_names {
            outputs = outputs.named(&names.read(None)?)?;
        }
        Ok(States { embeddings, outputs, scores: None })
    }

    /// The embedded concepts. With nothing else to go by, their names are their texts.
    fn directions(&self, embedding: &Embedding<'_>) -> Result<Concepts> {
        match (&self.concept_embeddings, self.concept_texts.as_ref().or(self.concept_names.as_ref())) {
            (Some(input), _) => input.concepts(),
            (_, Some(texts)) => embedding.concepts(texts, None),
            _ => Err(Error::bad_option(
                "`concept_texts`",
                "missing",
                "set beside descriptions, unless `concept_embeddings` is",
            )),
        }
    }
}

fn scores(
    keys: Scores<'_>,
    columns: Option<&[String]>,
    states: &States,
    concepts: Option<&Concepts>,
    embedding: &Embedding<'_>,
) -> Result<Option<SharedRows<'static>>> {
    let (name, count) = (states.embeddings.name(), states.embeddings.count());
    let descriptions = match keys {
        [Some(scores), ..] => return scores.rows_in_order(columns).map(Some),
        [_, Some(input), _] => {
            let (path, texts) = (input.path.display().to_string(), input.passages(Some(count))?);
            // Before they are paid for.
            Error::check_rows(&path, texts.len(), name, count)?;
            Arc::new(embedding.embed(&path, &texts)?)
        }
        [.., Some(input)] => input.rows()?,
        _ => return Ok(None),
    };
    concepts.map(|concepts| Ok(Arc::new(concepts.similarities(&*descriptions)?) as _)).transpose()
}
