// One column of Householder tridiagonalization. With H = I - v vᵀ and p = A v left by the previous step, it applies
// A ← H A H and, in the same read of A, forms this step's v and p. Rows past `order` hold vectors that only get H.
//
// Buffers:  `matrix` is [row][width] with both triangles and zero padding. `state` and `next_state` are
//           [v or p][state_stride]. `output` is [diagonal or subdiagonal][width].
// Dispatch: for each step in 0..order, ceil((row_count - step - 1) / TILE_ROWS) workgroups, and at least one.

override TILE_ROWS: u32 = 8u;
override WORKGROUP_SIZE: u32 = 256u;
override SUM_COUNT: u32 = TILE_ROWS + 1u;
const MAX_TILE_ROWS = 8u;
// Below this squared norm a column counts as zero, and it is not reflected.
const MIN_SQUARED_NORM = 1e-30;

struct Params {
    order: u32,
    row_count: u32,
    // In quads.
    width: u32,
    state_stride: u32,
    step: u32,
}

@group(0) @binding(0) var<storage, read_write> matrix: array<vec4f>;
@group(0) @binding(1) var<storage, read> state: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> next_state: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;

var<workgroup> invocation_sums: array<f32, SUM_COUNT * WORKGROUP_SIZE>;
var<workgroup> lane_sums: array<f32, SUM_COUNT * 16u>;

// Sums the first `count` rows of `invocation_sums` down to 16 values each.
fn reduce_invocations(invocation: u32, count: u32) {
    workgroupBarrier();
    for (var entry = invocation; entry < 16u * count; entry += WORKGROUP_SIZE) {
        var sum = 0.0;
        for (var index = 0u; index < WORKGROUP_SIZE; index += 16u) {
            sum += invocation_sums[(entry / 16u) * WORKGROUP_SIZE + index + entry % 16u];
        }
        lane_sums[entry] = sum;
    }
    workgroupBarrier();
}

fn get_sum(row: u32) -> f32 {
    var sum = 0.0;
    for (var lane = 0u; lane < 16u; lane++) {
        sum += lane_sums[16u * row + lane];
    }
    return sum;
}

// v and p at `index`.
fn load_state(index: u32) -> vec2f {
    return vec2f(state[index / 4u][index % 4u], state[params.state_stride + index / 4u][index % 4u]);
}

fn load_entry(row: u32, column: u32) -> f32 {
    return matrix[row * params.width + column / 4u][column % 4u];
}

fn is_in_range(index: u32, first: u32) -> vec4<bool> {
    let columns = 4u * index + vec4u(0u, 1u, 2u, 3u);
    return (columns >= vec4u(first)) & (columns < vec4u(params.order));
}

// The entry of A - v wᵀ - w vᵀ, given v and w at its row and at its column.
fn update_entry(entry: f32, row: vec2f, column: vec2f) -> f32 {
    return entry - row.x * column.y - row.y * column.x;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) invocation: u32) {
    let step = params.step;
    let first_row = step + 1u + group.x * TILE_ROWS;
    let next = min(step + 1u, params.order - 1u);
    let own_row = min(first_row + invocation % TILE_ROWS, params.row_count - 1u);
    // Everything that does not depend on pᵀv is loaded before the first barrier.
    var step_terms = load_state(step);
    var next_terms = load_state(next);
    var own_terms = load_state(own_row);
    let entries = vec4f(load_entry(step, step), load_entry(step, next), load_entry(step, min(own_row, params.order - 1u)), load_entry(own_row, next));
    var row_terms: array<vec2f, MAX_TILE_ROWS>;
    for (var row = 0u; row < TILE_ROWS; row++) {
        row_terms[row] = load_state(min(first_row + row, params.row_count - 1u));
    }
    var partial = 0.0;
    for (var index = step / 4u + invocation; index < params.width; index += WORKGROUP_SIZE) {
        partial += dot(select(vec4f(), state[index], is_in_range(index, step)), state[params.state_stride + index]);
    }
    invocation_sums[invocation] = partial;
    storageBarrier();
    reduce_invocations(invocation, 1u);
    // From here on the second component is w = p - ½ (pᵀv) v.
    let half_dot = 0.5 * get_sum(0u);
    step_terms.y -= half_dot * step_terms.x;
    next_terms.y -= half_dot * next_terms.x;
    own_terms.y -= half_dot * own_terms.x;
    for (var row = 0u; row < TILE_ROWS; row++) {
        row_terms[row].y -= half_dot * row_terms[row].x;
    }

    var sums: array<f32, MAX_TILE_ROWS + 1u>;
    for (var index = step / 4u + invocation; index < params.width; index += WORKGROUP_SIZE) {
        var values: array<vec4f, MAX_TILE_ROWS>;
        for (var row = 0u; row < TILE_ROWS; row++) {
            values[row] = matrix[min(first_row + row, params.row_count - 1u) * params.width + index];
        }
        let v = select(vec4f(), state[index], is_in_range(index, step));
        let w = select(vec4f(), state[params.state_stride + index] - half_dot * v, is_in_range(index, step));
        let column = select(vec4f(), matrix[step * params.width + index] - step_terms.x * w - step_terms.y * v, is_in_range(index, step + 1u));
        sums[TILE_ROWS] += dot(column, column);
        for (var row = 0u; row < TILE_ROWS; row++) {
            let value = values[row] - row_terms[row].x * w - row_terms[row].y * v;
            sums[row] += dot(value, column);
            if first_row + row < params.row_count {
                matrix[(first_row + row) * params.width + index] = value;
            }
        }
    }
    for (var row = 0u; row < SUM_COUNT; row++) {
        invocation_sums[row * WORKGROUP_SIZE + invocation] = sums[row];
    }
    reduce_invocations(invocation, SUM_COUNT);
    if invocation >= TILE_ROWS {
        return;
    }
    let squared_norm = get_sum(TILE_ROWS);
    let head = update_entry(entries.y, step_terms, next_terms);
    let signed_norm = select(-1.0, 1.0, head >= 0.0) * sqrt(squared_norm);
    let scale = select(0.0, inverseSqrt(squared_norm + head * signed_norm), squared_norm > MIN_SQUARED_NORM);
    if first_row + invocation < params.row_count {
        let v = update_entry(entries.z, step_terms, own_terms) + select(0.0, signed_norm, own_row == next);
        next_state[own_row] = select(0.0, scale * v, own_row < params.order);
        next_state[4u * params.state_stride + own_row] = scale * (get_sum(invocation) + signed_norm * update_entry(entries.w, own_terms, next_terms));
    }
    if group.x == 0u && invocation == 0u {
        output[step] = update_entry(entries.x, step_terms, step_terms);
        output[4u * params.width + step] = -signed_norm;
    }
}
