"""Evidence about a column's role from its cells: whether they name items, pick an option or number the rows."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import islice, pairwise

from poe_cvx.data import cells
from poe_cvx.files.tables import Table

SAMPLE_ROW_COUNT = 5_000
MIN_EVIDENCE_ROWS = 10  # below this, a constant or a never-picked column may be chance
MIN_MATCH_FRACTION = 0.9  # tolerates typing errors and extra header rows
# A column of unrelated numbers has no collision with probability exp(-expected), which is 0.1% here.
MIN_EXPECTED_COLLISIONS = 7
_PROMPT = re.compile(r"\W*|(\S+\s+){2,}\S+")  # a fixation cross, or three words or more


class ColumnSample:
    """The cells of a table's first trials, which are the rows with a value in each of `required_columns`."""

    def __init__(self, table: Table, required_columns: Sequence[int] = ()) -> None:
        self.table = table
        required_cells = [table.get_raw_column(column_index) for column_index in required_columns]
        trial_rows = (row for row in range(len(table)) if all(column[row].strip() for column in required_cells))
        self._sample = table.select_rows(list(islice(trial_rows, SAMPLE_ROW_COUNT)))
        self.get_cells = cache(self._read_cells)
        self.get_values = cache(self._read_values)
        self._get_vocabulary = cache(self._read_vocabulary)

    def __len__(self) -> int:
        return len(self._sample)

    def get_row_items(self, item_columns: Sequence[int]) -> list[tuple[str, ...]]:
        """Return the ids that each row shows in `item_columns`, with lists expanded."""
        return [
            tuple(cells.get_base_name(item) for cell in row for item in cells.parse_list(cell) or (cell,))
            for row in zip(*map(self.get_cells, item_columns), strict=True)
        ]

    def find_picks(self, column_index: int, item_columns: Sequence[int]) -> list[int] | None:
        """If the column repeats one of each row's items, return that item's index in each row (-1 if none)."""
        column = self.get_cells(column_index)
        picks = [
            items.index(cell) if cell and cell in items else -1
            for cell, items in zip(column, self.get_row_items(item_columns), strict=True)
        ]
        answer_count = sum(map(self.get_values(column_index).__contains__, column))
        return picks if len(picks) - picks.count(-1) >= MIN_MATCH_FRACTION * answer_count > 0 else None

    def contains_other_items(self, column_index: int, item_columns: Sequence[int], is_expected: bool = False) -> bool:
        """Return whether the column names items of `item_columns`, but not those that the same row already has.

        A column of numbers, such as the trial number, overlaps numeric ids by chance. It then also collides with its
        row's items by chance, which a column of items does not. If another item column `is_expected`, less evidence
        suffices.
        """
        values = self.get_values(column_index)
        vocabularies = list(map(self._get_vocabulary, item_columns))
        column = [cell for cell in self.get_cells(column_index) if cell in values]
        match_count = sum(any(cell in vocabulary for vocabulary in vocabularies) for cell in column)
        if match_count <= len(column) / 2:
            return False
        row_items = self.get_row_items(item_columns)
        collision_count = sum(
            cell in values and cell in items
            for cell, items in zip(self.get_cells(column_index), row_items, strict=True)
        )
        item_counts = Counter(item for items in row_items for item in items)
        expected_collision_count = sum(item_counts[cell] for cell in column) / len(row_items)
        if collision_count > (1 - MIN_MATCH_FRACTION) * expected_collision_count:
            return False
        return (
            not self.is_numeric(column_index)
            or expected_collision_count >= MIN_EXPECTED_COLLISIONS
            or (
                is_expected
                and not is_row_number(column)
                and 2 * len(values) >= min(len(self.get_values(index)) for index in item_columns)
            )
        )

    def is_numeric(self, column_index: int) -> bool:
        return all(value.isdecimal() for value in self.get_values(column_index))

    def has_lists(self, column_index: int) -> bool:
        """Return whether most cells are lists of several ids."""
        return 2 * sum(len(cells.parse_list(cell) or ()) > 1 for cell in self.get_cells(column_index)) > len(self)

    def may_be_ids(self, column_index: int) -> bool:
        return not (self.has_lists(column_index) or self._has_prompt(column_index))

    def _has_prompt(self, column_index: int) -> bool:
        """Return whether most cells are one text, such as the question or a fixation cross."""
        if len(self) < MIN_EVIDENCE_ROWS:
            return False
        cell, count = Counter(self.get_cells(column_index)).most_common(1)[0]
        return 2 * count > len(self) and bool(_PROMPT.fullmatch(cell)) and not cells.is_media_filename(cell)

    def has_media_filenames(self, column_index: int) -> bool:
        values = self.get_values(column_index)
        return 2 * sum(map(cells.is_media_filename, values)) > len(values)

    def is_interleaved(self, column_index: int) -> bool:
        """Return whether the value changes often from row to row, as an answer does and a session number does not."""
        change_count = sum(first != second for first, second in pairwise(self.get_cells(column_index)))
        return change_count >= max(MIN_EVIDENCE_ROWS, len(self) / 5)

    def _read_cells(self, column_index: int) -> list[str]:
        column = self._sample.get_text_column(column_index, optional=True)
        labels = {cell: _make_label(cell) for cell in set(column)}
        return list(map(labels.__getitem__, column))

    def _read_values(self, column_index: int) -> set[str]:
        """Return the distinct cells, without blanks, skips and ties."""
        values = set(self.get_cells(column_index))
        return {value for value in values if not (cells.is_unanswered(value) or cells.is_tie(value))}

    def _read_vocabulary(self, column_index: int) -> set[str]:
        """Return the ids in the whole column, since in a large catalogue two samples hardly overlap."""
        labels = map(_make_label, set(self.table.get_text_column(column_index, optional=True)))
        return {cells.get_base_name(item) for label in labels for item in cells.parse_list(label) or (label,)}


def is_row_number(column: Sequence[str]) -> bool:
    """Return whether the cells are 0 to n - 1, or 1 to n, in any order."""
    return set(column) in ({str(start + row) for row in range(len(column))} for start in (0, 1))


def is_recoding(first: Sequence[object], second: Sequence[object]) -> bool:
    """Return whether two columns are equal, or have repeated values that correspond one to one."""
    pair_count = len(set(zip(first, second, strict=True)))
    return first == second or len(set(first)) == len(set(second)) == pair_count <= len(first) / 2


def _make_label(cell: str) -> str:
    """Return the form in which cells are compared across columns: an id without its HTML or its directory."""
    return cell if cells.parse_list(cell) else cells.get_base_name(cells.extract_item_id(cell))
