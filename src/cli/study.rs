//! A config's `[data]` table: which files to read, and how they become a report.

use std::sync::Arc;

use serde::Deserialize;

use super::embedding::Embedding;
use super::names::Names;
use crate::files::Input;
use crate::{
    ColumnMap, Concepts, Dataset, Engine, Error, FitOptions, Labels, Moments, Options, Report, Result, Selection,
    SharedRows,
};

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Study {
    pub name: Option<String>,
    pub representations: Option<Input>,
    pub texts: Option<Input>,
    pub concepts: Option<Input>,
    pub concept_texts: Option<Names>,
    pub labels: Option<Input>,
    pub examples: Option<Input>,
    pub concept_names: Option<Names>,
    pub sample_names: Option<Input>,
    pub candidates: Option<Input>,
    pub candidate_names: Option<Input>,
    pub filter: Option<Input>,
    pub exclude_rows: Option<Vec<usize>>,
    pub exclude_columns: Option<Vec<usize>>,
    pub standardize: Option<bool>,
}

/// A report, with the vectors that were found on the way, in the space of the user's files.
pub(super) struct Outcome {
    pub report: Report,
    pub fitted: Vec<Vec<f64>>,
    pub missing: Vec<Vec<f64>>,
}

/// The samples as they are analysed, and how they relate to those in the files.
struct Samples {
    rows: SharedRows<'static>,
    /// For each row of the files, whether it is kept.
    is_kept: Vec<bool>,
    columns: Option<ColumnMap>,
}

impl Study {
    pub fn inputs(&mut self) -> impl Iterator<Item = &mut Input> {
        let names = [&mut self.concept_names, &mut self.concept_texts].into_iter().flatten().filter_map(Names::file);
        let Self {
            representations,
            texts,
            concepts,
            labels,
            examples,
            sample_names,
            candidates,
            candidate_names,
            filter,
            ..
        } = self;
        [representations, texts, concepts, labels, examples, sample_names, candidates, candidate_names, filter]
            .into_iter()
            .flatten()
            .chain(names)
    }

    fn concept_sources(&self) -> usize {
        [&self.concepts, &self.labels, &self.examples].into_iter().flatten().count() + self.concept_texts.iter().len()
    }

    /// These keys, and those of `base` where none is set. Concepts and their names are replaced together.
    pub fn over(self, base: Self) -> Self {
        let base = if self.concept_sources() > 0 && base.concept_sources() > 0 {
            Self { concepts: None, concept_texts: None, labels: None, examples: None, concept_names: None, ..base }
        } else {
            base
        };
        let has_samples = self.representations.is_some() || self.texts.is_some();
        Self {
            name: self.name.or(base.name),
            representations: if has_samples { self.representations } else { base.representations },
            texts: if has_samples { self.texts } else { base.texts },
            concept_texts: self.concept_texts.or(base.concept_texts),
            concepts: self.concepts.or(base.concepts),
            labels: self.labels.or(base.labels),
            examples: self.examples.or(base.examples),
            concept_names: self.concept_names.or(base.concept_names),
            sample_names: self.sample_names.or(base.sample_names),
            candidate_names: self.candidate_names.or(base.candidate_names),
            candidates: self.candidates.or(base.candidates),
            filter: self.filter.or(base.filter),
            exclude_rows: self.exclude_rows.or(base.exclude_rows),
            exclude_columns: self.exclude_columns.or(base.exclude_columns),
            standardize: self.standardize.or(base.standardize),
        }
    }

    /// The samples' file, once it is clear that they and the concepts have exactly one source.
    pub fn check(&self) -> Result<&Input> {
        match (self.concept_sources(), &self.representations, &self.texts) {
            (1, Some(input), None) | (1, None, Some(input)) => Ok(input),
            (1, None, None) => {
                Err(Error::bad_option("`representations`", "missing", "the path of the samples, unless `texts` is set"))
            }
            (1, ..) => Err(Error::bad_option(
                "texts",
                "set",
                "left out beside `representations`; texts that name the samples are `sample_names`",
            )),
            (sources, ..) => Err(Error::bad_option(
                "the number of `concepts`, `concept_texts`, `labels` and `examples` keys",
                sources,
                "1",
            )),
        }
    }

