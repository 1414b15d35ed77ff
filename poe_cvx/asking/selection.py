"""Selecting a batch of questions: sample candidates, score them under an approximate fit, and balance the items."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from poe_cvx.asking.candidates import sample_candidates, select_balanced_questions, validate_questions
from poe_cvx.asking.scores import compute_acquisition_scores, compute_cold_start_scores
from poe_cvx.common import limits
from poe_cvx.common.arrays import IntArray
from poe_cvx.common.errors import DataWarning, InputError, check_integer
from poe_cvx.model import Model
from poe_cvx.study import Study

MAX_BATCH_QUESTIONS = 100_000
ACQUISITION_TOLERANCE = 1e-2  # a tighter tolerance does not improve the selection
# Multiplies the default gamma. The default removes low-variance axes, and then no question would probe them.
ACQUISITION_GAMMA_FACTOR = 0.45


@dataclass(frozen=True, eq=False)
class Questions:
    """The result of `next_questions`.

    Attributes
    ----------
    rows : ndarray of shape (n, 3)
        Item indices (anchor, a, b). A row asks whether the anchor is more similar to a or to b.
    model : Model or None
        The approximate fit that scored the questions, or None if the study has no answers. Use it as the next
        `start`, and `Study.learn` for results.
    """

    rows: IntArray
    model: Model | None


def next_questions(
    study: Study, n: int, *, start: Model | None = None, among: ArrayLike | None = None, seed: int = 0
) -> Questions:
    """Select the `n` most informative questions, given the answers so far.

    Prepare the study once. In each round, pass `dataclasses.replace(study, survey=answers_so_far)`, with the previous
    round's model as `start`. A question is repeated only when no unanswered one remains.

    Parameters
    ----------
    study : Study
        The items, their features and the answers so far. `study.survey` may be empty.
    n : int
        The number of questions, from 1 to 100,000.
    start : Model, optional
        A warm start for the fit.
    among : array-like of shape (n_allowed, 3), optional
        The allowed questions, as item indices (anchor, a, b). By default, all questions are allowed.
    seed : int, default=0
        The random seed.

    Returns
    -------
    Questions
        The questions, of shape (n, 3), with the rows and the sides a and b in random order, and the fitted model.

    Raises
    ------
    InputError
        If `n`, `seed` or `among` is invalid, or the study has fewer than 3 or more than 10,000 items.

    Examples
    --------
    >>> from poe_cvx import Settings, load_data
    >>> study = Study.prepare(load_data(), Settings(kernels=("tag",)))
    >>> next_questions(study, 50).rows.shape
    (50, 3)
    """
    n_items, answers = len(study.items), study.survey.comparisons
    check_integer("n", n, 1)
    check_integer("seed", seed, 0)
    limits.check_limit(n, MAX_BATCH_QUESTIONS, "questions", "request them in smaller batches")
    limits.check_limit(n_items, limits.MAX_DENSE_ITEMS, "items to ask about", "survey a sample of them")
    if n_items < 3:
        raise InputError(f"a question needs three items, but the study has {n_items}; add items")
    rng = np.random.default_rng([seed, len(answers)])
    allowed_questions = None if among is None else validate_questions(among, n_items)
    candidates = sample_candidates(n_items, n, answers, allowed_questions, rng)
    if len(answers):
        model = _fit_acquisition_model(study, start)
        scores = compute_acquisition_scores(model, candidates)
    else:
        model, scores = None, compute_cold_start_scores(study.fit_sources(study.settings.kernel_options), candidates)
    rows = rng.permutation(select_balanced_questions(candidates[np.argsort(-scores, kind="stable")], n))
    return Questions(np.where(rng.random((n, 1)) < 0.5, rows, rows[:, [0, 2, 1]]), model)


def _fit_acquisition_model(study: Study, start: Model | None) -> Model:
    """Fit with the logistic loss, since the scores assume that a distance difference is the logit of an answer."""
    settings = replace(
        study.settings,
        loss="logistic",
        constraints="votes",
        variance=False,
        delta=None,
        beta=None,
        gamma=None,
        tol=ACQUISITION_TOLERANCE,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # disconnected items and zero embeddings are normal early on
        return study.learn(study.pose(settings, (1.0, ACQUISITION_GAMMA_FACTOR)).settings, start=start)
