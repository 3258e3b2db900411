//! Timings of the hot kernels at several tile sizes, from the device's timestamps.

use std::collections::BTreeMap;

use faer::Mat;
use serde::Serialize;

use super::matmul::Product;
use super::samples::Chunk;
use super::tiling::Tiling;
use super::tridiagonalize::{Tile, tridiagonalize};
use crate::Result;
use crate::backend::gpu::chunks::GpuSamples;
use crate::backend::gpu::{Gpu, GpuDevice};
use crate::backend::{ComputeBackend, DeviceMatrix, SamplePasses, Update};
use crate::data::{AffineTransform, Rows};

const RUN_COUNT: usize = 4;
const MAX_SQUARE_ORDER: usize = 4096;

/// One variant's fastest run.
#[derive(Serialize)]
pub(crate) struct KernelTiming {
    pub kernel: String,
    pub variant: String,
    /// In the kernel, and in the reduction of its slices.
    pub seconds: f64,
    pub bytes: f64,
    pub multiplications: f64,
}

struct Sweep<'a> {
    gpu: Gpu,
    samples: GpuSamples<'a>,
    offset: Vec<f32>,
    timings: Vec<KernelTiming>,
}

/// The device must be profiled. Each kernel's first variant is the one in use.
pub(crate) fn sweep_kernels(device: &GpuDevice, rows: &dyn Rows) -> Result<Vec<KernelTiming>> {
    let (gpu, width) = (device.create_backend(Default::default()), rows.width());
    let samples = GpuSamples::new(&gpu, rows, AffineTransform::estimate(rows)?);
    let mut sweep = Sweep { gpu: gpu.clone(), samples, offset: vec![0.0; width], timings: Vec::new() };
    let create_operand = |row_count, column_count| {
        gpu.upload_f32(
            Mat::from_fn(row_count, column_count, |row, column| ((7 * row + 3 * column) as f32).sin()).as_ref(),
        )
    };
    sweep.time_pass("column moments", String::new(), 0, |gpu, chunk| {
        chunk.sum_moments(gpu, gpu.allocate_uninitialized(width, 2).view_mut(), Update::Replace);
    })?;
    for column_count in [16, 24] {
        let (basis, weights) =
            (create_operand(width, column_count), create_operand(rows.count().min(1 << 18), column_count));
        for tiling in list_tilings(&gpu, column_count) {
            let run = |gpu: &Gpu, product: Product<'_>| drop(product.with_tiling(tiling).evaluate(gpu));
            sweep.time_pass(
                &format!("Z·B, {column_count} columns"),
                describe(tiling),
                column_count,
                |gpu, chunk| {
                    run(gpu, chunk.project(basis.view()));
                },
            )?;
            sweep.time_pass(
                &format!("Zᵀ·Y, {column_count} columns"),
                describe(tiling),
                column_count,
                |gpu, chunk| {
                    run(gpu, chunk.back_project(weights.view().rows(..chunk.get_sample_count())));
                },
            )?;
        }
    }
    if width <= MAX_SQUARE_ORDER {
        for tiling in list_tilings(&gpu, width) {
            sweep.time_pass("covariance", describe(tiling), width / 2, |gpu, chunk| {
                drop(chunk.scatter().with_tiling(tiling).evaluate(gpu))
            })?;
        }
        sweep.time_tridiagonalize()?;
    }
    sweep.timings.sort_by(|first, second| first.kernel.cmp(&second.kernel));
    Ok(sweep.timings)
}

fn list_tilings(gpu: &Gpu, column_count: usize) -> Vec<Tiling> {
    let workgroup_bytes = gpu.capabilities().workgroup_bytes;
    let selected = Tiling::select(column_count, workgroup_bytes);
    let mut tilings =
        vec![selected, Tiling { target_group_count: 512, ..selected }, Tiling { target_group_count: 2048, ..selected }];
    // Each is the tile's rows, the blocks per invocation, and the depth.
    let shapes: &[(usize, [usize; 2], usize)] = match column_count {
        16 => &[
            (64, [1, 1], 32),
            (128, [1, 1], 32),
            (128, [1, 2], 16),
            (128, [1, 2], 32),
            (256, [1, 2], 16),
            (256, [2, 2], 16),
        ],
        24 => &[(64, [1, 3], 32), (128, [1, 3], 8), (128, [1, 3], 32), (256, [1, 3], 16), (256, [2, 3], 16)],
        _ => &[
            (128, [2, 2], 8),
            (128, [2, 2], 32),
            (64, [2, 2], 16),
            (64, [2, 1], 16),
            (64, [2, 1], 32),
            (64, [1, 1], 32),
        ],
    };
    let get_columns = |rows: usize| if matches!(column_count, 16 | 24) { column_count } else { rows };
    tilings.extend(shapes.iter().map(|&(rows, blocks, depth)| Tiling::new([rows, get_columns(rows)], blocks, depth)));
    tilings.retain(|tiling| tiling.get_workgroup_bytes() <= workgroup_bytes);
    tilings
}

fn describe(Tiling { tile, blocks, depth, target_group_count }: Tiling) -> String {
    format!("{}×{}×{depth}, {}×{} each, {target_group_count} groups", tile[0], tile[1], 4 * blocks[0], 4 * blocks[1])
}

impl Sweep<'_> {
    /// `column_count` is the number of multiplications per value of the samples.
    fn time_pass(
        &mut self,
        kernel: &str,
        variant: String,
        column_count: usize,
        visit: impl Fn(&Gpu, Chunk<'_>),
    ) -> Result<()> {
        let (rows, gpu) = (self.samples.rows, self.gpu.clone());
        let seconds = time_kernels(&gpu, || {
            self.samples
                .for_each_chunk("timing kernels", &self.offset, 0..rows.count(), 1, |gpu, chunk, _| visit(gpu, chunk))
        })?;
        let values = rows.count() as f64 * rows.width() as f64;
        let (bytes, multiplications) = (values * rows.element().size().min(4) as f64, values * column_count as f64);
        self.timings.push(KernelTiming { kernel: kernel.into(), variant, seconds, bytes, multiplications });
        Ok(())
    }

    fn time_tridiagonalize(&mut self) -> Result<()> {
        let (gpu, order) = (&self.gpu, self.offset.len());
        let (mut scatter, carried) = (self.samples.get_scatter(&self.offset)?, gpu.identity(order, 16, 0));
        gpu.complete_symmetric(scatter.view_mut());
        let others = [(4, 128), (4, 256), (8, 128), (2, 128)]
            .map(|(row_count, workgroup_size)| Tile { row_count, workgroup_size });
        for tile in [Tile::default()].into_iter().chain(others) {
            let seconds = time_kernels(gpu, || tridiagonalize(gpu, scatter.view(), carried.view(), tile).map(drop))?;
            let (variant, volume) =
                (format!("{} rows, {} invocations", tile.row_count, tile.workgroup_size), (order as f64).powi(3));
            self.timings.push(KernelTiming {
                kernel: "tridiagonalize".into(),
                variant,
                seconds,
                bytes: volume * 8.0 / 3.0,
                multiplications: volume,
            });
        }
        Ok(())
    }
}

fn time_kernels(gpu: &Gpu, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut time_once = || {
        gpu.run_job(&mut work)?;
        Ok(BTreeMap::into_values(gpu.device().take_counters().kernel_seconds).sum())
    };
    (0..RUN_COUNT).try_fold(f64::INFINITY, |fastest, _| Ok(fastest.min(time_once()?)))
}
