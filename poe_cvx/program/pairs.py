"""Distances and Laplacian products over a list of item pairs, without an n x n array.

A pair (i, j) with i < j has the code i n + j. A band is a block of consecutive rows of the upper triangle.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.jit import compile_with_numba
from poe_cvx.program.comparisons import compute_squared_distances
from poe_cvx.program.pair_loops import accumulate_adjacency_product, accumulate_difference_products

BAND_ROW_COUNT = 128
# Above these densities (listed pairs / all pairs), dense BLAS on whole bands is faster than per-pair operations.
PRODUCT_DENSITY_THRESHOLD, DISTANCE_DENSITY_THRESHOLD, LAPLACIAN_DENSITY_THRESHOLD = 0.01, 0.07, 0.14
NUMBA_ITEM_THRESHOLD = 1500  # above this item count, compiled loops save more time than importing numba takes
_INCIDENCE_SIGNS = np.array([1, -1], dtype=np.float32)  # float32, so that a product has the dtype of the points


def encode_pairs(first: IntArray, second: IntArray, n: int) -> IntArray:
    """Return the code of each unordered pair. Codes sort in row-major order of the upper triangle."""
    return np.minimum(first, second) * n + np.maximum(first, second)


def merge_codes(*codes: IntArray) -> IntArray:
    """Return the sorted union of the `codes`. It is fastest if each array is sorted."""
    merged = np.sort(np.concatenate(codes), kind="stable")
    return merged[np.diff(merged, prepend=-1) > 0]


def convert_gram_to_distances(gram: FloatArray) -> FloatArray:
    """Return the matrix of squared distances of the points whose inner products are `gram`."""
    return np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram


def _factor_distance_matrix(points: FloatArray, offsets: FloatArray | float = 0.0) -> tuple[FloatArray, FloatArray]:
    """Return (left, right) such that left @ right.T is the matrix of squared distances."""
    squared_norms = (np.einsum("ij,ij->i", points, points) + offsets)[:, None]
    ones = np.ones_like(squared_norms)
    return np.hstack([points, squared_norms, ones]), np.hstack([-2 * points, ones, squared_norms])


def iterate_distance_bands(points: FloatArray, offsets: FloatArray | float = 0.0) -> Iterator[tuple[int, FloatArray]]:
    """Yield (start, band), where `band` has the squared distances from the band's rows to the items from `start` on."""
    left, right = _factor_distance_matrix(points - points.mean(axis=0), offsets)
    for start in range(0, len(points), BAND_ROW_COUNT):
        yield start, left[start : start + BAND_ROW_COUNT] @ right[start:].T


def compute_diameter(points: FloatArray, offsets: FloatArray | float = 0.0) -> float:
    """Return the largest squared distance. Each item's offset is added to its distance from every other item."""
    return max(float(np.triu(band, 1).max()) for _, band in iterate_distance_bands(points, offsets))


def bound_diameter(points: FloatArray) -> float:
    """Return an upper bound on `compute_diameter(points)`, in time linear in the number of items."""
    return 4 * float(np.square(points - points.mean(axis=0)).sum(axis=1).max())


def find_distant_pairs(points: FloatArray, threshold: float, max_pairs_per_item: int) -> IntArray:
    """Return the codes of the pairs whose squared distance exceeds `threshold`.

    Each band contributes only its most distant pairs: `max_pairs_per_item` times its number of rows.
    """
    if bound_diameter(points) <= threshold:
        return np.empty(0, dtype=np.int64)
    codes = []
    for start, band in iterate_distance_bands(points):
        is_distant = np.triu(band > threshold, 1)
        if np.count_nonzero(is_distant) > (max_pair_count := max_pairs_per_item * len(band)):
            is_distant &= band >= np.partition(band[is_distant], -max_pair_count)[-max_pair_count]
        rows, columns = np.nonzero(is_distant)
        codes.append((rows + start) * len(points) + columns + start)
    return np.concatenate(codes)


