//! From fitted directions to predictions for new samples.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::split_at_median;
use crate::backend::host;
use crate::data::check_widths;
use crate::{Concepts, Error, Labels, Result, Rows};

/// Log-odds that a sample has each concept, from its position along the concept's direction.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Classifier {
    weights: Vec<Vec<f64>>,
    intercepts: Vec<f64>,
}

impl Classifier {
    /// Takes the labelled samples on either side of each concept as normal, with one variance.
    pub fn new(concepts: &Concepts, samples: &dyn Rows, labels: &Labels) -> Result<Self> {
        concepts.check_fit(samples.name(), [samples.count(), samples.width()])?;
        Error::check_rows(&labels.input, labels.count(), samples.name(), samples.count())?;
        let count = concepts.names().len();
        if labels.names().len() != count {
            return Err(Error::NameCount { input: labels.input.clone(), concepts: labels.names().len(), names: count });
        }
        let positions = host::map_products(concepts.directions(), samples, |_, _, products, all| {
            all.extend_from_slice(products);
            Ok(())
        })?;
        let calibrate = |(concept, (vector, scores)): (usize, (&[f64], &Vec<f32>))| {
            let is_positive = split_at_median(scores);
            let [(others, low, low_squares), (members, high, high_squares)] = [false, true].map(|side| {
                let rows = || (0..scores.len()).filter(|&row| !scores[row].is_nan() && is_positive[row] == side);
                let (size, position) = (rows().count().max(1) as f64, |row: usize| positions[row * count + concept]);
                let mean = rows().map(position).sum::<f64>() / size;
                (size, mean, rows().map(|row| (position(row) - mean).powi(2)).sum::<f64>())
            });
            let variance = ((low_squares + high_squares) / (others + members)).max(1e-6 * (high - low).powi(2));
            let slope = if variance > 0.0 { (high - low) / variance } else { 0.0 };
            (vector.iter().map(|value| slope * value).collect(), (members / others).ln() - slope * (low + high) / 2.0)
        };
        let (weights, intercepts) = concepts.vectors().zip(labels.scores()).enumerate().map(calibrate).unzip();
        Ok(Self { weights, intercepts })
    }

    /// Laid out sample × concept.
    pub fn log_odds(&self, samples: &dyn Rows) -> Result<Vec<f64>> {
        let width = self.weights.iter().map(Vec::len).min().unwrap_or(0);
        check_widths(samples.name(), [0, samples.width()], "each concept", [0, width])?;
        let weights = Mat::from_fn(width, self.weights.len(), |row, concept| self.weights[concept][row]);
        host::map_products(weights.as_ref(), samples, |_, _, products, all| {
            all.extend(products.iter().zip(&self.intercepts).map(|(product, intercept)| product + intercept));
            Ok(())
        })
    }
}
