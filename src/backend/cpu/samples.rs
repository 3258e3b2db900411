//! Passes over the samples, on the register tile of `kernel`.

use std::ops::Range;

use faer::{Mat, MatMut, MatRef};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::Cpu;
use super::kernel::{Prefetcher, add_product, get_lane_count, prefetch_block};
use super::tiles::{CpuSamples, ROW_GROUP, TileReader};
use super::vector::{dot, vectorized};
use crate::Result;
use crate::backend::SamplePasses;
use crate::data::{Scratch, chunk_ranges, slabs};

/// Rows per tile of the scatter, so that two panels fit the first-level cache.
const SCATTER_ROWS: usize = 160;

/// Columns of a lower triangle that are summed together. Every vector register's width divides it.
const GRAM_STRIP_WIDTH: usize = 96;

/// A basis, prepared for products with the tiles of one reader.
struct Projector {
    /// Transposed and scaled, with zero rows up to a whole number of vector registers.
    basis: Mat<f32>,
    /// The scores of a column of zeros.
    bias: Vec<f32>,
}

impl Projector {
    fn new(reader: &TileReader<'_>, basis: &Mat<f32>) -> Self {
        let mut transposed = Mat::zeros(basis.ncols().next_multiple_of(get_lane_count()), basis.nrows());
        let mut bias = vec![0.0; transposed.nrows()];
        for (column, bias) in bias[..basis.ncols()].iter_mut().enumerate() {
            let values = basis.col_as_slice(column);
            transposed.row_mut(column).iter_mut().zip(values).for_each(|(to, from)| *to = from * reader.scale);
            *bias = -values
                .iter()
                .zip(&reader.origin)
                .fold(0.0, |sum: f64, (&value, origin)| sum.algebraic_add(f64::from(value) * origin))
                as f32;
        }
        Self { basis: transposed, bias }
    }

    fn get_height(&self) -> usize {
        self.basis.nrows()
    }

    /// The scores of `samples`, a column each.
    fn project<'a>(
        &self,
        samples: MatRef<'_, f32>,
        scores: &'a mut Mat<f32>,
        prefetcher: &mut Prefetcher<'_>,
    ) -> MatRef<'a, f32> {
        (0..samples.ncols()).for_each(|column| scores.col_as_slice_mut(column).copy_from_slice(&self.bias));
        add_product(scores.subcols_mut(0, samples.ncols()), self.basis.as_ref(), samples, prefetcher);
        scores.subcols(0, samples.ncols())
    }
}

/// Adds `weights` times the samples to `sums`, and the sum of `weights` to its extra last column.
fn add_weighted(
    sums: MatMut<'_, f32>,
    weights: MatRef<'_, f32>,
    samples: MatRef<'_, f32>,
    prefetcher: &mut Prefetcher<'_>,
) {
    let (sums, weight_sums) = sums.split_at_col_mut(samples.nrows());
    add_product(sums, weights, samples.transpose(), prefetcher);
    add_product(
        weight_sums,
        weights,
        MatRef::from_repeated_ref(&1.0, weights.ncols(), 1),
        &mut Prefetcher::new(&[], 0),
    );
}

/// The first `column_count` weighted sums of the centred samples, from those of [`add_weighted`].
fn finish_weighted(reader: &TileReader<'_>, sums: &Mat<f32>, column_count: usize) -> Mat<f32> {
    let width = reader.origin.len();
    Mat::from_fn(width, column_count, |feature, column| {
        reader.scale * sums[(column, feature)] - reader.origin[feature] as f32 * sums[(column, width)]
    })
}

