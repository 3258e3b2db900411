//! The worth of every coalition, by elimination on the concepts' Gram matrices in float64.
//!
//! Adding a concept to a coalition removes its direction from the concepts still to come. The first
//! concepts are decided depth-first, on separate cores. The last ones are decided breadth-first in
//! tables, where one vector instruction serves several coalitions.

use faer::Mat;
use pulp::Simd;
use rayon::prelude::*;

use super::vector::vectorized;
use crate::Result;
use crate::backend::{Game, get_members, host};
use crate::progress::ProgressReporter;

/// Concepts decided in a table. Its entries then fit a core's cache.
const TABLE_CONCEPTS: usize = 11;
/// Concepts whose choices are handed to the cores as separate tasks.
const TASK_CONCEPTS: usize = 8;

/// The worths of the coalitions that agree on the leading concepts.
pub(crate) struct Table<'a> {
    /// Bit `i` is set if concept `i` is in these coalitions.
    pub leading: u64,
    /// The bits of an index stand for the remaining concepts, in order.
    pub worths: &'a [f64],
}

/// Inner products of the concepts' parts outside a coalition's span: plain, and weighted by variance.
/// Only entries with row ≥ column are kept up.
#[derive(Clone)]
pub(crate) struct Residuals {
    gram: Mat<f64>,
    moment: Mat<f64>,
    worth: f64,
}

/// The inverse of a concept's squared residual length, or 0 if the coalition already spans it.
#[inline(always)]
fn inverse(square: f64, floor: f64) -> f64 {
    if square > floor { 1.0 / square } else { 0.0 }
}

impl Residuals {
    /// For the empty coalition.
    pub fn new(game: &Game) -> Self {
        let (coordinates, transposed) = (game.coordinates.as_ref(), game.coordinates.transpose());
        let moment = host::product(transposed, host::scale_rows(coordinates, &game.variances).as_ref());
        Self { gram: host::product(transposed, coordinates), moment, worth: 0.0 }
    }

    /// Those of the empty coalition, with the concepts in this order.
    pub fn reordered(&self, order: &[usize]) -> Self {
        let reorder = |matrix: &Mat<f64>| {
            Mat::from_fn(order.len(), order.len(), |row, column| matrix[(order[row], order[column])])
        };
        Self { gram: reorder(&self.gram), moment: reorder(&self.moment), worth: self.worth }
    }

    /// How much more a later concept gains after an earlier one than without it.
    #[inline]
    pub fn synergy(&self, earlier: usize, later: usize, floor: f64) -> f64 {
        let weight = self.gram[(later, earlier)] * inverse(self.gram[(earlier, earlier)], floor);
        let (square, moment) = (self.gram[(later, later)], self.moment[(later, later)]);
        let moment_after =
            moment - weight * (2.0 * self.moment[(later, earlier)] - weight * self.moment[(earlier, earlier)]);
        moment_after * inverse(square - weight * self.gram[(later, earlier)], floor) - moment * inverse(square, floor)
    }

    /// Writes the residuals of the concepts after `pivot`, once it has joined, to `result`.
    #[inline(always)]
    pub fn add_concept(&self, pivot: usize, floor: f64, result: &mut Self) {
        let (gram, moment) = (self.gram.col_as_slice(pivot), self.moment.col_as_slice(pivot));
        let inverse = inverse(gram[pivot], floor);
        let gain = moment[pivot] * inverse;
        result.worth = self.worth + gain;
        for column in pivot + 1..gram.len() {
            let weight = gram[column] * inverse;
            let cross = moment[column] * inverse - weight * gain;
            let (old_gram, old_moment) = (self.gram.col_as_slice(column), self.moment.col_as_slice(column));
            let (new_gram, new_moment) = (result.gram.col_as_slice_mut(column), result.moment.col_as_slice_mut(column));
            for row in column..gram.len() {
                new_gram[row] = old_gram[row] - weight * gram[row];
                new_moment[row] = old_moment[row] - weight * moment[row] - cross * gram[row];
            }
        }
    }
}

/// [`Residuals`] for many coalitions at once. Concept `i` has an entry for each later concept and
/// each of the 2^i choices among the earlier ones, stored as `[later][choice]`.
struct Tables {
    gram: Vec<Vec<f64>>,
    moment: Vec<Vec<f64>>,
    worths: Vec<f64>,
    inverses: Vec<f64>,
    weights: Vec<f64>,
    crosses: Vec<f64>,
}

impl Tables {
    fn new(concepts: usize) -> Self {
        let entries: Vec<_> = (0..concepts).map(|index| vec![0.0; (concepts - index) << index]).collect();
        let row = vec![0.0; 1 << concepts];
        Self {
            gram: entries.clone(),
            moment: entries,
            worths: row.clone(),
            inverses: row.clone(),
            weights: row.clone(),
            crosses: row,
        }
    }

