"""Header detection for a raw table: the header's row, the separator, and R's omitted heading for row names."""

import csv
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from poe_cvx.files.raw_tables import SEPARATORS, RawTable

MAX_HEADER_SEARCH_ROWS = 100  # rows that are searched for the header


class Header(NamedTuple):
    separator: str
    row_number: int  # 1-based; 0 if the table has no header
    cells: list[str]


def find_header(
    raw_table: RawTable, predicate: Callable[[list[str]], object], row_names: bool = False
) -> Header | None:
    """Return the first row that satisfies `predicate`, trying each separator, or None.

    If all later rows are one cell longer, that cell is a row name and gets an empty heading. This applies to quoted
    files, and with `row_names` to all files.
    """
    candidates: list[Header] = []
    for separator in raw_table.separators:
        if candidates and (separator == " " or (candidates[0].row_number == 1 and len(candidates[0].cells) > 1)):
            break
        rows = _read_first_rows(raw_table, separator)
        for row_number, row in enumerate(rows, 1):
            if separator == " " and any(other_separator in "".join(row) for other_separator in SEPARATORS[:-1]):
                continue
            data_rows = list(filter(None, rows[row_number:]))
            is_one_longer = all(len(data_row) == len(row) + 1 for data_row in data_rows)
            has_extra_column = is_one_longer and any(data_row[-1] for data_row in data_rows)
            cells = ["", *row] if has_extra_column and (row_names or raw_table.is_quoted) else row
            if predicate(cells):
                candidates.append(Header(separator, row_number, cells))
                break
    return min(candidates, key=lambda header: (header.row_number, -len(header.cells)), default=None)


def make_numbered_header(raw_table: RawTable) -> Header:
    """Return the headings "1", "2", "3", ... for a table without a header."""
    widths = {
        separator: max((len(row) - (row[-1:] == [""]) for row in _read_first_rows(raw_table, separator)), default=0)
        for separator in sorted(raw_table.separators, key="\t;|, ".index)
    }
    separator = next((candidate for candidate, width in widths.items() if width > 1), ",")
    return Header(separator, 0, [str(index + 1) for index in range(max(1, widths[separator]))])


def _read_first_rows(raw_table: RawTable, separator: str) -> list[list[str]]:
    rows = []
    with suppress(csv.Error):  # the wrong separator can exceed the field size limit
        for row in islice(raw_table.iter_rows(separator, strict=False), MAX_HEADER_SEARCH_ROWS):
            rows.append(row)
    return rows


def is_index_heading(heading: str) -> bool:
    """Return whether pandas or R uses `heading` for a column of row names."""
    return heading.lower().startswith(("unnamed: ", "__index_level_")) or heading in ("", "...1")
