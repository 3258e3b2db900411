//! The explainer, and its answers.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use serde_json::json;

use super::engine::{Engine, in_live_pool};
use super::matrix::Matrix;
use super::{Vector, parse, to_json};
use crate::Error;
use crate::explainer::{self, Examples, Metric, Question, TrainOptions, Trained};
use crate::report::pages::Page;

#[pyclass(frozen, get_all, module = "ccgpu._native")]
pub(super) struct Answer {
    json: String,
    text: String,
    html: String,
}

impl Answer {
    fn new(page: &Page, answer: &impl serde::Serialize) -> Self {
        Self { json: to_json(answer), text: console::strip_ansi_codes(&page.to_string()).into(), html: page.to_html() }
    }
}

#[pyclass(frozen, module = "ccgpu._native")]
pub(super) struct Outputs(explainer::Outputs);

#[pymethods]
impl Outputs {
    #[staticmethod]
    fn actions(actions: Vec<String>) -> PyResult<Self> {
        Ok(Self(explainer::Outputs::actions("y", &actions)?))
    }

    #[staticmethod]
    fn values(values: &Matrix, names: Option<Vec<String>>, are_logits: bool) -> PyResult<Self> {
        let outputs = explainer::Outputs::values(&*values.0)?;
        let outputs = if are_logits { outputs.largest() } else { outputs };
        Ok(Self(if let Some(names) = names { outputs.named(&names)? } else { outputs }))
    }
}

/// Embeddings, outputs and concept scores.
type States<'py> = (Bound<'py, Matrix>, Bound<'py, Outputs>, Option<Bound<'py, Matrix>>);

fn examples<'a>((embeddings, outputs, scores): &'a States<'_>) -> Examples<'a> {
    Examples {
        embeddings: &*embeddings.get().0,
        outputs: &outputs.get().0,
        scores: scores.as_ref().map(|scores| &*scores.get().0 as _),
    }
}

#[pyclass(frozen, module = "ccgpu._native")]
pub(super) struct Explainer(explainer::Explainer);

#[pymethods]
impl Explainer {
    #[new]
    fn new(encoded: &[u8]) -> PyResult<Self> {
        Ok(Self(explainer::Explainer::decode(encoded).map_err(|cause| Error::unreadable("the pickle", cause))?))
    }

    fn __getnewargs__(&self) -> (Vec<u8>,) {
        (self.0.encode(),)
    }

    #[staticmethod]
    fn train(
        py: Python<'_>,
        engine: &Engine,
        states: States<'_>,
        names: Vec<String>,
        columns: Option<Vec<String>>,
        test: Option<States<'_>>,
        options: &str,
    ) -> PyResult<(Self, Answer)> {
        let (options, states, test): (TrainOptions, _, _) =
            (parse(options)?, examples(&states), test.as_ref().map(examples));
        let (Trained { explainer, training }, device) =
            engine.run(py, |engine| engine.train_with_device(states, &names, test, &options))?;
        Ok((Self(explainer.with_columns(columns)), Answer::new(&Page::of_training(&training, &device), &training)))
    }

    #[staticmethod]
    fn open(path: PathBuf) -> PyResult<Self> {
        Ok(Self(explainer::Explainer::open(path)?))
    }

    #[staticmethod]
    fn from_agua(
        mapping: PathBuf,
        output: PathBuf,
        concepts: Option<Vec<String>>,
        actions: Option<Vec<String>>,
    ) -> PyResult<Self> {
        Ok(Self(explainer::Explainer::import(mapping, output, concepts, actions)?))
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        Ok(self.0.save(path)?)
    }

    fn columns(&self) -> Option<&[String]> {
        self.0.columns()
    }

    /// The concepts, the outputs, and whether those are continuous.
    fn names(&self) -> (&[String], &[String], bool) {
        (self.0.concepts(), self.0.outputs(), self.0.is_continuous())
    }

    fn evaluate(&self, py: Python<'_>, engine: &Engine, states: States<'_>) -> PyResult<Answer> {
        let states = examples(&states);
        let found = engine.run(py, |engine| engine.evaluate(&self.0, states))?;
        Ok(Answer::new(&Page::of_evaluation(&found), &found))
    }

    fn read(&self, py: Python<'_>, engine: &Engine, embeddings: &Matrix) -> PyResult<Reading> {
        engine.run(py, |engine| engine.read(&self.0, &*embeddings.0)).map(Reading)
    }
}

#[pyclass(frozen, module = "ccgpu._native")]
pub(super) struct Reading(explainer::Reading);

impl Reading {
    fn ask<T: Send>(&self, py: Python<'_>, work: impl FnOnce(&explainer::Reading) -> T + Send) -> T {
        py.detach(|| in_live_pool(|| work(&self.0)))
    }
}

#[pymethods]
impl Reading {
    fn probabilities<'py>(&self, py: Python<'py>) -> Vector<'py, f32> {
        PyArray1::from_slice(py, self.0.probabilities())
    }

    fn outputs<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        self.ask(py, explainer::Reading::outputs).into_pyarray(py)
    }

    fn actions<'py>(&self, py: Python<'py>) -> Vector<'py, usize> {
        self.ask(py, explainer::Reading::actions).into_pyarray(py)
    }

    fn explain(&self, py: Python<'_>, question: &str) -> PyResult<Answer> {
        let question: Question = parse(question)?;
        let explanation = self.ask(py, |reading| reading.explain(&question))?;
        Ok(Answer::new(&Page::of_explanation(&explanation), &explanation))
    }

    /// The values, and the biases.
    fn contributions<'py>(&self, py: Python<'py>, question: &str) -> PyResult<(Vector<'py, f32>, Vector<'py, f64>)> {
        let question: Question = parse(question)?;
        let answers = self.ask(py, |reading| reading.contributions(&question))?;
        Ok((answers.values.into_pyarray(py), answers.bias.into_pyarray(py)))
    }

    fn tag(&self, traces: Vec<String>, concept: Option<&str>) -> PyResult<Answer> {
        let all = self.0.traces("traces", &traces)?;
        let traces = if let Some(concept) = concept { all.tagged(concept)? } else { all };
        Ok(Answer::new(&Page::of_traces(&traces, concept), &traces))
    }

    fn compare(
        &self,
        traces: Vec<String>,
        scores: Vec<(String, [f64; 2])>,
        controllers: [String; 2],
    ) -> PyResult<Answer> {
        let contrasts = self.0.traces("traces", &traces)?.compare(&Metric { input: "metric".into(), scores })?;
        Ok(Answer::new(
            &Page::of_contrasts(&contrasts, &controllers),
            &json!({ "controllers": controllers, "comparison": contrasts }),
        ))
    }

    fn gaps(&self) -> Answer {
        let exercise = self.0.exercise();
        Answer::new(&Page::of_exercise(&exercise), &json!({ "concepts": exercise }))
    }
}
