//! Reports as files: JSON, CSV tables, SVG figures and one page of HTML.

mod charts;
mod figures;
pub(super) mod html;
pub(super) mod tables;

use std::path::Path;

use serde::Serialize;

use super::{Comparison, Report};
use crate::Result;
use crate::output::write_atomically;

impl Report {
    /// One self-contained page. `rerun` is shown at its end, and should say how to repeat the run.
    pub fn to_html(&self, rerun: &str) -> String {
        html::page(None, &[(None, self)], rerun)
    }

    /// Writes `report.json`, `report.html`, `tables/*.csv` and `figures/*.svg`, each whole or not at all.
    pub fn write_to(&self, folder: impl AsRef<Path>, rerun: &str) -> Result<()> {
        write_parts(folder.as_ref(), tables::of_report(self), figures::of_report(self))?;
        write_summary(folder.as_ref(), self, &self.to_html(rerun))
    }
}

impl Comparison {
    /// One self-contained page, with the comparison and then each run.
    pub fn to_html(&self, rerun: &str) -> String {
        let runs: Vec<_> = self.runs.iter().map(|run| (Some(run.name.as_str()), &run.report)).collect();
        html::page(Some(self), &runs, rerun)
    }

    /// As [`Report::write_to`]. Each run's own tables and figures go to `run-1`, `run-2` and so on.
    pub fn write_to(&self, folder: impl AsRef<Path>, rerun: &str) -> Result<()> {
        let folder = folder.as_ref();
        for (number, run) in (1..).zip(&self.runs) {
            write_parts(
                &folder.join(format!("run-{number}")),
                tables::of_report(&run.report),
                figures::of_report(&run.report),
            )?;
        }
        write_parts(folder, vec![tables::of_comparison(self)], figures::of_comparison(self))?;
        write_summary(folder, self, &self.to_html(rerun))
    }
}

fn write_parts(folder: &Path, tables: Vec<tables::Table>, figures: figures::Figures) -> Result<()> {
    tables.iter().try_for_each(|table| table.write_in(folder))?;
    figures.iter().try_for_each(|(name, svg)| {
        write_atomically(&folder.join(format!("figures/{name}.svg")), |file| file.write_all(svg.as_bytes()))
    })
}

pub(super) fn write_summary(folder: &Path, report: &impl Serialize, page: &str) -> Result<()> {
    write_atomically(&folder.join("report.json"), |file| Ok(serde_json::to_writer_pretty(file, report)?))?;
    write_atomically(&folder.join("report.html"), |file| file.write_all(page.as_bytes()))
}
