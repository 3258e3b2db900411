//! The shaders. Each host file fills in their `Params` and chooses their dispatch shapes.

mod coalitions;
pub(super) mod fill;
pub(super) mod gaussian_draws;
pub(crate) mod hot;
pub(super) mod interactions;
mod layers;
pub(super) mod matmul;
pub(super) mod panel;
pub(super) mod permutations;
pub(super) mod reduce;
pub(super) mod repack;
pub(super) mod samples;
pub(super) mod shapley;
#[cfg(feature = "cli")]
pub(crate) mod sweep;
pub(super) mod tiling;
pub(super) mod track;
pub(super) mod tridiagonalize;

use std::marker::PhantomData;

use glam::UVec3;

use super::runtime::{Access, Dispatch, Shader};
use super::{Gpu, GpuMatrix};

/// A shader, with the Rust type that mirrors its `Params`.
pub(super) struct Kernel<P>(Shader, PhantomData<P>);

/// Each shader's file, the files of shaders/shared that are appended to it, and its storage bindings.
macro_rules! declare_kernels {
    ($($constant:ident: $params:ty = $name:literal $(+ $shared:literal)*, [$($access:ident),*];)*) => {
        $(static $constant: Kernel<$params> = Kernel(
            Shader {
                name: $name,
                source: concat!(
                    include_str!(concat!("../../../../shaders/", $name, ".wgsl")),
                    $(include_str!(concat!("../../../../shaders/shared/", $shared, ".wgsl")),)*
                ),
                bindings: &[$(Access::$access),*],
                params_size: size_of::<$params>(),
            },
            PhantomData,
        );)*

        #[cfg(test)]
        static SHADERS: &[&Shader] = &[$(&$constant.0),*];
    };
}

declare_kernels! {
    ATTENTION: layers::AttentionParams = "attention", [Read, Read, Read, Write];
    BIAS_ACTIVATION: layers::ActivationParams = "bias_activation" + "grid", [Write, Read];
    CENTRE: samples::Params = "centre" + "samples" + "decode" + "view" + "grid", [Read, Read, Write];
    COALITIONS: coalitions::Params = "coalitions" + "node", [Read, Write];
    COALITION_LEAVES: shapley::Params = "coalition_leaves" + "leaf" + "node", [Read, Read, Write];
    COLUMN_MOMENTS: samples::Params = "column_moments" + "samples" + "decode" + "view" + "grid", [Read, Read, Write];
    FILL: fill::FillParams = "fill" + "grid", [Write];
    GAUSSIAN_DRAWS: gaussian_draws::Params = "gaussian_draws" + "grid", [Read, Read, Write];
    INTERACTION_SUMS: interactions::SumParams = "interaction_sums", [Read, Read, Write];
    INTERACTION_TERMS: interactions::TermParams = "interaction_terms" + "leaf" + "node", [Read, Read, Write];
    LAYER_NORM: layers::LayerNormParams = "layer_norm" + "layer_norm" + "grid", [Write, Read, Read];
    LAYER_NORM_BACKWARD: layers::LayerNormParams = "layer_norm_backward" + "layer_norm" + "grid", [Write, Read, Write];
    MATMUL: matmul::Params = "matmul" + "decode", [Read, Read, Read, Write];
    MIRROR: fill::MirrorParams = "mirror" + "view", [Write];
    OPTIMIZER_STEP: layers::OptimizerParams = "optimizer_step" + "grid", [Write, Write, Write, Read];
    PANEL_EXPAND: panel::ExpandParams = "panel_expand" + "panel" + "view", [Read, Read, Write];
    PANEL_FACTOR: panel::FactorParams = "panel_factor" + "panel" + "view", [Read, Write, Write];
    PERMUTATIONS: permutations::Params = "permutations", [Read, Read, Write, Write];
    REDUCE: reduce::Params = "reduce" + "view" + "grid", [Read, Write];
    REPACK: repack::Params = "repack" + "grid", [Read, Write];
    SOFTMAX: layers::SoftmaxParams = "softmax" + "grid", [Write];
    SQUARED_NORMS: samples::Params = "squared_norms" + "samples" + "decode" + "view" + "grid" + "sum", [Read, Read, Write];
    STANDARDIZE: samples::Params = "standardize" + "samples" + "decode" + "view" + "grid", [Read, Read, Write, Write];
    TRACK_COVARIANCE: track::Params = "track_covariance" + "track" + "grid", [Read, Read, Read, Write];
    TRACK_FEATURES: track::Params = "track_features" + "track" + "grid", [Read, Read, Write, Write];
    TRACK_SUMMARY: track::Params = "track_summary" + "track" + "sum", [Read, Read, Write];
    TRIDIAGONALIZE: tridiagonalize::Params = "tridiagonalize", [Write, Read, Write, Write];
}

