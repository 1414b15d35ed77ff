"""The uncertainty of positions, distances and neighbours, by half-sampling.

A fit to a random half of the observations deviates from the full fit by about as much as the full fit deviates from
its limit. The convex program's limit is not the true configuration, but that of a fit in the right number of
dimensions nearly is. Such fits, where they apply, are therefore the reference: they give a t distribution for each
true value. An interval or region contains the model's own value, and `level` of that distribution.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.common.errors import InputError, check_integer
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.splitting import SamplingUnits, select_answer_split
from poe_cvx.evaluation.fold_evaluator import EVALUATION_TOLERANCE
from poe_cvx.inference.rank_selection import select_rank
from poe_cvx.inference.refits import compute_procrustes_rotation, refit_embeddings
from poe_cvx.model import Model
from poe_cvx.model.embedding import Embedding
from poe_cvx.parallel import Workers
from poe_cvx.program.comparisons import compute_squared_distances
from poe_cvx.study import Study

DEFAULT_RESAMPLE_COUNT = 20
MIN_SAMPLING_UNITS = 8  # half-samples of fewer judges or answers overlap too much to estimate a variance
MAX_REFERENCE_PAIRS = 20_000  # percentiles refer to all item pairs, or to a random sample of this size
MIN_RELATIVE_VARIANCE = 1e-10  # keeps the covariance of a point on a line positive definite
LATTICE_POINT_COUNT = 500
RATING_SUBSAMPLE_FRACTION = 0.8  # half of a matrix barely determines a fit, and overstates the variance
MAX_LEVERAGE = 0.5  # with fewer ratings per parameter, the penalty limits the effective number of parameters

# Makes the distances of different fits comparable, given the sorted distances of all pairs in the same fit.
Normalizer = Callable[[FloatArray, FloatArray], FloatArray]


@dataclass(frozen=True)
class Interval:
    """The distance between two items, with its confidence interval. The attribute names are JSON keys.

    Attributes
    ----------
    distance : float
        The distance in the model.
    low, high : float
        The confidence interval of `distance`.
    percentile : float
        The percentile of `distance` among all item pairs, from 0 for the closest pair to 100.
    percentile_low, percentile_high : float
        The confidence interval of `percentile`.
    """

    distance: float
    low: float
    high: float
    percentile: float
    percentile_low: float
    percentile_high: float


@dataclass(frozen=True, eq=False)
class Regions:
    """A confidence ellipse for each point of a map.

    Attributes
    ----------
    centres : ndarray of shape (n_items, 2)
        The points.
    radii : ndarray of shape (n_items, 2)
        The semi-major and semi-minor axes.
    angles : ndarray of shape (n_items,)
        The direction of the major axis, in degrees from the map's first axis toward its second.
    """

    centres: FloatArray
    radii: FloatArray
    angles: FloatArray

    def contains_points(self, points: FloatArray) -> BoolArray:
        """Test whether each ellipse contains the corresponding point.

        Parameters
        ----------
        points : ndarray of shape (n_items, 2)
            One point per ellipse.

        Returns
        -------
        ndarray of bool, of shape (n_items,)
        """
        rotated = (points - self.centres) @ [1, 1j] * np.exp(-1j * np.radians(self.angles))
        major, minor = self.radii.T
        return np.hypot(rotated.real * minor, rotated.imag * major) < major * minor


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty:
    """The half-sample refits of a model, as returned by `resample`.

    Attributes
    ----------
    embedding : Embedding
        The fit to all the answers.
    resamples : tuple of Embedding
        The fits to the half-samples.
    unit : {"judges", "answers", "ratings"}
        The sampling unit.
    n_units : int
        The number of sampling units.
    level : float
        The confidence level.
    variance_inflation : ndarray of shape (n_items,)
        The multiple of the median variance that is added for an item with few answers.
    rank : int or None
        The number of dimensions of the `references`, with which intervals and regions cover the true configuration.
        If None, they cover only the model's own limit under unlimited repeats of the study, bias included.
    references : tuple of Embedding
        The fit of that rank to all the answers, then to each subsample; without a rank, `embedding` and `resamples`.
    variance_factor : float
        The delete-d jackknife's multiplier of the references' mean squared deviation, which is 1 for halves.
    """

    embedding: Embedding
    resamples: tuple[Embedding, ...]
    unit: str
    n_units: int
    level: float
    variance_inflation: FloatArray
    rank: int | None
    references: tuple[Embedding, ...]
    variance_factor: float

    def __repr__(self) -> str:
        return f"<Uncertainty from {len(self.resamples)} halves of {self.n_units:,} {self.unit}>"

    @property
    def coverage_statement(self) -> str:
        """A sentence that says what the intervals and regions cover."""
        if self.rank:
            return f"They cover the true configuration, if it has {self.rank} dimension{'s' * (self.rank > 1)}."
        return (
            "They cover the fit's variation between repeats of the study, and not its bias or the true configuration."
        )

    def interval(self, item: int | str, other: int | str) -> Interval:
        """Compute a confidence interval for the distance between two items.

        Distances are in the model's units: the mean over all pairs is that of the model.

        Parameters
        ----------
        item, other : int or str
            The index, id or name of each item.

        Returns
        -------
        Interval

        Raises
        ------
        InputError
            If the items are the same, or either is unknown or has no position.
        """
        first, second = np.array([[self._resolve_item_index(item)], [self._resolve_item_index(other)]])
        if first == second:
            raise InputError(
                f"both items are {quote_for_message(self.embedding.items.names[first[0]])}; name two different ones"
            )
        percentiles = self.compute_percentile_intervals(first, second)[0]
        return Interval(*self.compute_distance_intervals(first, second)[0].tolist(), *percentiles.tolist())

    def compute_distance_intervals(self, first: IntArray, second: IntArray) -> FloatArray:
        """Compute the distances of many item pairs, with their confidence intervals.

        Parameters
        ----------
        first, second : ndarray of shape (n_pairs,)
            The item indices of each pair.

        Returns
        -------
        ndarray of shape (n_pairs, 3)
            The distance, its lower limit and its upper limit.
        """
        model_mean = self._sorted_distances[0].mean()
        return self._compute_intervals(
            first, second, lambda distances, others: distances * model_mean / others.mean()
        ).clip(0)

    def compute_percentile_intervals(self, first: IntArray, second: IntArray) -> FloatArray:
        """Compute the distance percentiles of many item pairs, with their confidence intervals.

        Parameters
        ----------
        first, second : ndarray of shape (n_pairs,)
            The item indices of each pair.

        Returns
        -------
        ndarray of shape (n_pairs, 3)
            The percentile, its lower limit and its upper limit, each from 0 to 100.
        """
        return self._compute_intervals(first, second, _convert_to_percentiles).clip(0, 100)

    def stability(self, k: int = 10, item: int | str | None = None) -> FloatArray:
        """Compute the fraction of resamples in which each of an item's `k` nearest neighbours remains one.

        Parameters
        ----------
        k : int, default=10
            The number of neighbours.
        item : int or str, optional
            The index, id or name of one item; by default, every item that has features.

        Returns
        -------
        ndarray of shape (n_selected_items, k)
            The fractions, with each row's neighbours by increasing distance in the model.

        Raises
        ------
        InputError
            If `item` is unknown or has no position.
        """
        item_indices = self._embedded_indices if item is None else np.array([self._resolve_item_index(item)])
        model_neighbors, *neighbors_by_resample = (
            [neighbors for _, neighbors, _ in embedding.find_nearest(k, indices=item_indices)]
            for embedding in (self.embedding, *self.resamples)
        )
        is_retained = [
            [np.isin(original, resampled) for original, resampled in zip(model_neighbors, neighbors, strict=True)]
            for neighbors in neighbors_by_resample
        ]
        return np.mean(is_retained, axis=0)

    def regions(self, points: FloatArray) -> Regions:
        """Compute a confidence ellipse for each point of a map.

        Each resample is aligned with the map by a Procrustes transformation, so only changes of shape count.

        Parameters
        ----------
        points : ndarray of shape (n_items_with_features, 2)
            The map's points, `ItemMap.of(model).points`.

        Returns
        -------
        Regions

        Raises
        ------
        InputError
            If `points` has the wrong shape.
        """
        indices = self._embedded_indices
        if np.shape(points) != (len(indices), 2):
            raise InputError(
                f"points has shape {np.shape(points)}; expected {(len(indices), 2)}, one row per item with features"
            )
        reference, *resampled = (align_to_points(fit.coordinates[indices], points) for fit in self.references)
        errors = np.array(resampled) - reference
        covariances = np.einsum("ria,rib->iab", errors, errors) * self.variance_factor / len(errors)
        median_variances = np.median(covariances.diagonal(axis1=1, axis2=2), axis=0)
        # At worst, an item may be anywhere on the map.
        added_variances = np.minimum(np.outer(self.variance_inflation[indices], median_variances), points.var(axis=0))
        added_variances += MIN_RELATIVE_VARIANCE * points.var(axis=0).sum()
        covariances += added_variances[:, :, None] * np.eye(2)
        return _enclose_distributions(points, reference, covariances, self._degrees_of_freedom, self.level)

    @property
    def _degrees_of_freedom(self) -> float:
        return 1 / (1 / len(self.resamples) + 1 / (self.n_units - 1))

    @cached_property
    def _embedded_indices(self) -> IntArray:
        return np.flatnonzero(~self.embedding.featureless)

    @cached_property
    def _sampled_pairs(self) -> tuple[IntArray, IntArray]:
        n = len(self._embedded_indices)
        if n * (n - 1) // 2 <= MAX_REFERENCE_PAIRS:
            first, second = np.triu_indices(n, 1)
        else:
            first, shifts = np.random.default_rng(0).integers([0, 1], n, (MAX_REFERENCE_PAIRS, 2)).T
            second = (first + shifts) % n
        return self._embedded_indices[first], self._embedded_indices[second]

    @cached_property
    def _sorted_distances(self) -> list[FloatArray]:
        """The sorted distances of `_sampled_pairs`, in the model and then in each of the `references`."""
        return [np.sort(_compute_distances(fit, *self._sampled_pairs)) for fit in (self.embedding, *self.references)]

    def _compute_intervals(self, first: IntArray, second: IntArray, normalize: Normalizer) -> FloatArray:
        """Return the model's value, and the limits of the most central interval that contains it."""
        values, centres, variances = self._estimate_moments(first, second, normalize)
        if (inflation := self.variance_inflation[first] + self.variance_inflation[second]).any():
            variances += inflation / 2 * np.median(self._estimate_moments(*self._sampled_pairs, normalize)[2])
        errors, dof = np.sqrt(variances).clip(1e-12), self._degrees_of_freedom
        quantiles = special.stdtr(dof, (values - centres) / errors)
        lower_tails = np.clip((1 - self.level) / 2, quantiles - self.level, quantiles)
        # A limit that is at the model's value may be too far in the tail to compute from its quantile.
        is_below, is_above = quantiles < (1 - self.level) / 2, quantiles > (1 + self.level) / 2
        low = np.where(is_below, values, centres + errors * special.stdtrit(dof, lower_tails))
        high = np.where(is_above, values, centres + errors * special.stdtrit(dof, lower_tails + self.level))
        return np.column_stack([values, low, high])

    def _estimate_moments(
        self, first: IntArray, second: IntArray, normalize: Normalizer
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the values in the model and in the reference, and the reference's variance."""
        values, centres, *resampled = (
            normalize(_compute_distances(fit, first, second), sorted_distances)
            for fit, sorted_distances in zip((self.embedding, *self.references), self._sorted_distances, strict=True)
        )
        return values, centres, self.variance_factor * np.mean(np.square(np.array(resampled) - centres), axis=0)

    def _resolve_item_index(self, item: int | str) -> int:
        items = self.embedding.items
        index = items.find_index(item) if isinstance(item, str) else item
        if self.embedding.featureless[index]:
            raise InputError(
                f"item {quote_for_message(items.names[index])} has no position; give it features or comparisons"
            )
        return index


def resample(
    study: Study,
    model: Model,
    resamples: int = DEFAULT_RESAMPLE_COUNT,
    level: float = 0.9,
    workers: Workers | None = None,
    progress: ProgressCallback | None = None,
) -> Uncertainty:
    """Estimate a model's uncertainty by refitting it to random halves of the judges.

    With fewer than 8 judges, the answers or ratings are halved instead. Without features, each half is also fitted
    in the number of dimensions that predicts held-out answers best, to correct the model's bias.

    Parameters
    ----------
    study : Study
        The answers, and the settings of the refits.
    model : Model
        The model that was fitted to `study`.
    resamples : int, default=20
        The number of refits, at least 5.
    level : float, default=0.9
        The confidence level, strictly between 0 and 1.
    workers : Workers, optional
        Where to run the refits; by default, in this process.
    progress : callable, optional
        Called as `progress(label, completed, total)` after each refit.

    Returns
    -------
    Uncertainty

    Raises
    ------
    InputError
        If `resamples` or `level` is invalid, the items of `model` and `study` differ, there are fewer than 8 answers,
        or the model or a refit has collapsed to a point.

    Examples
    --------
    >>> from poe_cvx import Settings, load_data
    >>> study = Study.prepare(load_data(), Settings(kernels=("tag",), loss="logistic"))
    >>> interval = resample(study, study.learn(), resamples=5).interval(0, 1)
    >>> interval.low < interval.distance < interval.high
    True
    """
    check_integer("resamples", resamples, 5)
    if not 0 < level < 1:
        raise InputError(f"level is {level!r}; it must be between 0 and 1, such as 0.9")
    if model.items.ids != study.items.ids:
        raise InputError("model and study have different items; pass the model that was fitted to study")
    if not model.embedding.axes:
        raise InputError("the model puts every item at one point; add answers, or lower gamma")
    settings = study.settings
    unit, unit_indices, multiplicities = _assign_sampling_units(study)
    n_units = int(multiplicities.sum())
    if n_units < MIN_SAMPLING_UNITS:
        raise InputError(f"{n_units} {unit} are too few to resample; at least {MIN_SAMPLING_UNITS} are required")
    settings = replace(settings, tol=max(settings.tol or 0, EVALUATION_TOLERANCE))

    def refit_subsamples(fraction: float, rank: int | None) -> list[Embedding]:
        rng, size = np.random.default_rng(settings.seed), int(fraction * n_units)
        weight_factors = [
            (rng.multivariate_hypergeometric(multiplicities, size) / multiplicities)[unit_indices].prod(axis=1)
            for _ in range(resamples if fraction < 1 else 1)
        ]
        # An explicit beta is raised, so that the loss on the remaining rows keeps its weight relative to gamma.
        beta = settings.beta and settings.beta / fraction ** unit_indices.shape[1]
        label = f"Resamples of rank {rank}" if rank else "Resamples"
        return refit_embeddings(
            study, replace(settings, beta=beta, rank=rank), weight_factors, label, workers, progress
        )

    halves = refit_subsamples(0.5, settings.rank)
    rank, fraction, references = None, 0.5, [model.embedding, *halves]
    if not settings.has_features and model.settings.constraints == "votes" and not settings.diagonal:
        rank = settings.rank or select_rank(study, workers, progress)
    if rank and (not settings.rank or unit == "ratings"):
        fraction = RATING_SUBSAMPLE_FRACTION if unit == "ratings" else 0.5
        references = refit_subsamples(1, rank) + refit_subsamples(fraction, rank)
    leverage = _compute_mean_leverage(study, rank, n_units) if rank and unit == "ratings" else 0.0
    # A fit of p parameters to m of n ratings has a variance proportional to 1 / (m - p). The usual delete-d factor
    # assumes 1 / m, which overstates the variance unless the leverage p / n is negligible.
    inflation, variance_factor = _compute_variance_inflation(study), (fraction - leverage) / (1 - fraction)
    return Uncertainty(
        model.embedding, tuple(halves), unit, n_units, level, inflation, rank, tuple(references), variance_factor
    )


def align_to_points(coordinates: FloatArray, points: FloatArray) -> FloatArray:
    """Project `coordinates` (n_items, n_axes) onto `points` (n_items, 2) by Procrustes, matching mean and norm."""
    rotated = (coordinates - coordinates.mean(axis=0)) @ compute_procrustes_rotation(coordinates, points)
    return points.mean(axis=0) + rotated * np.sqrt(points.var(axis=0).sum() / (rotated.var(axis=0).sum() or 1.0))


def _enclose_distributions(
    points: FloatArray, means: FloatArray, covariances: FloatArray, dof: float, level: float
) -> Regions:
    """Return an ellipse around each of `points` that holds `level` of the Hotelling distribution around its mean."""
    offsets = means - points
    variances, directions = np.linalg.eigh(covariances + offsets[:, :, None] * offsets[:, None, :])
    # A Fibonacci lattice of the distribution, which is deterministic and more even than a random sample.
    indices = np.arange(LATTICE_POINT_COUNT)
    radii = np.sqrt(2 * dof / (dof - 1) * special.fdtri(2, dof - 1, (indices + 0.5) / LATTICE_POINT_COUNT))
    phases = np.pi * (3 - np.sqrt(5)) * indices
    samples = offsets[:, :, None] + np.linalg.cholesky(covariances) @ (radii * [np.cos(phases), np.sin(phases)])
    squared_norms = (np.square(directions.transpose(0, 2, 1) @ samples) / variances[:, :, None]).sum(axis=1)
    angles = np.degrees(np.arctan2(directions[:, 1, 1], directions[:, 0, 1])) % 180
    return Regions(points, np.sqrt(np.quantile(squared_norms, level, axis=1)[:, None] * variances[:, ::-1]), angles)


def _convert_to_percentiles(distances: FloatArray, sorted_distances: FloatArray) -> FloatArray:
    return np.interp(distances, sorted_distances, np.linspace(0, 100, len(sorted_distances)))


def _assign_sampling_units(study: Study) -> tuple[str, IntArray, IntArray]:
    """Return the name of the observed units, each comparison's one or two of them, and the votes in each unit."""
    survey, split = study.survey, select_answer_split(study.survey)
    by_judge = split == "judges" or len(np.unique(survey.judges[survey.judges >= 0])) >= MIN_SAMPLING_UNITS
    if split == "pairs" and not by_judge:
        pair_indices = SamplingUnits.from_survey(survey, study.items.ids, split).indices
        keys = pair_indices * (len(survey.judge_names) + 1) + survey.judges[:, None]
        ratings, unit_indices = np.unique(keys, return_inverse=True)
        return "ratings", unit_indices.reshape(-1, 2), np.ones(len(ratings), dtype=np.int64)
    keys = np.where((survey.judges >= 0) & by_judge, -1 - survey.judges, survey.queries)
    _, first_indices, unit_indices = np.unique(keys, return_index=True, return_inverse=True)
    weights, multiplicities = survey.comparisons.weights, np.ones(len(first_indices), dtype=np.int64)
    if not by_judge and (weights == weights.round()).all() and weights.sum() < 1e9:  # integer weights are vote counts
        multiplicities = (weights[first_indices] // np.gcd.reduce(weights.astype(np.int64))).astype(np.int64)
    return "judges" if by_judge else "answers", unit_indices[:, None], multiplicities


def _compute_mean_leverage(study: Study, rank: int, rating_count: int) -> float:
    """Return the free coordinates per rating. Translation and rotation leave the distances unchanged."""
    item_count = len(np.unique(study.survey.comparisons.pairs))
    dims = min(rank, item_count - 1)
    return min((item_count * dims - dims * (dims + 1) / 2) / rating_count, MAX_LEVERAGE)


def _compute_variance_inflation(study: Study) -> FloatArray:
    """Return max(median count / count - 1, 0) per item, from weighted comparison counts; zeros if there are features.

    Without features, a rarely compared item is shrunk to the centre in every resample, which understates its variance.
    """
    comparisons, n = study.survey.comparisons, len(study.items)
    if study.settings.has_features:
        return np.zeros(n)
    counts = np.bincount(comparisons.pairs.ravel(), comparisons.weights.repeat(4), n)
    return (np.divide(np.median(counts[counts > 0]), counts, out=np.zeros(n), where=counts > 0) - 1).clip(0)


def _compute_distances(embedding: Embedding, first: IntArray, second: IntArray) -> FloatArray:
    offsets = embedding.offsets
    return np.sqrt(compute_squared_distances(embedding.coordinates, first, second) + offsets[first] + offsets[second])
