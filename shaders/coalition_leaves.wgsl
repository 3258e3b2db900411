// Finishes the last four concepts of each node in registers, and sums the weighted worths of the
// 16 coalitions into the terms of the Shapley values.
//
// Buffers:  `nodes` as in shared/leaf.wgsl. `weights` has (inside, everywhere) per coalition size.
//           `sums` gets 7 vectors per workgroup: the inside sums by each of the low 20 bits of the
//           node index, by each of the last four concepts, and then (all inside, all everywhere).
// Dispatch: any number of workgroups of 128, which stride over the nodes.

const INVOCATIONS = 128u;
const INDEX_VECTORS = 5u;
const VECTORS = INDEX_VECTORS + 2u;

struct Params {
    node_count: u32,
    node_stride: u32,
    // Members that all these nodes share.
    shared_size: u32,
    tolerance: f32,
}

@group(0) @binding(1) var<storage, read> weights: array<vec2f>;
@group(0) @binding(2) var<storage, read_write> sums: array<vec4f>;

var<workgroup> tree: array<array<vec4f, INVOCATIONS>, VECTORS>;

// A column of worths under both kinds of weight, where the first coalition has `size` members.
fn apply_weights(worths: vec4f, size: u32) -> mat2x4f {
    let by_size = transpose(mat4x2f(weights[size], weights[size + 1u], weights[size + 1u], weights[size + 2u]));
    return mat2x4f(worths * by_size[0], worths * by_size[1]);
}

@compute @workgroup_size(INVOCATIONS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) invocation: u32,
) {
    var partials = array<vec4f, VECTORS>();
    for (var node = group.x * INVOCATIONS + invocation; node < params.node_count; node += groups.x * INVOCATIONS) {
        let size = params.shared_size + countOneBits(node);
        let worths = get_worths(node);
        let first = apply_weights(worths[1], size + 1u);
        let second = apply_weights(worths[2], size + 1u);
        let both = apply_weights(worths[3], size + 2u);
        let every = apply_weights(worths[0], size) + first + second + both;

        let ones = vec4f(1.0);
        let totals = ones * every;
        for (var vector = 0u; vector < INDEX_VECTORS; vector++) {
            partials[vector] += totals.x * vec4f((vec4u(node) >> (4u * vector + vec4u(0u, 1u, 2u, 3u))) & vec4u(1u));
        }
        partials[INDEX_VECTORS] += vec4f(dot(ones, first[0] + both[0]), dot(ones, second[0] + both[0]), every[0].yz + every[0].w);
        partials[INDEX_VECTORS + 1u] += vec4f(totals, 0.0, 0.0);
    }

    for (var vector = 0u; vector < VECTORS; vector++) {
        tree[vector][invocation] = partials[vector];
    }
    for (var distance = INVOCATIONS / 2u; distance > 0u; distance /= 2u) {
        workgroupBarrier();
        for (var vector = 0u; vector < VECTORS && invocation < distance; vector++) {
            tree[vector][invocation] += tree[vector][invocation + distance];
        }
    }
    workgroupBarrier();
    if invocation < VECTORS {
        sums[group.x * VECTORS + invocation] = tree[invocation][0];
    }
}
