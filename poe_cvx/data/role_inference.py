"""The reading of a comparison table that its cells suggest, when its headings do not name every role."""

import re
from collections.abc import Mapping, Sequence

from poe_cvx.data import answer_codes, headings
from poe_cvx.data.column_values import ColumnSample
from poe_cvx.data.headings import OPTION_ROLES, ColumnMapping
from poe_cvx.files.tables import Table

MAX_INFERRED_COLUMNS = 100  # the search is quadratic in the column count
MIN_PICK_COUNT = 20  # one of three options is then never picked with probability 0.1%
_NUMBERED_HEADING = re.compile(r"(\D+)(\d+)(\D*)")


def infer_mapping(table: Table) -> tuple[ColumnMapping | None, bool]:
    """Return the reading that the cells suggest (a rated pair or a pick), and whether it is the only one that fits."""
    header, sample = table.header, ColumnSample(table)
    columns_by_role = headings.find_role_columns(header)
    candidates = [index for index in range(len(header)) if len(sample.get_values(index)) > 1][:MAX_INFERRED_COLUMNS]
    rating_roles = columns_by_role.keys() & {"similarity", "dissimilarity"}
    candidates = [index for index in candidates if not any(index in columns_by_role[role] for role in rating_roles)]
    answer_role = "odd" if "odd" in columns_by_role else "answer"
    answer_columns = [index for index in columns_by_role.get(answer_role, []) if index in candidates][:1]
    options = _find_item_columns(sample, [index for index in candidates if index not in answer_columns])
    if len(options) < 2 or any(header[index] in sample.get_values(index) for index in options):  # no header row
        return None, False
    if len(options) == 2 and len(rating_roles) == 1:
        (rating_role,) = rating_roles
        rated_pair = {"a": options[0], "b": options[1], rating_role: columns_by_role[rating_role][0]}
        return headings.make_mapping(header, rated_pair), True
    is_certain = bool(answer_columns)
    other_columns = [index for index in candidates if index not in options]
    answer_columns += [index for index in other_columns if sample.find_picks(index, options)]
    answer_columns += sorted(
        (index for index in other_columns if answer_codes.are_codes(sample.get_values(index))),
        key=lambda index: not headings.is_possible_answer_heading(header[index]),
    )
    if not answer_columns:
        return None, False

    anchors = list(filter(sample.may_be_ids, columns_by_role.get("anchor", [])))[:1]
    options = [index for index in options if index not in anchors]
    if picks := sample.find_picks(answer_columns[0], options):
        selectable = [column_index for option_index, column_index in enumerate(options) if option_index in picks]
        is_certain &= len(picks) - picks.count(-1) >= MIN_PICK_COUNT
    else:  # a code such as 2 needs the order of the options, which only their headings give
        selectable = _order_options(header, options, columns_by_role)
    anchors += [index for index in options if index not in selectable]
    if not (anchors or picks) and len(sample.get_values(answer_columns[0])) < len(options):
        anchors, selectable = options[:1], []  # too few codes for every item to be an option
    if len(anchors) > 1 or len(selectable) < 2:
        is_certain, selectable = False, [index for index in options if index not in anchors[:1]]
    anchor = anchors[0] if anchors else None
    return headings.make_mapping(header, assign_options(anchor, selectable, answer_columns[0], answer_role)), is_certain


def _find_item_columns(sample: ColumnSample, candidates: Sequence[int]) -> list[int]:
    """Return the largest set of columns that draw distinct items from one vocabulary, in column order."""
    groups: list[list[int]] = []
    for first_column in candidates:
        if not any(first_column in group for group in groups):
            group = [first_column]
            for column_index in candidates:
                if column_index not in group and sample.contains_other_items(column_index, group, is_expected=True):
                    group.append(column_index)
            groups.append(sorted(group))
    # A permutation, such as the screen position of each option, has no more values than columns.
    groups = [group for group in groups if len(set().union(*map(sample.get_values, group))) > len(group)]
    return max(groups, key=len, default=[])


def _order_options(
    header: Sequence[str], item_columns: Sequence[int], columns_by_role: Mapping[str, list[int]]
) -> list[int]:
    """Return those of `item_columns` whose headings give an order, such as left and right, or face1 and face2."""
    ordered = [index for role in OPTION_ROLES for index in columns_by_role.get(role, []) if index in item_columns]
    series: dict[tuple[str, str], dict[int, int]] = {}
    for column_index in item_columns:
        if match := _NUMBERED_HEADING.fullmatch(header[column_index].lower()):
            series.setdefault((match[1], match[3]), {})[int(match[2])] = column_index
    numbered = [[columns[number] for number in sorted(columns)] for columns in series.values()]
    return max([list(dict.fromkeys(ordered)), *numbered], key=len)


def assign_options(
    anchor: int | None, options: Sequence[int], answer: int, answer_role: str = "answer"
) -> dict[str, int]:
    """Return the column of each role in a pick among `options`."""
    anchor_role = {} if anchor is None else {"anchor": anchor}
    return {**anchor_role, **dict(zip(OPTION_ROLES, options, strict=False)), answer_role: answer}
