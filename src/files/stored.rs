//! ccgpu's own files: safetensors with float64 tensors, a format name and a version.

use std::collections::HashMap;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::bytes;
use crate::output::write_atomically;
use crate::{Error, Result};

pub(crate) struct Format {
    pub name: &'static str,
    pub version: usize,
    /// What such a file holds, and the command that makes one.
    pub noun: &'static str,
    pub command: &'static str,
}

/// A name, a shape, and the values with the last axis contiguous.
pub(super) type Tensor = (String, Vec<usize>, Vec<f64>);

/// A file's contents. Its errors are causes, to which the caller adds the file's name.
pub(super) struct Stored<'a> {
    metadata: HashMap<String, String>,
    tensors: SafeTensors<'a>,
}

impl Format {
    /// Whether a file says that it is of this format, in any version.
    #[cfg(feature = "cli")]
    pub fn is_in(&self, path: &Path) -> bool {
        bytes::open(path).is_ok_and(|file| self.metadata(file.bytes()).is_ok())
    }

    /// Keeps a slip of the hand from replacing a user's data.
    #[cfg(feature = "cli")]
    pub fn check_replaceable(&self, path: &Path) -> Result<()> {
        if path.metadata().is_ok_and(|file| file.len() > 0) && !self.is_in(path) {
            let cause = format!("exists and holds no {}, so it is not overwritten", self.noun);
            return Err(Error::unreadable(path.display(), cause));
        }
        Ok(())
    }

    pub(super) fn encode(&self, tensors: &[Tensor], metadata: Vec<(&str, String)>) -> Vec<u8> {
        let bytes: Vec<Vec<u8>> =
            tensors.iter().map(|tensor| tensor.2.iter().flat_map(|value| value.to_le_bytes()).collect()).collect();
        let views = tensors.iter().zip(&bytes).map(|((name, shape, _), bytes)| {
            (name, TensorView::new(Dtype::F64, shape.clone(), bytes).expect("each shape fits its values"))
        });
        let own = [("format", self.name.into()), ("version", self.version.to_string())];
        let metadata = own.into_iter().chain(metadata).map(|(key, value)| (key.into(), value)).collect();
        safetensors::serialize(views, Some(metadata)).expect("names and shapes make a valid header")
    }

    pub(super) fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Stored<'a>, String> {
        let metadata = self.metadata(bytes)?;
        let stored = Stored { metadata, tensors: SafeTensors::deserialize(bytes).map_err(|error| error.to_string())? };
        match stored.number("version")? {
            version if version == self.version => Ok(stored),
            version => Err(format!(
                "has format version {version}, and this release reads version {}; upgrade ccgpu",
                self.version
            )),
        }
    }

    fn metadata(&self, bytes: &[u8]) -> Result<HashMap<String, String>, String> {
        let Self { name, noun, command, .. } = self;
        let (_, header) = SafeTensors::read_metadata(bytes)
            .map_err(|error| format!("is damaged, or not a whole {noun} file: {error}"))?;
        let metadata =
            header.metadata().clone().filter(|metadata| metadata.get("format").is_some_and(|format| format == name));
        metadata.ok_or(format!("holds no {noun}; see `ccgpu {command}`"))
    }
}

impl Stored<'_> {
    pub fn text(&self, key: &str) -> Result<&str, String> {
        self.metadata.get(key).map(String::as_str).ok_or(format!("is damaged: its {key} is missing"))
    }

    pub fn number(&self, key: &str) -> Result<usize, String> {
        self.text(key)?.parse().map_err(|_| format!("is damaged: its {key} is not a number"))
    }

    pub fn has(&self, key: &str) -> bool {
        self.tensors.tensor(key).is_ok()
    }

    /// The values of a tensor, which are all finite.
    pub fn values(&self, key: &str) -> Result<Vec<f64>, String> {
        let tensor = self.tensors.tensor(key).ok().filter(|tensor| tensor.dtype() == Dtype::F64);
        let words = tensor.ok_or(format!("has no float64 tensor `{key}`"))?.data().as_chunks().0;
        let values: Vec<f64> = words.iter().map(|&word| f64::from_le_bytes(word)).collect();
        match values.iter().position(|value| !value.is_finite()) {
            Some(index) => Err(format!("is damaged: entry {index} of `{key}` is {}", values[index])),
            None => Ok(values),
        }
    }
}

pub(super) fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, |file| file.write_all(bytes))
}

pub(super) fn open<T>(path: &Path, decode: impl FnOnce(&[u8]) -> Result<T, String>) -> Result<T> {
    decode(bytes::open(path)?.bytes()).map_err(|cause| Error::unreadable(path.display(), cause))
}
