"""The rigorous bounds, against exact rational arithmetic and 60-digit logarithms."""

import itertools
from dataclasses import replace
from decimal import Decimal, localcontext
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from solvers.problems import VARIANCE_DIAGONAL_CASES, make_random_problem

from poe_cvx.certificate import repair_multipliers
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.program.problem import Problem
from poe_cvx.solvers import solve
from poe_cvx.verification import RigorousBounds, rounding
from poe_cvx.verification.rounding import Ball, compute_lower_bound, compute_upper_bound, is_semidefinite

CASES = [
    (*variant, *extension)
    for variant in VARIANCE_DIAGONAL_CASES
    for extension in [(False, "hinge"), (True, "hinge"), (True, "logistic")]
]
to_fractions = np.vectorize(Fraction, otypes=[object])


def evaluate_precisely(function, x):
    with localcontext(prec=60):
        return Fraction(function(Decimal(x.numerator) / x.denominator))


def compute_softplus(s):
    return max(s, 0) + evaluate_precisely(lambda x: (1 + (-abs(x)).exp()).ln(), s)


def is_enclosed(ball, expected):
    return bool(np.all(abs(to_fractions(ball.centre) - expected) <= to_fractions(ball.radius)))


def is_exactly_semidefinite(matrix):
    while len(matrix):
        pivot, column = matrix[0, 0], matrix[1:, 0]
        if pivot < 0 or (pivot == 0 and column.any()):
            return False
        matrix = matrix[1:, 1:] - np.outer(column, column) / (pivot or 1)
    return True


def compute_prior_distances(prior):
    unit_vectors = to_fractions(prior.unit_vectors)
    return (2 - 2 * unit_vectors @ unit_vectors.T) * (1 - np.eye(len(unit_vectors), dtype=int))


def compute_exact_objective(problem, factors):
    """Return the objective of `factors`, scaled down just enough to satisfy the diameter bound."""
    d, trace, kernel_count = 0, 0, len(problem.kernels)
    for kernel, factor in zip(problem.kernels, map(to_fractions, factors), strict=False):
        gram = to_fractions(kernel.root) @ to_fractions(kernel.root).T
        points = gram @ factor.T
        d, trace = d + ((points[:, None] - points) ** 2).sum(axis=2), trace + (points * factor.T).sum()
    variance = np.sum(d) if problem.delta else 0
    for prior, factor in zip(problem.priors, map(to_fractions, factors[kernel_count:]), strict=True):
        d, trace = (
            d + (factor**2).sum() * compute_prior_distances(prior),
            trace + (factor**2).sum() * Fraction(prior.kappa),
        )
    t = min(1, Fraction(problem.delta) / d.max()) if problem.delta and d.max() else 1
    i, j, k, m = problem.comparisons.pairs.T
    violations = to_fractions(problem.comparisons.margins) + t * (d[i, j] - d[k, m])
    losses = [max(s, 0) if problem.loss.name == "hinge" else compute_softplus(s) for s in violations]
    slack = to_fractions(problem.comparisons.weights) @ losses
    return t * (variance - Fraction(problem.gamma) * trace) - Fraction(problem.beta) * slack


