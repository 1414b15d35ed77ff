"""Recall and NDCG: whether the items that judges picked for an unseen item are among its nearest neighbours.

A survey mostly orders items that are already similar, so accuracy cannot detect unrelated items in a neighbour list.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.evaluation.folds import Fold
from poe_cvx.model.embedding import MAX_DISTANCES_PER_BATCH, Embedding
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.picks import compute_ridge_operator, count_picks

LIST_LENGTH = 10
LIST_METRICS = ("recall_at_10", "ndcg_at_10")
# The prefix of each method's keys in `Evaluation.scores`.
LIST_METHOD_PREFIXES = {
    "chance": "chance_",
    "popularity": "popularity_",
    "cosine": "cosine_",
    "ridge": "ridge_",
    "learned": "",
}
# For each metric, the total value of the first 0, 1 ... LIST_LENGTH ranks.
_CUMULATIVE_DISCOUNTS = np.array(
    [np.arange(LIST_LENGTH + 1), np.r_[0, np.cumsum(1 / np.log2(np.arange(LIST_LENGTH) + 2))]]
)


@dataclass(frozen=True, eq=False)
class RetrievalTask:
    """The unseen items of a fold as queries, and the training items that are relevant to each.

    Of the items picked for a query, the ten with the most picks net of rejections are relevant. Without that limit,
    a dense survey would make every item relevant. Any tie, of relevance or of similarity, scores its expectation under
    a random order. Each `score_*` method returns the `LIST_METRICS`, of shape (n_queries, 2).
    """

    queries: IntArray  # the study's item indices
    candidates: IntArray  # the same, of the training items
    relevances: list[tuple[IntArray, FloatArray]]  # per query: indices into `candidates`, and relevances up to 1

    @classmethod
    def from_fold(cls, fold: Fold, cosine: Embedding) -> "RetrievalTask | None":
        """Use the unseen items that have every source of the `cosine` baseline. Return None if there is no task."""
        if fold.train_items is None or len(fold.train_items) <= 2 * LIST_LENGTH:
            return None
        picks, rejections = (
            counts[:, fold.train_items] for counts in count_picks(fold.test.comparisons, len(cosine.items))
        )
        is_query = np.all([picks.sum(axis=1) > 0, *cosine.has_source.values()], axis=0)
        is_query[fold.train_items] = False
        queries, relevances = np.flatnonzero(is_query), []
        for query in queries:
            picked_indices = picks[[query]].nonzero()[1]
            net_picks = (picks[[query]] - rejections[[query]]).toarray()[0, picked_indices]
            relevances.append((picked_indices, _compute_expected_discounts(net_picks, net_picks)[0]))
        return cls(queries, fold.train_items, relevances) if len(queries) else None

    def score_embedding(self, embedding: Embedding) -> FloatArray:
        """Score the lists of nearest neighbours in `embedding`, which has all the study's items."""
        points = embedding.coordinates - embedding.coordinates.mean(axis=0)
        squared_norms = np.where(embedding.featureless, np.inf, np.square(points).sum(axis=1) + embedding.offsets)
        candidate_points, candidate_norms = points[self.candidates], squared_norms[self.candidates]
        return self._score_similarities(lambda queries: 2 * points[queries] @ candidate_points.T - candidate_norms)

    def score_baselines(self, cosine: Embedding, training: Comparisons) -> dict[str, FloatArray]:
        """Score each baseline, by method name. The `training` comparisons have indices into `candidates`."""
        picks = count_picks(training, len(self.candidates))[0].log1p()
        features = cosine.coordinates / np.sqrt(len(cosine.has_source))
        candidate_features = features[self.candidates]
        ridge_vectors = candidate_features + picks @ compute_ridge_operator(candidate_features) / picks.data.mean()
        return {
            "chance": self._score_fixed_ranking(np.zeros(len(self.candidates))),
            "popularity": self._score_fixed_ranking((picks > 0).sum(axis=1)),
            "cosine": self.score_embedding(cosine),
            "ridge": self._score_similarities(lambda queries: features[queries] @ ridge_vectors.T),
        }

    def _score_fixed_ranking(self, similarities: FloatArray) -> FloatArray:
        return self._score_similarities(lambda queries: np.tile(similarities, (len(queries), 1)))

    def _score_similarities(self, compute_similarities: Callable[[IntArray], FloatArray]) -> FloatArray:
        batch_size = max(1, MAX_DISTANCES_PER_BATCH // len(self.candidates))
        batches = np.split(self.queries, range(batch_size, len(self.queries), batch_size))
        rows = (row for batch in batches for row in compute_similarities(batch))
        return np.array(
            [
                _compute_expected_discounts(row[indices], row)
                @ relevances
                / _CUMULATIVE_DISCOUNTS[:, min(len(indices), LIST_LENGTH)]
                for row, (indices, relevances) in zip(rows, self.relevances, strict=True)
            ]
        )


def _compute_expected_discounts(values: FloatArray, all_values: FloatArray) -> FloatArray:
    """Return each metric's discount, of shape (2, len(values)), when `all_values` are ranked in decreasing order."""
    length = min(LIST_LENGTH, len(all_values))
    ranking = np.sort(-all_values[all_values >= np.partition(all_values, -length)[-length]])
    start, end = np.searchsorted(ranking, -values, "left"), np.searchsorted(ranking, -values, "right")
    totals = _CUMULATIVE_DISCOUNTS[:, end.clip(max=length)] - _CUMULATIVE_DISCOUNTS[:, start.clip(max=length)]
    return totals / (end - start).clip(1)
