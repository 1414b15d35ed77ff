"""How often confidence intervals and regions contain a known configuration."""

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import rankdata

from poe_cvx.common.arrays import FloatArray
from poe_cvx.inference.uncertainty import Uncertainty, align_to_points


def compute_coverage(uncertainty: Uncertainty, map_points: FloatArray, true_points: FloatArray) -> list[float]:
    """Return the fractions of true percentiles, distances and positions that are covered, at the model's scale."""
    pairs, true_distances = np.triu_indices(len(true_points), 1), pdist(true_points)
    percentiles = uncertainty.compute_percentile_intervals(*pairs)
    distances = uncertainty.compute_distance_intervals(*pairs)
    true_percentiles = 100 * (rankdata(true_distances) - 1) / (len(true_distances) - 1)
    true_distances *= distances[:, 0].mean() / true_distances.mean()
    masks = (
        (percentiles[:, 1] <= true_percentiles) & (true_percentiles <= percentiles[:, 2]),
        (distances[:, 1] <= true_distances) & (true_distances <= distances[:, 2]),
        uncertainty.regions(map_points).contains_points(align_to_points(true_points, map_points)),
    )
    return [float(mask.mean()) for mask in masks]
