"""Embedded items, the distance between them, and nearest-neighbour search."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.common.errors import InputError, check_integer
from poe_cvx.common.principal_axes import PrincipalAxes
from poe_cvx.common.text import normalize_text, quote_for_message, warn_unmatched_ids
from poe_cvx.data.items import Items
from poe_cvx.data.sources import Sources

MAX_DISTANCES_PER_BATCH = 2**25


@dataclass(frozen=True)
class Neighbour:
    """One entry in an item's list of nearest items.

    Attributes
    ----------
    index : int
        Its index among the searched items.
    id, name : str
    distance : float
        The Euclidean distance, which is the square root of the paper's d(i, j).
    shares : dict of str to float
        Each kernel's fraction of the squared distance.
    """

    index: int
    id: str
    name: str
    distance: float
    shares: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    """Items with coordinates. A squared distance is that of two rows of `coordinates`, plus both items' `offsets`.

    An offset is 0 unless the item lacks a source that has a prior. It then represents an axis that only this item
    uses, which keeps the item from being a hub at the centre.

    Attributes
    ----------
    items : Items
    coordinates : ndarray of shape (n_items, n_axes)
    kernel_offsets : ndarray of shape (n_items, n_kernels)
    axes : tuple of (str, int)
        Each column's kernel, and its number within that kernel, from 1.
    has_source : dict of str to ndarray of shape (n_items,)
        For each kernel, whether each item has its source.
    featureless : ndarray of shape (n_items,)
        Whether the item has no source. It is then at the mean, and is never returned as a neighbour.
    top_tags : tuple of str
        Each item's top tag, or "" if it has none.
    has_priors : bool
        If false, every offset under this model is 0.
    ignore_missing_kernels : bool
        Whether these items, as queries, are compared only on the kernels that they have.
    summaries : mapping of str to sequence
        For new items, each source's item summaries.
    media : Sources or None
        The images and audio of new items.
    kernel_loadings : ndarray of shape (n_kernels, n_axes) or None
        Each kernel's fraction of each axis, if an axis can mix the kernels.
    """

    items: Items
    coordinates: FloatArray
    kernel_offsets: FloatArray
    axes: tuple[tuple[str, int], ...]
    has_source: dict[str, BoolArray]
    featureless: BoolArray
    top_tags: tuple[str, ...] = ()
    has_priors: bool = False
    ignore_missing_kernels: bool = False
    summaries: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    media: Sources | None = None
    kernel_loadings: FloatArray | None = None

    def __repr__(self) -> str:
        return f"<Embedding of {len(self.items):,} items on {len(self.axes):,} axes>"

    @property
    def axis_names(self) -> list[str]:
        """A name such as `tag_1` for each column of `coordinates`."""
        return [f"{kernel}_{axis}" for kernel, axis in self.axes]

    @cached_property
    def offsets(self) -> FloatArray:
        """The term that each item adds to all its squared distances, of shape (n_items,)."""
        return self.kernel_offsets.sum(axis=1)

    @cached_property
    def variances(self) -> FloatArray:
        """The variance along each axis, of shape (n_axes,)."""
        return self.coordinates.var(axis=0)

    def compute_kernel_fractions(
        self, axis_values: FloatArray, kernel_values: FloatArray | float = 0.0
    ) -> dict[str, float]:
        """Return each kernel's fraction of a total.

        Parameters
        ----------
        axis_values : ndarray of shape (n_axes,)
            Each axis's term of the total, such as `variances`.
        kernel_values : ndarray of shape (n_kernels,) or float
            A further term for each kernel.
        """
        sums = self._kernel_loadings @ axis_values + kernel_values
        return dict(zip(self.has_source, (sums / (sums.sum() or 1.0)).tolist(), strict=True))

    def leading_axes(self, dims: int) -> IntArray:
        """Return the indices of the columns of largest variance.

        Parameters
        ----------
        dims : int

        Returns
        -------
        ndarray of shape (min(dims, n_axes),)
            In order of decreasing variance.

        Raises
        ------
        InputError
            If `dims` is not a positive integer.
        """
        check_integer("dims", dims, 1)
        return np.argsort(-self.variances, kind="stable")[:dims]

    def on_axes(self, columns: IntArray) -> "Embedding":
        """Select columns of the embedding.

        Parameters
        ----------
        columns : ndarray of shape (dims,)

        Returns
        -------
        Embedding
            With coordinates of shape (n_items, dims), and zero offsets.
        """
        axes, offsets = tuple(self.axes[column] for column in columns), np.zeros_like(self.kernel_offsets)
        coordinates, loadings = self.coordinates[:, columns], self._kernel_loadings[:, np.asarray(columns, dtype=int)]
        return replace(self, coordinates=coordinates, kernel_offsets=offsets, axes=axes, kernel_loadings=loadings)

    def project(self, principal_axes: PrincipalAxes, dims: int) -> "Embedding":
        """Project the items on principal components, which mix the kernels.

        Parameters
        ----------
        principal_axes : PrincipalAxes
            Usually `Model.principal_axes`.
        dims : int

        Returns
        -------
        Embedding
            With at most `dims` axes, and zero offsets. They are named `pc_1` and so on, or after the only kernel.

        Raises
        ------
        InputError
            If `dims` is not a positive integer.
        """
        check_integer("dims", dims, 1)
        coordinates = principal_axes.project(self.coordinates, dims)
        count, name = coordinates.shape[1], "pc" if len(self.has_source) > 1 else next(iter(self.has_source))
        return replace(
            self,
            coordinates=coordinates,
            kernel_offsets=np.zeros_like(self.kernel_offsets),
            axes=tuple((name, axis + 1) for axis in range(count)),
            ignore_missing_kernels=False,
            kernel_loadings=self._kernel_loadings @ np.square(principal_axes.axes[:, :count]),
        )

    def compute_principal_axes(self, mask: BoolArray | bool = True) -> PrincipalAxes:
        """Return the principal axes, across all kernels, of the items that have features.

        Parameters
        ----------
        mask : ndarray of shape (n_items,), optional
            Use only these items.
        """
        points = self.coordinates[~self.featureless & mask]
        return PrincipalAxes.from_points(points if len(points) else np.zeros((1, len(self.axes))))

    def merge_rows(self, other: "Embedding", rows: IntArray, items: Items) -> "Embedding":
        """Stack `other` below this embedding, and select `rows`.

        Parameters
        ----------
        other : Embedding
            With the same axes.
        rows : ndarray of shape (n_selected,)
            Indices into the stacked rows.
        items : Items
            The items of `rows`.
        """

        def merge_rows(first: Any, second: Any) -> Any:
            return np.concatenate([first, second])[rows]

        return replace(
            self,
            items=items,
            coordinates=merge_rows(self.coordinates, other.coordinates),
            kernel_offsets=merge_rows(self.kernel_offsets, other.kernel_offsets),
            has_source={name: merge_rows(mask, other.has_source[name]) for name, mask in self.has_source.items()},
            featureless=merge_rows(self.featureless, other.featureless),
            top_tags=(),
        )

    def restrict_candidates(self, candidates: Iterable[str] | None = None, exclude: Iterable[str] = ()) -> "Embedding":
        """Return an embedding for the `among` of a search, in which only some items can be neighbours.

        Parameters
        ----------
        candidates : iterable of str, optional
            The ids or names of the eligible items; by default, all.
        exclude : iterable of str
            The ids or names of items that are not eligible.

        Returns
        -------
        Embedding
            With the same items and indices. The ineligible ones are marked as `featureless`.

        Raises
        ------
        InputError
            If no item with features is eligible.

        Warns
        -----
        DataWarning
            If an id or name matches no item.
        """
        is_eligible = ~self.featureless & ~_match_labels(self.items, exclude, "exclusions")
        if candidates is not None:
            is_eligible &= _match_labels(self.items, candidates, "candidates")
        if not is_eligible.any():
            raise InputError("no candidate is left to recommend; name items that have features and are not excluded")
        return replace(self, featureless=~is_eligible)

    def neighbours(self, item: int | str, k: int = 10, among: "Embedding | None" = None) -> list[Neighbour]:
        """Find the nearest neighbours of one item.

        Parameters
        ----------
        item : int or str
            Its index, id or name in this embedding.
        k : int
        among : Embedding, optional
            The items to search; by default, this embedding.

        Returns
        -------
        list of Neighbour
            At most `k`, the nearest first.

        Raises
        ------
        InputError
            If the item is unknown or featureless.
        """
        index = self.items.find_index(item) if isinstance(item, str) else item
        queries, candidates = self, among or self
        if self.ignore_missing_kernels:
            kernels = [name for name, mask in self.has_source.items() if mask[index]]
            columns = np.flatnonzero([kernel in kernels for kernel, _ in self.axes])
            is_comparable = np.logical_or.reduce([candidates.has_source[name] for name in kernels])
            candidates = replace(candidates.on_axes(columns), featureless=candidates.featureless | ~is_comparable)
            queries = self.on_axes(columns)
        if self.axes and (self.featureless[index] or not queries.axes):
            raise InputError(
                f"{quote_for_message(self.items.names[index])} has no feature that the model can use "
                f"(kernels {', '.join(self.has_source)}), so it has no neighbours; describe or compare it"
            )
        ((_, nearest, distances),) = queries.find_nearest(k, candidates, np.array([index]))
        squares = np.square(candidates.coordinates[nearest] - queries.coordinates[index])
        offsets = candidates.kernel_offsets[nearest] + queries.kernel_offsets[index]
        ids, names = candidates.items.ids, candidates.items.names
        return [
            Neighbour(
                other,
                ids[other],
                names[other],
                float(distances[rank]),
                queries.compute_kernel_fractions(squares[rank], offsets[rank]),
            )
            for rank, other in enumerate(nearest.tolist())
        ]

    def all_neighbours(self, k: int = 10, among: "Embedding | None" = None) -> Iterator[tuple[str, int, str, float]]:
        """Find the nearest neighbours of every item that has features.

        Parameters
        ----------
        k : int
        among : Embedding, optional
            The items to search; by default, this embedding.

        Yields
        ------
        tuple of (str, int, str, float)
            The item's id, the rank from 1, the neighbour's id and the distance.
        """
        ids = (among or self).items.ids
        for index, nearest, distances in self.find_nearest(k, among):
            for rank, (other, distance) in enumerate(zip(nearest.tolist(), distances.tolist(), strict=True), 1):
                yield self.items.ids[index], rank, ids[other], distance

    def find_nearest(
        self, k: int = 10, among: "Embedding | None" = None, indices: IntArray | None = None
    ) -> Iterator[tuple[int, IntArray, FloatArray]]:
        """Find the nearest neighbours of many items, as arrays.

        Parameters
        ----------
        k : int
        among : Embedding, optional
            The items to search; by default, this embedding.
        indices : ndarray of shape (n_queries,), optional
            The query items; by default, all that have features.

        Yields
        ------
        tuple of (int, ndarray, ndarray)
            The query's index, and its neighbours' indices and distances, each of shape (k,) or shorter.

        Raises
        ------
        InputError
            If `k` is not a positive integer, or the embedding has no axes.
        """
        check_integer("k", k, 1)
        if not self.axes:
            raise InputError("the model puts every item at one point; solve again with a lower gamma")
        candidates = among or self
        indices = np.flatnonzero(~self.featureless) if indices is None else indices
        center, points, squared_norms = candidates._search_index
        count = min(k + 1, int((~candidates.featureless).sum()))  # one extra, since the query itself is excluded
        batch_size, ids = max(1, MAX_DISTANCES_PER_BATCH // len(points)), candidates.items.ids
        for start in range(0, len(indices), batch_size):
            batch = indices[start : start + batch_size]
            scores = (-2 * (self.coordinates[batch] - center)).astype(points.dtype) @ points.T
            scores += squared_norms
            for index, matches in zip(batch.tolist(), _select_smallest(scores, count), strict=True):
                matches = np.sort(matches[[ids[other] != self.items.ids[index] for other in matches.tolist()]])
                squares = np.square(candidates.coordinates[matches] - self.coordinates[index]).sum(axis=1)
                distances = np.sqrt(squares + candidates.offsets[matches] + self.offsets[index])
                order = np.argsort(distances, kind="stable")[:k]
                yield index, matches[order], distances[order]

    @cached_property
    def _search_index(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The centre, the centred points, and each point's squared norm plus offset."""
        sample = self.coordinates[:: 1 + len(self.items) // 1000]
        center = sample.mean(axis=0)
        center *= center @ center > sample.var(axis=0).sum()  # the origin avoids a copy, if it is near enough
        points = self.coordinates - center if center.any() else self.coordinates
        squared_norms = np.einsum("ij,ij->i", points, points) + self.offsets
        return center, points, np.where(self.featureless, np.inf, squared_norms).astype(points.dtype)

    @cached_property
    def _kernel_loadings(self) -> FloatArray:
        """Each kernel's fraction of each axis, of shape (n_kernels, n_axes)."""
        if self.kernel_loadings is not None:
            return self.kernel_loadings
        return np.array([[kernel == name for kernel, _ in self.axes] for name in self.has_source], dtype=float)


def _match_labels(items: Items, labels: Iterable[str], role: str) -> BoolArray:
    """Return a mask of the items that `labels` denote, by the rule of `Items.find_matches` but in linear time."""
    labels = [normalize_text(str(label)) for label in ([labels] if isinstance(labels, str) else labels)]
    if not labels:
        return np.zeros(len(items), dtype=bool)
    exact_ids = set(labels).intersection(items.ids)
    label_by_key = {label.casefold(): label for label in labels if label not in exact_ids}
    item_keys = [(item.casefold(), name.casefold()) for item, name in zip(items.ids, items.names, strict=True)]
    if unmatched_keys := label_by_key.keys() - set().union(*item_keys):
        warn_unmatched_ids(role, [label_by_key[key] for key in sorted(unmatched_keys)], items.ids, "and had no effect")
    return np.array(
        [
            item in exact_ids or not label_by_key.keys().isdisjoint(keys)
            for item, keys in zip(items.ids, item_keys, strict=True)
        ]
    )


def _select_smallest(scores: FloatArray, count: int) -> Iterator[IntArray]:
    """Yield the columns of each row's `count` smallest scores. A threshold from a sample avoids sorting the rest."""
    sample = scores[:, :: 1 + scores.shape[1] // (500 * count)]
    for row, threshold in zip(scores, np.partition(sample, count - 1)[:, count - 1], strict=True):
        candidates = np.flatnonzero(row <= threshold)
        yield candidates[np.argsort(row[candidates], kind="stable")[:count]]
