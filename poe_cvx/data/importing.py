"""Conversion of another tool's comparison file to a data directory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from poe_cvx.common.errors import InputError
from poe_cvx.data.comparison_files import ComparisonFile, format_dropped_counts
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.data.items import Items
from poe_cvx.files.csv_writer import escape_formula
from poe_cvx.files.directories import STORE_FILENAME, find_file
from poe_cvx.files.output_paths import TABLE_FORMAT, check_output_path
from poe_cvx.files.table_writer import write_table
from poe_cvx.files.tables import Table

EXAMPLE_COUNT = 3
# The numeric columns, and the value of an empty cell in each (None if it may not be empty).
_NUMERIC_DEFAULTS = {"weight": 1, "margin": 1, "rank": np.nan, "dissimilarity": None, "similarity": None}


@dataclass(frozen=True)
class ImportSummary:
    """The result of `import_comparisons`. The attribute names are also the keys of `poe-cvx import --json`.

    Attributes
    ----------
    file : Path
        The file that was written.
    layout : str
        The name of the input's format.
    columns : mapping of str to str
        The heading that was read for each role.
    rows, used, dropped : int
        The number of input rows in total, converted and dropped.
    dropped_by_cause : mapping of str to int
        The number of dropped rows under the keys "ties", "blanks", "non_trials" and "rejected".
    items, judges, comparisons : int
        The number of items, named judges and comparisons in the output.
    examples : list of list of str
        The first three comparisons, as ids [a, b, c, d], where (a, b) is the closer pair.
    """

    file: Path
    layout: str
    columns: Mapping[str, str]
    rows: int
    used: int
    dropped: int
    dropped_by_cause: Mapping[str, int]
    items: int
    judges: int
    comparisons: int
    examples: list[list[str]]


def import_comparisons(
    file: str | Path,
    output_directory: str | Path,
    columns: Mapping[str, str] | None = None,
    answers: Sequence[str] = (),
) -> ImportSummary:
    """Convert a file of comparisons and write it into a data directory. No existing file is replaced.

    Parameters
    ----------
    file : str or Path
        The file to convert.
    output_directory : str or Path
        The data directory, which is created if necessary.
    columns : mapping of str to str, optional
        For each role, the heading or the 1-based number of its column. By default, inferred from the
        headings and the cells.
    answers : sequence of str, optional
        The values in the answer column that denote the first option, the second and so on. By default, inferred.

    Returns
    -------
    ImportSummary
        The detected format, the columns read and the row counts.

    Raises
    ------
    InputError
        If the format or the answer coding is unknown or ambiguous, the file has no comparisons, or the output
        directory already has a file of that layout.

    Warns
    -----
    DataWarning
        If some queries of a ranking produce no comparison.
    """
    items_path = find_file(Path(output_directory), "items.csv")
    known_items = ItemIndex(Items.from_file(items_path).ids) if items_path else None
    input_file = ComparisonFile.from_file(file, columns, answers, known_items)
    table, ids, output_directory = input_file.table, sorted(input_file.get_item_ids()), Path(output_directory)
    survey = input_file.layout.make_survey(table, ItemIndex(ids))
    if not len(survey):
        cause = format_dropped_counts(input_file.dropped_counts) or "it is empty"
        raise InputError(f"{file} has no comparisons ({cause}); check its columns")
    if (store := find_file(output_directory, STORE_FILENAME)) and store.samefile(file):
        cause = f"already reads {store.name}, so each answer would count twice"
        raise InputError(f"{output_directory} {cause}; choose another output directory")
    if existing_file := find_file(output_directory, input_file.layout.filename):
        raise InputError(f"{existing_file} exists; move it, or choose another output directory")
    cells = [_format_column(table, column) for column in table.columns]
    path = output_directory / input_file.layout.filename
    if any(escape_formula(item) != item for item in ids):
        path = path.with_suffix(".parquet")  # CSV output would escape an id such as -M-, changing it
        cells = [list(map(str, column)) for column in cells]
    output_directory.mkdir(parents=True, exist_ok=True)
    check_output_path(path, TABLE_FORMAT, [Path(file)], new_source=path.name)
    write_table(path, table.columns, zip(*cells, strict=True))

    dropped_count = sum(input_file.dropped_counts.values())
    return ImportSummary(
        file=path,
        layout=input_file.format_name,
        columns=input_file.columns,
        rows=input_file.row_count,
        used=input_file.row_count - dropped_count,
        dropped=dropped_count,
        dropped_by_cause=input_file.dropped_counts,
        items=len(ids),
        judges=len(survey.judge_names),
        comparisons=len(survey),
        examples=[[ids[item] for item in row] for row in survey.comparisons.pairs[:EXAMPLE_COUNT]],
    )


def _format_column(table: Table, column: str) -> Sequence[object]:
    """Return the output cells of `column`. Integral values are written without a decimal part, and nan as empty."""
    if column not in _NUMERIC_DEFAULTS:
        return table.get_text_column(column, optional=True)
    values = table.parse_numeric_column(column, default=_NUMERIC_DEFAULTS[column]).tolist()
    return ["" if np.isnan(value) else int(value) if value.is_integer() else value for value in values]
