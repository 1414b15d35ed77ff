"""A kernel matrix K = RR', stored as its root R, and the spectrum H K H = U diag(lambda) U' of the centred kernel."""

import warnings
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import DataWarning, InputError

EIGENVALUE_RTOL = 1e-12  # float64 cannot represent N along eigenvalues below this * lambda_max
SPECTRAL_ROUNDOFF = 1e-15  # error of an eigenvalue or singular value, relative to sqrt(n) * the largest
INDEFINITE_WARNING_RTOL = 1e-5  # eigenvalues below -this * lambda_max exceed an input file's rounding
RESIDUAL_RTOL = 1e-7  # relative residual of a column outside the resolved subspace; less is round-off
SYMMETRY_RTOL = 1e-6


class Spectrum(NamedTuple):
    """H K H = U diag(lambda) U'. `values` is lambda, positive and descending; `vectors` is U, of shape (n, rank)."""

    values: FloatArray
    vectors: FloatArray


class KernelMatrix:
    """The kernel K = RR' over the training items. A low-rank kernel is never formed as an n x n array.

    Parameters
    ----------
    root : ndarray of shape (n, rank)
        The root R.
    """

    def __init__(self, root: FloatArray) -> None:
        self.root = root

    @classmethod
    def from_gram(cls, gram: FloatArray, name: str, *, exact_zeros: bool = False) -> "KernelMatrix":
        """Factor a Gram matrix, clipping its negative eigenvalues to zero.

        Parameters
        ----------
        gram : ndarray of shape (n, n)
            The kernel K.
        name : str
            The kernel's name, for messages.
        exact_zeros : bool, default False
            Whether eigenvalues within round-off of zero are exactly zero. If False, they are raised to their largest
            possible value, so that the upper bound covers them.

        Returns
        -------
        KernelMatrix

        Raises
        ------
        InputError
            If `gram` is not finite, is not symmetric, or is nonzero with a zero diagonal.

        Warns
        -----
        DataWarning
            If `gram` is indefinite.
        """
        if not np.isfinite(gram).all():
            raise InputError(f"kernel {name} contains inf or nan; replace those entries with finite values")
        if np.abs(gram - gram.T).max() > SYMMETRY_RTOL * np.abs(gram).max():
            raise InputError(f"kernel {name} is not symmetric; average it with its transpose")
        if gram.any() and not gram.diagonal().any():  # clipping would remove most of such a matrix
            remedy = "turn distances d into similarities, such as exp(-d**2 / mean(d**2)), or set the diagonal"
            raise InputError(f"kernel {name} has a zero diagonal, like a distance matrix; {remedy}")
        eigenvalues, eigenvectors = np.linalg.eigh((gram + gram.T) / 2)
        spectral_radius = np.abs(eigenvalues).max()
        if eigenvalues[0] < -INDEFINITE_WARNING_RTOL * spectral_radius:
            message = (
                f"kernel {name} is indefinite (least eigenvalue {eigenvalues[0]:.2g}); negative eigenvalues clipped"
            )
            warnings.warn(message, DataWarning, stacklevel=2)
        roundoff = SPECTRAL_ROUNDOFF * len(gram) ** 0.5 * spectral_radius
        is_retained = eigenvalues > (roundoff if exact_zeros else -roundoff)
        eigenvalues = np.where(
            eigenvalues > EIGENVALUE_RTOL * spectral_radius, eigenvalues, eigenvalues.clip(0) + roundoff
        )
        return cls(eigenvectors[:, is_retained] * np.sqrt(eigenvalues[is_retained]))

    def __len__(self) -> int:
        return len(self.root)

    def scale_by(self, scale: float) -> "KernelMatrix":
        return self if scale == 1 else KernelMatrix(np.sqrt(scale) * self.root)

    def to_dense(self) -> FloatArray:
        return self.root @ self.root.T

    def compute_coordinates(self, factor: FloatArray) -> FloatArray:
        """Return the training items' coordinates N K_x, of shape (n, rank), for `factor` N of shape (rank, n)."""
        return self.root @ (factor @ self.root).T

    def compute_trace(self, factor: FloatArray) -> float:
        """Return Tr(W K) for W = N'N, where `factor` is N."""
        return float(np.square(factor @ self.root).sum())

    def compute_variances(self) -> FloatArray:
        """Return the diagonal of H K H, of shape (n,)."""
        return np.square(self.root - self.root.mean(axis=0)).sum(axis=1)

    @cached_property
    def _is_scaled_identity(self) -> bool:
        n, diagonal = len(self), self.root.diagonal()
        is_diagonal = self.root.shape == (n, n) and diagonal.all() and np.count_nonzero(self.root) == n
        return bool(is_diagonal and (diagonal == diagonal[0]).all())

    @cached_property
    def spectrum(self) -> Spectrum:
        """The eigenpairs that the solvers use: those with lambda > EIGENVALUE_RTOL * lambda_max."""
        eigenvalues, U = self.full_spectrum
        rank = np.count_nonzero(eigenvalues > EIGENVALUE_RTOL * eigenvalues.max(initial=0))
        return Spectrum(eigenvalues[:rank], np.ascontiguousarray(U[:, :rank]))

    @cached_property
    def full_spectrum(self) -> Spectrum:
        """All eigenpairs down to the round-off in R, since the upper bound must cover the negligible ones too."""
        if self._is_scaled_identity:  # any centred orthonormal basis is an eigenbasis; the DCT needs no SVD
            n = len(self)
            angles = np.outer(np.arange(n) + 0.5, np.arange(1, n) * np.pi / n)
            return Spectrum(np.full(n - 1, self.root[0, 0] ** 2), np.sqrt(2 / n) * np.cos(angles, out=angles))
        HR = self.root - self.root.mean(axis=0)
        U, singular_values, _ = np.linalg.svd(HR, full_matrices=False)
        # The cutoff is relative to the uncentred K, so that a constant kernel has an empty spectrum.
        roundoff, column_norms = SPECTRAL_ROUNDOFF * len(self) ** 0.5, np.linalg.norm(self.root, axis=0)
        cutoff = 100 * roundoff * np.linalg.norm(column_norms)
        U_resolved = U[:, singular_values > cutoff]
        U_unresolved = U_resolved[:, :0]
        # A column this small may be below the cutoff.
        is_small_column = (column_norms > 0) & (RESIDUAL_RTOL * column_norms < cutoff)
        if is_small_column.any() and U_resolved.shape[1] < min(len(self) - 1, len(column_norms)):
            residual = HR / np.where(column_norms > 0, column_norms, 1)
            for _ in range(2):  # reorthogonalise, to remove the round-off of the first pass
                residual -= U_resolved @ (U_resolved.T @ residual) + residual.mean(axis=0)
            # Omit residual columns that are only round-off: their SVD is wasted and may not converge.
            U, residual_singular_values, _ = np.linalg.svd(
                residual[:, np.linalg.norm(residual, axis=0) > RESIDUAL_RTOL], full_matrices=False
            )
            U_unresolved = U[:, residual_singular_values > RESIDUAL_RTOL]
        eigenvalues = (
            np.concatenate([singular_values[singular_values > cutoff], np.full(U_unresolved.shape[1], cutoff)]) ** 2
        )
        return Spectrum(eigenvalues, np.hstack([U_resolved, U_unresolved]))
