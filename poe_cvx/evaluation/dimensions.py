"""Held-out accuracy against the number of dimensions, and the recommended number."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.evaluation.fold_evaluator import FoldEvaluator, FoldFit
from poe_cvx.evaluation.folds import Fold
from poe_cvx.evaluation.means import compute_pooled_mean
from poe_cvx.model.mapping import LearnedMap

NEGLIGIBLE_ACCURACY_LOSS = 0.0025  # with enough answers, even an irrelevant difference is significant
MAX_STANDARD_ERRORS = 2.0  # a loss within this many standard errors may be chance
MIN_STRUCTURE_STANDARD_ERRORS = 3.0  # above chance; it is the best of many fits that is tested


class DimensionScores(NamedTuple):
    """Which of a fold's test comparisons are correct in 1, 2, 3 ... dimensions, as far as the model has axes."""

    projected: list[BoolArray]  # on the leading principal components
    fitted: list[BoolArray]  # after refitting in that many dimensions


@dataclass(frozen=True)
class DimensionCurve:
    """Held-out accuracy by dimension. The lists have an entry for 1, 2, 3 ... dimensions.

    Attributes
    ----------
    dims : list of int
    accuracy, error : list of float
        The accuracy of the leading principal components, and its standard error.
    fitted_accuracy, fitted_error : list of float
        The same for a fit of that rank.
    accuracy_all_axes : float
    recommended : int or None
        The lowest rank that is as accurate as the best. It is 0 if nothing beats chance, and None if the highest
        rank tested is still too low.
    """

    dims: list[int]
    accuracy: list[float]
    error: list[float]
    fitted_accuracy: list[float]
    fitted_error: list[float]
    accuracy_all_axes: float
    recommended: int | None


def score_by_dims(evaluator: FoldEvaluator, fold_fit: FoldFit, max_dims: int) -> DimensionScores:
    """Score the projections and the refits of `fold_fit`, in up to `max_dims` dimensions."""
    from poe_cvx.solvers.fixed_rank import iterate_rank_path  # scipy.optimize is slow to import

    (fit, embedding), test = fold_fit, evaluator.fold.test
    points = fit.training_embedding.compute_principal_axes().project(embedding.coordinates, max_dims)
    projected = [test.right(points[:, : index + 1]) for index in range(max(1, points.shape[1]))]
    prepared = fit.prepared
    path = () if prepared.problem.diagonal else iterate_rank_path(prepared.problem, fit.solution.factors, max_dims)
    fitted = []
    for factors in path:
        learned_map = LearnedMap(prepared.ensemble, factors)
        training = learned_map.embed_training_items(prepared.items, prepared.is_compared)
        fitted.append(evaluator.score_answers(evaluator.extend_embedding(training, learned_map)))
    return DimensionScores(projected, fitted[::-1] + projected[len(fitted) :])


def compute_dimension_curve(
    folds: Sequence[Fold], scores: Sequence[DimensionScores], correct_all_axes: Sequence[BoolArray]
) -> DimensionCurve:
    """Pool each fold's `score_by_dims`, and its result on all axes."""
    all_dims = range(1, max(len(fold_scores.projected) for fold_scores in scores) + 1)
    projected, fitted = (
        [[by_dims[min(dims, len(by_dims)) - 1] for by_dims in by_fold] for dims in all_dims]
        for by_fold in zip(*scores, strict=True)
    )
    (accuracy, error), (fitted_accuracy, fitted_error) = (
        np.transpose([compute_pooled_mean(folds, correct) for correct in outcomes]).tolist()
        for outcomes in (projected, fitted)
    )

    def compute_gain(first: Sequence[BoolArray], second: Sequence[BoolArray | FloatArray]) -> tuple[float, float]:
        return compute_pooled_mean(folds, [a.astype(float) - b for a, b in zip(first, second, strict=True)])

    def is_better(first: Sequence[BoolArray], second: Sequence[BoolArray]) -> bool:
        gain, gain_error = compute_gain(first, second)
        return gain > max(NEGLIGIBLE_ACCURACY_LOSS, MAX_STANDARD_ERRORS * gain_error)

    best = fitted[int(np.argmax(fitted_accuracy))]
    recommended: int | None = next(dims for dims in all_dims if not is_better(best, fitted[dims - 1]))
    if recommended == all_dims[-1] and is_better(correct_all_axes, best):
        recommended = None
    chances = [1 / (1 + np.bincount(fold.test.answers)[fold.test.answers]) for fold in folds]
    gains = (compute_gain(correct, chances) for correct in (best, correct_all_axes))
    if not any(gain > MIN_STRUCTURE_STANDARD_ERRORS * gain_error for gain, gain_error in gains):
        recommended = 0
    all_axes = compute_pooled_mean(folds, correct_all_axes)[0]
    return DimensionCurve(list(all_dims), accuracy, error, fitted_accuracy, fitted_error, all_axes, recommended)
