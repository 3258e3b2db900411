//! Readers for the files that activations, concepts and labels are saved in, and for saved moments and explainers.
//!
//! ```
//! let samples = ccgpu::files::Input::new("assets/bitrate/representations.npy").rows()?;
//! assert_eq!((samples.count(), samples.width()), (1200, 384));
//! # Ok::<(), ccgpu::Error>(())
//! ```

mod archive;
mod bytes;
mod cells;
mod contents;
mod delimited;
mod explainer;
mod input;
mod inspect;
mod jsonl;
mod labels;
mod moments;
mod npy;
mod parquet;
mod pickle;
mod pooling;
mod safetensors;
mod shards;
mod states;
mod stored;
mod table;
mod tensor;
mod torch;
mod weights;

use std::path::Path;

pub use input::Input;
pub use inspect::{Inspection, Part};
pub use pooling::Pooling;
pub(crate) use weights::Weights;

/// Saves vectors as the rows of a float32 `.npy` file, whole or not at all.
pub fn save_vectors(path: impl AsRef<Path>, vectors: &[Vec<f64>]) -> crate::Result<()> {
    let values: Vec<f32> = vectors.iter().flatten().map(|&value| value as f32).collect();
    save_array(path.as_ref(), &[vectors.len(), vectors.first().map_or(0, Vec::len)], &values)
}

/// Saves values that lie with the last axis contiguous as a `.npy` file, whole or not at all.
pub(crate) fn save_array<T: npyz::AutoSerialize + bytemuck::Pod>(
    path: &Path,
    shape: &[usize],
    values: &[T],
) -> crate::Result<()> {
    crate::output::write_atomically(path, |file| npy::encode(shape, values, file))
}
