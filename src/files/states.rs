//! What files say about a controller's states: its outputs, tables of facts, and scores by trace.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::Input;
use super::contents::{Contents, Parts, Purpose, as_texts};
use super::labels::{RawLabels, numbers};
use super::table::{Content, Table};
use crate::explainer::{Metric, Outputs};
use crate::{Array, Element, Error, Result, Rows, SharedRows};

const OUTPUT_NAMES: &[&str] = &["action", "actions", "output", "outputs"];
const TRACE_NAMES: &[&str] = &["trace", "trace_id", "episode", "session"];

impl Input {
    /// A controller's outputs in about `expected` states. Unless `continuous` says otherwise, texts and
    /// whole numbers are actions, and anything else is values. Several columns read as actions give the largest.
    pub fn outputs(&self, expected: usize, continuous: Option<bool>) -> Result<Outputs> {
        let input = self.path.display().to_string();
        let read = |contents: Contents<'_>| {
            if let Parts::Table(table) = &contents.parts
                && table.find_any(OUTPUT_NAMES).is_none()
            {
                contents.check_left_out(&**table, &contents.label_columns(&**table, &[])?)?;
            }
            contents.labels(OUTPUT_NAMES)
        };
        let (values, width, names) = match self.raw_labels(expected, read)? {
            RawLabels::Scores { values, width, names } => (values, width, names),
            RawLabels::Column { name, texts } => match numbers(&texts) {
                Some(values) => (values, 1, name.map(|name| vec![name])),
                None if continuous == Some(true) => {
                    return Err(self.fault("holds text, and continuous outputs are numbers"));
                }
                None => return Outputs::actions(&input, &texts),
            },
        };
        let is_whole = width == 1 && values.iter().all(|value| value.is_nan() || value.fract() == 0.0);
        if !continuous.unwrap_or(!is_whole) && width == 1 {
            // Values that went through float32 read as they were written.
            let tidy = |&value: &f64| if f64::from(value as f32) == value { shortest(value) } else { value };
            return Outputs::actions(&input, &as_texts(&values.iter().map(tidy).collect::<Vec<_>>()));
        }
        let outputs = Outputs::values(&Array::from_vec(values, width)?.named(input))?;
        let outputs = if continuous == Some(false) { outputs.largest() } else { outputs };
        if let Some(names) = names { outputs.named(&names) } else { Ok(outputs) }
    }

    /// The names of the columns that [`rows`](Self::rows) reads, if the file gives each one.
    pub fn column_names(&self) -> Result<Option<Vec<String>>> {
        let names = |contents: Contents<'_>| {
            let Parts::Table(table) = &contents.parts else { return Ok(None) };
            let name =
                |column: usize| Some(&table.columns()[column]).filter(|column| column.width() == 1)?.name.clone();
            Ok(contents.vector_columns(&**table)?.into_iter().map(name).collect())
        };
        Ok(self.read_each(Purpose::Numbers, names)?.remove(0))
    }

    /// As [`rows`](Self::rows). If a table has just these columns, they are read in this order.
    pub fn rows_in_order(&self, names: Option<&[String]>) -> Result<SharedRows<'static>> {
        let Some(names) = names else { return self.rows() };
        let is_shuffled = |own: Vec<String>| own != names && BTreeSet::from_iter(&own) == BTreeSet::from_iter(names);
        if self.column_names()?.is_some_and(is_shuffled) {
            Self { columns: names.into(), ..self.clone() }.rows()
        } else {
            self.rows()
        }
    }

    /// Refuses a table of concept scores from which [`rows`](Self::rows) might leave a concept out.
    #[cfg(feature = "cli")]
    pub(crate) fn check_scores(&self) -> Result<()> {
        let check = |contents: Contents<'_>| match &contents.parts {
            Parts::Table(table) => contents.check_left_out(&**table, &contents.vector_columns(&**table)?),
            _ => Ok(()),
        };
        self.read_each(Purpose::Numbers, check).map(drop)
    }

    /// Each row of a table, by column name. A row of an array, or of a table without names, is the list `state`.
    pub fn records(&self) -> Result<Vec<Map<String, Value>>> {
        let records = |contents: Contents<'_>| {
            let columns = match &contents.parts {
                Parts::Table(table) if table.columns().iter().any(|column| column.name.is_some()) => {
                    (0..table.columns().len())
                        .map(|column| Ok((table.name(column), cells(&**table, column)?)))
                        .collect::<Result<_>>()?
                }
                _ => vec![("state".into(), lists(&*contents.vectors(|_| Ok(None))?)?)],
            };
            let record = |row: usize| {
                let cells =
                    columns.iter().map(|(name, cells): &(String, Vec<Value>)| (name.clone(), cells[row].clone()));
                cells.filter(|(_, cell)| !cell.is_null()).collect::<Map<_, _>>()
            };
            Ok((0..columns[0].1.len()).map(record).collect::<Vec<_>>())
        };
        Ok(self.read_each(Purpose::Records, records)?.concat())
    }

    /// The trace of each of about `expected` states. A table of several columns must have one named so.
    pub fn trace_names(&self, expected: usize) -> Result<Vec<String>> {
        let names = |contents: Contents<'_>| match &contents.parts {
            Parts::Table(table) if self.key.is_none() && table.columns().len() > 1 => {
                // pandas writes its index first, without a name.
                let beside_index = (table.columns().len() == 2 && table.name(0).is_empty()).then_some(1);
                let fault = || contents.origin.fault("has several columns, and none is named `trace`");
                table.texts(table.find_any(TRACE_NAMES).or(beside_index).ok_or_else(fault)?)
            }
            _ => contents.texts(),
        };
        Ok(plain_ids(self.read_each(Purpose::Texts(Some(expected)), names)?.concat()))
    }

    /// One text per concept. A table with names and descriptions gives `Name: description`.
    pub fn concept_texts(&self) -> Result<Vec<String>> {
        let texts = |contents: Contents<'_>| {
            if let (Parts::Table(table), None) = (&contents.parts, &self.key)
                && let Some((names, descriptions)) =
                    table.find_any(&["name", "concept"]).zip(table.find_any(&["description", "text"]))
            {
                let join =
                    |(name, text): (String, String)| if text.is_empty() { name } else { format!("{name}: {text}") };
                return Ok(table.texts(names)?.into_iter().zip(table.texts(descriptions)?).map(join).collect());
            }
            contents.passages()
        };
        Ok(self.read_each(Purpose::Texts(None), texts)?.concat())
    }

    /// A table with a trace's name and then two controllers' scores in each row, and those columns' names.
    pub fn metric(&self) -> Result<(Metric, [String; 2])> {
        let contents = self.open(&self.path, Purpose::Numbers, 1)?;
        let fault = || {
            Error::unreadable(self.path.display(), "needs three columns: the trace, and each controller's score on it")
        };
        let Parts::Table(table) = &contents.parts else { return Err(fault()) };
        // pandas writes its index first.
        let trace = table.find_any(TRACE_NAMES).unwrap_or((table.columns().len() == 4 && table.is_id(0)).into());
        let mut columns = table.having(|content| content == Content::Number);
        columns.retain(|&column| column != trace && !table.is_id(column));
        let [first, second] = columns[..] else { return Err(fault()) };
        let scores = table.numbers(&[first, second], false)?.to_vec()?;
        let scores = plain_ids(table.texts(trace)?).into_iter().zip(scores.as_chunks().0.iter().copied()).collect();
        Ok((
            Metric { input: self.path.display().to_string(), scores },
            [first, second].map(|column| table.name(column)),
        ))
    }
}

