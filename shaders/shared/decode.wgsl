// Samples in their stored type. A vector is 16 bytes, and a quad is four consecutive values of it.

// A float32 matrix that is not centred.
const PLAIN = 0u;
const SAMPLES_F32 = 1u;
const SAMPLES_F16 = 2u;
const SAMPLES_BF16 = 3u;

const LANE_OFFSETS = vec4u(0u, 1u, 2u, 3u);

// Quads per vector.
fn get_quad_count(format: u32) -> u32 {
    return select(1u, 2u, format >= SAMPLES_F16);
}

fn decode_quad(format: u32, vector: vec4u, quad: u32) -> vec4f {
    if format < SAMPLES_F16 {
        return bitcast<vec4f>(vector);
    }
    let words = select(vector.xy, vector.zw, quad == 1u);
    if format == SAMPLES_BF16 {
        return bitcast<vec4f>((words.xxyy << vec4u(16u, 0u, 16u, 0u)) & vec4u(0xffff0000u));
    }
    // Drivers may flush subnormal halves to zero when they unpack.
    let bits = words.xxyy >> vec4u(0u, 16u, 0u, 16u);
    let magnitude = bitcast<vec4u>(vec4f(bits & vec4u(0x3ffu)) * 0x1p-24f);
    let subnormal = bitcast<vec4f>(magnitude | ((bits & vec4u(0x8000u)) << vec4u(16u)));
    let normal = vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
    return select(normal, subnormal, (bits & vec4u(0x7c00u)) == vec4u());
}

// The shift and the offset of four features.
struct Centring {
    shift: vec4f,
    offset: vec4f,
}

// `terms` has a column of shifts and a column of offsets, each `params.term_stride` quads long.
fn load_centring(quad: u32) -> Centring {
    let index = min(quad, params.term_stride - 1u);
    return Centring(terms[index], terms[params.term_stride + index]);
}

fn centre_quad(values: vec4f, centring: Centring) -> vec4f {
    return fma(values - centring.shift, vec4f(params.scale), -centring.offset);
}
