//! The float32 solver: picks the cheapest route to the axes, on any compute back end.

mod axes;

use bytesize::ByteSize;
use faer::{Mat, MatRef};

use super::covariance::{BLOCK_VALUES, Covariance};
use super::route::{Route, RouteCosts};
use super::{Axes, AxesDemand, Centred, LeadingAxes, MAX_SPECTRUM, Moments, Products, Projection, Solver, Source};
use crate::backend::{ComputeBackend, DeviceMatrix, Game, GaussianDraws, Interactions, Orderings, host};
use crate::linalg::krylov::{FirstProduct, SymmetricOperator, create_exact_start};
use crate::progress::ProgressReporter;
use crate::{Error, Result};

/// From this rank, a projection's time is in its multiplications, and a scatter matrix that is needed anyway saves most.
const MIN_SCATTER_PROJECTION_RANK: usize = 64;

enum Data<'a, B: ComputeBackend> {
    Samples(Covariance<'a, B>),
    Moments(&'a Moments),
}

pub(crate) struct Float32Solver<'a, B: ComputeBackend> {
    backend: B,
    source: Source<'a>,
    data: Data<'a, B>,
    memory_budget: u64,
    /// What the last projection was told, and the results since then that the axes can reuse.
    demand: AxesDemand,
    first_product: Option<FirstProduct>,
    scatter: Option<B::Matrix>,
}

impl<'a, B: ComputeBackend> Float32Solver<'a, B> {
    pub fn new(backend: &B, source: Source<'a>, memory_budget: u64) -> Result<Self> {
        let data = match source {
            Source::Rows(rows) => Data::Samples(Covariance::new(backend, rows)?),
            Source::Moments(moments) => Data::Moments(moments),
        };
        Ok(Self {
            backend: backend.clone(),
            source,
            data,
            memory_budget,
            demand: AxesDemand::None,
            first_product: None,
            scatter: None,
        })
    }

    /// The order of the matrix whose eigenvalues are the spectrum.
    fn get_order(&self) -> usize {
        match self.source {
            Source::Rows(rows) => rows.count().min(rows.width()),
            Source::Moments(moments) => moments.width(),
        }
    }

    /// Whether every pass has to read the samples again from wherever they are stored.
    fn is_streamed(&self) -> bool {
        let Source::Rows(rows) = self.source else { return false };
        (rows.count() * rows.width() * rows.element().size()) as u64 > self.memory_budget
    }

    fn check_budget(&self, job: &'static str, needed: usize, advice: impl FnOnce(u64) -> String) -> Result<()> {
        let (needed, budget) = (needed as u64, self.memory_budget);
        if needed > budget { Err(Error::OverBudget { job, needed, budget, advice: advice(budget) }) } else { Ok(()) }
    }

    /// Refuses a dense symmetric matrix of this order, if it is too large.
    fn check_square_matrix_limits(&self, job: &'static str, order: usize, extra_bytes: usize) -> Result<()> {
        const BYTES_PER_ENTRY: usize = 12;
        let others = "kappa, tau_star and the Shapley values need no such matrix, so ask for only those";
        let limit = MAX_SPECTRUM.min(self.backend.max_elements().isqrt() / 4 * 4);
        Error::check_limit("the order of the covariance matrix", order, limit, others)?;
        let needed = BYTES_PER_ENTRY * order * order + extra_bytes;
        self.check_budget(job, needed, |_| {
            format!("set memory_budget to {} or more; {others}", ByteSize(needed as u64 * 21 / 20))
        })
    }

    fn get_total(&self) -> f64 {
        if let Data::Samples(covariance) = &self.data { covariance.total } else { 1.0 }
    }

    /// The scatter matrix, which is formed unless it was kept.
    fn take_scatter(&mut self) -> Result<B::Matrix> {
        match (self.scatter.take(), &mut self.data) {
            (Some(scatter), _) => Ok(scatter),
            (None, Data::Samples(covariance)) => covariance.scatter(),
            (None, Data::Moments(moments)) => Ok(self.backend.upload(moments.covariance_shares()?.as_ref())),
        }
    }

    fn get_route_costs(&self, rank: usize) -> RouteCosts {
        let is_multiplied = self.scatter.is_none() && matches!(self.data, Data::Samples(_));
        RouteCosts::new(self.source.shape(), self.get_order(), rank, !is_multiplied, self.is_streamed())
    }

    fn select_route(&self, rank: usize, vector_count: usize) -> Route {
        match (self.check_resource_limits(vector_count, true), &self.data) {
            (Ok(()), _) => self.get_route_costs(rank).select_route(),
            (Err(_), Data::Samples(_)) => Route::IterateOnSamples,
            (Err(_), Data::Moments(_)) => Route::WholeSpectrum,
        }
    }

    fn is_wide(&self) -> bool {
        self.get_order() < self.source.shape()[1]
    }

    /// The projection by way of the scatter matrix, which is kept for the axes.
    fn project_through_scatter(&mut self, basis: MatRef<'_, f64>) -> Result<Projection> {
        let moments = self.project(basis.subcols(0, 1), AxesDemand::None)?;
        let (scatter, basis) = (self.take_scatter()?, self.backend.upload(basis));
        let mut gram = self.backend.zeros(basis.size()[1], basis.size()[1]);
        let image = multiply_symmetric(&self.backend, &scatter, &basis);
        self.backend.update_lower(gram.view_mut(), 1.0, basis.view().transpose(), image.view());
        self.scatter = Some(scatter);
        let mut covariance = self.backend.download(&[gram.view()])?.remove(0) / self.get_total();
        host::mirror_lower(&mut covariance);
        Ok(Projection { covariance, ..moments })
    }
}