impl Contents<'_> {
    /// Each column of outputs or scores has a meaning of its own, so none is left out on a mere guess.
    fn check_left_out(&self, table: &(dyn Table + 'static), kept: &[usize]) -> Result<()> {
        if self.named_columns(table)?.is_some() || table.columns()[kept[0]].content != Content::Number {
            return Ok(());
        }
        let ignored = self.ignored_columns(table)?.unwrap_or_default();
        let left_out = |wanted: Content| {
            let mut columns = table.having(|content| content == wanted);
            columns.retain(|column| !kept.contains(column) && !ignored.contains(column) && !table.is_plain_id(*column));
            columns
        };
        // These were meant as numbers, and reading them so says what is wrong.
        for column in left_out(Content::Text) {
            if table.texts(column)?.iter().all(|cell| cell.is_empty() || cell.ends_with('%')) {
                table.numbers(&[column], false)?;
            }
        }
        let doubtful = left_out(Content::Number);
        if doubtful.is_empty() {
            return Ok(());
        }
        Err(self.origin.fault(format!(
            "{} could hold ids or labels, or belong with {}; set `ignore = [{0}]`, or list the `columns` to read",
            table.quoted(&doubtful),
            table.quoted(kept)
        )))
    }
}

/// The float64 with the fewest digits that rounds to this float32.
fn shortest(value: f64) -> f64 {
    (value as f32).to_string().parse().unwrap_or(value)
}

fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 1e15 { (value as i64).into() } else { value.into() }
}

fn lists(rows: &dyn Rows) -> Result<Vec<Value>> {
    let tidy = |&value: &f64| number(if rows.element() == Element::F64 { value } else { shortest(value) });
    Ok(rows.to_vec()?.chunks(rows.width()).map(|row| row.iter().map(tidy).collect()).collect())
}

/// An empty cell is null, and so is a NaN.
fn cells(table: &(dyn Table + 'static), column: usize) -> Result<Vec<Value>> {
    let content = table.columns()[column].content;
    if let Content::Vector(_) = content {
        return lists(&table.numbers(&[column], false)?);
    }
    let texts = table.texts(column)?;
    // Leading zeros mark codes, such as 007.
    let is_code = |text: &String| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let is_numeric = content == Content::Number && !texts.iter().any(is_code);
    if is_numeric {
        // Only to refuse what is no number in this table's own style.
        table.numbers(&[column], true)?;
    }
    // Numbers are read from their text, which keeps all their digits.
    let cell = |text: String| match (text.to_lowercase().parse::<bool>(), text.parse::<i64>()) {
        _ if text.is_empty() => Value::Null,
        (Ok(flag), _) => flag.into(),
        _ if !is_numeric => text.into(),
        (_, Ok(whole)) => whole.into(),
        _ => text.replace(',', ".").replace('−', "-").parse().map_or(Value::Null, number),
    };
    Ok(texts.into_iter().map(cell).collect())
}

/// NumPy writes the trace 3 as 3.000e+00, and pandas may write 3.0.
fn plain_ids(names: Vec<String>) -> Vec<String> {
    let is_whole = |value: &f64| value.fract() == 0.0 && value.abs() < 1e15;
    let whole = |name: &String| name.parse().ok().filter(|value| name.contains('.') && is_whole(value));
    names.iter().map(whole).collect::<Option<Vec<f64>>>().map_or(names, |values| as_texts(&values))
}
