"""Selection of the column that holds the item ids, in a table that has no column `id`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from poe_cvx.common.errors import InputError
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.column_values import is_row_number
from poe_cvx.data.headings import find_role_column
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.files.headers import find_header, is_index_heading
from poe_cvx.files.raw_tables import open_raw_table
from poe_cvx.files.tables import (
    Table,
    find_header_with_columns,
    format_missing_header_message,
    parse_table,
    resolve_column_names,
)

_ID_HEADING = re.compile(r".*[a-z](Id|ID)|.*[\W_](?i:id)")  # movieId and song_id, but not acid


def read_item_table(
    path: Path, columns: Sequence[str] = (), aliases: Mapping[str, str] | None = None, items: ItemIndex | None = None
) -> Table:
    """Read a table that has item ids and the required `columns`. In the result, the ids are the column `id`.

    Without that heading, they are the column that names most of the known `items`, or else the one whose heading is
    like `movieId`, or else the row names. A table without required `columns` has one row for each item.
    """
    raw_table = open_raw_table(path)
    if header := find_header_with_columns(raw_table, ["id", *columns], aliases):
        return parse_table(raw_table, header, aliases)

    def is_header(row: list[str]) -> bool:
        if any(";" in heading or "\t" in heading for heading in row):  # split at the wrong separator
            return False
        if columns:
            return set(columns) < set(resolve_column_names(row, aliases or {}))
        return any(_is_id_heading(row, index) or _is_row_name_heading(row, index) for index in range(len(row)))

    header = find_header(raw_table, is_header, row_names=True)
    if header is None and items and not columns:
        header = find_header(raw_table, lambda row: len(row) > 1 and all(row))
    table = parse_table(raw_table, header, aliases) if header else None
    if table is None or (id_index := _select_id_column(table, columns, items)) is None:
        raise InputError(format_missing_header_message(raw_table, [["id", *columns]]))
    return replace(table, columns=(*table.columns[:id_index], "id", *table.columns[id_index + 1 :]))


def _select_id_column(table: Table, required_columns: Sequence[str], items: ItemIndex | None) -> int | None:
    header = table.header
    candidates = [index for index, name in enumerate(table.columns) if name not in (*required_columns, "count")]
    named = [index for index in candidates if _is_id_heading(header, index)]
    row_names = [index for index in candidates if _is_row_name_heading(header, index)][::-1]

    def get_ids(column_index: int) -> list[str]:
        return table.get_text_column(column_index, optional=True)

    if required_columns:  # an item has many rows, so a row number is never its id
        row_names = [index for index in row_names if not is_row_number(get_ids(index))]
        candidates = [index for index in candidates if index in row_names or not is_index_heading(header[index])]
    elif len(named) + len(row_names) > 1:
        named = [index for index in named if len(set(get_ids(index))) == len(table)]
    best = named or row_names[:1]
    if items and items.ids:
        # A feature may overlap numeric ids by chance, so under any other heading only text or a first column counts.
        others = [
            index
            for index in candidates
            if index == 0 or not "".join(table.get_raw_column(index)[:1]).lstrip(" -")[:1].isdecimal()
        ]
        others = [index for index in others if find_role_column("judge", [header[index]]) is None]
        match_counts = {index: len(items.match_labels(set(get_ids(index)))) for index in (*named, *row_names, *others)}
        if best_count := max(match_counts.values(), default=0):
            best = [index for index, count in match_counts.items() if count == best_count]
    if rivals := [index for index in best[1:] if get_ids(index) != get_ids(best[0])]:
        names = " or ".join(
            quote_for_message(header[index]) if header[index] else "the row names" for index in (best[0], rivals[0])
        )
        raise InputError(f"{table.path}: the item ids could be {names}; give the right column the heading id")
    return best[0] if best else None


def _is_id_heading(header: Sequence[str], column_index: int) -> bool:
    heading = header[column_index].strip()
    return bool(_ID_HEADING.fullmatch(heading)) and find_role_column("judge", [heading]) is None


def _is_row_name_heading(header: Sequence[str], column_index: int) -> bool:
    return is_index_heading(header[column_index]) and bool(header[column_index] or (column_index == 0 and any(header)))
