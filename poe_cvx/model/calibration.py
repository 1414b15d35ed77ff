"""Calibrate a model by cross-validation on its own answers.

Learning only stores the held-out parts. The solves run when a probability is first requested.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import compress
from typing import NamedTuple

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.data.splitting import SamplingUnits, rank_names, select_answer_split
from poe_cvx.data.survey import Survey
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.fitting import Fit
from poe_cvx.model.holdout import refit_without_answers, refit_without_items
from poe_cvx.model.probability import CHANCE, Calibration, compute_normalized_differences
from poe_cvx.program.comparisons import Comparisons, merge_duplicates

MIN_PART_COUNT = 5
TARGET_COMPARISON_COUNT = 6_000  # enough to fit the calibration's parameters
ITEM_FOLD_COUNT = 5


class CalibrationPart(NamedTuple):
    """Held-out answers. With `excludes_pairs`, every comparison of one of their pairs is held out with them."""

    pairs: IntArray
    weights: FloatArray
    excludes_pairs: bool = False

    @property
    def comparisons(self) -> Comparisons:
        return Comparisons.from_rows(self.pairs, self.weights)


def select_calibration_parts(survey: Survey, ids: Sequence[str]) -> tuple[CalibrationPart, ...]:
    """Return disjoint parts of `survey`, each at most a fifth, until they hold `TARGET_COMPARISON_COUNT` rows.

    A part holds whole judges if there are many, or else whole rated pairs or queries: their rows are correlated, and
    splitting them would make the model overconfident. Repeats of a question may be split, as a new answer may be one.
    """
    split = select_answer_split(survey, prefer_judges=True)
    if split == "comparisons":
        units = SamplingUnits(split, np.unique(survey.queries, return_inverse=True)[1][:, None])
    else:
        units = SamplingUnits.from_survey(survey, ids, split)
    # A comparison is in a part only if all its units are, so k parts by pair each have 1 / k^2 of the rows.
    part_count = max(MIN_PART_COUNT, int((len(survey) / (2 * TARGET_COMPARISON_COUNT)) ** (1 / units.indices.shape[1])))
    part_indices = np.random.default_rng(0).permutation(units.count) % part_count
    comparisons = Comparisons.from_rows(survey.comparisons.pairs, survey.comparisons.weights)
    parts, row_count = [], 0
    for index in range(part_count):
        if row_count < TARGET_COMPARISON_COUNT and (rows := units.split_rows(survey, part_indices == index)[1]).any():
            merged = merge_duplicates(comparisons[rows])
            parts.append(CalibrationPart(merged.pairs, merged.weights, split == "pairs"))
            row_count += int(rows.sum())
    return tuple(parts)


def fit_calibration(fit: Fit, parts: Sequence[CalibrationPart]) -> Calibration:
    """Predict each of the `parts` from a refit without it, and calibrate those predictions."""
    differences: list[FloatArray] = [np.zeros(0)]
    weights: list[FloatArray] = [np.zeros(0)]
    for part in parts:
        if embedding := refit_without_answers(fit, part.comparisons, part.excludes_pairs):
            differences.append(compute_normalized_differences(part.comparisons, embedding))
            weights.append(part.weights)
    return Calibration.fit(np.concatenate(differences), np.concatenate(weights))


@dataclass(frozen=True, eq=False)
class Calibrator:
    """The calibrations of a fit, each computed on first use from the answers in `parts`."""

    fit: Fit
    parts: Sequence[CalibrationPart]

    @cached_property
    def for_compared_items(self) -> Calibration:
        return fit_calibration(self.fit, self.parts)

    @cached_property
    def for_new_items(self) -> Calibration:
        """From predictions about each fifth of the items by a refit without them. Without features, it is chance."""
        prepared = self.fit.prepared
        if not prepared.settings.has_features or not self.parts:
            return CHANCE
        answers = reduce(Comparisons.concatenate, (part.comparisons for part in self.parts))
        fold_indices = np.random.default_rng(0).permutation(prepared.problem.n)[rank_names(prepared.items.ids)]
        differences: list[FloatArray] = [np.zeros(0)]
        weights: list[FloatArray] = [np.zeros(0)]
        new_counts: list[IntArray] = [np.zeros(0, int)]
        for is_held_out in fold_indices % ITEM_FOLD_COUNT == np.arange(ITEM_FOLD_COUNT)[:, None]:
            counts = _count_new_items(answers, is_held_out)
            if counts.any() and (embedding := refit_without_items(self.fit, is_held_out)):
                differences.append(compute_normalized_differences(answers[counts > 0], embedding))
                weights.append(answers.weights[counts > 0])
                new_counts.append(counts[counts > 0])
        return Calibration.fit(np.concatenate(differences), np.concatenate(weights), np.concatenate(new_counts))

    def predict_probabilities(self, survey: Survey, embedding: Embedding) -> FloatArray:
        """Return the probability of each comparison's answer. An item is new if the fit has no comparison of its id."""
        prepared = self.fit.prepared
        compared_ids = set(compress(prepared.items.ids, prepared.is_compared))
        is_new = np.array([item not in compared_ids for item in embedding.items.ids])
        new_counts = _count_new_items(survey.comparisons, is_new)
        differences = compute_normalized_differences(survey.comparisons, embedding, self.fit.training_embedding)
        probabilities = np.empty(len(survey))
        if (rows := new_counts == 0).any():
            probabilities[rows] = self.for_compared_items.predict_probabilities(survey[rows], differences[rows])
        if (rows := new_counts > 0).any():
            probabilities[rows] = self.for_new_items.predict_probabilities(
                survey[rows], differences[rows], new_counts[rows]
            )
        return probabilities


def _count_new_items(comparisons: Comparisons, is_new: BoolArray) -> IntArray:
    """Return the number of distinct new items in each comparison."""
    items = np.sort(comparisons.pairs, axis=1)
    return (is_new[items] & (np.diff(items, axis=1, prepend=-1) > 0)).sum(axis=1)
