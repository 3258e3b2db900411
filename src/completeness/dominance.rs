//! Whether a few columns or rows hold most of the variance.

use super::{Sample, Share, Solver};
use crate::Result;

/// Among fewer, one share of a half is unremarkable.
const FEWEST: usize = 8;

/// The largest shares, if at most one in fifty of them together pass one half.
pub(super) fn among(shares: &[f64]) -> Vec<Share> {
    let few = if shares.len() < FEWEST { 0 } else { shares.len().div_ceil(50) };
    let large = shares.iter().enumerate().filter(|(_, share)| **share * shares.len() as f64 > 2.0);
    let mut ranked: Vec<Share> = large.map(|(index, &share)| Share { index, share }).collect();
    ranked.sort_by(|a, b| b.share.total_cmp(&a.share));
    let mut held = 0.0;
    let last = ranked.iter().take(few).position(|entry| {
        held += entry.share;
        held > 0.5
    });
    // Those that are about as large as the last belong with it.
    let floor = last.map_or(f64::INFINITY, |last| ranked[last].share / 4.0);
    let count = ranked.iter().take_while(|entry| entry.share >= floor).count();
    ranked.truncate(if count <= few { count } else { last.map_or(0, |last| last + 1) });
    ranked
}

/// One pass. `None` for moments, which hold no rows.
pub(super) fn rows(solver: &mut dyn Solver) -> Result<Option<Vec<Sample>>> {
    let Some(squares) = solver.centred().map(|samples| samples.squares()).transpose()? else { return Ok(None) };
    let total: f64 = squares.iter().map(|&square| f64::from(square)).sum();
    let shares: Vec<f64> = squares.into_iter().map(|square| f64::from(square) / total).collect();
    Ok(Some(
        among(&shares)
            .into_iter()
            .map(|Share { index, share }| Sample { row: index, score: share, text: None })
            .collect(),
    ))
}
