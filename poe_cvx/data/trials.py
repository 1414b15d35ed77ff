"""Conversion of a table of trials, in any of `headings.FORMATS`, to one of the canonical layouts."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.common.text import normalize_text, quote_for_message
from poe_cvx.data import answer_codes, cells
from poe_cvx.data.answer_codes import Coding
from poe_cvx.data.headings import (
    ITEM_ROLES,
    OPTION_ROLES,
    OPTIONAL_ROLES,
    RANK_ROLES,
    RANKED_ROLES,
    ColumnMapping,
    normalize_heading,
)
from poe_cvx.data.layouts import enumerate_ranked_pairs
from poe_cvx.files.tables import Table

TIES, BLANKS, NON_TRIALS, REJECTED = "ties", "blanks", "non_trials", "rejected"
DROP_CAUSE_LABELS = {
    TIES: "ties",
    BLANKS: "blank or skipped",
    NON_TRIALS: "not trials",
    REJECTED: "rejected assignments",
}
_PROSE = re.compile(r"[?.:]$|\b(agree|consent|accept)\b|^(yes|continue|next)$", re.IGNORECASE)
_RANKING_SEPARATORS = ">,;|"

OptionLists = Sequence[Sequence[str]]  # the ids that each row offers; "" for an unused option column


class TrialConverter:
    """Converts the rows of a table that contain an answer. `dropped_counts` counts the other rows by cause."""

    def __init__(
        self, table: Table, mapping: ColumnMapping, answers: Sequence[str] = (), known_ids: Sequence[str] = ()
    ) -> None:
        self.known_ids = known_ids
        self.table, self.column_indices, self.roles = table, dict(mapping.column_indices), mapping.file_format.roles
        self.answers = tuple(normalize_text(code).lower() for code in answers or mapping.file_format.answers)
        self.dropped_counts = Counter(dict.fromkeys(DROP_CAUSE_LABELS, 0))
        self._drop_rows(NON_TRIALS, np.arange(len(table)) < _count_extra_header_rows(table))
        if "assignmentstatus" in table:  # MTurk
            statuses = self.table.get_text_column("assignmentstatus", optional=True)
            self._drop_rows(REJECTED, _match_cells(statuses, lambda status: status.lower() == "rejected"))
        item_roles = [role for role in self.roles if role in ITEM_ROLES]
        for role in self.roles:
            if role not in ("options", "ranking") and (role in ITEM_ROLES or role == "answer"):
                self._map_cells(self.column_indices[role], cells.extract_item_id)
        if "options" in self.roles:
            self._drop_rows(NON_TRIALS, _match_cells(self._get_cells("options"), cells.is_unanswered))
        is_empty = np.array([_match_cells(self._get_cells(role), lambda cell: not cell) for role in item_roles])
        is_trial = ~is_empty.all(axis=0)
        self._drop_rows(NON_TRIALS, ~is_trial)
        # A trial may show fewer options than there are columns, and rank only some.
        optional_roles = {*OPTION_ROLES[2:], *RANKED_ROLES[1:]} if "anchor" in self.roles else set()
        self._drop_rows(BLANKS, is_empty[[role not in optional_roles for role in item_roles]][:, is_trial].any(axis=0))

    def convert(self) -> Table:
        """Return the trials in a canonical layout. Each output row keeps the row number of its input row."""
        roles = self.roles
        if "votes_a" in roles:
            return self._convert_votes()
        if "different" in roles or roles == ("a", "b", "c", "d", "answer"):
            return self._convert_pairs()
        if "anchor" in roles and not {"closer", "candidate"}.intersection(roles):
            return self._convert_rankings()
        if "options" in roles or (roles[:3] == ("a", "b", "c") and "d" not in roles):
            return self._convert_odd_one_out(*self._decode_answers(roles[-1], self._get_triples()))
        self._drop_rows(BLANKS, self._find_unanswered_rows())
        return self._make_table(range(len(self.table)), {role: self._get_cells(role) for role in roles})

    def _find_unanswered_rows(self) -> BoolArray:
        """For a table that is already in a canonical layout, return a mask of the rows without an answer."""
        roles = self.roles
        if roles[-1] in ("dissimilarity", "similarity"):
            return _match_cells(self._get_cells(roles[-1]), cells.is_unanswered)
        if "rank" in roles:  # a candidate without a rank was shown and not picked
            is_skipped = _match_cells(self._get_cells("rank"), cells.is_skip_phrase)
            self._clear_unanswered_cells([self.column_indices["rank"]])
            return is_skipped
        # "skip" is an id if it is a known one, or also occurs as an item that is shown and not only as a response.
        response_roles = [role for role in ("closer", "farther", "odd") if role in roles]
        skip_phrases = set(filter(cells.is_skip_phrase, set().union(*map(self._get_cells, response_roles))))
        is_skipped = np.zeros(len(self.table), bool)
        if skip_phrases:
            skip_phrases.difference_update(self.known_ids, *map(self._get_cells, set(roles) - set(response_roles)))
            for role in response_roles:
                is_skipped |= _match_cells(self._get_cells(role), skip_phrases.__contains__)
        return is_skipped

    def _convert_rankings(self) -> Table:
        """Return a triplet for every two options of a row that differ in rank. A single pick outranks the rest."""
        options, ranks = self._read_ranks()
        ids = np.array(list(chain.from_iterable(options)), dtype=object)
        rows = np.repeat(np.arange(len(options)), list(map(len, options)))
        ids, rows, ranks = (array[ids != ""] for array in (ids, rows, ranks))
        winners, losers = enumerate_ranked_pairs(self.table, rows, ranks)
        has_comparison = np.bincount(rows[winners], minlength=len(options)) > 0
        has_rank = np.bincount(rows[np.isfinite(ranks)], minlength=len(options)) > 0
        self.dropped_counts[TIES] += int((has_rank & ~has_comparison).sum())
        self.dropped_counts[BLANKS] += int((~has_rank).sum())
        source_rows, anchors = rows[winners].tolist(), self._get_cells("anchor")
        columns = {
            "anchor": [anchors[row] for row in source_rows],
            "closer": ids[winners].tolist(),
            "farther": ids[losers].tolist(),
        }
        if len(source_rows) > has_comparison.sum() and "query" not in self.column_indices:
            columns["query"] = [str(self.table.row_numbers[row]) for row in source_rows]
        return self._make_table(source_rows, columns)

    def _read_ranks(self) -> tuple[OptionLists, FloatArray]:
        """Return each row's options, and their concatenated ranks. An unranked option has an infinite rank."""
        if "answer" in self.roles:
            options, selected_indices = self._decode_answers("answer", self._get_options())
            option_counts = np.fromiter(map(len, options), np.int64, len(options))
            ranks = np.full(option_counts.sum(), np.inf)
            ranks[np.cumsum(option_counts) - option_counts + np.array(selected_indices, np.int64)] = 1
            return options, ranks
        if "rank_a" in self.roles:
            column_indices = [self.column_indices[role] for role in self.roles if role in RANK_ROLES]
            self._clear_unanswered_cells(column_indices)
            return self._get_options(), self.table.parse_matrix(column_indices, default=np.inf).ravel()
        shown_options = self._get_options()
        rankings: OptionLists = (
            [cells.split_list(cell, _RANKING_SEPARATORS) for cell in self._get_cells("ranking")]
            if "ranking" in self.roles
            else list(zip(*(self._get_cells(role) for role in self.roles if role in RANKED_ROLES), strict=True))
        )
        options = shown_options or [[item for item in ranking if not cells.is_unanswered(item)] for ranking in rankings]
        row_ranks = (self._rank_options(row, *trial) for row, trial in enumerate(zip(options, rankings, strict=True)))
        return options, np.fromiter(chain.from_iterable(row_ranks), float)

    def _rank_options(self, row: int, options: Sequence[str], ranking: Sequence[str]) -> list[float]:
        """Return the rank of each of `options`, given the ids or codes of the picks from best to worst."""
        ranks, labels = [np.inf] * len(options), self.answers[: len(options)] or options
        for rank, pick in enumerate(ranking):
            label = pick.lower() if self.answers else pick
            if label in labels and ranks[labels.index(label)] == np.inf:
                ranks[labels.index(label)] = rank
            elif not cells.is_unanswered(pick):
                cause = f"the ranking has {quote_for_message(pick)}, which is repeated or is not an option of this row"
                raise InputError(
                    *self.table.make_row_error(row, cause).args,
                    "; correct it, or give the code of each option with ",
                    Parameter("answers", function="import_comparisons"),
                )
        return ranks

    def _convert_odd_one_out(
        self, options: OptionLists, selected_indices: Sequence[int], rows: Sequence[int] = ()
    ) -> Table:
        """Return an odd-one-out table, in which entry i is row `rows[i]` with the odd item at `selected_indices[i]`."""
        rows = rows or range(len(selected_indices))
        positions_by_role = {"a": (1, 0, 0), "b": (2, 2, 1), "odd": (0, 1, 2)}
        selections = list(zip(rows, selected_indices, strict=True))
        columns = {
            role: [options[row][positions[option_index]] for row, option_index in selections]
            for role, positions in positions_by_role.items()
        }
        return self._make_table(rows, columns)

    def _convert_pairs(self) -> Table:
        """Convert answers about two pairs, or about a triad, so that the more similar pair comes first."""
        role = self.roles[-1]
        items, selected_indices = self._decode_answers(role, self._get_options(), answer_codes.PAIR_CODINGS[role])
        is_swapped = [bool(pair_index) == (role == "answer") for pair_index in selected_indices]
        # A triad compares (a, b) with (b, c).
        names, original_order, swapped_order = (
            ("abcd", (0, 1, 2, 3), (2, 3, 0, 1))
            if "d" in self.roles
            else (("anchor", "closer", "farther"), (1, 0, 2), (1, 2, 0))
        )
        columns = {
            name: [row[swapped_index if swap else original_index] for row, swap in zip(items, is_swapped, strict=True)]
            for name, original_index, swapped_index in zip(names, original_order, swapped_order, strict=True)
        }
        return self._make_table(range(len(items)), columns)

    def _convert_votes(self) -> Table:
        """Expand vote counts into one weighted row for each option that has votes."""
        column_indices = [self.column_indices[role] for role in self.roles if role.startswith("votes")]
        self._clear_unanswered_cells(column_indices)
        self._drop_rows(BLANKS, ~self.table.parse_matrix(column_indices, default=0).any(axis=1))
        votes, options = self.table.parse_matrix(column_indices, default=0), self._get_options()
        if (votes < 0).any():
            raise self.table.make_row_error(
                int((votes < 0).any(axis=1).argmax()), "a vote count is negative; correct it"
            )
        if "weight" in self.column_indices:
            votes = votes * self.table.parse_matrix([self.column_indices.pop("weight")], default=1)
        rows, selected_indices = (indices.tolist() for indices in np.nonzero(votes))
        if "anchor" in self.roles:
            anchors, selections = self._get_cells("anchor"), list(zip(rows, selected_indices, strict=True))
            item_columns = {
                "closer": [options[row][option_index] for row, option_index in selections],
                "farther": [options[row][1 - option_index] for row, option_index in selections],
            }
            table = self._make_table(rows, {"anchor": [anchors[row] for row in rows], **item_columns})
        else:
            table = self._convert_odd_one_out(options, selected_indices, rows)
        columns = {column: table.get_raw_column(column) for column in table.columns}
        return Table.from_columns(
            table, columns | {"weight": _format_numbers(table, votes[rows, selected_indices].tolist())}
        )

    def _decode_answers(
        self, role: str, options: OptionLists, pair_codings: Sequence[Coding] = ()
    ) -> tuple[OptionLists, list[int]]:
        """Drop blanks and ties. For each remaining row, return its options and the index of the selected one."""
        answers, values = self._get_cells(role), set(self._get_cells(role))
        is_option = (answer_codes.decode_ids(answers, options) >= 0) & _match_cells(answers, bool)
        is_option |= _match_cells(answers, lambda cell: cell.lower() in self.answers)
        # With only one other answer value, as in s and l, s is a response key and does not mean "same".
        is_s_key = (
            len({value.lower() for value in values if not (cells.is_unanswered(value) or cells.is_tie(value))}) < 2
        )
        is_blank = ~is_option & _match_cells(answers, cells.is_unanswered)
        is_tie = ~is_option & _match_cells(answers, lambda cell: cells.is_tie(cell) and not (is_s_key and cell in "sS"))
        self._drop_rows(BLANKS, is_blank)
        self._drop_rows(TIES, is_tie[~is_blank])
        options = [options[row] for row in np.flatnonzero(~is_blank & ~is_tie).tolist()]

        answers, option_count = self._get_cells(role), 2 if pair_codings else max(map(len, options), default=2)
        option_counts = 2 if pair_codings else np.fromiter(map(len, options), np.int64, len(options))
        codings = [self.answers] if self.answers else self._list_codings(role, option_count, pair_codings)
        decodings = [answer_codes.decode_codes(answers, coding, option_counts) for coding in codings]
        if not pair_codings and (not self.answers or (decodings[0] < 0).any()):
            decodings.append(answer_codes.decode_ids(answers, options))
        selected_indices = answer_codes.select_decoding(self.table, self.column_indices[role], decodings, option_count)
        return options, selected_indices.tolist()

    def _list_codings(self, role: str, option_count: int, pair_codings: Sequence[Coding]) -> list[Coding]:
        heading = self.table.header[self.column_indices[role]]
        if pair_codings:
            return answer_codes.exclude_boolean_codings(pair_codings, heading)
        codings = answer_codes.exclude_boolean_codings(answer_codes.list_option_codings(option_count), heading)
        if is_jspsych(self.table.header) and heading.lower() == "response":  # the button's 0-based index
            codings = [coding for coding in codings if coding[0] != "1"]
        # An answer may be the heading of an option's column, such as docA for Input.docA.
        option_headings = (self.table.header[self.column_indices[role]] for role in self.roles if role in OPTION_ROLES)
        return [*codings, tuple(heading.lower().rpartition(".")[2] for heading in option_headings)]

    def _get_options(self) -> OptionLists:
        if "options" in self.roles:
            return self._parse_option_lists()
        return list(zip(*(self._get_cells(role) for role in self.roles if role in OPTION_ROLES), strict=True))

    def _get_triples(self) -> OptionLists:
        options = self._get_options()
        for row, row_options in enumerate(options):
            if len(row_options) != 3:
                cause = f"there are {len(row_options)} options and no anchor, and an odd-one-out trial has 3"
                raise InputError(
                    *self.table.make_row_error(row, cause).args,
                    "; name the anchor's column with ",
                    Parameter("columns", function="import_comparisons"),
                )
        return options

    def _parse_option_lists(self) -> OptionLists:
        """Parse each row's list of options. Rows with fewer than two, such as a continue button, are dropped."""
        options_by_cell: dict[str, Sequence[str]] = {}
        for row, cell in enumerate(self._get_cells("options")):
            if (options := options_by_cell.get(cell) or cells.parse_list(cell)) is None:
                if cell not in ("ALL_KEYS", "NO_KEYS"):  # jsPsych's keyboard screens
                    cause = f'{quote_for_message(cell)} is not a JSON list of options, such as ["x","y"]'
                    raise self.table.make_row_error(row, cause)
                options = ()
            options_by_cell[cell] = options

        def get_option_lists() -> OptionLists:
            return [options_by_cell[cell] for cell in self._get_cells("options")]

        self._drop_rows(
            NON_TRIALS, _match_cells(self._get_cells("options"), lambda cell: len(options_by_cell[cell]) < 2)
        )
        prompts = self._get_cells("anchor") if "anchor" in self.roles else [""] * len(self.table)
        self._drop_rows(NON_TRIALS, _find_non_trial_screens(prompts, get_option_lists()))
        option_lists = get_option_lists()
        if len(option_lists) > 2 and len(set(map(frozenset, option_lists))) == 1:
            labels = quote_for_message(", ".join(option_lists[0]))
            cause = f"every trial has the options {labels}, which are keys or labels, not items"
            raise InputError(
                f"{self.table.path}: {cause}; name the item columns with ",
                Parameter("columns", function="import_comparisons"),
            )
        return option_lists

    def _get_cells(self, role: str) -> list[str]:
        return self.table.get_text_column(self.column_indices[role], optional=True)

    def _clear_unanswered_cells(self, column_indices: Iterable[int]) -> None:
        for column_index in column_indices:
            self._map_cells(column_index, lambda cell: "" if cells.is_unanswered(cell) else cell)

    def _map_cells(self, column_index: int, convert_cell: Callable[[str], str]) -> None:
        column = self.table.get_raw_column(column_index)
        converted = {cell: convert_cell(cell) for cell in set(column)}
        if any(cell != converted_cell for cell, converted_cell in converted.items()):
            columns = list(self.table.cells)
            columns[column_index] = list(map(converted.__getitem__, column))
            self.table = replace(self.table, cells=columns)

    def _drop_rows(self, cause: str, rows: BoolArray | np.bool) -> None:
        if rows.any():
            self.dropped_counts[cause] += int(rows.sum())
            self.table = self.table.select_rows(np.flatnonzero(~rows).tolist())

    def _make_table(self, rows: Sequence[int], columns: Mapping[str, list[str]]) -> Table:
        """Return a table of `columns`, plus the optional roles of the input `rows`."""
        source = self.table if rows == range(len(self.table)) else self.table.select_rows(rows)
        optional_columns = {
            role: source.get_raw_column(self.column_indices[role])
            for role in OPTIONAL_ROLES
            if role in self.column_indices
        }
        return Table.from_columns(source, {**columns, **optional_columns})


