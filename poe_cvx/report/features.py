"""The agreement of each single feature set with the judgements."""

from dataclasses import replace
from typing import Any

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.choices import FEATURELESS_KERNELS
from poe_cvx.common.errors import InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.dataset import Dataset
from poe_cvx.data.sources import Sources
from poe_cvx.evaluation import evaluate, make_folds
from poe_cvx.evaluation.means import compute_pooled_mean
from poe_cvx.kernels.fitted import FittedKernel, SourceSummaries
from poe_cvx.kernels.registry import list_default_kernels
from poe_cvx.model.embedding import Embedding
from poe_cvx.parallel import Workers
from poe_cvx.program.comparisons import compute_squared_distances
from poe_cvx.study import Study

ITEM_FOLD_COUNT = 5
EVALUATED_FOLD_COUNT = 3
MAX_CORRELATION_PAIRS = 100_000


def make_feature_study(
    study: Study, data: Dataset, workers: Workers | None, progress: ProgressCallback | None
) -> Study:
    """Return a study with one kernel per feature set: those of `study`, or the defaults of `data` if it has none."""
    names = tuple(source.builder.name for source in study.summaries if source.kind not in FEATURELESS_KERNELS)
    if names:
        return replace(study, joins={name: (name,) for name in names}).with_kernels(names)
    settings = replace(study.settings, kernels=list_default_kernels(data.sources))
    return _restrict_to_compared_items(Study.prepare(data, settings, workers, progress))


def make_design_study(study: Study) -> Study:
    """Return the study of the same answers without features."""
    settings = replace(
        study.settings, kernels=("design",), variance=None, delta=None, diagonal=False, beta=None, gamma=None
    )
    summaries = SourceSummaries.from_sources("design", Sources(study.items.ids), settings.kernel_options)
    return replace(study, summaries=(summaries,), joins={"design": ("design",)}, settings=settings)


def score_feature_sets(
    study: Study, data: Dataset, workers: Workers | None, progress: ProgressCallback | None
) -> list[dict[str, Any]]:
    """Return the scores of each feature set of a `make_feature_study`, in descending order of accuracy."""
    if not study.settings.has_features:
        if data.sources.find_images():
            raise InputError("the pictures count as features only if the kernel image is named")
        raise InputError("the data have no features, such as tags.csv or features/NAME.csv")
    study = _restrict_to_compared_items(study)
    # A beta or gamma that was given for other kernels does not apply to these.
    study = replace(study, settings=replace(study.settings, beta=None, gamma=None))
    design_embedding = make_design_study(study).learn().embedding
    folds, rows = make_folds(study, ITEM_FOLD_COUNT, "items")[:EVALUATED_FOLD_COUNT], []
    for source in study.fit_sources(study.settings.kernel_options):
        results = evaluate(study.with_kernels((source.name,)), folds, workers=workers, progress=progress).folds
        accuracy, error = compute_pooled_mean(folds, [result.correct for result in results])
        rows.append(
            {
                "name": source.name,
                "n_items": int(source.has_source.sum()),
                "correlation": _correlate_distances(source, design_embedding, study),
                "cosine_accuracy": compute_pooled_mean(
                    folds, [np.asarray(result.cosine_correct) for result in results]
                )[0],
                "accuracy": accuracy,
                "error": error,
            }
        )
    return sorted(rows, key=lambda row: -row["accuracy"])


def _restrict_to_compared_items(study: Study) -> Study:
    """Restrict a catalogue to its compared items, which `design` is fitted on, whatever the study's kernels."""
    core = study.training_study
    return core.subset(np.unique(core.survey.comparisons.pairs)) if len(core.items) > limits.MAX_DENSE_ITEMS else core


def _correlate_distances(source: FittedKernel, design_embedding: Embedding, study: Study) -> float:
    """Return the Spearman correlation between the source's cosine distances and the embedding's, on compared pairs."""
    from scipy.stats import spearmanr  # slow to import

    pairs = np.unique(np.sort(study.survey.comparisons.pairs.reshape(-1, 2)), axis=0)
    pairs = pairs[source.has_source[pairs].all(axis=1)]
    first, second = pairs[:: 1 + len(pairs) // MAX_CORRELATION_PAIRS].T
    distances = [
        compute_squared_distances(points, first, second)
        for points in (source.training_unit_vectors, design_embedding.coordinates)
    ]
    return float(spearmanr(*distances).statistic) if len(pairs) and np.ptp(distances, axis=1).all() else np.nan
