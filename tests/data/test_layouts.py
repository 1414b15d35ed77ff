"""The canonical layouts of comparisons, and the demo data."""

import numpy as np
import pytest

from poe_cvx import DataWarning, InputError, load_data
from poe_cvx.demo import get_demo_directory


def format_comparisons(data):
    return sorted("".join(data.items.ids[item] for item in row) for row in data.survey.comparisons.pairs)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"triplets": "anchor,closer,farther\na,b,c\n"}, ["abac"]),
        ({"Triplets": "loser,winner,head\nc,b,a\n"}, ["abac"]),
        ({"quadruplets": "a,b,c,d\nd,c,b,a\n"}, ["dcba"]),
        ({"odd_one_out": "a,b,odd\na,b,c\n"}, ["abac", "babc"]),
        ({"choices": "query,anchor,candidate,rank\n1,a,d,\n1,a,c,2\n1,a,e,\n1,a,b,1\n"}, "abac abad abae acad acae"),
        ({"choices": "query,anchor,candidate,rank\n1,a,b,1\n2,b,a,\n1,a,c,1\n1,a,d,\n2,b,c,1\n"}, "abad acad bcba"),
        ({"choices": '"","query","anchor","candidate","rank"\n"1",1,"a","b",1\n"2",1,"a","NA",NA\n'}, ["abaNA"]),
        ({"triplets": "anchor,closer,farther\na,b,c\n", "quadruplets": "a,b,c,d\na,b,c,d\n"}, ["abac", "abcd"]),
    ],
)
def test_layout_expands_to_expected_comparisons(make_folder, files, expected):
    assert format_comparisons(load_data(make_folder(**files))) == (
        expected.split() if isinstance(expected, str) else expected
    )


def test_query_with_two_anchors_is_rejected(make_folder):
    with pytest.raises(InputError, match="row 3: query '1' has two anchors"):
        load_data(make_folder(choices="query,anchor,candidate,rank\n1,a,b,1\n1,d,c,\n"))


@pytest.mark.parametrize(
    ("file", "header", "row"), [("triplets", "anchor,closer,farther", "a,b,"), ("quadruplets", "a,b,c,d", "a,b,c,")]
)
def test_query_labels_are_scoped_by_judge(make_folder, file, header, row):
    rows = "".join(f"{row}{rest}\n" for rest in ["d,1,x", "e,1,y", "f,1,x", "g,,x", "h,,x"])
    queries = load_data(make_folder(**{file: f"{header},Query,judge\n{rows}"})).survey.queries
    assert queries[0] == queries[2]
    assert len(set(queries)) == 4


def test_missing_comparisons_error_lists_expected_files(run, make_folder):
    assert "add one of triplets.csv" in run("solve", "--data", make_folder(items="id\na\n"), code=1).stderr


@pytest.fixture
def weighted_directory(make_folder):
    return make_folder(triplets="anchor,closer,farther,weight,margin\na,b,c,30,2\na,c,b,1,\nb,c,d,,\n")


def test_empty_weight_or_margin_defaults_to_one(weighted_directory):
    comparisons = load_data(weighted_directory).survey.comparisons
    assert (comparisons.weights.tolist(), comparisons.margins.tolist()) == ([30, 1, 1], [2, 1, 1])


def test_weighted_comparisons_default_to_vote_constraints(run_json, weighted_directory, tmp_path):
    summary = run_json(
        "solve", "--data", weighted_directory, "--beta", 1, "--gamma", 0.01, "--loss", "hinge", "--out", tmp_path / "m"
    )
    assert summary["constraints"] == "votes"
    squared_distances = {
        entry["id"]: entry["distance"] ** 2 for entry in run_json("recommend", tmp_path / "m", "a")["neighbours"]
    }
    assert squared_distances["c"] - squared_distances["b"] == pytest.approx(
        2, abs=0.01
    )  # the majority answer attains its margin


def test_order_constraints_reject_weighted_comparisons(run, weighted_directory):
    error = run("solve", "--data", weighted_directory, "--constraints", "order", code=1).stderr
    assert "--constraints votes" in error


def test_degenerate_rows_are_dropped_with_warning(run, run_json, make_folder):
    valid_rows = "anchor,closer,farther\na,b,c\nb,c,d\n"
    data_directory = make_folder(triplets=valid_rows + "a,a,b\na,b,a\na,b,b\n")
    assert "dropped 3 degenerate" in run("solve", "--data", data_directory).stderr
    objectives = [
        run_json("solve", "--data", directory)["objective"]
        for directory in (data_directory, make_folder(triplets=valid_rows))
    ]
    assert objectives[0] == objectives[1] < 0


def test_solve_help_explains_triplet_layout(run):
    assert "anchor,closer,farther" in (text := run("solve", "--help").stdout)
    assert "oasis (the closer item)" in text


