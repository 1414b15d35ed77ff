"""Comparisons derived from listeners.csv, for data that has interactions and no survey."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from poe_cvx.common.arrays import IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.data.comparison_files import LEARN_FROM_LISTENERS
from poe_cvx.data.dataset import Dataset
from poe_cvx.data.item_inference import infer_items
from poe_cvx.data.items import Items
from poe_cvx.data.sampling import NEAREST_COUNT, sample_ranked_pairs
from poe_cvx.data.sources import Sources
from poe_cvx.data.survey import Survey
from poe_cvx.files.directories import check_directory, find_file
from poe_cvx.program.comparisons import Comparisons

MIN_LISTENER_COUNT = 5  # with fewer, an item's cosines mostly reflect the other tastes of one person
MAX_COMPARED_ITEMS = 5_000
NEGATIVES_PER_NEIGHBOUR = 5
ANCHOR_BATCH_SIZE = 500


def read_listener_dataset(data_path: str | Path) -> Dataset:
    """Read a data directory, with comparisons derived from its listeners.csv. Files of comparisons are not read."""
    directory = check_directory(data_path)
    if not find_file(directory, "listeners.csv"):
        raise InputError(LEARN_FROM_LISTENERS, f" needs listeners.csv in {directory}, with the columns id,user")
    items_path = find_file(directory, "items.csv")
    items = Items.from_file(items_path) if items_path else infer_items(set(), directory, has_answers=False)
    return Dataset(items, _derive_survey(Sources(items.ids, directory)), SourcesWithoutListeners(items.ids, directory))


def _derive_survey(sources: Sources) -> Survey:
    """Say that each item's nearest items, by the cosine of their sets of listeners, are closer than random others.

    The result does not depend on the order of the items or of the rows.
    """
    listeners = {item: set(users) for item, users in sources.read_source("listeners").items()}
    ids = sorted(
        (item for item, users in listeners.items() if len(users) >= MIN_LISTENER_COUNT),
        key=lambda item: (-len(listeners[item]), item),
    )[:MAX_COMPARED_ITEMS]
    triplets = _sample_triplets([listeners[item] for item in ids]) if ids else np.empty((0, 3), dtype=np.int64)
    if not len(triplets):
        cause = f"{len(ids):,} items have {MIN_LISTENER_COUNT} or more listeners, and their overlaps give no comparison"
        raise InputError(f"{sources.find_source_file('listeners')}: {cause}; add interactions")
    item_indices = np.array([sources.index_by_id[item] for item in ids])
    return replace(Survey.from_comparisons(Comparisons.from_rows(item_indices[triplets])), derived=True)


def _sample_triplets(listener_sets: list[set[str]]) -> IntArray:
    """Return rows (anchor, closer, farther) of indices into `listener_sets`."""
    counts = np.array([len(users) for users in listener_sets])
    column_by_user: dict[str, int] = {}
    columns = [column_by_user.setdefault(user, len(column_by_user)) for users in listener_sets for user in users]
    incidence = csr_array((np.ones(len(columns)), columns, np.r_[0, counts.cumsum()]))
    rng, indices, blocks = np.random.default_rng(0), np.arange(len(counts)), []
    for start in range(0, len(counts), ANCHOR_BATCH_SIZE):
        overlaps = (incidence[start : start + ANCHOR_BATCH_SIZE] @ incidence.T).toarray()
        # Monotone in the cosine within a row; as a ratio of integers, equal cosines tie exactly.
        for anchor, similarities in enumerate(np.square(overlaps) / counts, start):
            others = np.delete(indices, anchor)
            pairs = sample_ranked_pairs(-similarities[others], NEAREST_COUNT * NEGATIVES_PER_NEIGHBOUR, 0, rng)
            blocks.append(np.column_stack([np.full(len(pairs), anchor), others[pairs]]))
    return np.concatenate(blocks)


class SourcesWithoutListeners(Sources):
    """Sources whose listeners are the training target. As a feature, they would leak every held-out comparison."""

    def has_source(self, source: str) -> bool:
        return source != "listeners" and super().has_source(source)

    def read_source(self, source: str) -> Any:
        if source == "listeners":
            raise InputError("with ", LEARN_FROM_LISTENERS, " the listeners are not a feature; omit kernel cf")
        return super().read_source(source)
