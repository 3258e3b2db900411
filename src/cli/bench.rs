//! `ccgpu bench`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use bytesize::ByteSize;
use serde::Serialize;

use super::config::Config;
use super::table::Table;
use super::{print, print_json, synthetic};
use crate::backend::gpu::kernels::sweep::{KernelTiming, sweep_kernels};
use crate::{
    Adapter, Analysis, Backend, Completeness, Concepts, Device, Engine, GpuCounters, Options, Result, Rows, Settings,
    SharedRows,
};

/// A job is repeated this often, or until it has taken this many seconds.
const MAX_RUN_COUNT: usize = 15;
const SECONDS_PER_JOB: f64 = 2.0;

/// Time each analysis on each back end, with its error against the reference
#[derive(clap::Args)]
pub(super) struct Bench {
    /// Time this config's data rather than synthetic embeddings
    config: Option<PathBuf>,
    /// Synthetic samples
    #[arg(long, default_value_t = 5000, conflicts_with = "config", value_parser = clap::value_parser!(u32).range(2..))]
    rows: u32,
    /// Their dimension
    #[arg(long, default_value_t = 3096, conflicts_with = "config", value_parser = clap::value_parser!(u32).range(1..))]
    dims: u32,
    /// Synthetic concepts
    #[arg(long, default_value_t = 16, conflicts_with = "config", value_parser = clap::value_parser!(u16).range(1..))]
    concepts: u16,
    /// The back ends [default: reference, cpu, and gpu if there is an adapter]
    #[arg(long = "backend", value_delimiter = ',', value_name = "BACKEND,...")]
    backends: Vec<Backend>,
    /// A position or part of a name from `ccgpu devices`
    #[arg(long)]
    adapter: Option<String>,
    /// Time only these [default: all]
    #[arg(long, value_delimiter = ',', value_name = "KEY,...")]
    only: Vec<Analysis>,
    /// Time the GPU kernels alone instead, at several tile sizes
    #[arg(long, conflicts_with_all = ["backends", "only"])]
    kernels: bool,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Timing {
    job: Analysis,
    device: Device,
    /// The first run on a new engine, with uploads and pipeline compilation.
    cold_seconds: f64,
    /// The median of the later runs, if the job is quick enough to repeat.
    warm_seconds: Option<f64>,
    /// The largest difference from the reference.
    error: Option<f64>,
    /// Of a first run.
    gpu: Option<GpuCounters>,
    #[serde(skip)]
    values: Vec<f64>,
}

impl Bench {
    pub fn execute(mut self) -> Result<()> {
        let (samples, concepts, options, settings) = match &self.config {
            Some(path) => {
                let config = Config::read(path)?;
                let (samples, concepts) = config.data.samples_and_concepts()?;
                (samples, concepts, config.analysis, config.compute)
            }
            None => {
                let (rows, dims) = (self.rows as usize, self.dims as usize);
                crate::Error::check_limit("--rows × --dims", rows * dims, 1 << 32, "time larger data from a file")?;
                let concepts = Concepts::new(&synthetic::embeddings(self.concepts.into(), dims, 1)?)?;
                (
                    Arc::new(synthetic::embeddings(rows, dims, 0)?) as SharedRows<'_>,
                    concepts,
                    Options::default(),
                    Settings::default(),
                )
            }
        };
        if self.kernels {
            let settings = Settings {
                backend: Backend::Gpu,
                adapter: self.adapter.or(settings.adapter),
                profile: true,
                ..settings
            };
            let engine = Engine::new(settings)?;
            let (timings, device) = (sweep_kernels(engine.open_gpu()?, &*samples)?, engine.device());
            return if self.json {
                print_json(&serde_json::json!({ "device": device, "timings": timings }))
            } else {
                print(format_args!("{}\n{}", render_kernels(&timings), describe_device(device)))
            };
        }
        if self.backends.is_empty() {
            self.backends = [Backend::Reference, Backend::Cpu]
                .into_iter()
                .chain(Adapter::list().first().map(|_| Backend::Gpu))
                .collect();
        }
        self.backends.sort_by_key(|&backend| backend != Backend::Reference);

        let mut timings = Vec::<Timing>::new();
        for &job in if self.only.is_empty() { Analysis::ALL } else { &self.only } {
            let options = Options { only: vec![job], folds: 1, ..options.clone() };
            for &backend in &self.backends {
                let settings = Settings {
                    backend,
                    adapter: self.adapter.clone().or(settings.adapter.clone()),
                    ..settings.clone()
                };
                let mut timing = time(&settings, &*samples, &concepts, &options)?;
                let reference =
                    timings.iter().find(|other| other.job == job && other.device.backend == Backend::Reference);
                timing.error = reference.map(|reference| {
                    reference.values.iter().zip(&timing.values).fold(0.0, |worst, (a, b)| (a - b).abs().max(worst))
                });
                timings.push(timing);
            }
        }
        let shape = [samples.count(), samples.width(), concepts.names().len()];
        if self.json {
            return print_json(
                &serde_json::json!({ "rows": shape[0], "columns": shape[1], "concepts": shape[2], "timings": timings }),
            );
        }
        print(format_args!("{} × {} samples, {} concepts\n\n{}", shape[0], shape[1], shape[2], render(&timings)))
    }
}

fn time(settings: &Settings, samples: &dyn Rows, concepts: &Concepts, options: &Options) -> Result<Timing> {
    let (engine, start) = (Engine::new(settings.clone())?, Instant::now());
    let mut dataset = engine.load(samples)?;
    let values = values(&dataset.analyze(concepts, options)?.completeness);
    let (cold_seconds, mut gpu) = (start.elapsed().as_secs_f64(), engine.take_counters());
    let mut warm = Vec::new();
    while warm.len() < MAX_RUN_COUNT
        && cold_seconds < 3.0 * SECONDS_PER_JOB
        && warm.iter().sum::<f64>() < SECONDS_PER_JOB
    {
        warm.push(dataset.analyze(concepts, options)?.seconds);
    }
    warm.sort_by(f64::total_cmp);
    drop(dataset);
    // Timestamps slow a run down, so they get one of their own.
    if let Some(counters) = &mut gpu {
        let profiled = Engine::new(Settings { profile: true, ..settings.clone() })?;
        profiled.analyze(samples, concepts, options)?;
        counters.kernel_seconds = profiled.take_counters().unwrap_or_default().kernel_seconds;
    }
    let (job, device, warm_seconds) = (options.only[0], engine.device().clone(), warm.get(warm.len() / 2).copied());
    Ok(Timing { job, device, cold_seconds, warm_seconds, error: None, gpu, values })
}

/// Every number that two back ends should agree on.
fn values(found: &Completeness) -> Vec<f64> {
    let tau_star = found.significance.map(|significance| significance.tau_star.unwrap_or(0.0));
    let scalars = [Some(found.kappa), found.ceiling, tau_star, found.baseline.map(|baseline| baseline.shuffled.mean)];
    let shapley = found.shapley_global.iter().chain(found.shapley_significant.iter().flatten());
    let lists = found.curve.iter().map(|curve| &curve.kappa).chain(shapley.map(|shapley| &shapley.values));
    let subsets = found.redundancy.iter().flat_map(|redundancy| &redundancy.best_subsets).map(|subset| subset.kappa);
    let gains = found.missing.iter().flatten().map(|direction| direction.gain);
    scalars.into_iter().flatten().chain(lists.flatten().copied()).chain(subsets).chain(gains).collect()
}

fn render_kernels(timings: &[KernelTiming]) -> Table {
    let mut table = Table::new(["kernel", "variant", "time", "GB/s", "TFLOP/s"]);
    for KernelTiming { kernel, variant, seconds, bytes, multiplications } in timings {
        let rates = [format!("{:.0}", bytes / seconds / 1e9), format!("{:.1}", 2.0 * multiplications / seconds / 1e12)];
        table.push([kernel.clone(), variant.clone(), format!("{:9.3} ms", 1e3 * seconds)].into_iter().chain(rates));
    }
    table
}

fn render(timings: &[Timing]) -> String {
    let milliseconds = |seconds: f64| format!("{:9.2} ms", 1e3 * seconds);
    let mut table =
        Table::new(["job", "back end", "warm", "cold", "error", "dispatches", "submissions", "readbacks", "uploaded"]);
    let mut kernels = Table::new(["job", "kernel", "time"]);
    for Timing { job, device, cold_seconds, warm_seconds, error, gpu, .. } in timings {
        let error = error.map(|error| format!("{error:.1e}")).unwrap_or_default();
        let cells = [
            job.to_string(),
            device.backend.to_string(),
            warm_seconds.map(milliseconds).unwrap_or_default(),
            milliseconds(*cold_seconds),
            error,
        ];
        let counts = |gpu: &GpuCounters| {
            [
                gpu.dispatches.to_string(),
                gpu.submissions.to_string(),
                gpu.readbacks.to_string(),
                ByteSize(gpu.bytes_uploaded).to_string(),
            ]
        };
        table.push(cells.into_iter().chain(gpu.iter().flat_map(counts)));
        for (kernel, &seconds) in gpu.iter().flat_map(|gpu| &gpu.kernel_seconds) {
            kernels.push([job.to_string(), kernel.to_string(), milliseconds(seconds)]);
        }
    }
    match timings.iter().find(|timing| timing.gpu.is_some()) {
        Some(Timing { device, .. }) => format!("{table}\n{kernels}\n{}", describe_device(device)),
        None => table.to_string(),
    }
}

fn describe_device(device: &Device) -> String {
    let is_software = device.adapter.as_ref().is_some_and(Adapter::is_software);
    format!("{device}{}", if is_software { "\nA software adapter's times say nothing about a GPU." } else { "" })
}
