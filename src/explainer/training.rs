//! Training from start to end: splits, the concept mapping, and then the output mapping.

use std::time::Instant;

use faer::Mat;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::Serialize;

use super::descent::{Learnt, Length, Lesson};
use super::examples::{check_distinct, split};
use super::network::{Batch, Link};
use super::outputs::Kind;
use super::{
    Evaluation, Examples, Explainer, Head, Mapping, Network, Outputs, Recipe, Scaling, TrainOptions, evaluate, levels,
};
use crate::backend::{Layers, Step};
use crate::data::{Selection, read_finite, slabs};
use crate::{Array, Concepts, Error, Result, Rows};

const FEWEST_STATES: usize = 20;
/// The ElasticNet strengths that are tried, from the sparsest. The last is the published one.
const PENALTIES: [f64; 3] = [1e-3, 1e-4, 1e-5];
/// The share of that penalty that is L1.
const LASSO: f64 = 0.95;
/// The share by which the validation loss must fall to be worth a hidden layer, or a weaker penalty.
const WORTHWHILE: f64 = 0.01;

/// An explainer, and how its training went.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trained {
    /// The model.
    pub explainer: Explainer,
    /// The report.
    pub training: Training,
}

/// What training chose, and how good the result is on states that it never saw.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Training {
    /// On the test set.
    #[serde(flatten)]
    pub test: Evaluation,
    /// Whether no test set was given, so that a random part of the examples served as one.
    pub test_is_split_off: bool,
    /// On the validation split, which the published recipe does not have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation: Option<Evaluation>,
    /// The states that gave gradients.
    pub training_states: usize,
    /// The settings, with the architecture and the penalty that were chosen.
    pub options: TrainOptions,
    /// Steps taken for the concept mapping that was kept, and for the output mapping.
    pub steps: [usize; 2],
    /// How long training and testing took.
    pub seconds: f64,
}

/// Calls `work` with some of the examples' rows, which are in order.
fn on_part<T>(examples: Examples<'_>, rows: &[usize], work: impl FnOnce(Examples<'_>) -> T) -> T {
    let select = |source| Selection::of(source, rows.into());
    let (embeddings, scores) = (select(examples.embeddings), examples.scores.map(select));
    work(Examples {
        embeddings: &embeddings,
        outputs: &examples.outputs.select(rows),
        scores: scores.as_ref().map(|scores| scores as _),
    })
}

pub(crate) fn train<B: Layers>(
    backend: &B,
    examples: Examples<'_>,
    concepts: &[String],
    test: Option<Examples<'_>>,
    options: &TrainOptions,
    budget: u64,
) -> Result<Trained> {
    let start = Instant::now();
    check(examples, concepts, test, options, budget)?;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(options.seed);
    let mut trained = match test {
        Some(test) => Trainer { backend, options, random }.run(examples, concepts, test),
        None => {
            let [kept, held_out] = split(examples.outputs, options.holdout, &mut random)?;
            let trainer = Trainer { backend, options, random };
            on_part(examples, &kept, |kept| on_part(examples, &held_out, |test| trainer.run(kept, concepts, test)))
        }
    }?;
    trained.training.test_is_split_off = test.is_none();
    trained.training.seconds = start.elapsed().as_secs_f64();
    Ok(trained)
}

/// Finds every fault that it can before any time is spent.
fn check(
    examples: Examples<'_>,
    concepts: &[String],
    test: Option<Examples<'_>>,
    options: &TrainOptions,
    budget: u64,
) -> Result<()> {
    let Examples { embeddings, outputs, .. } = examples;
    let (states, width) = (embeddings.count(), embeddings.width());
    options.validate()?;
    examples.check(concepts.len())?;
    check_distinct("concept_names", concepts)?;
    Error::check_limit("the number of concepts", concepts.len(), Concepts::MAX, "")?;
    if let Some(test) = test {
        test.check(concepts.len())?;
        test.outputs.aligned(&outputs.names, outputs.is_continuous())?;
        let shape = [test.embeddings.count(), test.embeddings.width()];
        crate::data::check_widths(test.embeddings.name(), shape, embeddings.name(), [states, width])?;
    }
    let state_bytes = 8 * (width + 5 * concepts.len() + outputs.names.len()) as u64;
    if states < FEWEST_STATES {
        Err(Error::unreadable(
            embeddings.name(),
            format!("has {states} states, and training needs at least {FEWEST_STATES}"),
        ))
    } else if !outputs.is_continuous() && outputs.names.len() < 2 {
        Err(Error::unreadable(&outputs.input, "every state has the same action, so there is no choice to explain"))
    } else if states as u64 * state_bytes > budget {
        let advice = format!("{} states would fit", budget / state_bytes);
        Err(Error::OverBudget { job: "training", needed: states as u64 * state_bytes, budget, advice })
    } else {
        Ok(())
    }
}

struct Trainer<'a, B> {
    backend: &'a B,
    options: &'a TrainOptions,
    random: Xoshiro256PlusPlus,
}

