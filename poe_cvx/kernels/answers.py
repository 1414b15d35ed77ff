"""The answers as one more source: a prior that is small where an item was picked for items similar to the other.

See "The answers' prior" in docs/mathematics.md.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from poe_cvx.common.arrays import FloatArray
from poe_cvx.files.validation import validate_array
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.picks import compute_ridge_operator, count_picks

ANSWER_SOURCE_NAME = "answers:ridge"  # no kernel can have this name
MAX_ITEM_COUNT = 3_000  # the source has an axis for each item, and takes cubic time
MIN_COMPARED_FRACTION = 0.75  # the prior would keep uncompared items out of the lists
MAX_PICK_DENSITY = 0.1  # if more of all pairs are picked, a pick does not identify a neighbour
MIN_PARTIAL_CORRELATION = 0.05  # to which three standard errors are added
DIAGONAL_FACTOR = 1.25  # the diagonal of G, relative to the least that makes G semidefinite
SAME_FEATURES_ATOL = 1e-8  # on the squared distance between feature vectors of norm at most 1
MAX_DISTANCES_PER_BLOCK = 2**22


@dataclass(frozen=True, eq=False)
class AnswerSource:
    """Vectors whose inner products are proportional to the predicted picks between two items.

    Attributes
    ----------
    root : ndarray of shape (n, n)
        The training items' unit vectors. Their inner products are leave-one-out predictions.
    projection : ndarray of shape (n_features, n)
        The map from a new item's features to its vector.
    kappa : float
        As in `Prior`.
    """

    root: FloatArray
    projection: FloatArray
    kappa: float = 1.0

    @classmethod
    def from_comparisons(cls, comparisons: Comparisons, features: FloatArray) -> "AnswerSource | None":
        """Regress the picks on `features`. Return None if the source does not apply, or adds nothing to them."""
        n = len(features)
        if n > MAX_ITEM_COUNT or len(np.unique(comparisons.pairs)) < MIN_COMPARED_FRACTION * n:
            return None
        T = (count_picks(comparisons, n)[0] > 0).astype(float)  # counts would favour the most often offered items
        if T.nnz > MAX_PICK_DENSITY * n * n:
            return None
        operator = compute_ridge_operator(features)
        A = _compute_leave_one_out_weights(operator @ features.T)
        predictions = A @ T
        if not _has_item_effects(T.toarray(), A, predictions, features):
            return None
        G = (predictions + predictions.T) / 2
        np.fill_diagonal(G, 0)
        eigenvalues, eigenvectors = np.linalg.eigh(G)
        diagonal = -DIAGONAL_FACTOR * eigenvalues[0]
        singular_values = np.sqrt(1 + eigenvalues / diagonal)
        return cls(
            root=eigenvectors * singular_values @ eigenvectors.T,
            projection=(T @ operator).T @ eigenvectors / (diagonal * singular_values) @ eigenvectors.T,
        )

    def compute_unit_vectors(self, features: FloatArray, training_features: FloatArray) -> FloatArray:
        """Return the items' vectors, of norm at most 1.

        An item with the features of some training items gets the mean of their vectors. So training items and new
        items go through one map.
        """
        training_norms = np.square(training_features).sum(axis=1)
        block_size, blocks = 1 + MAX_DISTANCES_PER_BLOCK // len(self.root), []
        for block in np.split(features, range(block_size, len(features), block_size)):
            distances = np.square(block).sum(axis=1)[:, None] + training_norms - 2 * block @ training_features.T
            matches = sp.csr_array(distances < SAME_FEATURES_ATOL, dtype=float)
            match_counts = matches.sum(axis=1)
            vectors = matches @ self.root / match_counts.clip(1)[:, None]
            vectors[match_counts == 0] = block[match_counts == 0] @ self.projection
            blocks.append(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1))
        return np.vstack(blocks)

    def to_dict(self) -> dict[str, Any]:
        return {"root": self.root, "projection": self.projection, "kappa": self.kappa}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], item_count: int) -> "AnswerSource":
        if not 0 < stored["kappa"] < np.inf:
            raise ValueError(f"the kappa of {ANSWER_SOURCE_NAME} is not positive")
        return cls(
            validate_array(stored["root"], "f", item_count, item_count),
            validate_array(stored["projection"], "f", None, item_count),
            stored["kappa"],
        )


def _compute_leave_one_out_weights(hat_matrix: FloatArray) -> FloatArray:
    """Return A such that row i of A T is the prediction for item i of a regression on the other rows of T."""
    A = hat_matrix / (1 - hat_matrix.diagonal())[:, None]
    np.fill_diagonal(A, 0)
    return A


def _has_item_effects(T: FloatArray, A: FloatArray, predictions: FloatArray, features: FloatArray) -> bool:
    """Return whether `predictions` predict T beyond what the features of both items do, which W can learn."""
    feature_predictions = predictions @ A.T - A * A.T * T  # without the term through T[j, i]
    variables = [T, predictions, feature_predictions, features @ features.T]
    off_diagonal = ~np.eye(len(T), dtype=bool)
    precision = np.linalg.pinv(np.cov([variable[off_diagonal] for variable in variables]), hermitian=True)
    threshold = MIN_PARTIAL_CORRELATION + 3 * np.sqrt(2) / len(T)
    return bool(-precision[0, 1] > threshold * np.sqrt(precision[0, 0] * precision[1, 1]))
