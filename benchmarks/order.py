"""How the time to build the partial order scales with the number of triplets, of which 10% are reversed.

python benchmarks/order.py
"""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import POE_CVX_EXECUTABLE, print_table, time_process

from poe_cvx.order import build_partial_order
from poe_cvx.program.comparisons import Comparisons

N_ITEMS, ERROR_RATE = 1000, 0.1


def make_noisy_triplets(n_triplets):
    rng = np.random.default_rng(0)
    points, triplets = rng.normal(size=(N_ITEMS, 5)), rng.integers(N_ITEMS, size=(n_triplets, 3))
    is_swapped = (Comparisons.from_rows(triplets).compute_distance_differences(points) < 0) ^ (
        rng.random(n_triplets) < ERROR_RATE
    )
    triplets[is_swapped] = triplets[is_swapped][:, [0, 2, 1]]
    return triplets


def time_audit_command(data_directory):
    before = os.times()
    time_process(POE_CVX_EXECUTABLE, "audit", "--data", data_directory, "--json")
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def benchmark_partial_order(n_triplets):
    triplets = make_noisy_triplets(n_triplets)
    with TemporaryDirectory() as data_directory:
        np.savetxt(
            Path(data_directory, "triplets.csv"), triplets, "i%d", ",", header="anchor,closer,farther", comments=""
        )
        # The minimum of three runs, since the first may include numba compilation.
        audit_seconds = min(time_audit_command(data_directory) for _ in range(3))
    start = time.process_time()
    diameter = build_partial_order(Comparisons.from_rows(triplets)).diameter
    return f"{n_triplets:,}", f"{audit_seconds:.2f}", f"{time.process_time() - start:.2f}", f"{diameter:g}"


if __name__ == "__main__":
    header = ["Rows", "audit, whole command, CPU s", "The diameter alone, CPU s", "Diameter"]
    print_table(f"{N_ITEMS:,} synthetic items", header, map(benchmark_partial_order, (100_000, 1_000_000)))
