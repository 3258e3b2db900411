// Tiled product: output = factor · left · rightᵀ, or added to it. Either operand may be raw samples, which
// are centred as they are read, so this is also Z · B, Zᵀ · Y and the covariance.
//
// An operand is a series of lines, each contiguous and aligned to 16 bytes. A workgroup stages TILE_DEPTH
// inner steps of both operands in their stored orientation, and loads the next ones while it multiplies.
// Addresses are clamped, not branched on, so that all loads are in flight at once.
//
// Buffers:  `left` and `right` in vectors, `terms` as in shared/decode.wgsl, `output` column-major in quads.
// Dispatch: row tiles × column tiles × slices of the inner dimension, or for LOWER_ONLY the tiles of the
//           lower triangle × 1 × slices. Each slice has an output of its own.

override LEFT_FORMAT: u32 = PLAIN;
override RIGHT_FORMAT: u32 = PLAIN;
// Whether an operand's lines run along the inner dimension.
override LEFT_ALONG_DEPTH: bool = false;
override RIGHT_ALONG_DEPTH: bool = false;
override ACCUMULATE: bool = false;
override LOWER_ONLY: bool = false;
// Whether each tile is summed on its own first. Sums of squares need that: on discrete data, their
// rounding errors have the same sign.
override SUM_TILES: bool = false;
override TILE_ROWS: u32 = 128u;
override TILE_COLUMNS: u32 = 16u;
// 8, 16 or 32.
override TILE_DEPTH: u32 = 16u;
// The 4 × 4 blocks of the output that one invocation keeps in registers.
override ROW_BLOCKS: u32 = 1u;
override COLUMN_BLOCKS: u32 = 2u;

override ROW_GROUPS: u32 = TILE_ROWS / (4u * ROW_BLOCKS);
override COLUMN_GROUPS: u32 = TILE_COLUMNS / (4u * COLUMN_BLOCKS);
override INVOCATIONS: u32 = ROW_GROUPS * COLUMN_GROUPS;
// Quads of workgroup memory for one row or column quad. The odd count avoids bank conflicts.
override PITCH: u32 = TILE_DEPTH + 1u;
override TILE_QUADS: u32 = (TILE_ROWS + TILE_COLUMNS) / 4u * PITCH;

const LEFT = 0u;
const RIGHT = 1u;
const MAX_LOADS = 16u;
const MAX_BLOCKS = 4u;

// Each vec2u is indexed by LEFT and RIGHT.
struct Params {
    // In vectors.
    offsets: vec2u,
    strides: vec2u,
    // The output's rows and columns.
    sizes: vec2u,
    first_step: u32,
    end_step: u32,
    slice_depth: u32,
    // In quads.
    output_offset: u32,
    output_stride: u32,
    // A spare quad that takes the stores that are out of range.
    discard_index: u32,
    term_stride: u32,
    scale: f32,
    factor: f32,
    padding: u32,
}

@group(0) @binding(0) var<storage, read> left: array<vec4u>;
@group(0) @binding(1) var<storage, read> right: array<vec4u>;
@group(0) @binding(2) var<storage, read> terms: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

var<workgroup> tiles: array<vec4f, TILE_QUADS>;
var<private> sums: array<array<mat4x4f, MAX_BLOCKS>, MAX_BLOCKS>;
var<private> totals: array<array<mat4x4f, MAX_BLOCKS>, MAX_BLOCKS>;
var<private> prefetched: array<array<vec4u, MAX_LOADS>, 2>;
var<private> prefetched_centring: array<array<Centring, 2>, 2>;

// How the invocations load one operand's tile. It is constant after inlining.
struct Operand {
    side: u32,
    format: u32,
    is_along_depth: bool,
    // Rows of the left tile, or columns of the right.
    extent: u32,
    tile_offset: u32,
    line_count: u32,
    // Vectors per line of the tile.
    lane_count: u32,
    load_count: u32,
}

