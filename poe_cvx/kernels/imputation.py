"""Imputation of missing or sparse sources from an item's nearest training items by cosine similarity.

Such an item's vector has a small norm. Without imputation it would be embedded near the centre, always with the
same few neighbours.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.kernels.fitted import FittedKernel

VectorsBySource = Mapping[
    FittedKernel, tuple[FloatArray, BoolArray]
]  # per source: the result of `FittedKernel.compute_vectors`
IMPUTATION_NEIGHBOUR_COUNT = 20
MAX_DONOR_COUNT = 5_000  # training items to impute from, evenly spaced
MAX_COSINES_PER_BLOCK = 2**22
IMPUTATION_ATOL = 1e-7


class SourceFeatures(NamedTuple):
    """One source's input to the learned map, with one row per item."""

    vectors: FloatArray
    unit_vectors: FloatArray  # for the prior; the norm is below 1 for an item that lacks the source


def impute_features(vectors_by_source: VectorsBySource, source: FittedKernel) -> SourceFeatures:
    """Return the imputed features of `source`. Training items and new items are treated identically."""
    vectors, has_source = vectors_by_source[source]
    missing_fractions, unit_vectors = (
        source.compute_missing_fractions(vectors, has_source),
        source.compute_unit_vectors(vectors),
    )
    imputed_vectors = vectors
    for block, donors, weights in _iterate_donors(vectors_by_source, source, missing_fractions > IMPUTATION_ATOL):
        if imputed_vectors is vectors:  # callers recognise unchanged vectors by identity
            imputed_vectors = vectors.copy()
        imputed_vectors[block] += missing_fractions[block, None] * (weights @ source.matrix.root[donors] - source.mean)
        lacks_source = ~has_source[block]
        unit_vectors[block[lacks_source]] = weights[lacks_source] @ source.training_unit_vectors[donors]
    return SourceFeatures(imputed_vectors, unit_vectors)


def impute_design_vectors(vectors_by_source: VectorsBySource, source: FittedKernel) -> SourceFeatures:
    """Return the design kernel's sparse vectors, with a mixture of training items' indicators for each new item."""
    vectors, has_source = vectors_by_source[source]
    if vectors is not source.training_vectors:
        for block, donors, weights in _iterate_donors(vectors_by_source, source, ~has_source):
            scatter = eye_array(len(has_source), format="csc")[:, block]
            vectors = vectors + scatter @ weights @ source.training_vectors[donors]
    return SourceFeatures(vectors, np.zeros((len(has_source), 0)))


def _iterate_donors(
    vectors_by_source: VectorsBySource, source: FittedKernel, is_incomplete: BoolArray
) -> Iterator[tuple[IntArray, IntArray, csr_array]]:
    """Yield blocks of the incomplete items that have features, the donors of `source`, and their weights."""
    kernels = [kernel for kernel in vectors_by_source if kernel.has_features]
    indices = np.flatnonzero(is_incomplete & np.any([vectors_by_source[kernel][1] for kernel in kernels], axis=0))
    if not len(indices):
        return
    donors = np.flatnonzero(source.has_source)
    donors = donors[:: 1 + (len(donors) - 1) // MAX_DONOR_COUNT]
    donor_unit_vectors = np.hstack([kernel.training_unit_vectors[donors] for kernel in kernels])
    block_size = 1 + MAX_COSINES_PER_BLOCK // len(donors)
    for block in (indices[start : start + block_size] for start in range(0, len(indices), block_size)):
        unit_vectors = np.hstack(
            [kernel.compute_unit_vectors(vectors_by_source[kernel][0][block]) for kernel in kernels]
        )
        yield block, donors, _compute_donor_weights(unit_vectors @ donor_unit_vectors.T)


def _compute_donor_weights(cosines: FloatArray) -> csr_array:
    """Return row-stochastic weights that decay to 0 just beyond each row's nearest donors."""
    rank = min(IMPUTATION_NEIGHBOUR_COUNT + 1, cosines.shape[1])
    cutoffs, maxima = np.partition(cosines, -rank)[:, -rank], cosines.max(axis=1)
    rows, columns = np.nonzero(cosines > np.minimum(cutoffs, maxima - IMPUTATION_ATOL)[:, None])  # all may be tied
    neighbour_cosines = cosines[rows, columns]
    weights = np.square((neighbour_cosines - cutoffs[rows]).clip(0)) + IMPUTATION_ATOL * (
        neighbour_cosines > maxima[rows] - IMPUTATION_ATOL
    )
    return csr_array((weights / np.bincount(rows, weights)[rows], (rows, columns)), shape=cosines.shape)
