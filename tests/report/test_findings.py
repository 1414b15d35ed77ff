"""The report's verdicts and its methods paragraph, on synthetic studies and on pure noise."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from evaluation.synthetic import simulate_triplets
from scipy.spatial.distance import pdist

from poe_cvx import DataWarning, InputError, Settings, Sources, correlate_axes, learn, load_data, make_report
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.report import builder, dimensionality

POINTS = np.random.default_rng(0).normal(size=(20, 2)) * [2.5, 1.2]
TRIPLET_HEADER = ["anchor", "closer", "farther"]


def write_study(directory, triplets, extra_rows=(), item_count=20):
    """Write the answers, and the columns `length` (the first true axis), `noise` and `note` of items.csv."""
    write_csv(directory / "triplets.csv", TRIPLET_HEADER, [*triplets.tolist(), *extra_rows])
    lengths, noise = [*POINTS[:, 0].tolist(), "", ""], np.random.default_rng(1).normal(size=item_count).tolist()
    rows = [[index, f"item {index}", lengths[index], noise[index], "text"] for index in range(item_count)]
    write_csv(directory / "items.csv", ["id", "name", "Length", "noise", "note"], rows)
    return directory


def write_features(directory, values):
    (directory / "features").mkdir()
    header = ["id", *(f"f{index}" for index in range(values.shape[1]))]
    write_csv(directory / "features" / "x.csv", header, [[index, *row] for index, row in enumerate(values.tolist())])


def write_ratings(directory, values):
    rows = [[*pair, value] for pair, value in zip(combinations(range(20), 2), values.tolist(), strict=True)]
    write_csv(directory / "dissimilarities.csv", ["a", "b", "dissimilarity"], rows)
    return directory


def render_text(report, tmp_path):
    report.save(tmp_path / "report.html")
    html = re.sub(r"(?s)<iframe.*</iframe>|<style>.*?</style>", "", (tmp_path / "report.html").read_text("utf-8"))
    return " ".join(re.sub(r"<[^>]*>", "", html).split())


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Item 20 has one answer and item 21 none. One row names an unknown item, one is degenerate and one is blank."""
    extra_rows = [[0, 1, 20], [0, 1, 99], [0, 1, 1], [0, "", 2]]
    directory = write_study(tmp_path_factory.mktemp("study"), simulate_triplets(POINTS, 3000, 0), extra_rows, 22)
    with pytest.warns(DataWarning):
        return load_data(directory)


@pytest.fixture(scope="module")
def report(data):
    with pytest.warns(DataWarning, match="degenerate"):
        return make_report(data, resamples=0, columns=["Length", "noise"])


@pytest.fixture(scope="module")
def model(report):
    return report.item_map.model


def test_saturated_study_has_enough_answers(report):
    assert report.facts["sufficiency"]["enough"]


def test_small_study_has_too_few_answers(tmp_path):
    facts = make_report(load_data(write_study(tmp_path, simulate_triplets(POINTS, 150, 0))), resamples=0).facts
    assert facts["beats_chance"]
    assert not facts["sufficiency"]["enough"]


@pytest.mark.slow
def test_page_names_items_with_at_most_one_answer(report, tmp_path):
    text = render_text(report, tmp_path)
    assert "Yes, except for the items below." in text
    assert "1 item has no answer: item 21 1 item has only one answer: item 20" in text


def test_methods_count_unmapped_items(report):
    assert "We embedded 21 items from 3,001" in report.facts["methods"]
    assert "Of 22 items, the map leaves out 1 without answers." in report.facts["methods"]


def test_methods_count_dropped_rows(report):
    expected = "1 left blank or skipped, 1 naming an unknown item and 1 naming one item twice"
    assert expected in report.facts["methods"]


def test_methods_state_paired_dimension_rule(report):
    assert re.search(r"supported 2 dimensions: .* 2 standard errors of their paired", report.facts["methods"])


def test_true_coordinate_correlates_with_first_axis(report):
    length, noise = report.facts["columns"]
    assert (length["column"], length["n_items"], length["significant"]) == ("length", 20, [True, False])
    assert noise["significant"] == [False, False]


