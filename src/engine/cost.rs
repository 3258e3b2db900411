//! Estimates of a job's time on each back end, from which `auto` chooses.
//!
//! They depend only on the job's shape, the thread count and the device's state, so a run can be repeated.
//! Work that stays on the host on every back end is left out.

use crate::backend::cpu::Cpu;
use crate::completeness::{Route, RouteCosts, Source};
use crate::explainer::{Examples, Recipe, TrainOptions};
use crate::linalg::krylov::TYPICAL_PRODUCT_COUNT;
use crate::{Adapter, Analysis, FitMethod, Options, ShapleyMethod};

/// Loading a driver and listing its adapters, and then opening and closing a device with its pipelines.
pub(super) const ENUMERATION_SECONDS: f64 = 0.1;
pub(super) const OPENING_SECONDS: f64 = 0.12;
const DISPATCH_SECONDS: f64 = 6e-6;
const READBACK_SECONDS: f64 = 1.5e-4;
/// What one core achieves per second.
const CORE_MULTIPLICATION_RATE: f64 = 4e10;
const CORE_BYTE_RATE: f64 = 1.2e10;
const CORE_COALITION_RATE: f64 = 3e8;
/// Band reduction synchronises at every panel, and gains little from more threads than this.
const MAX_BAND_THREAD_COUNT: usize = 2;
/// One host thread's band chase, per entry of the matrix.
const BAND_CHASE_SECONDS: f64 = 1.1e-8;

/// A job's size.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Workload {
    /// Of the samples, once.
    sample_bytes: f64,
    pass_count: f64,
    multiplications: f64,
    /// Multiplications in steps too small to share between threads.
    serial_multiplications: f64,
    /// The order of the matrix whose whole spectrum is found.
    spectrum_order: f64,
    /// The concepts, and how often their coalitions are enumerated.
    player_count: usize,
    enumeration_count: f64,
    is_always_exact: bool,
    dispatch_count: f64,
    readback_count: f64,
}

/// The matrix that a job's passes read: the samples, or the scatter matrix of saved moments.
#[derive(Clone, Copy)]
pub(super) struct InputShape {
    pub row_count: usize,
    pub width: usize,
    pub value_bytes: usize,
    pub has_scatter: bool,
}

impl From<Source<'_>> for InputShape {
    fn from(source: Source<'_>) -> Self {
        let [row_count, width] = source.shape();
        match source {
            Source::Rows(rows) => {
                Self { row_count, width, value_bytes: rows.element().size().min(4), has_scatter: false }
            }
            Source::Moments(_) => Self { row_count: width, width, value_bytes: 4, has_scatter: true },
        }
    }
}

/// What a kind of device is assumed to achieve per second in these kernels.
pub(super) struct GpuRates {
    multiplications: f64,
    memory_bytes: f64,
    upload_bytes: f64,
    coalitions: f64,
    max_exact_players: usize,
}

impl GpuRates {
    pub const DISCRETE: Self = Self {
        multiplications: 8e12,
        memory_bytes: 6e11,
        upload_bytes: 1.2e10,
        coalitions: 1.5e10,
        max_exact_players: Adapter::DISCRETE_MAX_EXACT_PLAYERS,
    };
    const INTEGRATED: Self = Self {
        multiplications: 6e11,
        memory_bytes: 6e10,
        upload_bytes: 8e9,
        coalitions: 1e9,
        max_exact_players: Adapter::INTEGRATED_MAX_EXACT_PLAYERS,
    };

    pub fn for_adapter(adapter: &Adapter) -> Self {
        if adapter.kind == "discrete" { Self::DISCRETE } else { Self::INTEGRATED }
    }
}

