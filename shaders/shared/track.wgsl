// What the kernels that merge a batch into running moments share. Matrices are column-major.

struct Params {
    // The batch's rows, and the factor on the weight of the samples before it.
    sample_count: f32,
    decay: f32,
    feature_count: u32,
    feature_stride: u32,
    // Of the covariance.
    order: u32,
    stride: u32,
    rank: u32,
}

struct Summary {
    // The bits of an f32, since a shader may not be able to compute a NaN.
    kappa: u32,
    weight: f32,
    variance: f32,
}

fn get_merged_weight() -> f32 {
    return params.decay * summary.weight + params.sample_count;
}

// The covariance of the union, from that of each part and the product of the differences of their means.
fn merge_covariance(previous: f32, batch: f32, difference_product: f32) -> f32 {
    let share = params.sample_count / get_merged_weight();
    // The update starts from the heavier part, so that a part with no weight leaves no rounding error.
    if share > 0.5 {
        return batch + params.decay * summary.weight / get_merged_weight() * (previous - batch + share * difference_product);
    }
    return previous + share * (batch - previous + (1.0 - share) * difference_product);
}
