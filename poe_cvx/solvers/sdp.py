"""The reference solver: Algorithm 1, as formulated in `programs.py`, solved by a CVXPY backend. It solves

    minimise    -sum_ij d(i,j)  +  beta sum_c w_c xi_c  +  gamma sum_p Tr(W^p K^p)
    subject to  d(i,j) <= Delta,   d(closer_c) + m_c - xi_c <= d(farther_c),   xi >= 0,   W^p PSD

The outer loop starts from eps = tol / 10, and repeats until the certified gap is at most tol:

    1. solve to the backend tolerance eps, warm-started from the previous solution
    2. compute the certificate; the backend's own status does not count as convergence
    3. eps <- eps / 10

Only SCS repeats. The other backends are interior-point or simplex codes, and run once at their default tolerance.

The restricted form is for hundreds of items. A known solution selects a `Relaxation` and a subspace for each kernel,
and each round restores the constraints and adds the directions that the certificate of the full problem requires.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.common.memory import check_memory
from poe_cvx.program.problem import Problem
from poe_cvx.solvers import programs
from poe_cvx.solvers.relaxation import Relaxation
from poe_cvx.solvers.solution import Incumbent, Solution
from poe_cvx.solvers.standard_form import StandardForm
from poe_cvx.solvers.subspaces import enlarge_subspaces, select_subspaces

MAX_VERBATIM_ITEMS = 30
MAX_VERBATIM_NONZEROS = 1_000_000
MAX_REDUCED_ITEMS = 120
MAX_REDUCED_NONZEROS = 10_000_000
BYTES_PER_NONZERO = {"verbatim": 2_500, "reduced": 250, "restricted": 250}
MAX_RESTRICTED_OPERATIONS = 3e10  # in one interior-point iteration; a round then takes minutes
BACKENDS_WITH_LIMITS = ("SCS", "CLARABEL")  # the backends to which max_seconds and max_iter can be passed
MIN_SCS_TOLERANCE = 1e-11
SCS_INTERRUPTED_STATUS = -5
_GRADIENT_SOLVER_REMEDY = (Parameter("solver", "gradient"), " for the same optimum")


def run_solver(
    problem: Problem, incumbent: Incumbent, start: Solution | None, backend: str = "SCS", form: str | None = None
) -> None:
    """Solve with CVXPY, tightening the backend's tolerance until `incumbent` has a stop reason.

    Parameters
    ----------
    problem : Problem
        The program to solve.
    incumbent : Incumbent
        Receives each of the backend's solutions, and holds the tolerance and the limits.
    start : Solution or None
        Selects the first constraints and subspaces of the restricted form. The other forms ignore it.
    backend : str, default="SCS"
        The name of an installed CVXPY solver, in any case.
    form : {"verbatim", "reduced", "restricted"}, optional
        The formulation; by default the first of the first two whose size is tractable. "restricted" requires `start`.

    Raises
    ------
    InputError
        If `backend` is not installed, or does not support the limits or semidefinite programs; if `form` is invalid;
        or if the problem is too large.
    """
    backend = backend.upper()
    backend_parameter = Parameter("backend", backend)
    if backend not in cp.installed_solvers():
        raise InputError(
            backend_parameter,
            f" is not an installed CVXPY solver; install it, or use {', '.join(cp.installed_solvers())}",
        )
    if incumbent.has_limits and backend not in BACKENDS_WITH_LIMITS:
        limits = Parameter("max_seconds"), " or ", Parameter("max_iter")
        raise InputError(
            backend_parameter, " does not support ", *limits, f"; omit them, or use {' or '.join(BACKENDS_WITH_LIMITS)}"
        )
    if form not in (None, *BYTES_PER_NONZERO):
        raise InputError(f"form is {form!r}; expected 'verbatim', 'reduced' or 'restricted'")
    form = form or _require_tractable_form(problem)
    incumbent.method = f"{form} program, CVXPY with {backend}"
    if form == "restricted":
        if start is None:
            raise InputError("form 'restricted' selects its constraints from a solution; pass one as start")
        _solve_restricted_programs(problem, incumbent, start, backend)
    else:
        _check_peak_memory(problem, form, _estimate_peak_bytes(problem, form, backend))
        _solve_program((programs.verbatim if form == "verbatim" else programs.reduced)(problem), incumbent, backend)


def _solve_restricted_programs(problem: Problem, incumbent: Incumbent, start: Solution, backend: str) -> None:
    relaxation = Relaxation.from_solution(problem, start)
    subspaces = [] if problem.diagonal else select_subspaces(problem, start)
    previous_size = None
    while not incumbent.stop_reason:
        widths = [V.shape[1] for V in subspaces]
        if (size := (relaxation.constraint_count, widths)) == previous_size:
            return
        variable_count = sum(width * (width + 1) // 2 for width in widths) or problem.n * len(problem.kernels)
        if variable_count**2 * (relaxation.constraint_count + variable_count / 3) > MAX_RESTRICTED_OPERATIONS:
            if previous_size:
                return
            raise InputError(
                f"{relaxation.constraint_count:,} constraints on {variable_count:,} variables are too many for CVXPY; "
                "check smaller subsets of the items instead"
            )
        _check_peak_memory(problem, "restricted", BYTES_PER_NONZERO["restricted"] * 2 * variable_count * size[0])
        program = programs.StandardProgram(StandardForm(relaxation, subspaces))
        if not _solve_program(program, incumbent, backend):
            return
        relaxation, previous_size = relaxation.tighten(program.get_factors()), size
        subspaces = subspaces and enlarge_subspaces(problem, subspaces, program.get_multipliers(), incumbent.tol / 100)


def _solve_program(
    program: programs.CvxpyProgram | programs.StandardProgram, incumbent: Incumbent, backend: str
) -> bool:
    """Run the outer loop. Return whether the program's variables hold a solution."""
    try:
        data, chain, inverse_data = program.problem.get_problem_data(backend, solver_opts={})
    except cp.SolverError as error:
        raise InputError(
            Parameter("backend", backend), " cannot solve semidefinite programs; use SCS or CLARABEL"
        ) from error

    for options in _generate_backend_options(backend, incumbent):
        try:
            # Not Problem.solve, which reports a SIGINT inside SCS as a solver failure.
            result = chain.solve_via_data(program.problem, data, warm_start=True, solver_opts=options)
            if backend == "SCS" and result["info"]["status_val"] == SCS_INTERRUPTED_STATUS:
                raise KeyboardInterrupt
            with warnings.catch_warnings(action="ignore"):  # the certificate, not the status, determines accuracy
                program.problem.unpack_results(result, chain, inverse_data)
        except cp.SolverError:
            break
        incumbent.iterations += program.problem.solver_stats.num_iters or 0
        if program.problem.status in cp.settings.SOLUTION_PRESENT:
            incumbent.update(program.get_factors(), program.get_multipliers())
        if incumbent.stop_reason:
            break
    return program.problem.status in cp.settings.SOLUTION_PRESENT


