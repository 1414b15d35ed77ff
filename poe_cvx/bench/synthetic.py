"""Seeded synthetic problems of any size, for benchmarks and tests."""

import numpy as np

from poe_cvx.order import build_partial_order, compute_diameter_bound
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.program.problem import Problem
from poe_cvx.program.weights import NoiseModel

LATENT_DIMENSIONS = 8
NOISE_STD = 4.0  # added to the difference of squared distances; it flips about one answer in nine


def make_synthetic_problem(
    n_items: int, n_comparisons: int, n_kernels: int = 2, n_features: int = 64, *, variance: bool = True, seed: int = 0
) -> Problem:
    """Return noisy triplets on latent points, with linear kernels of noisy features and the default beta and gamma."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n_items, LATENT_DIMENSIONS))
    anchors = rng.integers(n_items, size=n_comparisons)
    first_offsets = rng.integers(1, n_items, size=n_comparisons)
    second_offsets = (first_offsets + rng.integers(0, n_items - 2, size=n_comparisons)) % (n_items - 1) + 1
    offsets = np.column_stack([0 * first_offsets, first_offsets, second_offsets])
    questions = Comparisons.from_rows((anchors[:, None] + offsets) % n_items)
    keeps_order = questions.compute_distance_differences(latent) + NOISE_STD * rng.normal(size=n_comparisons) > 0
    answers = Comparisons.from_rows(
        np.where(keeps_order[:, None], questions.pairs, np.roll(questions.pairs, 2, axis=1))
    )

    kernel_matrices = []
    for _ in range(n_kernels):
        X = latent @ rng.normal(size=(LATENT_DIMENSIONS, n_features))
        X += LATENT_DIMENSIONS * rng.normal(size=(n_items, n_features))
        X -= X.mean(axis=0)
        kernel_matrices.append(KernelMatrix(X * np.sqrt(n_items) / np.linalg.norm(X)))
    delta = compute_diameter_bound(n_items, build_partial_order(answers, seed).diameter) if variance else None
    noise = NoiseModel(answers, n_items)
    noise_floor = float(np.mean([noise.estimate_floor(kernel) for kernel in kernel_matrices]))
    return Problem(
        tuple(kernel_matrices), answers, *noise.compute_beta_gamma(kernel_matrices, noise_floor, variance), delta
    )
