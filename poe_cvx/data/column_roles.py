"""Selection of the one reading of a comparison table that both its headings and its cells support.

A reading is accepted only if no unused column could be the anchor, an option, the answer or a weight.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.common.text import quote_for_message
from poe_cvx.data import answer_codes, headings
from poe_cvx.data.column_values import MIN_EVIDENCE_ROWS, ColumnSample, is_recoding
from poe_cvx.data.headings import ITEM_ROLES, OPTION_ROLES, RANK_ROLES, RANKED_ROLES, ColumnMapping
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.data.role_inference import assign_options, infer_mapping
from poe_cvx.files.tables import Table

_ANSWER_KEY_HEADING = re.compile("corr.+|.*(expected|unchosen|notchosen).*")
_POSITION_HEADING = re.compile(".*(left|right|first|second|top|bottom).*")


class Conflict(NamedTuple):
    """A column that makes a reading doubtful, the role that it could have, and the reading with that role."""

    column_index: int
    description: str
    alternative: Mapping[str, int]


def select_mapping(
    table: Table, mappings: Sequence[ColumnMapping], items: ItemIndex | None = None, ignored: Collection[int] = ()
) -> ColumnMapping | None:
    """Return the first of `mappings` that the cells support, or else the reading that the cells alone establish.

    Among readings of one format, that which names most of the known `items` comes first. The `ignored` columns raise
    no conflict. Return None if there is no reading; raise InputError if there are only doubtful ones.
    """
    readings = [Reading(table, mapping) for mapping in mappings]
    readings = [reading for reading in readings if reading.is_plausible()] or readings
    if items and items.ids and len(readings) > 1:
        role_sets = [reading.roles for reading in readings]
        readings.sort(key=lambda reading: (role_sets.index(reading.roles), -reading.compute_known_fraction(items)))
    for reading in readings:
        if reading.find_conflict(ignored) is None:
            _check_answer_direction(table, reading.mapping)
            return reading.mapping
    inferred, is_certain = infer_mapping(table)
    if inferred and not readings:
        _check_answer_direction(table, inferred)
    if (
        inferred
        and is_certain
        and (not readings or set(readings[0].mapping.column_indices.values()) < set(inferred.column_indices.values()))
    ):
        readings.insert(0, Reading(table, inferred))
    if readings:
        if conflict := readings[0].find_conflict(ignored):
            raise _make_conflict_error(table, readings[0].mapping, conflict)
        _check_answer_direction(table, readings[0].mapping)
        return readings[0].mapping
    if inferred:
        cause = "its headings do not say which column is the anchor, an option or the answer"
        raise InputError(
            f"{table.path}: {cause}; if the cells mean this, give ", _suggest(table, inferred.column_indices)
        )
    return None


class Reading:
    """A mapping of roles to the columns of a table, and the evidence against it."""

    def __init__(self, table: Table, mapping: ColumnMapping) -> None:
        self.header, self.mapping, self.roles = table.header, mapping, mapping.file_format.roles
        self.columns = {role: mapping.column_indices[role] for role in self.roles}
        self.option_roles = [role for role in self.roles if role in OPTION_ROLES or role == "options"]
        has_three_items = self.option_roles in (["a", "b", "c"], ["options"])
        # In the layout a,b,odd, the odd one is a third item rather than a pick among the row's items.
        answer_roles = ["answer", "different", "ranking", *(["odd"] if has_three_items else [])]
        self.answer_role = next((role for role in answer_roles if role in self.roles), None)
        self.item_columns = [
            column_index
            for role, column_index in self.columns.items()
            if role in ITEM_ROLES and role != self.answer_role and not (self.option_roles and role in RANKED_ROLES)
        ]
        # Only the absence of an anchor says that the pick is the odd one, unless its heading does.
        self.assumes_no_anchor = (
            has_three_items
            and "anchor" not in self.roles
            and self.answer_role in ("answer", "odd")
            and headings.find_role_column("odd", self.header) != self.columns[self.answer_role]
        )
        # The second item column marks the trials, since instruction screens often fill the first with their text.
        self.sample = ColumnSample(table, self.item_columns[1:2] or self.item_columns)
        self.columns_by_role = headings.find_role_columns(self.header)

    def is_plausible(self) -> bool:
        """Return whether the item columns have cells, and the anchor's are not lists or a prompt."""
        return len(self.sample) > 0 and ("anchor" not in self.roles or self.sample.may_be_ids(self.columns["anchor"]))

    def compute_known_fraction(self, items: ItemIndex) -> float:
        """Return the fraction of the distinct ids in the sample that match one of `items`."""
        ids = {item for row_items in self.sample.get_row_items(self.item_columns) for item in row_items}
        return len(items.match_labels(ids)) / max(1, len(ids))

    def find_conflict(self, ignored: Collection[int] = ()) -> Conflict | None:
        """Return the first reason to doubt this reading, or None."""
        return next((conflict for conflict in self._iter_conflicts() if conflict.column_index not in ignored), None)

    def _iter_conflicts(self) -> Iterator[Conflict]:
        used_columns = set(self.mapping.column_indices.values())
        if self.assumes_no_anchor:
            used_columns -= {self.mapping.column_indices.get("query")}
        for column_index, heading in enumerate(self.header):
            if column_index in used_columns or not self.sample.get_values(column_index):
                continue
            if any(
                headings.differ_only_in_suffix(heading, self.header[used_column])
                or self.sample.get_cells(column_index) == self.sample.get_cells(used_column)
                for used_column in used_columns
            ):
                continue
            if self._may_be_answer(column_index):
                yield Conflict(column_index, "the answer", self._add_answer(column_index))
            elif headings.is_weight_heading(heading, "weight" in self.mapping.column_indices):
                yield Conflict(column_index, "a weight", self.columns | {"weight": column_index})
            elif self._may_be_item(column_index):
                yield self._make_item_conflict(column_index)
        yield from self._iter_role_conflicts()

    def _iter_role_conflicts(self) -> Iterator[Conflict]:
        """Yield the used columns whose cells suggest another role."""
        if not len(self.sample):
            return
        if self.assumes_no_anchor and self.roles == ("a", "b", "c", "answer"):
            picks = self.sample.find_picks(self.columns["answer"], self.item_columns)
            if len(set(picks) - {-1} if picks else self.sample.get_values(self.columns["answer"])) < 3:
                anchor = self.item_columns[min({0, 1, 2} - set(picks or ()))]
                options = [column_index for column_index in self.item_columns if column_index != anchor]
                yield Conflict(anchor, "the anchor", assign_options(anchor, options, self.columns["answer"]))
        if self.option_roles == ["a", "b", "c"] and self.answer_role == "answer" and "anchor" in self.roles:
            anchor, options = self.columns["anchor"], self.item_columns[1:]
            if (
                headings.is_weak_anchor_heading(self.header[anchor])
                and self.sample.is_numeric(anchor)
                and not self.sample.contains_other_items(anchor, options, is_expected=True)
            ):
                odd_one_out = dict(zip(("a", "b", "c", "odd"), (*options, self.columns["answer"]), strict=True))
                yield Conflict(anchor, "a trial number", odd_one_out)
        if self.answer_role == "answer" and "anchor" in self.roles and self.sample.has_lists(self.columns["answer"]):
            ranking = {"ranking" if role == "answer" else role: index for role, index in self.columns.items()}
            yield Conflict(self.columns["answer"], "a ranking", ranking)
        if self.option_roles and "ranked_1" in self.roles:
            ranked_columns = [self.columns[role] for role in self.roles if role in RANKED_ROLES]
            if not self.sample.find_picks(ranked_columns[0], self.item_columns[1:]):
                ranks = {role: index for role, index in self.columns.items() if role not in RANKED_ROLES}
                ranks |= zip(RANK_ROLES, ranked_columns, strict=False)
                yield Conflict(ranked_columns[0], "the first option's rank", ranks)

    def _may_be_item(self, column_index: int) -> bool:
        heading, sample = self.header[column_index], self.sample
        if sample.find_picks(column_index, self.item_columns) or not sample.may_be_ids(column_index):
            return False
        missing_roles = ["anchor"] if self.assumes_no_anchor or not headings.is_weak_anchor_heading(heading) else []
        if "a" in self.roles:
            missing_roles += OPTION_ROLES[len(self.option_roles) :][:1]
        return (
            any(column_index in self.columns_by_role.get(role, ()) for role in set(missing_roles) - set(self.roles))
            or sample.contains_other_items(column_index, self.item_columns, self.assumes_no_anchor)
            or (
                self.assumes_no_anchor
                and sample.has_media_filenames(column_index)
                and len(sample.get_values(column_index)) > 1
            )
        )

    def _may_be_answer(self, column_index: int) -> bool:
        heading, sample = self.header[column_index], self.sample
        if headings.is_covariate_heading(heading):
            return False
        picks = sample.find_picks(column_index, self.item_columns)
        has_possible_heading = headings.is_possible_answer_heading(heading)
        if self.answer_role:
            answer_column = self.columns[self.answer_role]
            answers = sample.find_picks(answer_column, self.item_columns) or sample.get_cells(answer_column)
            if is_recoding(picks or sample.get_cells(column_index), answers):
                return False
            if _ANSWER_KEY_HEADING.fullmatch(headings.normalize_heading(heading)):
                return False
            return headings.is_answer_heading(heading) or bool(picks and has_possible_heading)
        if headings.is_answer_heading(heading):
            return True
        if picks and (len(sample) >= MIN_EVIDENCE_ROWS or not sample.is_numeric(column_index)):
            is_option = any(column_index in self.columns_by_role.get(role, ()) for role in OPTION_ROLES)
            return has_possible_heading or not (is_option or _POSITION_HEADING.fullmatch(heading.lower()))
        values = sample.get_values(column_index)
        if len(values) < 2 or not set(self.roles) <= {"anchor", "closer", "farther", "a", "b", "c", "d"}:
            return False
        if has_possible_heading:
            return answer_codes.are_codes(values)
        # MLDS and cblearn store two pairs and a response, under any heading.
        return "d" in self.roles and (
            answer_codes.are_booleans(values)
            or (len(values) == 2 and answer_codes.are_codes(values) and sample.is_interleaved(column_index))
        )

    def _add_answer(self, column_index: int) -> dict[str, int]:
        """Return the roles with `column_index` as the answer."""
        if "closer" in self.roles:
            return assign_options(self.item_columns[0], self.item_columns[1:], column_index)
        if self.roles == ("a", "b", "odd"):
            return dict(zip(("a", "b", "c", "odd"), (*self.item_columns, column_index), strict=True))
        if self.answer_role or "d" in self.roles:
            return self.columns | {self.answer_role or "answer": column_index}
        return self.columns | {self.roles[-1]: column_index}  # the rating, or the rank

    def _make_item_conflict(self, column_index: int) -> Conflict:
        answer_column = self.columns.get(self.answer_role or "")
        if "anchor" not in self.roles:
            roles = {role: index for role, index in self.columns.items() if index != answer_column}
            answer = {} if answer_column is None else {"answer": answer_column}
            return Conflict(column_index, "the anchor", {"anchor": column_index, **roles, **answer})
        if (
            "a" in self.roles
            and answer_column is not None
            and column_index not in self.columns_by_role.get("anchor", ())
        ):
            options = [*self.item_columns[1:], column_index]
            return Conflict(column_index, "an option", assign_options(self.item_columns[0], options, answer_column))
        return Conflict(column_index, "the anchor", self.columns | {"anchor": column_index})


