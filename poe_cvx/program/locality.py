"""Detect questions that offer only near options, and features too weak to keep their embedding from folding."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.program.pairs import PairList

MAX_LOCAL_GAP_RATIO = 0.4  # the spectral gap of a local question graph, relative to that of a random graph
MIN_FEATURE_R_SQUARED = 0.9
RIDGE_FRACTIONS = np.geomspace(1e-4, 1, 9)  # of a kernel's largest eigenvalue


def is_prone_to_folding(pairs: PairList, kernels: Sequence[KernelMatrix]) -> bool:
    """Return whether the graph of the compared `pairs` is local, and no kernel predicts its longest axis."""
    degrees = np.bincount(np.r_[pairs.first, pairs.second], minlength=pairs.n)
    random_gap = 1 - 2 / np.sqrt(degrees[degrees > 0].mean())  # by the Alon-Boppana bound
    if random_gap <= 0:
        return False
    gap, positions = _compute_fiedler_pair(pairs, degrees)
    is_local = 1e-6 < gap < MAX_LOCAL_GAP_RATIO * random_gap  # unlinked groups have a gap of 0, whatever their designs
    return is_local and all(
        _cross_validate_ridge(kernel, positions, degrees > 0) < MIN_FEATURE_R_SQUARED for kernel in kernels
    )


def _compute_fiedler_pair(pairs: PairList, degrees: IntArray) -> tuple[float, FloatArray]:
    """Return the second least eigenvalue of the normalised Laplacian, and the positions along its eigenvector."""
    from scipy.sparse.linalg import eigsh  # slow to import

    scales = sp.diags_array(np.where(degrees > 0, degrees, np.inf) ** -0.5)
    shifted = sp.diags_array(2.0 * (degrees > 0)) - scales @ pairs.build_laplacian(np.ones(len(pairs))) @ scales
    eigenvalues, eigenvectors = eigsh(shifted, 2, v0=np.random.default_rng(0).normal(size=pairs.n), tol=1e-8)
    return float(2 - eigenvalues[0]), scales @ eigenvectors[:, 0]


def _cross_validate_ridge(kernel: KernelMatrix, targets: FloatArray, mask: BoolArray) -> float:
    """Return the best leave-one-out R^2 of kernel ridge regression of `targets`, on the items in `mask`."""
    eigenvalues, U = (kernel if mask.all() else KernelMatrix(kernel.root[mask])).spectrum
    targets = targets[mask] - targets[mask].mean()
    shrinkages = eigenvalues[:, None] / (eigenvalues[:, None] + RIDGE_FRACTIONS * eigenvalues.max(initial=0))
    residuals = targets[:, None] - U @ (shrinkages * (U.T @ targets)[:, None])
    leverages = np.square(U) @ shrinkages + 1 / len(targets)
    return float(1 - np.square(residuals / (1 - leverages)).sum(axis=0).min() / (targets @ targets))