def compute_exact_bound(problem, alpha, bounded_pairs, mu, uniform_mu_shift):
    """Return the upper bound of these multipliers, or None if they are dual infeasible."""
    n, slack_costs = problem.n, to_fractions(problem.comparisons.weights) * Fraction(problem.beta)
    alpha, rows = slack_costs * to_fractions(np.clip(alpha / problem.slack_costs, 0, 1)), problem.comparisons.pairs
    pair_weights = np.full((n, n), Fraction(uniform_mu_shift))
    for (i, j), weight in zip(
        [*rows[:, :2], *rows[:, 2:], *bounded_pairs], [*alpha, *-alpha, *to_fractions(mu)], strict=True
    ):
        pair_weights[i, j] += weight
        pair_weights[j, i] += weight
    for prior in problem.priors:
        if (
            Fraction(problem.gamma) * Fraction(prior.kappa) + (pair_weights * compute_prior_distances(prior)).sum() / 2
            < 0
        ):
            return None
    pair_weights -= 2 * bool(problem.delta)
    for kernel in problem.kernels:
        gram = to_fractions(kernel.root) @ to_fractions(kernel.root).T
        S = Fraction(problem.gamma) * gram + gram @ (np.diag(pair_weights.sum(axis=1)) - pair_weights) @ gram
        if not (min(S.diagonal()) >= 0 if problem.diagonal else is_exactly_semidefinite(S)):
            return None
    bound = Fraction(problem.delta or 0) * (to_fractions(mu).sum() + Fraction(uniform_mu_shift) * n * (n - 1) / 2)
    if problem.loss.name == "logistic":
        terms = zip([*slack_costs, *slack_costs], [*alpha / slack_costs, *1 - alpha / slack_costs], strict=True)
        bound += sum(slack_cost * p * evaluate_precisely(Decimal.ln, p) for slack_cost, p in terms if p)
    return bound - alpha @ to_fractions(problem.comparisons.margins)


@pytest.fixture(scope="module", params=list(enumerate(CASES)), ids=str)
def solved_problem(request):
    seed, case = request.param
    problem = make_random_problem(seed, 6, 2, *case)
    return problem, solve(problem, tol=1e-6)


def test_rigorous_gap_is_close_to_float64_gap(solved_problem):
    problem, solution = solved_problem
    assert 0 <= RigorousBounds.from_solution(problem, solution).gap <= solution.certificate.gap + 1e-8


@pytest.mark.parametrize("factor_scale", [1, 1 + 2e-16, 1 + 1e-12, 30])
def test_the_lower_bound_is_just_below_the_exact_objective(solved_problem, factor_scale):
    problem, solution = solved_problem
    factors = [factor_scale * factor for factor in solution.factors]
    expected = compute_exact_objective(problem, factors)
    assert 0 <= expected - Fraction(compute_lower_bound(problem, factors)) <= 1e-9 * (1 + abs(expected))


def test_upper_bound_rejects_barely_infeasible_multipliers(solved_problem, monkeypatch):
    problem, solution = solved_problem
    monkeypatch.setattr(rounding, "FEASIBILITY_MARGINS", [0.0])
    dual, feasibility_results = repair_multipliers(problem, solution.multipliers), set()
    alpha, bounded_pairs, mu = dual.multipliers
    if problem.delta:  # from a large mu on every pair to none at all
        inside, outside = (alpha, mu, dual.uniform_mu_shift + 4.0), (alpha, 0 * mu, 0.0)
    else:
        inside, outside = (0 * alpha, mu, 0.0), (2 * alpha, mu, 0.0)
    low, high = 0.0, 1.0
    for _ in range(54):  # bisect to the last float that passes
        step = (low + high) / 2
        alpha, mu, uniform_mu_shift = (a + step * (b - a) for a, b in zip(inside, outside, strict=True))
        bound = compute_upper_bound(problem, alpha, bounded_pairs, mu, uniform_mu_shift)
        feasibility_results.add(bound < np.inf)
        if bound < np.inf:
            low, last_feasible = step, (bound, alpha, mu, uniform_mu_shift)
        else:
            high = step
    bound, alpha, mu, uniform_mu_shift = last_feasible
    expected = compute_exact_bound(problem, alpha, bounded_pairs, mu, uniform_mu_shift)
    assert expected is not None
    assert 0 <= Fraction(bound) - expected <= 1e-9 * (1 + abs(expected))
    if False in feasibility_results:  # the bisection then ended at the boundary of the feasible set
        alpha, mu, uniform_mu_shift = (a + (low + 1e-7) * (b - a) for a, b in zip(inside, outside, strict=True))
        assert compute_exact_bound(problem, alpha, bounded_pairs, mu, uniform_mu_shift) is None


