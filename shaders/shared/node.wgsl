// A node of the coalition tree: a choice among the first concepts, and what is left of the others.
//
// R holds the undecided concepts, less their parts inside the coalition's span, in an orthonormal
// basis that makes it upper triangular. B is the covariance in that basis. Keeping R rather than
// RᵀR is what lets float32 handle nearly dependent concepts.
//
// Nodes are stored field by field, so that neighbouring invocations touch neighbouring words.

const WORTH = 0u;

fn r_field(row: u32, column: u32) -> u32 {
    return 1u + column * (column + 1u) + 2u * row;
}

// For row ≤ column.
fn b_field(row: u32, column: u32) -> u32 {
    return r_field(row, column) + 1u;
}