fn get_operand(side: u32) -> Operand {
    let format = select(LEFT_FORMAT, RIGHT_FORMAT, side == RIGHT);
    let is_along_depth = select(LEFT_ALONG_DEPTH, RIGHT_ALONG_DEPTH, side == RIGHT);
    let extent = select(TILE_ROWS, TILE_COLUMNS, side == RIGHT);
    let line_count = select(TILE_DEPTH, extent, is_along_depth);
    let lane_count = select(extent, TILE_DEPTH, is_along_depth) / (4u * get_quad_count(format));
    let load_count = (line_count - 1u) / (INVOCATIONS / lane_count) + 1u;
    return Operand(side, format, is_along_depth, extent, side * TILE_ROWS / 4u * PITCH, line_count, lane_count, load_count);
}

// The line of the tile that an invocation reads in its `load`-th load.
fn get_line(operand: Operand, invocation: u32, load: u32) -> u32 {
    return min(invocation / operand.lane_count + load * (INVOCATIONS / operand.lane_count), operand.line_count - 1u);
}

// A tile is stored as [row or column quad][line][depth quad], or as [row or column quad][inner step].
fn get_tile_index(operand: Operand, line: u32, quad: u32) -> u32 {
    let along_depth = line / 4u * PITCH + line % 4u * (TILE_DEPTH / 4u) + quad;
    return operand.tile_offset + select(quad * PITCH + line, along_depth, operand.is_along_depth);
}

fn prefetch_tile(operand: Operand, invocation: u32, corner: vec2u, step: u32) {
    let side = operand.side;
    // Along a line, and across the lines.
    let start = select(vec2u(corner[side], step), vec2u(step, corner[side]), operand.is_along_depth);
    let end = select(vec2u(params.sizes[side], params.end_step), vec2u(params.end_step, params.sizes[side]), operand.is_along_depth);
    let quad_count = get_quad_count(operand.format);
    let lane = min(start.x / (4u * quad_count) + invocation % operand.lane_count, (end.x - 1u) / (4u * quad_count));
    for (var load = 0u; load < operand.load_count; load++) {
        let line = min(start.y + get_line(operand, invocation, load), end.y - 1u);
        let index = params.offsets[side] + line * params.strides[side] + lane;
        if side == LEFT {
            prefetched[side][load] = left[index];
        } else {
            prefetched[side][load] = right[index];
        }
    }
    // The lines of samples run along their features.
    for (var part = 0u; part < select(quad_count, 0u, operand.format == PLAIN); part++) {
        prefetched_centring[side][part] = load_centring(lane * quad_count + part);
    }
}

fn stage_tile(operand: Operand, invocation: u32, step: u32) {
    let quad_count = get_quad_count(operand.format);
    for (var load = 0u; load < operand.load_count; load++) {
        let line = get_line(operand, invocation, load);
        for (var part = 0u; part < quad_count; part++) {
            let quad = invocation % operand.lane_count * quad_count + part;
            var values = decode_quad(operand.format, prefetched[operand.side][load], part);
            if operand.format != PLAIN {
                values = centre_quad(values, prefetched_centring[operand.side][part]);
            }
            let steps = step + select(vec4u(line), 4u * quad + LANE_OFFSETS, operand.is_along_depth);
            tiles[get_tile_index(operand, line, quad)] = select(vec4f(), values, steps < vec4u(params.end_step));
        }
    }
}

// Four rows or columns at four inner steps, with a matrix column per step.
fn load_block(operand: Operand, quad: u32, step: u32) -> mat4x4f {
    let offsets = select(step + LANE_OFFSETS, step / 4u + TILE_DEPTH / 4u * LANE_OFFSETS, operand.is_along_depth);
    let indices = operand.tile_offset + quad * PITCH + offsets;
    let block = mat4x4f(tiles[indices.x], tiles[indices.y], tiles[indices.z], tiles[indices.w]);
    if operand.is_along_depth {
        return transpose(block);
    }
    return block;
}

fn add_outer_product(block: mat4x4f, rows: vec4f, columns: vec4f) -> mat4x4f {
    return mat4x4f(
        fma(rows, columns.xxxx, block[0]),
        fma(rows, columns.yyyy, block[1]),
        fma(rows, columns.zzzz, block[2]),
        fma(rows, columns.wwww, block[3]),
    );
}

