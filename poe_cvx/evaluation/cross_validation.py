"""Held-out accuracy by the protocol of the paper's section 4.2.1, and the quality of the lists, beside baselines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import stdtrit

from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.common.errors import InputError, check_integer
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.survey import Survey
from poe_cvx.diagnosis import JudgeAgreement, judge_agreement
from poe_cvx.evaluation.dimensions import DimensionCurve, DimensionScores, compute_dimension_curve, score_by_dims
from poe_cvx.evaluation.fold_evaluator import Candidate, FoldEvaluator, FoldFit
from poe_cvx.evaluation.folds import SPLITS, Fold, make_folds
from poe_cvx.evaluation.means import compute_pooled_mean, estimate_ratio
from poe_cvx.evaluation.recall import LIST_METHOD_PREFIXES, LIST_METRICS
from poe_cvx.evaluation.tuning import tuned_settings
from poe_cvx.model.calibration import Calibrator, select_calibration_parts
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.probability import CHANCE, Calibration, compute_normalized_differences
from poe_cvx.parallel import Workers, map_in_batches
from poe_cvx.settings import Settings
from poe_cvx.solvers import Progress
from poe_cvx.study import Study

MAX_CALIBRATION_COMPARISONS = 50_000  # ample for three parameters


@dataclass(frozen=True, eq=False)
class FoldResult:
    """The outcome of one fold. Unless stated, an array has one entry for each of its test comparisons."""

    fold: Fold
    settings: Settings  # with every default resolved
    distance_differences: FloatArray  # d(farther) - d(closer)
    normalized_differences: FloatArray
    probabilities: FloatArray | None  # calibrated on its training data; only needed if there is one fold
    correct: BoolArray
    dimension_scores: DimensionScores | None  # None unless requested
    native_correct: BoolArray | None  # None if N = I ties every comparison, as it does for the identity kernel
    cosine_correct: BoolArray | None  # None without features
    list_scores: dict[str, FloatArray]  # by key of `scores`, a value for each query; empty if lists are not scored
    is_repeated: BoolArray  # the training data answer the same question
    has_features: BoolArray  # every item in the comparison has some source
    n_constraints: int
    gap: float
    certified: bool  # of the convex solve
    seconds: float

    @property
    def scores(self) -> dict[str, float]:
        """The accuracies, recalls and NDCGs of the model and the baselines; nan where one is undefined."""
        test, is_scored = self.fold.test, self.fold.is_scored
        masks: dict[str, BoolArray | bool] = {
            "accuracy": is_scored,
            "accuracy_all_answers": True,
            "accuracy_uncontradicted": self.fold.is_uncontradicted,
            "accuracy_without_featureless": is_scored & self.has_features,
            "accuracy_without_repeated": is_scored & ~self.is_repeated,
        }
        methods = {"": self.correct, "native_": self.native_correct, "cosine_": self.cosine_correct}
        scores = {
            f"{prefix}{name}": np.nan if correct is None else test.compute_accuracy(correct, mask)
            for name, mask in masks.items()
            for prefix, correct in methods.items()
        }
        list_means = {key: float(values.mean()) if len(values) else np.nan for key, values in self.list_scores.items()}
        return scores | list_means | {"ceiling": test.compute_accuracy_ceiling()}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of `evaluate`.

    Attributes
    ----------
    kernels : tuple of str
    folds : list of FoldResult
    """

    kernels: tuple[str, ...]
    folds: list[FoldResult]

    def __repr__(self) -> str:
        return f"<Evaluation of {','.join(self.kernels)} on {len(self.folds)} folds: {self.scores['accuracy']:.3f}>"

    @cached_property
    def probabilities(self) -> list[FloatArray]:
        """The probability of each fold's test answers, calibrated on the other folds' predictions."""
        if self.folds[0].probabilities is not None:
            return [self.folds[0].probabilities]
        probabilities = []
        for result in self.folds:
            calibration = _calibrate_on([other for other in self.folds if other is not result])
            probabilities.append(calibration.predict_probabilities(result.fold.test, result.normalized_differences))
        return probabilities

    @cached_property
    def scores_by_fold(self) -> list[dict[str, float]]:
        """Each fold's scores, with the log loss of the model and of guessing over all its answers."""
        rows = []
        for result, probabilities in zip(self.folds, self.probabilities, strict=True):
            test = result.fold.test
            chance_probabilities = CHANCE.predict_probabilities(test, result.normalized_differences)
            losses = np.average(-np.log([probabilities, chance_probabilities]), axis=1, weights=test.answer_weights)
            rows.append(result.scores | dict(zip(("log_loss", "chance_log_loss"), losses.tolist(), strict=True)))
        return rows

    @property
    def scores(self) -> dict[str, float]:
        """The mean of each score over the folds, the deviation of the accuracies, and the lists' 95% intervals."""
        rows = self.scores_by_fold
        columns = {name: [row[name] for row in rows if not np.isnan(row[name])] for name in rows[0]}
        means = {name: float(np.mean(values)) if values else np.nan for name, values in columns.items()}
        headlines = ("accuracy", "native_accuracy", "cosine_accuracy")
        scores = means | {f"{name}_std": _compute_std(columns[name]) for name in headlines}
        for key in self.folds[0].list_scores:
            interval = _compute_list_interval([result.list_scores[key] for result in self.folds])
            scores[f"{key}_low"], scores[f"{key}_high"] = interval
        return scores

    @property
    def n_test_answers(self) -> int:
        """The number of distinct test answers. In a split by item, one without an anchor is in several folds."""
        answers = [result.fold.test.answers[result.fold.is_scored] for result in self.folds]
        return len(np.unique(np.concatenate(answers)))

    @property
    def n_repeated_answers(self) -> int:
        """The number of test answers whose question is also trained on, as with a test file or a split by judge."""
        answers = [result.fold.test.answers[result.fold.is_scored & result.is_repeated] for result in self.folds]
        return sum(len(np.unique(fold_answers)) for fold_answers in answers)

    @property
    def dimensions(self) -> DimensionCurve:
        """Accuracy against the number of dimensions. It needs `evaluate`'s `dims`."""
        if not self.folds[0].dimension_scores:
            raise InputError("no cut to fewer dimensions was tested; evaluate with dims, such as dims=20")
        return compute_dimension_curve(
            [result.fold for result in self.folds],
            [result.dimension_scores for result in self.folds if result.dimension_scores],
            [result.correct for result in self.folds],
        )

    @property
    def judges(self) -> list[JudgeAgreement]:
        """Each judge's agreement with models that were not trained on the answers."""
        test = Survey.concatenate([result.fold.test for result in self.folds])
        return judge_agreement(test, np.concatenate([result.correct for result in self.folds]))


