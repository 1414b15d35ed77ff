"""A catalogue: many more items than were compared. The model is fitted on the compared ones, and embeds the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.data.items import Items
from poe_cvx.files.validation import validate_array
from poe_cvx.model.embedding import Embedding

MAX_CATALOGUE_AXES = 256
EMBEDDING_BATCH_ITEMS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue:
    """Every item's coordinates on the model's leading axes."""

    training_indices: IntArray  # of the problem's items, in increasing order
    columns: IntArray  # the indices of the retained axes
    coordinates: FloatArray  # (n_items, n_columns), in single precision
    kernel_offsets: FloatArray  # (n_items, n_kernels)
    has_source: BoolArray  # (n_items, n_kernels)
    featureless: BoolArray  # (n_items,)

    @classmethod
    def from_batches(
        cls, training_indices: IntArray, training: Embedding, embed_batch: Callable[[range], Embedding], item_count: int
    ) -> "Catalogue":
        """Embed `item_count` items. `embed_batch` maps a range of item indices to their full embedding."""
        columns, batches = np.sort(training.leading_axes(MAX_CATALOGUE_AXES)), []
        for start in range(0, item_count, EMBEDDING_BATCH_ITEMS):
            indices = range(start, min(start + EMBEDDING_BATCH_ITEMS, item_count))
            batch = truncate_axes(embed_batch(indices), columns, training)
            has_source = np.column_stack(list(batch.has_source.values()))
            batches.append((batch.coordinates.astype(np.float32), batch.kernel_offsets, has_source, batch.featureless))
        return cls(training_indices, columns, *map(np.concatenate, zip(*batches, strict=True)))

    def to_dict(self) -> dict[str, Any]:
        return {
            "trained": self.training_indices,
            "columns": self.columns,
            "coordinates": self.coordinates,
            "kernel_offsets": self.kernel_offsets,
            "has_source": self.has_source,
            "featureless": self.featureless,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any], item_count: int, kernel_count: int) -> "Catalogue":
        training_indices, columns = (validate_array(stored[name], "i", None) for name in ("trained", "columns"))
        if training_indices.min() < 0 or training_indices.max() >= item_count:
            raise ValueError("a training item is not in the catalogue")
        return cls(
            training_indices,
            columns,
            validate_array(stored["coordinates"], "f", item_count, len(columns)),
            validate_array(stored["kernel_offsets"], "f", item_count, kernel_count),
            validate_array(stored["has_source"], "b", item_count, kernel_count),
            validate_array(stored["featureless"], "b", item_count),
        )

    def to_embedding(self, items: Items, training: Embedding, top_tags: Sequence[str]) -> Embedding:
        return replace(
            training.on_axes(self.columns),
            items=items,
            coordinates=self.coordinates,
            kernel_offsets=self.kernel_offsets,
            has_source=dict(zip(training.has_source, self.has_source.T, strict=True)),
            featureless=self.featureless,
            top_tags=tuple(top_tags),
        )


def truncate_axes(embedding: Embedding, columns: IntArray, training: Embedding) -> Embedding:
    """Keep only `columns`. The residual becomes an offset; otherwise outliers would collapse to the centre."""
    residuals = np.square(embedding.coordinates - training.coordinates.mean(axis=0))
    residuals[:, columns] = 0
    kernels = np.array([kernel for kernel, _ in embedding.axes])
    offsets = residuals @ (kernels[:, None] == list(embedding.has_source))
    return replace(embedding.on_axes(columns), kernel_offsets=embedding.kernel_offsets + offsets)
