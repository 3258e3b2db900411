//! The float32 back ends against the reference, on every route to the axes.

use ccgpu::{Analysis, Options};

use crate::support::*;

fn check(case: &Case, epsilon: f64) {
    let mut every = Options::default();
    every.epsilon = epsilon;
    let mut leading = every.clone();
    leading.only = vec![Analysis::TauStar, Analysis::ShapleySignificant];
    let expected = case.run(&ENGINES[0], &every).unwrap();
    for engine in &ENGINES[1..] {
        for options in [&every, &leading] {
            assert_same(engine, &case.run(engine, options).unwrap(), &expected);
        }
    }
}

#[test]
fn tiny_shapes() {
    for (rows, width, concepts) in [(2, 1, 1), (2, 5, 2), (3, 2, 7), (40, 6, 6), (5, 40, 9)] {
        check(&Case::new(rows, width, concepts, 0.5, 1), 1e-3);
    }
}

#[test]
fn tall_samples() {
    check(&Case::new(900, 97, 5, 0.6, 2), 1e-3);
    check(&Case::new(1100, 259, 10, 0.6, 3), 0.05);
}

#[test]
fn fewer_rows_than_columns() {
    check(&Case::new(129, 700, 6, 0.6, 4), 1e-3);
    check(&Case::new(520, 610, 3, 0.8, 5), 1e-3);
}

#[test]
fn a_flat_spectrum() {
    check(&Case { samples: normal(600, 420, 6), concepts: normal(4, 420, 7) }, 1e-3);
}

#[test]
fn a_steep_spectrum() {
    let mut case = Case::new(700, 200, 8, 1.2, 8);
    case.concepts = normal(8, 200, 9);
    check(&case, 1e-3);
}

#[test]
fn samples_of_lower_rank_than_a_block() {
    check(&Case { samples: normal(500, 6, 10) * normal(6, 400, 11), concepts: normal(3, 400, 12) }, 1e-3);
    check(&Case { samples: normal(500, 2, 13) * normal(2, 400, 14), concepts: normal(5, 400, 15) }, 1e-3);
}

#[test]
fn dead_columns_and_one_huge_one() {
    let mut case = Case::new(600, 180, 6, 0.5, 16);
    case.samples.subcols_mut(0, 50).fill(3.0);
    case.samples.col_mut(120).iter_mut().for_each(|value| *value *= 40.0);
    check(&case, 1e-3);
    assert_eq!(case.analyze(&ENGINES[1]).dominant_columns.iter().map(|column| column.index).collect::<Vec<_>>(), [120]);
}

#[test]
fn an_outlier_in_or_outside_the_rows_that_set_the_frame() {
    for (row, size) in [(0, 1e4), (7, 1e4), (7, 1e25)] {
        let mut case = Case::new(20_000, 5, 2, 0.5, 17);
        case.samples.row_mut(row).iter_mut().for_each(|value| *value *= size);
        check(&case, 1e-3);
    }
}

#[test]
fn the_same_seed_gives_the_same_report() {
    let case = Case::new(500, 150, 45, 0.6, 18);
    let mut options = Options::default();
    (options.folds, options.max_permutations) = (2, 16);
    for engine in ENGINES.iter() {
        let first = case.run(engine, &options).unwrap();
        assert_eq!(first, case.run(engine, &options).unwrap());
        let mut reseeded = options.clone();
        reseeded.seed = 1;
        assert_ne!(first.shapley_global, case.run(engine, &reseeded).unwrap().shapley_global);
    }
}
