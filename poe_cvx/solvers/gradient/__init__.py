"""The default solver: an augmented Lagrangian method on Burer-Monteiro factors. `outer_loop` states the algorithm."""

from poe_cvx.solvers.gradient.outer_loop import run_solver

__all__ = ["run_solver"]
