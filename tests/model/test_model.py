"""The solve command, and queries on the saved model."""

import csv
import io
import json
import shutil

import cvxpy
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from poe_cvx import Model, Settings, learn, load_data
from poe_cvx.solvers.solution import Incumbent

ALL_KERNELS = "tag,bio,cf,x,x:zscore,x:rbf,x:cosine"


def parse_coordinates(text):
    header, *rows = csv.reader(io.StringIO(text))
    return header, [row[0] for row in rows], np.array([row[1:] for row in rows], dtype=float)


def test_demo_solve_is_certified(run):
    result = run("solve", "--kernels", "tag,bio")
    assert "Certified optimal to within 0.0001" in result.stdout
    assert "synthetic" in result.stderr


def test_summary_terms_sum_to_objective(run_json, small):
    summary = run_json("solve", "--data", small, "--kernels", "tag,bio", "--beta", 100, "--gamma", 50)
    terms = summary["terms"]
    assert summary["objective"] == pytest.approx(terms["variance"] - terms["slack"] - terms["trace"])
    assert summary["gap"] == pytest.approx((summary["bound"] - summary["objective"]) / abs(summary["objective"]))
    assert summary["delta"] == (4 * 30 + 1) * (summary["diameter"] + 1)
    assert (summary["beta"], summary["gamma"], summary["lacking"], summary["featureless"]) == (
        100,
        50,
        {"tag": 1, "bio": 2},
        1,
    )
    assert {"certified", "solver", "n_items", "n_constraints", "ranks", "iterations", "seconds"} <= set(summary)


@pytest.mark.parametrize(
    "options",
    ["--no-variance", "--diagonal", "--constraints votes", "--term-counts log", "--kernels identity"],
)
def test_program_variant_round_trips_through_model_file(run_json, small, tmp_path, options):
    summary = run_json("solve", "--data", small, "--kernels", "tag,bio", *options.split(), "--out", tmp_path / "m")
    assert Model.load(tmp_path / "m").solution.certificate.objective == summary["objective"]
    nearest = run_json("recommend", tmp_path / "m", "a10", "-k", 1)["neighbours"][0]
    assert abs(int(nearest["id"][1:]) - 10) <= 4


def test_max_iter_gives_uncertified_model_with_exit_code_3(run, small, tmp_path):
    result = run("solve", "--data", small, "--max-iter", 5, "--tol", 1e-12, "--out", tmp_path / "m", code=3)
    assert "NOT CERTIFIED" in result.stdout
    assert "optimal" not in result.stdout
    assert "is not certified" in run("export", tmp_path / "m", tmp_path / "arrays").stderr


def test_repeated_solve_writes_identical_bytes(run, small, small_model, tmp_path):
    run("solve", "--data", small, "--kernels", "tag,bio", "--out", tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == small_model.read_bytes()


@pytest.mark.parametrize("kernels", [ALL_KERNELS, "tag", "bio", "cf", "x", "x:rbf", "x:cosine"])
def test_out_of_sample_map_reproduces_training_coordinates(small, tmp_path, kernels):
    model = learn(load_data(small), Settings(kernels, variance=False, beta=1, gamma=1, tol=1e-2))
    model.save(tmp_path / "m")
    expected, actual = model.embedding.coordinates, Model.load(tmp_path / "m").place_folder(small).coordinates
    assert expected.any()
    assert np.abs(actual - expected).max() <= 1e-8 * np.abs(expected).max()


def test_recommend_ranks_by_embed_distances(run, run_json, small_model):
    header, ids, points = parse_coordinates(run("embed", small_model).stdout)
    assert header[:2] == ["id", "tag_1"]
    distances = cdist(points, points)[3]
    expected = [ids[other] for other in np.argsort(distances) if ids[other] not in ("a03", "a29")]
    neighbours = run_json("recommend", small_model, "ARTIST 3", "-k", 99)["neighbours"]
    assert [neighbour["id"] for neighbour in neighbours] == expected  # the featureless a29 is never a neighbour
    squared_distances = np.square(points[3] - points[ids.index(expected[0])])
    is_tag_axis = [name.startswith("tag_") for name in header[1:]]
    assert neighbours[0]["shares"]["tag"] == pytest.approx(
        squared_distances[is_tag_axis].sum() / squared_distances.sum()
    )
    assert neighbours[0]["distance"] == pytest.approx(squared_distances.sum() ** 0.5)


def test_new_item_with_identical_features_has_zero_distance(run, run_json, small, small_model, make_folder):
    source_lines = {name: (small / f"{name}.csv").read_text().splitlines() for name in ("tags", "bios")}
    files = {
        name: "\n".join([rows[0], *(r for r in rows if r.startswith("a07"))]) for name, rows in source_lines.items()
    }
    data_directory = make_folder(**{name: text.replace("a07", "=twin") for name, text in files.items()})
    nearest = run_json("recommend", small_model, "=twin", "--data", data_directory)["neighbours"][0]
    assert (nearest["id"], nearest["distance"]) == ("a07", pytest.approx(0, abs=1e-8))
    run("embed", small_model, "--data", data_directory, "--out", data_directory / "out.csv")
    assert parse_coordinates((data_directory / "out.csv").read_text())[1] == ["'=twin"]


def test_paper_preset_compares_query_only_on_its_sources(run, run_json, small, tmp_path):
    run("solve", "--data", small, "--kernels", "tag,bio", "--paper", "--out", tmp_path / "m")
    neighbours = run_json("recommend", tmp_path / "m", "new", "--tags", "soul", "-k", 3)["neighbours"]
    assert all(neighbour["shares"] == {"tag": pytest.approx(1), "bio": 0} for neighbour in neighbours)
    assert all(abs(int(neighbour["id"][1:]) - 15) <= 4 for neighbour in neighbours)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["artst 12"], "did you mean 'Artist 12'"),
        (["a29"], "has no feature that the model can use"),
        (["new", "--tags", "polka"], "has no feature that the model can use"),
    ],
)
def test_unknown_or_featureless_query_is_rejected(run, small_model, arguments, message):
    result = run("recommend", small_model, *arguments, code=1)
    assert message in result.stderr
    assert not result.stdout


