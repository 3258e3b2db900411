//! Failures and concurrent work in a host app.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use ccgpu::wgpu::util::DeviceExt;
use ccgpu::wgpu::{self, BufferUsages as Usage};
use ccgpu::{Analysis, BufferMatrix, Element, Error, LiveOptions, Options, Rows, Stack};
use faer::Mat;

use crate::app::{App, create_case};
use crate::support::{ENGINES, array, assert_close, assert_same};

impl App {
    /// Replaces the default handler, which panics, by a counter.
    fn count_errors(&self) -> Arc<AtomicUsize> {
        let count = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&count);
        self.device.on_uncaptured_error(Arc::new(move |_| _ = counted.fetch_add(1, SeqCst)));
        count
    }

    /// Float32 rows without gaps, in a buffer that can be rewritten.
    fn create_packed_matrix(&self, samples: &Mat<f64>) -> BufferMatrix {
        let (contents, usage) = (&to_bytes(samples), Usage::STORAGE | Usage::COPY_DST);
        let buffer = self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage });
        BufferMatrix::new(&buffer, Element::F32, samples.nrows(), samples.ncols())
    }
}

fn to_bytes(samples: &Mat<f64>) -> Vec<u8> {
    samples.row_iter().flat_map(|row| row.iter().flat_map(|&value| (value as f32).to_ne_bytes())).collect()
}

fn create_invalid_buffer(device: &wgpu::Device) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 4,
        usage: Usage::empty(),
        mapped_at_creation: false,
    })
}

#[test]
fn a_rejected_submission_gives_an_error_and_not_an_earlier_frame() {
    let Some(app) = App::new() else { return };
    let ((case, concepts), _) = (create_case(100, 20, 1), app.count_errors());
    let (mut live, samples) =
        (app.engine.live(&concepts, LiveOptions::default()).unwrap(), app.create_packed_matrix(&case.samples));
    for is_rejected in [true, false, true, true, false] {
        let readback = app.submit_frame(|encoder| {
            live.update(encoder, &samples).unwrap();
            if is_rejected {
                encoder.clear_buffer(&samples.buffer, 1, None);
            }
            live.read(encoder).unwrap()
        });
        let outcome = readback.wait();
        assert!(if is_rejected { matches!(outcome, Err(Error::Gpu(_))) } else { outcome.is_ok() }, "{outcome:?}");
    }
    assert_eq!(app.read_snapshot(&live).unwrap().weight, 200.0);
}

#[test]
fn a_task_reads_the_buffer_as_it_was_when_the_task_started() {
    let Some(app) = App::new() else { return };
    for (width, is_wrapped) in [(40, false), (41, false), (40, true)] {
        let ((case, concepts), (other, _)) = (create_case(7000, width, 2), create_case(7000, width, 9));
        let (matrix, other) = (app.create_packed_matrix(&case.samples), to_bytes(&other.samples));
        let rows = app.engine.buffer_rows(matrix.clone()).unwrap();
        let task = if is_wrapped {
            app.engine.analyze_async(Stack::new("stack", vec![Arc::new(rows)]).unwrap(), &concepts, &Options::default())
        } else {
            app.engine.analyze_async(rows, &concepts, &Options::default())
        };
        app.queue.write_buffer(&matrix.buffer, 0, &other);
        app.queue.submit([]);
        assert_same(&app.engine, &task.wait().unwrap().completeness, &case.analyze(&ENGINES[0]));
    }
}

#[test]
fn an_immutable_buffer_is_not_copied() {
    let Some(app) = App::new() else { return };
    let ((case, concepts), options) = (create_case(300, 20, 3), Options::only(&[Analysis::Kappa]));
    let matrix = app.create_packed_matrix(&case.samples);
    let count_buffers = |matrix: BufferMatrix| {
        app.engine.analyze_async(app.engine.buffer_rows(matrix).unwrap(), &concepts, &options).wait().unwrap();
        app.engine.take_counters().unwrap().buffers
    };
    count_buffers(matrix.clone());
    assert_eq!([count_buffers(matrix.clone()), count_buffers(matrix.immutable())], [1, 0]);
}

#[test]
fn destroying_the_device_during_a_task_is_reported_as_its_loss() {
    let (case, concepts) = create_case(300, 20, 4);
    let Some(app) = App::new() else { return };
    /// Destroys the device while the engine holds a mapped staging buffer to write these rows to.
    struct DestroyingRows(ccgpu::Array<'static>, wgpu::Device);
    impl Rows for DestroyingRows {
        fn name(&self) -> &str {
            self.0.name()
        }
        fn count(&self) -> usize {
            self.0.count()
        }
        fn width(&self) -> usize {
            self.0.width()
        }
        fn element(&self) -> Element {
            self.0.element()
        }
        fn read<'a>(
            &'a self,
            rows: std::ops::Range<usize>,
            scratch: &'a mut ccgpu::Scratch,
        ) -> ccgpu::Result<ccgpu::Values<'a>> {
            if rows.len() > 1 {
                self.1.destroy();
            }
            self.0.read(rows, scratch)
        }
    }
    let live = app.engine.live(&concepts, LiveOptions::default()).unwrap();
    let mut encoder = app.device.create_command_encoder(&Default::default());
    let readback = live.read(&mut encoder).unwrap();
    let samples = DestroyingRows(array(&case.samples), app.device.clone());
    let outcomes = [
        app.engine.analyze_async(samples, &concepts, &Options::default()).wait().map(drop),
        case.run(&app.engine, &Options::default()).map(drop),
        readback.wait().map(drop),
        live.read(&mut encoder).map(drop),
    ];
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Err(Error::DeviceLost(_)))), "{outcomes:?}");
}

