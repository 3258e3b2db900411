// The squared norm of each centred sample.
//
// Buffers:  as in shared/samples.wgsl. `output` is a column with a row per sample.
// Dispatch: one workgroup per sample.

@compute @workgroup_size(64)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) invocation: u32,
) {
    let sample = get_flat_group(group, groups);
    if sample >= params.sample_count {
        return;
    }
    var partial = 0.0;
    for (var index = invocation; index < get_vector_count(); index += 64u) {
        let vector = load_vector(sample, index);
        for (var part = 0u; part < get_quad_count(FORMAT); part++) {
            let quad = index * get_quad_count(FORMAT) + part;
            let values = mask_padding(decode_centred(vector, quad), quad);
            partial += dot(values, values);
        }
    }
    let sum = sum_workgroup(invocation, vec2f(partial, 0.0)).x;
    if invocation == 0u {
        output[get_address(params.output, sample, 0u)] = sum;
    }
}