fn add_block_product(block: mat4x4f, rows: mat4x4f, columns: mat4x4f) -> mat4x4f {
    let first_half = add_outer_product(add_outer_product(block, rows[0], columns[0]), rows[1], columns[1]);
    return add_outer_product(add_outer_product(first_half, rows[2], columns[2]), rows[3], columns[3]);
}

fn multiply_four_steps(first_quads: vec2u, step: u32) {
    for (var row = 0u; row < ROW_BLOCKS; row++) {
        let rows = load_block(get_operand(LEFT), first_quads.x + row * ROW_GROUPS, step);
        for (var column = 0u; column < COLUMN_BLOCKS; column++) {
            let columns = load_block(get_operand(RIGHT), first_quads.y + column * COLUMN_GROUPS, step);
            sums[row][column] = add_block_product(sums[row][column], rows, columns);
        }
    }
}

fn multiply_eight_steps(first_quads: vec2u, step: u32) {
    multiply_four_steps(first_quads, step);
    multiply_four_steps(first_quads, step + 4u);
}

fn move_sums_to_totals() {
    for (var row = 0u; row < ROW_BLOCKS; row++) {
        for (var column = 0u; column < COLUMN_BLOCKS; column++) {
            totals[row][column] += sums[row][column];
            sums[row][column] = mat4x4f();
        }
    }
}

// The first row and column of a workgroup's tile.
fn get_corner(group: vec3u) -> vec2u {
    if LOWER_ONLY {
        let row = u32((sqrt(f32(8u * group.x + 2u)) - 1.0) / 2.0);
        return TILE_ROWS * vec2u(row, group.x - row * (row + 1u) / 2u);
    }
    return group.xy * vec2u(TILE_ROWS, TILE_COLUMNS);
}

fn store_block(block: mat4x4f, corner: vec2u, slice: u32) {
    let columns = corner.y + LANE_OFFSETS;
    let addresses = params.output_offset + (slice * params.sizes.y + columns) * params.output_stride + corner.x / 4u;
    let is_in_range = (columns < vec4u(params.sizes.y)) & vec4(corner.x < params.sizes.x);
    let indices = select(vec4u(params.discard_index), addresses, is_in_range);
    var values = params.factor * block;
    if ACCUMULATE {
        values += mat4x4f(output[indices.x], output[indices.y], output[indices.z], output[indices.w]);
    }
    output[indices.x] = values[0];
    output[indices.y] = values[1];
    output[indices.z] = values[2];
    output[indices.w] = values[3];
}

@compute @workgroup_size(INVOCATIONS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) invocation: u32) {
    let left_operand = get_operand(LEFT);
    let right_operand = get_operand(RIGHT);
    let corner = get_corner(group);
    let first_quads = vec2u(invocation % ROW_GROUPS, invocation / ROW_GROUPS);
    var step = params.first_step + group.z * params.slice_depth;
    let end = min(step + params.slice_depth, params.end_step);
    prefetch_tile(right_operand, invocation, corner, step);
    prefetch_tile(left_operand, invocation, corner, step);
    // With the test at the end, compilers would move the next loads behind it, and so behind the multiplications.
    while step < end {
        stage_tile(left_operand, invocation, step);
        stage_tile(right_operand, invocation, step);
        workgroupBarrier();
        step += TILE_DEPTH;
        prefetch_tile(left_operand, invocation, corner, step);
        prefetch_tile(right_operand, invocation, corner, step);
        // Not a loop: Mesa would not unroll it, and would move the loads behind it.
        multiply_eight_steps(first_quads, 0u);
        if TILE_DEPTH > 8u {
            multiply_eight_steps(first_quads, 8u);
        }
        if TILE_DEPTH > 16u {
            multiply_eight_steps(first_quads, 16u);
            multiply_eight_steps(first_quads, 24u);
        }
        if SUM_TILES {
            move_sums_to_totals();
        }
        workgroupBarrier();
    }
    for (var row = 0u; row < ROW_BLOCKS; row++) {
        for (var column = 0u; column < COLUMN_BLOCKS; column++) {
            let quads = first_quads + vec2u(row * ROW_GROUPS, column * COLUMN_GROUPS);
            if SUM_TILES {
                sums[row][column] = totals[row][column];
            }
            store_block(sums[row][column], corner + 4u * quads, group.z);
        }
    }
}
