//! CSV, TSV and space-separated text.

use std::ops::Range;

use super::bytes::{Bytes, Origin};
use super::cells::{Cells, Dialect, fill_from_list, line_number, parse_list, parse_records, records};
use super::table::{Column, Content, Table, is_known_name};
use crate::{Array, Error, Result};

/// Records from which the dialect and the columns' contents are judged.
const SAMPLE: usize = 50;
const TITLE_HINT: &str = "; a title or note belongs on a line that starts with \"# \"";
const MISSING: &[&[u8]] = &[b"", b"NA", b"N/A", b"null", b"None"];

pub(super) struct Delimited {
    bytes: Bytes,
    origin: Origin,
    dialect: Dialect,
    records: Vec<Range<usize>>,
    columns: Vec<Column>,
}

/// What the caller knows about the first row.
#[derive(Clone, Copy, Default)]
pub(super) struct Header<'a> {
    pub stated: Option<bool>,
    /// The number of rows that the file should have, which can settle it.
    pub expected_rows: Option<usize>,
    /// Whether a first row of words is a header even above further words.
    pub names_columns: bool,
    /// The column that is asked for.
    pub key: Option<&'a str>,
}

impl Header<'_> {
    fn is_implied_by(self, dialect: Dialect, first: &[Vec<u8>]) -> bool {
        let is_key = |cell: &Vec<u8>| self.key.map(str::as_bytes) == Some(cell);
        (self.names_columns || first.iter().any(is_key))
            && first.iter().all(|cell| cell.is_empty() || is_word(dialect, cell))
    }
}

type Sample = Vec<Vec<Vec<u8>>>;

impl Delimited {
    /// `start` is where the text begins, after any byte order mark.
    pub fn new(bytes: Bytes, start: usize, header: Header<'_>, origin: &Origin) -> Result<Self> {
        let text = bytes.bytes();
        // NumPy writes its header as a comment, and Excel may name its delimiter.
        let is_preamble =
            |line: &Range<usize>| [&b"# "[..], b"sep="].iter().any(|mark| text[line.clone()].starts_with(mark));
        let start = records(text, start, None)
            .find(|line| !is_preamble(line))
            .ok_or(Error::Empty { input: origin.name.clone() })?
            .start;
        let (mut dialect, sample) = sniff(text, start);
        dialect.decimal_comma = has_decimal_commas(dialect, &sample).map_err(|cause| origin.fault(cause))?;
        let mut records: Vec<_> = records(text, start, Some(dialect.delimiter)).collect();
        let has_header = match header.stated {
            Some(stated) => stated,
            None if sample.first().is_some_and(|first| header.is_implied_by(dialect, first)) => true,
            None => has_header(dialect, &sample, header.expected_rows.map(|rows| rows + 1 == records.len()))
                .map_err(|cause| origin.fault(cause))?,
        };
        let (names, data) = sample.split_at(usize::from(has_header).min(sample.len()));
        let Some(first) = data.first() else { return Err(Error::Empty { input: origin.name.clone() }) };
        let mut names: Vec<_> =
            names.iter().flatten().map(|name| String::from_utf8_lossy(name).trim().to_owned()).collect();
        // R writes no name over its row names.
        if has_header && names.len() + 1 == first.len() && !first[names.len()].is_empty() && dialect.delimiter != b',' {
            names.insert(0, String::new());
        }
        let is_filled = |column: &usize| {
            names.get(*column).is_some_and(|name| !name.is_empty())
                || data.iter().any(|row| row.get(*column).is_some_and(|cell| !cell.is_empty()))
        };
        let width = (0..if has_header { names.len() } else { first.len() }).rfind(is_filled).map_or(0, |last| last + 1);
        let columns = (0..width)
            .map(|column| Column { name: names.get(column).cloned(), content: content(dialect, data, column) })
            .collect();
        records.drain(..usize::from(has_header));
        let table = Self { bytes, origin: origin.clone(), dialect, records, columns };
        table.records.iter().take(SAMPLE).try_for_each(|record| table.check_length(record))?;
        Ok(table)
    }

