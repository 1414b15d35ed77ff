"""The learned map, from the vectors of an item's sources to its coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.common.principal_axes import PrincipalAxes
from poe_cvx.data.items import Items
from poe_cvx.kernels.answers import ANSWER_SOURCE_NAME
from poe_cvx.kernels.ensemble import Ensemble, Part
from poe_cvx.kernels.fitted import FittedKernel, SourceSummaries, get_top_tags
from poe_cvx.kernels.imputation import SourceFeatures, VectorsBySource
from poe_cvx.kernels.short_texts import ShortTextExpander
from poe_cvx.model.embedding import Embedding


@dataclass(frozen=True, eq=False)
class LearnedMap:
    """A kernel's axes are N K_x, followed by sqrt(lambda) times the unit vectors of each of its sources' priors.

    The answers' prior has the last axes, under its own name.
    """

    ensemble: Ensemble
    factors: Sequence[FloatArray]  # as in a `Solution`
    rotations: Mapping[str, FloatArray] = field(default_factory=dict)  # by kernel name; the identity if absent

    @cached_property
    def prior_weights(self) -> dict[str, float]:
        """Each prior's lambda, by source name."""
        prior_factors = zip(self.ensemble.prior_names, self.factors[len(self.ensemble.parts) :], strict=True)
        return {name: float(np.square(factor).sum()) for name, factor in prior_factors}

    @cached_property
    def _projections(self) -> dict[str, list[FloatArray]]:
        """For each part of each kernel, the matrix that maps an item's vector to that part's term of N K_x."""
        return {
            name: [
                part.scale
                * part.source.compute_projection(factor, self.ensemble.training_features[part.source].vectors)
                for part in parts
            ]
            for (name, parts), factor in zip(self.ensemble.parts.items(), self.factors, strict=False)
        }

    @cached_property
    def _short_text_expander(self) -> ShortTextExpander | None:
        return ShortTextExpander.from_sources(self.ensemble.sources) if self.ensemble.impute else None

    def compute_principal_rotations(self) -> dict[str, FloatArray]:
        """Return the `rotations` that sort each kernel's axes by variance. Without a prior, the solver already has."""
        return {
            name: PrincipalAxes.from_points(self._embed_kernel(name, self.ensemble.training_features)[0]).axes
            for name, parts in self.ensemble.parts.items()
            if any(map(self._get_prior_weight, parts))
        }

    def embed_training_items(self, items: Items, is_compared: BoolArray) -> Embedding:
        """Embed the problem's own items. A kernel without features describes only those that are compared."""
        source_vectors = {
            source: (vectors, has_source if source.has_features else is_compared)
            for source, (vectors, has_source) in self.ensemble.training_vectors.items()
        }
        return self.embed_vectors(items, source_vectors)

    def embed_new_items(self, items: Items, summaries: Sequence[SourceSummaries]) -> Embedding:
        """The out-of-sample map: embed `items` from the `summaries` of their sources."""
        given = {source.builder.name: source.item_summaries for source in summaries}
        by_source = self._short_text_expander.expand_summaries(given) if self._short_text_expander else given
        source_vectors = {
            source: source.compute_vectors(by_source[source.name] if source.has_features else items.ids)
            for source in self.ensemble.sources
        }
        embedding = self.embed_vectors(items, source_vectors)
        has_source = {  # predicted tags are imputed, so the item still lacks them
            name: mask & [summary is not None for summary in given[name]] if name in given else mask
            for name, mask in embedding.has_source.items()
        }
        top_tags = get_top_tags(summaries, len(items))
        return replace(embedding, has_source=has_source, top_tags=top_tags, summaries=by_source)

    def embed_vectors(self, items: Items, source_vectors: VectorsBySource) -> Embedding:
        """Embed `items` from their vectors in each source's feature space."""
        features = self.ensemble.get_features(source_vectors)
        terms = {name: self._embed_kernel(name, features) for name in self.ensemble.parts}
        parts_by_name = dict(self.ensemble.parts)
        if weight := self.prior_weights.get(ANSWER_SOURCE_NAME):
            terms[ANSWER_SOURCE_NAME] = _embed_prior(self.ensemble.compute_answer_vectors(features), weight)
            parts_by_name[ANSWER_SOURCE_NAME] = self.ensemble.prior_parts
        blocks, offsets, axes, has_source, nonzero_kernel_masks = [], [], [], {}, []
        for name, parts in parts_by_name.items():
            block, offset = terms[name]
            blocks.append(block @ self.rotations[name] if name in self.rotations else block)
            offsets.append(offset)
            axes += [(name, axis + 1) for axis in range(block.shape[1])]
            has_source[name] = np.logical_or.reduce([source_vectors[part.source][1] for part in parts])
            if block.shape[1]:
                nonzero_kernel_masks.append(has_source[name])
        return Embedding(
            items,
            np.hstack(blocks),
            np.column_stack(offsets),
            tuple(axes),
            has_source,
            featureless=~np.logical_or.reduce(nonzero_kernel_masks or list(has_source.values())),
            has_priors=any(self.prior_weights.values()),
        )

    def _get_prior_weight(self, part: Part) -> float:
        return 0.0 if part.kappa is None else self.prior_weights[part.source.name]

    def _embed_kernel(
        self, name: str, features: Mapping[FittedKernel, SourceFeatures]
    ) -> tuple[FloatArray, FloatArray]:
        """Return one kernel's unrotated coordinates, of shape (n_items, n_axes), and offsets, of shape (n_items,)."""
        parts = self.ensemble.parts[name]
        projections = zip(parts, self._projections[name], strict=True)
        columns = [np.sum([features[part.source].vectors @ projection for part, projection in projections], axis=0)]
        offset = np.zeros(len(columns[0]))
        for part in parts:
            if weight := self._get_prior_weight(part):
                prior_columns, prior_offset = _embed_prior(features[part.source].unit_vectors, weight)
                columns.append(prior_columns)
                offset += prior_offset
        return np.hstack(columns), offset


def _embed_prior(unit_vectors: FloatArray, weight: float) -> tuple[FloatArray, FloatArray]:
    """Return the coordinates and offsets whose squared distances are `weight` times the prior's."""
    return np.sqrt(weight) * unit_vectors, weight * (1 - np.square(unit_vectors).sum(axis=1)).round(9).clip(0)
