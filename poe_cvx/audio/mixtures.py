"""Gaussian mixtures with diagonal covariances, fitted to frames or to other mixtures' components.

A log density is linear in (x, x^2, 1), so each step of EM is one matrix product with those moments. The same loop is
mixture-hierarchies EM (Vasconcelos 2001) when x^2 also includes the variance of a child component.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.files.validation import MIN_POSITIVE_VALUE, validate_float_array

RELATIVE_VARIANCE_FLOOR = 1e-3  # as a fraction of the variance of all the data
ABSOLUTE_VARIANCE_FLOOR = 1e-6  # for a constant coordinate
EM_TOLERANCE = 1e-3  # gain in mean log-likelihood at which EM stops
MAX_EM_EPOCHS = 100
KMEANS_ITERATIONS = 5
DENSITIES_PER_BATCH = 8192
MAX_EM_BATCHES = 32
MIN_EXPONENT = -60.0  # a smaller term vanishes in a sum that contains 1, and subnormal numbers are slow


class Mixture(NamedTuple):
    """A mixture, or a stack of mixtures along the leading axes.

    `weights` has shape (..., n_components); `means` and `variances` have shape (..., n_components, n_dimensions).
    """

    weights: FloatArray
    means: FloatArray
    variances: FloatArray

    @classmethod
    def stack(cls, mixtures: Sequence["Mixture"]) -> "Mixture":
        return cls(*(np.stack(arrays) for arrays in zip(*mixtures, strict=True)))

    def take(self, indices: Any) -> "Mixture":
        return Mixture(self.weights[indices], self.means[indices], self.variances[indices])

    def add_variance(self, variance: FloatArray) -> "Mixture":
        """Return the mixture convolved with Gaussian noise that has this `variance` in each dimension."""
        return self._replace(variances=self.variances + variance)

    @classmethod
    def from_dict(cls, state: dict[str, Any], *shape: int | None) -> "Mixture":
        """Rebuild a mixture from `_asdict()`, checking that the means have `shape`."""
        means = validate_float_array(state["means"], *shape)
        weights = validate_float_array(state["weights"], *means.shape[:-1], minimum=np.finfo(float).tiny.item())
        return cls(weights, means, validate_float_array(state["variances"], *means.shape, minimum=MIN_POSITIVE_VALUE))


def compute_moments(points: FloatArray, variances: FloatArray | float = 0.0) -> FloatArray:
    """Return E[(x, x^2, 1)] for a Gaussian centred on each point, of shape (n_points, 2 * n_dimensions + 1)."""
    dimension_count = points.shape[1]
    result = np.empty((len(points), 2 * dimension_count + 1), points.dtype)
    result[:, :dimension_count], result[:, -1] = points, 1
    result[:, dimension_count:-1] = np.square(points) + np.asarray(variances, points.dtype)
    return result


def compute_log_density_coefficients(means: FloatArray, variances: FloatArray) -> FloatArray:
    """Return one row per Gaussian, whose product with `compute_moments` is its log density."""
    linear = means / variances
    constant = -0.5 * (means * linear + np.log(2 * np.pi * variances)).sum(axis=-1, keepdims=True)
    return np.concatenate([linear, -0.5 / variances, constant], axis=-1)


def exponentiate_shifted_logs(log_values: FloatArray, axis: int) -> FloatArray:
    """Overwrite `log_values` with exp(log_values - maximum), and return that maximum along `axis`."""
    maximum = log_values.max(axis=axis, keepdims=True)
    log_values -= maximum
    np.exp(np.maximum(log_values, MIN_EXPONENT, out=log_values), out=log_values)
    return maximum


def fit_mixture(frames: FloatArray, component_count: int, seed: int) -> Mixture:
    """Fit a mixture by EM to `frames`, of shape (n_frames, n_dimensions)."""
    return _run_em(frames, 0.0, np.ones(len(frames)), None, component_count, seed)


def fit_hierarchy(children: Mixture, child_weights: FloatArray, component_count: int, seed: int) -> Mixture:
    """Fit a mixture by mixture-hierarchies EM to the stack `children`, weighted by `child_weights`.

    A child represents n_components virtual frames, divided among its components in proportion to their weights.
    """
    dimension_count = children.means.shape[-1]
    means, variances = children.means.reshape(-1, dimension_count), children.variances.reshape(-1, dimension_count)
    point_weights = (child_weights[:, None] * children.weights).ravel()
    return _run_em(
        means, variances, point_weights, children.weights.ravel() * children.weights.shape[1], component_count, seed
    )


def _run_em(
    points: FloatArray,
    point_variances: FloatArray | float,
    point_weights: FloatArray,
    virtual_counts: FloatArray | None,
    component_count: int,
    seed: int,
) -> Mixture:
    """Run weighted EM. Point i stands for `virtual_counts[i]` draws (None: 1) of variance `point_variances[i]`."""
    point_weights = point_weights / point_weights.sum()
    # Centring and scaling in double precision, with the floor on variances, makes single precision safe for the
    # large products whatever the offset and the scale of the points.
    standardised = points.astype(np.float64)
    centre = point_weights @ standardised
    standardised -= centre
    total_variance = point_weights @ (np.square(standardised) + point_variances)
    scale = np.sqrt(np.maximum(total_variance, ABSOLUTE_VARIANCE_FLOOR / RELATIVE_VARIANCE_FLOOR))
    standardised /= scale
    point_moments = compute_moments(standardised.astype(np.float32), point_variances / np.square(scale))
    point_weights = point_weights.astype(np.float32)
    memberships = _run_kmeans(
        point_moments[:, : len(scale)] * scale.astype(np.float32),
        point_weights,
        component_count,
        np.random.default_rng(seed),
    )

    # Incremental EM (Neal and Hinton 1998): updating the mixture after each interleaved batch halves the number of
    # epochs, and both products of a batch run while it is in the CPU cache.
    batch_count = min(1 + len(point_moments) * component_count // DENSITIES_PER_BATCH, MAX_EM_BATCHES)
    batch_slices = [slice(start, None, batch_count) for start in range(batch_count)]
    batches = [
        (np.ascontiguousarray(point_moments[batch_slice].T), point_weights[batch_slice].copy(), batch_slice)
        for batch_slice in batch_slices
    ]
    moment_sums = np.array(
        [
            memberships[:, batch_slice] * batch_weights @ batch_moments.T
            for batch_moments, batch_weights, batch_slice in batches
        ],
        dtype=np.float64,
    )
    previous_log_likelihood = -np.inf
    for _ in range(MAX_EM_EPOCHS):
        log_likelihood = 0.0
        for batch_index, (batch_moments, batch_weights, batch_slice) in enumerate(batches):
            weights, means, variances = _run_m_step(moment_sums.sum(axis=0))
            responsibilities = compute_log_density_coefficients(means, variances).astype(np.float32) @ batch_moments
            if virtual_counts is not None:
                responsibilities *= virtual_counts[batch_slice]
            responsibilities += np.log(weights).astype(np.float32)[:, None]
            max_log_density = exponentiate_shifted_logs(responsibilities, axis=0)
            normaliser = responsibilities.sum(axis=0)
            responsibilities *= batch_weights / normaliser
            moment_sums[batch_index] = responsibilities @ batch_moments.T
            log_densities = max_log_density[0] + np.log(normaliser)
            log_likelihood += float(
                batch_weights
                @ (log_densities if virtual_counts is None else log_densities / virtual_counts[batch_slice])
            )
        if abs(log_likelihood - previous_log_likelihood) < EM_TOLERANCE:
            break
        previous_log_likelihood = log_likelihood
    weights, means, variances = _run_m_step(moment_sums.sum(axis=0))
    return Mixture(weights / weights.sum(), means * scale + centre, variances * np.square(scale))


def _run_m_step(moment_sums: FloatArray) -> Mixture:
    """Return the mixture that the M-step gives, from each component's weighted sum of standardised moments."""
    weights = moment_sums[:, -1]
    dimension_count = moment_sums.shape[1] // 2
    expected_moments = moment_sums / weights[:, None]
    means = expected_moments[:, :dimension_count]
    return Mixture(
        weights, means, np.maximum(expected_moments[:, dimension_count:-1] - np.square(means), RELATIVE_VARIANCE_FLOOR)
    )


