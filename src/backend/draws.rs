//! Random directions whose entries are a function of their position, so that every back end draws the same.

use std::ops::Range;

use faer::Mat;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// Must equal `TABLE_SIZE` in gaussian_draws.wgsl.
const TABLE_SIZE: usize = 1 << 16;

/// Sets of `rank` directions from N(0, Λ), with Λ diagonal. A hash picks each entry from a table of normal values.
pub(crate) struct GaussianDraws {
    pub table: Box<[f32; TABLE_SIZE]>,
    /// One per set.
    pub keys: Vec<u32>,
    /// The square roots of Λ.
    pub deviations: Vec<f32>,
    pub rank: usize,
}

impl GaussianDraws {
    pub fn new(variances: &[f64], rank: usize, count: usize, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut table = bytemuck::zeroed_box::<[f32; TABLE_SIZE]>();
        // Pairs of opposite sign give the table a mean of exactly zero.
        for pair in table.as_chunks_mut().0 {
            let value: f32 = random.sample(StandardNormal);
            *pair = [value, -value];
        }
        let deviations = variances.iter().map(|variance| variance.sqrt() as f32).collect();
        Self { table, keys: (0..count).map(|_| random.random()).collect(), deviations, rank }
    }

    /// Some rows of one set.
    pub fn get_directions(&self, index: usize, axes: Range<usize>) -> Mat<f64> {
        Mat::from_fn(axes.len(), self.rank, |row, column| {
            self.get_entry(self.keys[index], axes.start + row, column).into()
        })
    }

    #[inline(always)]
    pub fn get_entry(&self, key: u32, axis: usize, column: usize) -> f32 {
        let state = ((axis * self.rank + column) as u32 ^ key).wrapping_mul(0x9e37_79b1);
        let state = (state ^ state >> 15).wrapping_add(key).wrapping_mul(0x85eb_ca6b);
        self.deviations[axis] * self.table[((state ^ state >> 13).wrapping_mul(0xc2b2_ae35) >> 16) as usize]
    }
}
