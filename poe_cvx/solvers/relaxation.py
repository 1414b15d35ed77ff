"""Relaxations of the program with few constraints, which general-purpose solvers can solve at full size.

For any alpha_c in [0, beta w_c], the hinge term beta w_c max(0, s_c) is at least alpha_c s_c. Replacing it by that
linear term removes the row: alpha_c = 0 drops a satisfied comparison, and alpha_c = beta w_c moves a violated one into
the objective. The diameter bounds are replaced by those of some pairs, and one on the mean distance.

Whichever rows are retained, the optimum cannot fall. It is unchanged if, at some optimum of the relaxation, each
removed row is on its assumed side of the kink, and each removed diameter bound holds.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import pdist

from poe_cvx.certificate import Multipliers
from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.program.pairs import encode_pairs
from poe_cvx.program.problem import Problem
from poe_cvx.solvers.solution import Solution

MIN_RETAINED_ROWS = 300  # smaller problems are not reduced
EXTRA_ROW_FRACTION = 0.3  # rows retained as a safety margin, relative to those at their kink
MULTIPLIER_RTOL = 1e-3  # a multiplier within this fraction of beta w_c of 0 or beta w_c is at that bound
NEAR_ACTIVE_FRACTION = 0.98  # a pair with d(i, j) above this fraction of delta is bounded along with the violated ones
MAX_NEW_PAIRS_PER_ITEM = 10  # in one round


@dataclass(frozen=True, eq=False)
class Relaxation:
    """The constraints that a relaxation of `problem` retains.

    Attributes
    ----------
    problem : Problem
    is_retained : ndarray of bool, shape (n_comparisons,)
        The comparisons that remain constraints.
    fixed_alpha : ndarray of shape (n_comparisons,)
        The coefficient alpha_c of each removed comparison's linear term; 0 for a retained one.
    bounded_codes : ndarray of int, shape (n_bounded_pairs,)
        The sorted codes (see `encode_pairs`) of the pairs whose diameter bounds remain.
    """

    problem: Problem
    is_retained: BoolArray
    fixed_alpha: FloatArray
    bounded_codes: IntArray

    @classmethod
    def from_problem(cls, problem: Problem, bounded_pairs: IntArray | None = None) -> "Relaxation":
        """Retain every comparison, and the diameter bounds of `bounded_pairs`, of shape (n_bounded_pairs, 2)."""
        first, second = np.empty((2, 0), dtype=np.int64) if bounded_pairs is None else bounded_pairs.T
        row_count = len(problem.comparisons)
        return cls(
            problem, np.ones(row_count, bool), np.zeros(row_count), np.unique(encode_pairs(first, second, problem.n))
        )

    @classmethod
    def from_solution(cls, problem: Problem, solution: Solution) -> "Relaxation":
        """Retain the constraints that are active or nearly so at `solution`. A smooth loss retains every comparison."""
        relaxation = cls.from_problem(problem, solution.multipliers.pairs[solution.multipliers.mu > 0])
        relaxation = relaxation._bound_distant_pairs(solution.factors)
        if problem.loss.is_smooth:
            return relaxation
        violations = _compute_violations(problem, solution.factors)
        alpha = problem.slack_costs * (violations > 0)
        is_at_kink = np.abs(solution.multipliers.alpha - alpha) > MULTIPLIER_RTOL * problem.slack_costs
        row_count = max(MIN_RETAINED_ROWS, int((1 + EXTRA_ROW_FRACTION) * is_at_kink.sum()))
        relaxation = replace(relaxation, is_retained=np.zeros(len(alpha), bool), fixed_alpha=alpha)
        return relaxation._retain_rows(np.lexsort((np.abs(violations), ~is_at_kink))[:row_count])

    @property
    def bounded_pairs(self) -> IntArray:
        """The pairs of `bounded_codes`, of shape (n_bounded_pairs, 2)."""
        return np.column_stack(np.divmod(self.bounded_codes, self.problem.n))

    @property
    def comparison_count(self) -> int:
        """The number of retained comparisons."""
        return int(self.is_retained.sum())

    @property
    def constraint_count(self) -> int:
        """The number of retained comparisons and diameter bounds."""
        return self.comparison_count + len(self.bounded_codes)

    def tighten(self, factors: tuple[FloatArray, ...]) -> "Relaxation":
        """Restore the removed constraints that the point `factors` violates most, at most doubling the comparisons."""
        violations = _compute_violations(self.problem, factors)
        errors = (self.problem.slack_costs * violations.clip(0) - self.fixed_alpha * violations) * ~self.is_retained
        row_count = min(np.count_nonzero(errors > 0), self.comparison_count)
        return self._retain_rows(np.argsort(-errors)[:row_count])._bound_distant_pairs(factors)

    def expand_multipliers(self, values: FloatArray) -> Multipliers:
        """Return the full problem's multipliers, from those of the retained comparisons and then the bounded pairs."""
        alpha = self.fixed_alpha.copy()
        alpha[self.is_retained], mu = np.split(values, [self.comparison_count])
        return Multipliers(alpha, self.bounded_pairs, mu)

    def _retain_rows(self, indices: IntArray) -> "Relaxation":
        is_retained = self.is_retained.copy()
        is_retained[indices] = True
        return replace(self, is_retained=is_retained, fixed_alpha=self.fixed_alpha * ~is_retained)

    def _bound_distant_pairs(self, factors: tuple[FloatArray, ...]) -> "Relaxation":
        problem = self.problem
        if problem.delta is None:
            return self
        upper_indices, distances = np.triu_indices(problem.n, 1), pdist(problem.place(factors), "sqeuclidean")
        for weight, prior in zip(problem.compute_prior_weights(factors), problem.priors, strict=True):
            distances += weight * prior.to_dense()[upper_indices]
        pair_count = np.count_nonzero(distances > NEAR_ACTIVE_FRACTION * problem.delta)
        codes = encode_pairs(*upper_indices, problem.n)[np.argsort(-distances)[:pair_count]]
        new_codes = codes[~np.isin(codes, self.bounded_codes)][: MAX_NEW_PAIRS_PER_ITEM * problem.n]
        return replace(self, bounded_codes=np.union1d(self.bounded_codes, new_codes))


def _compute_violations(problem: Problem, factors: tuple[FloatArray, ...]) -> FloatArray:
    points, prior_weights = problem.place(factors), problem.compute_prior_weights(factors)
    return problem.comparisons.margins - problem.compute_distance_differences(points, prior_weights)
