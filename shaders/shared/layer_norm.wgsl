// What layer normalisation and its gradient share. `values` is column-major, with a row per sample.

struct Params {
    rows: u32,
    columns: u32,
    epsilon: f32,
}

@group(0) @binding(0) var<storage, read_write> values: array<f32>;
@group(0) @binding(1) var<storage, read> gain: array<f32>;

struct Statistics {
    mean: f32,
    // The inverse of the standard deviation.
    factor: f32,
}

fn get_row_statistics(row: u32) -> Statistics {
    var sum = 0.0;
    for (var column = 0u; column < params.columns; column++) {
        sum += values[column * params.rows + row];
    }
    let mean = sum / f32(params.columns);
    var squares = 0.0;
    for (var column = 0u; column < params.columns; column++) {
        let centred = values[column * params.rows + row] - mean;
        squares += centred * centred;
    }
    return Statistics(mean, inverseSqrt(squares / f32(params.columns) + params.epsilon));
}
