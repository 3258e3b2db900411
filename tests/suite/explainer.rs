//! Training an explainer and asking it, through the library.

use ccgpu::explainer::{
    Examples, Explainer, Mapping, Metric, Outputs, Question, Reading, Recipe, TrainOptions, Trained,
};
use ccgpu::{Array, Backend, Engine, Result};
use faer::Mat;
use proptest::prelude::*;

use crate::support::{ENGINES, array, assert_close, normal, seeded};

pub const NAMES: [&str; 4] = ["load", "loss", "delay", "jitter"];

/// A controller that takes the action of whichever of the first three concepts scores highest.
pub struct World {
    pub embeddings: Mat<f64>,
    pub scores: Mat<f64>,
    pub actions: Vec<&'static str>,
}

impl World {
    pub fn new(states: usize, seed: u64) -> Self {
        let scores = normal(states, NAMES.len(), seed);
        let mixed = &scores * normal(NAMES.len(), 12, 99) + normal(states, 12, seed + 1) * 0.05;
        // Columns of every scale, one with a large offset, and one constant.
        let embeddings = Mat::from_fn(states, 13, |row, column| match column {
            0 => 1000.0 + mixed[(row, 0)],
            12 => 7.0,
            _ => mixed[(row, column)] * 10.0_f64.powi(column as i32 % 5 - 2),
        });
        let best = |row| (0..3).max_by(|&a, &b| scores[(row, a)].total_cmp(&scores[(row, b)])).unwrap();
        Self { actions: (0..states).map(|row| ["shed", "resend", "wait"][best(row)]).collect(), embeddings, scores }
    }

    fn outputs(&self) -> Outputs {
        Outputs::actions("actions", &self.actions).unwrap()
    }

    fn train(&self, engine: &Engine, outputs: &Outputs, adjust: impl Fn(&mut TrainOptions)) -> Result<Trained> {
        let (embeddings, scores) = (array(&self.embeddings).named("embeddings"), array(&self.scores).named("scores"));
        let mut options = TrainOptions::default();
        adjust(&mut options);
        engine.train(Examples { embeddings: &embeddings, outputs, scores: Some(&scores) }, &NAMES, None, &options)
    }
}

fn cpu() -> &'static Engine {
    &ENGINES[1]
}

static MODEL: std::sync::LazyLock<Explainer> = std::sync::LazyLock::new(|| {
    let world = World::new(1500, 1);
    world.train(cpu(), &world.outputs(), |options| options.mapping = Mapping::Hidden).unwrap().explainer
});

fn read(world: &World) -> Reading {
    cpu().read(&MODEL, &array(&world.embeddings)).unwrap()
}

#[test]
fn every_back_end_learns_the_controller_and_reads_states_alike() {
    let (world, fresh) = (World::new(900, 1), World::new(700, 5));
    for engine in ENGINES.iter() {
        let training =
            world.train(engine, &world.outputs(), |options| options.mapping = Mapping::Linear).unwrap().training;
        let found = &training.test;
        assert!(found.fidelity > 0.85 && found.level_accuracy.unwrap() > 0.7 && found.stability > 0.8, "{found:?}");
        assert!(found.majority_rate.unwrap() < 0.4 && found.hard_fidelity < found.fidelity, "{found:?}");
        assert_eq!(found.states + training.validation.unwrap().states + training.training_states, 900);

        let found = engine.read(&MODEL, &array(&fresh.embeddings)).unwrap();
        assert_close("outputs", &found.outputs(), &read(&fresh).outputs(), 1e-4);
    }
}

