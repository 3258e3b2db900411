//! A network's named weights, from a safetensors or PyTorch file.

use std::path::Path;

use faer::Mat;

use super::Input;
use super::contents::{Parts, Purpose};
use super::tensor::{Kind, Loaded};
use crate::data::read_finite;
use crate::error::listed;
use crate::{Array, Error, Result, Rows};

pub(crate) struct Weights {
    file: String,
    arrays: Vec<(String, Array<'static>)>,
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self> {
        let (input, file, mut arrays) = (Input::new(path), path.display().to_string(), Vec::new());
        let Parts::Arrays(entries) = input.open(path, Purpose::Numbers, 1)?.parts else {
            return Err(Error::unreadable(file, "holds a table, not weights"));
        };
        for entry in entries {
            if let Kind::Float(element) = entry.kind
                && let Loaded::Numbers(tensor) = (entry.load)()?
                && let Some(array) = tensor.matrix(element, &format!("{file}, `{}`", entry.name))
            {
                arrays.push((entry.name, array));
            }
        }
        Ok(Self { file, arrays })
    }

    /// The array of this name, under any prefix.
    pub fn array(&self, name: &str) -> Result<&Array<'static>> {
        let fits = |own: &str| own.strip_suffix(name).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'));
        let all = || listed(self.arrays.iter().map(|(name, _)| name.clone()));
        let found = self.arrays.iter().find(|(own, _)| fits(own)).map(|(_, array)| array);
        found.ok_or_else(|| Error::unreadable(&self.file, format!("has no tensor `{name}`; it holds {}", all())))
    }

    pub fn shape(&self, name: &str) -> Result<[usize; 2]> {
        self.array(name).map(|array| [array.count(), array.width()])
    }

    /// The transpose of a matrix of this shape, which for a layer has a row per input.
    pub fn matrix(&self, name: &str, shape: [usize; 2]) -> Result<Mat<f64>> {
        match self.shape(name)? {
            found if found == shape => read_finite(self.array(name)?, 0..shape[0]),
            found => Err(Error::unreadable(
                &self.file,
                format!("`{name}` has shape {found:?}, where the other weights need {shape:?}"),
            )),
        }
    }

    pub fn column(&self, name: &str, length: usize) -> Result<Mat<f64>> {
        self.matrix(name, [1, length])
    }
}
