//! The explainer's answers as pages of sentences and tables, which a terminal, HTML and CSV all show.

mod answers;
mod terminal;

use std::path::Path;

use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;

use super::export::{html, tables, write_summary};
use crate::Result;

/// The rows of a table that a web page shows. The CSV file has them all.
const MOST_ROWS: usize = 1000;

#[derive(Serialize)]
pub(crate) struct Page {
    title: String,
    sentences: Vec<String>,
    sheets: Vec<Sheet>,
}

/// A table with a bar after each row's first cell, if it has any `bars`.
#[derive(Serialize)]
struct Sheet {
    name: &'static str,
    header: Vec<String>,
    rows: Vec<Vec<Cell>>,
    /// From -1 to 1.
    bars: Vec<f64>,
}

#[derive(Serialize)]
struct Cell {
    shown: String,
    /// What a CSV file gets in its place.
    number: Option<f64>,
}

impl Sheet {
    fn new(name: &'static str, header: &[&str], rows: impl Iterator<Item = Vec<Cell>>) -> Self {
        Self {
            name,
            header: header.iter().map(|&title| title.into()).collect(),
            rows: rows.collect(),
            bars: Vec::new(),
        }
    }

    /// Charts a column, with a full bar for `least` or the largest value if that is more.
    fn charting(self, column: usize, least: f64) -> Self {
        let values = || self.rows.iter().map(|row| row[column].number.unwrap_or(0.0));
        let longest = values().fold(least.max(f64::MIN_POSITIVE), |longest, value| longest.max(value.abs()));
        Self { bars: values().map(|value| value / longest).collect(), ..self }
    }
}

impl Page {
    pub fn to_html(&self) -> String {
        html::render(include_str!("page.html"), context! { most_rows => MOST_ROWS, page => Serde(self) })
    }

    /// Writes `report.html`, `report.json` from `answer`, and `tables/*.csv`.
    pub fn write_to(&self, folder: &Path, answer: &impl Serialize) -> Result<()> {
        for Sheet { name, header, rows, .. } in &self.sheets {
            let cell = |cell: &Cell| cell.number.map_or_else(|| tables::text(&cell.shown), |number| number.to_string());
            let header = header.iter().map(|title| tables::text(title)).collect();
            let rows = [header].into_iter().chain(rows.iter().map(|row| row.iter().map(cell).collect())).collect();
            tables::Table { name, rows }.write_in(folder)?;
        }
        write_summary(folder, answer, &self.to_html())
    }
}
