// Multi-head self-attention, with a running softmax so that no scores are stored.
//
// Buffers:  `projections` (queries, keys, values) and `output` are column-major, with a row per token.
//           `spans` has the first and the end token of each token's text. `bias` is [head][distance].
// Dispatch: blocks of 64 tokens × heads. Neighbours share a text, so they read the same keys.

// A head's width in fours, at most 32.
override QUADS: u32 = 8u;

struct Params {
    token_count: u32,
    token_stride: u32,
    distance_count: u32,
    bias_stride: u32,
}

@group(0) @binding(0) var<storage, read> projections: array<f32>;
@group(0) @binding(1) var<storage, read> spans: array<vec2u>;
@group(0) @binding(2) var<storage, read> bias: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;

fn addresses(token: u32, quad: u32) -> vec4u {
    return (4u * quad + vec4u(0u, 1u, 2u, 3u)) * params.token_stride + token;
}

fn load(token: u32, quad: u32) -> vec4f {
    let at = addresses(token, quad);
    return vec4f(projections[at.x], projections[at.y], projections[at.z], projections[at.w]);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let token = id.x;
    if token >= params.token_count {
        return;
    }
    let first = id.y * QUADS;
    let part = groups.y * QUADS;
    var query: array<vec4f, 32>;
    var mixed: array<vec4f, 32>;
    for (var quad = 0u; quad < QUADS; quad++) {
        query[quad] = load(token, first + quad);
    }
    var largest = -1e30;
    var sum = 0.0;
    for (var key = spans[token].x; key < spans[token].y; key++) {
        var score = bias[id.y * params.bias_stride + params.distance_count / 2u + token - key];
        for (var quad = 0u; quad < QUADS; quad++) {
            score += dot(query[quad], load(key, part + first + quad));
        }
        let kept = exp(min(largest - score, 0.0));
        largest = max(largest, score);
        let weight = exp(score - largest);
        sum = sum * kept + weight;
        for (var quad = 0u; quad < QUADS; quad++) {
            mixed[quad] = mixed[quad] * kept + weight * load(key, 2u * part + first + quad);
        }
    }
    for (var quad = 0u; quad < QUADS; quad++) {
        let at = addresses(token, first + quad);
        let values = mixed[quad] / sum;
        output[at.x] = values.x;
        output[at.y] = values.y;
        output[at.z] = values.z;
        output[at.w] = values.w;
    }
}
