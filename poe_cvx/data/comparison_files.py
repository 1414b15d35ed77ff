"""Reading files of comparisons in the formats that survey tools export."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from poe_cvx.common import limits
from poe_cvx.common.errors import DataWarning, InputError, Parameter
from poe_cvx.data import headings
from poe_cvx.data.column_roles import select_mapping
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.data.layouts import LAYOUTS, Layout
from poe_cvx.data.pair_matrix import read_pair_matrix
from poe_cvx.data.store import is_store, read_comparison_table
from poe_cvx.data.survey import Survey
from poe_cvx.data.trials import BLANKS, DROP_CAUSE_LABELS, TrialConverter, is_jspsych
from poe_cvx.files.directories import (
    COMPARISON_TABLES,
    STORE_FILENAME,
    DirectoryListing,
    describe_misnamed_files,
    get_table_name,
)
from poe_cvx.files.headers import find_header, make_numbered_header
from poe_cvx.files.raw_tables import RawTable, open_raw_table
from poe_cvx.files.tables import Table, format_missing_header_message, parse_table

_COLUMNS_REMEDY = ("name the columns with ", Parameter("columns", function="import_comparisons"))
LEARN_FROM_LISTENERS = Parameter("learn_from", "listeners", function="load_data")
_MIN_INFERRED_COLUMNS = 3  # two items and their rating


@dataclass(frozen=True)
class ComparisonFile:
    """The answers in one file, converted to one of `LAYOUTS`."""

    table: Table
    layout: Layout
    format_name: str  # the format in which the file was saved
    columns: Mapping[str, str]  # the heading that was read for each role
    row_count: int
    dropped_counts: Mapping[str, int]  # dropped rows, by cause

    @classmethod
    def read_directory(
        cls, data_directory: Path, required: bool = True, items: ItemIndex | None = None
    ) -> list["ComparisonFile"]:
        """Read every comparison file in a data directory, and its survey store. If `required`, there must be one."""
        directory_listing = DirectoryListing(data_directory)
        names = [f"{name}.csv" for name in COMPARISON_TABLES]
        paths = [path for name in names if (path := directory_listing.find_file(name))]
        if len(paths) > 1 and (export_path := directory_listing.find_file("responses.csv")):
            paths.remove(export_path)  # the other files may have been imported from it
            message = f"{export_path} is not read, since {paths[0].name} is; import it if it holds other answers"
            warnings.warn(message, DataWarning, stacklevel=2)
        store_files = [cls.from_file(store_path)] if (store_path := directory_listing.find_file(STORE_FILENAME)) else []
        store_files = [
            file for file in store_files if len(file.table)
        ]  # the store may be empty, or have only annotations
        if required and not (paths or store_files):
            default_remedy = (
                f"add one of {', '.join(names)}, name the file itself, or ask people with `poe-cvx collect`"
            )
            remedy = "; ".join(describe_misnamed_files(directory_listing, names)) or default_remedy
            if directory_listing.find_file("listeners.csv"):
                raise InputError(f"{data_directory} has no comparisons; {remedy}; or use ", LEARN_FROM_LISTENERS)
            raise InputError(f"{data_directory} has no comparisons; {remedy}")
        return [cls.from_file(path, items=items) for path in paths] + store_files

    @classmethod
    def from_file(
        cls,
        path: str | Path,
        columns: Mapping[str, str] | None = None,
        answers: Sequence[str] = (),
        items: ItemIndex | None = None,
    ) -> "ComparisonFile":
        """Read a file of any name. The roles are inferred, unless `columns` maps them to headings.

        If a file has several columns for each item, such as a number and a name, those that match `items` are read.
        """
        if is_store(Path(path)):
            return cls._from_store(Path(path))
        raw_table = open_raw_table(Path(path)).blank_unquoted_na()
        limits.check_limit(len(raw_table) - 1, limits.MAX_COMPARISONS, f"rows of comparisons in {path}", "use fewer")
        table, mapping = (
            _parse_mapped_columns(raw_table, columns) if columns else _parse_detected_format(raw_table, items)
        )
        converter = TrialConverter(table, mapping, answers, items.ids if items else ())
        converted = converter.convert()
        heading_by_role = {role: table.header[column_index] for role, column_index in mapping.column_indices.items()}
        return cls(
            converted,
            _find_layout(converted),
            mapping.file_format.name,
            heading_by_role,
            len(table),
            dict(converter.dropped_counts),
        )

    @classmethod
    def _from_store(cls, path: Path) -> "ComparisonFile":
        table, answer_count, skipped_count = read_comparison_table(path)
        dropped_counts = dict.fromkeys(DROP_CAUSE_LABELS, 0) | {BLANKS: skipped_count}
        return cls(
            table, _find_layout(table), "collect", {name: name for name in table.columns}, answer_count, dropped_counts
        )

    def get_item_ids(self) -> set[str]:
        return set().union(*(self.table.get_text_column(column) for column in self.layout.item_columns))

    def to_survey(self, items: ItemIndex) -> Survey:
        """Return the answers whose ids are all in `items.ids`. Warn if rows were dropped."""
        # In the store, "I don't know" is a valid answer and deserves no warning.
        if (causes := format_dropped_counts(self.dropped_counts)) and not is_store(self.table.path):
            dropped_count = sum(self.dropped_counts.values())
            unit = "ratings" if self.layout.columns[-1].endswith("similarity") else "rows"  # a matrix row has many
            message = f"{self.table.path}: dropped {dropped_count:,} of {self.row_count:,} {unit} ({causes})"
            warnings.warn(message, DataWarning, stacklevel=2)
        return self.layout.make_survey(self.table, items)


def format_dropped_counts(dropped_counts: Mapping[str, int]) -> str:
    """Return a summary such as "ties: 2", or "" if no row was dropped."""
    return ", ".join(f"{DROP_CAUSE_LABELS[cause]}: {count:,}" for cause, count in dropped_counts.items() if count)


def _find_layout(table: Table) -> Layout:
    return next(layout for layout in LAYOUTS if all(column in table for column in layout.columns))


def _parse_detected_format(raw_table: RawTable, items: ItemIndex | None) -> tuple[Table, headings.ColumnMapping]:
    """Parse the table, inferring the role of each column."""
    header = find_header(raw_table, headings.detect_formats)
    has_rating_heading = bool(re.search(r"(^|\W)rating(\W|$)", raw_table.get_first_line().lower()))
    # A matrix whose items are named a, b, c and d has a header that also matches a format.
    may_be_matrix = header is None or len(raw_table) <= header.row_number + len(header.cells)
    if (
        may_be_matrix
        and not has_rating_heading
        and (pairs := read_pair_matrix(raw_table, _get_file_stem(raw_table), is_required=header is None))
    ):
        return pairs, headings.detect_formats(pairs.header)[0]
    if header := header or find_header(raw_table, lambda row: sum(map(bool, row)) >= _MIN_INFERRED_COLUMNS):
        table = _split_space_separated_rows(parse_table(raw_table, header))
        mappings, ignored_columns = _select_layout_by_filename(table, _get_file_stem(raw_table))
        if mapping := select_mapping(table, mappings, items, ignored_columns):
            for column_index in mapping.column_indices.values():
                table.check_unique_heading(column_index)
            return table, mapping
    raise _make_unknown_format_error(raw_table, has_rating_heading)


def _select_layout_by_filename(table: Table, stem: str) -> tuple[list[headings.ColumnMapping], set[int]]:
    """Return the readings of the header, and the columns to ignore because they belong to another canonical layout."""
    mappings = headings.detect_formats(table.header)
    mapping_by_file = {
        layout.filename: mapping
        for layout in LAYOUTS
        for mapping in reversed(mappings)
        if set(mapping.file_format.roles) == set(layout.columns)
    }
    if len(mapping_by_file) < 2 or mappings[0] not in mapping_by_file.values():
        return mappings, set()
    if f"{stem}.csv" not in mapping_by_file:
        cause = f"has the columns of both {' and '.join(mapping_by_file)}"
        raise InputError(f"{table.path} {cause}; remove some, or ", *_COLUMNS_REMEDY)
    layout_columns = {index for mapping in mapping_by_file.values() for index in mapping.column_indices.values()}
    return [mapping_by_file[f"{stem}.csv"]], layout_columns


def _make_unknown_format_error(raw_table: RawTable, has_rating_heading: bool) -> InputError:
    if _is_qualtrics(raw_table):
        cause = "is a Qualtrics export with a column for each question, so no row says which items were shown"
        return InputError(f"{raw_table.path} {cause}; reshape it to a row for each answer: judge,anchor,a,b,answer")
    if find_header(raw_table, is_jspsych):
        cause = "is a jsPsych export without `choices`, which jsPsych saves only under save_trial_parameters"
        advice = "set save_trial_parameters: {choices: true}, or if other columns hold the options, "
        return InputError(f"{raw_table.path} {cause}; {advice}", *_COLUMNS_REMEDY)
    remedy: tuple[str | Parameter, ...] = (*_COLUMNS_REMEDY, ", where a heading may be a 1-based column number")
    if has_rating_heading:
        remedy = ("name the rating column similarity or dissimilarity, and the two item columns a and b",)
    expected_headers = [layout.columns for layout in LAYOUTS[:4]]
    return InputError(format_missing_header_message(raw_table, expected_headers), "; add one, or ", *remedy)


def _parse_mapped_columns(raw_table: RawTable, columns: Mapping[str, str]) -> tuple[Table, headings.ColumnMapping]:
    """Parse the table with the given mapping from roles to headings or 1-based column numbers."""
    if all(heading.strip().isdigit() for heading in columns.values()):
        header = make_numbered_header(raw_table)
        table = parse_table(raw_table, header)
        if mapping := headings.resolve_columns(header.cells, columns):
            first_cells = [
                cell
                for column_index in mapping.column_indices.values()
                for cell in table.get_raw_column(column_index)[:1]
            ]
            recurrences = (
                cell in table.get_raw_column(column_index)[1:]
                for cell in first_cells
                for column_index in mapping.column_indices.values()
            )
            if len(table) > 20 and not any(recurrences):
                raise table.make_row_error(
                    0, "this row looks like a header; give the columns by its headings, or delete it"
                )
            return table, mapping
    elif matched_header := find_header(raw_table, lambda row: headings.resolve_columns(row, columns)):
        table = _split_space_separated_rows(parse_table(raw_table, matched_header))
        if mapping := headings.resolve_columns(table.header, columns):
            return table, mapping
    raise InputError(format_missing_header_message(raw_table, [list(columns.values())]))


def _is_qualtrics(raw_table: RawTable) -> bool:
    return (
        find_header(
            raw_table, lambda row: "ResponseId" in row and any(re.match(r"(\d+_)?Q(ID)?\d", cell) for cell in row)
        )
        is not None
    )


def _get_file_stem(raw_table: RawTable) -> str:
    return (get_table_name(raw_table.path) or raw_table.path.stem).lower()


def _split_space_separated_rows(table: Table) -> Table:
    """Split the rows on whitespace if the header is comma-separated but the data rows are space-separated."""
    column_count = len(table.header)
    if any(map(any, table.cells[1:])):
        return table
    rows = [cell.split() for cell in table.get_raw_column(0)]
    if any(len(row) != column_count for row in rows):
        return table
    return Table.from_columns(
        table, {heading: [row[column_index] for row in rows] for column_index, heading in enumerate(table.header)}
    )
