//! Small float64 linear algebra on the host, which every back end shares.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd;
use faer::linalg::matmul::{matmul, triangular};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Col, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;

use crate::data::{read_finite, slabs};
use crate::{Error, Result, Rows};

/// All cores for a job of this many multiplications, unless waking them would cost more than it saves.
pub(crate) fn parallelism(multiplications: usize) -> Par {
    let is_nested = rayon::current_thread_index().is_some();
    if is_nested || multiplications < 1 << 23 { Par::Seq } else { Par::rayon(0) }
}

pub(crate) fn product(left: MatRef<'_, f64>, right: MatRef<'_, f64>) -> Mat<f64> {
    let mut result = Mat::zeros(left.nrows(), right.ncols());
    let threads = parallelism(left.nrows() * left.ncols() * right.ncols());
    matmul(&mut result, Accum::Replace, left, right, 1.0, threads);
    result
}

/// Lets `keep` add to a list for each sample in turn, given its row, its values and its products with `vectors`.
pub(crate) fn map_products<T: Send + Clone>(
    vectors: MatRef<'_, f64>,
    samples: &dyn Rows,
    keep: impl Fn(usize, &[f64], &[f64], &mut Vec<T>) -> Result<()> + Sync,
) -> Result<Vec<T>> {
    let part = |rows: std::ops::Range<usize>| {
        let (slab, mut kept) = (read_finite(samples, rows.clone())?, Vec::new());
        let products = product(vectors.transpose(), slab.as_ref());
        for (index, row) in rows.enumerate() {
            keep(row, slab.col_as_slice(index), products.col_as_slice(index), &mut kept)?;
        }
        Ok(kept)
    };
    Ok(slabs(samples).collect::<Vec<_>>().into_par_iter().map(part).collect::<Result<Vec<_>>>()?.concat())
}

/// Eigenvalues, largest first, and their vectors as columns. Reads the lower triangle.
pub(crate) fn eigen(symmetric: MatRef<'_, f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let size = symmetric.nrows();
    let (mut values, mut vectors) = (Col::zeros(size), Mat::zeros(size, size));
    if size > 0 {
        let threads = parallelism(size.pow(3) / 8);
        let scratch =
            evd::self_adjoint_evd_scratch::<f64>(size, evd::ComputeEigenvectors::Yes, threads, Default::default());
        let mut scratch = MemBuffer::new(scratch);
        let (diagonal, stack) = (values.as_diagonal_mut(), MemStack::new(&mut scratch));
        evd::self_adjoint_evd(symmetric, diagonal, Some(vectors.as_mut()), threads, stack, Default::default())
            .map_err(|_| Error::NoConvergence("the eigensolver"))?;
    }
    Ok((values.iter().rev().copied().collect(), vectors.reverse_cols().to_owned()))
}

/// Multiplies each row by its factor.
pub(crate) fn scale_rows(matrix: MatRef<'_, f64>, factors: &[f64]) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |row, column| matrix[(row, column)] * factors[row])
}

/// Copies the lower triangle into the upper.
pub(crate) fn mirror_lower(matrix: &mut Mat<f64>) {
    for column in 1..matrix.ncols() {
        for row in 0..column {
            matrix[(row, column)] = matrix[(column, row)];
        }
    }
}

pub(crate) fn trace(matrix: MatRef<'_, f64>) -> f64 {
    matrix.diagonal().column_vector().sum()
}

/// Multiplies `matrix` by L⁻ᵀ from the right, which orthonormalises it if L Lᵀ is its Gram matrix.
pub(crate) fn solve_transposed_in_place(lower: MatRef<'_, f64>, matrix: MatMut<'_, f64>) {
    let threads = parallelism(matrix.nrows() * matrix.ncols().pow(2));
    solve_lower_triangular_in_place(lower, matrix.transpose_mut(), threads);
}

/// One matrix with the rows of all. There must be at least one.
pub(crate) fn stack_rows(mut blocks: Vec<Mat<f32>>) -> Mat<f32> {
    if blocks.len() == 1 {
        return blocks.remove(0);
    }
    let (mut stacked, mut first_row) = (Mat::zeros(blocks.iter().map(Mat::nrows).sum(), blocks[0].ncols()), 0);
    for block in blocks {
        stacked.subrows_mut(first_row, block.nrows()).copy_from(&block);
        first_row += block.nrows();
    }
    stacked
}

/// `matrix`ᵀ `matrix`, at half the cost of a product.
pub(crate) fn compute_gram(matrix: MatRef<'_, f64>) -> Mat<f64> {
    use triangular::BlockStructure::{Rectangular, TriangularLower};
    let (mut gram, threads) =
        (Mat::zeros(matrix.ncols(), matrix.ncols()), parallelism(matrix.nrows() * matrix.ncols().pow(2)));
    triangular::matmul(
        &mut gram,
        TriangularLower,
        Accum::Replace,
        matrix.transpose(),
        Rectangular,
        matrix,
        Rectangular,
        1.0,
        threads,
    );
    mirror_lower(&mut gram);
    gram
}
