"""The prior weights in the augmented Lagrangian, parametrised as lambda_q = F_q^2 to keep them nonnegative."""

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.program.problem import Problem
from poe_cvx.solvers.gradient.constraints import ConstraintTerms

PENALTY_CURVATURE_FRACTION = 0.05  # of rho, added to phi'' so that the Newton step is finite where phi is linear
MIN_PRIOR_CURVATURE = 0.04  # as a fraction of the prior's cost


class PriorWeights:
    """The scalar Burer-Monteiro factors F of the priors. Every attribute has shape (n_priors,)."""

    def __init__(self, problem: Problem, weights: FloatArray) -> None:
        self.costs = problem.prior_costs  # gamma kappa_q
        self.cost_scales = np.ones(len(weights))  # the controller perturbs them to just below 1
        self.F = np.sqrt(weights)

    @property
    def weights(self) -> FloatArray:
        return self.F**2

    def compute_reduced_costs(self, constraints: ConstraintTerms, y: FloatArray) -> FloatArray:
        """Return s_q, the derivative of the Lagrangian with respect to lambda_q, at the multipliers `y`."""
        return self.cost_scales * self.costs + constraints.working_set.prior_coefficients @ y

    def compute_dual_infeasibilities(self, constraints: ConstraintTerms, y: FloatArray) -> FloatArray:
        """Return max(0, -s_q), relative to each prior's cost."""
        return (-self.compute_reduced_costs(constraints, y)).clip(0) / self.costs.clip(1e-300)

    def escape_zero_weights(self, constraints: ConstraintTerms) -> None:
        """Raise each lambda_q with s_q < 0 to at least its Newton step from zero, since F_q = 0 is a saddle point."""
        if ((reduced_costs := self.compute_reduced_costs(constraints, constraints.y)) < 0).any():
            curvatures = constraints.compute_constraint_curvatures() + PENALTY_CURVATURE_FRACTION * constraints.rho
            second_derivatives = np.square(constraints.working_set.prior_coefficients) @ curvatures
            weights = np.maximum(self.weights, -reduced_costs / second_derivatives.clip(1e-300))
            self.F = np.copysign(np.sqrt(weights), self.F)

    def compute_hessian_diagonal(self, constraints: ConstraintTerms, curvatures: FloatArray) -> FloatArray:
        """Return a positive approximation of the second derivative in each F_q, for the constraint `curvatures`."""
        gauss_newton = 4 * self.weights * (np.square(constraints.working_set.prior_coefficients) @ curvatures)
        reduced_costs = self.compute_reduced_costs(constraints, constraints.y)
        return gauss_newton + 2 * np.abs(reduced_costs) + MIN_PRIOR_CURVATURE * self.costs + 1e-30
