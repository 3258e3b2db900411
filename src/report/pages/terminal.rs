//! A page in a terminal.

use std::fmt::{self, Formatter};

use console::{Alignment, measure_text_width, pad_str, style};

use super::{Page, Sheet};
use crate::report::printable;
use crate::report::terminal::{BAR, LINE, LONGEST_NAME, bar};

const MOST_ROWS: usize = 30;

impl fmt::Display for Page {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}", style(printable(&self.title)).bold())?;
        for sentence in &self.sentences {
            write!(out, "\n\n{}", textwrap::fill(&printable(sentence), LINE))?;
        }
        self.sheets.iter().filter(|sheet| !sheet.rows.is_empty()).try_for_each(|sheet| write!(out, "\n{sheet}"))
    }
}

impl fmt::Display for Sheet {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (rows, is_signed) = (&self.rows[..self.rows.len().min(MOST_ROWS)], self.bars.iter().any(|&bar| bar < 0.0));
        let line = |cells: Vec<&str>, bar: Option<String>| {
            let pad = |(column, cell): (usize, &str)| {
                let texts = rows.iter().map(|row| &row[column].shown).chain([&self.header[column]]);
                let width = texts.map(|text| measure_text_width(text)).max().unwrap_or(0).min(LONGEST_NAME);
                let side = if rows.iter().any(|row| row[column].number.is_some()) && column > 0 {
                    Alignment::Right
                } else {
                    Alignment::Left
                };
                let cell = printable(cell);
                pad_str(&cell, width, side, (measure_text_width(&cell) > width).then_some("…")).into_owned()
            };
            let mut cells: Vec<String> = cells.into_iter().enumerate().map(pad).collect();
            cells.splice(1..1, bar);
            format!("\n  {}", cells.join("  ").trim_end())
        };
        let gap = self.bars.first().map(|_| " ".repeat(BAR));
        write!(out, "{}", style(line(self.header.iter().map(String::as_str).collect(), gap)).bold())?;
        for (index, row) in rows.iter().enumerate() {
            let bar = self
                .bars
                .get(index)
                .map(|&length| if is_signed { signed_bar(length) } else { style(bar(length)).cyan().to_string() });
            write!(out, "{}", line(row.iter().map(|cell| cell.shown.as_str()).collect(), bar))?;
        }
        match self.rows.len() - rows.len() {
            0 => Ok(()),
            hidden => write!(out, "\n  and {hidden} more; --json and --out give them all"),
        }
    }
}

/// From the middle, to the left if negative.
fn signed_bar(length: f64) -> String {
    const HALF: usize = BAR / 2;
    let halves = (length.abs() * BAR as f64).round() as usize;
    if length < 0.0 {
        style(format!("{:>HALF$}{:HALF$}", "▐".repeat(halves % 2) + &"█".repeat(halves / 2), "")).yellow().to_string()
    } else {
        style(format!("{:HALF$}{:HALF$}", "", "█".repeat(halves / 2) + &"▌".repeat(halves % 2))).cyan().to_string()
    }
}
