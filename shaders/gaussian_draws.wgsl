// Random directions X from N(0, Λ), beside Λ X. The values are those of `GaussianDraws::get_entry`.
//
// Buffers:  `output` is [X ΛX], column-major, with the draws stacked and each padded with zero rows to
//           `draw_stride`. `inputs` has the table of normal values, and then the standard deviation of each axis.
// Dispatch: one invocation per row, 64 to a workgroup.

const TABLE_SIZE = 65536u;

struct Params {
    first_axis: u32,
    axis_count: u32,
    rank: u32,
    first_draw: u32,
    draw_count: u32,
    draw_stride: u32,
}

@group(0) @binding(0) var<storage, read> inputs: array<f32>;
@group(0) @binding(1) var<storage, read> keys: array<u32>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;

fn get_table_index(key: u32, counter: u32) -> u32 {
    var state = (counter ^ key) * 0x9e3779b1u;
    state = ((state ^ (state >> 15u)) + key) * 0x85ebca6bu;
    return ((state ^ (state >> 13u)) * 0xc2b2ae35u) >> 16u;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let row = get_flat_invocation(id, groups);
    let row_count = params.draw_count * params.draw_stride;
    if row >= row_count {
        return;
    }
    let key = keys[params.first_draw + row / params.draw_stride];
    let axis = params.first_axis + row % params.draw_stride;
    let deviation = select(0.0, inputs[TABLE_SIZE + min(axis, params.axis_count - 1u)], axis < params.axis_count);
    for (var column = 0u; column < params.rank; column++) {
        let value = deviation * inputs[get_table_index(key, axis * params.rank + column)];
        output[column * row_count + row] = value;
        output[(params.rank + column) * row_count + row] = value * deviation * deviation;
    }
}
