"""The ratings of pairs, from which the comparisons of a matrix or a rating table are derived."""

from dataclasses import dataclass

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.files.tables import Table


@dataclass(frozen=True, eq=False)
class Ratings:
    """One file's ratings of pairs of different items, on the file's own scale."""

    pairs: IntArray  # (n_ratings, 2) item indices, the lower first
    values: FloatArray
    judges: tuple[str, ...]  # of each rating; "" if unknown
    scale: str  # "dissimilarity" or "similarity"

    @classmethod
    def from_table(cls, table: Table, item_indices: IntArray, scale: str) -> "Ratings":
        """Read the column `scale`. `item_indices` has shape (2, n_rows), with -1 for an unknown id."""
        is_weighted = table.parse_numeric_column("weight", default=1) > 0
        rows = np.flatnonzero((item_indices[0] != item_indices[1]) & (item_indices.min(axis=0) >= 0) & is_weighted)
        judges = table.get_text_column("judge", optional=True)
        values = table.parse_numeric_column(scale)[rows]
        return cls(np.sort(item_indices.T[rows]), values, tuple(judges[row] for row in rows.tolist()), scale)

    def __len__(self) -> int:
        return len(self.values)

    def select_judges(self, names: set[str]) -> "Ratings":
        """Keep the ratings by the judges in `names`, and those without a judge."""
        rows = [row for row, judge in enumerate(self.judges) if not judge or judge in names]
        return Ratings(self.pairs[rows], self.values[rows], tuple(self.judges[row] for row in rows), self.scale)

    def average_by_pair(self) -> tuple[IntArray, FloatArray]:
        """Return each distinct pair, and its mean rating over judges and orders."""
        pairs, inverse = np.unique(self.pairs, axis=0, return_inverse=True)
        return pairs, np.bincount(inverse, self.values) / np.bincount(inverse)
