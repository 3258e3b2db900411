// The inputs of the kernels that read samples without multiplying them. Each sample starts on a vector.

override FORMAT: u32 = SAMPLES_F32;

struct Params {
    // Indexed by feature and sample, unless the kernel says otherwise.
    output: View,
    // In vectors.
    sample_offset: u32,
    sample_stride: u32,
    feature_count: u32,
    sample_count: u32,
    // Samples per invocation, in the kernels that sum over them.
    slice_size: u32,
    term_stride: u32,
    scale: f32,
    // The largest valid magnitude, in the kernels that check it.
    limit: f32,
}

@group(0) @binding(0) var<storage, read> samples: array<vec4u>;
@group(0) @binding(1) var<storage, read> terms: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;

// Vectors per sample.
fn get_vector_count() -> u32 {
    return (params.feature_count - 1u) / (4u * get_quad_count(FORMAT)) + 1u;
}

fn load_vector(sample: u32, index: u32) -> vec4u {
    return samples[params.sample_offset + sample * params.sample_stride + index];
}

// `quad` counts from the start of the sample, and must lie in `vector`.
fn decode_centred(vector: vec4u, quad: u32) -> vec4f {
    return centre_quad(decode_quad(FORMAT, vector, quad % get_quad_count(FORMAT)), load_centring(quad));
}

// Sets the values past the last feature to zero.
fn mask_padding(values: vec4f, quad: u32) -> vec4f {
    return select(vec4f(), values, 4u * quad + LANE_OFFSETS < vec4u(params.feature_count));
}

fn store_quad(values: vec4f, quad: u32, column: u32) {
    for (var lane = 0u; lane < 4u; lane++) {
        if 4u * quad + lane < params.feature_count {
            output[get_address(params.output, 4u * quad + lane, column)] = values[lane];
        }
    }
}
