//! The principal axes, by the selected route.

use faer::MatRef;

use super::{Data, Float32Solver, multiply_symmetric};
use crate::Result;
use crate::backend::{ComputeBackend, DeviceMatrix, host};
use crate::completeness::span::unit_columns;
use crate::completeness::{Route, Solver};
use crate::linalg::krylov::{Axes, Krylov, LeadingAxes};
use crate::linalg::spectrum::compute_spectrum;

/// Products after which an iteration fails, where the whole spectrum does not fit as a fallback.
const MAX_PRODUCT_COUNT: usize = 1000;

impl<B: ComputeBackend> Float32Solver<'_, B> {
    /// See [`Solver::axes`].
    pub(super) fn find_axes(&mut self, vectors: MatRef<'_, f64>, leading: Option<&LeadingAxes<'_>>) -> Result<Axes> {
        let Some(request) = leading else {
            return self.form_square_problem(vectors).and_then(|problem| self.find_whole_spectrum(problem));
        };
        let (backend, (width, rank)) = (&self.backend.clone(), request.basis.shape());
        let (route, spectrum_fits) =
            (self.select_route(rank, vectors.ncols()), self.check_resource_limits(vectors.ncols(), true));
        let krylov = Krylov {
            backend,
            request,
            total: self.get_total(),
            carried: Some(vectors),
            max_column_count: backend.get_max_columns(width).min((self.memory_budget / 16) as usize / width),
            max_product_count: if spectrum_fits.is_ok() {
                self.get_route_costs(rank).get_max_product_count(route)
            } else {
                MAX_PRODUCT_COUNT
            },
        };
        let first_product = self.first_product.take();
        if let (Route::IterateOnSamples, Data::Samples(covariance)) = (route, &mut self.data)
            && let Some(axes) = krylov.run(covariance, first_product)?
        {
            return Ok(axes);
        }
        spectrum_fits?;
        let (matrix, carried) = self.form_square_problem(vectors)?;
        let axes = match route {
            Route::IterateOnSquare if self.is_wide() => iterate_on_gram(&krylov, &matrix, &carried)?,
            Route::IterateOnSquare => {
                krylov.run(&mut |block: &B::Matrix| Ok(multiply_symmetric(backend, &matrix, block)), None)?
            }
            _ => None,
        };
        axes.map_or_else(|| self.find_whole_spectrum((matrix, carried)), Ok)
    }

    /// ZᵀZ and `vectors`, or for wide samples ZZᵀ and Z · `vectors`.
    fn form_square_problem(&mut self, vectors: MatRef<'_, f64>) -> Result<(B::Matrix, B::Matrix)> {
        let (is_wide, carried) = (self.is_wide(), self.backend.upload(vectors));
        match &mut self.data {
            Data::Samples(covariance) if is_wide => covariance.gram(&carried),
            _ => Ok((self.take_scatter()?, carried)),
        }
    }

    fn find_whole_spectrum(&self, (matrix, carried): (B::Matrix, B::Matrix)) -> Result<Axes> {
        let (values, loadings) = compute_spectrum(&self.backend, matrix, carried)?;
        Ok(if self.is_wide() { Axes::from_gram(&values, loadings) } else { Axes::whole(&values, loadings) })
    }
}

/// Runs `krylov` on ZZᵀ. `scores` is Z times its carried vectors, and axis i of Z is Zᵀuᵢ / √λᵢ.
fn iterate_on_gram<B: ComputeBackend>(
    krylov: &Krylov<'_, B>,
    gram: &B::Matrix,
    scores: &B::Matrix,
) -> Result<Option<Axes>> {
    let (backend, request, total) = (krylov.backend, krylov.request, krylov.total);
    let scores = backend.download(&[scores.view()])?.remove(0);
    let to_sample_axes = |Axes { shares, loadings }: &Axes| {
        let factors: Vec<f64> = shares.iter().map(|share| (share * total).sqrt().recip()).collect();
        Axes { shares: shares.clone(), loadings: host::scale_rows(loadings.as_ref(), &factors) }
    };
    let basis = unit_columns(scores.subcols(0, request.basis.ncols()), 0.0);
    let get_max_angle = |axes: &Axes| (request.get_max_angle)(&to_sample_axes(axes));
    let request = &LeadingAxes { basis: basis.as_ref(), get_max_angle: &get_max_angle, ..*request };
    let krylov = Krylov { request, carried: Some(scores.as_ref()), ..*krylov };
    Ok(krylov
        .run(&mut |block: &B::Matrix| Ok(multiply_symmetric(backend, gram, block)), None)?
        .as_ref()
        .map(to_sample_axes))
}
