var<workgroup> summands: array<vec2f, 64>;

// The sum over a workgroup of 64, which all its invocations must ask for.
fn sum_workgroup(invocation: u32, value: vec2f) -> vec2f {
    summands[invocation] = value;
    for (var half = 32u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if invocation < half {
            summands[invocation] += summands[invocation + half];
        }
    }
    workgroupBarrier();
    return summands[0];
}