impl Workload {
    /// `pass_count` passes over the input, with `column_count` multiplications per value in all.
    fn from_passes(input: impl Into<InputShape>, pass_count: usize, column_count: usize) -> Self {
        let InputShape { row_count, width, value_bytes, .. } = input.into();
        let values = row_count as f64 * width as f64;
        let (pass_count, multiplications) = (pass_count as f64, values * column_count as f64);
        let sample_bytes = values * value_bytes as f64;
        Self {
            sample_bytes,
            pass_count,
            multiplications,
            dispatch_count: 8.0 * pass_count,
            readback_count: pass_count,
            ..Self::default()
        }
    }

    /// The smallest analysis that files of this size are likely to give: narrow rows, written as text.
    #[cfg(feature = "cli")]
    pub fn for_unread_input(input_bytes: u64, options: &Options) -> Self {
        let (row_count, width) = ((input_bytes / (16 * 256)).max(2) as usize, 256);
        Self::for_analysis(InputShape { row_count, width, value_bytes: 4, has_scatter: false }, 8, options)
    }

    pub fn for_analysis(input: impl Into<InputShape>, concept_count: usize, options: &Options) -> Self {
        let input @ InputShape { row_count, width, has_scatter, .. } = input.into();
        let order = row_count.min(width);
        let count = |list: &[Analysis]| list.iter().filter(|&&analysis| options.wants(analysis)).count();
        let costs = RouteCosts::new([row_count, width], order, concept_count.min(width), has_scatter, false);
        let route = match (
            count(&[Analysis::Curve, Analysis::Baseline]),
            count(&[Analysis::TauStar, Analysis::ShapleySignificant]),
        ) {
            (0, 0) => None,
            (0, _) => Some(costs.select_route()),
            _ => Some(Route::WholeSpectrum),
        };
        let missing_products = if route == Some(Route::WholeSpectrum) { 1 } else { 8 } * count(&[Analysis::Missing]);
        let pass_count = 1 + count(&[Analysis::Outliers]) + missing_products;
        let mut workload = Self::from_passes(input, pass_count, concept_count + 24 * missing_products);
        if route == Some(Route::IterateOnSamples) {
            workload.pass_count += TYPICAL_PRODUCT_COUNT as f64;
            workload.multiplications += TYPICAL_PRODUCT_COUNT as f64 * costs.sample_product as f64;
        } else if route.is_some() {
            workload.multiplications += costs.square_matrix as f64;
        }
        if route == Some(Route::WholeSpectrum) {
            workload.spectrum_order = order as f64;
        } else if let Some(route) = route {
            workload.multiplications += costs.get_overhead(route) as f64;
            (workload.dispatch_count, workload.readback_count) =
                (workload.dispatch_count + 130.0, workload.readback_count + 1.0);
        }
        // Interactions take about as long as two enumerations.
        let enumeration_count =
            count(&[Analysis::ShapleyGlobal, Analysis::ShapleySignificant]) + 2 * count(&[Analysis::Redundancy]);
        let is_enumerated = options.shapley != ShapleyMethod::Sampled;
        Self {
            player_count: if is_enumerated { concept_count } else { 0 },
            enumeration_count: enumeration_count as f64,
            is_always_exact: options.shapley == ShapleyMethod::Exact,
            dispatch_count: workload.dispatch_count + (enumeration_count * concept_count) as f64,
            readback_count: workload.readback_count + enumeration_count as f64,
            ..workload
        }
    }

    pub fn for_moments(source: Source<'_>) -> Self {
        Self::from_passes(source, 2, source.shape()[1] / 2)
    }

    pub fn for_fit(source: Source<'_>, label_count: usize, method: FitMethod) -> Self {
        if method == FitMethod::MeanDifference {
            return Self::from_passes(source, 3, 3 * label_count);
        }
        // A probe takes about 20 steps of two passes, after a covariance.
        Self::from_passes(source, 40, 40 * label_count + source.shape()[1].min(4096) / 2)
    }

    pub fn for_candidates(source: Source<'_>, candidate_count: usize) -> Self {
        let [row_count, width] = source.shape();
        Self::from_passes(source, 2, (2 * candidate_count).min(width / 2 + width * candidate_count / row_count))
    }

