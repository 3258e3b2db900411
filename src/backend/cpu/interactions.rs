//! Exact interaction indices and best coalitions, from the tables of coalition worths.

use faer::Mat;

use super::coalitions::{self, Table};
use crate::Result;
use crate::backend::{Game, Interactions, get_members};
use crate::progress::ProgressReporter;

/// The sums of the three terms of [`Game::get_interaction_weights`].
struct Terms {
    constant: f64,
    singles: Vec<f64>,
    /// Lower triangle.
    pairs: Mat<f64>,
    /// The b and c terms by choice among a table's own concepts, which are assigned to concepts and pairs at the end.
    by_choice: [Vec<f64>; 2],
    scratch: Vec<f64>,
    /// Per size, the best worth and its coalition.
    best: Vec<(f64, u64)>,
}

/// For each bit of an index, the sum of the values that have it; then the sum of all. Overwrites them.
fn sum_by_bit(mut values: &mut [f64]) -> Vec<f64> {
    let mut sums = vec![0.0; values.len().ilog2() as usize];
    for sum in sums.iter_mut().rev() {
        let (without, with) = values.split_at_mut(values.len() / 2);
        *sum = with.iter().sum();
        without.iter_mut().zip(with).for_each(|(without, with)| *without += *with);
        values = without;
    }
    sums.push(values[0]);
    sums
}

impl Terms {
    fn add(&mut self, Table { leading, worths }: Table<'_>, weights: &[[f64; 3]]) {
        let (first, shared) = (self.singles.len() - worths.len().ilog2() as usize, leading.count_ones());
        self.by_choice.iter_mut().chain([&mut self.scratch]).for_each(|terms| terms.resize(worths.len(), 0.0));
        let (mut constant, mut single) = (0.0, 0.0);
        for (choice, &worth) in worths.iter().enumerate() {
            let size = (shared + choice.count_ones()) as usize;
            let [a, b, c] = weights[size].map(|weight| weight * worth);
            (constant, single, self.scratch[choice]) = (constant + a, single + b, c);
            self.by_choice[0][choice] += b;
            self.by_choice[1][choice] += c;
            if worth > self.best[size].0 {
                self.best[size] = (worth, leading | (choice as u64) << first);
            }
        }
        self.constant += constant;
        let sums = sum_by_bit(&mut self.scratch);
        for concept in get_members(leading) {
            self.singles[concept] += single;
            get_members(leading)
                .filter(|&other| other > concept)
                .for_each(|other| self.pairs[(other, concept)] += sums[sums.len() - 1]);
            (first..self.singles.len()).for_each(|other| self.pairs[(other, concept)] += sums[other - first]);
        }
    }

    /// This task's part of the lower triangle.
    fn finish(mut self) -> Mat<f64> {
        let (players, [singles, pairs]) = (self.singles.len(), &mut self.by_choice);
        let first = players - singles.len().ilog2() as usize;
        self.singles[first..].copy_from_slice(&sum_by_bit(singles)[..players - first]);
        for concept in (first..players).rev() {
            let mut with = pairs.split_off(pairs.len() / 2);
            pairs.iter_mut().zip(&with).for_each(|(without, with)| *without += with);
            (first..concept).zip(sum_by_bit(&mut with)).for_each(|(other, sum)| self.pairs[(concept, other)] = sum);
        }
        let index = |row, column| self.constant + self.singles[row] + self.singles[column] + self.pairs[(row, column)];
        Mat::from_fn(players, players, |row, column| if row > column { index(row, column) } else { 0.0 })
    }
}

pub(crate) fn compute_interactions(game: &Game, reporter: &ProgressReporter) -> Result<Interactions> {
    let (players, weights) = (game.players(), game.get_interaction_weights());
    let create_terms = || Terms {
        constant: 0.0,
        singles: vec![0.0; players],
        pairs: Mat::zeros(players, players),
        by_choice: Default::default(),
        scratch: Vec::new(),
        best: vec![(f64::NEG_INFINITY, 0); players + 1],
    };
    let tasks = coalitions::fold(game, reporter, create_terms, |terms, table| terms.add(table, &weights))?;
    let find_best = |size: usize| tasks.iter().map(|task| task.best[size]).max_by(|a, b| a.0.total_cmp(&b.0));
    let best_coalitions = (0..=players).filter_map(find_best).collect();
    let indices = tasks.into_iter().fold(Mat::zeros(players, players), |sum, task| sum + task.finish());
    Ok(Interactions { indices, best_coalitions })
}