#[test]
fn marks_follow_their_definitions() {
    let (world, share) = (World::new(500, 9), |count: usize| count as f64 / 500.0);
    let examples = Examples { embeddings: &array(&world.embeddings), outputs: &world.outputs(), scores: None };
    let (found, actions) = (cpu().evaluate(&MODEL, examples).unwrap(), read(&world).actions());
    let agrees = |row: &usize| MODEL.outputs()[actions[*row]] == world.actions[*row];
    assert_eq!((found.fidelity, found.level_accuracy), (share((0..500).filter(agrees).count()), None));
    for each in &found.recall {
        let rows = || (0..500).filter(|&row| world.actions[row] == each.action);
        assert_eq!(each.recall, Some(rows().filter(agrees).count() as f64 / rows().count() as f64));
        assert!(found.majority_rate.unwrap() >= share(rows().count()));
    }
}

#[test]
fn the_test_set_never_shapes_the_model() {
    let world = World::new(400, 1);
    let [first, second] = [2, 30].map(|seed| {
        let (test, outputs) = (World::new(100, seed), world.outputs());
        let examples =
            Examples { embeddings: &array(&world.embeddings), outputs: &outputs, scores: Some(&array(&world.scores)) };
        let test = Examples {
            embeddings: &array(&test.embeddings),
            outputs: &test.outputs(),
            scores: Some(&array(&test.scores)),
        };
        cpu().train(examples, &NAMES, Some(test), &TrainOptions::default()).unwrap().explainer
    });
    assert_eq!(first, second);
}

#[test]
fn a_hidden_layer_is_chosen_where_concepts_are_not_linear() {
    let mut world = World::new(1500, 3);
    world.scores = world.scores.map(|score| score.abs());
    world.actions = (0..1500).map(|row| if world.scores[(row, 0)] > 0.8 { "act" } else { "rest" }).collect();
    let training = world.train(cpu(), &world.outputs(), |_| ()).unwrap().training;
    assert!(training.options.mapping == Mapping::Hidden && training.test.fidelity > 0.9, "{training:?}");
}

#[test]
fn the_published_recipe_runs_its_fixed_epochs() {
    let mut world = World::new(300, 3);
    world.embeddings = &world.scores * normal(4, 12, 8);
    let training = world.train(cpu(), &world.outputs(), |options| options.recipe = Recipe::Published).unwrap().training;
    assert_eq!((training.steps, training.training_states, &training.validation), ([200 * 3, 500 * 2], 255, &None));
    assert!(training.test.fidelity > 0.8, "{training:?}");
}

#[test]
fn continuous_outputs_come_back_in_their_own_units() {
    let world = World::new(1200, 4);
    let values = Mat::from_fn(1200, 2, |row, output| {
        [5e4 + 300.0 * world.scores[(row, 1)], 1e-3 * world.scores[(row, 3)]][output]
    });
    let outputs = Outputs::values(&array(&values)).unwrap().named(&["rate", "margin"]).unwrap();
    let Trained { explainer, training, .. } = world.train(cpu(), &outputs, |_| ()).unwrap();
    // Knowing the level of a normal score explains 79.4% of its variance.
    assert_close("R² from levels", &[training.test.hard_fidelity], &[0.794], 0.05);
    assert!(training.test.fidelity > training.test.hard_fidelity && training.test.majority_rate.is_none());

    let reading = cpu().read(&explainer, &array(&world.embeddings)).unwrap();
    assert!((reading.explain(&Question::default()).unwrap().output - 5e4).abs() < 40.0);
    let mut rows: Vec<usize> = (0..1200).collect();
    rows.sort_by(|&a, &b| values[(a, 1)].total_cmp(&values[(b, 1)]));
    let question = Question {
        states: rows[900..].into(),
        against: rows[..300].into(),
        action: Some("margin".into()),
        instead_of: None,
    };
    assert_eq!(reading.explain(&question).unwrap().contributions[0].concept, "jitter");
}