def _estimate_verbatim_nonzeros(problem: Problem) -> int:
    return len(problem.kernels) * problem.n**4 // 4


def _estimate_peak_bytes(problem: Problem, form: str, backend: str) -> int:
    estimate_nonzeros = _estimate_verbatim_nonzeros if form == "verbatim" else programs.estimate_reduced_nonzeros
    # An interior-point solver also factorises a dense matrix over all pairs of entries of a semidefinite variable.
    dense_bytes = 0 if backend == "SCS" or problem.diagonal else 64 * _estimate_verbatim_nonzeros(problem)
    return BYTES_PER_NONZERO[form] * estimate_nonzeros(problem) + dense_bytes


def _check_peak_memory(problem: Problem, form: str, peak_bytes: int) -> None:
    check_memory(peak_bytes, f"the {form} program of {problem.n:,} items", "use ", *_GRADIENT_SOLVER_REMEDY)


def select_form(problem: Problem) -> str | None:
    """Return the first of "verbatim" and "reduced" whose size is tractable, or None."""
    if problem.n <= MAX_VERBATIM_ITEMS and _estimate_verbatim_nonzeros(problem) <= MAX_VERBATIM_NONZEROS:
        return "verbatim"
    if problem.n <= MAX_REDUCED_ITEMS and programs.estimate_reduced_nonzeros(problem) <= MAX_REDUCED_NONZEROS:
        return "reduced"
    return None


def _require_tractable_form(problem: Problem) -> str:
    if form := select_form(problem):
        return form
    raise InputError(
        f"{problem.n:,} items are too many for CVXPY: the verbatim program would have about "
        f"{_estimate_verbatim_nonzeros(problem):.0e} nonzeros, and the reduced program is limited to "
        f"{MAX_REDUCED_ITEMS} items and {MAX_REDUCED_NONZEROS:.0e} nonzeros; use ",
        *_GRADIENT_SOLVER_REMEDY,
    )


def _generate_backend_options(backend: str, incumbent: Incumbent) -> Iterator[dict[str, Any]]:
    """Yield the backend's options for each outer iteration, with the remaining time and iterations as limits."""
    eps = incumbent.tol / 10
    while True:
        seconds, iterations = max(incumbent.remaining_seconds, 1e-3), int(min(incumbent.remaining_iterations, 10**6))
        if backend == "SCS":
            yield {"eps": eps, "max_iters": iterations, "time_limit_secs": 0 if np.isinf(seconds) else seconds}
        else:
            yield {"time_limit": seconds, "max_iter": iterations} if backend == "CLARABEL" else {}
        eps /= 10
        if backend != "SCS" or eps < MIN_SCS_TOLERANCE:
            return
