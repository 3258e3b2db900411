// Copies rows of 16-bit or 32-bit values from any offset and stride to rows that start on a word.
//
// Buffers:  `source` is addressed in 16-bit units, and `output` in words.
// Dispatch: one invocation per word of a row, 64 to a workgroup.

struct Params {
    source_offset: u32,
    source_stride: u32,
    // 16-bit units per row.
    row_size: u32,
    row_count: u32,
    output_offset: u32,
    output_stride: u32,
}

@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;

fn load_unit(row: u32, unit: u32) -> u32 {
    let index = params.source_offset + row * params.source_stride + min(unit, params.row_size - 1u);
    return (source[index / 2u] >> (16u * (index % 2u))) & 0xffffu;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let word_count = (params.row_size + 1u) / 2u;
    let word = get_flat_invocation(id, groups) % word_count;
    let row = get_flat_invocation(id, groups) / word_count;
    if row < params.row_count {
        let bits = load_unit(row, 2u * word) | (load_unit(row, 2u * word + 1u) << 16u);
        output[params.output_offset + row * params.output_stride + word] = bits;
    }
}
