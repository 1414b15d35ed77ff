"""A relaxation in the conic standard form of interior-point solvers: minimise c'x subject to Ax = b, x in a cone."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from poe_cvx.certificate import Multipliers
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.program.problem import make_prior_factors
from poe_cvx.solvers.pivots import PivotBasis
from poe_cvx.solvers.relaxation import Relaxation
from poe_cvx.solvers.solution import compute_psd_root

MAX_NONZEROS = 50_000_000


class StandardForm:
    """The arrays of a `Relaxation`, with distances and costs scaled by their expected magnitudes.

    The model variables z are `n_scalars` nonnegative scalars, which are the prior weights and each diag(G^p) if W is
    diagonal, and then, in row-major order, a PSD matrix of each size in `block_sizes`. The constraints are the
    retained comparisons, the bounded pairs and, if there is a Delta, the mean distance.

    x is z with more scalars before the matrices: the slacks xi, and a surplus for each row of A. If the objective has
    a constant term, a last row of A fixes its surplus at 1, and the constant is that variable's cost.

    Parameters
    ----------
    relaxation : Relaxation
    subspaces : list of ndarray, optional
        For each kernel, orthonormal columns V that restrict G to V Z V'. A diagonal W ignores them.

    Attributes
    ----------
    n_rows, n_linear : int
        The number of rows of A, and of scalars in x.
    n_scalars : int
        The number of scalars in z.
    block_sizes : tuple of int
        The order of each PSD block.
    distance_scale, cost_scale : float
        The units of the distances and of the multipliers.
    objective_scale : float
        The objective of the relaxation is -objective_scale c'x.
    """

    def __init__(self, relaxation: Relaxation, subspaces: list[FloatArray] | None = None) -> None:
        self.relaxation = relaxation
        self.problem = problem = relaxation.problem
        self._is_retained = np.r_[relaxation.is_retained, np.ones(len(relaxation.bounded_codes), bool)]
        self._fixed_multipliers = np.r_[relaxation.fixed_alpha, np.zeros(len(relaxation.bounded_codes))]
        self._pairs, matrix = problem.build_constraint_matrix(relaxation.bounded_codes)
        self._fixed_pair_weights, matrix = matrix.T @ self._fixed_multipliers, matrix[self._is_retained]
        used_pairs = np.unique(matrix.indices)
        self._constraint_matrix = matrix[:, used_pairs]
        self._first, self._second = self._pairs.first[used_pairs], self._pairs.second[used_pairs]
        self._nonempty_directions = nonempty = [block for block in problem.bases if len(block.eigenvalues)]
        self._bases = [
            PivotBasis.from_subspace(block, subspaces[index])
            if subspaces
            else PivotBasis.from_directions(problem, block)
            for index, block in enumerate(problem.bases)
            if len(block.eigenvalues) and not problem.diagonal
        ]
        self._pair_differences = [
            basis.coefficients[self._first] - basis.coefficients[self._second] for basis in self._bases
        ]
        self._n_diagonal_entries = sum(len(block.eigenvalues) for block in nonempty) if problem.diagonal else 0

        self._constant_cost = float(relaxation.fixed_alpha @ problem.comparisons.margins)
        self._n_constraints = relaxation.constraint_count + (problem.delta is not None)
        self.n_rows = self._n_constraints + bool(self._constant_cost)
        self.n_scalars = len(problem.priors) + self._n_diagonal_entries
        self.n_linear = self.n_scalars + relaxation.comparison_count + self.n_rows
        self.block_sizes = tuple(basis.inverse.shape[1] for basis in self._bases)
        self.distance_scale = np.sqrt(
            problem.distance_scale * ((problem.is_variance_dominant and problem.delta) or problem.distance_scale)
        )
        self.cost_scale = float(problem.variance_coefficient or problem.slack_costs.mean())
        self.objective_scale = float(self.distance_scale * self.cost_scale)

    @cached_property
    def row_nonzero_counts(self) -> list[FloatArray]:
        """For each PSD block, the estimated number of nonzeros in each row of A."""
        counts = (
            abs(self._constraint_matrix) @ np.diff(differences.indptr).astype(float) ** 2
            for differences in self._pair_differences
        )
        return [np.minimum(row_counts, size**2) for row_counts, size in zip(counts, self.block_sizes, strict=True)]

    @property
    def n_nonzeros(self) -> int:
        """The estimated number of nonzeros in A."""
        return (
            int(sum(row_counts.sum() for row_counts in self.row_nonzero_counts))
            + self.n_rows * self._n_diagonal_entries
        )

    @property
    def is_exportable(self) -> bool:
        """Whether `build_arrays` supports the loss and the number of nonzeros."""
        return self.problem.loss.name == "hinge" and self.n_nonzeros <= MAX_NONZEROS

    def build_linear_maps(self) -> tuple[sp.csr_array, FloatArray, FloatArray]:
        """Return M, h and q: the constraints are M z <= h, plus xi for a comparison, and z costs q'z.

        Raise InputError if M would have more than `MAX_NONZEROS` nonzeros.
        """
        if self.n_nonzeros > MAX_NONZEROS:
            raise InputError(
                f"the standard form of this problem has about {self.n_nonzeros:.0e} nonzeros, above the limit of "
                f"{MAX_NONZEROS:.0e}; use fewer items or comparisons"
            )
        problem, matrix = self.problem, self._constraint_matrix
        n_pairs = problem.n * (problem.n - 1) / 2
        # For each group of variables: its coefficients in the constraints, in the mean distance, and in the cost.
        prior_coefficients = problem.compute_prior_coefficients(self.relaxation.bounded_codes)
        prior_means = np.array([prior.distance_sum for prior in problem.priors]) / n_pairs
        prior_costs = problem.prior_costs + prior_coefficients @ self._fixed_multipliers
        groups = [(prior_coefficients.T[self._is_retained], prior_means, prior_costs)]
        for index, directions in enumerate(self._nonempty_directions):
            U, C = directions.vectors, problem.compute_cost_diagonal(directions)
            LU, means = self._pairs.apply_laplacian(self._fixed_pair_weights, U), np.full(len(C), problem.n / n_pairs)
            if problem.diagonal:
                groups.append((matrix @ np.square(U[self._first] - U[self._second]), means, C + (U * LU).sum(axis=0)))
            else:
                basis, distances = self._bases[index], _compute_row_outer_products(self._pair_differences[index])
                fixed_costs = (U @ basis.inverse).T @ (LU @ basis.inverse)
                groups.append(
                    (matrix @ distances, basis.transform_costs(means), basis.transform_costs(C) + fixed_costs)
                )

        constraint_blocks, mean_blocks, cost_blocks = zip(*groups, strict=True)
        constraint_rows = sp.hstack([sp.csr_array(block) for block in constraint_blocks], format="csr")
        M = sp.vstack([constraint_rows, sp.csr_array(np.concatenate(mean_blocks, axis=None)[None])], format="csr")
        margins = problem.comparisons.margins[self.relaxation.is_retained]
        h = np.r_[-margins, np.full(self._n_constraints - len(margins), problem.delta or 0.0)]
        q = np.concatenate(cost_blocks, axis=None)
        return M[: self._n_constraints], h / self.distance_scale, q / self.cost_scale

    def build_arrays(self) -> tuple[sp.csr_array, FloatArray, FloatArray]:
        """Return A, b and c. Raise InputError if the loss is not the hinge, or A would have too many nonzeros."""
        if (loss_name := self.problem.loss.name) != "hinge":
            raise InputError(f"the SDPA format cannot hold the {loss_name} loss; use ", Parameter("loss", "hinge"))
        M, h, q = self.build_linear_maps()
        M.resize((self.n_rows, M.shape[1]))
        slack_costs = self.problem.slack_costs[self.relaxation.is_retained] / self.cost_scale
        slacks, surpluses = -sp.eye_array(self.n_rows, len(slack_costs)), sp.eye_array(self.n_rows)
        A = sp.hstack([M[:, : self.n_scalars], slacks, surpluses, M[:, self.n_scalars :]], format="csr")
        is_constant_row = np.arange(self.n_rows) >= len(h)
        surplus_costs = is_constant_row * self._constant_cost / self.objective_scale
        c = np.r_[q[: self.n_scalars], slack_costs, surplus_costs, q[self.n_scalars :]]
        return A, np.r_[h, np.ones(is_constant_row.sum())], c

    def decode_factors(self, x: FloatArray) -> tuple[FloatArray, ...]:
        """Return the factors of a primal solution, which may be x or z."""
        problem, x = self.problem, x * self.distance_scale
        prior_weights, remaining_scalars = np.split(x, [len(problem.priors)])
        remaining_blocks = x[len(x) - sum(size**2 for size in self.block_sizes) :]
        bases, factors = iter(self._bases), []
        for directions in problem.bases:
            rank = len(directions.eigenvalues)
            if problem.diagonal or not rank:
                gram_diagonal, remaining_scalars = np.split(remaining_scalars, [rank])
                F = np.diag(np.sqrt(gram_diagonal.clip(0)))
            else:
                size = (inverse := next(bases).inverse).shape[1]
                Z, remaining_blocks = np.split(remaining_blocks, [size**2])
                F = inverse @ compute_psd_root(Z.reshape(size, size))
            factors.append(problem.compute_factor(directions, F))
        return *factors, *make_prior_factors(prior_weights)

    def decode_multipliers(self, dual_values: FloatArray) -> Multipliers:
        """Return the full problem's multipliers, from the nonnegative dual values of the constraints."""
        return self.relaxation.expand_multipliers(self.cost_scale * dual_values[: self.relaxation.constraint_count])

    def generate_sdpa_lines(self) -> Iterator[str]:
        """Yield the text of SDPA's sparse format, which maximises Tr(F0 X). F0 is -c; F1, F2, ... are the rows of A."""
        A, b, c = self.build_arrays()
        yield f'"poe-cvx: the objective is {self.objective_scale!r} times the optimal value\n'
        yield f"{self.n_rows}\n{len(self.block_sizes) + 1}\n{' '.join(map(str, [-self.n_linear, *self.block_sizes]))}\n"
        yield " ".join(map(repr, b.tolist())) + "\n"
        stacked = sp.vstack([sp.csr_array(-c[None]), A], format="csc")
        offsets = np.cumsum([0, self.n_linear, *(size**2 for size in self.block_sizes)])
        for block, (start, end) in enumerate(pairwise(offsets)):
            entries = stacked[:, start:end].tocsr().tocoo()
            i, j = np.divmod(entries.col, self.block_sizes[block - 1]) if block else (entries.col, entries.col)
            is_upper = (i <= j) & (entries.data != 0)
            for matrix_index, row, column, value in zip(
                entries.row[is_upper], i[is_upper], j[is_upper], entries.data[is_upper], strict=True
            ):
                yield f"{matrix_index} {block + 1} {row + 1} {column + 1} {value:.17g}\n"


def _compute_row_outer_products(matrix: sp.csr_array) -> sp.csr_array:
    """Return each row's outer product with itself, flattened: shape (n_rows, n_columns**2)."""
    n_columns, rows = matrix.shape[1], [slice(*bounds) for bounds in pairwise(matrix.indptr)]
    data = np.concatenate([np.outer(matrix.data[row], matrix.data[row]) for row in rows], axis=None)
    indices = np.concatenate(
        [np.add.outer(matrix.indices[row] * n_columns, matrix.indices[row]) for row in rows], axis=None
    )
    indptr = np.r_[0, np.cumsum(np.diff(matrix.indptr) ** 2)]
    return sp.csr_array((data, indices, indptr), shape=(len(rows), n_columns**2))
