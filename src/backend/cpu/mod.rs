//! The float32 back end for machines without a GPU.

pub(crate) mod coalitions;
mod draws;
pub(crate) mod interactions;
mod kernel;
mod layers;
mod panel;
mod permutations;
mod product;
mod samples;
mod tiles;
pub(crate) mod vector;

use std::ops::Range;

use faer::{Mat, MatMut, MatRef};

use super::{
    ComputeBackend, DeviceMatrix, Game, GaussianDraws, Interactions, MatrixView, Orderings, PanelFactors, SamplePasses,
    Update, View, ViewMut, host,
};
use crate::Result;
use crate::data::{AffineTransform, Rows};
use crate::progress::ProgressReporter;

#[derive(Clone)]
pub(crate) struct Cpu {
    pub reporter: ProgressReporter,
    pub memory_budget: u64,
}

impl Cpu {
    pub const MAX_EXACT_PLAYERS: usize = 29;
}

impl DeviceMatrix for Mat<f32> {
    fn size(&self) -> [usize; 2] {
        [self.nrows(), self.ncols()]
    }
}

impl<'a> MatrixView<&'a Mat<f32>> {
    fn get(self) -> MatRef<'a, f32> {
        let whole = if self.transposed { self.matrix.transpose() } else { self.matrix.as_ref() };
        whole.submatrix(self.start[0], self.start[1], self.size[0], self.size[1])
    }
}

impl<'a> MatrixView<&'a mut Mat<f32>> {
    fn get_mut(self) -> MatMut<'a, f32> {
        let whole = if self.transposed { self.matrix.as_mut().transpose_mut() } else { self.matrix.as_mut() };
        whole.submatrix_mut(self.start[0], self.start[1], self.size[0], self.size[1])
    }
}

fn narrow(matrix: MatRef<'_, f64>) -> Mat<f32> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |row, column| matrix[(row, column)] as f32)
}

fn widen(matrix: MatRef<'_, f32>) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |row, column| matrix[(row, column)].into())
}

impl ComputeBackend for Cpu {
    type Matrix = Mat<f32>;

    fn reporter(&self) -> &ProgressReporter {
        &self.reporter
    }

    fn is_asynchronous(&self) -> bool {
        false
    }

    fn max_elements(&self) -> usize {
        usize::MAX
    }

    fn max_exact_players(&self) -> usize {
        Self::MAX_EXACT_PLAYERS
    }

    fn allocate_uninitialized(&self, row_count: usize, column_count: usize) -> Mat<f32> {
        Mat::zeros(row_count, column_count)
    }

    fn identity(&self, row_count: usize, column_count: usize, first_row: usize) -> Mat<f32> {
        let mut matrix = Mat::zeros(row_count, column_count);
        (first_row..row_count).zip(0..column_count).for_each(|entry| matrix[entry] = 1.0);
        matrix
    }

    fn upload_f32(&self, matrix: MatRef<'_, f32>) -> Mat<f32> {
        matrix.to_owned()
    }

    fn download_stacked(&self, matrices: Vec<Mat<f32>>) -> Result<Mat<f32>> {
        Ok(host::stack_rows(matrices))
    }

    fn complete_symmetric(&self, _lower: ViewMut<'_, Self>) {}

    fn upload(&self, matrix: MatRef<'_, f64>) -> Mat<f32> {
        narrow(matrix)
    }

    fn download(&self, blocks: &[View<'_, Self>]) -> Result<Vec<Mat<f64>>> {
        Ok(blocks.iter().map(|block| widen(block.get())).collect())
    }

    fn copy(&self, target: ViewMut<'_, Self>, source: View<'_, Self>) {
        target.get_mut().copy_from(source.get());
    }

    fn multiply(&self, target: ViewMut<'_, Self>, update: Update, left: View<'_, Self>, right: View<'_, Self>) {
        product::multiply(target.get_mut(), update, left.get(), right.get());
    }

    fn update_lower(&self, target: ViewMut<'_, Self>, factor: f32, left: View<'_, Self>, right: View<'_, Self>) {
        product::update_lower(target.get_mut(), factor, left.get(), right.get());
    }

    fn multiply_symmetric(&self, target: ViewMut<'_, Self>, symmetric: View<'_, Self>, right: View<'_, Self>) {
        product::multiply_symmetric(target.get_mut(), symmetric.get(), right.get());
    }

    fn factor_panel(&self, panel: View<'_, Self>) -> PanelFactors<Mat<f32>> {
        panel::factor_panel(panel.get())
    }

    fn load<'a>(&self, rows: &'a dyn Rows, transform: AffineTransform) -> Box<dyn SamplePasses<Self> + 'a> {
        Box::new(tiles::CpuSamples { cpu: self.clone(), rows, transform })
    }

    fn exact_interactions(&self, game: &Game) -> Result<Interactions> {
        interactions::compute_interactions(game, &self.reporter)
    }

    fn multiply_draws(&self, draws: &GaussianDraws, indices: Range<usize>, first_axis: usize) -> Result<Vec<Mat<f64>>> {
        Ok(draws::multiply_draws(draws, indices, first_axis))
    }

    fn exact_shapley(&self, game: &Game) -> Result<Vec<f64>> {
        coalitions::shapley(game, &self.reporter)
    }

    fn permutation_gains(&self, game: &Game, batches: &[Orderings]) -> Result<Vec<Mat<f64>>> {
        Ok(batches.iter().map(|batch| permutations::gains(game, batch)).collect())
    }
}
