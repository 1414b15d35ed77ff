"""Primal-dual projected gradient (PDHG; Chambolle and Pock, 2011), in the symbols of docs/mathematics.md.

It extends the paper's projected gradient step on W with one on the multipliers y = (alpha, mu). The primal variable G
has a block G^p for each kernel, and a diagonal block of prior weights. The constraint values A(G) + b are
m_c + d(closer_c) - d(farther_c) and d(i,j) - Delta, and u is beta w_c for alpha and infinity for mu. It solves

    min over G PSD   max over 0 <= y <= u    <C, G> + y'(A(G) + b)

which minimises the negated objective. Iteration k after a restart at (G0, y0), with step sizes tau and rho, is

    G+     = project_psd(G - tau (C + A*(y)))
    y+     = clip(y + rho (A(2 G+ - G) + b), 0, u)
    (G, y) <- (k (2 (G+, y+) - (G, y)) + (G0, y0)) / (k + 1)        reflected Halpern iteration (Lu and Yang, 2024)

Under the logistic loss the proximal map of its conjugate replaces the clip. Each restart rebalances tau against rho,
and updates the working set of diameter constraints.
"""

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.program.loss import HINGE
from poe_cvx.program.problem import Problem, make_prior_factors
from poe_cvx.solvers.solution import Incumbent, Solution, compute_psd_root
from poe_cvx.solvers.working_set import WorkingSet

DEFAULT_MAX_ITERATIONS = 20_000  # applies if neither max_iter nor max_seconds is given
CERTIFICATE_INTERVAL_ITERATIONS = 50
RESTART_INTERVAL_FRACTION = 0.15  # of the iterations so far
PDHG_SCREENING_TOLERANCE = 0.2  # pairs with d > (1 - this) Delta enter the working set
GAMMA_TOLERANCE_FRACTION = 0.4  # of the tolerance, spent on lowering gamma so that the multipliers need no repair


class _ScaledProblem:
    """The operator A, the offsets b and the costs C after diagonal preconditioning, and a dual step size per row.

    Kernel p's Gram matrix is basis G^p basis', for a basis in which all directions have costs of similar magnitude.
    """

    def __init__(self, problem: Problem, working_set: WorkingSet) -> None:
        self._problem, self._working_set, n_comparisons = problem, working_set, len(problem.comparisons)
        costs = [problem.compute_cost_diagonal(kernel_basis) for kernel_basis in problem.bases]
        self._scales = [(np.abs(cost) + problem.variance_coefficient) ** -0.5 for cost in costs]
        self._bases = [
            kernel_basis.vectors * scale for kernel_basis, scale in zip(problem.bases, self._scales, strict=True)
        ]
        # Approximate squared norms of the rows of A.
        row_norms = working_set.abs_matrix @ sum(
            working_set.pairs.compute_distances(basis) ** 2 for basis in self._bases
        )
        prior_norms = np.square(working_set.prior_coefficients[:, :n_comparisons]).sum(axis=1).clip(1)
        self._prior_scales = np.sqrt(row_norms[:n_comparisons].mean() / prior_norms)
        self._prior_coefficients = working_set.prior_coefficients * self._prior_scales[:, None]
        self._trace_costs = [
            (cost + problem.variance_coefficient) * scale**2 for cost, scale in zip(costs, self._scales, strict=True)
        ]
        self._trace_costs.append(problem.prior_costs * self._prior_scales)
        self._variance_gains: list[FloatArray] = [
            *(problem.variance_coefficient * scale**2 for scale in self._scales),
            np.zeros(1),
        ]
        n_bounds = len(row_norms) - n_comparisons
        self.b = np.r_[problem.comparisons.margins, np.full(n_bounds, -(problem.delta or 0))]
        self.dual_step_sizes = 1 / (row_norms + row_norms.mean() / 100 + 1e-300)
        self.dual_step_sizes[n_comparisons:] *= min(1.0, n_comparisons / max(n_bounds, 1))
        self.dual_step_sizes /= self._estimate_squared_operator_norm()

    def _estimate_squared_operator_norm(self) -> float:
        """Overestimate |diag(dual_step_sizes)^(1/2) A|^2 by power iteration. Convergence needs it to be at most 1."""
        y, sqrt_steps = np.random.default_rng(0).normal(size=len(self.b)), np.sqrt(self.dual_step_sizes)
        for _ in range(15):
            y = sqrt_steps * self.apply_operator(self.apply_adjoint(sqrt_steps * y / (np.linalg.norm(y) or 1)))
        return 1.1 * float(np.linalg.norm(y)) or 1.0

    def compute_cost_matrices(self, gamma_perturbation: float) -> list[FloatArray]:
        """Return the blocks of C, with gamma multiplied by 1 - `gamma_perturbation`."""
        return [
            np.diag((1 - gamma_perturbation) * cost - gain)
            for cost, gain in zip(self._trace_costs, self._variance_gains, strict=True)
        ]

    def apply_operator(self, G: list[FloatArray]) -> FloatArray:
        """Return A(G): d(closer) - d(farther) for each comparison, then d for each bounded pair."""
        gram = np.sum([basis @ Gp @ basis.T for basis, Gp in zip(self._bases, G, strict=False)], axis=0)
        i, j = self._working_set.pairs.first, self._working_set.pairs.second
        distances = gram[i, i] + gram[j, j] - 2 * gram[i, j]
        return self._working_set.matrix @ distances + G[-1].diagonal() @ self._prior_coefficients

    def apply_adjoint(self, y: FloatArray) -> list[FloatArray]:
        """Return the blocks of A*(y)."""
        pair_weights = self._working_set.matrix.T @ y
        blocks = [basis.T @ self._working_set.pairs.apply_laplacian(pair_weights, basis) for basis in self._bases]
        if self._problem.diagonal:
            blocks = [np.diag(block.diagonal()) for block in blocks]
        return [*blocks, np.diag(self._prior_coefficients @ y)]

    def compute_factors(self, F: list[FloatArray]) -> tuple[FloatArray, ...]:
        """Return the factors N^p and the priors' factors, for the blocks G^p = F^p F^p'."""
        blocks = zip(self._problem.bases, self._scales, F, strict=False)
        factors = (
            self._problem.compute_factor(kernel_basis, scale[:, None] * Fp) for kernel_basis, scale, Fp in blocks
        )
        return (*factors, *make_prior_factors(self._prior_scales * np.square(F[-1]).sum(axis=1)))


