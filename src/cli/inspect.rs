//! `ccgpu inspect`, and the flags that say how to read a file.

use std::path::PathBuf;

use super::table::Table;
use super::{print, print_json};
use crate::files::{Input, Pooling};
use crate::report::{counted, printable};
use crate::{Moments, Result};

/// Show what a file holds and how it would be read
#[derive(clap::Args)]
pub(super) struct Inspect {
    /// A file, a folder or a quoted glob
    file: PathBuf,
    /// Print the description as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: ReadingFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading the samples")]
pub(super) struct ReadingFlags {
    /// The array or column to read, where there are several
    #[arg(long)]
    key: Option<String>,
    /// Columns of a table to leave out
    #[arg(long, value_delimiter = ',', value_name = "COLUMN,...", num_args = 0..=1)]
    ignore: Option<Vec<String>>,
    /// Whether the first row of delimited text names the columns
    #[arg(long)]
    header: Option<bool>,
    /// The axis that holds the features; -1 is the last
    #[arg(long, allow_negative_numbers = true, value_name = "AXIS")]
    feature_axis: Option<isize>,
    /// What to do with the other axes after the first
    #[arg(long)]
    pooling: Option<Pooling>,
    /// 1 for each position that counts, and 0 for padding
    #[arg(long, value_name = "FILE")]
    mask: Option<PathBuf>,
}

impl ReadingFlags {
    pub fn apply(&self, input: &mut Input) {
        input.key = self.key.clone().or(input.key.take());
        input.ignore = self.ignore.clone().or(input.ignore.take());
        input.header = self.header.or(input.header);
        input.feature_axis = self.feature_axis.or(input.feature_axis);
        input.pooling = self.pooling.or(input.pooling);
        input.mask = self.mask.as_ref().map(|path| Box::new(Input::new(path))).or(input.mask.take());
    }
}

impl Inspect {
    pub fn execute(self) -> Result<()> {
        if Moments::FORMAT.is_in(&self.file) {
            let moments = Moments::open(&self.file)?;
            let (rows, columns) = (moments.count(), moments.width());
            return match self.json {
                true => print_json(&serde_json::json!({ "format": "moments", "matrix": (rows, columns, "f64") })),
                false => {
                    print(format_args!("The moments of {} × {}.", counted(rows, "row"), counted(columns, "column")))
                }
            };
        }
        let mut input = Input::new(&self.file);
        self.reading.apply(&mut input);
        let found = input.inspect()?;
        if self.json {
            return print_json(&found);
        }
        let mut table = Table::new(["key", "shape", "type", "read as"]);
        for run in found.parts.chunk_by(|a, b| (&a.shape, &a.kind, a.role) == (&b.shape, &b.kind, b.role)) {
            let names = match run {
                [first, _, _, _, .., last] => vec![format!("{} … {} ({})", first.name, last.name, run.len())],
                _ => run.iter().map(|part| part.name.clone()).collect(),
            };
            let shape = run[0].shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" × ");
            names
                .iter()
                .for_each(|name| table.push([printable(name), shape.clone(), run[0].kind.clone(), run[0].role.into()]));
        }
        let files = if found.files > 1 { format!(", the first of {} files", found.files) } else { String::new() };
        let reading = match found.matrix {
            Some((rows, columns, element)) => {
                format!("Reads as {} × {} of {element}.", counted(rows, "row"), counted(columns, "column"))
            }
            None => found.problem.unwrap_or_default(),
        };
        print(format_args!("{}{files}\n\n{table}\n{reading}", found.format))
    }
}
