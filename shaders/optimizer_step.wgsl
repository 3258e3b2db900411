// One step of gradient descent with momentum, or of Adam, under an ElasticNet penalty.
//
// Buffers:  the weights, the running sum of their gradients, the average squared gradient, and the gradient.
// Dispatch: one invocation per weight, 64 to a workgroup.

struct Params {
    weight_count: u32,
    is_adaptive: u32,
    rate: f32,
    momentum: f32,
    square_momentum: f32,
    scale: f32,
    decay: f32,
    lasso: f32,
    ridge: f32,
    first_factor: f32,
    second_factor: f32,
}

@group(0) @binding(0) var<storage, read_write> weights: array<f32>;
@group(0) @binding(1) var<storage, read_write> first: array<f32>;
@group(0) @binding(2) var<storage, read_write> second: array<f32>;
@group(0) @binding(3) var<storage, read> gradient: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let at = get_flat_invocation(id, groups);
    if at >= params.weight_count {
        return;
    }
    let weight = weights[at];
    let total_gradient = gradient[at] * params.scale + params.lasso * sign(weight) + 2.0 * params.ridge * weight;
    first[at] = params.momentum * first[at] + total_gradient;
    second[at] += (1.0 - params.square_momentum) * (total_gradient * total_gradient - second[at]);
    let adapted = (1.0 - params.momentum) * params.first_factor / (sqrt(second[at] * params.second_factor) + 1e-8);
    weights[at] -= params.rate * (first[at] * select(1.0, adapted, params.is_adaptive != 0u) + params.decay * weight);
}
