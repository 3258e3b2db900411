//! The direct float64 method that the fast back ends are checked against.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Col, Mat, MatRef};
use rayon::prelude::*;

use super::span::{Span, unit_columns};
use super::{Axes, AxesDemand, Centred, LeadingAxes, MAX_SPECTRUM, Moments, Products, Projection, Solver, Source};
use crate::backend::cpu::interactions::compute_interactions;
use crate::backend::{Game, GaussianDraws, Interactions, Orderings, get_members, host};
use crate::data::{AffineTransform, Rows, chunk_ranges, read_finite};
use crate::progress::ProgressReporter;
use crate::{Error, Result};

/// The most concepts for which [`by_definition`] takes under a second.
pub(super) const QUICK_BY_DEFINITION: usize = 16;

pub(crate) struct Reference<'a> {
    source: Source<'a>,
    data: Data<'a>,
    reporter: &'a ProgressReporter,
    memory_budget: u64,
}

enum Data<'a> {
    Samples(Exact<'a>),
    Moments(&'a Moments),
}

struct Exact<'a> {
    rows: &'a dyn Rows,
    /// Its shift is the exact mean.
    transform: AffineTransform,
    /// The trace of the scatter in the transform, as the last projection measured it.
    total: f64,
    reporter: &'a ProgressReporter,
}

impl<'a> Reference<'a> {
    pub fn new(source: Source<'a>, reporter: &'a ProgressReporter, memory_budget: u64) -> Result<Self> {
        let data = match source {
            Source::Rows(rows) => {
                Data::Samples(Exact { rows, transform: AffineTransform::survey(rows)?, total: 0.0, reporter })
            }
            Source::Moments(moments) => Data::Moments(moments),
        };
        Ok(Self { source, data, reporter, memory_budget })
    }
}

impl Exact<'_> {
    /// Shows `visit` the centred samples as columns, `step` at a time, with their rows.
    fn pass(&self, step: usize, mut visit: impl FnMut(Mat<f64>, Range<usize>)) -> Result<()> {
        let stage = self.reporter.stage("reading samples", self.rows.count());
        for range in chunk_ranges(0..self.rows.count(), step) {
            let mut slab = read_finite(self.rows, range.clone())?;
            for sample in 0..slab.ncols() {
                let values = slab.col_as_slice_mut(sample).iter_mut();
                values
                    .zip(&self.transform.shift)
                    .for_each(|(value, mean)| *value = (*value - mean) * self.transform.scale);
            }
            visit(slab, range.clone());
            self.rows.release(range.clone());
            stage.advance(range.len())?;
        }
        Ok(())
    }

    /// The sum of each slab times what `right` makes of it.
    fn sum(&self, columns: usize, right: impl Fn(&Mat<f64>, Range<usize>) -> Mat<f64>) -> Result<Mat<f64>> {
        let mut sum = Mat::zeros(self.rows.width(), columns);
        self.pass(512, |slab, rows| {
            let threads = host::parallelism(slab.nrows() * slab.ncols() * columns);
            matmul(&mut sum, Accum::Add, &slab, right(&slab, rows), 1.0, threads);
        })?;
        Ok(sum)
    }

    fn scatter(&self) -> Result<Mat<f64>> {
        self.sum(self.rows.width(), |slab, _| slab.transpose().to_owned())
    }

    fn unit(&self) -> f64 {
        (self.rows.count() as f64 / self.total).sqrt()
    }
}

impl Centred for Exact<'_> {
    fn scores(&mut self, basis: MatRef<'_, f64>) -> Result<Mat<f32>> {
        let mut scores = Mat::zeros(self.rows.count(), basis.ncols());
        self.pass(256, |slab, rows| {
            scores
                .get_mut(rows, ..)
                .copy_from(host::product(slab.transpose(), basis).map(|score| (score * self.unit()) as f32));
        })?;
        Ok(scores)
    }

    fn combine(&mut self, weights: MatRef<'_, f32>) -> Result<Mat<f64>> {
        self.sum(weights.ncols(), |_, rows| weights.get(rows, ..).map(|&weight| f64::from(weight) * self.unit()))
    }

    fn squares(&mut self) -> Result<Vec<f32>> {
        let mut squares = Vec::new();
        self.pass(256, |slab, _| squares.extend(slab.col_iter().map(|sample| sample.squared_norm_l2() as f32)))?;
        Ok(squares)
    }
}

