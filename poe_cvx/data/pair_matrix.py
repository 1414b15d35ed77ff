"""Square matrices of dissimilarities or similarities: their direction, and which cells are ratings."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.data.cells import is_unanswered
from poe_cvx.data.matrix_labels import MatrixGrid, parse_matrix_grid
from poe_cvx.files.raw_tables import RawTable
from poe_cvx.files.tables import Table

MAX_MATRIX_ITEMS = 2_000  # a larger matrix far exceeds the limit on comparisons, unless most cells are empty
# Thresholds of `compute_transitivity`, which is about standard normal on noise.
WEAK_Z_SCORE, STRONG_Z_SCORE, CONCLUSIVE_Z_SCORE = 1, 3, 4
MAX_DILUTION = 0.1  # the fraction by which true zeros may lower the z-score
MIN_ZERO_PAIR_COUNT = 3  # fewer zeros may be duplicate items
_NAME_PATTERNS = {
    "dissimilarity": re.compile(r"dis.?sim|distance|(?<![a-z])(dists?|distmat\w*|rdm)(?![a-z])"),
    "similarity": re.compile(r"(?<!dis)(?<!dis.)simil|(?<![a-z])(sims?|simmat\w*)(?![a-z])"),
}


def read_pair_matrix(raw_table: RawTable, name: str, is_required: bool) -> Table | None:
    """Convert a matrix to rows of (a, b, rating), with an empty rating for a skip. Return None for any other table.

    If the file's stem `name` indicates ratings and a matrix `is_required`, a malformed one raises InputError.
    """
    if len(raw_table) > MAX_MATRIX_ITEMS:
        return None
    named_columns = [column for column, pattern in _NAME_PATTERNS.items() if pattern.search(name)]
    is_strict = is_required and bool(named_columns)
    try:
        grid = parse_matrix_grid(raw_table)
        ids, values, source_rows = _parse_values(grid)
    except InputError:
        if is_strict:
            raise
        return None
    is_symmetric = len(ids) > 2 and np.array_equal(values, values.T, equal_nan=True)
    if not (is_strict or grid.has_matching_labels or (is_symmetric and (is_required or named_columns))):
        return None

    diagonal, is_used = np.diag(values), ~np.eye(len(ids), dtype=bool)
    for triangle in (np.tri(len(ids), k=-1, dtype=bool), ~np.tri(len(ids), dtype=bool)):
        if not np.nan_to_num(values[triangle]).any():  # an unused triangle, empty or padded with zeros
            is_used &= ~triangle
    values = np.where(is_used, values, np.nan)
    rating_column = _select_direction(
        raw_table.path, values, diagonal, named_columns[0] if len(named_columns) == 1 else ""
    )
    # A pair that is rated in neither order is kept once, so that it is counted as dropped.
    is_rated = ~np.isnan(values)
    rows, columns = np.nonzero(is_rated | np.tril(~(is_rated | is_rated.T), k=-1))
    cells = {
        "a": [ids[row] for row in rows],
        "b": [ids[column] for column in columns],
        rating_column: [f"{rating:.17e}" for rating in values[rows, columns]],
    }
    return Table.from_columns(grid.table, cells, [source_rows[row] for row in rows.tolist()])


def compute_transitivity(values: FloatArray) -> float:
    """Return a z-score that is positive for similarities and negative for dissimilarities. NaN is an unrated pair.

    Two items that are both similar to a third are similar to each other. So once each item's mean is removed, the
    product of the three residuals of a triple has a positive mean for similarities, and changes sign with them.
    """
    is_rated = ~np.isnan(values)
    if not is_rated.any():
        return 0.0
    _, inverse, counts = np.unique(values[is_rated], return_inverse=True, return_counts=True)
    residuals = np.zeros(values.shape)
    residuals[is_rated] = (np.cumsum(counts) - (counts + is_rated.sum()) / 2)[inverse]  # centred midranks
    pair_counts = is_rated.astype(int) + is_rated.T
    residuals, is_rated = (residuals + residuals.T) / np.maximum(pair_counts, 1), pair_counts > 0
    means = residuals.sum(axis=1) / np.maximum(is_rated.sum(axis=1), 1)
    residuals -= is_rated * (means[:, None] + means)
    squares = residuals**2
    variance = 6 * np.sum(squares @ squares * squares)
    return float(np.sum(residuals @ residuals * residuals) / np.sqrt(variance)) if variance else 0.0


def _parse_values(grid: MatrixGrid) -> tuple[list[str], FloatArray, list[int]]:
    """Return the ids, the square matrix in their order, and the file's row number for each item."""
    table = grid.table
    blanks = set(filter(is_unanswered, set().union(*table.cells)))
    cells = [["" if cell in blanks else cell for cell in column] for column in table.cells]
    cell_values = replace(table, header=tuple(grid.column_ids), cells=cells).parse_matrix(
        range(len(cells)), default=np.nan
    )
    ids = [*(item for item in grid.column_ids[:1] if item not in grid.row_ids), *grid.row_ids]
    index_by_id = {item: index for index, item in enumerate(ids)}
    values = np.full((len(ids), len(ids)), np.nan)
    values[len(ids) - len(table) :, [index_by_id[item] for item in grid.column_ids]] = cell_values
    return ids, values, [*table.row_numbers[:1]] * (len(ids) - len(table)) + list(table.row_numbers)


