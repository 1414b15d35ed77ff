"""Numba loops over a pair list, for problems so large that the list is a small fraction of all pairs."""

from poe_cvx.common.arrays import FloatArray, IntArray


def accumulate_difference_products(
    first: IntArray, second: IntArray, points: FloatArray, direction: FloatArray, sums: FloatArray
) -> None:
    """Accumulate two inner products for each pair (i, j), with v = direction[i] - direction[j].

    sums[0] gains v @ (points[i] - points[j]), and sums[1] gains v @ v. `sums` has shape (2, n_pairs).
    """
    for pair_index in range(len(first)):
        i, j = first[pair_index], second[pair_index]
        cross_term, squared_norm = sums[0, pair_index], sums[1, pair_index]
        for axis in range(points.shape[1]):
            difference = direction[i, axis] - direction[j, axis]
            cross_term += difference * (points[i, axis] - points[j, axis])
            squared_norm += difference * difference
        sums[0, pair_index], sums[1, pair_index] = cross_term, squared_norm


def accumulate_adjacency_product(
    first: IntArray, second: IntArray, weights: FloatArray, points: FloatArray, sums: FloatArray
) -> None:
    """Add A @ points to `sums`, where A is the symmetric adjacency matrix of the pairs' `weights`."""
    for pair_index in range(len(first)):
        i, j, weight = first[pair_index], second[pair_index], weights[pair_index]
        if weight != 0:
            for axis in range(points.shape[1]):
                sums[i, axis] += weight * points[j, axis]
            for axis in range(points.shape[1]):
                sums[j, axis] += weight * points[i, axis]
