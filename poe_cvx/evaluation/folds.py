"""Split a study into training data and test answers."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from poe_cvx.common.arrays import BoolArray, IntArray
from poe_cvx.common.errors import DataWarning, InputError, Parameter, check_integer
from poe_cvx.data.splitting import SamplingUnits, rank_names, select_answer_split
from poe_cvx.data.survey import Survey
from poe_cvx.program.comparisons import is_contradicted
from poe_cvx.settings import Settings
from poe_cvx.study import Study

SPLITS = ("items", "comparisons", "pairs", "judges")
DEFAULT_FOLD_COUNT = 10
ANSWER_FOLD_COUNT = 5
MIN_HELD_OUT_QUESTIONS = 30  # with fewer, an accuracy's standard error can exceed 0.1


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of a study.

    Attributes
    ----------
    split : str
        One of "items", "comparisons", "pairs", "judges", "file" and "held_out".
    test : Survey
        The test answers, with the study's item indices.
    train_items : ndarray of shape (n_training_items,) or None
        The training items' indices; None for all.
    train_rows : ndarray of shape (n_comparisons,) or None
        A mask of the study's comparisons; None for all.
    score_contradicted : bool
        Whether the headline accuracy counts contradicted test answers. The study's settings determine it.
    """

    split: str
    test: Survey
    train_items: IntArray | None = None
    train_rows: BoolArray | None = None
    score_contradicted: bool = True

    def with_scoring(self, settings: Settings) -> "Fold":
        """Return the fold with the scoring rule of `settings`.

        Parameters
        ----------
        settings : Settings
        """
        return replace(self, score_contradicted=bool(settings.resolve_preset().score_contradicted))

    @property
    def is_scored(self) -> BoolArray:
        """A mask of the test comparisons that count in the headline accuracy."""
        return np.ones(len(self.test), dtype=bool) if self.score_contradicted else self.is_uncontradicted

    @cached_property
    def is_uncontradicted(self) -> BoolArray:
        """A mask of the test comparisons that the paper scores: those that no other test answer directly opposes."""
        return self.test.reduce_all_by_answer(~is_contradicted(self.test.comparisons.pairs))

    @cached_property
    def units(self) -> IntArray:
        """Each test comparison's independent sampling unit: the index of its unseen item, judge or question.

        In a split by pair, questions that have a common pair are correlated; `compute_pooled_mean` allows for that.
        """
        if self.train_items is not None and self.split == "items":
            pairs = self.test.comparisons.pairs
            return np.unique(np.where(np.isin(pairs, self.train_items), -1, pairs).max(axis=1), return_inverse=True)[1]
        return (
            np.unique(self.test.judges, return_inverse=True)[1]
            if self.split == "judges"
            else self.test.label_questions()
        )

    def get_training_survey(self, study: Study) -> Survey:
        """Return the training answers, with the study's item indices.

        Parameters
        ----------
        study : Study
            The study that was split.
        """
        return study.survey if self.train_rows is None else study.survey[self.train_rows]

    def make_training_study(self, study: Study) -> Study:
        """Return the study restricted to the training items and answers.

        Parameters
        ----------
        study : Study
            The study that was split.
        """
        if self.train_rows is not None:
            study = replace(study, survey=self.get_training_survey(study))
        return study if self.train_items is None else study.subset(self.train_items)


def make_folds(study: Study, count: int | None = None, split: str | None = None) -> list[Fold]:
    """Split a study into seeded folds, which do not depend on the order of its rows or items.

    If `collect` held out random questions and neither `count` nor `split` is given, the result is one fold that
    tests on those, since adaptively selected questions are a biased sample.

    Parameters
    ----------
    study : Study
    count : int, optional
        By default ten, or one for each unit if there are fewer.
    split : {"items", "comparisons", "pairs", "judges"}, optional
        The unit to hold out. By default items, as in the paper; without features, comparisons. Comparisons are held
        out with the observation that they derive from: a query, a rated pair, or a judge's sorting.

    Returns
    -------
    list of Fold
        Without any fold that has nothing to test.

    Raises
    ------
    InputError
        If there are too few units, or `split="judges"` and some comparison has no judge.
    """
    if count is None and split is None and _has_held_out_questions(study.survey):
        folds = [_make_collected_fold(study.survey)]
    else:
        split = split or ("items" if study.settings.has_features else "comparisons")
        folds = _make_random_folds(study, count, select_answer_split(study.survey) if split == "comparisons" else split)
    return [fold.with_scoring(study.settings) for fold in folds]