    /// The samples and the given concept vectors, for timing.
    pub fn samples_and_concepts(&self) -> Result<(SharedRows<'static>, Concepts)> {
        let samples = self.samples(self.check()?.rows()?)?;
        let input =
            self.concepts.as_ref().ok_or_else(|| Error::bad_option("`concepts`", "missing", "set for `bench`"))?;
        let concepts = vectors(input, None, samples.columns.as_ref())?;
        Ok((samples.rows, concepts))
    }

    pub fn run(
        &self,
        engine: &Engine,
        embedding: &Embedding<'_>,
        fit: &FitOptions,
        options: &Options,
    ) -> Result<Outcome> {
        let input = self.check()?;
        let embedded = || {
            self.concept_texts.as_ref().map(|texts| embedding.concepts(texts, self.concept_names.as_ref())).transpose()
        };
        if Moments::FORMAT.is_in(&input.path) {
            let needs_rows = [
                self.labels.is_some(),
                self.filter.is_some(),
                self.exclude_rows.is_some(),
                self.exclude_columns.is_some(),
            ];
            if needs_rows.contains(&true) || self.standardize == Some(true) {
                return Err(Error::unreadable(
                    input.path.display(),
                    "holds moments, which cannot be labelled, filtered or standardised",
                ));
            }
            let moments = Moments::open(&input.path)?;
            return self.analyze(engine, engine.load_moments(&moments)?, None, embedded()?, fit, options);
        }
        let samples = self.samples(match self.texts {
            Some(_) => Arc::new(embedding.embed(&input.path.display().to_string(), &input.passages(None)?)?),
            None => input.rows()?,
        })?;
        let mut outcome =
            self.analyze(engine, engine.load(&*samples.rows)?, Some(&samples), embedded()?, fit, options)?;
        self.refer_to_files(input, &samples, &mut outcome.report)?;
        Ok(outcome)
    }

    fn samples(&self, mut rows: SharedRows<'static>) -> Result<Samples> {
        let count = rows.count();
        let mut is_kept = self.filter.as_ref().map_or(Ok(vec![true; count]), Input::flags)?;
        if let Some(filter) = self.filter.as_ref().filter(|_| is_kept.len() != count) {
            return Err(Error::unreadable(
                filter.path.display(),
                format!("has {} entries, but {} has {count} rows", is_kept.len(), rows.name()),
            ));
        }
        for &row in self.exclude_rows.iter().flatten() {
            let expected = || format!("below {count}, the number of rows in {}", rows.name());
            *is_kept.get_mut(row).ok_or_else(|| Error::bad_option("exclude_rows", row, expected()))? = false;
        }
        if is_kept.contains(&false) {
            rows = Arc::new(Selection::new(rows, |&row| is_kept[row]));
        }
        let (excluded, standardize) =
            (self.exclude_columns.as_deref().unwrap_or_default(), self.standardize == Some(true));
        let columns =
            (standardize || !excluded.is_empty()).then(|| ColumnMap::new(&*rows, excluded, standardize)).transpose()?;
        if let Some(columns) = &columns {
            rows = Arc::new(columns.samples(rows)?);
        }
        Ok(Samples { rows, is_kept, columns })
    }

