"""Per-judge and per-group weights on a model's principal axes, and a permutation test for group differences.

A judge's squared distances are those of the metric I + C on the principal axes. Its diagonal holds the axis weights.
The off-diagonal entries let a judge weight an oblique direction, since a model's axes need not be those of the judges.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import InputError, check_integer
from poe_cvx.common.principal_axes import PrincipalAxes
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.dataset import Dataset
from poe_cvx.data.survey import Survey
from poe_cvx.inference.metric_scores import compute_metric_scores, compute_metric_sqrts, cross_fit_geometry
from poe_cvx.inference.permutation import compute_permutation_p_value, compute_score_statistic, compute_welch_statistic
from poe_cvx.model import Model
from poe_cvx.model.embedding import Embedding
from poe_cvx.model.fitting import Fit

MAX_WEIGHTED_AXES = 5
MIN_RELATIVE_AXIS_VARIANCE = 0.01  # an axis with a smaller fraction of the first axis's variance gets no weight
PRIOR_STD_GRID = np.r_[0, np.geomspace(0.02, 1, 18)]  # candidates for the prior standard deviation of a weight
DEFAULT_PERMUTATION_COUNT = 1999


@dataclass(frozen=True, eq=False)
class Taste:
    """The metric of one judge or group. Calling it transforms an `Embedding` to that metric.

    Attributes
    ----------
    judge_count : int
        The number of judges that it was estimated from.
    answer_count : int
        The number of their answers.
    metric_sqrt : ndarray of shape (n_axes, n_axes)
        The square root of the metric I + C on the principal axes.
    directions : ndarray of shape (n_dimensions, n_axes)
        The principal axes, in the model's coordinates.
    agreement : float
        The fraction of their answers that the pooled model predicts when it is refitted without the judge.
    """

    judge_count: int
    answer_count: int
    metric_sqrt: FloatArray
    directions: FloatArray
    agreement: float

    @property
    def weights(self) -> list[float]:
        """The weight of each principal axis in the squared distance. The pooled weights are 1."""
        return np.square(self.metric_sqrt).sum(axis=0).tolist()

    def __call__(self, embedding: Embedding) -> Embedding:
        """Transform an embedding to this metric.

        Parameters
        ----------
        embedding : Embedding
            Items in the coordinates of the model that was passed to `Tastes.of`.

        Returns
        -------
        Embedding
            The same items, with transformed coordinates of the same shape.
        """
        points, perturbation = embedding.coordinates, self.metric_sqrt - np.eye(len(self.metric_sqrt))
        return replace(embedding, coordinates=points + points @ self.directions @ perturbation @ self.directions.T)


@dataclass(frozen=True, eq=False, repr=False)
class Tastes:
    """Per-judge statistics for estimating axis weights and testing group differences. Create it with `Tastes.of`.

    Attributes
    ----------
    judge_names : tuple of str
        The judges who answered about the model's items.
    answer_counts : ndarray of shape (n_judges,)
        The number of answers per judge.
    directions : ndarray of shape (n_dimensions, n_axes)
        The principal axes, in the model's coordinates.
    variance_fractions : list of float
        The fraction of the model's variance along each principal axis.
    scores : ndarray of shape (n_judges, n_entries)
        The gradient of the log likelihood at C = 0, over the n_axes (n_axes + 1) / 2 entries of C's upper triangle.
    information : ndarray of shape (n_judges, n_entries, n_entries)
        The Fisher information at C = 0.
    agreements : ndarray of shape (n_judges,)
        Each judge's `Taste.agreement`.

    Examples
    --------
    >>> from poe_cvx import learn
    >>> from poe_cvx.bench.judged import judged_dataset
    >>> rng = np.random.default_rng(0)
    >>> points = rng.normal(size=(15, 2))
    >>> data = judged_dataset(8 * [points * [1, 0.5], points * [0.5, 1]], 100, rng)  # synthetic
    >>> groups = {f"j{index}": "ab"[index % 2] for index in range(16)}
    >>> Tastes.of(learn(data), data).p_value(groups) < 0.01
    True
    """

    judge_names: tuple[str, ...]
    answer_counts: IntArray
    directions: FloatArray
    variance_fractions: list[float]
    scores: FloatArray
    information: FloatArray
    agreements: FloatArray

    @classmethod
    def of(cls, model: Model, data: Dataset) -> "Tastes":
        """Compute each judge's score and Fisher information under a model. It runs up to five low-accuracy solves.

        Parameters
        ----------
        model : Model
            The pooled model. It need not have been fitted to `data`.
        data : Dataset
            The answers. Only those that have a judge and involve only the model's embedded items are used.

        Returns
        -------
        Tastes

        Raises
        ------
        InputError
            If fewer than two judges remain, or the embedding has collapsed to a point.
        """
        embedding, survey = model.embedding, _reindex_survey(model.training_embedding, data)
        unique_judges, judge_indices = np.unique(survey.judges, return_inverse=True)
        if len(unique_judges) < 2:
            raise InputError(
                "weights need answers about the model's items by two or more judges; name them in a judge column"
            )
        directions, fractions = _compute_principal_axes(embedding)
        points = embedding.coordinates[model.training_indices] @ directions
        geometry = cross_fit_geometry(Fit(model.prepared, model.solution), survey, points)
        scores, information = compute_metric_scores(survey, judge_indices, geometry)
        first_rows = np.unique(survey.answers, return_index=True)[1]
        is_predicted = survey.reduce_all_by_answer(geometry.distances[0] < geometry.distances[1])[first_rows]
        answer_counts = np.bincount(judge_indices[first_rows])
        agreements = np.bincount(judge_indices[first_rows], is_predicted) / answer_counts
        names = tuple(survey.judge_names[judge] for judge in unique_judges)
        return cls(names, answer_counts, directions, fractions, scores, information, agreements)

    @cached_property
    def weight_std(self) -> float:
        """The estimated standard deviation of an axis weight across judges; 0 if the answers show no difference."""
        return _estimate_prior_std(self.scores, self.information)

    def of_judges(self) -> dict[str, Taste]:
        """Estimate each judge's metric. The fewer their answers, the more it is shrunk toward the pooled metric.

        Returns
        -------
        dict of str to Taste
            The metrics, by judge name.
        """
        metric_sqrts = self._estimate_metric_sqrts(self.scores, self.information, self.weight_std)
        rows = zip(self.judge_names, self.answer_counts.tolist(), metric_sqrts, self.agreements.tolist(), strict=True)
        return {
            name: Taste(1, answer_count, metric_sqrt, self.directions, agreement)
            for name, answer_count, metric_sqrt, agreement in rows
        }

    def of_groups(self, groups: Mapping[str, str]) -> dict[str, Taste]:
        """Estimate each group's metric, shrunk toward the pooled metric.

        Parameters
        ----------
        groups : mapping of str to str
            The group of each judge, by name. Judges may be omitted.

        Returns
        -------
        dict of str to Taste
            The metrics, by group name.

        Raises
        ------
        InputError
            If `groups` has none of `judge_names`.
        """
        labels, membership = self._build_membership_matrix(groups)
        scores, information = (np.tensordot(membership, statistic, 1) for statistic in self._marginal_statistics)
        metric_sqrts = self._estimate_metric_sqrts(scores, information, _estimate_prior_std(scores, information))
        answer_counts = membership @ self.answer_counts
        agreements = membership @ (self.answer_counts * self.agreements) / answer_counts
        rows = zip(labels, membership.sum(axis=1), answer_counts, metric_sqrts, agreements.tolist(), strict=True)
        return {
            label: Taste(int(judge_count), int(answer_count), metric_sqrt, self.directions, agreement)
            for label, judge_count, answer_count, metric_sqrt, agreement in rows
        }

    def p_value(self, groups: Mapping[str, str], permutations: int = DEFAULT_PERMUTATION_COUNT, seed: int = 0) -> float:
        """Test whether the groups' metrics differ, whatever their noise, by permuting the judges' group labels.

        Parameters
        ----------
        groups : mapping of str to str
            The group of each judge, by name. Judges may be omitted.
        permutations : int, default=1999
            The number of random permutations.
        seed : int, default=0
            The random seed.

        Returns
        -------
        float
            The p-value, at least 1 / (permutations + 1).

        Raises
        ------
        InputError
            If `permutations` is not a positive integer, or the judges are in fewer than two groups.
        """
        compute_statistic = partial(compute_score_statistic, *self._marginal_statistics)
        return self._run_permutation_test(compute_statistic, groups, permutations, seed)

    def compute_reliability_p_value(
        self, groups: Mapping[str, str], permutations: int = DEFAULT_PERMUTATION_COUNT, seed: int = 0
    ) -> float:
        """Test whether the groups differ in `Taste.agreement`, as they do if one is noisier or guesses more.

        Parameters
        ----------
        groups, permutations, seed
            As for `p_value`.

        Returns
        -------
        float
            The p-value, at least 1 / (permutations + 1).

        Raises
        ------
        InputError
            As for `p_value`.
        """
        compute_statistic = partial(compute_welch_statistic, self.agreements, self.answer_counts.astype(float))
        return self._run_permutation_test(compute_statistic, groups, permutations, seed)

    def _run_permutation_test(
        self, compute_statistic: Callable[[FloatArray], float], groups: Mapping[str, str], permutations: int, seed: int
    ) -> float:
        check_integer("permutations", permutations, 1)
        labels, membership = self._build_membership_matrix(groups)
        if len(labels) < 2:
            raise InputError(
                f"every judge with a group is in {quote_for_message(labels[0])}; a test needs two or more groups"
            )
        return compute_permutation_p_value(compute_statistic, membership, permutations, seed)

    @cached_property
    def _marginal_statistics(self) -> tuple[FloatArray, FloatArray]:
        """Each judge's score and information about their group's C, with the judge's random effect integrated out."""
        damping = np.linalg.inv(np.eye(self.scores.shape[1]) + self.weight_std**2 * self.information)
        return np.einsum("jab,jb->ja", damping, self.scores), damping @ self.information

    def _build_membership_matrix(self, groups: Mapping[str, str]) -> tuple[list[str], FloatArray]:
        """Return the sorted group names and an indicator matrix of shape (n_groups, n_judges)."""
        judge_labels = [groups.get(name) for name in self.judge_names]
        labels = sorted({label for label in judge_labels if label is not None})
        if not labels:
            raise InputError("no judge who answered has a group; use the same judge names as in the comparisons")
        return labels, np.array([[entry == label for entry in judge_labels] for label in labels], dtype=float)

    def _estimate_metric_sqrts(self, scores: FloatArray, information: FloatArray, prior_std: float) -> FloatArray:
        """Return (I + C)^(1/2) per row of `scores`, of shape (len(scores), n_axes, n_axes)."""
        entries = _estimate_perturbations(scores, information, prior_std)
        return compute_metric_sqrts(entries, len(self.variance_fractions))


