"""The working set: a constraint row for each comparison, then one for each pair near the diameter bound."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from poe_cvx.certificate import Multipliers
from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.program.pairs import PairList, find_distant_pairs, merge_codes
from poe_cvx.program.prior import MAX_PRIOR_DISTANCE
from poe_cvx.program.problem import Problem

DEFAULT_MAX_PAIRS_PER_ITEM = 150  # raised to three times the number per item that have mu > 0


class ConstraintSubmatrix(NamedTuple):
    """A subset of the constraint rows, restricted to the pairs that occur in them."""

    pairs: PairList
    matrix: sp.csr_array


class WorkingSet:
    """An immutable set of constraint rows. Their left-hand sides are matrix @ d + lambda @ prior_coefficients.

    Parameters
    ----------
    problem : Problem
        The program, all of whose comparisons are rows.
    bounded_codes : ndarray of shape (n_bounded_pairs,)
        The sorted codes of the pairs whose diameter constraints are rows.

    Attributes
    ----------
    pairs : PairList
        The pairs that occur in any row; d holds their squared distances.
    matrix, abs_matrix : csr_array of shape (n_rows, n_pairs)
        The coefficients of d, and their absolute values.
    prior_coefficients : ndarray of shape (n_priors, n_rows)
        The coefficients of the prior weights lambda.
    upper_bounds : ndarray of shape (n_rows,)
        The multipliers' upper bounds: beta w_c for a comparison, and infinity for a diameter constraint.
    """

    def __init__(self, problem: Problem, bounded_codes: IntArray) -> None:
        self._problem, self._bounded_codes, self._n_comparisons = problem, bounded_codes, len(problem.comparisons)
        self.upper_bounds = np.concatenate([problem.slack_costs, np.full(len(bounded_codes), np.inf)])
        self.pairs, self.matrix = problem.build_constraint_matrix(bounded_codes)
        self.prior_coefficients = problem.compute_prior_coefficients(bounded_codes)
        self.abs_matrix = abs(self.matrix)

    def update(
        self,
        X: FloatArray,
        prior_weights: FloatArray,
        y: FloatArray,
        screening_tolerance: float,
        max_pairs_per_item: int = 0,
    ) -> "WorkingSet":
        """Return the working set at the coordinates `X` and multipliers `y`, or `self` if it is unchanged.

        It retains the pairs with mu > 0, and adds the farthest pairs that may have d > (1 - `screening_tolerance`)
        Delta, up to `max_pairs_per_item`. The default limit covers the displacement of one outer iteration.
        """
        problem = self._problem
        if problem.delta is None:
            return self
        binding_codes = self._bounded_codes[y[self._n_comparisons :] > 0]
        # Bounding every distance from item 0 keeps the inner problem bounded.
        star_codes = np.arange(1, problem.n if problem.is_variance_dominant else 1)
        threshold = problem.delta * (1 - screening_tolerance) - MAX_PRIOR_DISTANCE * prior_weights.sum()
        max_pairs_per_item = max_pairs_per_item or max(DEFAULT_MAX_PAIRS_PER_ITEM, 3 * len(binding_codes) // problem.n)
        bounded_codes = merge_codes(find_distant_pairs(X, threshold, max_pairs_per_item), binding_codes, star_codes)
        return self if np.array_equal(bounded_codes, self._bounded_codes) else WorkingSet(problem, bounded_codes)

    def select_rows(self, indices: IntArray, dtype: type) -> ConstraintSubmatrix:
        """Return the rows at the sorted, distinct `indices`, in `dtype`."""
        if len(indices) == len(self.upper_bounds):
            return ConstraintSubmatrix(self.pairs, self.matrix.astype(dtype))
        matrix = self.matrix[indices]
        is_used = np.zeros(len(self.pairs), dtype=bool)
        is_used[matrix.indices] = True
        pairs = PairList(self.pairs.codes[is_used], self.pairs.n)
        columns = (is_used.cumsum(dtype=np.int32) - 1)[matrix.indices]
        submatrix = sp.csr_array((matrix.data.astype(dtype), columns, matrix.indptr), (len(indices), len(pairs)))
        return ConstraintSubmatrix(pairs, submatrix)

    def remap_values(self, previous: "WorkingSet", values: FloatArray) -> FloatArray:
        """Reindex the last axis of `values` from the rows of `previous` to these rows. New rows get zero."""
        indices = np.searchsorted(self._bounded_codes, previous._bounded_codes)
        is_retained = np.append(self._bounded_codes, -1)[indices] == previous._bounded_codes
        remapped = np.zeros((*values.shape[:-1], len(self._bounded_codes)))
        remapped[..., indices[is_retained]] = values[..., self._n_comparisons :][..., is_retained]
        return np.concatenate([values[..., : self._n_comparisons], remapped], axis=-1)

    def to_multipliers(self, y: FloatArray) -> Multipliers:
        """Convert `y`, of shape (n_rows,), to the certificate's alpha and positive mu."""
        alpha, mu = np.split(y, [self._n_comparisons])
        return Multipliers(alpha, np.column_stack(np.divmod(self._bounded_codes[mu > 0], self._problem.n)), mu[mu > 0])
