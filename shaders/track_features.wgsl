// Merges a batch's mean and variance into each feature's running ones.
//
// Buffers:  all have a row per feature. The columns of `batch` are the shift, the offset, and the sum and
//           sum of squares after centring. Those of `features` are an origin, the mean from it, and the variance.
//           `means` gets the batch's mean after centring, and its difference from the running mean.
// Dispatch: one invocation per feature, 64 to a workgroup.

@group(0) @binding(0) var<storage, read> summary: Summary;
@group(0) @binding(1) var<storage, read> batch: array<f32>;
@group(0) @binding(2) var<storage, read_write> features: array<f32>;
@group(0) @binding(3) var<storage, read_write> means: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let feature = get_flat_invocation(id, groups);
    if feature >= params.feature_count {
        return;
    }
    let at = feature + params.feature_stride * vec4u(0u, 1u, 2u, 3u);
    let mean = batch[at.z] / params.sample_count;
    // A fixed origin near the samples keeps the mean precise under a large offset.
    if params.decay * summary.weight == 0.0 {
        features[at.x] = batch[at.x];
        features[at.y] = 0.0;
    }
    let difference = (batch[at.x] - features[at.x]) + batch[at.y] + mean - features[at.y];
    features[at.y] += difference * params.sample_count / get_merged_weight();
    let variance = batch[at.w] / params.sample_count - mean * mean;
    features[at.z] = merge_covariance(features[at.z], variance, difference * difference);
    means[at.x] = mean;
    means[at.y] = difference;
}
