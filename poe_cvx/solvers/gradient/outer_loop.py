"""An augmented Lagrangian method on low-rank factors (Burer and Monteiro), in the symbols of docs/mathematics.md.

Kernel p gives the centred coordinates U^p F^p, with Gram matrix G^p = F^p F^p' in its eigenvectors U^p, and cost matrix
C^p = diag(gamma / eigenvalues - 2n). Prior q has the weight lambda_q = F_q^2. Each constraint r in the working set has
a value v_r(F), which is positive when it is violated, a multiplier 0 <= y_r <= u_r and a penalty rho_r:

    comparison c:        v = m_c + d(closer_c) - d(farther_c),    y = alpha_c,    u = beta w_c
    diameter of (i, j):  v = d(i,j) - Delta,                      y = mu_ij,      u = infinity

The inner loop minimises the augmented Lagrangian of the negated objective,

    A(F; y, rho) = sum_p <C^p, F^p F^p'> + gamma sum_q kappa_q lambda_q + sum_r phi_r(v_r(F))
    phi_r'(v)    = clip(y_r + rho_r v, 0, u_r)

Under the logistic loss a comparison needs no penalty: phi(v) = u log(1 + exp(v)). One outer iteration is

    1. F <- a few preconditioned L-BFGS steps on A(.; y, rho)                          inner_loop.py
    2. y <- clip(y + rho v(F), 0, u), a projected gradient step on the dual            constraints.py
    3. update the working set of diameter constraints                                  ../working_set.py
    4. estimate the primal and dual errors, and adapt rho to balance them              penalty_control.py

Every few outer iterations is a checkpoint. It drops negligible columns of F^p, and adds eigenvectors with negative
eigenvalues of the dual slack matrix S^p = C^p + U^p' L(y) U^p, where L(y) is the Laplacian of the multipliers
(factors.py). The estimated gap decides when to compute a certificate; only a certified gap counts as convergence.

A large problem with the design kernel and a smooth loss needs neither penalties nor U: see sparse.py.
"""

from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import numpy as np

from poe_cvx.program.problem import Problem
from poe_cvx.solvers import linear
from poe_cvx.solvers.gradient.state import WARMUP_CHECKPOINTS, SolverState
from poe_cvx.solvers.solution import Incumbent, Solution

# After the warm-up, a checkpoint is due once both intervals have passed.
CHECKPOINT_INTERVAL_ITERATIONS = 70
CHECKPOINT_INTERVAL_OUTER_ITERATIONS = 3
CERTIFY_GAP_REDUCTION_FACTOR = 5.0  # certify when the estimated gap is this many times below the certified gap
MAX_CHECKPOINTS_WITHOUT_CERTIFICATE = 3
MIN_FLOAT32_GAP = 4e-5
MAX_STALLED_ITERATIONS = 4000  # in addition to as many iterations as the last progress took

# Iterations after which to fall back on an interior-point method, which is insensitive to ill-conditioning.
LP_FALLBACK_ITERATION = 350
LP_EARLY_FALLBACK_ITERATION = 70  # applies while the multipliers are far from dual feasible
SDP_FALLBACK_ITERATION = 3000
MAX_SDP_FALLBACK_ITEMS = 30
MAX_SDP_FALLBACK_ENTRIES = 2000  # summed over all G^p; Clarabel takes seconds at this size


def run_solver(problem: Problem, incumbent: Incumbent, start: Solution | None = None) -> None:
    """Run the augmented Lagrangian method until `incumbent` has a stop reason or the gap stalls.

    Parameters
    ----------
    problem : Problem
        The program to solve.
    incumbent : Incumbent
        Receives the iterates and the iteration count, and holds the tolerance and the limits.
    start : Solution, optional
        A warm start, with factors and multipliers of the shapes that `problem` requires.
    """
    incumbent.method = "gradient solver"
    if (kernel := problem.sparse_kernel) and problem.loss.is_smooth:
        from poe_cvx.solvers.gradient import sparse  # LOBPCG is slow to import

        return sparse.run_solver(problem, kernel, incumbent, start)
    for dtype in (np.float32, np.float64):  # extreme beta or gamma can overflow float32
        with np.errstate(over="raise", invalid="raise"), suppress(FloatingPointError, np.linalg.LinAlgError):
            return _run_outer_loop(problem, incumbent, SolverState(problem, start, dtype))
    return None


