"""The certificate's bounds against independent optima, and the pair operations behind them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform
from solvers.problems import (
    VARIANCE_DIAGONAL_CASES,
    compute_reference_optimum,
    evaluate_reference_objective,
    make_random_problem,
)

from poe_cvx import InputError
from poe_cvx.certificate import Multipliers, PrimalRay, certify, repair_multipliers
from poe_cvx.program import pairs
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.solvers import solve

SEEDS = st.integers(0, 2**32 - 1)


@cache
def solve_variant(variance, diagonal):
    problem = make_random_problem(1, variance=variance, diagonal=diagonal)
    return problem, solve(problem), compute_reference_optimum(problem)


@given(SEEDS, st.booleans(), st.floats(-2, 2))
def test_ray_returns_best_feasible_multiple_of_any_factors(seed, variance, log_scale):
    problem, rng = make_random_problem(seed, variance=variance), np.random.default_rng(seed)
    ray = PrimalRay(problem, tuple(10**log_scale * rng.normal(size=(2, 3, problem.n))))
    factors, (variance_term, slack, trace) = ray.find_best_point()
    objective, max_distance = evaluate_reference_objective(problem, factors)
    assert variance_term - slack - trace == pytest.approx(objective, rel=1e-9)
    assert max_distance <= (problem.delta or np.inf) * (1 + 1e-9)
    sampled_terms = [ray.compute_terms(t) for t in np.geomspace(1e-8, min(ray.max_scale, 1e8), 200)]
    assert max(terms.variance - terms.slack - terms.trace for terms in sampled_terms) <= objective + 1e-7 * abs(
        objective
    )


@given(SEEDS, st.sampled_from(VARIANCE_DIAGONAL_CASES), st.floats(-6, 1))
def test_repaired_multipliers_bound_the_optimum(seed, variant, log_noise):
    problem, solution, optimum = solve_variant(*variant)
    rng, (alpha, bounded_pairs, mu) = np.random.default_rng(seed), solution.multipliers
    perturbed = [values + 10**log_noise * problem.beta * rng.normal(size=len(values)) for values in (alpha, mu)]
    assert repair_multipliers(
        problem, Multipliers(perturbed[0], bounded_pairs, perturbed[1])
    ).bound >= optimum - 1e-6 * abs(optimum)


@pytest.mark.parametrize("solver", ["gradient", "ascent"])
@pytest.mark.parametrize(("variance", "diagonal"), VARIANCE_DIAGONAL_CASES)
def test_bounds_contain_the_optimum_at_every_iteration(solver, variance, diagonal):
    problem, _, optimum = solve_variant(variance, diagonal)
    certificates = [solve(problem, solver, max_iter=max_iter).certificate for max_iter in range(1, 25)]
    solve(problem, solver, tol=1e-6, max_iter=400, progress=lambda progress: certificates.append(progress.certificate))
    assert len(certificates) > 25
    assert max(certificate.objective for certificate in certificates) <= optimum + 1e-6 * abs(optimum)
    assert min(certificate.bound for certificate in certificates) >= optimum - 1e-6 * abs(optimum)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_rescaling_the_objective_leaves_the_gap_unchanged(factor):
    problem = make_random_problem(2, variance=False)
    early_solution = solve(problem, max_iter=10)
    scaled = replace(problem, beta=factor * problem.beta, gamma=factor * problem.gamma)
    certificate = certify(
        scaled, early_solution.factors, Multipliers.from_alpha(factor * early_solution.multipliers.alpha)
    )
    assert early_solution.certificate.gap > 1e-3
    assert certificate.gap == pytest.approx(early_solution.certificate.gap, rel=1e-8)
    assert solve(scaled).certified


def test_invalid_bound_does_not_certify():
    problem, solution, _ = solve_variant(True, False)
    certificate, multipliers = solution.certificate, solution.multipliers
    assert certificate.is_within_tolerance(1e-4)
    assert not replace(
        certificate, bound=certificate.objective - 1e-3 * certificate.gap_denominator
    ).is_within_tolerance(1e-4)
    assert not certify(problem, solution.factors, multipliers._replace(mu=np.nan * multipliers.mu)).is_within_tolerance(
        1e-4
    )


@pytest.mark.parametrize("feature_scale", [1e8, 1e18])
def test_upper_bound_covers_numerically_negligible_eigenvalues(feature_scale):
    problem, rng = make_random_problem(3), np.random.default_rng(0)
    informative_root = problem.kernels[0].root
    root = np.column_stack([feature_scale * rng.normal(size=problem.n), informative_root])
    attainable = solve(replace(problem, kernels=(KernelMatrix(informative_root),), gamma=0.0)).certificate.objective
    solution = solve(replace(problem, kernels=(KernelMatrix(root),), gamma=0.0), max_iter=200)
    assert solution.certificate.objective < attainable <= solution.certificate.bound
    assert not solution.certified


def test_certify_rejects_full_w_for_diagonal_problem():
    problem, solution, _ = solve_variant(True, False)
    with pytest.raises(InputError, match="diagonal"):
        certify(replace(problem, diagonal=True), solution.factors, solution.multipliers)


@pytest.mark.parametrize("numba_threshold", [0, 10**6], ids=["compiled", "bands"])
@pytest.mark.parametrize("density", [0.002, 0.1, 0.5])
def test_pair_operations_match_dense_matrices(density, numba_threshold, monkeypatch):
    monkeypatch.setattr(pairs, "NUMBA_ITEM_THRESHOLD", numba_threshold)
    rng, n = np.random.default_rng(0), 2 * pairs.BAND_ROW_COUNT + 7
    points, direction = rng.normal(size=(2, n, 3))
    first, second = np.nonzero(np.triu(rng.random((n, n)) < density, 1))
    pair_list, weights = pairs.PairList(pairs.encode_pairs(first, second, n), n), rng.normal(size=len(first))
    distances, adjacency = squareform(pdist(points, "sqeuclidean")), np.zeros((n, n))
    adjacency[first, second] = adjacency[second, first] = weights
    change = pair_list.compute_distances(points + direction) - pair_list.compute_distances(points - direction)

    assert pair_list.compute_distances(points) == pytest.approx(distances[first, second])
    linear, quadratic = pair_list.compute_distance_changes(points, direction)
    assert linear == pytest.approx(change / 2)
    assert quadratic == pytest.approx(squareform(pdist(direction, "sqeuclidean"))[first, second])
    assert pair_list.apply_laplacian(weights, points) == pytest.approx((np.diag(adjacency.sum(1)) - adjacency) @ points)
    assert pairs.compute_diameter(points) == pytest.approx(distances.max())
    assert pairs.find_distant_pairs(points, 20, n).tolist() == np.flatnonzero(np.triu(distances > 20)).tolist()
    capped_codes = pairs.find_distant_pairs(points, 0, 2)
    assert len(capped_codes) <= 2 * n
    assert np.triu(distances).argmax() in capped_codes
