"""The canonical table layouts, and the expansion of their rows into comparisons."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import DataWarning
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.data.ratings import Ratings
from poe_cvx.data.sampling import sample_rating_comparisons
from poe_cvx.data.splitting import rank_names
from poe_cvx.data.store import HELD_OUT
from poe_cvx.data.survey import Survey
from poe_cvx.files.tables import Table
from poe_cvx.program.comparisons import Comparisons


class Expansion(NamedTuple):
    """For each comparison: its four item indices, its table row, and its answer and query labels (see `Survey`)."""

    pairs: IntArray
    rows: IntArray
    answers: IntArray | None = None
    queries: IntArray | None = None  # None to take them from the rows


def _expand_triplets(table: Table, items: IntArray) -> Expansion:
    return Expansion(items[[0, 1, 0, 2]].T, np.arange(len(table)))


def _expand_quadruplets(table: Table, items: IntArray) -> Expansion:
    return Expansion(items.T, np.arange(len(table)))


def _expand_odd_one_out(table: Table, items: IntArray) -> Expansion:
    rows = np.repeat(np.arange(len(table)), 2)
    return Expansion(items[[0, 1, 0, 2, 1, 0, 1, 2]].T.reshape(-1, 4), rows, rows)


def _expand_choices(table: Table, items: IntArray) -> Expansion:
    """Within a query, a candidate is closer than every candidate that has a higher rank value or no rank."""
    ranks, queries = table.parse_numeric_column("rank", default=np.inf, minimum=1), _label_queries(table)
    _check_choices(table, items, queries)
    winners, losers = enumerate_ranked_pairs(table, queries, ranks)

    query_count = len(np.unique(queries))
    if unranked_count := query_count - len(np.unique(queries[winners])):
        cause = f"{unranked_count:,} of {query_count:,} queries rank no candidate above another"
        warnings.warn(f"{table.path}: {cause}", DataWarning, stacklevel=2)
    anchor, candidate = items
    pairs = np.column_stack([anchor[winners], candidate[winners], anchor[winners], candidate[losers]])
    return Expansion(pairs, winners)


def _expand_ratings(table: Table, items: IntArray) -> Expansion:
    """Of two pairs with a common item and judge, the one with the lower mean dissimilarity is closer."""
    ratings = (
        table.parse_numeric_column("dissimilarity")
        if "dissimilarity" in table
        else -table.parse_numeric_column("similarity")
    )
    rated_rows = np.flatnonzero((items[0] != items[1]) & (items.min(axis=0) >= 0))
    judges = _encode_judges(table)[0][rated_rows]
    directed_pairs = np.column_stack(
        [np.tile(judges, 2), items[:, rated_rows].ravel(), items[::-1, rated_rows].ravel()]
    )
    pairs, first_indices, inverse = np.unique(directed_pairs, axis=0, return_index=True, return_inverse=True)
    means = np.bincount(inverse, np.tile(ratings[rated_rows], 2)) / np.bincount(inverse)
    anchors = np.unique(pairs[:, :2], axis=0, return_inverse=True)[1]
    # Round to float32, so that rounding error in the means does not break a tie.
    means = means.astype(np.float32)
    comparison_count = _count_ranked_pairs(anchors, means)
    if comparison_count <= limits.MAX_COMPARISONS:
        winners, losers = enumerate_ranked_pairs(table, anchors, means)
    else:
        winners, losers = sample_rating_comparisons(_group_by_anchor(table, items, pairs), means).T
        message = f"its ratings imply {comparison_count:,} comparisons, of which a sample of {len(winners):,} is used"
        warnings.warn(f"{table.path}: {message}", DataWarning, stacklevel=2)
    rows = np.tile(rated_rows, 2)[first_indices][winners]
    return Expansion(np.hstack([pairs[winners, 1:], pairs[losers, 1:]]), rows, queries=np.arange(len(rows)))


def _count_ranked_pairs(groups: IntArray, ranks: FloatArray) -> int:
    """Return the number of pairs of entries in one group with different ranks."""
    tie_sizes = np.unique(groups * len(ranks) + np.unique(ranks, return_inverse=True)[1], return_counts=True)[1]
    return int(np.square(np.bincount(groups)).sum() - np.square(tie_sizes).sum()) // 2


def _group_by_anchor(table: Table, items: IntArray, pairs: IntArray) -> list[IntArray]:
    """Group the rows (judge, anchor, other) of `pairs` by judge and anchor, in an order that depends only on ids."""
    labels = table.get_text_column("a") + table.get_text_column("b")
    item_indices, first_cells = np.unique(items, return_index=True)
    id_ranks = rank_names([labels[cell] for cell in first_cells])[np.searchsorted(item_indices, pairs[:, 1:])]
    order = np.lexsort((id_ranks[:, 1], id_ranks[:, 0], pairs[:, 0]))
    return np.split(order, 1 + np.flatnonzero(np.diff(pairs[order, :2], axis=0).any(axis=1)))


def enumerate_ranked_pairs(table: Table, groups: IntArray, ranks: FloatArray) -> tuple[IntArray, IntArray]:
    """For all pairs of entries in one group with different ranks, return the indices of the lower and the higher."""
    dense_ranks = np.unique(ranks, return_inverse=True)[1]
    order = np.lexsort((dense_ranks, groups))
    sort_keys = (groups * len(ranks) + dense_ranks)[order]
    loser_starts = np.searchsorted(sort_keys, sort_keys, side="right")
    loser_counts = np.searchsorted(groups[order], groups[order], side="right") - loser_starts
    limits.check_limit(int(loser_counts.sum()), limits.MAX_COMPARISONS, f"comparisons in {table.path}", "use fewer")
    losers = order[
        np.arange(loser_counts.sum()) + np.repeat(loser_starts - (np.cumsum(loser_counts) - loser_counts), loser_counts)
    ]
    return np.repeat(order, loser_counts), losers


def _encode_judges(table: Table) -> tuple[IntArray, tuple[str, ...]]:
    """Return each row's judge index (-1 if unknown), and the sorted judge names."""
    judges = table.get_text_column("judge", optional=True)
    names = tuple(sorted(set(judges) - {""}))
    index_by_name = {name: index for index, name in enumerate(names)} | {"": -1}
    return np.fromiter(map(index_by_name.__getitem__, judges), np.int64, len(judges)), names


