//! Several reports side by side.

use serde::Serialize;

use super::{Report, percent, printable};

/// Reports on several layers, models or concept sets.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Comparison {
    /// In the order given.
    #[serde(rename = "comparison")]
    pub runs: Vec<NamedReport>,
}

/// One run of a [`Comparison`].
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NamedReport {
    /// What was analysed.
    pub name: String,
    /// What was found.
    #[serde(flatten)]
    pub report: Report,
}

impl Report {
    /// How far κ* has come from the shuffled baseline, at 0, to the ceiling, at 1. It is negative
    /// below chance. Unlike κ* itself, it can be compared between spaces.
    pub fn lead_over_chance(&self) -> Option<f64> {
        let (found, chance) = (&self.completeness, self.completeness.baseline?.shuffled.mean);
        let room = found.ceiling? - chance;
        (room > 1e-6).then(|| (found.kappa - chance) / room)
    }
}

impl Comparison {
    /// Which run does best, in a sentence or two.
    pub fn verdict(&self) -> Vec<String> {
        let best = |score: &dyn Fn(&Report) -> Option<f64>| {
            let scored = self.runs.iter().rev().filter_map(|run| Some((printable(&run.name), score(&run.report)?)));
            scored.max_by(|a, b| a.1.total_cmp(&b.1))
        };
        let most = best(&|report| Some(report.completeness.kappa))
            .map(|(name, kappa)| format!("The concepts cover most in “{name}”: {}.", percent(kappa)));
        let prefetcher =
            best(&|report| report.lead_over_chance().filter(|_| report.is_above_chance())).map(|(name, lead)| {
                format!("They are furthest above chance in “{name}”, {:.0}% of the way to the ceiling.", 100.0 * lead)
            });
        let has_baselines = self.runs.iter().any(|run| run.report.completeness.baseline.is_some());
        most.into_iter()
            .chain(prefetcher.or(has_baselines.then(|| "They are above chance in no run.".into())))
            .collect()
    }

    /// A header and a row per run, as people read them.
    #[cfg(feature = "export")]
    pub(crate) fn table(&self) -> Vec<[String; 9]> {
        let row = |NamedReport { name, report }: &NamedReport| {
            let (found, share) = (&report.completeness, |share: Option<f64>| share.map_or("–".into(), percent));
            let spread =
                found.folds.as_ref().map(|folds| format!(" ± {:.2}", 100.0 * folds.kappa.std)).unwrap_or_default();
            [
                printable(name),
                format!("{} × {}", report.rows, report.columns),
                found.rank.to_string(),
                percent(found.kappa) + &spread,
                share(found.baseline.map(|baseline| baseline.shuffled.mean)),
                share(found.ceiling),
                found.baseline.map_or("–".into(), |baseline| format!("{:.3}", baseline.shuffled.p_value)),
                share(found.significance.and_then(|significance| significance.tau_star)),
                found.significance.map_or("–".into(), |significance| significance.class.to_string()),
            ]
        };
        let header = ["run", "samples", "rank", "κ*", "chance", "ceiling", "p", "τ*", "class"].map(Into::into);
        [header].into_iter().chain(self.runs.iter().map(row)).collect()
    }
}
