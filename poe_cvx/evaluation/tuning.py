"""Select the unresolved settings by cross-validation inside the training data."""

from dataclasses import replace

from scipy.special import stdtrit

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.choices import TUNING_METRICS
from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.evaluation.fold_evaluator import Candidate, FoldEvaluator, cross_validate_path
from poe_cvx.evaluation.folds import make_folds
from poe_cvx.evaluation.recall import LIST_LENGTH
from poe_cvx.parallel import Workers
from poe_cvx.settings import Settings
from poe_cvx.study import Study

INNER_FOLD_COUNT = 5
INNER_TOLERANCE = 2e-2  # enough to rank the candidates; the winner is then solved to the requested tolerance
CONFIDENCE_LEVEL = 0.95  # at which a candidate must beat the incumbent
RATIO_FACTORS = (2.0, 1.0, 1 / 2, 1 / 4, 1 / 16)  # multipliers of the default gamma / beta
RECALL_RATIO_FACTORS = (8.0, 4.0, 2.0, 1.0, 1 / 2)  # a high gamma leaves the lists to the priors
RECALL_IMPLIED_WEIGHT = 1.0  # favours the lists over the order of the options


def tuned_settings(
    study: Study,
    split: str | None = None,
    workers: Workers | None = None,
    progress: ProgressCallback | None = None,
    *,
    metric: str = "accuracy",
) -> Settings:
    """Tune the study's unresolved settings on its own inner folds.

    The search starts from the defaults, changes each unresolved option alone, and then the winner's gamma / beta.

    Parameters
    ----------
    study : Study
    split : {"items", "comparisons", "pairs", "judges"}, optional
        As for `make_folds`.
    workers : Workers, optional
    progress : callable, optional
        Called with (label, done, total) as folds finish.
    metric : {"accuracy", "recall"}
        What to maximise: the held-out accuracy, or the recall at 10 of unseen items.

    Returns
    -------
    Settings

    Raises
    ------
    InputError
        If the data cannot fill five folds, or has no lists for `metric="recall"` to score.
    """
    if metric not in TUNING_METRICS:
        raise InputError(f"metric is {metric!r}; it must be one of {TUNING_METRICS}")
    study, settings = study.training_study, study.settings
    inner_study = replace(study, settings=replace(settings, score_contradicted=True))  # score every answer
    best = Candidate(replace(settings, tol=max(settings.tol or 0, INNER_TOLERANCE)))
    if metric == "recall" and settings.resolve_preset().answer_prior is None:
        best = Candidate(replace(best.settings, answer_prior=True))
    option_candidates = _list_option_candidates(study, best.settings)
    if not option_candidates and not _list_weight_candidates(best.settings, metric):
        return replace(best.settings, tol=settings.tol)
    try:
        folds = make_folds(inner_study, INNER_FOLD_COUNT, "items" if metric == "recall" else split)
    except InputError as error:
        message = f"there is too little training data for the {INNER_FOLD_COUNT} inner folds of tuning"
        raise InputError(message) from error
    if metric == "recall" and not (folds := [fold for fold in folds if FoldEvaluator(study, fold).retrieval_task]):
        raise InputError(
            Parameter("metric", metric),
            f" needs features, and more than {2 * LIST_LENGTH} training items in each inner fold; use ",
            Parameter("metric", "accuracy"),
        )
    scores: dict[Candidate, FloatArray] = {}

    def select_best(incumbent: Candidate, candidates: list[Candidate], label: str) -> Candidate:
        if not candidates:
            return incumbent
        if path := [candidate for candidate in dict.fromkeys([*candidates, incumbent]) if candidate not in scores]:
            label = f"Tuning {label}, inner folds"
            results = cross_validate_path(inner_study, path, folds, workers, progress, label, metric)
            scores.update(zip(path, results[:, :, 0].T, strict=True))
        return max([incumbent, *candidates], key=lambda other: _bound_mean_gain(scores[other] - scores[incumbent]))

    best = select_best(best, option_candidates, "the choices")
    best = select_best(best, _list_weight_candidates(best.settings, metric), "beta and gamma")
    return replace(study.pose(*best).settings, tol=settings.tol)


def _bound_mean_gain(gains: FloatArray) -> float:
    """Return a one-sided lower confidence bound on the mean. Selecting by the mean itself mostly follows noise."""
    if len(gains) < 2:
        return float(gains.mean())
    return float(gains.mean() - stdtrit(len(gains) - 1, CONFIDENCE_LEVEL) * gains.std(ddof=1) / len(gains) ** 0.5)


def _list_option_candidates(study: Study, settings: Settings) -> list[Candidate]:
    """Return `settings` with one unresolved option changed, for each option that affects this study."""
    defaults, kinds = settings.resolve_defaults(study.survey.weighted), {source.kind for source in study.summaries}
    alternatives: dict[str, object] = {}
    if defaults.constraints == "order":  # never the reverse, since the partial order discards answers
        alternatives["constraints"] = "votes"
    if defaults.variance and settings.gamma != 0:
        alternatives["variance"] = False
    if settings.has_features:
        alternatives["prior"] = not defaults.prior
    if kinds & {"tag", "bio"}:
        alternatives["term_counts"] = "raw" if defaults.term_counts == "log" else "log"
    changes = [{name: value} for name, value in alternatives.items() if getattr(settings, name) is None]
    return [Candidate(replace(settings, **change)) for change in changes]  # type: ignore[arg-type]


def _list_weight_candidates(settings: Settings, metric: str) -> list[Candidate]:
    """Return `settings` at several gamma / beta, in decreasing order, if either weight is unresolved."""
    variants, factors = [settings], RATIO_FACTORS
    if metric == "recall":
        factors = RECALL_RATIO_FACTORS
        if settings.implied_weight is None and settings.resolve_preset().implied:
            variants.append(replace(settings, implied_weight=RECALL_IMPLIED_WEIGHT))
    if settings.beta is None:
        return [Candidate(variant, (1 / factor, 1.0)) for variant in variants for factor in factors]
    return [Candidate(variant, (1.0, factor)) for variant in variants for factor in factors if settings.gamma is None]
