import csv
import io
import shutil

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from poe_cvx import Model, Settings, learn, load_data
from poe_cvx.model import vectors
from poe_cvx.model.explaining import read_query, reasons


def parse_csv(text):
    return list(csv.reader(io.StringIO(text)))


def list_neighbours(summary):
    return [(neighbour["id"], pytest.approx(neighbour["distance"])) for neighbour in summary["neighbours"]]


@pytest.mark.parametrize("kernels", ["tag,bio", "tag+bio,x", "x+identity"])
def test_served_distances_equal_certified_distances(run, small, tmp_path, kernels):
    run("solve", "--data", small, "--kernels", kernels, "--out", tmp_path / "m")
    model = Model.load(tmp_path / "m")
    problem, factors, embedding = model.problem, model.solution.factors, model.embedding
    assert list(model.ranks) == kernels.split(",")
    assert embedding.offsets.any() or "tag" not in kernels
    certified = problem.compute_distance_differences(problem.place(factors), problem.compute_prior_weights(factors))
    assert problem.comparisons.compute_distance_differences(embedding.coordinates, embedding.offsets) == pytest.approx(
        certified, abs=1e-7
    )
    assert "certificate holds" in run("verify", tmp_path / "m").stdout


def test_typed_tags_equal_tags_from_file(run_json, make_folder, small_model):
    typed = run_json("recommend", small_model, "new", "--tags", "soul,funk")
    from_file = run_json("recommend", small_model, "new", "--data", make_folder(tags="id,tag\nnew,soul\nnew,funk\n"))
    assert list_neighbours(typed) == list_neighbours(from_file)


def test_unknown_terms_do_not_change_neighbours(run_json, small_model):
    typed = run_json("recommend", small_model, "new", "--tags", "soul,funk")
    with_unknown_terms = run_json("recommend", small_model, "new", "--tags", "soul,funk,zzz", "--text", "qqq")
    assert list_neighbours(typed) == list_neighbours(with_unknown_terms)
    assert (with_unknown_terms["unknown_tags"], with_unknown_terms["unknown_words"], with_unknown_terms["weak"]) == (
        ["zzz"],
        ["qqq"],
        False,
    )


def test_recommend_all_matches_distances_of_embed(run, run_json, make_folder, small_model):
    (_, *rows), (header, *lists) = (
        parse_csv(run("embed", small_model).stdout),
        parse_csv(run("recommend", small_model, "--all", "-k", 4).stdout),
    )
    ids, points = [row[0] for row in rows], np.array([row[1:] for row in rows], dtype=float)
    assert header == ["id", "rank", "neighbour", "distance"]
    assert "a29" not in ids
    distances = cdist(points, points)
    assert [float(row[3]) for row in lists] == pytest.approx(np.sort(distances)[:, 1:5].ravel())
    assert list_neighbours(run_json("recommend", small_model, "a28", "-k", 4)) == [
        (b, float(d)) for a, _, b, d in lists if a == "a28"
    ]

    data_directory = make_folder(tags="id,tag\nnew,punk\n")
    new = np.array(parse_csv(run("embed", small_model, "--data", data_directory).stdout)[1][1:], dtype=float)
    neighbours = run_json("recommend", small_model, "new", "--data", data_directory)["neighbours"]
    assert [neighbour["distance"] for neighbour in neighbours] == pytest.approx(np.sort(cdist([new], points)[0])[:10])
    flagged_rows = parse_csv(run("embed", small_model, "--with-featureless").stdout)
    assert [(row[0], row[-1]) for row in flagged_rows if row[-1] != "0"] == [("id", "featureless"), ("a29", "1")]


def test_recommend_all_writes_parquet(run, small_model, tmp_path):
    import polars

    run("recommend", small_model, "--all", "-k", 2, "--out", tmp_path / "lists.parquet")
    assert polars.read_parquet(tmp_path / "lists.parquet")["rank"].to_list() == [1, 2] * 29


