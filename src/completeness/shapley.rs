//! The choice between exact and sampled Shapley values, and the sampler's stopping rule.

use std::ops::Range;

use faer::{Mat, MatRef};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::reference::{QUICK_BY_DEFINITION, by_definition};
use super::span::{MIN_SINGULAR_VALUE, Span};
use super::{Analysis, Options, Sampling, Shapley, ShapleyMethod, Solver};
use crate::backend::cpu::coalitions;
use crate::backend::{Game, Orderings};
use crate::progress::ProgressReporter;
use crate::{Error, Result};

/// Each stratum of coalition sizes ends this many times later than the one before.
const STRATUM_GROWTH: usize = 6;
/// Multiplications that a stratum's first orderings may take.
const PILOT_WORK: usize = 1 << 27;
/// The same for any one round, so that a long job still reports progress.
const ROUND_WORK: usize = 1 << 33;
/// Fewer pairs would give standard errors too rough to stop on.
const FEWEST_PAIRS: usize = 6;
const MOST_PAIRS_PER_ROUND: usize = 2048;

pub(super) fn check_limit(concepts: usize, options: &Options) -> Result<()> {
    let is_wanted = [Analysis::ShapleyGlobal, Analysis::ShapleySignificant, Analysis::Redundancy]
        .into_iter()
        .any(|analysis| options.wants(analysis));
    if !is_wanted || options.shapley != ShapleyMethod::Exact {
        return Ok(());
    }
    let what = "the number of concepts for exact Shapley values";
    Error::check_limit(what, concepts, Options::MAX_EXACT, "set shapley = \"sampled\"")
}

pub(super) fn is_exact(solver: &dyn Solver, game: &Game, options: &Options) -> bool {
    match options.shapley {
        ShapleyMethod::Auto => game.players() <= solver.max_exact_players(),
        method => method == ShapleyMethod::Exact,
    }
}

/// `covariance` is on the span's axes.
pub(super) fn values(
    solver: &dyn Solver,
    span: &Span,
    covariance: MatRef<'_, f64>,
    options: &Options,
) -> Result<Shapley> {
    let game = span.game(covariance, span.rank)?;
    if !is_exact(solver, &game, options) {
        return sample(solver, &game, options);
    }
    let is_checkable = span.rank < game.players() && game.players() <= QUICK_BY_DEFINITION;
    let values = match is_checkable.then(|| span.game(covariance, span.axes.ncols())).transpose()? {
        Some(whole) if is_borderline(&whole)? => by_definition(&whole, solver.reporter())?,
        _ => solver.exact_shapley(&game)?,
    };
    // No concept can lower a coalition's worth, so a negative value is rounding.
    Ok(Shapley { values: values.into_iter().map(|value| value.max(0.0)).collect(), sampling: None })
}

/// Enumeration drops a concept by the length of its residual, and the definition drops a direction
/// by its singular value. They agree unless the values depend on where the tolerance lies.
fn is_borderline(game: &Game) -> Result<bool> {
    let values = |tolerance| coalitions::shapley(&Game { tolerance, ..game.clone() }, &ProgressReporter::default());
    let (strict, lenient) = (values(20.0 * game.tolerance)?, values(10.0 * MIN_SINGULAR_VALUE)?);
    Ok(strict.iter().zip(lenient).any(|(strict, lenient)| (strict - lenient).abs() > 2e-6))
}

/// The estimate of what coalitions of some sizes contribute to each value.
struct Stratum {
    sizes: Range<usize>,
    /// Multiplications for an ordering and its reverse, whose errors partly cancel.
    pair_work: usize,
    pairs: usize,
    wanted: usize,
    sums: Vec<f64>,
    squares: Vec<f64>,
}

impl Stratum {
    fn new(game: &Game, sizes: Range<usize>) -> Self {
        let pair_work = 2 * (sizes.end + 2) * game.players() * game.variances.len().max(32);
        let (wanted, zeros) = ((PILOT_WORK / pair_work).clamp(FEWEST_PAIRS, 512), vec![0.0; game.players()]);
        Self { sizes, pair_work, pairs: 0, wanted, sums: zeros.clone(), squares: zeros }
    }