impl<B: ComputeBackend> Solver for Float32Solver<'_, B> {
    fn source(&self) -> Source<'_> {
        self.source
    }

    fn reporter(&self) -> &ProgressReporter {
        self.backend.reporter()
    }

    fn check_resource_limits(&self, concepts: usize, whole_spectrum: bool) -> Result<()> {
        let [_, width] = self.source.shape();
        let what = "columns × concepts on this device";
        Error::check_limit(
            what,
            width.next_multiple_of(4) * concepts,
            self.backend.max_elements(),
            "use the cpu back end",
        )?;
        // The concepts, their basis and its float32 copies, and a few tiles of samples.
        let (per_concept, tiles) = (24 * width + 32 * concepts, 256 * width);
        self.check_budget("this set of concepts", per_concept * concepts + tiles, |budget| {
            format!("{} concepts would fit", budget.saturating_sub(tiles as u64) / per_concept as u64)
        })?;
        if !whole_spectrum {
            return Ok(());
        }
        let order = self.get_order();
        let blocks = if order < width { 8 * BLOCK_VALUES.min(order * width) } else { 0 };
        self.check_square_matrix_limits("the whole spectrum (for curve and baseline)", order, blocks)
    }

    fn project(&mut self, basis: MatRef<'_, f64>, demand: AxesDemand) -> Result<Projection> {
        self.scatter = None;
        let route = match demand {
            AxesDemand::None => None,
            AxesDemand::Leading { rank, .. } => Some(self.select_route(rank, basis.ncols())),
            AxesDemand::All => Some(Route::WholeSpectrum),
        };
        let forms_scatter = route.is_some_and(|route| route != Route::IterateOnSamples) && !self.is_wide();
        if forms_scatter && basis.ncols() >= MIN_SCATTER_PROJECTION_RANK && matches!(self.data, Data::Samples(_)) {
            return self.project_through_scatter(basis);
        }
        (self.demand, self.first_product) = (demand, None);
        // On a GPU, orthonormalising the start on the host takes longer than the pass that it saves.
        let start = match (demand, route) {
            (AxesDemand::Leading { rank, seed }, Some(Route::IterateOnSamples))
                if rank == basis.ncols() && !self.backend.is_asynchronous() =>
            {
                create_exact_start(basis, seed)
            }
            _ => None,
        };
        match (&mut self.data, start) {
            (Data::Samples(covariance), Some(start)) => {
                let (projection, product) = covariance.project_with_product(start, basis.ncols())?;
                self.first_product = Some(product);
                Ok(projection)
            }
            (Data::Samples(covariance), None) => covariance.project(basis),
            (Data::Moments(moments), _) => moments.project(basis),
        }
    }

    fn axes(&mut self, vectors: MatRef<'_, f64>, leading: Option<&LeadingAxes<'_>>) -> Result<Axes> {
        self.find_axes(vectors, leading)
    }

    fn products(&mut self, vectors: usize) -> Result<Products<'_>> {
        let ([count, width], total) = (self.source.shape(), self.get_total());
        let is_needed_later = self.demand == AxesDemand::All && !self.is_wide();
        let is_cheaper = is_needed_later || self.is_streamed() || width * (count / 2 + vectors) < 2 * count * vectors;
        if matches!(self.data, Data::Moments(_))
            || (is_cheaper && self.check_square_matrix_limits("the covariance", width, 0).is_ok())
        {
            self.scatter = Some(self.take_scatter()?);
        }
        Ok(Box::new(move |vectors| {
            let block = self.backend.upload(vectors);
            let image = match (&self.scatter, &mut self.data) {
                (Some(scatter), _) => multiply_symmetric(&self.backend, scatter, &block),
                (None, Data::Samples(covariance)) => covariance.multiply(&block)?,
                (None, Data::Moments(_)) => unreachable!("moments always have a scatter matrix"),
            };
            Ok(self.backend.download(&[image.view()])?.remove(0) / total)
        }))
    }

    fn centred(&mut self) -> Option<&mut dyn Centred> {
        if let Data::Samples(covariance) = &mut self.data { Some(covariance) } else { None }
    }

    fn moments(&mut self) -> Result<Moments> {
        let [_, width] = self.source.shape();
        self.check_square_matrix_limits("the moments", width, 16 * width * width)?;
        match &mut self.data {
            Data::Samples(covariance) => covariance.moments(),
            Data::Moments(moments) => Ok(moments.clone()),
        }
    }

    fn max_exact_players(&self) -> usize {
        self.backend.max_exact_players()
    }

    fn exact_shapley(&self, game: &Game) -> Result<Vec<f64>> {
        self.backend.exact_shapley(game)
    }

    fn exact_interactions(&self, game: &Game) -> Result<Interactions> {
        self.backend.exact_interactions(game)
    }

    fn multiply_draws(
        &self,
        draws: &GaussianDraws,
        indices: std::ops::Range<usize>,
        first_axis: usize,
    ) -> Result<Vec<Mat<f64>>> {
        self.backend.multiply_draws(draws, indices, first_axis)
    }

    fn permutation_gains(&self, game: &Game, batches: &[Orderings]) -> Result<Vec<Mat<f64>>> {
        self.backend.permutation_gains(game, batches)
    }
}

fn multiply_symmetric<B: ComputeBackend>(backend: &B, symmetric: &B::Matrix, block: &B::Matrix) -> B::Matrix {
    let mut image = backend.allocate_uninitialized(block.size()[0], block.size()[1]);
    backend.multiply_symmetric(image.view_mut(), symmetric.view(), block.view());
    image
}
