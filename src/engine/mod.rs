//! The entry point: choose a back end, load samples, and analyse them.

mod cost;
mod dataset;
mod live;
mod networks;
mod selection;
mod settings;
mod task;

use std::ops::ControlFlow;
use std::sync::Arc;

use cost::Workload;
pub use dataset::Dataset;
pub use live::{Live, LiveOptions, Snapshot};
use selection::{OpenGpu, Residency, Selector};
pub use settings::{Backend, Settings};
pub use task::Task;

use crate::backend::cpu::Cpu;
use crate::backend::gpu::{Context, GpuDevice};
use crate::completeness::Source;
use crate::data::Rows;
use crate::progress::ProgressReporter;
use crate::{
    BufferMatrix, BufferRows, Concepts, Device, Error, GpuCounters, Moments, Options, Progress, Report, Result,
};

/// A back end. Keep it between analyses: a GPU's kernels are compiled on first use.
pub struct Engine {
    selector: Arc<Selector>,
    /// It also holds the progress callback and the memory budget for the other back ends.
    cpu: Cpu,
}

impl Engine {
    /// Opens a [`Backend`], or whatever full [`Settings`] ask for. `Auto` opens a GPU only when a job first needs one.
    pub async fn open(settings: impl Into<Settings>) -> Result<Self> {
        let settings = settings.into().validate()?;
        let gpu = match settings.backend {
            Backend::Gpu => Some(OpenGpu::open(&selection::find_adapter(&settings).await?, &settings).await?),
            _ => None,
        };
        Ok(Self::from_parts(settings, gpu))
    }

    /// [`open`](Self::open), blocking.
    pub fn new(settings: impl Into<Settings>) -> Result<Self> {
        pollster::block_on(Self::open(settings))
    }

    /// Runs on the caller's device, within its limits, and leaves its error handlers alone. Of the
    /// `settings`, those that choose a device do not apply.
    pub fn with_device(device: &wgpu::Device, queue: &wgpu::Queue, settings: &Settings) -> Result<Self> {
        let settings = Settings { backend: Backend::Gpu, ..settings.clone() }.validate()?;
        let gpu = OpenGpu::new(Context::borrow(device, queue, &settings.get_gpu_options())?, &settings);
        Ok(Self::from_parts(settings, Some(gpu)))
    }

    /// An engine that opens its GPU in the background while `input_bytes` of files are read, if it is likely to need one.
    #[cfg(feature = "cli")]
    pub(crate) fn open_for_input(settings: Settings, input_bytes: u64, options: &Options) -> Result<Self> {
        let engine = Self::from_parts(settings.validate()?, None);
        engine.selector.start_opening(&Workload::for_unread_input(input_bytes, options));
        Ok(engine)
    }

    fn from_parts(settings: Settings, gpu: Option<OpenGpu>) -> Self {
        let cpu = Cpu { reporter: ProgressReporter::default(), memory_budget: settings.memory_budget.as_u64() };
        Self { selector: Selector::new(settings, gpu).into(), cpu }
    }

    /// The GPU, for work that can run nowhere else.
    pub(crate) fn open_gpu(&self) -> Result<&GpuDevice> {
        match self.selector.settings.backend {
            Backend::Auto | Backend::Gpu => Ok(&self.selector.open_gpu()?.device),
            backend => Err(Error::bad_option("backend", backend, "gpu, for work on a wgpu buffer")),
        }
    }

    /// An engine on the same device, whose progress callback can be replaced.
    fn fork(&self) -> Self {
        Self { selector: Arc::clone(&self.selector), cpu: self.cpu.clone() }
    }

    fn get_residency(&self, rows: &dyn Rows) -> Residency {
        let buffer = self.selector.get_open_gpu().and_then(|gpu| gpu.device.find_buffer(rows));
        buffer.map_or(Residency::Host, |_| Residency::Device)
    }

    /// Runs `work` on the back end that is selected for `workload`, which is the host where it gets `None`.
    /// Under `auto`, a job that a GPU cannot do is repeated on the host.
    fn run_selected<T>(
        &self,
        workload: &Workload,
        residency: Residency,
        mut work: impl FnMut(Option<&GpuDevice>) -> Result<T>,
    ) -> Result<(T, Device)> {
        let selection = self.selector.select(workload, residency)?;
        let can_fall_back = self.selector.settings.backend == Backend::Auto && selection.gpu.is_some();
        match work(selection.gpu) {
            Err(error) if can_fall_back && (error.is_device_failure() || matches!(error, Error::Limit { .. })) => {
                Ok((work(None)?, self.selector.fall_back(&error).description))
            }
            outcome => Ok((outcome?, selection.description)),
        }
    }

    /// Calls `callback`, from any thread, as long work advances. It cancels the work by returning `Break`.
    pub fn on_progress(&mut self, callback: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static) {
        self.cpu.reporter = ProgressReporter(Some(Arc::new(callback)));
    }

    /// Samples in a buffer on this engine's device. Work that fills it must be submitted before they are used.
    pub fn buffer_rows(&self, matrix: BufferMatrix) -> Result<BufferRows> {
        BufferRows::new(self.open_gpu()?, matrix)
    }

    /// What this engine runs on. Under `auto` that is the GPU once one is open, and each report names its own.
    pub fn device(&self) -> &Device {
        self.selector.get_open_gpu().map_or(&self.selector.host, |gpu| &gpu.description)
    }

    /// What has been asked of the GPU since the last call. `None` while no GPU is open.
    pub fn take_counters(&self) -> Option<GpuCounters> {
        self.selector.get_open_gpu().map(|gpu| gpu.device.take_counters())
    }

    /// Measures how well `concepts` cover `samples`.
    pub fn analyze(&self, samples: &dyn Rows, concepts: &Concepts, options: &Options) -> Result<Report> {
        self.load(samples)?.analyze(concepts, options)
    }

    /// Prepares `samples` for several analyses. On a GPU they are uploaded once, as far as they fit.
    pub fn load<'a>(&'a self, samples: &'a dyn Rows) -> Result<Dataset<'a>> {
        Dataset::new(self, Source::Rows(samples))
    }

    /// Prepares to analyse the samples that `moments` summarises.
    pub fn load_moments<'a>(&'a self, moments: &'a Moments) -> Result<Dataset<'a>> {
        Dataset::new(self, Source::Moments(moments))
    }

    /// Adds a batch of samples to `moments`. On an error, `moments` is unchanged.
    pub fn update(&self, moments: &mut Moments, batch: &dyn Rows) -> Result<()> {
        if batch.count() == 0 {
            return Ok(());
        }
        moments.check_width(batch.name(), batch.width())?;
        let part = match self.load(batch).and_then(|mut dataset| dataset.compute_moments()) {
            // A batch need not vary on its own.
            Err(Error::Constant { .. } | Error::TooFewRows { .. }) => Moments::of_constant(batch)?,
            part => part?,
        };
        moments.merge(&part)
    }
}
