"""Means over test answers, with cluster-robust standard errors."""

from collections.abc import Sequence

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.evaluation.folds import Fold
from poe_cvx.program.comparisons import index_pairs


def estimate_ratio(sums: FloatArray, sizes: FloatArray) -> tuple[float, float]:
    """Return sum(sums) / sum(sizes) over independent units, and its standard error, which is nan for one unit."""
    unit_count, mean = len(sums), float(sums.sum() / sizes.sum())
    if unit_count < 2:
        return mean, np.nan
    return mean, float(np.sqrt(np.square(sums - mean * sizes).sum() * unit_count / (unit_count - 1)) / sizes.sum())


def compute_pooled_mean(folds: Sequence[Fold], values: Sequence[FloatArray | BoolArray]) -> tuple[float, float]:
    """Return the mean and standard error of `values`, one array for each fold, over the scored test answers."""
    sums, sizes = [], []
    fold_weights = [fold.test.answer_weights * fold.is_scored for fold in folds]
    for fold, fold_values, weights in zip(folds, values, fold_weights, strict=True):
        sums.append(np.bincount(fold.units, weights * fold_values))
        sizes.append(np.bincount(fold.units, weights))
    mean, error = estimate_ratio(np.concatenate(sums, dtype=float), np.concatenate(sizes, dtype=float))
    if folds[0].split == "pairs":
        covariance = sum(
            _sum_pair_covariances(fold, weights * (fold_values - mean))
            for fold, fold_values, weights in zip(folds, values, fold_weights, strict=True)
        )
        error = float(np.sqrt(error**2 + max(0.0, covariance) / np.concatenate(fold_weights).sum() ** 2))
    return mean, error


def _sum_pair_covariances(fold: Fold, residuals: FloatArray) -> float:
    """Return the sum of the products of `residuals` over different questions that have a common rated pair."""
    pair_sums = np.bincount(np.concatenate(index_pairs(fold.test.comparisons.pairs)), np.tile(residuals, 2))
    return float(np.square(pair_sums).sum() - 2 * np.square(np.bincount(fold.units, residuals)).sum())
