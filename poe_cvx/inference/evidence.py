"""Likelihood tools for inference about judges: weights for correlated comparisons, and logistic regression."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.data.survey import Survey
from poe_cvx.model.embedding import Embedding
from poe_cvx.program.comparisons import compute_squared_distances, index_pairs

LINK_EXPONENTS = (1.0, 0.5, 0.25, 0.05)  # of the squared distance: 0.5 is additive noise, and near 0 is Weber's law
LINK_OFFSET = 0.02  # added to the relative squared distance, since a model's smallest distances are imprecise


@dataclass(frozen=True)
class DistanceLink:
    """The log odds `slope` (f(farther) - f(closer)), for a Box-Cox transform f of the squared distance over `unit`."""

    exponent: float
    unit: float
    slope: float = 1.0

    def compute_logits(self, distances: FloatArray) -> FloatArray:
        """Return the log odds of each comparison. `distances` has shape (2, n_comparisons), closer first."""
        closer, farther = (distances / self.unit + LINK_OFFSET) ** self.exponent
        return self.slope * (farther - closer) / self.exponent

    def compute_log_loss(self, distances: FloatArray, weights: FloatArray) -> float:
        return float(weights @ np.logaddexp(0, -self.compute_logits(distances)))

    def compute_derivatives(self, distances: FloatArray) -> FloatArray:
        """Return the derivative of `slope` f at each of the `distances`."""
        return self.slope / self.unit * (distances / self.unit + LINK_OFFSET) ** (self.exponent - 1)


def fit_distance_link(distances: FloatArray, weights: FloatArray) -> DistanceLink:
    """Return the link of maximum likelihood over `LINK_EXPONENTS`, with a nonnegative slope."""
    links = []
    for exponent in LINK_EXPONENTS:
        link = DistanceLink(exponent, float(distances.mean()) or 1.0)
        logits = link.compute_logits(distances)
        scale = np.abs(logits).mean() or 1.0
        slope = fit_logistic_regression(logits[:, None] / scale, weights, np.ones(1))[0] / scale
        links.append(replace(link, slope=abs(slope)))
    return min(links, key=lambda link: link.compute_log_loss(distances, weights))


def compute_pair_distances(survey: Survey, embedding: Embedding) -> FloatArray:
    """Return the squared distances of the closer and the farther pairs, of shape (2, n_comparisons)."""
    first, second = survey.comparisons.pairs[:, 0::2].T.ravel(), survey.comparisons.pairs[:, 1::2].T.ravel()
    distances = compute_squared_distances(embedding.coordinates, first, second)
    return (distances + embedding.offsets[first] + embedding.offsets[second]).reshape(2, -1)


def get_trial_indices(survey: Survey) -> IntArray:
    """Return, per comparison, the index of the trial (one choice by one judge) that produced it.

    A trial is a query. If no query has several rows, it is a judge with a closer pair, which covers files in which
    one item was picked from several but no query column records it.
    """
    query_indices = np.unique(survey.queries, return_inverse=True)[1]
    if query_indices.max() + 1 < len(survey):
        return query_indices
    judge_pair_keys = survey.judges * 2 * len(survey) + index_pairs(survey.comparisons.pairs)[0]
    return np.unique(np.where(survey.judges >= 0, judge_pair_keys, -1 - query_indices), return_inverse=True)[1]


def compute_effective_weights(survey: Survey) -> FloatArray:
    """Return a likelihood weight per comparison. The m comparisons of a trial are correlated, and total sqrt(m)."""
    trial_indices = get_trial_indices(survey)
    return np.bincount(trial_indices)[trial_indices] ** -0.5


def fit_logistic_regression(
    design: FloatArray, weights: FloatArray, precision: FloatArray, offset: FloatArray | float = 0.0
) -> FloatArray:
    """Return the MAP coefficients c for all-positive outcomes with logits `offset + design @ c`.

    `design` has shape (n_comparisons, n_coefficients). The prior is c ~ N(0, diag(1 / precision)).
    """
    from scipy.optimize import minimize  # slow to import

    def compute_loss_and_gradient(coefficients: FloatArray) -> tuple[float, FloatArray]:
        logits, prior_gradient = offset + design @ coefficients, precision * coefficients
        loss = weights @ np.logaddexp(0, -logits) + prior_gradient @ coefficients / 2
        return float(loss), prior_gradient - (weights * expit(-logits)) @ design

    def compute_hessian(coefficients: FloatArray) -> FloatArray:
        probabilities = expit(offset + design @ coefficients)
        return (design.T * (weights * probabilities * (1 - probabilities))) @ design + np.diag(precision)

    initial_coefficients = np.zeros(design.shape[1])
    return minimize(
        compute_loss_and_gradient, initial_coefficients, jac=True, hess=compute_hessian, method="trust-exact"
    ).x
