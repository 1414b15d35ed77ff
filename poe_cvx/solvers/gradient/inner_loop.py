"""The inner loop: preconditioned L-BFGS on the augmented Lagrangian A(F; y, rho), at fixed y and rho.

With y+ = clip(y + rho v(F), 0, u), the gradient is 2 S(y+) F. Along a search direction each v_r is a quadratic in the
step length, so the line search finds a root of the directional derivative with no further matrix product.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise, starmap

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.solvers.gradient.constraints import ConstraintTerms
from poe_cvx.solvers.gradient.factors import LowRankFactor
from poe_cvx.solvers.gradient.lbfgs import LbfgsHistory
from poe_cvx.solvers.gradient.preconditioners import Preconditioner
from poe_cvx.solvers.gradient.priors import PriorWeights

LINE_SEARCH_RTOL = 0.05  # of the initial directional derivative
MAX_STEP_LENGTH = 1e4  # restricted to the active set, A may be unbounded below along the line
MIN_INNER_ITERATIONS = 4
INNER_CONVERGENCE_RTOL = 1e-3  # the last two steps' decrease, relative to the increase from the multiplier update


class InnerLoop:
    """One inexact minimisation of the augmented Lagrangian.

    The dual slack matrices account for all constraints at their reference multipliers, so a step evaluates only the
    active set. Constraint values start from float64 and only their increments are computed in `dtype`, which limits
    the round-off of float32. A flat vector concatenates each kernel's F and then the priors' F.
    """

    def __init__(
        self,
        factors: list[LowRankFactor],
        priors: PriorWeights,
        constraints: ConstraintTerms,
        preconditioner: Preconditioner,
        history: LbfgsHistory,
        dtype: type,
    ) -> None:
        self._factors, self._priors, self._constraints = factors, priors, constraints
        self._preconditioner, self._history = preconditioner, history
        working_set = constraints.working_set
        self._all_unprojected = constraints.compute_unprojected_multipliers()
        self._active_set = active_set = constraints.select_active_constraints(self._all_unprojected)
        self._pairs, self._matrix = working_set.select_rows(active_set, dtype)
        self._adjoint = self._matrix.T
        self._factor_slices = _make_slices([factor.F.size for factor in factors])
        self._column_slices = _make_slices([factor.rank for factor in factors])
        self._prior_slice = slice(self._factor_slices[-1].stop, None)
        self._prior_coefficients: FloatArray = working_set.prior_coefficients[:, active_set].astype(dtype)
        self._prior_reduced_costs: FloatArray = priors.compute_reduced_costs(constraints, constraints.y_ref).astype(
            dtype
        )
        self._initial_F: FloatArray = np.concatenate([*(factor.F.ravel() for factor in factors), priors.F], dtype=dtype)
        self._displacement = np.zeros_like(self._initial_F)
        self._X, self._SF = self._apply_bases(self._initial_F), self._apply_dual_slacks(self._initial_F)
        self._divergence_threshold = 4 * np.vdot(self._X, self._X) if len(active_set) < len(constraints.rho) else np.inf
        arrays = constraints.rho, working_set.upper_bounds, constraints.y_ref, constraints.y, self._all_unprojected
        active_arrays: list[FloatArray] = [array[active_set].astype(dtype) for array in arrays]
        self._rho, self._upper_bounds, self._y_ref, self._y, self._unprojected = active_arrays
        self._y_next = constraints.project_multipliers(self._unprojected, self._upper_bounds)
        self._y_tail = [self._y_next]  # over the second half of the steps so far
        self._decreases: list[float] = []
        self._gradient, self._preconditioned_gradient = self._compute_gradients()

    @property
    def has_diverged(self) -> bool:
        """Whether |X| has doubled, which constraints outside the active set might have prevented."""
        return bool(np.vdot(self._X, self._X) > self._divergence_threshold)

    @property
    def has_converged(self) -> bool:
        """Whether a multiplier update would now change A far more than further inner steps."""
        if len(self._decreases) < MIN_INNER_ITERATIONS or self._constraints.loss.is_smooth:
            return False
        y_change = self._y_next - self._y
        return sum(self._decreases[-2:]) < INNER_CONVERGENCE_RTOL * float(y_change @ (y_change / self._rho))

    def _split_by_kernel(self, flat: FloatArray) -> list[FloatArray]:
        return [
            flat[entries].reshape(factor.F.shape)
            for factor, entries in zip(self._factors, self._factor_slices, strict=True)
        ]

    def _apply_bases(self, flat: FloatArray) -> FloatArray:
        X = np.empty((self._pairs.n, self._column_slices[-1].stop), dtype=flat.dtype)
        for factor, F, columns in zip(self._factors, self._split_by_kernel(flat), self._column_slices, strict=True):
            factor.apply_basis(F, X[:, columns])
        return X

    def _apply_dual_slacks(self, flat: FloatArray) -> FloatArray:
        kernel_blocks = (
            factor.apply_dual_slack(F).ravel()
            for factor, F in zip(self._factors, self._split_by_kernel(flat), strict=True)
        )
        return np.concatenate([*kernel_blocks, self._prior_reduced_costs * flat[self._prior_slice]])

    def _compute_half_gradient(self, y: FloatArray) -> FloatArray:
        """Return S(y) F as a flat vector, for the multipliers `y` of the active set."""
        y_offset = y - self._y_ref
        LX = self._pairs.apply_laplacian(self._adjoint @ y_offset, self._X)
        kernel_blocks = (
            factor.apply_basis_adjoint(LX[:, columns]).ravel()
            for factor, columns in zip(self._factors, self._column_slices, strict=True)
        )
        prior_F = self._initial_F[self._prior_slice] + self._displacement[self._prior_slice]
        return np.concatenate([*kernel_blocks, prior_F * (self._prior_coefficients @ y_offset)]) + self._SF

    def _compute_gradients(self) -> tuple[FloatArray, FloatArray]:
        """Return the gradient and the preconditioned gradient."""
        gradient = 2 * self._compute_half_gradient(self._y_next)
        blocks = self._preconditioner([*self._split_by_kernel(gradient), gradient[self._prior_slice]])
        return gradient, np.concatenate([block.ravel() for block in blocks])

    def take_step(self) -> bool:
        """Take one L-BFGS step. Return False if there is no descent direction at this precision."""
        direction = self._history.compute_direction(self._gradient, self._preconditioned_gradient)
        initial_slope = float(self._gradient @ direction)
        if not initial_slope < 0:
            self._history.clear()
            return False
        # v(F + t direction) = v(F) + t linear + t^2 quadratic
        dX, dSF = self._apply_bases(direction), self._apply_dual_slacks(direction)
        linear, quadratic = (self._matrix @ change for change in self._pairs.compute_distance_changes(self._X, dX))
        if len(prior_direction := direction[self._prior_slice]):
            prior_F = self._initial_F[self._prior_slice] + self._displacement[self._prior_slice]
            linear += (2 * prior_F * prior_direction) @ self._prior_coefficients
            quadratic += prior_direction**2 @ self._prior_coefficients
        unprojected, y_next = self._unprojected, self._y_next
        curvature = float(direction @ dSF + (y_next - self._y_ref) @ quadratic)

        def evaluate_slope(t: float) -> float:
            self._unprojected = unprojected + (linear + t * quadratic) * (t * self._rho)
            self._y_next = self._constraints.project_multipliers(self._unprojected, self._upper_bounds)
            y_change = self._y_next - y_next
            return initial_slope + float(y_change @ linear) + 2 * t * (curvature + float(y_change @ quadratic))

        step_length = find_step_length(evaluate_slope, initial_slope)
        self._decreases.append(-step_length * initial_slope / 2)
        self._y_tail = [*self._y_tail, self._y_next][-1 - len(self._decreases) // 2 :]
        step = step_length * direction
        self._displacement += step
        self._X += step_length * dX
        self._SF += step_length * dSF
        gradient, preconditioned = self._compute_gradients()
        self._history.add_pair(step, gradient - self._gradient, preconditioned - self._preconditioned_gradient)
        self._gradient, self._preconditioned_gradient = gradient, preconditioned
        return True

    def commit_steps(self) -> tuple[FloatArray, FloatArray, float]:
        """Add the accumulated displacement to the float64 factors.

        Return the multipliers averaged over the second half of the steps, which give a better bound than the last;
        the last y + rho v; and the relative dual infeasibility of that average on the span of the factors.
        """
        y_mean = self._constraints.y_ref.copy()
        y_mean[self._active_set] = sum(self._y_tail, np.zeros(len(self._active_set))) / len(self._y_tail)
        self._all_unprojected[self._active_set] = self._unprojected
        half_gradient = self._compute_half_gradient(y_mean[self._active_set].astype(self._unprojected.dtype))
        for factor, displacement in zip(self._factors, self._split_by_kernel(self._displacement), strict=True):
            factor.F = factor.F + displacement
        self._priors.F = self._priors.F + self._displacement[self._prior_slice]
        infeasibility = max(
            factor.estimate_dual_infeasibility(SF)
            for factor, SF in zip(self._factors, self._split_by_kernel(half_gradient), strict=True)
        )
        return y_mean, self._all_unprojected, infeasibility


def _make_slices(lengths: list[int]) -> list[slice]:
    """Return consecutive slices of the given `lengths`."""
    return list(starmap(slice, pairwise(accumulate(lengths, initial=0))))


def find_step_length(evaluate_slope: Callable[[float], float], initial_slope: float) -> float:
    """Return an approximate root of `evaluate_slope`, whose value at 0 is `initial_slope` < 0.

    The last call of `evaluate_slope` is at the returned step length: the caller relies on its side effects.
    """
    low, low_slope, high, high_slope, t = 0.0, initial_slope, np.inf, np.inf, 1.0
    for _ in range(60):
        slope = evaluate_slope(t)
        if abs(slope) <= -LINE_SEARCH_RTOL * initial_slope or (slope < 0 and t > MAX_STEP_LENGTH):
            return t
        if slope < 0:
            low, low_slope = t, slope
        else:
            high, high_slope = t, slope
        if high == np.inf:
            t *= min(4.0, initial_slope / (initial_slope - slope)) if slope > initial_slope else 4.0
        else:  # a safeguarded secant step
            fraction = low_slope / (low_slope - high_slope) if np.isfinite(high_slope) else 0.0
            t = low + min(max(fraction, 0.1), 0.9) * (high - low)
    evaluate_slope(low)
    return low
