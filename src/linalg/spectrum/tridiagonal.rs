//! Eigenvalues of a symmetric tridiagonal matrix by divide and conquer, with carried vectors.
//!
//! Two solved halves differ from the whole by a rank-one term. Joining them needs only the first and
//! last row of each half's eigenvectors, so those are appended as two more carried vectors, and the
//! work stays O(n²) per vector.

use faer::{Mat, MatRef};
use rayon::prelude::*;

use crate::Result;
use crate::backend::cpu::vector::vectorized;
use crate::backend::host;
use crate::data::chunk_ranges;

/// Up to this order a dense solver takes over.
const MAX_LEAF_ORDER: usize = 24;
/// Couplings under this fraction of the eigenvalues that they join are dropped. The matrix comes
/// from float32 arithmetic, so this is far below its own error.
const DEFLATION: f64 = 1e-11;
const LANES: usize = 8;

/// An eigenvalue of a submatrix.
struct Pole {
    value: f64,
    /// Its entry of z in the merge that is under way.
    coupling: f64,
    /// Of the carried vectors on its eigenvector, and then of the submatrix's first and last unit vectors.
    loadings: Vec<f64>,
}

/// The eigenvalues, largest first, and the loadings of the columns of `carried`.
pub(super) fn diagonalize(diagonal: &[f64], subdiagonal: &[f64], carried: Mat<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let scale = diagonal.iter().fold(f64::MIN_POSITIVE, |largest, entry| entry.abs().max(largest));
    let [mut diagonal, subdiagonal] =
        [diagonal, subdiagonal].map(|entries| entries.iter().map(|entry| entry / scale).collect::<Vec<_>>());
    let mut poles = solve(&mut diagonal, &subdiagonal, carried.as_ref())?;
    poles.sort_by(|a, b| b.value.total_cmp(&a.value));
    let loadings = Mat::from_fn(poles.len(), carried.ncols(), |row, column| poles[row].loadings[column]);
    Ok((poles.iter().map(|pole| pole.value * scale).collect(), loadings))
}

/// The eigenvalues, in no particular order.
fn solve(diagonal: &mut [f64], subdiagonal: &[f64], carried: MatRef<'_, f64>) -> Result<Vec<Pole>> {
    let (size, width) = carried.shape();
    if size <= MAX_LEAF_ORDER {
        let entry = |row: usize, column: usize| match row.abs_diff(column) {
            0 => diagonal[row],
            1 => subdiagonal[row.min(column)],
            _ => 0.0,
        };
        let (values, vectors) = host::eigen(Mat::from_fn(size, size, entry).as_ref())?;
        let ends = [0, size - 1];
        let extended = Mat::from_fn(size, width + 2, |row, column| match column.checked_sub(width) {
            None => carried[(row, column)],
            Some(end) => f64::from(row == ends[end]),
        });
        let loadings = host::product(extended.transpose(), vectors.as_ref());
        let create_pole = |(index, value)| Pole { value, coupling: 0.0, loadings: loadings.col_as_slice(index).into() };
        return Ok(values.into_iter().enumerate().map(create_pole).collect());
    }

    let middle = size / 2;
    let link = subdiagonal[middle - 1];
    diagonal[middle - 1] -= link.abs();
    diagonal[middle] -= link.abs();
    let (top, bottom) = diagonal.split_at_mut(middle);
    let (top, bottom) = rayon::join(
        || solve(top, &subdiagonal[..middle - 1], carried.get(..middle, ..)),
        || solve(bottom, &subdiagonal[middle..], carried.get(middle.., ..)),
    );
    let (mut top, mut bottom) = (top?, bottom?);
    // The whole is diag(values) + z zᵀ, where z joins the top's last row to the bottom's first.
    for (half, inner_end, sign) in [(&mut top, width + 1, 1.0), (&mut bottom, width, link.signum())] {
        for pole in half {
            pole.coupling = sign * link.abs().sqrt() * std::mem::take(&mut pole.loadings[inner_end]);
        }
    }
    top.append(&mut bottom);
    Ok(merge_halves(top, width + 2))
}

fn merge_halves(mut poles: Vec<Pole>, width: usize) -> Vec<Pole> {
    poles.sort_by(|a, b| a.value.total_cmp(&b.value));
    let (coupled, mut deflated) = deflate(poles);
    let values: Vec<f64> = coupled.iter().map(|pole| pole.value).collect();
    let couplings: Vec<f64> = coupled.iter().map(|pole| pole.coupling).collect();
    let squares: Vec<f64> = couplings.iter().map(|coupling| coupling * coupling).collect();
    let loadings = Mat::from_fn(width, coupled.len(), |row, column| coupled[column].loadings[row]);
    let solve_roots = |roots: std::ops::Range<usize>| {
        let mut vectors = Mat::zeros(values.len(), roots.len());
        let mut found = Vec::new();
        vectorized!(|_| for (slot, root) in roots.enumerate() {
            let (origin, step) = find_secular_root(&values, &squares, root);
            // Distances are taken from the nearest pole, so they are exact to rounding however small.
            for ((entry, value), coupling) in vectors.col_as_slice_mut(slot).iter_mut().zip(&values).zip(&couplings) {
                *entry = coupling / ((value - origin) - step);
            }
            found.push(origin + step);
        });
        let rotated = host::product(loadings.as_ref(), vectors.as_ref());
        let pole = |(slot, value): (usize, f64)| {
            let length = vectors.col(slot).squared_norm_l2().sqrt();
            Pole {
                value,
                coupling: 0.0,
                loadings: rotated.col_as_slice(slot).iter().map(|entry| entry / length).collect(),
            }
        };
        found.into_iter().enumerate().map(pole).collect::<Vec<_>>()
    };
    let batches: Vec<_> = chunk_ranges(0..coupled.len(), width.clamp(24, 96)).collect();
    deflated.extend(batches.into_par_iter().flat_map_iter(solve_roots).collect::<Vec<_>>());
    deflated
}

