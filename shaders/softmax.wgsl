// A softmax over each of several interleaved sets of columns, in place.
//
// Buffers:  `values` is column-major, with a row per sample. Column c belongs to set c % sets.
// Dispatch: one invocation per row and set, 64 to a workgroup.

struct Params {
    rows: u32,
    columns: u32,
    sets: u32,
}

@group(0) @binding(0) var<storage, read_write> values: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let first = get_flat_invocation(id, groups);
    let stride = params.rows * params.sets;
    let end = params.rows * params.columns;
    if first >= stride {
        return;
    }
    var largest = values[first];
    for (var at = first; at < end; at += stride) {
        largest = max(largest, values[at]);
    }
    var sum = 0.0;
    for (var at = first; at < end; at += stride) {
        values[at] = exp(values[at] - largest);
        sum += values[at];
    }
    for (var at = first; at < end; at += stride) {
        values[at] /= sum;
    }
}
