//! The choice of back end under `auto`.

use ccgpu::{Analysis, Backend, Concepts, Engine, Options, Settings, ShapleyMethod};

use crate::support::*;

#[test]
fn a_small_job_opens_no_gpu_and_says_why() {
    let (engine, case) = (Engine::new(Backend::Auto).unwrap(), Case::new(500, 60, 8, 0.6, 0));
    let concepts = Concepts::new(&array(&case.concepts)).unwrap();
    let device = engine.analyze(&array(&case.samples), &concepts, &Options::default()).unwrap().device;
    assert!(device.backend == Backend::Cpu && !device.no_hardware_gpu && engine.take_counters().is_none());
    assert!(device.to_string().contains("to open a GPU"), "{device}");
}

#[test]
fn a_large_job_looks_for_a_hardware_gpu() {
    let (mut engine, case) = (engine(Backend::Auto, |_| ()).unwrap(), Case::new(100, 50, 36, 0.6, 1));
    engine.on_progress(|_| std::ops::ControlFlow::Break(()));
    let mut options = Options::only(&[Analysis::ShapleyGlobal]);
    options.shapley = ShapleyMethod::Exact;
    assert!(matches!(case.run(&engine, &options), Err(ccgpu::Error::Cancelled)));
    let has_hardware = ccgpu::Adapter::list().iter().any(|adapter| !adapter.is_software());
    assert_eq!(engine.device().backend == Backend::Gpu, has_hardware);
}

#[test]
fn pipelines_are_kept_in_the_users_cache_directory_by_default() {
    assert!(Settings::default().pipeline_cache.is_none_or(|directory| directory.ends_with("pipelines")));
    #[cfg(feature = "cli")]
    for (value, expected) in
        [("false", None), ("true", Settings::default().pipeline_cache), ("\"here\"", Some("here".into()))]
    {
        assert_eq!(toml::from_str::<Settings>(&format!("pipeline_cache = {value}")).unwrap().pipeline_cache, expected);
    }
}