def test_embed_warns_when_offset_columns_are_shared(run, small, tmp_path, monkeypatch):
    data_directory = shutil.copytree(small, tmp_path / "data")
    (data_directory / "listeners.csv").write_text("".join((small / "listeners.csv").read_text().splitlines(True)[:100]))
    run("solve", "--data", data_directory, "--kernels", "tag,cf", "--out", tmp_path / "m")
    monkeypatch.setattr(vectors, "MAX_OFFSET_AXES", 1)
    assert "% of the ten nearest" in run("embed", tmp_path / "m").stderr


def test_why_lists_only_common_terms(run_json, small, small_model):
    tags = {(row[0], row[1]) for row in parse_csv((small / "tags.csv").read_text())[1:] if row[2] != "0"}
    bios = dict(parse_csv((small / "bios.csv").read_text()))
    for neighbour in run_json("recommend", small_model, "a03", "--why", "-k", 4)["neighbours"]:
        assert neighbour["why"]["tag"]
        assert all({("a03", tag), (neighbour["id"], tag)} <= tags for tag in neighbour["why"]["tag"])
        assert set(neighbour["why"]["bio"]) == set(bios["a03"].split()) & set(bios.get(neighbour["id"], "").split())


def test_default_solve_is_independent_of_seed(run, small, small_model, tmp_path):
    run("solve", "--data", small, "--kernels", "tag,bio", "--seed", 7, "--out", tmp_path / "m")
    assert run("embed", tmp_path / "m").stdout == run("embed", small_model).stdout


def test_summary_lists_default_departures(run, small):
    stdout = run("solve", "--data", small, "--kernels", "tag,bio").stdout
    assert all(phrase in stdout for phrase in ("every answer counts", "logarithmic", "tag x ", "learned weight: "))


def test_paper_preset_has_no_departures(run_json, small):
    summary = run_json("solve", "--data", small, "--kernels", "tag,bio", "--paper")
    assert (summary["departures"], summary["constraints"], summary["scales"]) == ([], "order", {"tag": 1, "bio": 1})


def test_off_topic_text_is_flagged_weak():
    model = learn(load_data(), Settings("bio", tol=0.01))
    biography = load_data().sources.read_source("bios")[model.items.ids[0]]
    assert not read_query(model, text=biography).weak
    assert read_query(
        model, text=f"Mix the flour, sugar, eggs, butter and milk, and bake a cake. {biography.split()[-1]}"
    ).weak


@pytest.fixture(scope="module")
def aset400_model(shared):
    with pytest.warns(UserWarning, match="degenerate"):
        return learn(load_data(shared / "aset400"), Settings("tag,bio", tol=1e-3))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"tags": ["britpop"]}, {"Oasis", "Blur"}),
        ({"tags": ["grunge", "90s"]}, {"Alice in Chains", "Soundgarden"}),
        ({"tags": ["disco"]}, {"Bee Gees"}),
        ({"tags": ["reggae"]}, {"Bob Marley"}),
        ({"text": "A Seattle band whose heavy, distorted guitars defined grunge."}, {"Soundgarden", "Alice in Chains"}),
    ],
)
@pytest.mark.slow
def test_aset400_query_finds_expected_artists(aset400_model, query, expected):
    new = aset400_model.place_one(**query)
    nearest = new.neighbours(0, among=aset400_model.embedding)
    assert {name.lower() for name in expected} <= {neighbour.name.lower() for neighbour in nearest}
    assert any(reasons(aset400_model, new, 0, nearest)[0].values())


@pytest.mark.slow
def test_aset400_artist_without_tags_has_same_genre_neighbours(aset400_model):
    assert {"Ludacris", "DMX", "Dr. Dre"} <= {
        neighbour.name for neighbour in aset400_model.embedding.neighbours("coolio")
    }


@pytest.mark.slow
def test_aset400_has_no_hub(aset400_model):
    assert (
        np.bincount(np.concatenate([nearest for _, nearest, _ in aset400_model.embedding.find_nearest()])).max() <= 40
    )
