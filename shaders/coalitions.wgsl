// Decides the next concept for many nodes of the coalition tree at once.
//
// Taking the concept adds B₀₀ to the worth and drops the first basis vector. Leaving it out drops
// R's first column, and Givens rotations make R triangular again.
//
// Buffers:  `parents` and `children` as in shared/node.wgsl. Parent i has children 2i (without the
//           concept) and 2i + 1 (with it).
// Dispatch: one invocation per parent, 64 to a workgroup.

const MAX_CONCEPTS = 40u;
// `params.remaining`, where it is known at compile time so that the loops unroll. Otherwise 0.
override REMAINING: u32 = 0u;

struct Params {
    // Undecided concepts in a child.
    remaining: u32,
    first_parent: u32,
    count: u32,
    parent_stride: u32,
    child_stride: u32,
    tolerance: f32,
}

@group(0) @binding(0) var<storage, read> parents: array<f32>;
@group(0) @binding(1) var<storage, read_write> children: array<vec2f>;

var<private> node: u32;
// A concept that the coalition spans already changes nothing, so both children are the same.
var<private> is_spanned: bool;

fn parent(field: u32) -> f32 {
    return parents[field * params.parent_stride + params.first_parent + node];
}

fn store(field: u32, left_out: f32, taken: f32) {
    children[field * (params.child_stride / 2u) + node] = vec2f(left_out, select(taken, left_out, is_spanned));
}

fn rotate(rotation: vec2f, upper: f32, lower: f32) -> vec2f {
    return vec2f(rotation.x * upper + rotation.y * lower, rotation.x * lower - rotation.y * upper);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= params.count {
        return;
    }
    node = id.x;
    is_spanned = abs(parent(r_field(0u, 0u))) <= params.tolerance;
    store(WORTH, parent(WORTH), parent(WORTH) + parent(b_field(0u, 0u)));

    // Each rotation finishes one basis vector and passes a spare one to the next.
    var rotations: array<vec2f, MAX_CONCEPTS>;
    var spare_covariances: array<f32, MAX_CONCEPTS>;
    var spare_variance = parent(b_field(0u, 0u));
    for (var column = 0u; column < select(REMAINING, params.remaining, REMAINING == 0u); column++) {
        // Only a loop with a constant bound is unrolled.
        let row_bound = select(REMAINING, column, REMAINING == 0u);
        var spare = parent(r_field(0u, column + 1u));
        for (var row = 0u; row < row_bound; row++) {
            if row >= column {
                continue;
            }
            let below = parent(r_field(row + 1u, column + 1u));
            let rotated = rotate(rotations[row], spare, below);
            store(r_field(row, column), rotated.x, below);
            spare = rotated.y;
        }
        let pivot = vec2f(spare, parent(r_field(column + 1u, column + 1u)));
        let size = length(pivot);
        let rotation = select(vec2f(1.0, 0.0), pivot / max(size, 1e-15), size > 1e-15);
        rotations[column] = rotation;
        store(r_field(column, column), size, pivot.y);

        var across = parent(b_field(0u, column + 1u));
        for (var row = 0u; row < row_bound; row++) {
            if row >= column {
                continue;
            }
            let below = parent(b_field(row + 1u, column + 1u));
            let rotated = rotate(rotations[row], across, below);
            across = rotated.y;
            let finished = rotate(rotation, spare_covariances[row], rotated.x);
            store(b_field(row, column), finished.x, below);
            spare_covariances[row] = finished.y;
        }
        let variance = parent(b_field(column + 1u, column + 1u));
        let first = rotate(rotation, spare_variance, across);
        let second = rotate(rotation, across, variance);
        let finished = rotate(rotation, first.x, second.x);
        store(b_field(column, column), finished.x, variance);
        spare_covariances[column] = finished.y;
        spare_variance = rotate(rotation, first.y, second.y).y;
    }
}
