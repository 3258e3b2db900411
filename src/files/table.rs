//! Tables of named columns, and the rules that tell features from ids and labels.

use std::collections::HashSet;

use super::bytes::Origin;
use crate::error::listed;
use crate::{Array, Error, Result, Rows, Scratch};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Content {
    Number,
    /// A list of this many numbers in each cell.
    Vector(usize),
    Text,
}

pub(super) struct Column {
    /// `None` in a file without a header.
    pub name: Option<String>,
    pub content: Content,
}

impl Column {
    pub fn width(&self) -> usize {
        if let Content::Vector(width) = self.content { width } else { 1 }
    }
}

pub(super) trait Table {
    fn origin(&self) -> &Origin;

    fn rows(&self) -> usize;

    fn columns(&self) -> &[Column];

    /// The given columns side by side, in file order. Empty cells are an error, or else NaN.
    fn numbers(&self, columns: &[usize], allow_empty: bool) -> Result<Array<'static>>;

    fn texts(&self, column: usize) -> Result<Vec<String>>;
}

const ID_NAMES: &[&str] = &["", "id", "idx", "index", "row", "rowid", "uid", "key", "sample", "#", "level_0"];
pub(super) const LABEL_NAMES: &[&str] = &["label", "labels", "class", "target", "targets", "category"];
/// What may name a concept or a sample, best first.
pub(super) const TEXT_NAMES: &[&str] = &[
    "name",
    "names",
    "concept",
    "concept_name",
    "concept_names",
    "text",
    "texts",
    "description",
    "sentence",
    "token",
    "word",
    "title",
];

pub(super) fn is_known_name(name: &str) -> bool {
    [ID_NAMES, LABEL_NAMES, TEXT_NAMES].concat().contains(&name.to_lowercase().as_str())
}

impl dyn Table {
    /// A column's name, or its position in a file without a header.
    pub fn name(&self, column: usize) -> String {
        self.columns()[column].name.clone().unwrap_or_else(|| column.to_string())
    }

    pub fn quoted(&self, columns: &[usize]) -> String {
        listed(columns.iter().map(|&column| format!("{:?}", self.name(column))))
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        let all: Vec<usize> = (0..self.columns().len()).collect();
        let found = all.iter().copied().find(|&column| self.name(column) == name);
        found.ok_or_else(|| self.origin().fault(format!("has no column {name:?}; it has {}", self.quoted(&all))))
    }

    /// The first column with one of these names, whatever their case.
    pub fn find_any(&self, names: &[&str]) -> Option<usize> {
        names
            .iter()
            .find_map(|wanted| (0..self.columns().len()).find(|&column| self.name(column).eq_ignore_ascii_case(wanted)))
    }

    pub fn having(&self, wanted: impl Fn(Content) -> bool) -> Vec<usize> {
        (0..self.columns().len()).filter(|&column| wanted(self.columns()[column].content)).collect()
    }

    /// Whether a column numbers or identifies the rows, by its name or, for the first, by its values.
    pub fn is_id(&self, column: usize) -> bool {
        let is_numbering = |(first, next): (Vec<f64>, usize)| {
            let distinct = || first.iter().map(|value| value.to_bits()).collect::<HashSet<_>>().len();
            counts_up(&first) || (first.len() >= 8 && distinct() == first.len() && self.whole_numbers(next).is_none())
        };
        let name = self.name(column).to_lowercase();
        is_id_name(&name) || name.ends_with("_index") || self.leading_whole_numbers(column).is_some_and(is_numbering)
    }

    /// Whether a column can hardly be anything but ids: it is named so, or comes first and counts up.
    pub fn is_plain_id(&self, column: usize) -> bool {
        is_id_name(&self.name(column).to_lowercase())
            || self.leading_whole_numbers(column).is_some_and(|(first, _)| counts_up(&first))
    }

    /// The values of a first column of whole numbers, and the next column of numbers.
    fn leading_whole_numbers(&self, column: usize) -> Option<(Vec<f64>, usize)> {
        if column > 0 || self.columns()[0].name.as_deref().and_then(family).is_some() {
            return None;
        }
        let &[0, next, ..] = &self.having(|content| content != Content::Text)[..] else { return None };
        Some((self.whole_numbers(0)?, next))
    }

    fn whole_numbers(&self, column: usize) -> Option<Vec<f64>> {
        let array = self.numbers(&[column], false).ok().filter(|array| array.width() == 1)?;
        array.to_vec().ok().filter(|values| values.iter().all(|value| value.fract() == 0.0))
    }

