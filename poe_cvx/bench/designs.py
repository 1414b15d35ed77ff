"""Synthetic studies of known shapes, under the common designs of questions."""

from itertools import combinations

import numpy as np
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist, pdist

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.principal_axes import PrincipalAxes

WEBER_FRACTION = 0.2  # a synthetic judge sees each distance times exp(this * normal)


def make_shape(shape: str, n_items: int, rng: np.random.Generator) -> FloatArray:
    """Return points on a "line", in increasing order, or a "circle", or in a "plane", a "cube" or "clusters"."""
    if shape == "line":
        return np.cumsum(rng.uniform(0.5, 1.5, (n_items, 1)), axis=0)
    if shape == "circle":
        angles = 2 * np.pi * np.arange(n_items) / n_items
        return np.column_stack([np.cos(angles), np.sin(angles)])
    if shape == "clusters":
        return np.array([[0, 0], [3, 0], [0, 2], [2, 3]])[np.arange(n_items) % 4] + rng.normal(0, 0.5, (n_items, 2))
    return rng.uniform(size=(n_items, {"plane": 2, "cube": 3}[shape]))


def sample_triplets(points: FloatArray, count: int, rng: np.random.Generator, nearest: int | None = None) -> IntArray:
    """Return questions (anchor, a, anchor, b), with options from the anchor's `nearest` items, or from all."""
    candidates = np.argsort(cdist(points, points), axis=1)[:, 1:][:, :nearest]
    anchors, first = rng.integers(len(points), size=count), rng.integers(candidates.shape[1], size=count)
    second = (first + rng.integers(1, candidates.shape[1], size=count)) % candidates.shape[1]
    return np.column_stack([anchors, candidates[anchors, first], anchors, candidates[anchors, second]])


def list_all_triplets(n_items: int) -> IntArray:
    """Return every question (anchor, a, anchor, b) once."""
    pairs = combinations(range(n_items), 2)
    return np.array([(anchor, a, anchor, b) for a, b in pairs for anchor in range(n_items) if anchor not in (a, b)])


def list_scaling_questions(n_levels: int, size: int) -> IntArray:
    """Return difference scaling's ordered quadruples (`size` 4) or triads (3) of the levels, twice each."""
    return np.array(2 * list(combinations(range(n_levels), size)))[:, [0, 1, -2, -1]]


def answer_questions(points: FloatArray, questions: IntArray, rng: np.random.Generator) -> IntArray:
    """Return the `questions`, of shape (n, 4), each with the pair that a synthetic judge finds closer first."""
    distances = np.linalg.norm(points[questions[:, ::2]] - points[questions[:, 1::2]], axis=2)
    first, second = (distances * np.exp(WEBER_FRACTION * rng.normal(size=distances.shape))).T
    return np.where((first < second)[:, None], questions, questions[:, [2, 3, 0, 1]])


def rate_pairs(points: FloatArray, rng: np.random.Generator, noise: float = WEBER_FRACTION) -> FloatArray:
    """Return a synthetic judge's dissimilarity of every pair, in the order of `scipy.spatial.distance.pdist`."""
    distances = pdist(points)
    return distances * np.exp(noise * rng.normal(size=len(distances)))


def compute_disparity(points: FloatArray, coordinates: FloatArray) -> float:
    """Return the Procrustes disparity of the leading principal components from the true `points`, from 0 to 1."""
    components = PrincipalAxes.from_points(coordinates).project(coordinates, points.shape[1])
    return float(procrustes(points, np.pad(components, ((0, 0), (0, points.shape[1] - components.shape[1]))))[2])
