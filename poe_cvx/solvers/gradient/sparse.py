"""The gradient solver for the design kernel under a smooth loss. An iteration is linear in the comparisons.

With the sparse cost matrix C, the coordinates X are the Burer-Monteiro factor, and no constraint needs a penalty:

    minimise  gamma Tr(X' C X) + sum_c beta w_c loss(v_c),    v_c = m_c + d(closer_c) - d(farther_c).

The gradient is 2 S X, where S = gamma C + L(alpha) is the dual slack matrix at alpha_c = beta w_c loss'(v_c). An outer
iteration takes preconditioned L-BFGS steps, and then estimates the least eigenvalues of S relative to gamma C. The
eigenvectors of the negative ones become new columns of X. Once they are small, alpha is scaled down and certified.
"""

import warnings

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lobpcg

from poe_cvx.certificate import Certificate, Multipliers, compute_dual_objective
from poe_cvx.common.arrays import FloatArray
from poe_cvx.program.design_kernel import DesignKernelMatrix
from poe_cvx.program.problem import Problem
from poe_cvx.solvers.gradient.inner_loop import find_step_length
from poe_cvx.solvers.gradient.lbfgs import LbfgsHistory
from poe_cvx.solvers.solution import Incumbent, Solution

MIN_INNER_ITERATIONS = 15  # later inner loops take a quarter of the iterations so far
SEARCH_COLUMN_COUNT = 12  # eigenvectors that LOBPCG follows outside the span of X
RANK_DROP_THRESHOLD = 1e-3  # of the mean squared norm of the columns
MIN_FLOAT32_GAP, MAX_FLOAT32_ITERATIONS = 4e-5, 400
MAX_FLOAT32_EXPONENT = 8  # of beta w_c and gamma, whose products must not overflow
MAX_STALLED_ITERATIONS = 2000  # in addition to as many iterations as the last progress took


