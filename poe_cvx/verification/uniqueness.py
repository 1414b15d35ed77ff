"""Whether a program's optimal distances are unique, from ranks and complementarity. See docs/proof.md.

For feasible multipliers, the gap of any feasible point is a sum of nonnegative products, each of a multiplier and a
slack. So a small gap confines every optimum to one face of the feasible set:

- each kernel's Gram matrix is B Z B', with Z semidefinite, where B spans the null space of S;
- a comparison with 0 < alpha_c < beta w_c, and a pair with mu_ij > 0, keep their value.

The distances are unique if no move within that face changes them. They are not if a move gives a second optimum.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poe_cvx.certificate import MAX_COST_RATIO, Certificate, PrimalRay, repair_multipliers
from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.model import Model
from poe_cvx.program.pairs import convert_gram_to_distances, encode_pairs
from poe_cvx.program.problem import Problem, make_prior_factors
from poe_cvx.solvers import Solution, solve
from poe_cvx.solvers.solution import compute_psd_root

DISTANCE_RTOL = 1e-2  # a change of squared distance below this fraction of the mean is not resolved
REFINED_TOLERANCE = 1e-8
MAX_REFINED_GAP = 1e-6  # with a larger gap, nothing is concluded
MAX_REFINEMENT_ITERATIONS = 1_000
RANK_RTOL = 1e-3  # relative singular value below which the equalities do not restrict a direction
# Limits on the work, past which the result is None.
MAX_ITEMS = 1_000
MAX_FACE_DIMENSION = 2_500
MAX_SEARCH_DIMENSION = 200
MAX_ROWS = 5_000  # of equalities, and of each kind of inequality; omitting rows can only enlarge the face


@dataclass(frozen=True)
class Uniqueness:
    """The result of `check_uniqueness`.

    Attributes
    ----------
    unique : bool or None
        Whether all optima have the same distances; None if the test cannot tell.
    reason : str
        The evidence, or why there is none.
    """

    unique: bool | None
    reason: str


class _Block(NamedTuple):
    """A term B Z B' of a kernel's Gram matrix, with B = U `vectors` in the kernel's basis U."""

    kernel_index: int
    vectors: FloatArray
    item_vectors: FloatArray  # B, with orthonormal columns
    Z: FloatArray


