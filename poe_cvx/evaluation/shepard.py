"""The fit of a model's distances to ratings: Kruskal's stress-1, the rank correlation and the Shepard plot."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.data.dataset import Dataset
from poe_cvx.data.ratings import Ratings
from poe_cvx.files.atomic_write import write_atomically
from poe_cvx.files.output_paths import CHART_FORMAT, check_output_path
from poe_cvx.model import Model
from poe_cvx.model.embedding import Embedding
from poe_cvx.program.comparisons import compute_squared_distances

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_VECTOR_POINTS = 2_000  # larger scatter plots are rasterised


@dataclass(frozen=True, eq=False, repr=False)
class ShepardDiagram:
    """The result of `compute_shepard_diagram`. Each array has an entry for each rated pair, the most similar first.

    Attributes
    ----------
    pairs : ndarray of int, shape (n_pairs, 2)
        Indices of the model's items.
    ratings : ndarray of shape (n_pairs,)
        The mean rating, on the file's scale.
    distances : ndarray of shape (n_pairs,)
        The model's Euclidean distances.
    disparities : ndarray of shape (n_pairs,)
        The monotone regression of `distances` on `ratings`. Tied ratings may get different disparities.
    scale : {"dissimilarity", "similarity"}
    dims : int
        The number of the model's axes.
    stress : float
        Kruskal's stress-1: the norm of ``distances - disparities`` over that of `distances`.
    rank_correlation : float
        Spearman's, between distance and dissimilarity. Like `stress`, it is nan if undefined.
    """

    pairs: IntArray
    ratings: FloatArray
    distances: FloatArray
    disparities: FloatArray
    scale: str
    dims: int
    stress: float
    rank_correlation: float

    def __repr__(self) -> str:
        return f"<ShepardDiagram of {len(self.pairs):,} pairs: stress-1 {self.stress:.3f}>"

    def to_dict(self) -> dict[str, Any]:
        """Return the summary statistics, as in the JSON of `solve`."""
        statistics = {"stress": self.stress, "rank_correlation": self.rank_correlation}
        return statistics | {"dims": self.dims, "n_pairs": len(self.pairs)}

    def plot(self, axes: "Axes") -> None:
        """Draw the distances and the disparities against the ratings.

        Parameters
        ----------
        axes : matplotlib.axes.Axes
        """
        is_large = len(self.pairs) > MAX_VECTOR_POINTS
        style: dict[str, Any] = {"s": 4 if is_large else 12, "lw": 0, "alpha": 0.5, "rasterized": is_large}
        axes.scatter(self.ratings, self.distances, color="#1f5fae", label="Pair of items", **style)
        axes.plot(self.ratings, self.disparities, color="#c2410c", lw=1.4, label="Monotone regression")
        axes.set(xlabel=f"Rated {self.scale}", ylabel="Distance in the embedding")

    def save(self, path: str | Path) -> None:
        """Write the Shepard plot.

        Parameters
        ----------
        path : str or Path
            A .png, .svg or .pdf file.

        Raises
        ------
        InputError
            If `path` is not a valid destination for a chart.
        """
        from matplotlib.figure import Figure  # slow to import

        check_output_path(path, CHART_FORMAT)
        figure = Figure(figsize=(6, 4.8), layout="constrained")
        axes = figure.subplots()
        self.plot(axes)
        statistics = f"stress-1 {self.stress:.3f}, rank correlation {self.rank_correlation:.3f}"
        axes.set_title(f"{self.dims} dimension{'s' * (self.dims != 1)}: {statistics}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path, dpi=200)


def compute_shepard_diagram(model: Model, data: Dataset) -> ShepardDiagram:
    """Compare a model's distances with the ratings of a matrix or a rating table.

    Parameters
    ----------
    model : Model
    data : Dataset
        Its items are matched to the model's by id. The ratings of a pair are averaged over judges and orders.

    Returns
    -------
    ShepardDiagram

    Raises
    ------
    InputError
        If `data` has no rating of two of the model's items.
    """
    from scipy.optimize import isotonic_regression  # slow to import
    from scipy.stats import spearmanr

    ratings, embedding = get_ratings(data), model.embedding
    pairs, means = ratings.average_by_pair()
    pairs = _find_embedded_items(embedding, data.ids)[pairs]
    is_embedded = pairs.min(axis=1) >= 0
    if not is_embedded.any():
        raise InputError("no rated pair has both of its items in the model; check the ids")
    pairs, means = pairs[is_embedded], means[is_embedded]
    distances = np.sqrt(compute_squared_distances(embedding.coordinates, *pairs.T) + embedding.offsets[pairs].sum(1))
    # Round to float32, so that rounding error in the means does not break a tie.
    dissimilarities = (means if ratings.scale == "dissimilarity" else -means).astype(np.float32)
    order = np.lexsort((distances, dissimilarities))  # Kruskal's primary approach: a tie constrains nothing
    distances, dissimilarities = distances[order], dissimilarities[order]
    disparities = isotonic_regression(distances).x
    stress = np.linalg.norm(distances - disparities) / (np.linalg.norm(distances) or np.nan)
    correlation = spearmanr(dissimilarities, distances)[0] if np.ptp(dissimilarities) and np.ptp(distances) else np.nan
    return ShepardDiagram(
        pairs[order],
        means[order],
        distances,
        disparities,
        ratings.scale,
        len(embedding.axes),
        float(stress),
        float(correlation),
    )


def get_ratings(data: Dataset) -> Ratings:
    """Return `data.ratings`, or raise InputError if there are none."""
    if not data.ratings:
        raise InputError("stress and the Shepard plot need ratings; give dissimilarities.csv or similarities.csv")
    return data.ratings


def _find_embedded_items(embedding: Embedding, ids: tuple[str, ...]) -> IntArray:
    """Return the index in `embedding` of each of `ids`, or -1 if it is absent or has no position."""
    index_by_id = {item: index for index, item in enumerate(embedding.items.ids) if not embedding.featureless[index]}
    return np.array([index_by_id.get(item, -1) for item in ids], dtype=np.int64)
