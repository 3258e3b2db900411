//! The kernels that read every sample, as they are compiled, for benches/isa.rs.

use super::matmul::Variant;
use super::samples::Format;
use super::tiling::Tiling;
use super::{COLUMN_MOMENTS, MATMUL};

/// One pipeline's source, with immediates.
pub struct HotKernel {
    /// What it computes.
    pub name: &'static str,
    /// The type of the samples.
    pub format: &'static str,
    /// A whole WGSL module.
    pub source: String,
    /// Values for its `override` declarations.
    pub constants: Vec<(&'static str, u32)>,
}

/// Each pass over the samples in each type, tiled as on a card.
pub fn list_hot_kernels() -> Vec<HotKernel> {
    let mut kernels = Vec::new();
    for (format, stored) in [("f32", Format::SamplesF32), ("f16", Format::SamplesF16), ("bf16", Format::SamplesBf16)] {
        let (source, constants) = (COLUMN_MOMENTS.0.compose_source(true), vec![("FORMAT", stored as u32)]);
        kernels.push(HotKernel { name: "moments", format, source, constants });
        let products = [
            ("project", Format::Plain, [true, true], 16),
            ("back_project", Format::Plain, [false, true], 24),
            ("covariance", stored, [false, false], 768),
        ];
        for (name, right_format, is_along_depth, column_count) in products {
            let (formats, tiling) = ([stored, right_format], Tiling::select(column_count, 32 << 10));
            let variant = Variant {
                formats,
                is_along_depth,
                accumulates: false,
                is_lower_only: right_format == stored,
                sums_tiles: right_format == stored,
                tiling,
            };
            kernels.push(HotKernel {
                name,
                format,
                source: MATMUL.0.compose_source(true),
                constants: variant.get_constants().into(),
            });
        }
    }
    kernels
}
