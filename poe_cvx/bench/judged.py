"""Synthetic surveys with a known ground truth, for testing inference on uncertainty, judges and groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import expit

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.data.dataset import Dataset
from poe_cvx.data.items import Items
from poe_cvx.data.sources import Sources
from poe_cvx.data.survey import Survey
from poe_cvx.program.comparisons import Comparisons


@dataclass(frozen=True)
class Observer:
    """A simulated judge's noise. None of these is the model that the product fits.

    Attributes
    ----------
    noise : {"weber", "additive"}
        A distance is multiplied by exp(`std` z), or has `std` z times the mean distance added, for a normal z.
    std : float
    lapse_rate : float
        The probability of a random response.
    """

    noise: str = "weber"
    std: float = 0.2
    lapse_rate: float = 0.0

    def perceive_distances(self, distances: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return noisy `distances`, of shape (n_trials, n_options). A lapse uses those of another random trial."""
        errors = self.std * rng.normal(size=distances.shape)
        perceived = {"weber": distances * np.exp(errors), "additive": distances + errors * distances.mean()}[self.noise]
        return np.where(rng.random((len(distances), 1)) < self.lapse_rate, rng.permutation(perceived), perceived)


def simulate_triplets(
    views: Sequence[FloatArray],
    observers: Sequence[Observer],
    answers_per_judge: int,
    rng: np.random.Generator,
    neighbor_count: int | None = None,
) -> Dataset:
    """Simulate triplets from each judge's coordinates. Options are among the anchor's `neighbor_count` nearest."""
    item_count, blocks = len(views[0]), []
    neighbors = squareform(pdist(views[0])).argsort(axis=1)[:, 1:][:, :neighbor_count]
    for view, observer in zip(views, observers, strict=True):
        anchors = rng.integers(item_count, size=(answers_per_judge, 1))
        options = neighbors[anchors, rng.random((answers_per_judge, neighbors.shape[1])).argsort(axis=1)[:, :2]]
        order = observer.perceive_distances(squareform(pdist(view))[anchors, options], rng).argsort(axis=1)
        blocks.append(np.hstack([anchors, np.take_along_axis(options, order, axis=1)]))
    return _make_dataset(blocks, item_count)


def simulate_matrices(views: Sequence[FloatArray], observers: Sequence[Observer], rng: np.random.Generator) -> Dataset:
    """Simulate a full dissimilarity matrix from each judge's coordinates."""
    triplets, blocks = np.array(list(permutations(range(len(views[0])), 3))), []
    anchors, first, second = triplets.T
    for view, observer in zip(views, observers, strict=True):
        ratings = squareform(observer.perceive_distances(pdist(view)[:, None], rng)[:, 0])
        blocks.append(triplets[ratings[anchors, first] < ratings[anchors, second]])
    return _make_dataset(blocks, len(views[0]), derived=True)


def judged_dataset(views: Sequence[FloatArray], answers_per_judge: int, rng: np.random.Generator) -> Dataset:
    """Simulate judges who answer random triplets under a logistic model.

    The log odds of an answer are d(farther) - d(closer) in squared distance, so a judge whose coordinates are all
    zero answers at random.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_items, n_dimensions)
        Each judge's coordinates of the items.
    answers_per_judge : int
        The number of triplets that each judge answers.
    rng : numpy.random.Generator
        The source of the triplets and the answers.

    Returns
    -------
    Dataset
        Items "i0", "i1", ... without sources, and the answers of judges "j0", "j1", ...
    """
    n_items, answer_blocks = len(views[0]), []
    for coordinates in views:
        questions = Comparisons.from_rows(rng.random((answers_per_judge, n_items)).argsort(axis=1)[:, :3])
        keeps_order = rng.random(answers_per_judge) < expit(questions.compute_distance_differences(coordinates))
        answer_blocks.append(np.where(keeps_order[:, None], questions.pairs, np.roll(questions.pairs, 2, axis=1)))
    return _make_dataset(answer_blocks, n_items)


def _make_dataset(rows_by_judge: Sequence[IntArray], item_count: int, derived: bool = False) -> Dataset:
    survey = replace(
        Survey.from_comparisons(Comparisons.from_rows(np.vstack(rows_by_judge))),
        judges=np.arange(len(rows_by_judge)).repeat(list(map(len, rows_by_judge))),
        judge_names=tuple(f"j{index}" for index in range(len(rows_by_judge))),
        derived=derived,
    )
    items = Items.from_ids(f"i{index}" for index in range(item_count))
    return Dataset(items, survey, Sources(items.ids))
