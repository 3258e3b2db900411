// Stands in for a network: three drifting clusters along the concepts, in noise that swells and fades.
//
// Buffers:  `activations` has WIDTH values for each sample.
// Dispatch: one invocation per sample, 64 to a workgroup.

const WIDTH = 32u;

struct Frame {
    camera: mat4x4f,
    importances: vec3f,
    time: f32,
}

@group(0) @binding(0) var<uniform> frame: Frame;
@group(0) @binding(1) var<storage, read_write> activations: array<f32>;

// From -1 to 1.
fn uniform_noise(seed: u32) -> f32 {
    var bits = (seed ^ (seed >> 16u)) * 0x7feb352du;
    bits = (bits ^ (bits >> 15u)) * 0x846ca68bu;
    return f32((bits ^ (bits >> 16u)) >> 8u) / 8388608.0 - 1.0;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let cluster = id.x % 3u;
    let reach = 1.6 + sin(0.5 * frame.time + 2.1 * f32(cluster));
    for (var feature = 0u; feature < WIDTH; feature++) {
        let seed = 3u * (id.x * WIDTH + feature);
        let noise = uniform_noise(seed) + uniform_noise(seed + 1u) + uniform_noise(seed + 2u);
        let spread = select(0.16 + 0.12 * sin(0.3 * frame.time), 0.25, feature < 3u);
        activations[id.x * WIDTH + feature] = select(0.0, reach, feature == cluster) + spread * noise;
    }
}
