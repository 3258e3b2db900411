//! The pieces of a text file: its records, their cells, and the numbers in those.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::bytes::Origin;
use crate::{Array, Element};

/// How cells are separated and numbers are written.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    /// A space stands for any run of blanks.
    pub delimiter: u8,
    pub decimal_comma: bool,
}

/// The records of `text` from `start`, without blank ones. A quoted cell may span lines.
pub(super) fn records(text: &[u8], mut start: usize, delimiter: Option<u8>) -> impl Iterator<Item = Range<usize>> {
    let lines = std::iter::from_fn(move || {
        let (first, mut at) = (start, start);
        let end = loop {
            let Some(found) = memchr::memchr3(b'\n', b'\r', delimiter.map_or(b'\n', |_| b'"'), text.get(at..)?) else {
                break text.len();
            };
            at += found;
            if text[at] != b'"' {
                break at;
            }
            let before = text[first..at].iter().rfind(|&&byte| byte != b' ' || delimiter == Some(b' '));
            at += if before.is_none() || before.copied() == delimiter { quoted_length(&text[at..]) } else { 1 };
        };
        start = end + 1;
        Some(first..end)
    });
    lines.filter(move |line| {
        text[line.clone()].iter().any(|&byte| !byte.is_ascii_whitespace() && byte != 0x1a && Some(byte) != delimiter)
    })
}

/// The length of the quoted cell at the start of `text`, with its quotes.
fn quoted_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(found) = memchr::memchr(b'"', &text[at..]) {
        at += found + 1;
        if text.get(at) != Some(&b'"') {
            return at;
        }
        at += 1;
    }
    text.len()
}

/// The cells of one record, taken from the front.
pub(super) struct Cells<'a> {
    rest: Option<&'a [u8]>,
    dialect: Dialect,
}

impl<'a> Cells<'a> {
    pub fn new(record: &'a [u8], dialect: Dialect) -> Self {
        Self { rest: Some(if dialect.delimiter == b' ' { record.trim_ascii() } else { record }), dialect }
    }

    /// Takes the next cell if it is a plain, finite number, without first searching for its end.
    #[inline]
    pub fn plain_number(&mut self) -> Option<f64> {
        let rest = self.rest.filter(|_| !self.dialect.decimal_comma)?;
        let (number, length) =
            fast_float2::parse_partial::<f64, _>(rest).ok().filter(|(number, _)| number.is_finite())?;
        match rest.get(length) {
            Some(&next) if next != self.dialect.delimiter => return None,
            _ => self.rest = rest.get(length + 1..),
        }
        Some(number)
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cow<'a, [u8]>;

    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.rest?;
        let rest = &rest[rest.iter().take_while(|&&byte| byte == b' ').count()..];
        let quoted = if rest.starts_with(b"\"") { quoted_length(rest) } else { 0 };
        let end = memchr::memchr(self.dialect.delimiter, &rest[quoted..]).map_or(rest.len(), |found| quoted + found);
        self.rest = rest.get(end + 1..);
        let cell = rest[..end].trim_ascii();
        Some(match cell {
            [b'"', inner @ .., b'"'] if cell.len() == quoted && memchr::memchr(b'"', inner).is_none() => inner.into(),
            [b'"', inner @ .., b'"'] if cell.len() == quoted => {
                let pieces = inner.split(|&byte| byte == b'"').step_by(2);
                pieces.collect::<Vec<_>>().join(&b'"').into()
            }
            _ => cell.into(),
        })
    }
}

impl Dialect {
    pub fn number(self, cell: &[u8]) -> Option<f64> {
        if !self.decimal_comma
            && let Ok(number) = fast_float2::parse(cell)
        {
            return Some(number);
        }
        let text = std::str::from_utf8(cell).ok()?.trim().replace('−', "-");
        match text.to_ascii_lowercase().as_str() {
            "true" => Some(1.0),
            "false" => Some(0.0),
            // Beside decimal commas, a point would be a thousands separator.
            _ if self.decimal_comma => text.replace(',', ".").parse().ok().filter(|_| !text.contains('.')),
            _ => text.parse().ok(),
        }
    }
}

/// Fills `target` from a list such as `[1, 2]` or NumPy's `[1 2]`. Returns its length, or what is no number.
pub(super) fn parse_list(cell: &[u8], target: &mut [f64]) -> Result<usize, String> {
    let shown =
        |text: &[u8]| format!("{:?} is not a list of numbers", String::from_utf8_lossy(&text[..text.len().min(24)]));
    let [b'[' | b'(' | b'{', inner @ .., b']' | b')' | b'}'] = cell else { return Err(shown(cell)) };
    let (mut rest, mut count) = (inner.trim_ascii_start(), 0);
    while !rest.is_empty() {
        if rest.starts_with(b"...") {
            return Err("the list was cut short with \"...\" when it was saved; save it with .tolist()".into());
        }
        let (number, length) = fast_float2::parse_partial(rest).map_err(|_| shown(rest))?;
        if let Some(slot) = target.get_mut(count) {
            *slot = number;
        }
        let after = &rest[length..];
        (rest, count) = (after.strip_prefix(b",").unwrap_or(after).trim_ascii_start(), count + 1);
        if !rest.is_empty() && rest.len() == after.len() {
            return Err(shown(rest));
        }
    }
    Ok(count)
}

/// Checks that a list fills `target` exactly.
pub(super) fn fill_from_list(cell: &[u8], target: &mut [f64]) -> Result<(), String> {
    match parse_list(cell, target)? {
        count if count == target.len() => Ok(()),
        count => Err(format!("the list has {count} numbers, and the first has {}", target.len())),
    }
}

/// The line on which this byte lies, counting from 1.
pub(super) fn line_number(text: &[u8], at: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..at]).count().max(memchr::memchr_iter(b'\r', &text[..at]).count())
}

/// A matrix with a row from each record, parsed on all cores. The earliest error is the one returned.
pub(super) fn parse_records(
    origin: &Origin,
    records: &[Range<usize>],
    width: usize,
    parse: impl Fn(&Range<usize>, &mut [f64]) -> crate::Result<()> + Sync,
) -> crate::Result<Array<'static>> {
    origin.matrix(Element::F64, [records.len(), width], |target| {
        let rows = bytemuck::cast_slice_mut(target).par_chunks_mut(width).zip(records);
        rows.find_map_first(|(target, record)| parse(record, target).err()).map_or(Ok(()), Err)
    })
}
