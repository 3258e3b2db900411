//! The page of each answer.

use super::{Cell, MOST_ROWS, Page, Sheet};
use crate::Device;
use crate::explainer::{
    Contrast, Contribution, Contributions, Evaluation, Exercise, Explainer, Explanation, LEVELS, Mapping, Question,
    Traces, Training, largest,
};
use crate::report::terminal::duration;
use crate::report::{counted, percent};

fn words(text: impl ToString) -> Cell {
    Cell { shown: text.to_string(), number: None }
}

fn count(count: usize) -> Cell {
    Cell { shown: count.to_string(), number: Some(count as f64) }
}

fn share(share: impl Into<Option<f64>>) -> Cell {
    let number = share.into();
    Cell { shown: number.map(|share| format!("{:.1}%", 100.0 * share)).unwrap_or_default(), number }
}

/// Writes amounts with four digits of the largest of them.
#[derive(Clone, Copy)]
struct Amounts(usize);

impl Amounts {
    fn like(values: impl Iterator<Item = f64>) -> Self {
        let largest = values.fold(0.0_f64, |largest, value| largest.max(value.abs()));
        Self(if largest > 0.0 { (3.0 - largest.log10().floor()).clamp(0.0, 12.0) as usize } else { 3 })
    }

    fn text(self, value: f64) -> String {
        format!("{value:.*}", self.0)
    }

    fn cell(self, value: f64) -> Cell {
        Cell { shown: self.text(value), number: Some(value) }
    }
}

fn rows(rows: &[usize], count: usize) -> String {
    if let [row] = rows { format!("state {row}") } else { counted(count, "state") }
}

/// A concept also contributes by its absence, so a reason is misread without this.
fn standing(part: &Contribution, is_difference: bool) -> &'static str {
    let [absent, _, dominant] = part.probabilities;
    match is_difference {
        true if dominant > absent => "stronger",
        true => "weaker",
        false => LEVELS[largest(&part.probabilities)],
    }
}

impl Page {
    pub fn of_evaluation(found: &Evaluation) -> Self {
        let (fidelity, hard, states) = (found.fidelity, found.hard_fidelity, counted(found.states, "state"));
        let mut sentences = match found.majority_rate {
            Some(majority) => vec![
                format!(
                    "The explainer takes the controller's action in {} of {states}. Always taking the most common action scores {}{}.",
                    percent(fidelity),
                    percent(majority),
                    if fidelity > majority { "" } else { ", so the explainer does no better" }
                ),
                format!(
                    "With each concept at its most likely level it scores {}; anything above that travels past the levels.",
                    percent(hard)
                ),
            ],
            None => vec![format!(
                "On {states}, the explainer follows the controller's outputs with R² = {fidelity:.3}, and {hard:.3} with each concept at its most likely level."
            )],
        };
        let marks = [
            ("fidelity", Some(fidelity)),
            ("with hard levels", Some(hard)),
            ("majority rate", found.majority_rate),
            ("level accuracy", found.level_accuracy),
            ("sparsity", Some(found.sparsity)),
            ("stability", Some(found.stability)),
        ];
        let marks =
            marks.into_iter().filter(|mark| mark.1.is_some()).map(|(name, value)| vec![words(name), share(value)]);
        let missed: Vec<_> =
            found.recall.iter().filter(|each| each.recall == Some(0.0)).map(|each| each.action.clone()).collect();
        sentences.extend(
            (!missed.is_empty()).then(|| format!("It never finds the action {}.", crate::error::quoted(&missed))),
        );
        let recall = found.recall.iter().map(|each| vec![words(&each.action), share(each.recall), count(each.states)]);
        let header =
            if found.majority_rate.is_some() { ["action", "recall", "states"] } else { ["output", "R²", "states"] };
        let sheets = vec![
            Sheet::new("summary", &["measure", "value"], marks).charting(1, 1.0),
            Sheet::new("recall", &header, recall).charting(1, 1.0),
            level_sheet(found, "level accuracy"),
        ];
        Self { title: "The explainer's fidelity".into(), sentences, sheets }
    }