/// A dispatch that is being specified.
#[must_use]
struct Launch<P: 'static> {
    kernel: &'static Kernel<P>,
    params: P,
    constants: Vec<(&'static str, u32)>,
    work: u64,
}

impl<P: bytemuck::Pod> Kernel<P> {
    fn with_params(&'static self, params: P) -> Launch<P> {
        Launch { kernel: self, params, constants: Vec::new(), work: 0 }
    }
}

impl<P: bytemuck::Pod> Launch<P> {
    /// Values for the shader's `override` declarations.
    fn with_constants(self, constants: impl Into<Vec<(&'static str, u32)>>) -> Self {
        Self { constants: constants.into(), ..self }
    }

    /// The number of multiplications, for a dispatch that can take long.
    fn with_work(self, work: usize) -> Self {
        Self { work: work as u64, ..self }
    }

    /// Does nothing for an empty grid, or after a failed allocation.
    fn dispatch(self, gpu: &Gpu, matrices: &[&GpuMatrix], grid: [usize; 3]) {
        let grid = UVec3::from_array(grid.map(|group_count| group_count as u32));
        let bindings: Option<Vec<_>> = matrices.iter().map(|matrix| matrix.binding.clone()).collect();
        if let Some(bindings) = bindings.filter(|_| grid.min_element() > 0) {
            let (shader, params) = (&self.kernel.0, bytemuck::bytes_of(&self.params).into());
            gpu.lock_stream()
                .dispatch(Dispatch { shader, constants: self.constants, params, bindings, grid }, self.work);
        }
    }
}

/// A grid of at least this many workgroups, for shared/grid.wgsl.
fn get_flat_grid(group_count: usize) -> [usize; 3] {
    let row_count = group_count.div_ceil(u16::MAX.into()).max(1);
    [group_count.div_ceil(row_count), row_count, 1]
}

/// The same for invocations, in workgroups of 64.
fn get_invocation_grid(invocation_count: usize) -> [usize; 3] {
    get_flat_grid(invocation_count.div_ceil(64))
}

#[cfg(test)]
mod tests {
    use naga::back::pipeline_constants::process_overrides;
    use naga::back::{hlsl, msl, spv};
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    use super::SHADERS;

    #[test]
    fn every_shader_file_is_a_kernel() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders")).unwrap();
        assert_eq!(files.filter(|file| file.as_ref().unwrap().path().is_file()).count(), SHADERS.len());
    }

    #[test]
    fn every_shader_validates_matches_its_params_and_translates() {
        for shader in SHADERS {
            let (name, source) = (shader.name, &shader.compose_source(false));
            let module = naga::front::wgsl::parse_str(source)
                .unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(source)));
            let mut validator = Validator::new(ValidationFlags::all(), Capabilities::empty());
            let info =
                validator.validate(&module).unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(source)));
            let (_, params) = module.types.iter().find(|(_, item)| item.name.as_deref() == Some("Params")).unwrap();
            assert_eq!(params.inner.size(module.to_ctx()) as usize, shader.params_size, "{name}");
            let (module, info) = process_overrides(&module, &info, None, &Default::default()).unwrap();

            let words = spv::write_vec(&module, &info, &Default::default(), None).unwrap();
            assert_eq!(words[0], 0x0723_0203, "{name}");
            let options = msl::Options { lang_version: (2, 0), ..Default::default() };
            let (metal, translated) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
            assert!(metal.contains("kernel void") && translated.entry_point_names[0].is_ok(), "{name}");
            let mut text = String::new();
            hlsl::Writer::new(&mut text, &Default::default(), &Default::default()).write(&module, &info, None).unwrap();
            assert!(text.contains("[numthreads("), "{name}");
        }
    }
}
