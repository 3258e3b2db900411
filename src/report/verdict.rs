//! The findings in plain sentences.

use super::{Report, counted, percent, printable, ranking};
use crate::{Baseline, FitMethod, Significance};

/// The p-value up to which κ* counts as above chance.
const SIGNIFICANT: f64 = 0.05;

/// The fraction of κ* that a subset must keep for the other concepts to count as droppable.
const KEPT: f64 = 0.95;

impl Report {
    /// What was analysed, such as "1,200 samples × 384 dimensions, 16 concepts of rank 16".
    pub fn subject(&self) -> String {
        let (rows, columns) = (counted(self.rows, "sample"), counted(self.columns, "dimension"));
        format!(
            "{rows} × {columns}, {} of rank {}",
            counted(self.concept_names.len(), "concept"),
            self.completeness.rank
        )
    }

    /// Where κ* stands between chance and the ceiling, and what to keep in mind when reading τ*.
    pub fn verdict(&self) -> Vec<String> {
        [
            Some(self.against_chance()),
            self.on_tau_star(),
            self.on_dominant_columns(),
            self.on_dominant_rows(),
            self.on_method(),
            self.on_probes(),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    pub(super) fn is_above_chance(&self) -> bool {
        self.completeness.baseline.is_some_and(|baseline| baseline.shuffled.p_value <= SIGNIFICANT)
    }

    fn against_chance(&self) -> String {
        let found = &self.completeness;
        let covers = format!("The concepts cover {} of the variance", percent(found.kappa));
        let (Some(Baseline { shuffled, .. }), Some(ceiling)) = (found.baseline, found.ceiling) else {
            return format!("{covers}; chance was not measured.");
        };
        let chance = format!("concepts fitted to shuffled labels would cover {}", percent(shuffled.mean));
        let best = format!("no {} could cover more than {}", counted(found.rank, "direction"), percent(ceiling));
        if self.is_above_chance() {
            let way = 100.0 * self.lead_over_chance().unwrap_or(1.0);
            format!(
                "{covers}, which is above chance and {way:.0}% of the way from there to the ceiling: {chance}, and {best}."
            )
        } else {
            let standing = if shuffled.p_value > 1.0 - SIGNIFICANT && found.kappa < shuffled.mean - 1e-5 {
                "below"
            } else {
                "no better than"
            };
            format!("{covers}, which is {standing} chance: {chance}, and {best}.")
        }
    }

    fn on_tau_star(&self) -> Option<String> {
        let (found, epsilon) = (&self.completeness, self.options.epsilon);
        let Significance { k_star: Some(k_star), tau_star: Some(tau_star), .. } = found.significance? else {
            return Some(format!(
                "There is no τ*: on no number of leading axes do the concepts cover {}.",
                percent(1.0 - epsilon)
            ));
        };
        let directions = counted(found.rank, "direction");
        if found.kappa >= 1.0 - epsilon && found.rank < self.columns {
            None
        } else if k_star < found.rank {
            Some(format!("τ* is less than almost any {directions} would get."))
        } else {
            let is_trivial = k_star == found.rank || tau_star - found.ceiling? <= 0.005;
            is_trivial.then(|| {
                format!("τ* is only what almost any {directions} would get, so it does not judge these concepts.")
            })
        }
    }

    fn on_dominant_columns(&self) -> Option<String> {
        let holders = holders(
            "Column",
            self.completeness.dominant_columns.iter().map(|column| (column.index, column.share)).collect(),
        )?;
        Some(format!("{holders}, so κ* says little about the rest; see `standardize` and `exclude_columns`."))
    }

    fn on_dominant_rows(&self) -> Option<String> {
        let holders = holders(
            "Row",
            self.completeness.dominant_rows.iter().flatten().map(|sample| (sample.row, sample.score)).collect(),
        )?;
        Some(format!("{holders}, so κ* says little about the other samples; see `exclude_rows` and `filter`."))
    }

    fn on_method(&self) -> Option<String> {
        let is_probe = self.probes.as_ref()?.first()?.method != FitMethod::MeanDifference;
        (is_probe && self.completeness.baseline.is_some() && !self.is_above_chance()).then(|| {
            "Chance here is that of mean differences. Probes tend to cover less however good they are, so judge them by their AUC.".into()
        })
    }

    fn on_probes(&self) -> Option<String> {
        let probes = self.probes.as_ref()?;
        let weak: Vec<usize> =
            (0..probes.len()).filter(|&concept| probes[concept].auc.is_some() && !probes[concept].is_encoded).collect();
        (!weak.is_empty())
            .then(|| format!("On held-out samples, the model shows no sign of encoding {}.", self.names(&weak)))
    }

    /// Which concepts to drop and what to add, as far as that was computed.
    pub fn advice(&self) -> Vec<String> {
        [self.on_subsets(), self.on_overlap(), self.on_missing(), self.on_candidates()].into_iter().flatten().collect()
    }

    fn names(&self, concepts: &[usize]) -> String {
        few(concepts.iter().map(|&concept| quoted(&self.concept_names[concept])).collect())
    }

    fn on_subsets(&self) -> Option<String> {
        let (found, count) = (&self.completeness, self.concept_names.len());
        let subset =
            found.redundancy.as_ref()?.best_subsets.iter().find(|subset| subset.kappa >= KEPT * found.kappa)?;
        let dropped: Vec<usize> = (0..count).filter(|concept| !subset.concepts.contains(concept)).collect();
        Some(match dropped.len() {
            0 => format!(
                "No concept can be dropped without losing over {:.0}% of what they cover.",
                100.0 * (1.0 - KEPT)
            ),
            _ => format!(
                "{} of the {count} concepts cover {} on their own, so you could drop {}.",
                subset.concepts.len(),
                percent(subset.kappa),
                self.names(&dropped)
            ),
        })
    }

    fn on_overlap(&self) -> Option<String> {
        let redundancy = self.completeness.redundancy.as_ref()?;
        let overlaps: Vec<f64> = redundancy.interactions.as_ref()?.iter().flatten().map(|index| -index).collect();
        let (most, count) = (*ranking(&overlaps).first()?, self.concept_names.len());
        (overlaps[most] > 0.01 * self.completeness.kappa)
            .then(|| format!("{} overlap most.", self.names(&[most / count, most % count])))
    }

    fn on_missing(&self) -> Option<String> {
        let missing = self.completeness.missing.as_ref()?;
        let (first, all) =
            (percent(missing.first()?.gain), percent(missing.iter().map(|direction| direction.gain).sum()));
        let together =
            if missing.len() > 1 { format!(", and the best {} together {all}", missing.len()) } else { String::new() };
        Some(format!("The best missing direction would add {first} of the variance{together}."))
    }

    fn on_candidates(&self) -> Option<String> {
        let candidates = self.candidates.as_ref()?;
        let picks = candidates
            .picks
            .iter()
            .map(|pick| format!("{} (+{})", quoted(&candidates.names[pick.index]), percent(pick.gain)));
        let pool = counted(candidates.names.len(), "candidate");
        Some(if candidates.picks.is_empty() {
            format!("Nothing is added by any of {pool}.")
        } else {
            format!("From {pool}, add {}.", few(picks.collect()))
        })
    }
}

fn quoted(name: &str) -> String {
    // Without the mark, a right-to-left name would pull the names after it out of order.
    let mark = if name.contains(|letter| ('\u{590}'..='\u{8ff}').contains(&letter)) { "\u{200e}" } else { "" };
    format!("“{}{mark}”", printable(name))
}

/// "a, b and c", or the first few and how many more.
fn few(mut items: Vec<String>) -> String {
    let last =
        if items.len() > 5 { format!("{} more", items.split_off(4).len()) } else { items.pop().unwrap_or_default() };
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

fn holders(noun: &str, shares: Vec<(usize, f64)>) -> Option<String> {
    let (named, share) = (
        few(shares.iter().map(|(index, _)| index.to_string()).collect()),
        percent(shares.iter().map(|(_, share)| share).sum()),
    );
    match shares.len() {
        0 => None,
        1 => Some(format!("{noun} {named} alone holds {share} of the variance")),
        _ => Some(format!("{noun}s {named} hold {share} of the variance")),
    }
}
