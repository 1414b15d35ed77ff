import shutil

import numpy as np
import pytest

from poe_cvx import Model, Settings, Study, load_data, study
from poe_cvx.common import limits
from poe_cvx.model import catalogue
from poe_cvx.report import make_report


@pytest.fixture
def catalogue_directory(small, tmp_path, monkeypatch):
    """`small`, preceded by an uncompared copy of each item, so that it exceeds MAX_DENSE_ITEMS."""
    catalogue_directory = shutil.copytree(small, tmp_path / "data")
    for name in ("items", "tags", "bios"):
        header, *rows = (small / f"{name}.csv").read_text().splitlines(keepends=True)
        (catalogue_directory / f"{name}.csv").write_text("".join([header, *(f"copy-{row}" for row in rows), *rows]))
    monkeypatch.setattr(limits, "MAX_DENSE_ITEMS", 40)
    monkeypatch.setattr(catalogue, "EMBEDDING_BATCH_ITEMS", 25)
    return catalogue_directory


def test_catalogue_embeds_uncompared_items_out_of_sample(run, run_json, catalogue_directory, small_model, tmp_path):
    path = tmp_path / "m"
    summary = run_json("solve", "--data", catalogue_directory, "--kernels", "tag,bio", "--out", path)
    model, reference = Model.load(path), Model.load(small_model)
    assert (summary["n_items"], summary["n_learned_from"]) == (60, 30)
    assert summary["objective"] == pytest.approx(reference.solution.certificate.objective, rel=2e-4)
    assert model.embedding.coordinates[:30] == pytest.approx(model.embedding.coordinates[30:], abs=1e-5)
    assert model.answers.pairs.min() == 30
    nearest = run_json("recommend", path, "copy-a03", "--why")["neighbours"]
    assert (nearest[0]["id"], nearest[0]["distance"]) == ("a03", pytest.approx(0, abs=1e-4))
    query_neighbours = run_json("recommend", path, "new", "--tags", "soul", "--why")["neighbours"]
    assert all(abs(int(neighbour["id"][-2:]) - 15) <= 4 for neighbour in query_neighbours)
    assert len(run("recommend", path, "--all", "-k", 1).stdout.splitlines()) == 1 + 58
    assert "certificate holds" in run("verify", path).stdout
    run("export", path, tmp_path / "arrays")
    assert (tmp_path / "arrays" / "item_numbers.csv").read_text().splitlines()[1] == "0,a00,Artist 0"
    run("solve", "--data", catalogue_directory, "--kernels", "tag,bio", "--start", path)


def test_catalogue_is_evaluated_on_compared_items(run_json, catalogue_directory, small):
    summaries = [
        run_json("evaluate", "--data", directory, "--kernels", "tag", "--jobs", 1, "--folds", 2)
        for directory in (catalogue_directory, small)
    ]
    assert summaries[0]["accuracy"] == pytest.approx(summaries[1]["accuracy"], abs=0.01)


def test_test_file_embeds_uncompared_catalogue_item(run_json, catalogue_directory, tmp_path):
    (tmp_path / "test.csv").write_text("anchor,closer,farther\na20,copy-a20,a15\na01,copy-a01,a03\n")
    summary = run_json("evaluate", "--data", catalogue_directory, "--kernels", "tag", "--test", tmp_path / "test.csv")
    assert (summary["accuracy"], summary["test_items"]) == (1, {"matched": 4, "embedded": 2})


def test_axis_truncation_preserves_squared_norms(catalogue_directory, monkeypatch):
    monkeypatch.setattr(catalogue, "MAX_CATALOGUE_AXES", 3)
    monkeypatch.setattr(study, "CATALOGUE_KERNEL_RANK", 5)
    model = Study.prepare(load_data(catalogue_directory), Settings("tag,bio")).learn()
    untruncated, truncated = model.training_embedding, model.embedding
    assert [kernel.root.shape[1] for kernel in model.problem.kernels] == [5, 5]
    centered = truncated.coordinates[30:] - truncated.coordinates[30:].mean(axis=0)
    squared_norms = (
        np.square(untruncated.coordinates - untruncated.coordinates.mean(axis=0)).sum(axis=1) + untruncated.offsets
    )
    assert np.square(centered).sum(axis=1) + truncated.offsets[30:] == pytest.approx(squared_norms, rel=1e-4)


def test_too_many_compared_items_are_rejected(run, catalogue_directory, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DENSE_ITEMS", 20)
    assert (
        "30 compared items for kernel tag"
        in run("solve", "--data", catalogue_directory, "--kernels", "tag", code=1).stderr
    )


@pytest.mark.parametrize("kernels", ["tag", "identity"])
@pytest.mark.slow
def test_report_covers_only_compared_items(catalogue_directory, small, kernels):
    summary, reference = (
        make_report(load_data(directory), Settings(kernels), resamples=5).facts
        for directory in (catalogue_directory, small)
    )
    assert summary["unavailable"] == reference["unavailable"]
    assert summary["accuracy"]["accuracy"] == pytest.approx(reference["accuracy"]["accuracy"], abs=0.01)
    assert summary["axes"][0]["low"] in (reference["axes"][0]["low"], reference["axes"][0]["high"])
