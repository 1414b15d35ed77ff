"""Interpretation of the principal axes: the extreme items, and the tags and words that correlate with each axis."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from poe_cvx.common.arrays import FloatArray
from poe_cvx.kernels.fitted import SourceSummaries
from poe_cvx.kernels.text import MAX_STORED_TAGS, BioKernel
from poe_cvx.model import Model
from poe_cvx.model.horseshoe import fit_line
from poe_cvx.report.correlations import compute_correlations, is_significant, rank_columns

MAX_ITEMS_PER_POLE = 5
MAX_TERMS_PER_POLE = 6
MIN_ITEMS_PER_TERM = 4
TERM_GROUP_KEYS = {"tag": "tags", "bio": "words"}  # the JSON key for each kind of kernel


@dataclass(frozen=True)
class AxisPole:
    """The low or the high end of an axis. The field names are JSON keys."""

    ids: list[str]  # the most extreme first
    names: list[str]
    terms: dict[str, list[str]]  # under "tags" and "words", the most correlated first


@dataclass(frozen=True)
class AxisDescription:
    index: int
    variance_fraction: float
    low: AxisPole
    high: AxisPole

    def to_dict(self) -> dict[str, Any]:
        poles = {"low": asdict(self.low), "high": asdict(self.high)}
        return {"number": self.index + 1, "variance": self.variance_fraction, **poles}


def describe_axes(model: Model, sources: Sequence[SourceSummaries], axis_count: int) -> list[AxisDescription]:
    """Describe up to `axis_count` principal axes. The first two are those of the map."""
    embedding = model.embedding
    item_indices, items = np.flatnonzero(~embedding.featureless), embedding.items
    points = model.principal_axes.project(embedding.coordinates[item_indices], axis_count)
    if not points.size:
        return []
    variance_fractions = points.var(axis=0) / embedding.coordinates[item_indices].var(axis=0).sum()
    # The map then shows this line. The first principal axis of a horseshoe misorders the items at its ends.
    if (line_positions := fit_line(model)) is not None:
        points[:, 0] = line_positions[item_indices]
    correlations_by_group = {
        TERM_GROUP_KEYS[source.kind]: _correlate_terms(_list_item_terms(source.select_items(item_indices)), points)
        for source in sources
        if source.kind in TERM_GROUP_KEYS
    }

    def describe_pole(axis: int, sign: int) -> AxisPole:
        item_count = min(MAX_ITEMS_PER_POLE, len(item_indices) // 2)
        extreme_indices = item_indices[np.argsort(-sign * points[:, axis], kind="stable")[:item_count]]
        terms = {
            group: [
                labels[index]
                for index in np.argsort(-sign * correlations[:, axis])[:MAX_TERMS_PER_POLE]
                if sign * correlations[index, axis] > 0
            ]
            for group, (labels, correlations) in correlations_by_group.items()
        }
        ids = [items.ids[index] for index in extreme_indices]
        return AxisPole(ids, [items.names[index] for index in extreme_indices], terms)

    return [
        AxisDescription(axis, float(fraction), describe_pole(axis, -1), describe_pole(axis, 1))
        for axis, fraction in enumerate(variance_fractions)
    ]


def list_training_term_groups(model: Model, sources: Sequence[SourceSummaries]) -> list[str]:
    """Return the groups of terms that `model` was learned from, whose correlation with its axes is no finding."""
    model_sources = {kernel.builder.source for kernel in model.kernels}
    return [
        TERM_GROUP_KEYS[source.kind]
        for source in sources
        if source.kind in TERM_GROUP_KEYS and source.builder.source in model_sources
    ]


def _list_item_terms(source: SourceSummaries) -> list[list[str]]:
    """Return each item's top tags, or the words of its biography."""
    if isinstance(builder := source.builder, BioKernel):
        return [[builder.words.get(term, term) for term in bag or ()] for bag in source.item_summaries]
    return [[tag.label.lower() for tag in (tags or ())[:MAX_STORED_TAGS]] for tags in source.item_summaries]


def _correlate_terms(item_terms: Sequence[Sequence[str]], points: FloatArray) -> tuple[list[str], FloatArray]:
    """Return the terms and their rank correlations with the coordinates, of shape (terms, axes).

    A correlation that fails `is_significant` is set to 0.
    """
    from sklearn.preprocessing import MultiLabelBinarizer  # slow to import

    has_terms = np.array([bool(terms) for terms in item_terms])
    binarizer, n = MultiLabelBinarizer(sparse_output=True), int(has_terms.sum())
    indicators = binarizer.fit_transform([terms for terms in item_terms if terms])
    counts = np.ravel(indicators.sum(axis=0))
    is_testable = (counts >= MIN_ITEMS_PER_TERM) & (counts < n)
    if not is_testable.any():
        return [], np.zeros((0, points.shape[1]))
    correlations = compute_correlations(sp.csr_array(indicators)[:, is_testable], rank_columns(points[has_terms]))
    return binarizer.classes_[is_testable].tolist(), correlations * is_significant(correlations, n, correlations.size)
