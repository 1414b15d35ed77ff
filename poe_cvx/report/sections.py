"""The JSON data of the report's shorter sections."""

import re
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from poe_cvx.common.arrays import IntArray
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.dataset import Dataset
from poe_cvx.evaluation import Evaluation
from poe_cvx.evaluation.learning_curve import LearningCurve
from poe_cvx.evaluation.means import compute_pooled_mean
from poe_cvx.evaluation.shepard import ShepardDiagram, compute_shepard_diagram
from poe_cvx.inference import Uncertainty, judge_reliability
from poe_cvx.inference.judges import CREDIBLE_LEVEL, MIN_FLAG_LIKELIHOOD_RATIO
from poe_cvx.kernels.encoded import EncodedKernel
from poe_cvx.model import Model
from poe_cvx.order.groups import find_item_components
from poe_cvx.parallel import Workers
from poe_cvx.program.comparisons import index_pairs
from poe_cvx.settings import Settings
from poe_cvx.study import Study

# A pseudonymous id, such as P07 or subject_12. Any other id (a name, an address, a platform id) may identify a person.
_PSEUDONYM_PATTERN = re.compile(
    r"([a-z]|pp|id|sub|subj|subject|participant|judge|rater|user)?[ _-]?\d{1,4}", re.IGNORECASE
)
STABILITY_NEIGHBOUR_COUNT = 5
MAX_SUFFICIENT_GAIN = 0.01  # in held-out accuracy, from twice the answers
UNUSABLE = "unusable"  # the cause for an answer that names an item twice, or has weight 0
FLAG_RULE = (
    f"the {CREDIBLE_LEVEL:.0%} interval of their reliability reached down to 50%, and their answers were over "
    f"{MIN_FLAG_LIKELIHOOD_RATIO} times as likely from a coin as from a typical judge"
)
_REPORTED_SETTINGS = ("kernels", "loss", "constraints", "variance", "diagonal", "paper", "beta", "gamma", "tol", "seed")


def summarize_data(study: Study, data: Dataset, model: Model) -> dict[str, Any]:
    """Return the counts of `study`, and of what it and `model` leave out of `data`."""
    survey = study.survey
    pairs = survey.comparisons.pairs
    answer_counts = _count_answers_by_item(study)
    answers_per_item = answer_counts[answer_counts > 0]
    dropped_counts = {**data.dropped_counts, UNUSABLE: data.survey.n_answers - survey.n_answers}
    repeated_fraction, agreement = survey.compute_agreement()
    return {
        "n_items": len(study.items),
        "n_compared_items": len(answers_per_item),
        "n_answers": survey.n_answers,
        "n_comparisons": len(survey),
        "n_judges": len(np.unique(survey.judges[survey.judges >= 0])),
        "fewest_answers_an_item": int(answers_per_item.min()),
        "median_answers_an_item": int(np.median(answers_per_item)),
        "n_unlinked_groups": len(find_item_components(pairs)),
        "repeated_share": repeated_fraction,
        "agreement": agreement,
        "ceiling": survey.compute_accuracy_ceiling(),
        "weighted": survey.weighted,
        "derived": survey.derived,
        "n_ratings": len(data.ratings) if data.ratings else 0,
        "n_catalogue_items": len(data.items),
        "n_unmapped_items": int(model.embedding.featureless.sum()),
        "dropped": {cause: count for cause, count in dropped_counts.items() if count},
    }


def summarize_sufficiency(study: Study, curve: LearningCurve | None, has_structure: bool) -> dict[str, Any]:
    """Decide whether there are enough answers, and list the items that have at most one."""
    answer_counts, items = _count_answers_by_item(study), study.items
    rare_indices = sorted(np.flatnonzero(answer_counts <= 1).tolist(), key=answer_counts.__getitem__)
    return {
        "enough": bool(has_structure and curve and curve.gain < MAX_SUFFICIENT_GAIN),
        "max_gain": MAX_SUFFICIENT_GAIN,
        "rare_items": [
            {"id": items.ids[index], "name": items.names[index], "answers": int(answer_counts[index])}
            for index in rare_indices
        ],
    }