def test_is_semidefinite_rejects_cholesky_false_positives():
    rng, false_positive_count = np.random.default_rng(0), 0
    for _ in range(60):
        root = rng.normal(size=(5, 4)) * 10.0 ** rng.integers(-5, 5, (5, 1))
        matrix = root @ root.T
        assert not is_semidefinite(Ball(matrix)) or is_exactly_semidefinite(to_fractions(matrix))
        assert is_semidefinite(Ball(matrix + 1e-12 * np.diag(matrix.diagonal())))
        try:
            np.linalg.cholesky(matrix)
            false_positive_count += not is_exactly_semidefinite(to_fractions(matrix))
        except np.linalg.LinAlgError:
            pass
    assert false_positive_count


@pytest.mark.parametrize("scale", [1e-170, 1e-8, 1, 1e100])
def test_ball_operations_enclose_exact_results(scale):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 4, 30)) * scale
    pairs = np.array(list(itertools.product(range(4), repeat=2)))
    ball, expected = (Ball(a) + b * 1e6) - b * 1e6, to_fractions(a)  # cancellation leaves a wide radius
    assert is_enclosed(ball, expected)
    assert is_enclosed(ball * b, expected * to_fractions(b))
    assert is_enclosed(Ball(a).sum(axis=1), expected.sum(axis=1))
    assert is_enclosed((Ball(abs(a)) + 1e-100).compute_reciprocal(), 1 / (abs(expected) + Fraction(1e-100)))
    for operand in (ball, Ball(a)):
        assert is_enclosed(operand @ Ball(b).T, expected @ to_fractions(b).T)
        assert is_enclosed(operand.compute_row_products(pairs), (expected @ expected.T).ravel())


def test_logarithms_are_enclosed():
    rng = np.random.default_rng(0)
    x = np.r_[np.exp(rng.uniform(-700, 700, 50)), rng.random(50), 0.5, 1, 1 - 2**-53, 5e-324]
    assert is_enclosed(rounding.enclose_log(x), [evaluate_precisely(Decimal.ln, value) for value in to_fractions(x)])
    s = np.r_[rng.normal(size=100) * 10, 0, 64, -64, 1e3, -1e3]
    excess = to_fractions(rounding.bound_softplus(s)) - [compute_softplus(value) for value in to_fractions(s)]
    assert 0 <= excess.min() <= excess.max() < 1e-12


def test_a_gamma_of_zero_is_proved_for_a_kernel_of_full_rank():
    problem = replace(make_random_problem(0, 6), kernels=(KernelMatrix(np.eye(6)),), gamma=0.0)
    assert RigorousBounds.from_solution(problem, solve(problem, tol=1e-5)).gap < 1e-4


def test_overflow_gives_infinite_bounds():
    problem = Problem((KernelMatrix(np.eye(3) * 1e200),), Comparisons.from_rows([[0, 1, 2]]), 1.0, 1.0, 5.0)
    with np.errstate(all="ignore"):
        assert compute_lower_bound(problem, [np.eye(3)]) == -np.inf
        assert compute_upper_bound(problem, np.ones(1), np.empty((0, 2), dtype=int), np.empty(0), 0.0) == np.inf


@pytest.mark.parametrize(
    "options", [["--paper"], ["--loss", "logistic"], ["--diagonal"], ["--kernels", "tag+bio,identity"]]
)
def test_verify_proves_rigorous_gap_of_saved_model(run, run_json, small, tmp_path, options):
    run("solve", "--data", small, "--out", tmp_path / "model.poe", *options)
    (trial,) = run_json("verify", tmp_path / "model.poe")["trials"]
    assert 0 <= trial["rigorous_gap"] <= 1e-4
    assert trial["rigorous_objective"] == pytest.approx(trial["stored_objective"], rel=1e-8)


def test_verify_proves_version_1_model(run):
    assert "whatever the rounding" in run("verify", Path(__file__).parents[1] / "fixtures/model-1.poe").stdout


def test_verify_is_inconclusive_when_rounding_exceeds_tolerance(run, run_json, small_model, monkeypatch):
    monkeypatch.setattr(rounding, "FEASIBILITY_MARGINS", [0.0])
    monkeypatch.setattr(rounding, "UNIT_ROUNDOFF", 1e-4)
    assert "rounding errors" in " ".join(run("verify", small_model, code=3).stdout.split())
    assert run_json("verify", small_model, code=3)["trials"][0]["rigorous_bound"] is None
