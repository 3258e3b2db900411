//! Which charts a report gets, and what goes into each.

use std::collections::BTreeMap;

use plotters::prelude::IntoLogRange;

use super::charts::{BarRow, COLOURS, GREY, Lines, bars, heat_map};
use crate::report::{percent, ranking};
use crate::{Class, Comparison, Report};

/// With more concepts, a chart shows the most important, and the tables have the rest.
const MOST_BARS: usize = 30;
const MOST_CELLS: usize = 20;
/// A concept that moves this many places between the two rankings is marked.
const NOTABLE_MOVE: usize = 2;
const SHARE: &str = "share of the variance";

/// SVG documents by name.
pub(super) type Figures = BTreeMap<&'static str, String>;

fn present<const COUNT: usize>(figures: [(&'static str, Option<String>); COUNT]) -> Figures {
    figures.into_iter().filter_map(|(name, figure)| Some((name, figure?))).collect()
}

pub(super) fn of_report(report: &Report) -> Figures {
    present([
        ("coverage", coverage(report)),
        ("curve", curves(&[("", report)])),
        ("spectrum", spectrum(report)),
        ("importance", importance(report)),
        ("subsets", subsets(report)),
        ("interactions", interactions(report)),
    ])
}

pub(super) fn of_comparison(comparison: &Comparison) -> Figures {
    let runs: Vec<_> = comparison.runs.iter().map(|run| (run.name.as_str(), &run.report)).collect();
    let key = [("κ*", COLOURS[0]), ("shuffled labels", GREY), ("ceiling", COLOURS[2])];
    let row = |&(label, report): &(_, &Report)| {
        let found = &report.completeness;
        let shares = [Some(found.kappa), found.baseline.map(|baseline| baseline.shuffled.mean), found.ceiling];
        BarRow {
            label,
            bars: shares.into_iter().zip(key).filter_map(|(share, (_, colour))| Some((share?, colour))).collect(),
            note: format!("κ* = {}", percent(found.kappa)),
        }
    };
    present([("coverage", bars(&runs.iter().map(row).collect::<Vec<_>>(), &key, SHARE)), ("curve", curves(&runs))])
}

fn coverage(report: &Report) -> Option<String> {
    let found = &report.completeness;
    let shares = [
        ("random directions", found.baseline.map(|baseline| baseline.isotropic), GREY),
        ("fitted to shuffled labels", found.baseline.map(|baseline| baseline.shuffled.mean), GREY),
        ("these concepts (κ*)", Some(found.kappa), COLOURS[0]),
        ("ceiling", found.ceiling, COLOURS[2]),
    ];
    let row = |(label, share, colour): (_, Option<f64>, _)| {
        Some(BarRow { label, bars: vec![(share?, colour)], note: percent(share?) })
    };
    bars(&shares.into_iter().filter_map(row).collect::<Vec<_>>(), &[], SHARE)
}

fn curves(runs: &[(&str, &Report)]) -> Option<String> {
    let line = |&(name, report): &(_, &Report)| {
        report
            .completeness
            .curve
            .as_ref()
            .map(|curve| (name, curve.tau.iter().copied().zip(curve.kappa.iter().copied()).collect()))
    };
    let series = runs.iter().map(line).collect::<Option<_>>()?;
    let tau_star = if let [(_, only)] = runs {
        only.completeness.significance.and_then(|significance| significance.tau_star)
    } else {
        None
    };
    let mark =
        tau_star.map(|tau| (format!("{}τ* = {}", if tau < 0.5 { "← " } else { "" }, percent(tau)), tau.max(0.5)));
    let ends = [1.0].into_iter().chain(Class::BANDS.map(|(_, start)| start));
    let mut bands: Vec<_> = Class::BANDS
        .into_iter()
        .zip(ends)
        .take(3)
        .map(|((class, start), end)| (class.to_string(), start..end))
        .collect();
    bands.reverse();
    Lines { series, titles: ["τ, the share of the variance that is kept", "κ(τ)"], x_is_share: true, bands, mark }
        .draw(0.5..1.0, 0.0..1.02)
}

fn spectrum(report: &Report) -> Option<String> {
    let shares = report.completeness.spectrum.as_ref().filter(|shares| shares.len() > 1)?;
    let points = (1..).map(f64::from).zip(shares.iter().map(|share| share.max(1e-7))).collect();
    let rank = report.completeness.rank;
    let mark = (rank <= shares.len()).then(|| (format!("rank of the concepts, {rank}"), rank as f64));
    let decade = |share: f64| 10.0_f64.powf(share.max(1e-7).log10().floor());
    let lines = Lines { series: vec![("", points)], titles: ["principal axis", SHARE], mark, ..Lines::default() };
    lines.draw(
        (1.0..shares.len() as f64).log_scale(),
        (decade(shares[shares.len() - 1])..10.0 * decade(shares[0])).log_scale(),
    )
}

fn importance(report: &Report) -> Option<String> {
    let found = &report.completeness;
    let kinds = [
        ("global", found.shapley_global.as_ref()),
        ("significant (top k* axes)", found.shapley_significant.as_ref().and_then(Option::as_ref)),
    ];
    let kinds: Vec<_> = kinds
        .into_iter()
        .zip(COLOURS)
        .filter_map(|((name, shapley), colour)| Some((name, &shapley?.values, colour)))
        .collect();
    let (first, last) = (ranking(kinds.first()?.1), ranking(kinds.last()?.1));
    let row = |(place, &concept): (usize, &usize)| {
        let later = last.iter().position(|&other| other == concept).unwrap_or(place);
        let arrow = if later < place { '▲' } else { '▼' };
        let note = if later.abs_diff(place) >= NOTABLE_MOVE {
            format!("{arrow} rank {} → {}", place + 1, later + 1)
        } else {
            String::new()
        };
        let bars = kinds
            .iter()
            .map(|&(_, values, colour)| (values[concept] / values.iter().sum::<f64>().max(1e-12), colour))
            .collect();
        BarRow { label: &report.concept_names[concept], bars, note }
    };
    let key: Vec<_> = kinds.iter().map(|&(name, _, colour)| (name, colour)).collect();
    bars(
        &first.iter().enumerate().take(MOST_BARS).map(row).collect::<Vec<_>>(),
        &key,
        "share of what all concepts cover",
    )
}

fn subsets(report: &Report) -> Option<String> {
    let subsets =
        &report.completeness.redundancy.as_ref().filter(|redundancy| redundancy.best_subsets.len() > 1)?.best_subsets;
    let points = subsets.iter().map(|subset| (subset.concepts.len() as f64, subset.kappa)).collect();
    let lines = Lines { series: vec![("", points)], titles: ["concepts in the best subset", "κ"], ..Lines::default() };
    lines.draw(0.0..subsets.len() as f64, 0.0..1.05 * report.completeness.kappa.max(1e-6))
}

fn interactions(report: &Report) -> Option<String> {
    let interactions = report.completeness.redundancy.as_ref()?.interactions.as_ref().filter(|rows| rows.len() > 1)?;
    let mut shown =
        ranking(&interactions.iter().map(|row| row.iter().map(|index| index.abs()).sum()).collect::<Vec<f64>>());
    shown.truncate(MOST_CELLS);
    let names: Vec<&str> = shown.iter().map(|&concept| report.concept_names[concept].as_str()).collect();
    heat_map(&names, |row, column| interactions[shown[row]][shown[column]], ["overlap", "cover more together"])
}
