//! How much of a neural network's representation do human concepts cover, and which of them matter?
//!
//! ```
//! use ccgpu::{Array, Backend, Concepts, Engine, Options};
//!
//! // Four samples in three dimensions, and two concepts.
//! let samples = Array::new(&[2.0_f32, 1.0, 1.0, 2.0, -1.0, -1.0, -2.0, 1.0, -1.0, -2.0, -1.0, 1.0], 3)?;
//! let vectors = Array::new(&[1.0_f32, 0.0, 0.0, 0.0, 1.0, 0.0], 3)?;
//! let concepts = Concepts::named(&vectors, ["throughput", "buffer"])?;
//!
//! let report = Engine::new(Backend::Auto)?.analyze(&samples, &concepts, &Options::default())?;
//! assert!((report.completeness.kappa - 5.0 / 6.0).abs() < 1e-6);
//! println!("{}", report.verdict().join(" "));
//! # Ok::<(), ccgpu::Error>(())
//! ```

#![warn(missing_docs)]

mod backend;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod completeness;
mod data;
mod engine;
mod error;
pub mod explainer;
#[cfg(feature = "files")]
pub mod files;
mod fitting;
mod linalg;
mod output;
mod progress;
#[cfg(feature = "python")]
mod python;
mod report;
#[cfg(feature = "text")]
pub mod text;

#[doc(hidden)]
pub use backend::gpu::kernels::hot::list_hot_kernels;
pub use backend::gpu::{Adapter, BufferRows, GpuCounters, Readback};
pub use completeness::{
    Analysis, Baseline, Candidates, Class, Completeness, Curve, Direction, Folds, MAX_SPECTRUM, MAX_WIDTH, Moments,
    Options, Pick, Redundancy, Sample, Sampling, Shapley, ShapleyMethod, Share, Shuffled, Significance, Spread, Subset,
};
pub use data::{
    Array, BufferMatrix, ColumnMap, Concepts, Element, Float, Labels, Mapped, Rows, Scratch, Selection, SharedRows,
    Stack, Values,
};
pub use engine::{Backend, Dataset, Engine, Live, LiveOptions, Settings, Snapshot, Task};
pub use error::{Error, Result};
pub use fitting::{Classifier, FitMethod, FitOptions, Fitted, Probe};
pub use progress::Progress;
pub use report::{Comparison, Device, NamedReport, Report};
/// The wgpu that this crate was built with. A lent device must come from the same version.
pub use wgpu;

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
