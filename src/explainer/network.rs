//! The two architectures, forwards and backwards.

use faer::Mat;
use rand::{Rng, RngExt};

use crate::backend::{Activation, DeviceMatrix, Layers};

/// As in PyTorch's LayerNorm.
const EPSILON: f32 = 1e-5;

/// Weights on the host or on a device: `[weight, bias]`, after `[weight, bias, gain, shift]` if there
/// is a hidden layer. A weight has a row per input, and the others are columns.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Network<M>(pub Vec<M>);

/// What the last layer's values mean.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Link {
    /// Logits in this many interleaved sets, trained by cross-entropy.
    Softmax(usize),
    /// Values, trained by half the squared error.
    Identity,
}

/// A row per state in each.
pub(super) struct Batch<M> {
    pub inputs: M,
    pub targets: M,
}

impl Network<Mat<f64>> {
    pub(super) fn zeros(inputs: usize, outputs: usize) -> Self {
        Self(vec![Mat::zeros(inputs, outputs), Mat::zeros(outputs, 1)])
    }

    /// Drawn as PyTorch draws a fresh layer.
    pub(super) fn random(inputs: usize, hidden: Option<usize>, outputs: usize, random: &mut impl Rng) -> Self {
        let mut layer = |inputs: usize, outputs: usize| {
            let bound = (inputs as f64).sqrt().recip();
            [(inputs, outputs), (outputs, 1)]
                .map(|(rows, columns)| Mat::from_fn(rows, columns, |_, _| random.random_range(-bound..bound)))
        };
        Self(match hidden {
            Some(width) => {
                [layer(inputs, width), [Mat::ones(width, 1), Mat::zeros(width, 1)], layer(width, outputs)].concat()
            }
            None => layer(inputs, outputs).into(),
        })
    }

    pub(super) fn upload<B: Layers>(&self, backend: &B) -> Network<B::Matrix> {
        Network(self.0.iter().map(|part| backend.upload(part.as_ref())).collect())
    }
}

impl<M: DeviceMatrix> Network<M> {
    pub(super) fn predict<B: Layers<Matrix = M>>(&self, backend: &B, inputs: &M, link: Link) -> M {
        let hidden = self.rectified(backend, inputs).map(|rectified| self.normalized(backend, rectified));
        self.last_layer(backend, hidden.as_ref().unwrap_or(inputs), link)
    }

    /// The gradient of the loss summed over the batch, for each part. `ones` is a column at least as long.
    pub(super) fn gradient<B: Layers<Matrix = M>>(
        &self,
        backend: &B,
        batch: &Batch<M>,
        link: Link,
        ones: &M,
    ) -> Vec<M> {
        let column_sums = |terms: &M| backend.product(terms.view().transpose(), ones.view().rows(..terms.size()[0]));
        let layer =
            |inputs: &M, errors: &M| [backend.product(inputs.view().transpose(), errors.view()), column_sums(errors)];

        let rectified = self.rectified(backend, &batch.inputs);
        let hidden = rectified.as_ref().map(|rectified| self.normalized(backend, backend.duplicate(rectified.view())));
        let features = hidden.as_ref().unwrap_or(&batch.inputs);
        // Under either link, the slope at the last layer is the prediction less the target.
        let mut errors = self.last_layer(backend, features, link);
        backend.add_scaled(&mut errors, -1.0, &batch.targets);
        let last = layer(features, &errors);
        let (Some(mut terms), [_, _, gain, _, weight, _]) = (rectified, &self.0[..]) else { return last.into() };

        let mut errors = backend.product(errors.view(), weight.view().transpose());
        let shift = column_sums(&errors);
        backend.layer_norm_backward(&mut errors, &mut terms, gain, EPSILON);
        [layer(&batch.inputs, &errors), [column_sums(&terms), shift], last].into_iter().flatten().collect()
    }

    fn rectified<B: Layers<Matrix = M>>(&self, backend: &B, inputs: &M) -> Option<M> {
        let [weight, bias, _, ..] = &self.0[..] else { return None };
        Some(backend.dense(inputs, [weight, bias], Activation::Relu))
    }

    fn normalized<B: Layers<Matrix = M>>(&self, backend: &B, mut rectified: M) -> M {
        backend.layer_norm(&mut rectified, &self.0[2], &self.0[3], EPSILON);
        rectified
    }

    fn last_layer<B: Layers<Matrix = M>>(&self, backend: &B, features: &M, link: Link) -> M {
        let last = self.0.len() - 2;
        let mut values = backend.dense(features, [&self.0[last], &self.0[last + 1]], Activation::None);
        if let Link::Softmax(groups) = link {
            backend.softmax(&mut values, groups);
        }
        values
    }
}