    /// Doubles the coalitions once per concept: the first half goes without it and the second with it.
    #[inline(always)]
    fn fill(&mut self, start: &Residuals, floor: f64) {
        let concepts = self.gram.len();
        let first = start.gram.nrows() - concepts;
        for column in 0..concepts {
            for row in column..concepts {
                self.gram[column][(row - column) << column] = start.gram[(first + row, first + column)];
                self.moment[column][(row - column) << column] = start.moment[(first + row, first + column)];
            }
        }
        self.worths[0] = start.worth;
        // With the count known at compile time, the narrow levels need no loops.
        for pivot in 0..concepts {
            match pivot {
                0 => self.double(0, floor),
                1 => self.double(1, floor),
                2 => self.double(2, floor),
                3 => self.double(3, floor),
                4 => self.double(4, floor),
                _ => self.double(pivot, floor),
            }
        }
    }

    #[inline(always)]
    fn double(&mut self, pivot: usize, floor: f64) {
        let count = 1 << pivot;
        let ((gram, later_grams), (moment, later_moments)) =
            (self.gram.split_at_mut(pivot + 1), self.moment.split_at_mut(pivot + 1));
        let (gram, moment) = (gram[pivot].as_slice(), moment[pivot].as_slice());
        let (inverses, weights, crosses) =
            (&mut self.inverses[..count], &mut self.weights[..count], &mut self.crosses[..count]);
        let (squares, moments) = (&gram[..count], &moment[..count]);
        let (without, with) = self.worths[..2 * count].split_at_mut(count);
        for choice in 0..count {
            inverses[choice] = inverse(squares[choice], floor);
            with[choice] = without[choice] + moments[choice] * inverses[choice];
        }
        let later = later_grams.len();
        for (column, (grams, moment_rows)) in later_grams.iter_mut().zip(later_moments).enumerate() {
            let (column_gram, column_moment) =
                (&gram[(column + 1) * count..][..count], &moment[(column + 1) * count..][..count]);
            for choice in 0..count {
                weights[choice] = column_gram[choice] * inverses[choice];
                crosses[choice] = (column_moment[choice] - weights[choice] * moments[choice]) * inverses[choice];
            }
            for row in column..later {
                let at = (row - column) << (pivot + 1 + column);
                let (grams, moments) = (&mut grams[at..][..2 * count], &mut moment_rows[at..][..2 * count]);
                let (row_gram, row_moment) =
                    (&gram[(row + 1) * count..][..count], &moment[(row + 1) * count..][..count]);
                eliminate(grams, moments, weights, crosses, row_gram, row_moment);
            }
        }
    }
}

/// Fills the second halves of `grams` and `moments` from the first.
#[inline(always)]
fn eliminate(grams: &mut [f64], moments: &mut [f64], weights: &[f64], crosses: &[f64], gram: &[f64], moment: &[f64]) {
    let count = weights.len();
    let ((old_gram, new_gram), (old_moment, new_moment)) = (grams.split_at_mut(count), moments.split_at_mut(count));
    for choice in 0..count {
        new_gram[choice] = old_gram[choice] - weights[choice] * gram[choice];
        new_moment[choice] = old_moment[choice] - weights[choice] * moment[choice] - crosses[choice] * gram[choice];
    }
}

/// One task's depth-first walk.
struct Walk<F> {
    floor: f64,
    tables: Tables,
    visit: F,
}

impl<F: FnMut(Table<'_>) -> Result<()>> Walk<F> {
    fn visit_subtree(
        &mut self,
        concept: usize,
        leading: u64,
        state: &Residuals,
        spare: &mut [Residuals],
    ) -> Result<()> {
        let Some((next, spare)) = spare.split_first_mut() else {
            vectorized!(|_| self.tables.fill(state, self.floor));
            return (self.visit)(Table { leading, worths: &self.tables.worths });
        };
        self.visit_subtree(concept + 1, leading, state, spare)?;
        state.add_concept(concept, self.floor, next);
        self.visit_subtree(concept + 1, leading | 1 << concept, next, spare)
    }
}

