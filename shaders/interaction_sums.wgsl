// Reduces the output of interaction_terms.wgsl over slices of the nodes.
//
// Buffers:  a query (field, mask) under `sum_count` asks for the sum of that field over the nodes whose index
//           contains the mask. A later query (first field of the best coalitions, size) asks for the best coalition
//           of that size. `output` is [slice][query], with the sum, or the worth and its index.
// Dispatch: queries × slices.

const INVOCATIONS = 128u;

struct Params {
    node_count: u32,
    node_stride: u32,
    sum_count: u32,
    output_offset: u32,
}

@group(0) @binding(0) var<storage, read> terms: array<f32>;
@group(0) @binding(1) var<storage, read> queries: array<vec2u>;
@group(0) @binding(2) var<storage, read_write> output: array<vec2f>;

var<workgroup> partials: array<vec2f, INVOCATIONS>;

// Inserts a one into `index` at the lowest bit of `mask`, if it has one.
fn insert_bit(index: u32, mask: u32) -> u32 {
    let bit = mask & (~mask + 1u);
    return (index & (bit - 1u)) | bit | ((index & ~(bit - 1u)) << 1u);
}

fn combine(is_sum: bool, first: vec2f, second: vec2f) -> vec2f {
    return select(select(first, second, second.x > first.x), first + second, is_sum);
}

@compute @workgroup_size(INVOCATIONS)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) invocation: u32,
) {
    let query = queries[group.x];
    let is_sum = group.x < params.sum_count;
    let first = group.y * INVOCATIONS + invocation;
    var partial = vec2f(select(-1.0, 0.0, is_sum));
    if is_sum {
        let match_count = params.node_count >> countOneBits(query.y);
        for (var index = first; index < match_count; index += groups.y * INVOCATIONS) {
            let node = insert_bit(insert_bit(index, query.y), query.y & (query.y - 1u));
            partial.x += terms[query.x * params.node_stride + node];
        }
    } else {
        for (var node = first; node < params.node_count; node += groups.y * INVOCATIONS) {
            // It wraps around for a node with too many members.
            let member_count = query.y - countOneBits(node);
            let index = (query.x + 2u * min(member_count, 4u)) * params.node_stride + node;
            let worth = select(-1.0, terms[index], member_count <= 4u);
            partial = combine(false, partial, vec2f(worth, terms[index + params.node_stride]));
        }
    }
    partials[invocation] = partial;
    for (var distance = INVOCATIONS / 2u; distance > 0u; distance /= 2u) {
        workgroupBarrier();
        if invocation < distance {
            partials[invocation] = combine(is_sum, partials[invocation], partials[invocation + distance]);
        }
    }
    if invocation == 0u {
        output[params.output_offset + group.y * groups.x + group.x] = partials[0];
    }
}