def test_correlations_match_numpy(model, data):
    points = model.embedding.project(model.principal_axes, 2).coordinates[:20]
    (result,) = correlate_axes(model, data, 2, ["length"])
    assert result.correlations == pytest.approx(np.corrcoef(POINTS[:, 0], points.T)[0, 1:])


def test_unnamed_item_columns_are_not_correlated(model, data):
    assert correlate_axes(model, data) == []


@pytest.mark.parametrize(("column", "message"), [("note", "has 'text' for '0'"), ("size", "choose among length")])
def test_invalid_column_is_rejected(data, column, message):
    with pytest.raises(InputError, match=message):
        make_report(data, columns=[column])


def test_heavy_tailed_noise_columns_are_rarely_significant(model, data):
    rng, false_alarm_count = np.random.default_rng(0), 0
    for _ in range(100):
        noise_data = replace(data, sources=Sources(data.ids, features={"x": rng.standard_cauchy((22, 10))}))
        false_alarm_count += any(any(result.significant) for result in correlate_axes(model, noise_data))
    assert false_alarm_count <= 5


def test_training_features_are_not_tested(tmp_path):
    write_features(write_study(tmp_path, simulate_triplets(POINTS, 300, 0)), POINTS)
    data = load_data(tmp_path)
    assert [result.significant for result in correlate_axes(learn(data, Settings(tol=0.01)), data)] == [None, None]


@pytest.mark.slow
def test_page_makes_no_claim_for_training_tags(small, tmp_path):
    text = render_text(make_report(load_data(small), Settings("tag", tol=0.1), resamples=0), tmp_path)
    assert "The tags helped to build the axes" in text
    assert "luck would explain" not in text


@pytest.mark.slow
def test_dimension_search_extends_until_every_recommended_axis_is_described(tmp_path, monkeypatch):
    for module in (builder, dimensionality):
        monkeypatch.setattr(module, "INITIAL_MAX_DIMS", 2)
    points = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 7)))[0] * 5
    facts = make_report(load_data(write_study(tmp_path, simulate_triplets(points, 8000, 0))), resamples=0).facts
    assert facts["dimensions"]["recommended"] == len(facts["axes"]) == 7


@pytest.mark.slow
def test_fixed_rank_does_not_cap_recommended_dimensions(run_json, tmp_path):
    directory = write_study(tmp_path, simulate_triplets(POINTS, 2000, 0))
    facts = run_json("report", "--data", directory, "--rank", 1, "--resamples", 0, "--jobs", 1)
    assert facts["dimensions"]["recommended"] == 2
    assert "refitted in 1 dimension. That fit is local" in facts["methods"]


@pytest.mark.slow
def test_exact_distances_have_no_stress_in_true_dimension(tmp_path):
    report = make_report(load_data(write_ratings(tmp_path, pdist(POINTS))), resamples=0)
    assert report.facts["ratings"]["dims"] == 2
    assert report.facts["ratings"]["stress"] < 0.01
    assert "over 190 rated pairs" in render_text(report, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["triplets", "triplets with features", "ratings"])
def test_pure_noise_gives_no_finding(tmp_path, kind):
    rng = np.random.default_rng(0)
    if kind == "ratings":
        write_ratings(tmp_path, rng.random(190))
    else:
        rows = [[*row, index % 20] for index, row in enumerate(simulate_triplets(0 * POINTS, 1000, 0).tolist())]
        write_csv(tmp_path / "triplets.csv", [*TRIPLET_HEADER, "judge"], rows)
    if kind == "triplets with features":
        write_features(tmp_path, rng.normal(size=(20, 4)))
    report = make_report(load_data(tmp_path), Settings(tol=0.01), resamples=0)
    facts = report.facts
    assert (facts["beats_chance"], facts["sufficiency"]["enough"]) == (False, False)
    assert (facts["dimensions"]["recommended"], facts["axes"], facts["columns"]) == (0, [], [])
    assert "not significantly better than chance" in facts["methods"]
    assert "no better than chance. Read nothing into its map." in render_text(report, tmp_path)
