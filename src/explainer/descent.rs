//! The one minibatch loop, which trains both mappings under both recipes.

use faer::Mat;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::network::{Batch, Link, Network};
use crate::backend::{DeviceMatrix, Layers, Step};
use crate::{Error, Result};

/// Steps between looks at the validation loss: about an epoch, within these bounds.
const ROUND: (usize, usize) = (24, 256);
/// After this many rounds without a gain, the rate drops.
const PATIENCE: usize = 2;
/// The rates that are tried in turn, as shares of the first.
const RATES: [f32; 3] = [1.0, 0.3, 0.1];

/// What is to be learnt.
pub(super) struct Lesson<'a, B: Layers> {
    pub backend: &'a B,
    pub stage: &'static str,
    pub link: Link,
    pub training: Vec<Batch<B::Matrix>>,
    /// Inputs on the device, and their targets on the host.
    pub validation: Vec<(B::Matrix, Mat<f32>)>,
}

/// When to stop.
#[derive(Clone, Copy)]
pub(super) enum Length {
    /// Passes over the batches in their order.
    Epochs(usize),
    /// Until the validation loss falls by less than the share `gain` a round at every rate, or `rounds` have passed.
    Plateau { gain: f64, rounds: usize, seed: u64 },
}

pub(super) struct Learnt {
    pub network: Network<Mat<f64>>,
    /// On the validation split, if there is one.
    pub loss: f64,
    pub steps: usize,
}

struct Descent<'a, B: Layers> {
    lesson: &'a Lesson<'a, B>,
    network: Network<B::Matrix>,
    averages: Vec<[B::Matrix; 2]>,
    ones: B::Matrix,
    step: Step,
}

impl<B: Layers> Lesson<'_, B> {
    pub fn learn(&self, start: &Network<Mat<f64>>, step: Step, length: Length) -> Result<Learnt> {
        let backend = self.backend;
        let longest = self.training.iter().map(|batch| batch.inputs.size()[0]).max().unwrap_or(1);
        let mut descent = Descent {
            lesson: self,
            network: start.upload(backend),
            averages: start.0.iter().map(|part| [(); 2].map(|()| backend.zeros(part.nrows(), part.ncols()))).collect(),
            ones: backend.upload_f32(Mat::ones(longest, 1).as_ref()),
            step,
        };
        let loss = match length {
            Length::Epochs(epochs) => descent.for_epochs(epochs).map(|()| 0.0),
            Length::Plateau { gain, rounds, seed } => descent.until_plateau(gain, rounds, seed),
        }?;
        let parts = backend.download(&descent.network.0.iter().map(DeviceMatrix::view).collect::<Vec<_>>())?;
        if !parts.iter().all(|part| part.is_all_finite()) {
            return Err(Error::NoConvergence(self.stage));
        }
        Ok(Learnt { network: Network(parts), loss, steps: descent.step.count as usize })
    }

    /// How many cross-entropies or squared errors a state has.
    fn terms(&self) -> usize {
        if let Link::Softmax(groups) = self.link { groups } else { self.training[0].targets.size()[1] }
    }

    fn validation_loss(&self, network: &Network<B::Matrix>) -> Result<f64> {
        let (mut sum, mut states) = (0.0, 0);
        for (inputs, targets) in &self.validation {
            let predicted = self.backend.download_f32(network.predict(self.backend, inputs, self.link))?;
            for column in 0..targets.ncols() {
                let pairs = predicted.col_as_slice(column).iter().zip(targets.col_as_slice(column));
                sum += f64::from(match self.link {
                    Link::Identity => pairs.map(|(value, target)| 0.5 * (value - target).powi(2)).sum::<f32>(),
                    // The floor keeps one confident mistake from deciding every comparison.
                    Link::Softmax(_) => pairs.filter(|pair| *pair.1 > 0.0).map(|pair| -pair.0.max(1e-6).ln()).sum(),
                });
            }
            states += targets.nrows();
        }
        Ok(sum / (states * self.terms()) as f64)
    }
}

impl<B: Layers> Descent<'_, B> {
    fn take_step(&mut self, batch: &Batch<B::Matrix>) {
        let Lesson { backend, link, .. } = *self.lesson;
        self.step.count += 1;
        self.step.scale = ((batch.inputs.size()[0] * self.lesson.terms()) as f32).recip();
        let gradient = self.network.gradient(backend, batch, link, &self.ones);
        for (part, (weights, averages)) in self.network.0.iter_mut().zip(&mut self.averages).enumerate() {
            // Biases, gains and shifts do not decay, and take only the lasso.
            let step = if part % 4 == 0 { self.step } else { Step { decay: 0.0, ridge: 0.0, ..self.step } };
            backend.optimizer_step(weights, averages, &gradient[part], step);
        }
    }

    fn for_epochs(&mut self, epochs: usize) -> Result<()> {
        let stage = self.lesson.backend.reporter().stage(self.lesson.stage, epochs * self.lesson.training.len());
        (0..epochs).flat_map(|_| &self.lesson.training).try_for_each(|batch| {
            self.take_step(batch);
            stage.advance(1)
        })
    }

    /// Ends on the weights with the lowest validation loss, and returns that.
    fn until_plateau(&mut self, gain: f64, rounds: usize, seed: u64) -> Result<f64> {
        let Lesson { backend, training, stage, .. } = self.lesson;
        let round = training.len().clamp(ROUND.0, ROUND.1);
        let (stage, mut random) =
            (backend.reporter().stage(stage, rounds * round), Xoshiro256PlusPlus::seed_from_u64(seed));
        let epochs = std::iter::repeat_with(|| {
            let mut order: Vec<_> = training.iter().collect();
            order.shuffle(&mut random);
            order
        });
        let (mut batches, first_rate) = (epochs.flatten(), self.step.rate);
        let snapshot = |network: &Network<B::Matrix>| {
            Network(network.0.iter().map(|part| backend.duplicate(part.view())).collect())
        };
        let (mut best, mut lowest) = (snapshot(&self.network), self.lesson.validation_loss(&self.network)?);
        let (mut phase, mut stalled) = (0, 0);
        for done in 1..=rounds {
            self.step.rate = first_rate * RATES[phase];
            for batch in batches.by_ref().take(round) {
                self.take_step(batch);
                stage.advance(1)?;
            }
            let loss = self.lesson.validation_loss(&self.network)?;
            stalled = if loss < (1.0 - gain) * lowest { 0 } else { stalled + 1 };
            if loss < lowest {
                (best, lowest) = (snapshot(&self.network), loss);
            }
            // A run that never stalls still ends on the lower rates.
            if stalled == PATIENCE || rounds - done == (RATES.len() - 1 - phase) * rounds / 8 {
                (phase, stalled) = (phase + 1, 0);
                if phase == RATES.len() {
                    break;
                }
            }
        }
        self.network = best;
        Ok(lowest)
    }
}
