"""Diagnostics of a fitted model: the most violated comparisons, and each judge's agreement with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.data.survey import Survey
from poe_cvx.program.comparisons import merge_duplicates


@dataclass(frozen=True)
class Violation:
    """A comparison that the embedding violates. The field names are JSON keys.

    Attributes
    ----------
    items : tuple of str
        The labels (a, b, c, d) of a comparison that requires d(a, b) < d(c, d).
    votes : float
        The total weight of its duplicates.
    excess : float
        d(a, b) - d(c, d).
    """

    items: tuple[str, ...]
    votes: float
    excess: float


@dataclass(frozen=True)
class JudgeAgreement:
    """One judge's agreement with the embedding. The field names are JSON keys.

    Attributes
    ----------
    judge : str
        The judge's name.
    answers : int
        The number of the judge's answers.
    agreement : float
        The weighted fraction of those that the embedding satisfies.
    """

    judge: str
    answers: int
    agreement: float


def most_violated(
    survey: Survey, coordinates: FloatArray, labels: Sequence[str], count: int = 10, offsets: FloatArray | None = None
) -> list[Violation]:
    """Find the comparisons that an embedding violates by the largest amounts.

    Parameters
    ----------
    survey : Survey
    coordinates : ndarray of shape (n_items, n_dimensions)
    labels : sequence of str, of length n_items
        The name or id under which each item is reported.
    count : int, default 10
        The maximum number of violations to return.
    offsets : ndarray of shape (n_items,), optional
        A term that each item adds to its squared distances, as in `Embedding.offsets`.

    Returns
    -------
    list of Violation
        In descending order of `excess`, with duplicates merged.
    """
    violated = merge_duplicates(survey.comparisons[~survey.comparisons.is_satisfied(coordinates, offsets)])
    excess = -violated.compute_distance_differences(coordinates, offsets)
    return [
        Violation(tuple(labels[item] for item in violated.pairs[row]), float(violated.weights[row]), float(excess[row]))
        for row in np.argsort(-excess, kind="stable")[:count]
    ]


def judge_agreement(survey: Survey, is_correct: BoolArray) -> list[JudgeAgreement]:
    """Compute the fraction of each judge's answers that an embedding satisfies.

    Parameters
    ----------
    survey : Survey
        Comparisons without a judge are ignored.
    is_correct : ndarray of bool, shape (n_comparisons,)
        Whether each comparison is satisfied, as `survey.right(coordinates, offsets)` returns it.

    Returns
    -------
    list of JudgeAgreement
        In ascending order of `agreement`.
    """
    has_judge = survey.judges >= 0
    judges, weights = survey.judges[has_judge], survey.answer_weights[has_judge]
    total_weights, correct_weights = np.bincount(judges, weights), np.bincount(judges, weights * is_correct[has_judge])
    answer_counts = np.bincount(judges[np.unique(survey.answers[has_judge], return_index=True)[1]])
    agreements = [
        JudgeAgreement(
            survey.judge_names[judge], int(answer_counts[judge]), float(correct_weights[judge] / total_weights[judge])
        )
        for judge in np.flatnonzero(total_weights)
    ]
    return sorted(agreements, key=lambda entry: (entry.agreement, -entry.answers))