impl Solver for Reference<'_> {
    fn source(&self) -> Source<'_> {
        self.source
    }

    fn reporter(&self) -> &ProgressReporter {
        self.reporter
    }

    fn check_resource_limits(&self, _: usize, whole_spectrum: bool) -> Result<()> {
        let [rows, width] = self.source.shape();
        let side = rows.min(width);
        let needed = 8 * (side * width + 4 * side * side) as u64;
        let advice = "use the cpu or gpu back end";
        if !whole_spectrum {
            return Ok(());
        }
        Error::check_limit("min(rows, columns) for the reference spectrum", side, MAX_SPECTRUM, advice)?;
        if needed > self.memory_budget {
            let job = "the reference spectrum";
            return Err(Error::OverBudget { job, needed, budget: self.memory_budget, advice: advice.into() });
        }
        Ok(())
    }

    fn project(&mut self, basis: MatRef<'_, f64>, _: AxesDemand) -> Result<Projection> {
        let samples = match &mut self.data {
            Data::Samples(samples) => samples,
            Data::Moments(moments) => return moments.project(basis),
        };
        let (mut squares, mut gram) = (vec![0.0; basis.nrows()], Mat::<f64>::zeros(basis.ncols(), basis.ncols()));
        samples.pass(256, |slab, _| {
            let projected = host::product(basis.transpose(), slab.as_ref());
            gram += host::product(projected.as_ref(), projected.transpose());
            for sample in 0..slab.ncols() {
                squares.iter_mut().zip(slab.col_as_slice(sample)).for_each(|(sum, value)| *sum += value * value);
            }
        })?;
        samples.total = squares.iter().sum();
        Ok(Projection::new(gram, squares))
    }

    fn axes(&mut self, vectors: MatRef<'_, f64>, _: Option<&LeadingAxes<'_>>) -> Result<Axes> {
        self.check_resource_limits(vectors.ncols(), true)?;
        let scatter = match &self.data {
            Data::Moments(moments) => moments.covariance_shares()?,
            Data::Samples(samples) if samples.rows.count() >= samples.rows.width() => samples.scatter()?,
            Data::Samples(samples) => {
                let mut all = Mat::new();
                samples.pass(samples.rows.count(), |slab, _| all = slab)?;
                let (values, axes) = host::eigen(host::product(all.transpose(), all.as_ref()).as_ref())?;
                let scores = host::product(all.transpose(), vectors);
                return Ok(Axes::from_gram(&values, host::product(axes.transpose(), scores.as_ref())));
            }
        };
        let (values, axes) = host::eigen(scatter.as_ref())?;
        Ok(Axes::whole(&values, host::product(axes.transpose(), vectors)))
    }

    fn products(&mut self, _: usize) -> Result<Products<'_>> {
        Ok(match &self.data {
            Data::Samples(samples) => Box::new(|vectors| {
                Ok(samples.sum(vectors.ncols(), |slab, _| host::product(slab.transpose(), vectors))? / samples.total)
            }),
            Data::Moments(moments) => {
                let covariance = moments.covariance_shares()?;
                Box::new(move |vectors| Ok(host::product(covariance.as_ref(), vectors)))
            }
        })
    }

    fn centred(&mut self) -> Option<&mut dyn Centred> {
        if let Data::Samples(samples) = &mut self.data { Some(samples) } else { None }
    }

    fn moments(&mut self) -> Result<Moments> {
        match &self.data {
            Data::Moments(moments) => Ok((*moments).clone()),
            Data::Samples(samples @ Exact { rows, transform, .. }) => Ok(Moments::from_parts(
                rows.count(),
                transform.shift.clone(),
                samples.scatter()? / transform.scale / transform.scale,
            )),
        }
    }

    fn max_exact_players(&self) -> usize {
        QUICK_BY_DEFINITION
    }

    fn exact_shapley(&self, game: &Game) -> Result<Vec<f64>> {
        by_definition(game, self.reporter)
    }

    fn exact_interactions(&self, game: &Game) -> Result<Interactions> {
        compute_interactions(game, self.reporter)
    }

    fn multiply_draws(&self, draws: &GaussianDraws, indices: Range<usize>, first_axis: usize) -> Result<Vec<Mat<f64>>> {
        let variances: Vec<f64> =
            draws.deviations[first_axis..].iter().map(|&deviation| f64::from(deviation).powi(2)).collect();
        let multiply = |index: usize| {
            let directions = draws.get_directions(index, first_axis..draws.deviations.len());
            let weighted = host::scale_rows(directions.as_ref(), &variances);
            host::product(faer::concat![[directions, weighted]].transpose(), directions.as_ref())
        };
        Ok(indices.into_par_iter().map(multiply).collect())
    }

    /// By Gram-Schmidt. Only the concepts outside each coalition are tried, and stand for all.
    fn permutation_gains(&self, game: &Game, batches: &[Orderings]) -> Result<Vec<Mat<f64>>> {
        let players = game.players();
        let walk = |order: &[u32], sizes: &Range<usize>| {
            let (mut gains, mut residuals) = (vec![0.0; players], game.coordinates.clone());
            for size in 0..sizes.end {
                let units = unit_columns(residuals.as_ref(), game.tolerance);
                for concept in order[size..].iter().map(|&concept| concept as usize).filter(|_| sizes.contains(&size)) {
                    let gain: f64 =
                        units.col_as_slice(concept).iter().zip(&game.variances).map(|(x, v)| x * x * v).sum();
                    gains[concept] += gain / (players - size) as f64;
                }
                let joining = units.subcols(order[size] as usize, 1);
                let overlaps = host::product(joining.transpose(), residuals.as_ref());
                matmul(&mut residuals, Accum::Add, joining, overlaps, -1.0, faer::Par::Seq);
            }
            gains
        };
        let gains = |Orderings { orders, sizes }: &Orderings| {
            let columns: Vec<Vec<f64>> = orders.par_chunks(players).map(|order| walk(order, sizes)).collect();
            Mat::from_fn(players, columns.len(), |concept, order| columns[order][concept])
        };
        Ok(batches.iter().map(gains).collect())
    }
}