class PairList:
    """Pairs of `n` items, given by their sorted, distinct codes."""

    def __init__(self, codes: IntArray, n: int) -> None:
        self.codes, self.n = codes, n
        self.first, self.second = np.divmod(codes, n)
        self._density = 2 * len(codes) / n**2

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def _bands(self) -> list[tuple[int, slice, IntArray]]:
        """For each band: its first row, its slice of the list, and the flat indices of those pairs in the band."""
        starts = range(0, self.n, BAND_ROW_COUNT)
        boundaries = np.searchsorted(self.first, [*starts, self.n])
        pair_slices = map(slice, boundaries, boundaries[1:])
        return [
            (start, pair_slice, (self.first[pair_slice] - start) * (self.n - start) + self.second[pair_slice] - start)
            for start, pair_slice in zip(starts, pair_slices, strict=True)
        ]

    @cached_property
    def _unsigned_indices(self) -> tuple[IntArray, IntArray]:
        """`first` and `second` as unsigned integers, so that compiled loops skip the check for negative indices."""
        return self.first.astype(np.uint32), self.second.astype(np.uint32)

    @cached_property
    def incidence(self) -> sp.csr_array:
        """The signed incidence matrix, of shape (n_pairs, n), which maps points to the pairs' differences."""
        signs, item_indices = np.tile(_INCIDENCE_SIGNS, len(self)), np.column_stack([self.first, self.second]).ravel()
        return sp.csr_array((signs, item_indices, np.arange(0, len(item_indices) + 1, 2)), shape=(len(self), self.n))

    @cached_property
    def _adjacency(self) -> tuple[sp.csr_array, sp.csc_array]:
        """The upper and lower triangles of the adjacency matrix, cached so that a product only sets their data."""
        row_starts = np.searchsorted(self.first, np.arange(self.n + 1))
        upper = sp.csr_array((np.zeros(len(self)), self.second, row_starts), shape=(self.n, self.n))
        return upper, upper.T

    def compute_inner_products(self, left: FloatArray, right: FloatArray) -> FloatArray:
        """Return left[i] @ right[j] for each pair (i, j)."""
        inner_products = np.empty(len(self), dtype=left.dtype)
        for start, pair_slice, flat_indices in self._bands:
            if self._density > PRODUCT_DENSITY_THRESHOLD:
                inner_products[pair_slice] = (left[start : start + BAND_ROW_COUNT] @ right[start:].T).take(flat_indices)
            else:
                inner_products[pair_slice] = np.einsum(
                    "ij,ij->i", left[self.first[pair_slice]], right[self.second[pair_slice]]
                )
        return inner_products

    def compute_distances(self, points: FloatArray) -> FloatArray:
        """Return the pairs' squared distances. `points` should be centred, to avoid cancellation."""
        if self.n > NUMBA_ITEM_THRESHOLD:
            return self.compute_distance_changes(points, points)[1]
        return self.compute_inner_products(*_factor_distance_matrix(points))

    def compute_exact_distances(self, points: FloatArray) -> FloatArray:
        """Return the pairs' squared distances from coordinate differences, which is accurate for near pairs too."""
        return (
            self.compute_distances(points)
            if self.n > NUMBA_ITEM_THRESHOLD
            else compute_squared_distances(points, self.first, self.second)
        )

    def compute_distance_changes(self, points: FloatArray, direction: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return (linear, quadratic) such that d(points + t direction) = d(points) + t linear + t^2 quadratic."""
        if self.n > NUMBA_ITEM_THRESHOLD:
            sums = np.zeros((2, len(self)), dtype=points.dtype)
            compile_with_numba(accumulate_difference_products)(
                *self._unsigned_indices, *map(np.ascontiguousarray, (points, direction)), sums
            )
            return 2 * sums[0], sums[1]
        if self._density < DISTANCE_DENSITY_THRESHOLD:
            direction_differences = self.incidence @ direction
            return 2 * np.einsum("ij,ij->i", self.incidence @ points, direction_differences), np.einsum(
                "ij,ij->i", direction_differences, direction_differences
            )
        inner_products = np.einsum("ij,ij->i", points, direction)[:, None]
        ones = np.ones_like(inner_products)
        cross_terms = self.compute_inner_products(
            np.hstack([points, direction, inner_products, ones]), np.hstack([direction, points, -ones, -inner_products])
        )
        return -2 * cross_terms, self.compute_distances(direction)

    def build_laplacian(self, weights: FloatArray) -> sp.csr_array:
        """Return the graph Laplacian of the pairs' `weights`, as a sparse matrix."""
        adjacency = sp.csr_array((weights, (self.first, self.second)), shape=(self.n, self.n))
        adjacency = adjacency + adjacency.T
        return sp.csr_array(sp.diags_array(adjacency.sum(axis=1)) - adjacency)

    def apply_laplacian(self, weights: FloatArray, points: FloatArray) -> FloatArray:
        """Return L @ points, where L is the graph Laplacian of the pairs' `weights`."""
        padded = np.ones((self.n, points.shape[1] + 1), dtype=points.dtype)  # the last column gives the degrees
        padded[:, :-1] = points
        sums, weights = np.zeros_like(padded), weights.astype(points.dtype, copy=False)
        if self.n > NUMBA_ITEM_THRESHOLD:
            compile_with_numba(accumulate_adjacency_product)(*self._unsigned_indices, weights, padded, sums)
        elif self._density < LAPLACIAN_DENSITY_THRESHOLD:
            for triangle in self._adjacency:
                triangle.data = weights
                sums += triangle @ padded
        else:
            for start, pair_slice, flat_indices in self._bands:
                rows = slice(start, start + BAND_ROW_COUNT)
                band = np.zeros((len(padded[rows]), self.n - start), dtype=points.dtype)
                band.ravel()[flat_indices] = weights[pair_slice]
                sums[rows] += band @ padded[start:]
                sums[start:] += band.T @ padded[rows]
        return sums[:, -1:] * points - sums[:, :-1]


def index_compared_pairs(rows: IntArray, n: int) -> tuple[PairList, IntArray]:
    """Return the distinct pairs of `rows` (a, b, c, d), and each row's two indices into them, of shape (n_rows, 2)."""
    codes, pair_indices = np.unique(encode_pairs(rows[:, 0::2], rows[:, 1::2], n).ravel(), return_inverse=True)
    return PairList(codes, n), pair_indices.reshape(-1, 2)
