"""Cross-validated reliability of judges, and excluding or down-weighting the unreliable ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.survey import Survey
from poe_cvx.inference.evidence import compute_effective_weights, compute_pair_distances, fit_distance_link
from poe_cvx.inference.refits import refit_embeddings, split_by_judge
from poe_cvx.parallel import Workers
from poe_cvx.study import Study

CREDIBLE_LEVEL = 0.9
# A judge's discrimination multiplies the pooled logits: 1 is typical, 0 is random responding, and below 0 is reversed.
DISCRIMINATION_GRID = np.sinh(np.arange(-40, 53) / 20)
LAPSE_RATE = 0.02  # the probability that any judge answers at random
# The log likelihood of n answers is multiplied by n / (n + TEMPERING_COUNT), since the model may mispredict any one.
TEMPERING_COUNT = 2
MIN_FLAG_LIKELIHOOD_RATIO = 50  # of random responding against a typical judge
PRIOR_PSEUDO_COUNT, PRIOR_EM_ITERATIONS = 3, 30


@dataclass(frozen=True)
class Judge:
    """The reliability of one judge. The attribute names are the columns and JSON keys of `poe-cvx judges`.

    Attributes
    ----------
    judge : str
        The judge's name.
    answers : int
        The number of their answers.
    agreement : float
        The fraction of their answers that a model fitted without them predicts.
    reliability : float
        The expected fraction of all the study's comparisons on which they would agree with that model. A random
        responder has 0.5.
    low, high : float
        The 90% credible interval of `reliability`.
    flagged : bool
        Whether the judge is no better than chance.
    weight : float
        The weight of their answers under `judges="weighted"`: 0 if flagged, and 1 for the more reliable half.
    """

    judge: str
    answers: int
    agreement: float
    reliability: float
    low: float
    high: float
    flagged: bool
    weight: float


def judge_reliability(
    study: Study, workers: Workers | None = None, progress: ProgressCallback | None = None
) -> list[Judge]:
    """Estimate each judge's reliability, using models fitted without their answers.

    The estimate for a judge with few answers is shrunk toward the typical judge, and has a wide interval.

    Parameters
    ----------
    study : Study
        A study whose comparisons have a judge column.
    workers : Workers, optional
        Where to fit the folds; by default, in this process.
    progress : callable, optional
        Called as `progress(label, completed, total)` after each fold.

    Returns
    -------
    list of Judge
        One entry per judge, by increasing reliability.

    Raises
    ------
    InputError
        If there are fewer than two judges, or a fold's embedding collapses to a point.

    Examples
    --------
    >>> from poe_cvx.bench.judged import judged_dataset
    >>> from poe_cvx.settings import Settings
    >>> rng = np.random.default_rng(0)
    >>> points = rng.normal(size=(15, 2))
    >>> data = judged_dataset([0 * points] + 9 * [points], 100, rng)  # synthetic; j0 answers at random
    >>> [result.judge for result in judge_reliability(Study.prepare(data, Settings())) if result.flagged]
    ['j0']
    """
    survey = study.survey[study.survey.judges >= 0]
    unique_judges, judge_indices = np.unique(survey.judges, return_inverse=True)
    if len(unique_judges) < 2:
        raise InputError("reliability needs two or more judges; name them in a judge column of the comparisons")
    distances = _compute_held_out_distances(study, workers, progress)[:, study.survey.judges >= 0]
    weights = compute_effective_weights(survey)
    logits = fit_distance_link(distances, weights).compute_logits(distances)

    def sum_by_judge(values: FloatArray) -> FloatArray:
        return np.bincount(judge_indices, values).astype(float)

    log_likelihoods = np.column_stack(
        [sum_by_judge(weights * np.log(_compute_probabilities(scale * logits))) for scale in DISCRIMINATION_GRID]
    )
    effective_counts = sum_by_judge(weights)
    tempering = effective_counts / (effective_counts + TEMPERING_COUNT)
    posteriors = _compute_posteriors(log_likelihoods * tempering[:, None])
    reliabilities = np.array([_compute_probabilities(scale * np.abs(logits)).mean() for scale in DISCRIMINATION_GRID])
    low_indices, high_indices = (
        (posteriors.cumsum(axis=1) < (1 + sign * CREDIBLE_LEVEL) / 2).sum(axis=1) for sign in (-1, 1)
    )
    log_ratios = sum_by_judge(weights * np.log(0.5 / _compute_probabilities(logits)))
    is_flagged = (DISCRIMINATION_GRID[low_indices] <= 0) & (log_ratios > np.log(MIN_FLAG_LIKELIHOOD_RATIO))
    discriminations = posteriors @ DISCRIMINATION_GRID.clip(0)
    answer_fractions = 1 / np.bincount(survey.answers)[survey.answers]  # the comparisons of one answer sum to 1
    answer_counts = sum_by_judge(answer_fractions)
    columns = (
        answer_counts.round().astype(int),
        sum_by_judge(answer_fractions * survey.reduce_all_by_answer(distances[0] < distances[1])) / answer_counts,
        posteriors @ reliabilities,
        reliabilities[low_indices],
        reliabilities[high_indices],
        is_flagged,
        ~is_flagged * (discriminations / np.median(discriminations)).clip(0, 1),
    )
    names = [survey.judge_names[judge] for judge in unique_judges]
    rows = zip(names, *(column.tolist() for column in columns), strict=True)
    return sorted((Judge(*row) for row in rows), key=lambda result: result.reliability)


def screened(
    study: Study,
    judges: str = "all",
    without: Iterable[str] = (),
    workers: Workers | None = None,
    progress: ProgressCallback | None = None,
) -> Study:
    """Return a copy of a study with some judges excluded or down-weighted.

    Parameters
    ----------
    study : Study
        The study to filter.
    judges : {"all", "unflagged", "weighted"}, default="all"
        Keep all judges, exclude those that `judge_reliability` flags, or multiply each judge's weights by
        `Judge.weight`. Answers with no judge are always kept.
    without : str or iterable of str, optional
        The names of judges to exclude first.
    workers : Workers, optional
        Passed to `judge_reliability`.
    progress : callable, optional
        Passed to `judge_reliability`.

    Returns
    -------
    Study
        The study with the remaining answers.

    Raises
    ------
    InputError
        If `judges` is invalid, `without` has an unknown name, no answer remains, or `judge_reliability` raises.
    """
    if judges not in ("all", "unflagged", "weighted"):
        raise InputError(f"judges is {judges!r}; it must be 'all', 'unflagged' or 'weighted'")
    survey = study.survey
    excluded_judges = get_judge_indices(survey, [without] if isinstance(without, str) else without)
    survey = survey[~np.isin(survey.judges, excluded_judges)]
    if judges != "all":
        results = judge_reliability(replace(study, survey=survey), workers, progress)
        weights = {result.judge: result.weight if judges == "weighted" else 1.0 - result.flagged for result in results}
        # The last entry serves index -1, which marks an answer with no judge.
        factors = np.array([*(weights.get(name, 0.0) for name in survey.judge_names), 1.0])[survey.judges]
        comparisons = replace(survey.comparisons, weights=survey.comparisons.weights * factors)
        survey = replace(survey, comparisons=comparisons, weighted=survey.weighted or judges == "weighted")[factors > 0]
    if not len(survey):
        raise InputError("every judge is excluded, so no answer remains; exclude fewer judges")
    return replace(study, survey=survey)


def get_judge_indices(survey: Survey, names: Iterable[str]) -> Sequence[int]:
    """Return the indices of `names` in `survey.judge_names`."""
    index_by_name, names = {name: index for index, name in enumerate(survey.judge_names)}, list(names)
    if unknown_names := [name for name in names if name not in index_by_name]:
        raise InputError(f"there is no judge {quote_for_message(unknown_names[0])}; give a name from the judge column")
    return [index_by_name[name] for name in names]


def _compute_held_out_distances(study: Study, workers: Workers | None, progress: ProgressCallback | None) -> FloatArray:
    """Return each comparison's two squared distances in a model fitted without its judge, closer first.

    Answers with no judge are in every training set.
    """
    test_masks = split_by_judge(study.survey, study.settings.seed)
    embeddings = refit_embeddings(
        study, study.settings, [1.0 - mask for mask in test_masks], "Judges", workers, progress
    )
    distances = np.zeros((2, len(study.survey)))
    for mask, embedding in zip(test_masks, embeddings, strict=True):
        distances[:, mask] = compute_pair_distances(study.survey[mask], embedding)
    return distances


def _compute_probabilities(logits: FloatArray) -> FloatArray:
    return LAPSE_RATE / 2 + (1 - LAPSE_RATE) * expit(logits)


def _compute_posteriors(log_likelihoods: FloatArray) -> FloatArray:
    """Return empirical Bayes posteriors over the discrimination. Both arrays have shape (n_judges, n_grid_points).

    EM estimates the prior. Pseudo-counts and smoothing keep it positive everywhere, to allow for outlying judges.
    """
    grid_indices = np.arange(len(DISCRIMINATION_GRID))
    smoothing = softmax(-np.square(grid_indices[:, None] - grid_indices) / 2, axis=1)
    is_zero = DISCRIMINATION_GRID == 0
    smoothing[is_zero] = is_zero  # random responding is a point mass, so it is not smoothed
    prior = base_prior = (2 * softmax(-np.abs(DISCRIMINATION_GRID - 1)) + is_zero) / 3
    for _ in range(PRIOR_EM_ITERATIONS):
        posteriors = softmax(log_likelihoods + np.log(prior), axis=1)
        prior = posteriors.sum(axis=0) @ smoothing + PRIOR_PSEUDO_COUNT * base_prior
    return posteriors
