"""Parsing of numbers with a decimal point or comma, with or without thousands separators."""

import math
import re
from contextlib import suppress

import numpy as np

from poe_cvx.common.arrays import FloatArray

MISSING_MARKERS = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null", "none", "undefined"})  # in lower case
_OTHER_MARK = {".": ",", ",": "."}
_GROUPED_NUMBER = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{other}\s'\u2019]\d{{3}})+(?:[{mark}]\d*)?")
    for mark, other in _OTHER_MARK.items()
}
_NOT_DIGITS = {mark: re.compile(rf"[^-\d{mark}]") for mark in _OTHER_MARK}


def parse_number(cell: str, decimal_mark: str) -> float:
    """Return the value of `cell` under the given `decimal_mark`, or nan if it is not a number."""
    cell = cell.strip().replace("\u2212", "-")
    if _GROUPED_NUMBER[decimal_mark].fullmatch(cell):
        cell = _NOT_DIGITS[decimal_mark].sub("", cell)
    elif _OTHER_MARK[decimal_mark] in cell or "_" in cell:
        return math.nan
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number under either decimal mark."""
    return any(not math.isnan(parse_number(cell, decimal_mark)) for decimal_mark in _OTHER_MARK)


def parse_numbers(cells: list[str], decimal_mark: str) -> FloatArray:
    """Apply `parse_number` to every cell, with a vectorised fast path when no cell has a thousands separator."""
    joined = "".join(cells)
    if _OTHER_MARK[decimal_mark] not in joined and "_" not in joined:
        with suppress(ValueError):
            return np.array(cells if decimal_mark == "." else [cell.replace(",", ".") for cell in cells], dtype=float)
    return np.array([parse_number(cell, decimal_mark) for cell in cells])


def detect_decimal_mark(cells: list[str], default: str) -> str | int:
    """Return the decimal mark that the cells imply, or else `default`.

    If the only evidence is ambiguous cells such as 1,234 whose mark is not `default`, return the index of the first.
    """
    ambiguous_index = None
    for index, cell in enumerate(cells):
        if "." in cell or "," in cell:
            valid_marks = [mark for mark in _OTHER_MARK if not math.isnan(parse_number(cell, mark))]
            if len(valid_marks) == 1:
                return valid_marks[0]
            if valid_marks and ambiguous_index is None and _OTHER_MARK[default] in cell:
                ambiguous_index = index
    return default if ambiguous_index is None else ambiguous_index
