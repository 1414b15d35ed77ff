"""Small random problems, and two independent oracles for Algorithm 1."""

import itertools

import numpy as np

from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.program.loss import LOSSES
from poe_cvx.program.prior import Prior
from poe_cvx.program.problem import Problem

VARIANCE_DIAGONAL_CASES = [(variance, diagonal) for variance in (True, False) for diagonal in (False, True)]


def make_random_problem(seed, n=9, n_kernels=2, variance=True, diagonal=False, priors=False, loss="hinge"):
    """Return a problem with uncentred kernels, duplicate items, and repeated and contradictory weighted quadruplets."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n, 2))
    kernels = []
    for n_features in rng.choice([2, 4, n], n_kernels):
        root = latent @ rng.normal(size=(2, n_features)) + rng.normal(size=(n, n_features)) + 0.5
        root[1] = root[0]
        kernels.append(KernelMatrix(root / np.sqrt(np.square(root).sum() / n)))
    rows = np.array([rng.choice(n, 4, replace=False) for _ in range(4 * n)])
    rows[::2, 2] = rows[::2, 0]
    rows[-1] = rows[0]
    is_reversed = (
        Comparisons.from_rows(rows).compute_distance_differences(latent) + 0.5 * rng.normal(size=len(rows)) < 0
    )
    rows[is_reversed] = np.roll(rows[is_reversed], 2, axis=1)
    comparisons = Comparisons.from_rows(rows, rng.uniform(0.5, 3, len(rows)), rng.uniform(0.5, 2, len(rows)))
    beta, gamma, delta = (n * rng.uniform(0.3, 2), n * rng.uniform(0.3, 2), 5.0 * n) if variance else (1.0, 0.3, None)
    prior_features = [np.hstack([latent, rng.normal(size=(n, 2)) * noise_std]) for noise_std in (0.3, 30) if priors]
    unit_vectors = [X / np.linalg.norm(X, axis=1, keepdims=True) * (np.arange(n) != 2)[:, None] for X in prior_features]
    extensions = tuple(Prior(vectors, 0.5) for vectors in unit_vectors), LOSSES[loss]
    return Problem(tuple(kernels), comparisons, beta, gamma, delta, diagonal, *extensions)


def evaluate_reference_objective(problem, factors):
    """Return the objective and the largest distance, computed from the paper's formulas with explicit loops."""
    kernels, metrics = [kernel.to_dense() for kernel in problem.kernels], [factor.T @ factor for factor in factors]
    d = np.zeros((problem.n, problem.n))
    for (i, j), (K, W) in itertools.product(np.ndindex(d.shape), list(zip(kernels, metrics, strict=False))):
        d[i, j] += (K[i] - K[j]) @ W @ (K[i] - K[j])
    variance, prior_cost = 0 if problem.delta is None else d.sum(), 0
    for prior, weight in zip(problem.priors, metrics[len(kernels) :], strict=True):
        prior_cost += prior.kappa * weight.item()
        for i, j in itertools.permutations(range(problem.n), 2):
            d[i, j] += weight.item() * (2 - 2 * prior.unit_vectors[i] @ prior.unit_vectors[j])
    loss = (lambda s: max(0, s)) if problem.loss.name == "hinge" else (lambda s: np.logaddexp(0, s))
    rows = zip(problem.comparisons.pairs, problem.comparisons.weights, problem.comparisons.margins, strict=True)
    slack = sum(weight * loss(margin + d[i, j] - d[k, m]) for (i, j, k, m), weight, margin in rows)
    trace = sum(np.trace(W @ K) for K, W in zip(kernels, metrics, strict=False)) + prior_cost
    return variance - problem.beta * slack - problem.gamma * trace, d.max()


def compute_reference_optimum(problem):
    """Return the verbatim program's optimal value from SCS at a tight tolerance, independently of the certificate."""
    from poe_cvx.solvers.programs import verbatim

    return verbatim(problem).problem.solve("SCS", eps=1e-8, max_iters=100_000)
