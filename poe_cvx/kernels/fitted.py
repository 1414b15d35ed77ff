"""Kernels that are fitted on training items, and their out-of-sample (Nystrom) extension to new items."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.common.choices import FEATURELESS_KERNELS
from poe_cvx.common.errors import InputError
from poe_cvx.common.memory import check_memory
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.sources import Sources
from poe_cvx.kernels.builder import KernelBuilder, KernelOptions
from poe_cvx.kernels.registry import make_builder, resolve_kernel_kind
from poe_cvx.program.kernel_matrix import EIGENVALUE_RTOL, KernelMatrix

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers

EXTENSION_BATCH_SIZE = 2_000  # new items whose kernel rows are in memory at once
ZERO_NORM_RTOL = 1e-6  # a centred vector below this fraction of the RMS norm counts as zero
DENSE_ARRAY_COUNT = 6  # n x n arrays in memory during a kernel's eigendecomposition


@dataclass(frozen=True, eq=False)
class FittedKernel:
    """One source's kernel K = RR'. An item that lacks the source gets the mean row of the items that have it."""

    name: str
    kind: str  # a key of registry.BUILDERS
    matrix: KernelMatrix
    has_source: BoolArray  # for each training item
    # A factory, so that a loaded model imports a builder's libraries only when it embeds a new item.
    get_builder: Callable[[], KernelBuilder[Any]]

    @cached_property
    def builder(self) -> KernelBuilder[Any]:
        return self.get_builder()

    @property
    def has_features(self) -> bool:
        """Whether the source describes the items, so that it can embed new ones."""
        return self.kind not in FEATURELESS_KERNELS

    @property
    def training_vectors(self) -> FloatArray:
        return self.matrix.root

    def compute_projection(self, factor: FloatArray, training_vectors: FloatArray) -> FloatArray:
        """Return the matrix that maps an item's vector to N K_x, for `factor` N and the imputed `training_vectors`."""
        return (factor @ training_vectors).T

    def compute_vectors(self, summaries: Sequence[Any]) -> tuple[FloatArray, BoolArray]:
        """Return the items' rows r_x of R, such that K_x = R r_x, and the mask of the items that have the source."""
        has_source = _compute_source_mask(self.builder, summaries)
        vectors = np.tile(self.mean, (len(summaries), 1))
        present_indices = np.flatnonzero(has_source)
        for start in range(0, len(present_indices), EXTENSION_BATCH_SIZE):
            block = present_indices[start : start + EXTENSION_BATCH_SIZE]
            vectors[block] = self._project_rows(self.builder.compute_rows([summaries[index] for index in block]))
        if not np.isfinite(vectors).all():
            raise InputError(f"kernel {self.name} is not finite for a new item; check the scale of its values")
        return vectors, has_source

    def compute_unit_vectors(self, vectors: FloatArray) -> FloatArray:
        """Return `vectors` centred and normalised. The row of an item at the mean is zero."""
        centred = (vectors - self.mean)[:, self._varying_column_mask]
        norms = np.linalg.norm(centred, axis=1, keepdims=True)
        return centred / np.where(norms > ZERO_NORM_RTOL * self._rms_norm, norms, np.inf)

    def compute_missing_fractions(self, vectors: FloatArray, has_source: BoolArray) -> FloatArray:
        """Return the fraction of each item's squared norm that is outside the training items' span, from 0 to 1."""
        return 1 - has_source * (np.square(vectors).sum(axis=1).clip(max=1) if self._has_unit_norm_rows else 1.0)

    @cached_property
    def _has_unit_norm_rows(self) -> bool:
        """Whether the kernel has a unit diagonal and the rows of R have norm 1, which rank truncation breaks."""
        return self.builder.has_unit_diagonal and np.allclose(
            np.square(self.matrix.root[self.has_source]).sum(axis=1), 1
        )

    @cached_property
    def training_unit_vectors(self) -> FloatArray:
        return self.compute_unit_vectors(self.matrix.root)

    @cached_property
    def _varying_column_mask(self) -> BoolArray:
        """The columns of R in which the training items differ by more than round-off."""
        variances = self.matrix.root.var(axis=0)
        return variances > EIGENVALUE_RTOL * variances.max(initial=0)

    @cached_property
    def _rms_norm(self) -> float:
        return float(np.linalg.norm(self.matrix.root)) / len(self.matrix) ** 0.5

    def recompute_training_vectors(self, ids: Sequence[str]) -> tuple[IntArray, FloatArray] | None:
        """Return the indices of some training items, and their vectors recomputed as for new items.

        `ids` are the ids of all training items. Return None if the builder cannot recompute any row.
        """
        present_indices = np.flatnonzero(self.has_source)
        root = self.matrix.root[present_indices]
        row_count = EXTENSION_BATCH_SIZE**2 // len(root)  # every item, unless there are thousands
        rows = self.builder.recompute_training_rows(
            [ids[index] for index in present_indices.tolist()], root[:row_count] @ root.T
        )
        return None if rows is None else (present_indices[: len(rows)], self._project_rows(rows))

    def _project_rows(self, rows: FloatArray) -> FloatArray:
        if rows.shape[1:] != (
            self.matrix.root.shape[1] if self.builder.has_explicit_features else len(self._pseudoinverse_transpose),
        ):
            raise InputError(f"the model's kernel {self.name} is corrupt; copy the model file again, or solve again")
        return rows if self.builder.has_explicit_features else rows @ self._pseudoinverse_transpose

    @cached_property
    def mean(self) -> FloatArray:
        """The vector of an item that lacks the source."""
        return self.matrix.root[self.has_source].mean(axis=0)

    @cached_property
    def _pseudoinverse_transpose(self) -> FloatArray:
        # The columns are scaled eigenvectors, so this clips new rows as the training matrix was clipped.
        root = self.matrix.root[self.has_source]
        return root / np.square(root).sum(axis=0)


