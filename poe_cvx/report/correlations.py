"""Correlations between item variables and axes, with one significance test for every kind of variable."""

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from poe_cvx.common.arrays import BoolArray, FloatArray

FAMILYWISE_ALPHA = 0.05  # over every axis and every variable of a report
FAMILY_COUNT = 3  # tags, words and numeric columns


def compute_correlations(values: FloatArray | sp.csr_array, points: FloatArray) -> FloatArray:
    """Return Pearson's r between the columns, of shape (n_variables, n_axes). It is 0 for a constant column."""
    if isinstance(values, np.ndarray):
        values = values - values[0]  # avoids cancellation, and is exact for a constant column
    centred = points - points[0]
    centred -= centred.mean(axis=0)
    squared_norms = (values * values).sum(axis=0) - values.sum(axis=0) ** 2 / len(points)
    norm_products = np.outer(np.sqrt(squared_norms.clip(0)), np.linalg.norm(centred, axis=0))
    return (values.T @ centred / np.where(norm_products > 0, norm_products, np.inf)).clip(-1, 1)


def rank_columns(values: FloatArray) -> FloatArray:
    from scipy.stats import rankdata  # slow to import

    return rankdata(values, axis=0)


def is_significant(rank_correlations: FloatArray, item_count: int, test_count: int) -> BoolArray:
    """Test Spearman correlations, with Bonferroni's correction for the `test_count` tests of their family.

    Ranks keep the test valid where a few outlying items dominate an axis.
    """
    z_scores = np.abs(rank_correlations) * np.sqrt(item_count - 1)
    return z_scores > -ndtri(FAMILYWISE_ALPHA / FAMILY_COUNT / test_count / 2)