def test_uncompared_items_get_coordinates(run, run_json, make_folder, tmp_path):
    data_directory = make_folder(triplets="anchor,closer,farther\na,b,c\n", items="id\na\nb\nc\nd\n")
    (data_directory / "features").mkdir()
    (data_directory / "features" / "f.csv").write_text("id,x\na,0\nb,1\nc,3\nd,6\n")
    run("solve", "--data", data_directory, "--out", tmp_path / "m")
    a, b, _, d = np.array(run_json("embed", tmp_path / "m")["coordinates"])[:, 0]
    assert (d - a) / (b - a) == pytest.approx(6)


def test_demo_is_labeled_synthetic(run):
    assert "synthetic" in run("audit").stderr


def test_demo_loses_comparisons_at_every_graph_step(run_json):
    summary = run_json("audit")
    assert summary["total"] > summary["uncontradicted"] > summary["edges"] > summary["common"] > summary["reduced"]


def test_corrupt_demo_is_regenerated(monkeypatch, tmp_path):
    monkeypatch.setenv("POE_CVX_CACHE", str(tmp_path))
    original = (get_demo_directory() / "tags.csv").read_bytes()
    (get_demo_directory() / "tags.csv").write_bytes(original[:1000])
    assert (get_demo_directory() / "tags.csv").read_bytes() == original


def test_similar_ids_warn_without_items_csv(run, make_folder):
    data_directory = make_folder(triplets="anchor,closer,farther\nBlur,12,c\nblur,12.0,c\n")
    assert "such as '12' and '12.0'; 'Blur' and 'blur'" in run("audit", "--data", data_directory).stderr


@pytest.mark.parametrize("variant_id", ["blur.", "\uff42lur"])
def test_ids_differing_by_period_or_full_width_letter_warn(make_folder, variant_id):
    with pytest.warns(DataWarning, match="2 ids look alike"):
        load_data(make_folder(triplets=f"anchor,closer,farther\nblur,b,c\n{variant_id},b,c\n"))


def test_query_labels_shared_between_unnamed_judges_are_rejected(make_folder):
    rows = "1,a,b,1,x\n1,a,c,,x\n2,b,a,1,x\n2,b,c,,x\n1,a,b,,y\n1,a,c,1,y\n2,b,a,1,y\n2,b,c,,y\n"
    with pytest.raises(InputError, match=r"row 6: most queries list a candidate twice.*column judge"):
        load_data(make_folder(choices="query,anchor,candidate,rank,who\n" + rows))
    data = load_data(make_folder(choices="query,anchor,candidate,rank,judge\n" + rows))
    assert format_comparisons(data) == ["abac", "acab", "babc", "babc"]


def test_plural_headings_are_recognized(make_folder):
    comparisons = load_data(make_folder(quadruplets="a,b,c,d,Weights,Margins\nw,x,y,z,3,2\n")).survey.comparisons
    assert (comparisons.weights.tolist(), comparisons.margins.tolist()) == ([3], [2])


@pytest.mark.parametrize(
    ("file", "expected_name"),
    [
        ("features.csv", "features/NAME.csv"),
        ("Odd-one-out.csv", "odd_one_out.csv"),
        ("tags.json", "tags.csv"),
        ("quadruplet.csv", "quadruplets.csv"),
        ("test_triplets.csv", None),
        ("bios_sources.csv", None),
    ],
)
def test_misnamed_file_warns_with_expected_name(run, make_folder, file, expected_name):
    data_directory = make_folder(triplets="anchor,closer,farther\na,b,c\n")
    (data_directory / file).touch()
    expected = (
        f"Warning: in {data_directory}, {file} is not read, so save it as {expected_name}\n" if expected_name else ""
    )
    assert run("audit", "--data", data_directory).stderr == expected


def test_misnamed_only_comparison_file_is_rejected_with_expected_name(run, make_folder):
    data_directory = make_folder(triplet="anchor,closer,farther\na,b,c\n")
    assert "so save it as triplets.csv" in run("solve", "--data", data_directory, code=1).stderr


def test_comparison_file_of_any_name_loads_by_path(make_folder):
    data_directory = make_folder(triplet="anchor,closer,farther\na,b,c\n")
    assert format_comparisons(load_data(data_directory / "triplet.csv")) == ["abac"]


def test_order_constraints_warn_when_most_comparisons_are_discarded(run, make_folder):
    data_directory = make_folder(triplets="anchor,closer,farther\n" + "a,b,c\n" * 8 + "a,c,b\nb,c,d\n")
    assert "order discards 90% of the comparisons" in run("solve", "--data", data_directory, "--paper").stderr
    assert not run("solve", "--data", data_directory).stderr
