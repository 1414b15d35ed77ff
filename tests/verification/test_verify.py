"""The `verify` command, on subsets of a data set and on saved models."""

from dataclasses import replace

import numpy as np
import pytest

from poe_cvx import Model, load_data, verification
from poe_cvx.files.archive import read_archive, write_archive
from poe_cvx.model.file import MODEL_FORMAT
from poe_cvx.solvers import solve


@pytest.fixture
def run_verify(run_json, small):
    def run_with_options(*options, code=0):
        return run_json(
            "verify", "--data", small, "--kernels", "tag,bio", "--subset", 9, "--trials", 2, *options, code=code
        )

    return run_with_options


@pytest.mark.parametrize(
    "options",
    [[], ["--no-variance"], ["--diagonal"], ["--constraints", "votes", "--term-counts", "log"], ["--solver", "sdp"]],
)
def test_solver_agrees_with_verbatim_program(run_verify, options):
    result = run_verify(*options)
    assert result["agree"]
    assert len(result["trials"]) == 2
    for trial in result["trials"]:
        assert trial["reference_method"].startswith("verbatim")
        assert not trial["method"].startswith("verbatim")
        assert trial["objective"] <= trial["reference_bound"]
        assert trial["reference_objective"] <= trial["bound"]
        assert 0 <= trial["distance_difference"] <= 1


def solve_with_wrong_gamma(problem, **options):
    return solve(replace(problem, gamma=problem.gamma / 2), **options)


def solve_with_scaled_factors(problem, **options):
    solution = solve(problem, **options)
    return replace(solution, factors=tuple(0.9 * factor for factor in solution.factors))


def solve_with_false_status(problem, **options):
    return replace(solve(problem, **options | {"max_iter": 3}), stopped="certified")


@pytest.mark.parametrize("faulty_solver", [solve_with_wrong_gamma, solve_with_scaled_factors, solve_with_false_status])
def test_verify_detects_faulty_solver(run_verify, monkeypatch, faulty_solver):
    def dispatch_solver(problem, solver, **options):
        return solve(problem, solver, **options) if solver == "sdp" else faulty_solver(problem, **options)

    monkeypatch.setattr(verification.cross, "solve", dispatch_solver)
    assert run_verify(code=1)["verdict"] == "disagree"


def test_an_uncertified_reference_is_inconclusive(run_verify, monkeypatch):
    def dispatch_solver(problem, solver, **options):
        return solve(problem, solver, **options | {"max_iter": 5 if solver == "sdp" else None})

    monkeypatch.setattr(verification.cross, "solve", dispatch_solver)
    result = run_verify(code=3)
    assert (result["agree"], result["verdict"]) == (False, "inconclusive")


def test_unconverged_ascent_is_inconclusive(run_verify):
    assert run_verify("--solver", "ascent", "--max-iter", 50, code=3)["verdict"] == "inconclusive"


def test_ascent_agrees_at_loose_tolerance(run_verify):
    assert run_verify("--solver", "ascent", "--tol", 0.1, "--kernels", "identity", "--gamma", 1, "--beta", 1)["agree"]


def test_subsets_with_zero_optimum_are_skipped(run_verify):
    assert run_verify("--beta", 1, "--gamma", 1e4, "--trials", 1, code=3)["trials"] == []


def test_connected_subset_has_more_comparisons_than_random_subsets(small):
    pairs, rng = load_data(small).survey.comparisons.pairs, np.random.default_rng(0)
    subset = verification.connected_subset(pairs, 8, rng)
    random_counts = [np.isin(pairs, rng.choice(30, 8, replace=False)).all(axis=1).sum() for _ in range(20)]
    assert len(subset) == 8
    assert np.isin(pairs, subset).all(axis=1).sum() > max(random_counts)


def test_verify_accepts_valid_saved_certificate(run, small_model):
    assert "certificate holds" in run("verify", small_model).stdout


