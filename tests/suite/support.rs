//! Engines and seeded data.

use std::io::Write;
use std::sync::LazyLock;

use ccgpu::{Array, Backend, Completeness, Concepts, Engine, Error, Options, Settings};
use faer::Mat;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// An engine within wgpu's default limits. `None` for `gpu` on a machine without an adapter.
pub fn engine(backend: Backend, adjust: impl Fn(&mut Settings)) -> Option<Engine> {
    let mut settings = Settings::from(backend);
    (settings.default_limits, settings.pipeline_cache) = (true, None);
    adjust(&mut settings);
    match Engine::new(settings) {
        Err(Error::NoAdapter) if std::env::var_os("CCGPU_REQUIRE_GPU").is_none() => {
            // The test harness hides what the print macros write.
            std::io::stderr().write_all(b"SKIPPED: no adapter for the gpu back end\n").unwrap();
            None
        }
        engine => Some(engine.unwrap()),
    }
}

pub const BACKENDS: [Backend; 3] = [Backend::Reference, Backend::Cpu, Backend::Gpu];

/// One engine per back end, with the reference first.
pub static ENGINES: LazyLock<Vec<Engine>> =
    LazyLock::new(|| BACKENDS.into_iter().filter_map(|backend| engine(backend, |_| ())).collect());

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

pub fn normal(rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    Mat::from_fn(rows, columns, |_, _| random.sample(StandardNormal))
}

pub fn rotation(size: usize, seed: u64) -> Mat<f64> {
    normal(size, size, seed).qr().compute_Q()
}

/// Samples and concepts, one per row.
#[derive(Clone, Debug)]
pub struct Case {
    pub samples: Mat<f64>,
    pub concepts: Mat<f64>,
}

impl Case {
    /// Deviations fall as a power of the axis, and the concepts are drawn like samples.
    pub fn new(rows: usize, width: usize, concepts: usize, decay: f64, seed: u64) -> Self {
        let latent = width.min(rows + concepts);
        let mix = normal(latent, width, seed + 1);
        let mix = Mat::from_fn(latent, width, |axis, column| mix[(axis, column)] * (axis as f64 + 1.0).powf(-decay));
        Self { samples: normal(rows, latent, seed + 2) * &mix, concepts: normal(concepts, latent, seed + 3) * &mix }
    }

    pub fn run(&self, engine: &Engine, options: &Options) -> Result<Completeness, Error> {
        let concepts = Concepts::new(&array(&self.concepts).named("concepts"))?;
        Ok(engine.analyze(&array(&self.samples).named("samples"), &concepts, options)?.completeness)
    }

    pub fn analyze(&self, engine: &Engine) -> Completeness {
        self.run(engine, &Options::default()).unwrap()
    }
}

/// The matrix in float32.
pub fn array(matrix: &Mat<f64>) -> Array<'static> {
    Array::from_vec(matrix.row_iter().flat_map(|row| row.iter().map(|&value| value as f32)).collect(), matrix.ncols())
        .unwrap()
}

#[track_caller]
pub fn assert_close(what: &str, found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "{what}[{index}] is {found}, not {expected}");
    }
}

/// Compares whatever `found` holds, at the accuracy that the docs promise.
#[track_caller]
pub fn assert_same(engine: &Engine, found: &Completeness, expected: &Completeness) {
    let check = |what: &str, part: &dyn Fn(&Completeness) -> Option<Vec<f64>>, tolerance: f64| {
        if let Some(values) = part(found) {
            assert_close(
                &format!("{what} on {}", engine.device().backend),
                &values,
                &part(expected).unwrap(),
                tolerance,
            );
        }
    };
    check("rank", &|all| Some(vec![all.rank as f64]), 0.0);
    check("kappa", &|all| Some(vec![all.kappa]), 2e-5);
    check("ceiling", &|all| Some(vec![all.ceiling?]), 2e-5);
    check("k_star", &|all| Some(all.significance?.k_star.iter().map(|&k| k as f64).collect()), 0.0);
    check("tau_star", &|all| Some(all.significance?.tau_star.into_iter().collect()), 2e-5);
    check("shapley_global", &|all| Some(all.shapley_global.clone()?.values), 2e-5);
    check(
        "shapley_significant",
        &|all| Some(all.shapley_significant.clone()?.map_or(vec![], |shapley| shapley.values)),
        1e-3,
    );
    if let Some((found, expected)) = found.curve.as_ref().zip(expected.curve.as_ref()) {
        // A threshold that falls on the boundary between two axes may round to either.
        let same: Vec<usize> = (0..101).filter(|&point| found.k[point] == expected.k[point]).collect();
        assert!(same.len() >= 99, "{:?} against {:?}", found.k, expected.k);
        check("curve", &|all| Some(same.iter().map(|&point| all.curve.as_ref().unwrap().kappa[point]).collect()), 1e-4);
    }
}

#[cfg(feature = "files")]
pub fn npy(kind: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{:117}\n", format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({shape}), }}"));
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

#[cfg(feature = "files")]
pub fn floats(shape: &str, values: &[f32]) -> Vec<u8> {
    npy("<f4", shape, &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
}
