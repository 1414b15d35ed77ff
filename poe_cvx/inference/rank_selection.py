"""Select the rank of the fits that correct a model's bias, by held-out likelihood.

`evaluate` recommends the lowest rank that is not significantly worse. That would leave out small dimensions, and with
them some of the bias.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.evaluation.fold_evaluator import CURVE_TOLERANCE
from poe_cvx.evaluation.folds import Fold, make_answer_folds
from poe_cvx.inference.evidence import compute_pair_distances, fit_distance_link
from poe_cvx.model.fitting import fit_embedding
from poe_cvx.model.mapping import LearnedMap
from poe_cvx.parallel import Workers, map_in_batches
from poe_cvx.study import Study

MAX_RANK = 6


def select_rank(study: Study, workers: Workers | None, progress: ProgressCallback | None) -> int | None:
    """Return the best rank, or None if it exceeds `MAX_RANK` or the answers cannot fill the folds."""
    try:
        folds = make_answer_folds(study)
        losses = map_in_batches(
            partial(_score_ranks, study), folds, "Dimensions, folds", workers, progress, 1, compute_intensive=True
        )
    except InputError:
        return None
    rank = int(np.argmin(np.sum(losses, axis=0))) + 1
    return rank if rank <= MAX_RANK else None


def _score_ranks(study: Study, fold: Fold) -> FloatArray:
    """Return the total log loss of the test answers for each rank from 1 to `MAX_RANK` + 1."""
    from poe_cvx.solvers.fixed_rank import iterate_rank_path  # scipy.optimize is slow to import

    prepared = fold.make_training_study(study).pose(replace(study.settings, tol=CURVE_TOLERANCE))
    weights, losses = fold.test.comparisons.weights, []
    for factors in iterate_rank_path(prepared.problem, fit_embedding(prepared).solution.factors, MAX_RANK + 1):
        embedding = LearnedMap(prepared.ensemble, factors).embed_training_items(prepared.items, prepared.is_compared)
        distances = compute_pair_distances(fold.test, embedding)
        losses.append(fit_distance_link(distances, weights).compute_log_loss(distances, weights))
    return np.pad(losses[::-1] or [0.0], (0, MAX_RANK + 1 - max(1, len(losses))), mode="edge")
