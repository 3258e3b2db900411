//! The engine on a caller's device, buffers and encoders.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use ccgpu::explainer::{Examples, Outputs, TrainOptions};
use ccgpu::wgpu::{self, BufferUsages as Usage};
use ccgpu::{Analysis, Array, Backend, Element, Engine, Error, LiveOptions, Moments, Options, Settings, ShapleyMethod};
use faer::Mat;

use crate::app::{App, create_case, request_device};
use crate::support::{Case, ENGINES, array, assert_close, assert_same};

#[test]
fn a_buffer_gives_the_answers_of_an_array_without_coming_to_the_host() {
    let Some(app) = App::new() else { return };
    for (element, rows, width) in [(Element::F32, 9001, 61), (Element::F16, 9001, 61), (Element::F16, 40, 301)] {
        let ((case, concepts), mut options) = (create_case(rows, width, 1), Options::default());
        let samples = app.engine.buffer_rows(app.create_matrix(&case.samples, element)).unwrap();
        app.engine.take_counters();
        app.engine
            .analyze(&samples, &concepts, &Options::only(&[Analysis::ShapleyGlobal, Analysis::Outliers]))
            .unwrap();
        let counters = app.engine.take_counters().unwrap();
        assert!(rows < 9000 || counters.bytes_downloaded + counters.bytes_uploaded < 60_000, "{counters:?}");

        assert_same(
            &app.engine,
            &app.engine.analyze(&samples, &concepts, &options).unwrap().completeness,
            &case.analyze(&ENGINES[0]),
        );
        (options.only, options.shapley, options.folds) = (vec![Analysis::ShapleyGlobal], ShapleyMethod::Sampled, 2);
        let [found, expected] = [&app.engine, &ENGINES[1]]
            .map(|engine| engine.analyze(&samples, &concepts, &options).unwrap().completeness);
        assert_close("folds", &[found.folds.unwrap().kappa.mean], &[expected.folds.unwrap().kappa.mean], 2e-5);
        assert_close("sampled", &found.shapley_global.unwrap().values, &expected.shapley_global.unwrap().values, 1e-4);
    }
}

#[test]
fn an_explainer_reads_a_buffer_in_place_and_names_its_faults() {
    let Some(app) = App::new() else { return };
    let (Case { mut samples, .. }, _) = create_case(2500, 150, 4);
    samples.col_mut(9).fill(3.0);
    let embeddings = array(&samples);
    let sides: Vec<_> =
        samples.col(0).iter().map(|&value| if value > samples[(0, 0)] { "up" } else { "down" }).collect();
    let (outputs, scores) = (Outputs::actions("sides", &sides).unwrap(), array(&samples.subcols(0, 2).to_owned()));
    let examples = Examples { embeddings: &embeddings, outputs: &outputs, scores: Some(&scores) };
    let explainer = ENGINES[1].train(examples, &["a", "b"], None, &TrainOptions::default()).unwrap().explainer;
    let expected = ENGINES[1].read(&explainer, &embeddings).unwrap().outputs();
    let read = |samples: &Mat<f64>, element| {
        app.engine.read(&explainer, &app.engine.buffer_rows(app.create_matrix(samples, element)).unwrap())
    };
    for element in [Element::F32, Element::F16] {
        app.engine.take_counters();
        assert_close("logits", &read(&samples, element).unwrap().outputs(), &expected, 1e-4);
        // Six probabilities for each state, and a word for each batch.
        let counters = app.engine.take_counters().unwrap();
        assert!(counters.bytes_downloaded < 4 * 6 * 2500 + 100, "{counters:?}");
    }
    for (column, value) in [(7, f64::NAN), (9, f64::INFINITY), (8, -1e25)] {
        let mut damaged = samples.clone();
        damaged[(2300, column)] = value;
        let message = read(&damaged, Element::F32).unwrap_err().to_string();
        assert!(message.contains(&format!("row 2300, column {column}")), "{message}");
    }
}

