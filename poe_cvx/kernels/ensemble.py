"""Combine fitted sources into the kernels of a problem: scaling, joining, imputation and priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.kernels.answers import ANSWER_SOURCE_NAME, AnswerSource
from poe_cvx.kernels.design import DESIGN
from poe_cvx.kernels.fitted import FittedKernel
from poe_cvx.kernels.imputation import SourceFeatures, VectorsBySource, impute_design_vectors, impute_features
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.program.prior import Prior
from poe_cvx.program.weights import NoiseModel

MIN_PRIOR_FEATURES = 3  # a cosine of fewer features carries little information


class Part(NamedTuple):
    """One source's term in a kernel. Its matrix is multiplied by `scale`; `kappa` is None if it has no prior."""

    source: FittedKernel
    scale: float = 1.0
    kappa: float | None = None


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The kernels of a problem. Each has one W, and is the sum of its parts."""

    parts: Mapping[str, tuple[Part, ...]]  # by kernel name
    impute: bool = False  # whether missing sources and short descriptions are imputed
    answer_source: AnswerSource | None = None

    @classmethod
    def from_sources(
        cls,
        kernels: Mapping[str, Sequence[FittedKernel]],
        noise: NoiseModel,
        *,
        scale: bool,
        impute: bool,
        priors: bool,
    ) -> tuple["Ensemble", float]:
        """Return the ensemble and its noise floor. With `scale`, every kernel is scaled to that floor."""
        parts, kernel_floors = {}, []
        for name, sources in kernels.items():
            source_floors = [noise.estimate_floor(source.matrix) for source in sources]
            source_scales = _compute_equalizing_scales(source_floors) if scale else [1.0] * len(sources)
            parts[name] = tuple(map(Part, sources, source_scales))
            is_join = len(sources) > 1
            kernel_floors.append(
                noise.estimate_floor(cls({name: parts[name]}).matrices[0]) if is_join else source_floors[0]
            )
        floor, visited_sources = _compute_geometric_mean(kernel_floors), set()
        kernel_scales = _compute_equalizing_scales(kernel_floors) if scale else [1.0] * len(kernels)
        for name, kernel_scale in zip(kernels, kernel_scales, strict=True):
            scaled_parts = []
            for part in parts[name]:
                is_eligible = priors and part.source not in visited_sources and _can_have_prior(part.source)
                kappa = noise.compute_kappa(part.source.training_unit_vectors, floor) if is_eligible else None
                scaled_parts.append(Part(part.source, part.scale * kernel_scale, kappa))
                visited_sources.add(part.source)
            parts[name] = tuple(scaled_parts)
        return cls(parts, impute), floor

    def with_answer_source(self, comparisons: Comparisons, noise: NoiseModel, noise_floor: float) -> "Ensemble":
        """Return the ensemble with the answers' prior, if it applies to `comparisons` and predicts them."""
        if not self.prior_parts:
            return self
        source = AnswerSource.from_comparisons(comparisons, self._stack_unit_vectors(self.training_features))
        if source and (kappa := noise.compute_kappa(source.root, noise_floor)):
            return replace(self, answer_source=replace(source, kappa=kappa))
        return self

    def refit_answer_source(self, comparisons: Comparisons) -> "Ensemble":
        """Return the ensemble with its answers' prior computed from `comparisons`, or dropped if it does not apply."""
        assert self.answer_source
        source = AnswerSource.from_comparisons(comparisons, self._stack_unit_vectors(self.training_features))
        return replace(self, answer_source=source and replace(source, kappa=self.answer_source.kappa))

    @cached_property
    def sources(self) -> tuple[FittedKernel, ...]:
        """The distinct sources. One may be part of several kernels."""
        return tuple(dict.fromkeys(part.source for parts in self.parts.values() for part in parts))

    @cached_property
    def matrices(self) -> tuple[KernelMatrix, ...]:
        return tuple(map(self._join_parts, self.parts.values()))

    @cached_property
    def prior_parts(self) -> tuple[Part, ...]:
        return tuple(part for parts in self.parts.values() for part in parts if part.kappa is not None)

    @property
    def prior_names(self) -> list[str]:
        """The source name of each of the `priors`."""
        return [part.source.name for part in self.prior_parts] + [ANSWER_SOURCE_NAME] * bool(self.answer_source)

    @cached_property
    def priors(self) -> tuple[Prior, ...]:
        if not self.answer_source:
            return self.feature_priors
        answer_prior = Prior(self.compute_answer_vectors(self.training_features), self.answer_source.kappa)
        return (*self.feature_priors, answer_prior)

    @cached_property
    def feature_priors(self) -> tuple[Prior, ...]:
        return tuple(
            Prior(self.training_features[part.source].unit_vectors, part.kappa or 0.0) for part in self.prior_parts
        )

    @property
    def scales(self) -> dict[str, float]:
        """The scale of each part, by kernel name or, in a join, as "source in kernel"."""
        return {
            name if len(parts) == 1 else f"{part.source.name} in {name}": part.scale
            for name, parts in self.parts.items()
            for part in parts
        }

    @property
    def training_vectors(self) -> VectorsBySource:
        return {source: (source.training_vectors, source.has_source) for source in self.sources}

    @cached_property
    def training_features(self) -> dict[FittedKernel, SourceFeatures]:
        return self._compute_features(self.training_vectors)

    def get_features(self, source_vectors: VectorsBySource) -> dict[FittedKernel, SourceFeatures]:
        """Return the learned map's input for each source. That of the training items is cached."""
        is_training = all(vectors is source.training_vectors for source, (vectors, _) in source_vectors.items())
        return self.training_features if is_training else self._compute_features(source_vectors)

    def compute_answer_vectors(self, features: Mapping[FittedKernel, SourceFeatures]) -> FloatArray:
        """Return the items' unit vectors in the `answer_source`, from the result of `get_features`."""
        assert self.answer_source
        return self.answer_source.compute_unit_vectors(
            self._stack_unit_vectors(features), self._stack_unit_vectors(self.training_features)
        )

    def _stack_unit_vectors(self, features: Mapping[FittedKernel, SourceFeatures]) -> FloatArray:
        """Return vectors whose inner product is the mean cosine over the sources that have a prior."""
        blocks = [features[part.source].unit_vectors for part in self.prior_parts]
        return np.hstack(blocks) / np.sqrt(len(blocks))

    def _compute_features(self, source_vectors: VectorsBySource) -> dict[FittedKernel, SourceFeatures]:
        features, prior_sources = {}, {part.source for part in self.prior_parts}
        for source, (vectors, _) in source_vectors.items():
            if self.impute and source.has_features:
                features[source] = impute_features(source_vectors, source)
            elif self.impute and source.kind == DESIGN:
                features[source] = impute_design_vectors(source_vectors, source)
            else:
                features[source] = SourceFeatures(
                    vectors, source.compute_unit_vectors(vectors) if source in prior_sources else vectors[:, :0]
                )
        return features

    def _join_parts(self, parts: Sequence[Part]) -> KernelMatrix:
        matrices = [self._get_imputed_matrix(part.source).scale_by(part.scale) for part in parts]
        return matrices[0] if len(parts) == 1 else KernelMatrix(np.hstack([matrix.root for matrix in matrices]))

    def _get_imputed_matrix(self, source: FittedKernel) -> KernelMatrix:
        vectors = self.training_features[source].vectors
        return source.matrix if vectors is source.training_vectors else KernelMatrix(vectors)


def _can_have_prior(source: FittedKernel) -> bool:
    return source.has_features and source.matrix.root.shape[1] >= MIN_PRIOR_FEATURES


def _compute_geometric_mean(floors: list[float]) -> float:
    """Return the geometric mean of the positive `floors`, or 0 if there is none."""
    positive_floors: FloatArray = np.array([floor for floor in floors if floor > 0])
    return float(np.prod(positive_floors ** (1 / len(positive_floors)))) if len(positive_floors) else 0.0


def _compute_equalizing_scales(floors: list[float]) -> list[float]:
    """Return the scales that make the `floors` equal. A single kernel has a scale of 1."""
    return [_compute_geometric_mean(floors) / floor if floor else 1.0 for floor in floors]
