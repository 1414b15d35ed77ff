"""The solvers. `solve` takes a Problem and returns a Solution; all solvers terminate on the same certificate."""

from poe_cvx.solvers.dispatch import solve
from poe_cvx.solvers.solution import Progress, Solution

__all__ = ["Progress", "Solution", "solve"]