    pub fn of_training(training: &Training, device: &Device) -> Self {
        let mut page = Self::of_evaluation(&training.test);
        if let Some(validation) = training.validation.as_ref().filter(|_| training.test.level_accuracy.is_none()) {
            page.sheets[2] = level_sheet(validation, "level accuracy in validation");
        }
        page.sentences.push(format!(
            "{} concept mapping was trained on {}, with a penalty of {:e} on the outputs, in {} ({device}).{}",
            if training.options.mapping == Mapping::Linear { "A linear" } else { "A hidden-layer" },
            counted(training.training_states, "state"),
            training.options.penalty.unwrap_or_default(),
            duration(training.seconds),
            if training.test_is_split_off { " The test states were split off at random, which flatters the figures if neighbouring states are alike." } else { "" }
        ));
        page
    }

    pub fn of_explanation(answer: &Explanation) -> Self {
        let Question { states, against, action, instead_of } = &answer.question;
        let rival = instead_of.as_ref().map(|rival| format!(" and not {rival:?}")).unwrap_or_default();
        let (subject, own) =
            (format!("{:?}{rival}", action.as_deref().unwrap_or_default()), rows(states, answer.count));
        let title = match against.len() {
            0 => format!("Why {subject} in {own}?"),
            others => format!("What sets {own} apart from {}, for {subject}?", rows(against, others)),
        };
        let amounts = Amounts::like(answer.contributions.iter().map(|part| part.total).chain([answer.bias]));
        let strongest = |sign: f64, side: &str| {
            let part = answer.contributions.iter().find(|part| part.total * sign > 0.0);
            let clause = |part: &Contribution| {
                format!("That {:?} is {} speaks most {side} it. ", part.concept, standing(part, !against.is_empty()))
            };
            part.map(clause).unwrap_or_default()
        };
        let sum = format!(
            "{}{}The concepts{} add up to {}{} of {}.",
            strongest(1.0, "for"),
            strongest(-1.0, "against"),
            if against.is_empty() { " and the bias" } else { "" },
            if against.is_empty() && instead_of.is_none() { "an output" } else { "a difference" },
            if answer.is_continuous { "" } else { " in logits" },
            amounts.text(answer.output)
        );
        let parts = answer.contributions.iter().map(|part| {
            [words(&part.concept), amounts.cell(part.total)].into_iter().chain(part.probabilities.map(share)).collect()
        });
        let bias = against
            .is_empty()
            .then(|| vec![words("(bias)"), amounts.cell(answer.bias), words(""), words(""), words("")]);
        let sheet = Sheet::new("contributions", &[&["concept", "adds"][..], &LEVELS].concat(), parts.chain(bias));
        Self { title, sentences: vec![sum], sheets: vec![sheet.charting(1, 0.0)] }
    }

    /// `states` has the row of each answer, or is empty if they are all the rows.
    pub fn of_contributions(explainer: &Explainer, states: &[usize], answers: &Contributions) -> Self {
        let (total, shown) = (answers.actions.len(), answers.actions.len().min(MOST_ROWS));
        let amounts = Amounts::like((0..shown).map(|position| answers.leading(position, 1)[0].1));
        let row = |position: usize| {
            let reasons = answers
                .leading(position, 3)
                .into_iter()
                .flat_map(|(concept, adds)| [words(&explainer.concepts()[concept]), amounts.cell(adds)]);
            let state = states.get(position).copied().unwrap_or(position);
            [count(state), words(&explainer.outputs()[answers.actions[position]])].into_iter().chain(reasons).collect()
        };
        let header = ["state", "action", "first reason", "adds", "second", "adds", "third", "adds"];
        let sheet = Sheet::new("reasons", &header[..2 + 2 * explainer.concepts().len().min(3)], (0..shown).map(row));
        let limit = if shown < total {
            format!(" The table stops after {shown} states; the arrays have all.")
        } else {
            String::new()
        };
        let sentences = vec![format!("The concepts that add most to each output, or take most from it.{limit}")];
        Self { title: format!("Reasons in {}", counted(total, "state")), sentences, sheets: vec![sheet] }
    }

