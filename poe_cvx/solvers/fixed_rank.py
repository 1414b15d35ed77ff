"""Fits in a fixed number of dimensions, started from the convex optimum. They are local, and prove nothing.

The program's squared distances keep it convex, but judges respond to some lower power of them, and the mismatch bends
the configuration. So these fits estimate that power p, and a scale s, with the coordinates X. They minimise

    sum_c w_c log(1 + exp(s (f(closer_c) - f(farther_c))))  +  PENALTY_FRACTION r s (gamma / beta) sum Tr(W K)

for f = (d + DISTANCE_OFFSET)^p / p, with X in units in which the compared pairs have a mean d of 1. The ratio r is
the last fit's mean squared residual over that of guessing, so exact data are hardly penalised. Dimensions are dropped
one at a time, which avoids most local minima. The result is scaled to the program's best objective.
"""

import copy
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import Bounds, minimize, minimize_scalar

from poe_cvx.certificate import PrimalRay
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.principal_axes import PrincipalAxes
from poe_cvx.program.design_kernel import DesignKernelMatrix
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.program.problem import Problem
from poe_cvx.solvers.solution import Solution

PENALTY_FRACTION = 0.45  # the rank limit does most of the regularising
MIN_NOISE_RATIO = 0.01
DISTANCE_OFFSET = 0.01  # keeps f smooth where two items coincide
POWER_BOUNDS = 0.01, 1.0  # from nearly the logarithm to the squared distance
START_COUNT = 3  # a thorough fit tries dropping each of this many last axes
SPARE_DIMS = 1  # the path starts this far above the highest dimension requested
PATH_ITERATIONS = 40
REFINEMENT_COUNT, REFINEMENT_ITERATIONS = 3, 100  # for the final fit


def fit_fixed_rank(problem: Problem, convex: Solution, rank: int, tol: float) -> Solution:
    """Refit a solution in `rank` dimensions, over all kernels together.

    Parameters
    ----------
    problem : Problem
        With full matrices W, and no prior.
    convex : Solution
        Its solution, which is returned as it is if it has fewer than `rank` axes.
    rank : int
    tol : float
        The relative gap within which the result counts as certified.

    Returns
    -------
    Solution
        With the multipliers and the bound of `convex`. Its `stopped` is "rank" if only the gap is above `tol`.
    """
    if sum(map(len, convex.factors)) < rank:
        return convex
    start_time = time.perf_counter()
    factors = next(iterate_rank_path(problem, convex.factors, rank, thorough=True))
    ray = PrimalRay(problem, factors)

    def compute_negated_objective(log_scale: float) -> float:
        variance, slack, trace = ray.compute_terms(np.exp(log_scale))
        return slack + trace - variance

    max_log_scale = min(20.0, np.log(ray.max_scale))
    scale = np.exp(minimize_scalar(compute_negated_objective, bounds=(max_log_scale - 40, max_log_scale)).x)
    factors, terms = PrimalRay(problem, tuple(np.sqrt(scale) * N for N in factors)).find_best_point()
    certificate = replace(convex.certificate, **terms._asdict())
    solution = replace(
        convex,
        factors=factors,
        certificate=certificate,
        method=f"{convex.method}, then a fit of rank {rank}",
        seconds=convex.seconds + time.perf_counter() - start_time,
    )
    return (
        replace(solution, stopped="rank") if convex.certified and not certificate.is_within_tolerance(tol) else solution
    )


