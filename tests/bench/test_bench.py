import csv

import numpy as np
import pytest
from solvers.problems import compute_reference_optimum

from poe_cvx.bench.capped import BenchmarkResult, run_with_limits
from poe_cvx.bench.instances import generate_instances, save_instances
from poe_cvx.bench.scaling import ScalingMeasurement, compute_growth_exponent
from poe_cvx.bench.synthetic import make_synthetic_problem
from poe_cvx.common.choices import DEFAULT_BENCHMARK_SOLVERS
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.kernel_matrix import KernelMatrix
from poe_cvx.program.problem import Problem


@pytest.fixture(scope="module")
def bench_run(run_json, tmp_path_factory):
    """The JSON output of one `bench` run, and its working directory, in which bench.png already existed."""
    working_directory = tmp_path_factory.mktemp("bench")
    (working_directory / "bench.png").write_text("existing file")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(working_directory)
        output = run_json("bench", "--items", "5,8", "--comparisons", "", "--kernels", "", "--max-seconds", 60)
    return output, working_directory


@pytest.mark.slow
def test_bench_certifies_every_solver_at_every_size(bench_run):
    rows = bench_run[0]["rows"]
    expected_cases = [(solver, n_items) for solver in DEFAULT_BENCHMARK_SOLVERS for n_items in (5, 8)]
    assert [(row["solver"], row["items"]) for row in rows] == expected_cases
    assert all(row["status"] == "certified" and row["gap"] <= 1e-4 for row in rows)


@pytest.mark.slow
def test_bench_does_not_overwrite_existing_plot(bench_run):
    output, working_directory = bench_run
    assert (working_directory / "bench.png").read_text() == "existing file"
    assert (working_directory / output["plot"]).read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_timeout_skips_larger_sizes(run, tmp_path):
    arguments = "--items", "60,70", "--comparisons", "", "--kernels", "", "--max-seconds", 1e-3
    table = run("bench", *arguments, "--out", tmp_path / "plot.svg").stdout
    assert (table.count("time cap"), table.count("skipped")) == (3, 3)


def test_memory_limit_stops_run():
    assert run_with_limits(make_synthetic_problem(400, 4000, 2, 400), "gradient", 1e-4, 60, 1).status == "memory cap"


def test_growth_exponent_is_the_last_certified_step():
    runs = {5: ("certified", 2.0), 10: ("certified", 2.0), 20: ("certified", 16.0), 40: ("time cap", 17.0)}
    series = [
        ScalingMeasurement("items", "gradient", {"items": n}, (BenchmarkResult(*run),)) for n, run in runs.items()
    ]
    assert compute_growth_exponent(series, "seconds") == pytest.approx(3)


def test_repeated_runs_report_the_median():
    runs = tuple(BenchmarkResult("certified", seconds) for seconds in (9.0, 1.0, 2.0))
    assert ScalingMeasurement("items", "gradient", {"items": 5}, runs).result.seconds == 2


@pytest.mark.slow
def test_bench_repeats_selected_solver_on_subsets_of_data(run_json, small, tmp_path):
    arguments = "--data", small, "--items", "8,500,600", "--solvers", "ascent", "--repeats", 2, "--tol", 1e-2
    rows = run_json("bench", *arguments, "--max-seconds", 100, "--out", tmp_path / "plot.png")["rows"]
    assert [(row["solver"], row["items"], len(row["all_seconds"])) for row in rows] == [
        ("ascent", n, 2) for n in (8, 30)
    ]


def test_bench_rejects_unknown_solver(run, tmp_path):
    assert "choose from" in run("bench", "--solvers", "mosek", "--out", tmp_path / "plot.png", code=1).stderr


def test_bench_rejects_varying_kernels_of_data(run, small, tmp_path):
    result = run("bench", "--data", small, "--kernels", "1,2", "--out", tmp_path / "plot.png", code=1)
    assert "vary only items" in result.stderr


def test_saved_bounds_contain_optimum_of_saved_arrays(tmp_path):
    save_instances(generate_instances({"items": [6]}), tmp_path)
    (record,) = csv.DictReader((tmp_path / "optima.csv").read_text(encoding="utf-8-sig").splitlines())
    with np.load(tmp_path / "items-6.npz") as arrays:
        kernels = KernelMatrix(arrays["R_0"]), KernelMatrix(arrays["R_1"])
        comparisons = Comparisons(arrays["constraints"], arrays["weights"], arrays["margins"])
        problem = Problem(kernels, comparisons, *(float(arrays[name]) for name in ("beta", "gamma", "delta")))
    assert [float(record["objective"]), float(record["bound"])] == pytest.approx(
        [compute_reference_optimum(problem)] * 2
    )
    assert record["sdpa_unit"] in (tmp_path / "items-6.dat-s").read_text().splitlines()[0]