def _label_queries(table: Table) -> IntArray:
    """For each row, return the first row of its query. A row without a query label is a separate query."""
    if "query" not in table:
        return np.arange(len(table))
    first_rows: dict[tuple[str, str], int] = {}
    judges, labels = table.get_text_column("judge", optional=True), table.get_text_column("query", optional=True)
    keys = enumerate(zip(judges, labels, strict=True))  # query labels are unique only within a judge
    return np.array([first_rows.setdefault(key, row) if key[1] else row for row, key in keys], dtype=np.int64)


def _check_choices(table: Table, items: IntArray, queries: IntArray) -> None:
    """Raise InputError if one query label covers several trials."""
    labels, anchors = table.get_text_column("query"), table.get_text_column("anchor")
    if (has_other_anchor := items[0] != items[0, queries]).any():
        row = int(has_other_anchor.argmax())
        anchor_names = f"{quote_for_message(anchors[queries[row]])} and {quote_for_message(anchors[row])}"
        raise table.make_row_error(
            row, f"query {quote_for_message(labels[row])} has two anchors, {anchor_names}; give each query a unique id"
        )

    # A duplicate candidate is tolerated in a few queries, but not in most.
    is_duplicate = items[1] >= 0
    is_duplicate[np.unique(queries * (items.max(initial=0) + 2) + items[1], return_index=True)[1]] = False
    if len(np.unique(queries[is_duplicate])) > max(1, len(np.unique(queries)) / 2):
        row = int(is_duplicate.argmax())
        cause = f"most queries list a candidate twice, as {quote_for_message(labels[row])} does here"
        raise table.make_row_error(row, f"{cause}; add a column judge, or give each query a unique id")


@dataclass(frozen=True)
class Layout:
    """A canonical layout: its file name, its required columns, and the function that expands its rows."""

    filename: str
    columns: tuple[str, ...]
    item_columns: tuple[str, ...]
    expand: Callable[[Table, IntArray], Expansion]

    def make_survey(self, table: Table, items: ItemIndex) -> Survey:
        """Return the answers whose ids are all in `items.ids`."""
        pairs, rows, answers, queries = self.expand(table, items.get_indices(table, *self.item_columns))
        weights, margins = (
            table.parse_numeric_column(column, default=1, minimum=0)[rows] for column in ("weight", "margin")
        )
        comparisons, weighted = Comparisons(pairs, weights, margins), "weight" in table or "margin" in table
        judges, names = _encode_judges(table)
        answers = np.arange(len(rows)) if answers is None else answers
        queries = _label_queries(table)[rows] if queries is None else queries
        held_out = (
            (np.array(table.get_text_column("chosen_by", optional=True)) == HELD_OUT)[rows]
            if "chosen_by" in table
            else None
        )
        is_derived, source_rows = self.expand is _expand_ratings, np.asarray(table.row_numbers, dtype=np.int64)[rows]
        survey = Survey(comparisons, answers, queries, judges[rows], names, weighted, held_out, is_derived, source_rows)
        return survey[pairs.min(axis=1) >= 0]

    def read_ratings(self, table: Table, items: ItemIndex) -> Ratings | None:
        """Return the ratings between `items`, or None if the layout is not one of ratings."""
        if self.expand is not _expand_ratings:
            return None
        return Ratings.from_table(table, items.match_cells(table, *self.item_columns), self.columns[-1])


LAYOUTS = (
    Layout("triplets.csv", ("anchor", "closer", "farther"), ("anchor", "closer", "farther"), _expand_triplets),
    Layout("quadruplets.csv", ("a", "b", "c", "d"), ("a", "b", "c", "d"), _expand_quadruplets),
    Layout("odd_one_out.csv", ("a", "b", "odd"), ("a", "b", "odd"), _expand_odd_one_out),
    Layout("choices.csv", ("query", "anchor", "candidate", "rank"), ("anchor", "candidate"), _expand_choices),
    Layout("dissimilarities.csv", ("a", "b", "dissimilarity"), ("a", "b"), _expand_ratings),
    Layout("similarities.csv", ("a", "b", "similarity"), ("a", "b"), _expand_ratings),
)
