"""The standard form, as solved by SDPA through pip and by CSDP from an exported file."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from solvers.problems import VARIANCE_DIAGONAL_CASES, make_random_problem

from poe_cvx import InputError
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.solvers import relaxation, sdpa, solve, standard_form
from poe_cvx.solvers.relaxation import Relaxation

requires_sdpa = pytest.mark.skipif(not find_spec("sdpap"), reason="needs the extra sdpa")


@requires_sdpa
@pytest.mark.parametrize(("variance", "diagonal"), VARIANCE_DIAGONAL_CASES)
@pytest.mark.slow
def test_sdpa_reaches_the_gradient_solvers_optimum(variance, diagonal):
    problem = make_random_problem(3, variance=variance, diagonal=diagonal, priors=True)
    gradient_solution = solve(problem, tol=1e-6)
    sdpa_solution = sdpa.solve_with_sdpa(Relaxation.from_solution(problem, gradient_solution), 1e-5)
    assert sdpa_solution.certified
    assert sdpa_solution.certificate.objective == pytest.approx(gradient_solution.certificate.objective, rel=2e-5)


@requires_sdpa
@pytest.mark.slow
def test_sdpa_adds_violated_diameter_constraints():
    problem, constraint_counts = replace(make_random_problem(0), gamma=1.0), []
    assert sdpa.solve_with_sdpa(
        Relaxation.from_problem(problem), on_solve_start=lambda row_count, _: constraint_counts.append(row_count)
    ).certified
    assert constraint_counts[0] == len(problem.comparisons) + 1 < constraint_counts[-1]


@requires_sdpa
@pytest.mark.slow
def test_verify_checks_all_items(run, small):
    result = run("verify", "--data", small, "--paper", "--subset", "all", "--json")
    (trial,) = json.loads(result.stdout)["trials"]
    assert (trial["verdict"], trial["n_items"], trial["reference_method"]) == ("agree", 30, "standard form, SDPA")
    assert "should take under a minute" in result.stderr


@requires_sdpa
def test_sdpa_stops_at_max_seconds():
    assert sdpa.solve_with_sdpa(Relaxation.from_problem(make_random_problem(0)), max_seconds=0.05).stopped == "time"


@requires_sdpa
def test_sdpa_rejects_problem_estimated_to_take_hours():
    rows = np.random.default_rng(0).integers(9, size=(50_000, 4))
    with pytest.raises(InputError, match="hours"):
        sdpa.build_tractable_form(
            Relaxation.from_problem(replace(make_random_problem(0), comparisons=Comparisons.from_rows(rows)))
        )


@pytest.mark.slow
def test_full_check_of_logistic_loss_uses_cvxpy(run_json, small):
    (trial,) = run_json("verify", "--data", small, "--subset", "all", "--kernels", "design")["trials"]
    assert (trial["verdict"], trial["reference_method"]) == ("agree", "restricted program, CVXPY with CLARABEL")


def test_verify_rejects_invalid_subset_option(run, small):
    assert "neither 'all' nor" in run("verify", "--data", small, "--subset", "most", code=2).stderr


@pytest.mark.slow
def test_full_check_without_sdpa_uses_cvxpy(run_json, small, monkeypatch):
    monkeypatch.setattr(sdpa, "find_spec", lambda name: None)
    (trial,) = run_json("verify", "--data", small, "--subset", "all")["trials"]
    assert (trial["verdict"], trial["reference_method"]) == ("agree", "restricted program, CVXPY with CLARABEL")


def test_bench_names_missing_sdpa_extra(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sdpa, "find_spec", lambda name: None)
    assert ".[sdpa]" in run("bench", "--solvers", "sdpa", "--out", tmp_path / "plot.png", code=1).stderr


def test_oversized_sdpa_export_writes_no_file(run, small_model, tmp_path, monkeypatch):
    monkeypatch.setattr(standard_form, "MAX_NONZEROS", 10)
    assert "nonzeros" in run("export", small_model, tmp_path / "arrays", "--sdpa", code=1).stderr
    assert not list(tmp_path.glob("arrays/*"))


@pytest.mark.skipif(not shutil.which("csdp"), reason="needs CSDP")
@pytest.mark.parametrize("max_estimated_seconds", [3600, 0], ids=["all rows", "relaxation"])
@pytest.mark.parametrize("options", [[], ["--paper", "--gamma", 30], ["--diagonal"], ["--no-variance"]])
@pytest.mark.slow
def test_csdp_finds_the_exported_optimum_in_the_certified_interval(
    run, small, tmp_path, monkeypatch, options, max_estimated_seconds
):
    monkeypatch.setattr(sdpa, "MAX_ESTIMATED_SECONDS", max_estimated_seconds)
    monkeypatch.setattr(relaxation, "MIN_RETAINED_ROWS", 1)
    run("solve", "--data", small, "--kernels", "tag,bio", "--out", tmp_path / "model.poe", *options)
    run("export", tmp_path / "model.poe", tmp_path, "--sdpa")
    log = subprocess.run(["csdp", "problem.dat-s"], cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    summary = json.loads((tmp_path / "model.json").read_text())
    value = summary["sdpa_unit"] * float(re.search(r"Primal objective value: (\S+)", log)[1])
    tolerance = 1e-6 * abs(value)
    assert summary["certificate"]["objective"] - tolerance <= value <= summary["certificate"]["bound"] + tolerance
