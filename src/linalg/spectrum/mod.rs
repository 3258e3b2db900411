//! The whole spectrum of a symmetric matrix, without ever forming its eigenvectors.
//!
//! The matrix is reduced to tridiagonal form, directly or through a band, and the host diagonalises that. Each
//! transformation is applied to the few carried vectors as it happens, which leaves their loadings on the eigenvectors.

mod band_to_tridiagonal;
mod dense_to_band;
mod tridiagonal;

use faer::Mat;

use crate::Result;
use crate::backend::{ComputeBackend, DeviceMatrix, Tridiagonal, host};

/// Up to this order, the host solves the dense matrix sooner.
pub(crate) const MAX_DIRECT_ORDER: usize = 96;

/// The eigenvalues of a [completed](ComputeBackend::complete_symmetric) symmetric matrix, largest first, and the
/// loadings of the columns of `carried`, with one row per eigenvector.
pub(crate) fn compute_spectrum<B: ComputeBackend>(
    backend: &B,
    matrix: B::Matrix,
    carried: B::Matrix,
) -> Result<(Vec<f64>, Mat<f64>)> {
    let order = matrix.size()[0];
    if order <= MAX_DIRECT_ORDER {
        let read = backend.download(&[matrix.view(), carried.view()])?;
        let (values, vectors) = host::eigen(read[0].as_ref())?;
        return Ok((values, host::product(vectors.transpose(), read[1].as_ref())));
    }
    if let Some(Tridiagonal { diagonals, carried }) = backend.tridiagonalize(matrix.view(), carried.view())? {
        let mut read = backend.download(&[carried.view(), diagonals.view()])?;
        let (carried, diagonals) = (read.swap_remove(0), &read[0]);
        return tridiagonal::diagonalize(diagonals.col_as_slice(0), &diagonals.col_as_slice(1)[..order - 1], carried);
    }
    let (band, carried) = dense_to_band::reduce_to_band(backend, matrix, carried)?;
    let (diagonal, subdiagonal, carried) = band.tridiagonalize(carried.as_ref(), backend.reporter())?;
    tridiagonal::diagonalize(&diagonal, &subdiagonal, carried)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::tests::{assert_close, column, on_both_backends, random};

    on_both_backends!(every_route_gives_the_eigenvalues_and_loadings);

    fn every_route_gives_the_eigenvalues_and_loadings<B: ComputeBackend>(backend: &B) {
        for (order, rank) in [(1, 1), (96, 96), (97, 97), (131, 4), (258, 258), (611, 40)] {
            let (factor, carried) = (random(order, rank), random(order, 3));
            let matrix = &factor * factor.transpose();
            let (values, loadings) =
                compute_spectrum(backend, backend.upload(matrix.as_ref()), backend.upload(carried.as_ref())).unwrap();
            assert_close(&column(&values), &column(&host::eigen(matrix.as_ref()).unwrap().0), 2e-6);
            // Both forms are independent of the eigenvectors' signs, and of the basis of a repeated eigenvalue.
            assert_close(&(loadings.transpose() * &loadings), &(carried.transpose() * &carried), 3e-6);
            let weighted = host::scale_rows(loadings.as_ref(), &values);
            assert_close(&(loadings.transpose() * weighted), &(carried.transpose() * &matrix * &carried), 1e-5);
        }
    }
}