/// Shows every coalition's worth to `visit`, once. Returns each task's state, in a fixed order.
pub(crate) fn fold<S: Send>(
    game: &Game,
    reporter: &ProgressReporter,
    start: impl Fn() -> S + Sync,
    visit: impl Fn(&mut S, Table<'_>) + Sync,
) -> Result<Vec<S>> {
    let (players, floor) = (game.players(), game.tolerance.powi(2));
    let root = Residuals::new(game);
    let varying = players.saturating_sub(TABLE_CONCEPTS)..players;
    let task_concepts = varying.start.saturating_sub(4).min(TASK_CONCEPTS);
    let stage = reporter.stage("enumerating coalitions", 1 << varying.start);
    let run = |leading: u64| {
        let (mut residuals, mut next, mut state) = (root.clone(), root.clone(), start());
        for concept in (0..task_concepts).filter(|concept| leading >> concept & 1 == 1) {
            residuals.add_concept(concept, floor, &mut next);
            std::mem::swap(&mut residuals, &mut next);
        }
        let visit = |table: Table<'_>| {
            visit(&mut state, table);
            stage.advance(1)
        };
        let mut spare = vec![next; varying.start - task_concepts];
        let mut walk = Walk { floor, tables: Tables::new(varying.len()), visit };
        walk.visit_subtree(task_concepts, leading, &residuals, &mut spare)?;
        Ok(state)
    };
    (0..1 << task_concepts).into_par_iter().map(run).collect()
}

/// Coalitions that are weighted together.
const RUN: usize = 32;

/// Sums of weighted worths, from which the Shapley values follow.
struct Sums {
    /// Per concept, over the coalitions that hold it. Only the leading concepts are added here.
    leading: Vec<f64>,
    /// Per choice of the varying concepts, over all tables.
    inside: Vec<f64>,
    everywhere: f64,
}

/// Adds each worth times its inside weight to `totals`, and returns the sums under both weights.
#[inline(always)]
fn sum_weighted<S: Simd>(
    simd: S,
    runs: &[[f64; RUN]],
    inside: &[[f64; RUN]],
    everywhere: &[[f64; RUN]],
    totals: &mut [f64],
) -> [f64; 2] {
    let mut sums = [simd.splat_f64s(0.0); 2];
    for (run, (worths, totals)) in runs.iter().zip(totals.as_chunks_mut::<RUN>().0).enumerate() {
        let size = run.count_ones() as usize;
        let (worths, totals) = (S::as_simd_f64s(worths).0, S::as_mut_simd_f64s(totals).0);
        let (inside, everywhere) = (S::as_simd_f64s(&inside[size]).0, S::as_simd_f64s(&everywhere[size]).0);
        let mut parts = [simd.splat_f64s(0.0); 2];
        for index in 0..worths.len() {
            let weighted = simd.mul_f64s(inside[index], worths[index]);
            totals[index] = simd.add_f64s(totals[index], weighted);
            parts =
                [simd.add_f64s(parts[0], weighted), simd.mul_add_e_f64s(everywhere[index], worths[index], parts[1])];
        }
        sums = [simd.add_f64s(sums[0], parts[0]), simd.add_f64s(sums[1], parts[1])];
    }
    [simd.reduce_sum_f64s(sums[0]), simd.reduce_sum_f64s(sums[1])]
}

pub(crate) fn shapley(game: &Game, reporter: &ProgressReporter) -> Result<Vec<f64>> {
    let players = game.players();
    let (inside, everywhere) = game.get_shapley_weights();
    // The weights along a run of consecutive coalitions depend only on the size of its first.
    let along_runs = |weights: &[f64]| -> Vec<[f64; RUN]> {
        let weight = |size: usize, index: usize| weights.get(size + index.count_ones() as usize).copied();
        (0..=players).map(|size| std::array::from_fn(|index| weight(size, index).unwrap_or(0.0))).collect()
    };
    let (inside, everywhere) = (along_runs(&inside), along_runs(&everywhere));
    let varying = players.min(TABLE_CONCEPTS);
    let start = || Sums { leading: vec![0.0; players], inside: vec![0.0; RUN.max(1 << varying)], everywhere: 0.0 };
    let tasks = fold(game, reporter, start, |sums, table| {
        let (runs, rest) = table.worths.as_chunks::<RUN>();
        // A table of fewer than five concepts is shorter than a run.
        let short = [std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0.0))];
        let (runs, size) = (if runs.is_empty() { &short } else { runs }, table.leading.count_ones() as usize);
        let [total, everywhere] =
            vectorized!(|simd| sum_weighted(simd, runs, &inside[size..], &everywhere[size..], &mut sums.inside));
        sums.everywhere += everywhere;
        get_members(table.leading).for_each(|concept| sums.leading[concept] += total);
    })?;
    let mut values = vec![0.0; players];
    for mut sums in tasks {
        sums.inside.truncate(1 << varying);
        for concept in (players - varying..players).rev() {
            let with = sums.inside.split_off(sums.inside.len() / 2);
            sums.leading[concept] = with.iter().sum();
            sums.inside.iter_mut().zip(with).for_each(|(without, with)| *without += with);
        }
        values.iter_mut().zip(&sums.leading).for_each(|(value, sum)| *value += sum - sums.everywhere);
    }
    Ok(values)
}
