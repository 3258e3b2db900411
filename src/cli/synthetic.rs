//! Seeded data for `bench` and `validate`.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rayon::prelude::*;

use crate::{Array, Result};

/// Independent normal columns with these deviations, plus `mean`.
pub(super) fn normal_rows(rows: usize, deviations: &[f64], mean: f64, seed: u64) -> Result<Array<'static>> {
    let mut values = vec![0.0_f32; rows * deviations.len()];
    values.par_chunks_mut(deviations.len()).enumerate().for_each(|(row, values)| {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed << 32 ^ row as u64);
        for (value, deviation) in values.iter_mut().zip(deviations) {
            *value = (mean + deviation * random.sample::<f64, _>(StandardNormal)) as f32;
        }
    });
    Array::from_vec(values, deviations.len())
}

/// Like an embedding: a power-law spectrum and a large mean.
pub(super) fn embeddings(rows: usize, width: usize, seed: u64) -> Result<Array<'static>> {
    let deviations: Vec<f64> = (0..width).map(|axis| (axis as f64 + 2.0).powf(-0.6)).collect();
    normal_rows(rows, &deviations, 3.0 / (width as f64).sqrt(), seed)
}
