// Finishes the last four concepts of each node, and writes what its 16 coalitions add to the pairwise
// interaction indices, and its best coalition of each size.
//
// Buffers:  `nodes` as in shared/leaf.wgsl. `weights` has the weights of degree 0, 1 and 2 per coalition size.
//           `terms` is [field][node]. For each degree, and each mask of at most that many of the four concepts,
//           a field has the weighted sum over the coalitions that contain the mask. Five pairs of fields follow,
//           with the best worth and its 16 · node + choice.
// Dispatch: one invocation per node, 64 to a workgroup.

struct Params {
    node_count: u32,
    node_stride: u32,
    // Members that all these nodes share.
    shared_size: u32,
    tolerance: f32,
    // The mean worth per member. Subtracting it changes no index, and avoids cancellation in float32.
    slope: f32,
}

@group(0) @binding(1) var<storage, read> weights: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> terms: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let node = id.x;
    if node >= params.node_count {
        return;
    }
    var worths = get_worths(node);
    var sums: array<vec3f, 16>;
    var best = array(vec2f(-1.0), vec2f(-1.0), vec2f(-1.0), vec2f(-1.0), vec2f(-1.0));
    for (var choice = 0u; choice < 16u; choice++) {
        let worth = worths[choice % 4u][choice / 4u];
        let member_count = countOneBits(choice);
        let size = params.shared_size + countOneBits(node) + member_count;
        sums[choice] = weights[size].xyz * (worth - params.slope * f32(size));
        best[member_count] = select(best[member_count], vec2f(worth, f32(16u * node + choice)), worth > best[member_count].x);
    }
    // Afterwards each entry is the sum over its supersets.
    for (var bit = 0u; bit < 4u; bit++) {
        for (var mask = 0u; mask < 16u; mask++) {
            if ((mask >> bit) & 1u) == 0u {
                sums[mask] += sums[mask | (1u << bit)];
            }
        }
    }
    var index = node;
    for (var degree = 0u; degree < 3u; degree++) {
        for (var mask = 0u; mask < 16u; mask++) {
            if countOneBits(mask) <= degree {
                terms[index] = sums[mask][degree];
                index += params.node_stride;
            }
        }
    }
    for (var member_count = 0u; member_count < 5u; member_count++) {
        terms[index + 2u * member_count * params.node_stride] = best[member_count].x;
        terms[index + (2u * member_count + 1u) * params.node_stride] = best[member_count].y;
    }
}
