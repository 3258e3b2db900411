//! What must hold for any samples and concepts.

use ccgpu::{Analysis, Engine, Options};
use faer::Mat;
use proptest::prelude::*;

use crate::support::*;

fn cases() -> impl Strategy<Value = Case> {
    (3..150_usize, 2..40_usize, 1..8_usize, 0.2..1.0, 0..1_u64 << 32)
        .prop_map(|(rows, width, concepts, decay, seed)| Case::new(rows, width, concepts, decay, seed))
        .no_shrink()
}

fn assert_unchanged(case: &Case, changed: &Case) {
    for engine in ENGINES.iter() {
        assert_same(engine, &changed.analyze(engine), &case.analyze(engine));
    }
}

fn shapley(engine: &Engine, case: &Case) -> Vec<f64> {
    case.run(engine, &Options::only(&[Analysis::ShapleyGlobal])).unwrap().shapley_global.unwrap().values
}

fn with_concepts(case: &Case, rows: &[usize]) -> Case {
    Case {
        concepts: Mat::from_fn(rows.len(), case.concepts.ncols(), |row, column| case.concepts[(rows[row], column)]),
        ..case.clone()
    }
}

proptest! {
    #![proptest_config(crate::support::seeded(16))]

    #[test]
    fn shifting_the_samples_changes_nothing(mut case in cases(), shift in -16_000..16_000) {
        // On this grid the shifted values are exact in float32.
        case.samples = case.samples.map(|value| (value * 256.0).round() / 256.0);
        assert_unchanged(&case, &Case { samples: case.samples.map(|value| value + f64::from(shift)), ..case.clone() });
    }

    #[test]
    fn scaling_the_samples_changes_nothing(case in cases(), factor in prop::sample::select(vec![1e-30, 1e-20, -3.0, 1e20, 1e30])) {
        assert_unchanged(&case, &Case { samples: &case.samples * factor, ..case.clone() });
    }

    #[test]
    fn rotating_the_space_changes_nothing(case in cases(), seed: u64) {
        let rotation = rotation(case.samples.ncols(), seed);
        assert_unchanged(&case, &Case { samples: &case.samples * &rotation, concepts: &case.concepts * &rotation });
    }

    #[test]
    fn scaling_each_concept_changes_nothing(case in cases(), powers in prop::collection::vec(-20..20, 8)) {
        let (count, width) = case.concepts.shape();
        let concepts = Mat::from_fn(count, width, |row, column| case.concepts[(row, column)] * (-10.0_f64).powi(powers[row]));
        assert_unchanged(&case, &Case { concepts, ..case.clone() });
    }

    #[test]
    fn values_follow_their_concepts_when_reordered(case in cases(), order in Just((0..8).collect::<Vec<usize>>()).prop_shuffle()) {
        let order: Vec<usize> = order.into_iter().filter(|&concept| concept < case.concepts.nrows()).collect();
        for engine in ENGINES.iter() {
            let mut expected = case.analyze(engine);
            for shapley in expected.shapley_global.iter_mut().chain(expected.shapley_significant.iter_mut().flatten()) {
                shapley.values = order.iter().map(|&concept| shapley.values[concept]).collect();
            }
            assert_same(engine, &with_concepts(&case, &order).analyze(engine), &expected);
        }
    }

    #[test]
    fn values_sum_to_kappa_which_is_under_the_ceiling(case in cases()) {
        for engine in ENGINES.iter() {
            let found = case.analyze(engine);
            assert_close("sum", &[found.shapley_global.unwrap().values.iter().sum()], &[found.kappa], 2e-5);
            prop_assert!(found.kappa <= found.spectrum.unwrap().iter().take(found.rank).sum::<f64>() + 1e-5);
        }
    }

    #[test]
    fn a_repeated_concept_has_the_value_of_its_twin(case in cases()) {
        let count = case.concepts.nrows();
        for engine in ENGINES.iter() {
            let values = shapley(engine, &with_concepts(&case, &(0..count).chain([0]).collect::<Vec<_>>()));
            assert_close("twin", &[values[count]], &[values[0]], 1e-5);
        }
    }

    #[test]
    fn a_concept_without_variance_gets_nothing_and_takes_nothing(case in cases()) {
        let mut extended = case.clone();
        let ((rows, width), count) = (case.samples.shape(), case.concepts.nrows());
        extended.samples.resize_with(rows, width + 1, |_, _| 5.0);
        extended.concepts.resize_with(count + 1, width + 1, |row, column| f64::from((row, column) == (count, width)));
        for engine in ENGINES.iter() {
            assert_close("values", &shapley(engine, &extended), &[shapley(engine, &case), vec![0.0]].concat(), 1e-5);
        }
    }

    #[test]
    fn values_add_over_independent_samples(case in cases(), seed: u64) {
        // With mirrored rows both parts have mean zero, so their scatter matrices add.
        let stack = |top: &Mat<f64>, bottom: &Mat<f64>| faer::concat![[top], [bottom]];
        let parts = [case.samples.clone(), normal(9, case.samples.ncols(), seed)].map(|part| stack(&part, &-&part));
        for engine in ENGINES.iter() {
            let weighted = |samples: &Mat<f64>| {
                let weight = samples.squared_norm_l2() / (parts[0].squared_norm_l2() + parts[1].squared_norm_l2());
                shapley(engine, &Case { samples: samples.clone(), ..case.clone() }).into_iter().map(move |value| value * weight)
            };
            let sums: Vec<f64> = weighted(&parts[0]).zip(weighted(&parts[1])).map(|(first, second)| first + second).collect();
            assert_close("values", &weighted(&stack(&parts[0], &parts[1])).collect::<Vec<_>>(), &sums, 1e-5);
        }
    }
}
