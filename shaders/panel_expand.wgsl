// Turns [V Y] of a reduced panel into [V Y] of the panel: each tile's Q = I - V Yᵀ multiplies that tile's rows
// of `inner`, padded with zeros. The kept rows are copied.
//
// Buffers:  `factors` as panel_factor.wgsl wrote it, `inner` with a row per row of the reduced panel, and
//           `output` laid out like `factors`.
// Dispatch: blocks of 256 rows × groups of four columns.

struct Params {
    factors: View,
    inner: View,
    row_count: u32,
    // Of the panel, which is also the number of kept rows.
    column_count: u32,
}

@group(0) @binding(0) var<storage, read> factors: array<f32>;
@group(0) @binding(1) var<storage, read> inner: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;

// This tile's rows of `inner`, and Yᵀ times those.
var<workgroup> inner_rows: array<vec4f, MAX_COLUMNS>;
var<workgroup> weights: array<vec4f, MAX_COLUMNS>;

// Zero past the last row and past the last column of V or Y.
fn load_factor(row: u32, first_column: u32, column: u32) -> f32 {
    let index = get_address(params.factors, min(row, params.row_count - 1u), first_column + min(column, params.column_count - 1u));
    return select(0.0, factors[index], (row < params.row_count) & (column < params.column_count));
}

fn load_inner(row: u32, columns: vec4u) -> vec4f {
    let at = get_address(params.inner, row, 0u) + columns * params.inner.column_stride;
    return vec4f(inner[at.x], inner[at.y], inner[at.z], inner[at.w]);
}

// Columns that were clamped get the same value twice.
fn store_row(row: u32, columns: vec4u, values: vec4f) {
    let at = get_address(params.factors, row, 0u) + columns * params.factors.column_stride;
    output[at.x] = values.x;
    output[at.y] = values.y;
    output[at.z] = values.z;
    output[at.w] = values.w;
}

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(global_invocation_id) id: vec3u,
    @builtin(local_invocation_index) invocation: u32,
) {
    let width = params.column_count;
    let columns = min(4u * group.y + vec4u(0u, 1u, 2u, 3u), vec4u(2u * width - 1u));
    let tile = id.x / TILE_ROWS;
    if invocation < MAX_COLUMNS {
        let values = load_inner((tile + 1u) * width + min(invocation, width - 1u), columns);
        inner_rows[invocation] = select(vec4f(), values, invocation < width);
    }
    if id.x < width {
        store_row(id.x, columns, load_inner(id.x, columns));
    }
    workgroupBarrier();
    if invocation < MAX_COLUMNS {
        var sum = vec4f();
        for (var row = 0u; row < MAX_COLUMNS; row++) {
            sum += load_factor(width + tile * TILE_ROWS + row, width, invocation) * inner_rows[row];
        }
        weights[invocation] = sum;
    }
    workgroupBarrier();
    var values = select(vec4f(), inner_rows[id.x % MAX_COLUMNS], id.x % TILE_ROWS < MAX_COLUMNS);
    for (var column = 0u; column < MAX_COLUMNS; column++) {
        values -= load_factor(width + id.x, 0u, column) * weights[column];
    }
    if width + id.x < params.row_count {
        store_row(width + id.x, columns, values);
    }
}