def is_jspsych(header: Sequence[str]) -> bool:
    """Return whether `header` has jsPsych's `trial_type`, and another of its own columns."""
    names = set(map(normalize_heading, header))
    return "trialtype" in names and not names.isdisjoint({"choices", "trialindex", "timeelapsed"})


def _match_cells(column: Sequence[str], predicate: Callable[[str], bool]) -> BoolArray:
    """Return `predicate` of each cell, evaluated once for each distinct value."""
    matches = set(filter(predicate, set(column)))
    return np.fromiter(map(matches.__contains__, column), bool, len(column)) if matches else np.zeros(len(column), bool)


def _find_non_trial_screens(anchors: list[str], options: OptionLists) -> BoolArray:
    """Return a mask of the non-trial screens, such as consent: they contain prose, and buttons that no trial uses."""
    rows = list(zip(anchors, map(frozenset, options), strict=True))
    screens = set(rows)
    use_counts = Counter(item for button_set in {buttons for _, buttons in screens} for item in button_set) + Counter(
        set(anchors)
    )
    non_trial_screens = {
        (text, buttons)
        for text, buttons in screens
        if all(use_counts[item] == 1 for item in buttons) and any(map(_PROSE.search, (text, *buttons)))
    }
    return np.array(
        [row in non_trial_screens and 2 * len(non_trial_screens) < len(screens) for row in rows], dtype=bool
    )


def _count_extra_header_rows(table: Table) -> int:
    """Count Qualtrics's extra header rows: the question text and, unless it was deleted, the import ids."""
    if any(cell.startswith('{"ImportId"') for column in table.cells for cell in column[1:2]):
        return 2
    return int(any(column[:1] == ["Response ID"] for column in table.cells))


def _format_numbers(table: Table, values: list[float]) -> list[str]:
    """Format `values` as cells with the table's decimal mark."""
    return [repr(value).removesuffix(".0").replace(".", table.decimal_mark) for value in values]
