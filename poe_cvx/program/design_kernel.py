"""The kernel of the question graph, K = C^-1, held as its sparse cost matrix C.

The graph has an edge for each pair that a question mentions, closer and farther alike, so it does not depend on the
answers. With its Laplacian L scaled to a mean degree of 1, and D the diagonal of L,

    C = L D^(-3/2) L + RIDGE I.

The coordinates X = K N' cost Tr(W K) = Tr(X' C X): the squared offset of each item from the mean of the items that it
was compared with, times the square root of its degree, which is how the noise in its answers grows. The identity
kernel instead charges for every distance, also those that no question mentions, and so folds the configuration.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.memory import check_memory
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.program.pairs import PairList, index_compared_pairs

RIDGE = 1e-3  # makes C positive definite, and centres each unlinked group
SOLVE_RTOL = 1e-13
ROOT_ARRAY_COUNT = 4  # n x n arrays in memory while the root is computed
DENSE_BLOCK_ROWS = 128


class DesignKernelMatrix(KernelMatrix):
    """K = `scale` C^-1. Only `root`, and what is derived from it, is an n x n array.

    Parameters
    ----------
    pairs : PairList
        The edges of the question graph.
    pair_weights : ndarray of shape (n_pairs,)
        The total weight of the comparisons that mention each pair.
    scale : float
    """

    def __init__(self, pairs: PairList, pair_weights: FloatArray, scale: float = 1.0) -> None:
        self.pairs, self.pair_weights, self.scale = pairs, pair_weights, scale
        self._last_points: FloatArray = np.zeros((pairs.n, 0))  # a starting subspace for `compute_coordinates`

    @classmethod
    def from_comparisons(cls, comparisons: Comparisons, n_items: int) -> "DesignKernelMatrix":
        pairs, pair_indices = index_compared_pairs(comparisons.pairs, n_items)
        return cls(pairs, np.bincount(pair_indices.ravel(), comparisons.weights.repeat(2), len(pairs)).astype(float))

    def __len__(self) -> int:
        return self.pairs.n

    def scale_by(self, scale: float) -> "DesignKernelMatrix":
        return self if scale == 1 else DesignKernelMatrix(self.pairs, self.pair_weights, self.scale * scale)

    @cached_property
    def _row_weights(self) -> FloatArray:
        """w with C = L diag(w) L + RIDGE I, for the unscaled Laplacian L. That product is far denser than L."""
        degrees = self.pairs.build_laplacian(self.pair_weights).diagonal()
        mean_degree = degrees.sum() / max(1, np.count_nonzero(degrees)) or 1.0
        return np.where(degrees > 0, degrees / mean_degree, 1) ** -1.5 / mean_degree**2

    @cached_property
    def cost_diagonal(self) -> FloatArray:
        """The diagonal of K^-1, of shape (n,)."""
        return (self.pairs.build_laplacian(self.pair_weights).power(2) @ self._row_weights + RIDGE) / self.scale

    def apply_cost(self, points: FloatArray) -> FloatArray:
        """Return K^-1 `points`, which is N' for the coordinates `points` of shape (n, rank)."""
        offsets = self.pairs.apply_laplacian(self.pair_weights, points)
        offsets *= self._row_weights[:, None]
        return (self.pairs.apply_laplacian(self.pair_weights, offsets) + RIDGE * points) / self.scale

    def build_dense_cost(self) -> FloatArray:
        """Return K^-1 as a new n x n array."""
        cost, laplacian = np.empty((len(self), len(self))), self.pairs.build_laplacian(self.pair_weights)
        weighted = sp.csr_array(laplacian @ sp.diags_array(self._row_weights))
        for start in range(0, len(self), DENSE_BLOCK_ROWS):
            rows = slice(start, start + DENSE_BLOCK_ROWS)
            (weighted[rows] @ laplacian).toarray(out=cost[rows])
        cost[np.diag_indices_from(cost)] += RIDGE
        cost /= self.scale
        return cost

    @cached_property
    def root(self) -> FloatArray:  # type: ignore[override]
        """R with K = RR', for the solvers and checks that need a dense basis."""
        check_memory(ROOT_ARRAY_COUNT * 8 * len(self) ** 2, f"a dense kernel of {len(self):,} items", "use fewer items")
        return np.linalg.inv(np.linalg.cholesky(self.build_dense_cost())).T

    def compute_factor(self, points: FloatArray) -> FloatArray:
        """Return the N, of shape (rank, n), whose coordinates are `points`."""
        self._last_points = points
        return self.apply_cost(points).T

    def compute_coordinates(self, factor: FloatArray) -> FloatArray:
        """Return K N' by conjugate gradients, to full precision.

        It starts in the span of the last coordinates, where a rotated, scaled or truncated factor is solved at once.
        """
        magnitude = np.abs(factor).max(initial=0) or 1.0
        factor = factor / magnitude  # if its squares underflowed, the loop would never reach its threshold
        span = self._last_points / np.linalg.norm(self._last_points, axis=0).clip(1e-300)
        points = span @ np.linalg.lstsq(self.apply_cost(span), factor.T)[0]
        residuals = factor.T - self.apply_cost(points)
        threshold = SOLVE_RTOL**2 * np.square(factor).sum()
        directions, previous_products = np.zeros_like(points), np.ones(len(factor))
        while np.square(residuals).sum() > threshold:
            preconditioned = residuals / self.cost_diagonal[:, None]
            products = np.einsum("ij,ij->j", residuals, preconditioned)
            directions = preconditioned + products / previous_products.clip(1e-300) * directions
            images, previous_products = self.apply_cost(directions), products
            steps = products / np.einsum("ij,ij->j", directions, images).clip(1e-300)
            points += steps * directions
            residuals -= steps * images
        if len(factor) >= span.shape[1]:
            self._last_points = points
        return magnitude * points

    def compute_trace(self, factor: FloatArray) -> float:
        points = self.compute_coordinates(factor)
        return float(np.vdot(points, self.apply_cost(points)))

    def compute_variances(self) -> FloatArray:
        """Return each item's variance given the others. The diagonal of K itself would take a dense inverse."""
        return 1 / self.cost_diagonal