def _calibrate_on(results: Sequence[FoldResult]) -> Calibration:
    differences = np.concatenate([result.normalized_differences for result in results])
    weights = np.concatenate([result.fold.test.comparisons.weights for result in results])
    step = 1 + len(differences) // MAX_CALIBRATION_COMPARISONS
    return Calibration.fit(differences[::step], weights[::step])


def _compute_std(values: Sequence[float]) -> float:
    return float(np.std(values, ddof=min(1, len(values) - 1))) if values else np.nan


def _compute_list_interval(values_by_fold: Sequence[FloatArray]) -> tuple[float, float]:
    """Return the 95% t interval of the mean of the folds' means. The sampling units are the queries."""
    weights = np.concatenate([np.ones(len(values)) / len(values) for values in values_by_fold])
    if len(weights) < 2:
        return np.nan, np.nan
    mean, error = estimate_ratio(weights * np.concatenate(values_by_fold), weights)
    half_width = float(stdtrit(len(weights) - 1, 0.975) * error)
    return max(0.0, mean - half_width), min(1.0, mean + half_width)


def _score_lists(evaluator: FoldEvaluator, embedding: Embedding) -> dict[str, FloatArray]:
    scores: dict[str, FloatArray] = dict.fromkeys(LIST_METHOD_PREFIXES, np.empty((0, len(LIST_METRICS))))
    if (cosine := evaluator.cosine_embedding) and (task := evaluator.retrieval_task):
        scores = task.score_baselines(cosine, evaluator.training.survey.comparisons)
        scores["learned"] = task.score_embedding(embedding)
    return {
        prefix + metric: scores[method][:, column]
        for column, metric in enumerate(LIST_METRICS)
        for method, prefix in LIST_METHOD_PREFIXES.items()
    }