    fn cells(&self, record: &Range<usize>) -> Cells<'_> {
        Cells::new(&self.bytes.bytes()[record.clone()], self.dialect)
    }

    fn fault(&self, record: &Range<usize>, column: Option<usize>, cause: &str) -> Error {
        let name = |column: usize| {
            self.columns[column]
                .name
                .as_ref()
                .map_or(format!(", column {}", column + 1), |name| format!(", column {name:?}"))
        };
        self.origin.fault(format!(
            "line {}{}: {cause}",
            line_number(self.bytes.bytes(), record.start),
            column.map(name).unwrap_or_default()
        ))
    }

    /// A record with too few or too many cells would put values under the wrong columns.
    fn check_length(&self, record: &Range<usize>) -> Result<()> {
        let (cells, expected): (Vec<_>, _) = (self.cells(record).collect(), self.columns.len());
        if cells.len() >= expected && cells[expected..].iter().all(|cell| cell.is_empty()) {
            return Ok(());
        }
        let cause = format!("has {} cells, and the first line has {expected}{TITLE_HINT}", cells.len());
        Err(self.fault(record, None, &cause))
    }

    fn parse_record(
        &self,
        record: &Range<usize>,
        is_wanted: &[bool],
        allow_empty: bool,
        mut target: &mut [f64],
    ) -> Result<()> {
        let mut cells = self.cells(record);
        for (index, (column, &is_wanted)) in self.columns.iter().zip(is_wanted).enumerate() {
            let slots = if is_wanted { target.split_off_mut(..column.width()).unwrap_or_default() } else { &mut [] };
            if column.content == Content::Number
                && let Some(number) = cells.plain_number()
            {
                slots.fill(number);
                continue;
            }
            let Some(cell) = cells.next() else { return self.check_length(record) };
            let parsed = match column.content {
                _ if !is_wanted => Ok(()),
                Content::Vector(_) => fill_from_list(&cell, slots),
                _ => match self.dialect.number(&cell).or(MISSING.contains(&&*cell).then_some(f64::NAN)) {
                    Some(number) if number.is_finite() || allow_empty => {
                        slots.fill(number);
                        Ok(())
                    }
                    _ => {
                        let hint = if *record == self.records[0] && column.name.is_none() { TITLE_HINT } else { "" };
                        Err(format!("{:?} is not a finite number{hint}", String::from_utf8_lossy(&cell)))
                    }
                },
            };
            parsed.map_err(|cause| self.fault(record, Some(index), &cause))?;
        }
        if is_wanted.len() == self.columns.len() && cells.any(|cell| !cell.is_empty()) {
            self.check_length(record)
        } else {
            Ok(())
        }
    }
}

impl Table for Delimited {
    fn origin(&self) -> &Origin {
        &self.origin
    }

    fn rows(&self) -> usize {
        self.records.len()
    }

    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn numbers(&self, columns: &[usize], allow_empty: bool) -> Result<Array<'static>> {
        let width = columns.iter().map(|&column| self.columns[column].width()).sum();
        // A single column is only a look at the table, so the rest of each record is left unread.
        let mut is_wanted = vec![false; if width == 1 { columns[0] + 1 } else { self.columns.len() }];
        columns.iter().for_each(|&column| is_wanted[column] = true);
        parse_records(&self.origin, &self.records, width, |record, target| {
            self.parse_record(record, &is_wanted, allow_empty, target)
        })
    }

    fn texts(&self, column: usize) -> Result<Vec<String>> {
        let text = |record| {
            let cell = self.cells(record).nth(column).unwrap_or_default();
            String::from_utf8(cell.into())
                .map_err(|_| self.fault(record, Some(column), "is not UTF-8; save the file as UTF-8"))
        };
        self.records.iter().map(text).collect()
    }
}

/// The first delimiter that cuts most of the leading records into several cells, and those records.
fn sniff(text: &[u8], start: usize) -> (Dialect, Sample) {
    let sample = |delimiter: u8| {
        let dialect = Dialect { delimiter, decimal_comma: false };
        let cells = |record: Range<usize>| Cells::new(&text[record], dialect).map(Into::into).collect();
        (dialect, records(text, start, Some(delimiter)).take(SAMPLE).map(cells).collect::<Sample>())
    };
    let fits = |(dialect, sample): &(Dialect, Sample)| {
        // Spaces also separate words, so they count only between numbers.
        let is_cut = |row: &&Vec<Vec<u8>>| {
            row.len() > 1 && (dialect.delimiter != b' ' || row[1..].iter().all(|cell| dialect.number(cell).is_some()))
        };
        let is_one_column = dialect.delimiter == b' ' && sample.first().is_some_and(|first| first.len() == 1);
        2 * sample.iter().filter(is_cut).count() > sample.len() && !is_one_column
    };
    b"\t;,| ".iter().copied().map(sample).find(fits).unwrap_or_else(|| sample(b'\t'))
}

