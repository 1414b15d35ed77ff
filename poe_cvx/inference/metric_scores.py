"""Each judge's score and information for a perturbation C of the metric, whatever the judge's noise.

Under the null hypothesis, the probability of an answer is some function of its two distances, which may differ by
judge. The gradient in C is therefore centred on its conditional mean given those distances, as in a single-index
model. The score then has mean zero for any such function; the logistic working model affects only the power.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.data.survey import Survey
from poe_cvx.inference.evidence import compute_effective_weights, compute_pair_distances, fit_distance_link
from poe_cvx.inference.refits import compute_procrustes_rotation, split_by_judge
from poe_cvx.model.fitting import Fit
from poe_cvx.model.holdout import refit_without_answers

MIN_METRIC_EIGENVALUE = 0.05
NEWTON_ITERATIONS = 8
CONDITIONAL_MEAN_DEGREE = 2


class PairGeometry(NamedTuple):
    """The closer and the farther pair of each comparison, in a model that was fitted without its judge."""

    distances: FloatArray  # squared, on all axes; shape (2, n_comparisons)
    vectors: FloatArray  # the difference vectors on the weighted axes; shape (2, n_comparisons, n_axes)


def cross_fit_geometry(fit: Fit, survey: Survey, points: FloatArray) -> PairGeometry:
    """Refit without each fold of judges, and align the result with the training items' `points` on the weighted axes.

    A model's own answers would not do: it fits the errors of noisy judges, who then seem to favour its minor axes.
    """
    distances, vectors = np.zeros((2, len(survey))), np.zeros((2, len(survey), points.shape[1]))
    for mask in split_by_judge(survey, seed=0):
        embedding = refit_without_answers(fit, survey.comparisons[mask])
        if embedding and embedding.axes:
            total_variance, pairs = embedding.variances.sum(), survey.comparisons.pairs[mask].T
            aligned = embedding.coordinates @ compute_procrustes_rotation(embedding.coordinates, points)
            distances[:, mask] = compute_pair_distances(survey[mask], embedding) / total_variance
            vectors[:, mask] = (aligned[pairs[0::2]] - aligned[pairs[1::2]]) / np.sqrt(total_variance)
    return PairGeometry(distances, vectors)


def compute_metric_scores(
    survey: Survey, judge_indices: IntArray, geometry: PairGeometry
) -> tuple[FloatArray, FloatArray]:
    """Return the scores, of shape (n_judges, n_entries), and the information matrices."""
    (distances, vectors), weights = geometry, compute_effective_weights(survey)
    rows, columns = np.triu_indices(vectors.shape[2])
    link = fit_distance_link(distances, weights)
    logits = link.compute_logits(distances)
    discriminations = _fit_discriminations(logits, weights, judge_indices)[judge_indices].clip(0)
    closer, farther = vectors[..., rows] * vectors[..., columns] * link.compute_derivatives(distances)[..., None]
    design = (farther - closer) * _compute_svec_factors(vectors.shape[2]) * discriminations[:, None]

    residuals = expit(-discriminations * logits)
    variances = weights * residuals * (1 - residuals)
    basis = _make_odd_basis(logits, distances) * discriminations[:, None]
    design -= basis @ np.linalg.lstsq((basis.T * variances) @ basis, (basis.T * variances) @ design)[0]

    scores, information = [], []
    for indices in np.split(np.argsort(judge_indices, kind="stable"), np.bincount(judge_indices).cumsum()[:-1]):
        z, v, X = logits[indices], variances[indices], design[indices]
        X = X - np.outer(z, (v * z) @ X / (v @ z**2 or 1.0))  # project out the judge's own discrimination
        scores.append((weights * residuals)[indices] @ X)
        information.append((X.T * v) @ X)
    # Remove the perturbation that all judges have in common.
    common_entries = np.linalg.solve(np.sum(information, axis=0) + np.eye(len(rows)), np.sum(scores, axis=0))
    return np.array(scores) - np.array(information) @ common_entries, np.array(information)


def compute_metric_sqrts(entries: FloatArray, n_axes: int) -> FloatArray:
    """Return (I + C)^(1/2) for each row of `entries`, which is the upper triangle of a C."""
    perturbations = np.zeros((len(entries), n_axes, n_axes))
    rows, columns = np.triu_indices(n_axes)
    perturbations[:, columns, rows] = entries / _compute_svec_factors(n_axes)
    eigenvalues, eigenvectors = np.linalg.eigh(np.eye(n_axes) + perturbations, UPLO="L")
    sqrt_eigenvalues = np.sqrt(eigenvalues.clip(MIN_METRIC_EIGENVALUE))
    return np.einsum("jak,jk,jbk->jab", eigenvectors, sqrt_eigenvalues, eigenvectors)


def _compute_svec_factors(n_axes: int) -> FloatArray:
    """Return the factors that give a symmetric matrix's upper triangle its rotation-invariant Frobenius norm."""
    rows, columns = np.triu_indices(n_axes)
    return np.where(rows == columns, 1.0, np.sqrt(2))


def _fit_discriminations(logits: FloatArray, weights: FloatArray, judge_indices: IntArray) -> FloatArray:
    """Return each judge's MAP multiplier of `logits`, under the prior N(1, 1). From 0, Newton's method is monotone."""
    discriminations = np.zeros(judge_indices.max() + 1)
    for _ in range(NEWTON_ITERATIONS):
        residuals = expit(-discriminations[judge_indices] * logits)
        gradients = np.bincount(judge_indices, weights * residuals * logits) + 1 - discriminations
        discriminations += gradients / (
            1 + np.bincount(judge_indices, weights * residuals * (1 - residuals) * logits**2)
        )
    return discriminations


def _make_odd_basis(logits: FloatArray, distances: FloatArray) -> FloatArray:
    """Return smooth functions of a comparison's two distances that change sign when the answer is reversed."""
    difficulty, size = (
        np.polynomial.legendre.legvander(2 * values / (values + (values.mean() or 1.0)) - 1, CONDITIONAL_MEAN_DEGREE)
        for values in (np.abs(logits), distances.sum(axis=0))
    )
    return np.einsum("c,ca,cb->cab", logits, difficulty, size).reshape(len(logits), -1)
