"""`check_uniqueness`, against closed forms and the range of the distances over the optimal set."""

from dataclasses import replace

import numpy as np
import pytest

from poe_cvx import PartialOrderEmbedding, certify, check_uniqueness
from poe_cvx.verification import uniqueness
from verification.algorithm1 import ITEM_COUNT, make_instance, solve_with_cvxpy

pytestmark = pytest.mark.filterwarnings("ignore:no comparison links", "ignore:Solution may be inaccurate")
UNLINKED_TRIPLETS = np.array([[0, 1, 2], [3, 4, 5]])
KERNELS, TRIPLETS = make_instance(0)


@pytest.mark.parametrize("options", [(), ("--paper",), ("--loss", "hinge")], ids=str)
def test_unlinked_triplets_are_not_unique(run, run_json, make_folder, tmp_path, options):
    data_directory = make_folder(triplets="anchor,closer,farther\na,b,c\nd,e,f\n")
    run("solve", "--data", data_directory, "--out", tmp_path / "m.poe", *options)
    assert run_json("verify", tmp_path / "m.poe")["unique"] is False


def test_extreme_point_of_the_optimal_set_is_not_unique():
    model = PartialOrderEmbedding(paper=True, tol=1e-8).fit(UNLINKED_TRIPLETS).model_
    points = model.embedding.coordinates
    line = np.concatenate([group @ np.linalg.svd(group)[2][0] for group in np.split(points, 2)])  # both on one axis
    certificate = certify(model.problem, (line[None],), model.solution.multipliers)
    assert certificate.gap < 1e-7
    solution = replace(model.solution, factors=(line[None],), certificate=certificate)
    assert check_uniqueness(replace(model, solution=solution)).unique is False


@pytest.mark.parametrize("seed", range(8))
def test_result_matches_the_range_over_the_optimal_set(seed):
    triplets = make_instance(seed)[1][: 3 + 4 * seed]
    kernels = {"k": np.eye(ITEM_COUNT)}
    estimator = PartialOrderEmbedding(kernels=kernels, beta=3, gamma=1, variance=False).fit(triplets)
    direction = np.random.default_rng(seed).normal(size=(ITEM_COUNT, ITEM_COUNT)) / ITEM_COUNT
    is_unique = solve_with_cvxpy(kernels, triplets, 3, 1, None, direction) < 0.01
    assert check_uniqueness(estimator.model_).unique == is_unique


def test_equal_kernels_leave_distances_unique():
    estimator = PartialOrderEmbedding(kernels=[KERNELS["b"], KERNELS["b"]], beta=300, gamma=2000).fit(TRIPLETS)
    assert check_uniqueness(estimator.model_).unique is True


def test_regular_simplex_at_delta_is_unique():
    estimator = PartialOrderEmbedding(kernels=np.eye(6), beta=0.01, gamma=1).fit(UNLINKED_TRIPLETS)
    assert check_uniqueness(estimator.model_).unique is True


def test_unrefined_solution_is_undecided(monkeypatch):
    monkeypatch.setattr(uniqueness, "MAX_REFINEMENT_ITERATIONS", 1)
    result = check_uniqueness(PartialOrderEmbedding(kernels=KERNELS, tol=0.1).fit(TRIPLETS).model_)
    assert result.unique is None
    assert "gap did not fall" in result.reason


def test_fixed_rank_fit_is_undecided():
    assert check_uniqueness(PartialOrderEmbedding(rank=1).fit(TRIPLETS).model_).unique is None


def test_text_output_states_uniqueness(run, small_model):
    assert "The optimal distances are unique" in run("verify", small_model).stdout
