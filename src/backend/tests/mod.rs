//! Every operation of [`ComputeBackend`] against float64, on both back ends and on awkward sizes.

mod games;

use std::io::Write;
use std::sync::LazyLock;

use faer::Mat;
use half::{bf16, f16};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::cpu::Cpu;
use super::gpu::{Context, GpuDevice, GpuOptions, adapter};
use super::*;
use crate::{Array, Error};

/// Small, so that samples are cut into chunks and most of those are streamed.
const BUDGET: u64 = 1 << 20;

pub(crate) fn open_gpu(default_limits: bool) -> Option<GpuDevice> {
    let Ok(adapter) = pollster::block_on(adapter::select_adapter(None)) else {
        assert!(std::env::var_os("CCGPU_REQUIRE_GPU").is_none(), "no GPU adapter was found");
        // The test harness hides what the print macros write.
        std::io::stderr().write_all(b"SKIPPED: no adapter for the GPU kernel tests\n").unwrap();
        return None;
    };
    let options = GpuOptions { default_limits, ..Default::default() };
    Some(GpuDevice::new(pollster::block_on(Context::open(&adapter, &options)).unwrap(), BUDGET))
}

/// The core WGSL path, and then the one with every optional capability that the adapter offers.
pub(crate) static GPUS: LazyLock<Vec<GpuDevice>> =
    LazyLock::new(|| [true, false].into_iter().filter_map(open_gpu).collect());

pub(crate) fn cpu() -> Cpu {
    Cpu { reporter: Default::default(), memory_budget: 1 << 30 }
}

