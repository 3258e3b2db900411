//! Which back end runs a job, and the GPU that is opened when one first needs it.

use std::sync::OnceLock;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::cost::{ENUMERATION_SECONDS, GpuRates, OPENING_SECONDS, Workload};
use super::{Backend, Settings};
use crate::backend::gpu::{Context, GpuDevice, adapter};
use crate::{Adapter, Device, Error, Result};

/// An open GPU.
pub(super) struct OpenGpu {
    pub device: GpuDevice,
    pub description: Device,
}

/// Where a job's samples are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Residency {
    Host,
    /// An earlier job uploaded as much as fits.
    Loaded,
    /// In a caller's buffer on the device.
    Device,
}

/// The back end for one job.
pub(super) struct Selection<'a> {
    pub gpu: Option<&'a GpuDevice>,
    pub description: Device,
}

/// What the forks of an engine share.
pub(super) struct Selector {
    pub settings: Settings,
    /// The `cpu` or `reference` back end.
    pub host: Device,
    adapter: OnceLock<Result<wgpu::Adapter>>,
    gpu: OnceLock<Result<OpenGpu>>,
    opening: Mutex<Option<JoinHandle<Result<OpenGpu>>>>,
}

impl OpenGpu {
    pub fn new(context: Context, settings: &Settings) -> Self {
        let device = GpuDevice::new(context, settings.memory_budget.as_u64());
        Self { description: Device::new(Backend::Gpu, Some(device.adapter.clone())), device }
    }

    pub async fn open(adapter: &wgpu::Adapter, settings: &Settings) -> Result<Self> {
        Ok(Self::new(Context::open(adapter, &settings.get_gpu_options()).await?, settings))
    }
}

/// The adapter that `settings` ask for. `auto` takes no software adapter.
pub(super) async fn find_adapter(settings: &Settings) -> Result<wgpu::Adapter> {
    let adapter = adapter::select_adapter(settings.adapter.as_deref()).await?;
    let is_skipped = settings.backend == Backend::Auto && adapter.get_info().device_type == wgpu::DeviceType::Cpu;
    if is_skipped { Err(Error::NoAdapter) } else { Ok(adapter) }
}

impl Selector {
    pub fn new(settings: Settings, gpu: Option<OpenGpu>) -> Self {
        let host =
            Device::new(if settings.backend == Backend::Reference { Backend::Reference } else { Backend::Cpu }, None);
        let gpu = gpu.map_or_else(OnceLock::new, |gpu| Ok(gpu).into());
        Self { settings, host, adapter: OnceLock::new(), gpu, opening: Mutex::default() }
    }

    /// Starts to open the GPU on another thread, if `workload` would run there.
    #[cfg(feature = "cli")]
    pub fn start_opening(&self, workload: &Workload) {
        let is_needed = match self.settings.backend {
            Backend::Auto => {
                self.compare(workload, &GpuRates::DISCRETE, ENUMERATION_SECONDS + OPENING_SECONDS, Residency::Host).0
            }
            backend => backend == Backend::Gpu,
        };
        if is_needed && self.gpu.get().is_none() {
            let settings = self.settings.clone();
            let open =
                move || pollster::block_on(async { OpenGpu::open(&find_adapter(&settings).await?, &settings).await });
            self.opening.lock().get_or_insert_with(|| std::thread::spawn(open));
        }
    }

    /// The GPU, if it is open already.
    pub fn get_open_gpu(&self) -> Option<&OpenGpu> {
        self.gpu.get()?.as_ref().ok()
    }

    pub fn open_gpu(&self) -> Result<&OpenGpu> {
        let open = || match self.opening.lock().take() {
            Some(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => pollster::block_on(OpenGpu::open(self.get_adapter()?, &self.settings)),
        };
        self.gpu.get_or_init(open).as_ref().map_err(Error::clone)
    }

    pub fn select(&self, workload: &Workload, residency: Residency) -> Result<Selection<'_>> {
        match self.settings.backend {
            Backend::Cpu | Backend::Reference => Ok(Selection { gpu: None, description: self.host.clone() }),
            Backend::Gpu => {
                self.open_gpu().map(|gpu| Selection { gpu: Some(&gpu.device), description: gpu.description.clone() })
            }
            Backend::Auto => {
                Ok(self.select_cheaper(workload, residency).unwrap_or_else(|error| self.fall_back(&error)))
            }
        }
    }

