import csv
import shutil
import zipfile

import pytest

FAST_OPTIONS = ("--kernels", "x", "--loss", "logistic", "--jobs", 1)


@pytest.fixture(scope="module")
def grouped_directory(small, tmp_path_factory):
    data_directory = shutil.copytree(small, tmp_path_factory.mktemp("grouped") / "data")
    (data_directory / "judges.csv").write_text("judge,group\n" + "".join(f"j{k},{'ab'[k % 2]}\n" for k in range(6)))
    return data_directory


@pytest.mark.slow
def test_uncertainty_command_reports_distance_intervals(run, run_json, small):
    command = ("uncertainty", "--data", small, "--resamples", 5, *FAST_OPTIONS)
    nearest = run_json(*command, "Artist 3", "-k", 4)["distances"]
    assert {entry["id"] for entry in nearest[:2]} == {"a02", "a04"}
    assert nearest[0]["stays"] > 0.7
    (far,) = run_json(*command, "a03", "a18")["distances"]
    assert nearest[0]["high"] < far["low"] < far["distance"]
    assert "Stays a neighbour" in run(*command, "a03").stdout
    assert "has no position" in run(*command, "a29", "a01", code=1).stderr


def test_uncertainty_command_writes_regions(run, small, tmp_path):
    run("uncertainty", "--data", small, "--resamples", 5, *FAST_OPTIONS, "--out", tmp_path / "regions.csv")
    with open(tmp_path / "regions.csv") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 29
    assert all(float(row["long_radius"]) >= float(row["short_radius"]) > 0 for row in rows)


def test_judges_command_flags_the_reversed_judge(run, run_json, grouped_directory):
    judges = run_json("judges", "--data", grouped_directory, *FAST_OPTIONS)["judges"]
    assert [(entry["judge"], entry["answers"]) for entry in judges if entry["flagged"]] == [("contrary", 20)]
    assert "1 of 7 judges are flagged" in run("judges", "--data", grouped_directory, *FAST_OPTIONS).stdout


def test_judges_command_cannot_overwrite_judges_csv(run, grouped_directory):
    assert (
        "overwritten"
        in run("judges", "--data", grouped_directory, "--out", grouped_directory / "judges.csv", code=1).stderr
    )


def test_solve_excludes_flagged_or_named_judges(run_json, small):
    command = ("solve", "--data", small, *FAST_OPTIONS)
    filtered_objective = run_json(*command, "--without-judge", "contrary")["objective"]
    assert (
        run_json(*command, "--judges", "unflagged")["objective"]
        == filtered_objective
        != run_json(*command)["objective"]
    )


def test_weighted_model_file_contains_no_judge_name(run, small, tmp_path):
    command = ("solve", "--data", small, *FAST_OPTIONS)
    assert "1 of 7 judges" in run(*command, "--judges", "weighted", "--out", tmp_path / "m.poe").stderr
    with zipfile.ZipFile(tmp_path / "m.poe") as model:
        assert not any(b"contrary" in model.read(name) for name in model.namelist())


def test_groups_command_reports_each_group_with_a_p_value(run, run_json, grouped_directory):
    result = run_json("groups", "--data", grouped_directory, *FAST_OPTIONS)
    assert [(entry["name"], entry["judges"]) for entry in result["groups"]] == [("a", 3), ("b", 3)]
    assert result["p_value"] > 0.08  # six judges have only ten partitions into two groups of three
    assert "contrary" in run("groups", "--data", grouped_directory, "--each-judge", *FAST_OPTIONS).stdout


def test_recommend_uses_the_metric_of_a_judge_or_group(run, run_json, make_folder, tmp_path, true_points, make_study):
    """Each group nearly ignores one axis, so its neighbours differ from those of the pooled model."""
    views = [true_points * [1.5, 0.2], true_points * [0.2, 1.5]]
    survey = make_study(5 * views, 300).survey
    rows = zip(survey.comparisons.pairs.tolist(), survey.judges, strict=True)
    text = "".join(f"i{a},i{b},i{d},j{judge},{'ab'[judge % 2]}\n" for (a, b, _, d), judge in rows)
    data_directory, model = make_folder(triplets="anchor,closer,farther,judge,side\n" + text), tmp_path / "m.poe"
    run("solve", "--data", data_directory, "--loss", "logistic", "--out", model)

    def compute_neighbor_error(*taste_options):
        """Sum the distances to the recommended neighbours along group a's axis."""
        neighbors = run_json("recommend", model, "--all", "-k", 3, *taste_options)["rows"]
        return sum(
            abs(true_points[int(row["id"][1:]), 0] - true_points[int(row["neighbour"][1:]), 0]) for row in neighbors
        )

    assert (
        compute_neighbor_error("--answers", data_directory, "--group", "A", "--by", "side") < compute_neighbor_error()
    )
    assert (
        compute_neighbor_error("--answers", data_directory, "--judge", "j0")
        < compute_neighbor_error()
        < compute_neighbor_error("--answers", data_directory, "--judge", "j1")
    )
    assert "nobody" in run("recommend", model, "i1", "--answers", data_directory, "--judge", "nobody", code=1).stderr
    assert "--answers" in run("recommend", model, "i1", "--judge", "j0", code=2).stderr