@dataclass(frozen=True, eq=False)
class SourceSummaries:
    """One kernel's per-item summaries. They are read once, and can be fitted on any subset of the items."""

    kind: str
    builder: KernelBuilder[Any]
    item_summaries: Sequence[Any]  # None for an item that lacks the source
    _fits: dict[object, FittedKernel] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_sources(
        cls,
        name: str,
        sources: Sources,
        options: KernelOptions,
        workers: "Workers | None" = None,
        progress: ProgressCallback | None = None,
        training_count: int | None = None,
    ) -> "SourceSummaries":
        """Summarise every item for kernel `name`. `training_count` defaults to the number of items."""
        kind = resolve_kernel_kind(name, sources)
        builder = make_builder(kind, name, options)
        if builder.has_quadratic_memory:
            check_dense_kernel_size(
                name, len(sources.ids) if training_count is None else training_count, training_count is not None
            )
        sources.prepare_source(builder.source, workers, progress)
        summaries = builder.summarize_items(sources, workers, progress)
        if all(summary is None for summary in summaries):
            if path := sources.find_source_file(builder.source):
                raise InputError(f"{path} has no usable data for any item; add data, or omit kernel {name}")
            requirement = (
                f"{builder.source}.csv in {sources.data_directory}"
                if sources.data_directory
                else "a source for at least one item"
            )
            raise InputError(f"kernel {name} needs {requirement}; add it, or choose other kernels")
        return cls(kind, builder, summaries)

    def select_items(self, item_indices: Iterable[int]) -> "SourceSummaries":
        return replace(self, item_summaries=[self.item_summaries[index] for index in item_indices])

    def fit(self, options: KernelOptions, rank: int | None = None) -> FittedKernel:
        """Fit the kernel. If `rank` is given, a kernel without explicit features is truncated to that rank.

        The result is cached, since refits to other answers about the same items all need it.
        """
        if (options, rank) not in self._fits:
            self._fits[options, rank] = self._fit_kernel(options, rank)
        return self._fits[options, rank]

    def _fit_kernel(self, options: KernelOptions, rank: int | None) -> FittedKernel:
        if self.builder.has_quadratic_memory:
            check_dense_kernel_size(self.builder.name, len(self.item_summaries))
        builder = copy.copy(self.builder)
        builder.options = options
        present_summaries = [summary for summary in self.item_summaries if summary is not None]
        if present_summaries:
            builder.fit(present_summaries)
        has_source = np.array([summary is not None for summary in self.item_summaries])
        if builder.has_explicit_features:
            has_source = _compute_source_mask(builder, self.item_summaries)
        if not has_source.any():
            raise InputError(f"no training item has data for kernel {builder.name}; add data, or omit the kernel")
        if builder.has_explicit_features:
            present_rows = builder.compute_rows(
                [self.item_summaries[index] for index in np.flatnonzero(has_source).tolist()]
            )
        else:
            present_rows = KernelMatrix.from_gram(
                builder.compute_rows(present_summaries), builder.name, exact_zeros=builder.has_exact_zero_eigenvalues
            ).root
            present_rows = present_rows[:, -rank:] if rank else present_rows
        if not np.isfinite(present_rows).all():
            raise InputError(f"kernel {builder.name} overflows; scale its values down")
        root = np.tile(present_rows.mean(axis=0), (len(has_source), 1))
        root[has_source] = present_rows
        return FittedKernel(builder.name, self.kind, KernelMatrix(root), has_source, partial(copy.copy, builder))


def check_dense_kernel_size(name: str, item_count: int, counts_compared_items: bool = False) -> None:
    """Raise InputError if the kernel's n x n matrix would exceed the item limit or the available memory."""
    noun, remedy = (
        "compared items" if counts_compared_items else "items",
        "use fewer, or linear or cosine kernels of features",
    )
    limits.check_limit(item_count, limits.MAX_DENSE_ITEMS, f"{noun} for kernel {name}", remedy)
    check_memory(DENSE_ARRAY_COUNT * 8 * item_count**2, f"kernel {name} on {item_count:,} {noun}", remedy)


def _compute_source_mask(builder: KernelBuilder[Any], summaries: Sequence[Any]) -> BoolArray:
    return np.array([summary is not None and builder.has_known_features(summary) for summary in summaries], dtype=bool)


def get_top_tags(summaries: Iterable[SourceSummaries], n_items: int) -> tuple[str, ...]:
    """Return each item's highest-scoring tag, or "" if it has none or `tag` is not among the kernels."""
    item_tags = next((source.item_summaries for source in summaries if source.kind == "tag"), [None] * n_items)
    return tuple(tags[0].label if tags else "" for tags in item_tags)
