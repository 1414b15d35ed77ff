"""Algorithm 1 in CVXPY: verbatim, in an exact reduced form that scales to more items, and from a `StandardForm`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy.linalg as la
import scipy.sparse as sp

from poe_cvx.certificate import Multipliers
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.program.problem import KernelBasis, Problem, make_prior_factors
from poe_cvx.solvers.pivots import PivotBasis
from poe_cvx.solvers.solution import compute_psd_root
from poe_cvx.solvers.standard_form import StandardForm


@dataclass(frozen=True, eq=False, repr=False)
class CvxpyProgram:
    """Algorithm 1 in CVXPY, with a handle for each part. All expressions and parameters are in the paper's units.

    Attributes
    ----------
    problem : cvxpy.Problem
        The unsolved problem.
    source : Problem
        The arrays that it was built from.
    distances : cvxpy.Expression of shape (n, n)
        The squared distances d(i,j), priors included.
    variance, slack, trace : cvxpy.Expression
        The terms of the objective, which is variance - beta slack - gamma trace.
    beta, gamma : cvxpy.Parameter
    delta : cvxpy.Parameter or None
        The diameter bound, if there is one.
    constraints : dict of str to cvxpy.Constraint
        "order", with a row for each comparison; "diameter", with one for each pair i < j, if there is a Delta; and in
        the reduced form "gram", which defines the distances.
    get_factors : callable
        After a solve, returns each N^p, of shape (rank, n), and then the priors' factors.
    objective_scale, multiplier_scale : float
        The value of `problem` and the constraints' dual values, times these, are in the paper's units.
    """

    problem: cp.Problem
    source: Problem
    distances: cp.Expression
    variance: cp.Expression
    slack: cp.Expression
    trace: cp.Expression
    beta: cp.Parameter
    gamma: cp.Parameter
    delta: cp.Parameter | None
    constraints: dict[str, cp.Constraint]
    get_factors: Callable[[], tuple[FloatArray, ...]]
    objective_scale: float = 1.0
    multiplier_scale: float = 1.0

    @property
    def objective(self) -> cp.Expression:
        """The expression that is maximised."""
        return self.objective_scale * self.problem.objective.expr

    def modify(self, objective: cp.Expression | None = None, **constraints: cp.Constraint | None) -> "CvxpyProgram":
        """Return a changed program, which shares this one's variables and parameters.

        Parameters
        ----------
        objective : cvxpy.Expression, optional
            A concave expression to maximise instead of `objective`.
        **constraints : cvxpy.Constraint or None
            Constraints to add or replace, by name. None removes one.

        Raises
        ------
        InputError
            If a constraint to remove does not exist.
        """
        if unknown := [name for name, value in constraints.items() if value is None and name not in self.constraints]:
            raise InputError(f"there is no constraint {unknown[0]!r} to remove; expected one of {[*self.constraints]}")
        merged = {name: value for name, value in (self.constraints | constraints).items() if value is not None}
        sense = type(self.problem.objective)
        scaled_objective = self.problem.objective if objective is None else sense(objective / self.objective_scale)
        return replace(self, problem=cp.Problem(scaled_objective, [*merged.values()]), constraints=merged)

    def get_multipliers(self) -> Multipliers:
        """After a solve, return the dual values of "order" and "diameter"; 0 if `modify` removed or resized one."""
        pairs = np.column_stack(np.triu_indices(self.source.n if self.delta is not None else 0, 1))
        alpha, mu = (
            self.multiplier_scale * np.atleast_1d(self.constraints[name].dual_value)
            if name in self.constraints and self.constraints[name].size == size
            else np.zeros(size)
            for name, size in [("order", len(self.source.comparisons)), ("diameter", len(pairs))]
        )
        return Multipliers(alpha, pairs, mu)


def verbatim(problem: Problem) -> CvxpyProgram:
    """Formulate Algorithm 1 line by line, in the paper's symbols.

    Parameters
    ----------
    problem : Problem
        The arrays of the program. Each K W K has about n^4 nonzeros, which limits n to about 30.

    Returns
    -------
    CvxpyProgram
        Its `problem` has the variables W1, W2, ... of shape (n, n), or (n,) if diagonal; xi; and lambda1, lambda2, ...
    """
    n, (beta, gamma, delta) = problem.n, _make_parameters(problem)
    K = [kernel.to_dense() for kernel in problem.kernels]
    i, j, k, m = problem.comparisons.pairs.T  # a triplet (i, j, k) is the row (i, j, i, k)

    W = [_make_psd_variable(n, problem.diagonal, f"W{p + 1}") for p in range(len(K))]
    d = _gram_to_distances(cp.sum([Kp @ Wp @ Kp for Kp, Wp in zip(K, W, strict=True)]))  # Equation 3
    xi, slack = problem.loss.build_cvxpy_loss(problem.comparisons.weights)  # xi >= 0, and its sum

    variance = cp.Constant(0) if delta is None else cp.sum(d)
    trace = cp.sum([cp.trace(Wp @ Kp) for Kp, Wp in zip(K, W, strict=True)])
    priors = _PriorTerms(problem)  # not in the paper; both terms are 0 without priors
    d, trace = d + priors.distances, trace + priors.trace

    constraints = {} if delta is None else {"diameter": d[np.triu_indices(n, 1)] <= delta}
    constraints["order"] = d[i, j] + problem.comparisons.margins - xi <= d[k, m]
    program = cp.Problem(cp.Maximize(variance - beta * slack - gamma * trace), [*constraints.values()])

    def get_factors() -> tuple[FloatArray, ...]:
        return *(compute_psd_root(_get_value(Wp), problem.diagonal).T for Wp in W), *priors.get_factors()

    return CvxpyProgram(program, problem, d, variance, slack, trace, beta, gamma, delta, constraints, get_factors)


def reduced(problem: Problem) -> CvxpyProgram:
    """Formulate the same program with each kernel's Gram matrix on pivot items as the variable.

    For a kernel of nearly full rank, a distance then involves about three entries.

    Parameters
    ----------
    problem : Problem
        The arrays of the program.

    Returns
    -------
    CvxpyProgram
        Its `problem` minimises the negated objective, with distances and costs scaled to about 1.
    """
    distance_scale = (problem.is_variance_dominant and problem.delta) or problem.distance_scale
    cost_scale = problem.variance_coefficient or problem.slack_costs.mean()
    make_block = _make_diagonal_block if problem.diagonal else _make_pivot_block
    blocks = [make_block(problem, directions) for directions in problem.bases]
    gram = cp.Variable((problem.n, problem.n), symmetric=True)
    upper = np.triu_indices(problem.n)
    priors = _PriorTerms(problem)
    d = _gram_to_distances(gram) + priors.distances
    i, j, k, m = problem.comparisons.pairs.T
    beta, gamma, delta = _make_parameters(problem)
    xi, slack = problem.loss.build_cvxpy_loss(problem.comparisons.weights, distance_scale)
    variance = problem.variance_coefficient * cp.sum([block.sum_of_squares for block in blocks])
    trace = cp.sum([block.trace for block in blocks]) + priors.trace

    constraints = {"gram": gram[upper] == cp.sum([block.gram for block in blocks])[upper]}
    if delta is not None:
        constraints["diameter"] = d[np.triu_indices(problem.n, 1)] <= delta / distance_scale
    constraints["order"] = d[i, j] + problem.comparisons.margins / distance_scale - xi <= d[k, m]

    def get_factors() -> tuple[FloatArray, ...]:
        scaled_factors = (*(block.get_factor() for block in blocks), *priors.get_factors())
        return tuple(np.sqrt(distance_scale) * factor for factor in scaled_factors)

    program = cp.Problem(cp.Minimize((beta * slack + gamma * trace - variance) / cost_scale), [*constraints.values()])
    d, variance, slack, trace = (distance_scale * expression for expression in (d, variance, slack, trace))
    scales = -distance_scale * cost_scale, cost_scale
    return CvxpyProgram(
        program, problem, d, variance, slack, trace, beta, gamma, delta, constraints, get_factors, *scales
    )


class StandardProgram:
    """A `StandardForm` in CVXPY, with any loss. It has the members of `CvxpyProgram` that a solver needs."""

    def __init__(self, form: StandardForm) -> None:
        M, h, q = form.build_linear_maps()
        scalars = [cp.Variable(form.n_scalars, nonneg=True)] if form.n_scalars else []
        matrices = [cp.vec(cp.Variable((size, size), PSD=True), order="C") for size in form.block_sizes]
        self._form, self._z = form, cp.hstack([*scalars, *matrices])
        slack_costs = form.problem.slack_costs[form.relaxation.is_retained] / form.cost_scale
        xi, slack = form.problem.loss.build_cvxpy_loss(slack_costs, form.distance_scale)
        self._constraint = M @ self._z - sp.eye_array(len(h), len(slack_costs)) @ xi <= h
        self.problem = cp.Problem(cp.Minimize(q @ self._z + slack), [self._constraint])

    def get_factors(self) -> tuple[FloatArray, ...]:
        return self._form.decode_factors(_get_value(self._z))

    def get_multipliers(self) -> Multipliers:
        return self._form.decode_multipliers(np.atleast_1d(self._constraint.dual_value))


def estimate_reduced_nonzeros(problem: Problem) -> int:
    nonzero_counts = (
        problem.n**2 * len(directions.eigenvalues)
        if problem.diagonal
        else PivotBasis.from_directions(problem, directions).coefficients.nnz ** 2
        for directions in problem.bases
    )
    return sum(nonzero_counts) // 2 + 4 * len(problem.comparisons)


def _make_parameters(problem: Problem) -> tuple[cp.Parameter, cp.Parameter, cp.Parameter | None]:
    return (
        cp.Parameter(name="beta", nonneg=True, value=problem.beta),
        cp.Parameter(name="gamma", nonneg=True, value=problem.gamma),
        None if problem.delta is None else cp.Parameter(name="Delta", nonneg=True, value=problem.delta),
    )


class _PriorTerms:
    """A variable lambda_q for each prior, and their contributions to the distances and to the trace."""

    def __init__(self, problem: Problem) -> None:
        self._weights = [cp.Variable(nonneg=True, name=f"lambda{q + 1}") for q in range(len(problem.priors))]
        weighted_priors = list(zip(self._weights, problem.priors, strict=True))
        self.distances = sum(weight * prior.to_dense() for weight, prior in weighted_priors)
        self.trace = sum(weight * prior.kappa for weight, prior in weighted_priors)

    def get_factors(self) -> tuple[FloatArray, ...]:
        return make_prior_factors(np.array([_get_value(weight) for weight in self._weights]))


def _make_psd_variable(n: int, diagonal: bool, name: str) -> cp.Expression:
    return cp.diag(cp.Variable(n, nonneg=True, name=name)) if diagonal else cp.Variable((n, n), PSD=True, name=name)


class _KernelBlock(NamedTuple):
    """One kernel in the reduced form: its n x n Gram matrix, Tr(G), Tr(W K), and a function that reads N."""

    gram: cp.Expression
    sum_of_squares: cp.Expression
    trace: cp.Expression
    get_factor: Callable[[], FloatArray]


def _make_pivot_block(problem: Problem, directions: KernelBasis) -> _KernelBlock:
    if not len(directions.eigenvalues):
        return _make_zero_block(problem)
    coefficients, inverse = basis = PivotBasis.from_directions(problem, directions)
    Z = cp.Variable(inverse.shape, PSD=True)
    return _KernelBlock(
        coefficients @ Z @ coefficients.T,
        cp.sum(cp.multiply(basis.transform_costs(np.ones(len(inverse))), Z)),
        cp.sum(cp.multiply(basis.transform_costs(1 / directions.eigenvalues), Z)),
        lambda: problem.compute_factor(directions, inverse @ compute_psd_root(_get_value(Z))),
    )


def _make_diagonal_block(problem: Problem, directions: KernelBasis) -> _KernelBlock:
    if not len(directions.eigenvalues):
        return _make_zero_block(problem)
    gram_diagonal = cp.Variable(len(directions.eigenvalues), nonneg=True)
    outer_products = la.khatri_rao(directions.vectors, directions.vectors)
    return _KernelBlock(
        cp.reshape(outer_products @ gram_diagonal, (problem.n, problem.n), order="C"),
        cp.sum(gram_diagonal),
        (1 / directions.eigenvalues) @ gram_diagonal,
        lambda: problem.compute_factor(directions, np.diag(np.sqrt(_get_value(gram_diagonal).clip(0)))),
    )


def _make_zero_block(problem: Problem) -> _KernelBlock:
    n = problem.n
    return _KernelBlock(cp.Constant(np.zeros((n, n))), cp.Constant(0), cp.Constant(0), lambda: np.zeros((0, n)))


def _get_value(variable: cp.Expression) -> FloatArray:
    return np.asarray(variable.value, dtype=float)


def _gram_to_distances(gram: cp.Expression) -> cp.Expression:
    squared_norms = cp.outer(cp.diag(gram), np.ones(gram.shape[0]))
    return squared_norms + squared_norms.T - 2 * gram
