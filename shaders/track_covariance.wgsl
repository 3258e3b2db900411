// Merges a batch's scatter into a running covariance.
//
// Buffers:  `scatter` and `covariance` are square. `means` is that of track_features.wgsl, on the same axes.
// Dispatch: one invocation per entry, 64 to a workgroup. Only the lower triangle is kept.

@group(0) @binding(0) var<storage, read> summary: Summary;
@group(0) @binding(1) var<storage, read> scatter: array<f32>;
@group(0) @binding(2) var<storage, read> means: array<f32>;
@group(0) @binding(3) var<storage, read_write> covariance: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let index = get_flat_invocation(id, groups);
    let row = index % params.stride;
    let column = index / params.stride;
    if column <= row && row < params.order {
        let batch = scatter[index] / params.sample_count - means[row] * means[column];
        covariance[index] = merge_covariance(covariance[index], batch, means[params.stride + row] * means[params.stride + column]);
    }
}
