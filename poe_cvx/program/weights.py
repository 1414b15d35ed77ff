"""The default beta, gamma and kappa, from the noise floor g of random responses. See docs/mathematics.md.

Give each comparison c a random weight of standard deviation s_c, and let L_c be the Laplacian in which its closer pair
has weight 1 and its farther pair -1. For a kernel K = RR', g is the expected spectral norm of the weighted sum of
A_c = R' L_c R. With gamma / beta > g, random responses give W = 0. It has a closed form in V = sum_c s_c^2 A_c^2:

    g = (2 - 1.2 / sqrt(r)) sqrt(|V|),    r = Tr(V) / |V|,

which is exact for one dimension, where the sum is a normal variable, and tends to the edge of the semicircle law.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from poe_cvx.common.arrays import FloatArray
from poe_cvx.program.comparisons import Comparisons, merge_duplicates
from poe_cvx.program.design_kernel import DesignKernelMatrix
from poe_cvx.program.kernel_matrix import EIGENVALUE_RTOL, KernelMatrix
from poe_cvx.program.loss import HINGE, Loss
from poe_cvx.program.pairs import index_compared_pairs
from poe_cvx.program.prior import MAX_CLEAN_ERROR_RATE, Prior, compute_error_rate

REGULARIZATION_FRACTION = 0.3  # gamma / beta, as a fraction of the noise floor g
FEATURELESS_REGULARIZATION_FRACTION = 0.5  # the same without features, where only comparisons relate items
MIN_NOISE_FRACTION = 0.25  # the least multiplier of that fraction, for clean answers
MAX_DEGREE_RATIO = 2.0  # that fraction is reduced if an item is in more than this times the mean comparison count
SMALL_STUDY_ITEM_COUNT = 25  # fewer items cannot separate noise from signal, so they are regularised less
SMALL_STUDY_COMPARISON_COUNT = 150
GAMMA_VARIANCE_FACTOR = 3.0  # gamma / (2n lambda_max); below 1, the variance term alone would make W nonzero
MIN_PRIOR_Z_SCORE = 2.5  # a source gets a prior only if e_q predicts the comparisons this significantly
PRIOR_COST_FRACTION = 0.25  # gamma kappa_q, as a fraction of the gradient in lambda_q under random responses
DESIGN_FLOOR_FACTOR = 2.4  # g / sqrt(an item's noise variance), for the identity kernel and random triplets
MAX_DENSE_EIGENVALUE_RANK = 500


class NoiseModel:
    """The gradient of the slack term at W = 0, if every response were a fair coin flip.

    Parameters
    ----------
    comparisons : Comparisons
        One row per response. If all weights are integers, they count as repeated responses.
    n_items : int
    loss : Loss, default HINGE
    has_features : bool, default True
        False if no kernel describes the items.
    has_design : bool, default False
        Whether the design kernel is used, which equalises the noise of items with few and many comparisons.
    """

    def __init__(
        self,
        comparisons: Comparisons,
        n_items: int,
        loss: Loss = HINGE,
        *,
        has_features: bool = True,
        has_design: bool = False,
    ) -> None:
        weights = comparisons.weights
        size_ratio = n_items / SMALL_STUDY_ITEM_COUNT
        if has_design:  # a scale of few levels can have many answers
            size_ratio = max(size_ratio, len(merge_duplicates(comparisons)) / SMALL_STUDY_COMPARISON_COUNT)
        fraction = REGULARIZATION_FRACTION if has_features else FEATURELESS_REGULARIZATION_FRACTION
        self._regularization_fraction = fraction * min(1.0, size_ratio) ** 4
        if not (has_features or has_design):  # g is then set by the most compared item, and is too high for the others
            degrees = np.bincount(comparisons.pairs.ravel(), weights.repeat(4))
            self._regularization_fraction *= min(1.0, MAX_DEGREE_RATIO * degrees[degrees > 0].mean() / degrees.max())
        has_integer_weights = (weights == weights.round()).all() and weights.max() < 2**53
        response_weight = np.gcd.reduce(weights.astype(np.int64)) if has_integer_weights else weights
        variances = merge_duplicates(Comparisons(comparisons.pairs, weights * response_weight, comparisons.margins))
        self._n, self._mean_weight = n_items, float(np.mean(response_weight))
        self._noise_stds = np.sqrt(variances.weights) * (0.5 if loss.is_smooth else 1.0)  # times loss'(0)
        self._pairs, self._pair_indices = index_compared_pairs(variances.pairs, n_items)
        self._net_pair_weights = self._sum_over_pairs(merge_duplicates(comparisons).weights)
        self._rows = variances.pairs

    def _sum_over_pairs(self, row_values: FloatArray) -> FloatArray:
        """Return, for each pair, the sum of `row_values` where it is the closer pair minus that where it is farther."""
        return np.bincount(self._pair_indices.ravel(), np.outer(row_values, [1, -1]).ravel(), len(self._pairs)).astype(
            float
        )

    def estimate_floor(self, kernel: KernelMatrix) -> float:
        """Return the noise floor g of `kernel`."""
        noise_variances = self._noise_stds**2
        if isinstance(kernel, DesignKernelMatrix):
            # Its cost equalises the items' noise, so g is that of an item of mean degree under the identity kernel.
            mean_variance = 4 * noise_variances.sum() / len(np.unique(self._rows))
            return DESIGN_FLOOR_FACTOR * kernel.scale * float(np.sqrt(mean_variance))
        R = kernel.root - kernel.root.mean(axis=0)
        if (scale := np.abs(R).max(initial=0)) == 0:
            return 0.0
        R /= scale
        # L_c = uu' - vv' for u = e_a - e_b and v = e_c - e_d. So V = R'MR, where M is a Laplacian on the six pairs.
        pairs, pair_indices = index_compared_pairs(
            self._rows[:, [0, 1, 2, 3, 0, 2, 1, 3, 0, 3, 1, 2]].reshape(-1, 4), self._n
        )
        ab, cd, ac, bd, ad, bc = pairs.compute_distances(R)[pair_indices.reshape(-1, 6).T]
        uKv = (ad + bc - ac - bd) / 2
        trace = float(noise_variances @ (ab**2 + cd**2 - 2 * uKv**2))
        # A kernel that ties every comparison has g = 0. Returning its round-off would get the kernel scaled up.
        if trace <= EIGENVALUE_RTOL * noise_variances.sum() * (np.square(R).sum() / self._n) ** 2:
            return 0.0
        weights = np.column_stack([ab, cd, uKv, uKv, -uKv, -uKv]) * noise_variances[:, None]
        M = pairs.build_laplacian(np.bincount(pair_indices.ravel(), weights.ravel(), len(pairs)).astype(float))
        norm = _compute_largest_eigenvalue(R, M)
        return float((2 - 1.2 * np.sqrt(norm / trace)) * np.sqrt(norm) * scale**2)

    def compute_regularization_ratio(self, noise_floor: float) -> float:
        """Return the default gamma / beta for kernels whose noise floor is `noise_floor`."""
        return self._regularization_fraction * (noise_floor or 1.0)

    def compute_kappa(self, unit_vectors: FloatArray, noise_floor: float) -> float | None:
        """Return kappa_q for the prior of `unit_vectors`, or None if its e_q predicts no better than chance."""
        cosines = self._pairs.compute_inner_products(unit_vectors, unit_vectors)
        agreement = self._net_pair_weights @ (cosines - cosines.mean())
        if not agreement > MIN_PRIOR_Z_SCORE * cosines.std() * np.linalg.norm(self._net_pair_weights):
            return None
        closer, farther = cosines[self._pair_indices.T]
        return (
            PRIOR_COST_FRACTION
            * float(np.linalg.norm(2 * (closer - farther) * self._noise_stds))
            / self.compute_regularization_ratio(noise_floor)
        )

    def compute_beta_gamma(
        self, kernels: Sequence[KernelMatrix], noise_floor: float, variance: bool
    ) -> tuple[float, float]:
        """Return the default (beta, gamma). The embedding is invariant to scaling all kernels, or all weights."""
        if not variance:
            return 1 / self._mean_weight, self.compute_regularization_ratio(noise_floor) / self._mean_weight
        lambda_max = max(kernel.spectrum.values.max(initial=0) for kernel in kernels) or 1.0
        gamma = GAMMA_VARIANCE_FACTOR * 2 * self._n * float(lambda_max)
        return gamma / self.compute_regularization_ratio(noise_floor), gamma


def estimate_noise_fraction(comparisons: Comparisons, priors: Sequence[Prior]) -> float:
    """Return the multiplier of the noise floor, which is below 1 if the `priors` show the answers to be clean."""
    if not priors:
        return 1.0
    return float(np.clip((compute_error_rate(comparisons, priors) / MAX_CLEAN_ERROR_RATE) ** 2, MIN_NOISE_FRACTION, 1))


def _compute_largest_eigenvalue(R: FloatArray, M: sp.csr_array) -> float:
    """Return that of the positive semidefinite R'MR."""
    if (rank := R.shape[1]) <= MAX_DENSE_EIGENVALUE_RANK:
        return float(np.linalg.eigvalsh(R.T @ (M @ R))[-1])
    from scipy.sparse.linalg import LinearOperator, eigsh  # slow to import

    operator = LinearOperator((rank, rank), lambda vector: R.T @ (M @ (R @ vector)), dtype=float)
    return float(eigsh(operator, 1, v0=np.random.default_rng(0).normal(size=rank), tol=1e-8)[0][0])
