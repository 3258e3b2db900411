//! Each concept's gain at every position in an ordering of the others.
//!
//! As the coalition grows along the ordering, every concept keeps the one direction that it alone
//! would add: its part outside the span of the coalition's other members.

use std::ops::Range;

use faer::Mat;
use pulp::Simd;
use rayon::prelude::*;

use super::vector::{dot, vectorized};
use crate::backend::{Game, Orderings};

/// Vectors are padded with zeros to a whole number of pairs of the widest registers.
const PADDING: usize = 32;

/// See [`ComputeBackend::permutation_gains`](crate::backend::ComputeBackend::permutation_gains).
pub(super) fn gains(game: &Game, Orderings { orders, sizes }: &Orderings) -> Mat<f64> {
    let (rank, players) = game.coordinates.shape();
    let length = rank.next_multiple_of(PADDING);
    let padded = |row, column| if row < rank { game.coordinates[(row, column)] as f32 } else { 0.0 };
    let concepts = Mat::from_fn(length, players, padded);
    let variances: Vec<f32> = (0..length).map(|row| game.variances.get(row).map_or(0.0, |&v| v as f32)).collect();
    let floor = game.tolerance.powi(2) as f32;
    let walk = |order: &[u32]| vectorized!(|simd| walk(simd, &concepts, &variances, floor, order, sizes));
    let columns: Vec<Vec<f64>> = orders.par_chunks(players).map(walk).collect();
    Mat::from_fn(players, columns.len(), |concept, order| columns[order][concept])
}

#[derive(Clone, Copy, Default)]
struct Player {
    /// The squared length of its direction, or 0 once the others span the concept.
    square: f32,
    gain: f32,
    is_member: bool,
}

#[inline(always)]
fn walk<S: Simd>(
    simd: S,
    concepts: &Mat<f32>,
    variances: &[f32],
    floor: f32,
    order: &[u32],
    sizes: &Range<usize>,
) -> Vec<f64> {
    let mut directions = concepts.clone();
    let mut players = vec![Player::default(); order.len()];
    let mut totals = vec![0.0; order.len()];
    let mut pivot = vec![0.0; variances.len()];
    for (index, player) in players.iter_mut().enumerate() {
        player.update(simd, directions.col_as_slice_mut(index), 0.0, &pivot, variances, floor);
        if sizes.contains(&0) {
            totals[index] = player.gain.into();
        }
    }
    for (step, joining) in order[..sizes.end].iter().map(|&concept| concept as usize).enumerate() {
        pivot.copy_from_slice(directions.col_as_slice(joining));
        let (concept, pivot_square) = (concepts.col_as_slice(joining), players[joining].square);
        players[joining].is_member = true;
        for (index, player) in players.iter_mut().enumerate() {
            if index == joining || player.square == 0.0 {
                continue;
            }
            let direction = directions.col_as_slice_mut(index);
            if pivot_square > 0.0 {
                let overlap = dot(simd, direction, if player.is_member { concept } else { &pivot });
                player.update(simd, direction, -overlap / pivot_square, &pivot, variances, floor);
            } else if player.is_member && dot(simd, direction, concept).powi(2) > floor * player.square {
                // The newcomer adds nothing, but it can stand in for this member.
                (player.square, player.gain) = (0.0, 0.0);
            }
            if sizes.contains(&(step + usize::from(!player.is_member))) {
                totals[index] += f64::from(player.gain);
            }
        }
    }
    totals.into_iter().map(|total| total / order.len() as f64).collect()
}

impl Player {
    /// Adds `factor * pivot` to the direction and measures it.
    #[inline(always)]
    fn update<S: Simd>(
        &mut self,
        simd: S,
        direction: &mut [f32],
        factor: f32,
        pivot: &[f32],
        variances: &[f32],
        floor: f32,
    ) {
        let direction = S::as_mut_simd_f32s(direction).0.as_chunks_mut::<2>().0;
        let [pivot, variances] = [pivot, variances].map(|values| S::as_simd_f32s(values).0.as_chunks::<2>().0);
        let factor = simd.splat_f32s(factor);
        let [mut squares, mut moments] = [[simd.splat_f32s(0.0); 2]; 2];
        for ((direction, pivot), variances) in direction.iter_mut().zip(pivot).zip(variances) {
            for half in 0..2 {
                direction[half] = simd.mul_add_e_f32s(factor, pivot[half], direction[half]);
                let square = simd.mul_f32s(direction[half], direction[half]);
                squares[half] = simd.add_f32s(squares[half], square);
                moments[half] = simd.mul_add_e_f32s(square, variances[half], moments[half]);
            }
        }
        let square = simd.reduce_sum_f32s(simd.add_f32s(squares[0], squares[1]));
        let moment = simd.reduce_sum_f32s(simd.add_f32s(moments[0], moments[1]));
        (self.square, self.gain) = if square > floor { (square, moment / square) } else { (0.0, 0.0) };
    }
}
