//! The spread of the findings over disjoint random parts of the rows.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::{Analysis, Completeness, Folds, Options, Source, Spread};
use crate::data::{Rows, Selection};
use crate::{Error, Result};

pub(crate) fn check_folds(source: Source<'_>, count: usize) -> Result<()> {
    let expected = match source {
        Source::Moments(_) if count > 1 => "1, since moments hold no rows to split".into(),
        Source::Rows(rows) if rows.count() < 2 * count => {
            format!("at most {}, so that each fold of {} has two rows", rows.count() / 2, rows.name())
        }
        _ => return Ok(()),
    };
    Err(Error::bad_option("folds", count, expected))
}

/// Runs `analyze` on each fold. Rows are dealt at random, since files are often sorted.
pub(crate) fn folds(
    source: &dyn Rows,
    options: &Options,
    mut analyze: impl FnMut(&dyn Rows, &Options) -> Result<Completeness>,
) -> Result<Folds> {
    let count = options.folds;
    let mut owners: Vec<u16> = (0..source.count()).map(|row| (row % count) as u16).collect();
    owners.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(options.seed));
    let mut options = options.clone();
    options.only.retain(|analysis| {
        matches!(analysis, Analysis::TauStar | Analysis::Curve | Analysis::ShapleyGlobal | Analysis::ShapleySignificant)
    });
    let analyze_fold = |fold: usize| {
        let rows = Selection::new(source, |&row| usize::from(owners[row]) == fold);
        analyze(&rows.named(format!("fold {} of {}", fold + 1, source.name())), &options)
    };
    let found = (0..count).map(analyze_fold).collect::<Result<Vec<_>>>()?;

    let spreads = |part: &dyn Fn(&Completeness) -> Option<Vec<f64>>| -> Option<Vec<Spread>> {
        let lists = found.iter().map(part).collect::<Option<Vec<_>>>()?;
        Some((0..lists[0].len()).map(|index| Spread::of(lists.iter().map(|list| list[index]))).collect())
    };
    Ok(Folds {
        count,
        kappa: Spread::of(found.iter().map(|fold| fold.kappa)),
        tau_star: spreads(&|fold| Some(vec![fold.significance?.tau_star?])).map(|spreads| spreads[0]),
        curve: spreads(&|fold| Some(fold.curve.clone()?.kappa)),
        shapley_global: spreads(&|fold| Some(fold.shapley_global.clone()?.values)),
        shapley_significant: spreads(&|fold| Some(fold.shapley_significant.clone()??.values)),
    })
}

impl Spread {
    fn of(values: impl ExactSizeIterator<Item = f64> + Clone) -> Self {
        let count = values.len() as f64;
        let mean = values.clone().sum::<f64>() / count;
        Self { mean, std: (values.map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt() }
    }
}
