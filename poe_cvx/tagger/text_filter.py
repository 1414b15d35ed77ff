"""Substring search over many short texts."""

from collections.abc import Iterable, Sequence

import numpy as np

from poe_cvx.common.arrays import IntArray


class TextFilter:
    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = list(texts)

    def find_matches(self, terms: Iterable[str]) -> IntArray:
        """Return the indices of the texts that contain every term."""
        texts = self._texts
        indices: Sequence[int] = range(len(texts))
        for term in set(terms):
            indices = [index for index in indices if term in texts[index]]
        return np.arange(len(texts)) if len(indices) == len(texts) else np.array(indices, dtype=np.int64)
