//! A model's encoder on each back end, built when that back end is first selected.

use std::sync::OnceLock;

use super::encoder::Encoder;
use super::model::Model;
use crate::Result;
use crate::backend::Layers;
use crate::backend::cpu::Cpu;
use crate::backend::gpu::Gpu;
use crate::files::Weights;

/// Encodes on this GPU, or else on the CPU.
pub(crate) type EncoderJob<'a> = &'a dyn Fn(Option<Gpu>) -> Result<Vec<f32>>;
/// Runs a job on the back end that suits its number of tokens and the model's number of weights.
pub(super) type JobRunner<'a> = Box<dyn Fn(usize, usize, EncoderJob<'_>) -> Result<Vec<f32>> + Sync + 'a>;

pub(super) struct EncoderCache<'a> {
    weights: Weights,
    cpu: &'a Cpu,
    run_job: JobRunner<'a>,
    cpu_encoder: OnceLock<Encoder<Cpu>>,
    gpu_encoder: OnceLock<Encoder<Gpu>>,
}

impl<'a> EncoderCache<'a> {
    pub fn new(weights: Weights, cpu: &'a Cpu, run_job: JobRunner<'a>) -> Self {
        Self { weights, cpu, run_job, cpu_encoder: OnceLock::new(), gpu_encoder: OnceLock::new() }
    }

    /// A vector for each window, one after another.
    pub fn encode(&self, model: &Model, windows: &[Vec<u32>]) -> Result<Vec<f32>> {
        let weight_count = model.layers * model.width * (4 * model.width + 2 * model.inner_width);
        (self.run_job)(windows.iter().map(Vec::len).sum(), weight_count, &|gpu| match gpu {
            Some(gpu) => self.fill_slot(&self.gpu_encoder, &gpu, model)?.encode(windows),
            None => self.fill_slot(&self.cpu_encoder, self.cpu, model)?.encode(windows),
        })
    }

    /// Builds outside the slot's lock: building runs on rayon's pool, whose other tasks may need the slot.
    fn fill_slot<'s, B: Layers>(
        &self,
        slot: &'s OnceLock<Encoder<B>>,
        backend: &B,
        model: &Model,
    ) -> Result<&'s Encoder<B>> {
        if let Some(encoder) = slot.get() {
            return Ok(encoder);
        }
        let encoder = backend.run_job(|| Encoder::new(backend, model, &self.weights))?;
        Ok(slot.get_or_init(|| encoder))
    }
}
