"""Stress-1, the rank correlation and the Shepard plot, against scikit-learn and closed forms."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from sklearn.isotonic import IsotonicRegression

from poe_cvx import InputError, Settings, compute_shepard_diagram, learn, load_data
from poe_cvx.files.csv_writer import write_csv

IDS = [f"i{index:02}" for index in range(14)]
TRUE_DISTANCES = pdist(np.random.default_rng(0).normal(size=(len(IDS), 2)))
NOISY_DISTANCES = TRUE_DISTANCES * np.random.default_rng(1).lognormal(0, 0.25, len(TRUE_DISTANCES))


def write_ratings(directory, values_by_judge, column="dissimilarity"):
    rows = [
        [*pair, value, judge]
        for judge, values in values_by_judge.items()
        for pair, value in zip(combinations(IDS, 2), values.tolist(), strict=True)
    ]
    write_csv(directory / "ratings.csv", ["a", "b", column, "judge"], rows)
    return directory / "ratings.csv"


@pytest.fixture(scope="module")
def matrix_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("matrix") / "dissimilarities.csv"
    write_csv(
        path, ["", *IDS], [[item, *row] for item, row in zip(IDS, squareform(NOISY_DISTANCES).tolist(), strict=True)]
    )
    return path


@pytest.fixture(scope="module")
def model(matrix_path):
    return learn(load_data(matrix_path), Settings(rank=2))


@pytest.fixture(scope="module")
def diagram(model, matrix_path):
    return compute_shepard_diagram(model, load_data(matrix_path))


def test_stress_matches_scikit_learn_isotonic_regression(model, diagram):
    distances = pdist(model.embedding.coordinates)
    residuals = distances - IsotonicRegression().fit_transform(NOISY_DISTANCES, distances)
    assert diagram.stress == pytest.approx(np.sqrt(residuals @ residuals / (distances @ distances)), rel=1e-9)
    assert diagram.stress > 0.05


def test_rank_correlation_matches_scipy(model, diagram):
    expected = spearmanr(NOISY_DISTANCES, pdist(model.embedding.coordinates)).statistic
    assert diagram.rank_correlation == pytest.approx(expected)


def test_similarities_give_same_statistics_as_dissimilarities(model, diagram, tmp_path):
    data = load_data(write_ratings(tmp_path, {"j": np.exp(-NOISY_DISTANCES)}, "similarity"))
    assert compute_shepard_diagram(model, data).to_dict() == pytest.approx(diagram.to_dict())


def test_ratings_are_averaged_over_judges(model, diagram, tmp_path):
    noise = np.random.default_rng(2).normal(size=len(NOISY_DISTANCES))
    data = load_data(write_ratings(tmp_path, {"j": NOISY_DISTANCES + noise, "k": NOISY_DISTANCES - noise}))
    assert compute_shepard_diagram(model, data).stress == pytest.approx(diagram.stress)


def test_tied_ratings_add_no_stress(model, tmp_path):
    distances = pdist(model.embedding.coordinates)
    data = load_data(write_ratings(tmp_path, {"j": np.ceil(5 * distances / distances.max())}))
    assert compute_shepard_diagram(model, data).stress == pytest.approx(0, abs=1e-12)


def test_items_are_matched_by_id(model, diagram, matrix_path, tmp_path):
    (tmp_path / matrix_path.name).write_bytes(matrix_path.read_bytes())
    write_csv(tmp_path / "items.csv", ["id"], [[item] for item in ["unrated", *reversed(IDS)]])
    assert compute_shepard_diagram(model, load_data(tmp_path)).to_dict() == pytest.approx(diagram.to_dict())


def test_data_without_ratings_is_rejected(model, matrix_path):
    with pytest.raises(InputError, match="need ratings"):
        compute_shepard_diagram(model, replace(load_data(matrix_path), ratings=None))


def test_solve_reports_stress(run, run_json, matrix_path, diagram):
    arguments = ("solve", "--data", matrix_path, "--rank", 2)
    assert run_json(*arguments)["ratings"] == pytest.approx(diagram.to_dict())
    assert f"{diagram.stress:.3f} in 2 dimensions" in run(*arguments).stdout


def test_solve_stress_omits_excluded_judge(run_json, tmp_path):
    path = write_ratings(tmp_path, {"exact": TRUE_DISTANCES, "reversed": 50 - 3 * TRUE_DISTANCES})
    summary = run_json("solve", "--data", path, "--rank", 2, "--without-judge", "reversed")
    assert summary["ratings"]["rank_correlation"] > 0.99


@pytest.mark.slow
def test_solve_writes_shepard_plot(run, matrix_path, tmp_path):
    run("solve", "--data", matrix_path, "--shepard", tmp_path / "shepard.svg")
    assert "Rated dissimilarity" in (tmp_path / "shepard.svg").read_text(encoding="utf-8")


def test_shepard_option_rejects_triplets(run, small, tmp_path):
    assert "need ratings" in run("solve", "--data", small, "--shepard", tmp_path / "shepard.svg", code=1).stderr