def test_verify_rejects_solver_options_with_saved_model(run, small_model):
    assert "leave out --beta" in run("verify", small_model, "--beta", 1, code=2).stderr


def test_verify_detects_modified_solution(run, small_model, tmp_path):
    model, path = Model.load(small_model), tmp_path / "model.poe"
    multipliers = model.solution.multipliers
    for change in [
        {"factors": tuple(0.99 * factor for factor in model.solution.factors)},
        {"factors": tuple(100 * factor for factor in model.solution.factors)},
        {"multipliers": multipliers._replace(alpha=0.9 * multipliers.alpha)},
    ]:
        replace(model, solution=replace(model.solution, **change)).save(path)
        assert "DOES NOT HOLD" in run("verify", path, code=1).stdout


def test_verify_is_inconclusive_for_uncertified_model(run, small, tmp_path):
    path = tmp_path / "model.poe"
    run("solve", "--data", small, "--max-iter", 5, "--out", path, code=3)
    assert "do not prove" in run("verify", path, code=3).stdout


def permute_values(values):
    return values[::-1] if isinstance(values, list) else np.roll(values, 1, axis=0)


@pytest.mark.parametrize(
    ("kernel", "field"),
    [
        ("tag", "idf"),
        ("tag", "values"),
        ("bio", "terms"),
        ("cf", "columns"),
        ("x", "centre"),
        ("x:zscore", "scale"),
        ("x:rbf", "points"),
        ("identity", "ids"),
    ],
)
def test_verify_detects_modified_out_of_sample_map(run, small, tmp_path, kernel, field):
    path = tmp_path / "model.poe"
    run("solve", "--data", small, "--kernels", kernel, "--out", path)
    assert "puts the training items on their coordinates" in run("verify", path).stdout
    with read_archive(path, "model", MODEL_FORMAT) as content:
        state = content["kernels"][0]["state"]
        parameters = state.get("learned", state)
        parameters[field] = permute_values(parameters[field])
    write_archive(path, "model", MODEL_FORMAT, content)
    assert "MAP FOR NEW ITEMS IS WRONG" in run("verify", path, code=1).stdout


def copy_with_edit(source_path, output_path, edit_content):
    with read_archive(source_path, "model", MODEL_FORMAT) as content:
        edit_content(content)
    write_archive(output_path, "model", MODEL_FORMAT, content)
    return output_path


@pytest.mark.parametrize(
    ("field", "modify_array"),
    [("pairs", lambda pairs: pairs[:, [2, 3, 0, 1]]), ("weights", lambda weights: 2 * weights)],
)
def test_verify_detects_modified_calibration_answers(run_json, small_model, tmp_path, field, modify_array):
    def edit_content(content):
        part = content["calibration_parts"][0]
        part[field] = modify_array(part[field])

    assert run_json("verify", small_model)["calibration_holds"] is True
    path = copy_with_edit(small_model, tmp_path / "model.poe", edit_content)
    assert run_json("verify", path, code=1)["calibration_holds"] is False


def test_verify_lists_unchecked_content(run_json, small, tmp_path):
    run_json("solve", "--data", small, "--kernels", "x", "--constraints", "order", "--out", tmp_path / "m")
    assert {"labels", "calibration_answers"} <= set(run_json("verify", tmp_path / "m")["not_checked"])


def test_loose_stored_tolerance_is_accepted_only_on_request(run_json, small, tmp_path):
    path = tmp_path / "model.poe"
    gap = run_json("solve", "--data", small, "--kernels", "x", "--max-iter", 2, "--out", path, code=3)["gap"]
    assert 0.01 < gap < 0.99

    def edit_content(content):
        content["settings"]["tol"], content["solve"]["stopped"] = 0.99, "certified"

    copy_with_edit(path, path, edit_content)
    assert run_json("verify", path, code=3)["tol"] == 0.01
    assert run_json("verify", path, "--tol", 0.99)["agree"]
