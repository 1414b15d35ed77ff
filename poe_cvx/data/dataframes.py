"""In-memory input: arrays, matched by position, and pandas or polars DataFrames, matched by label."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from poe_cvx.common import limits
from poe_cvx.common.arrays import IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.text import normalize_text, quote_for_message
from poe_cvx.data.column_roles import Reading
from poe_cvx.data.column_values import SAMPLE_ROW_COUNT
from poe_cvx.data.headings import detect_formats
from poe_cvx.files.headers import is_index_heading
from poe_cvx.files.tables import Table
from poe_cvx.program.comparisons import Comparisons


class ComparisonInput(NamedTuple):
    """The estimator's comparison input, before its ids are resolved, with optional labels, weights and margins."""

    items: NDArray[Any]  # shape (n_comparisons, 3 or 4): item indices or ids
    y: ArrayLike | None = None
    weights: ArrayLike | None = None
    margins: ArrayLike | None = None

    @classmethod
    def from_input(cls, X: Any, y: Any = None, weights: Any = None, margins: Any = None) -> "ComparisonInput":
        """Parse an array, a DataFrame or cblearn's sparse tensor."""
        is_sparse = hasattr(X, "tocoo") or hasattr(X, "coords")
        parsed = (
            _parse_sparse_tensor(X) if is_sparse else _parse_dataframe(X) if _get_headings(X) else cls(np.asarray(X))
        )
        items = np.array(parsed.items.tolist()) if parsed.items.dtype == object else parsed.items
        if items.ndim != 2 or items.shape[1] not in (3, 4) or not len(items) or items.dtype.kind not in "iufU":
            shape = f"it has shape {items.shape} and dtype {items.dtype}"
            raise InputError(f"X must be rows of 3 or 4 item indices or ids, with none missing; {shape}")
        limits.check_limit(len(items), limits.MAX_COMPARISONS, "comparisons", "use fewer")
        if items.dtype.kind == "U" and parsed.items.dtype == object and any(cell != cell for cell in parsed.items.flat):
            raise InputError("X has a missing id; drop its row")
        optional_arrays = []
        for name, from_frame, from_argument in zip(
            ("y", "sample_weight", "margins"), parsed[1:], (y, weights, margins), strict=True
        ):
            if from_frame is not None and from_argument is not None:
                raise InputError(f"X already contains {name}; pass it only once")
            optional_arrays.append(from_argument if from_frame is None else from_frame)
        return cls(items, *optional_arrays)

    def to_comparisons(self, ids: Sequence[str] | int) -> Comparisons:
        """Resolve the rows against the item `ids`, or an item count. A row with a negative `y` is reversed."""
        item_indices, weights_and_margins = self._resolve_indices(ids), []
        for name, argument in (("sample_weight", self.weights), ("margins", self.margins)):
            values = np.asarray(1.0 if argument is None else argument, dtype=float)
            is_valid = values.shape in ((), (len(item_indices),)) and (np.isfinite(values) & (values >= 0)).all()
            if not is_valid or not values.any():
                raise InputError(
                    f"{name} needs a finite number, 0 or more, for each of the {len(item_indices)} comparisons"
                )
            weights_and_margins.append(values)
        comparisons = Comparisons.from_rows(item_indices, *weights_and_margins)
        if self.y is None:
            return comparisons
        labels = np.asarray(self.y)
        if labels.shape != (len(item_indices),) or not any(
            np.isin(labels, (negative_label, 1)).all() for negative_label in (0, -1)
        ):
            raise InputError("y needs True or False (or else 1 or -1) for each comparison")
        pairs = np.where(labels[:, None] > 0, comparisons.pairs, comparisons.pairs[:, [2, 3, 0, 1]])
        return Comparisons(pairs, comparisons.weights, comparisons.margins)

    def get_item_ids(self) -> list[str] | None:
        """Return the sorted distinct ids, or None if the rows hold indices."""
        return sorted(set(_normalize_labels(np.unique(self.items)))) if self.items.dtype.kind == "U" else None

    def _resolve_indices(self, ids: Sequence[str] | int) -> IntArray:
        rows = self.items
        if isinstance(ids, int) and rows.dtype.kind != "U":
            item_indices = np.where((rows >= 0) & (rows < ids) & (rows == np.floor(rows)), rows, np.nan)
            remedy = f"items are numbered 0 to {ids - 1} (without features or kernels, n_items sets the item count)"
        else:
            index_by_id = {
                item: index for index, item in enumerate(map(str, range(ids)) if isinstance(ids, int) else ids)
            }
            unique_labels, inverse = np.unique(rows, return_inverse=True)
            item_indices = np.array([index_by_id.get(item, np.nan) for item in _normalize_labels(unique_labels)])[
                inverse
            ].reshape(rows.shape)
            remedy = "no item has that id; ids are the index, or the column id, of a DataFrame of features"
        if np.isnan(item_indices).any():
            row, column = np.argwhere(np.isnan(item_indices))[0]
            raise InputError(f"X[{row}, {column}] is {rows[row, column]}, but {remedy}")
        return item_indices.astype(np.int64)