    fn analyze(
        &self,
        engine: &Engine,
        mut dataset: Dataset<'_>,
        samples: Option<&Samples>,
        embedded: Option<Concepts>,
        fit: &FitOptions,
        options: &Options,
    ) -> Result<Outcome> {
        let columns = samples.and_then(|samples| samples.columns.as_ref());
        let restore = |vector: &[f64]| columns.map_or_else(|| vector.into(), |columns| columns.restore(vector));
        let (concepts, probes) = match (&self.concepts, &self.examples, self.labels.as_ref().zip(samples)) {
            _ if let Some(concepts) = embedded => {
                (columns.map_or(Ok(concepts.clone()), |columns| columns.concepts(&concepts))?, None)
            }
            (Some(input), ..) => (vectors(input, self.concept_names.as_ref(), columns)?, None),
            (_, Some(input), _) => {
                let (mut examples, labels) = input.examples()?;
                if let Some(columns) = columns {
                    examples = Arc::new(columns.samples(examples)?);
                }
                let fitted = engine.load(&*examples)?.fit(&self.rename(labels)?, fit)?;
                (fitted.concepts, Some(fitted.probes))
            }
            (.., labels) => {
                let (input, samples) =
                    labels.ok_or_else(|| Error::bad_option("`labels`", "missing", "given with samples"))?;
                let fitted = dataset.fit(&self.kept_labels(input, samples)?, fit)?;
                (fitted.concepts, Some(fitted.probes))
            }
        };
        let pool_names = self.candidate_names.clone().map(Names::File);
        let pool = self.candidates.as_ref().map(|input| vectors(input, pool_names.as_ref(), columns)).transpose()?;

        let mut report = dataset.analyze(&concepts, options)?;
        report.candidates =
            pool.map(|pool| dataset.rank_candidates(&concepts, &pool, options.suggestions)).transpose()?;
        let fitted = concepts.vectors().filter(|_| probes.is_some()).map(restore).collect();
        let missing =
            report.completeness.missing.iter().flatten().map(|direction| restore(&direction.vector)).collect();
        Ok(Outcome { report: Report { probes, ..report }, fitted, missing })
    }

    fn kept_labels(&self, input: &Input, samples: &Samples) -> Result<Labels> {
        let mut labels = input.labels(samples.is_kept.len())?;
        if labels.count() != samples.is_kept.len() {
            let cause =
                format!("labels {} samples, but {} has {}", labels.count(), samples.rows.name(), samples.is_kept.len());
            return Err(Error::unreadable(input.path.display(), cause));
        }
        labels.retain(|row| samples.is_kept[row]);
        self.rename(labels)
    }

    fn rename(&self, labels: Labels) -> Result<Labels> {
        match &self.concept_names {
            Some(names) => names.read(Some(labels.names().len())).and_then(|names| labels.named(names)),
            None => Ok(labels),
        }
    }

    /// Numbers rows and columns as the user's files do, and adds each sample's text.
    fn refer_to_files(&self, input: &Input, samples: &Samples, report: &mut Report) -> Result<()> {
        let (found, count) = (&mut report.completeness, samples.is_kept.len());
        if let Some(columns) = &samples.columns {
            found.dominant_columns.iter_mut().for_each(|column| column.index = columns.original(column.index));
        }
        let ends = found
            .missing
            .iter_mut()
            .flatten()
            .flat_map(|direction| direction.high.iter_mut().chain(&mut direction.low));
        let shown: Vec<_> = ends.chain(found.dominant_rows.iter_mut().flatten()).collect();
        if shown.is_empty() {
            return Ok(());
        }
        let texts = match &self.sample_names {
            Some(names) => match names.texts(Some(count))? {
                texts if texts.len() == count => Some(texts),
                texts => {
                    return Err(Error::unreadable(
                        names.path.display(),
                        format!("names {} samples, but {} has {count}", texts.len(), samples.rows.name()),
                    ));
                }
            },
            None if self.texts.is_some() => Some(input.passages(None)?),
            None => input.row_names(true)?.filter(|texts| texts.len() == count),
        };
        let rows: Vec<usize> = (0..count).filter(|&row| samples.is_kept[row]).collect();
        for sample in shown {
            sample.row = rows[sample.row];
            sample.text = texts.as_ref().map(|texts| texts[sample.row].clone());
        }
        Ok(())
    }
}

fn vectors(input: &Input, names: Option<&Names>, columns: Option<&ColumnMap>) -> Result<Concepts> {
    let concepts = match names {
        Some(names) => input.rows().and_then(|rows| Concepts::named(&*rows, names.read(Some(rows.count()))?))?,
        None => input.concepts()?,
    };
    if let Some(columns) = columns { columns.concepts(&concepts) } else { Ok(concepts) }
}
