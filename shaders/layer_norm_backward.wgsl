// Takes a gradient back through layer normalisation and the ReLU before it.
//
// Buffers:  as in shared/layer_norm.wgsl, and `gradient` laid out like `values`. Those hold the normalisation's
//           input, and are replaced by the terms of the gain's gradient.
// Dispatch: one invocation per row, 64 to a workgroup.

@group(0) @binding(2) var<storage, read_write> gradient: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let row = get_flat_invocation(id, groups);
    if row >= params.rows {
        return;
    }
    let statistics = get_row_statistics(row);
    // The gradient's parts along the constant vector and along the normalised input.
    var parts = vec2f();
    for (var column = 0u; column < params.columns; column++) {
        let at = column * params.rows + row;
        parts += gradient[at] * gain[column] * vec2f(1.0, (values[at] - statistics.mean) * statistics.factor);
    }
    parts /= f32(params.columns);
    for (var column = 0u; column < params.columns; column++) {
        let at = column * params.rows + row;
        let normalized = (values[at] - statistics.mean) * statistics.factor;
        let after = gradient[at];
        gradient[at] = select(0.0, (after * gain[column] - parts.x - normalized * parts.y) * statistics.factor, values[at] > 0.0);
        values[at] = after * normalized;
    }
}
