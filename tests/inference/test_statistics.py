"""Null and calibration tests of the printed statistics, on synthetic judges whose noise the product does not model."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from poe_cvx import Settings, Study, learn
from poe_cvx.bench.coverage import compute_coverage
from poe_cvx.bench.judged import Observer, simulate_matrices, simulate_triplets
from poe_cvx.data.sources import Sources
from poe_cvx.evaluation import make_folds
from poe_cvx.evaluation.learning_curve import learning_curve
from poe_cvx.inference import Tastes, judge_reliability, resample
from poe_cvx.inference.permutation import compute_permutation_p_value, compute_score_statistic
from poe_cvx.maps.layout import ItemMap
from poe_cvx.model.probability import compute_calibration_error, compute_normalized_differences
from poe_cvx.results.solve import SolveSummary

OBSERVERS = {"weber": Observer(), "additive": Observer("additive", 0.2), "lapses": Observer(lapse_rate=0.2)}
SETTINGS = Settings(tol=0.01)
GROUPS = {f"j{index}": "ab"[index % 2] for index in range(30)}
each_observer = pytest.mark.parametrize("observer", OBSERVERS.values(), ids=OBSERVERS)


@pytest.mark.slow
@pytest.mark.parametrize("second_observer", [Observer(std=0.6), Observer(lapse_rate=0.3)], ids=["noisier", "lapses"])
def test_groups_that_differ_in_noise_differ_only_in_reliability(second_observer):
    p_values = []
    for rng in map(np.random.default_rng, range(10)):
        points = rng.normal(size=(20, 3)) * [0.9, 0.7, 0.5]
        data = simulate_triplets([points] * 30, [Observer(), second_observer] * 15, 60, rng)
        tastes = Tastes.of(learn(data, SETTINGS), data)
        p_values.append([tastes.p_value(GROUPS, 39), tastes.compute_reliability_p_value(GROUPS, 39)])
    metric_p_value, reliability_p_value = np.mean(p_values, axis=0)
    assert metric_p_value > 0.3
    assert reliability_p_value < 0.05


def test_reliability_test_has_its_nominal_size_under_random_groups(true_points):
    rng = np.random.default_rng(0)
    data = simulate_triplets([true_points] * 30, list(OBSERVERS.values()) * 10, 40, rng)
    tastes = Tastes.of(learn(data, SETTINGS), data)
    assignments = (dict(zip(GROUPS, rng.permutation(list(GROUPS.values())), strict=True)) for _ in range(100))
    p_values = [tastes.compute_reliability_p_value(groups, 19, seed) for seed, groups in enumerate(assignments)]
    assert 0.1 < np.mean(np.array(p_values) <= 0.2) < 0.3


def test_score_statistic_is_standardized_for_unequal_groups():
    rng, membership = np.random.default_rng(0), np.eye(2)[:, [0, 1, 1, 1]]
    variances = np.outer([90.0, 5, 5, 5], [1, 0.3, 0.1])
    information = variances[:, :, None] * np.eye(3)
    draws = rng.normal(size=(2000, 4, 3)) * np.sqrt(variances)
    statistics = [compute_score_statistic(scores, information, membership) for scores in draws]
    assert (np.mean(statistics), np.std(statistics)) == pytest.approx((0, 1), abs=0.1)


def test_constant_statistic_has_a_p_value_of_one():
    assert compute_permutation_p_value(lambda _: -1.0, np.eye(2), 9, seed=0) == 1


@each_observer
def test_judge_intervals_cover_the_true_reliability(true_points, observer):
    rng = np.random.default_rng(0)
    observers = [replace(observer, std=std) for std in np.geomspace(0.15, 0.6, 40)]
    study = Study.prepare(simulate_triplets([true_points] * 40, observers, 80, rng), SETTINGS)
    embedding, judges, is_covered = study.learn().embedding, judge_reliability(study), []
    for judge in judges:
        answers = simulate_triplets([true_points], [observers[int(judge.judge[1:])]], 3000, rng).survey
        is_covered.append(judge.low <= answers.right(embedding.coordinates).mean() <= judge.high)
    assert 0.75 <= np.mean(is_covered) <= 0.975
    assert not any(judge.flagged for judge in judges)


def test_judges_of_random_matrices_have_chance_reliability(true_points):
    data = simulate_matrices([true_points] * 8, [Observer(lapse_rate=1)] * 8, np.random.default_rng(0))
    judges = judge_reliability(Study.prepare(data, SETTINGS))
    assert [judge.reliability for judge in judges] == pytest.approx([0.5] * 8, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["judges", "ratings"])
def test_intervals_have_their_nominal_coverage(true_points, unit):
    """A level of 0.7 leaves room to detect overcoverage. One study per noise model is pooled."""
    # Coverage is conditional on the selected rank, so the axes get equal variances, which makes rank 2 detectable.
    rng, points, coverages = np.random.default_rng(0), true_points[:16] / true_points[:16].std(axis=0), []
    for observer in OBSERVERS.values():
        if unit == "ratings":
            data = simulate_matrices([points], [observer], rng)
        else:
            data = simulate_triplets([points] * 30, [observer] * 30, 150, rng)
        study = Study.prepare(data, SETTINGS)
        model = study.learn()
        uncertainty = resample(study, model, 6, level=0.7)
        assert uncertainty.unit == unit
        coverages.append(compute_coverage(uncertainty, ItemMap.of(model).points, points))
    *interval_coverages, region_coverage = np.mean(coverages, axis=0)
    assert interval_coverages == pytest.approx([0.7, 0.7], abs=0.12)
    assert region_coverage == pytest.approx(0.7, abs=0.2)  # only 48 regions


def measure_stability(points, observer):
    """Return the stability of each item's 5 nearest neighbours, and whether each is among the true 5 nearest."""
    data = simulate_triplets([points] * 20, [observer] * 20, 50, np.random.default_rng(0))
    study = Study.prepare(data, SETTINGS)
    model, true_ranks = study.learn(), cdist(points, points).argsort(axis=1).argsort(axis=1)
    is_true = [true_ranks[index, neighbors] <= 5 for index, neighbors, _ in model.embedding.find_nearest(5)]
    return resample(study, model, 10).stability(5), np.array(is_true)


