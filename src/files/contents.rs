//! What one file holds, and which part of it an [`Input`] means.

use std::path::Path;
use std::sync::Arc;

use super::archive::Archive;
use super::bytes::{self, Origin};
use super::delimited::{Delimited, Header};
use super::jsonl::JsonLines;
use super::parquet::Parquet;
use super::pooling::Positions;
use super::table::{Content, TEXT_NAMES, Table};
use super::tensor::{Entry, Kind, Loaded};
use super::{Input, npy, safetensors, torch};
use crate::Rows;
use crate::error::listed;
use crate::{Result, SharedRows};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) enum Parts {
    Arrays(Vec<Entry>),
    Table(Box<dyn Table>),
    /// A `.txt` file that is read as text, a row per line.
    Lines(Vec<String>),
}

pub(super) struct Contents<'a> {
    input: &'a Input,
    pub origin: Origin,
    pub format: &'static str,
    pub parts: Parts,
}

/// What a file is read for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Numbers,
    /// Rows whose cells go by the names of their columns.
    Records,
    /// Names or labels, of which this many are expected if that is known.
    Texts(Option<usize>),
}

impl<'a> Contents<'a> {
    /// Binary formats are told by their first bytes, so a misnamed file still opens.
    pub fn open(path: &Path, input: &'a Input, purpose: Purpose, memory: u64) -> Result<Self> {
        let (origin, bytes) = (Origin { name: path.display().to_string(), memory }, bytes::open(path)?);
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let start = if bytes.bytes().starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let text = &bytes.bytes()[start..];
        let (format, parts) = match (text, extension.as_str()) {
            ([b'P', b'K', 3 | 5, 4 | 6, ..], _) => {
                let archive = Archive::new(bytes.clone(), &origin)?;
                match archive.names().iter().find_map(|name| name.strip_suffix("data.pkl")) {
                    Some(folder) => ("PyTorch", Parts::Arrays(torch::entries(&archive, folder, &origin)?)),
                    None => ("NumPy archive", Parts::Arrays(npy::archived_entries(&archive, &origin)?)),
                }
            }
            ([0x93, b'N', b'U', b'M', b'P', b'Y', ..], _) | (_, "npy") => {
                ("NumPy", Parts::Arrays(npy::entries(bytes.clone(), &origin)?))
            }
            ([b'P', b'A', b'R', b'1', ..=0x1f, ..], _) | (_, "parquet") => {
                ("Parquet", Parts::Table(Box::new(Parquet::new(path, &origin)?)))
            }
            ([_, _, _, _, 0, 0, 0, 0, b'{', ..], _) | (_, "safetensors") => {
                ("safetensors", Parts::Arrays(safetensors::entries(bytes.clone(), &origin)?))
            }
            ([0x80, 2..=5, ..], _) => {
                return Err(
                    origin.fault("is a bare pickle, which is never run; save it with a current torch.save, or as .npy")
                );
            }
            ([0x1f, 0x8b, ..], _) => return Err(origin.fault("is compressed with gzip; unpack it first")),
            ([0xff, 0xfe, ..] | [0xfe, 0xff, ..], _) => return Err(origin.fault("is UTF-16 text; save it as UTF-8")),
            _ if text.iter().take(1024).any(|&byte| byte == 0) => {
                return Err(origin.fault("is not .npy, .npz, .pt, safetensors, Parquet or UTF-8 text"));
            }
            ([b'{' | b'[', ..], "" | "json") | (_, "jsonl" | "ndjson") => {
                ("JSON Lines", Parts::Table(Box::new(JsonLines::new(bytes.clone(), start, &origin)?)))
            }
            (_, "txt" | "")
                if matches!(purpose, Purpose::Texts(_)) && input.key.is_none() && !starts_with_numbers(text) =>
            {
                let text = std::str::from_utf8(text).map_err(|error| {
                    origin.fault(format!(
                        "line {} is not UTF-8; save the file as UTF-8",
                        super::cells::line_number(text, error.valid_up_to())
                    ))
                })?;
                let mut lines: Vec<String> =
                    text.trim_end().lines().flat_map(|line| line.split('\r')).map(|line| line.trim().into()).collect();
                // A blank line is an empty row only if the count needs it.
                if purpose != Purpose::Texts(Some(lines.len())) {
                    lines.retain(|line| !line.is_empty());
                }
                ("text", Parts::Lines(lines))
            }
            _ => {
                let header = Header {
                    stated: input.header,
                    expected_rows: if let Purpose::Texts(rows) = purpose { rows } else { None },
                    names_columns: purpose == Purpose::Records,
                    key: input.key.as_deref(),
                };
                ("delimited text", Parts::Table(Box::new(Delimited::new(bytes.clone(), start, header, &origin)?)))
            }
        };
        Ok(Self { input, origin, format, parts })
    }

