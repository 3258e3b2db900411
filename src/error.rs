//! Everything that can go wrong, one variant per cause.

use bytesize::ByteSize;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. `input` is a file's path, or the name given to an array.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("{input}: {cause}")]
    Unreadable { input: String, cause: String },
    #[error("{input}: row {row}, column {column} is {value} (counting from 0); every value must be finite")]
    NotFinite { input: String, row: usize, column: usize, value: f64 },
    #[error("{input}: found {rows} row(s), and variance needs at least 2")]
    TooFewRows { input: String, rows: usize },
    #[error("{input}: holds no values")]
    Empty { input: String },
    #[error("{input}: every row is the same, so there is no variance to cover")]
    Constant { input: String },
    #[error("{input}: values in one column lie too far apart for float32; rescale them or save them as float64")]
    Overflow { input: String },
    #[error("{input}: concept {name:?} (row {row}, counting from 0) is all zeros, so it has no direction")]
    ZeroConcept { input: String, row: usize, name: String },
    #[error("{input} has {width} columns, but {other} has {other_width}{hint}")]
    WidthMismatch { input: String, width: usize, other: String, other_width: usize, hint: String },
    #[error("{input} has {rows} rows, but {other} has {other_rows}; they must match row for row")]
    RowMismatch { input: String, rows: usize, other: String, other_rows: usize },
    #[error("{input} holds {concepts} concepts, but {names} names were given")]
    NameCount { input: String, concepts: usize, names: usize },
    #[error("{key} is {value}, but must be {expected}")]
    BadOption { key: &'static str, value: String, expected: String },
    #[error("{what} is {asked}, and the limit is {limit}{advice}")]
    Limit { what: &'static str, asked: u64, limit: u64, advice: String },
    #[error("{job} needs about {}, and the memory budget is {}; {advice}", ByteSize(*needed), ByteSize(*budget))]
    OverBudget { job: &'static str, needed: u64, budget: u64, advice: String },
    #[error("no GPU adapter was found; install a Vulkan, Metal or DX12 driver, or use the cpu back end")]
    NoAdapter,
    #[error("no adapter matches {wanted:?}; there are: {}", found.join(", "))]
    UnknownAdapter { wanted: String, found: Vec<String> },
    #[error("the device's {limit} is {found}, and the kernels need {needed}; wgpu's downlevel defaults are enough")]
    WeakDevice { limit: &'static str, found: u64, needed: u64 },
    #[error("the GPU ran out of memory; lower the memory budget or use the cpu back end")]
    GpuMemory,
    #[error("the GPU was lost: {0}")]
    DeviceLost(String),
    #[error("the GPU reported an error: {0}")]
    Gpu(String),
    #[error("the readback's command encoder has not been submitted; submit it before calling `wait`")]
    NotSubmitted,
    #[error("{0} did not converge")]
    NoConvergence(&'static str),
    #[error("{url}: {cause}")]
    Request { url: String, cause: String },
    #[error("cannot write {path}: {cause}")]
    Unwritable { path: String, cause: String },
    #[error("κ* is {kappa:.4}{run}, which is under the required {required}")]
    Incomplete { kappa: f64, required: f64, run: String },
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// Whether the caller's data or options are at fault, rather than the machine.
    pub fn is_bad_input(&self) -> bool {
        use Error::*;
        !matches!(
            self,
            NoAdapter
                | WeakDevice { .. }
                | GpuMemory
                | DeviceLost(_)
                | Gpu(_)
                | NoConvergence(_)
                | Request { .. }
                | Unwritable { .. }
                | Incomplete { .. }
                | Cancelled
        )
    }

    /// Whether a GPU failed while it ran a job.
    pub(crate) fn is_device_failure(&self) -> bool {
        matches!(self, Self::GpuMemory | Self::DeviceLost(_) | Self::Gpu(_))
    }

    pub(crate) fn unreadable(input: impl ToString, cause: impl ToString) -> Self {
        Self::Unreadable { input: input.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn bad_option(key: &'static str, value: impl ToString, expected: impl ToString) -> Self {
        Self::BadOption { key, value: value.to_string(), expected: expected.to_string() }
    }

    pub(crate) fn check_rows(input: &str, rows: usize, other: &str, other_rows: usize) -> Result<()> {
        if rows == other_rows {
            return Ok(());
        }
        Err(Self::RowMismatch { input: input.into(), rows, other: other.into(), other_rows })
    }

    /// Refuses `asked` if it is past `limit`.
    pub(crate) fn check_limit(what: &'static str, asked: usize, limit: usize, advice: &str) -> Result<()> {
        if asked <= limit {
            return Ok(());
        }
        let advice = if advice.is_empty() { String::new() } else { format!("; {advice}") };
        Err(Self::Limit { what, asked: asked as u64, limit: limit as u64, advice })
    }
}

/// A list for a message, cut short if it is long.
pub(crate) fn listed(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    if items.len() > 12 {
        format!("{}, … and {} more", items[..10].join(", "), items.len() - 10)
    } else {
        items.join(", ")
    }
}

pub(crate) fn quoted(names: &[String]) -> String {
    listed(names.iter().map(|name| format!("{name:?}")))
}
