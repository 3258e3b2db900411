//! Concepts fitted to labels.

use ccgpu::{Engine, FitMethod, FitOptions, Fitted, Labels};
use faer::linalg::solvers::Solve;
use faer::{Col, Mat};

use crate::support::*;

fn fit(engine: &Engine, samples: &Mat<f64>, labels: &Labels, method: FitMethod) -> ccgpu::Result<Fitted> {
    let mut options = FitOptions::default();
    options.method = method;
    engine.load(&array(samples))?.fit(labels, &options)
}

#[track_caller]
fn assert_parallel(fitted: &Fitted, concept: usize, expected: Col<f64>, tolerance: f64) {
    let unit: Vec<f64> = expected.iter().map(|entry| entry / expected.norm_l2()).collect();
    assert_close("direction", fitted.concepts.vectors().nth(concept).unwrap(), &unit, tolerance);
}

#[test]
fn classes_give_mean_differences_without_the_unlabelled() {
    let samples = normal(90, 7, 0).map(|value| value + 100.0);
    let classes: Vec<&str> = (0..90).map(|row| ["10", "2", "", "7", "2"][row % 5]).collect();
    let mean = |wanted: &dyn Fn(&str) -> bool| {
        let rows: Vec<usize> = (0..90).filter(|&row| wanted(classes[row])).collect();
        Col::from_fn(7, |column| rows.iter().map(|&row| samples[(row, column)]).sum::<f64>() / rows.len() as f64)
    };
    for engine in ENGINES.iter() {
        let fitted =
            fit(engine, &samples, &Labels::from_classes("labels", &classes).unwrap(), FitMethod::MeanDifference)
                .unwrap();
        assert_eq!(fitted.concepts.names(), ["2", "7", "10"]);
        assert_eq!((fitted.probes[0].positives, fitted.probes[0].negatives), (36, 36));
        assert_parallel(&fitted, 0, mean(&|class| class == "2") - mean(&|class| class == "7" || class == "10"), 2e-5);
        assert_eq!(
            engine.analyze(&array(&samples), &fitted.concepts, &ccgpu::Options::only(&[])).unwrap().completeness.rank,
            2
        );
    }
}

#[test]
fn probes_reach_the_optimum_that_newton_finds() {
    for (rows, width) in [(400, 12), (30, 70)] {
        let samples = Case::new(rows, width, 1, 0.7, 1).samples;
        let noisy = &samples * normal(width, 1, 2) + normal(rows, 1, 3);
        let targets = noisy.map(|&score| f64::from(score > 0.5));
        let mut design =
            Mat::from_fn(rows, width, |row, column| samples[(row, column)] - samples.col(column).sum() / rows as f64);
        design *= ((rows * width) as f64).sqrt() / design.norm_l2();
        design.resize_with(rows, width + 1, |_, _| 1.0);
        let penalty = Mat::from_fn(width + 1, width + 1, |row, column| f64::from(row == column && row < width));
        for method in [FitMethod::Ridge, FitMethod::Logistic] {
            let mut weights = Mat::<f64>::zeros(width + 1, 1);
            for _ in 0..30 {
                let is_logistic = method == FitMethod::Logistic;
                let predicted =
                    (&design * &weights).map(|&score| if is_logistic { 1.0 / (1.0 + (-score).exp()) } else { score });
                let curvature = |row| if is_logistic { predicted[(row, 0)] * (1.0 - predicted[(row, 0)]) } else { 1.0 };
                let hessian = design.transpose()
                    * Mat::from_fn(rows, width + 1, |row, column| design[(row, column)] * curvature(row))
                    + &penalty;
                weights -=
                    hessian.partial_piv_lu().solve(design.transpose() * (&predicted - &targets) + &penalty * &weights);
            }
            for engine in ENGINES.iter() {
                let fitted = fit(engine, &samples, &Labels::from_scores(&array(&targets)).unwrap(), method).unwrap();
                assert_parallel(&fitted, 0, weights.col(0).subrows(0, width).to_owned(), 5e-3);
            }
        }
    }
}

#[test]
fn a_concept_that_is_not_encoded_stands_out() {
    // With more columns than rows, any labels can be fitted, so only held-out samples can tell.
    let (mut samples, labels) = (normal(300, 400, 4), normal(300, 2, 5).map(|&value| f64::from(value > 0.0)));
    (0..300).for_each(|row| samples[(row, 0)] += 6.0 * labels[(row, 0)]);
    for method in [FitMethod::MeanDifference, FitMethod::Logistic] {
        for engine in ENGINES.iter() {
            let probes = fit(engine, &samples, &Labels::from_scores(&array(&labels)).unwrap(), method).unwrap().probes;
            assert!(probes[0].auc > Some(0.99) && probes[0].is_encoded && !probes[1].is_encoded, "{probes:?}");
        }
    }
}

#[test]
fn bad_labels_are_refused() {
    let refusal = |classes: &[&str]| {
        fit(&ENGINES[1], &normal(3, 2, 0), &Labels::from_classes("y", classes).unwrap(), FitMethod::Ridge)
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(&["a", "b"]).contains("y: labels 2 samples, but array has 3"));
    assert!(refusal(&["a", "a", ""]).contains("the same value for \"a\""));
}
