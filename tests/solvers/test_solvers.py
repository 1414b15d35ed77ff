import os
import signal
import subprocess
import sys
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from poe_cvx import InputError
from poe_cvx.bench.synthetic import make_synthetic_problem
from poe_cvx.common import memory
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.program.problem import Problem
from poe_cvx.solvers import linear, solve
from poe_cvx.solvers.solution import Incumbent
from solvers.problems import VARIANCE_DIAGONAL_CASES, evaluate_reference_objective, make_random_problem


@pytest.mark.parametrize(
    ("n_kernels", "extensions"), [(1, {}), (2, {"priors": True}), (2, {"priors": True, "loss": "logistic"}), (4, {})]
)
@pytest.mark.parametrize(("variance", "diagonal"), VARIANCE_DIAGONAL_CASES)
def test_gradient_solver_matches_both_cvxpy_forms(n_kernels, extensions, variance, diagonal):
    problem = make_random_problem(n_kernels, n_kernels=n_kernels, variance=variance, diagonal=diagonal, **extensions)
    solutions = [solve(problem), solve(problem, "sdp"), solve(problem, "sdp", form="reduced")]
    assert [solution.method.split()[0] for solution in solutions] == ["gradient", "verbatim", "reduced"]
    for solution in solutions:
        objective, max_distance = evaluate_reference_objective(problem, solution.factors)
        assert solution.certified
        assert solution.certificate.objective == pytest.approx(objective, rel=1e-8)
        assert objective == pytest.approx(
            solutions[0].certificate.objective, abs=2e-4 * solution.certificate.gap_denominator
        )
        assert max_distance <= (problem.delta or np.inf) * (1 + 1e-9)
        assert any(len(factor) for factor in solution.factors)


@pytest.mark.parametrize("solver", ["gradient", "sdp"])
def test_identity_kernel_with_variance_gives_regular_simplex(solver):
    n, delta, beta, gamma = 6, 10.0, 0.01, 2.0
    problem = Problem((KernelMatrix(np.eye(n)),), Comparisons.from_rows([[0, 1, 2]]), beta, gamma, delta)
    simplex_objective = delta * n * (n - 1) - beta - gamma * delta * (n - 1) / 2
    assert solve(problem, solver).certificate.objective == pytest.approx(simplex_objective, rel=1e-4)


@pytest.mark.parametrize(("gamma", "optimum"), [(2.0, -0.25), (9.0, -1.0)])
def test_single_comparison_matches_closed_form_optimum(gamma, optimum):
    line = KernelMatrix(np.array([[0.0], [1.0], [3.0]]))  # metric w: d(farther) - d(closer) = 8 w, cost gamma w
    solution = solve(Problem((line,), Comparisons.from_rows([[0, 1, 2]]), 1.0, gamma, None), tol=1e-7)
    assert solution.certified
    assert solution.certificate.objective == pytest.approx(optimum, abs=1e-6)


@pytest.mark.parametrize("solver", ["gradient", "sdp"])
def test_large_beta_does_not_reduce_accuracy(solver):
    line = KernelMatrix(np.array([[0.0], [1.0], [3.0]]))
    solution = solve(Problem((line,), Comparisons.from_rows([[0, 1, 2]]), 1e6, 2.0, None), solver)
    assert solution.certified
    assert solution.certificate.objective == pytest.approx(-0.25, rel=1e-3)


