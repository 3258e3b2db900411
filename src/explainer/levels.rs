//! Concept scores, and the three levels that they fall into.

use faer::{Mat, MatRef};

use crate::backend::host;
use crate::{Array, Concepts, Error, Result, Rows};

/// The shares of the training states below each of the upper two levels.
const PERCENTILES: [f64; 2] = [0.2, 0.6];

/// The cosine between each description and each concept.
pub(crate) fn similarities(descriptions: &dyn Rows, concepts: &Concepts) -> Result<Array<'static>> {
    concepts.check_fit(descriptions.name(), [descriptions.count(), descriptions.width()])?;
    let cosines = host::map_products(concepts.directions(), descriptions, |row, values, products, cosines| {
        let (length, (input, row)) = (faer::ColRef::from_slice(values).norm_l2(), descriptions.locate(row));
        if length == 0.0 {
            return Err(Error::unreadable(
                input,
                format!("row {row} (counting from 0) is all zeros, so it has no direction"),
            ));
        }
        cosines.extend(products.iter().map(|product| (product / length) as f32));
        Ok(())
    })?;
    Ok(Array::from_vec(cosines, concepts.names().len())?.named(descriptions.name()))
}

/// The two edges of each concept, as a column. `scores` has a column per state.
pub(super) fn edges(input: &str, scores: MatRef<'_, f64>, names: &[String]) -> Result<Mat<f64>> {
    let mut edges = Mat::zeros(2, names.len());
    for (concept, name) in names.iter().enumerate() {
        let mut sorted: Vec<f64> = scores.row(concept).iter().copied().collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let Some(&above_lowest) = sorted.iter().find(|&&score| score > sorted[0]) else {
            let cause = format!(
                "the score of {name:?} (column {concept}, counting from 0) is {} in every training state, so it has no levels; leave that concept out",
                sorted[0]
            );
            return Err(Error::unreadable(input, cause));
        };
        for (level, percentile) in PERCENTILES.iter().enumerate() {
            let place = percentile * (sorted.len() - 1) as f64;
            let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
            let edge = below + (above - below) * place.fract();
            // Where many states tie at the lowest score, they must all stay absent.
            edges[(level, concept)] = if edge > sorted[0] { edge } else { above_lowest };
        }
    }
    Ok(edges)
}

pub(super) fn level(edges: &Mat<f64>, concept: usize, score: f64) -> usize {
    edges.col(concept).iter().filter(|&&edge| score >= edge).count()
}
