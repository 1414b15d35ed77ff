"""The survey: comparisons with the judge, the answer and the query that each belongs to."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.common.errors import DataWarning
from poe_cvx.program.comparisons import Comparisons, compute_edge_keys, find_matching_rows, index_pairs, is_degenerate

MIN_JUDGES_FOR_SPLIT = 20  # below this, cross-validation cannot hold out whole judges


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """Comparisons together with their provenance. Index it with an integer array or a mask to select comparisons.

    Attributes
    ----------
    comparisons : Comparisons
        The comparisons, with their weights and margins.
    answers : ndarray of int, shape (n_comparisons,)
        Answer label. Comparisons with equal labels are scored together, such as the two of an odd-one-out row.
    queries : ndarray of int, shape (n_comparisons,)
        Query label. Comparisons with equal labels come from one trial, such as all those of a ranking.
    judges : ndarray of int, shape (n_comparisons,)
        Index into `judge_names`, or -1 if the judge is unknown.
    judge_names : tuple of str
        The names of the judges.
    weighted : bool
        Whether the input had weights or margins.
    held_out : ndarray of bool of shape (n_comparisons,), or None
        True for the random questions that `collect` reserved for testing. None if there are none.
    derived : bool
        Whether some comparisons were derived from ratings or from a matrix.
    source_rows : ndarray of int of shape (n_comparisons,), or None
        The row number in its file that each comparison was read from. None if they were not all read from a file.
    """

    comparisons: Comparisons
    answers: IntArray
    queries: IntArray
    judges: IntArray
    judge_names: tuple[str, ...] = ()
    weighted: bool = False
    held_out: BoolArray | None = None
    derived: bool = False
    source_rows: IntArray | None = None

    @classmethod
    def from_comparisons(cls, comparisons: Comparisons, weighted: bool = False) -> "Survey":
        """Make a survey in which each comparison is a separate answer and query, by an unknown judge.

        Parameters
        ----------
        comparisons : Comparisons
        weighted : bool, default False
            Whether the input had weights or margins.

        Returns
        -------
        Survey
        """
        rows = np.arange(len(comparisons))
        return cls(comparisons, rows, rows, np.full(len(comparisons), -1), (), weighted)

    @classmethod
    def concatenate(cls, surveys: Sequence["Survey"]) -> "Survey":
        """Concatenate surveys of the same items. Judges are matched by name; answers and queries stay distinct.

        Parameters
        ----------
        surveys : sequence of Survey

        Returns
        -------
        Survey
        """
        names = tuple(dict.fromkeys(name for survey in surveys for name in survey.judge_names))
        index_by_name = {name: index for index, name in enumerate(names)}
        parts = [
            (
                survey.comparisons.pairs,
                survey.comparisons.weights,
                survey.comparisons.margins,
                survey.answers * len(surveys) + offset,
                survey.queries * len(surveys) + offset,
                np.array([*map(index_by_name.__getitem__, survey.judge_names), -1])[survey.judges],
            )
            for offset, survey in enumerate(surveys)
        ]
        pairs, weights, margins, answers, queries, judges = map(np.concatenate, zip(*parts, strict=True))
        weighted = any(survey.weighted for survey in surveys)
        held_out_mask = np.concatenate(
            [np.zeros(len(survey), bool) if survey.held_out is None else survey.held_out for survey in surveys]
        )
        held_out = held_out_mask if held_out_mask.any() else None
        derived = any(survey.derived for survey in surveys)
        row_arrays = [survey.source_rows for survey in surveys if survey.source_rows is not None]
        source_rows = np.concatenate(row_arrays) if len(row_arrays) == len(surveys) else None
        comparisons = Comparisons(pairs, weights, margins)
        return cls(comparisons, answers, queries, judges, names, weighted, held_out, derived, source_rows)

    def __repr__(self) -> str:
        return f"<Survey of {len(self):,} comparisons from {len(self.judge_names):,} named judges>"

    def __len__(self) -> int:
        return len(self.comparisons)

    @property
    def n_answers(self) -> int:
        """The number of distinct answers."""
        return len(np.unique(self.answers))

    @property
    def has_many_judges(self) -> bool:
        """Whether every answer has a judge, and there are enough judges to split by judge instead of by question."""
        return bool((self.judges >= 0).all()) and len(np.unique(self.judges)) >= MIN_JUDGES_FOR_SPLIT

    def __getitem__(self, rows: IntArray | BoolArray) -> "Survey":
        return replace(
            self,
            comparisons=self.comparisons[rows],
            answers=self.answers[rows],
            queries=self.queries[rows],
            judges=self.judges[rows],
            held_out=None if self.held_out is None else self.held_out[rows],
            source_rows=None if self.source_rows is None else self.source_rows[rows],
        )

    def find_source_rows(self, comparisons: Comparisons) -> IntArray | None:
        """Return the first of `source_rows` that states each comparison, or None if there are no `source_rows`.

        Parameters
        ----------
        comparisons : Comparisons
            Each must occur in the survey.
        """
        return None if self.source_rows is None else self.source_rows[find_matching_rows(comparisons, self.comparisons)]

    def label_questions(self) -> IntArray:
        """Label each comparison with its question, the unit that a split by comparison never divides.

        A question is a connected component of comparisons, linked by being repeats, opposites or parts of one query.

        Returns
        -------
        ndarray of int, shape (n_comparisons,)
            Consecutive labels from 0.
        """
        from scipy.sparse import coo_array  # slow to import
        from scipy.sparse.csgraph import connected_components

        key_nodes = np.unique(_compute_undirected_keys(self.comparisons.pairs), return_inverse=True)[1]
        query_nodes = len(self) + np.unique(self.queries, return_inverse=True)[1]
        adjacency = coo_array((np.ones(len(self)), (key_nodes, query_nodes)), shape=(2 * len(self),) * 2)
        return np.unique(connected_components(adjacency, directed=False)[1][key_nodes], return_inverse=True)[1]

    def is_asked_in(self, other: "Survey") -> BoolArray:
        """Find the answers that overlap another survey.

        Parameters
        ----------
        other : Survey
            A survey of the same items.

        Returns
        -------
        ndarray of bool, shape (n_comparisons,)
            Whether `other` contains any comparison of the same answer, or the opposite of one.
        """
        keys = _compute_undirected_keys(np.vstack([self.comparisons.pairs, other.comparisons.pairs]))
        return ~self.reduce_all_by_answer(~np.isin(keys[: len(self)], keys[len(self) :]))

    def reduce_all_by_answer(self, mask: BoolArray) -> BoolArray:
        """Compute the logical AND of `mask` within each answer.

        Parameters
        ----------
        mask : ndarray of bool, shape (n_comparisons,)

        Returns
        -------
        ndarray of bool, shape (n_comparisons,)
            Whether `mask` is true for every comparison of the same answer.
        """
        has_false_entry = np.zeros(self.answers.max(initial=0) + 1, dtype=bool)
        has_false_entry[self.answers[~mask]] = True
        return ~has_false_entry[self.answers]

    @property
    def answer_weights(self) -> FloatArray:
        """The weight of each comparison divided by the number of comparisons in its answer, shape (n_comparisons,)."""
        return self.comparisons.weights / np.bincount(self.answers)[self.answers]

    def right(self, coordinates: FloatArray, offsets: FloatArray | None = None) -> BoolArray:
        """Test which answers an embedding predicts correctly. A tie counts as incorrect.

        Parameters
        ----------
        coordinates : ndarray, shape (n_items, n_dimensions)
        offsets : ndarray, optional
            The embedding's `offsets`, which add to the squared distances.

        Returns
        -------
        ndarray of bool, shape (n_comparisons,)
            Whether every comparison of the same answer is satisfied.
        """
        return self.reduce_all_by_answer(self.comparisons.is_satisfied(coordinates, offsets))

    def compute_accuracy(self, is_correct: BoolArray, mask: BoolArray | bool = True) -> float:
        """Compute the weighted fraction of answers that are correct.

        Parameters
        ----------
        is_correct : ndarray of bool, shape (n_comparisons,)
            The result of `right`.
        mask : ndarray of bool of shape (n_comparisons,), or bool, default True
            The comparisons to include.

        Returns
        -------
        float
            The accuracy, or nan if `mask` selects no weight.
        """
        weights = self.answer_weights * mask
        return float(weights[is_correct].sum() / weights.sum()) if weights.any() else np.nan

    def compute_accuracy_ceiling(self) -> float:
        """Compute the accuracy of the majority vote, an upper bound for any embedding on these answers.

        Returns
        -------
        float
        """
        question_labels, votes = self._count_votes(self.answer_weights)
        return float(np.maximum.reduceat(votes, np.unique(question_labels, return_index=True)[1]).sum() / votes.sum())

    def compute_agreement(self) -> tuple[float, float]:
        """Measure the agreement between repeated answers. Integer weights count as repeats.

        Returns
        -------
        repeated_fraction : float
            The fraction of answers whose question was answered more than once.
        agreement : float
            The probability that such an answer agrees with another to the same question, or nan if there are none.
        """
        has_integer_weights = (self.comparisons.weights % 1 == 0).all()
        question_labels, votes = self._count_votes(
            self.answer_weights / (1 if has_integer_weights else self.comparisons.weights)
        )
        vote_totals = np.bincount(question_labels, votes)[question_labels]
        if not (is_repeated := vote_totals > 1.5).any():
            return 0.0, np.nan
        agreement = np.average((votes[is_repeated] - 1) / (vote_totals[is_repeated] - 1), weights=votes[is_repeated])
        return float(votes[is_repeated].sum() / votes.sum()), float(agreement)

    def _count_votes(self, weights: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return the question label and the total weight of each distinct response, sorted by label."""
        pairs = self.comparisons.pairs
        # A single comparison competes with its opposite; an odd-one-out answer, with others on the same three items.
        is_single = np.bincount(self.answers)[self.answers] == 1
        triple_labels = np.unique(np.sort(pairs[:, [0, 1, 3]]), axis=0, return_inverse=True)[1]
        question_keys = np.where(is_single, _compute_undirected_keys(pairs), -1 - triple_labels)
        # A response is identified by the pair that it judges closest.
        responses, response_indices = np.unique(
            np.column_stack([question_keys, index_pairs(pairs)[0]]), axis=0, return_inverse=True
        )
        return np.unique(responses[:, 0], return_inverse=True)[1], np.bincount(response_indices, weights).astype(float)

    def select_items(self, items: IntArray, n_items: int) -> "Survey":
        """Restrict the survey to the answers whose items are all in `items`.

        Parameters
        ----------
        items : ndarray of int, shape (n_selected,)
            Indices of the items to keep.
        n_items : int
            The number of items before the selection.

        Returns
        -------
        Survey
            Its item indices refer to positions in `items`.
        """
        new_indices = np.full(n_items, -1)
        new_indices[items] = np.arange(len(items))
        reindexed = replace(self, comparisons=replace(self.comparisons, pairs=new_indices[self.comparisons.pairs]))
        return reindexed[self.reduce_all_by_answer(reindexed.comparisons.pairs.min(axis=1) >= 0)]

    def drop_unusable(self) -> "Survey":
        """Drop the answers that are degenerate or have zero weight.

        Returns
        -------
        Survey

        Warns
        -----
        DataWarning
            If there are degenerate comparisons.
        """
        is_valid = self.reduce_all_by_answer(~is_degenerate(self.comparisons.pairs))
        if not is_valid.all():
            message = f"dropped {(~is_valid).sum():,} degenerate comparisons, which name the same item twice"
            warnings.warn(message, DataWarning, stacklevel=2)
        return self[is_valid & (self.comparisons.weights > 0)]


def _compute_undirected_keys(pairs: IntArray) -> IntArray:
    """Return a key for each comparison that is equal for its repeats and its opposites."""
    return np.minimum(*compute_edge_keys(pairs))