def iterate_rank_path(
    problem: Problem, factors: Sequence[FloatArray], max_dims: int, thorough: bool = False
) -> Iterator[tuple[FloatArray, ...]]:
    """Yield the factors of a fit in `max_dims` dimensions, or as many as `factors` have, then one fewer, down to 1.

    `thorough` adds starts and iterations. The priors are left out.
    The factors are on principal axes, and at an arbitrary scale.
    """
    fit = _ResponseModel(problem, factors)
    for dims in range(min(fit.dims, max_dims + SPARE_DIMS), 0, -1):
        # The more dimensions remain, the less dropping one disturbs the others.
        iteration_count = PATH_ITERATIONS if thorough else min(PATH_ITERATIONS, max(10, 3 * PATH_ITERATIONS // dims))
        is_refined = thorough and dims <= max_dims
        starts = [fit.copy() for _ in range(min(START_COUNT, fit.dims) if is_refined and fit.dims > dims else 1)]
        for index, start in enumerate(starts):
            start.truncate(dims, skipped_axis=dims - index)
        fit = min(starts, key=lambda start: start.optimize(iteration_count))
        if dims <= max_dims:
            for _ in range(REFINEMENT_COUNT * is_refined):
                fit.optimize(REFINEMENT_ITERATIONS)
            fit.truncate(dims)
            yield (*fit.compute_factors(), *problem.make_zero_factors()[len(problem.kernels) :])


class _DenseBlock:
    """One kernel's coordinates X = U F, with the variables F scaled to curvatures near 1."""

    def __init__(self, kernel: KernelMatrix, points: FloatArray, penalty: float, degrees: FloatArray) -> None:
        self._eigenvalues, self._U = kernel.spectrum
        self._scales = (penalty / self._eigenvalues + degrees.mean())[:, None] ** -0.5
        self.variables = self._U.T @ points / self._scales

    def compute_points(self, variables: FloatArray) -> FloatArray:
        return self._U @ (self._scales * variables)

    def apply_adjoint(self, gradient: FloatArray) -> FloatArray:
        return self._scales * (self._U.T @ gradient)

    def apply_cost(self, variables: FloatArray) -> FloatArray:
        """Return half the gradient of Tr(W K) in the variables."""
        return variables * self._scales**2 / self._eigenvalues[:, None]

    def compute_factor(self) -> FloatArray:
        N = self._U @ (self._scales * self.variables / self._eigenvalues[:, None])
        return (N - N.mean(axis=0)).T


class _DesignBlock:
    """The same for the design kernel, whose variables are the scaled coordinates themselves."""

    def __init__(self, kernel: DesignKernelMatrix, points: FloatArray, penalty: float, degrees: FloatArray) -> None:
        self._kernel, self._scales = kernel, (penalty * kernel.cost_diagonal + degrees)[:, None] ** -0.5
        self.variables = points / self._scales

    def compute_points(self, variables: FloatArray) -> FloatArray:
        return self._scales * variables

    apply_adjoint = compute_points

    def apply_cost(self, variables: FloatArray) -> FloatArray:
        return self._scales * self._kernel.apply_cost(self._scales * variables)

    def compute_factor(self) -> FloatArray:
        points = self.compute_points(self.variables)
        return self._kernel.compute_factor(points - points.mean(axis=0))


class _ResponseModel:
    """The variables of the function in the module's docstring: a block for each kernel, log s and p."""

    def __init__(self, problem: Problem, factors: Sequence[FloatArray]) -> None:
        self._pairs, self._matrix = problem.build_constraint_matrix(np.empty(0, dtype=np.int64))
        unit_weight = problem.comparisons.weights.mean()
        self._weights = problem.comparisons.weights / unit_weight
        self._penalty = self._full_penalty = PENALTY_FRACTION * problem.gamma / problem.beta / unit_weight
        self._pair_fractions = abs(self._matrix).T @ self._weights / (2 * self._weights.sum())
        degrees = np.bincount(problem.comparisons.pairs.ravel(), self._weights.repeat(4), problem.n).astype(float)
        degrees = degrees.clip(degrees[degrees > 0].min())  # at gamma = 0, an item in no comparison has no curvature
        points = [kernel.compute_coordinates(N) for kernel, N in zip(problem.kernels, factors, strict=False)]
        points = [block - block.mean(axis=0) for block in points]
        mean_distance = self._pair_fractions @ self._pairs.compute_distances(np.hstack(points)) or 1.0
        self._blocks = [
            _DesignBlock(kernel, block / np.sqrt(mean_distance), self._penalty, degrees)
            if isinstance(kernel, DesignKernelMatrix)
            else _DenseBlock(kernel, block / np.sqrt(mean_distance), self._penalty, degrees)
            for kernel, block in zip(problem.kernels, points, strict=True)
        ]
        self._parameter_scale = np.sqrt(len(self._weights)) / 4  # brings their curvatures near those of the blocks
        self._parameters = self._parameter_scale * np.array([np.log(np.clip(mean_distance, 1, 20)), 0.5])

    @property
    def dims(self) -> int:
        return sum(block.variables.shape[1] for block in self._blocks)

    def copy(self) -> "_ResponseModel":
        duplicate = copy.copy(self)
        duplicate._blocks = list(map(copy.copy, self._blocks))
        return duplicate

    def compute_factors(self) -> list[FloatArray]:
        return [block.compute_factor() for block in self._blocks]

    def truncate(self, dims: int, skipped_axis: int | None = None) -> None:
        """Rotate each block to its principal axes, and keep the first `dims` + 1 except `skipped_axis` (the last)."""
        block_axes = [PrincipalAxes.from_points(block.compute_points(block.variables)) for block in self._blocks]
        variances = [axes.variances for axes in block_axes]
        block_indices = np.repeat(np.arange(len(variances)), list(map(len, variances)))
        positions = np.argsort(np.argsort(-np.concatenate(variances), kind="stable"))
        is_retained = (positions <= dims) & (positions != (dims if skipped_axis is None else skipped_axis))
        for index, (block, axes) in enumerate(zip(self._blocks, block_axes, strict=True)):
            block.variables = block.variables @ axes.axes[:, is_retained[block_indices == index]]

    def optimize(self, max_iterations: int) -> float:
        """Run L-BFGS, update the noise ratio, and return the minimised function's value."""
        start = np.concatenate([*(block.variables.ravel() for block in self._blocks), self._parameters])
        bounds = np.tile([-np.inf, np.inf], (len(start), 1))
        bounds[-2:] = self._parameter_scale * np.array([(-10, 10), POWER_BOUNDS])
        options = {"maxiter": max_iterations, "ftol": 1e-10}
        result = minimize(
            self._compute_value_and_gradient,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(*bounds.T),
            options=options,
        )
        for block, variables in zip(self._blocks, self._split(result.x), strict=True):
            block.variables = variables
        self._parameters = result.x[-2:]
        self._penalty = self._full_penalty * np.clip(4 * self._mean_squared_residual, MIN_NOISE_RATIO, 1)
        return float(result.fun)

    def _split(self, flat: FloatArray) -> list[FloatArray]:
        ends = np.cumsum([block.variables.size for block in self._blocks])
        return [
            part.reshape(block.variables.shape) for part, block in zip(np.split(flat, ends), self._blocks, strict=False)
        ]

    def _compute_value_and_gradient(self, flat: FloatArray) -> tuple[float, FloatArray]:
        """Return the function and its gradient."""
        log_scale, power = flat[-2:] / self._parameter_scale
        scale, blocks = np.exp(log_scale), list(zip(self._blocks, self._split(flat), strict=True))
        points = np.hstack([block.compute_points(variables) for block, variables in blocks])
        distances = self._pairs.compute_distances(points - points.mean(axis=0))
        mean_distance = self._pair_fractions @ distances
        shifted = distances / mean_distance + DISTANCE_OFFSET
        logarithms = np.log(shifted)
        powers = np.exp(power * logarithms)
        logits = scale / power * (self._matrix @ powers)
        cost_gradients = [block.apply_cost(variables) for block, variables in blocks]
        cost_weight = self._penalty * scale / mean_distance
        cost = cost_weight * sum(
            np.vdot(half, variables) for half, (_, variables) in zip(cost_gradients, blocks, strict=True)
        )

        exponentials = np.exp(-np.abs(logits))  # shared by the loss and its derivative
        losses = np.maximum(logits, 0) + np.log1p(exponentials)
        alpha = self._weights * (residuals := np.where(logits > 0, 1, exponentials) / (1 + exponentials))
        self._mean_squared_residual = float(alpha @ residuals / self._weights.sum())
        pair_gradient = scale * (self._matrix.T @ alpha)  # in f
        distance_gradient = pair_gradient * powers / shifted / mean_distance
        distance_gradient -= (distance_gradient @ distances + cost) / mean_distance * self._pair_fractions
        column_ends = np.cumsum([variables.shape[1] for _, variables in blocks])
        point_gradients = np.split(self._pairs.apply_laplacian(distance_gradient, points), column_ends, axis=1)
        block_gradients = [
            2 * (block.apply_adjoint(gradient) + cost_weight * half).ravel()
            for block, gradient, half in zip(self._blocks, point_gradients, cost_gradients, strict=False)
        ]
        parameter_gradient = [alpha @ logits + cost, pair_gradient @ (powers * (logarithms - 1 / power)) / power]
        gradient = np.concatenate([*block_gradients, np.array(parameter_gradient) / self._parameter_scale])
        return float(self._weights @ losses + cost), gradient
