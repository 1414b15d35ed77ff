"""The result of every solver, and the incumbent: the best primal and dual points so far, with the stopping rule."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from poe_cvx.certificate import Certificate, Multipliers, PrimalRay, repair_multipliers
from poe_cvx.common.arrays import FloatArray
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.program.problem import Problem, make_prior_factors

# The reasons are stored in model files, and both reasons and messages appear in JSON output.
StopReason = Literal["certified", "time", "iterations", "interrupted", "stalled", "faint", "rank", "modified"]
_STOP_MESSAGES = {
    "certified": "the gap is proved",
    "time": "the time ran out",
    "iterations": "the iterations ran out",
    "interrupted": "it was interrupted",
    "stalled": "the gap ceased to fall",
    "rank": "a fit in a fixed number of dimensions is local, and the convex bound allows any number",
    "modified": "it comes from a modified CVXPY program, which the certificate does not cover",
    "faint": "a kernel has eigenvalues below 1e-12 * lambda_max that the optimum needs; "
    "increase gamma or standardise the features",
}


class Progress(NamedTuple):
    """The argument of a solver's progress callback.

    Attributes
    ----------
    iteration : int
        The number of iterations so far.
    seconds : float
        The elapsed wall-clock time.
    certificate : Certificate
        The best lower and upper bounds so far.
    tol : float
        The relative gap at which the solver will stop.
    """

    iteration: int
    seconds: float
    certificate: Certificate
    tol: float


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A feasible point, multipliers, and the bounds on the optimum that they certify.

    Attributes
    ----------
    factors : tuple of ndarray
        For each kernel, N^p of shape (rank, n), with W^p = N^p' N^p and rows in order of decreasing variance. Then,
        for each prior, sqrt(lambda_q) with shape (1, 1), or shape (0, 1) if lambda_q = 0.
    multipliers : Multipliers
        The alpha and mu that give the upper bound, before their repair to dual feasibility.
    certificate : Certificate
        The lower bound, the upper bound and the relative gap.
    method : str
        A description of the algorithm that ran.
    iterations : int
        The number of iterations.
    seconds : float
        The wall-clock time of the solve.
    stopped : {"certified", "time", "iterations", "interrupted", "stalled", "faint", "rank", "modified"}
        The stop reason. "faint" is a stall caused by kernel eigenvalues below the solvers' relative cutoff.
    """

    factors: tuple[FloatArray, ...]
    multipliers: Multipliers
    certificate: Certificate
    method: str
    iterations: int
    seconds: float
    stopped: StopReason

    @property
    def certified(self) -> bool:
        """Whether the relative gap is within the tolerance."""
        return self.stopped == "certified"

    @property
    def is_finished(self) -> bool:
        """Whether the convex solve was certified, though a fit of fixed rank may since have moved away from it."""
        return self.stopped in ("certified", "rank")

    @property
    def summary(self) -> str:
        """One line with the status, the objective, the gap and each kernel's rank."""
        ranks = " + ".join(str(len(factor)) for factor in self.factors if factor.shape[1] > 1)
        status = "certified" if self.certified else f"not certified ({self.stopped})"
        return f"{status}, objective {self.certificate.objective:.8g}, gap {self.certificate.gap:.1e}, rank {ranks}"

    def __repr__(self) -> str:
        return f"<Solution by {self.method} in {self.iterations:,} iterations: {self.summary}>"

    @property
    def stop_message(self) -> str:
        """The stop reason as a message for the user."""
        return _STOP_MESSAGES[self.stopped]

    def is_compatible_with(self, problem: Problem) -> bool:
        """Return whether this solution can warm-start `problem`.

        Parameters
        ----------
        problem : Problem
            The problem to compare with.

        Returns
        -------
        bool
            True if the factors and the multipliers have the shapes that `problem` requires.
        """
        return (
            [factor.shape[1] for factor in self.factors] == [factor.shape[1] for factor in problem.make_zero_factors()]
            and len(self.multipliers.alpha) == len(problem.comparisons)
            and (problem.delta is not None or not len(self.multipliers.mu))
        )


