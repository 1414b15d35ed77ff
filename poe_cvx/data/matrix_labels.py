"""The grid of a square matrix, and its ids: on both sides, on one side, or on neither."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from poe_cvx.common.errors import InputError
from poe_cvx.common.text import normalize_text, quote_for_message
from poe_cvx.data.cells import is_unanswered
from poe_cvx.data.items import Items
from poe_cvx.files.directories import find_file
from poe_cvx.files.headers import Header
from poe_cvx.files.numbers import is_number
from poe_cvx.files.raw_tables import RawTable
from poe_cvx.files.tables import Table, parse_table

_SEPARATOR_PRECEDENCE = "\t;|, "
_SNIFFED_ROW_COUNT = 10
_NUMBERED_LABEL = re.compile(r"(\D*)(\d+)")
_DEFAULT_LABEL_STEMS = ("", "V", "X", "Var", "Column", "column_", "...")  # pandas, R, MATLAB, Excel, polars, readr


class MatrixGrid(NamedTuple):
    """The value cells of a matrix, with the id of each row and column."""

    table: Table
    row_ids: list[str]
    column_ids: list[str]
    has_matching_labels: bool  # whether the file names the same items on both sides


def parse_matrix_grid(raw_table: RawTable) -> MatrixGrid:
    """Separate the labels of a matrix from its values. Raise InputError if the table is not a square matrix."""
    table = _parse_cells(raw_table)
    if len(table) < 2 or len(table.cells) < 2:
        raise InputError(f"{table.path} is not a square matrix; give one row and one column for each item")
    table, row_labels, column_labels = _split_labels(table)
    if row_labels and column_labels and row_labels[:-1] == column_labels[1:] and len(row_labels) > 1:
        return MatrixGrid(table, row_labels, column_labels, True)  # R's triangle without its diagonal
    if len(table) != len(table.cells):
        shape = f"{len(table)} rows and {len(table.cells)} columns of values"
        raise InputError(f"{table.path} has {shape}; a matrix needs one row and one column for each item")
    for labels in filter(None, (row_labels, column_labels)):
        if repeated := [label for index, label in enumerate(labels) if not label or label in labels[:index]]:
            raise InputError(
                f"{table.path}: the label {quote_for_message(repeated[0])} is empty or repeated; give each item one id"
            )

    label_lists = list(filter(None, (row_labels, column_labels)))
    if row_labels and column_labels and (column_ids := _match_column_labels(table, row_labels, column_labels)):
        if not _are_default_labels(row_labels):
            return MatrixGrid(table, row_labels, column_ids, True)
        ids = _get_positional_ids(table, row_labels)
        id_by_label = dict(zip(row_labels, ids, strict=True))
        return MatrixGrid(table, ids, [id_by_label[label] for label in column_ids], True)
    _check_alignment(table)
    names = [labels for labels in label_lists if not _are_default_labels(labels)]
    numbers = [labels for labels in label_lists if labels[0].isdecimal()]
    ids = names[0] if names else _get_positional_ids(table, numbers[0] if numbers else None)
    return MatrixGrid(table, ids, ids, False)


def _parse_cells(raw_table: RawTable) -> Table:
    """Return every cell below any title, with the separator that yields most numbers."""

    def read_rows(separator: str, row_count: int | None = None) -> list[list[str]]:
        with suppress(csv.Error):  # the wrong separator can exceed the field size limit
            return list(islice(filter(any, raw_table.iter_rows(separator, strict=False)), row_count))
        return []

    separator = max(
        sorted(raw_table.separators, key=_SEPARATOR_PRECEDENCE.index),
        key=lambda candidate: sum(is_number(cell) for row in read_rows(candidate, _SNIFFED_ROW_COUNT) for cell in row),
    )
    width = max(map(len, read_rows(separator)), default=1)
    table = parse_table(raw_table, Header(separator, 0, [str(index + 1) for index in range(width)]))
    filled_counts = np.array([[bool(cell.strip()) for cell in column] for column in table.cells]).sum(axis=0)
    # A title is a short row of text. The first row of a labelled triangle is also short, but the next is one longer.
    first_row = 0
    while (
        first_row + 1 < len(table)
        and filled_counts[first_row] <= min(2, width - 2)
        and not _is_value(table.cells[0][first_row])
        and (filled_counts[first_row] == 1 or filled_counts[first_row + 1] != 3)
    ):
        first_row += 1
    table = table.select_rows(range(first_row, len(table)))
    used_columns = [index for index, column in enumerate(table.cells) if "".join(column).strip()] or [0]
    return _select_columns(table, slice(used_columns[0], used_columns[-1] + 1))


def _split_labels(table: Table) -> tuple[Table, list[str] | None, list[str] | None]:
    """Return the value cells, the row labels and the column labels."""
    first_column = table.get_text_column(0, optional=True)
    first_row = [normalize_text(column[0]) for column in table.cells]
    corner, row_labels, column_labels = first_row[0], first_column[1:], first_row[1:]
    has_text_header, has_text_labels = (
        2 * sum(map(_is_value, labels)) < len(labels) for labels in (column_labels, row_labels)
    )
    if corner and not first_row[-1] and all(first_row[:-1]) and (has_text_header or first_row[:-1] == row_labels):
        column_labels, corner = first_row[:-1], ""  # R's write.table omits the corner
    surplus_row_count = len(table) - len(table.cells)
    has_both = (has_text_header and has_text_labels) or (
        surplus_row_count == 0
        and (has_text_header or has_text_labels or not _is_value(corner) or (not corner and _may_be_ids(row_labels)))
    )
    if has_both:
        return _select_columns(table.select_rows(range(1, len(table))), slice(1, None)), row_labels, column_labels
    if has_text_header or (surplus_row_count == 1 and _may_be_ids(first_row)):
        return table.select_rows(range(1, len(table))), None, first_row
    if has_text_labels or (surplus_row_count == -1 and _may_be_ids(first_column)):
        return _select_columns(table, slice(1, None)), first_column, None
    return table, None, None


def _match_column_labels(table: Table, row_labels: list[str], column_labels: list[str]) -> list[str] | None:
    """Return the row label that each heading denotes, or None if one side merely numbers the items."""
    column_ids = column_labels
    for make_key in (str, str.casefold, _make_r_name):
        label_by_key = {make_key(label): label for label in row_labels}
        if len(label_by_key) == len(row_labels) and set(column_ids) != set(row_labels):
            column_ids = [label_by_key.get(make_key(label), label) for label in column_ids]
    if set(column_ids) == set(row_labels):
        return column_ids
    is_numbered = _are_default_labels(row_labels) or _are_default_labels(column_labels)
    if set(column_ids).isdisjoint(row_labels) and (is_numbered or _get_series_stem(column_labels) is not None):
        return None
    row = next(row for row, label in enumerate(row_labels) if label not in column_ids)
    heading = next((label for label in column_ids if label not in row_labels), column_labels[row])
    cause = f"the row label {quote_for_message(row_labels[row])} differs from the heading {quote_for_message(heading)}"
    raise table.make_row_error(row, f"{cause}; spell each id alike on both sides")


def _check_alignment(table: Table) -> None:
    """Without labels on both sides, row i and column i must be one item. Reject the shapes in which they are not."""
    cells = np.array([table.get_text_column(index, optional=True) for index in range(len(table))], dtype=object)
    diagonal = set(np.diag(cells)) - {""}
    if len(diagonal) < 2:
        return
    if (cells == "").any():  # a triangle without its diagonal, or an upper one that is left-aligned
        cause = "is neither a full square matrix nor a triangle with its diagonal"
        raise InputError(f"{table.path} {cause}; label its rows and columns with ids")
    is_zero = np.isin(cells, [cell for cell in set(cells[0]) if is_number(cell) and not cell.strip("0.,")])
    if (is_zero.sum(axis=0) == 1).all() and (is_zero.sum(axis=1) == 1).all():
        cause = "has one 0 in each row but not on the diagonal, so its rows and columns are in different orders"
        raise InputError(f"{table.path} {cause}; label both with ids")


def _get_positional_ids(table: Table, numbers: list[str] | None) -> list[str]:
    """Return the ids of items.csv, unless they include the file's own `numbers`. The default is 1, 2, 3, ..."""
    items_path = find_file(table.path.parent, "items.csv")
    ids = list(Items.from_file(items_path).ids) if items_path else None
    if numbers and (ids is None or not set(numbers).isdisjoint(ids)):
        return numbers
    if ids is not None and len(ids) != len(table):
        raise InputError(f"{table.path} has {len(table)} rows but {items_path} has {len(ids)} items; add row ids")
    return ids or [str(index + 1) for index in range(len(table))]


def _get_series_stem(labels: Sequence[str]) -> str | None:
    """Return STEM if the labels are STEM0, STEM1, ... or STEM1, STEM2, ..., and otherwise None."""
    if (match := _NUMBERED_LABEL.fullmatch(labels[0])) and match[2] in ("0", "1"):
        stem, start = match[1], int(match[2])
        return stem if all(label == f"{stem}{start + index}" for index, label in enumerate(labels)) else None
    return None


def _are_default_labels(labels: Sequence[str]) -> bool:
    return _get_series_stem(labels) in _DEFAULT_LABEL_STEMS


def _make_r_name(label: str) -> str:
    """Return a key that is equal for an id and the heading that R's make.names derives from it, such as X2Pac."""
    return re.sub(r"\W", ".", label if label[:1].isalpha() else f"X{label}")


def _may_be_ids(labels: Sequence[str]) -> bool:
    return all(label.isdecimal() or not _is_value(label) for label in labels) and len(set(labels)) == len(labels)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_unanswered(cell)


def _select_columns(table: Table, columns: slice) -> Table:
    return replace(table, header=table.header[columns], columns=table.columns[columns], cells=table.cells[columns])
