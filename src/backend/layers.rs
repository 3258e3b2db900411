//! What neural networks need beside matrix products.

use std::ops::Range;

use super::{ComputeBackend, DeviceMatrix};
use crate::{Result, Rows};

/// The numbers are those of bias_activation.wgsl.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Activation {
    None,
    Relu,
    #[cfg_attr(not(any(test, feature = "text")), expect(dead_code, reason = "only text encoders use it"))]
    Gelu,
}

/// One step of gradient descent, on the loss plus `lasso`·|w| + `ridge`·w².
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Step {
    /// Adam, or else plain momentum.
    pub is_adaptive: bool,
    pub rate: f32,
    pub momentum: f32,
    /// Turns a summed gradient into a mean.
    pub scale: f32,
    /// Weight decay, apart from the gradient.
    pub decay: f32,
    pub lasso: f32,
    pub ridge: f32,
    /// The steps so far, with this one.
    pub count: i32,
}

impl Step {
    pub const SQUARE_MOMENTUM: f32 = 0.999;

    /// Adam's factors for its two averages, which start at zero.
    pub fn corrections(&self) -> [f32; 2] {
        [self.momentum, Self::SQUARE_MOMENTUM].map(|kept| (1.0 - f64::from(kept).powi(self.count)).recip() as f32)
    }
}

/// Each feature becomes `(value - shift) * factor`, which should be no larger than `limit`.
#[derive(Clone, Copy)]
pub(crate) struct Standardization<'a> {
    pub shift: &'a [f64],
    pub factor: &'a [f64],
    pub limit: f32,
}

/// Multi-head self-attention over texts that lie one below the other.
#[cfg_attr(not(any(test, feature = "text")), expect(dead_code, reason = "only text encoders use it"))]
pub(crate) struct Attention<'a, M> {
    /// Queries, which are already scaled, then keys, then values.
    pub projections: &'a M,
    pub texts: &'a [Range<usize>],
    /// A column per head, added to its scores. Row `middle + query - key` serves that pair of tokens.
    pub bias: &'a M,
}

/// Activations have a row per sample, so every operation runs along contiguous samples.
/// Biases, gains and shifts are columns with a row per feature.
pub(crate) trait Layers: ComputeBackend {
    /// How many rows keep this back end busy.
    fn batch_rows(&self) -> usize;

    /// These rows of `source`, scaled in place. `None` unless they lie on this device and stay within the limit.
    fn standardize(
        &self,
        _source: &dyn Rows,
        _rows: Range<usize>,
        _terms: Standardization<'_>,
    ) -> Result<Option<Self::Matrix>> {
        Ok(None)
    }

    fn add_scaled(&self, target: &mut Self::Matrix, factor: f32, source: &Self::Matrix);

    /// Adds `bias`, and then applies the activation.
    fn activate(&self, values: &mut Self::Matrix, bias: &Self::Matrix, activation: Activation);

    /// Layer normalisation.
    fn layer_norm(&self, values: &mut Self::Matrix, gain: &Self::Matrix, shift: &Self::Matrix, epsilon: f32);

    /// Takes `gradient` back through a normalisation, and the ReLU that made its `input`.
    /// Leaves in `input` the terms whose column sums are the gradient of `gain`.
    fn layer_norm_backward(
        &self,
        gradient: &mut Self::Matrix,
        input: &mut Self::Matrix,
        gain: &Self::Matrix,
        epsilon: f32,
    );

    /// A softmax over each of `groups` sets of columns. Column `c` belongs to set `c % groups`.
    fn softmax(&self, values: &mut Self::Matrix, groups: usize);

    /// `averages` are those of the gradient and of its square.
    fn optimizer_step(
        &self,
        weights: &mut Self::Matrix,
        averages: &mut [Self::Matrix; 2],
        gradient: &Self::Matrix,
        step: Step,
    );

