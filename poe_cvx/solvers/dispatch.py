"""The entry point of the solvers: argument validation, solver selection and interrupt handling."""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np

from poe_cvx.common.choices import SOLVERS
from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.program.problem import Problem
from poe_cvx.solvers.memory_estimate import check_solver_memory
from poe_cvx.solvers.solution import Incumbent, Progress, Solution

# The `run_solver` of each solver module. It updates the incumbent until that has a stop reason, or the gap stalls.
SolverFunction = Callable[[Problem, Incumbent, Solution | None], None]


def solve(
    problem: Problem,
    solver: str = "gradient",
    *,
    tol: float = 1e-4,
    max_seconds: float | None = None,
    max_iter: int | None = None,
    backend: str = "SCS",
    form: str | None = None,
    start: Solution | None = None,
    progress: Callable[[Progress], None] | None = None,
    allow_cvxpy_fallback: bool = True,
) -> Solution:
    """Solve `problem` until its certified relative gap is at most `tol`, or a limit is reached.

    Parameters
    ----------
    problem : Problem
        Algorithm 1 as arrays.
    solver : {"gradient", "sdp", "ascent"}, default="gradient"
        The low-rank augmented Lagrangian method, CVXPY, or primal-dual projected gradient.
    tol : float, default=1e-4
        The relative duality gap to certify.
    max_seconds : float, optional
        The limit on wall-clock time.
    max_iter : int, optional
        The limit on iterations.
    backend : str, default="SCS"
        The solver that CVXPY calls. Only for ``solver="sdp"``.
    form : {"verbatim", "reduced", "restricted"}, optional
        The CVXPY formulation; by default the first whose size is tractable. Only for ``solver="sdp"``.
    start : Solution, optional
        A warm start: a solution of the same problem at another beta or gamma. Only "gradient" uses it,
        and the restricted form, which selects its constraints from it.
    progress : callable, optional
        Called with a `Progress` after each certificate.
    allow_cvxpy_fallback : bool, default=True
        Whether "gradient" may pass a small, slowly converging problem to Clarabel.

    Returns
    -------
    Solution
        The best primal and dual points. Check `Solution.certified`: reaching a limit or stalling raises nothing.

    Raises
    ------
    InputError
        If an argument is invalid or does not apply to `solver`, if `start` has the wrong shapes, or if the problem is
        too large for the solver or for the available memory.
    KeyboardInterrupt
        Only with ``solver="sdp"``. The other solvers return their incumbent, with ``stopped="interrupted"``.

    Examples
    --------
    >>> from poe_cvx.program.comparisons import Comparisons
    >>> from poe_cvx.program.kernel_matrix import KernelMatrix
    >>> line = KernelMatrix(np.array([[0.0], [1.0], [3.0]]))
    >>> solution = solve(Problem((line,), Comparisons.from_rows([[0, 1, 2]]), beta=1.0, gamma=2.0, delta=None))
    >>> solution.certified, round(solution.certificate.objective, 3)
    (True, -0.25)
    """
    for name, value in {"tol": tol, "max_seconds": max_seconds, "max_iter": max_iter}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(Parameter(name, value), " is invalid; it must be a positive, finite number")
    if solver not in SOLVERS:
        raise InputError(Parameter("solver", solver), f" is unknown; expected one of {', '.join(SOLVERS)}")
    if start and not start.is_compatible_with(problem):
        raise InputError("start has the array shapes of another problem; only beta and gamma may differ")
    if solver != "sdp" and (form or backend.upper() != "SCS"):
        parameter = Parameter("form", form) if form else Parameter("backend", backend)
        raise InputError(parameter, " applies only to ", Parameter("solver", "sdp"), "; select that solver, or omit it")

    run_solver: SolverFunction = import_module(f"{__package__}.{solver}").run_solver  # lazy: CVXPY is slow to import
    if solver == "sdp":
        run_solver = partial(run_solver, backend=backend, form=form)  # type: ignore[call-arg]
    else:
        check_solver_memory(problem, solver)
    with np.errstate(all="ignore"):  # an overflow gives non-finite values, which the certificate rejects
        incumbent = Incumbent(problem, tol, max_seconds, max_iter, progress, allow_cvxpy_fallback)
        try:
            run_solver(problem, incumbent, start)
        except KeyboardInterrupt:
            if solver == "sdp":  # CVXPY exposes no intermediate iterate
                raise
            return incumbent.to_solution("interrupted")
        return incumbent.to_solution()
