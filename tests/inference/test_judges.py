from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from poe_cvx.common.errors import InputError
from poe_cvx.data.survey import Survey
from poe_cvx.inference import judge_reliability, screened


@pytest.fixture(scope="module")
def study(true_points, make_study):
    """j0 and j1 answer at random, j2 reverses every answer, and j3 gives one maximally wrong answer."""
    study = make_study([0 * true_points] * 2 + [true_points] * 28, 80)
    survey = study.survey
    comparisons, differences = survey.comparisons, survey.comparisons.compute_distance_differences(true_points)
    is_reversed = np.isin(survey.judges, [2, 3])
    comparisons = replace(
        comparisons, pairs=np.where(is_reversed[:, None], np.roll(comparisons.pairs, 2, axis=1), comparisons.pairs)
    )
    keep_mask = (survey.judges != 3) | (differences == differences[survey.judges == 3].max())
    return replace(study, survey=replace(survey, comparisons=comparisons)[keep_mask])


@pytest.fixture(scope="module")
def judges(study):
    return {result.judge: result for result in judge_reliability(study)}


def test_random_or_reversed_judges_are_flagged(judges):
    assert {name for name, result in judges.items() if result.flagged} == {"j0", "j1", "j2"}
    assert next(iter(judges)) == "j2"
    assert judges["j2"].high < 0.5


def test_reliability_from_one_answer_is_shrunk(judges):
    single_answer_judge = judges["j3"]
    assert (single_answer_judge.answers, single_answer_judge.agreement, single_answer_judge.flagged) == (1, 0.0, False)
    assert single_answer_judge.reliability > max(judges[name].reliability for name in ("j0", "j1"))
    assert single_answer_judge.high - single_answer_judge.low > 2 * (judges["j9"].high - judges["j9"].low)


def test_reliability_estimates_the_true_accuracy(study, judges, true_points):
    true_accuracy = expit(np.abs(study.survey.comparisons.compute_distance_differences(true_points))).mean()
    assert np.median([result.reliability for result in judges.values()]) == pytest.approx(true_accuracy, abs=0.04)


def test_judge_is_scored_by_a_model_fitted_without_them(true_points, make_study):
    """j11 gives most of the answers, from a configuration unrelated to that of the other judges."""
    other_points = np.random.default_rng(5).normal(size=true_points.shape)
    study = make_study([other_points] * 12 + [true_points] * 8, 100)
    study = replace(study, survey=replace(study.survey, judges=study.survey.judges.clip(11)))
    assert {result.judge: result.agreement for result in judge_reliability(study)}["j11"] < 0.6


def test_screened_excludes_flagged_or_named_judges(study):
    assert set(screened(study, "unflagged", ["j7"]).survey.judges) == set(range(3, 30)) - {7}


def test_screened_applies_reliability_weights(study, judges):
    weighted = screened(study, "weighted").survey
    assert weighted.comparisons.weights.tolist() == [judges[f"j{judge}"].weight for judge in weighted.judges]


def test_screened_rejects_invalid_exclusions(study):
    with pytest.raises(InputError, match="nobody"):
        screened(study, without=["nobody"])
    with pytest.raises(InputError, match="no answer remains"):
        screened(study, without=study.survey.judge_names)


def test_reliability_requires_a_judge_column(study):
    with pytest.raises(InputError, match="judge column"):
        judge_reliability(replace(study, survey=Survey.from_comparisons(study.survey.comparisons)))
