"""How far two models' distances and neighbour lists differ, on the items that both describe."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import InputError, check_integer
from poe_cvx.model import Model
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.vectors import compute_neighbour_overlap
from poe_cvx.program.pairs import convert_gram_to_distances

MAX_SAMPLED_ITEMS = 2_000  # whose pairs are compared


@dataclass(frozen=True)
class ModelComparison:
    """The result of `compare_models`. The field names are JSON keys.

    Attributes
    ----------
    n_common_items : int
        The number of ids that both models describe. The other figures use only these items.
    distance_correlation : float
        The Pearson correlation of the pairs' distances; nan if either model's are all equal.
    distance_ratio : float
        The second model's root mean square distance over the first's.
    distance_difference : float
        The root mean square difference of the distances, once each model's have a root mean square of 1.
    k : int
        The length of the neighbour lists.
    neighbour_overlap, chance_overlap : float
        The mean fraction of an item's `k` nearest neighbours that are in both lists, and that for random lists.
    models : list of dict
        For each model: n_items, kernels, ranks, beta, gamma, objective, gap, certified and synthetic.
    """

    n_common_items: int
    distance_correlation: float
    distance_ratio: float
    distance_difference: float
    k: int
    neighbour_overlap: float
    chance_overlap: float
    models: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON of `compare`."""
        return asdict(self)


def compare_models(first: Model, second: Model, k: int = 10) -> ModelComparison:
    """Compare two models' distances and neighbour lists. Items are matched by id.

    Parameters
    ----------
    first, second : Model
    k : int, default 10
        The length of the neighbour lists. It is reduced if there are fewer other items.

    Returns
    -------
    ModelComparison

    Raises
    ------
    InputError
        If the models have fewer than three items in common, or one puts all of those at one point.
    """
    check_integer("k", k, 1)
    first_indices, second_indices = (_index_described_items(model.embedding) for model in (first, second))
    ids = sorted(first_indices.keys() & second_indices.keys())
    if len(ids) < 3:
        raise InputError(f"the models have {len(ids)} items in common; at least 3 must have the same ids in both")
    embeddings = [
        _select_items(model.embedding, np.array([indices[item_id] for item_id in ids]))
        for model, indices in ((first, first_indices), (second, second_indices))
    ]
    distances = np.array([_sample_distances(embedding) for embedding in embeddings])
    scales = np.sqrt(np.square(distances).mean(axis=1))
    if not scales.all():
        label = "second" if scales[0] else "first"
        raise InputError(f"the {label} model puts every item at one point; solve again with a lower gamma")
    distances /= scales[:, None]
    k = min(k, len(ids) - 1)
    return ModelComparison(
        n_common_items=len(ids),
        distance_correlation=float(np.corrcoef(distances)[0, 1]) if np.ptp(distances, axis=1).all() else np.nan,
        distance_ratio=float(scales[1] / scales[0]),
        distance_difference=float(np.sqrt(np.square(distances[0] - distances[1]).mean())),
        k=k,
        neighbour_overlap=compute_neighbour_overlap(embeddings[0], embeddings[1], k),
        chance_overlap=k / (len(ids) - 1),
        models=[_summarize_model(first), _summarize_model(second)],
    )


def _index_described_items(embedding: Embedding) -> dict[str, int]:
    return {embedding.items.ids[index]: index for index in np.flatnonzero(~embedding.featureless).tolist()}


def _select_items(embedding: Embedding, indices: IntArray) -> Embedding:
    return embedding.merge_rows(embedding, indices, embedding.items.select_items(indices))


def _sample_distances(embedding: Embedding) -> FloatArray:
    """Return the Euclidean distances of all pairs of evenly spaced items."""
    sample = slice(None, None, 1 + (len(embedding.items) - 1) // MAX_SAMPLED_ITEMS)
    points, offsets = embedding.coordinates[sample].astype(float), embedding.offsets[sample]
    points -= points.mean(axis=0)
    squared_distances = convert_gram_to_distances(points @ points.T + np.diag(offsets))
    return np.sqrt(squared_distances[np.triu_indices(len(points), 1)].clip(0))


def _summarize_model(model: Model) -> dict[str, Any]:
    return {
        "n_items": len(model.items),
        "kernels": list(model.ranks),
        "ranks": model.ranks,
        "beta": model.problem.beta,
        "gamma": model.problem.gamma,
        "objective": model.solution.certificate.objective,
        "gap": model.solution.certificate.gap,
        "certified": model.solution.certified,
        "synthetic": model.synthetic,
    }