def _parse_dataframe(frame: Any) -> ComparisonInput:
    header = _get_headings(frame)
    # The rows of feature arrays follow salmon's positions, not its file names.
    mapping = next(
        (mapping for mapping in detect_formats(header) if "headfilename" not in mapping.file_format.headings), None
    )
    if mapping is None or mapping.file_format.name not in ("triplets", "salmon", "quadruplets"):
        raise InputError(
            f"X has the columns {', '.join(header[:12])}; it needs anchor, closer and farther, or a, b, c and d. "
            "Pass answers as y, or use X.to_numpy() to match columns by position"
        )
    cells = [_normalize_labels(frame[:SAMPLE_ROW_COUNT][column]) for column in frame.columns]
    sample = Table(Path("X"), tuple(header), tuple(header), ".", cells, range(len(cells[0])))
    if conflict := Reading(sample, mapping).find_conflict():
        cause = (
            f"X has a column {quote_for_message(header[conflict.column_index])}, which could be {conflict.description}"
        )
        raise InputError(f"{cause}; pass it as y or sample_weight, or drop it")
    columns = {
        role: np.asarray(frame[frame.columns[column_index]]) for role, column_index in mapping.column_indices.items()
    }
    items = np.column_stack([columns[role] for role in mapping.file_format.roles])
    return ComparisonInput(items, None, columns.get("weight"), columns.get("margin"))


def _parse_sparse_tensor(tensor: Any) -> ComparisonInput:
    """Entry (i, j, k), or (i, j * n + k), is the net number of votes that j is closer to i than k is."""
    entries, n = tensor.tocoo() if hasattr(tensor, "tocoo") else tensor, tensor.shape[0]
    if tensor.shape not in ((n, n, n), (n, n * n)):
        raise InputError(f"a sparse X needs the shape (n, n, n) or (n, n * n); it has {tensor.shape}")
    items = np.column_stack(np.unravel_index(np.ravel_multi_index(tuple(entries.coords), tensor.shape), (n, n, n)))
    votes = entries.data[entries.data != 0].astype(float)
    weights = None if (abs(votes) == 1).all() else abs(votes)
    return ComparisonInput(items[entries.data != 0], np.sign(votes).astype(int), weights)


class LabeledMatrix(NamedTuple):
    """A matrix with one row per item. `ids` and `headings` are None for an unlabelled array."""

    values: Any
    ids: list[str] | None = None
    headings: list[str] | None = None

    @classmethod
    def from_input(cls, matrix: Any) -> "LabeledMatrix":
        """Wrap an array or a DataFrame. The ids of a DataFrame are its column `id`, or else its index."""
        if not hasattr(matrix, "columns"):
            return cls(matrix)
        headings = _normalize_labels(matrix.columns)
        id_column = next(
            (column_index for column_index, heading in enumerate(headings) if heading.lower() == "id"), None
        )
        labels = getattr(matrix, "index", None) if id_column is None else matrix[matrix.columns[id_column]]
        value_columns = [
            column_index
            for column_index, heading in enumerate(headings)
            if column_index != id_column and not is_index_heading(heading)
        ]
        values = matrix.to_numpy()[:, value_columns]
        return cls(
            values,
            None if labels is None else _normalize_labels(labels),
            [headings[column_index] for column_index in value_columns],
        )

    def align_labels(self, name: str, ids: Sequence[str] | None, headings: Sequence[str] | None) -> Any:
        """Return the values with rows ordered by `ids` and columns by `headings`, where both sides have labels."""
        values = self.values
        for axis, (axis_name, actual_labels, expected_labels) in enumerate(
            [("row", self.ids, ids), ("column", self.headings, headings)]
        ):
            if actual_labels is None or expected_labels is None:
                continue
            index_by_label = {label: index for index, label in enumerate(actual_labels)}
            if len(index_by_label) < len(actual_labels):
                raise InputError(f"{name} has duplicate {axis_name} labels; make them unique")
            if missing_labels := [label for label in expected_labels if label not in index_by_label]:
                raise InputError(f"{name} has no {axis_name} labelled {quote_for_message(missing_labels[0])}; add it")
            if len(actual_labels) > len(expected_labels):
                unexpected_label = min(set(actual_labels) - set(expected_labels))
                raise InputError(f"{name} has an unknown {axis_name} {quote_for_message(unexpected_label)}; drop it")
            values = np.take(values, [index_by_label[label] for label in expected_labels], axis)
        return values


def get_first_ids(matrices: Mapping[str, LabeledMatrix]) -> list[str] | None:
    """Return the ids of the first matrix that has them, or None."""
    return next((matrix.ids for matrix in matrices.values() if matrix.ids is not None), None)


def _get_headings(X: Any) -> list[str]:
    """Return the column labels of a DataFrame, or [] if they are only its library's positional defaults."""
    headings = _normalize_labels(getattr(X, "columns", ()))
    return [] if all(heading in (str(index), f"column_{index}") for index, heading in enumerate(headings)) else headings


def _normalize_labels(labels: Any) -> list[str]:
    return [
        normalize_text(str(int(label) if isinstance(label, float) and label.is_integer() else label))
        for label in labels
    ]
