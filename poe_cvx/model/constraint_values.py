"""A model's slack and multiplier for each comparison: its program's rows, or the rows that it was learned from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from poe_cvx.certificate import Multipliers, repair_multipliers
from poe_cvx.common.arrays import FloatArray
from poe_cvx.model.model import Model
from poe_cvx.program.comparisons import Comparisons, find_matching_rows


class ConstraintValues(NamedTuple):
    """Arrays with one value for each comparison."""

    slacks: FloatArray  # xi_c, or the loss if that is not the hinge
    multipliers: FloatArray  # the feasible alpha_c
    states: NDArray[np.str_]  # "satisfied", "active" (at the hinge's kink) or "violated"


def compute_feasible_multipliers(model: Model) -> Multipliers:
    """Return the repaired multipliers that give the stored bound, with the uniform shift added to every mu_ij."""
    multipliers, uniform_mu_shift, _ = repair_multipliers(model.problem, model.solution.multipliers)
    if not uniform_mu_shift:
        return multipliers
    mu = np.full((model.problem.n,) * 2, uniform_mu_shift)
    np.add.at(mu, (multipliers.pairs.min(axis=1), multipliers.pairs.max(axis=1)), multipliers.mu)
    upper_indices = np.triu_indices(model.problem.n, 1)
    return Multipliers(multipliers.alpha, np.column_stack(upper_indices), mu[upper_indices])


def compute_constraint_values(model: Model, alpha: FloatArray) -> ConstraintValues:
    """Return the values of the program's rows, given their feasible multipliers `alpha`."""
    problem, factors = model.problem, model.solution.factors
    differences = problem.compute_distance_differences(problem.place(factors), problem.compute_prior_weights(factors))
    violations = problem.comparisons.margins - differences
    if problem.loss.is_smooth:
        states = np.where(violations > 0, "violated", "satisfied")
    else:
        # At an optimum, this sum is in (0, 1) exactly at the kink. Unlike either term, it needs no tolerance.
        sums = alpha / problem.slack_costs + violations / problem.distance_scale
        states = np.select([sums <= 0, sums < 1], ["satisfied", "active"], "violated")
    return ConstraintValues(problem.loss.compute_losses(violations), alpha, states)


def compute_row_values(model: Model, rows: Comparisons, alpha: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the slacks and the multipliers of the `rows` that the model was learned from.

    Rows that were merged into one constraint share its multiplier by weight. A dropped row has the multiplier 0.
    """
    indices = find_matching_rows(rows, model.answers)
    is_matched = indices >= 0
    differences = rows.compute_distance_differences(model.embedding.coordinates, model.embedding.offsets)
    margins = rows.margins * model.problem.comparisons.margins.any()  # the logistic loss sets unit margins to 0
    slacks, multipliers = model.problem.loss.compute_losses(margins - differences), np.zeros(len(rows))
    indices, weights = indices[is_matched], rows.weights[is_matched]
    slacks[is_matched] = compute_constraint_values(model, alpha).slacks[indices]  # a catalogue's embedding is truncated
    multipliers[is_matched] = alpha[indices] * (weights / np.bincount(indices, weights)[indices])
    return slacks, np.minimum(multipliers, model.problem.beta * rows.weights)  # the shares may round up
