//! Running work without the GIL, until it ends or a signal comes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use pyo3::prelude::*;

use crate::Result;

#[pyclass(frozen, module = "ccgpu._native")]
pub(super) struct Engine(pub crate::Engine);

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, settings: &str) -> PyResult<Self> {
        let settings: crate::Settings = super::parse(settings)?;
        Ok(Self(py.detach(|| in_live_pool(|| crate::Engine::new(settings)))?))
    }
}

impl Engine {
    pub fn run<T: Send>(&self, py: Python<'_>, work: impl FnOnce(&crate::Engine) -> Result<T> + Send) -> PyResult<T> {
        let stop = Arc::new(AtomicBool::new(false));
        let engine = self.0.cancellable(Arc::clone(&stop));
        // Only the main thread can see a signal, so the work goes to another. On one of rayon's, it
        // would count as nested and its products would keep to one core.
        let supervise = || {
            std::thread::scope(|scope| {
                let (done, wait) = mpsc::channel::<()>();
                let worker = scope.spawn(move || {
                    let _done = done;
                    in_live_pool(|| work(&engine))
                });
                while wait.recv_timeout(Duration::from_millis(50)) == Err(mpsc::RecvTimeoutError::Timeout) {
                    Python::attach(|py| py.check_signals()).inspect_err(|_| stop.store(true, Relaxed))?;
                }
                Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
            })
        };
        py.detach(supervise)
    }
}

/// A forked process inherits rayon's pool without its threads, and would wait on it for ever.
pub(super) fn in_live_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static FIRST_PROCESS: OnceLock<u32> = OnceLock::new();
    if *FIRST_PROCESS.get_or_init(std::process::id) == std::process::id() {
        return work();
    }
    rayon::ThreadPoolBuilder::new().build().expect("the system can start threads").install(work)
}
