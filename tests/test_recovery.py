"""The design kernel and fits of fixed rank, against synthetic studies of known shapes."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import check_grad
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from sklearn.manifold import MDS

from poe_cvx import DataWarning, InputError, Model, PartialOrderEmbedding, Settings, Study, learn, load_data
from poe_cvx.bench import designs
from poe_cvx.certificate import Multipliers, certify
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.maps import ItemMap
from poe_cvx.program import problem as problem_module
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.design_kernel import RIDGE, DesignKernelMatrix
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.solvers import solve
from poe_cvx.solvers.fixed_rank import _ResponseModel


def simulate_study(shape, n_items, count, nearest=None, seed=0):
    rng = np.random.default_rng(seed)
    points = designs.make_shape(shape, n_items, rng)
    return points, designs.answer_questions(points, designs.sample_triplets(points, count, rng, nearest), rng)


def write_study(directory, rows):
    write_csv(directory / "items.csv", ["id"], [[item] for item in range(rows.max() + 1)])
    write_csv(directory / "quadruplets.csv", list("abcd"), rows.tolist())
    return directory


def write_ratings(directory, ratings):
    pairs = combinations(range(len(squareform(ratings))), 2)
    write_csv(directory / "items.csv", ["id"], [[item] for item in range(len(squareform(ratings)))])
    write_csv(
        directory / "dissimilarities.csv",
        ["a", "b", "dissimilarity"],
        np.column_stack([list(pairs), ratings.astype(object)]).tolist(),
    )
    return directory


@pytest.fixture
def sparse_solver(monkeypatch):
    """Small problems take the path of large ones."""
    monkeypatch.setattr(problem_module, "MIN_SPARSE_ITEMS", 0)


@pytest.mark.parametrize("shape", ["line", "plane", "circle"])
def test_default_recovers_shape_from_near_questions(shape):
    points, rows = simulate_study(shape, 40, 2000, nearest=10)
    estimator = PartialOrderEmbedding().fit(rows)
    assert estimator.certified_
    assert designs.compute_disparity(points, estimator.embedding_) < 0.06


def test_paper_keeps_identity_kernel():
    assert list(PartialOrderEmbedding(paper=True).fit(simulate_study("circle", 10, 100)[1]).ranks_) == ["identity"]


@pytest.mark.parametrize("size", [3, 4])
def test_difference_scale_keeps_its_order(size):
    rng = np.random.default_rng(0)
    points = designs.make_shape("line", 11, rng)
    rows = designs.answer_questions(points, designs.list_scaling_questions(11, size), rng)
    scale = PartialOrderEmbedding(n_components=1).fit(rows).embedding_[:, 0]
    assert abs(spearmanr(scale, points[:, 0])[0]) == pytest.approx(1)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_design_kernel_matches_its_dense_definition(seed):
    rng = np.random.default_rng(seed)
    comparisons = Comparisons.from_rows(simulate_study("plane", 12, 25, seed=seed)[1], rng.uniform(0.5, 2, 25))
    adjacency = np.zeros((14, 14))  # the last two items are in no comparison
    np.add.at(adjacency, tuple(comparisons.pairs.reshape(-1, 2).T), comparisons.weights.repeat(2))
    adjacency += adjacency.T
    degrees = adjacency.sum(axis=1)
    laplacian = (np.diag(degrees) - adjacency) / degrees[degrees > 0].mean()
    cost = laplacian @ np.linalg.pinv(np.diag(laplacian.diagonal() ** 1.5)) @ laplacian + RIDGE * np.eye(14)
    expected, factor = 3 * np.linalg.inv(cost), rng.normal(size=(2, 14))
    kernel = DesignKernelMatrix.from_comparisons(comparisons, 14).scale_by(3)
    assert kernel.to_dense() == pytest.approx(expected, rel=1e-8, abs=1e-8)
    assert kernel.compute_coordinates(factor) == pytest.approx(expected @ factor.T, rel=1e-8, abs=1e-8)
    assert kernel.compute_trace(factor) == pytest.approx(np.trace(factor @ expected @ factor.T))


@pytest.mark.parametrize("nearest", [None, 8])
def test_sparse_solver_agrees_with_dense_solver(sparse_solver, tmp_path, nearest):
    problem = (
        Study.prepare(load_data(write_study(tmp_path, simulate_study("plane", 60, 1500, nearest)[1])), Settings())
        .pose()
        .problem
    )
    dense_problem = replace(problem, kernels=(KernelMatrix(problem.kernels[0].root),))
    sparse, dense = solve(problem, tol=1e-6), solve(dense_problem, tol=1e-6)
    assert (sparse.certified, dense.certified) == (True, True)
    assert sparse.certificate.objective == pytest.approx(dense.certificate.objective, rel=2e-6)
    assert certify(dense_problem, sparse.factors, sparse.multipliers).gap < 1.1e-6
    infeasible = Multipliers.from_alpha(problem.slack_costs / 2)
    bounds = [certify(variant, sparse.factors, infeasible).bound for variant in (problem, dense_problem)]
    assert bounds[0] == pytest.approx(bounds[1])


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["sdp", "ascent"])
def test_other_solvers_certify_design_kernel(solver):
    rows = simulate_study("plane", 9, 60)[1]
    options = {"loss": "hinge", "beta": 1, "gamma": 2, "tol": 1e-3}
    expected, actual = (PartialOrderEmbedding(solver=name, **options).fit(rows) for name in ("gradient", solver))
    assert actual.certified_
    assert actual.certificate_.objective == pytest.approx(expected.certificate_.objective, rel=2e-3)


def test_large_design_model_needs_no_dense_kernel(sparse_solver, run, tmp_path, monkeypatch):
    write_study(tmp_path, simulate_study("circle", 40, 2000, nearest=10)[1])
    with monkeypatch.context() as patch:
        patch.setattr(DesignKernelMatrix, "root", property(lambda _: pytest.fail("the dense root was computed")))
        model = learn(load_data(tmp_path))
        model.save(tmp_path / "m.poe")
        loaded = Model.load(tmp_path / "m.poe")
        assert loaded.embedding.coordinates == pytest.approx(model.embedding.coordinates, abs=1e-8)
        assert {neighbour.id for neighbour in loaded.embedding.neighbours("20", 4)} == {"18", "19", "21", "22"}
    assert "certificate holds" in run("verify", tmp_path / "m.poe").stdout


def test_sparse_solver_returns_its_iterate_when_iterations_run_out(sparse_solver, tmp_path):
    problem = (
        Study.prepare(load_data(write_study(tmp_path, simulate_study("plane", 60, 1500)[1])), Settings()).pose().problem
    )
    stopped, optimum = solve(problem, max_iter=8), solve(problem).certificate.objective
    assert (stopped.stopped, stopped.iterations) == ("iterations", 8)
    assert (
        -problem.tie_cost * len(problem.comparisons)
        < stopped.certificate.objective
        < optimum
        < stopped.certificate.bound
    )


def test_unlinked_groups_each_keep_their_shape():
    points, rows = simulate_study("circle", 30, 1500, nearest=8)
    with pytest.warns(DataWarning, match="no comparison links 2 groups"):
        coordinates = PartialOrderEmbedding().fit(np.vstack([rows, rows + 30])).embedding_
    assert max(designs.compute_disparity(points, group) for group in np.split(coordinates, 2)) < 0.06


def test_item_with_one_answer_stays_among_the_others():
    points, rows = simulate_study("plane", 40, 3000)
    coordinates = PartialOrderEmbedding().fit(np.vstack([rows, [0, 1, 0, 40]])).embedding_
    radii = np.linalg.norm(coordinates - coordinates.mean(axis=0), axis=1)
    assert radii[40] < 2 * radii[:40].max()
    assert designs.compute_disparity(points, coordinates[:40]) < 0.06


@pytest.mark.parametrize(("signal", "kernels"), [(0.1, ["features", "design"]), (5, ["features"])])
def test_near_questions_do_not_fold_with_features(tmp_path, signal, kernels):
    points, rows = simulate_study("circle", 40, 2000, nearest=10)
    rng = np.random.default_rng(1)
    features = signal * points @ rng.normal(size=(2, 60)) + rng.normal(size=(40, 60))
    estimator = PartialOrderEmbedding(features).fit(rows)
    assert (estimator.certified_, list(estimator.ranks_)) == (True, kernels)
    assert designs.compute_disparity(points, estimator.embedding_) < 0.06
    estimator.model_.save(tmp_path / "m.poe")
    assert Model.load(tmp_path / "m.poe").embedding.coordinates == pytest.approx(estimator.embedding_, abs=1e-7)
    copies = estimator.transform(features)
    assert np.corrcoef(copies.ravel(), estimator.embedding_.ravel())[0, 1] > 0.9


@settings(max_examples=6)
@given(st.integers(0, 1000), st.booleans())
def test_defaults_ignore_order_and_numbering(seed, has_features):
    points, rows = simulate_study("cube", 40, 1200, nearest=12, seed=seed)
    rng = np.random.default_rng(seed)
    features, new_indices = points @ rng.normal(size=(3, 6)) + rng.normal(0, 0.05, (40, 6)), rng.permutation(40)
    first = PartialOrderEmbedding(features if has_features else None).fit(rows)
    shuffled_features = features[np.argsort(new_indices)] if has_features else None
    second = PartialOrderEmbedding(shuffled_features).fit(rng.permutation(new_indices[rows]))
    assert (second.beta_, second.gamma_) == pytest.approx((first.beta_, first.gamma_), rel=1e-9)
    assert second.model_.problem.delta == first.model_.problem.delta
    expected_rows = {tuple(row) for row in new_indices[first.model_.problem.comparisons.pairs]}
    assert {tuple(row) for row in second.model_.problem.comparisons.pairs} == expected_rows
    assert pdist(second.embedding_[new_indices]) == pytest.approx(pdist(first.embedding_), rel=0.02, abs=0.02)


@pytest.mark.parametrize("shape", ["line", "plane", "clusters"])
def test_rank_fit_is_closer_to_truth_than_convex_optimum(shape):
    points, rows = simulate_study(shape, 40, 2000)
    convex, fitted = (PartialOrderEmbedding(rank=rank).fit(rows) for rank in (None, points.shape[1]))
    assert fitted.embedding_.shape == points.shape
    assert designs.compute_disparity(points, fitted.embedding_) < designs.compute_disparity(points, convex.embedding_)
    assert (fitted.certified_, fitted.certificate_.bound) == (False, convex.certificate_.bound)
    assert fitted.certificate_.objective < convex.certificate_.objective


def test_rank_above_that_of_convex_optimum_is_certified():
    assert PartialOrderEmbedding(rank=19).fit(simulate_study("plane", 20, 500)[1]).certified_


@pytest.mark.parametrize("kernels", ["design", "tag,bio"])
def test_rank_fit_gradient_matches_finite_differences(small, kernels):
    model = learn(load_data(small), Settings(kernels, prior=False))
    response_model = _ResponseModel(model.problem, model.solution.factors)
    point = np.concatenate([*(block.variables.ravel() for block in response_model._blocks), response_model._parameters])
    evaluate_objective = response_model._compute_value_and_gradient
    error = check_grad(lambda x: evaluate_objective(x)[0], lambda x: evaluate_objective(x)[1], point)
    assert error < 1e-4 * np.linalg.norm(evaluate_objective(point)[1])


def test_rank_fit_of_ratings_beats_nonmetric_mds(tmp_path):
    rng = np.random.default_rng(0)
    ratings = designs.rate_pairs(designs.make_shape("plane", 16, rng), rng)
    coordinates = learn(load_data(write_ratings(tmp_path, ratings)), Settings(rank=2)).embedding.coordinates
    peer = MDS(2, metric_mds=False, metric="precomputed", init="classical_mds", n_init=1).fit_transform(
        squareform(ratings)
    )
    assert spearmanr(pdist(coordinates), ratings)[0] >= spearmanr(pdist(peer), ratings)[0]


def test_solve_with_rank_states_its_gap_without_claiming_optimality(run, small, tmp_path):
    output = run("solve", "--data", small, "--kernels", "tag,bio", "--rank", 2, "--out", tmp_path / "m.poe").stdout
    assert "A local fit of rank 2, not certified" in output
    assert "optimal" not in output
    assert sum(Model.load(tmp_path / "m.poe").ranks.values()) == 2
    assert "No optimum is claimed" in run("verify", tmp_path / "m.poe").stdout


@pytest.mark.parametrize("claim", ["rank", "objective"])
def test_verify_rejects_false_claim_of_rank_fit(run, small, tmp_path, claim):
    model = learn(load_data(small), Settings("design", rank=2))
    solution = replace(model.solution, certificate=replace(model.solution.certificate, slack=1.0))
    changes = {"rank": {"settings": replace(model.settings, rank=1)}, "objective": {"solution": solution}}
    replace(model, **changes[claim]).save(tmp_path / "m.poe")
    run("verify", tmp_path / "m.poe", code=1)


@pytest.mark.parametrize("options", [{"rank": 0}, {"rank": 2, "prior": True}, {"rank": 2, "diagonal": True}])
def test_invalid_rank_is_rejected(options):
    with pytest.raises(InputError, match="rank"):
        Settings(**options)


@pytest.mark.parametrize(("shape", "is_line"), [("line", True), ("plane", False), ("circle", False)])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_map_straightens_only_lines(tmp_path, shape, is_line, noise):
    rng = np.random.default_rng(0)
    points = designs.make_shape(shape, 16, rng)
    item_map = ItemMap.of(learn(load_data(write_ratings(tmp_path, designs.rate_pairs(points, rng, noise)))))
    assert (not item_map.points[:, 1].any()) == is_line
    assert not is_line or designs.compute_disparity(points, item_map.points) < 0.01


def test_dims_mean_principal_components_in_estimator():
    points, rows = simulate_study("cube", 30, 800)
    features = [points[:, :2], points[:, 1:]]
    full, cut = (PartialOrderEmbedding(features, n_components=dims).fit(rows) for dims in (None, 2))
    assert cut.embedding_.var(axis=0) == pytest.approx(np.linalg.eigvalsh(np.cov(full.embedding_.T, bias=True))[:-3:-1])
    assert cut.transform(features) == pytest.approx(cut.embedding_)


@pytest.mark.parametrize("scale", [1e-155, 1e160])
def test_design_coordinates_are_linear_in_extreme_factors(scale):
    comparisons = Comparisons.from_rows(simulate_study("plane", 30, 100)[1])
    factor = np.random.default_rng(0).normal(size=(2, 30))
    kernel = DesignKernelMatrix.from_comparisons(comparisons, 30)
    assert kernel.compute_coordinates(scale * factor) / scale == pytest.approx(kernel.to_dense() @ factor.T)


def test_sparse_bound_holds_when_dual_slack_overflows(sparse_solver):
    comparisons = Comparisons.from_rows(simulate_study("plane", 30, 100)[1])
    problem = problem_module.Problem((DesignKernelMatrix.from_comparisons(comparisons, 30),), comparisons, 1, 1, None)
    with np.errstate(all="ignore"):
        certificate = certify(
            replace(problem, gamma=1e-320), solve(problem).factors, Multipliers.from_alpha(problem.slack_costs)
        )
    assert certificate.bound >= certificate.objective


def test_rank_fit_at_zero_gamma_allows_item_in_no_comparison():
    points, rows = simulate_study("plane", 10, 300)
    estimator = PartialOrderEmbedding(rank=2, variance=True, gamma=0, beta=100, tol=1e-2)
    estimator.fit(rows + 1)
    assert designs.compute_disparity(points, estimator.embedding_[1:]) < 0.1


def test_interrupted_rank_fit_keeps_convex_solution(run, small, tmp_path, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(_ResponseModel, "optimize", raise_interrupt)
    run("solve", "--data", small, "--kernels", "design", "--rank", 1, "--out", tmp_path / "m.poe", code=3)
    model = Model.load(tmp_path / "m.poe")
    assert (model.solution.stopped, model.ranks["design"] > 1) == ("interrupted", True)


def test_sparse_solver_is_invariant_to_scale_of_objective(sparse_solver):
    rows = simulate_study("plane", 90, 1500)[1]
    plain, scaled = (PartialOrderEmbedding(beta=scale, gamma=5 * scale).fit(rows) for scale in (1, 1e25))
    assert scaled.certified_
    assert scaled.certificate_.objective / 1e25 == pytest.approx(plain.certificate_.objective, rel=2e-4)
