"""One kernel's Burer-Monteiro factor F, with adaptive rank. The coordinates are X = `basis` @ F.

At the reference multipliers, the Lagrangian is Tr(F' S F) plus a constant, where S is the dual slack matrix in that
basis. The initial basis is U (C + shift I)^(-1/2), so that the objective's part of the quadratic form is
|F|^2 - shift |X|^2 for any spectrum of the kernel. "Shifted cost" is C + shift I, which is positive definite.
"""

from abc import ABC, abstractmethod

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.program.problem import KernelBasis, Problem
from poe_cvx.solvers.gradient.constraints import ConstraintTerms, compute_cost_shift
from poe_cvx.solvers.linalg import cholesky, eigh, is_positive_definite

BASE_RANK_INCREMENT = 24  # a rank update adds at most max(this, rank) columns
# Squared norms of a column of X, as fractions of the mean over the columns.
RANK_DROP_THRESHOLD = 2e-3
GROWING_COLUMN_DROP_THRESHOLD = 1e-14  # applies instead where S has negative curvature along the column
NEW_COLUMN_SCALE = 2e-2

# S + regularization * shifted cost is made positive definite.
MIN_SLACK_REGULARIZATION = 0.02
REGULARIZATION_SAFETY_FACTOR = 1.3  # it stays positive definite with the regularization divided by this


class LowRankFactor(ABC):
    """The factor F of one kernel, its basis and its dual slack matrix S."""

    F: FloatArray  # float64
    basis: FloatArray  # in the inner loop's dtype

    def __init__(self, problem: Problem, kernel_basis: KernelBasis, kernel: KernelMatrix, N: FloatArray) -> None:
        self._problem, self._kernel_basis = problem, kernel_basis
        self._scales = (problem.compute_cost_diagonal(kernel_basis) + compute_cost_shift(problem)) ** -0.5
        self._initial_basis = kernel_basis.vectors * self._scales
        self.cost_scale = 1.0  # multiplies the shifted cost; the controller perturbs it to just below 1
        self._initialize_factor(kernel, N)

    @abstractmethod
    def _initialize_factor(self, kernel: KernelMatrix, N: FloatArray) -> None:
        """Set the basis, and the F that corresponds to W = N'N."""

    @abstractmethod
    def compute_coordinates(self) -> FloatArray:
        """Return X in float64, of shape (n, rank)."""

    @abstractmethod
    def compute_shifted_cost(self) -> float:
        """Return the term of the objective that `cost_scale` multiplies."""

    @abstractmethod
    def apply_basis(self, F: FloatArray, out: FloatArray) -> None:
        """Write the coordinates of `F` to `out`, of shape (n, rank)."""

    @abstractmethod
    def apply_basis_adjoint(self, coordinate_gradient: FloatArray) -> FloatArray:
        """Map a gradient with respect to X to the gradient with respect to F."""

    @abstractmethod
    def apply_dual_slack(self, F: FloatArray) -> FloatArray:
        """Return S F, at the reference multipliers."""

    @abstractmethod
    def set_cost_scale(self, cost_scale: float) -> None:
        """Set `cost_scale`, and update S to match."""

    @abstractmethod
    def update_rank(self, constraints: ConstraintTerms, sum_of_squares: float, dtype: type) -> None:
        """Recompute S, drop negligible columns of F, and add columns along which S has negative curvature.

        `sum_of_squares` is |X|^2 over all kernels, or its expected magnitude.
        """

    @abstractmethod
    def estimate_dual_infeasibility(self, SF: FloatArray) -> float:
        """Return max(0, -least eigenvalue of S on the span of F), relative to the shifted cost, from `SF` = S F."""

    @abstractmethod
    def compute_n_factor(self) -> FloatArray:
        """Return N, of shape (rank, n), with W = N'N."""

    @property
    def rank(self) -> int:
        return self.F.shape[-1]


