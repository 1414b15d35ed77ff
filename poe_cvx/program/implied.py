"""Implied comparisons: negative sampling for a survey whose candidates were all near the anchor.

Such a survey never constrains the distance to a random item. See "Implied comparisons" in docs/mathematics.md.
"""

from collections.abc import Sequence

import numpy as np

from poe_cvx.program.canonical import compute_canonical_ranks, mix_bits
from poe_cvx.program.comparisons import Comparisons, is_degenerate
from poe_cvx.program.pairs import index_compared_pairs
from poe_cvx.program.prior import MAX_CLEAN_ERROR_RATE, Prior, compute_error_rate

NEGATIVE_SAMPLES_PER_PAIR = 8  # per distinct closer pair
IMPLIED_WEIGHT_FRACTION = 0.08  # total weight of the implied comparisons, relative to the survey's
MIN_PROXIMITY_RATIO = 0.25  # mean proximity of the farther pairs, relative to that of the closer pairs


def select_implied_comparisons(
    comparisons: Comparisons, priors: Sequence[Prior], total_weight: float | None, *, has_answer_prior: bool
) -> Comparisons:
    """Return the implied comparisons to add, which may be none. A `total_weight` adds them unconditionally."""
    if not priors:
        return comparisons[:0]
    if total_weight or has_only_near_candidates(comparisons, priors):
        return make_implied_comparisons(comparisons, priors, total_weight or IMPLIED_WEIGHT_FRACTION)
    if has_answer_prior:  # if the picks are near neighbours, further random negatives are as valid as the answers
        implied = make_implied_comparisons(comparisons, priors, total_weight=1.0)
        if compute_error_rate(implied, priors) < MAX_CLEAN_ERROR_RATE:
            return implied
    return comparisons[:0]


def has_only_near_candidates(comparisons: Comparisons, priors: Sequence[Prior]) -> bool:
    """Return whether even the farther pairs are significantly closer than a random pair, by the priors' distances.

    A pair's proximity is the mean of e_q over all pairs minus its own e_q, summed over the priors.
    """
    n = len(priors[0].unit_vectors)
    pairs, pair_indices = index_compared_pairs(comparisons.pairs, n)
    proximities = np.sum(
        [prior.distance_sum / (n * (n - 1) / 2) - prior.compute_distances(pairs) for prior in priors], axis=0
    )
    closer_proximity, farther_proximity = np.average(proximities[pair_indices], axis=0, weights=comparisons.weights)
    significance_threshold = 3 * proximities.std() / len(np.unique(pair_indices[:, 1])) ** 0.5
    return bool(
        closer_proximity > farther_proximity > max(MIN_PROXIMITY_RATIO * closer_proximity, significance_threshold)
    )


def make_implied_comparisons(
    comparisons: Comparisons, priors: Sequence[Prior], total_weight: float = IMPLIED_WEIGHT_FRACTION
) -> Comparisons:
    """Return rows (a, b, a, x) for each distinct closer pair (a, b) and its negative samples x.

    The samples are a hash of the items' ranks by their features. So they depend on no seed and on no numbering of the
    items, and adding comparisons preserves the earlier rows. `total_weight` is relative to that of `comparisons`.
    """
    n = len(priors[0].unit_vectors)
    centralities = sum(prior.unit_vectors @ prior.unit_vectors.sum(axis=0) for prior in priors)
    items_by_rank = np.lexsort((compute_canonical_ranks(comparisons, n), np.round(centralities, 6)))
    ranks = np.argsort(items_by_rank).astype(np.uint64)
    a, b = np.unique(comparisons.pairs[:, :2], axis=0).repeat(NEGATIVE_SAMPLES_PER_PAIR, axis=0).T
    sample_indices = np.arange(len(a), dtype=np.uint64) % np.uint64(NEGATIVE_SAMPLES_PER_PAIR)
    hashes = mix_bits(mix_bits(ranks[a] << np.uint64(32) | ranks[b]) + sample_indices)
    negative_samples = items_by_rank[(hashes >> np.uint64(32)) % np.uint64(n)]
    rows = np.column_stack([a, b, a, negative_samples])
    rows = rows[~is_degenerate(rows)]
    return Comparisons.from_rows(rows, total_weight * comparisons.weights.sum() / len(rows), comparisons.margins.mean())
