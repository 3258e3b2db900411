//! Plain aligned tables.

use std::fmt;

use console::{Alignment, measure_text_width, pad_str, style};

pub(super) struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        Self(vec![header.into_iter().map(|title| style(title).bold().to_string()).collect()])
    }

    /// A row may have fewer cells than the header.
    pub fn push(&mut self, row: impl IntoIterator<Item = String>) {
        self.0.push(row.into_iter().collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column| {
            self.0
                .iter()
                .filter_map(|row: &Vec<String>| row.get(column))
                .map(|cell: &String| measure_text_width(cell))
                .max()
        };
        let widths: Vec<usize> = (0..self.0[0].len()).filter_map(width).collect();
        for row in &self.0 {
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, &width)| pad_str(cell, width, Alignment::Left, None)).collect();
            writeln!(formatter, "{}", cells.join("  ").trim_end())?;
        }
        Ok(())
    }
}
