//! Samples that stay ready for several jobs.

use std::time::Instant;

use super::Engine;
use super::cost::Workload;
use super::selection::Residency;
use crate::backend::ComputeBackend;
use crate::backend::gpu::{Gpu, GpuDevice};
use crate::completeness::{self, Completeness, Float32Solver, MAX_WIDTH, Reference, Solver, Source};
use crate::data::Rows;
use crate::{
    Array, Backend, Candidates, Concepts, Device, Error, FitOptions, Fitted, Labels, Moments, Options, Report, Result,
};

/// Samples that are ready on an [`Engine`].
pub struct Dataset<'a> {
    engine: &'a Engine,
    source: Source<'a>,
    /// Each is created when a job first runs there.
    host_solver: Option<Box<dyn Solver + 'a>>,
    gpu_solver: Option<(Gpu, Float32Solver<'a, Gpu>)>,
}

impl<'a> Dataset<'a> {
    pub(super) fn new(engine: &'a Engine, source: Source<'a>) -> Result<Self> {
        let ([rows, width], input) = (source.shape(), source.name().to_owned());
        Error::check_limit(
            "the number of columns",
            width,
            MAX_WIDTH,
            &format!("{input} should hold one sample per row"),
        )?;
        if rows < 2 {
            return Err(Error::TooFewRows { input, rows });
        } else if width == 0 {
            return Err(Error::Empty { input });
        }
        // Creating a solver checks the samples.
        let mut dataset = Self { engine, source, host_solver: None, gpu_solver: None };
        if engine.selector.settings.backend == Backend::Gpu || dataset.get_residency() == Residency::Device {
            dataset.solve_on_gpu(&engine.selector.open_gpu()?.device, |_| Ok(()))?;
        } else {
            dataset.solve_on_host(|_| Ok(()))?;
        }
        Ok(dataset)
    }

    /// Measures how well `concepts` cover these samples.
    pub fn analyze(&mut self, concepts: &Concepts, options: &Options) -> Result<Report> {
        let start = Instant::now();
        options.validate()?;
        completeness::check_folds(self.source, options.folds)?;
        let (mut completeness, device) = self.measure(concepts, options)?;
        if let (Source::Rows(rows), 2..) = (self.source, options.folds) {
            let analyze =
                |fold: &dyn Rows, options: &Options| Ok(self.engine.load(fold)?.measure(concepts, options)?.0);
            // Folds pick rows one by one, which from a buffer would be a readback for each.
            let copy = rows.on_device().map(|_| Array::from_vec(rows.to_vec()?, rows.width())).transpose()?;
            completeness.folds = Some(completeness::folds(copy.as_ref().map_or(rows, |copy| copy), options, analyze)?);
        }
        let [rows, columns] = self.source.shape();
        Ok(Report {
            completeness,
            concept_names: concepts.names().into(),
            probes: None,
            candidates: None,
            rows,
            columns,
            options: options.clone(),
            device,
            seconds: start.elapsed().as_secs_f64(),
            version: env!("CARGO_PKG_VERSION"),
        })
    }

    /// Finds a direction for each labelled concept, and tests it on held-out samples.
    pub fn fit(&mut self, labels: &Labels, options: &FitOptions) -> Result<Fitted> {
        let (workload, budget) =
            (Workload::for_fit(self.source, labels.names().len(), options.method), self.engine.cpu.memory_budget);
        Ok(self.solve(&workload, |solver| crate::fitting::fit(solver, labels, options, budget))?.0)
    }

    /// Ranks a pool of further concepts by what each would add to `concepts`, and picks the best `count` together.
    pub fn rank_candidates(&mut self, concepts: &Concepts, pool: &Concepts, count: usize) -> Result<Candidates> {
        let (workload, budget) =
            (Workload::for_candidates(self.source, pool.names().len()), self.engine.cpu.memory_budget);
        Ok(self.solve(&workload, |solver| completeness::rank_candidates(solver, concepts, pool, count, budget))?.0)
    }

    pub(super) fn compute_moments(&mut self) -> Result<Moments> {
        Ok(self.solve(&Workload::for_moments(self.source), |solver| solver.moments())?.0)
    }

    fn measure(&mut self, concepts: &Concepts, options: &Options) -> Result<(Completeness, Device)> {
        completeness::check_concepts(self.source, concepts, options)?;
        let workload = Workload::for_analysis(self.source, concepts.names().len(), options);
        self.solve(&workload, |solver| completeness::analyze(solver, concepts, options))
    }

    fn get_residency(&self) -> Residency {
        match self.source {
            Source::Rows(rows) if self.engine.get_residency(rows) == Residency::Device => Residency::Device,
            Source::Rows(_) if self.gpu_solver.is_some() => Residency::Loaded,
            _ => Residency::Host,
        }
    }

    fn solve<T>(&mut self, workload: &Workload, work: impl Fn(&mut dyn Solver) -> Result<T>) -> Result<(T, Device)> {
        self.engine.run_selected(workload, self.get_residency(), |gpu| match gpu {
            Some(device) => self.solve_on_gpu(device, &work),
            None => self.solve_on_host(&work),
        })
    }

    fn solve_on_host<T>(&mut self, work: impl Fn(&mut dyn Solver) -> Result<T>) -> Result<T> {
        let cpu = &self.engine.cpu;
        let solver = match self.host_solver.take() {
            Some(solver) => solver,
            None if self.engine.selector.settings.backend == Backend::Reference => {
                Box::new(Reference::new(self.source, &cpu.reporter, cpu.memory_budget)?)
            }
            None => Box::new(Float32Solver::new(cpu, self.source, cpu.memory_budget)?) as Box<dyn Solver>,
        };
        work(&mut **self.host_solver.insert(solver))
    }

    fn solve_on_gpu<T>(&mut self, device: &GpuDevice, work: impl Fn(&mut dyn Solver) -> Result<T>) -> Result<T> {
        let create_solver = || {
            let gpu = device.create_backend(self.engine.cpu.reporter.clone());
            let solver = gpu.run_job(|| Float32Solver::new(&gpu, self.source, self.engine.cpu.memory_budget))?;
            Ok((gpu, solver))
        };
        let (gpu, mut solver) = self.gpu_solver.take().map_or_else(create_solver, Ok)?;
        let outcome = gpu.run_job(|| work(&mut solver));
        // After a failure of the device, the samples on it cannot be trusted.
        if !outcome.as_ref().is_err_and(Error::is_device_failure) {
            self.gpu_solver = Some((gpu, solver));
        }
        outcome
    }
}
