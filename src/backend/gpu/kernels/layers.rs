//! Network layers, a dispatch each. Rows are independent, so a matrix's padding is processed as more rows.

use std::ops::Range;

use super::reduce::sum_slices;
use super::{
    ATTENTION, BIAS_ACTIVATION, LAYER_NORM, LAYER_NORM_BACKWARD, OPTIMIZER_STEP, SOFTMAX, get_invocation_grid,
};
use crate::backend::gpu::{Gpu, GpuMatrix};
use crate::backend::{Activation, Attention, ComputeBackend, DeviceMatrix, Layers, Standardization, Step, Update};
use crate::{Result, Rows};

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct ActivationParams {
    rows: u32,
    columns: u32,
    activation: u32,
}

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct LayerNormParams {
    rows: u32,
    columns: u32,
    epsilon: f32,
}

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct SoftmaxParams {
    rows: u32,
    columns: u32,
    sets: u32,
}

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct OptimizerParams {
    weight_count: u32,
    is_adaptive: u32,
    rate: f32,
    momentum: f32,
    square_momentum: f32,
    scale: f32,
    decay: f32,
    lasso: f32,
    ridge: f32,
    first_factor: f32,
    second_factor: f32,
}

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct AttentionParams {
    token_count: u32,
    token_stride: u32,
    distance_count: u32,
    bias_stride: u32,
}

impl Layers for Gpu {
    fn batch_rows(&self) -> usize {
        // Each of the host's threads has a batch on the device.
        let share = ((1 << 16) / rayon::current_num_threads()).clamp(2048, 8192);
        if self.device().adapter.is_software() { 2048 } else { share }
    }

    fn standardize(
        &self,
        source: &dyn Rows,
        rows: Range<usize>,
        terms: Standardization<'_>,
    ) -> Result<Option<GpuMatrix>> {
        self.device().find_buffer(source).map_or(Ok(None), |matrix| self.standardize_buffer(matrix, rows, terms))
    }

    fn add_scaled(&self, target: &mut GpuMatrix, factor: f32, source: &GpuMatrix) {
        sum_slices(self, target.view_mut(), Update::Add(factor), source.view());
    }

    fn activate(&self, values: &mut GpuMatrix, bias: &GpuMatrix, activation: Activation) {
        let params = ActivationParams {
            rows: values.stride as u32,
            columns: values.size[1] as u32,
            activation: activation as u32,
        };
        BIAS_ACTIVATION.with_params(params).dispatch(
            self,
            &[values, bias],
            get_invocation_grid(values.get_padded_count()),
        );
    }

    fn layer_norm(&self, values: &mut GpuMatrix, gain: &GpuMatrix, shift: &GpuMatrix, epsilon: f32) {
        let params = LayerNormParams { rows: values.stride as u32, columns: values.size[1] as u32, epsilon };
        LAYER_NORM.with_params(params).dispatch(self, &[values, gain, shift], get_invocation_grid(values.stride));
    }

    fn layer_norm_backward(&self, gradient: &mut GpuMatrix, input: &mut GpuMatrix, gain: &GpuMatrix, epsilon: f32) {
        let params = LayerNormParams { rows: input.stride as u32, columns: input.size[1] as u32, epsilon };
        LAYER_NORM_BACKWARD.with_params(params).dispatch(
            self,
            &[input, gain, gradient],
            get_invocation_grid(input.stride),
        );
    }

    fn softmax(&self, values: &mut GpuMatrix, groups: usize) {
        let params = SoftmaxParams { rows: values.stride as u32, columns: values.size[1] as u32, sets: groups as u32 };
        SOFTMAX.with_params(params).dispatch(self, &[values], get_invocation_grid(values.stride * groups));
    }

    fn optimizer_step(
        &self,
        weights: &mut GpuMatrix,
        [first, second]: &mut [GpuMatrix; 2],
        gradient: &GpuMatrix,
        step: Step,
    ) {
        let [first_factor, second_factor] = step.corrections();
        let Step { is_adaptive, rate, momentum, scale, decay, lasso, ridge, .. } = step;
        let params = OptimizerParams {
            weight_count: weights.get_padded_count() as u32,
            is_adaptive: is_adaptive.into(),
            rate,
            momentum,
            square_momentum: Step::SQUARE_MOMENTUM,
            scale,
            decay,
            lasso,
            ridge,
            first_factor,
            second_factor,
        };
        let grid = get_invocation_grid(weights.get_padded_count());
        OPTIMIZER_STEP.with_params(params).dispatch(self, &[weights, first, second, gradient], grid);
    }

    fn attend(&self, &Attention { projections, texts, bias }: &Attention<'_, GpuMatrix>) -> GpuMatrix {
        let ([token_count, column_count], [distance_count, head_count]) = (projections.size, bias.size);
        let get_spans = |text: &Range<usize>| std::iter::repeat_n([text.start as u32, text.end as u32], text.len());
        let spans = self.upload_words(&texts.iter().flat_map(get_spans).collect::<Vec<_>>());
        let output = self.allocate_uninitialized(token_count, column_count / 3);
        let params = AttentionParams {
            token_count: token_count as u32,
            token_stride: projections.stride as u32,
            distance_count: distance_count as u32,
            bias_stride: bias.stride as u32,
        };
        ATTENTION.with_params(params).with_constants([("QUADS", (column_count / 3 / head_count / 4) as u32)]).dispatch(
            self,
            &[projections, &spans, bias, &output],
            [token_count.div_ceil(64), head_count, 1],
        );
        output
    }
}
