"""Kernel ridge regression from song features to word weights, and score mixing between correlated words."""

from collections.abc import Sequence

import numpy as np

from poe_cvx.audio.frames import select_evenly_spaced_indices
from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.files.validation import MIN_POSITIVE_VALUE

# A wide and a narrow Gaussian kernel, per mean squared difference of standardised columns. Saved taggers assume these.
KERNEL_GAMMAS = (0.3, 1.2)
KERNEL_RIDGE_ALPHA = 0.6
MAX_Z_SCORE = 4.0  # clipping keeps one outlying column from dominating the distances
MAX_LANDMARKS = 2000  # with more songs the Nystrom approximation is used, whose cost is linear in the song count
KERNEL_BATCH_SIZE = 4096
INNER_FOLD_COUNT = 5
MIXING_DECAY_EXPONENT = 4  # how fast a word's mixing weights decay as its own prediction improves
PREDICTED_CORRELATION_WEIGHT = 0.15  # weight of the predictions' correlation; the rest is the targets' correlation


def compute_targets(weights: FloatArray) -> FloatArray:
    """Return standardised weights. Rows are first divided by the root of their sum, to discount many-word songs."""
    totals = weights.sum(axis=1, keepdims=True)
    return standardize_columns(weights / np.sqrt(np.where(totals > 0, totals, 1)))


def fit_kernel_ridge(points: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the landmarks, a subset of `points`, and the dual coefficients, of shape (n_landmarks, n_words)."""
    from sklearn.kernel_ridge import KernelRidge

    landmarks = points[select_evenly_spaced_indices(len(points), MAX_LANDMARKS)]
    landmark_kernel = compute_kernel(landmarks, landmarks)
    if len(landmarks) == len(points):
        return landmarks, KernelRidge(alpha=KERNEL_RIDGE_ALPHA, kernel="precomputed").fit(
            landmark_kernel, targets
        ).dual_coef_
    # Accumulate in batches: scikit-learn's Nystroem and Ridge hold an (n_songs, n_landmarks) array, 16 kB per song.
    system_matrix, right_hand_side = (
        KERNEL_RIDGE_ALPHA * landmark_kernel + 1e-6 * np.eye(len(landmark_kernel)),
        np.zeros((len(landmark_kernel), targets.shape[1])),
    )
    for start in range(0, len(points), KERNEL_BATCH_SIZE):
        kernel_block = compute_kernel(landmarks, points[start : start + KERNEL_BATCH_SIZE])
        system_matrix += kernel_block @ kernel_block.T
        right_hand_side += kernel_block @ targets[start : start + KERNEL_BATCH_SIZE]
    return landmarks, np.linalg.solve(system_matrix, right_hand_side)


def assign_inner_folds(artists: Sequence[str]) -> IntArray:
    """Return each training song's fold index, grouped by artist unless there is only one artist."""
    artist_keys = np.array([artist.casefold() or f"\0{index}" for index, artist in enumerate(artists)], dtype=object)
    groups = np.unique(artist_keys, return_inverse=True)[1]
    return (groups if groups.any() else np.arange(len(artists))) % INNER_FOLD_COUNT


def predict_out_of_fold(points: FloatArray, targets: FloatArray, folds: IntArray) -> FloatArray:
    """Return out-of-fold predictions of shape (n_songs, n_words), or zeros if there is only one fold."""
    predictions = np.zeros(targets.shape)
    for fold in np.unique(folds) if np.ptp(folds) else ():
        landmarks, coefficients = fit_kernel_ridge(points[folds != fold], targets[folds != fold])
        test_indices = np.flatnonzero(folds == fold)
        for batch in np.split(test_indices, range(KERNEL_BATCH_SIZE, len(test_indices), KERNEL_BATCH_SIZE)):
            predictions[batch] = compute_kernel(points[batch], landmarks) @ coefficients
    return predictions


def compute_word_mixing(predictions: FloatArray, targets: FloatArray) -> FloatArray:
    """Return the (n_words, n_words) matrix that right-multiplies scores, given out-of-fold `predictions`.

    Each word adds the other words' scores in proportion to their correlation with it, and less so the better it is
    predicted alone. Columns are rescaled to preserve each score's standard deviation.
    """
    z_targets, z_predictions = standardize_columns(targets), standardize_columns(predictions)
    prediction_correlation = np.clip((z_predictions * z_targets).mean(axis=0), 0, 1)
    correlations = (
        (1 - PREDICTED_CORRELATION_WEIGHT) * z_targets.T @ z_targets
        + PREDICTED_CORRELATION_WEIGHT * z_predictions.T @ z_predictions
    ) / len(z_targets)
    mixing = correlations * (1 - prediction_correlation**2) ** MIXING_DECAY_EXPONENT
    np.fill_diagonal(mixing, 1)
    return mixing * compute_column_std(predictions) / compute_column_std(predictions @ mixing)


def compute_kernel(first: FloatArray, second: FloatArray, gammas: Sequence[float] = KERNEL_GAMMAS) -> FloatArray:
    """Return the mean of Gaussian kernels. It uses numpy alone, so that annotation need not import scikit-learn."""
    squared_norm_sums = np.einsum("ij,ij->i", first, first)[:, None] + np.einsum("ij,ij->i", second, second)
    mean_squared_differences = (squared_norm_sums - 2 * first @ second.T) / first.shape[1]
    return np.mean([np.exp(-gamma * mean_squared_differences) for gamma in gammas], axis=0)


def standardize_and_clip(rows: FloatArray, feature_mean: FloatArray, feature_std: FloatArray) -> FloatArray:
    """Return the kernel's input points: z-scores clipped to MAX_Z_SCORE."""
    return np.clip((rows - feature_mean) / feature_std, -MAX_Z_SCORE, MAX_Z_SCORE)


def standardize_columns(rows: FloatArray) -> FloatArray:
    return (rows - rows.mean(axis=0)) / compute_column_std(rows)


def compute_column_std(rows: FloatArray) -> FloatArray:
    """Return each column's standard deviation, or 1 for a constant column."""
    deviations = rows.std(axis=0)
    return np.where(deviations > np.maximum(1e-6 * np.abs(rows).max(axis=0), MIN_POSITIVE_VALUE), deviations, 1.0)