def test_dims_selects_principal_components(run, small_model):
    embedding = Model.load(small_model).embedding
    variances = np.linalg.eigvalsh(np.cov(embedding.coordinates[~embedding.featureless].T, bias=True))[::-1]
    result = run("embed", small_model, "--dims", 2)
    assert parse_coordinates(result.stdout)[2][:, :2].var(axis=0) == pytest.approx(variances[:2])
    assert f"keep {variances[:2].sum() / variances.sum():.1%} of the variance" in result.stderr
    assert "does not cover" in result.stderr
    assert f"has {len(variances)} axes" in run("embed", small_model, "--dims", 999).stderr


@pytest.mark.parametrize("dims", [0, -1])
def test_nonpositive_dims_is_rejected(run, small_model, dims):
    assert "--dims" in run("embed", small_model, "--dims", dims, code=2).stderr


def test_exported_arrays_reproduce_objective(run, small_model, tmp_path):
    run("export", small_model, tmp_path)
    arrays = {file.stem: np.load(file) for file in tmp_path.glob("*.npy")}
    summary = json.loads((tmp_path / "model.json").read_text())
    pairs = [(arrays[f"K_{name}"], arrays[f"W_{name}"]) for name in summary["kernels"]]
    gram = sum(kernel @ metric @ kernel for kernel, metric in pairs)
    distances = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
    variance, prior_cost = distances.sum(), 0
    for source, prior in summary["priors"].items():
        distances += prior["weight"] * (2 - 2 * arrays[f"U_{source}"] @ arrays[f"U_{source}"].T) * (1 - np.eye(30))
        prior_cost += prior["weight"] * prior["kappa"]
    a, b, c, d = arrays["constraints"].T
    slack = arrays["weights"] @ np.maximum(0, distances[a, b] + arrays["margins"] - distances[c, d])
    trace = sum(np.trace(metric @ kernel) for kernel, metric in pairs)
    objective = variance - summary["beta"] * slack - summary["gamma"] * (trace + prior_cost)
    assert objective == pytest.approx(summary["certificate"]["objective"])
    assert distances.max() <= summary["delta"] * (1 + 1e-9)


