"""A script for the SIGINT test: it prints "started" on entering SCS, and then runs a long solve."""

import signal

import scs

from poe_cvx.bench.synthetic import make_synthetic_problem
from poe_cvx.solvers import solve

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    original_solve = scs.SCS.solve
    scs.SCS.solve = lambda *args, **kwargs: print("started", flush=True) or original_solve(*args, **kwargs)  # noqa: T201
    solve(make_synthetic_problem(50, 500), "sdp", tol=1e-9)