#[test]
fn scores_that_are_mostly_zero_leave_those_states_absent() {
    let mut world = World::new(900, 6);
    world.scores.col_mut(3).iter_mut().for_each(|score| *score = f64::from(*score > 1.2));
    let explainer = world.train(cpu(), &world.outputs(), |_| ()).unwrap().explainer;
    let exercise = cpu().read(&explainer, &array(&world.embeddings)).unwrap().exercise();
    let rare = exercise.iter().find(|each| each.concept == "jitter").unwrap();
    assert!((0.08..0.15).contains(&rare.in_training) && (rare.dominant - rare.in_training).abs() < 0.05, "{rare:?}");
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn contributions_add_up_to_the_output(seed in 0..1000_u64, state in 0..20_usize, other in 0..20_usize, action in 0..3_usize, kind in 0..4) {
        let (reading, rival) = (read(&World::new(20, seed)), (action + 1) % 3);
        let (outputs, name) = (reading.outputs(), |action: usize| Some(MODEL.outputs()[action].clone()));
        let (is_against, has_rival) = (kind & 1 == 1, kind & 2 == 2);
        let lead = |state: usize| outputs[3 * state + action] - if has_rival { outputs[3 * state + rival] } else { 0.0 };
        let expected = lead(state) - if is_against { lead(other) } else { 0.0 };
        let against = if is_against { vec![other] } else { vec![] };
        let question = Question { states: vec![state], against, action: name(action), instead_of: name(rival).filter(|_| has_rival) };

        let (answer, each) = (reading.explain(&question).unwrap(), reading.contributions(&question).unwrap());
        let parts: f64 = answer.contributions.iter().flat_map(|part| part.levels).sum();
        assert_close("the sum", &[parts + answer.bias, answer.output], &[expected; 2], 1e-9);
        assert_close("the batch", &[each.values.iter().map(|&value| f64::from(value)).sum::<f64>() + each.bias[0]], &[expected], 1e-5);
    }

    #[test]
    fn a_batch_is_explained_by_the_mean_of_its_states(seed in 0..1000_u64) {
        let reading = read(&World::new(7, seed));
        let output = |states| reading.explain(&Question { states, action: Some("wait".into()), ..Question::default() }).unwrap().output;
        assert_close("the mean", &[output(vec![])], &[(0..7).map(|state| output(vec![state])).sum::<f64>() / 7.0], 1e-9);
    }
}

#[test]
fn traces_are_tagged_listed_and_compared() {
    let world = World::new(600, 11);
    // Each trace gathers the states in which one concept is weakest, so that is the tag that it lacks.
    let weakest = |row| (0..4).min_by(|&a, &b| world.scores[(row, a)].total_cmp(&world.scores[(row, b)])).unwrap();
    let names: Vec<String> = (0..600).map(|row| format!("no {}", NAMES[weakest(row)])).collect();
    let traces = read(&world).traces("traces", &names).unwrap();
    assert!(
        traces.traces.len() == 4 && traces.traces.iter().all(|trace| !trace.tags.contains(&trace.name[3..].into()))
    );
    assert_eq!(traces.tagged("loss").unwrap().traces.len(), 3);

    let scores = NAMES.iter().zip([1.0, 2.0, 3.0, 10.0]).map(|(name, gain)| (format!("no {name}"), [5.0, 5.0 + gain]));
    let mut metric = Metric { input: "qoe".into(), scores: scores.collect() };
    let contrasts = traces.compare(&metric).unwrap();
    let (all, last) = (&contrasts[0], &contrasts[4]);
    assert_eq!(
        (&all.concept, all.means, last.concept.as_deref(), last.difference),
        (&None, [5.0, 9.0], Some("jitter"), 2.0)
    );
    assert_close("the error", &[last.standard_error.unwrap()], &[(1.0_f64 / 3.0).sqrt()], 1e-12);
    metric.scores.pop();
    assert_eq!(traces.compare(&metric).unwrap_err().to_string(), "qoe: the trace \"no jitter\" has no scores");
}

#[test]
fn a_concept_that_the_data_avoids_is_a_gap() {
    let (world, embeddings) = (World::new(900, 12), array(&World::new(900, 12).embeddings));
    let calm = ccgpu::Selection::new(&embeddings, |&row| world.scores[(row, 2)] < -0.3);
    let gaps = cpu().read(&MODEL, &calm).unwrap().exercise().into_iter().filter(|each| each.is_gap);
    assert_eq!(gaps.map(|each| each.concept).collect::<Vec<_>>(), ["delay"]);
}