#[test]
fn an_awaited_readback_wakes_its_task_only_when_it_is_ready() {
    struct Notifier(mpsc::Sender<()>);
    impl Wake for Notifier {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }
    let Some(app) = App::new() else { return };
    let live = app.engine.live(&create_case(10, 8, 5).1, LiveOptions::default()).unwrap();
    let (mut encoder, (sender, wakes)) = (app.device.create_command_encoder(&Default::default()), mpsc::channel());
    let (mut readback, waker) = (pin!(live.read(&mut encoder).unwrap()), Waker::from(Arc::new(Notifier(sender))));
    assert!(readback.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() && wakes.try_recv().is_err());
    app.queue.submit([encoder.finish()]);
    wakes.recv().unwrap();
    assert!(matches!(readback.poll(&mut Context::from_waker(&waker)), Poll::Ready(Ok(_))));
}

#[test]
fn waiting_for_an_encoder_that_was_not_submitted_is_an_error() {
    let Some(app) = App::new() else { return };
    let live = app.engine.live(&create_case(10, 8, 5).1, LiveOptions::default()).unwrap();
    let mut encoder = app.device.create_command_encoder(&Default::default());
    let [kept, dropped] = [(); 2].map(|()| live.read(&mut encoder).unwrap());
    assert!(matches!(kept.wait(), Err(Error::NotSubmitted)));
    drop(encoder);
    assert!(matches!(dropped.wait(), Err(Error::Cancelled)));
}

#[test]
fn errors_in_the_apps_callbacks_reach_the_apps_handler() {
    let Some(app) = App::new() else { return };
    let ((case, _), error_count) = (create_case(100, 20, 6), app.count_errors());
    // The callback runs inside one of the engine's submissions or polls.
    let device = app.device.clone();
    app.queue.on_submitted_work_done(move || drop(create_invalid_buffer(&device)));
    assert_same(&app.engine, &case.analyze(&app.engine), &case.analyze(&ENGINES[0]));
    assert_eq!(error_count.load(SeqCst), 1);
}

#[test]
fn one_threads_destroyed_buffer_does_not_fail_anothers_job() {
    let Some(app) = App::new() else { return };
    let ((case, concepts), options) = (create_case(200, 20, 7), Options::only(&[Analysis::TauStar]));
    let (matrix, expected) = (app.create_packed_matrix(&case.samples), case.analyze(&ENGINES[0]));
    let destroyed = app.engine.buffer_rows(matrix.clone()).unwrap();
    matrix.buffer.destroy();
    std::thread::scope(|scope| {
        let jobs = scope.spawn(|| {
            (0..5).for_each(|_| assert_same(&app.engine, &case.run(&app.engine, &options).unwrap(), &expected))
        });
        while !jobs.is_finished() {
            assert!(matches!(app.engine.analyze(&destroyed, &concepts, &options), Err(Error::Gpu(_))));
        }
    });
}

#[test]
fn the_summary_shows_nan_after_a_batch_that_is_not_finite() {
    let Some(app) = App::new() else { return };
    let (case, concepts) = create_case(50, 20, 8);
    let mut live = app.engine.live(&concepts, LiveOptions::default()).unwrap();
    let summary = app.engine.buffer_rows(BufferMatrix::new(live.summary(), Element::F32, 1, 1)).unwrap();
    for value in [f64::NAN, f64::INFINITY] {
        let mut damaged = case.samples.clone();
        damaged[(30, 7)] = value;
        for (samples, is_valid) in [(&case.samples, true), (&damaged, false), (&case.samples, false)] {
            app.submit_frame(|encoder| live.update(encoder, &app.create_packed_matrix(samples))).unwrap();
            assert_eq!(summary.to_vec().unwrap()[0].is_nan(), !is_valid);
        }
        app.submit_frame(|encoder| live.reset(encoder));
    }
}

#[test]
fn batches_of_any_size_create_no_buffers_and_an_empty_one_changes_nothing() {
    let Some(app) = App::new() else { return };
    let (case, concepts) = create_case(3000, 20, 9);
    let (matrix, mut live) =
        (app.create_packed_matrix(&case.samples), app.engine.live(&concepts, LiveOptions::default()).unwrap());
    let scores = app.create_packed_matrix(&Mat::zeros(3000, 5));
    let mut first_row = 0;
    for (frame, row_count) in [700, 1, 0, 33, 1500, 0, 257, 509].into_iter().enumerate() {
        let batch = BufferMatrix::new(&matrix.buffer, Element::F32, row_count, 20).strided(80 * first_row, 80);
        app.submit_frame(|encoder| {
            live.update(encoder, &batch).unwrap();
            live.score(encoder, &batch, &BufferMatrix::new(&scores.buffer, Element::F32, row_count, 5)).unwrap();
        });
        first_row += row_count as u64;
        assert!(app.engine.take_counters().unwrap().buffers == 0 || frame == 0, "frame {frame}");
    }
    let snapshot = app.read_snapshot(&live).unwrap();
    assert_close(
        "kappa and weight",
        &[snapshot.kappa, snapshot.weight],
        &[case.analyze(&ENGINES[0]).kappa, 3000.0],
        2e-5,
    );
}
