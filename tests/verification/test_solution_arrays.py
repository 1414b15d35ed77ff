"""The estimator's and the export's arrays, against Algorithm 1 evaluated without poe-cvx."""

import csv

import numpy as np
import pytest

from poe_cvx import DataWarning, Model, PartialOrderEmbedding, export_model
from verification.algorithm1 import (
    ITEM_COUNT,
    compute_distances,
    compute_objective,
    compute_slacks,
    make_instance,
    solve_with_cvxpy,
)

KERNELS, TRIPLETS = make_instance(0)
BETA, GAMMA = 300, 2000
INTERIOR_POINT = {"solver": "sdp", "backend": "CLARABEL", "tol": 1e-6}  # quick on the degenerate instances
FEATURES = np.random.default_rng(0).normal(size=(ITEM_COUNT, 12)) * np.geomspace(1, 100, 12) + 3


def fit_estimator(rows=TRIPLETS, fit_options=None, **parameters):
    defaults = {"kernels": KERNELS, "beta": BETA, "gamma": GAMMA, "tol": 1e-7}
    return PartialOrderEmbedding(**defaults | parameters).fit(rows, **fit_options or {})


def compute_embedding_distances(estimator):
    return np.square(estimator.embedding_[:, None] - estimator.embedding_).sum(axis=2)


@pytest.mark.parametrize("seed", range(3))
def test_stated_program_is_solved_as_given(seed):
    kernels, triplets = make_instance(seed)
    estimator = fit_estimator(triplets, kernels=kernels)
    objective = compute_objective(kernels, estimator.W_, triplets, BETA, GAMMA)
    assert objective == pytest.approx(estimator.certificate_.objective, rel=1e-9)
    assert objective == pytest.approx(solve_with_cvxpy(kernels, triplets, BETA, GAMMA, estimator.delta_), rel=1e-5)
    assert not {"scale_kernels", "prior", "implied"} & set(estimator.departures_)


def test_w_refers_to_unscaled_kernels():
    estimator = fit_estimator(scale_kernels=True)
    assert "scale_kernels" in estimator.departures_
    assert compute_distances(KERNELS, estimator.W_) == pytest.approx(compute_embedding_distances(estimator), abs=1e-8)
    assert estimator.kernels_["b"] == pytest.approx(KERNELS["b"])


@pytest.mark.parametrize("parameters", [{}, {"paper": True}, {"gamma": 50, "tol": 1e-3}], ids=str)
def test_multipliers_by_row_prove_the_bound(parameters):
    estimator = fit_estimator(**parameters)
    alpha, mu, (i, j, k) = estimator.dual_coef_, estimator.diameter_dual_coef_.toarray(), TRIPLETS.T
    pair_weights = mu.copy()
    np.add.at(pair_weights, (i, j), alpha)
    np.add.at(pair_weights, (i, k), -alpha)
    pair_weights += pair_weights.T - 2  # the variance term
    L = np.diag(pair_weights.sum(axis=1)) - pair_weights
    for K in KERNELS.values():
        eigenvalues = np.linalg.eigvalsh(estimator.gamma_ * K + K @ L @ K)
        assert eigenvalues[0] >= -1e-9 * eigenvalues[-1]
    assert 0 <= alpha.min() < alpha.max() <= BETA
    assert estimator.delta_ * mu.sum() - alpha.sum() == pytest.approx(estimator.certificate_.bound, rel=1e-9)


def test_slacks_follow_the_rows_with_labels_weights_and_margins():
    rng = np.random.default_rng(0)
    y, weights, margins = (rng.integers(low, low + count, len(TRIPLETS)) for low, count in [(0, 2), (0, 3), (1, 2)])
    rows = np.where(y[:, None], TRIPLETS, TRIPLETS[:, [0, 2, 1]])
    with pytest.warns(DataWarning, match="dropped"):
        estimator = fit_estimator(
            np.vstack([[0, 1, 1], rows]),
            {"y": np.r_[1, y], "sample_weight": np.r_[1, weights], "margins": np.r_[1, margins]},
            **INTERIOR_POINT,
        )
    expected = compute_slacks(compute_distances(KERNELS, estimator.W_), TRIPLETS, margins)
    assert estimator.slack_[1:] == pytest.approx(expected, abs=1e-8)
    assert estimator.dual_coef_[0] == 0
    assert estimator.dual_coef_[1:][expected > 0.01] == pytest.approx(BETA * weights[expected > 0.01], rel=1e-3)


def test_support_alone_gives_the_same_optimum():
    estimator = fit_estimator(variance=False)
    assert 0 < len(estimator.support_) < len(TRIPLETS)
    optimum = solve_with_cvxpy(KERNELS, TRIPLETS[estimator.support_], BETA, GAMMA, None)
    assert optimum == pytest.approx(estimator.certificate_.objective, rel=1e-5)