    /// With a `concept`, the traces are those that are tagged with it.
    pub fn of_traces(found: &Traces, concept: Option<&str>) -> Self {
        let Traces { concept_names, traces } = found;
        let (total, tags) = (counted(traces.len(), "trace"), ["first tag", "second", "third"]);
        let wanted = concept_names.iter().position(|name| Some(name.as_str()) == concept);
        let rows = traces.iter().map(|trace| {
            let intensity = wanted.map(|concept| share(trace.intensities[concept]));
            [words(&trace.name), count(trace.states)]
                .into_iter()
                .chain(intensity)
                .chain(trace.tags.iter().map(words))
                .collect()
        });
        let header =
            [&["trace", "states", "intensity"][..2 + wanted.iter().len()], &tags[..concept_names.len().min(3)]]
                .concat();
        let list = Sheet::new("traces", &header, rows);
        if let Some(concept) = concept {
            let sentences =
                vec!["Intensity is the concept's mean level, from 0% for absent to 100% for dominant.".into()];
            return Self {
                title: format!("{total} tagged {concept:?}"),
                sentences,
                sheets: vec![list.charting(2, 1.0)],
            };
        }
        let mut tallies: Vec<_> = concept_names
            .iter()
            .map(|name| (name, traces.iter().filter(|trace| trace.tags.contains(name)).count()))
            .collect();
        tallies.sort_by_key(|tally| std::cmp::Reverse(tally.1));
        let tallies = Sheet::new(
            "tags",
            &["tag", "traces"],
            tallies.into_iter().map(|(name, traces)| vec![words(name), count(traces)]),
        );
        let sentences =
            vec!["A trace is tagged with the three concepts whose mean level is highest over its states.".into()];
        Self { title: format!("The tags of {total}"), sentences, sheets: vec![tallies.charting(1, 0.0), list] }
    }

    /// The first contrast is that on all traces.
    pub fn of_contrasts(contrasts: &[Contrast], [first, second]: &[String; 2]) -> Self {
        let amounts = Amounts::like(contrasts.iter().flat_map(|contrast| contrast.means));
        let row = |contrast: &Contrast| {
            let name = words(contrast.concept.as_deref().unwrap_or("(all traces)"));
            let error = contrast.standard_error.map_or_else(|| words(""), |error| amounts.cell(error));
            vec![
                name,
                amounts.cell(contrast.difference),
                error,
                amounts.cell(contrast.means[0]),
                amounts.cell(contrast.means[1]),
                count(contrast.traces),
            ]
        };
        let all = &contrasts[0];
        let verdict = match all.standard_error {
            Some(error) if all.difference.abs() > 2.0 * error => ", by more than two standard errors",
            _ => ", which chance could explain",
        };
        let overall = format!(
            "Over {}, {second:?} scores {} {} than {first:?}{verdict}. A trace counts under each of its three tags.",
            counted(all.traces, "trace"),
            amounts.text(all.difference.abs()),
            if all.difference < 0.0 { "less" } else { "more" }
        );
        let sheet = Sheet::new(
            "comparison",
            &["tag", "difference", "error", first, second, "traces"],
            contrasts.iter().map(row),
        );
        Self {
            title: format!("{second:?} against {first:?}, concept by concept"),
            sentences: vec![overall],
            sheets: vec![sheet.charting(1, 0.0)],
        }
    }

    pub fn of_exercise(all: &[Exercise]) -> Self {
        let gaps: Vec<_> = all.iter().filter(|each| each.is_gap).map(|each| each.concept.clone()).collect();
        let verdict = match gaps.len() {
            0 => "These states exercise every concept.".into(),
            _ => format!(
                "These states barely exercise {}. Collect traces that show more of that.",
                crate::error::quoted(&gaps)
            ),
        };
        let row = |each: &Exercise| {
            vec![
                words(&each.concept),
                share(each.dominant),
                share(each.in_training),
                words(if each.is_gap { "yes" } else { "" }),
            ]
        };
        let sheet = Sheet::new("gaps", &["concept", "dominant", "in training", "gap"], all.iter().map(row));
        Self {
            title: "How often each concept is dominant".into(),
            sentences: vec![verdict],
            sheets: vec![sheet.charting(1, 1.0)],
        }
    }
}

fn level_sheet(found: &Evaluation, title: &str) -> Sheet {
    let accuracies = found.concept_names.iter().zip(found.concept_level_accuracy.iter().flatten());
    Sheet::new("levels", &["concept", title], accuracies.map(|(name, &accuracy)| vec![words(name), share(accuracy)]))
        .charting(1, 1.0)
}
