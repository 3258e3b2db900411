//! One analysis from start to end, doing only the work that the options ask for.

use super::reduction::{Reduction, last_candidate};
use super::span::Span;
use super::{
    Analysis, Axes, AxesDemand, Class, Completeness, LeadingAxes, Options, Significance, Solver, Source, baseline,
    dominance, missing, redundancy, shapley,
};
use crate::backend::host;
use crate::{Concepts, Error, Result};

/// How far the span of the top k* axes may be off, in radians, for k* and for Shapley values on it.
const ANGLE_FOR_K_STAR: f64 = 3e-2;
const ANGLE_FOR_SHAPLEY: f64 = 1e-3;

/// Must come before [`analyze`].
pub(crate) fn check_concepts(source: Source<'_>, concepts: &Concepts, options: &Options) -> Result<()> {
    concepts.check_fit(source.name(), source.shape())?;
    Error::check_limit("the number of concepts", concepts.names().len(), Concepts::MAX, "")?;
    shapley::check_limit(concepts.names().len(), options)
}

pub(crate) fn analyze(solver: &mut dyn Solver, concepts: &Concepts, options: &Options) -> Result<Completeness> {
    let wants = |analysis| options.wants(analysis);
    let [_, width] = solver.source().shape();
    let whole_spectrum = wants(Analysis::Curve) || wants(Analysis::Baseline);
    let wants_k_star = wants(Analysis::TauStar) || wants(Analysis::ShapleySignificant);
    solver.check_resource_limits(concepts.names().len(), whole_spectrum)?;

    let (tolerance, epsilon) = (concepts.tolerance(), options.epsilon);
    let span = Span::new(concepts.directions(), tolerance)?;
    let rank = span.rank;
    let demand = match (whole_spectrum, wants_k_star) {
        (true, _) => AxesDemand::All,
        (false, true) => AxesDemand::Leading { rank, seed: options.seed },
        (false, false) => AxesDemand::None,
    };
    let projection = solver.project(span.axes.as_ref(), demand)?;
    let kappa = host::trace(projection.covariance.get(..rank, ..rank)).clamp(0.0, 1.0);
    let is_complete = kappa >= 1.0 - epsilon;
    let dominant_columns = dominance::among(&projection.column_shares);
    let mut found = Completeness { rank, kappa, dominant_columns, ..Completeness::default() };

    let global = if wants(Analysis::ShapleyGlobal) || (is_complete && wants(Analysis::ShapleySignificant)) {
        Some(shapley::values(solver, &span, projection.covariance.as_ref(), options)?)
    } else {
        None
    };
    found.shapley_global = global.clone().filter(|_| wants(Analysis::ShapleyGlobal));
    if wants(Analysis::Redundancy) {
        found.redundancy =
            Some(redundancy::measure(solver, &span.game(projection.covariance.as_ref(), rank)?, options)?);
    }
    if wants(Analysis::Outliers) {
        found.dominant_rows = dominance::rows(solver)?;
    }
    if wants(Analysis::Missing) {
        found.missing = Some(missing::directions(solver, span.axes.subcols(0, rank), options)?);
    }
    if demand == AxesDemand::None {
        return Ok(found);
    }

    let count = |shares: &[f64]| last_candidate(shares, rank, if is_complete { 0.0 } else { epsilon });
    let angle = |axes: &Axes| {
        let usual = if wants(Analysis::ShapleySignificant) { ANGLE_FOR_SHAPLEY } else { ANGLE_FOR_K_STAR };
        let reduction = Reduction { axes, rank, tolerance, epsilon };
        Ok(if is_complete { f64::INFINITY } else { usual.min(reduction.margin()?) })
    };
    let leading =
        LeadingAxes { basis: span.axes.subcols(0, rank), get_count: &count, get_max_angle: &angle, seed: options.seed };
    let axes = solver.axes(concepts.directions(), (!whole_spectrum).then_some(&leading))?;
    let reduction = Reduction { axes: &axes, rank, tolerance, epsilon };
    found.ceiling = Some(axes.cumulative(rank).max(kappa));

    if wants_k_star {
        let k_star = if is_complete { Some(width) } else { reduction.k_star()? };
        let tau_star = k_star.map(|k| if is_complete { 1.0 } else { axes.cumulative(k) });
        found.significance = Some(Significance { k_star, tau_star, class: Class::of(tau_star) });
        if wants(Analysis::ShapleySignificant) {
            found.shapley_significant = Some(match k_star {
                Some(_) if is_complete => global,
                Some(k) => {
                    let (span, covariance) = reduction.project(k)?;
                    Some(shapley::values(solver, &span, covariance.as_ref(), options)?)
                }
                None => None,
            });
        }
    }
    if wants(Analysis::Baseline) {
        found.baseline = Some(baseline::measure(solver, &axes.shares, rank, kappa, options)?);
    }
    if wants(Analysis::Curve) {
        found.curve = Some(reduction.curve(width, kappa)?);
        found.spectrum = Some(axes.shares);
    }
    Ok(found)
}
