// Each feature's sum and sum of squares over slices of the centred samples.
//
// Buffers:  as in shared/samples.wgsl. `output` has those two columns for each slice, and its row count
//           is padded to whole vectors of samples.
// Dispatch: one invocation per vector of a sample and slice, 64 to a workgroup.

// Samples whose loads are in flight together.
const UNROLL = 8u;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let index = get_flat_invocation(id, groups) % get_vector_count();
    let slice = get_flat_invocation(id, groups) / get_vector_count();
    let end = min((slice + 1u) * params.slice_size, params.sample_count);
    var start = slice * params.slice_size;
    if start >= end {
        return;
    }
    let first_quad = index * get_quad_count(FORMAT);
    var centring = array(load_centring(first_quad), load_centring(first_quad + 1u));
    var sums = mat2x4f();
    var square_sums = mat2x4f();
    loop {
        var vectors: array<vec4u, UNROLL>;
        for (var row = 0u; row < UNROLL; row++) {
            vectors[row] = load_vector(min(start + row, end - 1u), index);
        }
        for (var part = 0u; part < get_quad_count(FORMAT); part++) {
            var sum = vec4f();
            var square_sum = vec4f();
            for (var row = 0u; row < UNROLL; row++) {
                let centred = centre_quad(decode_quad(FORMAT, vectors[row], part), centring[part]);
                let values = select(vec4f(), centred, start + row < end);
                sum += values;
                square_sum = fma(values, values, square_sum);
            }
            sums[part] += sum;
            square_sums[part] += square_sum;
        }
        continuing {
            start += UNROLL;
            break if start >= end;
        }
    }
    for (var value = 0u; value < 4u * get_quad_count(FORMAT); value++) {
        let feature = 4u * first_quad + value;
        output[get_address(params.output, feature, 2u * slice)] = sums[value / 4u][value % 4u];
        output[get_address(params.output, feature, 2u * slice + 1u)] = square_sums[value / 4u][value % 4u];
    }
}
