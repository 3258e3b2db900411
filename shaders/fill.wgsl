// Fills a matrix with zeros, and with ones on the diagonal that starts at `diagonal_row`.
//
// Buffers:  `output` is column-major, in quads. Its padding is filled too.
// Dispatch: one invocation per quad, 64 to a workgroup.

struct Params {
    // In quads.
    stride: u32,
    column_count: u32,
    diagonal_row: u32,
}

@group(0) @binding(0) var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let index = get_flat_invocation(id, groups);
    let column = index / params.stride;
    if column < params.column_count {
        let rows = 4u * (index % params.stride) + vec4u(0u, 1u, 2u, 3u);
        output[index] = vec4f(rows == vec4u(params.diagonal_row + column));
    }
}
