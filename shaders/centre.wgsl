// Decodes and centres samples.
//
// Buffers:  as in shared/samples.wgsl.
// Dispatch: one invocation per vector, 64 to a workgroup.

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let index = get_flat_invocation(id, groups) % get_vector_count();
    let sample = get_flat_invocation(id, groups) / get_vector_count();
    if sample >= params.sample_count {
        return;
    }
    let vector = load_vector(sample, index);
    for (var part = 0u; part < get_quad_count(FORMAT); part++) {
        let quad = index * get_quad_count(FORMAT) + part;
        store_quad(decode_centred(vector, quad), quad, sample);
    }
}
