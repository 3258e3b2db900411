//! The coalition games against their definitions.

use faer::Mat;

use super::{GPUS, assert_close, column, cpu, on_both_backends, random};
use crate::backend::{ComputeBackend, Game, Interactions, Orderings, get_members};

on_both_backends!(exact_shapley, exact_interactions, permutation_gains);

/// The third concept repeats the first, and the fourth is absent.
fn game(rank: usize, players: usize) -> Game {
    let vectors = random(rank, players);
    let source = |player| vectors.col(if player == 2 { 0 } else { player });
    let entry = |row, player| if player == 3 { 0.0 } else { source(player)[row] / source(player).norm_l2() };
    Game {
        coordinates: Mat::from_fn(rank, players, entry),
        variances: (0..rank).map(|axis| 0.5 / (1 + axis * axis) as f64).collect(),
        tolerance: 1e-4,
    }
}

fn worth(game: &Game, members: &[usize]) -> f64 {
    if members.is_empty() {
        return 0.0;
    }
    let svd = Mat::from_fn(game.variances.len(), members.len(), |row, at| game.coordinates[(row, members[at])])
        .thin_svd()
        .unwrap();
    let axes = svd.U().col_iter().zip(svd.S().column_vector().iter()).filter(|(_, size)| **size > game.tolerance);
    axes.map(|(axis, _)| {
        axis.iter().zip(&game.variances).map(|(entry, variance)| entry * entry * variance).sum::<f64>()
    })
    .sum()
}

fn exact_shapley<B: ComputeBackend>(backend: &B) {
    for (rank, players) in [(1, 1), (2, 3), (3, 4), (3, 7), (7, 9), (11, 13)] {
        let game = game(rank, players);
        let members = |coalition: usize| get_members(coalition as u64).collect::<Vec<_>>();
        let worths: Vec<f64> = (0..1 << players).map(|coalition| worth(&game, &members(coalition))).collect();
        let factorial = |count: usize| (1..=count).product::<usize>() as f64;
        let expected = Mat::from_fn(players, 1, |player, _| {
            let without = (0..1_usize << players).filter(|coalition| coalition >> player & 1 == 0);
            let weight = |size: usize| factorial(size) * factorial(players - size - 1) / factorial(players);
            without
                .map(|others| weight(others.count_ones() as usize) * (worths[others | 1 << player] - worths[others]))
                .sum()
        });
        assert_close(&column(&backend.exact_shapley(&game).unwrap()), &expected, 1e-6);
    }

    // Too many to check one by one, and enough for several batches. Games on separate axes add up.
    let parts = [game(11, 13), game(10, 12)];
    let mut coordinates = Mat::zeros(21, 25);
    coordinates.get_mut(..11, ..13).copy_from(&parts[0].coordinates);
    coordinates.get_mut(11.., 13..).copy_from(&parts[1].coordinates);
    let joint =
        Game { coordinates, variances: [&parts[0].variances[..], &parts[1].variances].concat(), tolerance: 1e-4 };
    let expected = parts.map(|part| backend.exact_shapley(&part).unwrap()).concat();
    assert_close(&column(&backend.exact_shapley(&joint).unwrap()), &column(&expected), 2e-6);
}

fn exact_interactions<B: ComputeBackend>(backend: &B) {
    for (rank, players) in [(1, 1), (2, 3), (3, 4), (4, 5), (7, 9), (10, 12)] {
        let game = game(rank, players);
        let worths: Vec<f64> =
            (0..1 << players).map(|coalition| worth(&game, &get_members(coalition).collect::<Vec<_>>())).collect();
        let factorial = |count: usize| (1..=count).product::<usize>() as f64;
        let expected = Mat::from_fn(players, players, |row, column| {
            let (first, second) = (1_usize << row, 1 << column);
            let get_term = |others: usize| {
                let size = others.count_ones() as usize;
                let difference =
                    worths[others | first | second] - worths[others | first] - worths[others | second] + worths[others];
                difference * factorial(size) * factorial(players - size - 2) / factorial(players - 1)
            };
            (0..1 << players).filter(|others| row > column && others & (first | second) == 0).map(get_term).sum()
        });
        let Interactions { indices, best_coalitions } = backend.exact_interactions(&game).unwrap();
        assert_close(&indices, &expected, 2e-6);
        for (size, &(found, coalition)) in (0..).zip(&best_coalitions) {
            let best = worths
                .iter()
                .enumerate()
                .filter(|(coalition, _)| coalition.count_ones() == size)
                .map(|(_, &worth)| worth)
                .fold(0.0, f64::max);
            assert_eq!(coalition.count_ones(), size);
            assert_close(&column(&[found, worths[coalition as usize]]), &column(&[best; 2]), 2e-6);
        }
    }
}

#[test]
fn interactions_over_several_batches_match_float64() {
    let (Some(device), game) = (GPUS.first(), game(22, 26)) else { return };
    let [found, expected] =
        [device.create_backend(Default::default()).exact_interactions(&game), cpu().exact_interactions(&game)]
            .map(Result::unwrap);
    assert_close(&found.indices, &expected.indices, 2e-6);
    for (size, (&(found, coalition), (best, _))) in
        (0..).zip(found.best_coalitions.iter().zip(expected.best_coalitions))
    {
        assert_eq!(coalition.count_ones(), size);
        assert_close(
            &column(&[found, worth(&game, &get_members(coalition).collect::<Vec<_>>())]),
            &column(&[best; 2]),
            2e-6,
        );
    }
}

fn permutation_gains<B: ComputeBackend>(backend: &B) {
    for (rank, players) in [(1, 1), (3, 7), (9, 11), (5, 65), (35, 20)] {
        let game = game(rank, players);
        let orders: Vec<u32> = (0..players as u32).chain((0..players as u32).rev()).collect();
        let batches = [0..players / 2, players / 2..players].map(|sizes| Orderings { orders: orders.clone(), sizes });
        for (found, Orderings { sizes, .. }) in backend.permutation_gains(&game, &batches).unwrap().iter().zip(&batches)
        {
            let expected = Mat::from_fn(players, 2, |player, ordering| {
                let others: Vec<usize> = orders[ordering * players..][..players]
                    .iter()
                    .map(|&other| other as usize)
                    .filter(|&other| other != player)
                    .collect();
                let gain =
                    |size: usize| worth(&game, &[&others[..size], &[player]].concat()) - worth(&game, &others[..size]);
                sizes.clone().map(gain).sum::<f64>() / players as f64
            });
            assert_close(found, &expected, 2e-6);
        }
    }
}
