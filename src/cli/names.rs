//! Texts that a config lists itself, or keeps in a file.

use serde::Deserialize;

use crate::Result;
use crate::files::Input;

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a list of names, a path, or a table with `path`")]
pub(super) enum Names {
    List(Vec<String>),
    File(Input),
}

impl Names {
    pub fn file(&mut self) -> Option<&mut Input> {
        if let Self::File(input) = self { Some(input) } else { None }
    }

    pub fn read(&self, expected: Option<usize>) -> Result<Vec<String>> {
        match self {
            Self::List(names) => Ok(names.clone()),
            Self::File(input) => input.texts(expected),
        }
    }

    /// Concepts' texts. A table may have a column of names and one of descriptions.
    pub fn concept_texts(&self) -> Result<Vec<String>> {
        if let Self::File(input) = self { input.concept_texts() } else { self.read(None) }
    }
}