fn has_decimal_commas(dialect: Dialect, sample: &Sample) -> Result<bool, String> {
    let commas = Dialect { decimal_comma: true, ..dialect };
    let numbers: Vec<_> =
        sample.iter().flatten().filter(|cell| cell.contains(&b',') && commas.number(cell).is_some()).collect();
    let could_be_thousands = |cell: &&Vec<u8>| {
        cell.iter().rev().position(|&byte| byte == b',') == Some(3)
            && commas.number(cell).is_some_and(|number| number.abs() >= 1.0)
    };
    match numbers.first() {
        Some(cell) if dialect.delimiter != b';' && numbers.iter().all(could_be_thousands) => Err(format!(
            "the comma in {:?} could mark decimals or thousands; save numbers with a decimal point",
            String::from_utf8_lossy(cell)
        )),
        found => Ok(found.is_some()),
    }
}

fn content(dialect: Dialect, rows: &[Vec<Vec<u8>>], column: usize) -> Content {
    let cells: Vec<&Vec<u8>> =
        rows.iter().filter_map(|row| row.get(column)).filter(|cell| !MISSING.contains(&&cell[..])).collect();
    let looks_numeric =
        |cell: &&&Vec<u8>| dialect.number(cell).or(Dialect { decimal_comma: false, ..dialect }.number(cell)).is_some();
    match cells.first().map(|cell| (cell, parse_list(cell, &mut []))) {
        Some((_, Ok(width @ 2..))) => Content::Vector(width),
        Some((cell, Err(_))) if cell.starts_with(b"[") && memchr::memmem::find(cell, b" ... ").is_some() => {
            Content::Vector(2)
        }
        _ if 2 * cells.iter().filter(looks_numeric).count() > cells.len() => Content::Number,
        _ => Content::Text,
    }
}

fn is_word(dialect: Dialect, cell: &[u8]) -> bool {
    !MISSING.contains(&cell) && dialect.number(cell).is_none() && !cell.starts_with(b"[")
}

/// `is_one_too_long` says whether the file has one record more than it should have rows.
fn has_header(dialect: Dialect, sample: &Sample, is_one_too_long: Option<bool>) -> Result<bool, String> {
    let Some((first, rest)) = sample.split_first() else { return Ok(false) };
    let (numeric, textual): (Vec<usize>, Vec<usize>) =
        (0..first.len()).partition(|&column| content(dialect, rest, column) != Content::Text);

    let words = numeric.iter().filter(|&&column| is_word(dialect, &first[column])).count();
    // pandas numbers unnamed columns from 0, after any named ones.
    let mut integers: Vec<Option<u64>> = numeric
        .iter()
        .map(|&column| &first[column])
        .filter(|cell| !cell.is_empty() && !is_word(dialect, cell))
        .map(|cell| std::str::from_utf8(cell).ok()?.parse().ok())
        .collect();
    integers.sort_unstable();
    let counts_from =
        |start: u64| !integers.is_empty() && integers.iter().zip(start..).all(|(&found, wanted)| found == Some(wanted));
    let is_numbered = counts_from(0) || (integers.len() > 2 && counts_from(1));
    // One stray word in a row of numbers is a damaged value, to be reported as such.
    if words > 0 && (is_numbered || 2 * words >= numeric.len()) {
        return Ok(true);
    }
    let has_known_name = textual
        .iter()
        .any(|&column| !first[column].is_empty() && is_known_name(&String::from_utf8_lossy(&first[column])));
    let has_fractions = rest
        .iter()
        .flatten()
        .filter(|cell| dialect.number(cell).is_some())
        .any(|cell| cell.contains(&b'.') || cell.contains(&b','));
    match is_one_too_long {
        // pandas writes no name over its index.
        _ if numeric == [0] && first[0].is_empty() => Ok(true),
        _ if is_numbered && (has_fractions || first[0].is_empty()) => Ok(true),
        Some(is_too_long) if is_numbered || numeric.is_empty() => Ok(is_too_long),
        _ if is_numbered && integers.len() > 2 && !has_known_name => {
            Err("its first row counts up, so it could be a header or a sample; set `header = true` or `header = false`"
                .into())
        }
        _ => Ok(has_known_name && (is_numbered || numeric.is_empty())),
    }
}
