"""Held-out accuracy against the number of answers, extrapolated to twice as many."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.splitting import SamplingUnits
from poe_cvx.evaluation.fold_evaluator import CURVE_TOLERANCE, Candidate, FoldEvaluator
from poe_cvx.evaluation.folds import Fold, make_answer_folds
from poe_cvx.evaluation.means import compute_pooled_mean
from poe_cvx.parallel import Workers, map_in_batches
from poe_cvx.study import Study

HALVING_COUNT = 4
MIN_TRAINING_ANSWERS = 10
EXTRAPOLATION_POINT_COUNT = 4  # the number of trailing points to which the power law is fitted
EXPONENTS = np.linspace(0.05, 1.0, 20)  # at most 1, the rate of a parametric fit


@dataclass(frozen=True)
class LearningCurve:
    """The result of `learning_curve`. The lists have an entry for each training size, in increasing order.

    Attributes
    ----------
    split : str
    n_folds : int
    answers : list of int
        The mean number of training answers.
    accuracy, error : list of float
        The held-out accuracy and its standard error.
    n_answers : int
        The number of answers in the whole study.
    accuracy_now, accuracy_doubled : float
        The extrapolated accuracy at `n_answers`, and at twice as many.
    """

    split: str
    n_folds: int
    answers: list[int]
    accuracy: list[float]
    error: list[float]
    n_answers: int
    accuracy_now: float
    accuracy_doubled: float

    @property
    def gain(self) -> float:
        """The extrapolated increase in accuracy from twice the answers."""
        return self.accuracy_doubled - self.accuracy_now


def learning_curve(
    study: Study,
    folds: Sequence[Fold] | None = None,
    workers: Workers | None = None,
    progress: ProgressCallback | None = None,
) -> LearningCurve:
    """Fit on all of each fold's training answers, a half, a quarter and so on, and score its test answers.

    Parameters
    ----------
    study : Study
    folds : sequence of Fold, optional
        They must hold out judges, pairs or comparisons. By default there are five.
    workers : Workers, optional
    progress : callable, optional
        Called with (label, done, total) as folds finish.

    Raises
    ------
    InputError
        If the folds hold out items, or there are too few answers for three sizes.

    Examples
    --------
    >>> from poe_cvx import Settings, load_data
    >>> curve = learning_curve(Study.prepare(load_data(), Settings("identity", tol=0.1)))
    >>> curve.accuracy[0] < curve.accuracy[-1] < curve.accuracy_doubled
    True
    """
    folds = make_answer_folds(study) if folds is None else [fold.with_scoring(study.settings) for fold in folds]
    if any(fold.train_items is not None for fold in folds):
        splits = Parameter("split", "judges"), " or ", Parameter("split", "comparisons")
        raise InputError("a learning curve needs folds that hold out answers; use ", *splits)
    min_answers = min(fold.get_training_survey(study).n_answers for fold in folds)
    fractions = [0.5**k for k in range(HALVING_COUNT, -1, -1) if min_answers * 0.5**k >= MIN_TRAINING_ANSWERS]
    if len(fractions) < 3:
        raise InputError(f"{study.survey.n_answers:,} answers are too few for a learning curve; collect more")
    score_fold = partial(_score_fractions, study, fractions)
    sizes, outcomes = zip(
        *map_in_batches(score_fold, folds, "Learning curve, folds", workers, progress, 1), strict=True
    )
    mean_sizes, total = np.mean(sizes, axis=0), study.survey.n_answers
    accuracy, error = np.transpose([compute_pooled_mean(folds, correct) for correct in zip(*outcomes, strict=True)])
    now, doubled = extrapolate_accuracy(mean_sizes, accuracy, np.array([total, 2 * total])).tolist()
    answers = mean_sizes.round().astype(int).tolist()
    return LearningCurve(folds[0].split, len(folds), answers, accuracy.tolist(), error.tolist(), total, now, doubled)


def extrapolate_accuracy(sizes: FloatArray, accuracy: FloatArray, target_sizes: FloatArray) -> FloatArray:
    """Return the accuracy at `target_sizes`, on the least-squares curve a - b / n^c through the last point."""
    regressors = (sizes[-EXTRAPOLATION_POINT_COUNT:, None] / sizes[-1]) ** -EXPONENTS - 1
    deficits = accuracy[-1] - accuracy[-EXTRAPOLATION_POINT_COUNT:]
    coefficients = (deficits @ regressors / np.square(regressors).sum(axis=0).clip(1e-12)).clip(0, 1 - accuracy[-1])
    best = np.square(regressors * coefficients - deficits[:, None]).sum(axis=0).argmin()
    return accuracy[-1] + coefficients[best] * (1 - (target_sizes / sizes[-1]) ** -EXPONENTS[best])


def _score_fractions(study: Study, fractions: Sequence[float], fold: Fold) -> tuple[list[int], list[BoolArray]]:
    """For each fraction of the training answers, return their number and which test comparisons are correct."""
    survey, rng = study.survey, np.random.default_rng(study.settings.seed)
    rows = np.arange(len(survey)) if fold.train_rows is None else np.flatnonzero(fold.train_rows)
    # Answers arrive by judge and by query, so a smaller study has fewer whole judges and queries.
    judges, queries = (rng.permutation(groups.max() + 2)[groups[rows]] for groups in (survey.judges, survey.queries))
    if fold.split == "pairs":  # a comparison exists once both of its pairs are rated
        units = SamplingUnits.from_survey(survey, study.items.ids, "pairs")
        queries = rng.permutation(units.count)[units.indices[rows]].max(axis=1)
    rows = rows[np.lexsort((queries, judges * (fold.split == "judges")))]
    settings = replace(study.settings, tol=study.settings.tol or CURVE_TOLERANCE)
    sizes, outcomes = [], []
    for fraction in fractions:
        is_selected = np.isin(survey.queries, survey.queries[rows[: round(fraction * len(rows))]])
        evaluator = FoldEvaluator(study, replace(fold, train_rows=is_selected & np.isin(np.arange(len(survey)), rows)))
        ((_, embedding),) = evaluator.solve_path([Candidate(settings)])
        sizes.append(evaluator.training.survey.n_answers)
        outcomes.append(evaluator.score_answers(embedding))
    return sizes, outcomes
