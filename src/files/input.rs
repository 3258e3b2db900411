//! A path, with whatever has to be said about how to read it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Deserializer, de};

use super::contents::{Contents, Purpose};
use super::labels::RawLabels;
use super::{Pooling, shards};
use crate::{Concepts, Error, Labels, Result, SharedRows, Stack};

/// A file, a folder of files or a glob. In a config it is a path alone, or a table of these keys.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
#[non_exhaustive]
pub struct Input {
    /// Several files are read one below the other, in natural order.
    pub path: PathBuf,
    /// The array or column to read, where there are several.
    pub key: Option<String>,
    /// The columns of a table to read.
    #[serde(default)]
    pub columns: Vec<String>,
    /// Columns of a table to leave out.
    pub ignore: Option<Vec<String>>,
    /// Whether the first row of delimited text names the columns.
    pub header: Option<bool>,
    /// The axis that holds the features. A negative one counts from the end.
    pub feature_axis: Option<isize>,
    /// What to do with the other axes after the first.
    pub pooling: Option<Pooling>,
    /// 1 for each position that counts, and 0 for padding.
    pub mask: Option<Box<Input>>,
    /// Bytes that decoded values may take in memory, before they go to a temporary file. 4 GiB by default.
    #[serde(skip)]
    pub memory: Option<u64>,
}

impl<'de> Deserialize<'de> for Input {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct PathOrTable;
        impl<'de> de::Visitor<'de> for PathOrTable {
            type Value = Input;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a path, or a table with `path`")
            }

            fn visit_str<E>(self, path: &str) -> Result<Input, E> {
                Ok(Input::new(path))
            }

            fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<Input, M::Error> {
                Input::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(PathOrTable)
    }
}

impl Input {
    /// A path with nothing said about it.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// Makes its paths relative to `folder`.
    pub fn rebase(&mut self, folder: &Path) {
        self.path = folder.join(&self.path);
        self.mask.iter_mut().for_each(|mask| mask.rebase(folder));
    }

    /// The vectors, one per row. Uncompressed binary files are mapped, so they may be larger than memory.
    pub fn rows(&self) -> Result<SharedRows<'static>> {
        let mut parts = match (&self.mask, self.pooling) {
            (None, _) => self.read_each(Purpose::Numbers, |contents| contents.vectors(|_| Ok(None)))?,
            (Some(mask), Some(_)) => self.masked_parts(mask)?,
            (Some(_), None) => return Err(self.fault("has a `mask`, which needs `feature_axis` and `pooling`")),
        };
        Ok(if parts.len() == 1 {
            parts.remove(0)
        } else {
            Arc::new(Stack::new(self.path.display().to_string(), parts)?)
        })
    }

    /// The vectors as concepts, named by the file's own name column if it has one.
    pub fn concepts(&self) -> Result<Concepts> {
        let rows = self.rows()?;
        match self.row_names(false)?.filter(|names| names.len() == rows.count()) {
            Some(names) => Concepts::named(&*rows, names),
            None => Concepts::new(&*rows),
        }
    }

    /// The names or texts that a file of vectors gives its rows. With `or_ids`, an id column will do.
    pub fn row_names(&self, or_ids: bool) -> Result<Option<Vec<String>>> {
        let parts = self.read_each(Purpose::Numbers, |contents| contents.row_names(or_ids))?;
        Ok(parts.into_iter().collect::<Option<Vec<_>>>().map(|parts| parts.concat()))
    }

    /// One text per row. Knowing how many are `expected` tells a header from a first text.
    pub fn texts(&self, expected: Option<usize>) -> Result<Vec<String>> {
        Ok(self.read_each(Purpose::Texts(expected), |contents| contents.texts())?.concat())
    }

    /// As [`texts`](Self::texts), for texts to embed: a table's `text` column rather than its names.
    pub fn passages(&self, expected: Option<usize>) -> Result<Vec<String>> {
        Ok(self.read_each(Purpose::Texts(expected), |contents| contents.passages())?.concat())
    }

    /// A column of classes or scores, or a matrix of scores, for about `expected` samples.
    pub fn labels(&self, expected: usize) -> Result<Labels> {
        self.raw_labels(expected, |contents| contents.labels(super::table::LABEL_NAMES))?
            .finish(&self.path.display().to_string())
    }

    /// What `read` finds in each file, joined.
    pub(super) fn raw_labels(
        &self,
        expected: usize,
        read: impl Fn(Contents<'_>) -> Result<RawLabels> + Sync,
    ) -> Result<RawLabels> {
        let mut parts = self.read_each(Purpose::Texts(Some(expected)), read)?.into_iter();
        let joined = parts.next().and_then(|first| parts.try_fold(first, |joined, part| joined.join(part)));
        joined.ok_or_else(|| self.fault("its files hold different columns of labels"))
    }

    /// Values that are each 0 or 1.
    pub fn flags(&self) -> Result<Vec<bool>> {
        Ok(self.read_each(Purpose::Numbers, |contents| contents.flags())?.concat())
    }

    /// The examples in a folder that has a file or a subfolder for each concept, and their labels.
    pub fn examples(&self) -> Result<(SharedRows<'static>, Labels)> {
        let (mut parts, mut classes) = (Vec::new(), Vec::new());
        for path in shards::children(&self.path)? {
            let name = if path.is_dir() { path.file_name() } else { path.file_stem() }
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let rows = Self { path, ..self.clone() }.rows()?;
            classes.extend(std::iter::repeat_n(name, rows.count()));
            parts.push(rows);
        }
        let name = self.path.display().to_string();
        if parts.len() < 2 {
            return Err(self.fault(
                "needs a file or folder for each of at least two concepts, since each is set against the others",
            ));
        }
        Ok((Arc::new(Stack::new(&name, parts)?), Labels::from_classes(&name, &classes)?))
    }

    pub(super) fn fault(&self, cause: &str) -> Error {
        Error::unreadable(self.path.display(), cause)
    }

    /// Each of several `files` gets its share of the memory.
    pub(super) fn open(&self, path: &Path, purpose: Purpose, files: usize) -> Result<Contents<'_>> {
        Contents::open(path, self, purpose, self.memory.unwrap_or(4 << 30) / files as u64)
    }

    pub(super) fn read_each<T: Send>(
        &self,
        purpose: Purpose,
        read: impl Fn(Contents<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let paths = shards::expand(&self.path)?;
        let parts: Vec<_> = paths.par_iter().map(|path| read(self.open(path, purpose, paths.len())?)).collect();
        parts.into_iter().collect()
    }

    fn masked_parts(&self, mask: &Self) -> Result<Vec<SharedRows<'static>>> {
        let (flags, paths, mut used) = (mask.flags()?, shards::expand(&self.path)?, 0);
        let mismatch = |positions: usize| {
            mask.fault(&format!("has {} entries, but {} has {positions} positions", flags.len(), self.path.display()))
        };
        let read = |path: &PathBuf| {
            self.open(path, Purpose::Numbers, paths.len())?.vectors(|positions| {
                used += positions;
                flags.get(used - positions..used).map(|flags| Some(flags.into())).ok_or_else(|| mismatch(used))
            })
        };
        let parts = paths.iter().map(read).collect::<Result<_>>()?;
        if used == flags.len() { Ok(parts) } else { Err(mismatch(used)) }
    }
}
