"""2-D layouts of an embedding: the principal plane (PCA) and t-SNE."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from pathlib import Path
from string import ascii_uppercase
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from poe_cvx.common import limits
from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.principal_axes import PrincipalAxes
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.items import Items
from poe_cvx.data.sources import Sources
from poe_cvx.maps.colouring import PALETTE, Colouring, is_covered_by_palette, is_useful_for_colouring
from poe_cvx.maps.nouns import Noun
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.horseshoe import fit_line

if TYPE_CHECKING:
    from poe_cvx.model import Model

TOP_TAG_COLUMN = "top tag"
CLUSTER_COLUMN = "cluster"
ELLIPSE_COVERAGE = 0.95
PLANE_LAYOUT, NEIGHBOURS_LAYOUT = LAYOUTS = ("plane", "neighbours")
TSNE_PERPLEXITY = 15  # the effective number of neighbours


@dataclass(frozen=True, eq=False)
class ItemMap:
    """A 2-D map of a model's training items, followed by any new items. Featureless items are omitted.

    Create one with `ItemMap.of`.

    Attributes
    ----------
    model : Model
        The mapped model.
    embeddings : tuple of Embedding
        The training embedding, then the embedding of the new items, if any.
    media_sources : tuple of (Sources or None)
        The images and audio of each embedding.
    noun : Noun
        The display noun for the items.
    layout : {"plane", "neighbours"}
        The principal plane, or t-SNE.
    ellipses : ndarray of shape (n_items, 5) or None
        For each item: x, y, the two semi-axes, and the angle of the first in degrees. NaN means no ellipse.
    """

    model: "Model"
    embeddings: tuple[Embedding, ...]
    media_sources: tuple[Sources | None, ...]
    noun: Noun
    layout: str = PLANE_LAYOUT
    ellipses: FloatArray | None = None

    @classmethod
    def of(
        cls,
        model: "Model",
        new: Embedding | None = None,
        *,
        layout: str = PLANE_LAYOUT,
        noun: str | None = None,
        media: bool = True,
    ) -> "ItemMap":
        """Create the map of a model.

        Parameters
        ----------
        model : Model
            The model whose training items are mapped.
        new : Embedding, optional
            Out-of-sample items, from `Model.place`.
        layout : {"plane", "neighbours"}, default "plane"
            The principal plane, or t-SNE.
        noun : str, optional
            The display noun, such as "shoe" or "person/people". By default it is inferred from the model.
        media : bool, default True
            Whether to include the items' images and audio.

        Returns
        -------
        ItemMap

        Raises
        ------
        InputError
            If the embedding has rank 0, or `layout` or `noun` is invalid.

        Warns
        -----
        DataWarning
            If the model's media directory does not exist.
        """
        if not model.embedding.axes:
            raise InputError("the embedding has rank 0, so it has no map; solve with a lower gamma")
        if media and model.media and model.media.data_directory and not model.media.data_directory.is_dir():
            message = (
                f"media directory {model.media.data_directory} does not exist; "
                "set its new path with --media or Model.with_media"
            )
            warnings.warn(message, DataWarning, stacklevel=2)
        embeddings = (model.embedding, new) if new else (model.embedding,)
        sources = (model.media, new.media if new else None) if media else (None, None)
        return cls(
            model, embeddings, sources, Noun.from_model(model) if noun is None else Noun.from_text(noun)
        ).laid_out(layout)

    def laid_out(self, layout: str) -> "ItemMap":
        """Return the map in the given layout.

        Parameters
        ----------
        layout : {"plane", "neighbours"}
            The principal plane, or t-SNE.

        Returns
        -------
        ItemMap
            This map if `layout` is unchanged. Otherwise a copy without ellipses, which are specific to a layout.

        Raises
        ------
        InputError
            If `layout` is unknown.
        """
        if layout not in LAYOUTS:
            raise InputError(f"layout is {quote_for_message(layout)}; expected {' or '.join(LAYOUTS)}")
        return self if layout == self.layout else replace(self, layout=layout, ellipses=None)

    def with_ellipses(self, centres: ArrayLike, covariances: ArrayLike) -> "ItemMap":
        """Return a copy with the 95% probability ellipse of a Gaussian for each item.

        Parameters
        ----------
        centres : array_like of shape (n_items, 2)
            The means, in the coordinates of `points` and the order of `items`.
        covariances : array_like of shape (n_items, 2, 2)
            The covariances. An item with a non-finite mean or covariance gets no ellipse.

        Returns
        -------
        ItemMap

        Raises
        ------
        InputError
            If either array has the wrong shape.
        """
        centres, covariances = np.asarray(centres, float), np.asarray(covariances, float)
        if (centres.shape, covariances.shape) != ((len(self), 2), (len(self), 2, 2)):
            raise InputError(
                f"centres has shape {centres.shape} and covariances has shape {covariances.shape}; "
                f"expected ({len(self)}, 2) and ({len(self)}, 2, 2)"
            )
        is_finite = np.isfinite(centres).all(axis=1) & np.isfinite(covariances).all(axis=(1, 2))
        variances, eigenvectors = np.linalg.eigh(covariances[is_finite])
        radii = np.sqrt(-2 * np.log(1 - ELLIPSE_COVERAGE) * np.maximum(variances, 0))
        ellipses = np.full((len(self), 5), np.nan)
        ellipses[is_finite] = np.column_stack(
            [centres[is_finite], radii, np.degrees(np.arctan2(eigenvectors[:, 1, 0], eigenvectors[:, 0, 0]))]
        )
        return replace(self, ellipses=ellipses)

    def __len__(self) -> int:
        return len(self.coordinates)

    @cached_property
    def n_training(self) -> int:
        """The number of training items on the map. They precede the new items."""
        return int((~self.embeddings[0].featureless).sum())

    @cached_property
    def omitted_names(self) -> list[str]:
        """The names of the featureless items, which are omitted from the map."""
        return [
            name for embedding in self.embeddings for name in compress(embedding.items.names, embedding.featureless)
        ]

    @property
    def omission_cause(self) -> str:
        """What the omitted items lack: "features", or "comparisons" if the model uses no features."""
        return "features" if any(source.has_features for source in self.model.ensemble.sources) else "comparisons"

    @property
    def n_omitted(self) -> int:
        """The number of omitted items."""
        return len(self.omitted_names)

    @cached_property
    def coordinates(self) -> FloatArray:
        """The full embedding coordinates, of shape (n_items, rank)."""
        return np.vstack([embedding.coordinates[~embedding.featureless] for embedding in self.embeddings])

    @cached_property
    def items(self) -> Items:
        """The mapped items. Their metadata are the columns available for colouring."""
        columns = [{**embedding.items.metadata, TOP_TAG_COLUMN: embedding.top_tags} for embedding in self.embeddings]
        metadata = {
            name: self._concatenate_columns(
                [item_columns.get(name) or [""] * len(item_columns[TOP_TAG_COLUMN]) for item_columns in columns]
            )
            for name in dict.fromkeys(chain.from_iterable(columns))
        }
        return Items(
            self._concatenate_columns([embedding.items.ids for embedding in self.embeddings]),
            self._concatenate_columns([embedding.items.names for embedding in self.embeddings]),
            {name: values for name, values in metadata.items() if any(values)},
        )

    @cached_property
    def image_paths(self) -> dict[int, Path]:
        """The image path of each item that has one, keyed by item index, in `prominence` order."""
        return self._collect_media_paths(Sources.find_images)

    @cached_property
    def audio_paths(self) -> dict[int, Path]:
        """The audio path of each item that has one, keyed by item index, in `prominence` order."""
        return self._collect_media_paths(Sources.find_sounds)

    @cached_property
    def points(self) -> FloatArray:
        """The 2-D positions in the current layout, of shape (n_items, 2)."""
        if self.layout == PLANE_LAYOUT and self._line_positions is not None:
            return np.column_stack([self._line_positions, np.zeros(len(self))])
        projected = self.project_to_plane(self.coordinates)
        return (
            self._compute_tsne(projected) if self.layout == NEIGHBOURS_LAYOUT and np.ptp(projected) > 0 else projected
        )

    def project_to_plane(self, coordinates: FloatArray) -> FloatArray:
        """Project embedding coordinates onto the principal plane.

        Parameters
        ----------
        coordinates : ndarray of shape (..., rank)

        Returns
        -------
        ndarray of shape (..., 2)
        """
        centre, directions, _ = self._principal_plane
        return (coordinates - centre) @ directions

    @property
    def explained_variance_ratio(self) -> list[float]:
        """The fraction of the training items' variance along each of the two principal components."""
        return self._principal_plane[2].tolist()

    @property
    def axis_labels(self) -> tuple[str, str]:
        """The labels of the horizontal and the vertical axis."""
        if self.layout == NEIGHBOURS_LAYOUT:
            return "t-SNE 1", "t-SNE 2"
        if self._line_positions is not None:
            return "Position on the line", ""
        x_ratio, y_ratio = self.explained_variance_ratio
        return f"Axis 1 ({x_ratio:.0%} of the variance)", f"Axis 2 ({y_ratio:.0%})"

    @property
    def caption(self) -> str:
        """The caption displayed under the map."""
        rank = self.coordinates.shape[1]
        sentences = [f"The map's two axes show {sum(self.explained_variance_ratio):.0%} of the variance."]
        if self.layout == NEIGHBOURS_LAYOUT:
            sentences = ["This layout (t-SNE) keeps neighbours together; its long distances and gaps mean little."]
        elif self._line_positions is not None:
            sentences = ["A line fits the answers as well as a plane does, so the map shows a fit in one dimension."]
        if rank > 2:
            sentences.append(f"Neighbours are found on all {rank:,} axes.")
        if self.n_omitted:
            sentences.append(f"Left out for lack of {self.omission_cause}: {self.n_omitted:,}.")
        if not self.model.solution.certified:
            sentences.append("The model is not certified.")
        if self.model.synthetic:
            sentences.append("Synthetic data about invented artists.")
        return " ".join(sentences)

    @cached_property
    def prominence(self) -> IntArray:
        """Item indices by label priority, of shape (n_items,): new items, then by descending comparison count."""
        comparison_counts = np.bincount(self.model.answers.pairs.ravel(), minlength=len(self.model.items))
        training_order = np.argsort(-comparison_counts[~self.embeddings[0].featureless], kind="stable")
        return np.concatenate([np.arange(self.n_training, len(self)), training_order])

    @property
    def has_labels(self) -> bool:
        """Whether to draw labels: False if there are images and the names are only ids."""
        return not self.image_paths or self.items.names != self.items.ids

    def find_neighbours(self, k: int) -> list[list[int]]:
        """Find the nearest training items of every item, in the full embedding.

        Parameters
        ----------
        k : int
            The maximum number of neighbours per item.

        Returns
        -------
        list of list of int
            For each item, the map indices of its neighbours, nearest first.
        """
        training_embedding, map_indices = self.embeddings[0], np.cumsum(~self.embeddings[0].featureless) - 1
        return [
            map_indices[nearest].tolist()
            for embedding in self.embeddings
            for _, nearest, _ in embedding.find_nearest(k, training_embedding)
        ]

    def find_index(self, text: str) -> int:
        """Return the map index of an item.

        Parameters
        ----------
        text : str
            The item's id or name.

        Returns
        -------
        int

        Raises
        ------
        InputError
            If `text` identifies no item, or a featureless one.
        """
        for embedding in self.embeddings:
            if not self.items.find_matches(text) and embedding.items.find_matches(text):
                cause = f"has no {self.omission_cause} that the model can use"
                raise InputError(f"{quote_for_message(text)} {cause}, so it is not on the map")
        return self.items.find_index(text)

    @cached_property
    def default_colour(self) -> str:
        """The first low-cardinality column of those that the user named, since any other may be private.

        Without one, it is "top tag" if the palette covers that, else "cluster"; or "none" if there are no tags.
        """
        columns = self.items.metadata
        for name in self.model.named_columns:
            values = columns.get(name, ())
            if 1 < len(set(values)) <= min(len(PALETTE), len(self) / 2) and is_useful_for_colouring(name, values):
                return name
        if TOP_TAG_COLUMN not in columns:
            return "none"
        return TOP_TAG_COLUMN if is_covered_by_palette(columns[TOP_TAG_COLUMN]) else CLUSTER_COLUMN

    def with_columns(self, names: Sequence[str]) -> "ItemMap":
        """Return a map that has the named columns. Those that the model omits are read from its items.csv.

        Parameters
        ----------
        names : sequence of str

        Returns
        -------
        ItemMap
            This map, if it has them all.

        Raises
        ------
        InputError
            If items.csv is needed, and cannot be read.
        """
        available_names = (*self.embeddings[0].items.metadata, "id", TOP_TAG_COLUMN, CLUSTER_COLUMN, "none")
        if set(map(_fold_column_name, names)) <= set(map(_fold_column_name, available_names)):
            return self
        training, *new = self.embeddings
        return replace(self, embeddings=(replace(training, items=self.model.items.read_all_columns()), *new))

    def make_colouring(self, name: str | None = None) -> Colouring:
        """Assign the items to colour groups.

        Parameters
        ----------
        name : str, optional
            A metadata column, "cluster" or "none". The default is `default_colour`.

        Returns
        -------
        Colouring

        Raises
        ------
        InputError
            If `name` is unknown.
        """
        columns = self.with_columns([name] if name else []).items.metadata
        key = _resolve_column(
            [*columns, CLUSTER_COLUMN, "none"], self.default_colour if name is None else name, "colour by"
        )
        if key in columns:
            return Colouring.from_values(key, columns[key])
        return (
            Colouring.from_values(key, self._cluster_labels)
            if key == CLUSTER_COLUMN
            else Colouring.make_uniform(len(self))
        )

    def get_columns(self, names: Sequence[str]) -> dict[str, Sequence[str]]:
        """Return the values of metadata columns.

        Parameters
        ----------
        names : sequence of str
            Column names, which may include "id".

        Returns
        -------
        dict of str to sequence of str
            The n_items values of each column.

        Raises
        ------
        InputError
            If a name is unknown.
        """
        columns = {"id": self.items.ids, **self.with_columns(names).items.metadata}
        return {key: columns[key] for key in (_resolve_column(list(columns), name, "show") for name in names)}

    @cached_property
    def _cluster_labels(self) -> list[str]:
        """Each item's k-means cluster in the full embedding, labelled by a letter and its 2 most frequent top tags."""
        from sklearn.cluster import KMeans  # slow to import

        training_coordinates = self.coordinates[: self.n_training]
        cluster_count = min(len(PALETTE), len(np.unique(training_coordinates, axis=0)))
        clusters = KMeans(cluster_count, n_init=3, random_state=0).fit(training_coordinates).predict(self.coordinates)
        tags = self.items.metadata.get(TOP_TAG_COLUMN, ())
        labels = {}
        for letter, (cluster, _) in zip(ascii_uppercase, Counter(clusters).most_common(), strict=False):
            frequent_tags = Counter(filter(None, compress(tags, clusters == cluster))).most_common(2)
            labels[cluster] = f"{letter}: {', '.join(tag for tag, _ in frequent_tags)}" if frequent_tags else letter
        return [labels[cluster] for cluster in clusters]

    def _compute_tsne(self, initial_points: FloatArray) -> FloatArray:
        """Run t-SNE on the model's distances, including the offsets. Returns shape (n_items, 2)."""
        from sklearn.manifold import TSNE  # slow to import
        from sklearn.metrics import euclidean_distances

        limits.check_limit(len(self), limits.MAX_DENSE_ITEMS, "items in the neighbours layout", "use the plane")
        offsets = np.concatenate([embedding.offsets[~embedding.featureless] for embedding in self.embeddings])
        squared_distances = euclidean_distances(
            (self.coordinates - self._principal_plane[0]).astype(np.float32), squared=True
        )
        squared_distances += offsets
        squared_distances += offsets[:, None]
        np.fill_diagonal(squared_distances, 0)
        squared_distances /= squared_distances.mean()
        initial_points = (
            1e-4 * initial_points / initial_points[:, 0].std()
        )  # the scale of scikit-learn's PCA initialisation
        perplexity = min(TSNE_PERPLEXITY, max(1, (len(self) - 1) / 3))
        tsne = TSNE(metric="precomputed", init=initial_points, perplexity=perplexity, max_iter=500, random_state=0)
        return tsne.fit_transform(np.sqrt(squared_distances, out=squared_distances)).astype(float)

    def _collect_media_paths(self, get_paths: Callable[[Sources], dict[str, Path]]) -> dict[int, Path]:
        paths_by_embedding = [get_paths(sources) if sources else {} for sources in self.media_sources]
        item_paths = (
            (item_index, paths_by_embedding[item_index >= self.n_training].get(self.items.ids[item_index]))
            for item_index in self.prominence.tolist()
        )
        return {index: path for index, path in item_paths if path}

    def _concatenate_columns(self, columns: Sequence[Sequence[str]]) -> tuple[str, ...]:
        """Concatenate one column per embedding, omitting featureless items."""
        filtered_columns = (
            compress(column, ~embedding.featureless) for column, embedding in zip(columns, self.embeddings, strict=True)
        )
        return tuple(chain.from_iterable(filtered_columns))

    @cached_property
    def _line_positions(self) -> FloatArray | None:
        """The items' positions on a line, if the principal plane would show that line as a horseshoe."""
        positions = fit_line(self.model) if len(self.embeddings) == 1 else None
        return None if positions is None else positions[~self.embeddings[0].featureless]

    @cached_property
    def _principal_plane(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The mean (rank,), the two principal directions (rank, 2) and their explained variance ratios (2,)."""
        center, axes, variances = PrincipalAxes.from_points(self.coordinates[: self.n_training])
        padding = (0, max(0, 2 - len(variances)))
        variance_ratios = np.pad(variances[:2] / (variances.sum() or 1.0), padding)
        return center, np.pad(axes[:, :2], ((0, 0), padding)), variance_ratios


def _fold_column_name(name: str) -> str:
    return name.strip().casefold().replace("_", " ")


def _resolve_column(columns: Sequence[str], name: str, purpose: str) -> str:
    """Return the column that matches `name`, ignoring case and treating underscores as spaces."""
    for column in columns:
        if _fold_column_name(column) == _fold_column_name(name):
            return column
    raise InputError(
        f"unknown column {quote_for_message(name)} to {purpose}; expected one of "
        f"{', '.join(map(quote_for_message, columns))}"
    )