@pytest.mark.parametrize("options", [[], ["--no-variance"], ["--gamma", 1]])
def test_exported_multipliers_reproduce_bound(run, small, tmp_path, options):
    run("solve", "--data", small, "--kernels", "tag", "--out", tmp_path / "m", *options)
    run("export", tmp_path / "m", tmp_path)
    arrays = {file.stem: np.load(file) for file in tmp_path.glob("*.npy")}
    summary, alpha, mu = json.loads((tmp_path / "model.json").read_text()), arrays["alpha"], arrays["mu"]
    assert ((alpha >= 0) & (alpha <= summary["beta"] * arrays["weights"])).all()
    assert (summary["delta"] or 0) * mu.sum() - alpha @ arrays["margins"] == pytest.approx(
        summary["certificate"]["bound"]
    )
    root, pair_weights = arrays["R_tag"], np.zeros((30, 30))
    for pairs, weights in [(arrays["constraints"][:, :2], alpha), (arrays["constraints"][:, 2:], -alpha)]:
        np.add.at(pair_weights, tuple(pairs.T), weights)
    np.add.at(pair_weights, tuple(arrays["mu_pairs"].T), mu)
    pair_weights += pair_weights.T - 2 * bool(summary["delta"])
    dual_slack = (
        summary["gamma"] * np.eye(root.shape[1]) + root.T @ (np.diag(pair_weights.sum(axis=1)) - pair_weights) @ root
    )
    assert np.linalg.eigvalsh(dual_slack)[0] >= -1e-9 * summary["gamma"]


def test_diagnosis_matches_brute_force(run, run_json, small, small_model):
    arguments = ("solve", "--data", small, "--kernels", "tag,bio", "--diagnose")
    summary = run_json(*arguments)
    embedding = Model.load(small_model).embedding
    ids = embedding.items.ids
    squared_distances = (
        cdist(embedding.coordinates, embedding.coordinates, "sqeuclidean")
        + embedding.offsets
        + embedding.offsets[:, None]
    )
    _, *rows = csv.reader((small / "triplets.csv").read_text().splitlines())
    anchor, closer, farther = np.array([[ids.index(item) for item in row[:3]] for row in rows]).T
    excess = squared_distances[anchor, closer] - squared_distances[anchor, farther]
    assert [row["excess"] for row in summary["most_violated"]] == pytest.approx(np.unique(excess)[::-1][:10])
    is_contrary = np.array([row[3] == "contrary" for row in rows])
    agreement = pytest.approx((excess[is_contrary] < 0).mean())
    assert summary["judges"][0] == {"judge": "contrary", "answers": 20, "agreement": agreement}
    assert "Most violated comparisons" in run(*arguments).stdout


def test_model_works_without_data_directory(run, run_json, small, tmp_path):
    data_directory = shutil.copytree(small, tmp_path / "data")
    run("solve", "--data", data_directory, "--kernels", "bio", "--out", tmp_path / "m")
    shutil.rmtree(data_directory)
    assert len(run_json("recommend", tmp_path / "m", "new", "--text", "Funk and soul.")["neighbours"]) == 10


def test_unknown_query_words_are_reported(run, small_model):
    assert "play no part: polka" in run("recommend", small_model, "new", "--tags", "soul", "--text", "polka").stderr
    assert not run("recommend", small_model, "new", "--tags", "soul", "--text", "funk").stderr


@pytest.mark.parametrize(("solver", "code", "message"), [("gradient", 3, "it was interrupted"), ("sdp", 1, "Aborted")])
def test_keyboard_interrupt_leaves_no_partial_model(run, make_folder, monkeypatch, solver, code, message):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    data_directory = make_folder(triplets="anchor,closer,farther\na,b,c\nb,c,d\n")
    monkeypatch.setattr(Incumbent, "update", raise_interrupt)
    assert (
        message
        in run("solve", "--data", data_directory, "--solver", solver, "--out", data_directory / "m", code=code).stderr
    )
    assert {file.name for file in data_directory.iterdir()} == {"triplets.csv"} | ({"m"} if code == 3 else set())
    monkeypatch.undo()  # verify runs the solver to check uniqueness
    if code == 3:
        run("verify", data_directory / "m", code=3)


def test_indefinite_cvxpy_solution_is_not_certified(run_json, make_folder, monkeypatch):
    data_directory = make_folder(triplets="anchor,closer,farther\na,b,c\nb,c,d\n")
    solve = ("solve", "--data", data_directory, "--loss", "hinge")
    optimum, unpack = run_json(*solve)["objective"], cvxpy.Problem.unpack_results

    def unpack_indefinite(program, *arguments):
        unpack(program, *arguments)
        for matrix in (variable for variable in program.variables() if variable.is_psd()):
            matrix.save_value(matrix.value - np.diag([0.3, 0, 0, 0]))

    monkeypatch.setattr(cvxpy.Problem, "unpack_results", unpack_indefinite)
    summary = run_json(*solve, "--solver", "sdp", "--out", data_directory / "m", code=3)
    assert summary["objective"] < 1.01 * optimum < summary["bound"]
    assert run_json("verify", data_directory / "m", code=3)["trials"][0]["gap"] == pytest.approx(summary["gap"])
