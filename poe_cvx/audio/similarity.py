"""Closed-form kernels and divergences between each distribution of `first` and each distribution of `second`."""

from typing import NamedTuple

import numpy as np

from poe_cvx.audio.frames import select_evenly_spaced_indices
from poe_cvx.audio.mixtures import Mixture, exponentiate_shifted_logs
from poe_cvx.common.arrays import FloatArray

MIN_MEDIAN_OVERLAP = 0.01  # median kernel value between mixtures; about 0.03 for artists' songs
OVERLAP_SAMPLE_SIZE = 64
SMOOTHING_FRACTIONS = (0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4)  # of the variance of all the frames


class Gaussians(NamedTuple):
    means: FloatArray  # (n_models, n_dimensions)
    covariances: FloatArray  # (n_models, n_dimensions, n_dimensions)


def compute_log_product(first: Mixture, second: Mixture) -> FloatArray:
    """Return log sum_ab sqrt(weight_a weight_b) Bhattacharyya(a, b) between one mixture and each of a stack."""
    # A coefficient is prod_d sqrt(2 s_a s_b / (v_a + v_b)) exp(-(m_a - m_b)^2 / 4 (v_a + v_b)). Looping over the
    # dimensions keeps the arrays in the CPU cache, and multiplying the sums saves all but a few logarithms.
    dimension_count = first.means.shape[-1]
    means, variances = (np.ascontiguousarray(array.reshape(-1, dimension_count).T) for array in second[1:])
    shape = (len(first.weights), means.shape[1])
    log_products, variance_product, variance_sum, mean_difference = (
        np.zeros(shape),
        np.ones(shape),
        np.empty(shape),
        np.empty(shape),
    )
    for dimension in range(dimension_count):
        np.add(first.variances[:, dimension, None], variances[dimension], out=variance_sum)
        np.subtract(first.means[:, dimension, None], means[dimension], out=mean_difference)
        mean_difference *= mean_difference
        mean_difference /= variance_sum
        log_products += mean_difference
        variance_product *= variance_sum
        if dimension % 20 == 19 or dimension == dimension_count - 1:  # before the product can overflow
            log_products += 2 * np.log(variance_product)
            variance_product.fill(1)
    log_products = (
        _compute_component_log_terms(first)[:, None] + _compute_component_log_terms(second).ravel() - log_products
    ) / 4
    log_products = log_products.reshape(shape[0], *second.weights.shape)
    return _compute_logsumexp(_compute_logsumexp(log_products, axis=0), axis=-1)


def _compute_component_log_terms(mixture: Mixture) -> FloatArray:
    return 2 * np.log(mixture.weights) + np.log(2 * mixture.variances).sum(axis=-1)


def _compute_logsumexp(log_values: FloatArray, axis: int) -> FloatArray:
    """Return log(sum(exp(log_values))) along `axis`, overwriting `log_values`."""
    return exponentiate_shifted_logs(log_values, axis).squeeze(axis) + np.log(log_values.sum(axis=axis))


def _compute_log_self_products(mixtures: Mixture) -> FloatArray:
    return np.array(
        [compute_log_product(mixtures.take(i), mixtures.take([i]))[0] for i in range(len(mixtures.weights))]
    )


def compute_product_kernel(first: Mixture, second: Mixture) -> FloatArray:
    """Return the probability product kernel between two stacks of mixtures, normalised so that k(p, p) = 1."""
    row_count = len(first.weights)
    log_products = np.zeros((row_count, len(second.weights)))
    first_log_norms: FloatArray
    second_log_norms: FloatArray
    if all(map(np.array_equal, first, second)):
        for row in range(row_count):
            log_products[row, row:] = log_products[row:, row] = compute_log_product(
                first.take(row), first.take(slice(row, None))
            )
        first_log_norms = second_log_norms = log_products.diagonal()
    else:
        for row in range(row_count):
            log_products[row] = compute_log_product(first.take(row), second)
        first_log_norms, second_log_norms = _compute_log_self_products(first), _compute_log_self_products(second)
    return np.exp(log_products - (first_log_norms[:, None] + second_log_norms) / 2)


def estimate_smoothing_variance(mixtures: Mixture) -> FloatArray:
    """Return the least variance, of shape (n_dimensions,), to add to every component to reach MIN_MEDIAN_OVERLAP.

    The frames of a sustained note have almost no variance, so without smoothing its kernel with any other note is zero,
    however similar they sound.
    """
    weights = mixtures.weights[..., None] / len(mixtures.weights)
    centre = (weights * mixtures.means).sum(axis=(0, 1))
    total_variance = (weights * (mixtures.variances + np.square(mixtures.means - centre))).sum(axis=(0, 1))
    sample = mixtures.take(select_evenly_spaced_indices(len(weights), OVERLAP_SAMPLE_SIZE))
    for fraction in SMOOTHING_FRACTIONS:
        smoothed = sample.add_variance(fraction * total_variance)
        overlaps = compute_product_kernel(smoothed, smoothed)[np.triu_indices(len(sample.weights), 1)]
        if not len(overlaps) or np.median(overlaps) >= MIN_MEDIAN_OVERLAP:
            break
    return fraction * total_variance


def compute_symmetrised_kl(first: Gaussians, second: Gaussians) -> FloatArray:
    """Return KL(p || q) + KL(q || p), of shape (n_first, n_second). The log determinants cancel."""

    def compute_expected_mahalanobis(p: Gaussians, q: Gaussians) -> FloatArray:
        """Return E_p[(x - m_q)' S_q^-1 (x - m_q)]."""
        precisions = np.linalg.inv(q.covariances)
        precision_means = np.einsum("qij,qj->qi", precisions, q.means)
        second_moments = p.covariances + p.means[:, :, None] * p.means[:, None, :]
        quadratic = second_moments.reshape(len(second_moments), -1) @ precisions.reshape(len(precisions), -1).T
        return quadratic - 2 * p.means @ precision_means.T + (precision_means * q.means).sum(axis=1)

    return np.maximum(
        (compute_expected_mahalanobis(first, second) + compute_expected_mahalanobis(second, first).T) / 2
        - first.means.shape[1],
        0,
    )


def compute_multinomial_kernel(first: FloatArray, second: FloatArray, power: float) -> FloatArray:
    """Return (sum_w sqrt(p_w q_w)) ** power between the rows p of `first` and q of `second`."""
    return np.minimum(np.sqrt(first) @ np.sqrt(second).T, 1) ** power
