"""The one step from a prepared problem to a solution and its map. Learning, evaluation and calibration all take it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from poe_cvx.common.arrays import BoolArray
from poe_cvx.data.items import Items
from poe_cvx.kernels.ensemble import Ensemble
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.mapping import LearnedMap
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.problem import Problem
from poe_cvx.settings import Settings
from poe_cvx.solvers import Progress, Solution, solve


@dataclass(frozen=True, eq=False, repr=False)
class PreparedProblem:
    """A problem with its resolved settings and kernels.

    Attributes
    ----------
    problem : Problem
        Algorithm 1 as arrays, for `poe_cvx.solvers.solve`.
    settings : Settings
        With every default resolved.
    ensemble : Ensemble
    items : Items
        The problem's items.
    diameter : float or None
        The diameter of the partial order, if the problem needs it.
    n_implied : int
        The number of trailing rows of the problem that are implied comparisons.
    """

    problem: Problem
    settings: Settings
    ensemble: Ensemble
    items: Items
    diameter: float | None
    n_implied: int

    def __repr__(self) -> str:
        return f"<PreparedProblem: {self.problem!r}>"

    @property
    def observed_comparisons(self) -> Comparisons:
        """The problem's rows without the implied ones."""
        return self.problem.comparisons[: len(self.problem.comparisons) - self.n_implied]

    @property
    def answers(self) -> Comparisons:
        """`observed_comparisons` with their margins as given, since the logistic loss sets unit margins to 0."""
        observed = self.observed_comparisons
        return observed if observed.margins.any() else Comparisons.from_rows(observed.pairs, observed.weights)

    @property
    def is_compared(self) -> BoolArray:
        """Whether each item occurs in an observed comparison, of shape (n_items,)."""
        return np.bincount(self.observed_comparisons.pairs.ravel(), minlength=self.problem.n) > 0

    def with_settings(self, **changes: object) -> "PreparedProblem":
        """Return the same problem with other solver settings, such as `tol`."""
        return replace(self, settings=replace(self.settings, **changes))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A solved problem, and the map that its solution defines."""

    prepared: PreparedProblem
    solution: Solution

    @cached_property
    def map(self) -> LearnedMap:
        return LearnedMap(self.prepared.ensemble, self.solution.factors)

    @cached_property
    def training_embedding(self) -> Embedding:
        return self.map.embed_training_items(self.prepared.items, self.prepared.is_compared)


def fit_embedding(
    prepared: PreparedProblem,
    start: Solution | None = None,
    progress: Callable[[Progress], None] | None = None,
    *,
    keep_interrupted: bool = False,
) -> Fit:
    """Solve `prepared` with the solver, tolerance and budgets of its settings, and refit it if they give a rank.

    Ctrl-C raises KeyboardInterrupt, or with `keep_interrupted` returns the best solution so far.
    """
    settings = prepared.settings
    assert settings.tol is not None
    solution = solve(
        prepared.problem,
        settings.solver,
        tol=settings.tol,
        max_seconds=settings.max_seconds,
        max_iter=settings.max_iter,
        backend=settings.backend if settings.solver == "sdp" else Settings.backend,
        start=start,
        progress=progress,
    )
    if settings.rank and solution.stopped != "interrupted":
        from poe_cvx.solvers.fixed_rank import fit_fixed_rank  # scipy.optimize is slow to import

        try:
            solution = fit_fixed_rank(prepared.problem, solution, settings.rank, settings.tol)
        except KeyboardInterrupt:
            solution = replace(solution, stopped="interrupted")
    if solution.stopped == "interrupted" and not keep_interrupted:
        raise KeyboardInterrupt
    return Fit(prepared, solution)
