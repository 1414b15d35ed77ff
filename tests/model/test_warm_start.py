from dataclasses import replace

import numpy as np
import pytest

from poe_cvx import Model, PartialOrderEmbedding, Settings, Study, load_data
from poe_cvx.bench.synthetic import make_synthetic_problem


@pytest.mark.parametrize("options", [{}, {"paper": True}, {"diagonal": True}, {"kernels": "identity"}])
def test_warm_start_from_subset_gives_same_optimum_on_aligned_axes(small, options):
    study = Study.prepare(load_data(small), Settings(**{"kernels": "tag,x"} | options))
    subset = study.subset(np.arange(29, 0, -1))
    previous_model = replace(subset, survey=subset.survey[np.arange(len(subset.survey)) % 20 > 0]).learn()
    cold, warm = study.learn(), study.learn(start=previous_model)
    assert warm.solution.certified
    assert warm.solution.certificate.objective == pytest.approx(cold.solution.certificate.objective, rel=2e-4)
    for column in previous_model.embedding.leading_axes(2):
        coordinates = warm.embedding.coordinates[
            :0:-1, warm.embedding.axes.index(previous_model.embedding.axes[column])
        ]
        assert np.corrcoef(coordinates, previous_model.embedding.coordinates[:, column])[0, 1] > 0.95


def test_start_option_reduces_iterations(run, run_json, small, small_model, tmp_path):
    arguments = ("solve", "--data", small, "--kernels", "tag,bio")
    warm = run_json(*arguments, "--start", small_model, "--out", tmp_path / "m")
    assert warm["iterations"] < Model.load(small_model).solution.iterations
    assert "certificate holds" in run("verify", tmp_path / "m").stdout


def test_start_model_without_common_items_is_rejected(run, make_folder, small_model):
    disjoint_directory = make_folder(triplets="anchor,closer,farther\nx,y,z\n")
    assert "shares no item" in run("solve", "--data", disjoint_directory, "--start", small_model, code=1).stderr


def test_estimator_warm_start_reduces_iterations():
    problem = make_synthetic_problem(60, 2000, n_kernels=1)
    rows, features = problem.comparisons.pairs, problem.kernels[0].root
    estimator = PartialOrderEmbedding(features, warm_start=True).fit(rows)
    cold_iterations = estimator.n_iter_
    assert estimator.set_params(tol=1e-3).fit(rows).n_iter_ < cold_iterations / 3
