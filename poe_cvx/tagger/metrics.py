"""Annotation and retrieval metrics. Ground truth and scores have shape (n_songs, n_words)."""

from collections.abc import Sequence

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray

MIN_POSITIVE_SONGS = 5
MAX_QUERIES = 20_000  # per query length; a larger set is sampled uniformly


def select_top_words(scores: FloatArray, length: int | IntArray) -> BoolArray:
    """Return a mask of each song's `length` highest-scoring words. `length` is a scalar or has shape (n_songs, 1)."""
    predicted = np.zeros(scores.shape, dtype=bool)
    np.put_along_axis(
        predicted, np.argsort(-scores, axis=1, kind="stable"), np.arange(scores.shape[1]) < length, axis=1
    )
    return predicted


def compute_precision_recall(
    predicted: BoolArray | FloatArray, truth: BoolArray, sample_weights: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Return precision and recall per word, with optional `sample_weights` per (song, word) pair.

    The precision of a word that is never predicted is its base rate. A word with no positive song gets NaN for both.
    """
    sample_weights = np.broadcast_to(1.0, truth.shape) if sample_weights is None else sample_weights
    true_positives, predicted_counts, positive_counts = (
        np.einsum("sw,sw->w", sample_weights, cells) for cells in (predicted * truth, predicted, truth)
    )
    positive_counts = np.where(positive_counts > 0, positive_counts, np.nan)
    precision = np.divide(
        true_positives, predicted_counts, out=positive_counts / sample_weights.sum(axis=0), where=predicted_counts > 0
    )
    return np.where(positive_counts > 0, precision, np.nan), true_positives / positive_counts


def compute_nanmean(values: FloatArray) -> float | None:
    """Return the mean of the values that are not NaN, or None if there are none."""
    return float(np.nanmean(values)) if np.isfinite(values).any() else None


def compute_random_baseline(truth: BoolArray, length: int) -> FloatArray:
    """Return each word's probability of being among `length` words drawn uniformly without replacement."""
    return np.full(truth.shape, length / truth.shape[1])


def compute_oracle_baseline(truth: BoolArray, length: int) -> FloatArray:
    """Return selection probabilities for the upper bound: a song's positive words are drawn first, then the rest."""
    positive_counts = truth.sum(axis=1, keepdims=True)
    negative_probability = np.maximum(length - positive_counts, 0) / np.maximum(truth.shape[1] - positive_counts, 1)
    return np.where(truth, np.minimum(length / np.maximum(positive_counts, 1), 1), negative_probability)


def enumerate_queries(truth: BoolArray, length: int, seed: int) -> IntArray:
    """Return the word sets that are jointly positive for MIN_POSITIVE_SONGS or more songs, as (n_queries, length)."""
    rng = np.random.default_rng(seed)
    word_sets, sampling_keys = np.empty((0, length), dtype=np.int64), np.empty(0)
    if length == 1:
        return np.flatnonzero(truth.sum(axis=0) >= MIN_POSITIVE_SONGS)[:, None]
    for first_word in range(truth.shape[1]):
        cooccurrences = truth[truth[:, first_word], first_word + 1 :]
        cooccurring_words = np.flatnonzero(cooccurrences.sum(axis=0) >= MIN_POSITIVE_SONGS)
        other_words = cooccurring_words[:, None]
        if length == 3:
            indicators = cooccurrences[:, cooccurring_words].astype(np.float32)
            other_words = cooccurring_words[np.argwhere(np.triu(indicators.T @ indicators, 1) >= MIN_POSITIVE_SONGS)]
        word_sets = np.vstack(
            [word_sets, np.column_stack([np.full(len(other_words), first_word), other_words + first_word + 1])]
        )
        sampling_keys = np.concatenate([sampling_keys, rng.random(len(other_words))])
        sampled_indices = np.sort(np.argsort(sampling_keys)[:MAX_QUERIES])
        word_sets, sampling_keys = word_sets[sampled_indices], sampling_keys[sampled_indices]
    return word_sets


def compute_aroc(log_multinomials: FloatArray, truth: BoolArray, query_words: IntArray) -> FloatArray:
    """Return the area under the ROC curve of each query's KL ranking; NaN if no song or every song is relevant."""
    from scipy.stats import rankdata

    aroc_values = np.full(len(query_words), np.nan)
    batch_size = max(1, 2**20 // len(truth))
    for start in range(0, len(query_words), batch_size):
        batch = query_words[start : start + batch_size]
        relevant = truth.T[batch].all(axis=1)
        ranks = rankdata(log_multinomials.T[batch].sum(axis=1), axis=1)
        relevant_counts = relevant.sum(axis=1)
        pair_counts = relevant_counts * (len(truth) - relevant_counts)
        concordant_pairs = (ranks * relevant).sum(axis=1) - relevant_counts * (relevant_counts + 1) / 2
        np.divide(concordant_pairs, pair_counts, out=aroc_values[start : start + batch_size], where=pair_counts > 0)
    return aroc_values


def compute_mean_fold_aroc(
    log_multinomials: FloatArray, truth: BoolArray, query_words: IntArray, test_masks: Sequence[BoolArray]
) -> FloatArray:
    """Return each query's AROC, averaged over the folds that contain both relevant and irrelevant songs."""
    aroc_values = np.array([compute_aroc(log_multinomials[mask], truth[mask], query_words) for mask in test_masks])
    fold_counts = np.isfinite(aroc_values).sum(axis=0)
    return np.where(fold_counts > 0, np.nansum(aroc_values, axis=0) / np.maximum(fold_counts, 1), np.nan)