def test_logistic_slack_is_the_loss():
    estimator = PartialOrderEmbedding().fit(TRIPLETS)
    assert estimator.slack_ == pytest.approx(np.logaddexp(0, -estimator.decision_function(TRIPLETS)))


def test_refit_replaces_lazy_arrays():
    estimator = fit_estimator()
    assert len(estimator.slack_) == len(TRIPLETS)
    assert len(estimator.fit(TRIPLETS[:30]).slack_) == 30


@pytest.mark.parametrize("parameters", [{}, {"join": True}, {"n_components": 2}, {"feature_kernel": "zscore"}], ids=str)
def test_components_reproduce_transform(parameters):
    estimator = PartialOrderEmbedding(np.hsplit(FEATURES, [1]), prior=False, **parameters).fit(TRIPLETS)
    new = np.random.default_rng(1).normal(size=(4, 12))
    assert estimator.transform(np.hsplit(new, [1])) == pytest.approx((new - FEATURES.mean(0)) @ estimator.components_.T)


def test_components_with_a_prior_give_the_distances_of_w():
    features = np.random.default_rng(0).normal(size=(20, 8))
    units = features / np.linalg.norm(features, axis=1, keepdims=True)
    rows = np.random.default_rng(0).random((400, 20)).argsort()[:, :3]
    closer, farther = np.square(units[rows[:, :1]] - units[rows[:, 1:]]).sum(axis=2).T
    estimator = PartialOrderEmbedding(features).fit(rows, closer < farther)
    assert estimator.prior_weights_["features"] > 0
    assert estimator.ranks_["features"] > 0
    points = features @ estimator.components_.T
    expected = compute_distances(estimator.kernels_, estimator.W_)
    assert np.square(points[:, None] - points).sum(axis=2) == pytest.approx(expected)


def test_nonlinear_kernel_has_no_components():
    assert not hasattr(PartialOrderEmbedding(FEATURES, feature_kernel="rbf").fit(TRIPLETS), "components_")


def read_constraints(model, directory):
    export_model(model, directory)
    with (directory / "constraints.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_exported_states_match_the_distances(tmp_path):
    estimator = fit_estimator()
    d, rows = compute_distances(KERNELS, estimator.W_), read_constraints(estimator.model_, tmp_path)
    for row in rows:
        violation = 1 + d[int(row["a"]), int(row["b"])] - d[int(row["c"]), int(row["d"])]
        assert float(row["slack"]) == pytest.approx(max(0, violation), abs=1e-8)
        assert row["state"] == ("active" if abs(violation) < 1e-4 else "violated" if violation > 0 else "satisfied")
    assert {row["state"] for row in rows} == {"satisfied", "active", "violated"}
    assert [float(row["multiplier"]) for row in rows] == np.load(tmp_path / "alpha.npy").tolist()


def test_exported_slacks_sum_to_the_slack_term(small_model, tmp_path):
    model = Model.load(small_model)
    total = sum(float(row["weight"]) * float(row["slack"]) for row in read_constraints(model, tmp_path))
    assert model.problem.beta * total == pytest.approx(model.solution.certificate.slack)


@pytest.mark.parametrize("options", [(), ("--paper",)], ids=str)
def test_exported_source_row_is_the_first_that_states_the_comparison(run, make_folder, tmp_path, options):
    data_directory = make_folder(triplets="anchor,closer,farther\nz,x,y\nx,x,y\n\nx,y,w\nz,x,y\n")
    run("solve", "--data", data_directory, "--out", tmp_path / "m.poe", *options)
    rows = read_constraints(Model.load(tmp_path / "m.poe"), tmp_path / "arrays")
    assert {row["a"] + row["b"] + row["d"]: row["source_row"] for row in rows} == {"zxy": "2", "xyw": "5"}


def test_given_delta_bounds_the_distances():
    estimator = fit_estimator(delta=2.5, **INTERIOR_POINT)
    assert compute_distances(KERNELS, estimator.W_).max() == pytest.approx(2.5, rel=1e-3)
    optimum = solve_with_cvxpy(KERNELS, TRIPLETS, BETA, GAMMA, 2.5)
    assert estimator.certificate_.objective == pytest.approx(optimum, rel=2e-5)


def test_model_with_given_delta_verifies(run_json, small, tmp_path):
    arguments = ("--data", small, "--kernels", "identity", "--delta", 7, "--out", tmp_path / "m.poe")
    assert run_json("solve", *arguments)["delta"] == 7
    assert run_json("verify", tmp_path / "m.poe")["agree"]


def test_delta_without_variance_is_rejected():
    with pytest.raises(ValueError, match="delta=2 excludes variance=False"):
        fit_estimator(delta=2, variance=False)