/// Splits sorted poles into those that the rank-one term moves, all distinct, and those it leaves.
fn deflate(poles: Vec<Pole>) -> (Vec<Pole>, Vec<Pole>) {
    let strength: f64 = poles.iter().map(|pole| pole.coupling.powi(2)).sum();
    let floor = DEFLATION * poles.iter().fold(strength, |largest, pole| largest.max(pole.value.abs())).max(1e-12);
    let (mut coupled, mut deflated) = (Vec::<Pole>::new(), Vec::new());
    for mut pole in poles {
        if pole.coupling.abs() * strength.sqrt() <= floor {
            deflated.push(pole);
            continue;
        }
        if let Some(mut close) = coupled.pop_if(|last| pole.value - last.value <= floor) {
            // Of two equal poles, a rotation leaves one with all the coupling.
            let length = pole.coupling.hypot(close.coupling);
            let (cosine, sine) = (pole.coupling / length, close.coupling / length);
            for (kept, decoupled) in pole.loadings.iter_mut().zip(&mut close.loadings) {
                (*kept, *decoupled) = (cosine * *kept + sine * *decoupled, cosine * *decoupled - sine * *kept);
            }
            pole.coupling = length;
            deflated.push(close);
        }
        coupled.push(pole);
    }
    (coupled, deflated)
}

/// Σ squares / (values - x) and its derivative, at x = origin + step.
#[inline(always)]
fn sum_poles(values: &[f64], squares: &[f64], origin: f64, step: f64) -> (f64, f64) {
    let (mut sums, mut slopes) = ([0.0; LANES], [0.0; LANES]);
    let ((values, last_values), (squares, last_squares)) = (values.as_chunks::<LANES>(), squares.as_chunks::<LANES>());
    for (values, squares) in values.iter().zip(squares) {
        for lane in 0..LANES {
            let inverse = 1.0 / ((values[lane] - origin) - step);
            sums[lane] += squares[lane] * inverse;
            slopes[lane] += squares[lane] * inverse * inverse;
        }
    }
    let mut totals = (sums.iter().sum(), slopes.iter().sum());
    for (value, square) in last_values.iter().zip(last_squares) {
        let inverse = 1.0 / ((value - origin) - step);
        totals = (totals.0 + square * inverse, totals.1 + square * inverse * inverse);
    }
    totals
}

/// The root of 1 + Σ squares / (values - x) just above `values[root]`, as the nearest pole and the
/// step from it. Each iteration fits one pole on either side, and bisects if that leaves the bracket.
#[inline(always)]
fn find_secular_root(values: &[f64], squares: &[f64], root: usize) -> (f64, f64) {
    let is_last = root + 1 == values.len();
    let gap = if is_last { 2.0 * squares.iter().sum::<f64>() } else { values[root + 1] - values[root] };
    let (mut origin, mut step) = (values[root], gap / 2.0);
    let (mut left, mut right) = (0.0, gap);
    let (mut low, mut high) = (left, right);
    for iteration in 0..200 {
        let (lower, lower_slope) = sum_poles(&values[..=root], &squares[..=root], origin, step);
        let (upper, upper_slope) = sum_poles(&values[root + 1..], &squares[root + 1..], origin, step);
        let residual = 1.0 + lower + upper;
        if iteration == 0 && residual < 0.0 && !is_last {
            (origin, step, left, right) = (values[root + 1], -step, -gap, 0.0);
            (low, high) = (left, right);
        }
        if residual.abs() <= 1e-15 * (1.0 - lower + upper) {
            break;
        }
        if residual < 0.0 {
            low = step
        } else {
            high = step
        }
        // Solve constant + lower_weight / (left - x) + upper_weight / (right - x) = 0.
        let (lower_weight, upper_weight) = (lower_slope * (left - step).powi(2), upper_slope * (right - step).powi(2));
        let constant = residual - lower_slope * (left - step) - upper_slope * (right - step);
        let linear = constant * (left + right) + lower_weight + upper_weight;
        let free = lower_weight * right + upper_weight * left;
        let radical = (linear * linear - 4.0 * constant * free).abs().sqrt();
        let fitted = if linear > 0.0 { 2.0 * free / (linear + radical) } else { (linear - radical) / (2.0 * constant) };
        // The fit converges quadratically, so after so small a move nothing is left.
        if (fitted - step).abs() <= 1e-7 * step.abs() {
            return (origin, fitted);
        }
        step = if low < fitted && fitted < high { fitted } else { low.midpoint(high) };
    }
    (origin, step)
}
