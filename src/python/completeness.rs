//! Analyses, moments and fitted concepts.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use serde_json::json;

use super::engine::Engine;
use super::matrix::Matrix;
use super::{Vector, parse, to_json};
use crate::Rows;
use crate::report::terminal::Summary;
use crate::{Classifier, Concepts, Error, FitOptions, Labels, Options};

#[pyclass(frozen, module = "ccgpu._native")]
pub(super) struct Report(crate::Report);

#[pymethods]
impl Report {
    fn json(&self) -> String {
        to_json(&self.0)
    }

    fn text(&self) -> String {
        console::strip_ansi_codes(&Summary(&self.0).to_string()).into()
    }

    fn html(&self) -> String {
        self.0.to_html("")
    }

    fn verdict(&self) -> Vec<String> {
        self.0.verdict()
    }

    fn save(&self, folder: PathBuf) -> PyResult<()> {
        Ok(self.0.write_to(folder, "")?)
    }
}

/// Shared, so that an analysis can go on while another thread adds samples.
#[pyclass(module = "ccgpu._native")]
pub(super) struct Moments(Arc<crate::Moments>);

#[pymethods]
impl Moments {
    #[new]
    #[pyo3(signature = (encoded = None))]
    fn new(encoded: Option<&[u8]>) -> PyResult<Self> {
        let moments = encoded.map(crate::Moments::decode).transpose();
        Ok(Self(moments.map_err(|cause| Error::unreadable("the pickle", cause))?.unwrap_or_default().into()))
    }

    #[staticmethod]
    fn open(path: PathBuf) -> PyResult<Self> {
        Ok(Self(crate::Moments::open(path)?.into()))
    }

    #[staticmethod]
    fn are_in(path: PathBuf) -> bool {
        crate::Moments::FORMAT.is_in(&path)
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        Ok(self.0.save(path)?)
    }

    fn encode(&self) -> Vec<u8> {
        self.0.encode()
    }

    fn merge(&mut self, other: &Self) -> PyResult<()> {
        Ok(Arc::make_mut(&mut self.0).merge(&other.0)?)
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.0.count(), self.0.width())
    }

    fn mean<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        PyArray1::from_slice(py, self.0.mean())
    }

    fn scatter<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        PyArray1::from_iter(py, self.0.scatter().flatten().copied())
    }
}

#[derive(FromPyObject)]
pub(super) enum Samples<'py> {
    Rows(PyRef<'py, Matrix>),
    Moments(PyRef<'py, Moments>),
}

#[pyfunction]
pub(super) fn analyze(
    py: Python<'_>,
    engine: &Engine,
    samples: Samples<'_>,
    concepts: &Matrix,
    names: Option<Vec<String>>,
    options: &str,
) -> PyResult<Report> {
    let options: Options = parse(options)?;
    let concepts = || names.map_or_else(|| Concepts::new(&*concepts.0), |names| Concepts::named(&*concepts.0, names));
    let report = match samples {
        Samples::Rows(matrix) => {
            let rows = &*matrix.0;
            engine.run(py, |engine| engine.analyze(rows, &concepts()?, &options))
        }
        Samples::Moments(borrowed) => {
            let moments = &Arc::clone(&borrowed.0);
            drop(borrowed);
            engine.run(py, |engine| engine.load_moments(moments)?.analyze(&concepts()?, &options))
        }
    };
    report.map(Report)
}

#[pyfunction]
pub(super) fn summarize(py: Python<'_>, engine: &Engine, batch: &Matrix) -> PyResult<Moments> {
    let mut moments = crate::Moments::new().named(batch.0.name());
    engine.run(py, |engine| engine.update(&mut moments, &*batch.0))?;
    Ok(Moments(moments.into()))
}

#[derive(FromPyObject)]
pub(super) enum Targets<'py> {
    Scores(PyRef<'py, Matrix>),
    Classes(Vec<String>),
}

/// Returns the names, vectors and probes, and the classifier.
#[pyfunction]
pub(super) fn fit(
    py: Python<'_>,
    engine: &Engine,
    samples: &Matrix,
    targets: Targets<'_>,
    names: Option<Vec<String>>,
    options: &str,
) -> PyResult<(String, String)> {
    let options: FitOptions = parse(options)?;
    let labels = match targets {
        Targets::Scores(scores) => Labels::from_scores(&*scores.0),
        Targets::Classes(classes) => Labels::from_classes("y", &classes),
    }?;
    let labels = if let Some(names) = names { labels.named(names)? } else { labels };
    engine.run(py, |engine| {
        let fitted = engine.load(&*samples.0)?.fit(&labels, &options)?;
        let vectors: Vec<_> = fitted.concepts.vectors().collect();
        let found = json!({ "names": fitted.concepts.names(), "vectors": vectors, "probes": fitted.probes });
        Ok((found.to_string(), to_json(&Classifier::new(&fitted.concepts, &*samples.0, &labels)?)))
    })
}

#[pyfunction]
pub(super) fn log_odds<'py>(
    py: Python<'py>,
    engine: &Engine,
    classifier: &str,
    samples: &Matrix,
) -> PyResult<Vector<'py, f64>> {
    let classifier: Classifier = parse(classifier)?;
    Ok(engine.run(py, |_| classifier.log_odds(&*samples.0))?.into_pyarray(py))
}

#[pyfunction]
pub(super) fn similarities<'py>(
    py: Python<'py>,
    engine: &Engine,
    descriptions: &Matrix,
    concepts: &Matrix,
) -> PyResult<Vector<'py, f64>> {
    Ok(engine.run(py, |_| Concepts::new(&*concepts.0)?.similarities(&*descriptions.0)?.to_vec())?.into_pyarray(py))
}
