"""Kernels that are not computed from features: a precomputed matrix, and the identity."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.text import warn_unmatched_ids
from poe_cvx.data.numeric import match_columns
from poe_cvx.data.sources import Sources
from poe_cvx.kernels.builder import KernelBuilder, KernelOptions


class PrecomputedRow(NamedTuple):
    item_id: str
    values: FloatArray
    column_ids: Sequence[str]  # the item id of each value; all rows of a matrix reference one list


class PrecomputedKernel(KernelBuilder[PrecomputedRow]):
    """A precomputed kernel, matched by id. A new item's row needs a column for each training item."""

    training_ids: Sequence[str] = ()

    def __init__(self, name: str, options: KernelOptions) -> None:
        super().__init__(name, options)
        self.source = f"kernels/{name}"

    def summarize_items(self, sources: Sources, *_: Any, **__: Any) -> list[PrecomputedRow | None]:
        if (table := sources.read_source(self.source)) is None:
            return [None] * len(sources.ids)
        column_ids, rows, location = table
        if column_ids is None:
            column_ids = self.training_ids or sources.ids
            if (column_count := len(rows[0])) != len(column_ids):
                raise InputError(
                    f"kernel {self.name} has {column_count} columns; expected {len(column_ids)}, one per item"
                )
        elif not self.training_ids:
            folded_ids = {item_id.casefold() for item_id in sources.ids}
            if unmatched_ids := [column_id for column_id in column_ids if column_id.casefold() not in folded_ids]:
                warn_unmatched_ids(location, unmatched_ids, sources.ids, "so their columns are ignored")
        id_rows = zip(sources.ids, rows, strict=True)
        return [None if row is None else PrecomputedRow(item_id, row, column_ids) for item_id, row in id_rows]

    def fit(self, summaries: Sequence[PrecomputedRow]) -> None:
        self.training_ids = [row.item_id for row in summaries]

    def compute_rows(self, summaries: Sequence[PrecomputedRow]) -> FloatArray:
        columns = np.array(
            match_columns(summaries[0].column_ids, self.training_ids, f"{self.source}.csv"), dtype=np.int64
        )
        return np.array([row.values[columns] for row in summaries])

    def recompute_training_rows(self, ids: Sequence[str], gram: FloatArray) -> FloatArray:
        return self.compute_rows([PrecomputedRow(item_id, row, ids) for item_id, row in zip(ids, gram, strict=False)])

    def to_dict(self) -> dict[str, Any]:
        return {"ids": self.training_ids}

    def load_dict(self, state: dict[str, Any]) -> None:
        self.training_ids = [str(item_id) for item_id in state["ids"]]


class IdentityKernel(KernelBuilder[str]):
    """K = I: each training item has unconstrained coordinates, and new items cannot be embedded."""

    has_explicit_features = True
    index_by_id: dict[str, int]

    def summarize_items(self, sources: Sources, *_: Any, **__: Any) -> Sequence[str]:
        return sources.ids

    def fit(self, summaries: Sequence[str]) -> None:
        self.index_by_id = {item_id: index for index, item_id in enumerate(summaries)}

    def compute_rows(self, summaries: Sequence[str]) -> FloatArray:
        rows = np.zeros((len(summaries), len(self.index_by_id)))
        rows[np.arange(len(summaries)), [self.index_by_id[item_id] for item_id in summaries]] = 1
        return rows

    def recompute_training_rows(self, ids: Sequence[str], gram: FloatArray) -> FloatArray:
        return self.compute_rows(ids[: len(gram)])

    def has_known_features(self, summary: str) -> bool:
        return summary in self.index_by_id

    def to_dict(self) -> dict[str, Any]:
        return {"ids": list(self.index_by_id)}

    def load_dict(self, state: dict[str, Any]) -> None:
        self.fit(state["ids"])
