"""Estimates of the primal and dual parts of the gap, and the penalties and perturbations adapted from them.

An iterate is "saturated" if the diameter bound binds and the variance is a substantial fraction of its maximum.
"""

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.program.problem import Problem
from poe_cvx.solvers.gradient.constraints import ConstraintTerms

SATURATION_VARIANCE_FRACTION = 0.1
# Decay of the running maximum of the dual infeasibility, per outer iteration.
INFEASIBILITY_DECAY = 0.5
SMOOTH_LOSS_INFEASIBILITY_DECAY = 0.25
# The ratio of primal error to dual error that the penalties aim at.
TARGET_ERROR_RATIO = 0.5
SATURATED_TARGET_ERROR_RATIO = 1.0
MAX_BALANCING_INFEASIBILITY = 0.01  # above this, a saturated iterate's errors do not reflect the penalties

# Fractions of the tolerance spent on increasing the margins and, at least, on decreasing the costs.
MARGIN_TOLERANCE_FRACTION = 0.3
COST_TOLERANCE_FRACTION = 0.4
SATURATED_COST_TOLERANCE_FRACTION = 0.05
COST_PERTURBATION_FACTOR = 0.5  # times the running dual infeasibility
MAX_COST_PERTURBATION = 0.05

# The least multiplier step that counts as drift, as a fraction of the largest: (comparison, diameter constraint).
MULTIPLIER_DRIFT_THRESHOLDS = (0.25, 0.5)
SATURATED_DRIFT_THRESHOLDS = (0.125, 0.5)
MIN_BOOST_ERROR_FRACTION = 0.3  # of the tolerance; a group with a smaller primal error gets no boost


class PenaltyController:
    """Adapts the penalties, and perturbs the margins and the costs.

    Nearly optimal multipliers for slightly lower costs are feasible for the true costs, and so need no repair.
    Costs, infeasibilities and perturbations have shape (1 + n_priors,): all kernels together, then each prior.
    """

    def __init__(self, problem: Problem, constraints: ConstraintTerms) -> None:
        self._problem, self._constraints = problem, constraints
        self.cost_perturbations = np.zeros(1 + len(problem.priors))  # relative decreases
        self._running_infeasibilities = np.zeros_like(self.cost_perturbations)
        self.drift_thresholds = np.array(MULTIPLIER_DRIFT_THRESHOLDS)

    @property
    def is_far_from_dual_feasible(self) -> bool:
        """Whether the kernels' relative dual infeasibility exceeds 1."""
        return bool(self._running_infeasibilities[0] > 1)

    def update_parameters(
        self, infeasibilities: FloatArray, cost_terms: FloatArray, sum_of_squares: float, absolute_tol: float
    ) -> float:
        """Update the penalties and perturbations after an outer iteration, and return its estimated absolute gap.

        `infeasibilities` are relative, and measured at the perturbed costs. `cost_terms` are the terms of the
        objective that the perturbations scale, and `sum_of_squares` is |X|^2.
        """
        problem, constraints = self._problem, self._constraints
        primal_errors = constraints.estimate_primal_errors()
        is_saturated = (
            problem.variance_coefficient * sum_of_squares > SATURATION_VARIANCE_FRACTION * problem.max_variance
            and constraints.is_diameter_binding
        )
        unit_repair_cost = (
            problem.max_variance if problem.is_variance_dominant else constraints.y.sum() * problem.distance_scale
        )
        repair_cost = unit_repair_cost * (infeasibilities - self.cost_perturbations).max(initial=0)
        absolute_gap = primal_errors.sum() + self.cost_perturbations @ cost_terms + repair_cost

        decay = SMOOTH_LOSS_INFEASIBILITY_DECAY if problem.loss.is_smooth else INFEASIBILITY_DECAY
        self._running_infeasibilities = np.maximum(infeasibilities, decay * self._running_infeasibilities)
        dual_error = float(self._running_infeasibilities @ cost_terms)
        constraints.rescale_penalty_to_multipliers()
        if is_saturated and self._running_infeasibilities[0] > MAX_BALANCING_INFEASIBILITY:
            constraints.halve_comparison_penalty()
        else:
            target_ratio = SATURATED_TARGET_ERROR_RATIO if is_saturated else TARGET_ERROR_RATIO
            constraints.balance_penalties(primal_errors, target_ratio * dual_error)
        thresholds = SATURATED_DRIFT_THRESHOLDS if is_saturated else MULTIPLIER_DRIFT_THRESHOLDS
        self.drift_thresholds = np.where(primal_errors > MIN_BOOST_ERROR_FRACTION * absolute_tol, thresholds, 1)
        constraints.perturb_margins(MARGIN_TOLERANCE_FRACTION * absolute_tol)

        # Repairing the multipliers of a saturated iterate is cheap, so its costs get only the minimum perturbation.
        perturbations = (0 if is_saturated else COST_PERTURBATION_FACTOR) * self._running_infeasibilities
        total_cost = max(cost_terms.sum(), absolute_tol)
        if problem.diagonal:  # an LP's solution is discontinuous in its costs, so they must not track noisy estimates
            perturbations = np.minimum(perturbations, max(absolute_tol, primal_errors.sum()) / 2 / total_cost)
        # One minimum for all entries: if it grew as a prior's weight decreased, that weight would oscillate.
        tolerance_fraction = SATURATED_COST_TOLERANCE_FRACTION if is_saturated else COST_TOLERANCE_FRACTION
        min_perturbation = tolerance_fraction * absolute_tol / total_cost
        self.cost_perturbations = np.maximum(min_perturbation, perturbations).clip(max=MAX_COST_PERTURBATION)
        return float(absolute_gap)
