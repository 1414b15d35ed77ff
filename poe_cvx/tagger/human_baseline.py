"""The human baseline: each listener scored against the other listeners, and each tagger on the same task."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.tagger import metrics
from poe_cvx.tagger.annotations import MIN_POSITIVE_WEIGHT
from poe_cvx.tagger.sheets import AnnotationSheets


@dataclass(frozen=True)
class Agreement:
    """Precision and recall, averaged over words. The field names are JSON keys."""

    precision: float | None
    recall: float | None
    categories: dict[str, dict[str, float | None]]  # precision and recall per category


@dataclass(frozen=True)
class HumanComparison:
    """Agreement with the other listeners. `sheets` and `words` are counts. The field names are JSON keys."""

    listener: Agreement
    systems: dict[str, Agreement]
    random: Agreement
    sheets: int
    words: int


def compare_with_listeners(
    sheets: AnnotationSheets, log_multinomials: Mapping[str, FloatArray]
) -> HumanComparison | None:
    """Score each sheet against the mean of its song's other sheets. Return None if no two sheets overlap.

    `log_multinomials` maps each system to an array of shape (n_songs, n_words). Among the words rated on a sheet, a
    system predicts as many as the listener rated positive. Songs have equal weight, whatever their listener count.
    """
    rating_sums, rating_counts = (
        total[sheets.song_indices] for total in sheets.sum_ratings(max(map(len, log_multinomials.values())))
    )
    is_comparable = np.isfinite(sheets.ratings) & (rating_counts > 1)
    if not is_comparable.any():
        return None
    leave_one_out_means = (rating_sums - np.nan_to_num(sheets.ratings)) / np.maximum(rating_counts - 1, 1)
    truth, listener_positive = (
        leave_one_out_means >= MIN_POSITIVE_WEIGHT,
        is_comparable & (sheets.ratings >= MIN_POSITIVE_WEIGHT),
    )
    sample_weights, annotation_lengths = (
        is_comparable / np.maximum(rating_counts, 1),
        listener_positive.sum(axis=1, keepdims=True),
    )
    word_mask, categories = is_comparable.any(axis=0), np.array(sheets.vocabulary.categories)

    def compute_agreement(predicted: BoolArray | FloatArray) -> Agreement:
        precision, recall = metrics.compute_precision_recall(predicted, truth, sample_weights)
        by_category = {
            name: {
                "precision": metrics.compute_nanmean(precision[category_mask]),
                "recall": metrics.compute_nanmean(recall[category_mask]),
            }
            for name in dict.fromkeys(categories[word_mask].tolist())
            for category_mask in [categories == name]
        }
        return Agreement(metrics.compute_nanmean(precision), metrics.compute_nanmean(recall), by_category)

    systems = {
        name: compute_agreement(
            metrics.select_top_words(
                np.where(is_comparable, system_scores[sheets.song_indices], -np.inf), annotation_lengths
            )
        )
        for name, system_scores in log_multinomials.items()
    }
    random_probabilities = is_comparable * annotation_lengths / np.maximum(is_comparable.sum(axis=1, keepdims=True), 1)
    sheet_count = int(is_comparable.any(axis=1).sum())
    return HumanComparison(
        compute_agreement(listener_positive),
        systems,
        compute_agreement(random_probabilities),
        sheet_count,
        int(word_mask.sum()),
    )
