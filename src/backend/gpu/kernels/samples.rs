//! The kernels that read a chunk of samples in its stored type, and centre it on the way.

use super::matmul::Product;
use super::reduce::sum_slices;
use super::tiling::MAX_SLICE_DEPTH;
use super::{CENTRE, COLUMN_MOMENTS, Kernel, SQUARED_NORMS, STANDARDIZE, get_flat_grid, get_invocation_grid};
use crate::backend::gpu::matrix::{VECTOR_BYTES, ViewParams};
use crate::backend::gpu::{Gpu, GpuMatrix};
use crate::backend::{ComputeBackend, DeviceMatrix, Update, View, ViewMut};
use crate::data::Element;

/// Invocations of column_moments.wgsl that fill a large card.
const TARGET_INVOCATION_COUNT: usize = 1 << 17;
/// Fewer samples per invocation would spend more on partial sums than on the samples.
const MIN_MOMENT_SLICE_SIZE: usize = 32;

/// How an operand is stored. The discriminants are those of shared/decode.wgsl.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Plain,
    SamplesF32,
    SamplesF16,
    SamplesBf16,
}

impl Format {
    /// The host narrows float64 samples.
    pub fn from_element(element: Element) -> Self {
        match element {
            Element::F16 => Self::SamplesF16,
            Element::Bf16 => Self::SamplesBf16,
            Element::F32 | Element::F64 => Self::SamplesF32,
        }
    }

    pub fn get_value_bytes(self) -> usize {
        if matches!(self, Self::SamplesF16 | Self::SamplesBf16) { 2 } else { 4 }
    }

    /// Values per vector.
    pub fn get_vector_size(self) -> usize {
        VECTOR_BYTES / self.get_value_bytes()
    }
}

/// A sample x is read as (x - shift) · scale - offset.
#[derive(Clone, Copy)]
pub struct Centring<'a> {
    /// A row per feature, which starts with its shift and its offset.
    pub terms: &'a GpuMatrix,
    pub scale: f32,
}

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub(super) struct Params {
    output: ViewParams,
    sample_offset: u32,
    sample_stride: u32,
    feature_count: u32,
    sample_count: u32,
    slice_size: u32,
    term_stride: u32,
    scale: f32,
    limit: f32,
}

/// Consecutive samples Z on the device.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    /// A column per sample, each starting on a vector.
    pub columns: View<'a, Gpu>,
    pub format: Format,
    pub centring: Centring<'a>,
}

impl<'a> Chunk<'a> {
    pub fn new(samples: &'a GpuMatrix, format: Format, terms: &'a GpuMatrix) -> Self {
        Self { columns: samples.view(), format, centring: Centring { terms, scale: 1.0 } }
    }

    pub fn get_sample_count(self) -> usize {
        self.columns.size[1]
    }

    pub fn select_samples(self, range: impl std::ops::RangeBounds<usize>) -> Self {
        Self { columns: self.columns.columns(range), ..self }
    }

    /// Z · `basis`.
    pub fn project(self, basis: View<'a, Gpu>) -> Product<'a> {
        Product::new(self.columns.transpose(), basis).with_samples([self.format, Format::Plain], self.centring)
    }

    /// Zᵀ · `weights`.
    pub fn back_project(self, weights: View<'a, Gpu>) -> Product<'a> {
        Product::new(self.columns, weights).with_samples([self.format, Format::Plain], self.centring)
    }

    /// The lower triangle of ZᵀZ.
    pub fn scatter(self) -> Product<'a> {
        Product::new(self.columns, self.columns.transpose()).with_samples([self.format; 2], self.centring).lower_only()
    }

    /// Updates the two columns of `target` with each feature's sum and sum of squares.
    pub fn sum_moments(self, gpu: &Gpu, target: ViewMut<'_, Gpu>, update: Update) {
        sum_slices(gpu, target, update, self.get_moment_slices(gpu).view().rows(..self.columns.size[0]));
    }

    /// Partial sums for [`sum_moments`](Self::sum_moments), with padding rows.
    pub fn get_moment_slices(self, gpu: &Gpu) -> GpuMatrix {
        let (vector_count, sample_count) = (self.get_vector_count(), self.get_sample_count());
        let padded_count = vector_count * self.format.get_vector_size();
        let max_slice_count = (TARGET_INVOCATION_COUNT / vector_count).min(gpu.get_max_columns(padded_count) / 2);
        let slice_size = sample_count.div_ceil(max_slice_count.clamp(1, MAX_SLICE_DEPTH)).max(MIN_MOMENT_SLICE_SIZE);
        let slice_size = slice_size.next_multiple_of(8);
        let slice_count = sample_count.div_ceil(slice_size);
        let slices = gpu.allocate_uninitialized(padded_count, 2 * slice_count);
        let params = Params { slice_size: slice_size as u32, ..self.get_params(slices.view()) };
        self.dispatch(gpu, &COLUMN_MOMENTS, params, &[&slices], get_invocation_grid(vector_count * slice_count));
        slices
    }

    /// Writes the samples in float32, a column each.
    pub fn centre(self, gpu: &Gpu, output: ViewMut<'_, Gpu>) {
        self.dispatch(gpu, &CENTRE, self.get_params(output.view()), &[output.matrix], self.get_vector_grid());
    }

    /// The same, times the factors in the third column of the terms. `excess` becomes nonzero if a value is above `limit`.
    pub fn standardize(self, gpu: &Gpu, output: ViewMut<'_, Gpu>, limit: f32, excess: &mut GpuMatrix) {
        let params = Params { limit, ..self.get_params(output.view()) };
        self.dispatch(gpu, &STANDARDIZE, params, &[output.matrix, excess], self.get_vector_grid());
    }

    pub fn get_squared_norms(self, gpu: &Gpu) -> GpuMatrix {
        let norms = gpu.allocate_uninitialized(self.get_sample_count(), 1);
        self.dispatch(
            gpu,
            &SQUARED_NORMS,
            self.get_params(norms.view()),
            &[&norms],
            get_flat_grid(self.get_sample_count()),
        );
        norms
    }

    /// Vectors per sample.
    fn get_vector_count(self) -> usize {
        self.columns.size[0].div_ceil(self.format.get_vector_size())
    }

    fn get_vector_grid(self) -> [usize; 3] {
        get_invocation_grid(self.get_vector_count() * self.get_sample_count())
    }

    fn get_params(self, output: View<'_, Gpu>) -> Params {
        let (layout, vector_size) = (self.columns.get_params(), self.format.get_vector_size());
        assert!(self.columns.is_aligned(vector_size));
        Params {
            output: output.get_params(),
            sample_offset: layout.offset / vector_size as u32,
            sample_stride: layout.column_stride / vector_size as u32,
            feature_count: self.columns.size[0] as u32,
            sample_count: self.get_sample_count() as u32,
            slice_size: 0,
            term_stride: self.centring.terms.stride as u32 / 4,
            scale: self.centring.scale,
            limit: 0.0,
        }
    }

    fn dispatch(
        self,
        gpu: &Gpu,
        kernel: &'static Kernel<Params>,
        params: Params,
        outputs: &[&GpuMatrix],
        grid: [usize; 3],
    ) {
        let matrices = [&[self.columns.matrix, self.centring.terms], outputs].concat();
        kernel.with_params(params).with_constants([("FORMAT", self.format as u32)]).dispatch(gpu, &matrices, grid);
    }
}