    /// A network's forward pass, in batches.
    pub fn for_inference(row_count: usize, input_width: usize, weight_count: usize) -> Self {
        let batch_count = (row_count as f64 / 4096.0).ceil();
        Self {
            sample_bytes: 4.0 * row_count as f64 * input_width as f64,
            multiplications: row_count as f64 * weight_count as f64,
            dispatch_count: 10.0 * batch_count,
            readback_count: batch_count,
            ..Self::default()
        }
    }

    /// Minibatch steps are small, so a GPU's time is that of its dispatches.
    pub fn for_training(examples: Examples<'_>, concept_count: usize, options: &TrainOptions) -> Self {
        let (row_count, width) = (examples.embeddings.count() as f64, examples.embeddings.width());
        let epoch_count = if options.recipe == Recipe::Published { 700.0 } else { 60.0 };
        let (step_count, weight_count) =
            (epoch_count * row_count / 128.0, options.hidden * (width + 3 * concept_count));
        Self {
            sample_bytes: 4.0 * row_count * width as f64,
            serial_multiplications: epoch_count * row_count * weight_count as f64,
            dispatch_count: 20.0 * step_count,
            readback_count: step_count / 24.0,
            ..Self::default()
        }
    }

    pub fn estimate_cpu_seconds(&self, thread_count: usize) -> f64 {
        // Cores share caches and memory, so the rate grows more slowly than their number.
        let get_speedup = |thread_count: usize| (thread_count as f64).powf(0.7);
        let pass_seconds =
            (self.multiplications / CORE_MULTIPLICATION_RATE).max(self.pass_count * self.sample_bytes / CORE_BYTE_RATE);
        let band_seconds = self.spectrum_order.powi(3) * 2.0 / 3.0 / CORE_MULTIPLICATION_RATE;
        pass_seconds / get_speedup(thread_count)
            + band_seconds / get_speedup(thread_count.min(MAX_BAND_THREAD_COUNT))
            + self.serial_multiplications / CORE_MULTIPLICATION_RATE
            + self.spectrum_order.powi(2) * BAND_CHASE_SECONDS
            + self.count_coalitions(Cpu::MAX_EXACT_PLAYERS) / (CORE_COALITION_RATE * thread_count as f64)
    }

    /// On an open device. The samples cross the bus `upload_count` times.
    pub fn estimate_gpu_seconds(&self, rates: &GpuRates, upload_count: f64) -> f64 {
        let order = self.spectrum_order;
        let spectrum = (order.powi(3) * 8.0 / 3.0 / rates.memory_bytes).min(order.powi(2) * BAND_CHASE_SECONDS);
        upload_count * self.sample_bytes / rates.upload_bytes
            + self.pass_count * self.sample_bytes / rates.memory_bytes
            + (self.multiplications + self.serial_multiplications) / rates.multiplications
            + spectrum
            + self.count_coalitions(rates.max_exact_players) / rates.coalitions
            + (self.dispatch_count + order) * DISPATCH_SECONDS
            + self.readback_count * READBACK_SECONDS
    }

    /// How often the samples cross the bus, if they are not on the device yet and it keeps `resident_bytes` of them.
    pub fn count_uploads(&self, resident_bytes: f64, is_loaded: bool) -> f64 {
        let resident_share = (resident_bytes / self.sample_bytes).min(1.0);
        f64::from(!is_loaded) * resident_share + self.pass_count.max(1.0) * (1.0 - resident_share)
    }

    fn count_coalitions(&self, max_exact_players: usize) -> f64 {
        let is_exact = self.player_count <= if self.is_always_exact { Options::MAX_EXACT } else { max_exact_players };
        if is_exact { self.enumeration_count * (self.player_count as f64).exp2() } else { 0.0 }
    }
}
