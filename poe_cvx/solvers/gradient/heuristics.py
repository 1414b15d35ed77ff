"""Heuristics for initialising the solver. They affect the iteration count, not the certified result."""

import numpy as np

from poe_cvx.common.arrays import BoolArray
from poe_cvx.program.problem import Problem

MIN_DOF_PER_COMPARISON = 0.1  # the degrees of freedom are the squared count of directions with negative cost


def is_diameter_likely_binding(problem: Problem) -> bool:
    """Predict whether the diameter bound, rather than the comparisons, limits the variance at the optimum."""
    if problem.diagonal or not problem.is_variance_dominant:
        return problem.is_variance_dominant
    gains = [-problem.compute_cost_diagonal(kernel_basis) for kernel_basis in problem.bases]
    if sum(np.count_nonzero(gain > 0) for gain in gains) ** 2 > MIN_DOF_PER_COMPARISON * len(problem.comparisons):
        return True  # enough degrees of freedom to satisfy most comparisons
    # Otherwise take G = max(-C, 0), and compare its objective gain with the cost of the comparisons that it violates.
    blocks = zip(problem.bases, gains, strict=True)
    X = np.hstack([kernel_basis.vectors[:, gain > 0] * np.sqrt(gain[gain > 0]) for kernel_basis, gain in blocks])
    violation_cost = problem.slack_costs @ (
        -problem.compute_distance_differences(X, np.zeros(len(problem.priors)))
    ).clip(0)
    return bool(violation_cost < 2 * sum(np.square(gain.clip(0)).sum() for gain in gains))


def find_always_tied_comparisons(problem: Problem) -> BoolArray:
    """Return a mask of the comparisons that tie under every W, as with duplicate items. One random W detects them."""
    rng = np.random.default_rng(0)
    X = np.hstack([block.vectors @ rng.normal(size=(len(block.eigenvalues), 2)) for block in problem.bases])
    distance_differences = problem.compute_distance_differences(X, rng.uniform(size=len(problem.priors)) / problem.n)
    return np.abs(distance_differences) <= 1e-12 * X.var(axis=0).sum()
