"""Solve a fitted problem again without some of its answers or items. It needs only what a model's file holds."""

from dataclasses import replace

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.fitting import Fit, fit_embedding
from poe_cvx.program.comparisons import Comparisons, compute_edge_keys, index_pairs

HOLDOUT_TOLERANCE = 1e-2


def refit_without_answers(fit: Fit, answers: Comparisons, exclude_pairs: bool = False) -> Embedding | None:
    """Refit without `answers` or, with `exclude_pairs`, without any row that has one of their pairs."""
    prepared = fit.prepared
    return _refit(
        fit, compute_retained_fractions(prepared.problem.comparisons, prepared.n_implied, answers, exclude_pairs)
    )


def refit_without_items(fit: Fit, is_held_out: BoolArray) -> Embedding | None:
    """Refit without any row that has a held-out item. Such an item is then embedded from its features alone."""
    return _refit(fit, np.where(is_held_out[fit.prepared.problem.comparisons.pairs].any(axis=1), 0.0, 1.0))


def compute_retained_fractions(
    comparisons: Comparisons, n_implied: int, answers: Comparisons, exclude_pairs: bool = False
) -> FloatArray:
    """Return the fraction of each row's weight that is not from `answers`.

    An implied row is retained while its closer pair is still observed.
    """
    pairs = np.vstack([comparisons.pairs, answers.pairs])
    is_observed = np.arange(len(comparisons)) < len(comparisons) - n_implied
    row_keys, answer_keys = np.split(np.unique(compute_edge_keys(pairs)[0], return_inverse=True)[1], [len(comparisons)])
    removed_weights = np.bincount(answer_keys, answers.weights, len(pairs))[row_keys]
    removed_fractions = removed_weights / np.bincount(row_keys, comparisons.weights)[row_keys]
    fractions = np.where(removed_fractions < 1 - 1e-9, 1 - removed_fractions, 0)
    row_pairs, answer_pairs = np.split(np.column_stack(index_pairs(pairs)), [len(comparisons)])
    if exclude_pairs:
        fractions[np.isin(row_pairs, answer_pairs).any(axis=1)] = 0
    closer = row_pairs[:, 0]
    fractions[~is_observed] = np.isin(closer[~is_observed], closer[is_observed & (fractions > 0)])
    return fractions


def _refit(fit: Fit, weight_fractions: FloatArray) -> Embedding | None:
    """Return the training items' embedding from a low-accuracy solve, or None if no row is left."""
    if not (mask := weight_fractions > 0).any():
        return None
    prepared = fit.prepared.with_settings(solver="gradient", tol=HOLDOUT_TOLERANCE, max_seconds=None, max_iter=None)
    comparisons, multipliers = prepared.problem.comparisons, fit.solution.multipliers
    remaining = replace(comparisons, weights=comparisons.weights * weight_fractions)[mask]
    implied_count = int(mask[len(mask) - prepared.n_implied :].sum())
    prepared = replace(prepared, problem=replace(prepared.problem, comparisons=remaining), n_implied=implied_count)
    start = replace(fit.solution, multipliers=multipliers._replace(alpha=(multipliers.alpha * weight_fractions)[mask]))
    if prepared.ensemble.answer_source:  # it was computed from all the answers
        ensemble = prepared.ensemble.refit_answer_source(prepared.observed_comparisons)
        prepared = replace(prepared, ensemble=ensemble, problem=replace(prepared.problem, priors=ensemble.priors))
        start = replace(start, factors=start.factors[: len(ensemble.parts) + len(ensemble.priors)])
    return fit_embedding(prepared, start).training_embedding
