// The last four concepts of a node of shared/node.wgsl, decided in registers.

@group(0) @binding(0) var<storage, read> nodes: array<f32>;

var<private> covariance: mat4x4f;

struct Coalition {
    residuals: mat4x4f,
    worth: f32,
}

fn load_node(node: u32) -> Coalition {
    var residuals = mat4x4f();
    for (var column = 0u; column < 4u; column++) {
        for (var row = 0u; row < 4u; row++) {
            covariance[column][row] = nodes[b_field(min(row, column), max(row, column)) * params.node_stride + node];
            if row <= column {
                residuals[column][row] = nodes[r_field(row, column) * params.node_stride + node];
            }
        }
    }
    return Coalition(residuals, nodes[WORTH * params.node_stride + node]);
}

fn add_concept(coalition: Coalition, residual: vec4f) -> Coalition {
    let square = dot(residual, residual);
    let axis = residual * select(0.0, inverseSqrt(max(square, 1e-30)), square > params.tolerance * params.tolerance);
    let along = axis * coalition.residuals;
    let inside = mat4x4f(axis * along.x, axis * along.y, axis * along.z, axis * along.w);
    return Coalition(coalition.residuals - inside, coalition.worth + dot(axis, covariance * axis));
}

// The worths with neither of the last two concepts, with one, with the other and with both.
fn decide_last_two(neither: Coalition) -> vec4f {
    let one = add_concept(neither, neither.residuals[2]);
    return vec4f(neither.worth, one.worth, add_concept(neither, neither.residuals[3]).worth, add_concept(one, one.residuals[3]).worth);
}

// The worths of a node's 16 coalitions. Bits 0 and 1 of the column index stand for the first two concepts,
// and those of the row index for the last two.
fn get_worths(node: u32) -> mat4x4f {
    let root = load_node(node);
    let with_first = add_concept(root, root.residuals[0]);
    return mat4x4f(
        decide_last_two(root),
        decide_last_two(with_first),
        decide_last_two(add_concept(root, root.residuals[1])),
        decide_last_two(add_concept(with_first, with_first.residuals[1])),
    );
}