    /// The columns that hold the vectors, when nothing has been said about them but what to `ignore`.
    pub fn features(&self, ignore: Option<&[usize]>) -> Result<Vec<usize>> {
        let (is_settled, ignore) = (ignore.is_some(), ignore.unwrap_or_default());
        let usable = |wanted: &dyn Fn(Content) -> bool| {
            self.having(wanted).into_iter().filter(|column| !ignore.contains(column))
        };
        let vectors: Vec<usize> = usable(&|content| matches!(content, Content::Vector(_))).collect();
        let is_label = |column: usize| LABEL_NAMES.contains(&self.name(column).to_lowercase().as_str());
        let numbers: Vec<usize> = usable(&|content| content == Content::Number)
            .filter(|&column| !is_label(column) && !self.is_id(column))
            .collect();
        // Columns such as dim_0, dim_1, … are plainly the features, and any others plainly something else.
        let family_of = |column: usize| family(&self.name(column)).map(str::to_owned);
        let main = numbers.get(numbers.len() / 2).and_then(|&column| family_of(column));
        let (members, strays): (Vec<usize>, Vec<usize>) =
            numbers.iter().partition(|&&column| main.is_some() && family_of(column) == main);
        let fault = |cause: String| Err(self.origin().fault(cause));
        match vectors[..] {
            [_] if members.len() < 3 => Ok(vectors),
            [] if numbers.is_empty() => Err(self.no_numbers()),
            [] if members.len() < 3 || strays.is_empty() || is_settled => {
                self.check_no_gap(numbers, ignore).map(|numbers| self.by_number(numbers))
            }
            [] => fault(format!(
                "beside {} numbered columns it has {}; set `ignore = [{1}]` to leave out, or `ignore = []` to keep",
                members.len(),
                self.quoted(&strays)
            )),
            _ => {
                let numbered =
                    if members.len() < 3 { String::new() } else { format!(", and {} numbered columns", members.len()) };
                fault(format!(
                    "holds several candidates: {}{numbered}; set `key = {:?}`, or `ignore` the others",
                    self.quoted(&vectors),
                    self.name(vectors[0])
                ))
            }
        }
    }

    /// The given columns side by side, in the order given.
    pub fn matrix(&self, columns: &[usize]) -> Result<Array<'static>> {
        let mut sorted = columns.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        let stored = self.numbers(&sorted, false)?;
        if sorted == columns {
            return Ok(stored);
        }
        let (size, mut end) = (stored.element().size(), 0);
        let bytes = |&column: &usize| {
            end += size * self.columns()[column].width();
            end - size * self.columns()[column].width()..end
        };
        let places: Vec<_> = sorted.iter().map(bytes).collect();
        let order: Vec<usize> =
            columns.iter().flat_map(|column| places[sorted.partition_point(|other| other < column)].clone()).collect();
        self.origin().matrix(stored.element(), [stored.count(), order.len() / size], |target| {
            let mut scratch = Scratch::default();
            for (row, target) in target.chunks_mut(order.len()).enumerate() {
                let bytes = stored.read(row..row + 1, &mut scratch)?.bytes();
                target.iter_mut().zip(&order).for_each(|(to, &from)| *to = bytes[from]);
            }
            Ok(())
        })
    }

    /// Tools that sort by name put dim_10 before dim_2, but the numbers say where each belongs.
    fn by_number(&self, mut columns: Vec<usize>) -> Vec<usize> {
        let names: Vec<String> = (0..self.columns().len()).map(|column| self.name(column)).collect();
        if let Some(prefix) = family(&names[columns[0]])
            .filter(|&prefix| columns.iter().all(|&column| family(&names[column]) == Some(prefix)))
        {
            columns.sort_by_key(|&column| names[column][prefix.len()..].parse::<u64>().ok());
        }
        columns
    }

    /// A feature column that reads as text is damaged, and must not be left out quietly.
    fn check_no_gap(&self, numbers: Vec<usize>, ignore: &[usize]) -> Result<Vec<usize>> {
        let name_family = |column: usize| self.columns()[column].name.as_deref().and_then(family);
        let is_amid = |column: usize| match name_family(column) {
            Some(own) => Some(own) == name_family(numbers[0]),
            None => self.columns()[column].name.is_none() && (numbers[0]..numbers[numbers.len() - 1]).contains(&column),
        };
        match self
            .having(|content| content == Content::Text)
            .into_iter()
            .find(|column| is_amid(*column) && !ignore.contains(column))
        {
            Some(column) => self.numbers(&[column], false).map(|_| numbers),
            None => Ok(numbers),
        }
    }

    fn no_numbers(&self) -> Error {
        let all: Vec<usize> = (0..self.columns().len()).collect();
        self.origin().fault(format!("has no column of numbers besides ids and labels; it has {}", self.quoted(&all)))
    }

    /// The column that says most about each row: its name, or else the first text.
    pub fn row_names(&self) -> Option<usize> {
        let texts = self.having(|content| content == Content::Text);
        let named = self.find_any(TEXT_NAMES).filter(|column| texts.contains(column));
        named.or(texts.first().copied())
    }
}

fn is_id_name(lowercase: &str) -> bool {
    ID_NAMES.contains(&lowercase)
        || ["unnamed: ", "__index_level_"].iter().any(|start| lowercase.starts_with(start))
        || ["_id", " id", "_idx"].iter().any(|end| lowercase.ends_with(end))
}

fn counts_up(values: &[f64]) -> bool {
    values.len() >= 3 && values.windows(2).all(|pair| pair[1] == pair[0] + 1.0)
}

/// What comes before the number in a name like `dim_12`.
fn family(name: &str) -> Option<&str> {
    Some(name.trim_end_matches(|letter: char| letter.is_ascii_digit())).filter(|prefix| prefix.len() < name.len())
}
