"""Approximate inverse Hessians of the augmented Lagrangian. They affect the iteration count, not the optimum."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.solvers.gradient.constraints import ConstraintTerms
from poe_cvx.solvers.gradient.factors import DenseFactor, DiagonalFactor
from poe_cvx.solvers.gradient.priors import PriorWeights
from poe_cvx.solvers.linalg import cholesky, solve_cholesky

# Maps the gradient blocks, one per kernel and then one for the priors, to preconditioned blocks.
Preconditioner = Callable[[list[FloatArray]], list[FloatArray]]

DIAGONAL_CURVATURE_WEIGHT = 4.5
RADIAL_DIRECTION_WEIGHT = 2.0
GAUSS_NEWTON_DAMPING = 0.02
COLUMN_WEIGHT_BIN_RATIO = 5.0  # column weights are rounded to powers of this, so that columns share a diagonal
MIN_RELATIVE_CURVATURE = 0.03  # columns whose penalty curvature is below this fraction of diag(S) share one too
CAPACITANCE_RIDGE_ULPS = 100  # keeps the capacitance matrix positive definite
CAPACITANCE_BLOCK_SIZE = 128  # columns computed at a time, to stay in the CPU cache
JACOBIAN_BLOCK_ENTRIES = 2**22


class WoodburyPreconditioner:
    """For a full W: (D + J'J)^(-1) = D^(-1) - D^(-1) J' (I + J D^(-1) J')^(-1) J D^(-1), with D diagonal.

    J holds the high-curvature directions that D approximates worst. It has the Jacobian row of each constraint in
    `exact_indices`, times sqrt(phi''). If the diameter bound binds, it also has a row for each item's radial
    displacement, which changes all that item's diameter constraints at once.
    """

    def __init__(
        self,
        factors: Sequence[DenseFactor],
        priors: PriorWeights,
        constraints: ConstraintTerms,
        dtype: type,
        exact_indices: IntArray,
        *,
        update_basis: bool,
    ) -> None:
        self._factors, curvatures = factors, constraints.compute_constraint_curvatures()
        row_weights, curvatures[exact_indices] = 2 * np.sqrt(curvatures[exact_indices]), 0
        prior_diagonal = priors.compute_hessian_diagonal(constraints, curvatures)
        self._prior_inverse_diagonal: FloatArray = (1 / prior_diagonal).astype(dtype)
        coordinates: list[FloatArray] = [factor.compute_coordinates().astype(dtype) for factor in factors]
        sum_of_squares = sum(float(np.square(X).sum()) for X in coordinates) or 1.0
        self._inverse_diagonals: list[FloatArray] = []
        binned_weights = []
        for factor, X in zip(factors, coordinates, strict=True):
            if update_basis:
                factor.update_basis(constraints, curvatures)
            slack_diagonal = factor.get_regularized_slack_diagonal()
            hessian_product = constraints.apply_approximate_hessian(curvatures, factor.basis)
            penalty_diagonal = np.einsum("ij,ij->j", factor.basis, hessian_product).clip(0)
            column_weights = DIAGONAL_CURVATURE_WEIGHT * np.square(X).sum(axis=0) / sum_of_squares
            if factor.rank:
                min_weight = MIN_RELATIVE_CURVATURE / max(float(np.mean(penalty_diagonal / slack_diagonal)), 1e-9)
                column_weights = np.maximum(column_weights, min_weight)
            exponents = np.round(np.log(column_weights) / np.log(COLUMN_WEIGHT_BIN_RATIO))
            binned_weights.append(COLUMN_WEIGHT_BIN_RATIO**exponents)
            diagonal = 2 * slack_diagonal[:, None] + np.outer(penalty_diagonal, binned_weights[-1])
            self._inverse_diagonals.append((1 / diagonal).astype(dtype))

        # J is never formed. J dX = _term_weights @ t, where the rank-one term t_k = _incidence[k] @ dX @ directions[k].
        self._capacitance_cholesky: FloatArray | None = None
        if len(exact_indices) or constraints.is_diameter_binding:
            pairs, matrix = constraints.working_set.select_rows(exact_indices, dtype)
            self._incidence, self._term_weights = pairs.incidence, sp.diags_array(row_weights.astype(dtype)) @ matrix
            self._term_directions = [pairs.incidence @ X for X in coordinates]
            if constraints.is_diameter_binding:
                identity = sp.eye_array(pairs.n, dtype=dtype)
                self._incidence = sp.vstack([self._incidence, identity], "csr")
                self._term_weights = sp.block_diag([self._term_weights, identity], "csr")
                radial_directions = (
                    RADIAL_DIRECTION_WEIGHT * constraints.compute_radial_directions(curvatures, X) for X in coordinates
                )
                self._term_directions = [
                    np.vstack(blocks) for blocks in zip(self._term_directions, radial_directions, strict=True)
                ]
            self._incidence_adjoint, self._term_weights_adjoint = self._incidence.T, self._term_weights.T
            prior_coefficients = constraints.working_set.prior_coefficients[:, exact_indices]
            self._prior_jacobian = np.zeros((len(priors.F), self._term_weights.shape[0]), dtype=dtype)  # transposed
            self._prior_jacobian[:, : len(exact_indices)] = priors.F[:, None] * prior_coefficients * row_weights
            self._capacitance_cholesky = self._factorize_capacitance(binned_weights)

    def _factorize_capacitance(self, binned_weights: list[FloatArray]) -> FloatArray:
        """Return the Cholesky factor of the capacitance matrix I + J D^(-1) J'."""
        n_terms, n = self._incidence.shape
        use_item_gram = n_terms > n  # selects the cheaper order of the same matrix product
        term_gram = np.zeros((n_terms, n_terms), dtype=self._term_weights.dtype)  # upper triangle, mirrored below
        blocks = [slice(start, start + CAPACITANCE_BLOCK_SIZE) for start in range(0, n_terms, CAPACITANCE_BLOCK_SIZE)]
        incidence_prefixes = [self._incidence[: block.stop] for block in blocks]
        for factor, directions, inverse_diagonal, weights in zip(
            self._factors, self._term_directions, self._inverse_diagonals, binned_weights, strict=True
        ):
            for weight in np.unique(weights):
                columns = np.flatnonzero(weights == weight)
                scaled_basis = factor.basis * np.sqrt(inverse_diagonal[:, columns[0]])
                bin_directions = directions[:, columns]
                right = self._incidence @ (scaled_basis @ scaled_basis.T if use_item_gram else scaled_basis)
                for block, incidence in zip(blocks, incidence_prefixes, strict=True):
                    left = incidence if use_item_gram else right[: block.stop]
                    direction_products = bin_directions[: block.stop] @ bin_directions[block].T
                    term_gram[: block.stop, block] += (left @ right[block].T) * direction_products
        for block in blocks:
            term_gram[block, : block.start] = term_gram[: block.start, block].T
        capacitance = self._term_weights @ (self._term_weights @ term_gram).T
        if len(self._prior_inverse_diagonal):
            capacitance += self._prior_jacobian.T * self._prior_inverse_diagonal @ self._prior_jacobian
        ridge = CAPACITANCE_RIDGE_ULPS * np.finfo(capacitance.dtype).eps * capacitance.diagonal()
        capacitance[np.diag_indices_from(capacitance)] += 1 + ridge
        return cholesky(capacitance)

    def __call__(self, gradients: list[FloatArray]) -> list[FloatArray]:
        inverse_diagonals = [*self._inverse_diagonals, self._prior_inverse_diagonal]
        steps: list[FloatArray] = [
            inverse_diagonal * gradient for inverse_diagonal, gradient in zip(inverse_diagonals, gradients, strict=True)
        ]
        if self._capacitance_cholesky is not None:
            blocks = list(zip(self._factors, steps[:-1], self._inverse_diagonals, self._term_directions, strict=True))
            terms = sum(
                np.einsum("ij,ij->i", self._incidence @ (factor.basis @ step), directions)
                for factor, step, _, directions in blocks
            )
            jacobian_product = self._term_weights @ terms + steps[-1] @ self._prior_jacobian
            coefficients = solve_cholesky(self._capacitance_cholesky, jacobian_product)
            steps[-1] -= self._prior_inverse_diagonal * (self._prior_jacobian @ coefficients)
            term_coefficients = (self._term_weights_adjoint @ coefficients)[:, None]
            for factor, step, inverse_diagonal, directions in blocks:
                coordinate_gradient = self._incidence_adjoint @ (directions * term_coefficients)
                step -= inverse_diagonal * factor.apply_basis_adjoint(coordinate_gradient)
        return steps


class GaussNewtonPreconditioner:
    """For a diagonal W, which has few enough variables to invert the damped Gauss-Newton matrix."""

    def __init__(
        self, factors: Sequence[DiagonalFactor], priors: PriorWeights, constraints: ConstraintTerms, dtype: type
    ) -> None:
        basis = np.hstack([factor.basis for factor in factors])
        X = np.hstack([factor.compute_coordinates() for factor in factors])
        reduced_costs = np.concatenate([factor.reduced_costs for factor in factors])
        curvatures, working_set = constraints.compute_constraint_curvatures(), constraints.working_set
        prior_diagonal = priors.compute_hessian_diagonal(constraints, 0 * curvatures)
        hessian = np.diag(np.r_[2 * np.abs(reduced_costs) + GAUSS_NEWTON_DAMPING, prior_diagonal])
        curved_rows = np.flatnonzero(curvatures)
        for rows in np.array_split(curved_rows, 1 + len(curved_rows) * len(reduced_costs) // JACOBIAN_BLOCK_ENTRIES):
            matrix = working_set.matrix[rows]
            first, second = working_set.pairs.first[matrix.indices], working_set.pairs.second[matrix.indices]
            distance_jacobian = 2 * (X[first] - X[second]) * (basis[first] - basis[second])
            jacobian = np.add.reduceat(distance_jacobian * matrix.data[:, None], matrix.indptr[:-1])
            jacobian = np.hstack([jacobian, 2 * priors.F * working_set.prior_coefficients[:, rows].T])
            hessian += jacobian.T @ (curvatures[rows, None] * jacobian)
        self._inverse_hessian: FloatArray = np.linalg.inv(hessian).astype(dtype)
        self._split_indices = np.cumsum([factor.rank for factor in factors])

    def __call__(self, gradients: list[FloatArray]) -> list[FloatArray]:
        return np.split(self._inverse_hessian @ np.concatenate(gradients), self._split_indices)
