//! Network layers, as loops over contiguous samples that the compiler turns into vector code.

use faer::Mat;

use super::Cpu;
use super::kernel::{Prefetcher, add_product, get_lane_count};
use super::vector::vectorized;
use crate::backend::{Activation, Attention, Layers, Step};

/// e^x for x ≤ 0. The floor keeps later products clear of subnormal numbers, which are slow.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest whole number in the low bits.
    const ROUND: f32 = 12_582_912.0;
    let x = if x < -30.0 { -30.0 } else { x };
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let r = x - (shifted - ROUND) * std::f32::consts::LN_2;
    let series = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]
        .iter()
        .fold(1.0 / 720.0, |sum: f32, &term| sum.algebraic_mul(r).algebraic_add(term));
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

/// With erfc from Abramowitz and Stegun, 7.1.26, which is right to 1.5e-7.
#[inline(always)]
fn gelu(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.231_641_9 * x.abs());
    let series = [-1.453_152, 1.421_413_7, -0.284_496_74, 0.254_829_6]
        .iter()
        .fold(1.061_405_4, |sum: f32, &term| sum.algebraic_mul(t).algebraic_add(term));
    positive(x) - 0.5 * x.abs() * t * series * exp(-0.5 * x * x)
}

#[inline(always)]
fn positive(x: f32) -> f32 {
    if x > 0.0 { x } else { 0.0 }
}

/// Each row's mean, and the inverse of its standard deviation.
#[inline(always)]
fn row_statistics(values: &Mat<f32>, epsilon: f32) -> (Vec<f32>, Vec<f32>) {
    let (mut means, mut factors, weight) =
        (vec![0.0; values.nrows()], vec![0.0_f32; values.nrows()], 1.0 / values.ncols() as f32);
    for column in 0..values.ncols() {
        for (mean, value) in means.iter_mut().zip(values.col_as_slice(column)) {
            *mean += value * weight;
        }
    }
    for column in 0..values.ncols() {
        for ((sum, mean), value) in factors.iter_mut().zip(&means).zip(values.col_as_slice(column)) {
            *sum += (value - mean) * (value - mean);
        }
    }
    for factor in &mut factors {
        *factor = (*factor * weight + epsilon).sqrt().recip();
    }
    (means, factors)
}

/// Replaces these columns by e^(value - the row's largest), and returns the inverse of each row's sum.
#[inline(always)]
fn exponentiate(values: &mut Mat<f32>, columns: impl Iterator<Item = usize> + Clone) -> Vec<f32> {
    let (mut largest, mut sums) = (vec![f32::MIN; values.nrows()], vec![0.0_f32; values.nrows()]);
    for column in columns.clone() {
        for (largest, &value) in largest.iter_mut().zip(values.col_as_slice(column)) {
            *largest = if value > *largest { value } else { *largest };
        }
    }
    for column in columns {
        for ((value, sum), largest) in values.col_as_slice_mut(column).iter_mut().zip(&mut sums).zip(&largest) {
            *value = exp(*value - largest);
            *sum += *value;
        }
    }
    for sum in &mut sums {
        *sum = sum.recip();
    }
    sums
}

#[inline(always)]
fn scale_into(target: &mut [f32], factors: &[f32]) {
    for (value, factor) in target.iter_mut().zip(factors) {
        *value *= factor;
    }
}

impl Layers for Cpu {
    fn batch_rows(&self) -> usize {
        480
    }

    fn add_scaled(&self, target: &mut Mat<f32>, factor: f32, source: &Mat<f32>) {
        vectorized!(|simd| for column in 0..target.ncols() {
            super::vector::add_scaled(simd, target.col_as_slice_mut(column), factor, source.col_as_slice(column));
        });
    }

    fn activate(&self, values: &mut Mat<f32>, bias: &Mat<f32>, activation: Activation) {
        vectorized!(|_| for (column, bias) in bias.col_as_slice(0).iter().enumerate() {
            let column = values.col_as_slice_mut(column);
            match activation {
                Activation::None => {
                    for value in column {
                        *value += bias
                    }
                }
                Activation::Relu => {
                    for value in column {
                        *value = positive(*value + bias)
                    }
                }
                Activation::Gelu => {
                    for value in column {
                        *value = gelu(*value + bias)
                    }
                }
            }
        });
    }

    fn layer_norm(&self, values: &mut Mat<f32>, gain: &Mat<f32>, shift: &Mat<f32>, epsilon: f32) {
        vectorized!(|_| {
            let (means, factors) = row_statistics(values, epsilon);
            for (column, (gain, shift)) in gain.col_as_slice(0).iter().zip(shift.col_as_slice(0)).enumerate() {
                for ((value, mean), factor) in values.col_as_slice_mut(column).iter_mut().zip(&means).zip(&factors) {
                    *value = (*value - mean) * factor * gain + shift;
                }
            }
        });
    }