class DenseFactor(LowRankFactor):
    """The factor of a full W. F has shape (kernel rank, rank)."""

    def _initialize_factor(self, kernel: KernelMatrix, N: FloatArray) -> None:
        self.basis = self._float64_basis = self._initial_basis
        self.F = self._kernel_basis.vectors.T @ kernel.compute_coordinates(N) / self._scales[:, None]
        self._basis_transform: FloatArray = np.eye(len(self._scales))  # basis = initial basis @ this
        self._shifted_cost = self._basis_transform  # in the current basis
        self._regularization = 1.0

    def compute_coordinates(self) -> FloatArray:
        return self._float64_basis @ self.F

    def compute_shifted_cost(self) -> float:
        return float(np.vdot(self.F, self._shifted_cost @ self.F.astype(self._shifted_cost.dtype)))

    def apply_basis(self, F: FloatArray, out: FloatArray) -> None:
        np.matmul(self.basis, F, out=out)

    def apply_basis_adjoint(self, coordinate_gradient: FloatArray) -> FloatArray:
        return self.basis.T @ coordinate_gradient

    def apply_dual_slack(self, F: FloatArray) -> FloatArray:
        return self._S @ F

    def set_cost_scale(self, cost_scale: float) -> None:
        self._S += (cost_scale - self.cost_scale) * self._shifted_cost
        self.cost_scale = cost_scale

    def _cast_basis(self, dtype: type) -> None:
        """Recompute the inner loop's copies of the basis and of the shifted cost in `dtype`."""
        transform: FloatArray = self._basis_transform.astype(dtype)
        self.basis, self._shifted_cost = self._float64_basis.astype(dtype), transform.T @ transform

    def update_rank(self, constraints: ConstraintTerms, sum_of_squares: float, dtype: type) -> None:
        if self.basis.dtype != dtype:
            self._cast_basis(dtype)
        self._S = self.basis.T @ constraints.compute_half_gradient(self.basis) + self.cost_scale * self._shifted_cost
        if not len(self._scales):
            return
        mean_squared_norm = sum_of_squares / max(self.rank, 1)
        X = self.compute_coordinates()
        squared_norms, principal_axes = np.linalg.eigh(X.T @ X)
        F = self.F @ principal_axes
        is_shrinking = np.einsum("ij,ij->j", F, self._S @ F.astype(dtype)) >= 0
        thresholds = np.where(is_shrinking, RANK_DROP_THRESHOLD, GROWING_COLUMN_DROP_THRESHOLD)
        F = F[:, squared_norms > mean_squared_norm * thresholds]
        escape_directions = _find_negative_curvature_directions(self._S, F.astype(dtype))
        norms = np.linalg.norm(self.basis @ escape_directions, axis=0)
        self.F = np.hstack([F, escape_directions * np.sqrt(NEW_COLUMN_SCALE * mean_squared_norm) / norms])

    def update_basis(self, constraints: ConstraintTerms, curvatures: FloatArray) -> None:
        """Simultaneously diagonalise the regularised S and the approximate Hessian of the constraint `curvatures`."""
        if not len(self._scales):
            return
        regularization = MIN_SLACK_REGULARIZATION
        while (
            not is_positive_definite(self._S + regularization / REGULARIZATION_SAFETY_FACTOR * self._shifted_cost)
            and regularization < 1e30
        ):
            regularization *= 3
        regularized_slack = self._S + regularization * self._shifted_cost
        if curvatures.any():
            hessian = self.basis.T @ constraints.apply_approximate_hessian(curvatures, self.basis)
            transform = eigh(hessian, regularized_slack)[1]
        else:
            transform = np.linalg.inv(cholesky(regularized_slack))
        self._S, transform = transform.T @ self._S @ transform, transform.astype(np.float64)
        self._regularization, self._basis_transform = regularization, self._basis_transform @ transform
        self._float64_basis, self.F = self._initial_basis @ self._basis_transform, np.linalg.solve(transform, self.F)
        self._cast_basis(self.basis.dtype.type)

    def get_regularized_slack_diagonal(self) -> FloatArray:
        return np.abs(self._S.diagonal()) + self._regularization * self._shifted_cost.diagonal()

    def estimate_dual_infeasibility(self, SF: FloatArray) -> float:
        F = self.F.astype(SF.dtype)
        gram = F.T @ (self._shifted_cost @ F)
        scales = gram.diagonal().clip(np.finfo(gram.dtype).tiny) ** -0.5
        eigenvalues, eigenvectors = np.linalg.eigh(gram * scales * scales[:, None])
        is_independent = eigenvalues > np.finfo(gram.dtype).eps ** 0.5  # nearly collinear columns amplify round-off
        whitening = scales[:, None] * eigenvectors[:, is_independent] / np.sqrt(eigenvalues[is_independent])
        projected_slack = whitening.T @ (F.T @ SF) @ whitening
        return -float(np.linalg.eigvalsh(projected_slack + projected_slack.T).min(initial=0)) / 2

    def compute_n_factor(self) -> FloatArray:
        return self._problem.compute_factor(
            self._kernel_basis, self._scales[:, None] * (self._basis_transform @ self.F)
        )