#[test]
fn a_forgotten_frame_leaves_no_rounding_behind() {
    let Some(app) = App::new() else { return };
    let (case, concepts) = create_case(300, 20, 3);
    let mut live = app.engine.live(&concepts, LiveOptions { decay: 0.0, ..Default::default() }).unwrap();
    for scale in [1e4, 1.0] {
        let samples = app.create_matrix(&(&case.samples * scale), Element::F32);
        app.submit_frame(|encoder| live.update(encoder, &samples)).unwrap();
    }
    // Awaited, with nothing else to poll the device.
    let snapshot = pollster::block_on(app.submit_frame(|encoder| live.read(encoder)).unwrap()).unwrap();
    assert_close("kappa", &[snapshot.kappa], &[case.analyze(&ENGINES[0]).kappa], 2e-5);
}

#[test]
fn frames_add_up_to_the_analysis_of_all_their_samples() {
    let Some(app) = App::new() else { return };
    let (mut case, concepts) = create_case(7000, 45, 2);
    // A large offset, and a drift between the frames.
    case.samples = Mat::from_fn(7000, 45, |row, column| {
        f64::from((case.samples[(row, column)] + 500.0 + (row / 3000) as f64) as f32)
    });
    let mut live = app.engine.live(&concepts, LiveOptions { moments: true, ..Default::default() }).unwrap();
    let batches =
        [0..1, 1..300, 300..7000].map(|rows| app.create_matrix(&case.samples.get(rows, ..).to_owned(), Element::F32));
    app.submit_frame(|encoder| batches.iter().for_each(|batch| live.update(encoder, batch).unwrap()));

    let (snapshot, expected) = (app.read_snapshot(&live).unwrap(), case.analyze(&ENGINES[0]));
    assert_close("kappa and weight", &[snapshot.kappa, snapshot.weight], &[expected.kappa, 7000.0], 2e-5);
    assert_close(
        "importances",
        &snapshot.importances().unwrap(),
        &expected.shapley_global.as_ref().unwrap().values,
        2e-5,
    );
    let (moments, mut exact) =
        (app.submit_frame(|encoder| live.read_moments(encoder)).unwrap().wait().unwrap(), Moments::new());
    ENGINES[0].update(&mut exact, &array(&case.samples)).unwrap();
    assert_close("the mean", moments.mean(), exact.mean(), 1e-5);
    assert_same(
        &app.engine,
        &ENGINES[1].load_moments(&moments).unwrap().analyze(&concepts, &Options::default()).unwrap().completeness,
        &expected,
    );

    let scores = app.create_matrix(&Mat::zeros(6700, 5), Element::F32);
    app.submit_frame(|encoder| live.score(encoder, &batches[2], &scores)).unwrap();
    let score =
        |row: usize, vector: &[f64]| (0..45).map(|at| (case.samples[(row, at)] - exact.mean()[at]) * vector[at]).sum();
    let expected: Vec<f64> =
        (300..7000).flat_map(|row| concepts.vectors().map(move |vector| score(row, vector))).collect();
    assert_close("scores", &ccgpu::Rows::to_vec(&app.engine.buffer_rows(scores).unwrap()).unwrap(), &expected, 1e-4);
}

#[test]
fn decay_and_reset_forget_and_frames_create_nothing() {
    let Some(app) = App::new() else { return };
    let ((first, concepts), (second, _)) = (create_case(200, 20, 3), create_case(100, 20, 8));
    let [old, new] = [&first, &second].map(|case| app.create_matrix(&case.samples, Element::F16));
    let mut live = app.engine.live(&concepts, LiveOptions { decay: 0.5, ..Default::default() }).unwrap();
    // At half weight, the old samples count as if the new ones came twice.
    let both = Case {
        samples: faer::concat![[first.samples], [second.samples], [second.samples]],
        concepts: first.concepts.clone(),
    };
    for round in 0..3 {
        app.engine.take_counters();
        let mut readback = app.submit_frame(|encoder| {
            live.reset(encoder);
            live.update(encoder, &old).and_then(|()| live.update(encoder, &new)).unwrap();
            let mut readback = live.read(encoder).unwrap();
            assert!(readback.try_take().is_none());
            readback
        });
        let snapshot = std::iter::repeat_with(|| readback.try_take()).flatten().next().unwrap().unwrap();
        assert_close(
            "kappa and weight",
            &[snapshot.kappa, snapshot.weight],
            &[both.analyze(&ENGINES[0]).kappa, 200.0],
            2e-5,
        );
        let counters = app.engine.take_counters().unwrap();
        assert!(
            counters.submissions == 0 && counters.readbacks == 0 && (round == 0 || counters.buffers == 0),
            "{counters:?}"
        );
    }
    app.submit_frame(|encoder| live.update(encoder, &app.create_matrix(&Mat::full(3, 20, f64::NAN), Element::F32)))
        .unwrap();
    assert!(app.read_snapshot(&live).unwrap_err().to_string().contains("not finite"));
}