class _Face:
    """The face of optimal points. A move has the upper triangle of each block's Z, then each free prior's weight."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        self.problem, self.prior_weights = problem, problem.compute_prior_weights(solution.factors)
        self.distances = _compute_distances(problem, solution.factors)
        self.scale = max(problem.distance_scale, float(self.distances.mean()))
        self.multipliers, self._mu_shift, bound = repair_multipliers(problem, solution.multipliers)
        gap = max(bound - solution.certificate.objective, 1e-12 * solution.certificate.gap_denominator)
        # A multiplier above this keeps its slack below DISTANCE_RTOL * scale at every optimum.
        self._threshold = gap / (DISTANCE_RTOL * self.scale)
        alpha, bounded_pairs, mu = self.multipliers
        self._pairs, matrix = problem.build_constraint_matrix(
            encode_pairs(bounded_pairs[:, 0], bounded_pairs[:, 1], problem.n)
        )
        self._pair_weights = matrix.T @ np.concatenate([alpha, mu])
        self.blocks = [
            block
            for index in range(len(problem.kernels))
            for block in self._find_blocks(index, solution.factors[index])
        ]
        prior_slacks = [
            cost + self._pair_weights @ prior.compute_distances(self._pairs) + self._mu_shift * prior.distance_sum
            for prior, cost in zip(problem.priors, problem.prior_costs, strict=True)
        ]
        self.free_priors = np.flatnonzero(np.less_equal(prior_slacks, self._threshold))
        self.sizes = [len(block.Z) for block in self.blocks] + [1] * len(self.free_priors)
        self.dimension = _count_entries(self.sizes)

    def _find_blocks(self, kernel_index: int, factor: FloatArray) -> list[_Block]:
        problem, basis = self.problem, self.problem.bases[kernel_index]
        U = basis.vectors
        ULU = U.T @ self._pairs.apply_laplacian(self._pair_weights, U)
        max_cost = MAX_COST_RATIO * (problem.variance_coefficient + np.abs(ULU).max(initial=0) + self._threshold)
        S = ULU + np.diag(np.minimum(problem.compute_cost_diagonal(basis), max_cost) + problem.n * self._mu_shift)
        if problem.diagonal:
            values = np.square(factor).sum(axis=0)[basis.column_indices] * basis.column_norms**2
            return [
                _Block(kernel_index, np.eye(len(S), 1, -index), U[:, [index]], values[index].reshape(1, 1))
                for index in np.flatnonzero(S.diagonal() <= self._threshold).tolist()
            ]
        eigenvalues, eigenvectors = np.linalg.eigh(S)
        vectors = eigenvectors[:, eigenvalues <= self._threshold]
        B = U @ vectors
        F = B.T @ problem.kernels[kernel_index].compute_coordinates(factor)
        return [_Block(kernel_index, vectors, B, F @ F.T)] if B.size else []

    @cached_property
    def _prior_distances(self) -> list[FloatArray]:
        """Each free prior's distances per unit of its entry in a move, which is comparable to a unit of Z."""
        return [self.problem.priors[index].to_dense() / self.problem.n for index in self.free_priors]

    @property
    def matrices(self) -> list[FloatArray]:
        """The current value of each semidefinite variable."""
        prior_entries = self.problem.n * self.prior_weights[self.free_priors]
        return [*(block.Z for block in self.blocks), *prior_entries.reshape(-1, 1, 1)]

    def build_pair_map(self, pairs: IntArray) -> FloatArray:
        """Return the matrix from a move to the change in the distances of `pairs`, which has shape (n_pairs, 2)."""
        first, second = pairs.T
        columns = []
        for block in self.blocks:
            differences = block.item_vectors[first] - block.item_vectors[second]
            i, j = np.triu_indices(len(block.Z))
            columns.append(differences[:, i] * differences[:, j] * np.where(i == j, 1, 2**0.5))
        return np.column_stack([*columns, *(distances[first, second] for distances in self._prior_distances)])

    def build_comparison_map(self, indices: IntArray) -> FloatArray:
        """Return the matrix from a move to the change in the violations of the comparisons at `indices`."""
        pairs = self.problem.comparisons.pairs[indices]
        return self.build_pair_map(pairs[:, :2]) - self.build_pair_map(pairs[:, 2:])

    def split_move(self, move: FloatArray) -> list[FloatArray]:
        """Return the change in each of `matrices`. Any further axes of `move` are kept."""
        changes: list[FloatArray] = []
        start = 0
        for size in self.sizes:
            i, j = np.triu_indices(size)
            change = np.empty((size, size, *move.shape[1:]))
            change[i, j] = change[j, i] = (move[start : start + len(i)].T * np.where(i == j, 1, 0.5**0.5)).T
            changes.append(change)
            start += len(i)
        return changes

    def compute_distance_change(self, move: FloatArray) -> float:
        """Return the largest change of any squared distance."""
        changes = self.split_move(move)
        total = np.zeros_like(self.distances)
        for block, change in zip(self.blocks, changes, strict=False):
            total += convert_gram_to_distances(block.item_vectors @ change @ block.item_vectors.T)
        for distances, change in zip(self._prior_distances, changes[len(self.blocks) :], strict=True):
            total += change * distances
        return float(np.abs(total).max())

    @cached_property
    def is_fixed(self) -> np.ndarray:
        """Whether each comparison has the same violation at every optimum, as under any strictly convex loss."""
        alpha = self.multipliers.alpha
        return (np.minimum(alpha, self.problem.slack_costs - alpha) > self._threshold) | self.problem.loss.is_smooth

    def find_free_moves(self) -> FloatArray:
        """Return an orthonormal basis of the moves that keep every equality, of shape (dimension, n_moves)."""
        fixed_indices = np.random.default_rng(0).permutation(np.flatnonzero(self.is_fixed))[:MAX_ROWS]
        fixed_pairs = self.multipliers.pairs[self.multipliers.mu > self._threshold][:MAX_ROWS]
        A = np.vstack([self.build_comparison_map(fixed_indices), self.build_pair_map(fixed_pairs)])
        eigenvalues, eigenvectors = np.linalg.eigh(A.T @ A)
        return eigenvectors[:, eigenvalues <= RANK_RTOL**2 * max(eigenvalues[-1], self.problem.n**-2)]

    def find_extreme_moves(self, free_moves: FloatArray) -> list[FloatArray] | None:
        """Return the two moves within the face that are extreme along a random direction; None if the solver fails."""
        import cvxpy as cp  # slow to import

        problem, y = self.problem, cp.Variable(free_moves.shape[1])  # in units of `scale`
        constraints = [
            Z / self.scale + cp.reshape(changes.reshape(Z.size, -1) @ y, Z.shape, order="C")
            >> -MAX_REFINED_GAP * np.eye(len(Z))
            for Z, changes in zip(self.matrices, self.split_move(free_moves), strict=True)
        ]
        a, b, c, d = problem.comparisons.pairs.T
        violations = (problem.comparisons.margins + self.distances[a, b] - self.distances[c, d]) / self.scale
        indices = np.flatnonzero(~self.is_fixed)
        indices = indices[np.argsort(np.abs(violations[indices]))[:MAX_ROWS]]
        signs = np.where(self.multipliers.alpha > problem.slack_costs / 2, -1, 1)[indices]  # the side of the kink
        rows, limits = [signs[:, None] * self.build_comparison_map(indices)], [-signs * violations[indices]]
        if problem.delta:
            pairs = np.column_stack(np.triu_indices(problem.n, 1))
            pairs = pairs[np.argsort(-self.distances[tuple(pairs.T)])[:MAX_ROWS]]
            rows.append(self.build_pair_map(pairs))
            limits.append((problem.delta - self.distances[tuple(pairs.T)]) / self.scale)
        if len(upper_limits := np.concatenate(limits).clip(0) + MAX_REFINED_GAP):
            constraints.append(np.vstack(rows) @ free_moves @ y <= upper_limits)
        direction, moves = np.random.default_rng(0).normal(size=y.size), []
        for sign in (1, -1):
            program = cp.Problem(cp.Maximize(sign * direction @ y), constraints)
            try:
                with warnings.catch_warnings(action="ignore"):  # the status is checked below
                    program.solve("CLARABEL")
            except cp.SolverError:
                return None
            if program.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
                return None
            moves.append(self.scale * free_moves @ np.asarray(y.value))
        return moves

    def make_factors(self, move: FloatArray) -> tuple[FloatArray, ...]:
        """Return the primal point after `move`."""
        problem = self.problem
        matrices = [Z + change for Z, change in zip(self.matrices, self.split_move(move), strict=True)]
        columns = [[np.empty((len(basis.eigenvalues), 0))] for basis in problem.bases]
        for block, Z in zip(self.blocks, matrices, strict=False):
            columns[block.kernel_index].append(block.vectors @ compute_psd_root(Z))
        weights = np.zeros(len(problem.priors))
        weights[self.free_priors] = np.ravel(matrices[len(self.blocks) :]).clip(0) / problem.n
        factors = (problem.compute_factor(basis, np.hstack(F)) for basis, F in zip(problem.bases, columns, strict=True))
        return (*factors, *make_prior_factors(weights))