def _select_direction(path: Path, values: FloatArray, diagonal: FloatArray, named_column: str) -> str:
    """Return "similarity" or "dissimilarity". Raise InputError if the name and the values disagree, or neither says."""
    ratings = values[~np.isnan(values)]
    has_diagonal = len(ratings) > 0 and np.isfinite(diagonal).all()
    is_diagonal_high = has_diagonal and diagonal.any() and diagonal.min() >= np.median(ratings)
    is_diagonal_low = has_diagonal and not is_diagonal_high and diagonal.max() <= ratings.min()
    z_score = compute_transitivity(values)
    _check_zeros(path, values, z_score, named_column)
    if is_diagonal_high or z_score > CONCLUSIVE_Z_SCORE:
        if named_column == "dissimilarity":
            cause = "its largest values on the diagonal" if is_diagonal_high else "large values between alike items"
            raise InputError(f"{path} has {cause}, as similarities do; name it similarities.csv")
        return "similarity"
    if z_score < -CONCLUSIVE_Z_SCORE and named_column != "similarity":
        return "dissimilarity"
    # A zero diagonal may just mean "not rated", so it counts only if the other values do not contradict it.
    if named_column == "similarity" and is_diagonal_low and z_score < WEAK_Z_SCORE:
        cause = "the diagonal is the least value, so these look like distances"
        alternative = ", or empty the diagonal if they are similarities" * (z_score >= -CONCLUSIVE_Z_SCORE)
        raise InputError(f"{path}: {cause}; name it dissimilarities.csv{alternative}")
    if z_score < -CONCLUSIVE_Z_SCORE:
        raise InputError(f"{path} has small values between alike items, as distances do; name it dissimilarities.csv")
    if not named_column:
        raise InputError(f"{path} is a matrix; name it dissimilarities.csv or similarities.csv")
    return named_column


def _check_zeros(path: Path, values: FloatArray, z_score: float, named_column: str) -> None:
    """Raise InputError if 0 appears to mark unrated pairs. `z_score` is the transitivity with 0 as a rating."""
    is_zero: BoolArray = values == 0
    zero_count = int(np.tril(is_zero | is_zero.T).sum())
    other_counts = np.unique(values[values > 0], return_counts=True)[1]
    if zero_count < MIN_ZERO_PAIR_COUNT or (values < 0).any() or len(other_counts) < 2:
        return
    # True zeros are the most extreme ratings, so they strengthen the structure; placeholders dilute it.
    nonzero_z_score = abs(compute_transitivity(np.where(is_zero, np.nan, values)))
    is_diluting = nonzero_z_score > max(STRONG_Z_SCORE, abs(z_score) / (1 - MAX_DILUTION))
    # On a continuous scale, many equal values at 0 are suspect unless they clearly add structure.
    is_spike = named_column == "dissimilarity" and is_zero.sum() > 3 * other_counts.max()
    if is_diluting or (is_spike and z_score > -max(STRONG_Z_SCORE, nonzero_z_score)):
        cause = f"{zero_count:,} pairs are 0, which does not fit their other values and may mean unrated"
        raise InputError(f"{path}: {cause}; if so, empty those cells; if 0 is a rating, add 1 to every value")
