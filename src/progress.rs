//! Progress reports and cancellation.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Error, Result};

/// How far one stage of the work has come.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    /// What is being done, in words.
    pub stage: &'static str,
    /// Units finished.
    pub done: usize,
    /// Units in the stage. A stage that stops on accuracy may end earlier.
    pub total: usize,
}

type Callback = dyn Fn(Progress) -> ControlFlow<()> + Send + Sync;

/// The caller's progress callback, if any.
#[derive(Clone, Default)]
pub(crate) struct ProgressReporter(pub Option<Arc<Callback>>);

impl ProgressReporter {
    pub fn stage(&self, name: &'static str, total: usize) -> Stage<'_> {
        Stage { reporter: self, name, total, done: AtomicUsize::new(0) }
    }
}

/// A counter that the threads of one stage share.
pub(crate) struct Stage<'a> {
    reporter: &'a ProgressReporter,
    name: &'static str,
    total: usize,
    done: AtomicUsize,
}

impl Stage<'_> {
    /// Counts finished units, and fails if the caller wants to stop.
    pub fn advance(&self, units: usize) -> Result<()> {
        let Some(callback) = &self.reporter.0 else { return Ok(()) };
        let done = self.done.fetch_add(units, Ordering::Relaxed) + units;
        match callback(Progress { stage: self.name, done, total: self.total }) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Error::Cancelled),
        }
    }
}
