"""The dimension curve and the learning curve, on synthetic studies with known coordinates."""

from dataclasses import replace

import numpy as np
import pytest

from evaluation.synthetic import simulate_triplets, write_study
from poe_cvx import InputError, Settings, Study, load_data
from poe_cvx.data.survey import Survey
from poe_cvx.evaluation import evaluate, held_out_fold
from poe_cvx.evaluation.learning_curve import extrapolate_accuracy, learning_curve
from poe_cvx.program.comparisons import Comparisons


@pytest.mark.parametrize("dims", [1, 2, 4])
@pytest.mark.slow
def test_true_dimension_is_recommended(run_json, tmp_path, dims):
    write_study(tmp_path, np.random.default_rng(dims).normal(size=(30, dims)), 4000)
    curve = run_json("evaluate", "--data", tmp_path, "--folds", 5, "--jobs", 1, "--dims")["dimensions"]
    assert curve["recommended"] == dims
    assert curve["accuracy"][-1] == pytest.approx(curve["accuracy_all_axes"])


def test_all_axes_are_recommended_when_max_dims_is_too_low(run, tmp_path):
    write_study(tmp_path, np.random.default_rng(0).normal(size=(30, 4)), 2000)
    lines = run("evaluate", "--data", tmp_path, "--folds", 3, "--jobs", 1, "--dims", 2).stdout.splitlines()
    assert [line.split()[0] for line in lines if line.endswith("recommended")] == ["all"]


def test_extrapolation_is_exact_for_power_law():
    sizes = 100.0 * 2 ** np.arange(6)
    accuracy = 0.9 - 2 / np.sqrt(sizes)
    assert extrapolate_accuracy(sizes[:4], accuracy[:4], sizes[4:]) == pytest.approx(accuracy[4:])


def test_extrapolation_of_decreasing_curve_is_constant():
    sizes = 100.0 * 2 ** np.arange(6)
    accuracy = 0.1 + 2 / np.sqrt(sizes)
    assert extrapolate_accuracy(sizes[:4], accuracy[:4], sizes[4:]) == pytest.approx([accuracy[3]] * 2)


def test_learning_curve_predicts_accuracy_at_double_size(tmp_path):
    points = np.random.default_rng(0).normal(size=(40, 3))
    study = Study.prepare(load_data(write_study(tmp_path, points, 3000)), Settings())
    item_indices = np.argsort(np.array(study.items.ids, dtype=int))
    fold = held_out_fold(
        Survey.from_comparisons(Comparisons.from_rows(item_indices[simulate_triplets(points, 20_000, seed=1)]))
    )
    curve = learning_curve(replace(study, survey=study.survey[np.arange(1500)]), [fold])
    assert curve.answers == [94, 188, 375, 750, 1500]
    assert curve.gain > 0.01
    assert curve.accuracy_doubled == pytest.approx(evaluate(study, [fold]).scores["accuracy"], abs=0.035)
    with pytest.raises(InputError, match="too few for a learning curve"):
        learning_curve(replace(study, survey=study.survey[np.arange(30)]))


def test_agreement_is_probability_that_two_answers_match():
    rows = Comparisons.from_rows([[0, 1, 2], [0, 2, 1], [1, 2, 3]], [3, 1, 1])
    assert Survey.from_comparisons(rows).compute_agreement() == pytest.approx((4 / 5, 3 / 6))
    assert Survey.from_comparisons(rows).compute_accuracy_ceiling() == pytest.approx(4 / 5)
