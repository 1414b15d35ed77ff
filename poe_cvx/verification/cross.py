"""Cross-checks of a solver against an independent reference solver."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from poe_cvx.certificate import CERTIFICATE_RTOL
from poe_cvx.common.arrays import IntArray
from poe_cvx.common.errors import InputError, check_integer
from poe_cvx.program.problem import Problem
from poe_cvx.settings import Settings
from poe_cvx.solvers import Solution, sdpa, solve
from poe_cvx.solvers.relaxation import Relaxation
from poe_cvx.study import Study
from poe_cvx.verification.recheck import CertificateCheck, Verdict

SUBSET_TIMEOUT_SECONDS = 60.0  # per solve, unless settings.max_seconds is set
# The solve that selects the restricted program's subspaces, whose error limits the gap of the first round.
SELECTION_TOLERANCE_FACTOR, MAX_SELECTION_ITERATIONS = 0.01, 1000
MAX_DRAWS_PER_TRIAL = 5  # some subsets are duplicates, invalid or trivial


@dataclass(frozen=True)
class CrossCheck:
    """Two solvers' solutions of one problem.

    Attributes
    ----------
    problem : Problem
    tested, reference : CertificateCheck
        The solution and the recomputed certificate of the solver under test, and of the reference solver.
    """

    problem: Problem
    tested: CertificateCheck
    reference: CertificateCheck

    @property
    def verdict(self) -> Verdict:
        """The verdict: "agree" if both solutions are certified and their intervals overlap."""
        tested, reference = self.tested.certificate, self.reference.certificate
        if (
            max(tested.objective, reference.objective)
            > min(tested.bound, reference.bound) + CERTIFICATE_RTOL * tested.gap_denominator
        ):
            return "disagree"
        return combine_verdicts([self.tested.verdict, self.reference.verdict])

    @property
    def distance_difference(self) -> float:
        """The largest difference in a squared distance, relative to the largest. W need not be unique."""
        tested, reference = (
            pdist(self.problem.place(check.solution.factors), "sqeuclidean") for check in (self.tested, self.reference)
        )
        return float(np.abs(tested - reference).max() / (max(tested.max(), reference.max()) or 1.0))

    @property
    def is_trivial(self) -> bool:
        """Whether W = 0 is optimal within the tolerance, so that a solver that returned it at once would pass."""
        objective_at_zero = -self.problem.tie_cost * len(self.problem.comparisons)
        certificate = self.reference.certificate
        return (
            self.verdict == "agree"
            and certificate.objective - objective_at_zero <= self.reference.tol * certificate.gap_denominator
        )


def combine_verdicts(verdicts: Sequence[Verdict]) -> Verdict:
    """Return the worst of the `verdicts`, or "inconclusive" if there are none."""
    if "disagree" in verdicts:
        return "disagree"
    return "inconclusive" if "inconclusive" in verdicts or not verdicts else "agree"


def run_cross_check(problem: Problem, settings: Settings) -> CrossCheck:
    """Check `settings.solver` against CVXPY. If that solver is "sdp" too, its reduced form is the one tested."""
    from poe_cvx.solvers.sdp import BACKENDS_WITH_LIMITS, select_form  # CVXPY takes a second to import

    tol = settings.resolve_defaults(weighted=False).tol
    assert tol is not None
    if not select_form(problem):
        return _run_large_check(problem, settings, use_sdpa=False)
    supports_timeout = settings.backend.upper() in BACKENDS_WITH_LIMITS
    solver_options: dict[str, Any] = {
        "tol": tol,
        "max_seconds": settings.max_seconds or (SUBSET_TIMEOUT_SECONDS if supports_timeout else None),
    }
    reference = solve(problem, "sdp", backend=settings.backend, **solver_options)
    return CrossCheck(
        problem,
        _run_tested_solver(problem, settings, **solver_options),
        CertificateCheck.from_solution(problem, reference, tol),
    )


def full_check(
    problem: Problem, settings: Settings, on_round: Callable[[int, float], None] | None = None
) -> CrossCheck:
    """Check a solver on hundreds of items, against an interior-point solver that gets the nearly active constraints.

    That is SDPA if the extra `sdpa` is installed, the loss is the hinge and `settings.backend` is the default.
    Otherwise it is CVXPY's restricted form. Either answer is certified against the whole problem.

    Parameters
    ----------
    problem : Problem
    settings : Settings
        Selects the solver under test, the tolerance and the limits on time and iterations.
    on_round : callable, optional
        Called before each SDPA round with the number of constraints and the estimated time in seconds.

    Returns
    -------
    CrossCheck

    Raises
    ------
    InputError
        If the problem is too large for the reference solver.
    """
    use_sdpa = sdpa.is_sdpa_installed() and problem.loss.name == "hinge" and _has_default_backend(settings)
    return _run_large_check(problem, settings, use_sdpa, on_round)


def _has_default_backend(settings: Settings) -> bool:
    return settings.backend.upper() == Settings.backend


def _run_large_check(
    problem: Problem, settings: Settings, use_sdpa: bool, on_round: Callable[[int, float], None] | None = None
) -> CrossCheck:
    tol = settings.resolve_defaults(weighted=False).tol
    assert tol is not None
    tested = _run_tested_solver(problem, settings, tol=tol, max_seconds=settings.max_seconds)
    if use_sdpa:
        relaxation = Relaxation.from_solution(problem, tested.solution)
        reference = sdpa.solve_with_sdpa(relaxation, tol, settings.max_seconds, on_round)
    else:
        options = {"tol": SELECTION_TOLERANCE_FACTOR * tol, "max_iter": MAX_SELECTION_ITERATIONS}
        start = _solve_independently(problem, "gradient", start=tested.solution, **options)
        backend = "CLARABEL" if _has_default_backend(settings) else settings.backend  # SCS is too inaccurate here
        reference = solve(
            problem, "sdp", tol=tol, max_seconds=settings.max_seconds, backend=backend, form="restricted", start=start
        )
    return CrossCheck(problem, tested, CertificateCheck.from_solution(problem, reference, tol))


def _solve_independently(problem: Problem, solver: str, **options: Any) -> Solution:
    """Solve without the fallback on CVXPY, which would check it against itself. Ctrl-C raises KeyboardInterrupt."""
    solution = solve(problem, solver, allow_cvxpy_fallback=False, **options)
    if solution.stopped == "interrupted":
        raise KeyboardInterrupt
    return solution


def _run_tested_solver(problem: Problem, settings: Settings, **options: Any) -> CertificateCheck:
    if settings.solver == "sdp":
        options |= {"backend": settings.backend, "form": "reduced"}
    solution = _solve_independently(problem, settings.solver, max_iter=settings.max_iter, **options)
    return CertificateCheck.from_solution(problem, solution, options["tol"])


def cross_checks(
    study: Study, size: int = 15, trials: int = 3, tune: Callable[[Study], Settings] | None = None
) -> Iterator[CrossCheck]:
    """Check the study's solver against CVXPY on distinct random subsets of the items.

    Subsets that give no valid problem, or for which W = 0 is optimal, are skipped.

    Parameters
    ----------
    study : Study
        Its settings select the solver under test and the seed.
    size : int, default 15
        The number of items in a subset; at least 3.
    trials : int, default 3
        The maximum number of checks; at least 1.
    tune : callable, optional
        Maps a subset's `Study` to the `Settings` to solve it with.

    Yields
    ------
    CrossCheck

    Raises
    ------
    InputError
        If `size` or `trials` is not an integer in its range.
    """
    check_integer("subset", size, 3)
    check_integer("trials", trials, 1)
    rng, seen_subsets, check_count = np.random.default_rng(study.settings.seed), set(), 0
    for _ in range(MAX_DRAWS_PER_TRIAL * trials):
        items = connected_subset(study.survey.comparisons.pairs, size, rng)
        if items.tobytes() in seen_subsets:
            continue
        seen_subsets.add(items.tobytes())
        subset = study.subset(items)
        try:
            prepared = subset.pose()
        except InputError:  # the subset has no comparison, or no data for some kernel
            continue
        prepared = subset.pose(tune(subset)) if tune else prepared
        check = run_cross_check(prepared.problem, prepared.settings)
        if not check.is_trivial:
            yield check
            if (check_count := check_count + 1) == trials:
                return


def connected_subset(pairs: IntArray, size: int, rng: np.random.Generator) -> IntArray:
    """Select a subset of items that contains many comparisons. A uniformly random subset contains almost none.

    It starts from a random comparison, and greedily adds the item that completes the most comparisons.

    Parameters
    ----------
    pairs : ndarray of int, shape (n_comparisons, 4)
        The item indices of each comparison, as in `Comparisons.pairs`.
    size : int
        The number of items to select.
    rng : numpy.random.Generator

    Returns
    -------
    ndarray of int, shape (size,)
        Sorted item indices; fewer if the comparisons contain fewer items.
    """
    rows = np.sort(pairs, axis=1)
    is_distinct = np.diff(rows, axis=1, prepend=-1) > 0
    is_selected = np.zeros(pairs.max() + 1, dtype=bool)
    is_selected[np.unique(rows[rng.integers(len(rows))])[:size]] = True
    while is_selected.sum() < size:
        is_missing = is_distinct & ~is_selected[rows]
        if not is_missing.any():
            break
        completion_scores = np.broadcast_to(100.0 ** -is_missing.sum(axis=1, keepdims=True), rows.shape)
        is_selected[np.bincount(rows[is_missing], completion_scores[is_missing]).argmax()] = True
    return np.flatnonzero(is_selected)
