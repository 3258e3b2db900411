//! The concept explainer: a controller's embedding, mapped to concept levels, mapped to its output.
//!
//! [`Engine::train`](crate::Engine::train) makes an [`Explainer`]. [`Engine::read`](crate::Engine::read)
//! turns states into a [`Reading`], which answers every question on the host.

mod descent;
mod evaluation;
mod examples;
mod levels;
mod network;
mod options;
mod outputs;
mod questions;
mod reading;
mod scaling;
#[cfg(test)]
mod tests;
mod traces;
mod training;

pub(crate) use evaluation::evaluate;
pub use evaluation::{Evaluation, Recall};
pub use examples::Examples;
#[cfg(feature = "files")]
pub(crate) use examples::check_distinct;
use faer::Mat;
pub(crate) use levels::similarities;
pub(crate) use network::Network;
pub use options::{Mapping, Recipe, TrainOptions};
pub use outputs::Outputs;
pub use questions::{Contribution, Contributions, Explanation, Question};
#[cfg(feature = "cli")]
pub(crate) use reading::largest;
pub(crate) use reading::read;
pub use reading::{Exercise, Reading};
pub(crate) use scaling::Scaling;
pub use traces::{Contrast, Metric, Trace, Traces};
pub(crate) use training::train;
pub use training::{Trained, Training};

/// How strongly a concept shows in a state.
pub const LEVELS: [&str; 3] = ["absent", "present", "dominant"];

/// A trained explainer of one controller.
#[derive(Debug, Clone, PartialEq)]
pub struct Explainer {
    pub(crate) scaling: Scaling,
    /// Its outputs are laid out level × concepts + concept.
    pub(crate) mapping: Network<Mat<f64>>,
    /// Each concept's scores at which the upper two levels start. An imported model has none.
    pub(crate) edges: Option<Mat<f64>>,
    pub(crate) head: Head,
    pub(crate) columns: Option<Vec<String>>,
}

/// The output mapping, and the names on both its sides.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Head {
    pub concepts: Vec<String>,
    pub outputs: Vec<String>,
    pub is_continuous: bool,
    /// A row per level and concept, and a column per output.
    pub weight: Mat<f64>,
    pub bias: Vec<f64>,
    /// The share of the training states in which each concept is dominant.
    pub usual: Vec<f64>,
}

impl Explainer {
    /// The size of the concept mapping.
    pub(crate) fn count_weights(&self) -> usize {
        self.mapping.0.iter().map(|part| part.nrows() * part.ncols()).sum()
    }

    /// The concepts' names.
    pub fn concepts(&self) -> &[String] {
        &self.head.concepts
    }

    /// The names of the actions, or of the continuous outputs.
    pub fn outputs(&self) -> &[String] {
        &self.head.outputs
    }

    /// Whether the outputs are values, rather than scores of actions.
    pub fn is_continuous(&self) -> bool {
        self.head.is_continuous
    }

    /// The names of the embeddings' columns, if they had any in training.
    pub fn columns(&self) -> Option<&[String]> {
        self.columns.as_deref()
    }

    /// Keeps those names, by which a table with another order of columns can be read.
    #[must_use]
    pub fn with_columns(self, columns: Option<Vec<String>>) -> Self {
        Self { columns, ..self }
    }

    /// The width of the embeddings that it reads.
    pub fn width(&self) -> usize {
        self.scaling.shift.len()
    }
}