#[test]
fn bad_examples_are_named() {
    let refusal = |world: &World| world.train(cpu(), &world.outputs(), |_| ()).unwrap_err().to_string();
    let spoilt = |spoil: &dyn Fn(&mut World)| {
        let mut world = World::new(60, 1);
        spoil(&mut world);
        refusal(&world)
    };
    assert!(spoilt(&|world| world.actions.truncate(59)).contains("actions has 59 rows, but embeddings has 60"));
    assert!(spoilt(&|world| world.scores.truncate(58, 4)).contains("scores has 58 rows"));
    assert!(spoilt(&|world| world.scores.truncate(60, 3)).contains("holds 3 concepts, but 4 names"));
    assert!(
        spoilt(&|world| world.scores.col_mut(1).fill(0.5))
            .contains("the score of \"loss\" (column 1, counting from 0) is 0.5 in every")
    );
    assert!(spoilt(&|world| world.embeddings[(41, 3)] = f64::NAN).contains("embeddings: row 41, column 3 is NaN"));
    assert!(spoilt(&|world| world.actions.fill("wait")).contains("no choice to explain"));
    assert!(refusal(&World::new(5, 1)).contains("at least 20"));

    let mut world = World::new(30, 1);
    world.actions[17] = "panic";
    let examples = Examples { embeddings: &array(&world.embeddings), outputs: &world.outputs(), scores: None };
    let error = cpu().evaluate(&MODEL, examples).unwrap_err().to_string();
    assert!(
        error.contains("row 17 (counting from 0) has the action \"panic\", which was never seen in training"),
        "{error}"
    );
    assert!(
        cpu().read(&MODEL, &Array::new(&[1e30_f32; 13], 13).unwrap()).unwrap_err().to_string().contains("far outside")
    );
}

#[test]
fn training_can_be_cancelled() {
    let (world, mut engine) = (World::new(200, 1), Engine::new(Backend::Cpu).unwrap());
    engine.on_progress(|_| std::ops::ControlFlow::Break(()));
    assert!(matches!(world.train(&engine, &world.outputs(), |_| ()), Err(ccgpu::Error::Cancelled)));
}

#[cfg(feature = "files")]
#[test]
fn a_saved_model_opens_whole_and_no_damage_goes_unseen() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    MODEL.save(&path).unwrap();
    assert_eq!(Explainer::open(&path).unwrap(), *MODEL);

    let bytes = std::fs::read(&path).unwrap();
    for at in (0..1200).step_by(3).chain((1200..bytes.len()).step_by(499)) {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 7);
        for damaged in [&flipped[..], &bytes[..at]] {
            std::fs::write(&path, damaged).unwrap();
            match Explainer::open(&path) {
                Ok(opened) => assert_eq!(opened, *MODEL, "byte {at}"),
                Err(error) => assert!(error.is_bad_input() && error.to_string().contains("model.safetensors")),
            }
        }
    }
}

#[cfg(feature = "files")]
#[test]
fn a_model_of_format_version_1_still_gives_pytorchs_outputs() {
    let input = |name: &str| ccgpu::files::Input::new(format!("tests/agua/{name}")).rows().unwrap();
    let imported =
        Explainer::import("tests/agua/embed_projection.pt", "tests/agua/final_projection.pt", None, None).unwrap();
    assert_eq!(Explainer::open("tests/agua/version-1.safetensors").unwrap(), imported);
    let expected: Vec<f64> =
        include_str!("../agua/logits.txt").split_whitespace().map(|text| text.parse().unwrap()).collect();
    for engine in ENGINES.iter() {
        assert_close("logits", &engine.read(&imported, &*input("embeddings.npy")).unwrap().outputs(), &expected, 1e-5);
    }
}
