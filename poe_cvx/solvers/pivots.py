"""An exact change of variables to the Gram matrix Z of pivot items, in which each distance involves few entries."""

from typing import NamedTuple

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp

from poe_cvx.common.arrays import FloatArray
from poe_cvx.program.problem import KernelBasis, Problem


class PivotBasis(NamedTuple):
    """An interpolative decomposition: one item is the origin, and every item is a linear combination of the pivots.

    `coefficients` has shape (n, n_pivots). `inverse`, of shape (size, n_pivots), maps the pivots' coordinates to
    the factor F, so that G = inverse Z inverse'.
    """

    coefficients: sp.csr_array
    inverse: FloatArray

    @classmethod
    def from_directions(cls, problem: Problem, directions: KernelBasis) -> "PivotBasis":
        U = directions.vectors
        # Items that lack the source coincide, and their rows are dense unless their point is the origin.
        _, first_indices, multiplicities = np.unique(U.round(8), axis=0, return_index=True, return_counts=True)
        translated = U - U[first_indices[multiplicities.argmax()]]
        # Non-pivot items have dense rows too, so the pivoting favours the most compared items.
        comparison_counts = np.bincount(problem.comparisons.pairs.ravel(), minlength=problem.n) + 1
        pivots = la.qr(translated.T * comparison_counts, mode="r", pivoting=True)[1][: translated.shape[1]]
        inverse = np.linalg.inv(translated[pivots])
        coefficients = translated @ inverse
        return cls(sp.csr_array(np.where(np.abs(coefficients) > 1e-10, coefficients, 0)), inverse)

    @classmethod
    def from_subspace(cls, directions: KernelBasis, V: FloatArray) -> "PivotBasis":
        """Restrict G to the span of the orthonormal columns of `V`. Z is then the covariance of the coordinates."""
        inverse = np.sqrt(len(directions.vectors)) * V
        return cls(sp.csr_array(directions.vectors @ inverse), inverse)

    def transform_costs(self, costs: FloatArray) -> FloatArray:
        """Return the matrix M with <M, Z> = `costs` @ diag(G)."""
        return self.inverse.T * costs @ self.inverse