#[test]
fn the_callers_handlers_stay_theirs_and_hear_nothing_of_ours() {
    let Some((device, queue)) = request_device(wgpu::Limits::default()) else { return };
    let (errors, (notify, lost)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel());
    let counted = errors.clone();
    device.on_uncaptured_error(Arc::new(move |_| _ = counted.fetch_add(1, SeqCst)));
    device.set_device_lost_callback(move |reason, _| notify.send(reason).unwrap());
    let app = App { engine: Engine::with_device(&device, &queue, &Settings::default()).unwrap(), device, queue };

    let (case, concepts) = create_case(50, 8, 4);
    let matrix = app.create_matrix(&case.samples, Element::F32);
    for (bad, message) in [
        (matrix.clone().strided(2, 44), "multiples of 4"),
        (matrix.clone().strided(0, 16), "less than 8 values"),
        (matrix.clone().strided(0, u64::MAX - 3), "50 rows need"),
    ] {
        assert!(app.engine.buffer_rows(bad).err().unwrap().to_string().contains(message), "{message}");
    }
    let samples = app.engine.buffer_rows(matrix.clone()).unwrap();
    matrix.buffer.destroy();
    assert!(matches!(app.engine.analyze(&samples, &concepts, &Options::default()), Err(Error::Gpu(_))));
    assert!(case.run(&app.engine, &Options::default()).is_ok() && errors.load(SeqCst) == 0);

    _ = app.device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 4,
        usage: Usage::empty(),
        mapped_at_creation: false,
    });
    assert_eq!(errors.load(SeqCst), 1);
    app.device.destroy();
    assert!(case.run(&app.engine, &Options::default()).is_err());
    assert_eq!(lost.try_recv(), Ok(wgpu::DeviceLostReason::Destroyed));
}

#[test]
fn a_device_without_compute_shaders_is_refused_by_name() {
    let Some((device, queue)) = request_device(wgpu::Limits::downlevel_webgl2_defaults()) else { return };
    let error = Engine::with_device(&device, &queue, &Settings::default()).err().unwrap();
    assert!(error.to_string().contains("max_storage_buffers_per_shader_stage is 0"), "{error}");
}

#[test]
fn tasks_run_side_by_side_and_stop_when_dropped() {
    let (case, concepts) = create_case(300, 30, 5);
    for engine in ENGINES.iter() {
        let tasks = [(); 3].map(|()| engine.analyze_async(array(&case.samples), &concepts, &Options::default()));
        tasks
            .into_iter()
            .for_each(|task| assert_same(engine, &task.wait().unwrap().completeness, &case.analyze(engine)));
    }
    let (engine, (start, started), (report, outcome)) =
        (pollster::block_on(Engine::open(Backend::Cpu)).unwrap(), mpsc::channel(), mpsc::channel());
    let samples: Array<'static> = array(&case.samples);
    drop(engine.spawn(move |engine| {
        started.recv().unwrap();
        report.send(engine.analyze(&samples, &concepts, &Options::default())).map_err(|_| Error::Cancelled)
    }));
    start.send(()).unwrap();
    assert!(matches!(outcome.recv().unwrap(), Err(Error::Cancelled)));
}