@pytest.mark.parametrize(("variance", "diagonal"), VARIANCE_DIAGONAL_CASES)
def test_projected_gradient_certifies_optimum(variance, diagonal):
    problem = make_random_problem(5, variance=variance, diagonal=diagonal, priors=True)
    solution = solve(problem, "ascent", tol=1e-3)
    assert solution.certified
    assert solution.certificate.objective == pytest.approx(solve(problem).certificate.objective, rel=1.1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_lp_solver_reaches_optimum_from_any_initial_columns(seed, monkeypatch):
    monkeypatch.setattr(linear, "MIN_INITIAL_COLUMNS", 2 if seed % 3 else 200)
    monkeypatch.setattr(linear, "MAX_NEW_COLUMN_FRACTION", 1)
    problem = make_random_problem(seed, variance=seed % 2 == 0, diagonal=True, priors=seed > 2)
    initial_x = np.zeros(sum(len(directions.eigenvalues) for directions in problem.bases) + len(problem.priors))
    incumbent = Incumbent(problem, 1e-7)
    linear.run_solver(problem, incumbent, initial_x)
    solution = incumbent.to_solution()
    assert solution.certified
    assert evaluate_reference_objective(problem, solution.factors)[0] == pytest.approx(
        solve(problem).certificate.objective, rel=2e-4
    )


def test_clarabel_backend_gives_same_optimum():
    problem = make_random_problem(3)
    solution = solve(problem, "sdp", backend="clarabel")
    assert solution.certified
    assert "CLARABEL" in solution.method
    assert solution.certificate.objective == pytest.approx(solve(problem).certificate.objective, rel=2e-4)


def test_unknown_backend_is_rejected():
    with pytest.raises(InputError, match="backend='NOPE' is not an installed CVXPY solver"):
        solve(make_random_problem(3), "sdp", backend="nope")


@pytest.mark.parametrize(
    ("solver", "option", "pattern"),
    [
        ("gradient", {"backend": "CLARABEL"}, "backend='CLARABEL' applies only to solver='sdp'"),
        ("ascent", {"form": "reduced"}, "form='reduced' applies only to solver='sdp'"),
        ("sdp", {"form": "verbatum"}, "form is 'verbatum'"),
        ("sdp", {"backend": "SCIPY", "max_iter": 5}, "'SCIPY' does not support max_seconds.* or max_iter"),
    ],
)
def test_inapplicable_option_is_rejected(solver, option, pattern):
    with pytest.raises(InputError, match=pattern):
        solve(make_random_problem(0, diagonal=True), solver, **option)


def test_sdp_rejects_program_exceeding_available_memory():
    with pytest.raises(
        InputError, match=r"verbatim program of 400 items needs about [\d,.]+ GiB.*use solver='gradient'"
    ):
        solve(make_synthetic_problem(400, 400), "sdp", form="verbatim")


def test_weight_of_three_equals_three_repeats():
    problem = make_random_problem(4)
    rows = problem.comparisons.pairs
    weighted = solve(replace(problem, comparisons=Comparisons.from_rows(rows, np.r_[[3] * 5, [1] * (len(rows) - 5)])))
    repeated = solve(replace(problem, comparisons=Comparisons.from_rows(np.vstack([rows[:5], rows[:5], rows]))))
    assert weighted.certificate.objective == pytest.approx(repeated.certificate.objective, rel=2e-4)


def test_duplicate_items_coincide_despite_separating_comparison():
    problem = replace(make_random_problem(6), comparisons=Comparisons.from_rows([[4, 0, 1], [2, 3, 5]]))
    solution = solve(problem)
    coordinates = problem.place(solution.factors)
    assert solution.certified
    assert coordinates[0] == pytest.approx(coordinates[1])
    assert not problem.comparisons.is_satisfied(coordinates)[0]


def test_factor_ranks_equal_centered_kernel_ranks():
    problem = make_random_problem(7)
    kernels = (KernelMatrix(problem.kernels[0].root[:, :1].repeat(3, axis=1)), KernelMatrix(np.ones((problem.n, 1))))
    for solver in ("gradient", "sdp"):
        solution = solve(replace(problem, kernels=kernels, beta=0.1, gamma=1.0), solver)
        assert [len(factor) for factor in solution.factors] == [1, 0]


@pytest.mark.parametrize("gamma", [0.0, 1e9])
def test_extreme_gammas_are_certified(gamma):
    solution = solve(replace(make_random_problem(8), gamma=gamma))
    assert solution.certified
    assert any(len(factor) for factor in solution.factors) == (gamma == 0)


def test_solve_is_deterministic():
    first, second = (solve(make_synthetic_problem(40, 300)) for _ in range(2))
    assert all(np.array_equal(a, b) for a, b in zip(first.factors, second.factors, strict=True))


def test_warm_start_reduces_iterations():
    problem = make_synthetic_problem(60, 600, variance=False)
    start, perturbed = solve(problem), replace(problem, gamma=1.02 * problem.gamma)
    warm, cold = solve(perturbed, start=start, tol=1e-3), solve(perturbed, tol=1e-3)
    assert warm.certified
    assert warm.iterations < cold.iterations


def test_warm_start_of_another_problem_is_rejected():
    start = solve(make_random_problem(0, n=5), max_iter=1)
    with pytest.raises(InputError, match="another problem"):
        solve(make_random_problem(0), start=start)


@pytest.mark.parametrize("solver", ["gradient", "sdp", "ascent"])
def test_max_iter_returns_uncertified_solution(solver):
    solution = solve(make_random_problem(9), solver, tol=1e-9, max_iter=5)
    assert (solution.iterations, solution.stopped, solution.certified) == (5, "iterations", False)
    assert solution.certificate.gap > 1e-9


@pytest.mark.slow
def test_tolerance_below_round_off_terminates():
    solution = solve(make_random_problem(10, n=5, n_kernels=1, variance=False), tol=1e-300)
    assert solution.stopped == "stalled" or solution.certificate.gap <= 0
    assert abs(solution.certificate.gap) < 1e-7


def test_keyboard_interrupt_returns_incumbent():
    certificates = []

    def interrupt_at_third_certificate(progress):
        certificates.append(progress.certificate)
        if len(certificates) == 3:
            raise KeyboardInterrupt

    solution = solve(make_synthetic_problem(60, 600), tol=1e-9, progress=interrupt_at_third_certificate)
    assert solution.stopped == "interrupted"
    assert solution.certificate.gap == pytest.approx(certificates[-1].gap, abs=1e-6)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.slow
def test_sigint_inside_scs_raises_keyboard_interrupt():
    script = Path(__file__).with_name("long_scs_solve.py")
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"started\n"
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[1].strip().endswith(b"KeyboardInterrupt")
        finally:
            child.kill()


def test_sdp_rejects_300_items():
    with pytest.raises(InputError, match=r"300 items are too many.*nonzeros.*solver='gradient'"):
        solve(make_synthetic_problem(300, 300), "sdp")


def test_memory_error_reports_estimate():
    large_problem = Problem((KernelMatrix(np.ones((10**6, 1))),), Comparisons.from_rows([[0, 1, 2]]), 1.0, 1.0, 1.0)
    with pytest.raises(InputError, match=r"needs about [\d,.]+ GiB, and [\d,.]+ GiB are free; use variance=False"):
        solve(large_problem)
    assert memory.get_available_memory() > 0


@pytest.mark.slow
def test_low_rank_kernels_without_variance_use_subquadratic_memory():
    n = 6000
    problem = make_synthetic_problem(n, 12_000, n_features=8, variance=False)
    solve(problem, max_iter=1)  # loads numba
    tracemalloc.start()
    solution = solve(problem, tol=1e-3)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.certified
    assert peak_bytes < n * n


@pytest.mark.parametrize("change", [{"beta": np.nan}, {"beta": 0}, {"gamma": np.inf}, {"gamma": -1}, {"delta": np.nan}])
def test_invalid_weight_error_names_parameter(change):
    with pytest.raises(InputError, match=next(iter(change))):
        replace(make_random_problem(0), **change)


@pytest.mark.slow
def test_aset400_is_certified(run_json, shared):
    weights = "--paper", "--beta", 1000, "--gamma", 500
    summary = run_json("solve", "--data", shared / "aset400", "--kernels", "tag,bio", *weights)
    assert (summary["n_items"], summary["certified"]) == (412, True)
    assert 0 <= summary["gap"] <= 1e-4
