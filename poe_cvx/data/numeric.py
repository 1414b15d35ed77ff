"""Numeric sources, with one row per item: features/NAME.csv, kernels/NAME.csv or an array."""

import warnings
from collections.abc import Sequence
from itertools import filterfalse, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.cells import is_unanswered
from poe_cvx.data.column_values import is_row_number
from poe_cvx.data.id_column import read_item_table
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.data.items import Items
from poe_cvx.files.directories import find_file
from poe_cvx.files.headers import is_index_heading
from poe_cvx.files.numbers import is_number
from poe_cvx.files.raw_tables import read_array
from poe_cvx.files.tables import Table

TYPE_SAMPLE_SIZE = 100  # cells that decide whether a column is numeric


class NumericSource(NamedTuple):
    headings: list[str] | None  # None for an array, whose columns are matched by position
    rows: list[FloatArray | None]  # one per item; None if its row is absent or empty
    location: object  # the path or the array's name, for error messages


def convert_numeric_array(values: ArrayLike, name: str, items: ItemIndex) -> NumericSource:
    n_items = len(items.ids)
    try:
        array = np.asarray(values.toarray() if hasattr(values, "toarray") else values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if array.ndim != 2 or len(array) != n_items or not array.shape[1]:
        raise InputError(f"{name} has shape {array.shape}; expected a row of numbers for each of {n_items} items")
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise InputError(f"{name}[{row}, {column}] is {array[row, column]}; every value must be finite")
    return NumericSource(None, list(array), name)


def read_numeric_file(path: Path, items: ItemIndex, feature_headings: Sequence[str] = ()) -> NumericSource:
    """Read each numeric column with a heading, except `id` and row indices. `feature_headings` are never indices."""
    if path.suffix.lower() == ".npy":
        return _read_npy_source(path, items)
    table = read_item_table(path, items=items)
    table.get_key_column("id")
    folded_features = set(map(str.casefold, feature_headings))
    candidates = [
        column_index for column_index in range(len(table.header)) if column_index != table.columns.index("id")
    ]
    candidates = [
        column_index
        for column_index in candidates
        if table.header[column_index].casefold() in folded_features or not _is_index_column(table, column_index)
    ]
    column_indices = [
        column_index
        for column_index in candidates
        if table.header[column_index] and is_numeric_column(table, column_index)
    ]
    if not column_indices:
        raise InputError(f"{path} has no numeric columns; after id, add columns of numbers, each with a heading")
    other_columns = sorted(set(candidates) - set(column_indices))
    if ignored := [
        quote_for_message(table.header[index])
        for index in other_columns
        if "".join(table.get_raw_column(index)).strip()
    ]:
        message = f"{path}: ignored the columns of text, or without a heading: {', '.join(ignored[:10])}"
        warnings.warn(message, DataWarning, stacklevel=2)
    values = table.parse_matrix(column_indices, default=np.nan)
    is_missing = np.isnan(values)
    if (is_partly_missing := is_missing & ~is_missing.all(axis=1, keepdims=True)).any():
        row, column = np.argwhere(is_partly_missing)[0]
        heading = quote_for_message(table.header[column_indices[column]])
        raise table.make_row_error(row, f"column {heading} is empty or NA; fill it in or delete the row")
    rows: list[FloatArray | None] = [None] * len(items.ids)
    for item, row, is_empty_row in zip(
        items.get_indices(table, "id")[0].tolist(), values, is_missing[:, 0], strict=True
    ):
        if item >= 0 and not is_empty_row:
            rows[item] = row
    return NumericSource([table.header[column_index] for column_index in column_indices], rows, path)


def read_numeric_ids(path: Path) -> list[str]:
    if path.suffix.lower() == ".npy":
        return _get_npy_ids(path, len(read_array(path)))
    return list(filter(None, read_item_table(path).get_text_column("id", optional=True)))


def _is_index_column(table: Table, column_index: int) -> bool:
    """Return whether a column is a row index, as written by pandas and R."""
    heading = table.columns[column_index]
    if is_index_heading(heading):
        return bool(heading) or column_index == 0
    is_before_id = column_index < table.columns.index("id")
    if heading not in ("index", "level_0") and not (is_before_id and heading in ("x", "row", "no", "#")):
        return False
    return is_row_number(table.get_text_column(column_index, optional=True))


def _get_npy_ids(path: Path, row_count: int) -> list[str]:
    """Return the ids of a .npy file's rows: those of items.csv, or without that file "0", "1", "2", ..."""
    items_path = find_file(path.parent.parent, "items.csv")
    ids = list(Items.from_file(items_path).ids) if items_path else list(map(str, range(row_count)))
    if len(ids) != row_count:
        raise InputError(f"{path} has {row_count:,} rows; expected {len(ids):,}, one for each item of {items_path}")
    return ids


def _read_npy_source(path: Path, items: ItemIndex) -> NumericSource:
    array = read_array(path)
    ids = _get_npy_ids(path, len(array))
    if not set(items.ids) <= set(ids):
        items.check_not_off_by_one(path, set(ids))
        raise InputError(f"{path} has no ids; list the item of each of its rows, in order, in items.csv")
    rows = dict(zip(ids, convert_numeric_array(array, str(path), ItemIndex(ids)).rows, strict=True))
    is_square_kernel = path.parent.name.lower() == "kernels" and array.shape[1] == len(array)
    return NumericSource(ids if is_square_kernel else None, [rows[item] for item in items.ids], path)


def is_numeric_column(table: Table, column_index: int) -> bool:
    """Return whether at least half of the first values are numbers. A title such as 1917 does not make a feature."""
    values = list(islice(filterfalse(is_unanswered, table.get_raw_column(column_index)), TYPE_SAMPLE_SIZE))
    return 2 * sum(map(is_number, values)) >= len(values) > 0


def match_columns(headings: Sequence[str], expected_headings: Sequence[str], location: object) -> list[int]:
    """Return the index in `headings` of each of `expected_headings`. An exact match precedes a case-folded one."""
    columns_by_heading: dict[str, list[int]] = {}
    columns_by_folded: dict[str, list[int]] = {}
    for column, heading in enumerate(headings):
        columns_by_heading.setdefault(heading, []).append(column)
        columns_by_folded.setdefault(heading.casefold(), []).append(column)
    exact_matches = {columns_by_heading[heading][0] for heading in expected_headings if heading in columns_by_heading}
    columns = []
    for heading in expected_headings:
        matches = columns_by_heading.get(heading) or [
            column for column in columns_by_folded.get(heading.casefold(), []) if column not in exact_matches
        ]
        if len(matches) != 1:
            cause = f"has {len(matches)} numeric columns named {quote_for_message(heading)}"
            raise InputError(f"{location} {cause}; expected one")
        columns += matches
    return columns