macro_rules! on_both_backends {
    ($($check:ident),*) => {
        mod on_cpu {
            $(#[test] fn $check() { super::$check(&crate::backend::tests::cpu()) })*
        }
        mod on_gpu {
            $(#[test] fn $check() { crate::backend::tests::GPUS.iter().for_each(|device| super::$check(&device.create_backend(Default::default()))) })*
        }
    };
}
pub(crate) use on_both_backends;

on_both_backends!(products, symmetric_products, passes, sums_of_repeated_terms_stay_accurate, gaussian_draws);

/// Uniform values that float32 holds exactly.
pub(crate) fn random(rows: usize, columns: usize) -> Mat<f64> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64((rows * 100_003 + columns) as u64);
    Mat::from_fn(rows, columns, |_, _| random.random_range(-1.0..1.0_f32).into())
}

pub(crate) fn read<B: ComputeBackend>(backend: &B, matrix: &B::Matrix) -> Mat<f64> {
    backend.download(&[matrix.view()]).unwrap().remove(0)
}

fn read_symmetric<B: ComputeBackend>(backend: &B, matrix: &B::Matrix) -> Mat<f64> {
    let mut matrix = read(backend, matrix);
    host::mirror_lower(&mut matrix);
    matrix
}

#[track_caller]
pub(crate) fn assert_close(found: &Mat<f64>, expected: &Mat<f64>, tolerance: f64) {
    let error = (found - expected).norm_max() / expected.norm_max().max(1.0);
    assert!(found.is_all_finite() && error <= tolerance, "off by {error:e} at {:?}", found.shape());
}

pub(crate) fn column(values: &[f64]) -> Mat<f64> {
    Mat::from_fn(values.len(), 1, |row, _| values[row])
}

fn products<B: ComputeBackend>(backend: &B) {
    for (rows, depth, columns) in [
        (1, 1, 1),
        (127, 17, 15),
        (128, 16, 33),
        (129, 257, 65),
        (3, 9001, 5),
        (7, 31, 300),
        (260, 2100, 131),
        (64, 40, 24),
    ] {
        let (left, right, start) = (random(rows + 2, depth), random(depth, columns), random(rows + 1, columns + 3));
        let product = left.subrows(2, rows) * &right;
        for (transposed, update) in [(false, Update::Replace), (true, Update::Add(-0.5))] {
            let stored = [&left, &right]
                .map(|matrix| backend.upload(if transposed { matrix.transpose() } else { matrix.as_ref() }));
            let [left, right] =
                [0, 1].map(|side| if transposed { stored[side].view().transpose() } else { stored[side].view() });
            let mut target = backend.upload(start.as_ref());
            backend.multiply(target.view_mut().rows(1..).columns(3..), update, left.rows(2..), right);
            let mut expected = start.clone();
            expected.get_mut(1.., 3..).copy_from(if transposed {
                start.get(1.., 3..) - &product * 0.5
            } else {
                product.clone()
            });
            assert_close(&read(backend, &target), &expected, 2e-6);
        }
    }
}

fn symmetric_products<B: ComputeBackend>(backend: &B) {
    for (size, depth) in [(1, 1), (63, 5), (129, 700), (401, 64)] {
        let factor = random(size, depth);
        let (stored, mut lower) = (backend.upload(factor.as_ref()), backend.zeros(size, size));
        backend.update_lower(lower.view_mut(), -1.0, stored.view(), stored.view().transpose());
        let expected = -(&factor * factor.transpose());
        assert_close(&read_symmetric(backend, &lower), &expected, 2e-6);

        backend.complete_symmetric(lower.view_mut());
        let mut image = backend.allocate_uninitialized(size, depth);
        backend.multiply_symmetric(image.view_mut(), lower.view(), stored.view());
        assert_close(&read(backend, &image), &(expected * factor), 2e-6);
    }
}

fn passes<B: ComputeBackend>(backend: &B) {
    for (count, width, rank, exponent) in
        [(2, 1, 1, -22), (131, 37, 5, -22), (3001, 129, 17, -22), (9, 4500, 70, -22), (700, 45, 17, -4)]
    {
        // Exact in every type. Multiples of 2^-22 under 2^-14 are subnormal in f16, and the CPU multiplies the others in place.
        let samples = random(width, count).map(|value| (value * 100.0 + 120.0).round() * 2.0_f64.powi(exponent));
        let values = || samples.col_iter().flat_map(|sample| sample.iter().copied());
        let arrays = [
            Array::from_vec(values().map(f16::from_f64).collect(), width),
            Array::from_vec(values().map(bf16::from_f64).collect(), width),
            Array::from_vec(values().map(|value| value as f32).collect(), width),
            Array::from_vec(values().collect(), width),
        ];
        for array in arrays.map(Result::unwrap) {
            let (transform, offset, basis) =
                (AffineTransform::estimate(&array).unwrap(), vec![0.25; width], random(width, rank));
            let origin = transform.origin(array.element(), &vec![0.25; width]);
            let centred =
                Mat::from_fn(width, count, |row, sample| (samples[(row, sample)] - origin[row]) * transform.scale);
            let projected = centred.transpose() * &basis;
            let mut loaded = backend.load(&array, transform);

            let (uploaded, mut sums) =
                (backend.upload(basis.as_ref()), [(); 2].map(|()| backend.allocate_uninitialized(width, 2)));
            let gram = loaded.project(&offset, &uploaded, Some(&mut sums[0])).unwrap();
            assert_close(&read_symmetric(backend, &gram), &(projected.transpose() * &projected), 2e-6);
            let image = loaded.multiply_scatter(&offset, &uploaded, Some(&mut sums[1])).unwrap();
            assert_close(&read(backend, &image), &(&centred * &projected), 2e-6);
            for sums in sums.map(|sums| read(backend, &sums)) {
                assert_close(&column(sums.col_as_slice(0)), &(&centred * Mat::<f64>::ones(count, 1)), 2e-6);
                assert_close(
                    &column(sums.col_as_slice(1)),
                    &Mat::from_fn(width, 1, |row, _| centred.row(row).squared_norm_l2()),
                    2e-6,
                );
            }
            assert_close(
                &read(backend, &loaded.gather(&offset, 1..count).unwrap()),
                &centred.get(.., 1..).to_owned(),
                2e-7,
            );
            let scores = backend.download_stacked(loaded.get_scores(&offset, &uploaded).unwrap()).unwrap();
            assert_close(&scores.map(|&score| f64::from(score)), &projected, 2e-6);
            assert_close(
                &read(backend, &loaded.back_project(&offset, scores.as_ref()).unwrap()),
                &(&centred * &projected),
                2e-6,
            );
            let norms = backend.download_stacked(loaded.get_squared_norms(&offset).unwrap()).unwrap();
            assert_close(
                &norms.map(|&norm| f64::from(norm)),
                &Mat::from_fn(count, 1, |row, _| centred.col(row).squared_norm_l2()),
                2e-6,
            );
            if width < 1000 {
                assert_close(
                    &read_symmetric(backend, &loaded.get_scatter(&offset).unwrap()),
                    &(&centred * centred.transpose()),
                    2e-6,
                );
            }
        }
    }
}

/// Equal terms round the same way at every addition, so their errors do not cancel.
fn sums_of_repeated_terms_stay_accurate<B: ComputeBackend>(backend: &B) {
    let (count, width) = (20_000, 9);
    let samples = Mat::from_fn(width, count, |feature, sample| f64::from(sample % (10 + 30 * feature) == 1));
    let array = Array::from_vec(
        samples.col_iter().flat_map(|sample| sample.iter().map(|&value| value as f32)).collect(),
        width,
    )
    .unwrap();
    let (transform, offset) = (AffineTransform::survey(&array).unwrap(), vec![0.0; width]);
    let origin = transform.origin(array.element(), &vec![0.0; width]);
    let centred = Mat::from_fn(width, count, |row, sample| (samples[(row, sample)] - origin[row]) * transform.scale);
    let scatter = backend.load(&array, transform).get_scatter(&offset).unwrap();
    assert_close(&read_symmetric(backend, &scatter), &(&centred * centred.transpose()), 5e-6);
}

fn gaussian_draws<B: ComputeBackend>(backend: &B) {
    for (axis_count, rank, first_axis) in [(2, 1, 1), (70, 5, 18), (2300, 19, 46)] {
        let variances: Vec<f64> = (0..axis_count).map(|axis| 1.0 / (axis + 1) as f64).collect();
        let draws = GaussianDraws::new(&variances, rank, 7, 0);
        for (index, grams) in (2..).zip(backend.multiply_draws(&draws, 2..7, first_axis).unwrap()) {
            let directions = draws.get_directions(index, first_axis..axis_count);
            let weighted = host::scale_rows(directions.as_ref(), &variances[first_axis..]);
            assert_close(&grams, &(faer::concat![[directions, weighted]].transpose() * &directions), 2e-6);
        }
    }
}

#[test]
fn draws_are_standard_normal_and_uncorrelated() {
    let draws = GaussianDraws::new(&[1.0; 20_000], 4, 3, 1);
    let [first, second, third] = [0, 1, 2].map(|index| draws.get_directions(index, 0..20_000));
    let all = faer::concat![[first, second, third]];
    assert_close(&(all.transpose() * &all / 20_000.0), &Mat::identity(12, 12), 0.04);
    assert_close(&(all.get(1.., ..).transpose() * all.get(..19_999, ..) / 20_000.0), &Mat::zeros(12, 12), 0.04);
    assert!((all.map(|value| value.powi(4)).sum() / 240_000.0 - 3.0).abs() < 0.2);
}

#[test]
fn an_oversized_matrix_fails_its_job_and_no_other() {
    let Some(device) = GPUS.first() else { return };
    let [gpu, other] = [(); 2].map(|()| device.create_backend(Default::default()));
    let copy = other.duplicate(other.upload(random(3, 2).as_ref()).view());
    let outcome = gpu.run_job(|| {
        let mut huge = gpu.zeros(1 << 13, 1 << 13);
        gpu.copy(huge.view_mut().square(0..2), gpu.zeros(2, 2).view());
        gpu.download(&[huge.view().square(0..2)])
    });
    assert!(matches!(outcome, Err(Error::Limit { asked: 67_108_864, .. })));
    assert_eq!(read(&other, &copy), random(3, 2));
    assert_eq!(read(&gpu, &gpu.upload(random(3, 2).as_ref())), random(3, 2));
}

#[test]
fn a_lost_device_is_an_error() {
    let Some(device) = open_gpu(true) else { return };
    let gpu = device.create_backend(Default::default());
    let matrix = gpu.upload(random(4, 4).as_ref());
    device.destroy();
    for _ in 0..2 {
        let outcome = gpu.run_job(|| gpu.download(&[matrix.view().transpose()]));
        assert!(matches!(outcome, Err(Error::DeviceLost(_))), "{outcome:?}");
    }
}

#[test]
fn large_temporaries_share_one_buffer() {
    let Some(device) = open_gpu(true) else { return };
    let gpu = device.create_backend(Default::default());
    (0..10).for_each(|_| drop(gpu.zeros(1 << 24, 1)));
    assert_eq!(device.take_counters().buffers, 1);
}
