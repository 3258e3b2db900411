// Decodes and centres samples and multiplies each feature by its factor, to give a network's inputs.
//
// Buffers:  as in shared/samples.wgsl, with the factors in a third column of `terms`. `excess` gets the
//           bits of a value that is above `params.limit` or NaN, if there is one.
// Dispatch: one invocation per vector, 64 to a workgroup.

@group(0) @binding(3) var<storage, read_write> excess: atomic<u32>;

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
        let factors = terms[2u * params.term_stride + min(quad, params.term_stride - 1u)];
        let values = mask_padding(decode_centred(vector, quad) * factors, quad);
        store_quad(values, quad, sample);
        // Compilers may assume that no float is NaN, so the bits are compared.
        let magnitudes = bitcast<vec4u>(values) & vec4u(0x7fffffffu);
        let largest = max(max(magnitudes.x, magnitudes.y), max(magnitudes.z, magnitudes.w));
        if largest > bitcast<u32>(params.limit) {
            atomicMax(&excess, largest);
        }
    }
}