    fn layer_norm_backward(&self, gradient: &mut Mat<f32>, input: &mut Mat<f32>, gain: &Mat<f32>, epsilon: f32) {
        let (rows, weight) = (input.nrows(), 1.0 / input.ncols() as f32);
        vectorized!(|_| {
            let (means, factors) = row_statistics(input, epsilon);
            let (means, factors) = (&means[..rows], &factors[..rows]);
            // The gradient's parts along the constant vector and along the normalised input.
            let (mut flat, mut along) = (vec![0.0; rows], vec![0.0; rows]);
            for (column, gain) in gain.col_as_slice(0).iter().enumerate() {
                let (gradient, input) = (&gradient.col_as_slice(column)[..rows], &input.col_as_slice(column)[..rows]);
                for row in 0..rows {
                    flat[row] += gradient[row] * gain * weight;
                    along[row] += gradient[row] * gain * weight * (input[row] - means[row]) * factors[row];
                }
            }
            for (column, gain) in gain.col_as_slice(0).iter().enumerate() {
                let (gradient, input) =
                    (&mut gradient.col_as_slice_mut(column)[..rows], &mut input.col_as_slice_mut(column)[..rows]);
                for row in 0..rows {
                    let normalized = (input[row] - means[row]) * factors[row];
                    let before = (gradient[row] * gain - flat[row] - normalized * along[row]) * factors[row];
                    (gradient[row], input[row]) =
                        (if input[row] > 0.0 { before } else { 0.0 }, gradient[row] * normalized);
                }
            }
        });
    }

    fn softmax(&self, values: &mut Mat<f32>, groups: usize) {
        vectorized!(|_| for group in 0..groups {
            let columns = (group..values.ncols()).step_by(groups);
            let factors = exponentiate(values, columns.clone());
            for column in columns {
                scale_into(values.col_as_slice_mut(column), &factors);
            }
        });
    }

    fn optimizer_step(
        &self,
        weights: &mut Mat<f32>,
        [first, second]: &mut [Mat<f32>; 2],
        gradient: &Mat<f32>,
        step: Step,
    ) {
        let [first_factor, second_factor] = step.corrections();
        let Step { is_adaptive, rate, momentum, scale, decay, lasso, ridge, .. } = step;
        vectorized!(|_| for column in 0..weights.ncols() {
            let averages = first.col_as_slice_mut(column).iter_mut().zip(second.col_as_slice_mut(column));
            let weights = weights.col_as_slice_mut(column).iter_mut().zip(gradient.col_as_slice(column));
            for ((weight, gradient), (first, second)) in weights.zip(averages) {
                let sign = f32::from(*weight > 0.0) - f32::from(*weight < 0.0);
                let total_gradient = gradient * scale + lasso * sign + 2.0 * ridge * *weight;
                *first = momentum * *first + total_gradient;
                *second += (1.0 - Step::SQUARE_MOMENTUM) * (total_gradient * total_gradient - *second);
                let adapted = (1.0 - momentum) * first_factor / ((*second * second_factor).sqrt() + 1e-8);
                *weight -= rate * (*first * if is_adaptive { adapted } else { 1.0 } + decay * *weight);
            }
        });
    }

    fn attend(&self, &Attention { projections, texts, bias }: &Attention<'_, Mat<f32>>) -> Mat<f32> {
        let (width, heads, middle) = (projections.ncols() / 3, bias.ncols(), bias.nrows() / 2);
        let (size, mut output, prefetcher) =
            (width / heads, Mat::zeros(projections.nrows(), width), &mut Prefetcher::new(&[], 0));
        for text in texts {
            // The register tile wants whole vectors of queries.
            let (tokens, padded) = (text.len(), text.len().next_multiple_of(get_lane_count()));
            let [mut queries, mut mixed, mut scores] = [size, size, tokens].map(|columns| Mat::zeros(padded, columns));
            for head in 0..heads {
                let part = |which: usize| projections.submatrix(text.start, which * width + head * size, tokens, size);
                queries.subrows_mut(0, tokens).copy_from(part(0));
                for key in 0..tokens {
                    let (scores, padding) = scores.col_as_slice_mut(key).split_at_mut(tokens);
                    scores.copy_from_slice(&bias.col_as_slice(head)[middle - key..][..tokens]);
                    padding.fill(0.0);
                }
                add_product(scores.as_mut(), queries.as_ref(), part(1).transpose(), prefetcher);
                let factors = vectorized!(|_| exponentiate(&mut scores, 0..tokens));
                mixed.fill(0.0);
                add_product(mixed.as_mut(), scores.as_ref(), part(2), prefetcher);
                for feature in 0..size {
                    let target = &mut output.col_as_slice_mut(head * size + feature)[text.clone()];
                    target.copy_from_slice(&mixed.col_as_slice(feature)[..tokens]);
                    scale_into(target, &factors);
                }
            }
        }
        output
    }
}
