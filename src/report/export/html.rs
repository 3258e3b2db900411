//! The page, from the template beside this file. The template escapes every value but the figures.

use minijinja::value::Serde;
use minijinja::{Environment, context};

use super::figures;
use crate::report::{percent, printable, ranking};
use crate::{Comparison, Report};

/// The candidates listed on the page. The CSV table has them all.
const MOST_CANDIDATES: usize = 15;

pub(super) fn page(comparison: Option<&Comparison>, runs: &[(Option<&str>, &Report)], rerun: &str) -> String {
    let run = |&(name, report): &(Option<&str>, &Report)| {
        let found = &report.completeness;
        let unranked = || (0..report.concept_names.len()).collect();
        let best = |gains: &[f64]| ranking(gains).into_iter().take(MOST_CANDIDATES).collect::<Vec<_>>();
        context! {
            name,
            report => Serde(report),
            subject => report.subject(),
            verdict => report.verdict(),
            advice => report.advice(),
            device => report.device.to_string(),
            figures => Serde(figures::of_report(report)),
            ranked => found.shapley_global.as_ref().map_or_else(unranked, |shapley| ranking(&shapley.values)),
            best_candidates => report.candidates.as_ref().map(|candidates| best(&candidates.gains)),
        }
    };
    let comparison = comparison.map(|comparison| {
        context! { verdict => comparison.verdict(), table => Serde(comparison.table()), figures => Serde(figures::of_comparison(comparison)) }
    });
    render(include_str!("page.html"), context! { comparison, runs => runs.iter().map(run).collect::<Vec<_>>(), rerun })
}

/// Fills in a template, which may include `head.html`.
pub(in crate::report) fn render(template: &str, values: minijinja::Value) -> String {
    let mut environment = Environment::new();
    environment.add_filter("percent", percent);
    environment.add_filter("printable", printable);
    environment.add_filter("decimals", |value: f64, decimals: usize| format!("{value:.decimals$}"));
    environment.add_template("head.html", include_str!("head.html")).expect("the template is valid");
    environment.render_named_str("page.html", template, values).expect("the template fits every report")
}
