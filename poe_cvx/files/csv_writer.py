"""CSV output that is safe against formula injection in spreadsheets. Numbers are not escaped."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TextIO

from poe_cvx.files.atomic_write import write_atomically
from poe_cvx.files.output_paths import CSV_FORMAT, check_suffix

# Where the list separator is a semicolon, a spreadsheet also starts a cell after one.
_FORMULA_START = re.compile(r"(^|[;\t\n])(?=[\s\"]*[=+\-@])")
_PLAIN_NUMBER = re.compile(r"-\d+(\.\d+)?")


def escape_formula(cell: str) -> str:
    """Return `cell` as it is written: with an apostrophe before any part that a spreadsheet would evaluate."""
    return cell if _PLAIN_NUMBER.fullmatch(cell) else _FORMULA_START.sub(r"\1'", re.sub("\r\n?", "\n", cell))


def write_rows(file: TextIO, header: Sequence[str], rows: Iterable[Iterable[object]], separator: str = ",") -> None:
    """Write CSV to an open text stream, such as standard output."""
    csv.writer(file, delimiter=separator, lineterminator="\n").writerows(
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in chain([header], rows)
    )


def write_csv(path: str | Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a UTF-8 CSV file atomically."""
    check_suffix(path, CSV_FORMAT)
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, header, rows)
