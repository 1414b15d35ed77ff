"""An unfinished solve never replaces a certified model."""

import shutil
from dataclasses import replace

import pytest

from poe_cvx import DataWarning, Model


@pytest.fixture
def certified_path(small_model, tmp_path):
    return shutil.copy(small_model, tmp_path / "m.poe")


def mark_stopped(model, stop_reason):
    return replace(model, solution=replace(model.solution, stopped=stop_reason))


def test_solve_reports_the_alternative_path(run_json, small, small_model, certified_path, tmp_path):
    result = run_json("solve", "--data", small, "--kernels", "x", "--max-iter", 2, "--out", certified_path, code=3)
    assert result["model"] == str(tmp_path / "m.unfinished.poe")
    assert Model.load(result["model"]).settings.kernels == ("x",)
    assert certified_path.read_bytes() == small_model.read_bytes()


@pytest.mark.parametrize("stop_reason", ["interrupted", "time", "stalled"])
def test_save_keeps_every_certified_model(small_model, certified_path, tmp_path, stop_reason):
    other_path = shutil.copy(small_model, tmp_path / "m.unfinished.poe")
    with pytest.warns(DataWarning, match="certified model, which is kept"):
        output_path = mark_stopped(Model.load(small_model), stop_reason).save(certified_path)
    assert Model.load(output_path).solution.stopped == stop_reason
    assert certified_path.read_bytes() == other_path.read_bytes() == small_model.read_bytes()


def test_unfinished_model_is_replaced(small_model, tmp_path):
    model, path = Model.load(small_model), tmp_path / "m.poe"
    for stop_reason in ("time", "interrupted", "certified", "certified"):
        assert mark_stopped(model, stop_reason).save(path) == path
        assert Model.load(path).solution.stopped == stop_reason
