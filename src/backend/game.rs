//! The coalition game that the back ends enumerate and sample.

use std::ops::Range;

use faer::Mat;

/// The game in which a coalition of concepts is worth the variance inside its span.
#[derive(Clone)]
pub(crate) struct Game {
    /// One column per concept, of length 1 or 0, in an orthonormal basis of their span.
    pub coordinates: Mat<f64>,
    /// The share of the variance along each vector of that basis, which is uncorrelated.
    pub variances: Vec<f64>,
    /// A concept adds nothing if less than this length is left outside the coalition's span.
    pub tolerance: f64,
}

/// Permutations of the concepts, and the sizes of the coalitions to be taken from their prefixes.
pub(crate) struct Orderings {
    /// One permutation after another.
    pub orders: Vec<u32>,
    pub sizes: Range<usize>,
}

/// What enumerating every coalition shows about redundancy.
pub(crate) struct Interactions {
    /// Pairwise Shapley interaction indices, in the strict lower triangle.
    pub indices: Mat<f64>,
    /// For each size from 0, the highest worth and the bit mask of its coalition.
    pub best_coalitions: Vec<(f64, u64)>,
}

impl Game {
    pub fn players(&self) -> usize {
        self.coordinates.ncols()
    }

    /// Weights by coalition size: a concept's Shapley value is the sum of `inside[size] * worth`
    /// over the coalitions that hold it, less the sum of `everywhere[size] * worth` over all.
    pub fn get_shapley_weights(&self) -> (Vec<f64>, Vec<f64>) {
        let players = self.players();
        let mut everywhere = vec![0.0; players + 1];
        everywhere[0] = 1.0 / players as f64;
        for size in 1..players {
            everywhere[size] = everywhere[size - 1] * size as f64 / (players - size) as f64;
        }
        let inside = (0..=players).map(|size| everywhere[size] + everywhere[size.saturating_sub(1)]).collect();
        (inside, everywhere)
    }

    /// `[a, b, c]` by coalition size: its worth enters the interaction index of concepts i and j with
    /// weight a + b (xᵢ + xⱼ) + c xᵢ xⱼ, where x marks its members.
    pub fn get_interaction_weights(&self) -> Vec<[f64; 3]> {
        let players = self.players();
        // The weight of a coalition of `size` that holds `pair_count` of the pair.
        let get_weight = |size: usize, pair_count: usize| match size.checked_sub(pair_count) {
            Some(others) if others + 2 <= players => (0..others).fold(1.0 / (players - 1) as f64, |weight, index| {
                weight * (index + 1) as f64 / (players - 2 - index) as f64
            }),
            _ => 0.0,
        };
        let expand = |[none, one, both]: [f64; 3]| [none, -one - none, both + 2.0 * one + none];
        (0..=players).map(|size| expand([0, 1, 2].map(|pair_count| get_weight(size, pair_count)))).collect()
    }
}

/// The concepts in a coalition's bit mask.
pub(crate) fn get_members(coalition: u64) -> impl Iterator<Item = usize> + Clone {
    (0..(u64::BITS - coalition.leading_zeros()) as usize).filter(move |concept| coalition >> concept & 1 == 1)
}
