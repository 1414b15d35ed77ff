"""The row reduction and the restricted form, against the verbatim program and the paper's formulas."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

from poe_cvx import InputError, Settings
from poe_cvx.bench.synthetic import make_synthetic_problem
from poe_cvx.solvers import relaxation, sdp, sdpa, solve
from poe_cvx.solvers.gradient import outer_loop
from poe_cvx.solvers.programs import StandardProgram
from poe_cvx.solvers.relaxation import Relaxation
from poe_cvx.solvers.standard_form import StandardForm
from poe_cvx.verification import run_cross_check
from solvers.problems import compute_reference_optimum, evaluate_reference_objective, make_random_problem


@pytest.fixture(autouse=True)
def reduce_small_problems(monkeypatch):
    monkeypatch.setattr(relaxation, "MIN_RETAINED_ROWS", 1)


def compute_relaxed_optimum(relaxed):
    form = StandardForm(relaxed)
    value = StandardProgram(form).problem.solve("CLARABEL")
    return -form.objective_scale * value - relaxed.fixed_alpha @ relaxed.problem.comparisons.margins


def make_random_relaxation(problem, seed):
    is_retained, is_violated = np.random.default_rng(seed).random((2, len(problem.comparisons))) < 0.5
    fixed_alpha = problem.slack_costs * (is_violated & ~is_retained)
    return replace(Relaxation.from_problem(problem), is_retained=is_retained, fixed_alpha=fixed_alpha)


@pytest.mark.parametrize("seed", range(4))
def test_any_selection_of_rows_gives_an_upper_bound(seed):
    problem = make_random_problem(seed, diagonal=seed % 2 == 1, priors=True)
    objective, _ = evaluate_reference_objective(problem, solve(problem).factors)
    assert compute_relaxed_optimum(make_random_relaxation(problem, seed)) >= objective


@pytest.mark.parametrize("diagonal", [False, True])
def test_rows_near_the_kink_preserve_the_optimum(diagonal):
    problem = make_random_problem(3, diagonal=diagonal, priors=True)
    relaxed = Relaxation.from_solution(problem, solve(problem, tol=1e-6))
    assert relaxed.comparison_count < len(problem.comparisons) / 2
    assert compute_relaxed_optimum(relaxed) == pytest.approx(compute_reference_optimum(problem), rel=1e-5)


@pytest.mark.skipif(not find_spec("sdpap"), reason="needs the extra sdpa")
@pytest.mark.slow
def test_sdpa_recovers_from_a_wrong_selection_of_rows():
    problem = make_random_problem(3, priors=True)
    solution = sdpa.solve_with_sdpa(make_random_relaxation(problem, 0))
    assert solution.certified
    assert solution.certificate.objective == pytest.approx(compute_reference_optimum(problem), rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"diagonal": True}, {"variance": False, "loss": "logistic"}])
def test_restricted_form_recovers_from_the_solution_of_other_weights(options):
    problem = make_random_problem(3, priors=True, **options)
    start = solve(replace(problem, gamma=3 * problem.gamma))
    solution = solve(problem, "sdp", backend="CLARABEL", form="restricted", start=start)
    assert solution.certified
    assert solution.certificate.objective == pytest.approx(compute_reference_optimum(problem), rel=1e-4)


def test_restricted_form_requires_start():
    with pytest.raises(InputError, match="start"):
        solve(make_random_problem(0), "sdp", form="restricted")


def test_restricted_form_rejects_oversized_problem(monkeypatch):
    monkeypatch.setattr(sdp, "MAX_RESTRICTED_OPERATIONS", 1)
    problem = make_random_problem(0)
    with pytest.raises(InputError, match="too many for CVXPY"):
        solve(problem, "sdp", form="restricted", start=solve(problem))


@pytest.mark.slow
def test_cross_check_exceeds_the_item_limit_of_the_reduced_form():
    check = run_cross_check(make_synthetic_problem(sdp.MAX_REDUCED_ITEMS + 10, 600, 1, 16), Settings())
    assert (check.verdict, check.reference.solution.method) == ("agree", "restricted program, CVXPY with CLARABEL")


def test_cross_check_disables_the_fallback_on_clarabel(monkeypatch):
    monkeypatch.setattr(outer_loop, "SDP_FALLBACK_ITERATION", 0)
    problem = make_random_problem(0)
    assert solve(problem).method == "gradient solver and interior point"
    assert run_cross_check(problem, Settings()).tested.solution.method == "gradient solver"