def make_answer_folds(study: Study) -> list[Fold]:
    """Return folds that keep every item: those that `collect` held out, or five by judge, pair or question."""
    if _has_held_out_questions(study.survey):
        return make_folds(study)
    split = select_answer_split(study.survey, prefer_judges=True)
    judge_count = len(np.unique(study.survey.judges))
    return make_folds(study, min(ANSWER_FOLD_COUNT, judge_count) if split == "judges" else ANSWER_FOLD_COUNT, split)


def held_out_fold(test: Survey) -> Fold:
    """Make the fold that trains on a whole study, and tests on other answers.

    Parameters
    ----------
    test : Survey
        With the study's item indices, as `Dataset.read_comparisons` returns it.

    Raises
    ------
    InputError
        If `test` has no usable comparison.
    """
    test = test.drop_unusable()
    if not len(test):
        raise InputError("the test file has no usable comparison between the items; check its ids")
    return Fold("file", test)


def _has_held_out_questions(survey: Survey) -> bool:
    return survey.held_out is not None and 0 < survey.held_out.sum() < len(survey)


def _make_collected_fold(survey: Survey) -> Fold:
    assert survey.held_out is not None
    test = survey[survey.held_out]
    if (count := len(np.unique(test.label_questions()))) < MIN_HELD_OUT_QUESTIONS:
        message = f"the accuracy is very rough: the survey has held out only {count} of its questions; collect more"
        warnings.warn(message, DataWarning, stacklevel=3)
    return Fold("held_out", test, train_rows=~survey.held_out)


def _make_random_folds(study: Study, count: int | None, split: str) -> list[Fold]:
    survey = study.survey
    if split not in SPLITS:
        raise InputError(f"split is {split!r}; it must be one of {SPLITS}")
    if split == "judges" and (survey.judges < 0).any():
        raise InputError(
            Parameter("split", split), " needs a judge for every comparison; add or fill in the judge column"
        )
    units = None if split == "items" else SamplingUnits.from_survey(survey, study.items.ids, split)
    unit_count = units.count if units else len(study.items)
    count = max(2, min(DEFAULT_FOLD_COUNT, unit_count)) if count is None else count
    check_integer("folds", count, 2)
    if unit_count < count:
        unit_name = "questions (comparisons joined by a repeat or a query)" if split == "comparisons" else split
        raise InputError(f"{unit_count} {unit_name} cannot fill {count} folds; give fewer folds, or another split")
    fold_indices = np.random.default_rng(study.settings.seed).permutation(unit_count) % count
    masks = (fold_indices == index for index in range(count))
    folds = (
        _make_answer_fold(survey, units, mask) if units else _make_item_fold(survey, mask[rank_names(study.items.ids)])
        for mask in masks
    )
    if nonempty_folds := [fold for fold in folds if len(fold.test)]:
        return nonempty_folds
    remedy = "fewer" if split == "pairs" else "more"
    raise InputError(f"no fold by {split} has a comparison to test; give {remedy} folds, or another split")


def _make_answer_fold(survey: Survey, units: SamplingUnits, is_held_out: BoolArray) -> Fold:
    train_rows, test_rows = units.split_rows(survey, is_held_out)
    return Fold(units.split, survey[test_rows], train_rows=train_rows)


def _make_item_fold(survey: Survey, is_unseen: BoolArray) -> Fold:
    """Section 4.2.1: test on an unseen anchor with two training items.

    A quadruplet or an odd-one-out answer has no single anchor, so any one of its items may be the unseen one.
    """
    pairs = survey.comparisons.pairs
    unseen_cells = is_unseen[pairs]
    anchor_cells = (pairs[:, 2:, None] == pairs[:, None, :2]).any(axis=2)  # the anchor's second occurrence
    has_one_unseen = unseen_cells[:, :2].sum(axis=1) + (unseen_cells[:, 2:] & ~anchor_cells).sum(axis=1) == 1
    is_triplet = anchor_cells.any(axis=1) & (np.bincount(survey.answers)[survey.answers] == 1)
    test = survey[has_one_unseen & (~is_triplet | (unseen_cells[:, 2:] & anchor_cells).any(axis=1))]
    # A query with several anchors has rows without the unseen item, which would leak its answer.
    train_rows = ~unseen_cells.any(axis=1) & ~np.isin(survey.queries, test.queries)
    return Fold("items", test, np.flatnonzero(~is_unseen), train_rows)