/// Shapley values from one decomposition per coalition.
pub(super) fn by_definition(game: &Game, reporter: &ProgressReporter) -> Result<Vec<f64>> {
    let players = game.players();
    let (_, weights) = game.get_shapley_weights();
    let stage = reporter.stage("enumerating coalitions", 1 << players);
    let sum = |coalitions: Range<usize>| {
        let mut values = Col::<f64>::zeros(players);
        for coalition in coalitions.clone().filter(|&coalition| coalition > 0) {
            let inside: Vec<usize> = get_members(coalition as u64).collect();
            let vectors =
                Mat::from_fn(game.variances.len(), inside.len(), |row, at| game.coordinates[(row, inside[at])]);
            let worth = Span::new(vectors.as_ref(), game.tolerance)?.covered(&game.variances);
            for (concept, value) in values.iter_mut().enumerate() {
                let is_inside = coalition >> concept & 1 == 1;
                *value += worth * if is_inside { weights[inside.len() - 1] } else { -weights[inside.len()] };
            }
        }
        stage.advance(coalitions.len())?;
        Ok(values)
    };
    let tasks: Vec<_> = chunk_ranges(0..1 << players, 1 << (players / 2).max(8)).collect();
    let parts = tasks.into_par_iter().map(sum).collect::<Result<Vec<_>>>()?;
    Ok((0..players).map(|concept| parts.iter().map(|part| part[concept]).sum()).collect())
}
