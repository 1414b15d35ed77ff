"""A primal-dual interior-point method for a diagonal W under the hinge loss, which is a linear program (LP).

x holds each diag(G^p) and then the prior weights, and c holds each diag(C^p) and then gamma kappa_q. The constraint
values A x + b are m_c + d(closer_c) - d(farther_c) and d(i,j) - Delta. The LP minimises the negated objective:

    minimise  c'x + u'xi   subject to  A x + b = xi - surplus,   x, xi, surplus >= 0
    maximise  b'y          subject to  z = c + A'y,  t = u - y,   z, t, y >= 0                (its dual)

For a comparison u = beta w_c. For a diameter constraint u exceeds every optimal mu, so the penalty is exact. The
complementary pairs are (x, z), (xi, t) and (surplus, y). One iteration is

    1. a Mehrotra predictor-corrector step, with Gondzio's centrality correctors
    2. column generation: add variables with a negative reduced cost c + A'y
    3. constraint generation: update the working set of diameter constraints

The method is insensitive to poor scaling. SciPy's HiGHS is not used because it expects a sparse A, and A is dense.
"""

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.program.problem import Problem, make_prior_factors
from poe_cvx.solvers.linalg import cholesky, solve_cholesky
from poe_cvx.solvers.solution import Incumbent
from poe_cvx.solvers.working_set import WorkingSet

MAX_FLOPS_PER_ITERATION = 3e10  # rows times variables squared
MAX_LP_ENTRIES = 3e7  # of A
MAX_LP_ITERATIONS = 100
LP_SCREENING_TOLERANCE = 0.1  # pairs with d > (1 - this) Delta are candidates for the working set
MAX_NEW_PAIRS_PER_ITEM = 2  # in one iteration
MIN_INITIAL_COLUMNS = 200
MAX_NEW_COLUMN_FRACTION = 0.025  # of the current columns, in one iteration
LP_COLUMN_BLOCK_SIZE = 32  # columns computed at a time, to stay in the CPU cache
# The normal matrix is formed in float32 while both thresholds are exceeded.
MIN_FLOAT32_COMPLEMENTARITY_RATIO = 1e-2  # relative to the initial complementarity
MIN_FLOAT32_ENTRIES = 1e6  # of A
FRACTION_TO_BOUNDARY = 0.95
MAX_CENTRALITY_CORRECTORS = 6
CENTRALITY_RATIO = 5.0  # a corrector moves the complementarity products to within this factor of their target


def is_tractable_lp(problem: Problem) -> bool:
    """Return whether `problem` is an LP that is small enough for a dense constraint matrix."""
    n_variables = sum(len(kernel_basis.eigenvalues) for kernel_basis in problem.bases)
    n_entries = (len(problem.comparisons) + problem.n) * n_variables
    max_entries = min(MAX_LP_ENTRIES, MAX_FLOPS_PER_ITERATION / (n_variables or 1))
    return problem.diagonal and not problem.loss.is_smooth and 0 < n_entries < max_entries


