"""`path`, against Algorithm 1 solved without poe-cvx."""

from dataclasses import replace

import pytest
from solvers.problems import VARIANCE_DIAGONAL_CASES, make_random_problem
from verification.algorithm1 import ITEM_COUNT, make_instance, solve_with_cvxpy

from poe_cvx import Dataset, InputError, Settings, Sources, Study, load_data, solve, solve_path
from poe_cvx.data.items import Items
from poe_cvx.data.survey import Survey
from poe_cvx.evaluation.regularization_path import compute_gamma_max
from poe_cvx.program.comparisons import Comparisons


@pytest.mark.parametrize(("variance", "diagonal"), VARIANCE_DIAGONAL_CASES)
@pytest.mark.parametrize("extensions", [{}, {"loss": "logistic"}, {"priors": True}], ids=str)
def test_solution_leaves_zero_at_gamma_max(variance, diagonal, extensions):
    problem = make_random_problem(0, variance=variance, diagonal=diagonal, **extensions)
    zero_objective, gamma_max = -problem.tie_cost * len(problem.comparisons), compute_gamma_max(problem)
    above, below = (solve(replace(problem, gamma=gamma_max * factor), tol=1e-7) for factor in (1.01, 0.97))
    assert above.certificate.bound == pytest.approx(zero_objective, rel=1e-6)
    assert below.certificate.objective > zero_objective * (1 - 1e-6)


@pytest.mark.parametrize("variance", [True, False])
def test_each_step_brackets_the_independent_optimum(variance):
    kernels, triplets = make_instance(0)
    items = Items.from_ids(map(str, range(ITEM_COUNT)))
    data = Dataset(items, Survey.from_comparisons(Comparisons.from_rows(triplets)), Sources(items.ids, kernels=kernels))
    study = Study.prepare(data, Settings(variance=variance, scale_kernels=False, prior=False))
    result = solve_path(study)
    for step in result.path[::3]:
        optimum = solve_with_cvxpy(kernels, triplets, result.beta, step.gamma, study.pose().problem.delta)
        assert step.objective - 1e-6 * abs(optimum) <= optimum <= step.bound + 1e-6 * abs(optimum)


@pytest.mark.parametrize("kernels", ["tag,bio", "design"])
def test_default_path_starts_at_zero(run_json, small, kernels):
    result = run_json("path", "--data", small, "--kernels", kernels)
    assert [step["certified"] for step in result["path"]] == [True] * 10
    assert result["path"][0]["gamma"] == result["gamma_max"]
    assert not any(result["path"][0]["ranks"].values())
    assert any(result["path"][-1]["ranks"].values())
    assert result["path"][-1]["gamma"] < result["default_gamma"]


def test_given_gammas_are_plotted(run, small, tmp_path):
    run("path", "--data", small, "--kernels", "tag", "--gammas", "500,5000", "--plot", tmp_path / "path.svg")
    assert "Rank of W" in (tmp_path / "path.svg").read_text(encoding="utf-8")


def test_uncertified_step_sets_the_exit_code(run, small):
    assert " NO " in run("path", "--data", small, "--kernels", "tag", "--max-iter", 1, code=3).stdout


@pytest.mark.parametrize("text", ["1,x", "-1", "nan", ""])
def test_invalid_gammas_are_a_usage_error(run, text):
    assert "--gammas" in run("path", "--gammas", text, code=2).stderr


def test_single_gamma_setting_is_rejected(small):
    with pytest.raises(InputError, match="gammas"):
        solve_path(Study.prepare(load_data(small), Settings("tag", gamma=1)))
