//! Networks on an engine. The `reference` back end has no networks, and lends these to `cpu`.

use super::Engine;
use super::cost::Workload;
use crate::backend::ComputeBackend;
use crate::explainer::{self, Evaluation, Examples, Explainer, Reading, TrainOptions, Trained};
use crate::{Array, Backend, Concepts, Device, Result, Rows};

/// Evaluates `$body` as one job, with `$backend` bound to the back end that is selected for `$workload`.
macro_rules! run_network {
    ($engine:expr, $workload:expr, $residency:expr, |$backend:ident| $body:expr) => {
        $engine.run_selected(&$workload, $residency, |device| match device {
            Some(device) => {
                let $backend = &device.create_backend($engine.cpu.reporter.clone());
                $backend.run_job(|| $body)
            }
            None => {
                let $backend = &$engine.cpu;
                $body
            }
        })
    };
}

fn get_inference_workload(explainer: &Explainer, embeddings: &dyn Rows) -> Workload {
    Workload::for_inference(embeddings.count(), embeddings.width(), explainer.count_weights())
}

impl Engine {
    /// Trains an explainer, and tests it. Without a `test` set, a random part of the examples is one.
    pub fn train(
        &self,
        examples: Examples<'_>,
        concepts: &[impl AsRef<str>],
        test: Option<Examples<'_>>,
        options: &TrainOptions,
    ) -> Result<Trained> {
        Ok(self.train_with_device(examples, concepts, test, options)?.0)
    }

    /// The same, with the device that it ran on.
    pub(crate) fn train_with_device(
        &self,
        examples: Examples<'_>,
        concepts: &[impl AsRef<str>],
        test: Option<Examples<'_>>,
        options: &TrainOptions,
    ) -> Result<(Trained, Device)> {
        let concepts: Vec<String> = concepts.iter().map(|name| name.as_ref().into()).collect();
        let (workload, budget) = (Workload::for_training(examples, concepts.len(), options), self.cpu.memory_budget);
        let (trained, device) = run_network!(self, workload, self.get_residency(examples.embeddings), |backend| {
            explainer::train(backend, examples, &concepts, test, options, budget)
        })?;
        let backend = if device.backend == Backend::Reference { Backend::Cpu } else { device.backend };
        Ok((trained, Device { backend, ..device }))
    }

    /// Measures how well an explainer follows the controller on these states.
    pub fn evaluate(&self, explainer: &Explainer, examples: Examples<'_>) -> Result<Evaluation> {
        let (workload, residency) =
            (get_inference_workload(explainer, examples.embeddings), self.get_residency(examples.embeddings));
        Ok(run_network!(self, workload, residency, |backend| explainer::evaluate(backend, explainer, examples))?.0)
    }

    /// Finds the concept levels of states, given the controller's embeddings of them.
    pub fn read(&self, explainer: &Explainer, embeddings: &dyn Rows) -> Result<Reading> {
        let (workload, residency) = (get_inference_workload(explainer, embeddings), self.get_residency(embeddings));
        Ok(run_network!(self, workload, residency, |backend| explainer::read(backend, explainer, embeddings))?.0)
    }

    /// Loads a sentence embedding model, or prepares to ask an API. A model from the hub is downloaded once.
    #[cfg(feature = "text")]
    pub fn embedder(&self, endpoint: &crate::text::Endpoint) -> Result<crate::text::Embedder<'_>> {
        let run_job = |token_count: usize, weight_count: usize, job: crate::text::EncoderJob<'_>| {
            let workload = Workload::for_inference(token_count, 0, weight_count);
            let run = |device: Option<&super::GpuDevice>| {
                job(device.map(|device| device.create_backend(self.cpu.reporter.clone())))
            };
            Ok(self.run_selected(&workload, super::Residency::Host, run)?.0)
        };
        crate::text::Embedder::new(&self.cpu, Box::new(run_job), endpoint)
    }
}

impl Concepts {
    /// Concept scores for training: the cosine between each embedded description and each concept.
    pub fn similarities(&self, descriptions: &dyn Rows) -> Result<Array<'static>> {
        explainer::similarities(descriptions, self)
    }
}
