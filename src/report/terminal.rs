//! The summary that a person reads in a terminal.

use std::fmt::{self, Formatter};

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};

use super::{Report, counted, percent, printable, ranking};
use crate::{Shapley, Spread};

pub(super) const LINE: usize = 88;
pub(super) const BAR: usize = 24;
pub(super) const LONGEST_NAME: usize = 38;
/// With more concepts, the chart shows only the most important.
const MOST_CONCEPTS: usize = 24;

pub(crate) struct Summary<'a>(pub &'a Report);

impl fmt::Display for Summary<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        writeln!(out, "{}\n", style(report.subject()).bold())?;
        self.headline(out)?;
        for sentence in report.verdict() {
            writeln!(out, "\n{}", textwrap::fill(&sentence, LINE))?;
        }
        self.curve(out)?;
        self.importance(out)?;
        self.advice(out)?;
        write!(out, "\n{}", style(format!("{}; {}", report.device, duration(report.seconds))).dim())
    }
}

impl Summary<'_> {
    fn headline(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let found = &self.0.completeness;
        let over_folds = |spread: Option<Spread>| match (spread, &found.folds) {
            (Some(Spread { mean, std }), Some(folds)) => {
                format!("{} ± {:.2} over {} folds", percent(mean), 100.0 * std, folds.count)
            }
            _ => String::new(),
        };
        let mut line = |label: &str, share: f64, note: String| {
            let text = format!("  {label:<18}{:>8}  {}  {note}", percent(share), style(bar(share)).cyan());
            writeln!(out, "{}", text.trim_end())
        };
        line("κ* (covered)", found.kappa, over_folds(found.folds.as_ref().map(|folds| folds.kappa)))?;
        if let Some(baseline) = found.baseline {
            let shuffled = baseline.shuffled;
            line(
                "shuffled labels",
                shuffled.mean,
                format!("95% under {}, p = {:.3}", percent(shuffled.p95), shuffled.p_value),
            )?;
            line("random directions", baseline.isotropic, String::new())?;
        }
        if let Some(ceiling) = found.ceiling {
            line("ceiling", ceiling, String::new())?;
        }
        if let Some(significance) = found.significance
            && let Some((k_star, tau_star)) = significance.k_star.zip(significance.tau_star)
        {
            let folds = over_folds(found.folds.as_ref().and_then(|folds| folds.tau_star));
            let separator = if folds.is_empty() { "" } else { "; " };
            line(&format!("τ* (k* = {k_star})"), tau_star, format!("{}{separator}{folds}", significance.class))?;
        }
        Ok(())
    }

    fn advice(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let advice = self.0.advice();
        if !advice.is_empty() {
            writeln!(out, "\n{}", textwrap::fill(&advice.join(" "), LINE))?;
        }
        let Some(direction) = self.0.completeness.missing.iter().flatten().next() else { return Ok(()) };
        for (end, samples) in
            [("At one end of the best missing direction:", &direction.high), ("At the other:", &direction.low)]
        {
            for (index, sample) in samples.iter().take(2).enumerate() {
                if index == 0 {
                    writeln!(out, "  {}", style(end).bold())?;
                }
                let text = format!("row {} {}", sample.row, printable(sample.text.as_deref().unwrap_or_default()));
                writeln!(out, "    {}", truncate_str(text.trim_end(), LINE - 4, "…"))?;
            }
        }
        Ok(())
    }

    fn curve(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Some(curve) = &self.0.completeness.curve else { return Ok(()) };
        let cells = |text: &dyn Fn(usize) -> String| {
            (0..curve.tau.len()).step_by(20).map(|point| format!("{:>9}", text(point))).collect::<String>()
        };
        writeln!(
            out,
            "\n{}",
            style(format!("  τ   {}", cells(&|point| format!("{:.0}%", 100.0 * curve.tau[point])))).bold()
        )?;
        writeln!(out, "  axes{}", cells(&|point| curve.k[point].to_string()))?;
        writeln!(out, "  κ(τ){}", cells(&|point| percent(curve.kappa[point])))
    }

    fn importance(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let found = &self.0.completeness;
        let folds = found.folds.as_ref();
        let kinds = [
            ("global", found.shapley_global.as_ref(), folds.and_then(|folds| folds.shapley_global.as_deref())),
            (
                "significant",
                found.shapley_significant.as_ref().and_then(Option::as_ref),
                folds.and_then(|folds| folds.shapley_significant.as_deref()),
            ),
        ];
        let kinds: Vec<_> =
            kinds.into_iter().filter_map(|(title, shapley, folds)| Some((title, shapley?, folds))).collect();
        let Some(&(_, first, _)) = kinds.first() else { return Ok(()) };
        let mut ranked = ranking(&first.values);
        let hidden = ranked.split_off(ranked.len().min(MOST_CONCEPTS));

        let name = |concept: usize| printable(&self.0.concept_names[concept]);
        let width =
            ranked.iter().map(|&concept| measure_text_width(&name(concept))).fold(10, usize::max).min(LONGEST_NAME);
        let column = if folds.is_some() || first.sampling.is_some() { 16 } else { 12 };
        let titles: String = kinds.iter().map(|(title, ..)| format!("{title:>column$}")).collect();
        writeln!(
            out,
            "\n{}",
            style(format!(
                "  {:<width$}  {:BAR$}{titles}{}",
                "importance",
                "",
                if self.0.probes.is_some() { "     AUC" } else { "" }
            ))
            .bold()
        )?;
        for &concept in &ranked {
            let bar = style(bar(first.values[concept] / first.values[ranked[0]])).cyan();
            let cells: String = kinds
                .iter()
                .map(|&(_, shapley, folds)| format!("{:>column$}", cell(shapley, folds, concept)))
                .collect();
            let probe = self.0.probes.as_ref().map(|probes| probes[concept]);
            let auc = probe
                .and_then(|probe| Some(format!("{:8.3}{}", probe.auc?, if probe.is_encoded { "" } else { " !" })))
                .unwrap_or_default();
            writeln!(out, "  {}  {bar}{cells}{auc}", pad_str(&name(concept), width, Alignment::Left, Some("…")))?;
        }
        if !hidden.is_empty() {
            let rest = percent(hidden.iter().map(|&concept| first.values[concept]).sum());
            writeln!(out, "  and {} more, with {rest} in all; --json lists them", hidden.len())?;
        }
        match (&first.sampling, folds) {
            (Some(sampling), _) => writeln!(
                out,
                "  Shapley values sampled from {}, ± one standard error.",
                counted(sampling.permutations, "ordering")
            ),
            (None, Some(_)) => writeln!(out, "  Exact Shapley values, ± their standard deviation over the folds."),
            (None, None) => writeln!(out, "  Exact Shapley values."),
        }
    }
}

fn cell(shapley: &Shapley, folds: Option<&[Spread]>, concept: usize) -> String {
    let error = shapley.sampling.as_ref().map(|sampling| sampling.standard_errors[concept]);
    let spread = error.or(folds.map(|folds| folds[concept].std)).map(|spread| format!(" ± {:.3}", 100.0 * spread));
    format!("{:.2}%{}", 100.0 * shapley.values[concept], spread.unwrap_or_default())
}

pub(super) fn bar(fraction: f64) -> String {
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (fraction.clamp(0.0, 1.0) * (8 * BAR) as f64).round() as usize;
    format!("{:BAR$}", "█".repeat(eighths / 8) + EIGHTHS[eighths % 8])
}

pub(super) fn duration(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.1} ms", 1e3 * seconds) } else { format!("{seconds:.2} s") }
}
