"""Ranking of songs by KL divergence from a query, and the test of whether a song matches every word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray

RANKING_METHODS = ("every-word", "kl")
# Relevance feedback weights; the query has weight 1. At -1, a negative example would cancel a query for a similar song.
POSITIVE_FEEDBACK_WEIGHT, NEGATIVE_FEEDBACK_WEIGHT = 1.0, -0.5
MIN_PROBABILITY = np.finfo(np.float32).tiny

WordGroup = Sequence[int]  # word indices treated as one event, whose probability is their sum


class RankingQuery(NamedTuple):
    included_groups: Sequence[WordGroup] = ()
    excluded_groups: Sequence[WordGroup] = ()
    example: FloatArray | None = None  # a multinomial
    positive_examples: Sequence[FloatArray] = ()  # multinomials
    negative_examples: Sequence[FloatArray] = ()  # multinomials


def compute_ranking_costs(
    log_probabilities: FloatArray, query: RankingQuery
) -> tuple[FloatArray | None, FloatArray | None]:
    """Return each song's ranking cost and KL(query || song). Either is None if it has no terms.

    `log_probabilities` has shape (n_words, n_songs). The query distribution is uniform over the groups, where an
    excluded group stands for its complement; or it is `query.example`; or, given both, it is their mean. The cost is
    that divergence plus the weighted divergences from the means of the positive and of the negative examples. Each term
    is divided by its standard deviation over the songs, since otherwise the word term would dominate.
    """
    has_query = query.included_groups or query.excluded_groups or query.example is not None
    divergences = _compute_divergences(log_probabilities, query) if has_query else None
    terms = [
        weight
        * _scale_to_unit_std(_compute_divergences(log_probabilities, RankingQuery(example=np.mean(examples, axis=0))))
        for weight, examples in (
            (POSITIVE_FEEDBACK_WEIGHT, query.positive_examples),
            (NEGATIVE_FEEDBACK_WEIGHT, query.negative_examples),
        )
        if examples
    ]
    if not terms:
        return divergences, divergences
    return np.sum(terms if divergences is None else [*terms, _scale_to_unit_std(divergences)], axis=0), divergences


def match_all_words(log_probabilities: FloatArray, query: RankingQuery) -> BoolArray:
    """Return a mask of the songs for which every included group, and no excluded group, exceeds uniform probability."""
    matches = np.ones(log_probabilities.shape[1], dtype=bool)
    for groups, is_included in ((query.included_groups, True), (query.excluded_groups, False)):
        for group in groups:
            matches &= (
                _compute_group_probability(log_probabilities, group) > len(group) / len(log_probabilities)
            ) == is_included
    return matches


def argsort_smallest(values: FloatArray, count: int) -> IntArray:
    """Return the indices of the `count` smallest values in stable ascending order."""
    if not 0 < count < len(values):
        return np.argsort(values, kind="stable")[:count]
    candidates = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return candidates[np.argsort(values[candidates], kind="stable")[:count]]


def _compute_divergences(log_probabilities: FloatArray, query: RankingQuery) -> FloatArray:
    included_groups, excluded_groups = (
        {tuple(group) for group in groups} for groups in (query.included_groups, query.excluded_groups)
    )
    component_count = bool(included_groups or excluded_groups) + (query.example is not None)
    group_mass = 1 / component_count / max(len(included_groups) + len(excluded_groups), 1)
    distribution = np.zeros(len(log_probabilities))
    if query.example is not None:
        distribution += query.example / query.example.sum() / component_count
    distribution[[group[0] for group in included_groups if len(group) == 1]] += group_mass
    support = np.flatnonzero(distribution)
    rows = log_probabilities if len(support) == len(distribution) else log_probabilities[support]
    # einsum sums in the same order for every song, so identical songs tie exactly, and it is single-threaded.
    divergences = distribution[support] @ np.log(distribution[support]) - np.einsum(
        "w,ws->s", distribution[support].astype(np.float32), rows
    )
    group_probabilities = [
        _compute_group_probability(log_probabilities, group) for group in included_groups if len(group) > 1
    ]
    for probability in group_probabilities + [
        1 - _compute_group_probability(log_probabilities, group) for group in excluded_groups
    ]:
        divergences += group_mass * np.log(group_mass / np.maximum(probability, MIN_PROBABILITY))
    return divergences


def _scale_to_unit_std(values: FloatArray) -> FloatArray:
    return values / (values.std() or 1)


def _compute_group_probability(log_probabilities: FloatArray, group: WordGroup) -> FloatArray:
    return np.exp(log_probabilities[list(group)]).sum(axis=0, dtype=np.float64)
