// Layer normalisation, in place.
//
// Buffers:  as in shared/layer_norm.wgsl, and a `shift` per column.
// Dispatch: one invocation per row, 64 to a workgroup.

@group(0) @binding(2) var<storage, read> shift: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let row = get_flat_invocation(id, groups);
    if row >= params.rows {
        return;
    }
    let statistics = get_row_statistics(row);
    for (var column = 0u; column < params.columns; column++) {
        let at = column * params.rows + row;
        values[at] = (values[at] - statistics.mean) * statistics.factor * gain[column] + shift[column];
    }
}
