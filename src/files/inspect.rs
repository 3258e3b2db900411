//! What a file holds, and how it would be read.

use serde::Serialize;

use super::contents::{Parts, Purpose};
use super::table::Content;
use super::{Input, shards};
use crate::{Element, Result};

/// A description of an [`Input`].
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The format of the first file.
    pub format: &'static str,
    /// The number of files.
    pub files: usize,
    /// The arrays or columns of the first file.
    pub parts: Vec<Part>,
    /// The rows, columns and type of the vectors that would be read.
    pub matrix: Option<(usize, usize, Element)>,
    /// Why no vectors can be read, if none can.
    pub problem: Option<String>,
}

/// An array or a column.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// Its key.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// Its type.
    pub kind: String,
    /// `vectors`, `names`, `id` or `unused`.
    pub role: &'static str,
}

impl Input {
    /// Describes the input. It fails only if the first file cannot be opened at all.
    pub fn inspect(&self) -> Result<Inspection> {
        let paths = shards::expand(&self.path)?;
        let contents = self.open(&paths[0], Purpose::Numbers, 1)?;
        let parts = match &contents.parts {
            Parts::Lines(_) => Vec::new(),
            Parts::Arrays(entries) => {
                let chosen = contents.vector_entry(entries).ok().map(|entry| &entry.name);
                let role = |name| if chosen == Some(name) { "vectors" } else { "unused" };
                entries
                    .iter()
                    .map(|entry| Part {
                        name: entry.name.clone(),
                        shape: entry.shape.clone(),
                        kind: entry.kind.to_string(),
                        role: role(&entry.name),
                    })
                    .collect()
            }
            Parts::Table(table) => {
                let (chosen, names) = (contents.vector_columns(&**table).unwrap_or_default(), table.row_names());
                let part = |column: usize| {
                    let (kind, width) = match table.columns()[column].content {
                        Content::Number => ("number", None),
                        Content::Vector(width) => ("list", Some(width)),
                        Content::Text => ("text", None),
                    };
                    let roles = [
                        ("vectors", chosen.contains(&column)),
                        ("names", names == Some(column)),
                        ("id", table.is_id(column)),
                    ];
                    let role = roles.into_iter().find(|&(_, holds)| holds).map_or("unused", |(role, _)| role);
                    Part {
                        name: table.name(column),
                        shape: [table.rows()].into_iter().chain(width).collect(),
                        kind: kind.into(),
                        role,
                    }
                };
                (0..table.columns().len()).map(part).collect()
            }
        };
        let rows = self.rows();
        let matrix = rows.as_ref().ok().map(|rows| (rows.count(), rows.width(), rows.element()));
        Ok(Inspection {
            format: contents.format,
            files: paths.len(),
            parts,
            matrix,
            problem: rows.err().map(|error| error.to_string()),
        })
    }
}
