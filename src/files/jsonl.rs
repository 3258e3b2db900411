//! JSON Lines: one object, or one bare list, per row.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::bytes::{Bytes, Origin};
use super::cells::{fill_from_list, line_number, parse_list, parse_records, records};
use super::table::{Column, Content, Table};
use crate::{Array, Error, Result};

pub(super) struct JsonLines {
    bytes: Bytes,
    origin: Origin,
    records: Vec<Range<usize>>,
    columns: Vec<Column>,
}

/// Keys with their values still as JSON text, in the order written.
type Fields<'a> = Vec<(Cow<'a, str>, &'a str)>;

struct FieldsVisitor;

impl<'a> Visitor<'a> for FieldsVisitor {
    type Value = Fields<'a>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("one object or one list of numbers on each line")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut fields = Vec::new();
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            fields.push((key.into(), value.get()));
        }
        Ok(fields)
    }
}

impl JsonLines {
    pub fn new(bytes: Bytes, start: usize, origin: &Origin) -> Result<Self> {
        let records = records(bytes.bytes(), start, None).collect();
        let mut table = Self { bytes, origin: origin.clone(), records, columns: Vec::new() };
        let first = table.records.first().ok_or(Error::Empty { input: origin.name.clone() })?;
        let column = |(name, value): (Cow<'_, str>, &str)| {
            let content = match parse_list(value.as_bytes(), &mut []) {
                Ok(width @ 1..) => Content::Vector(width),
                // A damaged list of numbers is reported where it is read.
                Err(_)
                    if value.starts_with('[')
                        && value.split([',', '[', ']']).any(|item| scalar(item.trim()).is_some())
                        && !value.contains(['{', ':'])
                        && !value[1..].contains('[') =>
                {
                    Content::Vector(value.split(',').count())
                }
                _ if scalar(value).is_some() => Content::Number,
                _ => Content::Text,
            };
            Column { name: Some(name.into()), content }
        };
        table.columns = table.fields(first)?.into_iter().map(column).collect();
        Ok(table)
    }

    fn fault(&self, record: &Range<usize>, cause: impl std::fmt::Display) -> Error {
        self.origin.fault(format!("line {}: {cause}", line_number(self.bytes.bytes(), record.start)))
    }

    fn fields(&self, record: &Range<usize>) -> Result<Fields<'_>> {
        let line = std::str::from_utf8(&self.bytes.bytes()[record.clone()])
            .map_err(|_| self.fault(record, "is not UTF-8"))?
            .trim();
        if line.starts_with('[') && line.ends_with(']') {
            return Ok(vec![("vector".into(), line)]);
        }
        let mut parser = serde_json::Deserializer::from_str(line);
        let fields = (&mut parser).deserialize_map(FieldsVisitor).and_then(|fields| parser.end().map(|()| fields));
        fields.map_err(|error| self.fault(record, error.to_string().replace("at line 1 column", "at column")))
    }

    /// A missing key reads as null.
    fn value<'a>(&self, fields: &Fields<'a>, column: usize) -> &'a str {
        let is_it = |(key, _): &&(Cow<'_, str>, &str)| Some(&**key) == self.columns[column].name.as_deref();
        fields.get(column).filter(is_it).or_else(|| fields.iter().find(is_it)).map_or("null", |&(_, value)| value)
    }

    fn parse_record(
        &self,
        record: &Range<usize>,
        columns: &[usize],
        allow_empty: bool,
        mut target: &mut [f64],
    ) -> Result<()> {
        let fields = self.fields(record)?;
        for &index in columns {
            let (column, value) = (&self.columns[index], self.value(&fields, index));
            let slots = target.split_off_mut(..column.width()).unwrap_or_default();
            let number = scalar(value).or((allow_empty && value == "null").then_some(f64::NAN));
            let parsed = match column.content {
                Content::Vector(_) => fill_from_list(value.as_bytes(), slots),
                _ => number.map(|number| slots.fill(number)).ok_or_else(|| format!("{value} is not a number")),
            };
            parsed.map_err(|cause| {
                self.fault(record, format_args!("{:?}: {cause}", column.name.as_deref().unwrap_or_default()))
            })?;
        }
        Ok(())
    }
}

fn scalar(value: &str) -> Option<f64> {
    value.parse().ok().or(value.parse::<bool>().ok().map(f64::from))
}

impl Table for JsonLines {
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
        parse_records(&self.origin, &self.records, width, |record, target| {
            self.parse_record(record, columns, allow_empty, target)
        })
    }

    fn texts(&self, column: usize) -> Result<Vec<String>> {
        let text = |record| {
            let value = self.value(&self.fields(record)?, column);
            Ok(serde_json::from_str::<Option<String>>(value).map_or_else(|_| value.into(), Option::unwrap_or_default))
        };
        self.records.par_iter().map(text).collect()
    }
}
