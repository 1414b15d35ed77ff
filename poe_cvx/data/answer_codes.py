"""Decoding of an answer column: each cell is an option's id, its position, its letter or a word such as "left"."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from poe_cvx.common.arrays import IntArray
from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.headings import OPTION_ROLES
from poe_cvx.files.tables import Table

Coding = tuple[str, ...]  # the lower-case code of each option, in option order


def _make_codings(*texts: str) -> list[Coding]:
    return [tuple(text.split()) for text in texts]


_POSITION_CODINGS = _make_codings("1 2", "a b", "left right", "l r", "first second", "top bottom")
_TRUTH_CODINGS = _make_codings("true false", "yes no")
_OPTION_CODINGS = {
    # 1 may mean the second option (a 0-based position) or the first (a label), so 0 and 1 alone are ambiguous.
    2: [*_POSITION_CODINGS, *_make_codings("0 1", "1 0"), *_TRUTH_CODINGS],
    3: _make_codings("1 2 3", "0 1 2", "a b c", "left middle right", "left center right", "left centre right",
                     "first second third"),
}  # fmt: skip
# The codings of two pairs, by the answer's role. 1 is "the first pair is more similar", as in MLDS and cblearn.
PAIR_CODINGS = {
    "answer": [*_make_codings("1 0", "1 -1", "ab cd"), *_POSITION_CODINGS, *_TRUTH_CODINGS],
    "different": [*_POSITION_CODINGS, ("0", "1")],
}
_BOOLEAN_CODES = frozenset({"0", "1", "-1", "true", "false", "yes", "no"})
_CODES = frozenset(code for coding in (*PAIR_CODINGS["answer"], *_OPTION_CODINGS[3]) for code in coding)
_CODE_DECORATION = re.compile(r"^(option|choice|arrow)[ _]?|[.,]0$|^\['|'\]$")  # Option A, ArrowLeft, 1.0, ['left']
_POSITION_IN_HEADING = re.compile(r"left|right|first|second|(?<![a-z])[ab](?![a-z])")


def are_booleans(values: Collection[str]) -> bool:
    return _BOOLEAN_CODES.issuperset(map(_normalize_code, values))


def are_codes(values: Collection[str]) -> bool:
    """Return whether `values` are common answer codes, or single letters such as response keys."""
    codes = set(map(_normalize_code, values))
    return codes <= _CODES or all(len(code) == 1 and code.isalpha() for code in codes)


def make_numeric_coding(option_count: int, start: int) -> Coding:
    return tuple(str(start + index) for index in range(option_count))


def list_option_codings(option_count: int) -> list[Coding]:
    """Return the common codings of a pick among `option_count` options."""
    return _OPTION_CODINGS.get(option_count) or [
        *(make_numeric_coding(option_count, start) for start in (0, 1)),
        OPTION_ROLES[:option_count],
    ]


def exclude_boolean_codings(codings: Sequence[Coding], heading: str) -> list[Coding]:
    """Under a heading such as chose_right, a boolean is not an option's position, so remove those codings."""
    has_position = _POSITION_IN_HEADING.search(heading.lower())
    return [coding for coding in codings if not (has_position and _BOOLEAN_CODES.issuperset(coding))]


def decode_codes(cells: Sequence[str], coding: Coding, option_counts: IntArray | int) -> IntArray:
    """Return the index of each cell in `coding`, or -1 if it is absent or its row has too few options."""
    index_by_code = {code: index for index, code in enumerate(coding)}
    index_by_cell = {
        cell: index_by_code.get(cell.lower(), index_by_code.get(_normalize_code(cell), -1)) for cell in set(cells)
    }
    indices = np.fromiter(map(index_by_cell.__getitem__, cells), np.int64, len(cells))
    return np.where(indices < option_counts, indices, -1)


def decode_ids(cells: Sequence[str], options: Sequence[Sequence[str]]) -> IntArray:
    """Return the index of each cell among its row's options, or -1."""
    indices = (row.index(cell) if cell in row else -1 for cell, row in zip(cells, options, strict=True))
    return np.fromiter(indices, np.int64, len(cells))


def select_decoding(table: Table, column_index: int, decodings: Sequence[IntArray], option_count: int) -> IntArray:
    """Return the decoding that matches every row. Raise InputError if there is none, or if several disagree."""
    heading, cells = quote_for_message(table.header[column_index]), table.get_text_column(column_index, optional=True)

    def suggest_codes(coding: Coding) -> Parameter:
        return Parameter("answers", list(coding), function="import_comparisons")

    remedy = ("give the code of each option, as in ", suggest_codes(make_numeric_coding(option_count, 1)))
    best = max(decodings, key=lambda decoding: int((decoding >= 0).sum()))
    if (best < 0).any():
        row = int(best.argmin())
        cause = f"is {quote_for_message(cells[row])}, which matches no option under the coding of the other rows"
        raise InputError(*table.make_row_error(row, f"column {heading} {cause}").args, "; correct it, or ", *remedy)
    if not any((decoding >= 0).all() and (decoding != best).any() for decoding in decodings):
        return best
    if option_count == 2 and set(map(_normalize_code, set(cells))) == {"0", "1"}:
        raise InputError(
            f"{table.path}: column {heading} holds 0 and 1, which is ambiguous; if 1 is the first option, give ",
            suggest_codes(("1", "0")),
            "; if it is the second, ",
            suggest_codes(("0", "1")),
        )
    raise InputError(f"{table.path}: column {heading} is ambiguous: it may be 0-based, 1-based or ids; ", *remedy)


def _normalize_code(cell: str) -> str:
    return _CODE_DECORATION.sub("", cell.lower())
