"""The paper's set of comparisons, as arrays. Its triplet (i, j, k) is the row (i, j, i, k)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray

TIE_RTOL = 1e-10  # distance differences below this fraction of the embedding's total variance are ties


@dataclass(frozen=True, eq=False, repr=False)
class Comparisons:
    """Weighted constraints d(closer_c) + m_c <= d(farther_c) on squared distances.

    Attributes
    ----------
    pairs : ndarray of int, shape (n_comparisons, 4)
        Item indices. Columns 0 and 1 are the closer pair, and columns 2 and 3 the farther pair.
    weights : ndarray of shape (n_comparisons,)
        The weights w_c.
    margins : ndarray of shape (n_comparisons,)
        The margins m_c.
    """

    pairs: IntArray
    weights: FloatArray
    margins: FloatArray

    @classmethod
    def from_rows(cls, rows: ArrayLike, weights: ArrayLike = 1.0, margins: ArrayLike = 1.0) -> "Comparisons":
        """Build comparisons from rows of item indices.

        Parameters
        ----------
        rows : array_like of int, shape (n_comparisons, 3) or (n_comparisons, 4)
            Triplets (anchor, closer, farther) or quadruplets (a, b, c, d).
        weights, margins : float or array_like of shape (n_comparisons,), default 1.0
            The weights w_c and the margins m_c.

        Returns
        -------
        Comparisons
        """
        rows = np.asarray(rows, dtype=np.int64)
        pairs = rows[:, [0, 1, 0, 2]] if rows.shape[1] == 3 else rows
        ones = np.ones(len(pairs))
        return cls(pairs, ones * np.asarray(weights, dtype=float), ones * np.asarray(margins, dtype=float))

    def __repr__(self) -> str:
        return f"<{len(self):,} comparisons>"

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> "Comparisons":
        return Comparisons(self.pairs[rows], self.weights[rows], self.margins[rows])

    def concatenate(self, other: "Comparisons") -> "Comparisons":
        return Comparisons(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def compute_distance_differences(self, coordinates: FloatArray, offsets: FloatArray | None = None) -> FloatArray:
        """Compute d(farther_c) - d(closer_c) for every comparison.

        Parameters
        ----------
        coordinates : ndarray of shape (n_items, n_dimensions)
        offsets : ndarray of shape (n_items,), optional
            A term that each item adds to every squared distance that involves it.

        Returns
        -------
        ndarray of shape (n_comparisons,)
        """
        a, b, c, d = self.pairs.T
        differences = compute_squared_distances(coordinates, c, d) - compute_squared_distances(coordinates, a, b)
        return differences if offsets is None else differences + offsets[self.pairs] @ [-1, -1, 1, 1]

    def is_satisfied(self, coordinates: FloatArray, offsets: FloatArray | None = None) -> BoolArray:
        """Return a mask of the comparisons whose closer pair is strictly closer, by more than round-off."""
        return self.compute_distance_differences(coordinates, offsets) > TIE_RTOL * coordinates.var(axis=0).sum()

    def compute_accuracy(self, coordinates: FloatArray, offsets: FloatArray | None = None) -> float:
        """Return the weighted fraction of comparisons that are satisfied."""
        return float(np.average(self.is_satisfied(coordinates, offsets), weights=self.weights))


def compute_squared_distances(coordinates: FloatArray, first: IntArray, second: IntArray) -> FloatArray:
    """Return |coordinates[first[k]] - coordinates[second[k]]|^2 for every k, in cache-sized blocks."""
    coordinates = np.ascontiguousarray(coordinates)
    distances = np.empty(len(first), dtype=coordinates.dtype)
    block_size = max(1, 2**16 // max(1, coordinates.shape[1]))
    for start in range(0, len(first), block_size):
        block = slice(start, start + block_size)
        difference = coordinates.take(first[block], axis=0)
        difference -= coordinates.take(second[block], axis=0)
        np.einsum("ij,ij->i", difference, difference, out=distances[block])
    return distances


def index_pairs(pairs: IntArray) -> tuple[IntArray, IntArray]:
    """Index the distinct unordered pairs from 0, and return the indices of each row's closer and farther pair."""
    first, second = pairs[:, 0::2], pairs[:, 1::2]
    keys = np.minimum(first, second) * (pairs.max(initial=0) + 1) + np.maximum(first, second)
    pair_indices = np.unique(keys.ravel(), return_inverse=True)[1].reshape(-1, 2)
    return pair_indices[:, 0], pair_indices[:, 1]


def compute_edge_keys(pairs: IntArray) -> tuple[IntArray, IntArray]:
    """Return each row's key, which its duplicates have too, and the key of the reversed comparison."""
    closer, farther = index_pairs(pairs)
    return closer * 2 * len(pairs) + farther, farther * 2 * len(pairs) + closer


def is_degenerate(pairs: IntArray) -> BoolArray:
    """Return a mask of the rows that pair an item with itself, or compare a pair with itself."""
    a, b, c, d = pairs.T
    return (a == b) | (c == d) | ((a == c) & (b == d)) | ((a == d) & (b == c))


def is_contradicted(pairs: IntArray) -> BoolArray:
    """Return a mask of the rows whose reversed comparison is also in `pairs`."""
    keys, reversed_keys = compute_edge_keys(pairs)
    sorted_keys = np.sort(keys)
    return sorted_keys.take(np.searchsorted(sorted_keys, reversed_keys), mode="clip") == reversed_keys


def _group_duplicates(comparisons: Comparisons) -> tuple[IntArray, IntArray]:
    """Group the rows with the same comparison and margin. Return each group's first row, and each row's group."""
    keys = np.unique(compute_edge_keys(comparisons.pairs)[0], return_inverse=True)[1]
    margin_indices = np.unique(comparisons.margins, return_inverse=True)[1]
    return np.unique(keys * len(keys) + margin_indices, return_index=True, return_inverse=True)[1:]


def find_matching_rows(rows: Comparisons, among: Comparisons) -> IntArray:
    """Return, for each of `rows`, the index of the first of `among` with the same comparison and margin, or -1."""
    first_rows, group_indices = _group_duplicates(among.concatenate(rows))
    indices = first_rows[group_indices[len(among) :]]
    return np.where(indices < len(among), indices, -1)


def merge_duplicates(comparisons: Comparisons) -> Comparisons:
    """Merge the rows that have the same comparison and margin, and sum their weights."""
    first_rows, group_indices = _group_duplicates(comparisons)
    weights = np.bincount(group_indices, comparisons.weights).astype(float)
    return Comparisons(comparisons.pairs[first_rows], weights, comparisons.margins[first_rows])
