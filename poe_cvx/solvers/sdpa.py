"""The reference solver for full-size problems: SDPA, with constraint generation.

Each round solves a `Relaxation` in its `StandardForm`, certifies the result against the full problem, and restores the
removed constraints that it violates.

SDPA prints, may call exit() and ignores Ctrl-C, so it runs in a child process.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import scipy.sparse as sp

from poe_cvx.certificate import repair_multipliers
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.memory import check_memory
from poe_cvx.common.subprocesses import GeneratorProcess, ProcessExitError
from poe_cvx.program.problem import Problem
from poe_cvx.solvers.relaxation import Relaxation
from poe_cvx.solvers.solution import Incumbent, Solution
from poe_cvx.solvers.standard_form import StandardForm

MAX_ESTIMATED_SECONDS = 3600  # for one SDPA solve
# The runtime model: a typical iteration count, and operations per second on one core in BLAS and in sparse code.
TYPICAL_ITERATION_COUNT, DENSE_FLOPS, SPARSE_FLOPS = 45, 2e10, 5e8
_LOG_DESCRIPTORS = {"stderr.log": 2, "stdout.log": 1}  # in the order in which they are searched for an error message


def estimate_solve_seconds(form: StandardForm) -> float:
    """Estimate the time of one SDPA solve. An iteration builds and factors the n_rows x n_rows Schur complement."""
    dense_operations = form.n_rows**3 / 3 + 30 * sum(size**3 for size in form.block_sizes)
    sparse_operations = form.n_rows * form.n_nonzeros / 2 if form.problem.diagonal else 0.0
    for size, row_nonzeros in zip(form.block_sizes, form.row_nonzero_counts, strict=True):
        # SDPA processes rows by decreasing nonzero count, each with the cheaper of two formulas.
        remaining_nonzeros = np.cumsum(np.sort(row_nonzeros))
        sparse_operations += np.minimum(
            np.sort(row_nonzeros) * remaining_nonzeros, remaining_nonzeros + 4 * size**3 * SPARSE_FLOPS / DENSE_FLOPS
        ).sum()
    return float(TYPICAL_ITERATION_COUNT * (dense_operations / DENSE_FLOPS + sparse_operations / SPARSE_FLOPS))


def is_sdpa_installed() -> bool:
    return find_spec("sdpap") is not None


def check_sdpa_installed() -> None:
    if not is_sdpa_installed():
        raise InputError('SDPA is not installed; from the checkout, run: pip install ".[sdpa]"')


def build_export_form(problem: Problem, solution: Solution) -> StandardForm:
    """Build a form whose optimum lies within the bounds of `solution`, with every comparison if that is tractable."""
    multipliers = solution.multipliers
    form = StandardForm(Relaxation.from_problem(problem, multipliers.pairs[multipliers.mu > 0]))
    if form.is_exportable and estimate_solve_seconds(form) <= MAX_ESTIMATED_SECONDS:
        return form
    # The certificate's multipliers remain dual feasible if the removed rows are fixed at their values.
    relaxation, alpha = Relaxation.from_solution(problem, solution), repair_multipliers(problem, multipliers)[0].alpha
    return StandardForm(replace(relaxation, fixed_alpha=alpha * ~relaxation.is_retained))


def build_tractable_form(relaxation: Relaxation) -> StandardForm:
    """Build the standard form. Raise InputError if SDPA is missing, or cannot solve it within the resource limits."""
    check_sdpa_installed()
    form, remedy = StandardForm(relaxation), "check subsets of the items instead"
    description = f"SDPA, on {form.problem.n:,} items and {form.n_rows:,} constraints,"
    if (seconds := estimate_solve_seconds(form)) > MAX_ESTIMATED_SECONDS:
        raise InputError(f"{description} would take about {seconds / 3600:,.1f} hours; {remedy}")
    check_memory(16 * form.n_rows**2 + 200 * form.n_nonzeros, description, remedy)
    return form


def solve_with_sdpa(
    relaxation: Relaxation,
    tol: float = 1e-4,
    max_seconds: float | None = None,
    on_solve_start: Callable[[int, float], None] | None = None,
) -> Solution:
    """Solve with SDPA, restoring constraints until the full problem is certified or none is violated.

    Parameters
    ----------
    relaxation : Relaxation
        The problem, and the constraints of the first round. They affect the number of rounds, not the optimum.
    tol : float, default=1e-4
        The relative duality gap to certify.
    max_seconds : float, optional
        The time limit, after which SDPA is killed.
    on_solve_start : callable, optional
        Called before each SDPA solve with the number of constraints and the estimated seconds.

    Returns
    -------
    Solution
        The best primal and dual iterates, with their certificate.

    Raises
    ------
    InputError
        If SDPA is not installed, cannot express the loss, would exceed the memory or `MAX_ESTIMATED_SECONDS`, or
        exits without a solution.
    """
    incumbent = Incumbent(relaxation.problem, tol, max_seconds)
    incumbent.method = "standard form, SDPA"
    while not incumbent.stop_reason:
        form = build_tractable_form(relaxation)
        if on_solve_start:
            on_solve_start(form.n_rows, estimate_solve_seconds(form))
        try:
            x, y, iteration_count = _solve_in_subprocess(
                form, tol, incumbent.remaining_seconds if max_seconds else None
            )
        except TimeoutError:
            break
        incumbent.iterations += iteration_count
        incumbent.update(factors := form.decode_factors(x), form.decode_multipliers(-y))
        relaxation = relaxation.tighten(factors)
        if relaxation.constraint_count == form.relaxation.constraint_count:
            break
    return incumbent.to_solution()


def _solve_in_subprocess(form: StandardForm, tol: float, timeout: float | None) -> tuple[FloatArray, FloatArray, int]:
    """Return the primal x, the dual y and the iteration count. Raise TimeoutError after `timeout` seconds."""
    arguments = *form.build_arrays(), int(form.n_linear), tuple(map(int, form.block_sizes)), float(tol)
    with (
        TemporaryDirectory() as log_directory,
        GeneratorProcess("sdpa", _call_sdpa, Path(log_directory), *arguments) as child,
    ):
        try:
            return child.get_next(timeout)
        except ProcessExitError as error:
            log_paths = filter(Path.exists, (Path(log_directory, name) for name in _LOG_DESCRIPTORS))
            log = next(filter(None, (path.read_text(errors="replace") for path in log_paths)), "")
            reason = log.strip().rpartition("\n")[2] or str(error)
            raise InputError(f"SDPA returned no solution ({reason}); check subsets of the items instead") from error


def _call_sdpa(
    log_directory: Path,
    A: sp.spmatrix,
    b: FloatArray,
    c: FloatArray,
    n_linear: int,
    block_sizes: tuple[int, ...],
    tol: float,
) -> Iterator[tuple[FloatArray, FloatArray, int]]:
    """Run in the child process: redirect its output to `log_directory`, and yield (x, y, iteration count) once."""
    for name, descriptor in _LOG_DESCRIPTORS.items():
        with open(log_directory / name, "wb") as log_file:
            os.dup2(log_file.fileno(), descriptor)

    # sdpap.solve would also compute error measures, which are slow and which the certificate makes redundant.
    from sdpap import SymCone, param
    from sdpap.sdpacall.sdpacall import solve_sdpa

    initial_scale = max(1e4, 10 * float(np.abs(c).max()))  # SDPA stalls if lambdaStar is below the costs
    options = {"epsilonStar": tol / 100, "lambdaStar": initial_scale, "lowerBound": -1e30, "upperBound": 1e30}
    matrices = map(sp.csc_matrix, (A, b[:, None], c[:, None]))
    x, y, _, solver_info = solve_sdpa(*matrices, SymCone(l=n_linear, s=block_sizes), param(options))
    yield x.toarray().ravel(), y.toarray().ravel(), int(solver_info["iteration"])
