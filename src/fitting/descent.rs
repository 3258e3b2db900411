//! Ridge and logistic probes by L-BFGS, all advancing together.
//!
//! A step takes two passes over the samples, for the gradients and for the scores along the new
//! directions. The line search needs none, since scores are linear in the step. The covariance, which
//! all probes share, stands in for their curvature and cuts the steps to a few dozen.

use std::collections::VecDeque;

use faer::linalg::solvers::{Llt, Solve};
use faer::{Col, Mat, Side};
use rayon::prelude::*;

use super::{FitMethod, FitOptions};
use crate::completeness::{Centred, Solver};
use crate::{Error, Result};

const MEMORY: usize = 10;
const MOST_STEPS: usize = 1000;
/// A probe is done when a step gains less than this fraction of its loss.
const TOLERANCE: f64 = 2e-5;
/// Past this width, factoring the covariance costs more than the steps that it saves.
const WIDEST_COVARIANCE: usize = 4096;

/// The covariance scaled to trace 1, where it is worth forming.
pub(super) fn covariance(solver: &mut dyn Solver) -> Result<Option<Mat<f64>>> {
    let [rows, width] = solver.source().shape();
    if width > WIDEST_COVARIANCE || width > 2 * rows || solver.check_resource_limits(1, true).is_err() {
        return Ok(None);
    }
    solver.products(width)?(Mat::identity(width, width).as_ref()).map(Some)
}

/// The loss of one sample.
#[derive(Clone, Copy)]
struct Loss {
    is_logistic: bool,
    /// On the squared length of the weights.
    penalty: f64,
}

impl Loss {
    /// The first and second derivative by the score. Both are 0 for an unlabelled sample.
    fn derivatives(self, score: f32, target: f32) -> (f32, f32) {
        if target.is_nan() {
            (0.0, 0.0)
        } else if self.is_logistic {
            let probability = 1.0 / (1.0 + (-score).exp());
            (probability - target, probability * (1.0 - probability))
        } else {
            (score - target, 1.0)
        }
    }
}

/// One probe. Its vectors have the bias as their last entry.
struct Probe {
    weights: Col<f64>,
    scores: Vec<f32>,
    gradient: Col<f64>,
    /// The last step, until its change of gradient is known.
    step: Option<Col<f64>>,
    /// Steps and changes of gradient, newest first.
    history: VecDeque<(Col<f64>, Col<f64>)>,
    /// The summed second derivative, and about the size of the loss.
    curvature: f64,
    loss: f64,
    is_done: bool,
}

pub(super) struct Descent<'a> {
    samples: &'a mut dyn Centred,
    covariance: Option<Mat<f64>>,
    loss: Loss,
    shape: [usize; 2],
    probes: Vec<Probe>,
}

impl<'a> Descent<'a> {
    pub fn new(
        samples: &'a mut dyn Centred,
        covariance: Option<Mat<f64>>,
        [rows, width, count]: [usize; 3],
        options: &FitOptions,
    ) -> Self {
        let zeros = || Col::zeros(width + 1);
        let probe = |_| Probe {
            weights: zeros(),
            scores: vec![0.0; rows],
            gradient: zeros(),
            step: None,
            history: VecDeque::new(),
            curvature: 0.0,
            loss: 0.0,
            is_done: false,
        };
        // The samples have a mean squared length of 1, so a mean column variance of 1 / width.
        let loss = Loss { is_logistic: options.method == FitMethod::Logistic, penalty: options.penalty / width as f64 };
        Self { samples, covariance, loss, shape: [rows, width], probes: (0..count).map(probe).collect() }
    }

    pub fn scores(&self) -> Mat<f32> {
        Mat::from_fn(self.shape[0], self.probes.len(), |row, probe| self.probes[probe].scores[row])
    }

    pub fn directions(&self) -> Mat<f64> {
        Mat::from_fn(self.shape[1], self.probes.len(), |row, probe| self.probes[probe].weights[row])
    }

