"""Algorithm 1 of McFee and Lanckriet (2009): the program that every solver maximises and the certificate checks.

    maximise    sum_ij d(i,j)  -  beta sum_c w_c xi_c  -  gamma sum_p Tr(W^p K^p)
    subject to  d(i,j) <= Delta                                        (multipliers mu_ij)
                d(closer_c) + m_c - xi_c <= d(farther_c),  xi_c >= 0   (multipliers alpha_c)
                W^p positive semidefinite

    d(i,j) = sum_p (K^p_i - K^p_j)' W^p (K^p_i - K^p_j)

There are n items, and p indexes the kernels. Comparison c has weight w_c and margin m_c. The paper's triplet
(i, j, k) has closer_c = (i, j), farther_c = (i, k) and w_c = m_c = 1. Its Delta_C is Delta here.

Two extensions are optional. Another loss may replace the hinge xi_c. Each prior q adds lambda_q e_q(i,j) to d in the
constraints, with lambda_q >= 0, and subtracts gamma kappa_q lambda_q from the objective.

The solvers change variables, for each kernel. With the centring matrix H and H K H = U diag(lambda) U', the centred
coordinates are U F, and the variance and trace terms together equal -<C, F F'>, where

    C = diag(gamma / lambda - 2n),        N = F' diag(1 / lambda) U',        W = N'N.

Without Delta there is no variance term, and C has no 2n. docs/mathematics.md has the derivation.

A primal point is a tuple `factors`: N^p of shape (rank, n) for each kernel, and then sqrt(lambda_q) for each prior,
as an array of shape (1, 1), or (0, 1) if lambda_q = 0.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.design_kernel import DesignKernelMatrix
from poe_cvx.program.kernel_matrix import SPECTRAL_ROUNDOFF, KernelMatrix
from poe_cvx.program.loss import HINGE, Loss
from poe_cvx.program.pairs import PairList, index_compared_pairs, merge_codes
from poe_cvx.program.prior import Prior

MIN_SPARSE_ITEMS = 500  # with fewer, the dense basis U is cheap, and is the better preconditioner


class KernelBasis(NamedTuple):
    """The basis U of one kernel's centred coordinates U F. The least Tr(WK) for them is sum_i |F_i|^2 / lambda_i.

    Attributes
    ----------
    vectors : ndarray of shape (n, size)
        U: the eigenvectors of H K H or, for a diagonal W, the normalised columns H K_i / |H K_i|.
    eigenvalues : ndarray of shape (size,)
        lambda: the eigenvalues of H K H or, for a diagonal W, |H K_i|^2 / K_ii.
    column_indices : ndarray of int, shape (size,)
        For a diagonal W, the index i of each column; otherwise empty.
    column_norms : ndarray of shape (size,)
        For a diagonal W, |H K_i|; otherwise empty.
    """

    vectors: FloatArray
    eigenvalues: FloatArray
    column_indices: IntArray = np.empty(0, dtype=int)
    column_norms: FloatArray = np.empty(0)

    @classmethod
    def from_kernel(cls, kernel: KernelMatrix, diagonal: bool) -> "KernelBasis":
        if not diagonal:
            return cls(kernel.spectrum.vectors, kernel.spectrum.values)
        R = kernel.root
        HK = (R - R.mean(axis=0)) @ R.T
        norms, row_norms = np.linalg.norm(HK, axis=0), np.linalg.norm(R, axis=1)
        roundoff = 10 * SPECTRAL_ROUNDOFF * len(R) ** 0.5  # drop only columns that may be pure round-off
        column_indices = np.flatnonzero(
            (row_norms > roundoff * row_norms.max()) & (norms > roundoff * row_norms * np.linalg.norm(row_norms))
        )
        column_norms = norms[column_indices]
        return cls(
            HK[:, column_indices] / column_norms,
            (column_norms / row_norms[column_indices]) ** 2,
            column_indices,
            column_norms,
        )


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """An instance of Algorithm 1, in the notation of the module docstring.

    Parameters
    ----------
    kernels : tuple of KernelMatrix
        The kernels K^p, all over the same n items.
    comparisons : Comparisons
        The comparisons, with their weights w_c and margins m_c.
    beta : float
        The coefficient of the slack term; positive.
    gamma : float
        The coefficient of the trace term; positive, or zero if `delta` is given.
    delta : float or None
        The diameter bound Delta. None removes the bound and the variance term.
    diagonal : bool, default False
        Whether every W^p is restricted to be diagonal.
    priors : tuple of Prior, default ()
        The priors' distances e_q and cost coefficients kappa_q.
    loss : Loss, default HINGE
        The loss of a comparison.

    Raises
    ------
    InputError
        If `beta`, `gamma` or `delta` is out of range, `kernels` is empty or differs in size, `comparisons` is empty,
        or an item index, weight or margin is out of range.
    """

    kernels: tuple[KernelMatrix, ...]
    comparisons: Comparisons
    beta: float
    gamma: float
    delta: float | None
    diagonal: bool = False
    priors: tuple[Prior, ...] = ()
    loss: Loss = HINGE

    def __repr__(self) -> str:
        sizes = f"{self.n:,} items, {len(self.comparisons):,} comparisons, {len(self.kernels)} kernels"
        parameters = f"beta {self.beta:.6g}, gamma {self.gamma:.6g}, delta {self.delta}"
        return f"<Problem of {sizes} and {len(self.priors)} priors: {self.loss.name} loss, {parameters}>"

    def __post_init__(self) -> None:
        if not 0 < self.beta < math.inf:
            raise InputError(f"beta must be a positive, finite number, not {self.beta}")
        if not 0 <= self.gamma < math.inf or (self.gamma == 0 and self.delta is None):
            raise InputError(f"gamma must be a positive, finite number (or 0, with variance), not {self.gamma}")
        if self.delta is not None and not 0 < self.delta < math.inf:
            raise InputError(f"delta must be a positive, finite number, not {self.delta}")
        if not self.kernels:
            raise InputError("kernels is empty; give at least one kernel")
        if len(set(item_counts := [len(kernel) for kernel in self.kernels])) != 1:
            raise InputError(f"kernels have item counts {item_counts}; compute all of them over the same items")
        pairs, weights, margins = self.comparisons.pairs, self.comparisons.weights, self.comparisons.margins
        if not len(pairs):
            raise InputError("comparisons is empty; give at least one comparison")
        if pairs.min() < 0 or pairs.max() >= self.n:
            row, column = np.argwhere((pairs < 0) | (pairs >= self.n))[0]
            raise InputError(
                f"comparisons has item index {pairs[row, column]} in row {row}; expected 0 <= index < {self.n}"
            )
        if min(weights.min(), margins.min()) < 0 or not 0 < self.tie_cost < math.inf:
            raise InputError("weights and margins must be finite and >= 0, and both > 0 in at least one row")

    @property
    def n(self) -> int:
        """The number of items."""
        return len(self.kernels[0])

    @property
    def sparse_kernel(self) -> DesignKernelMatrix | None:
        """The design kernel, if the program is large and needs only its sparse cost matrix; otherwise None."""
        kernel = self.kernels[0]
        is_alone = len(self.kernels) == 1 and not self.priors and self.delta is None and not self.diagonal
        return kernel if is_alone and self.n >= MIN_SPARSE_ITEMS and isinstance(kernel, DesignKernelMatrix) else None

    @property
    def variance_coefficient(self) -> float:
        """2n, or 0 without Delta. The variance term is this times the sum of squared centred coordinates."""
        return 0.0 if self.delta is None else 2.0 * self.n

    @property
    def max_variance(self) -> float:
        """Delta n (n - 1): the largest feasible variance term, which a regular simplex attains."""
        return (self.delta or 0.0) * self.n * (self.n - 1)

    @cached_property
    def slack_costs(self) -> FloatArray:
        """beta w_c, of shape (n_comparisons,): the cost of xi_c, and so the upper bound of alpha_c."""
        return self.beta * self.comparisons.weights

    @cached_property
    def tie_cost(self) -> float:
        """The mean of beta w_c loss(m_c): the cost of a comparison whose two distances are equal."""
        return float(np.mean(self.slack_costs * self.loss.compute_losses(self.comparisons.margins)))

    @cached_property
    def distance_scale(self) -> float:
        """The mean of loss(m_c): the scale of the squared distances that the comparisons require."""
        return float(self.loss.compute_losses(self.comparisons.margins).mean())

    @property
    def prior_costs(self) -> FloatArray:
        """gamma kappa_q, of shape (n_priors,): the cost of lambda_q."""
        return self.gamma * np.array([prior.kappa for prior in self.priors])

    @cached_property
    def bases(self) -> tuple[KernelBasis, ...]:
        """Each kernel's basis U, without the numerically negligible eigenvalues."""
        return tuple(KernelBasis.from_kernel(kernel, self.diagonal) for kernel in self.kernels)

    @property
    def full_bases(self) -> tuple[KernelBasis, ...]:
        """`bases` with the numerically negligible eigenvalues, which the optimum may need if gamma is near 0."""
        return (
            self.bases
            if self.diagonal
            else tuple(
                KernelBasis(kernel.full_spectrum.vectors, kernel.full_spectrum.values) for kernel in self.kernels
            )
        )

    @cached_property
    def is_variance_dominant(self) -> bool:
        """Whether some entry of C is negative or near 0, so that the variance term may push distances to Delta."""
        return any((self.compute_cost_diagonal(basis) < self.variance_coefficient / 10).any() for basis in self.bases)

    def compute_cost_diagonal(self, basis: KernelBasis) -> FloatArray:
        """Return the diagonal of C = diag(gamma / lambda - 2n), of shape (size,)."""
        return self.gamma / basis.eigenvalues - self.variance_coefficient

    @cached_property
    def _compared_pairs(self) -> tuple[PairList, IntArray]:
        return index_compared_pairs(self.comparisons.pairs, self.n)

    def build_constraint_matrix(self, bounded_codes: IntArray) -> tuple[PairList, sp.csr_array]:
        """Build the linear map from pair distances to the constraints' left-hand sides.

        Parameters
        ----------
        bounded_codes : ndarray of int, shape (n_bounded,)
            The codes (see `encode_pairs`) of the pairs whose constraint d(i,j) <= Delta is included.

        Returns
        -------
        pairs : PairList
            The pairs that occur in a comparison or in `bounded_codes`.
        matrix : csr_array of shape (n_comparisons + n_bounded, len(pairs))
            Its rows give d(closer_c) - d(farther_c) for each comparison, and then d(i,j) for each bounded pair.
        """
        pairs, pair_indices = self._compared_pairs
        columns = pair_indices.ravel()
        if len(bounded_codes):
            codes = merge_codes(pairs.codes, bounded_codes)
            columns = np.concatenate(
                [np.searchsorted(codes, pairs.codes)[columns], np.searchsorted(codes, bounded_codes)]
            )
            pairs = PairList(codes, self.n)
        entries = np.concatenate([np.tile([1.0, -1.0], len(pair_indices)), np.ones(len(bounded_codes))])
        row_starts = np.concatenate(
            [np.arange(0, pair_indices.size, 2), np.arange(pair_indices.size, len(entries) + 1)]
        )
        index_arrays = columns.astype(np.int32), row_starts.astype(np.int32)  # int32 makes products faster
        return pairs, sp.csr_array((entries, *index_arrays), shape=(len(row_starts) - 1, len(pairs)))

    @cached_property
    def _prior_comparison_coefficients(self) -> FloatArray:
        pairs, pair_indices = self._compared_pairs
        distances = np.reshape(
            [prior.compute_distances(pairs) for prior in self.priors], (len(self.priors), len(pairs))
        )
        return distances[:, pair_indices[:, 0]] - distances[:, pair_indices[:, 1]]

    def compute_prior_coefficients(self, bounded_codes: IntArray) -> FloatArray:
        """Return each lambda_q's coefficients in the rows of `build_constraint_matrix`: shape (n_priors, n_rows)."""
        if not self.priors:
            return np.empty((0, len(self.comparisons) + len(bounded_codes)))
        codes, pair_indices = np.unique(bounded_codes, return_inverse=True)
        bounded_distances = [prior.compute_distances(PairList(codes, self.n))[pair_indices] for prior in self.priors]
        return np.hstack([self._prior_comparison_coefficients, np.array(bounded_distances)])

    def make_zero_factors(self) -> tuple[FloatArray, ...]:
        """Return the factors of the point W^p = 0, lambda_q = 0."""
        return (*(np.zeros((0, self.n)) for _ in self.kernels), *(np.zeros((0, 1)) for _ in self.priors))

    def compute_prior_weights(self, factors: tuple[FloatArray, ...]) -> FloatArray:
        """Return the weights lambda_q of the point `factors`, of shape (n_priors,)."""
        return np.array([np.square(factor).sum() for factor in factors[len(self.kernels) :]])

    def place(self, factors: tuple[FloatArray, ...]) -> FloatArray:
        """Compute the items' centred coordinates N^p K^p_x, without the priors.

        Parameters
        ----------
        factors : tuple of ndarray
            N^p of shape (rank_p, n) for each kernel. The priors' factors, if present, are ignored.

        Returns
        -------
        ndarray of shape (n, sum of rank_p)
            The coordinates of all kernels, concatenated.
        """
        points = np.hstack(
            [kernel.compute_coordinates(factor) for kernel, factor in zip(self.kernels, factors, strict=False)]
        )
        return points - points.mean(axis=0)

    def compute_distance_differences(self, points: FloatArray, prior_weights: FloatArray) -> FloatArray:
        """Return d(farther_c) - d(closer_c) for every comparison, from the `points` of `place` and the lambda_q."""
        pairs, pair_indices = self._compared_pairs
        closer, farther = pairs.compute_exact_distances(points)[pair_indices.T]
        return farther - closer - prior_weights @ self._prior_comparison_coefficients

    def compute_slack_term(self, distance_differences: FloatArray) -> float:
        """Return beta sum_c w_c xi_c for the least feasible slacks, given every d(farther_c) - d(closer_c)."""
        return float(self.slack_costs @ self.loss.compute_losses(self.comparisons.margins - distance_differences))

    def compute_factor(self, basis: KernelBasis, F: FloatArray) -> FloatArray:
        """Return the N of least Tr(WK) whose centred coordinates are U F. F has shape (size, rank), N (rank, n)."""
        if self.diagonal:  # each column of F then has one nonzero entry
            N = np.zeros((F.shape[1], self.n))
            N[:, basis.column_indices] = F.T / basis.column_norms
            return N
        N = basis.vectors @ (F / basis.eigenvalues[:, None])
        return (N - N.mean(axis=0)).T  # small eigenvalues would amplify the round-off in U's centring


def make_prior_factors(weights: FloatArray) -> tuple[FloatArray, ...]:
    """Return the priors' entries of `factors`, for the `weights` lambda_q."""
    return tuple(np.full((int(weight > 0), 1), np.sqrt(max(weight, 0))) for weight in weights)
