// Sums equally shaped slices: output = factor · Σ slices, or added to it. With one slice it is a copy.
//
// Buffers:  `slices` and `output`, each through its view.
// Dispatch: `lane_count` invocations per entry, which share its slices. 256 to a workgroup.

struct Params {
    slices: View,
    output: View,
    row_count: u32,
    column_count: u32,
    slice_count: u32,
    // A power of two.
    lane_count: u32,
    factor: f32,
    accumulate: u32,
}

@group(0) @binding(0) var<storage, read> slices: array<f32>;
@group(0) @binding(1) var<storage, read_write> output: array<f32>;

var<workgroup> lane_sums: array<f32, 256>;

// Four of a lane's slices, whose loads are in flight together.
fn load_slices(address: u32, first: u32) -> vec4f {
    let indices = first + params.lane_count * vec4u(0u, 1u, 2u, 3u);
    let addresses = address + min(indices, vec4u(params.slice_count - 1u)) * params.slices.slice_stride;
    let values = vec4f(slices[addresses.x], slices[addresses.y], slices[addresses.z], slices[addresses.w]);
    return select(vec4f(), values, indices < vec4u(params.slice_count));
}

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) invocation: u32,
) {
    let entry_count = 256u / params.lane_count;
    let entry = get_flat_group(group, groups) * entry_count + invocation % entry_count;
    let row = entry % params.row_count;
    let column = entry / params.row_count;
    let address = get_address(params.slices, row, min(column, params.column_count - 1u));
    var sums = vec4f();
    for (var slice = invocation / entry_count; slice < params.slice_count; slice += 4u * params.lane_count) {
        sums += load_slices(address, slice);
    }
    var sum = (sums.x + sums.y) + (sums.z + sums.w);
    lane_sums[invocation] = sum;
    workgroupBarrier();
    if invocation < entry_count && column < params.column_count {
        for (var lane = 1u; lane < params.lane_count; lane++) {
            sum += lane_sums[lane * entry_count + invocation];
        }
        let index = get_address(params.output, row, column);
        sum *= params.factor;
        if params.accumulate != 0u {
            sum += output[index];
        }
        output[index] = sum;
    }
}