    /// Fits each probe to its targets, starting from where it stands.
    pub fn minimize(&mut self, targets: &[Vec<f32>]) -> Result<()> {
        let ([rows, width], loss) = (self.shape, self.loss);
        for probe in &mut self.probes {
            (probe.is_done, probe.step) = (false, None);
            probe.history.clear();
        }
        let (mut factor, mut factored_curvature): (Option<Llt<f64>>, f64) = (None, f64::INFINITY);
        for _ in 0..MOST_STEPS {
            let mut active: Vec<_> = self.probes.iter_mut().zip(targets).filter(|(probe, _)| !probe.is_done).collect();
            if active.is_empty() {
                return Ok(());
            }
            let slopes: Vec<Vec<f32>> =
                active.par_iter_mut().map(|(probe, targets)| probe.slopes(targets, loss)).collect();
            let sums =
                self.samples.combine(Mat::from_fn(rows, slopes.len(), |row, probe| slopes[probe][row]).as_ref())?;
            let mut directions = Mat::zeros(width + 1, active.len());
            let mut shares = Vec::new();
            for (index, ((probe, _), slopes)) in active.iter_mut().zip(&slopes).enumerate() {
                let bias_slope = slopes.iter().map(|&slope| f64::from(slope)).sum();
                probe.set_gradient(Col::from_fn(width + 1, |row| {
                    if row < width { sums[(row, index)] + loss.penalty * probe.weights[row] } else { bias_slope }
                }));
                let (direction, own_shares) = probe.unwind();
                directions.col_mut(index).copy_from(direction);
                shares.push(own_shares);
            }

            // A logistic loss flattens as its probe improves, so the stand-in is refreshed now and then.
            let curvature =
                (active.iter().map(|(probe, _)| probe.curvature.ln()).sum::<f64>() / active.len() as f64).exp();
            if curvature < factored_curvature / 3.0 {
                let floor = loss.penalty + 1e-7 * curvature;
                let hessian = |covariance: &Mat<f64>| {
                    Mat::from_fn(width, width, |row, column| {
                        curvature * covariance[(row, column)] + floor * f64::from(row == column)
                    })
                };
                (factor, factored_curvature) = (
                    self.covariance.as_ref().and_then(|covariance| hessian(covariance).llt(Side::Lower).ok()),
                    curvature,
                );
            }
            let (mut weights, mut biases) = directions.as_mut().split_at_row_mut(width);
            biases /= factored_curvature;
            match &factor {
                Some(factor) => factor.solve_in_place(weights),
                None => weights /= factored_curvature / width as f64 + loss.penalty,
            }
            for (index, ((probe, _), shares)) in active.iter().zip(shares).enumerate() {
                let direction = probe.rewind(directions.col(index).to_owned(), &shares);
                directions.col_mut(index).copy_from(direction);
            }

            let changes = self.samples.scores(directions.subrows(0, width))?;
            active.par_iter_mut().enumerate().for_each(|(index, (probe, targets))| {
                probe.advance(directions.col(index).to_owned(), changes.col_as_slice(index), targets, loss);
            });
        }
        Err(Error::NoConvergence("fitting the probes (a larger penalty helps)"))
    }
}

impl Probe {
    /// Each sample's derivative of the loss.
    fn slopes(&mut self, targets: &[f32], loss: Loss) -> Vec<f32> {
        let penalty = loss.penalty * self.weights.subrows(0, self.weights.nrows() - 1).squared_norm_l2();
        (self.curvature, self.loss) = (1e-6, penalty / 2.0);
        let slope = |(&score, &target): (&f32, &f32)| {
            let (slope, curvature) = loss.derivatives(score, target);
            self.curvature += f64::from(curvature);
            self.loss += f64::from(if loss.is_logistic { slope.abs() } else { slope * slope / 2.0 });
            slope
        };
        self.scores.iter().zip(targets).map(slope).collect()
    }

    fn set_gradient(&mut self, gradient: Col<f64>) {
        let change = &gradient - &self.gradient;
        if let Some(step) = self.step.take().filter(|step| step.transpose() * &change > 0.0) {
            self.history.push_front((step, change));
            self.history.truncate(MEMORY);
        }
        self.gradient = gradient;
    }

    /// The first of L-BFGS's two loops.
    fn unwind(&self) -> (Col<f64>, Vec<f64>) {
        let mut direction = -&self.gradient;
        let share = |(step, change): &(Col<f64>, Col<f64>)| {
            let share = (step.transpose() * &direction) / (step.transpose() * change);
            direction -= change * share;
            share
        };
        let shares = self.history.iter().map(share).collect();
        (direction, shares)
    }

    /// The second.
    fn rewind(&self, mut direction: Col<f64>, shares: &[f64]) -> Col<f64> {
        for ((step, change), share) in self.history.iter().zip(shares).rev() {
            direction += step * (share - (change.transpose() * &direction) / (step.transpose() * change));
        }
        direction
    }

    /// Moves along `direction`, which changes the scores by `changes` and its bias, to about the lowest loss.
    fn advance(&mut self, direction: Col<f64>, changes: &[f32], targets: &[f32], loss: Loss) {
        let width = direction.nrows() - 1;
        let (along, bias) = (direction.subrows(0, width), direction[width] as f32);
        let (overlap, square) = (along.transpose() * self.weights.subrows(0, width), along.squared_norm_l2());
        let start_slope = self.gradient.transpose() * &direction;
        if start_slope >= 0.0 {
            self.is_done = true;
            return;
        }
        let (mut length, mut low, mut high) = (1.0, 0.0, f64::INFINITY);
        for _ in 0..30 {
            let (mut slope, mut curvature) = (loss.penalty * (overlap + length * square), loss.penalty * square);
            for ((score, change), &target) in self.scores.iter().zip(changes).zip(targets) {
                let (first, second) = loss.derivatives(score + length as f32 * (change + bias), target);
                slope += f64::from(first * (change + bias));
                curvature += f64::from(second * (change + bias).powi(2));
            }
            if slope < 0.0 {
                low = length
            } else {
                high = length
            }
            let newton = length - slope / curvature;
            length = if low <= newton && newton <= high.min(10.0 * length) {
                newton
            } else {
                low.midpoint(high).min(10.0 * length)
            };
            if slope.abs() <= 0.2 * start_slope.abs() {
                break;
            }
        }
        self.scores.iter_mut().zip(changes).for_each(|(score, change)| *score += length as f32 * (change + bias));
        self.weights += &direction * length;
        self.step = Some(direction * length);
        self.is_done = -start_slope * length / 2.0 <= TOLERANCE * self.loss;
    }
}