/// The rows that give gradients, and those that decide.
struct Rota {
    training: Vec<usize>,
    validation: Vec<usize>,
}

/// Both mappings, for one architecture.
struct Candidate {
    mapping: Learnt,
    output: Learnt,
    penalty: f64,
}

/// A matrix with a column per state.
type States = Mat<f32>;

impl<'a, B: Layers> Trainer<'a, B> {
    fn is_published(&self) -> bool {
        self.options.recipe == Recipe::Published
    }

    fn run(mut self, examples: Examples<'_>, concepts: &[String], test: Examples<'_>) -> Result<Trained> {
        let Examples { embeddings, outputs, scores } = examples;
        let (states, count) = (embeddings.count(), concepts.len());
        let scores = scores.ok_or_else(|| Error::bad_option("`concept_scores`", "missing", "given for training"))?;
        let (input, scores) = (scores.name(), read_finite(scores, 0..states)?);
        let edges = levels::edges(input, scores.as_ref(), concepts)?;
        let level = |row: usize, state| levels::level(&edges, row % count, scores[(row % count, state)]);
        let levels = Mat::from_fn(3 * count, states, |row, state| f32::from(level(row, state) == row / count));
        let (targets, output_scaling) = targets(outputs)?;

        let (scaling, rota) = if self.is_published() {
            (Scaling::none(embeddings.width()), Rota { training: (0..states).collect(), validation: Vec::new() })
        } else {
            let [mut training, validation] = split(outputs, self.options.holdout, &mut self.random)?;
            training.shuffle(&mut self.random);
            (Scaling::standardizing(embeddings)?, Rota { training, validation })
        };
        let mut inputs = States::zeros(embeddings.width(), states);
        for rows in slabs(embeddings) {
            inputs.subcols_mut(rows.start, rows.len()).copy_from(scaling.apply(embeddings, rows)?);
        }
        let (width, link) = (inputs.nrows(), if outputs.is_continuous() { Link::Identity } else { Link::Softmax(1) });
        let concept_lesson =
            self.lesson("learning concepts", Link::Softmax(count), &rota, [&inputs, &levels], 100, |inputs| inputs);
        let (starts, output_start) = (self.starts(width, 3 * count), self.linear_start(3 * count, targets.nrows()));
        let learn = |start: &Network<_>| {
            let mapping = self.concept_mapping(&concept_lesson, start)?;
            // No gradient reaches the concept mapping: its probabilities are worked out once.
            let frozen = mapping.network.upload(self.backend);
            let probabilities = |inputs| frozen.predict(self.backend, &inputs, Link::Softmax(count));
            let lesson = self.lesson("learning outputs", link, &rota, [&inputs, &targets], 200, probabilities);
            let (output, penalty) = self.output_mapping(&lesson, &output_start)?;
            Ok(Candidate { mapping, output, penalty })
        };
        // A hidden layer can fit the levels better and still say less about the outputs, so both losses decide.
        let loss = |candidate: &Candidate| candidate.mapping.loss + candidate.output.loss;
        let candidates = starts.par_iter().map(learn).collect::<Result<Vec<_>>>()?;
        let best = candidates
            .into_iter()
            .reduce(|simple, next| if loss(&next) < (1.0 - WORTHWHILE) * loss(&simple) { next } else { simple });
        let Candidate { mapping, output, penalty } = best.expect("there is at least one architecture");

        let unscaled = |output: usize, value: f64| {
            if output_scaling.factor[output] > 0.0 { value / output_scaling.factor[output] } else { 0.0 }
        };
        let (weight, bias) = (&output.network.0[0], &output.network.0[1]);
        let head = Head {
            concepts: concepts.into(),
            outputs: outputs.names.clone(),
            is_continuous: outputs.is_continuous(),
            weight: Mat::from_fn(weight.nrows(), weight.ncols(), |row, output| unscaled(output, weight[(row, output)])),
            bias: (0..bias.nrows())
                .map(|output| unscaled(output, bias[(output, 0)]) + output_scaling.shift[output])
                .collect(),
            usual: (2 * count..3 * count).map(|row| f64::from(levels.row(row).sum()) / states as f64).collect(),
        };
        let chosen = if mapping.network.0.len() > 2 { Mapping::Hidden } else { Mapping::Linear };
        let explainer = Explainer { scaling, mapping: mapping.network, edges: Some(edges), head, columns: None };
        let judge = |examples: Examples<'_>| evaluate(self.backend, &explainer, examples);
        let training = Training {
            test: judge(test)?,
            test_is_split_off: false,
            validation: (!self.is_published()).then(|| on_part(examples, &rota.validation, judge)).transpose()?,
            training_states: rota.training.len(),
            options: TrainOptions { mapping: chosen, penalty: Some(penalty), ..self.options.clone() },
            steps: [mapping.steps, output.steps],
            seconds: 0.0,
        };
        Ok(Trained { explainer, training })
    }

