"""The gradient solver against the interior-point solvers CSDP and SDPA, each on one thread.

    python benchmarks/race.py DATA [--kernels tag,bio tag,cf] [--items N] [--scs SECONDS]

DATA holds aset400. Kernels whose source it lacks are skipped, such as tag,bio after `poe-cvx fetch`. The
problem is that of --paper on the training items of one fold in ten, with beta 3000 and gamma 11000. It needs the
programs `csdp`, `sdpa` and `stdbuf`, and takes a few minutes for each set of kernels. On Debian, install libopenblas0
beside coinor-csdp and sdpa, or CSDP gets a BLAS that makes it many times slower.

Times are CPU seconds, starting from the Problem. For poe-cvx they include eigendecompositions and every certificate.
The baselines are favoured: they get the sparsest known form, with only the binding diameter constraints; building and
reading it are not timed; and they reach a gap at the first iteration whose log shows it, feasible or not. Their
iterates do not depend on the tolerance, so one run gives both times.
"""

import argparse
import os
import re
import subprocess
import time
import warnings
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from threadpoolctl import threadpool_limits
from timing import print_table

from poe_cvx import DataWarning, InputError, Settings, Study, load_data
from poe_cvx.evaluation import make_folds
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.solvers import solve
from poe_cvx.solvers.relaxation import Relaxation
from poe_cvx.solvers.standard_form import StandardForm
from poe_cvx.verification import connected_subset

TARGET_GAPS = 1e-4, 1e-7
SEED = 11  # the solver was tuned on folds of seed 0
BASELINE_COMMANDS = {
    "CSDP": ["csdp", "problem.dat-s"],
    "SDPA": ["sdpa", "-ds", "problem.dat-s", "-o", "sdpa.out", "-p", "param.sdpa", "-numThreads", "1"],
}
# SDPA's defaults, except for a tighter tolerance, an initial point of the solution's scale, and no objective limits.
SDPA_PARAMETERS = "100 1e-9 1e4 2 -1e30 1e30 0.1 0.2 0.9 1e-7 NOPRINT NOPRINT NOPRINT %+10.16e"


def time_solve(problem, runs=5, **options):
    """Return the median CPU seconds and the solution. Each run starts from kernels with empty caches."""
    seconds = []
    for _ in range(runs):
        uncached_problem = replace(problem, kernels=tuple(KernelMatrix(kernel.root) for kernel in problem.kernels))
        start = time.process_time()
        solution = solve(uncached_problem, **options)
        seconds.append(time.process_time() - start)
    return median(seconds), solution


def parse_logged_gap(line, optimum, cone_order):
    """Return the relative gap in a line of a baseline's log, or None if the line is not an iteration."""
    if match := re.match(r"Iter:.*Pobj: +(\S+).*Dobj: +(\S+)", line):
        return np.ptp([*map(float, match.groups()), optimum]) / abs(optimum)
    if line.startswith("Success"):  # CSDP prints too few digits to show its last gap, which is below 1e-8
        return 0.0
    if match := re.match(r" *\d+ (\d\.\de\S+) ", line):  # SDPA's gap is its barrier parameter times cone_order
        return float(match[1]) * cone_order / abs(optimum)
    return None


def time_baseline(name, working_directory, optimum, cone_order, timeout):
    """Return the CPU seconds at which the baseline first reached each of TARGET_GAPS, within `timeout` seconds."""
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    argv, seconds_by_gap, start = ["stdbuf", "-oL", *BASELINE_COMMANDS[name]], {}, None
    with subprocess.Popen(argv, cwd=working_directory, env=env, stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout:
            if (gap := parse_logged_gap(line, optimum, cone_order)) is not None:
                cpu_seconds = sum(psutil.Process(child.pid).cpu_times()[:2])
                start = cpu_seconds if start is None else start
                seconds_by_gap = {
                    target: cpu_seconds - start for target in TARGET_GAPS if gap <= target
                } | seconds_by_gap
                if len(seconds_by_gap) == len(TARGET_GAPS) or cpu_seconds - start > timeout:
                    break
        child.kill()
    return seconds_by_gap


def compare_solvers(title, problem, scs_seconds):
    runs = {gap: time_solve(problem, 5 if gap == TARGET_GAPS[0] else 1, tol=gap) for gap in TARGET_GAPS}
    reference_solution = runs[TARGET_GAPS[-1]][1]
    multipliers = reference_solution.multipliers
    form = StandardForm(Relaxation.from_problem(problem, multipliers.pairs[multipliers.mu > 0]))
    optimum, cone_order = (
        reference_solution.certificate.objective / form.objective_scale,
        form.n_linear + sum(form.block_sizes),
    )
    times, timeout = {}, np.inf
    with TemporaryDirectory() as working_directory:
        Path(working_directory, "problem.dat-s").write_text("".join(form.generate_sdpa_lines()))
        Path(working_directory, "param.sdpa").write_text(SDPA_PARAMETERS.replace(" ", "\n") + "\n")
        for name in BASELINE_COMMANDS:
            times[name] = time_baseline(name, working_directory, optimum, cone_order, timeout)
            timeout = min(timeout, times[name].get(TARGET_GAPS[-1], np.inf))  # only the fastest baseline counts
    rows = []
    for gap, (seconds, solution) in runs.items():
        baseline_seconds = [times[name].get(gap, np.inf) for name in BASELINE_COMMANDS]
        cells = [f"{duration:.1f}" if duration < np.inf else "slower, or not reached" for duration in baseline_seconds]
        speedup = (
            f"{min(baseline_seconds) / seconds:.0f}"
            if solution.certified and min(baseline_seconds) < np.inf
            else "none"
        )
        rows.append((f"{gap:.0e}", f"{seconds:.2f}", f"{solution.certificate.gap:.1e}", *cells, speedup))
    title = f"{title}: {problem.n} items, {form.n_rows:,} rows, of which {len(form.bounded_pairs)} are diameter bounds"
    print_table(title, ["Gap", "poe-cvx", "Certified gap", *BASELINE_COMMANDS, "Speed-up"], rows)
    if scs_seconds:
        seconds, solution = time_solve(problem, 1, solver="sdp", form="reduced", max_seconds=scs_seconds)
        print(f"\nSCS, after {seconds:.1f} s ({seconds / runs[TARGET_GAPS[0]][0]:.0f}x poe-cvx): {solution.summary}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--kernels", nargs="+", default=["tag,bio", "tag,cf"])
    parser.add_argument(
        "--items", type=int, help="use a connected subset of this size, with beta and gamma scaled in proportion"
    )
    parser.add_argument(
        "--scs", type=float, metavar="SECONDS", help="also run SCS with this time limit; best with --items 100"
    )
    args = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    data = load_data(args.data)
    for kernels in args.kernels:
        try:
            study = Study.prepare(data, Settings(tuple(kernels.split(",")), paper=True, seed=SEED))
        except InputError as error:
            print(f"\nSkipped {kernels}: {error}")
            continue
        study = make_folds(study, 10, "items")[0].make_training_study(study)
        item_fraction = args.items / len(study.items) if args.items else 1
        if args.items:
            study = study.subset(
                connected_subset(study.survey.comparisons.pairs, args.items, np.random.default_rng(SEED))
            )
        problem = replace(study.pose().problem, beta=3000 * item_fraction, gamma=11000 * item_fraction)
        with threadpool_limits(1):
            compare_solvers(kernels, problem, args.scs)


if __name__ == "__main__":
    main()
