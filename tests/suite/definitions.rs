//! Answers known by hand, or taken straight from the definitions with none of the engine's code.

use ccgpu::{Analysis, Array, Class, Concepts, Options, ShapleyMethod};
use faer::Mat;
use half::f16;

use crate::support::*;

/// Uncorrelated columns with exactly these variances, up to a common factor.
fn uncorrelated(variances: &[f64]) -> Mat<f64> {
    let sign = |row: usize| if row.is_multiple_of(2) { 1.0 } else { -1.0 };
    Mat::from_fn(2 * variances.len(), variances.len(), |row, column| {
        f64::from(row / 2 == column) * sign(row) * variances[column].sqrt()
    })
}

#[test]
fn concepts_along_axes_are_worth_their_variance() {
    let concepts = faer::mat![[1.0, 0.0, 0.0, 0.0], [0.0, -3.0, 0.0, 0.0], [0.0, 0.5, 0.0, 0.0]];
    for engine in ENGINES.iter() {
        let found = Case { samples: uncorrelated(&[0.5, 0.3, 0.15, 0.05]), concepts: concepts.clone() }.analyze(engine);
        let significance = found.significance.unwrap();
        assert_eq!((found.rank, significance.k_star, significance.class), (2, Some(2), Class::Substantial));
        let baseline = found.baseline.unwrap();
        let shares = [found.kappa, significance.tau_star.unwrap(), found.ceiling.unwrap(), baseline.isotropic];
        assert_close("shares", &shares, &[0.8, 0.8, 0.8, 0.5], 1e-6);
        assert_close("global", &found.shapley_global.unwrap().values, &[0.5, 0.15, 0.15], 1e-6);
        assert_close(
            "significant",
            &found.shapley_significant.unwrap().unwrap().values,
            &[0.625, 0.1875, 0.1875],
            1e-6,
        );
        assert_close("spectrum", &found.spectrum.unwrap(), &[0.5, 0.3, 0.15, 0.05], 1e-6);
        let curve = found.curve.unwrap().kappa;
        assert_close("curve", &[curve[20], curve[80], curve[100]], &[1.0, 0.8 / 0.95, 0.8], 1e-6);
        assert!(baseline.shuffled.p95 < 0.8 && baseline.shuffled.p_value == 1.0 / 200.0);
    }
}

#[test]
fn concepts_that_miss_the_first_axis_have_no_k_star() {
    for engine in ENGINES.iter() {
        let found =
            Case { samples: uncorrelated(&[0.6, 0.3, 0.1]), concepts: faer::mat![[0.0, 1.0, 0.0]] }.analyze(engine);
        let significance = found.significance.unwrap();
        assert_eq!((significance.k_star, significance.tau_star, significance.class), (None, None, Class::None));
        assert_eq!(found.shapley_significant, Some(None));
    }
}

#[test]
fn the_search_finds_a_pass_after_a_failure() {
    // κ(k) is 1, 0.6 and 0.67 for k = 1, 2, 3, and then falls: the second concept appears only at k = 3.
    let concepts = faer::mat![[1.0, 0.0, 0.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0, 0.0]];
    let mut options = Options::only(&[Analysis::TauStar]);
    options.epsilon = 0.35;
    for engine in ENGINES.iter() {
        let found = Case { samples: uncorrelated(&[30.0, 20.0, 11.0, 10.0, 9.0]), concepts: concepts.clone() }
            .run(engine, &options);
        assert_eq!(found.unwrap().significance.unwrap().k_star, Some(3));
    }
}

#[test]
fn kappa_at_every_k_follows_the_definition() {
    for (rows, width, concepts, epsilon) in [(300, 130, 5, 0.2), (110, 160, 8, 0.05), (60, 12, 3, 0.3)] {
        let case = Case::new(rows, width, concepts, 0.5, 7);
        let centred = Mat::from_fn(rows, width, |row, column| {
            case.samples[(row, column)] - case.samples.col(column).sum() / rows as f64
        });
        let axes = centred.thin_svd().unwrap().V().to_owned();
        let kappa = |k: usize| {
            let (samples, concepts) = (&centred * axes.subcols(0, k), &case.concepts * axes.subcols(0, k));
            (&samples * concepts.thin_svd().unwrap().V()).squared_norm_l2() / samples.squared_norm_l2()
        };
        let k_star = (1..rows.min(width)).rev().find(|&k| kappa(k) >= 1.0 - epsilon);
        let mut options = Options::default();
        options.epsilon = epsilon;
        for engine in ENGINES.iter() {
            let found = case.run(engine, &options).unwrap();
            let curve = found.curve.unwrap();
            assert_close(
                "curve",
                &curve.kappa[..100],
                &curve.k[..100].iter().map(|&k| kappa(k)).collect::<Vec<_>>(),
                1e-4,
            );
            assert_eq!(found.significance.unwrap().k_star, k_star);
        }
    }
}

