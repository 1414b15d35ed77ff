"""The constraint terms of the augmented Lagrangian: values v, multipliers y and penalties rho."""

import numpy as np

from poe_cvx.certificate import Multipliers
from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.program.loss import HINGE
from poe_cvx.program.pairs import encode_pairs
from poe_cvx.program.problem import Problem
from poe_cvx.solvers.gradient.heuristics import find_always_tied_comparisons, is_diameter_likely_binding
from poe_cvx.solvers.working_set import WorkingSet

COST_SHIFT_FACTOR = 1.1  # times 2n; any value above 1 makes C + shift I positive definite

# Initial base penalties.
BINDING_COMPARISON_PENALTY = 3.0  # times 2n, if the diameter bound is expected to bind
NONBINDING_COMPARISON_PENALTY = 6.0  # times the mean of beta w_c, otherwise
DIAMETER_PENALTY = 1.35  # times 2n
DIAGONAL_PENALTY_FACTOR = 20.0  # the Gauss-Newton preconditioner of a diagonal W tolerates higher penalties
WARM_START_PENALTY_FACTOR = 3.0  # so does an iterate near the optimum

PENALTY_UPDATE_EXPONENT = 0.35  # a base penalty is multiplied by (primal error / dual error) to this power
# Limits of the base penalties, as multiples of their initial values.
MIN_COMPARISON_PENALTY_RATIO = 0.05
MIN_DIAMETER_PENALTY_RATIO = 0.3
MAX_PENALTY_RATIO = 1e6
MARGIN_PERTURBATION_COST_FACTOR = 2.0  # limits the comparisons' error, relative to the cost of perturbing the margins
PENALTY_TO_MULTIPLIER_RATIO = 10.0  # a rescaled base penalty, relative to the largest alpha
ROW_SCALE_OFFSET = 0.03  # added to each comparison's scale, as a fraction of the mean scale

# A constraint whose multiplier drifts gets a temporary boost: a factor on its own penalty.
BOOST_GROWTH = 1.9
BOOST_DECAY = 0.85
MAX_BOOST = 3e4

# The active set.
ACTIVE_SET_RADIUS = 3.0  # distance from the quadratic piece of phi, in RMS changes of v over the last outer iteration
MIN_EXTRA_ACTIVE_COMPARISONS = 200  # in addition to those on the quadratic piece
MIN_ACTIVE_DISTANCE_FRACTION = 0.05  # of Delta, for a diameter constraint

MAX_MARGIN_PERTURBATION = 0.02  # of the mean margin; lifted if the diameter bound binds, when margins are negligible
MIN_SCREENING_TOLERANCE = 0.01
COMPARISON_RADIAL_WEIGHT = 0.3  # the fraction of a comparison's curvature that counts in the radial directions
INITIAL_SQUARED_NORM = 3.0  # per item, in units of Delta or of the mean margin


def compute_cost_shift(problem: Problem) -> float:
    """Return the shift that makes C + shift I positive definite."""
    return COST_SHIFT_FACTOR * problem.variance_coefficient if problem.is_variance_dominant else 0.0


