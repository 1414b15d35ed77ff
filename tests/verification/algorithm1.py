"""Algorithm 1 from the paper's formulas, without poe-cvx, and a small synthetic instance."""

import itertools

import numpy as np

ITEM_COUNT = 10


def make_instance(seed, row_count=60):
    """Return two uncentred kernels of very different scales, and noisy triplets with repeats and contradictions."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(ITEM_COUNT, 6)) + 0.5
    rows = np.array([rng.choice(ITEM_COUNT, 3, replace=False) for _ in range(row_count)])
    closer, farther = np.square(features[rows[:, :1], 1:4] - features[rows[:, 1:], 1:4]).sum(axis=2).T
    triplets = np.where((closer < farther + rng.normal(size=row_count))[:, None], rows, rows[:, [0, 2, 1]])
    kernels = {"a": features[:, :3] @ features[:, :3].T, "b": 9 * features[:, 2:] @ features[:, 2:].T}
    return kernels, np.vstack([triplets, triplets[:5], triplets[5:8, [0, 2, 1]]])


def compute_distances(kernels, metrics):
    n = len(next(iter(kernels.values())))
    d = np.zeros((n, n))
    for (i, j), (name, K) in itertools.product(np.ndindex(n, n), kernels.items()):
        d[i, j] += (K[i] - K[j]) @ metrics[name] @ (K[i] - K[j])
    return d


def compute_slacks(d, triplets, margins=1.0):
    i, j, k = triplets.T
    return np.maximum(0, margins + d[i, j] - d[i, k])


def compute_terms(kernels, metrics, triplets, beta, gamma):
    """Return the variance, slack and trace terms."""
    d = compute_distances(kernels, metrics)
    trace = sum(np.trace(metrics[name] @ K) for name, K in kernels.items())
    return d.sum(), beta * compute_slacks(d, triplets).sum(), gamma * trace


def compute_objective(*arguments):
    variance, slack, trace = compute_terms(*arguments)
    return variance - slack - trace


def solve_with_cvxpy(kernels, triplets, beta, gamma, delta, direction=None):
    """Return the optimum or, with `direction`, the range of <direction, d> over the optimal set."""
    import cvxpy as cp

    d, trace = 0, 0
    for K in kernels.values():  # W enters only through R'WR, for K = RR'
        eigenvalues, eigenvectors = np.linalg.eigh(K)
        R = (eigenvectors * np.sqrt(eigenvalues.clip(0)))[:, eigenvalues > 1e-9]
        RWR = cp.Variable((R.shape[1],) * 2, PSD=True)
        norms = cp.diag(gram := R @ RWR @ R.T)
        d, trace = d + norms[:, None] + norms[None, :] - 2 * gram, trace + cp.trace(RWR)
    i, j, k = triplets.T
    objective = cp.sum(d) * bool(delta) - beta * cp.sum(cp.pos(1 + d[i, j] - d[i, k])) - gamma * trace
    bounds = [d <= delta] if delta else []
    optimum = cp.Problem(cp.Maximize(objective), bounds).solve("CLARABEL", canon_backend="SCIPY")
    if direction is None:
        return optimum
    constraints, value = [*bounds, objective >= optimum - 1e-7 * abs(optimum)], cp.sum(cp.multiply(direction, d))
    return sum(
        cp.Problem(cp.Maximize(sign * value), constraints).solve("CLARABEL", canon_backend="SCIPY") for sign in (1, -1)
    )