impl SamplePasses<Cpu> for CpuSamples<'_> {
    fn project(&mut self, offset: &[f32], basis: &Mat<f32>, column_sums: Option<&mut Mat<f32>>) -> Result<Mat<f32>> {
        let ((width, rank), tile_rows, reader) =
            (basis.shape(), self.get_tile_rows(1, basis.ncols()), self.create_reader(offset, false));
        let (projector, has_sums) = (Projector::new(&reader, basis), column_sums.is_some());
        let (height, shapes) = (projector.get_height(), [(width, 2), (projector.get_height(), rank)]);
        let create_state = || (reader.create_buffer(tile_rows), Mat::zeros(height, tile_rows));
        let [sums, mut gram] =
            self.sum_tiles("projecting", tile_rows, shapes, create_state, |tile, (buffer, scores), [sums, gram]| {
                let (samples, prefetcher) =
                    (reader.read(&tile, buffer), &mut Prefetcher::new(tile.upcoming, height * width * tile.rows));
                if has_sums {
                    reader.add_moments(samples, sums);
                }
                let scores = projector.project(samples, scores, prefetcher);
                for columns in chunk_ranges(0..rank, GRAM_STRIP_WIDTH) {
                    let (lower, strip) = (scores.get(columns.start.., ..), scores.get(columns.clone(), ..).transpose());
                    add_product(gram.get_mut(columns.start.., columns), lower, strip, prefetcher);
                }
            })?;
        column_sums.into_iter().for_each(|target| target.copy_from(&sums));
        gram.truncate(rank, rank);
        Ok(gram)
    }

    fn multiply_scatter(
        &mut self,
        offset: &[f32],
        block: &Mat<f32>,
        column_sums: Option<&mut Mat<f32>>,
    ) -> Result<Mat<f32>> {
        let (width, tile_rows, reader) =
            (block.nrows(), self.get_tile_rows(2, block.ncols()), self.create_reader(offset, true));
        let (projector, has_sums) = (Projector::new(&reader, block), column_sums.is_some());
        let (height, shapes) = (projector.get_height(), [(width, 2), (projector.get_height(), width + 1)]);
        let create_state = || (reader.create_buffer(tile_rows), Mat::zeros(height, tile_rows));
        let [sums, image] = self.sum_tiles(
            "finding axes",
            tile_rows,
            shapes,
            create_state,
            |tile, (buffer, scores), [sums, image]| {
                let (samples, prefetcher) =
                    (reader.read(&tile, buffer), &mut Prefetcher::new(tile.upcoming, 2 * height * width * tile.rows));
                let scores = projector.project(samples, scores, prefetcher);
                if has_sums {
                    reader.add_moments(samples, sums);
                }
                add_weighted(image.as_mut(), scores, samples, prefetcher);
            },
        )?;
        column_sums.into_iter().for_each(|target| target.copy_from(&sums));
        Ok(finish_weighted(&reader, &image, block.ncols()))
    }

    fn get_scores(&mut self, offset: &[f32], basis: &Mat<f32>) -> Result<Vec<Mat<f32>>> {
        let ((width, rank), tile_rows, reader) =
            (basis.shape(), self.get_tile_rows(1, basis.ncols()), self.create_reader(offset, false));
        let (projector, all_scores) = (Projector::new(&reader, basis), Mutex::new(Mat::zeros(self.rows.count(), rank)));
        let create_state = || (reader.create_buffer(tile_rows), Mat::zeros(projector.get_height(), tile_rows));
        self.sum_tiles("scoring samples", tile_rows, [], create_state, |tile, (buffer, scores), []| {
            let prefetcher = &mut Prefetcher::new(tile.upcoming, projector.get_height() * width * tile.rows);
            let scores = projector.project(reader.read(&tile, buffer), scores, prefetcher);
            all_scores.lock().subrows_mut(tile.first, tile.rows).copy_from(scores.subrows(0, rank).transpose());
        })?;
        Ok(vec![all_scores.into_inner()])
    }

    fn back_project(&mut self, offset: &[f32], weights: MatRef<'_, f32>) -> Result<Mat<f32>> {
        // The weights need not sum to zero, so a correction for the mean could cancel most of the result.
        let (width, tile_rows, reader) =
            (self.rows.width(), self.get_tile_rows(2, weights.ncols()), self.create_copying_reader(offset));
        let height = weights.ncols().next_multiple_of(get_lane_count());
        let create_state = || (reader.create_buffer(tile_rows), Mat::zeros(height, tile_rows));
        let [sums] = self.sum_tiles(
            "weighting samples",
            tile_rows,
            [(height, width + 1)],
            create_state,
            |tile, (buffer, transposed), [sums]| {
                transposed
                    .get_mut(..weights.ncols(), ..tile.rows)
                    .copy_from(weights.subrows(tile.first, tile.rows).transpose());
                let prefetcher = &mut Prefetcher::new(tile.upcoming, height * width * tile.rows);
                add_weighted(sums.as_mut(), transposed.subcols(0, tile.rows), reader.read(&tile, buffer), prefetcher);
            },
        )?;
        Ok(finish_weighted(&reader, &sums, weights.ncols()))
    }

    fn get_scatter(&mut self, offset: &[f32]) -> Result<Mat<f32>> {
        let (width, height) = (self.rows.width(), ROW_GROUP.max(3 * get_lane_count()));
        let (panel_count, padded) = (width.div_ceil(height), width.next_multiple_of(height));
        // The tile is cut into panels of `height` features, each contiguous, which serve as both operands.
        let create_state = || (vec![0.0; padded], Mat::<f32>::zeros(height * SCATTER_ROWS, panel_count));
        let stage = "summing the covariance";
        let [mut scatter] =
            self.sum_tiles(stage, SCATTER_ROWS, [(padded, padded)], create_state, |tile, (row, packed), [scatter]| {
                vectorized!(|_| for index in 0..tile.rows {
                    self.transform.centre(tile.values.slice(index * width..(index + 1) * width), offset, row);
                    for (panel, features) in row.chunks_exact(height).enumerate() {
                        packed.col_as_slice_mut(panel)[index * height..][..height].copy_from_slice(features);
                    }
                });
                let prefetcher = &mut Prefetcher::new(tile.upcoming, padded * (padded + height) / 2 * tile.rows);
                let get_panel = |index| {
                    MatRef::from_column_major_slice(
                        &packed.col_as_slice(index)[..height * tile.rows],
                        height,
                        tile.rows,
                    )
                };
                for (row, column) in
                    (0..panel_count).flat_map(|column| (column..panel_count).map(move |row| (row, column)))
                {
                    let block = scatter.submatrix_mut(row * height, column * height, height, height);
                    prefetch_block(block.as_ref());
                    add_product(block, get_panel(row), get_panel(column).transpose(), prefetcher);
                }
            })?;
        scatter.truncate(width, width);
        Ok(scatter)
    }

    fn gather(&mut self, offset: &[f32], rows: Range<usize>) -> Result<Mat<f32>> {
        let (width, source, transform) = (self.rows.width(), self.rows, &self.transform);
        let mut columns = Mat::zeros(width.next_multiple_of(32) + 16, rows.len());
        let centre = |scratch: &mut Scratch, (row, column): (usize, faer::ColMut<'_, f32>)| {
            let (values, column) =
                (source.read(row..row + 1, scratch)?, column.try_as_col_major_mut().expect("columns are contiguous"));
            vectorized!(|_| transform.centre(values, offset, column.as_slice_mut()));
            Ok(())
        };
        rows.clone().into_par_iter().zip(columns.par_col_iter_mut()).try_for_each_init(Scratch::default, centre)?;
        columns.truncate(width, rows.len());
        self.rows.release(rows);
        Ok(columns)
    }

    fn get_squared_norms(&mut self, offset: &[f32]) -> Result<Vec<Mat<f32>>> {
        let (source, width, transform) = (self.rows, self.rows.width(), &self.transform);
        let stage = self.cpu.reporter.stage("looking for outliers", source.count());
        let measure = |(scratch, centred): &mut (Scratch, Vec<f32>), rows: Range<usize>| {
            let (values, mut norms) = (source.read(rows.clone(), scratch)?, Mat::zeros(rows.len(), 1));
            vectorized!(|simd| for row in 0..rows.len() {
                transform.centre(values.slice(row * width..(row + 1) * width), offset, centred);
                norms[(row, 0)] = dot(simd, centred, centred);
            });
            source.release(rows.clone());
            stage.advance(rows.len()).map(|()| norms)
        };
        let (slabs, create_state): (Vec<_>, _) = (slabs(source).collect(), || (Scratch::default(), vec![0.0; width]));
        slabs.into_par_iter().map_init(create_state, measure).collect()
    }
}
