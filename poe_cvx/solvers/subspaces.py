"""Column generation: restrict each kernel's G to V Z V', with few columns in V, and enlarge V as the dual requires.

An interior-point method in CVXPY is then affordable for hundreds of items. The restricted optimum is the full one if
its multipliers make the whole of S = C + U'LU positive semidefinite, which the certificate tests.
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg as la

from poe_cvx.certificate import Multipliers
from poe_cvx.common.arrays import FloatArray
from poe_cvx.program.pairs import encode_pairs
from poe_cvx.program.problem import Problem
from poe_cvx.solvers.solution import Solution

EXTRA_COLUMN_COUNT = 2  # eigenvectors of S beyond the rank of the solution, in case that rank is too low


def select_subspaces(problem: Problem, solution: Solution) -> list[FloatArray]:
    """Return an orthonormal V of shape (size, n_columns) for each kernel, which spans the axes of `solution`."""
    subspaces = []
    spectra = _decompose_dual_slacks(problem, solution.multipliers)
    for kernel, basis, N, (_, vectors) in zip(problem.kernels, problem.bases, solution.factors, spectra, strict=False):
        F = basis.vectors.T @ kernel.compute_coordinates(N)
        subspaces.append(_compute_span(F, vectors[:, len(N) : len(N) + EXTRA_COLUMN_COUNT]))
    return subspaces


def enlarge_subspaces(
    problem: Problem, subspaces: list[FloatArray], multipliers: Multipliers, tol: float
) -> list[FloatArray]:
    """Add the eigenvectors of each scaled S whose eigenvalues are below -`tol`, at most doubling each V."""
    return [
        _compute_span(V, vectors[:, values < -tol][:, : V.shape[1]])
        for V, (values, vectors) in zip(subspaces, _decompose_dual_slacks(problem, multipliers), strict=True)
    ]


def _decompose_dual_slacks(problem: Problem, multipliers: Multipliers) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield each kernel's ascending generalised eigenvalues of (S, |C| + 2n), and their eigenvectors."""
    first, second = multipliers.pairs.T
    pairs, matrix = problem.build_constraint_matrix(encode_pairs(first, second, problem.n))
    pair_weights = matrix.T @ np.r_[multipliers.alpha, multipliers.mu]
    for basis in problem.bases:
        U, C = basis.vectors, problem.compute_cost_diagonal(basis)
        scales = (np.abs(C) + problem.variance_coefficient)[:, None] ** -0.5
        S = np.diag(C) + U.T @ pairs.apply_laplacian(pair_weights, U) if len(C) else np.empty((0, 0))
        values, vectors = np.linalg.eigh(scales * S * scales.T)
        yield values, scales * vectors


def _compute_span(*matrices: FloatArray) -> FloatArray:
    columns = np.hstack(matrices)
    return la.orth(columns / np.linalg.norm(columns, axis=0)) if columns.size else columns
