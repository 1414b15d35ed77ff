"""The correlation of numeric item columns with the principal axes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError, check_integer
from poe_cvx.common.text import normalize_text, quote_for_message
from poe_cvx.data.cells import is_unanswered
from poe_cvx.data.dataset import Dataset
from poe_cvx.data.items import Items
from poe_cvx.files.numbers import detect_decimal_mark, parse_numbers
from poe_cvx.model import Model
from poe_cvx.report.correlations import compute_correlations, is_significant, rank_columns

MIN_ITEMS_PER_COLUMN = 3


@dataclass(frozen=True)
class ColumnCorrelation:
    """One numeric column against the axes. The field names are JSON keys.

    Attributes
    ----------
    source : str
        "items", or "features/NAME".
    column : str
        The heading; in an array, the column's number from 1.
    n_items : int
        The embedded items that have a value.
    correlations : list of float
        Pearson's r with each axis.
    significant : list of bool, or None
        Whether each axis is related to the column beyond chance. None if the model was learned from the column, which
        makes such a test circular.
    """

    source: str
    column: str
    n_items: int
    correlations: list[float]
    significant: list[bool] | None


class _ColumnBlock(NamedTuple):
    source: str
    headings: list[str]
    values: FloatArray  # (n_items, n_columns); a row is all nan if the item has no values


def correlate_axes(model: Model, data: Dataset, dims: int = 2, columns: Iterable[str] = ()) -> list[ColumnCorrelation]:
    """Correlate each column of features/*.csv, and the named columns of items.csv, with the principal axes.

    Parameters
    ----------
    model : Model
    data : Dataset
        Its items are matched to the model's by id.
    dims : int
        The number of leading axes.
    columns : iterable of str
        Headings of numeric columns of items.csv. An empty cell leaves its item out.

    Returns
    -------
    list of ColumnCorrelation
        The named columns, and then the features in descending order of their strongest correlation. A column that
        fewer than three embedded items have is omitted.

    Raises
    ------
    InputError
        If a named column is absent or not numeric, or a file of features is invalid.
    """
    check_integer("dims", dims, 1)
    blocks = [
        _ColumnBlock("items", [name], values[:, None]) for name, values in parse_columns(data.items, columns).items()
    ]
    blocks += _read_feature_blocks(data)
    embedding = model.embedding
    indices = np.array([data.sources.index_by_id.get(item, -1) for item in embedding.items.ids])
    is_used = ~embedding.featureless & (indices >= 0)
    points = model.principal_axes.project(embedding.coordinates[is_used], dims)
    test_count = points.shape[1] * sum(len(block.headings) for block in blocks)
    model_sources, results = {kernel.builder.source for kernel in model.kernels}, []
    for source, headings, values in blocks:
        values = values[indices[is_used]]
        has_value = ~np.isnan(values[:, 0])
        if (item_count := int(has_value.sum())) < MIN_ITEMS_PER_COLUMN or not test_count:
            continue
        arrays = values[has_value], points[has_value]
        flags = is_significant(compute_correlations(*map(rank_columns, arrays)), item_count, test_count).tolist()
        results += [
            ColumnCorrelation(source, heading, item_count, row, None if source in model_sources else row_flags)
            for heading, row, row_flags in zip(headings, compute_correlations(*arrays).tolist(), flags, strict=True)
        ]
    return sorted(
        results, key=lambda result: -np.inf if result.source == "items" else -max(map(abs, result.correlations))
    )


def parse_columns(items: Items, names: Iterable[str]) -> dict[str, FloatArray]:
    """Return the numbers in each named column of items.csv, with nan for an empty cell."""
    columns = {}
    for name in (normalize_text(name).lower() for name in names):
        if name not in items.metadata:
            remedy = f"choose among {', '.join(items.metadata)}" if items.metadata else "add it"
            raise InputError(f"items.csv has no column {quote_for_message(name)} to correlate; {remedy}")
        cells = ["" if is_unanswered(cell) else cell for cell in items.metadata[name]]
        mark = detect_decimal_mark(cells, ".")  # or the index of an ambiguous cell
        if isinstance(mark, str):
            columns[name] = parse_numbers([cell or "nan" for cell in cells], mark)
            invalid_indices = [index for index in np.flatnonzero(~np.isfinite(columns[name])).tolist() if cells[index]]
        else:
            invalid_indices = [mark]
        for index in invalid_indices:
            cell = f"{quote_for_message(cells[index])} for {quote_for_message(items.ids[index])}"
            raise InputError(f"column {quote_for_message(name)} of items.csv has {cell}; expected a number such as 1.5")
    return columns


def _read_feature_blocks(data: Dataset) -> Iterator[_ColumnBlock]:
    for source in (f"features/{name}" for name in data.sources.list_names("features")):
        headings, rows, _ = data.sources.read_source(source)
        headings = headings or [str(number) for number in range(1, len(rows[0]) + 1)]
        empty_row = np.full(len(headings), np.nan)
        yield _ColumnBlock(source, headings, np.array([empty_row if row is None else row for row in rows]))