def check_uniqueness(model: Model) -> Uniqueness:
    """Test whether every optimum of a model's program has the same distances.

    The test is numerical, and not a proof. It first continues the solve to a gap of 1e-8, and leaves `model` as it is.

    Parameters
    ----------
    model : Model

    Returns
    -------
    Uniqueness
    """
    problem = model.problem
    if model.solution.stopped == "rank":
        return Uniqueness(None, "a fit of fixed rank is not an optimum of the convex program")
    ranks = [1] * sum(model.ranks.values()) if problem.diagonal else list(model.ranks.values())
    if problem.n > MAX_ITEMS or _count_entries(ranks) > MAX_FACE_DIMENSION:
        limits = f"{MAX_ITEMS:,} items and {MAX_FACE_DIMENSION:,} entries r (r + 1) / 2 for ranks r"
        return Uniqueness(None, f"the test is limited to {limits}")
    solution = model.solution
    if solution.certificate.gap > REFINED_TOLERANCE:
        try:
            solution = solve(problem, tol=REFINED_TOLERANCE, max_iter=MAX_REFINEMENT_ITERATIONS, start=solution)
        except InputError as error:  # too little memory, which must not fail the rest of a verification
            return Uniqueness(None, str(error))
    if solution.stopped == "interrupted" and solution is not model.solution:
        raise KeyboardInterrupt
    if not solution.certificate.gap <= MAX_REFINED_GAP:
        return Uniqueness(
            None, f"the gap did not fall to {MAX_REFINED_GAP:g} in {solution.iterations:,} more iterations"
        )
    return _analyze_face(_Face(problem, solution), solution.certificate)


