"""An estimate of a solve's peak memory, from the problem's dimensions."""

from poe_cvx.common.errors import Parameter
from poe_cvx.common.memory import check_memory
from poe_cvx.program.problem import Problem

ASSUMED_RANK = 200  # summed over the kernels; few optima exceed it
BYTES_PER_COMPARISON = 300
BYTES_PER_BOUNDED_PAIR = 250
BYTES_PER_COORDINATE = 100


def estimate_peak_bytes(problem: Problem, solver: str) -> int:
    iterate_bytes = BYTES_PER_COMPARISON * len(problem.comparisons) + BYTES_PER_COORDINATE * problem.n * ASSUMED_RANK
    if problem.sparse_kernel and problem.loss.is_smooth and solver == "gradient":
        return iterate_bytes + 8 * 2 * problem.n**2  # the certificate's factorisation
    n, widths = problem.n, [kernel.root.shape[1] for kernel in problem.kernels]
    if problem.diagonal or solver == "ascent":
        widths = [n] * len(widths)
    persistent_bytes = 8 * 4 * n * sum(widths)
    temporary_bytes = 8 * (3 * n + 6 * min(n, max(widths))) * max(widths)
    n_bounded_pairs = n * (n if solver == "ascent" else min(n, 6 * ASSUMED_RANK)) // 2
    diameter_bytes = 0 if problem.delta is None else BYTES_PER_BOUNDED_PAIR * n_bounded_pairs + 8 * 4 * n * n
    return persistent_bytes + temporary_bytes + diameter_bytes + iterate_bytes


def check_solver_memory(problem: Problem, solver: str) -> None:
    """Raise InputError, listing the settings that would reduce it, if the estimate exceeds the available memory."""
    alternatives = [
        (Parameter("variance", False), problem.delta is not None),
        (Parameter("diagonal", False), problem.diagonal),
        (Parameter("solver", "gradient"), solver == "ascent"),
    ]
    remedy = [part for parameter, is_applicable in alternatives if is_applicable for part in (parameter, ", or ")]
    remedy_parts = ("use ", *remedy, "fewer items, kernels or feature columns")
    check_memory(estimate_peak_bytes(problem, solver), f"solving for {problem.n:,} items", *remedy_parts)
