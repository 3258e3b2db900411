// Copies the lower triangle of a square matrix into its upper triangle.
//
// Buffers:  `matrix`, through its view.
// Dispatch: one invocation per entry, 16 × 16 to a workgroup.

struct Params {
    matrix: View,
    order: u32,
}

@group(0) @binding(0) var<storage, read_write> matrix: array<f32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < id.y && id.y < params.order {
        matrix[get_address(params.matrix, id.x, id.y)] = matrix[get_address(params.matrix, id.y, id.x)];
    }
}