class ConstraintTerms:
    """The terms phi(v) of the working set, with phi'(v) = clip(y + rho v, 0, u), which is also the next multiplier.

    Per-constraint arrays list the comparisons first (y = alpha), then the diameter constraints (y = mu). Arrays of
    length 2 have one entry for each of those two groups.
    """

    def __init__(self, problem: Problem, start: Multipliers | None) -> None:
        self._problem, self._n_comparisons = problem, len(problem.comparisons)
        self.cost_shift, self.loss = compute_cost_shift(problem), problem.loss
        self.is_binding_expected = bool(len(start.mu)) if start else is_diameter_likely_binding(problem)
        start = start or Multipliers.from_alpha(np.zeros(self._n_comparisons))
        pair_codes = encode_pairs(start.pairs[:, 0], start.pairs[:, 1], problem.n)
        order = np.argsort(pair_codes)
        self.working_set = WorkingSet(problem, pair_codes[order])
        self._is_always_tied = find_always_tied_comparisons(problem)
        alpha = np.where(self._is_always_tied, problem.slack_costs, np.minimum(start.alpha, problem.slack_costs))
        self.y = np.concatenate([alpha, start.mu[order]])
        self._boosts, self._previous_steps = np.ones_like(self.y), np.zeros_like(self.y)
        # Pairs with d > (1 - this) Delta are candidates for the working set.
        self._screening_tolerance = 1.01 if self.is_binding_expected and not len(pair_codes) else 0.1
        self._margin_perturbation = 0.0
        self.y_ref = self.y  # the reference multipliers, at which the dual slack matrices were computed
        self._previous_residuals: FloatArray | None = None  # before the last outer iteration

        distance_scale = problem.delta if problem.delta and self.is_binding_expected else problem.distance_scale
        self.initial_sum_of_squares = (
            INITIAL_SQUARED_NORM * problem.n * distance_scale / (100 if problem.diagonal else 1)
        )
        if self.is_binding_expected:
            comparison_penalty, min_ratio = BINDING_COMPARISON_PENALTY * problem.variance_coefficient, 1.0
        else:
            comparison_penalty = NONBINDING_COMPARISON_PENALTY * problem.slack_costs.mean()
            min_ratio = MIN_COMPARISON_PENALTY_RATIO
        self._base_penalties = np.array([comparison_penalty, DIAMETER_PENALTY * problem.variance_coefficient])
        self._base_penalties *= DIAGONAL_PENALTY_FACTOR if problem.diagonal else 1
        min_ratios = 1 if problem.diagonal else np.array([min_ratio, MIN_DIAMETER_PENALTY_RATIO])
        self._min_base_penalties = self._base_penalties * min_ratios
        self._max_base_penalties = self._base_penalties * MAX_PENALTY_RATIO
        self._base_penalties[0] *= WARM_START_PENALTY_FACTOR if start.alpha.any() else 1

    @property
    def is_diameter_binding(self) -> bool:
        """Whether any mu is positive."""
        return bool(self.y[self._n_comparisons :].any())

    def evaluate_at(self, X: FloatArray, prior_weights: FloatArray) -> None:
        """Update the working set, v and rho at the coordinates `X`, of shape (n, total rank)."""
        problem, n_comparisons = self._problem, self._n_comparisons
        working_set = self.working_set.update(X, prior_weights, self.y + self.y_ref, self._screening_tolerance)
        if working_set is not self.working_set:
            stacked = np.array([self.y, self.y_ref, self._previous_steps, self._boosts])
            self.y, self.y_ref, self._previous_steps, boosts = working_set.remap_values(self.working_set, stacked)
            self.working_set, self._boosts = working_set, boosts.clip(1)
        distances = working_set.pairs.compute_distances(X)
        self._v = working_set.matrix @ distances + prior_weights @ working_set.prior_coefficients
        self._residuals = self._v[:n_comparisons] + problem.comparisons.margins  # v at the unperturbed margins
        self._v[:n_comparisons] = self._residuals + self._margin_perturbation
        self._v[n_comparisons:] -= problem.delta or 0.0
        # |grad v|^2 grows with the constraint's distances, so dividing rho by them equilibrates the curvatures.
        self._mean_distances = working_set.abs_matrix @ distances
        self._mean_distances[:n_comparisons] /= 2
        row_scales = self._mean_distances[:n_comparisons] + self.loss.compute_losses(problem.comparisons.margins)
        self._row_scales = row_scales + ROW_SCALE_OFFSET * row_scales.mean()
        self.rho = self._boosts.copy()
        self.rho[:n_comparisons] *= self._base_penalties[0] / self._row_scales
        if self.loss.is_smooth:
            self.rho[:n_comparisons] = 1
        self.rho[n_comparisons:] *= self._base_penalties[1] / (problem.delta or 1.0)

    def select_active_constraints(self, unprojected: FloatArray) -> IntArray:
        """Return the indices whose multipliers may differ from `y_ref` in the next inner loop.

        The other constraints' terms are linear in G, and the dual slack matrices already include them.
        """
        n_comparisons, is_active = self._n_comparisons, np.ones(len(unprojected), dtype=bool)
        if (
            self._previous_residuals is not None
            and not self.loss.is_smooth
            and n_comparisons > MIN_EXTRA_ACTIVE_COMPARISONS
        ):
            rms_change = np.sqrt(np.mean(np.square((self._residuals - self._previous_residuals) / self._row_scales)))
            alpha = unprojected[:n_comparisons]
            # The scaled distance from the interval [0, u], which is negative inside it.
            box_distances = np.maximum(-alpha, alpha - self._problem.slack_costs) / (
                self._row_scales * self.rho[:n_comparisons]
            )
            is_active[:n_comparisons] = box_distances <= ACTIVE_SET_RADIUS * rms_change
            min_count = min(int(np.count_nonzero(box_distances < 0)) + MIN_EXTRA_ACTIVE_COMPARISONS, n_comparisons)
            if np.count_nonzero(is_active[:n_comparisons]) < min_count:
                is_active[np.argpartition(box_distances, min_count - 1)[:min_count]] = True
            min_distance = MIN_ACTIVE_DISTANCE_FRACTION * (self._problem.delta or 0.0)
            is_active[n_comparisons:] = self._mean_distances[n_comparisons:] > min_distance
        y_next = self.project_multipliers(unprojected, self.working_set.upper_bounds)
        return np.flatnonzero(is_active | (y_next != self.y_ref))

    def activate_all_constraints(self) -> None:
        """Make the next active set the whole working set."""
        self._previous_residuals = None

    def compute_unprojected_multipliers(self) -> FloatArray:
        """Return y + rho v or, for the comparisons under a smooth loss, v."""
        unprojected = self.y + self.rho * self._v
        if self.loss.is_smooth:
            unprojected[: self._n_comparisons] = self._v[: self._n_comparisons]
        return unprojected

    def project_multipliers(self, unprojected: FloatArray, upper_bounds: FloatArray) -> FloatArray:
        """Return phi'(v). A diameter constraint is a hinge with an infinite upper bound."""
        y, comparisons = HINGE.apply_conjugate_prox(unprojected, upper_bounds, 1.0), slice(self._n_comparisons)
        if self.loss.is_smooth:
            y[comparisons] = upper_bounds[comparisons] * self.loss.compute_derivatives(unprojected[comparisons])
        return y

    def compute_half_gradient(self, X: FloatArray) -> FloatArray:
        """Return (L(y) - shift I) X: half the gradient in X of the Lagrangian without its shifted cost."""
        return self.working_set.pairs.apply_laplacian(self.working_set.matrix.T @ self.y, X) - self.cost_shift * X

    def compute_constraint_curvatures(self) -> FloatArray:
        """Return phi''(v). For a hinge it is rho where 0 < y < u, and 0 elsewhere."""
        curvatures = self.rho * ((self.y > 0) & (self.y < self.working_set.upper_bounds))
        if self.loss.is_smooth:
            slopes = self.loss.compute_derivatives(self._v[: self._n_comparisons])
            curvatures[: self._n_comparisons] = self._problem.slack_costs * slopes * (1 - slopes)
        return curvatures

    def apply_approximate_hessian(self, curvatures: FloatArray, directions: FloatArray) -> FloatArray:
        """Return L `directions`, where the Laplacian L weights each pair by `curvatures` times mean distances.

        This approximates the Gauss-Newton Hessian as if every pair's difference were parallel to the displacement.
        """
        pair_weights = self.working_set.abs_matrix.T @ (curvatures * self._mean_distances)
        return self.working_set.pairs.apply_laplacian(pair_weights, directions)

    def compute_radial_directions(self, curvatures: FloatArray, X: FloatArray) -> FloatArray:
        """Return D^(-1/2) L X, of shape (n, rank). L is the Laplacian of the pair curvatures, and D its diagonal."""
        n_comparisons, pairs = self._n_comparisons, self.working_set.pairs
        curvatures = np.r_[COMPARISON_RADIAL_WEIGHT * curvatures[:n_comparisons], curvatures[n_comparisons:]]
        pair_weights, n = self.working_set.abs_matrix.T @ curvatures, self._problem.n
        degrees = np.bincount(pairs.first, pair_weights, n) + np.bincount(pairs.second, pair_weights, n)
        sqrt_degrees = np.sqrt(np.where(degrees > 0, degrees, 1)).astype(X.dtype)
        return pairs.apply_laplacian(pair_weights, X) / sqrt_degrees[:, None]

    def update_multipliers(self, unprojected: FloatArray, drift_thresholds: FloatArray) -> None:
        """Set y to the projection of `unprojected`, and update the boosts and the screening tolerance.

        `drift_thresholds`, of shape (2,), are the least steps that count as drift, as fractions of the largest step.
        """
        n_comparisons = self._n_comparisons
        distance_changes = np.abs((unprojected - self.y) / self.rho - self._v)[n_comparisons:]
        self._screening_tolerance = max(
            MIN_SCREENING_TOLERANCE, distance_changes.max(initial=0) / (self._problem.delta or 1.0)
        )
        y_next = self.project_multipliers(unprojected, self.working_set.upper_bounds)
        steps = (y_next - self.y) / self.rho
        if self.loss.is_smooth:
            steps[:n_comparisons] = 0
        # A multiplier whose step keeps its sign and over half its size is far from optimal: raise only its penalty.
        step_sizes = np.abs(steps)
        is_drifting = (steps * self._previous_steps > 0) & (step_sizes > np.abs(self._previous_steps) / 2)
        thresholds = drift_thresholds.repeat([n_comparisons, len(steps) - n_comparisons])
        is_drifting &= step_sizes > thresholds * step_sizes.max()
        self._boosts = np.clip(self._boosts * np.where(is_drifting, BOOST_GROWTH, BOOST_DECAY), 1, MAX_BOOST)
        self.y, self._previous_steps, self._previous_residuals = y_next, steps, self._residuals

    def estimate_primal_errors(self) -> FloatArray:
        """Return each group's contribution to the absolute gap, from violation and complementarity. Shape (2,)."""
        (alpha, mu), (residuals, excesses) = (np.split(array, [self._n_comparisons]) for array in (self.y, self._v))
        slack_costs, margins = self.working_set.upper_bounds[: self._n_comparisons], self._problem.comparisons.margins
        residuals = residuals - self._margin_perturbation
        surpluses = (-residuals - self._margin_perturbation).clip(0)
        comparison_error = (slack_costs - alpha) @ residuals.clip(0) + alpha @ surpluses
        # The certificate can instead scale W up until the slightly violated margins hold.
        is_violated = (alpha < slack_costs) & (residuals > 0)
        if not self.is_diameter_binding and (residuals[is_violated] < margins[is_violated] / 2).all():
            scale_increase = (residuals[is_violated] / margins[is_violated]).max(initial=0)
            scaling_error = (alpha * (alpha < slack_costs)) @ (scale_increase * margins - residuals).clip(0)
            comparison_error = min(comparison_error, scaling_error)
        return np.array([0 if self.loss.is_smooth else comparison_error, mu @ (excesses.max(initial=0) - excesses)])

    def balance_penalties(self, primal_errors: FloatArray, dual_error: float) -> None:
        """Residual balancing: higher penalties reduce the primal errors, and lower ones condition the inner problem."""
        if self.is_diameter_binding and not self.loss.is_smooth:
            # Perturbed margins remove small violations at any beta.
            alpha = self.y[: self._n_comparisons]
            is_below_bound = alpha < self._problem.slack_costs
            max_violation = self._v[: self._n_comparisons][is_below_bound].max(initial=0)
            perturbation_cost = MARGIN_PERTURBATION_COST_FACTOR * (alpha @ is_below_bound) * max_violation
            primal_errors = np.minimum(primal_errors, [perturbation_cost, np.inf])
        if (target_error := max(dual_error, primal_errors.sum() / 100)) > 0:
            ratios = np.clip(primal_errors / target_error, 1 / 8, 8)
            penalties = self._base_penalties * np.where(primal_errors > 0, ratios**PENALTY_UPDATE_EXPONENT, 1)
            self._base_penalties = np.clip(penalties, self._min_base_penalties, self._max_base_penalties)

    def halve_comparison_penalty(self) -> None:
        """Halve it, down to its lower limit: a raised penalty may be what keeps the inner loop from converging."""
        self._base_penalties[0] = max(self._base_penalties[0] / 2, self._min_base_penalties[0])

    def rescale_penalty_to_multipliers(self) -> None:
        """Lower the comparison penalty if every alpha is far below beta w_c, as when all comparisons can be met."""
        penalty = PENALTY_TO_MULTIPLIER_RATIO * self.y[: self._n_comparisons][~self._is_always_tied].max(initial=0)
        if not self.is_binding_expected and 0 < penalty < self._min_base_penalties[0]:
            self._base_penalties[0], self._min_base_penalties[0] = penalty, MIN_COMPARISON_PENALTY_RATIO * penalty

    def find_best_scale(self, linear_objective: float) -> float:
        """Return the t in 1, 1/2, 1/4, ... that maximises the objective at t W.

        `linear_objective` is the variance term minus the trace term, at t = 1.
        """
        margins, slack_costs = self._problem.comparisons.margins, self._problem.slack_costs
        differences, scales = margins - self._residuals, 0.5 ** np.arange(20)
        return float(
            max(
                scales,
                key=lambda t: t * linear_objective - slack_costs @ self.loss.compute_losses(margins - t * differences),
            )
        )

    def perturb_margins(self, gap_budget: float) -> None:
        """Increase all margins at a cost of about `gap_budget`, since a violation costs far more than a surplus."""
        alpha = np.where(self._is_always_tied, 0, self.y[: self._n_comparisons])
        if alpha.any() and not self.loss.is_smooth:
            cost_asymmetry = 1 - 2 * alpha.sum() / self.working_set.upper_bounds[: self._n_comparisons][alpha > 0].sum()
            max_perturbation = (
                1 if self.is_diameter_binding else MAX_MARGIN_PERTURBATION
            ) * self._problem.distance_scale
            self._margin_perturbation = min(max(cost_asymmetry, 0.0) * gap_budget / alpha.sum(), max_perturbation)