def run_solver(problem: Problem, incumbent: Incumbent, start: Solution | None = None) -> None:
    """Run PDHG from zero until `incumbent` has a stop reason or, without limits, for `DEFAULT_MAX_ITERATIONS`.

    Parameters
    ----------
    problem : Problem
        The program to solve.
    incumbent : Incumbent
        Receives an iterate every `CERTIFICATE_INTERVAL_ITERATIONS`, and holds the tolerance and the limits.
    start : Solution, optional
        Ignored: this solver has no warm start.
    """
    incumbent.method = "projected gradient"
    n_comparisons = len(problem.comparisons)
    working_set = WorkingSet(problem, np.arange(1, problem.n if problem.is_variance_dominant else 1))
    scaled, gamma_perturbation = _ScaledProblem(problem, working_set), 0.0
    G = [np.zeros_like(Cp) for Cp in scaled.compute_cost_matrices(0)]
    y: FloatArray = np.zeros(len(working_set.upper_bounds))
    distance_scale = problem.delta if problem.delta and problem.is_variance_dominant else problem.distance_scale
    tau = scaled.dual_step_sizes.mean() * distance_scale / problem.slack_costs.mean()

    while not incumbent.stop_reason and (incumbent.has_limits or incumbent.iterations < DEFAULT_MAX_ITERATIONS):
        G0, y0, C, rho = G, y, scaled.compute_cost_matrices(gamma_perturbation), scaled.dual_step_sizes / tau
        n_intervals = 1 + int(RESTART_INTERVAL_FRACTION * incumbent.iterations / CERTIFICATE_INTERVAL_ITERATIONS)
        for k in range(1, CERTIFICATE_INTERVAL_ITERATIONS * n_intervals + 1):
            incumbent.iterations += 1
            F = [
                compute_psd_root(Gp - tau * (Cp + adjoint), problem.diagonal)
                for Gp, Cp, adjoint in zip(G, C, scaled.apply_adjoint(y), strict=True)
            ]
            G_extrapolated: list[FloatArray] = [2 * Fp @ Fp.T - Gp for Fp, Gp in zip(F, G, strict=True)]
            unprojected = y + rho * (scaled.apply_operator(G_extrapolated) + scaled.b)
            y_next = HINGE.apply_conjugate_prox(unprojected, working_set.upper_bounds, rho)
            y_next[:n_comparisons] = problem.loss.apply_conjugate_prox(
                unprojected[:n_comparisons], problem.slack_costs, rho[:n_comparisons]
            )
            G = [(k * Gp + G0p) / (k + 1) for Gp, G0p in zip(G_extrapolated, G0, strict=True)]
            y = (k * (2 * y_next - y) + y0) / (k + 1)
            if k % CERTIFICATE_INTERVAL_ITERATIONS == 0 or incumbent.stop_reason:
                incumbent.update(scaled.compute_factors(F), working_set.to_multipliers(y_next))
                if incumbent.stop_reason:
                    return

        G, y, certificate = [Fp @ Fp.T for Fp in F], y_next, incumbent.certificate
        gap_budget = GAMMA_TOLERANCE_FRACTION * incumbent.tol * certificate.gap_denominator
        gamma_perturbation = gap_budget / max(certificate.trace, certificate.gap_denominator / 100)
        # Move tau towards the ratio of the primal and dual displacements since the last restart.
        primal_displacement = np.sqrt(sum(np.square(Gp - G0p).sum() for Gp, G0p in zip(G, G0, strict=True)))
        if primal_displacement and (dual_displacement := np.linalg.norm((y - y0) / np.sqrt(scaled.dual_step_sizes))):
            tau = float(np.sqrt(tau * primal_displacement / dual_displacement))
        else:
            tau *= 4 if primal_displacement else 1 / 4
        factors = scaled.compute_factors(F)
        updated = working_set.update(
            problem.place(factors), problem.compute_prior_weights(factors), y, PDHG_SCREENING_TOLERANCE
        )
        if updated is not working_set:
            y, working_set, scaled = updated.remap_values(working_set, y), updated, _ScaledProblem(problem, updated)