#[test]
fn the_rank_tolerance_follows_the_concepts_type() {
    let (samples, close) = (array(&uncorrelated(&[2.0, 1.0, 1.0])), [1.0, 0.0, 0.0, 1.0, 5e-4, 0.0]);
    let (single, half) = (Array::new(&close, 3).unwrap(), Array::from_vec(close.map(f16::from_f32).into(), 3).unwrap());
    for engine in ENGINES.iter() {
        let rank = |vectors| {
            engine.analyze(&samples, &Concepts::new(vectors).unwrap(), &Options::default()).unwrap().completeness.rank
        };
        assert_eq!((rank(&single), rank(&half)), (2, 1));
    }
}

#[test]
fn a_direction_is_dropped_by_its_singular_value_in_every_coalition() {
    // The second concept has a residual of 1.2e-4, over the tolerance, but the singular value is under it.
    let case = Case {
        samples: uncorrelated(&[0.5, 0.3, 0.2]),
        concepts: faer::mat![[1.0, 0.0, 0.0], [1.0, 1.2e-4, 0.0], [0.0, 1.0, 0.0]],
    };
    for engine in ENGINES.iter() {
        assert_close("values", &case.analyze(engine).shapley_global.unwrap().values, &[0.25, 0.25, 0.3], 1e-6);
    }
}

#[test]
fn the_shuffled_baseline_is_what_shuffled_labels_score() {
    let case = Case::new(400, 30, 4, 0.7, 3);
    let with_random_labels = |seed: u64| {
        let mut labels = normal(4, 400, seed).map(|value| value.signum());
        labels.row_iter_mut().for_each(|mut row| row -= faer::Row::full(400, row.sum() / 400.0));
        Case { concepts: labels * &case.samples, ..case.clone() }.run(&ENGINES[0], &Options::only(&[])).unwrap().kappa
    };
    // Single scores spread by about 0.04, so both means are good to 0.003.
    let mean = (100..300).map(with_random_labels).sum::<f64>() / 200.0;
    for engine in ENGINES.iter() {
        assert_close("mean", &[case.analyze(engine).baseline.unwrap().shuffled.mean], &[mean], 0.012);
    }
}

#[test]
fn sampled_values_lie_within_their_standard_errors() {
    let mut case = Case::new(200, 30, 19, 0.7, 5);
    let sum = case.concepts.row(0) + case.concepts.row(1);
    case.concepts.row_mut(2).copy_from(sum);
    let exact = case.analyze(&ENGINES[1]).shapley_global.unwrap();
    assert_eq!(exact.sampling, None);
    let mut options = Options::only(&[Analysis::ShapleyGlobal]);
    options.shapley = ShapleyMethod::Sampled;
    for engine in ENGINES.iter() {
        let found = case.run(engine, &options).unwrap();
        let sampled = found.shapley_global.unwrap();
        let largest = sampled.values.iter().copied().fold(0.0, f64::max);
        assert_close("sum", &[sampled.values.iter().sum()], &[found.kappa], 1e-6);
        for ((value, truth), error) in
            sampled.values.iter().zip(&exact.values).zip(sampled.sampling.unwrap().standard_errors)
        {
            assert!(
                (value - truth).abs() <= 4.0 * error && error <= 0.0101 * largest,
                "{value} ± {error} against {truth}"
            );
        }
    }
}

#[test]
fn folds_are_dealt_at_random_and_give_the_spread() {
    // Sorted as files often are: the first half varies along one axis and the second along the other.
    let noise = normal(2000, 1, 1);
    let samples = Mat::from_fn(2000, 2, |row, column| f64::from(row / 1000 == column) * noise[(row, 0)]);
    let mut options = Options::default();
    options.folds = 5;
    for engine in ENGINES.iter() {
        let found = Case { samples: samples.clone(), concepts: faer::mat![[1.0, 0.0]] }.run(engine, &options).unwrap();
        let folds = found.folds.unwrap();
        // With 400 rows to a fold, κ* has a standard deviation of about 0.04.
        assert!((folds.kappa.mean - found.kappa).abs() < 0.01 && (0.01..0.1).contains(&folds.kappa.std), "{folds:?}");
        assert_close("shapley", &[folds.shapley_global.unwrap()[0].std], &[folds.kappa.std], 1e-6);
    }
}
