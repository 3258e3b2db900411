//! Gradients against finite differences of a float64 loss that is written out here.

use faer::Mat;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::network::{Batch, Link, Network};
use crate::backend::tests::on_both_backends;
use crate::backend::{DeviceMatrix, Layers};

on_both_backends!(gradients_match_finite_differences);

fn loss(parts: &[Mat<f64>], inputs: &Mat<f64>, targets: &Mat<f64>, link: Link) -> f64 {
    let dense = |inputs: &Mat<f64>, layer: &[Mat<f64>]| {
        inputs * &layer[0] + Mat::<f64>::ones(inputs.nrows(), 1) * layer[1].transpose()
    };
    let mut features = inputs.clone();
    if let [_, _, gain, shift, _, _] = parts {
        features = dense(inputs, parts);
        for mut row in features.row_iter_mut() {
            let values: Vec<f64> = row.as_ref().iter().map(|value| value.max(0.0)).collect();
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64;
            for (column, value) in values.iter().enumerate() {
                row[column] = (value - mean) / (variance + 1e-5).sqrt() * gain[(column, 0)] + shift[(column, 0)];
            }
        }
    }
    let values = dense(&features, &parts[parts.len() - 2..]);
    let Link::Softmax(groups) = link else { return 0.5 * (values - targets).squared_norm_l2() };
    let log_probability = |row, column: usize| {
        values[(row, column)]
            - (column % groups..values.ncols())
                .step_by(groups)
                .map(|other| values[(row, other)].exp())
                .sum::<f64>()
                .ln()
    };
    -Mat::from_fn(values.nrows(), values.ncols(), |row, column| targets[(row, column)] * log_probability(row, column))
        .sum()
}

fn gradients_match_finite_differences<B: Layers>(backend: &B) {
    const STEP: f64 = 1e-6;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(7);
    for (hidden, link) in
        [(None, Link::Softmax(1)), (None, Link::Identity), (None, Link::Softmax(2)), (Some(9), Link::Softmax(2))]
    {
        let groups = if let Link::Softmax(groups) = link { groups } else { 1 };
        let inputs = Mat::from_fn(67, 5, |_, _| random.random_range(-2.0..2.0));
        let targets =
            Mat::from_fn(67, 6, |row, column| f64::from(column / groups == (row + column % groups) % (6 / groups)));
        let mut network = Network::random(5, hidden, 6, &mut random);
        for part in &mut network.0 {
            *part += Mat::from_fn(part.nrows(), part.ncols(), |_, _| random.random_range(-0.3..0.3));
        }
        let batch = Batch { inputs: backend.upload(inputs.as_ref()), targets: backend.upload(targets.as_ref()) };
        let gradient =
            network.upload(backend).gradient(backend, &batch, link, &backend.upload_f32(Mat::ones(80, 1).as_ref()));
        let gradient = backend.download(&gradient.iter().map(DeviceMatrix::view).collect::<Vec<_>>()).unwrap();

        assert_eq!(gradient.len(), network.0.len());
        for (part, found) in gradient.iter().enumerate() {
            let expected = Mat::from_fn(found.nrows(), found.ncols(), |row, column| {
                let [below, above] = [-STEP, STEP].map(|step| {
                    let mut moved = network.0.clone();
                    moved[part][(row, column)] += step;
                    loss(&moved, &inputs, &targets, link)
                });
                (above - below) / (2.0 * STEP)
            });
            let error = (found - &expected).norm_max() / expected.norm_max();
            assert!(error < 2e-5, "part {part} of {hidden:?} under {link:?} is off by {error:e}");
        }
    }
}
