//! Labels as files hold them: one column of classes or scores, or a matrix of scores.

use super::cells::Dialect;
use super::contents::{Contents, Parts, as_texts};
use super::table::{Content, TEXT_NAMES, Table};
use crate::{Array, Labels, Result, Rows};

/// One file's labels, before those of all shards are joined.
pub(super) enum RawLabels {
    Column { name: Option<String>, texts: Vec<String> },
    Scores { values: Vec<f64>, width: usize, names: Option<Vec<String>> },
}

impl RawLabels {
    /// `None` if the two are not of one kind.
    pub fn join(mut self, other: Self) -> Option<Self> {
        match (&mut self, other) {
            (Self::Column { texts, .. }, Self::Column { texts: more, .. }) => texts.extend(more),
            (Self::Scores { values, width, names }, Self::Scores { values: more, width: same, names: alike })
                if (*width, &*names) == (same, &alike) =>
            {
                values.extend(more)
            }
            _ => return None,
        }
        Some(self)
    }

    pub fn finish(self, input: &str) -> Result<Labels> {
        match self {
            Self::Scores { values, width, names } => {
                let labels = Labels::from_scores(&Array::from_vec(values, width)?.named(input))?;
                if let Some(names) = names { labels.named(names) } else { Ok(labels) }
            }
            Self::Column { name, texts } => {
                let Some(values) = numbers(&texts) else {
                    return Labels::from_classes(input, &texts);
                };
                // Whole numbers are classes. But 0 and 1 alone say whether one concept is there, and fractions how much.
                if values.iter().all(|value| value.is_nan() || value.fract() == 0.0)
                    && values.iter().any(|value| (value - 0.5).abs() > 0.5)
                {
                    return Labels::from_classes(input, &as_texts(&values));
                }
                Self::Scores { values, width: 1, names: name.map(|name| vec![name]) }.finish(input)
            }
        }
    }
}

/// `None` unless each text is a number or empty, which gives NaN.
pub(super) fn numbers(texts: &[String]) -> Option<Vec<f64>> {
    let dialect = Dialect { delimiter: b',', decimal_comma: false };
    texts.iter().map(|text| if text.is_empty() { Some(f64::NAN) } else { dialect.number(text.as_bytes()) }).collect()
}

impl Contents<'_> {
    /// An array or a column with one of the `preferred` names is taken before any other.
    pub fn labels(&self, preferred: &[&str]) -> Result<RawLabels> {
        let scores =
            |matrix: &dyn Rows, names| Ok(RawLabels::Scores { values: matrix.to_vec()?, width: matrix.width(), names });
        match &self.parts {
            Parts::Lines(lines) => Ok(RawLabels::Column { name: None, texts: lines.clone() }),
            Parts::Arrays(entries) => {
                let entry = self.choose(
                    entries,
                    &[&|entry| preferred.contains(&entry.name.as_str()), &|entry| entry.shape.len() == 1],
                )?;
                match entry.shape[..] {
                    [_] | [_, 1] => Ok(RawLabels::Column {
                        name: Some(entry.name.clone()).filter(|name| !name.is_empty()),
                        texts: self.entry_texts(entry)?,
                    }),
                    [_, width] => Ok(RawLabels::Scores { values: self.entry_values(entry)?, width, names: None }),
                    _ => {
                        Err(self.origin.fault(format!("has shape {:?}, and labels have one or two axes", entry.shape)))
                    }
                }
            }
            Parts::Table(table) => {
                let mut columns = self.label_columns(&**table, preferred)?;
                columns.sort_unstable();
                columns.dedup();
                let names: Option<Vec<String>> =
                    columns.iter().map(|&column| table.columns()[column].name.clone()).collect();
                match (&columns[..], table.columns()[columns[0]].content) {
                    (_, Content::Vector(_)) => scores(&table.numbers(&columns, true)?, None),
                    (&[column], content) => {
                        // Read as numbers where they all are, since the table knows how it writes those.
                        let numbers =
                            (content == Content::Number).then(|| table.numbers(&columns, true).ok()).flatten();
                        let texts =
                            numbers.map_or_else(|| table.texts(column), |numbers| Ok(as_texts(&numbers.to_vec()?)))?;
                        Ok(RawLabels::Column { name: names.map(|mut names| names.remove(0)), texts })
                    }
                    _ => scores(&table.numbers(&columns, true)?, names),
                }
            }
        }
    }

    pub fn label_columns(&self, table: &(dyn Table + 'static), preferred: &[&str]) -> Result<Vec<usize>> {
        if let Some(columns) = self.named_columns(table)?.or(table.find_any(preferred).map(|column| vec![column])) {
            return Ok(columns);
        } else if table.columns().len() == 1 {
            return Ok(vec![0]);
        }
        let ignored = self.ignored_columns(table)?.unwrap_or_default();
        let mut columns = table.having(|content| !matches!(content, Content::Vector(_)));
        columns.retain(|column| !ignored.contains(column) && !table.is_id(*column));
        if columns.len() > 1 {
            columns.retain(|&column| Some(column) != table.find_any(TEXT_NAMES));
        }
        match columns[..] {
            [] => Err(self.origin.fault("has no column of labels")),
            [first, _, ..] if columns.iter().any(|&column| table.columns()[column].content == Content::Text) => {
                Err(self.origin.fault(format!(
                    "holds several candidates: {}; set `key = {:?}` or another, or list score `columns`",
                    table.quoted(&columns),
                    table.name(first)
                )))
            }
            _ => Ok(columns),
        }
    }
}