def evaluate(
    study: Study,
    folds: Sequence[Fold] | None = None,
    *,
    tune: bool = False,
    metric: str = "accuracy",
    dims: int = 0,
    workers: Workers | None = None,
    progress: ProgressCallback | None = None,
    solver_progress: Callable[[Progress], None] | None = None,
) -> Evaluation:
    """Fit on each fold's training data, and score its test answers.

    Parameters
    ----------
    study : Study
    folds : sequence of Fold, optional
        By default, `make_folds(study)`.
    tune : bool
        Tune the unresolved settings inside each fold's training data.
    metric : {"accuracy", "recall"}
        What `tune` maximises.
    dims : int
        Also score the leading 1, 2 ... `dims` principal components, and fits of those ranks.
    workers : Workers, optional
        By default, the folds run in this process.
    progress : callable, optional
        Called with (label, done, total) as folds finish.
    solver_progress : callable, optional
        Called with each certificate of the solver, if there is only one fold.

    Returns
    -------
    Evaluation

    Raises
    ------
    InputError
        If the data cannot fill the folds, or a fold's problem cannot be posed.
    """
    check_integer("dims", dims, 0)
    folds = make_folds(study) if folds is None else folds
    kernels = study.settings.kernels or ()
    evaluate_fold = partial(_evaluate_fold, study, metric if tune else None, dims)
    if len(folds) == 1:  # it runs in this process, and the workers take its inner folds
        return Evaluation(kernels, [evaluate_fold(folds[0], workers, progress, solver_progress, calibrate=True)])
    label = f"{','.join(kernels)}, folds"
    return Evaluation(
        kernels, map_in_batches(evaluate_fold, folds, label, workers, progress, 1, compute_intensive=True)
    )


def _evaluate_fold(
    study: Study,
    tuning_metric: str | None,
    dims: int,
    fold: Fold,
    workers: Workers | None = None,
    progress: ProgressCallback | None = None,
    solver_progress: Callable[[Progress], None] | None = None,
    calibrate: bool = False,
) -> FoldResult:
    evaluator, settings = FoldEvaluator(study, fold), study.settings
    fold, training = evaluator.fold, evaluator.training
    if tuning_metric:
        split = fold.split if fold.split in SPLITS else "comparisons"
        settings = tuned_settings(training, split, workers, progress, metric=tuning_metric)
    ((fit, embedding),) = evaluator.solve_path([Candidate(settings)], solver_progress)
    prepared, solution, test = fit.prepared, fit.solution, fold.test
    cosine = evaluator.cosine_embedding
    calibrator = Calibrator(fit, select_calibration_parts(training.survey, training.items.ids)) if calibrate else None
    return FoldResult(
        fold,
        prepared.settings,
        distance_differences=test.comparisons.compute_distance_differences(embedding.coordinates, embedding.offsets),
        normalized_differences=compute_normalized_differences(test.comparisons, embedding),
        probabilities=calibrator.predict_probabilities(test, embedding) if calibrator else None,
        correct=evaluator.score_answers(embedding),
        dimension_scores=score_by_dims(evaluator, FoldFit(fit, embedding), dims) if dims else None,
        native_correct=evaluator.score_native(prepared.ensemble),
        cosine_correct=evaluator.score_answers(cosine) if cosine else None,
        list_scores=_score_lists(evaluator, embedding),
        is_repeated=test.is_asked_in(fold.get_training_survey(study)),
        has_features=np.any(list(embedding.has_source.values()), axis=0)[test.comparisons.pairs].min(axis=1),
        n_constraints=len(prepared.problem.comparisons),
        gap=solution.certificate.gap,
        certified=solution.is_finished,
        seconds=solution.seconds,
    )


def paired_difference(first: Evaluation, second: Evaluation) -> tuple[float, float, float]:
    """Compare the accuracies of two evaluations on the same folds.

    Parameters
    ----------
    first, second : Evaluation

    Returns
    -------
    difference, low, high : float
        The first's accuracy minus the second's, and its 95% t interval. The sampling units are the folds or, if
        there is only one, its questions. The folds share training data, so their variance gets the correction of
        Nadeau and Bengio (2003).
    """
    if len(first.folds) > 1:
        pairs = zip(first.folds, second.folds, strict=True)
        differences = np.array([a.scores["accuracy"] - b.scores["accuracy"] for a, b in pairs])
        unit_count, (mean, error) = len(differences), estimate_ratio(differences, np.ones(len(differences)))
        error *= np.sqrt(1 + unit_count / (unit_count - 1))  # 1/k becomes 1/k + test size / training size
    else:
        (a,), (b,) = first.folds, second.folds
        unit_count, (mean, error) = (
            a.fold.units.max() + 1,
            compute_pooled_mean([a.fold], [a.correct.astype(float) - b.correct]),
        )
    if unit_count < 2:
        return mean, -1.0, 1.0
    half_width = float(stdtrit(unit_count - 1, 0.975) * error)
    return mean, max(-1.0, mean - half_width), min(1.0, mean + half_width)