def _check_answer_direction(table: Table, mapping: ColumnMapping) -> None:
    """Raise InputError if the answer's heading says the opposite of what its role means in `mapping`."""
    roles = mapping.file_format.roles
    if "answer" not in roles:
        return
    heading = table.header[mapping.column_indices["answer"]]
    if "anchor" in roles and headings.is_least_similar_heading(heading):
        cause = "seems to hold the least similar option, but an answer is the most similar; add that as a column answer"
    elif roles in (("a", "b", "c", "answer"), ("options", "answer")) and headings.is_most_similar_heading(heading):
        cause = "seems to hold a similar item or pair, but with no anchor the pick is the odd one; add a column odd"
    else:
        return
    raise InputError(f"{table.path}: column {quote_for_message(heading)} {cause}, and remove this one")


def _suggest(table: Table, column_indices: Mapping[str, int]) -> Parameter:
    columns = {role: table.header[column_index] for role, column_index in column_indices.items()}
    return Parameter("columns", columns, function="import_comparisons")


def _make_conflict_error(table: Table, mapping: ColumnMapping, conflict: Conflict) -> InputError:
    cause = f"column {quote_for_message(table.header[conflict.column_index])} could be {conflict.description}"
    current = {role: mapping.column_indices[role] for role in mapping.file_format.roles}
    if headings.make_mapping(table.header, conflict.alternative) is None:
        return InputError(f"{table.path}: {cause}; remove it, or to ignore it give ", _suggest(table, current))
    return InputError(
        f"{table.path}: {cause}; if so, give ",
        _suggest(table, conflict.alternative),
        "; if not, ",
        _suggest(table, current),
    )
