"""SciPy's matrix factorisations, which unlike numpy's compute in float32 and so take half the time."""

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg
from threadpoolctl import ThreadpoolController

from poe_cvx.common.arrays import FloatArray

MAX_SINGLE_THREAD_ROWS = 2500

_get_threadpool_controller = cache(ThreadpoolController)


def _limit_blas_threads(matrix: FloatArray) -> AbstractContextManager[object]:
    """Use one thread unless `matrix` is large: SciPy's BLAS threads contend with numpy's long after a short call."""
    return _get_threadpool_controller().limit(limits=None if len(matrix) > MAX_SINGLE_THREAD_ROWS else 1)


def is_positive_definite(matrix: FloatArray) -> bool:
    try:
        return bool(len(cholesky(matrix)))
    except scipy.linalg.LinAlgError:
        return False


def cholesky(matrix: FloatArray) -> FloatArray:
    """Return the upper triangular R with R'R = `matrix`."""
    with _limit_blas_threads(matrix):
        return scipy.linalg.cholesky(matrix.T, check_finite=False)


def solve_cholesky(R: FloatArray, vector: FloatArray) -> FloatArray:
    """Return the x with R'R x = `vector`. SciPy's cho_solve is several times slower for one right-hand side."""
    for transpose in "TN":
        vector = scipy.linalg.solve_triangular(R, vector, transpose, check_finite=False)
    return vector


def eigh(
    A: FloatArray, B: FloatArray | None = None, *, smallest_count: int | None = None
) -> tuple[FloatArray, FloatArray]:
    """Solve A v = eigenvalue B v, for all eigenvalues or the `smallest_count` smallest. The v are B-orthonormal."""
    with _limit_blas_threads(A):
        return scipy.linalg.eigh(A, B, subset_by_index=smallest_count and (0, smallest_count - 1), check_finite=False)
