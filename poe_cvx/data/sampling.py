"""Sample comparisons from similarities, which imply a number of comparisons that is cubic in the number of items."""

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray

NEAREST_COUNT = 10
RATING_SAMPLE_SIZE = 200_000


def sample_ranked_pairs(
    dissimilarities: FloatArray, near_count: int, uniform_count: int, rng: np.random.Generator
) -> IntArray:
    """Return distinct rows (closer, farther) of indices into one anchor's `dissimilarities`. Ties are never compared.

    `near_count` draws compare the `NEAREST_COUNT` nearest entries, in turn, with a random farther one; they determine
    the neighbour lists. `uniform_count` draws are uniform over all comparisons; they determine the global shape.
    """
    order = rng.permutation(len(dissimilarities))  # breaks ties without favouring the first ids
    order = order[np.argsort(dissimilarities[order], kind="stable")]
    farther_starts = np.searchsorted(dissimilarities[order], dissimilarities[order], side="right")
    farther_counts = len(order) - farther_starts
    if not farther_counts.any():
        return np.empty((0, 2), dtype=np.int64)
    near = rng.permutation(NEAREST_COUNT)[np.arange(near_count) % NEAREST_COUNT]
    uniform = rng.choice(len(order), uniform_count, p=farther_counts / farther_counts.sum())
    closer = np.concatenate([near[near < np.count_nonzero(farther_counts)], uniform])
    farther = rng.integers(farther_starts[closer], len(order))
    return order[np.column_stack(np.divmod(np.unique(closer * len(order) + farther), len(order)))]


def sample_rating_comparisons(groups: list[IntArray], dissimilarities: FloatArray) -> IntArray:
    """Return about `RATING_SAMPLE_SIZE` rows (closer, farther) of indices into `dissimilarities`.

    Each of `groups` has the indices of one judge's ratings of one anchor.
    """
    rng, draw_count = np.random.default_rng(0), max(1, RATING_SAMPLE_SIZE // (2 * len(groups)))
    return np.concatenate(
        [group[sample_ranked_pairs(dissimilarities[group], draw_count, draw_count, rng)] for group in groups]
    )
