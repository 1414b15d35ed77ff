"""Candidate questions. A question is a row of item indices (anchor, a, b)."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from poe_cvx.common.arrays import BoolArray, IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.files.tables import read_table
from poe_cvx.program.comparisons import Comparisons

QUESTION_COLUMNS = ("anchor", "a", "b")
# Oversampling is the number of candidates per selected question. It grows linearly with the answers per item, because
# selecting from a large pool would exploit the estimation error of a fit to few answers.
MIN_OVERSAMPLING, OVERSAMPLING_SLOPE, MAX_OVERSAMPLING = 8, 2.7, 128
MAX_CANDIDATES = 500_000
ITEM_QUOTA_FACTOR = 1.1  # the limit on an item's occurrences in a batch, relative to the mean


def read_questions(path: str | Path, items: ItemIndex) -> IntArray:
    """Read questions from a table, for the `among` parameter of `next_questions`.

    Parameters
    ----------
    path : str or Path
        A table of item ids with the columns anchor, a and b, or anchor, closer and farther.
    items : ItemIndex
        The lookup from ids to indices, such as `data.sources`.

    Returns
    -------
    ndarray of shape (n_questions, 3)
        Item indices (anchor, a, b). Rows with an unknown id are dropped.

    Raises
    ------
    InputError
        If the file cannot be read, a row repeats an item, or no row remains.
    """
    table = read_table(path, QUESTION_COLUMNS, {"closer": "a", "farther": "b"})
    questions = items.get_indices(table, *QUESTION_COLUMNS).T
    is_matched = questions.min(axis=1) >= 0
    if (is_degenerate := is_matched & _has_duplicate_item(questions)).any():
        raise table.make_row_error(
            int(is_degenerate.argmax()), "this question names an item twice; change it or delete the row"
        )
    if not is_matched.any():
        raise InputError(f"{path} has no question whose three ids all match items; add rows of item ids")
    return questions[is_matched]


def validate_questions(among: ArrayLike, n_items: int) -> IntArray:
    """Return `among` as an int64 array of shape (n_questions, 3), or raise InputError."""
    questions = np.asarray(among)
    if questions.shape[1:] != (3,) or not len(questions) or questions.dtype.kind not in "iu":
        raise InputError(
            f"among has shape {questions.shape} and dtype {questions.dtype}; "
            "expected integer item indices of shape (n_questions, 3), with at least one row"
        )
    if questions.min() < 0 or questions.max() >= n_items or _has_duplicate_item(questions).any():
        raise InputError(f"each row of among must hold three distinct item indices, from 0 to {n_items - 1}")
    return questions.astype(np.int64)


def sample_candidates(
    n_items: int, n: int, answers: Comparisons, allowed_questions: IntArray | None, rng: np.random.Generator
) -> IntArray:
    """Return at least `n` questions in random order. They are distinct and unanswered, unless fewer than `n` are."""
    oversampling = min(MIN_OVERSAMPLING + OVERSAMPLING_SLOPE * len(answers) / n_items, MAX_OVERSAMPLING)
    candidate_count = min(int(oversampling * n), MAX_CANDIDATES)
    sample_size = candidate_count + len(answers)  # so that enough remain after dropping the answered ones
    if allowed_questions is None:
        questions = _sample_questions(n_items, sample_size, rng)
    else:
        unique_indices = np.unique(_encode_questions(allowed_questions, n_items), return_index=True)[1]
        questions = allowed_questions[rng.permutation(unique_indices)[:sample_size]]
    answered_keys, key_counts = np.unique(_encode_questions(_extract_questions(answers), n_items), return_counts=True)
    keys = _encode_questions(questions, n_items)
    is_answered = np.isin(keys, answered_keys)
    if np.count_nonzero(~is_answered) >= n:
        return questions[~is_answered][:candidate_count]
    answer_counts = np.zeros(len(questions))
    answer_counts[is_answered] = key_counts[np.searchsorted(answered_keys, keys[is_answered])]
    return questions[np.resize(np.argsort(answer_counts, kind="stable"), n)]


def select_balanced_questions(ranked_questions: IntArray, n: int) -> IntArray:
    """Greedily select `n` questions in rank order, subject to a quota per item that is relaxed after each pass."""
    item_counts = [0] * (int(ranked_questions.max()) + 1)
    quota = ITEM_QUOTA_FACTOR * 3 * n / len(np.unique(ranked_questions))
    selected_questions: list[list[int]] = []
    remaining_questions = ranked_questions.tolist()
    while len(selected_questions) < n:
        skipped_questions = []
        for question in remaining_questions:
            if len(selected_questions) < n and all(item_counts[item] < quota for item in question):
                selected_questions.append(question)
                for item in question:
                    item_counts[item] += 1
            else:
                skipped_questions.append(question)
        remaining_questions, quota = skipped_questions, 1.2 * quota + 1
    return np.array(selected_questions)


def _sample_questions(n_items: int, size: int, rng: np.random.Generator) -> IntArray:
    """Sample `size` questions without replacement, or all of them if there are fewer."""
    n_pairs = (n_items - 1) * (n_items - 2) // 2
    flat_indices = rng.choice(n_items * n_pairs, min(size, n_items * n_pairs), replace=False)
    anchors, pair_indices = np.divmod(flat_indices, n_pairs)
    triangle_rows = ((1 + np.sqrt(1 + 8 * pair_indices)) // 2).astype(np.int64)  # in the strict lower triangle
    options = np.column_stack([pair_indices - triangle_rows * (triangle_rows - 1) // 2, triangle_rows])
    return np.column_stack([anchors, options + (options >= anchors[:, None])])


def _extract_questions(answers: Comparisons) -> IntArray:
    """Return the questions of the comparisons whose two pairs have an item in common, which is the anchor."""
    rows = np.vstack([answers.pairs[:, order] for order in ([0, 1, 2, 3], [1, 0, 2, 3], [0, 1, 3, 2], [1, 0, 3, 2])])
    return rows[rows[:, 0] == rows[:, 2]][:, [0, 1, 3]]


def _encode_questions(questions: IntArray, n_items: int) -> IntArray:
    """Return an integer key per question that is invariant to swapping a and b."""
    anchors, a, b = questions.T
    return (anchors * n_items + np.minimum(a, b)) * n_items + np.maximum(a, b)


def _has_duplicate_item(questions: IntArray) -> BoolArray:
    return (questions == np.roll(questions, 1, axis=1)).any(axis=1)
