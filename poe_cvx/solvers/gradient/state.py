"""The iterate of the augmented Lagrangian method, and its two updates: the outer iteration and the rank update."""

from typing import cast

import numpy as np

from poe_cvx.certificate import Multipliers
from poe_cvx.common.arrays import FloatArray
from poe_cvx.program.problem import Problem, make_prior_factors
from poe_cvx.solvers.gradient.constraints import ConstraintTerms
from poe_cvx.solvers.gradient.factors import DenseFactor, DiagonalFactor, LowRankFactor
from poe_cvx.solvers.gradient.inner_loop import InnerLoop
from poe_cvx.solvers.gradient.lbfgs import LbfgsHistory
from poe_cvx.solvers.gradient.penalty_control import PenaltyController
from poe_cvx.solvers.gradient.preconditioners import GaussNewtonPreconditioner, Preconditioner, WoodburyPreconditioner
from poe_cvx.solvers.gradient.priors import PriorWeights
from poe_cvx.solvers.solution import Incumbent, Solution

MAX_INNER_ITERATIONS = 11
WARMUP_CHECKPOINTS = 3  # these come after a single outer iteration each, while the rank grows
UNDAMPED_RANK_UPDATES = 5
MIN_SUM_OF_SQUARES = 1e-2  # in units of the mean margin

# A more expensive preconditioner is built only once the inner iterations have cost several times as much.
BASIS_UPDATE_WORK_RATIO = 5.0  # iterations since the last update * n * variables, over the sum of kernel ranks cubed
EXACT_ROW_WORK_RATIO = 0.4  # exact rows squared, over iterations * variables * remaining digits
ITERATION_OVERHEAD_VARIABLES = 5000  # the fixed cost of an iteration, as a number of variables
MAX_EXACT_ROWS = 2500


