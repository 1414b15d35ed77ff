"""Probabilities, against synthetic judges whose true probabilities are known."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from evaluation.synthetic import simulate_triplets, write_study
from poe_cvx import Model, PartialOrderEmbedding, Settings, learn, load_data
from poe_cvx.data.survey import Survey
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.model.calibration import select_calibration_parts
from poe_cvx.model.holdout import compute_retained_fractions
from poe_cvx.model.probability import Calibration, compute_calibration_error
from poe_cvx.program.comparisons import Comparisons

POINTS = np.random.default_rng(0).normal(size=(30, 2))


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    data_directory = write_study(tmp_path_factory.mktemp("study"), POINTS, 3000, judge_count=40)
    learn(load_data(data_directory)).save(data_directory / "m.poe")
    return data_directory / "m.poe"


def parse_rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_calibration_recovers_simulated_parameters():
    rng = np.random.default_rng(0)
    differences = rng.normal(size=50_000)
    differences *= np.where(rng.random(len(differences)) < 0.1 + 0.8 * expit(3 * differences), 1, -1)
    fitted = Calibration.fit(differences, np.ones(len(differences)))
    assert (fitted.slope, fitted.lapse_rate, fitted.exponent) == pytest.approx((3, 0.2, 1), rel=0.1)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_predict_proba_is_calibrated(loss):
    estimator, test = (
        PartialOrderEmbedding(loss=loss).fit(simulate_triplets(POINTS, 3000)),
        simulate_triplets(POINTS, 10_000, seed=1),
    )
    probabilities = estimator.predict_proba(test)
    assert compute_calibration_error(probabilities[:, 1]) < 0.02
    assert (
        np.abs(probabilities[:, 1] - expit(Comparisons.from_rows(test).compute_distance_differences(POINTS))).mean()
        < 0.07
    )
    assert estimator.predict_proba(test[:, [0, 2, 1]]) == pytest.approx(probabilities[:, ::-1])


def test_repeated_guesses_do_not_inflate_probabilities(tmp_path):
    guesses = simulate_triplets(0 * POINTS, 300).tolist()
    lines = [f"{a},{b},{c},j{k // 5}\n" for k, (a, b, c) in enumerate(guesses)] * 4
    (tmp_path / "triplets.csv").write_text("anchor,closer,farther,judge\n" + "".join(lines))
    data = load_data(tmp_path)
    model = learn(data, Settings(gamma=1, beta=1))
    assert model.answers.compute_accuracy(model.embedding.coordinates) > 0.9
    assert model.predict_probabilities(data.survey).mean() < 0.6


def test_subtracting_part_removes_its_implied_rows():
    rows = Comparisons.from_rows([[0, 1, 2], [0, 3, 2], [0, 1, 4], [0, 3, 4]], [3, 1, 0.5, 0.5])
    part = Comparisons.from_rows([[0, 1, 2], [0, 3, 2]])
    assert rows.weights * compute_retained_fractions(rows, 2, part) == pytest.approx([2, 0, 0.5, 0])


def test_calibration_parts_have_equal_weight():
    survey = Survey.from_comparisons(Comparisons.from_rows(simulate_triplets(POINTS, 100)))
    parts = select_calibration_parts(survey, [str(index) for index in range(len(POINTS))])
    assert [part.weights.sum() for part in parts] == [20] * 5


def test_single_answer_gives_probability_one_half(make_folder):
    data = load_data(make_folder(triplets="anchor,closer,farther\na,b,c\n"))
    assert learn(data).predict_probabilities(data.survey) == pytest.approx([0.5])


def test_predict_reads_each_question_layout(run, run_json, model_path, make_folder):
    data_directory = make_folder(
        answers="anchor,closer,farther,judge\n1,2,3,x\n1,3,2,y\n1,2,unknown_id,y\n",
        questions="Anchor;A;B\n1;2;3\n",
        odd="a,b,odd\n1,2,3\n2,3,1\n3,1,2\n",
        unmatched="anchor,closer,farther\nx,y,z\n",
    )
    result = run("predict", model_path, data_directory / "answers.csv")
    first, second = parse_rows(result)
    assert "unknown_id" in result.stderr
    assert list(first) == ["anchor", "closer", "farther", "judge", "probability"]
    assert float(first["probability"]) + float(second["probability"]) == pytest.approx(1)
    (prediction,) = run_json("predict", model_path, data_directory / "questions.csv")["predictions"]
    assert prediction == {"anchor": "1", "a": "2", "b": "3", "probability": pytest.approx(float(first["probability"]))}
    assert sum(
        float(row["probability"]) for row in parse_rows(run("predict", model_path, data_directory / "odd.csv"))
    ) == pytest.approx(1)
    assert (
        "no comparison between the model's items"
        in run("predict", model_path, data_directory / "unmatched.csv", code=1).stderr
    )


def test_new_item_has_probabilities_of_item_with_same_features(run_json, make_folder, tmp_path):
    def write_features(points):
        data_directory = make_folder(questions="anchor,a,b\n1,2,3\ntwin,2,3\n4,2,3\n")
        (data_directory / "features").mkdir()
        write_csv(
            data_directory / "features" / "position.csv", ["id", "x", "y"], [[item, *point] for item, point in points]
        )
        return data_directory

    training_directory = write_study(write_features(enumerate(POINTS.tolist())), POINTS, 500)
    learn(load_data(training_directory)).save(path := tmp_path / "m.poe")
    query_directory = write_features((item, POINTS[1].tolist()) for item in ("twin", "4"))
    expected, original_probability = (
        row["probability"] for row in run_json("predict", path, query_directory / "questions.csv")["predictions"]
    )
    rows = run_json("predict", path, query_directory / "questions.csv", "--data", query_directory, "--jobs", 1)[
        "predictions"
    ]
    assert [row["anchor"] for row in rows] == ["1", "twin", "4"]
    # The twin is at the same point, but is calibrated as a new item.
    assert [row["probability"] for row in rows] == pytest.approx([expected] * 3, abs=0.02)
    assert original_probability != pytest.approx(expected, abs=0.02)


def test_format_1_model_predicts_with_warning(run, make_folder):
    path = Path(__file__).parents[1] / "fixtures" / "model-1.poe"
    model = Model.load(path)
    lines = [",".join(model.items.ids[item] for item in row) + "\n" for row in model.answers.pairs]
    result = run("predict", path, make_folder(q="a,b,c,d\n" + "".join(lines)) / "q.csv")
    assert "solve again" in result.stderr
    assert np.mean([float(row["probability"]) for row in parse_rows(result)]) > 0.5


@pytest.mark.parametrize("has_test_file", [False, True])
@pytest.mark.slow
def test_log_loss_is_close_to_true_log_loss(run_json, model_path, tmp_path, has_test_file):
    test_directory = write_study(tmp_path, POINTS, 3000, seed=1) if has_test_file else model_path.parent
    summary = run_json(
        "evaluate",
        "--data",
        model_path.parent,
        "--jobs",
        1,
        *["--test", test_directory / "triplets.csv"] * has_test_file,
    )
    true_log_loss = -np.log(
        expit(
            Comparisons.from_rows(
                simulate_triplets(POINTS, 3000, seed=int(has_test_file))
            ).compute_distance_differences(POINTS)
        )
    ).mean()
    assert true_log_loss < summary["log_loss"] < true_log_loss + 0.04
    assert summary["chance_log_loss"] == pytest.approx(np.log(2))


def test_ratings_default_to_pair_split(run_json, make_folder):
    lines = [f"{a},{b},{np.linalg.norm(POINTS[a] - POINTS[b])}\n" for a in range(8) for b in range(a)]
    data_directory = make_folder(dissimilarities="a,b,dissimilarity\n" + "".join(lines))
    assert run_json("evaluate", "--data", data_directory, "--folds", 2, "--jobs", 1)["split"] == "pairs"