def _find_negative_curvature_directions(S: FloatArray, F: FloatArray) -> FloatArray:
    """Return orthonormal columns, orthogonal to those of `F`, along which `S` is most negative."""
    Q = np.linalg.qr(F)[0]
    if is_positive_definite(S + Q @ Q.T):  # the usual case, and cheaper than an eigendecomposition
        return Q[:, :0]
    max_new_columns = max(BASE_RANK_INCREMENT, F.shape[1])
    eigenvalues, eigenvectors = eigh(S, smallest_count=min(F.shape[1] + max_new_columns, len(S)))
    overlap = Q.T @ eigenvectors
    squared_cosines, coefficients = np.linalg.eigh(overlap.T @ overlap)
    coefficients = coefficients[:, squared_cosines < 1e-5]
    ritz_values, ritz_vectors = np.linalg.eigh(coefficients.T * eigenvalues @ coefficients)
    return eigenvectors @ (coefficients @ ritz_vectors[:, ritz_values < 0][:, :max_new_columns])


class DiagonalFactor(LowRankFactor):
    """The factor of a diagonal W. F has shape (rank,): the scaled square roots of the entries in the support."""

    def _initialize_factor(self, kernel: KernelMatrix, N: FloatArray) -> None:
        self._n_factor_scales = self._scales / self._kernel_basis.column_norms  # the entries of N at F = 1
        F = np.linalg.norm(N, axis=0)[self._kernel_basis.column_indices] / self._n_factor_scales
        self._support: IntArray = np.flatnonzero(F)
        self.F = F[self._support]

    def compute_coordinates(self) -> FloatArray:
        return self._initial_basis[:, self._support] * self.F

    def compute_gram_diagonal(self) -> FloatArray:
        """Return diag(G), with zeros outside the support."""
        diagonal = np.zeros(len(self._scales))
        diagonal[self._support] = self.F**2
        return diagonal * self._scales**2

    def compute_shifted_cost(self) -> float:
        return float(self.F @ self.F)

    def apply_basis(self, F: FloatArray, out: FloatArray) -> None:
        np.multiply(self.basis, F, out=out)

    def apply_basis_adjoint(self, coordinate_gradient: FloatArray) -> FloatArray:
        return np.einsum("ij,ij->j", self.basis, coordinate_gradient)

    def apply_dual_slack(self, F: FloatArray) -> FloatArray:
        return self.reduced_costs * F

    def set_cost_scale(self, cost_scale: float) -> None:
        self.reduced_costs += cost_scale - self.cost_scale
        self.cost_scale = cost_scale

    def update_rank(self, constraints: ConstraintTerms, sum_of_squares: float, dtype: type) -> None:
        half_gradient = constraints.compute_half_gradient(self._initial_basis)
        reduced_costs = self.cost_scale + np.einsum("ij,ij->j", self._initial_basis, half_gradient)  # diag(S)
        F = np.zeros_like(reduced_costs)
        F[self._support] = self.F
        mean_squares = sum_of_squares / max(self.rank, 1) / self._scales**2
        thresholds = np.where(reduced_costs >= 0, RANK_DROP_THRESHOLD, GROWING_COLUMN_DROP_THRESHOLD)
        is_retained = np.square(F) > mean_squares * thresholds
        candidates = np.flatnonzero(~is_retained & (reduced_costs < 0))
        entering = candidates[np.argsort(reduced_costs[candidates])[: max(BASE_RANK_INCREMENT, self.rank)]]
        F[entering] = np.sqrt(NEW_COLUMN_SCALE * mean_squares[entering])
        self._support = support = np.concatenate([np.flatnonzero(is_retained), entering])
        self.basis = self._initial_basis[:, support].astype(dtype, order="C")
        self.F, self.reduced_costs = F[support], reduced_costs[support].astype(dtype)

    def estimate_dual_infeasibility(self, SF: FloatArray) -> float:
        return -float((SF / np.where(self.F, self.F, np.inf)).min(initial=0))

    def compute_n_factor(self) -> FloatArray:
        N = np.zeros((self.rank, self._problem.n))
        N[np.arange(self.rank), self._kernel_basis.column_indices[self._support]] = (
            self.F * self._n_factor_scales[self._support]
        )
        return N
