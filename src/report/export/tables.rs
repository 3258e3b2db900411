//! The report's numbers as CSV tables.

use std::io::{self, Write};
use std::path::Path;

use crate::output::write_atomically;
use crate::report::ranking;
use crate::{Comparison, Report, Result, Shapley};

pub(in crate::report) struct Table {
    pub name: &'static str,
    pub rows: Vec<Vec<String>>,
}

/// A user's text. A spreadsheet would run one that starts like a formula, unless an apostrophe leads.
pub(in crate::report) fn text(text: &str) -> String {
    let is_formula = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl Table {
    fn new<const COLUMNS: usize>(
        name: &'static str,
        header: [&str; COLUMNS],
        rows: impl Iterator<Item = [String; COLUMNS]>,
    ) -> Self {
        Self { name, rows: [header.map(Into::into)].into_iter().chain(rows).map(Into::into).collect() }
    }

    pub fn write_in(&self, folder: &Path) -> Result<()> {
        write_atomically(&folder.join(format!("tables/{}.csv", self.name)), |file| self.write(file))
    }

    fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        // Without the mark, Excel misreads every name that is not ASCII.
        if self.rows.iter().flatten().any(|cell| !cell.is_ascii()) {
            file.write_all("\u{feff}".as_bytes())?;
        }
        let mut writer = csv::Writer::from_writer(file);
        self.rows.iter().try_for_each(|row| writer.write_record(row))?;
        writer.flush()
    }
}

pub(super) fn of_report(report: &Report) -> Vec<Table> {
    let (found, names) = (&report.completeness, &report.concept_names);
    let mut tables = vec![summary("summary", [("", report)].into_iter()), importance(report)];
    if let Some(curve) = &found.curve {
        let point =
            |point: usize| [curve.tau[point].to_string(), curve.k[point].to_string(), curve.kappa[point].to_string()];
        tables.push(Table::new("curve", ["tau", "k", "kappa"], (0..curve.tau.len()).map(point)));
    }
    if let Some(spectrum) = &found.spectrum {
        tables.push(Table::new(
            "spectrum",
            ["axis", "share"],
            (1..).zip(spectrum).map(|(axis, share)| [format!("{axis}"), share.to_string()]),
        ));
    }
    if let Some(redundancy) = &found.redundancy {
        let members = |concepts: &[usize]| {
            text(&concepts.iter().map(|&concept| names[concept].as_str()).collect::<Vec<_>>().join("; "))
        };
        let subsets = redundancy
            .best_subsets
            .iter()
            .map(|subset| [subset.concepts.len().to_string(), subset.kappa.to_string(), members(&subset.concepts)]);
        tables.push(Table::new("subsets", ["size", "kappa", "concepts"], subsets));
        if let Some(interactions) = &redundancy.interactions {
            let pairs = (0..names.len()).flat_map(|first| (first + 1..names.len()).map(move |second| (first, second)));
            let rows = pairs.map(|(first, second)| {
                [text(&names[first]), text(&names[second]), interactions[first][second].to_string()]
            });
            tables.push(Table::new("interactions", ["first", "second", "interaction"], rows));
        }
    }
    if let Some(missing) = &found.missing {
        let mut rows = Vec::new();
        for (number, direction) in (1..).zip(missing) {
            let samples =
                direction.high.iter().chain(&direction.low).map(Some).chain(direction.high.is_empty().then_some(None));
            rows.extend(samples.map(|sample| {
                let (row, score) =
                    (optional(sample.map(|sample| sample.row)), optional(sample.map(|sample| sample.score)));
                [
                    format!("{number}"),
                    direction.gain.to_string(),
                    row,
                    score,
                    optional(sample.and_then(|sample| sample.text.as_deref()).map(text)),
                ]
            }));
        }
        tables.push(Table::new("missing", ["direction", "gain", "row", "score", "text"], rows.into_iter()));
    }
    if let Some(candidates) = &report.candidates {
        let row = |index: usize| {
            let pick = (1..)
                .zip(&candidates.picks)
                .find(|(_, pick)| pick.index == index)
                .map(|(number, pick): (usize, _)| (number, pick.gain));
            [
                text(&candidates.names[index]),
                candidates.gains[index].to_string(),
                optional(pick.unzip().0),
                optional(pick.unzip().1),
            ]
        };
        tables.push(Table::new(
            "candidates",
            ["candidate", "gain", "pick", "gain_when_picked"],
            ranking(&candidates.gains).into_iter().map(row),
        ));
    }
    tables
}

pub(super) fn of_comparison(comparison: &Comparison) -> Table {
    summary("comparison", comparison.runs.iter().map(|run| (run.name.as_str(), &run.report)))
}

fn summary<'a>(name: &'static str, runs: impl Iterator<Item = (&'a str, &'a Report)>) -> Table {
    let header = [
        "run",
        "rows",
        "columns",
        "rank",
        "kappa",
        "isotropic",
        "shuffled",
        "p_value",
        "ceiling",
        "k_star",
        "tau_star",
        "class",
    ];
    let row = |(run, report): (&str, &Report)| {
        let (found, significance) = (&report.completeness, report.completeness.significance);
        [
            text(run),
            report.rows.to_string(),
            report.columns.to_string(),
            found.rank.to_string(),
            found.kappa.to_string(),
            optional(found.baseline.map(|baseline| baseline.isotropic)),
            optional(found.baseline.map(|baseline| baseline.shuffled.mean)),
            optional(found.baseline.map(|baseline| baseline.shuffled.p_value)),
            optional(found.ceiling),
            optional(significance.and_then(|significance| significance.k_star)),
            optional(significance.and_then(|significance| significance.tau_star)),
            optional(significance.map(|significance| significance.class)),
        ]
    };
    Table::new(name, header, runs.map(row))
}

fn importance(report: &Report) -> Table {
    let found = &report.completeness;
    let (global, significant) =
        (found.shapley_global.as_ref(), found.shapley_significant.as_ref().and_then(Option::as_ref));
    let header = [
        "concept",
        "shapley_global",
        "global_standard_error",
        "shapley_significant",
        "significant_standard_error",
        "solo",
        "leave_one_out",
        "auc",
    ];
    let row = |(concept, name): (usize, &String)| {
        let value = |shapley: Option<&Shapley>| optional(shapley.map(|shapley| shapley.values[concept]));
        let error = |shapley: Option<&Shapley>| {
            optional(shapley.and_then(|shapley| Some(shapley.sampling.as_ref()?.standard_errors[concept])))
        };
        let (solo, without) = found
            .redundancy
            .as_ref()
            .map(|redundancy| (redundancy.solo[concept], redundancy.leave_one_out[concept]))
            .unzip();
        let auc = report.probes.as_ref().and_then(|probes| probes[concept].auc);
        [
            text(name),
            value(global),
            error(global),
            value(significant),
            error(significant),
            optional(solo),
            optional(without),
            optional(auc),
        ]
    };
    Table::new("importance", header, report.concept_names.iter().enumerate().map(row))
}
