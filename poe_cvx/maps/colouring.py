"""Assignment of a metadata column's values to a small number of colour groups."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

PALETTE = ("#2f6db5", "#ee8a1d", "#2c9a5b", "#d6404e", "#8a5fc4", "#19b0bd", "#e377c2", "#8c5a3c", "#a9ad1c", "#24315e")
SEQUENTIAL_PALETTE = ("#440154", "#3b528b", "#21918c", "#5ec962", "#e3c800")  # for numeric bins, in ascending order
OTHER_COLOUR = "#b3b9c4"
_ID_COLUMN_PATTERN = re.compile(r"(?i:(^|[\W_])(mb|uu|gu)?id)$|[a-z]I[dD]$")


@dataclass(frozen=True)
class Colouring:
    name: str
    labels: list[str]  # one per group
    colours: list[str]
    groups: list[int]  # the group index of each item

    @classmethod
    def from_values(cls, name: str, values: Sequence[str]) -> "Colouring":
        """Group by the most frequent values, or by bins for many numeric values. Other and empty values are grey."""
        counts = Counter(filter(None, values))
        bin_labels = _bin_numeric_values(counts) if len(counts) > len(PALETTE) else None
        if bin_labels:
            labels_by_value, palette = bin_labels, list(SEQUENTIAL_PALETTE)
        else:
            frequent_values = sorted(counts, key=lambda value: (-counts[value], value))[: len(PALETTE)]
            labels_by_value, palette = {value: value for value in sorted(frequent_values)}, list(PALETTE)
        group_indices = {label: index for index, label in enumerate(dict.fromkeys(labels_by_value.values()))}
        groups = [
            group_indices[labels_by_value[value]] if value in labels_by_value else len(group_indices)
            for value in values
        ]
        labels, colours = list(group_indices), palette[: len(group_indices)]
        if len(group_indices) in groups:
            labels.append("(other)" if len(labels_by_value) < len(counts) else "(none)")
            colours.append(OTHER_COLOUR)
        return cls(name, labels, colours, groups)

    def to_dict(self) -> dict[str, object]:
        return {"name": self.name, "labels": self.labels, "colours": self.colours, "groups": self.groups}

    @classmethod
    def make_uniform(cls, item_count: int) -> "Colouring":
        return cls("none", [""], [PALETTE[0]], [0] * item_count)


def is_useful_for_colouring(name: str, values: Sequence[str]) -> bool:
    """Return False for an id column, and for non-numeric text that is unique for nearly every item."""
    counts = Counter(filter(None, values))
    is_mostly_unique = len(counts) > max(len(PALETTE), 0.9 * counts.total())
    return not _ID_COLUMN_PATTERN.search(name) and (not is_mostly_unique or _bin_numeric_values(counts) is not None)


def is_covered_by_palette(values: Sequence[str]) -> bool:
    """Return whether at least 75% of the non-empty `values` get a palette colour."""
    counts = Counter(filter(None, values))
    return sum(count for _, count in counts.most_common(len(PALETTE))) >= 0.75 * counts.total()


def _bin_numeric_values(counts: Counter[str]) -> dict[str, str] | None:
    """Map each value to the label of its quantile bin, in ascending order. Return None if any is not numeric."""
    with suppress(ValueError):
        sorted_values = sorted(counts, key=lambda text: np.asarray_chkfinite(float(text)).item())
        value_counts = np.array([counts[text] for text in sorted_values])
        bin_indices = (np.cumsum(value_counts) - value_counts) * len(SEQUENTIAL_PALETTE) // value_counts.sum()
        bin_labels: dict[str, str] = {}
        for bin_values in np.split(np.array(sorted_values), np.flatnonzero(np.diff(bin_indices)) + 1):
            bounds = dict.fromkeys(f"{float(text):.4g}" if "." in text else text for text in bin_values[[0, -1]])
            bin_labels |= dict.fromkeys(bin_values.tolist(), " to ".join(bounds))
        return bin_labels
    return None
