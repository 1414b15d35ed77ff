"""Permutation tests between groups of judges.

The groups may differ in noise, so their judges are not exchangeable. Each statistic is therefore studentised: its null
distribution is about the same for every assignment of the judges.
"""

from collections.abc import Callable

import numpy as np

from poe_cvx.common.arrays import FloatArray

ALTERNATIVE_PRIOR_STD = 0.25  # the size of difference in an axis weight against which the test is most powerful


def compute_permutation_p_value(
    compute_statistic: Callable[[FloatArray], float], membership: FloatArray, permutation_count: int, seed: int
) -> float:
    """Permute the judges that have a group. `membership` is an indicator matrix of shape (n_groups, n_judges)."""
    rng, has_group = np.random.default_rng(seed), membership.any(axis=0)
    observed, permuted, exceedance_count = compute_statistic(membership), membership.copy(), 0
    for _ in range(permutation_count):
        permuted[:, has_group] = rng.permutation(membership[:, has_group], axis=1)
        # An equivalent assignment must tie despite rounding.
        exceedance_count += compute_statistic(permuted) >= observed - 1e-9 * (1 + abs(observed))
    return (1 + exceedance_count) / (1 + permutation_count)


def compute_score_statistic(scores: FloatArray, information: FloatArray, membership: FloatArray) -> float:
    """Return the ridge score statistic for differences between the groups, standardised by its null moments."""
    scores, information = (np.tensordot(membership, statistic, 1) for statistic in (scores, information))
    identity = np.eye(scores.shape[1])
    common_covariance = np.linalg.inv(information.sum(axis=0) + 1e-3 * identity)
    contrasts = scores - information @ (common_covariance @ scores.sum(axis=0))
    ridge_inverses = np.linalg.inv(information + identity / ALTERNATIVE_PRIOR_STD**2)
    # The contrasts have the covariance V_gh = I_g (delta_gh - common_covariance I_h). For the block diagonal H of
    # `ridge_inverses`, their quadratic form has the mean tr(HV) and the variance 2 tr(HVHV).
    smoothers = ridge_inverses @ information
    common_part = common_covariance @ (information @ smoothers).sum(axis=0)
    mean = np.einsum("gaa->", smoothers) - np.trace(common_part)
    cross_terms = smoothers @ smoothers @ (identity - 2 * common_covariance @ information)
    variance = 2 * (np.einsum("gaa->", cross_terms) + np.trace(common_part @ common_part))
    quadratic_form = np.einsum("ga,gab,gb->", contrasts, ridge_inverses, contrasts)
    return float((quadratic_form - mean) / np.sqrt(max(variance, 1e-12)))


def compute_welch_statistic(values: FloatArray, weights: FloatArray, membership: FloatArray) -> float:
    """Return the between-group sum of squares of the judges' weighted mean `values`, in units of each mean's error."""
    group_weights = membership * weights / (membership @ weights)[:, None]
    means = group_weights @ values
    # One pseudo-judge with the pooled variance keeps the error of a very small group positive.
    pooled_variance = values[membership.any(axis=0)].var() + 1e-12
    judge_counts = membership.sum(axis=1)
    variances = np.square(group_weights * (values - means[:, None])).sum(axis=1) + pooled_variance / judge_counts**2
    return float(np.square(means - np.average(means, weights=1 / variances)) @ (1 / variances))
