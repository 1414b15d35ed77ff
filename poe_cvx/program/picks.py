"""The answers as item-by-item matrices, and their prediction from features by ridge regression."""

import numpy as np
import scipy.sparse as sp

from poe_cvx.common.arrays import FloatArray
from poe_cvx.program.comparisons import Comparisons

RIDGE_ALPHA = 1.0  # for features of unit norm


def count_picks(comparisons: Comparisons, n_items: int) -> tuple[sp.csr_array, sp.csr_array]:
    """Return symmetric matrices of the weight with which each pair is the closer pair, and the farther pair."""
    picks, rejections = (
        sp.csr_array((comparisons.weights, tuple(pairs.T)), shape=(n_items, n_items))
        for pairs in np.hsplit(comparisons.pairs, 2)
    )
    return picks + picks.T, rejections + rejections.T


def compute_ridge_operator(features: FloatArray) -> FloatArray:
    """Return M = Z (Z'Z + alpha I)^-1 for the `features` Z. For targets T, features z have the prediction z M'T."""
    item_count, feature_count = features.shape
    if feature_count < item_count:
        return np.linalg.solve(features.T @ features + RIDGE_ALPHA * np.eye(feature_count), features.T).T
    return np.linalg.solve(features @ features.T + RIDGE_ALPHA * np.eye(item_count), features)
