// Adds a bias to each column, and applies an activation.
//
// Buffers:  `values` is column-major, with a row per sample.
// Dispatch: one invocation per value, 64 to a workgroup.

const RELU = 1u;
const GELU = 2u;

struct Params {
    rows: u32,
    columns: u32,
    activation: u32,
}

@group(0) @binding(0) var<storage, read_write> values: array<f32>;
@group(0) @binding(1) var<storage, read> bias: array<f32>;

// With erfc from Abramowitz and Stegun, 7.1.26, which is right to 1.5e-7.
fn gelu(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.2316419 * abs(x));
    let series = (((1.0614054 * t - 1.453152) * t + 1.4214137) * t - 0.28449674) * t + 0.2548296;
    return max(x, 0.0) - 0.5 * abs(x) * t * series * exp(-0.5 * x * x);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let index = get_flat_invocation(id, groups);
    if index >= params.rows * params.columns {
        return;
    }
    let value = values[index] + bias[index / params.rows];
    switch params.activation {
        case RELU: { values[index] = max(value, 0.0); }
        case GELU: { values[index] = gelu(value); }
        default: { values[index] = value; }
    }
}
