"""Matching of the ids in a table to item indices."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import repeat

import numpy as np

from poe_cvx.common.arrays import IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.text import warn_unmatched_ids
from poe_cvx.data.cells import get_base_name, is_media_filename
from poe_cvx.files.tables import Table


class ItemIndex:
    """A lookup from item id to index, which is the id's position in `ids`."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids = ids

    @cached_property
    def index_by_id(self) -> dict[str, int]:
        """A dict from each item's id to its index."""
        return {item: position for position, item in enumerate(self.ids)}

    def match_labels(self, labels: Collection[str]) -> dict[str, int]:
        """Map each of the distinct `labels` that denotes an item to its index.

        A label is an id, or else a media file's name that differs from one id only in its directory or by its suffix,
        as img/1.png does from 1.png and from 1. An ambiguous name matches nothing.

        Parameters
        ----------
        labels : collection of str

        Returns
        -------
        dict of str to int
        """
        matches = {label: self.index_by_id[label] for label in labels if label in self.index_by_id}
        if len(matches) == len(labels) or not any(map(is_media_filename, (*labels, *self.ids))):
            return matches
        for make_key in (get_base_name, _get_stem):
            label_counts, id_counts = (Counter(map(make_key, names)) for names in (labels, self.ids))
            index_by_key = {make_key(item): index for index, item in enumerate(self.ids)}
            for label in labels:
                if label not in matches and label_counts[key := make_key(label)] == id_counts[key] == 1:
                    item = self.ids[index_by_key[key]]
                    if make_key is get_base_name or key in (label, item):  # 1.png is not 1.mp3
                        matches[label] = index_by_key[key]
        return matches

    def match_cells(self, table: Table, *columns: str) -> IntArray:
        """Return the item index of each cell. An unmatched id gives -1.

        Parameters
        ----------
        table : Table
        *columns : str
            The columns of `table` that hold ids.

        Returns
        -------
        ndarray of shape (len(columns), n_rows)
        """
        id_columns = [table.get_text_column(column) for column in columns]
        index_by_label = self.match_labels(set().union(*id_columns))
        return np.array(
            [np.fromiter(map(index_by_label.get, column, repeat(-1)), np.int64) for column in id_columns],
            dtype=np.int64,
        )

    def get_indices(self, table: Table, *columns: str) -> IntArray:
        """Return the result of `match_cells`, with a warning if an id is unmatched.

        Parameters
        ----------
        table : Table
        *columns : str
            The columns of `table` that hold ids.

        Returns
        -------
        ndarray of shape (len(columns), n_rows)
        """
        indices = self.match_cells(table, *columns)
        if (indices < 0).any():
            id_columns = [table.get_text_column(column) for column in columns]
            self.check_not_off_by_one(table.path, set().union(*id_columns))
            unmatched_ids = dict.fromkeys(
                id_columns[column][row] for row, column in np.argwhere(indices.T < 0).tolist()
            )
            is_dropped = (indices < 0).any(axis=0)
            first_row_number = table.row_numbers[int(is_dropped.argmax())]
            counts = f"{is_dropped.sum():,} of {len(table):,}"
            consequence = f"so {counts} rows are left out (first: row {first_row_number})"
            warn_unmatched_ids(table.path, unmatched_ids, self.ids, consequence)
        return indices

    def check_not_off_by_one(self, location: object, ids: set[str]) -> None:
        """Reject 0-based `ids` for 1-based items, or the reverse: each id would silently match the wrong item.

        Parameters
        ----------
        location : object
            The file or keyword that the error message names.
        ids : set of str
            The ids that occur in `location`.
        """
        if not all(stem.isdecimal() and len(stem) < 10 for stem in map(_get_stem, (*ids, *self.ids))):
            return
        source_ids, item_ids = ({int(_get_stem(name)) for name in names} for names in (ids, self.ids))
        smaller_set, larger_set = sorted((source_ids, item_ids), key=len)
        if smaller_set <= larger_set or len(smaller_set) < len(larger_set) / 2 or min(larger_set) > 1:
            return
        if {value + (1 if min(larger_set) else -1) for value in smaller_set} <= larger_set:
            source_range, item_range = (f"{min(values)} to {max(values)}" for values in (source_ids, item_ids))
            cause = f"its ids run from {source_range}, and the items' from {item_range}, so they are off by one"
            raise InputError(f"{location}: {cause}; number both from 0, or both from 1")


def _get_stem(label: str) -> str:
    return get_base_name(label).rpartition(".")[0] if is_media_filename(label) else label
