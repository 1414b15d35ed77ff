"""The gradient solver's heuristics, which may change the iteration count but not the optimum."""

from dataclasses import replace

import numpy as np
import pytest

from poe_cvx import PartialOrderEmbedding
from poe_cvx.bench.synthetic import make_synthetic_problem
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.solvers import solve
from poe_cvx.solvers.gradient import constraints, outer_loop, preconditioners
from poe_cvx.solvers.gradient.inner_loop import InnerLoop
from poe_cvx.solvers.gradient.state import SolverState
from poe_cvx.solvers.solution import Incumbent
from solvers.problems import VARIANCE_DIAGONAL_CASES, make_random_problem


def run_outer_iterations(problem, count=4):
    state, incumbent = SolverState(problem, None, np.float64), Incumbent(problem, 1e-9)
    for _ in range(count):
        state.update_ranks()
        state.run_outer_iteration(incumbent)
    return state


def compute_constraint_values(state):
    X, working_set = (
        np.hstack([factor.compute_coordinates() for factor in state.factors]),
        state.constraints.working_set,
    )
    return (
        working_set.matrix @ working_set.pairs.compute_distances(X)
        + state._priors.weights @ working_set.prior_coefficients
    )


@pytest.mark.parametrize(("variance", "diagonal"), VARIANCE_DIAGONAL_CASES)
def test_small_active_set_reaches_optimum_of_full_problem(variance, diagonal, monkeypatch):
    problem = replace(make_synthetic_problem(40, 3000, n_features=8, variance=variance), diagonal=diagonal)
    terms = run_outer_iterations(problem).constraints
    assert len(terms.select_active_constraints(terms.compute_unprojected_multipliers())) < len(problem.comparisons) / 2
    monkeypatch.setattr(outer_loop, "LP_FALLBACK_ITERATION", np.inf)
    solution = solve(problem)
    assert (solution.certified, solution.method) == (True, "gradient solver")
    assert solution.certificate.objective == pytest.approx(solve(problem, "ascent").certificate.objective, rel=2e-4)


def test_divergent_inner_loop_restarts_with_all_constraints(monkeypatch):
    monkeypatch.setattr(constraints, "MIN_EXTRA_ACTIVE_COMPARISONS", 1)
    monkeypatch.setattr(constraints, "ACTIVE_SET_RADIUS", 0.0)
    divergence_flags, has_diverged = [], InnerLoop.has_diverged.fget

    def record_divergence(inner_loop):
        divergence_flags.append(has_diverged(inner_loop))
        return divergence_flags[-1]

    monkeypatch.setattr(InnerLoop, "has_diverged", property(record_divergence))
    solutions = [solve(make_random_problem(seed, variance=False)) for seed in range(4)]
    assert any(divergence_flags)
    assert all(solution.certified and solution.method == "gradient solver" for solution in solutions)


@pytest.mark.parametrize("has_few_pairs", [False, True], ids=["more pairs than items", "fewer pairs than items"])
def test_woodbury_preconditioner_matches_finite_difference_jacobian(has_few_pairs, monkeypatch):
    monkeypatch.setattr(preconditioners, "CAPACITANCE_BLOCK_SIZE", 5)
    state = run_outer_iterations(
        make_synthetic_problem(100, 60, n_features=3, variance=False)
        if has_few_pairs
        else make_random_problem(1, variance=False, priors=True)
    )
    priors = state._priors
    priors.F = priors.F + 0.1
    state.update_ranks()
    curvatures = state.constraints.compute_constraint_curvatures()
    exact_indices = np.flatnonzero(curvatures)
    preconditioner = preconditioners.WoodburyPreconditioner(
        state.factors, priors, state.constraints, np.float64, exact_indices, update_basis=True
    )
    diagonal = [2 * factor.get_regularized_slack_diagonal().repeat(factor.rank) for factor in state.factors]
    diagonal.append(priors.compute_hessian_diagonal(state.constraints, 0 * curvatures))
    derivatives = []
    for block in [*state.factors, priors]:
        F = block.F
        for unit_step in np.eye(F.size).reshape(F.size, *F.shape):  # central differences are exact for a quadratic
            block.F = F + unit_step
            forward_values = compute_constraint_values(state)
            block.F = F - unit_step
            derivatives.append((forward_values - compute_constraint_values(state)) / 2)
        block.F = F
    jacobian = np.array(derivatives)
    hessian = np.diag(np.concatenate(diagonal)) + jacobian * curvatures @ jacobian.T
    rng = np.random.default_rng(0)
    gradients = [rng.normal(size=block.F.shape) for block in [*state.factors, priors]]
    expected = np.linalg.solve(hessian, np.concatenate(gradients, axis=None))
    assert len(exact_indices) > 2
    n_pairs = len(state.constraints.working_set.select_rows(exact_indices, float).pairs)
    assert (n_pairs < len(state.factors[0].basis)) == has_few_pairs
    assert np.concatenate(preconditioner(gradients), axis=None) == pytest.approx(expected, rel=1e-5, abs=1e-8)


@pytest.mark.parametrize("diagonal", [False, True])
def test_interior_point_fallback_reaches_same_optimum(diagonal, monkeypatch):
    problem = make_random_problem(2, diagonal=diagonal, priors=True)
    expected = solve(problem).certificate.objective
    for name in ("SDP_FALLBACK_ITERATION", "LP_FALLBACK_ITERATION", "LP_EARLY_FALLBACK_ITERATION"):
        monkeypatch.setattr(outer_loop, name, 0)
    solution = solve(problem)
    assert (solution.certified, solution.method) == (True, "gradient solver and interior point")
    assert solution.certificate.objective == pytest.approx(expected, rel=2e-4)


@pytest.mark.parametrize("seed", [0, 4, 8])
def test_prior_with_near_zero_optimal_weight_does_not_stall_convergence(seed):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(30, 3))
    triplets = np.array([rng.choice(30, 3, replace=False) for _ in range(3000)])
    is_reversed = Comparisons.from_rows(triplets).compute_distance_differences(latent) + rng.normal(size=3000) < 0
    triplets = np.where(is_reversed[:, None], triplets[:, [0, 2, 1]], triplets)
    features = [latent @ rng.normal(size=(3, 40)) + rng.normal(size=(30, 40)) for _ in range(4)]
    assert PartialOrderEmbedding(features, tol=1e-8, max_iter=1000).fit(triplets).certified_
