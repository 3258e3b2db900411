// Householder QR of each tile of a panel, in registers: tile = (I - V Yᵀ) R.
//
// A column of the tile is replaced by its column of Y once it has been reflected. Later reflections then
// apply to the columns of Y exactly as they do to the columns that remain.
//
// Buffers:  `factors` is [V Y], with a row per row of `panel`. `reduced` gets the kept rows unchanged, and then
//           each tile's R.
// Dispatch: one workgroup per tile, with 8 invocations to a column.

const LANE_COUNT = 8u;
const QUAD_COUNT = TILE_ROWS / (4u * LANE_COUNT);
// Below this squared norm a column's tail counts as zero, and it is not reflected.
const MIN_SQUARED_NORM = 1e-30;

struct Params {
    panel: View,
    factors: View,
    reduced: View,
    row_count: u32,
    column_count: u32,
    kept_rows: u32,
}

@group(0) @binding(0) var<storage, read> panel: array<f32>;
@group(0) @binding(1) var<storage, read_write> factors: array<f32>;
@group(0) @binding(2) var<storage, read_write> reduced: array<f32>;

// The pivot column below the diagonal, and the pivot row. Consecutive steps use alternate halves.
var<workgroup> tails: array<array<vec4f, QUAD_COUNT * LANE_COUNT>, 2>;
var<workgroup> heads: array<array<f32, MAX_COLUMNS>, 2>;
var<workgroup> lane_sums: array<f32, MAX_COLUMNS * LANE_COUNT>;

// I - tau v vᵀ, where v is 1 on the diagonal and `scale` times the tail below it.
struct Reflection {
    tau: f32,
    scale: f32,
    diagonal: f32,
}

fn create_reflection(head: f32, squared_norm: f32) -> Reflection {
    if squared_norm < MIN_SQUARED_NORM {
        return Reflection(0.0, 0.0, head);
    }
    let diagonal = select(1.0, -1.0, head >= 0.0) * sqrt(head * head + squared_norm);
    return Reflection((diagonal - head) / diagonal, 1.0 / (head - diagonal), diagonal);
}

// The rows of the tile in one quad of a lane. All pivot rows lie in quad 0.
fn get_rows(quad: u32, lane: u32) -> vec4u {
    return LANE_COUNT * (4u * quad + vec4u(0u, 1u, 2u, 3u)) + lane;
}

fn sum_lanes(column: u32) -> f32 {
    var sum = 0.0;
    for (var lane = 0u; lane < LANE_COUNT; lane++) {
        sum += lane_sums[column * LANE_COUNT + lane];
    }
    return sum;
}

fn load_rows(rows: vec4u, column: u32) -> vec4f {
    let at = get_address(params.panel, 0u, column) + min(rows, vec4u(params.row_count - 1u)) * params.panel.row_stride;
    return select(vec4f(), vec4f(panel[at.x], panel[at.y], panel[at.z], panel[at.w]), rows < vec4u(params.row_count));
}

fn store_factor(row: u32, column: u32, value: f32) {
    if row < params.row_count {
        factors[get_address(params.factors, row, column)] = value;
    }
}

// Stores those of `rows` that are under `row_count`, from `first_row` on.
fn store_reduced(values: vec4f, rows: vec4u, row_count: u32, first_row: u32, column: u32) {
    for (var index = 0u; index < 4u; index++) {
        if rows[index] < row_count {
            reduced[get_address(params.reduced, first_row + rows[index], column)] = values[index];
        }
    }
}

@compute @workgroup_size(MAX_COLUMNS * LANE_COUNT)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) invocation: u32) {
    let column = min(invocation / LANE_COUNT, params.column_count - 1u);
    let is_owner = invocation / LANE_COUNT == column;
    let lane = invocation % LANE_COUNT;
    let first_row = params.kept_rows + group.x * TILE_ROWS;
    let top_rows = get_rows(0u, lane);
    var values: array<vec4f, QUAD_COUNT>;
    for (var quad = 0u; quad < QUAD_COUNT; quad++) {
        values[quad] = load_rows(first_row + get_rows(quad, lane), column);
    }
    if group.x == 0u && is_owner {
        store_reduced(load_rows(top_rows, column), top_rows, params.kept_rows, 0u, column);
    }

    for (var step = 0u; step < params.column_count; step++) {
        let parity = step % 2u;
        let is_pivot = is_owner && column == step;
        let unit = vec4f(top_rows == vec4u(step));
        if is_pivot {
            tails[parity][lane] = select(vec4f(), values[0], top_rows > vec4u(step));
            for (var quad = 1u; quad < QUAD_COUNT; quad++) {
                tails[parity][quad * LANE_COUNT + lane] = values[quad];
            }
        }
        if is_owner && lane == step % LANE_COUNT {
            heads[parity][column] = dot(unit, values[0]);
        }
        workgroupBarrier();
        var products = vec4f();
        for (var quad = 0u; quad < QUAD_COUNT; quad++) {
            products = fma(tails[parity][quad * LANE_COUNT + lane], values[quad], products);
        }
        lane_sums[invocation] = (products.x + products.y) + (products.z + products.w);
        workgroupBarrier();

        let reflection = create_reflection(heads[parity][step], sum_lanes(step));
        if is_pivot {
            let above = select(vec4f(), values[0], top_rows < vec4u(step));
            let first = params.kept_rows + group.x * params.column_count;
            store_reduced(above + reflection.diagonal * unit, top_rows, params.column_count, first, column);
        }
        for (var row = invocation; row < TILE_ROWS; row += MAX_COLUMNS * LANE_COUNT) {
            let tail = tails[parity][row / (4u * LANE_COUNT) * LANE_COUNT + row % LANE_COUNT][row / LANE_COUNT % 4u];
            store_factor(first_row + row, step, reflection.scale * tail + f32(row == step));
        }
        // The pivot column becomes tau v, and every other column x becomes x - tau (vᵀx) v.
        let overlap = heads[parity][column] + reflection.scale * sum_lanes(column);
        let weight = reflection.tau * select(-overlap, 1.0, is_pivot);
        for (var quad = 0u; quad < QUAD_COUNT; quad++) {
            let kept = select(values[quad], vec4f(), is_pivot);
            values[quad] = fma(vec4f(weight * reflection.scale), tails[parity][quad * LANE_COUNT + lane], kept);
        }
        values[0] += weight * unit;
    }

    if is_owner {
        for (var quad = 0u; quad < QUAD_COUNT; quad++) {
            let rows = first_row + get_rows(quad, lane);
            store_factor(rows.x, params.column_count + column, values[quad].x);
            store_factor(rows.y, params.column_count + column, values[quad].y);
            store_factor(rows.z, params.column_count + column, values[quad].z);
            store_factor(rows.w, params.column_count + column, values[quad].w);
        }
    }
}