def run_solver(problem: Problem, kernel: DesignKernelMatrix, incumbent: Incumbent, start: Solution | None) -> None:
    """Run outer iterations until `incumbent` has a stop reason or the estimated gap stalls."""
    iterate = _Iterate(problem, kernel, problem.place(start.factors if start else problem.make_zero_factors()))
    best_gap, progress_iteration, certification_threshold = np.inf, 0, incumbent.tol / 2
    fits_float32 = np.abs(np.log10([problem.slack_costs.max(), problem.gamma])).max() < MAX_FLOAT32_EXPONENT
    try:
        while not incumbent.stop_reason and incumbent.iterations <= 2 * progress_iteration + MAX_STALLED_ITERATIONS:
            work = max(MIN_INNER_ITERATIONS, incumbent.iterations // 4)
            is_coarse = fits_float32 and best_gap > MIN_FLOAT32_GAP and incumbent.iterations < MAX_FLOAT32_ITERATIONS
            dtype = np.float32 if is_coarse else np.float64
            iterate.take_steps(incumbent, work, dtype)
            infeasibility, escape_directions = iterate.find_negative_curvature(work // 3, dtype)
            estimate = iterate.estimate_certificate(infeasibility)
            if estimate.gap < 0.9 * best_gap:
                best_gap, progress_iteration = estimate.gap, incumbent.iterations
            if estimate.gap < certification_threshold:
                # LOBPCG underestimates the infeasibility, so spend more of the tolerance on scaling alpha down.
                # Dividing alpha by 1 + e raises the bound by about e * trace + e^2 * slack.
                margin = 0.3 * incumbent.tol / (estimate.trace / estimate.gap_denominator + incumbent.tol**0.5)
                iterate.update_incumbent(incumbent, infeasibility + margin)
                certification_threshold = estimate.gap / 2
            if not incumbent.stop_reason:
                iterate.update_rank(escape_directions)
    finally:  # also on KeyboardInterrupt
        if incumbent.stop_reason != "certified":
            iterate.update_incumbent(incumbent, 0.0)


class _Iterate:
    """The coordinates X, of shape (n, rank), and the multipliers alpha that they imply."""

    def __init__(self, problem: Problem, kernel: DesignKernelMatrix, X: FloatArray) -> None:
        self._problem, self._kernel = problem, kernel
        self._pairs, self._matrix = problem.build_constraint_matrix(np.empty(0, dtype=np.int64))
        self._rng = np.random.default_rng(0)
        self._search_space = self._rng.normal(size=(problem.n, SEARCH_COLUMN_COUNT))
        self._move_to(X)

    def _move_to(self, X: FloatArray) -> None:
        self.X = X
        self._set_violations(self._problem.comparisons.margins + self._matrix @ self._pairs.compute_exact_distances(X))

    def _set_violations(self, violations: FloatArray) -> None:
        self._violations, self._derivatives = violations, self._problem.loss.compute_derivatives(violations)
        self._alpha = self._problem.slack_costs * self._derivatives

    def _apply_cost(self, points: FloatArray) -> FloatArray:
        return self._problem.gamma * self._kernel.apply_cost(points)

    def _apply_laplacian(self, points: FloatArray) -> FloatArray:
        return self._pairs.apply_laplacian(self._matrix.T @ self._alpha, points)

    def _compute_hessian_diagonal(self) -> FloatArray:
        """Return the diagonal of gamma C plus that of the Gauss-Newton matrix, in the shape of X."""
        curvatures = abs(self._matrix).T @ (self._alpha * (1 - self._derivatives))
        adjacency = -self._pairs.build_laplacian(curvatures)
        # sum_j curvature_ij (x_i - x_j)^2 = (A x^2)_i - 2 x_i (A x)_i, for A = -Laplacian
        squares = (adjacency @ self.X**2 - 2 * self.X * (adjacency @ self.X)).clip(0)
        return 2 * self._problem.gamma * self._kernel.cost_diagonal[:, None] + 4 * squares

    def take_steps(self, incumbent: Incumbent, count: int, dtype: type) -> None:
        """Take up to `count` L-BFGS steps, and at least count one iteration."""
        inverse_diagonal: FloatArray = (1 / self._compute_hessian_diagonal()).ravel().astype(dtype)
        CX: FloatArray = self._apply_cost(self.X).astype(dtype)
        self.X = self.X.astype(dtype)
        history, gradient = LbfgsHistory(self.X.size, dtype), 2 * (CX + self._apply_laplacian(self.X)).ravel()
        for _ in range(count):
            if incumbent.stop_reason:
                break
            incumbent.iterations += 1
            direction = history.compute_direction(gradient, inverse_diagonal * gradient)
            if not gradient @ direction < 0:
                break
            dX = direction.reshape(self.X.shape)
            CdX = self._apply_cost(dX)
            step_length = self._search_line(dX, float(gradient @ direction), float(np.vdot(dX, CdX)))
            self.X, CX = self.X + step_length * dX, CX + step_length * CdX
            change = 2 * (CX + self._apply_laplacian(self.X)).ravel() - gradient
            history.add_pair(step_length * direction, change, inverse_diagonal * change)
            gradient += change
        self._move_to(self.X.astype(np.float64))

    def _search_line(self, dX: FloatArray, initial_slope: float, cost_curvature: float) -> float:
        """Return the step length along `dX`, and move the violations there. They are quadratic in the step length."""
        linear, quadratic = (self._matrix @ change for change in self._pairs.compute_distance_changes(self.X, dX))
        violations, cost_slope = self._violations, initial_slope - self._alpha @ linear

        def evaluate_slope(t: float) -> float:
            self._set_violations(violations + t * (linear + t * quadratic))
            return float(cost_slope + 2 * t * cost_curvature + self._alpha @ (linear + 2 * t * quadratic))

        return find_step_length(evaluate_slope, initial_slope)

    def find_negative_curvature(self, max_iterations: int, dtype: type) -> tuple[float, FloatArray]:
        """Estimate max(0, -least eigenvalue) of S relative to gamma C, and directions that X should gain."""
        n, span = self._problem.n, self._orthonormalize(self.X)
        Cspan = self._apply_cost(span)
        if n - span.shape[1] <= 5 * self._search_space.shape[1]:  # too few dimensions for LOBPCG, so search them all
            search_space = np.eye(n)
        else:
            preconditioner = sp.diags_array(1 / self._kernel.cost_diagonal)
            with warnings.catch_warnings(action="ignore"):  # it is warm-started, and need not converge in one call
                self._search_space = search_space = lobpcg(
                    lambda points: self._apply_laplacian(points.astype(dtype)).astype(float),
                    self._search_space,
                    lambda points: self._apply_cost(points.astype(dtype)).astype(float),
                    preconditioner,
                    span if span.size else None,
                    tol=1e-9,
                    maxiter=max_iterations,
                    largest=False,
                )[1]
        complement = self._orthonormalize(search_space - span @ (Cspan.T @ search_space))
        basis = np.hstack([span, complement])
        projected = np.eye(basis.shape[1]) + basis.T @ self._apply_laplacian(basis)
        infeasibility = -float(np.linalg.eigvalsh(projected).min(initial=0))
        eigenvalues, eigenvectors = np.linalg.eigh(projected[span.shape[1] :, span.shape[1] :])
        # A direction is added only if it, and not the error in X, accounts for much of the infeasibility.
        is_new = eigenvalues < -infeasibility / 4
        return infeasibility, complement @ eigenvectors[:, is_new] * np.sqrt(-eigenvalues[is_new])

    def _orthonormalize(self, points: FloatArray) -> FloatArray:
        """Return a basis V of the span of `points`, with V' gamma C V = I."""
        eigenvalues, eigenvectors = np.linalg.eigh(points.T @ self._apply_cost(points))
        is_independent = eigenvalues > 1e-12 * eigenvalues.max(initial=0)
        return points @ (eigenvectors[:, is_independent] / np.sqrt(eigenvalues[is_independent]))

    def update_rank(self, directions: FloatArray) -> None:
        """Rotate X to principal axes, drop the small, shrinking ones, and add `directions` by a Newton step."""
        squared_norms, axes = np.linalg.eigh(self.X.T @ self.X)
        X = self.X @ axes
        is_shrinking = np.einsum("ij,ij->j", X, self._apply_cost(X) + self._apply_laplacian(X)) > 0
        X = X[:, ~is_shrinking | (squared_norms * len(axes) > RANK_DROP_THRESHOLD * squared_norms.sum())]
        changes = self._matrix @ self._pairs.compute_exact_distances(directions)
        slope = np.vdot(directions, self._apply_cost(directions)) + self._alpha @ changes
        curvature = (self._alpha * (1 - self._derivatives)) @ changes**2
        self._move_to(np.hstack([X, directions * np.sqrt(max(-slope, 0) / max(curvature, 1e-300))]))
        # While every direction searched is added, the search doubles.
        count = max(SEARCH_COLUMN_COUNT, 2 * directions.shape[1])
        self._search_space = np.hstack(
            [self._search_space[:, directions.shape[1] :], self._rng.normal(size=(len(X), count))]
        )[:, :count]

    def estimate_certificate(self, infeasibility: float) -> Certificate:
        """Return the certificate that holds if alpha / (1 + `infeasibility`) is feasible."""
        problem = self._problem
        slack = float(problem.slack_costs @ problem.loss.compute_losses(self._violations))
        bound = compute_dual_objective(problem, self._alpha / (1 + infeasibility), 0.0)
        return Certificate(0.0, slack, float(np.vdot(self.X, self._apply_cost(self.X))), bound, problem.tie_cost)

    def update_incumbent(self, incumbent: Incumbent, infeasibility: float) -> None:
        """Offer X and alpha / (1 + `infeasibility`) to the certificate."""
        factor = self._kernel.compute_factor(self.X - self.X.mean(axis=0, dtype=np.float64))
        incumbent.update((factor,), Multipliers.from_alpha(self._alpha / (1 + infeasibility)))
