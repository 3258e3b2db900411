// Ends a merge: adds the batch's weight, and computes the total variance and κ*. κ* is NaN if either sum is not finite.
//
// Buffers:  `features` as in track_features.wgsl. `covariance` is on an orthonormal basis, whose
//           first `rank` axes span the concepts.
// Dispatch: one workgroup.

const EXPONENT_MASK = 0x7f800000u;
const NAN_BITS = 0x7fc00000u;

@group(0) @binding(0) var<storage, read> features: array<f32>;
@group(0) @binding(1) var<storage, read> covariance: array<f32>;
@group(0) @binding(2) var<storage, read_write> summary: Summary;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) invocation: u32) {
    var partial = vec2f();
    for (var feature = invocation; feature < params.feature_count; feature += 64u) {
        partial.x += features[2u * params.feature_stride + feature];
    }
    for (var axis = invocation; axis < params.rank; axis += 64u) {
        partial.y += covariance[axis * (params.stride + 1u)];
    }
    let sums = sum_workgroup(invocation, partial);
    if invocation == 0u {
        let is_finite = all((bitcast<vec2u>(sums) & vec2u(EXPONENT_MASK)) != vec2u(EXPONENT_MASK));
        let kappa = select(0.0, min(sums.y / sums.x, 1.0), sums.x > 0.0);
        summary = Summary(select(NAN_BITS, bitcast<u32>(kappa), is_finite), get_merged_weight(), sums.x);
    }
}