def _analyze_face(face: _Face, certificate: Certificate) -> Uniqueness:
    if not face.dimension:
        return Uniqueness(True, "the multipliers allow only W = 0")
    if face.dimension > MAX_FACE_DIMENSION:
        return Uniqueness(None, f"the multipliers leave {face.dimension:,} entries of W free, too many to test")
    free_moves = face.find_free_moves()
    free_count = free_moves.shape[1]
    # If any free move changes a distance, a random combination does. Equal kernels can trade W and change none.
    random_move = free_moves @ np.random.default_rng(0).normal(size=free_count)
    if face.compute_distance_change(random_move) <= RANK_RTOL / face.problem.n:
        return Uniqueness(True, "the ranks and the active constraints determine every distance")
    undecided = Uniqueness(
        None, f"the active constraints leave {free_count:,} directions free, but no second optimum was found"
    )
    moves = face.find_extreme_moves(free_moves) if free_count <= MAX_SEARCH_DIMENSION else None
    if moves is None:
        return undecided
    move = max(moves, key=face.compute_distance_change)
    if face.compute_distance_change(move) <= DISTANCE_RTOL * face.scale:
        return Uniqueness(True, "the ranks, the active constraints and the inequalities determine every distance")
    # Half the move is strictly inside the face, and so is not affected by the solver's tolerance.
    factors, terms = PrimalRay(face.problem, face.make_factors(move / 2)).find_best_point()
    change = np.abs(_compute_distances(face.problem, factors) - face.distances).max()
    gap = Certificate(*terms, certificate.bound, certificate.tie_cost).gap
    if gap <= MAX_REFINED_GAP and change > DISTANCE_RTOL * face.scale:
        comparison = (
            f"squared distances that differ by up to {change:.3g}, where their mean is {face.distances.mean():.3g}"
        )
        return Uniqueness(False, f"two solutions, each with a gap below {MAX_REFINED_GAP:g}, have {comparison}")
    return undecided


def _count_entries(sizes: list[int]) -> int:
    return sum(size * (size + 1) // 2 for size in sizes)


def _compute_distances(problem: Problem, factors: tuple[FloatArray, ...]) -> FloatArray:
    points, weights = problem.place(factors), problem.compute_prior_weights(factors)
    prior_distances = (weight * prior.to_dense() for weight, prior in zip(weights, problem.priors, strict=True))
    return sum(prior_distances, convert_gram_to_distances(points @ points.T))