    #[cfg_attr(not(any(test, feature = "text")), expect(dead_code, reason = "only text encoders use it"))]
    fn attend(&self, attention: &Attention<'_, Self::Matrix>) -> Self::Matrix;

    /// A fully connected layer. `weight` has a row per input.
    fn dense(&self, inputs: &Self::Matrix, [weight, bias]: [&Self::Matrix; 2], then: Activation) -> Self::Matrix {
        let mut outputs = self.product(inputs.view(), weight.view());
        self.activate(&mut outputs, bias, then);
        outputs
    }
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::*;
    use crate::backend::tests::{assert_close, on_both_backends, random, read};

    on_both_backends!(gelu_follows_the_normal_distribution, steps_follow_their_rules, attention_stays_inside_each_text);

    fn gelu_follows_the_normal_distribution<B: Layers>(backend: &B) {
        let inputs = Mat::from_fn(131, 1, |row, _| row as f64 / 8.0 - 8.0);
        // Φ by the midpoint rule.
        let phi = |x: f64| {
            0.5 + (0..4000)
                .map(|step| (-0.5 * (x * (f64::from(step) + 0.5) / 4e3).powi(2)).exp() * x / 4e3)
                .sum::<f64>()
                / std::f64::consts::TAU.sqrt()
        };
        let mut values = backend.upload(inputs.as_ref());
        backend.activate(&mut values, &backend.zeros(1, 1), Activation::Gelu);
        assert_close(
            &read(backend, &values),
            &Mat::from_fn(131, 1, |row, _| inputs[(row, 0)] * phi(inputs[(row, 0)])),
            2e-7,
        );
    }

    fn steps_follow_their_rules<B: Layers>(backend: &B) {
        for is_adaptive in [false, true] {
            let (mut expected, gradient) = (random(67, 3), random(3, 67).transpose().to_owned());
            let (mut weights, mut averages) =
                (backend.upload(expected.as_ref()), [(); 2].map(|()| backend.zeros(67, 3)));
            let (mut first, mut second) = (Mat::<f64>::zeros(67, 3), Mat::<f64>::zeros(67, 3));
            for count in 1..4 {
                let step = Step {
                    is_adaptive,
                    rate: 0.01,
                    momentum: 0.9,
                    scale: 0.5,
                    decay: 0.1,
                    lasso: 0.02,
                    ridge: 0.03,
                    count,
                };
                backend.optimizer_step(&mut weights, &mut averages, &backend.upload(gradient.as_ref()), step);
                faer::zip!(&mut expected, &mut first, &mut second, &gradient).for_each(
                    |faer::unzip!(weight, first, second, gradient)| {
                        let total_gradient = 0.5 * gradient + 0.02 * weight.signum() + 0.06 * *weight;
                        *first = 0.9 * *first + if is_adaptive { 0.1 * total_gradient } else { total_gradient };
                        *second = 0.999 * *second + 0.001 * total_gradient * total_gradient;
                        let adam =
                            *first / (1.0 - 0.9_f64.powi(count)) / (*second / (1.0 - 0.999_f64.powi(count))).sqrt();
                        *weight -= 0.01 * (if is_adaptive { adam } else { *first } + 0.1 * *weight);
                    },
                );
            }
            assert_close(&read(backend, &weights), &expected, 1e-6);
        }
    }

    fn attention_stays_inside_each_text<B: Layers>(backend: &B) {
        let (texts, projections, bias) = ([0..1, 1..70, 70..87], random(87, 3 * 24) * 2.0, random(2 * 69 - 1, 2));
        let expected = Mat::from_fn(87, 24, |query, column| {
            let (text, head) = (texts.iter().find(|text| text.contains(&query)).unwrap(), column / 12);
            let weight = |key: usize| {
                let overlap: f64 =
                    (12 * head..12 * head + 12).map(|at| projections[(query, at)] * projections[(key, 24 + at)]).sum();
                (overlap + bias[(68 + query - key, head)]).exp()
            };
            text.clone().map(|key| weight(key) * projections[(key, 48 + column)]).sum::<f64>()
                / text.clone().map(weight).sum::<f64>()
        });
        let (projections, bias) = (&backend.upload(projections.as_ref()), &backend.upload(bias.as_ref()));
        assert_close(&read(backend, &backend.attend(&Attention { projections, texts: &texts, bias })), &expected, 2e-6);
    }
}
