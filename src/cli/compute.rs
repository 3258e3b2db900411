//! The flags that choose a device, and the progress bar.

use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{Backend, Engine, Progress, Result, Settings};

/// Work that ends sooner shows no bar.
const QUIET_START: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
#[command(next_help_heading = "Device")]
pub(super) struct ComputeFlags {
    /// Where the heavy work runs [default: auto]
    #[arg(long)]
    backend: Option<Backend>,
    /// A position or part of a name from `ccgpu devices`
    #[arg(long)]
    adapter: Option<String>,
    /// Working memory, such as 900MB; larger data is streamed [default: 8GiB]
    #[arg(long, value_name = "SIZE")]
    memory_budget: Option<ByteSize>,
    /// Keep compiled GPU pipelines in this directory [default: ccgpu/pipelines in the user's cache directory]
    #[arg(long, value_name = "DIR")]
    pipeline_cache: Option<PathBuf>,
    /// Do not keep compiled GPU pipelines
    #[arg(long, conflicts_with = "pipeline_cache")]
    no_pipeline_cache: bool,
}

impl ComputeFlags {
    /// `settings`, overridden by the flags that were given.
    pub fn over(&self, settings: Settings) -> Settings {
        Settings {
            backend: self.backend.unwrap_or(settings.backend),
            adapter: self.adapter.clone().or(settings.adapter),
            memory_budget: self.memory_budget.unwrap_or(settings.memory_budget),
            pipeline_cache: self.pipeline_cache.clone().or(settings.pipeline_cache).filter(|_| !self.no_pipeline_cache),
            ..settings
        }
    }

    /// An engine that shows its progress on a terminal, until it is dropped.
    pub fn engine(&self, settings: Settings) -> Result<Engine> {
        let mut engine = Engine::new(self.over(settings))?;
        engine.on_progress(progress_bar());
        Ok(engine)
    }
}

/// A callback that draws a bar, if standard error is a terminal, until it is dropped.
pub(super) fn progress_bar() -> impl Fn(Progress) -> ControlFlow<()> + Send + Sync {
    let style = ProgressStyle::with_template("{msg:26} {bar:30.cyan} {percent:>3}%").expect("the template is valid");
    let bar = std::io::stderr()
        .is_terminal()
        .then(|| ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear));
    let start = Instant::now();
    move |progress| {
        if let Some(bar) = bar.as_ref().filter(|_| start.elapsed() > QUIET_START) {
            bar.update(|state| {
                state.set_len(progress.total as u64);
                state.set_pos(progress.done as u64);
            });
            bar.set_message(progress.stage);
        }
        ControlFlow::Continue(())
    }
}
