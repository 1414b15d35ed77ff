"""The table reader for all user-supplied files. Row numbers in messages are 1-based, as in a spreadsheet."""

import csv
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.text import normalize_text, quote_for_message
from poe_cvx.files.headers import Header, find_header
from poe_cvx.files.numbers import MISSING_MARKERS, detect_decimal_mark, parse_numbers
from poe_cvx.files.raw_tables import RawTable, check_cell_count, open_raw_table

MAX_INTERNED_COLUMNS = 50  # wider tables are numeric, so interning their cells saves no memory
_BLANK_ROWS = ("", "```")  # a table pasted from Markdown ends in a code fence


@dataclass(frozen=True, eq=False)
class Table:
    """A parsed table of text cells. A column is identified by its lower-case heading, or by its index in `header`."""

    path: Path
    header: tuple[str, ...]  # original letter case
    columns: tuple[str, ...]  # in lower case, with aliases resolved
    decimal_mark: str  # the default, if the cells do not imply one
    cells: Sequence[list[str]]  # column-major; the lists are shared between tables and must not be mutated
    row_numbers: Sequence[int]
    _text_cache: dict[int, list[str]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_columns(
        cls, source: "Table", columns: Mapping[str, list[str]], row_numbers: Sequence[int] | None = None
    ) -> "Table":
        """Return a table of other `columns`, whose errors refer to the file and the row numbers of `source`."""
        cells = list(columns.values())
        source_row_numbers = source.row_numbers if row_numbers is None else row_numbers
        return cls(
            source.path,
            tuple(columns),
            resolve_column_names(list(columns), {}),
            source.decimal_mark,
            cells,
            source_row_numbers,
        )

    def select_rows(self, indices: Sequence[int]) -> "Table":
        """Return the rows at `indices`, in that order."""
        cells = [list(map(column.__getitem__, indices)) for column in self.cells]
        return replace(self, cells=cells, row_numbers=[self.row_numbers[index] for index in indices])

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def make_row_error(self, row: int, message: str) -> InputError:
        """Return an InputError that names the file and the row number of the 0-based data row `row`."""
        return InputError(f"{self.path}, row {self.row_numbers[row]}: {message}")

    def get_raw_column(self, column: str | int) -> list[str]:
        """Return the unmodified cells of `column`."""
        return self.cells[self._get_column_index(column)]

    def get_text_column(self, column: str | int, *, optional: bool = False) -> list[str]:
        """Return the stripped, NFC cells of `column`. If `optional`, cells may be empty and the column absent."""
        if optional and isinstance(column, str) and column not in self:
            return [""] * len(self)
        if (column_index := self._get_column_index(column)) not in self._text_cache:
            cells = self.cells[column_index]
            normalized = {cell: normalize_text(cell) for cell in set(cells)}
            self._text_cache[column_index] = list(map(normalized.__getitem__, cells))
        texts = self._text_cache[column_index]
        if not optional and not all(texts):
            raise self.make_row_error(
                texts.index(""), f"{self._describe_column(column)} is empty; fill it in or delete the row"
            )
        return texts

    def get_key_column(self, column: str) -> list[str]:
        """Like `get_text_column`, but raise InputError if a value is duplicated."""
        texts = self.get_text_column(column)
        first_rows: dict[str, int] = {}
        for row, text in enumerate(texts):
            if first_rows.setdefault(text, row) != row:
                first_row_number = self.row_numbers[first_rows[text]]
                raise self.make_row_error(
                    row, f"{column} {quote_for_message(text)} is also in row {first_row_number}; keep one of the two"
                )
        return texts

    def parse_numeric_column(
        self, column: str, *, default: float | None = None, minimum: float = -np.inf
    ) -> FloatArray:
        """Parse finite numbers. With a `default` (which may be nan), cells may be empty and the column absent."""
        if default is not None and column not in self:
            return np.full(len(self), float(default))
        values = self.parse_matrix([column], default=default)[:, 0]
        if (values < minimum).any():
            row = int((values < minimum).argmax())
            raise self.make_row_error(row, f"{column} is {values[row]:g}; it must be {minimum:g} or more")
        return values

    def parse_matrix(self, columns: Sequence[str | int], *, default: float | None = None) -> FloatArray:
        """Parse columns of finite numbers with a common decimal mark. The result has shape (n_rows, len(columns))."""
        column_indices = [self._get_column_index(column) for column in columns]
        cells = list(
            chain.from_iterable(zip(*(self.cells[column_index] for column_index in column_indices), strict=True))
        )

        def make_cell_error(cell_index: int, cause: str) -> InputError:
            row, column = divmod(cell_index, len(column_indices))
            return self.make_row_error(
                row,
                f"{self._describe_column(column_indices[column])} is {quote_for_message(cells[cell_index])}, {cause}",
            )

        decimal_mark = detect_decimal_mark(cells, default=self.decimal_mark)
        if isinstance(decimal_mark, int):
            remedy = "remove the thousands separator, or add a decimal place"
            raise make_cell_error(decimal_mark, f"which may be thousands or a decimal; {remedy}")
        values = parse_numbers(cells, decimal_mark)
        for cell_index in np.flatnonzero(~np.isfinite(values)).tolist():
            if default is None or cells[cell_index].strip().lower() not in MISSING_MARKERS:
                raise make_cell_error(cell_index, f"not a finite number; write one such as 12{decimal_mark}5")
            values[cell_index] = default
        return values.reshape(len(self), len(column_indices))

    def check_unique_heading(self, column_index: int) -> None:
        """Raise InputError if another column has the same heading as the one at `column_index`."""
        self._get_column_index(self.columns[column_index])

    def _get_column_index(self, column: str | int) -> int:
        if isinstance(column, int):
            return column
        if self.columns.count(column) != 1:
            raise InputError(f"{self.path} has {self.columns.count(column)} columns named {column}; expected one")
        return self.columns.index(column)

    def _describe_column(self, column: str | int) -> str:
        return f"column {quote_for_message(self.header[self._get_column_index(column)])}"


def read_table(path: str | Path, required: Sequence[str], aliases: Mapping[str, str] | None = None) -> Table:
    """Read the table whose header contains the `required` columns. `aliases` maps alternative headings to these."""
    raw_table = open_raw_table(Path(path))
    header = find_header_with_columns(raw_table, required, aliases)
    if header is None:
        raise InputError(format_missing_header_message(raw_table, [required]))
    return parse_table(raw_table, header, aliases)


def find_header_with_columns(
    raw_table: RawTable, required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> Header | None:
    return find_header(raw_table, lambda row: set(required) <= set(resolve_column_names(row, aliases or {})))


def format_missing_header_message(raw_table: RawTable, layouts: Sequence[Sequence[str]]) -> str:
    """Return the error message for a table whose header has none of the column sets in `layouts`."""
    actual = (
        f"it starts with {quote_for_message(raw_table.get_first_line())}"
        if raw_table.get_first_line()
        else "it is empty"
    )
    return f"{raw_table.path} needs a header row with the columns {' or '.join(map(','.join, layouts))}; {actual}"


def parse_table(raw_table: RawTable, header: Header, aliases: Mapping[str, str] | None = None) -> Table:
    """Parse the rows below `header`. If the last column lists words or tags, each surplus cell becomes a new row."""
    separator, row_number, headings = header
    columns, column_count = resolve_column_names(headings, aliases or {}), len(headings)
    check_cell_count(raw_table.path, len(raw_table) * column_count)
    is_ragged = columns[-1] in ("word", "tag") and (
        separator == "\t" or normalize_text(headings[-1]).lower().endswith("s")
    )
    cells: list[str] = []
    row_numbers = array("q")
    intern_cell = lru_cache(2**16)(str)  # ids recur, so interning them saves most of the memory
    # Concatenated files repeat their header. But a row of single letters, such as a,b,c,d, may be item ids.
    repeated_header = headings if header.row_number and max(map(len, headings)) > 1 else None
    try:
        for row_number, row in enumerate(
            islice(raw_table.iter_rows(separator), header.row_number, None), header.row_number + 1
        ):
            if "".join(row).strip() in _BLANK_ROWS or row == repeated_header:
                continue
            if len(row) != column_count:
                surplus_cells = [cell for cell in row[column_count:] if cell.strip()]
                if (
                    surplus_cells and columns[-1] == "tags" and separator == "\t"
                ):  # the caller did not alias "tags" to "tag"
                    row[column_count - 1], surplus_cells = separator.join(row[column_count - 1 :]), []
                if surplus_cells and not is_ragged:
                    raise InputError(
                        f"{raw_table.path}, row {row_number}: {len(row)} cells under {column_count} headings; "
                        f"quote any cell that contains {separator!r}"
                    )
                row = row[:column_count] + [""] * (column_count - len(row))
                for cell in surplus_cells:
                    cells += [*row[:-1], cell]
                    row_numbers.append(row_number)
            cells += row if column_count > MAX_INTERNED_COLUMNS else map(intern_cell, row)
            row_numbers.append(row_number)
    except csv.Error as error:
        remedy = 'close each quote, and write " in a cell as ""'
        raise InputError(f"{raw_table.path}, row {row_number + 1}: {error}; {remedy}") from error
    decimal_mark = "," if separator == ";" else "."
    return Table(
        raw_table.path,
        tuple(map(normalize_text, headings)),
        columns,
        decimal_mark,
        [cells[k::column_count] for k in range(column_count)],
        row_numbers,
    )


def resolve_column_names(header: list[str], aliases: Mapping[str, str]) -> tuple[str, ...]:
    names = [normalize_text(cell).lower() for cell in header]
    # If both a heading and its alias are present, the alias remains a separate column.
    return tuple(aliases[name] if name in aliases and aliases[name] not in names else name for name in names)
