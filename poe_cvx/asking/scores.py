"""Acquisition scores of questions. A question's distance difference is z = d(anchor, b) - d(anchor, a)."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils.extmath import randomized_svd

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.kernels.fitted import FittedKernel
from poe_cvx.model import Model
from poe_cvx.program.comparisons import Comparisons, compute_squared_distances

MAX_POSTERIOR_AXES = 12  # principal axes of an item's posterior covariance
Z_SCORE_WEIGHT = 0.4  # of abs(z) / std(z); it penalises questions with a predictable answer
DISTANCE_WEIGHT = 0.3  # penalises options far from the anchor, between which judges choose less reliably
PRIOR_PRECISION_FACTOR = 0.3  # multiplies gamma / beta
NEAR_DUPLICATE_QUANTILE = 0.15  # before any answer, options (a, b) closer than this quantile are penalised
QUESTION_CHUNK_SIZE = 1024
DIVISION_EPSILON = 1e-12


def compute_acquisition_scores(model: Model, questions: IntArray) -> FloatArray:
    """Return log v - Z_SCORE_WEIGHT |z| / sqrt(v) - DISTANCE_WEIGHT log(d(anchor, a) + d(anchor, b)); v = var(z)."""
    coordinates, offsets = model.embedding.coordinates, model.embedding.offsets
    if not coordinates.any():
        return np.zeros(len(questions))
    points = _project_onto_principal_axes(coordinates)
    variances = _compute_difference_variances(points, _compute_posterior_covariances(model, points), questions)
    anchors, *options = questions.T
    distances_a, distances_b = (
        compute_squared_distances(coordinates, anchors, option) + offsets[anchors] + offsets[option]
        for option in options
    )
    return (
        np.log(variances)
        - Z_SCORE_WEIGHT * np.abs(distances_b - distances_a) / np.sqrt(variances)
        - DISTANCE_WEIGHT * np.log(distances_a + distances_b + DIVISION_EPSILON)
    )


def compute_cold_start_scores(kernels: Sequence[FittedKernel], questions: IntArray) -> FloatArray:
    """Score without answers: a constant, except lower where a and b have nearly identical features."""
    feature_matrices = [kernel.training_unit_vectors for kernel in kernels if kernel.has_features]
    option_distances = sum(
        (compute_squared_distances(features, *questions.T[1:]) for features in feature_matrices),
        np.zeros(len(questions)),
    )
    return np.minimum(option_distances, np.quantile(option_distances, NEAR_DUPLICATE_QUANTILE))


def _project_onto_principal_axes(coordinates: FloatArray) -> FloatArray:
    centered = coordinates - coordinates.mean(axis=0)
    if centered.shape[1] <= MAX_POSTERIOR_AXES:
        return centered
    return centered @ randomized_svd(centered, MAX_POSTERIOR_AXES, random_state=0)[2].T


def _compute_posterior_covariances(model: Model, points: FloatArray) -> FloatArray:
    """Return a block-diagonal Laplace approximation of the items' positions, of shape (n_items, n_axes, n_axes)."""
    problem = model.problem
    squared_norms = sum(kernel.compute_variances() for kernel in problem.kernels)
    prior_precisions = np.multiply.outer(
        PRIOR_PRECISION_FACTOR * problem.gamma / (squared_norms + DIVISION_EPSILON), np.eye(points.shape[1])
    )
    return np.linalg.inv(_compute_fisher_information(points, model.answers, problem.beta) + prior_precisions)


def _compute_fisher_information(points: FloatArray, answers: Comparisons, beta: float) -> FloatArray:
    """Return the Fisher information of each item's position, of shape (n_items, n_axes, n_axes)."""
    curvatures = beta * answers.weights * (1 - np.tanh(answers.compute_distance_differences(points) / 2) ** 2) / 4
    information = np.zeros((len(points), points.shape[1], points.shape[1]))
    for start in range(0, len(answers), QUESTION_CHUNK_SIZE):
        chunk = slice(start, start + QUESTION_CHUNK_SIZE)
        items = answers.pairs[chunk]
        a, b, c, d = points[items.T]
        gradients = 2 * np.stack([b - a, a - b, c - d, d - c], axis=1)
        # An anchor occurs in both pairs, so its gradient is the sum of two terms.
        total_gradients = (items[:, :, None] == items[:, None, :]) @ gradients
        outer_products = np.einsum("qki,qkj->qkij", curvatures[chunk, None, None] * gradients, total_gradients)
        np.add.at(information, items, outer_products)
    return information


def _compute_difference_variances(points: FloatArray, covariances: FloatArray, questions: IntArray) -> FloatArray:
    """Return var(z) per question, by the delta method with independent items."""
    variances = np.full(len(questions), DIVISION_EPSILON)
    for start in range(0, len(questions), QUESTION_CHUNK_SIZE):
        chunk = slice(start, start + QUESTION_CHUNK_SIZE)
        anchor, a, b = points[questions[chunk].T]
        for items, half_gradients in zip(questions[chunk].T, (a - b, anchor - a, b - anchor), strict=True):
            products = np.einsum("qij,qj->qi", covariances[items], half_gradients)
            variances[chunk] += 4 * np.einsum("qi,qi->q", products, half_gradients)
    return variances
