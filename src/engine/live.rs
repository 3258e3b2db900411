//! Per-frame work, recorded into the caller's own command encoders.

use std::sync::Arc;

use faer::Mat;

use super::Engine;
use crate::backend::gpu::Tracker;
use crate::backend::host;
use crate::completeness::Span;
use crate::data::check_widths;
use crate::{Analysis, Backend, BufferMatrix, Concepts, Element, Error, Moments, Options, Readback, Result};

/// How a [`Live`] analysis treats its batches.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LiveOptions {
    /// The factor on the weight of earlier samples at each update: 1 keeps them all, and 0 only the last batch.
    pub decay: f32,
    /// Whether to keep the whole covariance for [`Live::read_moments`]. That costs columns² per sample.
    pub moments: bool,
}

impl Default for LiveOptions {
    fn default() -> Self {
        Self { decay: 1.0, moments: false }
    }
}

/// Running moments and κ* on the GPU. Its methods only record commands: they never submit or wait,
/// and create buffers only for a batch that is larger than any before. They keep the last 32 sample buffers alive.
pub struct Live {
    tracker: Tracker,
    width: usize,
    /// The concepts on the tracker's basis, and 0 on one more axis that stands for all the rest.
    concepts: Arc<Concepts>,
}

/// The state of a [`Live`] analysis at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Snapshot {
    /// κ*, or 0 while the samples do not vary.
    pub kappa: f64,
    /// The number of samples so far, less what has decayed.
    pub weight: f64,
    /// Their total variance.
    pub variance: f64,
    covariance: Mat<f64>,
    concepts: Arc<Concepts>,
}

impl Engine {
    /// Starts to track how well `concepts` cover samples that come frame by frame. Needs the `gpu` back end.
    pub fn live(&self, concepts: &Concepts, options: LiveOptions) -> Result<Live> {
        if !(0.0..=1.0).contains(&options.decay) {
            return Err(Error::bad_option("decay", options.decay, "from 0 to 1"));
        }
        Error::check_limit("the number of concepts", concepts.names().len(), Concepts::MAX, "")?;
        let span = Span::new(concepts.directions(), concepts.tolerance())?;
        let mut coordinates = host::product(span.axes.transpose(), concepts.directions());
        coordinates.resize_with(coordinates.nrows() + 1, coordinates.ncols(), |_, _| 0.0);
        let tracker = Tracker::new(
            self.open_gpu()?,
            span.axes.as_ref(),
            span.rank,
            concepts.directions(),
            options.decay,
            options.moments,
        )?;
        Ok(Live { tracker, width: concepts.width(), concepts: concepts.redirected(coordinates)?.into() })
    }
}

impl Live {
    /// Records the merging of a batch of samples. An empty batch changes nothing.
    pub fn update(&mut self, encoder: &mut wgpu::CommandEncoder, samples: &BufferMatrix) -> Result<()> {
        self.check(samples)?;
        self.tracker.update(encoder, samples)
    }

    /// Records each sample's distance from the running mean along each concept. `scores` is float32,
    /// in another buffer, with a row per sample and a column per concept.
    pub fn score(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        samples: &BufferMatrix,
        scores: &BufferMatrix,
    ) -> Result<()> {
        self.check(samples).and(scores.validate())?;
        let concepts = self.concepts.names().len();
        if (scores.element, scores.rows, scores.columns) != (Element::F32, samples.rows, concepts)
            || scores.buffer == samples.buffer
        {
            let found = format!("{} × {} of {}", scores.rows, scores.columns, scores.element);
            return Err(Error::bad_option(
                "scores",
                found,
                format!("{} × {concepts} of f32, in a buffer of its own", samples.rows),
            ));
        }
        self.tracker.score(encoder, samples, scores)
    }

    /// Records the forgetting of all samples.
    pub fn reset(&self, encoder: &mut wgpu::CommandEncoder) {
        self.tracker.reset(encoder);
    }

    /// A storage buffer for the caller's shaders. It starts with three f32: κ*, the weight and the total variance.
    /// After a batch with a value that is not finite, κ* is NaN until [`reset`](Self::reset).
    pub fn summary(&self) -> &wgpu::Buffer {
        self.tracker.summary()
    }

    /// Records a copy of the state after the commands so far.
    pub fn read(&self, encoder: &mut wgpu::CommandEncoder) -> Result<Readback<Snapshot>> {
        let concepts = Arc::clone(&self.concepts);
        self.tracker.read_summary(encoder, move |matrices| {
            let [summary, mut covariance] = check_finite(matrices)?;
            host::mirror_lower(&mut covariance);
            let [kappa, weight, variance] = [0, 1, 2].map(|row| summary[(row, 0)]);
            Ok(Snapshot { kappa, weight, variance, covariance, concepts: Arc::clone(&concepts) })
        })
    }

    /// The same for the moments, on which every analysis can run. Needs [`LiveOptions::moments`].
    pub fn read_moments(&self, encoder: &mut wgpu::CommandEncoder) -> Result<Readback<Moments>> {
        self.tracker.read_moments(encoder, |matrices| {
            let [summary, features, mut covariance] = check_finite(matrices)?;
            host::mirror_lower(&mut covariance);
            let (count, mean) =
                (summary[(1, 0)].round(), features.row_iter().map(|terms| terms[0] + terms[1]).collect());
            Ok(Moments::from_parts(count as usize, mean, covariance * count))
        })
    }

    fn check(&self, samples: &BufferMatrix) -> Result<()> {
        samples.validate()?;
        check_widths("the buffer", [0, samples.columns], "each concept", [0, self.width])
    }
}

fn check_finite<const N: usize>(matrices: [Mat<f64>; N]) -> Result<[Mat<f64>; N]> {
    if matrices.iter().all(|matrix| matrix.is_all_finite()) {
        return Ok(matrices);
    }
    Err(Error::unreadable("the buffer", "a batch held a value that is not finite or overflows; reset the analysis"))
}

impl Snapshot {
    /// Each concept's Shapley value of κ*. They are worked out here, on the host.
    pub fn importances(&self) -> Result<Vec<f64>> {
        let (mut covariance, axes) = (self.covariance.clone(), self.covariance.nrows());
        if self.variance <= 0.0 {
            return Ok(vec![0.0; self.concepts.names().len()]);
        }
        let rest = (self.variance - host::trace(covariance.as_ref())).max(0.0);
        covariance.resize_with(axes + 1, axes + 1, |row, column| if row == column { rest } else { 0.0 });
        let (moments, engine) = (Moments::from_parts(2, vec![0.0; axes + 1], covariance), Engine::new(Backend::Cpu)?);
        let report =
            engine.load_moments(&moments)?.analyze(&self.concepts, &Options::only(&[Analysis::ShapleyGlobal]))?;
        Ok(report.completeness.shapley_global.map(|shapley| shapley.values).unwrap_or_default())
    }
}
