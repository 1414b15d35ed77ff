"""The solvers compared with those of a released version, on the same problems and one thread.

    python benchmarks/solver.py SHARED RELEASED [--only CASE ...]

SHARED holds data/aset400, data/things and data/zappos. RELEASED is a checkout of f72d63b, whose dependencies must be
installed too. Its timeout is five times the current version's time. The versions alternate; each minimum counts.
All cases take about twenty minutes. race.py has the interior-point solvers, and order.py has `audit`.
"""

import argparse
import json
import os
import subprocess
import sys
import warnings
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits
from timing import print_table, time_call

from poe_cvx import Settings, Study, load_data
from poe_cvx.bench.synthetic import make_synthetic_problem
from poe_cvx.evaluation import make_folds
from poe_cvx.model.fitting import fit_embedding
from poe_cvx.model.warm_start import make_warm_start
from poe_cvx.solvers import solve
from poe_cvx.verification import connected_subset

SEED = 11
RELEASED_TIMEOUT_FACTOR = 5  # times the current version's seconds
SOLVE_TIMEOUT_SECONDS = 90  # for the current version
MAX_REPEATS = 3
CASE_BUDGET_SECONDS = 60  # no further repeat starts once a case has taken this long
CLI_SCRIPT = "from poe_cvx.commands import main; main()"
SOLVE_SCRIPT = """
import json, sys, time
import numpy as np
from poe_cvx.model.fitting import fit_embedding
from poe_cvx.model.warm_start import make_warm_start
from poe_cvx.solvers import solve
if sys.argv[1] == "released":
    from poe_cvx.comparisons import Comparisons
    from poe_cvx.kernels.matrix import KernelMatrix
    from poe_cvx.problem import Problem
else:
    from poe_cvx.program.problem import Comparisons, KernelMatrix, Problem
(pairs, weights, margins, *roots), (parameters, options) = np.load(sys.argv[2]).values(), json.loads(sys.argv[3])
problem = Problem(tuple(map(KernelMatrix, roots)), Comparisons(pairs, weights, margins), *parameters)
start = time.process_time()
solution = solve(problem, **options)
print(json.dumps([time.process_time() - start, solution.certified]))
"""


def apply_released_weights(problem):
    """Return `problem` with f72d63b's default beta and gamma."""
    n, spectra = problem.n, [kernel.spectrum.values for kernel in problem.kernels]
    ratio = np.mean([eigenvalues.sum() for eigenvalues in spectra]) * problem.comparisons.weights.sum() / n**2
    if problem.delta is None:
        return replace(problem, beta=1.0, gamma=0.65 * ratio)
    gamma = 2 * n * 0.7 * np.mean([eigenvalues.max() for eigenvalues in spectra])
    return replace(problem, beta=gamma / (0.3 * ratio), gamma=gamma)


def compare_versions(time_version):
    """Return the table cells of one case. `time_version(version, timeout)` returns (seconds, certified)."""
    current, released = [], []
    while len(current) < MAX_REPEATS and sum(seconds for seconds, _ in current + released) < CASE_BUDGET_SECONDS:
        current.append(time_version("current", SOLVE_TIMEOUT_SECONDS))
        released.append(time_version("released", RELEASED_TIMEOUT_FACTOR * min(current)[0]))
    (seconds, is_certified), (released_seconds, is_released_certified) = min(current), min(released)
    prefix = "" if is_released_certified else "at least "
    speedup = f"{prefix}{released_seconds / seconds:.1f}" if is_certified else "not certified"
    return f"{seconds:.2f}", f"{prefix}{released_seconds:.2f}", speedup