class Incumbent:
    """The best feasible point and the best upper bound so far, and the stopping rule that all solvers share.

    Parameters
    ----------
    problem : Problem
        The program being solved.
    tol : float
        The relative gap to certify.
    max_seconds : float, optional
        The limit on wall-clock time, from construction.
    max_iter : int, optional
        The limit on `iterations`.
    progress : callable, optional
        Called with a `Progress` after each `update`.
    allow_cvxpy_fallback : bool, default=True
        Whether the gradient solver may pass a small, slowly converging problem to CVXPY.

    Attributes
    ----------
    method : str
        A description of the algorithm, set by the solver.
    iterations : int
        The iteration count, incremented by the solver.
    """

    def __init__(
        self,
        problem: Problem,
        tol: float,
        max_seconds: float | None = None,
        max_iter: int | None = None,
        progress: Callable[[Progress], None] | None = None,
        allow_cvxpy_fallback: bool = True,
    ) -> None:
        self.allow_cvxpy_fallback = allow_cvxpy_fallback
        self.problem, self.tol, self._progress = problem, tol, progress
        self.method, self.iterations = "", 0
        self.has_limits = max_seconds is not None or max_iter is not None
        self._start_time = time.perf_counter()
        self._max_seconds = np.inf if max_seconds is None else max_seconds
        self._max_iter = np.inf if max_iter is None else max_iter
        # Each point shares a tuple with its value, so that a KeyboardInterrupt cannot leave them inconsistent.
        self._primal = PrimalRay(problem, problem.make_zero_factors()).find_best_point()  # (factors, objective terms)
        self._dual = problem.max_variance, Multipliers.from_alpha(np.zeros(len(problem.comparisons)))
        self._latest_multipliers = self._dual[1]

    @property
    def elapsed_seconds(self) -> float:
        return time.perf_counter() - self._start_time

    @property
    def remaining_seconds(self) -> float:
        return self._max_seconds - self.elapsed_seconds

    @property
    def remaining_iterations(self) -> float:
        return self._max_iter - self.iterations

    @property
    def certificate(self) -> Certificate:
        return Certificate(*self._primal[1], self._dual[0], self.problem.tie_cost)

    @property
    def stop_reason(self) -> StopReason | None:
        """The reason to stop now, or None to continue."""
        if self.certificate.gap <= self.tol:
            return "certified" if self.certificate.is_within_tolerance(self.tol) else "stalled"
        if self.remaining_iterations <= 0:
            return "iterations"
        return "time" if self.remaining_seconds <= 0 else None

    def update(self, factors: tuple[FloatArray, ...], multipliers: Multipliers) -> Certificate:
        """Replace the primal and the dual point, each if it improves its bound. Return this iterate's certificate."""
        primal, bound = (
            PrimalRay(self.problem, factors).find_best_point(),
            repair_multipliers(self.problem, multipliers).bound,
        )
        self._latest_multipliers = multipliers
        candidate = Certificate(*primal[1], bound, self.problem.tie_cost)
        if candidate.objective > self.certificate.objective:
            self._primal = primal
        if bound < self._dual[0]:
            self._dual = bound, multipliers
        if self._progress:
            self._progress(Progress(self.iterations, self.elapsed_seconds, self.certificate, self.tol))
        return candidate

    def to_solution(self, default_reason: StopReason = "stalled") -> Solution:
        """Return the best point on its principal axes, without the negligible axes that the gap does not need."""
        certificate = self.certificate
        for rtol in (self.tol / 10, self.tol / 1e3, self.tol / 1e5, 0.0):
            factors = tuple(
                truncate_to_principal_axes(kernel, factor, self.problem, rtol * self._compute_truncation_scale())
                for kernel, factor in zip(self.problem.kernels, self._primal[0], strict=False)
            )
            weights = self.problem.compute_prior_weights(self._primal[0])
            weights[self.problem.n * weights <= rtol * self._compute_truncation_scale()] = 0
            primal = PrimalRay(self.problem, (*factors, *make_prior_factors(weights))).find_best_point()
            if replace(certificate, **primal[1]._asdict()).gap <= max(self.tol, certificate.gap):
                break
        self._primal = primal
        reason = self.stop_reason or default_reason
        if reason == "stalled" and self._is_limited_by_eigenvalue_cutoff():
            reason = "faint"
        return Solution(
            primal[0], self._dual[1], self.certificate, self.method, self.iterations, self.elapsed_seconds, reason
        )

    def _is_limited_by_eigenvalue_cutoff(self) -> bool:
        """Return whether over half the gap is due to kernel eigenvalues below the solvers' cutoff."""
        if self.problem.sparse_kernel:
            return False
        certificate, multipliers = self.certificate, self._latest_multipliers
        truncated_bound = repair_multipliers(self.problem, multipliers, self.problem.bases).bound
        midpoint = (certificate.objective + certificate.bound) / 2
        return repair_multipliers(self.problem, multipliers).bound > truncated_bound and truncated_bound < midpoint

    def _compute_truncation_scale(self) -> float:
        """Return the sum of squared coordinates plus the mean margin, which keeps it positive."""
        X = self.problem.place(self._primal[0])
        return float(np.square(X).sum()) + self.problem.distance_scale


def truncate_to_principal_axes(kernel: KernelMatrix, N: FloatArray, problem: Problem, threshold: float) -> FloatArray:
    """Rotate `N` to principal axes with canonical signs, and drop those whose sum of squares is <= `threshold`."""
    X = kernel.compute_coordinates(N)
    X -= X.mean(axis=0)
    if not problem.diagonal:  # a rotation preserves W, but each row of a diagonal W's factor must keep one nonzero
        rotation = np.linalg.eigh(X.T @ X)[1]
        N, X = rotation.T @ N, X @ rotation
    sums_of_squares = np.square(X).sum(axis=0)
    order = np.argsort(-sums_of_squares, kind="stable")[: np.count_nonzero(sums_of_squares > threshold)]
    signs = np.sign(X[np.abs(X[:, order]).argmax(axis=0), order])
    return N[order] * signs[:, None]


def compute_psd_root(matrix: FloatArray, diagonal: bool = False) -> FloatArray:
    """Return R such that R R' is the projection of `matrix` on the PSD cone, or on its diagonal matrices."""
    eigenvalues, eigenvectors = (matrix.diagonal(), np.eye(len(matrix))) if diagonal else np.linalg.eigh(matrix)
    return eigenvectors[:, eigenvalues > 0] * np.sqrt(eigenvalues[eigenvalues > 0])
