"""Reweight the words of a short text by how well they predict the other sources, and predict its tags.

TF-IDF favours rare words. In a long text their noise averages out; in one sentence, a name or a city outweighs the
topic. Everything here is estimated from the training items' sources, and not from the comparisons.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.kernels.fitted import FittedKernel
from poe_cvx.kernels.text import BioKernel, Tag, TermCounts

SHORT_TEXT_FRACTION = 0.125  # of the median number of distinct terms in a training text
# An estimate from n items is shrunk by n / (n + pseudocount), since that of a rare word is mostly chance.
COHERENCE_PSEUDOCOUNT, CORRELATION_PSEUDOCOUNT = 20, 2
MIN_RELATIVE_WEIGHT = 0.05
TERM_BATCH_SIZE = 1_000


@dataclass(frozen=True, eq=False)
class ShortTextExpander:
    """Rewrites the summaries of new items whose only source is a text much shorter than the training texts."""

    text_source: FittedKernel
    text_builder: BioKernel
    other_sources: Sequence[FittedKernel]

    @classmethod
    def from_sources(cls, sources: Sequence[FittedKernel]) -> "ShortTextExpander | None":
        """Return None if none of `sources` is a text kernel that expands short texts."""
        for source in sources:
            if (
                source.kind == "bio"
                and isinstance(builder := source.builder, BioKernel)
                and builder.expands_short_texts
            ):
                return cls(source, builder, [other for other in sources if other is not source and other.has_features])
        return None

    def expand_summaries(self, summaries: Mapping[str, Sequence[Any]]) -> Mapping[str, Sequence[Any]]:
        """Return `summaries`, by source name, with those short texts reweighted and their items' tags predicted."""
        texts = list(summaries[self.text_source.name])
        indices = [
            index
            for index, text in enumerate(texts)
            if text and not self._has_other_source(summaries, index) and self._is_short_and_new(text)
        ]
        expanded = {**summaries, self.text_source.name: texts}
        for source in self.other_sources:
            if source.kind == "tag":
                tags = expanded[source.name] = list(summaries[source.name])
                for index in indices:
                    counts, words = self._reweight_terms(texts[index], self._tag_correlations), self.text_builder.words
                    tags[index] = [Tag(words.get(term, term), count) for term, count in counts.items()] or None
        for index in indices:
            texts[index] = self._reweight_terms(texts[index], self._coherences) or texts[index]
        return expanded

    def _has_other_source(self, summaries: Mapping[str, Sequence[Any]], index: int) -> bool:
        return any(
            (summary := summaries[source.name][index]) is not None and source.builder.has_known_features(summary)
            for source in self.other_sources
        )

    def _is_short_and_new(self, text: TermCounts) -> bool:
        """A training text must keep its certified coordinates, however short it is."""
        known_count = sum(term in self.text_builder.terms for term in text)
        if known_count >= SHORT_TEXT_FRACTION * self._median_term_count:
            return False
        candidates = self._short_training_vectors
        return not np.isclose((candidates @ self.text_builder.compute_vector(text).T).data, 1).any()

    def _reweight_terms(self, text: TermCounts, relevances: Mapping[str, float]) -> TermCounts:
        """Return the counts whose term frequencies are those of `text` times the squared `relevances`."""
        is_log = self.text_builder.options.term_counts == "log"
        terms = [term for term in text if relevances.get(term, 0) > 0]
        counts = np.array([text[term] for term in terms])
        weights = (np.log1p(counts) if is_log else counts) * np.square([relevances[term] for term in terms])
        weights /= weights.max(initial=0) or 1.0
        new_counts = (np.expm1(weights) if is_log else weights).tolist()
        return {terms[index]: new_counts[index] for index in np.flatnonzero(weights >= MIN_RELATIVE_WEIGHT)}

    @cached_property
    def _median_term_count(self) -> float:
        return float(np.median(np.diff(self.text_builder.vectors.indptr)))

    @cached_property
    def _short_training_vectors(self) -> csr_array:
        vectors = self.text_builder.vectors
        return vectors[np.flatnonzero(np.diff(vectors.indptr) < SHORT_TEXT_FRACTION * self._median_term_count)]

    @cached_property
    def _coherences(self) -> dict[str, float]:
        """For each term, the mean cosine of two items that use it: in the other sources, or else in their texts."""
        targets = np.hstack([source.training_unit_vectors for source in self.other_sources or [self.text_source]])
        targets = targets[self.text_source.has_source]
        rows = np.flatnonzero(targets.any(axis=1))
        if len(rows) < 2:
            return {}
        targets, usage = targets[rows] - targets[rows].mean(axis=0), self.text_builder.vectors[rows].T.tocsr()
        batches = (usage[start : start + TERM_BATCH_SIZE] for start in range(0, usage.shape[0], TERM_BATCH_SIZE))
        # The sums over pairs of distinct items: the square of a sum, less the sum of squares.
        cosine_sums = np.concatenate([np.square(batch @ targets).sum(axis=1) for batch in batches])
        cosine_sums -= usage.power(2) @ np.square(targets).sum(axis=1)
        pair_weights, item_counts = np.square(usage.sum(axis=1)) - usage.power(2).sum(axis=1), np.diff(usage.indptr)
        means = cosine_sums / np.where(item_counts > 1, pair_weights, np.inf)
        return dict(zip(self.text_builder.terms, _shrink(means, item_counts, COHERENCE_PSEUDOCOUNT), strict=True))

    @cached_property
    def _tag_correlations(self) -> dict[str, float]:
        """For each term, the correlation over items of its weight in the text with its weight in the tags."""
        source = next(source for source in self.other_sources if source.kind == "tag")
        has_both = source.has_source & self.text_source.has_source
        builders: list[tuple[FittedKernel, Any]] = [(self.text_source, self.text_builder), (source, source.builder)]
        terms = [term for term in self.text_builder.terms if term in builders[1][1].terms]
        if not terms or not has_both.any():
            return {}
        first, second = (
            builder.vectors[np.flatnonzero(has_both[kernel.has_source])][:, [builder.terms[term] for term in terms]]
            for kernel, builder in builders
        )
        scales = np.sqrt((_compute_covariances(first, first) * _compute_covariances(second, second)).clip(0))
        correlations = _compute_covariances(first, second) / np.where(scales > 0, scales, np.inf)
        item_counts = (first * second > 0).sum(axis=0)
        return dict(zip(terms, _shrink(correlations, item_counts, CORRELATION_PSEUDOCOUNT), strict=True))


def _compute_covariances(first: csr_array, second: csr_array) -> FloatArray:
    """Return the covariance of each column of `first` with the same column of `second`."""
    return (first * second).mean(axis=0) - first.mean(axis=0) * second.mean(axis=0)


def _shrink(estimates: FloatArray, item_counts: IntArray, pseudocount: int) -> list[float]:
    return (estimates * item_counts / (item_counts + pseudocount)).tolist()
