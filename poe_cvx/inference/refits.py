"""Refit a study to reweighted subsets of its answers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.survey import Survey
from poe_cvx.evaluation.fold_evaluator import EVALUATION_TOLERANCE
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.fitting import fit_embedding
from poe_cvx.parallel import Workers, map_in_batches
from poe_cvx.settings import Settings
from poe_cvx.study import Study

JUDGE_FOLD_COUNT = 5


def split_by_judge(survey: Survey, seed: int) -> list[BoolArray]:
    """Return a mask of each fold's comparisons. Those without a judge are in no fold."""
    judges = np.random.default_rng(seed).permutation(np.unique(survey.judges[survey.judges >= 0]))
    # Round-robin by answer count, so that the folds have similar sizes and their models similar scales.
    judges = judges[np.argsort(np.bincount(survey.judges + 1)[judges + 1], kind="stable")]
    fold_count = min(JUDGE_FOLD_COUNT, len(judges))
    return [np.isin(survey.judges, judges[fold::fold_count]) for fold in range(fold_count)]


def compute_procrustes_rotation(coordinates: FloatArray, points: FloatArray) -> FloatArray:
    """Return the partial isometry that best maps `coordinates` (n_items, n_axes) to `points` (n_items, n_dims)."""
    left, _, right = np.linalg.svd(coordinates.T @ (points - points.mean(axis=0)), full_matrices=False)
    return left @ right


def refit_embeddings(
    study: Study,
    settings: Settings,
    weight_factors: Sequence[FloatArray],
    label: str,
    workers: Workers | None,
    progress: ProgressCallback | None,
) -> list[Embedding]:
    """Return an embedding for each array of `weight_factors`, which multiplies the comparisons' weights.

    Every solve starts cold, so that the answers with a factor of 0 cannot leak into it.
    """
    return map_in_batches(
        partial(_refit_once, study, settings), weight_factors, label, workers, progress, 1, compute_intensive=True
    )


def _refit_once(study: Study, settings: Settings, weight_factors: FloatArray) -> Embedding:
    comparisons = study.survey.comparisons
    weights = comparisons.weights * weight_factors
    # The default gamma takes integer weights for vote counts, so round-off must not make them fractional.
    weights = np.where(np.isclose(weights, weights.round(), rtol=1e-12, atol=0), weights.round(), weights)
    survey = replace(study.survey, comparisons=replace(comparisons, weights=weights))
    prepared = replace(study, survey=survey[weight_factors > 0]).pose(
        replace(settings, tol=settings.tol or EVALUATION_TOLERANCE)
    )
    embedding = fit_embedding(prepared).training_embedding
    if not embedding.axes:
        raise InputError("a part of the answers alone puts every item at one point; add answers, or lower gamma")
    return embedding