class BenchmarkRunner:
    def __init__(self, shared_directory, released_checkout, temporary_directory):
        self.data_root, self.temporary_directory = shared_directory.resolve() / "data", temporary_directory
        self.checkouts = {"current": Path(__file__).resolve().parents[1], "released": released_checkout.resolve()}

    def run_python(self, version, *arguments, timeout=None):
        env = os.environ | {"PYTHONPATH": str(self.checkouts[version])}
        env |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        argv = [sys.executable, "-P", "-c", *map(str, arguments)]
        return subprocess.run(argv, env=env, timeout=timeout, capture_output=True, check=True).stdout

    def time_command(self, version, *arguments, timeout=None):
        try:
            seconds, output = time_call(
                self.run_python, version, CLI_SCRIPT, "solve", *arguments, "--json", timeout=timeout
            )
        except subprocess.TimeoutExpired:
            return timeout, False
        return seconds, json.loads(output)["certified"]

    def compare_commands(self, arguments, current_only_arguments=()):
        by_version = {"current": [*arguments, *current_only_arguments], "released": arguments}
        return compare_versions(
            lambda version, timeout: self.time_command(version, *by_version[version], timeout=timeout)
        )

    def compare_solvers(self, problem, tol=1e-4):
        path, comparisons = self.temporary_directory / "problem.npz", problem.comparisons
        roots = (kernel.root for kernel in problem.kernels)
        np.savez(path, comparisons.pairs, comparisons.weights, comparisons.margins, *roots)

        def time_solver(version, timeout):
            parameters = [problem.beta, problem.gamma, problem.delta, problem.diagonal]
            payload = json.dumps([parameters, {"tol": tol, "max_seconds": timeout}])
            return json.loads(self.run_python(version, SOLVE_SCRIPT, version, path, payload))

        return compare_versions(time_solver)

    @cached_property
    def aset400(self):
        return load_data(self.data_root / "aset400")

    def make_fold_problem(self, kernels=("tag", "bio"), **overrides):
        """Return the paper's problem on the 370 training items of one fold."""
        study = Study.prepare(self.aset400, Settings(kernels, paper=True, beta=3000, gamma=11000, seed=SEED))
        return replace(make_folds(study, 10)[0].make_training_study(study).pose().problem, **overrides)

    def compare_on_fold(self, tol=1e-4, **options):
        return self.compare_solvers(self.make_fold_problem(**options), tol)

    def compare_on_synthetic(self, *sizes, variance=True):
        return self.compare_solvers(apply_released_weights(make_synthetic_problem(*sizes, variance=variance)), 1e-3)

    def compare_on_things_paper(self):
        data_directory = self.data_root / "things"
        problem = apply_released_weights(Study.prepare(load_data(data_directory), Settings(paper=True)).pose().problem)
        arguments = "--data", data_directory, "--tol", 1e-3, "--beta", problem.beta, "--gamma", problem.gamma
        return self.compare_commands(arguments, ["--paper"])

    def time_tuning(self):
        arguments = "--data", self.data_root / "zappos"
        untuned, _ = self.time_command("current", *arguments)
        tuned, _ = self.time_command("current", *arguments, "--tune")
        return f"{tuned:.2f}", f"{untuned:.2f} without --tune", f"takes {tuned / untuned:.1f} solves"

    def time_warm_start(self, dataset_name, tol):
        study = Study.prepare(load_data(self.data_root / dataset_name), Settings(tol=tol))
        is_initial_answer = np.random.default_rng(SEED).random(len(study.survey)) < 1 / 1.05
        initial_model, prepared = replace(study, survey=study.survey[is_initial_answer]).learn(), study.pose()
        starts = make_warm_start(initial_model, prepared), None
        warm, cold = np.median(
            [[fit_embedding(prepared, start).solution.seconds for start in starts] for _ in range(3)], axis=0
        )
        return f"{warm:.2f}", f"{cold:.2f} from a cold start", f"{cold / warm:.1f}"

    def time_ascent(self, n_items):
        study = Study.prepare(self.aset400, Settings())
        if n_items < len(study.items):
            study = study.subset(connected_subset(study.survey.comparisons.pairs, n_items, np.random.default_rng(SEED)))
        solution = solve(study.pose().problem, "ascent", tol=1e-3, max_seconds=SOLVE_TIMEOUT_SECONDS)
        return f"{solution.seconds:.2f}", "", f"gap {solution.certificate.gap:.1e} in {solution.iterations} iterations"


CASES = {
    "paper": lambda runner: runner.compare_on_fold(),
    "paper-tight": lambda runner: runner.compare_on_fold(tol=1e-7),
    "filled": lambda runner: runner.compare_on_fold(beta=1000, gamma=500),
    "things-paper": BenchmarkRunner.compare_on_things_paper,
    "large": lambda runner: runner.compare_on_synthetic(10_000, 10**6, 2, 256, variance=False),
    "high-beta": lambda runner: runner.compare_on_fold(beta=100_000, gamma=100),
    "high-beta-cf": lambda runner: runner.compare_on_fold(kernels=("tag", "cf"), beta=100_000, gamma=100),
    "diagonal": lambda runner: runner.compare_on_fold(beta=1000, gamma=500, diagonal=True),
    "diagonal-cf": lambda runner: runner.compare_on_fold(kernels=("tag", "cf"), beta=1000, gamma=500, diagonal=True),
    "unbound": lambda runner: runner.compare_on_synthetic(4000, 40_000),
    "aset400": lambda runner: runner.compare_commands(["--data", runner.data_root / "aset400"]),
    "things": lambda runner: runner.compare_commands(["--data", runner.data_root / "things", "--tol", 1e-3]),
    "warm-aset400": lambda runner: runner.time_warm_start("aset400", 1e-4),
    "warm-things": lambda runner: runner.time_warm_start("things", 1e-3),
    "tune": BenchmarkRunner.time_tuning,
    "ascent-100": lambda runner: runner.time_ascent(100),
    "ascent-412": lambda runner: runner.time_ascent(412),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("released", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    args = parser.parse_args()
    with TemporaryDirectory() as temporary_directory, threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        runner = BenchmarkRunner(args.shared, args.released, Path(temporary_directory))
        rows = ((name, *CASES[name](runner)) for name in args.only)
        print_table("Seconds on one thread", ["Case", "Current", "Released", "Speed-up"], rows)


if __name__ == "__main__":
    main()