def _reindex_survey(embedding: Embedding, data: Dataset) -> Survey:
    """Return the answers that have a judge and involve only embedded items, with the embedding's item indices."""
    index_by_id = {item: index for index, item in enumerate(embedding.items.ids) if not embedding.featureless[index]}
    embedding_indices = np.array([index_by_id.get(item, -1) for item in data.ids])
    survey = data.survey.drop_unusable()
    survey = replace(survey, comparisons=replace(survey.comparisons, pairs=embedding_indices[survey.comparisons.pairs]))
    return survey[survey.reduce_all_by_answer(survey.comparisons.pairs.min(axis=1) >= 0) & (survey.judges >= 0)]


def _compute_principal_axes(embedding: Embedding) -> tuple[FloatArray, list[float]]:
    """Return the principal directions across all kernels, as on the map, and their fractions of the variance."""
    if not embedding.axes:
        raise InputError("the model puts every item at one point; solve again with a lower gamma")
    principal = PrincipalAxes.from_points(embedding.coordinates[~embedding.featureless])
    fractions = principal.variances / principal.variances.sum()
    n_axes = min(MAX_WEIGHTED_AXES, int((fractions > MIN_RELATIVE_AXIS_VARIANCE * fractions[0]).sum()))
    return principal.axes[:, :n_axes], fractions[:n_axes].tolist()


def _estimate_perturbations(scores: FloatArray, information: FloatArray, prior_std: float) -> FloatArray:
    """Take one Newton step from 0 toward each MAP estimate of C, whose entries have the prior N(0, prior_std^2)."""
    hessians = np.eye(scores.shape[1]) + prior_std**2 * information
    return prior_std**2 * np.linalg.solve(hessians, scores[:, :, None])[:, :, 0]


def _estimate_prior_std(scores: FloatArray, information: FloatArray) -> float:
    """Maximise the Laplace approximation of the marginal likelihood over PRIOR_STD_GRID."""
    eigenvalues = np.linalg.eigvalsh(information)
    log_evidences = [
        np.vdot(scores, _estimate_perturbations(scores, information, std)) - np.log1p(std**2 * eigenvalues).sum()
        for std in PRIOR_STD_GRID
    ]
    return float(PRIOR_STD_GRID[np.argmax(log_evidences)])