def _run_kmeans(
    points: FloatArray, point_weights: FloatArray, cluster_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return strictly positive memberships, of shape (cluster_count, n_points), by k-means++ and Lloyd iterations.

    scikit-learn's KMeans takes four times as long. Saved models also depend on this initialisation to reproduce their
    embeddings.
    """
    squared_norms = np.einsum("ij,ij->i", points, points)
    centres = np.empty((cluster_count, points.shape[1]), points.dtype)
    min_squared_distances = np.full_like(squared_norms, np.inf)
    sampling_weights = point_weights
    for cluster in range(cluster_count):
        cumulative_weights = np.cumsum(sampling_weights, dtype=np.float64)
        centre = centres[cluster] = points[np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1])]
        min_squared_distances = np.minimum(
            min_squared_distances, squared_norms - 2 * (points @ centre) + centre @ centre
        )
        sampling_weights = point_weights * np.maximum(min_squared_distances, ABSOLUTE_VARIANCE_FLOOR)
    for _ in range(KMEANS_ITERATIONS):
        assignments = (points @ centres.T - 0.5 * np.square(centres).sum(axis=1)).argmax(axis=1)
        memberships = (assignments == np.arange(cluster_count)[:, None]) + np.float32(np.exp(MIN_EXPONENT))
        weighted_memberships = memberships * point_weights
        centres = weighted_memberships @ points / weighted_memberships.sum(axis=1, keepdims=True)
    return memberships