def _run_outer_loop(problem: Problem, incumbent: Incumbent, state: SolverState) -> None:
    certified, estimated = _StallTracker(), _StallTracker()
    last_certified_checkpoint, has_run_fallback = 0, False
    for checkpoint in count(WARMUP_CHECKPOINTS if state.is_warm_started else 1):
        max_outer_iterations = 1 if checkpoint <= WARMUP_CHECKPOINTS else 2 if problem.diagonal else checkpoint - 1
        first_iteration = incumbent.iterations
        for outer_iteration in range(1, max_outer_iterations + 1):
            multipliers, estimated_gap = state.run_outer_iteration(incumbent)
            estimated.record_gap(estimated_gap, incumbent.iterations)
            is_checkpoint_due = (
                outer_iteration >= CHECKPOINT_INTERVAL_OUTER_ITERATIONS
                and incumbent.iterations >= first_iteration + CHECKPOINT_INTERVAL_ITERATIONS
            )
            if incumbent.stop_reason or estimated_gap <= incumbent.tol or is_checkpoint_due:
                break
        certification_threshold = max(incumbent.tol, min(incumbent.certificate.gap, 0.1) / CERTIFY_GAP_REDUCTION_FACTOR)
        is_certificate_due = checkpoint > last_certified_checkpoint + MAX_CHECKPOINTS_WITHOUT_CERTIFICATE
        if incumbent.stop_reason or estimated_gap <= certification_threshold or is_certificate_due:
            incumbent.update(state.compute_factors(), multipliers)
            last_certified_checkpoint = checkpoint
        if not (incumbent.stop_reason or has_run_fallback):
            has_run_fallback = _run_interior_point_fallback(problem, incumbent, state)
        certified.record_gap(incumbent.certificate.gap, incumbent.iterations)
        if incumbent.stop_reason or incumbent.iterations > 2 * certified.iteration + MAX_STALLED_ITERATIONS:
            return
        best_gap = max(min(certified.gap, estimated.gap), 0)
        last_progress_iteration = max(certified.iteration, estimated.iteration)
        if best_gap < MIN_FLOAT32_GAP or incumbent.iterations > last_progress_iteration + MAX_STALLED_ITERATIONS // 5:
            state.dtype = np.float64
        if checkpoint <= WARMUP_CHECKPOINTS:
            state.rescale_initial_iterate()
        state.update_ranks(remaining_digits=float(np.log10(1 + best_gap / incumbent.tol)))


@dataclass
class _StallTracker:
    """The gap and the iteration of the last decrease of the gap by at least 10%."""

    gap: float = np.inf
    iteration: int = 0

    def record_gap(self, gap: float, iteration: int) -> None:
        if gap < 0.9 * self.gap:
            self.gap, self.iteration = gap, iteration


def _run_interior_point_fallback(problem: Problem, incumbent: Incumbent, state: SolverState) -> bool:
    """Run an interior-point method if the problem is small enough and convergence is slow. Return whether it ran."""
    is_lp = linear.is_tractable_lp(problem)
    if is_lp:
        is_infeasible = state.controller.is_far_from_dual_feasible
        fallback_iteration: float = LP_EARLY_FALLBACK_ITERATION if is_infeasible else LP_FALLBACK_ITERATION
    else:
        entry_count = sum(len(basis.eigenvalues) ** 2 for basis in problem.bases)
        is_small = problem.n <= MAX_SDP_FALLBACK_ITEMS and entry_count <= MAX_SDP_FALLBACK_ENTRIES
        fallback_iteration = SDP_FALLBACK_ITERATION if is_small and incumbent.allow_cvxpy_fallback else np.inf
    if incumbent.iterations <= fallback_iteration:
        return False
    try:
        with suppress(FloatingPointError, np.linalg.LinAlgError):
            if is_lp:
                linear.run_solver(problem, incumbent, state.compute_lp_variables())
            else:
                from poe_cvx.solvers import sdp  # CVXPY is slow to import

                sdp.run_solver(problem, incumbent, None, "CLARABEL", "reduced")
    finally:  # also on KeyboardInterrupt
        incumbent.method = "gradient solver and interior point"
    return True