    /// The `cpu` back end, after the GPU failed with `error`.
    pub fn fall_back(&self, error: &Error) -> Selection<'_> {
        let no_hardware_gpu = matches!(error, Error::NoAdapter);
        let reason = if no_hardware_gpu {
            "no hardware GPU was found".into()
        } else {
            format!("the GPU could not be used: {error}")
        };
        Selection { gpu: None, description: Device { no_hardware_gpu, reason: Some(reason), ..self.host.clone() } }
    }

    /// Each step towards a GPU takes time, so the estimate is repeated before it with what is known by then.
    fn select_cheaper(&self, workload: &Workload, residency: Residency) -> Result<Selection<'_>> {
        let reject = |rates: &GpuRates, startup_seconds: f64| {
            let (prefers_gpu, reason) = self.compare(workload, rates, startup_seconds, residency);
            (!prefers_gpu)
                .then(|| Selection { gpu: None, description: Device { reason: Some(reason), ..self.host.clone() } })
        };
        if self.gpu.get().is_none() && self.opening.lock().is_none() {
            if self.adapter.get().is_none()
                && let Some(selection) = reject(&GpuRates::DISCRETE, ENUMERATION_SECONDS + OPENING_SECONDS)
            {
                return Ok(selection);
            }
            if let Some(selection) =
                reject(&GpuRates::for_adapter(&Adapter::describe(&self.get_adapter()?.get_info())), OPENING_SECONDS)
            {
                return Ok(selection);
            }
        }
        let gpu = self.open_gpu()?;
        let (prefers_gpu, reason) = self.compare(workload, &GpuRates::for_adapter(&gpu.device.adapter), 0.0, residency);
        let description = if prefers_gpu { &gpu.description } else { &self.host };
        Ok(Selection {
            gpu: prefers_gpu.then_some(&gpu.device),
            description: Device { reason: Some(reason), ..description.clone() },
        })
    }

    /// Whether the GPU is cheaper, and why.
    fn compare(
        &self,
        workload: &Workload,
        rates: &GpuRates,
        startup_seconds: f64,
        residency: Residency,
    ) -> (bool, String) {
        if residency == Residency::Device {
            return (true, "the samples are in a buffer on this GPU".into());
        }
        let upload_count =
            workload.count_uploads(self.settings.memory_budget.as_u64() as f64 / 2.0, residency == Residency::Loaded);
        let cpu_seconds = workload.estimate_cpu_seconds(self.host.threads);
        let gpu_seconds = startup_seconds + workload.estimate_gpu_seconds(rates, upload_count);
        let [cpu_time, gpu_time] = [cpu_seconds, gpu_seconds].map(format_seconds);
        let startup = if startup_seconds > 0.0 { " to open a GPU and run there" } else { " on the GPU" };
        (gpu_seconds < cpu_seconds, format!("estimated {cpu_time} on the CPU and {gpu_time}{startup}"))
    }

    fn get_adapter(&self) -> Result<&wgpu::Adapter> {
        self.adapter.get_or_init(|| pollster::block_on(find_adapter(&self.settings))).as_ref().map_err(Error::clone)
    }
}

impl Drop for Selector {
    /// A driver may crash if the process exits while it starts.
    fn drop(&mut self) {
        self.opening.get_mut().take().map(JoinHandle::join);
    }
}

fn format_seconds(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.2} ms", 1e3 * seconds),
        ..1.0 => format!("{:.0} ms", 1e3 * seconds),
        _ => format!("{seconds:.1} s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::tests::open_gpu;
    use crate::engine::cost::InputShape;
    use crate::{Analysis, Engine, Options};

    fn create_workload(row_count: usize, width: usize, options: &Options) -> Workload {
        Workload::for_analysis(InputShape { row_count, width, value_bytes: 4, has_scatter: false }, 16, options)
    }

    /// A selector on two threads.
    fn create_selector(gpu: Option<OpenGpu>) -> Selector {
        let mut selector = Selector::new(Settings::default(), gpu);
        selector.host.threads = 2;
        selector
    }

    /// An `auto` engine whose GPU is open, even if that is a software one.
    fn create_engine() -> Option<Engine> {
        let device = open_gpu(true)?;
        let gpu = OpenGpu { description: Device::new(Backend::Gpu, Some(device.adapter.clone())), device };
        Some(Engine { selector: create_selector(Some(gpu)).into(), cpu: crate::backend::tests::cpu() })
    }

    #[test]
    fn opening_a_gpu_pays_only_for_long_jobs() {
        let (selector, kappa, all) = (create_selector(None), Options::only(&[Analysis::Kappa]), Options::default());
        let prefers_gpu = |workload: Workload, startup_seconds| {
            selector.compare(&workload, &GpuRates::DISCRETE, startup_seconds, Residency::Host).0
        };
        let startup_seconds = ENUMERATION_SECONDS + OPENING_SECONDS;
        assert!(prefers_gpu(create_workload(200_000, 768, &all), startup_seconds));
        assert!(!prefers_gpu(create_workload(20_000, 768, &all), startup_seconds));
        assert!(prefers_gpu(create_workload(20_000, 768, &all), 0.0));
        // One pass over the samples is faster than their upload.
        assert!(!prefers_gpu(create_workload(2_000_000, 768, &kappa), 0.0));
    }

    #[test]
    fn samples_that_are_on_the_device_cost_no_upload() {
        let Some(engine) = create_engine() else { return };
        let workload = create_workload(200_000, 768, &Options::only(&[Analysis::Kappa]));
        let is_on_gpu = |residency| engine.selector.select(&workload, residency).unwrap().gpu.is_some();
        assert_eq!([Residency::Host, Residency::Loaded, Residency::Device].map(is_on_gpu), [false, true, true]);
    }

    #[test]
    fn a_job_that_fails_on_the_gpu_is_repeated_on_the_host() {
        let Some(engine) = create_engine() else { return };
        let workload = create_workload(200_000, 768, &Options::default());
        let fail_on_gpu = |error: Error| {
            engine.run_selected(&workload, Residency::Host, |gpu| gpu.map_or(Ok(()), |_| Err(error.clone())))
        };
        let ((), device) = fail_on_gpu(Error::GpuMemory).unwrap();
        assert!(device.backend == Backend::Cpu && device.to_string().contains("ran out of memory"), "{device}");
        assert!(matches!(fail_on_gpu(Error::Cancelled), Err(Error::Cancelled)));
    }

    #[test]
    fn a_gpu_that_cannot_be_opened_leaves_the_job_to_the_host() {
        let selector = create_selector(None);
        assert!(selector.gpu.set(Err(Error::Gpu("no queue".into()))).is_ok());
        let selection = selector.select(&create_workload(200_000, 768, &Options::default()), Residency::Host).unwrap();
        assert!(selection.gpu.is_none() && selection.description.to_string().contains("no queue"));
    }
}
