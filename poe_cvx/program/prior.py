"""The prior: a source's fixed distance e_q with one learned weight lambda_q, so that W learns only a correction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.program.comparisons import TIE_RTOL, Comparisons
from poe_cvx.program.pairs import PairList, index_compared_pairs

MAX_PRIOR_DISTANCE = 4.0  # the maximum of 2 - 2 cos
MAX_CLEAN_ERROR_RATE = 0.15  # comparisons are nearly free of noise if `compute_error_rate` is below this


@dataclass(frozen=True, eq=False)
class Prior:
    """The distance e_q(i,j) = 2 - 2 cos(i,j) between the centred feature vectors of source q.

    Attributes
    ----------
    unit_vectors : ndarray of shape (n, n_features)
        The normalised feature vectors. Rows of items that lack the source have a norm below 1.
    kappa : float
        The cost coefficient kappa_q: the objective subtracts gamma kappa_q lambda_q.
    """

    unit_vectors: FloatArray
    kappa: float

    def compute_distances(self, pairs: PairList) -> FloatArray:
        """Return e_q(i,j) for each of the `pairs`."""
        return 2 - 2 * pairs.compute_inner_products(self.unit_vectors, self.unit_vectors)

    def to_dense(self) -> FloatArray:
        """Return the matrix e_q, of shape (n, n)."""
        return (2 - 2 * self.unit_vectors @ self.unit_vectors.T) * (1 - np.eye(len(self.unit_vectors)))

    @cached_property
    def squared_norm_deficits(self) -> FloatArray:
        """1 - |unit_vectors[i]|^2: the squared coordinate of item i on an axis orthogonal to all other items."""
        return 1 - np.square(self.unit_vectors).sum(axis=1)

    @cached_property
    def distance_sum(self) -> float:
        """The sum of e_q(i,j) over i < j."""
        n = len(self.unit_vectors)
        return n * n - float(np.square(self.unit_vectors.sum(axis=0)).sum() + self.squared_norm_deficits.sum())


def compute_error_rate(comparisons: Comparisons, priors: Sequence[Prior]) -> float:
    """Return the weighted fraction of `comparisons` that the summed distance of the `priors` violates or ties.

    That distance is not fitted to the answers, so the result is an upper bound on their noise.
    """
    pairs, pair_indices = index_compared_pairs(comparisons.pairs, len(priors[0].unit_vectors))
    closer, farther = np.sum([prior.compute_distances(pairs) for prior in priors], axis=0)[pair_indices.T]
    return float(np.average(farther - closer <= TIE_RTOL, weights=comparisons.weights))
