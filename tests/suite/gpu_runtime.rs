//! What a job asks of the device, and what is reused between jobs.

use ccgpu::{Analysis, Array, Backend, Concepts, Options, Settings};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::support::*;

/// Independent columns whose deviations fall as a power of their index.
fn create_embeddings(row_count: usize, width: usize, seed: u64) -> Array<'static> {
    let (mut random, deviations) =
        (Xoshiro256PlusPlus::seed_from_u64(seed), (0..width).map(|axis| (axis as f32 + 2.0).powf(-0.6)));
    let deviations: Vec<f32> = deviations.collect();
    let values =
        deviations.iter().cycle().take(row_count * width).map(|deviation| deviation * (random.random::<f32>() - 0.4));
    Array::from_vec(values.collect(), width).unwrap()
}

#[test]
fn jobs_at_the_papers_size_take_few_dispatches_and_readbacks() {
    let Some(engine) = engine(Backend::Gpu, |_| ()) else { return };
    let (samples, concepts) =
        (create_embeddings(5000, 3096, 0), Concepts::new(&create_embeddings(16, 3096, 1)).unwrap());
    for (analysis, max_dispatches, max_readbacks) in
        [(Analysis::Kappa, 12, 1), (Analysis::ShapleyGlobal, 24, 2), (Analysis::TauStar, 200, 3)]
    {
        let options = Options::only(&[analysis]);
        let [found, expected] =
            [&engine, &ENGINES[1]].map(|engine| engine.analyze(&samples, &concepts, &options).unwrap());
        assert_same(&engine, &found.completeness, &expected.completeness);
        let counters = engine.take_counters().unwrap();
        assert!(
            counters.dispatches <= max_dispatches && counters.readbacks <= max_readbacks,
            "{analysis}: {counters:?}"
        );
    }
}

#[test]
fn a_warm_repeat_creates_no_buffer() {
    let (case, options) = (Case::new(700, 150, 6, 0.6, 1), Options::default());
    let (samples, concepts) = (array(&case.samples), Concepts::new(&array(&case.concepts)).unwrap());
    for default_limits in [true, false] {
        let Some(engine) = engine(Backend::Gpu, |settings| settings.default_limits = default_limits) else { return };
        let counters = [(); 3].map(|()| {
            engine.analyze(&samples, &concepts, &options).unwrap();
            engine.take_counters().unwrap()
        });
        assert!(counters[1].buffers == 0 && counters[2].buffers == 0 && counters[2].bind_groups == 0, "{counters:?}");

        let mut dataset = engine.load(&samples).unwrap();
        for _ in 0..2 {
            assert_same(
                &engine,
                &dataset.analyze(&concepts, &options).unwrap().completeness,
                &case.analyze(&ENGINES[0]),
            );
            assert_eq!(engine.take_counters().unwrap().buffers, 0);
        }
    }
}

#[test]
fn a_damaged_pipeline_cache_is_replaced() {
    let (directory, case) = (tempfile::tempdir().unwrap(), Case::new(50, 8, 2, 0.6, 2));
    let list_files =
        || std::fs::read_dir(directory.path()).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    for _ in 0..2 {
        let set_cache = |settings: &mut Settings| settings.pipeline_cache = Some(directory.path().into());
        let Some(engine) = engine(Backend::Gpu, set_cache) else { return };
        assert_same(&engine, &case.analyze(&engine), &case.analyze(&ENGINES[0]));
        // Only Vulkan drivers export their pipelines.
        assert_eq!(list_files().len(), usize::from(engine.device().adapter.as_ref().unwrap().api == "vulkan"));
        for path in list_files() {
            assert_ne!(std::fs::read(&path).unwrap(), b"damaged");
            std::fs::write(path, "damaged").unwrap();
        }
    }
}