    /// Cuts the states into batches on the device, and passes each batch's inputs through `prepare`.
    fn lesson(
        &self,
        stage: &'static str,
        link: Link,
        rota: &Rota,
        [inputs, targets]: [&States; 2],
        published_batch: usize,
        prepare: impl Fn(B::Matrix) -> B::Matrix,
    ) -> Lesson<'a, B> {
        let backend = self.backend;
        let count = rota.training.len();
        // Even batches, since a short last one would make for a noisy step.
        let even = count.div_ceil(count.div_ceil((count / 128).next_power_of_two().clamp(128, 512)));
        let gather = |states: &States, rows: &[usize]| {
            Mat::from_fn(rows.len(), states.nrows(), |row, column| states[(column, rows[row])])
        };
        let inputs = |rows: &[usize]| prepare(backend.upload_f32(gather(inputs, rows).as_ref()));
        let batch = |rows| Batch { inputs: inputs(rows), targets: backend.upload_f32(gather(targets, rows).as_ref()) };
        let training =
            rota.training.chunks(if self.is_published() { published_batch } else { even }).map(batch).collect();
        let validation = rota
            .validation
            .chunks(backend.batch_rows().min(2048))
            .map(|rows| (inputs(rows), gather(targets, rows)))
            .collect();
        Lesson { backend, stage, link, training, validation }
    }

    /// The first weights of each architecture that is to be tried, the simplest first.
    fn starts(&mut self, inputs: usize, outputs: usize) -> Vec<Network<Mat<f64>>> {
        let TrainOptions { mapping, hidden, .. } = *self.options;
        let tries_linear = mapping == Mapping::Linear || (mapping == Mapping::Auto && !self.is_published());
        let linear = tries_linear.then(|| self.linear_start(inputs, outputs));
        let hidden =
            (mapping != Mapping::Linear).then(|| Network::random(inputs, Some(hidden), outputs, &mut self.random));
        linear.into_iter().chain(hidden).collect()
    }

    fn linear_start(&mut self, inputs: usize, outputs: usize) -> Network<Mat<f64>> {
        if self.is_published() {
            Network::random(inputs, None, outputs, &mut self.random)
        } else {
            Network::zeros(inputs, outputs)
        }
    }

    fn concept_mapping(&self, lesson: &Lesson<'_, B>, start: &Network<Mat<f64>>) -> Result<Learnt> {
        if self.is_published() {
            return lesson.learn(start, Step { rate: 0.005, momentum: 0.25, ..Step::default() }, Length::Epochs(200));
        }
        // Adam moves every weight alike, so a wide input needs a lower rate.
        let rate = 0.003 * (128.0 / start.0[0].nrows() as f32).sqrt();
        let step = Step { is_adaptive: true, rate, momentum: 0.9, decay: 0.1, ..Step::default() };
        lesson.learn(start, step, Length::Plateau { gain: 0.01, rounds: 64, seed: self.options.seed })
    }

    /// Returns the penalty too.
    fn output_mapping(&self, lesson: &Lesson<'_, B>, start: &Network<Mat<f64>>) -> Result<(Learnt, f64)> {
        let step = |rate, penalty: f64| {
            let [lasso, ridge] = [LASSO, 1.0 - LASSO].map(|share| (share * penalty) as f32);
            Step { is_adaptive: true, rate, momentum: 0.9, lasso, ridge, ..Step::default() }
        };
        if self.is_published() {
            let penalty = self.options.penalty.unwrap_or(PENALTIES[2]);
            return Ok((lesson.learn(start, step(0.075, penalty), Length::Epochs(500))?, penalty));
        }
        let rate = if lesson.link == Link::Identity { 0.02 } else { 0.15 };
        let length = Length::Plateau { gain: 0.002, rounds: 48, seed: self.options.seed };
        let mut penalty = self.options.penalty.unwrap_or(PENALTIES[0]);
        let mut best = lesson.learn(start, step(rate, penalty), length)?;
        for &weaker in PENALTIES[1..].iter().filter(|_| self.options.penalty.is_none()) {
            let next = lesson.learn(&best.network, step(rate, weaker), length)?;
            if next.loss >= (1.0 - WORTHWHILE) * best.loss {
                break;
            }
            (best, penalty) = (Learnt { steps: best.steps + next.steps, ..next }, weaker);
        }
        Ok((best, penalty))
    }
}

/// One-hot actions, or standardised values with the scaling that made them so.
fn targets(outputs: &Outputs) -> Result<(States, Scaling)> {
    let (count, states) = (outputs.names.len(), outputs.count());
    match &outputs.kind {
        Kind::Actions(actions) => {
            Ok((Mat::from_fn(count, states, |action, state| f32::from(actions[state] == action)), Scaling::none(count)))
        }
        Kind::Values(values) => {
            let values: Vec<f64> = values.col_iter().flat_map(|state| state.iter().copied()).collect();
            let values = Array::from_vec(values, count)?.named(&outputs.input);
            let scaling = Scaling::standardizing(&values)?;
            Ok((scaling.apply(&values, 0..values.count())?, scaling))
        }
    }
}
