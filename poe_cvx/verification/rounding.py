"""Both bounds of `certificate`, in ball (midpoint-radius) arithmetic. docs/proof.md has the argument.

The upper bound tests the dual slacks in the coordinates of the root R of K = RR', so it needs no eigenvectors:

    S   = gamma I + R'(L - 2n H)R                       for each kernel
    s_q = gamma kappa_q + sum_{i<j} weight_ij e_q(i,j)  for each prior

This module shares no code with the solvers. It takes the stored values as exact, and assumes only that +, -, *, / and
sqrt round to nearest, in any summation order. It trusts no factorisation, logarithm or exponential.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

if TYPE_CHECKING:
    from poe_cvx.program.problem import Problem

UNIT_ROUNDOFF = 2.0**-53  # the relative error of one operation
RADIUS_INFLATION = 1 + 2.0**-20  # covers the rounding of the radii themselves, in sums of up to 1e9 terms
UNDERFLOW_GUARD = 1e-150  # covers underflow, even in a sum of squares
FEASIBILITY_MARGINS = (0.0, *10.0 ** np.arange(-14, 0))  # relative steps into the dual feasible set
MAX_BLOCK_ELEMENTS = 2**20


class Ball:
    """An array of real intervals `centre` +- `radius`. Overflow gives inf or nan, which fails every test of a bound."""

    __array_ufunc__ = None  # makes numpy defer to Ball's operators

    def __init__(self, centre: Any, radius: Any = 0.0) -> None:
        self.centre = np.asarray(centre, dtype=np.float64)
        self.radius = np.broadcast_to(radius, self.centre.shape)

    @staticmethod
    def from_value(value: Any) -> "Ball":
        return value if isinstance(value, Ball) else Ball(value)

    @staticmethod
    def from_rounded(centre: Any, radius: Any) -> "Ball":
        """Return the ball of a computed result, with `radius` widened by the rounding error of `centre`."""
        return Ball(centre, (radius + UNIT_ROUNDOFF * abs(centre)) * RADIUS_INFLATION + UNDERFLOW_GUARD)

    @property
    def upper(self) -> Any:
        return np.nextafter(self.centre + self.radius, np.inf)

    @property
    def lower(self) -> Any:
        return np.nextafter(self.centre - self.radius, -np.inf)

    @property
    def T(self) -> "Ball":
        return Ball(self.centre.T, self.radius.T)

    def __getitem__(self, index: Any) -> "Ball":
        return Ball(self.centre[index], self.radius[index])

    def __add__(self, other: Any) -> "Ball":
        other = Ball.from_value(other)
        return Ball.from_rounded(self.centre + other.centre, self.radius + other.radius)

    def __sub__(self, other: Any) -> "Ball":
        other = Ball.from_value(other)
        return Ball.from_rounded(self.centre - other.centre, self.radius + other.radius)

    def __mul__(self, other: Any) -> "Ball":
        other = Ball.from_value(other)
        radius = abs(self.centre) * other.radius + self.radius * (abs(other.centre) + other.radius)
        return Ball.from_rounded(self.centre * other.centre, radius)

    def compute_reciprocal(self) -> "Ball":
        """Return 1 / self. Every interval must be strictly positive."""
        return Ball.from_rounded(1 / self.centre, self.radius / self.centre / self.lower)

    def compute_summand_radius(self, term_count: int) -> Any:
        """Return the radius plus each element's contribution to the rounding error of a sum of `term_count` terms."""
        return self.radius + term_count * UNIT_ROUNDOFF * abs(self.centre)

    def sum(self, axis: int | None = None) -> "Ball":
        term_count = self.centre.size if axis is None else self.centre.shape[axis]
        return Ball.from_rounded(self.centre.sum(axis), self.compute_summand_radius(term_count).sum(axis))

    def _bound_row_norms(self) -> tuple[Any, Any]:
        """Bound each row's norm, and the norm of its error in a dot product, for the Cauchy-Schwarz inequality."""
        rows = self.centre, self.compute_summand_radius(self.centre.shape[1])
        norm, error = (np.sqrt(np.einsum("ij,ij->i", array, array)) + UNDERFLOW_GUARD for array in rows)
        return norm + error, error

    def __matmul__(self, other: "Ball") -> "Ball":
        (norm, error), (other_norm, other_error) = self._bound_row_norms(), other.T._bound_row_norms()
        return Ball.from_rounded(self.centre @ other.centre, np.outer(norm, other_error) + np.outer(error, other_norm))

    def compute_row_products(self, pairs: np.ndarray) -> "Ball":
        """Return the dot product of rows i and j, for each (i, j) in `pairs`."""
        n, (norm, error) = len(self.centre), self._bound_row_norms()
        codes, pair_indices = np.unique(pairs.min(axis=1) * n + pairs.max(axis=1), return_inverse=True)
        blocks = np.array_split(codes, 1 + len(codes) * self.centre.shape[1] // MAX_BLOCK_ELEMENTS)
        products = np.concatenate([np.einsum("ij,ij->i", self.centre[b // n], self.centre[b % n]) for b in blocks])
        i, j = pairs.T
        return Ball.from_rounded(products[pair_indices], norm[i] * error[j] + error[i] * norm[j])


def _concatenate_balls(balls: Sequence[Ball]) -> Ball:
    return Ball(np.hstack([ball.centre for ball in balls]), np.hstack([ball.radius for ball in balls]))


def enclose_log(x: Any) -> Ball:
    """Enclose log(x) for positive floats, from x = m 2^e and the series of log m = 2 atanh((m - 1) / (m + 1))."""

    def sum_series(m: Any) -> Ball:
        z = (Ball(m) - 1) * (Ball(m) + 1).compute_reciprocal()
        square, total = z * z, Ball(0.0, 1.0)  # |z| <= 1/3, so the series' remainder is below 1
        for k in range(35, 0, -2):
            total = total * square + Ball(k).compute_reciprocal()
        return z * total * 2

    mantissa, exponent = np.frexp(x)
    return sum_series(mantissa) - sum_series(0.5) * exponent


def bound_softplus(s: Any) -> Any:
    """Bound log(1 + exp(s)) = max(s, 0) + log(1 + 1 / exp|s|) from above, by truncating the Taylor series of exp."""
    step, exp_lower_bound = Ball(np.minimum(abs(s), 64)) * (1 / 64), Ball(1.0)
    for k in range(18, 0, -1):
        exp_lower_bound = exp_lower_bound * step * Ball(k).compute_reciprocal() + 1
    for _ in range(6):
        exp_lower_bound *= exp_lower_bound
    return (enclose_log((exp_lower_bound.compute_reciprocal() + 1).upper) + np.maximum(s, 0)).upper


def is_semidefinite(matrix: Ball) -> bool:
    """Return True only if every symmetric matrix in the ball is a Gram matrix plus a diagonally dominant residual."""
    scale = 1 / np.sqrt(abs(matrix.centre.diagonal()) + matrix.radius.diagonal() + UNDERFLOW_GUARD)
    matrix = matrix * scale * scale[:, None]
    diagonal_roots = np.sqrt(abs(matrix.centre.diagonal()))
    shift = (
        2 * (matrix.radius + matrix.radius.T).sum(axis=1)
        + 4 * (len(diagonal_roots) + 2) * UNIT_ROUNDOFF * diagonal_roots * diagonal_roots.sum()
    )
    try:
        cholesky_factor = Ball(np.linalg.cholesky(matrix.centre - np.diag(shift)))
    except np.linalg.LinAlgError:
        return False
    residual = matrix - cholesky_factor @ cholesky_factor.T
    off_diagonal = Ball(abs(residual.centre), residual.radius) * ~np.eye(len(diagonal_roots), dtype=bool)
    return bool((residual.lower.diagonal() >= off_diagonal.sum(axis=1).upper).all())


def _centre_root(root: np.ndarray) -> Ball:
    return Ball(root) - root.mean(axis=0)  # any translation is valid; this one limits cancellation


def compute_lower_bound(problem: "Problem", factors: Sequence[np.ndarray]) -> float:
    """Bound from below the objective of W = t N'N, for the largest t <= 1 that provably satisfies d(i,j) <= Delta."""
    n, rows, kernel_count = problem.n, problem.comparisons.pairs, len(problem.kernels)
    if problem.diagonal and any((np.count_nonzero(factor, axis=1) > 1).any() for factor in factors):
        return -np.inf
    NR_blocks = [Ball(factor) @ Ball(kernel.root) for kernel, factor in zip(problem.kernels, factors, strict=False)]
    points = _concatenate_balls(
        [_centre_root(kernel.root) @ NR.T for kernel, NR in zip(problem.kernels, NR_blocks, strict=True)]
    )
    squared_norms, column_sums = (points * points).sum(axis=1), points.sum(axis=0)
    variance = (squared_norms.sum() * n - (column_sums * column_sums).sum()) * (0 if problem.delta is None else 2)
    trace = sum(((NR * NR).sum() for NR in NR_blocks), Ball(0.0))
    for prior, factor in zip(problem.priors, factors[kernel_count:], strict=True):
        for sqrt_lambda in map(Ball, factor.ravel()):  # lambda_q is its square
            points, squared_norms = (
                _concatenate_balls([points, sqrt_lambda * prior.unit_vectors]),
                squared_norms + sqrt_lambda * sqrt_lambda,
            )
            trace += sqrt_lambda * sqrt_lambda * prior.kappa

    def compute_distances(pairs: np.ndarray) -> Ball:
        return (squared_norms[pairs[:, 0]] + squared_norms[pairs[:, 1]] - points.compute_row_products(pairs) * 2) * (
            pairs[:, 0] != pairs[:, 1]
        )

    t = 1.0
    if problem.delta is not None:
        distance_bounds = (
            (squared_norms + (points * points).sum(axis=1)) * 2
        ).upper  # d(i,j) <= the larger of the entries i and j
        candidate_items = np.flatnonzero(~(distance_bounds <= problem.delta))
        for block in np.array_split(candidate_items, 1 + len(candidate_items) * n // MAX_BLOCK_ELEMENTS):
            band = (squared_norms[block, None] + squared_norms - points[block] @ points.T * 2).upper
            band[np.arange(len(block)), block] = 0
            t = np.minimum(t, np.nextafter(problem.delta / band.max(initial=UNDERFLOW_GUARD), 0))
    violations = (
        (compute_distances(rows[:, :2]) - compute_distances(rows[:, 2:])) * t + problem.comparisons.margins
    ).upper
    losses = {"hinge": lambda s: np.maximum(s, 0), "logistic": bound_softplus}[problem.loss.name](violations)
    slack = (Ball(losses) * problem.comparisons.weights).sum() * problem.beta
    return float(np.fmax(((variance - trace * problem.gamma) * t - slack).lower, -np.inf))


def _apply_laplacian(pairs: np.ndarray, weights: Ball, points: Ball) -> Ball:
    n, (i, j) = len(points.centre), pairs.T
    term_count = np.bincount(pairs.ravel()).max() + 2  # one sum for an item's degree, and one for the products

    def multiply_by_graph(entries: Any, sign: int, right: Any) -> Any:
        adjacency = sp.csr_array((np.tile(entries, 2), (np.r_[i, j], np.r_[j, i])), shape=(n, n))
        return adjacency.sum(axis=1)[:, None] * right + sign * (adjacency @ right)

    radius = multiply_by_graph(weights.compute_summand_radius(2 * term_count), 1, abs(points.centre) + points.radius)
    radius += multiply_by_graph(abs(weights.centre), 1, points.radius)
    return Ball.from_rounded(multiply_by_graph(weights.centre, -1, points.centre), radius)


def compute_upper_bound(
    problem: "Problem", alpha: np.ndarray, bounded_pairs: np.ndarray, mu: np.ndarray, uniform_mu_shift: float
) -> float:
    """Bound the optimum from above. Return inf if the multipliers cannot be made provably feasible.

    `mu` belongs to the item pairs `bounded_pairs`, of shape (n_bounded, 2). `uniform_mu_shift` is added to every mu_ij.
    """
    n, rows, delta = problem.n, problem.comparisons.pairs, problem.delta or 0.0
    slack_costs = Ball(problem.comparisons.weights) * problem.beta
    alpha_fractions = np.clip(alpha / np.maximum(slack_costs.centre, UNDERFLOW_GUARD), 0, 1)
    alpha_ball, mu_ball = slack_costs * alpha_fractions, Ball(np.maximum(mu, 0) * bool(delta))
    dual_objective = mu_ball.sum() * delta - (alpha_ball * problem.comparisons.margins).sum()
    if problem.loss.name == "logistic":
        dual_objective += sum(
            (
                (slack_costs * p * enclose_log(p.upper)).sum()
                for p in (Ball(alpha_fractions), Ball(1.0) - alpha_fractions)
            ),
            Ball(0.0),
        )
    pairs = np.vstack([rows[:, :2], rows[:, 2:], bounded_pairs])
    pair_weights = _concatenate_balls([alpha_ball, alpha_ball * -1, mu_ball]) * (pairs[:, 0] != pairs[:, 1])

    kernel_terms, prior_terms = [], []
    for R in (kernel.root for kernel in problem.kernels):
        if not problem.gamma and not problem.diagonal and R.shape[1] >= n:
            R = np.eye(n, n - 1)  # only the span of R matters then, and the constant vector would make S singular
        HR = _centre_root(R)
        column_sums = HR.sum(axis=0)
        n_RHR = HR.T @ HR * n - column_sums[:, None] * column_sums
        kernel_terms.append((R, HR.T @ _apply_laplacian(pairs, pair_weights, HR), n_RHR))
    for prior in problem.priors:
        unit_vectors = Ball(prior.unit_vectors)
        column_sums = unit_vectors.sum(axis=0)
        e_sum = (
            (unit_vectors * unit_vectors).sum() - (column_sums * column_sums).sum() + n * (n - 1)
        )  # the sum of e_q(i,j) over i < j
        prior_terms.append(
            (
                Ball(prior.kappa) * problem.gamma,
                (pair_weights * (Ball(1.0) - unit_vectors.compute_row_products(pairs))).sum() * 2,
                e_sum,
            )
        )

    def is_feasible(t: float, mu_shift: float) -> bool:
        if not all(
            (cost + weighted_e_sum * t + e_sum * mu_shift).lower >= 0 for cost, weighted_e_sum, e_sum in prior_terms
        ):
            return False
        for R, RLR, n_RHR in kernel_terms:
            S = RLR * t + n_RHR * (Ball(mu_shift) - 2 * bool(delta)) + problem.gamma * np.eye(R.shape[1])
            R_nonzero = Ball(R[R.any(axis=1)])
            if not (((R_nonzero @ S * R_nonzero).sum(1).lower >= 0).all() if problem.diagonal else is_semidefinite(S)):
                return False
        return True

    # Try t times the multipliers with `mu_shift` added to every mu_ij, least perturbed first. The entropy term is
    # convex and is 0 at 0, so t times it is at least its value at t times the multipliers.
    candidates = [
        (1 - margin, (max(uniform_mu_shift, 0) + extra_shift) * bool(delta))
        for margin in FEASIBILITY_MARGINS
        for extra_shift in (0, 4 * margin)
    ]
    bounds = {
        (t, mu_shift): float((dual_objective * t + Ball(mu_shift) * delta * (n * (n - 1) // 2)).upper)
        for t, mu_shift in candidates
    }
    sorted_candidates = sorted(bounds, key=lambda candidate: abs(bounds[candidate] - bounds[candidates[0]]))
    return next(
        (
            bounds[candidate]
            for candidate in sorted_candidates
            if bounds[candidate] < np.inf and is_feasible(*candidate)
        ),
        np.inf,
    )