    fn draw(&self, most_pairs: usize, random: &mut Xoshiro256PlusPlus) -> Orderings {
        let affordable = (ROUND_WORK / self.pair_work).clamp(FEWEST_PAIRS, MOST_PAIRS_PER_ROUND);
        let (mut order, mut orders): (Vec<u32>, _) = ((0..self.sums.len() as u32).collect(), Vec::new());
        for _ in self.pairs..self.wanted.min(most_pairs).min(self.pairs + affordable) {
            order.shuffle(random);
            orders.extend(order.iter().chain(order.iter().rev()));
        }
        Orderings { orders, sizes: self.sizes.clone() }
    }

    fn add(&mut self, gains: &Mat<f64>) {
        for pair in 0..gains.ncols() / 2 {
            for (concept, (sum, square)) in self.sums.iter_mut().zip(&mut self.squares).enumerate() {
                let gain = gains[(concept, 2 * pair)].midpoint(gains[(concept, 2 * pair + 1)]);
                *sum += gain;
                *square += gain * gain;
            }
            self.pairs += 1;
        }
    }

    fn mean(&self, concept: usize) -> f64 {
        self.sums[concept] / self.pairs as f64
    }

    /// The variance of one pair's estimate.
    fn variance(&self, concept: usize) -> f64 {
        (self.squares[concept] - self.sums[concept] * self.mean(concept)).max(0.0) / (self.pairs - 1) as f64
    }
}

/// Gains vary most among small coalitions, which are also the cheapest to reach. So the sizes are
/// split into strata, and each gets orderings in proportion to its deviation over the root of its cost.
fn sample(solver: &dyn Solver, game: &Game, options: &Options) -> Result<Shapley> {
    let players = game.players();
    let mut ends: Vec<usize> =
        std::iter::successors(Some(players), |end| Some(end / STRATUM_GROWTH).filter(|&end| end >= 3)).collect();
    ends.push(0);
    let mut strata: Vec<Stratum> = ends.windows(2).map(|ends| Stratum::new(game, ends[1]..ends[0])).collect();
    let most_pairs = (options.max_permutations / 2 / strata.len()).max(2);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(options.seed);
    loop {
        let batches: Vec<Orderings> = strata.iter().map(|stratum| stratum.draw(most_pairs, &mut random)).collect();
        strata
            .iter_mut()
            .zip(solver.permutation_gains(game, &batches)?)
            .for_each(|(stratum, gains)| stratum.add(&gains));

        let total = |part: &dyn Fn(&Stratum, usize) -> f64| -> Vec<f64> {
            (0..players).map(|concept| strata.iter().map(|stratum| part(stratum, concept)).sum()).collect()
        };
        let (means, variances) =
            (total(&Stratum::mean), total(&|stratum, concept| stratum.variance(concept) / stratum.pairs as f64));
        let allowed = (options.shapley_error * means.iter().copied().fold(0.0, f64::max)).powi(2);
        let worst = (0..players).max_by(|&a, &b| variances[a].total_cmp(&variances[b])).unwrap_or(0);
        let effort: f64 =
            strata.iter().map(|stratum| (stratum.variance(worst) * stratum.pair_work as f64).sqrt()).sum();
        for stratum in &mut strata {
            let needed = 1.2 * effort * (stratum.variance(worst) / stratum.pair_work as f64).sqrt() / allowed;
            // The largest of many rough errors overstates the need, so grow at most threefold.
            stratum.wanted = (needed.ceil() as usize).clamp(stratum.pairs, 3 * stratum.pairs).min(most_pairs);
        }
        if variances[worst] <= allowed || strata.iter().all(|stratum| stratum.wanted == stratum.pairs) {
            // The true values sum to the worth, so scaling to it only removes error.
            let scale = game.variances.iter().sum::<f64>() / means.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            let permutations = strata.iter().map(|stratum| 2 * stratum.pairs).sum();
            let sampling = Sampling { permutations, standard_errors: variances.into_iter().map(f64::sqrt).collect() };
            return Ok(Shapley {
                values: means.iter().map(|mean| (mean * scale).max(0.0)).collect(),
                sampling: Some(sampling),
            });
        }
        solver.reporter().stage("sampling orderings", 100).advance((100.0 * allowed / variances[worst]) as usize)?;
    }
}
