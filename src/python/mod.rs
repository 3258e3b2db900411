//! `ccgpu._native`, on which the Python package is built. Options and results cross as JSON.

mod completeness;
mod engine;
mod explainer;
mod matrix;

use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::Error;

type Vector<'py, T> = Bound<'py, numpy::PyArray1<T>>;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::GpuMemory | Error::OverBudget { .. } => PyMemoryError::new_err(message),
            Error::Unwritable { .. } => PyOSError::new_err(message),
            _ if error.is_bad_input() => PyValueError::new_err(message),
            _ => PyRuntimeError::new_err(message),
        }
    }
}

fn parse<T: serde::de::DeserializeOwned>(json: &str) -> PyResult<T> {
    // By way of a value, so that an error names no line of a text that the user never saw.
    serde_json::from_str(json)
        .and_then(serde_json::from_value)
        .map_err(|error| PyValueError::new_err(error.to_string()))
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).to_string()
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::completeness::{Moments, Report, analyze, fit, log_odds, similarities, summarize};
    #[pymodule_export]
    use super::engine::Engine;
    #[pymodule_export]
    use super::explainer::{Answer, Explainer, Outputs, Reading};
    #[pymodule_export]
    use super::matrix::Matrix;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| crate::cli::main(arguments))
    }
}
