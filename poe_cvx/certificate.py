"""The certificate: a lower and an upper bound on the optimum of Algorithm 1, which `program.problem` states.

Both are recomputed in float64 from the factors N^p and the multipliers that a solver returns. docs/proof.md has the
derivation, in the same symbols.

Lower bound. W^p = N^p' N^p is positive semidefinite by construction. If every d(i,j) <= Delta, it is feasible with
xi_c = max(0, m_c + d(closer_c) - d(farther_c)), and

    optimum  >=  sum_ij d(i,j)  -  beta sum_c w_c xi_c  -  gamma (sum_p Tr(W^p K^p) + sum_q kappa_q lambda_q).

Upper bound (weak duality). Take 0 <= alpha_c <= beta w_c for the comparisons, and mu_ij >= 0 for the diameter
constraints. Let L be the graph Laplacian in which each closer pair has weight alpha_c, each farther pair -alpha_c,
and each bounded pair mu_ij. With H K H = U diag(lambda) U' and C = diag(gamma / lambda - 2n), the multipliers are
dual feasible if

    S   = C + U'LU                                      is positive semidefinite, for each kernel, and
    s_q = gamma kappa_q + sum_{i<j} weight_ij e_q(i,j)  >= 0, for each prior.

For a diagonal W, only the diagonal of S must be nonnegative. Then

    optimum  <=  Delta sum_{i<j} mu_ij  -  sum_c alpha_c m_c  +  sum_c beta w_c loss*(alpha_c / (beta w_c)),

where the conjugate loss* is 0 for the hinge, and minus the binary entropy for the logistic loss.

Infeasible multipliers are repaired in whichever of two ways applies and gives the tighter bound:

- Shift. If the least eigenvalue of any S is -e, add e / n to every mu_ij. That adds e to every eigenvalue.
- Scale. If C > 0, divide alpha and mu by the largest eigenvalue of -C^(-1/2) U'LU C^(-1/2).

The design kernel without Delta is tested in the items' own basis, where S = gamma K^-1 + L.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.program.design_kernel import DesignKernelMatrix
from poe_cvx.program.kernel_matrix import SYMMETRY_RTOL
from poe_cvx.program.pairs import bound_diameter, compute_diameter, encode_pairs
from poe_cvx.program.prior import MAX_PRIOR_DISTANCE
from poe_cvx.program.problem import KernelBasis, Problem

# Entries of C are capped at this multiple of 2n + max |U'LU|. Lowering C keeps the bound valid, and the round-off
# of larger entries would swamp the other terms of S.
MAX_COST_RATIO = 1e8
CERTIFICATE_RTOL = 1e-8  # round-off allowed in a relative gap, and in d(i,j) / Delta


class Multipliers(NamedTuple):
    """The Lagrange multipliers of Algorithm 1.

    Attributes
    ----------
    alpha : ndarray of shape (n_comparisons,)
        The multipliers alpha_c of the comparisons.
    pairs : ndarray of int, shape (n_bounded, 2)
        The item pairs (i, j) that `mu` refers to. Every other pair has mu_ij = 0.
    mu : ndarray of shape (n_bounded,)
        The multipliers mu_ij of the constraints d(i,j) <= Delta.
    """

    alpha: FloatArray
    pairs: IntArray
    mu: FloatArray

    @classmethod
    def from_alpha(cls, alpha: FloatArray) -> "Multipliers":
        """Return the multipliers with this `alpha` and mu = 0."""
        return cls(alpha, np.empty((0, 2), dtype=np.int64), np.empty(0))


class DualPoint(NamedTuple):
    """Multipliers that are dual feasible once `uniform_mu_shift` is added to every mu_ij, and their upper `bound`."""

    multipliers: Multipliers
    uniform_mu_shift: float
    bound: float


class ObjectiveTerms(NamedTuple):
    """The three terms of the objective, variance - slack - trace, at one point. See `Certificate`."""

    variance: float
    slack: float
    trace: float


@dataclass(frozen=True)
class Certificate:
    """Bounds on the optimum of Algorithm 1: `objective` <= optimum <= `bound`.

    Attributes
    ----------
    variance : float
        sum_ij d(i,j), without the priors; 0 if the problem has no Delta.
    slack : float
        beta sum_c w_c xi_c, or the corresponding sum of another loss.
    trace : float
        gamma (sum_p Tr(W^p K^p) + sum_q kappa_q lambda_q).
    bound : float
        The upper bound.
    tie_cost : float
        The mean cost of a comparison whose two distances are equal.
    """

    variance: float
    slack: float
    trace: float
    bound: float
    tie_cost: float

    @property
    def objective(self) -> float:
        """The lower bound: variance - slack - trace."""
        return self.variance - self.slack - self.trace

    @property
    def gap_denominator(self) -> float:
        """The denominator of `gap`: |objective|, with `tie_cost` as a floor for an optimum near zero.

        The floor is capped at the sum of the terms, since at a very high beta `tie_cost` is far above the optimum.
        """
        return max(abs(self.objective), min(self.tie_cost, self.variance + self.slack + self.trace))

    @property
    def gap(self) -> float:
        """The relative duality gap, (bound - objective) / gap_denominator. It is invariant to scaling the objective."""
        return (self.bound - self.objective) / self.gap_denominator

    def is_within_tolerance(self, tol: float) -> bool:
        """Test whether the certificate proves optimality to within `tol`.

        Parameters
        ----------
        tol : float
            The largest acceptable relative gap.

        Returns
        -------
        bool
            False also if `gap` < -CERTIFICATE_RTOL, since round-off has then invalidated the bounds.
        """
        return -CERTIFICATE_RTOL <= self.gap <= tol

    @property
    def gap_in_violations(self) -> float:
        """bound - objective in units of `tie_cost`: the equivalent number of tied comparisons."""
        return (self.bound - self.objective) / self.tie_cost


def certify(problem: Problem, factors: tuple[FloatArray, ...], multipliers: Multipliers) -> Certificate:
    """Compute the certificate of a primal point and its multipliers.

    Parameters
    ----------
    problem : Problem
    factors : tuple of ndarray
        N^p of shape (rank, n) for each kernel, and then the priors' factors. They are not rescaled.
    multipliers : Multipliers
        They need not be dual feasible: they are repaired first.

    Returns
    -------
    Certificate
        Its `slack` is infinite if some d(i,j) exceeds Delta.

    Raises
    ------
    InputError
        If `problem.diagonal` is set and some W^p is not diagonal, or a factor has the wrong shape or is not finite.

    Warns
    -----
    DataWarning
        If a factor is symmetric and not diagonal, as W is. `score_candidate` takes W.
    """
    _check_factors(problem, factors)
    ray = PrimalRay(problem, factors)
    terms = (
        ray.compute_terms(1.0)
        if ray.max_scale >= 1 - CERTIFICATE_RTOL
        else ray.compute_terms(1.0)._replace(slack=np.inf)
    )
    return Certificate(*terms, repair_multipliers(problem, multipliers).bound, problem.tie_cost)


def _check_factors(problem: Problem, factors: tuple[FloatArray, ...]) -> None:
    widths, shapes = [zero.shape[1] for zero in problem.make_zero_factors()], list(map(np.shape, factors))
    if [shape[1:] for shape in shapes] != [(width,) for width in widths]:
        raise InputError(f"factors have the shapes {shapes}; expected {', '.join(f'(rank, {n})' for n in widths)}")
    for index, N in enumerate(map(np.asarray, factors)):
        if not np.isfinite(N).all():
            raise InputError(f"factors[{index}] contains inf or nan; every entry must be finite")
        is_square = N.shape[0] == N.shape[1]
        if is_square and np.triu(N, 1).any() and np.abs(N - N.T).max() <= SYMMETRY_RTOL * np.abs(N).max():
            message = f"factors[{index}] is symmetric like W, but is read as N with W = N'N; score_candidate takes W"
            warnings.warn(message, DataWarning, stacklevel=3)


class PrimalRay:
    """The multiples t W of one primal point, along which the lower bound is maximised.

    Parameters
    ----------
    problem : Problem
    factors : tuple of ndarray
        N^p of shape (rank, n) for each kernel, and then the priors' factors.

    Attributes
    ----------
    max_scale : float
        Every t <= max_scale satisfies the diameter bound. If it is below 2, it is the largest such t.

    Raises
    ------
    InputError
        If `problem.diagonal` is set and some W^p is not diagonal.
    """

    def __init__(self, problem: Problem, factors: tuple[FloatArray, ...]) -> None:
        self._problem = problem
        self._factors = factors = tuple(np.asarray(factor, dtype=np.float64) for factor in factors)
        if problem.diagonal and any((np.count_nonzero(factor, axis=1) > 1).any() for factor in factors):
            raise InputError("problem.diagonal requires a diagonal W, but a row of N has several nonzero entries")
        points, prior_weights = problem.place(factors), problem.compute_prior_weights(factors)
        traces = (kernel.compute_trace(factor) for factor, kernel in zip(factors, problem.kernels, strict=False))
        self._distance_differences = problem.compute_distance_differences(points, prior_weights)
        self._variance = problem.variance_coefficient * float(np.square(points).sum())
        self._trace = float(problem.gamma * sum(traces) + problem.prior_costs @ prior_weights)
        max_distance = _compute_max_distance(problem, points, prior_weights, problem.delta) if problem.delta else 0.0
        self.max_scale = problem.delta / max_distance if problem.delta and max_distance else np.inf

    def compute_terms(self, t: float) -> ObjectiveTerms:
        """Return the terms of the objective at t W."""
        slack = self._problem.compute_slack_term(t * self._distance_differences)
        return ObjectiveTerms(t * self._variance, slack, t * self._trace)

    def find_best_point(self) -> tuple[tuple[FloatArray, ...], ObjectiveTerms]:
        """Return the factors and the objective terms of the best feasible t W."""
        problem = self._problem
        t = problem.loss.find_best_scale(
            self._variance - self._trace, self._distance_differences, problem.comparisons.margins, problem.slack_costs
        )
        t = min(t, self.max_scale)
        return tuple(np.sqrt(t) * factor for factor in self._factors), self.compute_terms(t)


def _compute_max_distance(problem: Problem, points: FloatArray, prior_weights: FloatArray, delta: float) -> float:
    """Return max d(i,j), priors included, or a cheap upper bound on it if that is below Delta / 2."""
    if (distance_bound := bound_diameter(points) + MAX_PRIOR_DISTANCE * prior_weights.sum()) < delta / 2:
        return distance_bound
    active_priors = [(weight, prior) for weight, prior in zip(prior_weights, problem.priors, strict=True) if weight]
    points = np.hstack([points, *(np.sqrt(weight) * prior.unit_vectors for weight, prior in active_priors)])
    return compute_diameter(points, sum(weight * prior.squared_norm_deficits for weight, prior in active_priors))


def repair_multipliers(
    problem: Problem, multipliers: Multipliers, bases: tuple[KernelBasis, ...] | None = None
) -> DualPoint:
    """Make multipliers dual feasible, by the scaling or the shift that gives the least upper bound.

    Parameters
    ----------
    problem : Problem
    multipliers : Multipliers
        Any values. They are first clipped to 0 <= alpha_c <= beta w_c and mu_ij >= 0.
    bases : tuple of KernelBasis, optional
        The basis U in which each S is tested. The default, `problem.full_bases`, includes the numerically negligible
        eigenvalues. With smaller bases, the bound holds only for points in their span.

    Returns
    -------
    DualPoint
        Its bound is infinite if the multipliers are not finite.
    """
    alpha = np.clip(np.asarray(multipliers.alpha, dtype=np.float64), 0, problem.slack_costs)
    mu = np.maximum(np.asarray(multipliers.mu, dtype=np.float64), 0) * (problem.delta is not None)
    bounded_codes = encode_pairs(multipliers.pairs[:, 0], multipliers.pairs[:, 1], problem.n)
    pairs, constraint_matrix = problem.build_constraint_matrix(bounded_codes)
    pair_weights = constraint_matrix.T @ np.concatenate([alpha, mu])

    if kernel := problem.sparse_kernel:
        L = pairs.build_laplacian(pair_weights / problem.gamma)
        if not np.isfinite(L.data).all():
            return DualPoint(multipliers, 0.0, np.inf)
        alpha = alpha / (1 + _compute_sparse_infeasibility(kernel, L))
        return DualPoint(Multipliers(alpha, multipliers.pairs, mu), 0.0, compute_dual_objective(problem, alpha, 0.0))

    # The blocks of S = C + U'LU, one per kernel. A vector represents a diagonal matrix.
    C_blocks, ULU_blocks = [], []
    for basis in bases or problem.full_bases:
        if len(basis.eigenvalues):
            U = basis.vectors
            LU = pairs.apply_laplacian(pair_weights, U)
            C_blocks.append(problem.compute_cost_diagonal(basis))
            ULU_blocks.append((U * LU).sum(axis=0) if problem.diagonal else U.T @ LU)
    if problem.priors:  # one more block holds the s_q, scaled so that adding e / n to every mu_ij adds e here too
        prior_scales = problem.n / np.array([prior.distance_sum for prior in problem.priors])
        C_blocks.append(prior_scales * problem.prior_costs)
        ULU_blocks.append(
            prior_scales * (problem.compute_prior_coefficients(bounded_codes) @ np.concatenate([alpha, mu]))
        )
    if not all(np.isfinite(array).all() for array in (alpha, mu, *ULU_blocks)):
        return DualPoint(multipliers, 0.0, np.inf)

    def make_dual_point(scale: float, uniform_mu_shift: float) -> DualPoint:
        mu_sum = scale * mu.sum() + uniform_mu_shift * problem.n * (problem.n - 1) / 2
        bound = compute_dual_objective(problem, scale * alpha, mu_sum)
        return DualPoint(Multipliers(scale * alpha, multipliers.pairs, scale * mu), uniform_mu_shift, bound)

    # Scale: if C > 0, zero multipliers are strictly feasible, and so is a small enough multiple of any others.
    scaled_point, e_lower_bound = DualPoint(multipliers, 0.0, np.inf), 0.0
    if all(C.min() > 0 for C in C_blocks):
        relative_infeasibility = _compute_infeasibility(
            [_normalize_dual_slack(ULU, C) for C, ULU in zip(C_blocks, ULU_blocks, strict=True)]
        )
        scaled_point = make_dual_point(1 / (1 + relative_infeasibility), 0.0)
        e_lower_bound = relative_infeasibility * min((C.min() for C in C_blocks), default=0.0)
    # Shift: computing e takes another eigendecomposition, so skip it if even its lower bound cannot do better.
    if problem.delta is None or scaled_point.bound <= make_dual_point(1.0, e_lower_bound / problem.n).bound:
        return scaled_point
    max_cost = MAX_COST_RATIO * (
        problem.variance_coefficient + max((np.abs(ULU).max() for ULU in ULU_blocks), default=0)
    )
    e = _compute_infeasibility(
        [_add_diagonal(ULU, np.minimum(C, max_cost)) for C, ULU in zip(C_blocks, ULU_blocks, strict=True)]
    )
    return min(scaled_point, make_dual_point(1.0, e / problem.n), key=lambda point: point.bound)


def compute_dual_objective(problem: Problem, alpha: FloatArray, mu_sum: float) -> float:
    """Return the upper bound that the multipliers give if they are dual feasible."""
    bound = (problem.delta or 0.0) * mu_sum - alpha @ problem.comparisons.margins
    return float(bound + problem.loss.compute_conjugate(alpha, problem.slack_costs))


def _compute_sparse_infeasibility(kernel: DesignKernelMatrix, L: sp.csr_array) -> float:
    """Return the least e >= 0 for which (1 + e) K^-1 + `L` is positive semidefinite.

    An iterative eigensolver could miss an eigenvalue, so this factorises, in place. A random graph's factor is dense.
    """
    from scipy.linalg import eigh, lapack  # numpy's would need three n x n arrays

    if not L.count_nonzero():
        return 0.0
    S, entries = kernel.build_dense_cost(), L.tocoo()
    S[entries.row, entries.col] += entries.data
    R, status = lapack.dpotrf(S.T, clean=False, overwrite_a=True)
    if status == 0 and np.isfinite(R[-1, -1]):  # OpenBLAS accepts a NaN pivot
        return 0.0
    in_place = {"overwrite_a": True, "overwrite_b": True}
    least = eigh(L.toarray(out=S).T, kernel.build_dense_cost().T, eigvals_only=True, subset_by_index=(0, 0), **in_place)
    return max(0.0, -1 - float(least[0]))


def _add_diagonal(matrix: FloatArray, diagonal: FloatArray) -> FloatArray:
    """Return matrix + diag(diagonal). A one-dimensional `matrix` represents a diagonal matrix."""
    return matrix + (diagonal if matrix.ndim == 1 else np.diag(diagonal))


def _normalize_dual_slack(ULU: FloatArray, C: FloatArray) -> FloatArray:
    """Return C^(-1/2) S C^(-1/2) = I + C^(-1/2) U'LU C^(-1/2)."""
    scaled = ULU / (C if ULU.ndim == 1 else np.outer(np.sqrt(C), np.sqrt(C)))
    return _add_diagonal(scaled, np.ones_like(C))


def _compute_infeasibility(S_blocks: list[FloatArray]) -> float:
    """Return e = max(0, -least eigenvalue of any block). A one-dimensional block represents a diagonal matrix."""
    # Not scipy.linalg: it loads a second BLAS thread pool, which competes with numpy's for the cores.
    e = 0.0
    for S in S_blocks:
        if S.ndim == 1:
            e = max(e, -float(S.min()))
        elif not _is_positive_definite(_add_diagonal(S, np.full(len(S), e))):
            e = max(e, -float(np.linalg.eigvalsh(S)[0]))
    return e


def _is_positive_definite(matrix: FloatArray) -> bool:
    """Test by a Cholesky factorisation, which is much cheaper than computing the least eigenvalue."""
    try:
        return bool(np.isfinite(np.linalg.cholesky(matrix)[-1, -1]))
    except np.linalg.LinAlgError:
        return False
