//! Long, wide and streamed data, moments, and what crosses the bus.

use std::ops::{ControlFlow, Range};

use bytesize::ByteSize;
use ccgpu::{Analysis, Array, Backend, Concepts, Element, Error, Moments, Options, Rows, Scratch, Values};
use half::f16;

use crate::support::*;

/// A block of rows repeated, which has the block's covariance at any length.
struct Repeated {
    block: Vec<f32>,
    width: usize,
    times: usize,
}

impl Rows for Repeated {
    fn name(&self) -> &str {
        "repeated"
    }

    fn count(&self) -> usize {
        self.times * self.block.len() / self.width
    }

    fn width(&self) -> usize {
        self.width
    }

    fn element(&self) -> Element {
        Element::F32
    }

    fn read<'a>(&'a self, rows: Range<usize>, scratch: &'a mut Scratch) -> ccgpu::Result<Values<'a>> {
        let values = scratch.floats::<f32>(rows.len() * self.width);
        for (row, values) in rows.zip(values.chunks_mut(self.width)) {
            values.copy_from_slice(&self.block[row * self.width % self.block.len()..][..self.width]);
        }
        Ok((&*values).into())
    }
}

#[test]
fn sums_stay_accurate_over_ten_million_rows() {
    let mut case = Case::new(7, 4, 2, 0.5, 0);
    case.samples = case.samples.map(|value| f64::from((value + 100.0) as f32));
    let block = case.samples.row_iter().flat_map(|row| row.iter().map(|&value| value as f32)).collect();
    let (mut long, concepts) = (Repeated { block, width: 4, times: 0 }, Concepts::new(&array(&case.concepts)).unwrap());
    for engine in &ENGINES[1..] {
        // A software adapter would take a minute, so it gets just enough rows for several chunks.
        long.times = if engine.device().adapter.as_ref().is_some_and(|adapter| adapter.is_software()) {
            80_000
        } else {
            1_500_000
        };
        let found = engine.analyze(&long, &concepts, &Options::only(&[Analysis::TauStar])).unwrap();
        assert_same(engine, &found.completeness, &case.analyze(&ENGINES[0]));
    }
}

#[test]
fn wide_samples_need_no_square_matrix() {
    let (case, options) = (Case::new(24, 65_536, 2, 0.7, 1), Options::only(&[Analysis::TauStar]));
    let expected = case.run(&ENGINES[0], &options).unwrap();
    for engine in &ENGINES[1..] {
        assert_same(engine, &case.run(engine, &options).unwrap(), &expected);
    }
}

#[test]
fn a_small_budget_streams_what_it_can_and_refuses_the_rest() {
    let case = Case::new(1500, 500, 4, 0.7, 2);
    let expected = case.analyze(&ENGINES[0]);
    for engine in [Backend::Cpu, Backend::Gpu]
        .into_iter()
        .filter_map(|backend| engine(backend, |settings| settings.memory_budget = ByteSize::mb(2)))
    {
        assert_same(&engine, &case.run(&engine, &Options::only(&[Analysis::ShapleySignificant])).unwrap(), &expected);
        engine.take_counters();
        let error = case.run(&engine, &Options::default()).unwrap_err();
        assert!(
            matches!(error, Error::OverBudget { .. }) && error.to_string().contains("set memory_budget to 3.0 MiB"),
            "{error}"
        );
        assert_eq!(engine.take_counters().unwrap_or_default().dispatches, 0);
    }
}

#[test]
fn moments_in_any_batches_give_the_samples_answer() {
    let mut case = Case::new(400, 110, 5, 0.6, 3);
    case.samples = case.samples.map(|value| value + 50.0);
    let concepts = Concepts::new(&array(&case.concepts)).unwrap();
    for engine in ENGINES.iter() {
        let mut parts = [Moments::new(), Moments::new()];
        for (part, rows) in [(0, 0..1), (1, 1..1), (1, 1..250), (0, 250..253), (0, 253..400)] {
            engine.update(&mut parts[part], &array(&case.samples.get(rows, ..).to_owned())).unwrap();
        }
        let [mut moments, other] = parts;
        moments.merge(&other).unwrap();
        assert_eq!(moments.count(), 400);
        assert_close(
            "mean",
            moments.mean(),
            &case.samples.col_iter().map(|column| column.sum() / 400.0).collect::<Vec<_>>(),
            1e-5,
        );
        let found = engine.load_moments(&moments).unwrap().analyze(&concepts, &Options::default()).unwrap();
        assert_same(engine, &found.completeness, &case.analyze(&ENGINES[0]));

        let before = moments.clone();
        assert!(matches!(engine.update(&mut moments, &array(&normal(5, 9, 0))), Err(Error::WidthMismatch { .. })));
        assert!(matches!(
            engine.update(&mut moments, &array(&(normal(1, 110, 0) / 0.0))),
            Err(Error::NotFinite { .. })
        ));
        assert_eq!(moments, before);
    }
}

#[test]
fn half_precision_crosses_the_bus_once_and_few_results_come_back() {
    let Some(engine) = engine(Backend::Gpu, |_| ()) else { return };
    let case = Case::new(3000, 400, 4, 0.6, 4);
    let halves = case.samples.row_iter().flat_map(|row| row.iter().map(|&value| f16::from_f64(value))).collect();
    let (samples, concepts) = (Array::from_vec(halves, 400).unwrap(), Concepts::new(&array(&case.concepts)).unwrap());
    for (analysis, most_readbacks) in [(Analysis::ShapleyGlobal, 3), (Analysis::TauStar, 20), (Analysis::Curve, 3)] {
        engine.analyze(&samples, &concepts, &Options::only(&[analysis])).unwrap();
        let counters = engine.take_counters().unwrap();
        assert!(
            counters.readbacks <= most_readbacks && (2_400_000..2_600_000).contains(&counters.bytes_uploaded),
            "{counters:?}"
        );
    }
}

#[test]
fn the_progress_callback_can_cancel() {
    for mut engine in BACKENDS.into_iter().filter_map(|backend| engine(backend, |_| ())) {
        let case = Case::new(100, 10, 3, 0.5, 5);
        engine.on_progress(|progress| {
            if progress.stage == "enumerating coalitions" { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        assert!(matches!(case.run(&engine, &Options::default()), Err(Error::Cancelled)));
        assert_same(
            &engine,
            &case.run(&engine, &Options::only(&[Analysis::Curve])).unwrap(),
            &case.analyze(&ENGINES[0]),
        );
    }
}