@pytest.mark.slow
def test_random_answers_give_few_stable_neighbours(true_points):
    stabilities, _ = measure_stability(true_points, Observer(lapse_rate=1))
    assert np.mean(stabilities >= 0.9) < 0.1


@pytest.mark.slow
def test_stability_predicts_which_neighbours_are_true(true_points):
    stabilities, is_true = measure_stability(true_points, Observer(lapse_rate=0.2))
    assert stabilities.mean() == pytest.approx(is_true.mean(), abs=0.1)
    assert is_true[stabilities >= 0.9].mean() > 0.85
    assert is_true[stabilities < 0.6].mean() < 0.7


@pytest.mark.slow
def test_learning_curve_of_random_answers_forecasts_no_gain(true_points):
    curves = []
    for rng in map(np.random.default_rng, range(3)):
        study = Study.prepare(simulate_triplets([true_points], [Observer(lapse_rate=1)], 1500, rng), Settings(tol=0.1))
        curves.append(learning_curve(study, make_folds(study, 2)))
    assert np.mean([curve.gain for curve in curves]) < 0.01
    assert np.mean([curve.accuracy_doubled for curve in curves]) == pytest.approx(0.5, abs=0.03)


@pytest.mark.slow
@each_observer
def test_new_items_with_weak_features_have_calibrated_probabilities(observer):
    probabilities, uncorrected = [], []
    for rng in map(np.random.default_rng, range(2)):
        points, ids = rng.normal(size=(160, 3)), [f"i{index}" for index in range(160)]
        features = points @ rng.normal(size=(3, 100)) + 20 * rng.normal(size=(160, 100))
        data = simulate_triplets([points[:60]] * 30, [observer] * 30, 100, rng)
        model = learn(replace(data, sources=Sources(ids[:60], features={"x": features[:60]})), SETTINGS)
        embedding = model.place(Sources(ids, features={"x": features}))
        test = simulate_triplets([points], [observer], 10_000, rng).survey
        test = test[test.comparisons.pairs.max(axis=1) >= 60]
        probabilities.append(model.predict_probabilities(test, embedding))
        differences = compute_normalized_differences(test.comparisons, embedding, model.training_embedding)
        uncorrected.append(model.calibration.predict_probabilities(test, differences))
    error, uncorrected_error = (compute_calibration_error(np.concatenate(p)) for p in (probabilities, uncorrected))
    assert error < 0.03 < uncorrected_error


def test_slack_count_includes_constraints_in_the_right_order(true_points):
    data = simulate_triplets([true_points], [Observer()], 500, np.random.default_rng(0))
    model = learn(data, Settings(loss="hinge", tol=1e-7))
    summary = SolveSummary.from_model(model, data.survey).to_dict()
    # By complementary slackness, a constraint with slack has its multiplier at the upper bound.
    is_saturated = model.solution.multipliers.alpha > 0.999 * model.problem.slack_costs
    assert summary["n_with_slack"] == pytest.approx(is_saturated.sum(), abs=2)
    assert summary["n_with_slack"] > summary["n_program_rows"] - summary["satisfied"]