    /// The entry with the input's key, or else the only one that the first matching test picks.
    pub fn choose<'e>(&self, entries: &'e [Entry], tests: &[&dyn Fn(&Entry) -> bool]) -> Result<&'e Entry> {
        let describe = |entries: &[&Entry]| {
            listed(entries.iter().map(|entry| format!("{:?} {:?} {}", entry.name, entry.shape, entry.kind)))
        };
        let all: Vec<&Entry> = entries.iter().collect();
        if let Some(key) = &self.input.key {
            let found = entries.iter().find(|entry| entry.name == *key);
            return found.ok_or_else(|| self.origin.fault(format!("has no key {key:?}; it holds {}", describe(&all))));
        }
        let picks = tests.iter().map(|test| entries.iter().filter(|entry| test(entry)).collect::<Vec<_>>());
        match &picks.chain([all]).find(|picked| !picked.is_empty()).unwrap_or_default()[..] {
            [] => Err(self.origin.fault("holds no arrays")),
            [only] => Ok(only),
            several => Err(self.origin.fault(format!(
                "holds several candidates: {}; set `key = {:?}` or another",
                describe(several),
                several[0].name
            ))),
        }
    }

    pub fn vector_entry<'e>(&self, entries: &'e [Entry]) -> Result<&'e Entry> {
        let is_matrix = |entry: &Entry| entry.shape.iter().filter(|&&length| length > 1).count() >= 2;
        let is_float = |entry: &Entry| matches!(entry.kind, Kind::Float(_));
        self.choose(
            entries,
            &[&|entry| is_matrix(entry) && is_float(entry), &is_matrix, &|entry| {
                is_float(entry) && !entry.shape.is_empty()
            }],
        )
    }

    /// The columns that the input names, or `None` if it names none.
    pub fn named_columns(&self, table: &(dyn Table + 'static)) -> Result<Option<Vec<usize>>> {
        let columns = self
            .input
            .key
            .iter()
            .chain(&self.input.columns)
            .map(|name| table.find(name))
            .collect::<Result<Vec<_>>>()?;
        Ok(Some(columns).filter(|columns| !columns.is_empty()))
    }

    pub fn ignored_columns(&self, table: &(dyn Table + 'static)) -> Result<Option<Vec<usize>>> {
        self.input.ignore.as_ref().map(|names| names.iter().map(|name| table.find(name)).collect()).transpose()
    }

    pub fn vector_columns(&self, table: &(dyn Table + 'static)) -> Result<Vec<usize>> {
        self.named_columns(table)?.map_or_else(|| table.features(self.ignored_columns(table)?.as_deref()), Ok)
    }

    /// `mask` takes the number of positions in this file, and gives their entries of the input's mask.
    pub fn vectors(&self, mask: impl FnOnce(usize) -> Result<Option<Vec<bool>>>) -> Result<SharedRows<'static>> {
        let entry = match &self.parts {
            Parts::Table(_) if self.input.pooling.is_some() => {
                return Err(self.origin.fault("is a table, so it has no positions to pool"));
            }
            Parts::Table(table) => return Ok(Arc::new(table.matrix(&self.vector_columns(&**table)?)?)),
            Parts::Lines(_) => return Err(self.origin.fault("holds text, not numbers")),
            Parts::Arrays(entries) => self.vector_entry(entries)?,
        };
        let Loaded::Numbers(tensor) = (entry.load)()? else { return Err(self.origin.fault("holds text, not numbers")) };
        let (tensor, element) = tensor.into_floats(&self.origin)?;
        match (self.input.feature_axis, self.input.pooling, tensor.matrix(element, &self.origin.name)) {
            (Some(axis), Some(pooling), _) => {
                let positions = Positions::new(&tensor, element, axis, &self.origin)?;
                positions.pool(pooling, mask(positions.count())?.as_deref(), &self.origin)
            }
            (Some(0 | -2), None, Some(matrix)) if tensor.shape.len() == 2 => Ok(Arc::new(matrix.transposed())),
            (None | Some(-1), None, Some(matrix)) => Ok(Arc::new(matrix)),
            (Some(1), None, Some(matrix)) if tensor.shape.len() == 2 => Ok(Arc::new(matrix)),
            _ => Err(self.origin.fault(format!(
                "has shape {:?}; set both `feature_axis` (-1 is the last) and `pooling` (positions, mean, max, first, last or flatten)",
                tensor.shape
            ))),
        }
    }

    /// Every value of an entry, in order, as text.
    pub fn entry_texts(&self, entry: &Entry) -> Result<Vec<String>> {
        match (entry.load)()? {
            Loaded::Texts(texts) => Ok(texts),
            // Ids may have more digits than a float holds.
            Loaded::Numbers(tensor) => match tensor.integers() {
                Some(integers) => Ok(integers.map(|integer| integer.to_string()).collect()),
                None => Ok(as_texts(&self.entry_values(entry)?)),
            },
        }
    }

    pub fn entry_values(&self, entry: &Entry) -> Result<Vec<f64>> {
        let Loaded::Numbers(tensor) = (entry.load)()? else { return Err(self.origin.fault("holds text, not numbers")) };
        let (tensor, element) = tensor.into_floats(&self.origin)?;
        match tensor.matrix(element, &self.origin.name) {
            Some(matrix) => matrix.to_vec(),
            None => Positions::new(&tensor, element, -1, &self.origin)?
                .pool(super::Pooling::Positions, None, &self.origin)?
                .to_vec(),
        }
    }

    /// Whether each value is other than zero.
    pub fn flags(&self) -> Result<Vec<bool>> {
        let values = match &self.parts {
            Parts::Arrays(entries) => {
                self.entry_values(self.choose(entries, &[&|entry| entry.name.contains("mask")])?)?
            }
            Parts::Table(table) => table.matrix(&self.vector_columns(&**table)?)?.to_vec()?,
            Parts::Lines(_) => return Err(self.origin.fault("holds text, not numbers")),
        };
        match values.iter().position(|&value| value != 0.0 && value != 1.0) {
            Some(at) => Err(self.origin.fault(format!(
                "entry {at} (counting from 0) is {}, and a mask or filter holds only 0 and 1",
                values[at]
            ))),
            None => Ok(values.into_iter().map(|value| value == 1.0).collect()),
        }
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        match &self.parts {
            Parts::Lines(lines) => Ok(lines.clone()),
            Parts::Arrays(entries) => {
                self.entry_texts(self.choose(entries, &[&is_names, &|entry| entry.kind == Kind::Text])?)
            }
            Parts::Table(table) => {
                let column = self.named_columns(&**table)?.map(|columns| columns[0]).or(table.row_names());
                table.texts(column.unwrap_or(0))
            }
        }
    }

    /// Texts whose meaning counts. Unlike a name, none is guessed from several columns.
    pub fn passages(&self) -> Result<Vec<String>> {
        let (Parts::Table(table), None, []) = (&self.parts, &self.input.key, &self.input.columns[..]) else {
            return self.texts();
        };
        let texts = table.having(|content| content == Content::Text);
        match (table.find_any(&["text", "texts", "description", "sentence"]), &texts[..]) {
            (Some(column), _) | (_, &[column]) => table.texts(column),
            (_, []) => Err(self.origin.fault("has no column of text")),
            _ => Err(self.origin.fault(format!(
                "has several columns of text, {}; name one `text` in its first row, or set `key`",
                table.quoted(&texts)
            ))),
        }
    }

    /// The names that a file of vectors gives its own rows. With `or_ids`, numbers will do.
    pub fn row_names(&self, or_ids: bool) -> Result<Option<Vec<String>>> {
        match &self.parts {
            Parts::Lines(_) => Ok(None),
            Parts::Arrays(entries) => {
                entries.iter().find(|entry| is_names(entry)).map(|entry| self.entry_texts(entry)).transpose()
            }
            Parts::Table(table) => {
                let id = || (0..table.columns().len()).find(|&column| or_ids && table.is_id(column));
                table.row_names().or_else(id).map(|column| table.texts(column)).transpose()
            }
        }
    }
}

/// Whether the first line is a row of a matrix, as `np.savetxt` writes one.
fn starts_with_numbers(text: &[u8]) -> bool {
    let first = text.split(|&byte| byte == b'\n').find(|line| !line.starts_with(b"# ")).unwrap_or_default();
    let words: Vec<_> = first.split(|byte| b" \t\r,;".contains(byte)).filter(|word| !word.is_empty()).collect();
    words.len() > 1 && words.iter().all(|word| fast_float2::parse::<f64, _>(word).is_ok())
}

/// Numbers as class names, with NaN as no class.
pub(super) fn as_texts(values: &[f64]) -> Vec<String> {
    values.iter().map(|value| if value.is_nan() { String::new() } else { value.to_string() }).collect()
}

fn is_names(entry: &Entry) -> bool {
    entry.kind == Kind::Text && TEXT_NAMES.contains(&entry.name.as_str())
}
