"""A numbering of the items that depends only on the comparisons, so that seeded choices ignore the input's order."""

import numpy as np
from numpy.typing import NDArray

from poe_cvx.common.arrays import IntArray
from poe_cvx.program.comparisons import Comparisons, merge_duplicates

MAX_REFINEMENT_ROUNDS = 8


def mix_bits(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Hash each value, by xorshift and multiplication."""
    for _ in range(3):
        values = (values ^ values >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return values


def compute_canonical_ranks(comparisons: Comparisons, n_items: int) -> IntArray:
    """Return a permutation of the item indices that moves with the items when they or the rows are reordered.

    It sorts the hashes of Weisfeiler-Leman colour refinement. Only items with interchangeable comparisons tie.
    """
    pairs = merge_duplicates(comparisons).pairs
    hashes, class_count = np.ones(n_items, dtype=np.uint64), 1
    for _ in range(MAX_REFINEMENT_ROUNDS):
        closer, farther = (mix_bits(hashes[pairs[:, k]] + hashes[pairs[:, k + 1]]) for k in (0, 2))
        row_hashes, sums = mix_bits(closer) + farther, hashes.copy()
        for role, items in enumerate((pairs[:, :2], pairs[:, 2:])):
            np.add.at(sums, items.ravel(), mix_bits(row_hashes + np.uint64(role)).repeat(2))
        hashes, previous_count = mix_bits(sums), class_count
        if (class_count := len(np.unique(hashes))) in (previous_count, n_items):
            break
    return np.argsort(np.argsort(hashes, kind="stable"))
