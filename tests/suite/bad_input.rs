//! Bad input gets a message with the place and the cause, on every back end.

use ccgpu::{Options, ShapleyMethod};
use faer::Mat;

use crate::support::*;

#[track_caller]
fn assert_refused(change: impl Fn(&mut Case, &mut Options), message: &str) {
    let (mut case, mut options) = (Case::new(300, 12, 3, 0.5, 0), Options::default());
    change(&mut case, &mut options);
    for engine in ENGINES.iter() {
        let error = case.run(engine, &options).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(message), "{}: {error}", engine.device());
    }
}

#[test]
fn values_that_are_not_finite() {
    assert_refused(|case, _| case.samples[(0, 3)] = f64::NAN, "samples: row 0, column 3 is NaN");
    assert_refused(|case, _| case.samples[(299, 11)] = f64::NAN, "samples: row 299, column 11 is NaN");
    assert_refused(|case, _| case.samples[(41, 0)] = f64::NEG_INFINITY, "samples: row 41, column 0 is -inf");
    assert_refused(|case, _| case.concepts[(2, 5)] = f64::INFINITY, "concepts: row 2, column 5 is inf");
}

#[test]
fn mismatched_widths() {
    assert_refused(|case, _| case.concepts = normal(3, 11, 0), "concepts has 11 columns, but samples has 12");
    assert_refused(|case, _| case.concepts = normal(12, 3, 0), "the transpose of concepts would fit");
    assert_refused(|case, _| case.samples = normal(12, 300, 0), "the transpose of samples would fit");
}

#[test]
fn nothing_to_measure() {
    assert_refused(|case, _| case.concepts.row_mut(1).fill(0.0), "(row 1, counting from 0) is all zeros");
    assert_refused(
        |case, _| case.samples = Mat::from_fn(300, 12, |_, column| 0.1 * column as f64),
        "every row is the same",
    );
    assert_refused(|case, _| case.samples = normal(1, 12, 0), "found 1 row(s)");
    assert_refused(|case, _| case.concepts = normal(0, 12, 0), "concepts: holds no values");
}

#[test]
fn bad_options() {
    for epsilon in [0.0, 1.0, -0.1, f64::NAN] {
        assert_refused(|_, options| options.epsilon = epsilon, "must be above 0 and below 1");
    }
    assert_refused(|_, options| options.folds = 151, "folds is 151, but must be at most 150");
}

#[test]
fn jobs_past_a_limit() {
    assert_refused(|case, _| case.concepts = normal(4097, 12, 0), "is 4097, and the limit is 4096");
    let exact = |case: &mut Case, options: &mut Options| {
        (case.concepts, options.shapley) = (normal(41, 12, 0), ShapleyMethod::Exact)
    };
    assert_refused(exact, "is 41, and the limit is 40");
}