class SolverState:
    """The factors, multipliers, penalties, preconditioner and L-BFGS history. `dtype` is that of the inner loop."""

    def __init__(self, problem: Problem, start: Solution | None, dtype: type) -> None:
        initial_factors = start.factors if start else problem.make_zero_factors()
        factor_class = DiagonalFactor if problem.diagonal else DenseFactor
        self.factors: list[LowRankFactor] = [
            factor_class(problem, kernel_basis, kernel, N)
            for kernel_basis, kernel, N in zip(problem.bases, problem.kernels, initial_factors, strict=False)
        ]
        self._priors = PriorWeights(problem, problem.compute_prior_weights(initial_factors))
        self._variable_blocks: list[LowRankFactor | PriorWeights] = [*self.factors, self._priors]
        self._problem, self.dtype, self.is_warm_started = problem, dtype, start is not None
        self._rank_update_count = self._iteration_count = self._last_basis_update_iteration = 0
        self._exact_row_budget = 0.0
        # The error estimates of the first outer iterations are unreliable, so the controller skips them.
        self._remaining_warmup_iterations = 0 if start else WARMUP_CHECKPOINTS - 1
        self.constraints = constraints = ConstraintTerms(problem, start.multipliers if start else None)
        self.controller = PenaltyController(problem, constraints)
        self._evaluate_constraints()
        if not start and not constraints.is_binding_expected:  # then only a nonzero alpha can make S indefinite
            constraints.update_multipliers(
                constraints.compute_unprojected_multipliers(), self.controller.drift_thresholds
            )
            constraints.activate_all_constraints()
        self.update_ranks()

    def _evaluate_constraints(self) -> None:
        X = np.hstack([factor.compute_coordinates() for factor in self.factors])
        self._sum_of_squares = float(np.square(X).sum())
        self.constraints.evaluate_at(X, self._priors.weights)

    def compute_factors(self) -> tuple[FloatArray, ...]:
        """Return each N^p and then the priors' factors, as in `Solution.factors`."""
        return (*(factor.compute_n_factor() for factor in self.factors), *make_prior_factors(self._priors.weights))

    def compute_lp_variables(self) -> FloatArray:
        """Return the x of `linear.py` for a diagonal W: each diag(G^p), then the prior weights."""
        factors = cast(list[DiagonalFactor], self.factors)
        return np.concatenate([*(factor.compute_gram_diagonal() for factor in factors), self._priors.weights])

    def update_ranks(self, remaining_digits: float = 0.0) -> None:
        """Update each factor's rank, rebuild the preconditioner and restart L-BFGS.

        `remaining_digits` is about log10(gap / tol). It sets the work that the preconditioner may take.
        """
        # The lower limit keeps new columns from vanishing when X has collapsed under zero multipliers.
        sum_of_squares = max(
            self._sum_of_squares or self.constraints.initial_sum_of_squares,
            MIN_SUM_OF_SQUARES * self._problem.distance_scale,
        )
        self._rank_update_count += 1
        # Damping keeps later rank updates from repeatedly undoing the progress between them.
        damping = min(1.0, UNDAMPED_RANK_UPDATES / self._rank_update_count) ** 3
        self.constraints.y_ref = self.constraints.y
        self._priors.escape_zero_weights(self.constraints)
        for factor in self.factors:
            factor.update_rank(self.constraints, damping * sum_of_squares, self.dtype)
        self._evaluate_constraints()
        self._preconditioner = self._build_preconditioner(remaining_digits)
        self._history = LbfgsHistory(sum(block.F.size for block in self._variable_blocks), self.dtype)

    def _build_preconditioner(self, remaining_digits: float) -> Preconditioner:
        if self._problem.diagonal:
            diagonal_factors = cast(list[DiagonalFactor], self.factors)
            return GaussNewtonPreconditioner(diagonal_factors, self._priors, self.constraints, self.dtype)
        factors = cast(list[DenseFactor], self.factors)
        n_variables = sum(factor.F.size for factor in factors)
        curvatures = self.constraints.compute_constraint_curvatures()
        exact_indices = np.flatnonzero(curvatures[: len(self._problem.comparisons)])
        iteration_cost = n_variables + ITERATION_OVERHEAD_VARIABLES
        row_budget = np.sqrt(EXACT_ROW_WORK_RATIO * min(remaining_digits, 4) * self._iteration_count * iteration_cost)
        self._exact_row_budget = max(self._exact_row_budget, row_budget)
        if len(exact_indices) > min(self._exact_row_budget, MAX_EXACT_ROWS):
            exact_indices = exact_indices[:0]
        work = (self._iteration_count - self._last_basis_update_iteration) * self._problem.n * n_variables
        min_work = BASIS_UPDATE_WORK_RATIO * sum(len(factor.F) ** 3 for factor in factors)
        first_basis_update = 1 if self.is_warm_started else WARMUP_CHECKPOINTS
        is_due = self._rank_update_count > first_basis_update and work > min_work
        if update_basis := is_due or self._rank_update_count == first_basis_update or len(exact_indices) > 0:
            self._last_basis_update_iteration = self._iteration_count
        return WoodburyPreconditioner(
            factors, self._priors, self.constraints, self.dtype, exact_indices, update_basis=update_basis
        )

    def run_outer_iteration(self, incumbent: Incumbent) -> tuple[Multipliers, float]:
        """Run steps 1 to 4 of `outer_loop`. Return the averaged multipliers and the estimated relative gap."""
        inner_loop = self._run_inner_loop(incumbent)
        if inner_loop.has_diverged:
            self._history.clear()
            self.constraints.activate_all_constraints()
            inner_loop = self._run_inner_loop(incumbent)
        y_mean, unprojected, kernel_infeasibility = inner_loop.commit_steps()
        multipliers = self.constraints.working_set.to_multipliers(y_mean)
        prior_infeasibilities = self._priors.compute_dual_infeasibilities(self.constraints, y_mean)
        infeasibilities = np.r_[kernel_infeasibility, prior_infeasibilities]
        self.constraints.update_multipliers(unprojected, self.controller.drift_thresholds)
        self._priors.escape_zero_weights(self.constraints)
        self._evaluate_constraints()
        if self._remaining_warmup_iterations:
            self._remaining_warmup_iterations -= 1
            return multipliers, np.inf
        magnitude = incumbent.certificate.gap_denominator
        absolute_gap = self.controller.update_parameters(
            infeasibilities, self._compute_cost_terms(), self._sum_of_squares, incumbent.tol * magnitude
        )
        for factor in self.factors:
            factor.set_cost_scale(1 - float(self.controller.cost_perturbations[0]))
        self._priors.cost_scales = 1 - self.controller.cost_perturbations[1:]
        return multipliers, absolute_gap / magnitude

    def _run_inner_loop(self, incumbent: Incumbent) -> InnerLoop:
        inner_loop = InnerLoop(
            self.factors, self._priors, self.constraints, self._preconditioner, self._history, self.dtype
        )
        for _ in range(MAX_INNER_ITERATIONS):
            if incumbent.stop_reason:
                break
            incumbent.iterations += 1
            self._iteration_count += 1
            if not inner_loop.take_step() or inner_loop.has_diverged or inner_loop.has_converged:
                break
        return inner_loop

    def rescale_initial_iterate(self) -> None:
        """Scale W down if it was initialised at the scale of Delta but the diameter bound does not bind."""
        if self.constraints.is_binding_expected and not self.constraints.is_diameter_binding:
            linear_objective = self.constraints.cost_shift * self._sum_of_squares - self._compute_cost_terms().sum()
            scale = self.constraints.find_best_scale(linear_objective)
            for block in self._variable_blocks:
                block.F = block.F * np.sqrt(scale)
            self._evaluate_constraints()

    def _compute_cost_terms(self) -> FloatArray:
        """Return the shifted cost summed over the kernels, then each prior's cost. Shape (1 + n_priors,)."""
        kernel_cost = sum(factor.compute_shifted_cost() for factor in self.factors)
        return np.r_[kernel_cost, self._priors.costs * self._priors.weights]