def run_solver(problem: Problem, incumbent: Incumbent, initial_x: FloatArray) -> None:
    """Run the interior-point method until `incumbent` has a stop reason, or for `MAX_LP_ITERATIONS`.

    Parameters
    ----------
    problem : Problem
        A program for which `is_tractable_lp` holds.
    incumbent : Incumbent
        Receives the iterates once the complementarity is near the tolerance.
    initial_x : ndarray of shape (n_variables,)
        A nonnegative estimate of x. The initial columns include its support.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the normal matrix is not numerically positive definite.
    """
    n_comparisons, margins, delta = len(problem.comparisons), problem.comparisons.margins, problem.delta or 0.0
    U = np.hstack([kernel_basis.vectors for kernel_basis in problem.bases])
    c = np.concatenate([*map(problem.compute_cost_diagonal, problem.bases), problem.prior_costs])
    cost_scales = np.abs(c) + 2 * problem.variance_coefficient
    mu_upper_bound = 2 * (problem.max_variance + problem.slack_costs @ margins) / (delta or 1.0)

    def compute_columns(working_set: WorkingSet, indices: IntArray) -> FloatArray:
        A, is_prior = np.empty((len(working_set.upper_bounds), len(indices)), order="F"), indices >= U.shape[1]
        A[:, is_prior] = working_set.prior_coefficients[indices[is_prior] - U.shape[1]].T
        for block in np.array_split(np.flatnonzero(~is_prior), 1 + len(indices) // LP_COLUMN_BLOCK_SIZE):
            A[:, block] = working_set.matrix @ np.square(working_set.pairs.incidence @ U[:, indices[block]])
        return A

    def compute_reduced_costs(working_set: WorkingSet, y: FloatArray) -> FloatArray:
        """Return c + A'y for every variable, without forming A."""
        LU = working_set.pairs.apply_laplacian(working_set.matrix.T @ y, U)
        return c + np.r_[np.einsum("ij,ij->j", U, LU), working_set.prior_coefficients @ y]

    working_set, b = WorkingSet(problem, np.empty(0, dtype=np.int64)), margins
    columns = np.argsort(-initial_x, kind="stable")[: max(MIN_INITIAL_COLUMNS, np.count_nonzero(initial_x))]
    A = compute_columns(working_set, columns)
    x = initial_x[columns] + (3 * initial_x.sum() + problem.distance_scale * problem.n) / len(columns)
    residuals = A @ x + b
    xi, surplus = (np.abs(residuals).mean() / 3 + signed.clip(0) for signed in (residuals, -residuals))
    y = t = problem.slack_costs / 2 + problem.slack_costs.mean() * 1e-12
    z = np.abs(c[columns] + y @ A) + np.mean(y * surplus) / x
    complementarity = initial_complementarity = x @ z + xi @ t + surplus @ y

    for _ in range(MAX_LP_ITERATIONS):
        incumbent.iterations += 1
        is_early = complementarity > MIN_FLOAT32_COMPLEMENTARITY_RATIO * initial_complementarity
        dtype = np.float32 if is_early and A.size > MIN_FLOAT32_ENTRIES else np.float64
        (x, xi, surplus), (z, t, y) = _take_newton_step(A, c[columns], b, [x, xi, surplus], [z, t, y], dtype)
        complementarity, full_x = x @ z + xi @ t + surplus @ y, np.zeros(len(c))
        full_x[columns] = x
        if incumbent.stop_reason or complementarity < 10 * incumbent.tol * incumbent.certificate.gap_denominator:
            incumbent.update(_compute_factors(problem, full_x), working_set.to_multipliers(y))
        if (
            incumbent.stop_reason
            or A.size > 2 * MAX_LP_ENTRIES
            or complementarity < 1e-13 * incumbent.certificate.gap_denominator
        ):
            return
        # New columns and rows start at the mean complementarity product, which preserves centrality.
        mean_product = complementarity / (len(x) + 2 * len(y))
        reduced_costs = compute_reduced_costs(working_set, y) / cost_scales
        reduced_costs[columns] = 0
        n_entering = min(int(MAX_NEW_COLUMN_FRACTION * len(x)), np.count_nonzero(reduced_costs < 0))
        if len(entering := np.argsort(reduced_costs)[:n_entering]):
            entering_z = (0.1 - reduced_costs[entering]) * cost_scales[entering]
            columns, x, z = np.r_[columns, entering], np.r_[x, mean_product / entering_z], np.r_[z, entering_z]
            A = np.vstack([A.T, compute_columns(working_set, entering).T]).T
        gram_diagonal, prior_weights = np.split(full_x, [U.shape[1]])
        X = U[:, gram_diagonal > 0] * np.sqrt(gram_diagonal[gram_diagonal > 0])
        updated = working_set.update(X, prior_weights, y, LP_SCREENING_TOLERANCE, MAX_NEW_PAIRS_PER_ITEM)
        if updated is not working_set:
            xi, surplus, t, y = updated.remap_values(working_set, np.array([xi, surplus, t, y]))
            working_set, is_new = updated, y == 0
            A, b = compute_columns(working_set, columns), np.r_[margins, np.full(len(y) - n_comparisons, -delta)]
            surplus[is_new] = np.maximum(-A[is_new] @ x - b[is_new], LP_SCREENING_TOLERANCE * delta)
            y[is_new] = mean_product / surplus[is_new]
            t[is_new], xi[is_new] = mu_upper_bound, mean_product / mu_upper_bound


def _take_newton_step(
    A: FloatArray, c: FloatArray, b: FloatArray, primal: list[FloatArray], dual: list[FloatArray], dtype: type
) -> tuple[list[FloatArray], list[FloatArray]]:
    """Return the next `primal` = (x, xi, surplus) and `dual` = (z, t, y). The normal matrix is formed in `dtype`."""
    (x, xi, surplus), (z, t, y) = primal, dual
    theta = xi / t + surplus / y
    scaled_A = np.multiply(A, theta[:, None] ** -0.5, dtype=dtype)
    normal_matrix = scaled_A.T @ scaled_A + np.diag(z / x)
    # The ridge is needed because duplicate items give equal columns.
    R = cholesky(normal_matrix + 50 * np.finfo(dtype).eps * np.diag(normal_matrix.diagonal()))
    primal_residual, dual_residual = A @ x + b - xi + surplus, c + y @ A - z
    split_indices, iterate = (len(x), len(x) + len(y)), np.array([np.concatenate(primal), np.concatenate(dual)])

    def solve_newton_system(rhs: FloatArray) -> FloatArray:
        """Return the primal and dual directions that cancel both residuals and add `rhs` to the products."""
        x_rhs, xi_rhs, surplus_rhs = np.split(rhs, split_indices)
        row_rhs = xi_rhs / t - surplus_rhs / y - primal_residual
        dx = solve_cholesky(R, x_rhs / x - dual_residual + (row_rhs / theta) @ A)
        dy = (A @ dx - row_rhs) / theta
        primal_direction = np.r_[dx, (xi_rhs + xi * dy) / t, (surplus_rhs - surplus * dy) / y]
        return np.array([primal_direction, np.r_[dy @ A + dual_residual, -dy, dy]])

    def compute_step_lengths(direction: FloatArray) -> FloatArray:
        """Return the primal and dual step lengths by the fraction-to-boundary rule, with shape (2, 1)."""
        return FRACTION_TO_BOUNDARY / (-direction / iterate).max(axis=1, keepdims=True, initial=FRACTION_TO_BOUNDARY)

    products = iterate.prod(axis=0)
    direction, mean_product = solve_newton_system(-products), products.mean()
    affine_mean_product = (iterate + compute_step_lengths(direction) * direction).prod(axis=0).mean()
    target = mean_product * min(affine_mean_product / mean_product, 1) ** 3
    rhs = target - products - direction.prod(axis=0)
    direction = solve_newton_system(rhs)
    for _ in range(MAX_CENTRALITY_CORRECTORS):
        trial_products = (iterate + np.minimum(1.5 * compute_step_lengths(direction) + 0.2, 1) * direction).prod(axis=0)
        centered_products = trial_products.clip(target / CENTRALITY_RATIO, target * CENTRALITY_RATIO)
        rhs += np.maximum(centered_products - trial_products, -target * CENTRALITY_RATIO)
        corrected_direction = solve_newton_system(rhs)
        if compute_step_lengths(corrected_direction).sum() < 1.02 * compute_step_lengths(direction).sum():
            break
        direction = corrected_direction
    iterate += compute_step_lengths(direction) * direction
    return np.split(iterate[0], split_indices), np.split(iterate[1], split_indices)


def _compute_factors(problem: Problem, x: FloatArray) -> tuple[FloatArray, ...]:
    """Return the factors N^p and the priors' factors, for the LP variables `x`."""
    split_indices = np.cumsum([len(kernel_basis.eigenvalues) for kernel_basis in problem.bases])
    *gram_diagonals, prior_weights = np.split(x, split_indices)
    factors = (
        problem.compute_factor(kernel_basis, np.diag(np.sqrt(diagonal)))
        for kernel_basis, diagonal in zip(problem.bases, gram_diagonals, strict=True)
    )
    return (*factors, *make_prior_factors(prior_weights))
