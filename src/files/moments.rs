//! Saved moments: a safetensors file with the float64 tensors `mean` and `scatter`.

use std::path::Path;

use faer::MatRef;

use super::stored::{self, Format};
use crate::{Moments, Result};

impl Moments {
    pub(crate) const FORMAT: Format = Format { name: "ccgpu-moments", version: 1, noun: "moments", command: "moments" };

    /// Writes the moments to a file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        stored::save(path.as_ref(), &self.encode())
    }

    /// Reads what [`save`](Self::save) wrote, in this release or an earlier one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(stored::open(path.as_ref(), Self::decode)?.named(path.as_ref().display().to_string()))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let tensors = [
            ("mean".into(), vec![self.width()], self.mean().into()),
            ("scatter".into(), vec![self.width(); 2], self.scatter().flatten().copied().collect()),
        ];
        Self::FORMAT.encode(&tensors, vec![("count", self.count().to_string())])
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, String> {
        let stored = Self::FORMAT.decode(bytes)?;
        let (mean, scatter) = (stored.values("mean")?, stored.values("scatter")?);
        let width = mean.len();
        if Some(scatter.len()) != width.checked_mul(width) {
            return Err(format!("`mean` has {width} entries, so `scatter` must be {width} × {width}"));
        }
        let scatter = MatRef::from_column_major_slice(&scatter, width, width).to_owned();
        Ok(Self::from_parts(stored.number("count")?, mean, scatter))
    }
}