def _count_answers_by_item(study: Study) -> IntArray:
    """Return how many answers involve each item. For ratings, an answer is one judge's rating of a pair."""
    survey, item_count = study.survey, len(study.items)
    pairs, labels = survey.comparisons.pairs, survey.answers
    if survey.derived:
        labels = (np.column_stack(index_pairs(pairs)) * (len(survey.judge_names) + 1) + survey.judges[:, None]).ravel()
        pairs = pairs.reshape(-1, 2)
    return np.bincount(np.unique(labels[:, None] * item_count + pairs) % item_count, minlength=item_count)


def summarize_accuracy(evaluation: Evaluation, settings: Settings) -> dict[str, Any]:
    """Return the accuracies pooled over the answers of all folds, as in the curves."""
    results = evaluation.folds
    folds, scores = [result.fold for result in results], evaluation.scores
    accuracy, error = compute_pooled_mean(folds, [result.correct for result in results])
    cosine_correct = [result.cosine_correct for result in results if result.cosine_correct is not None]
    option_counts = [1 + np.bincount(fold.test.answers)[fold.test.answers] for fold in folds]
    return {
        "split": folds[0].split,
        "n_folds": len(folds),
        "uncontradicted_only": not settings.resolve_preset().score_contradicted,
        "accuracy": accuracy,
        "error": error,
        "cosine_accuracy": compute_pooled_mean(folds, cosine_correct)[0] if cosine_correct else None,
        "chance": compute_pooled_mean(folds, [1 / counts for counts in option_counts])[0],
        "log_loss": scores["log_loss"],
        "chance_log_loss": scores["chance_log_loss"],
        "certified": all(result.certified for result in results),
    }


def summarize_learning_curve(curve: LearningCurve) -> dict[str, Any]:
    return {
        "split": curve.split,
        "n_folds": curve.n_folds,
        "answers": curve.answers,
        "accuracy": curve.accuracy,
        "error": curve.error,
        "n_answers": curve.n_answers,
        "accuracy_now": curve.accuracy_now,
        "accuracy_doubled": curve.accuracy_doubled,
        "gain": curve.gain,
    }


def summarize_uncertainty(uncertainty: Uncertainty) -> dict[str, Any]:
    return {
        "resamples": len(uncertainty.resamples),
        "unit": uncertainty.unit,
        "level": uncertainty.level,
        "rank": uncertainty.rank,
        "coverage": uncertainty.coverage_statement,
        "neighbours": min(STABILITY_NEIGHBOUR_COUNT, int((~uncertainty.embedding.featureless).sum()) - 1),
        "neighbour_stability": float(uncertainty.stability(STABILITY_NEIGHBOUR_COUNT).mean()),
    }


def summarize_judges(study: Study, workers: Workers | None, progress: ProgressCallback | None) -> list[dict[str, Any]]:
    """Return a record per judge, the least reliable first.

    Its "label" is safe to publish: the id if all ids are pseudonymous, and otherwise the rank.
    """
    judges = judge_reliability(study, workers, progress)
    is_pseudonymous = all(_PSEUDONYM_PATTERN.fullmatch(judge.judge) for judge in judges)
    return [
        asdict(judge) | {"label": judge.judge if is_pseudonymous else f"#{rank}"}
        for rank, judge in enumerate(judges, 1)
    ]


def fit_shepard_diagram(study: Study, data: Dataset, model: Model, dims: int | None) -> ShepardDiagram:
    """Return the diagram of a fit in `dims` dimensions, or of `model` if its settings fix the rank or exclude one."""
    settings = study.settings
    if dims and not (settings.rank or settings.diagonal or settings.prior):
        model = study.learn(replace(settings, rank=dims))
    return compute_shepard_diagram(model, data)


def summarize_certificate(model: Model) -> dict[str, Any]:
    certificate, setting_values = model.solution.certificate, model.settings.to_dict()
    return {
        "objective": certificate.objective,
        "bound": certificate.bound,
        "gap": certificate.gap,
        **{name: setting_values[name] for name in _REPORTED_SETTINGS},
        "rank": model.settings.rank,
        "finished": model.solution.is_finished,
        "why_stopped": model.solution.stop_message,
        "ranks": model.ranks,
        "encoders": {
            kernel.name: kernel.builder.encoder.to_dict()
            for kernel in model.kernels
            if isinstance(kernel.builder, EncodedKernel) and kernel.builder.encoder
        },
        "prior_weights": model.map.prior_weights,
        "n_constraints": len(model.answers),
        "n_implied": model.n_implied,
    }
