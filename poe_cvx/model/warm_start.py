"""Reuse a model for a problem with more answers or items: as a warm start, and as a reference for the axes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poe_cvx.certificate import Multipliers
from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.fitting import PreparedProblem
from poe_cvx.model.model import Model
from poe_cvx.program.comparisons import compute_edge_keys
from poe_cvx.program.problem import Problem, make_prior_factors
from poe_cvx.solvers import Solution


def make_warm_start(previous: Model, prepared: PreparedProblem) -> Solution:
    """Return the `previous` solution in the shapes of the `prepared` problem. Its certificate does not apply."""
    ensemble, problem = prepared.ensemble, prepared.problem
    new_indices = _map_indices(previous.prepared.items.ids, prepared.items.ids)
    is_retained = new_indices >= 0
    previous_factors = dict(zip(previous.ensemble.parts, previous.solution.factors, strict=False))
    if not is_retained.any() or not previous_factors.keys() & ensemble.parts.keys():
        raise InputError("the model to start from shares no item or no kernel with this study; leave it out")
    kernel_factors = []
    for name, parts in ensemble.parts.items():
        factor = np.zeros((len(previous_factors.get(name, ())), problem.n))
        if name in previous_factors:
            previous_scale = previous.ensemble.parts[name][0].scale
            factor[:, new_indices[is_retained]] = previous_factors[name][:, is_retained] * previous_scale
            factor /= parts[0].scale
        kernel_factors.append(factor)
    weights = np.array([previous.map.prior_weights.get(name, 0.0) for name in ensemble.prior_names])
    factors = (*kernel_factors, *make_prior_factors(weights))
    multipliers = _transfer_multipliers(previous, new_indices, problem, factors)
    return replace(previous.solution, factors=factors, multipliers=multipliers)


def _transfer_multipliers(
    previous: Model, new_indices: IntArray, problem: Problem, factors: tuple[FloatArray, ...]
) -> Multipliers:
    """A retained row keeps alpha / (beta w). A new row starts at its upper bound if `factors` violate it, or at 0."""
    alpha, bounded_pairs, mu = previous.solution.multipliers
    previous_pairs, comparisons = new_indices[previous.problem.comparisons.pairs], problem.comparisons
    is_retained = (previous_pairs.min(axis=1) >= 0) & (previous.problem.slack_costs > 0)
    keys = np.unique(
        compute_edge_keys(np.vstack([previous_pairs[is_retained], comparisons.pairs]))[0], return_inverse=True
    )[1]
    previous_keys, row_keys = np.split(keys, [is_retained.sum()])
    fractions_by_key = np.full(len(keys), np.nan)
    fractions_by_key[previous_keys] = alpha[is_retained] / previous.problem.slack_costs[is_retained]
    fractions = fractions_by_key[row_keys]
    is_violated = (
        problem.compute_distance_differences(problem.place(factors), problem.compute_prior_weights(factors))
        < comparisons.margins
    )
    pair_mask = (new_indices[bounded_pairs].min(axis=1) >= 0) & (problem.delta is not None)
    alpha = problem.slack_costs * np.where(np.isnan(fractions), is_violated, fractions)
    return Multipliers(alpha, new_indices[bounded_pairs[pair_mask]], mu[pair_mask])


def compute_aligning_rotations(embedding: Embedding, previous: Embedding) -> dict[str, FloatArray]:
    """For each kernel, return the orthogonal Procrustes rotation from `embedding` to the `previous` coordinates."""
    new_indices = _map_indices(previous.items.ids, embedding.items.ids)
    points, targets = embedding.coordinates[new_indices[new_indices >= 0]], previous.coordinates[new_indices >= 0]
    rotations = {}
    for name in embedding.has_source:
        block = points[:, [kernel == name for kernel, _ in embedding.axes]]
        cross_covariance = np.zeros((block.shape[1],) * 2)
        axis_of_column = {
            column: axis - 1
            for column, (kernel, axis) in enumerate(previous.axes)
            if kernel == name and axis <= block.shape[1]
        }
        centered = block - block.mean(axis=0)
        cross_covariance[:, list(axis_of_column.values())] = centered.T @ targets[:, list(axis_of_column)]
        left, _, right = np.linalg.svd(cross_covariance)
        rotations[name] = left @ right
    return rotations


def _map_indices(previous_ids: Sequence[str], ids: Sequence[str]) -> IntArray:
    """Return the index in `ids` of each of the `previous_ids`, or -1 if it is absent."""
    index_of = {item_id: index for index, item_id in enumerate(ids)}
    return np.array([index_of.get(item_id, -1) for item_id in previous_ids], dtype=np.int64)
