"""Vectors for a vector index, and searches among some of the items."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from poe_cvx import DataWarning, Embedding, InputError, Model
from poe_cvx.data.items import Items
from poe_cvx.model.vectors import as_vectors, compress_vectors, compute_neighbour_overlap


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def make_embedding(coordinates):
    item_count, axis_count = coordinates.shape
    axes, items = tuple(("x", axis + 1) for axis in range(axis_count)), Items.from_ids(map(str, range(item_count)))
    has_source = np.ones(item_count, dtype=bool)
    return Embedding(items, coordinates, np.zeros((item_count, 1)), axes, {"x": has_source}, ~has_source)


@pytest.fixture(scope="module")
def wide_embedding():
    """Synthetic unit vectors: six shared axes, plus one private axis for each item, as rare terms give."""
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(300, 6))
    shared *= rng.uniform(0.6, 0.8, (300, 1)) / np.linalg.norm(shared, axis=1, keepdims=True)
    return make_embedding(np.hstack([shared, np.diag(np.sqrt(1 - np.square(shared).sum(axis=1)))]))


def test_exact_array_has_the_distances_of_recommend(run, run_json, small_model, tmp_path):
    run("embed", small_model, "--no-compact", "--out", tmp_path / "v.npy")
    points, ids = np.load(tmp_path / "v.npy"), [row["id"] for row in read_rows(tmp_path / "v.ids.csv")]
    assert (points.dtype, len(points), len(ids)) == (np.float32, 29, 29)
    distances = dict(zip(ids, cdist(points, points)[ids.index("a28")], strict=True))
    for neighbour in run_json("recommend", small_model, "a28")["neighbours"]:
        assert distances[neighbour["id"]] == pytest.approx(neighbour["distance"], rel=1e-5)


def test_array_is_compact_by_default(run, small_model, tmp_path, monkeypatch):
    monkeypatch.setattr("poe_cvx.model.vectors.COMPACT_DIMENSIONS", (8,))
    assert "compressed to 8" in run("embed", small_model, "--out", tmp_path / "v.npy").stderr
    assert np.load(tmp_path / "v.npy").shape == (29, 8)
    assert "compressed" not in run("embed", small_model, "--out", tmp_path / "v.csv").stderr


def test_ids_file_marks_featureless_rows(run, small_model, tmp_path):
    run("embed", small_model, "--with-featureless", "--out", tmp_path / "v.npy")
    assert [row["id"] for row in read_rows(tmp_path / "v.ids.csv") if row["featureless"] == "1"] == ["a29"]
    assert len(np.load(tmp_path / "v.npy")) == 30


def test_compact_vectors_keep_more_neighbours_than_principal_components(wide_embedding):
    compact = compress_vectors(wide_embedding, wide_embedding)
    projected = wide_embedding.project(wide_embedding.compute_principal_axes(), 64)
    assert len(compact.axes) == 64
    assert compute_neighbour_overlap(wide_embedding, compact) > compute_neighbour_overlap(wide_embedding, projected)


def test_new_items_get_the_compact_axes_of_the_model(wide_embedding):
    copies = replace(make_embedding(wide_embedding.coordinates[:3]), items=Items.from_ids("abc"))
    expected = compress_vectors(wide_embedding, wide_embedding).coordinates[:3]
    assert compress_vectors(copies, wide_embedding).coordinates == pytest.approx(expected)


def test_incompressible_vectors_stay_exact():
    noise = make_embedding(np.random.default_rng(0).normal(size=(1500, 128)))
    assert np.array_equal(compress_vectors(noise, noise).coordinates, as_vectors(noise, noise).coordinates)


@pytest.mark.parametrize("seed", range(5))
def test_restricted_search_equals_filtered_full_ranking(wide_embedding, seed):
    rng = np.random.default_rng(seed)
    candidates, exclude = (set(map(str, rng.choice(300, size))) for size in (rng.integers(3, 200), 50))
    ranking = [neighbour.id for neighbour in wide_embedding.neighbours(seed, 300)]
    neighbours = wide_embedding.neighbours(seed, among=wide_embedding.restrict_candidates(candidates, exclude))
    assert [neighbour.id for neighbour in neighbours] == [item for item in ranking if item in candidates - exclude][:10]


def test_recommend_applies_candidates_and_exclusions(run_json, small_model, tmp_path):
    (tmp_path / "stock.csv").write_text("id\na01\na02\na03\na15\na16\n")
    (tmp_path / "seen.csv").write_text("id\na02\n")
    options = ["--candidates", tmp_path / "stock.csv", "--exclude", "artist 1", "--exclude-from", tmp_path / "seen.csv"]
    ids = [neighbour["id"] for neighbour in run_json("recommend", small_model, "a00", *options)["neighbours"]]
    assert (ids[0], sorted(ids)) == ("a03", ["a03", "a15", "a16"])
    rows = run_json("recommend", small_model, "--all", *options)["rows"]
    assert (len({row["id"] for row in rows}), {row["neighbour"] for row in rows}) == (29, set(ids))


def test_unknown_exclusion_warns(small_model):
    with pytest.warns(DataWarning, match="exclusions: 1 id matches no item"):
        Model.load(small_model).embedding.restrict_candidates(exclude=["a01", "zzz"])


def test_empty_candidate_set_is_rejected(wide_embedding):
    with pytest.raises(InputError, match="no candidate is left"):
        wide_embedding.restrict_candidates([])
