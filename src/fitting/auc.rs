//! The area under the ROC curve.

/// The 95th percentile of the standard normal distribution.
const CRITICAL: f64 = 1.645;

/// The chance that a positive outscores a negative, with ties counting half, and whether that is
/// significantly above one half. `None` unless both kinds are there.
pub(super) fn rank_test(mut samples: Vec<(f32, bool)>) -> Option<(f64, bool)> {
    samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut wins, mut positives, mut negatives) = (0.0, 0.0, 0.0);
    for tied in samples.chunk_by(|a, b| a.0 == b.0) {
        let tied_positives = tied.iter().filter(|sample| sample.1).count() as f64;
        let tied_negatives = tied.len() as f64 - tied_positives;
        wins += tied_positives * (negatives + tied_negatives / 2.0);
        (positives, negatives) = (positives + tied_positives, negatives + tied_negatives);
    }
    let pairs: f64 = positives * negatives;
    let deviation = ((positives + negatives + 1.0) / (12.0 * pairs)).sqrt();
    (pairs > 0.0).then(|| (wins / pairs, wins / pairs - 0.5 > CRITICAL * deviation))
}

#[cfg(test)]
mod tests {
    use super::rank_test;

    #[test]
    fn ties_count_half() {
        let samples = vec![(0.1, false), (0.4, true), (0.4, false), (0.8, true)];
        assert_eq!(rank_test(samples), Some((0.875, false)));
        assert_eq!(rank_test((0..20).map(|rank| (rank as f32, rank >= 10)).collect()), Some((1.0, true)));
        assert_eq!(rank_test(vec![(0.0, true)]), None);
    }
}
