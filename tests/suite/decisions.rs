//! What to drop and what to add, against κ measured afresh for each set of concepts.

use ccgpu::{Analysis, Concepts, Options, ShapleyMethod};
use faer::Mat;

use crate::support::*;

fn kappa(case: &Case, concepts: Mat<f64>) -> f64 {
    if concepts.nrows() == 0 {
        0.0
    } else {
        Case { concepts, ..case.clone() }.run(&ENGINES[0], &Options::only(&[])).unwrap().kappa
    }
}

fn kappa_of(case: &Case, rows: &[usize]) -> f64 {
    kappa(case, Mat::from_fn(rows.len(), case.concepts.ncols(), |row, column| case.concepts[(rows[row], column)]))
}

#[test]
fn redundancy_follows_its_definitions() {
    // Thirteen concepts fill more than one table of coalitions.
    for count in [1, 2, 5, 13] {
        let mut case = Case::new(20, 14, count, 0.6, 1);
        if count > 2 {
            let twin = case.concepts.row(0) * 2.0;
            case.concepts.row_mut(count - 1).copy_from(twin);
        }
        let members = |set: usize| (0..count).filter(|concept| set >> concept & 1 == 1).collect::<Vec<_>>();
        let worths: Vec<f64> = (0..1 << count).map(|set| kappa_of(&case, &members(set))).collect();
        let factorial = |number: usize| (1..=number).product::<usize>() as f64;
        let interaction = |first: usize, second: usize| -> f64 {
            let (a, b) = (1 << first, 1 << second);
            let weight = |size: usize| factorial(size) * factorial(count - size - 2) / factorial(count - 1);
            let others = (0..1_usize << count).filter(|set| set & (a | b) == 0 && a != b);
            others
                .map(|set| {
                    weight(set.count_ones() as usize)
                        * (worths[set | a | b] - worths[set | a] - worths[set | b] + worths[set])
                })
                .sum()
        };
        let interactions: Vec<f64> = (0..count * count).map(|at| interaction(at / count, at % count)).collect();
        let each = |part: &dyn Fn(usize) -> f64| (0..count).map(part).collect::<Vec<_>>();
        let best = each(&|size| {
            (0..1_usize << count)
                .filter(|set| set.count_ones() as usize == size + 1)
                .map(|set| worths[set])
                .fold(0.0, f64::max)
        });

        let mut options = Options::only(&[Analysis::Redundancy]);
        for engine in ENGINES.iter() {
            let found = case.run(engine, &options).unwrap().redundancy.unwrap();
            assert_close("solo", &found.solo, &each(&|concept| worths[1 << concept]), 1e-5);
            assert_close(
                "without",
                &found.leave_one_out,
                &each(&|concept| worths[worths.len() - 1 - (1 << concept)]),
                1e-5,
            );
            assert_close("interactions", &found.interactions.unwrap().concat(), &interactions, 1e-5);
            assert_close("best", &each(&|size| found.best_subsets[size].kappa), &best, 1e-5);
            assert_close("members", &each(&|size| kappa_of(&case, &found.best_subsets[size].concepts)), &best, 1e-5);
        }
        options.shapley = ShapleyMethod::Sampled;
        let found = case.run(&ENGINES[1], &options).unwrap().redundancy.unwrap();
        assert!(
            !found.is_exact
                && found
                    .best_subsets
                    .iter()
                    .all(|subset| (kappa_of(&case, &subset.concepts) - subset.kappa).abs() < 1e-5)
        );
        assert_close("greedy start", &[found.best_subsets[0].kappa], &best[..1], 1e-5);
        // 4,096 orderings leave a standard error of at most 0.002 here.
        assert_close("sampled interactions", &found.interactions.unwrap().concat(), &interactions, 0.006);
    }
}

#[test]
fn missing_directions_are_the_best_to_add() {
    for (rows, width) in [(200, 20), (400, 300), (60, 500)] {
        let case = Case::new(rows, width, 3, 0.8, 2);
        let centred = Mat::from_fn(rows, width, |row, column| {
            case.samples[(row, column)] - case.samples.col(column).sum() / rows as f64
        });
        let basis = case.concepts.thin_svd().unwrap().V().to_owned();
        let sizes = (&centred - &centred * &basis * basis.transpose()).singular_values().unwrap();
        let gains: Vec<f64> = sizes[..5].iter().map(|size| size * size / centred.squared_norm_l2()).collect();
        for engine in ENGINES.iter() {
            let found = case.run(engine, &Options::only(&[Analysis::Missing])).unwrap();
            let missing = found.missing.unwrap();
            assert_close("gains", &missing.iter().map(|direction| direction.gain).collect::<Vec<_>>(), &gains, 2e-5);
            let first = Mat::from_fn(1, width, |_, column| missing[0].vector[column]);
            assert_close(
                "added",
                &[kappa(&case, faer::concat![[case.concepts], [first]])],
                &[found.kappa + gains[0]],
                2e-5,
            );

            let scores = &centred * first.transpose();
            let scores = scores.col_as_slice(0).iter().map(|score| score / scores.norm_l2() * (rows as f64).sqrt());
            let mut ranked: Vec<(f64, usize)> = scores.zip(0..).collect();
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (low, high) = (&missing[0].low, &missing[0].high);
            assert_eq!([low[0].row, low[4].row, high[0].row], [ranked[0].1, ranked[4].1, ranked[rows - 1].1]);
            assert_close("score", &[high[0].score], &[ranked[rows - 1].0], 1e-3);
        }
    }
}

#[test]
fn candidates_are_ranked_by_what_they_add() {
    let mut case = Case::new(150, 30, 12, 0.7, 3);
    let mut pool = case.concepts.get(2.., ..).to_owned();
    case.concepts.truncate(2, 30);
    pool.row_mut(0).copy_from(case.concepts.row(0) + case.concepts.row(1));
    let with = |rows: &[usize]| {
        kappa(
            &case,
            faer::concat![[case.concepts], [Mat::from_fn(rows.len(), 30, |row, column| pool[(rows[row], column)])]],
        )
    };
    let gains: Vec<f64> = (0..10).map(|row| with(&[row]) - with(&[])).collect();
    let (samples, [concepts, candidates]) =
        (array(&case.samples), [&case.concepts, &pool].map(|vectors| Concepts::new(&array(vectors)).unwrap()));
    for engine in ENGINES.iter() {
        let found = engine.load(&samples).unwrap().rank_candidates(&concepts, &candidates, 2).unwrap();
        assert_close("gains", &found.gains, &gains, 1e-5);
        let first = found.picks[0].index;
        let best_second = (0..10).map(|row| with(&[first, row]) - with(&[first])).fold(0.0, f64::max);
        assert_close(
            "picks",
            &[found.picks[0].gain, found.picks[1].gain],
            &[gains.iter().copied().fold(0.0, f64::max), best_second],
            1e-5,
        );
    }
}
