"""`score_candidate` and `verify --candidate`, against Algorithm 1 evaluated without poe-cvx."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poe_cvx import DataWarning, InputError, Model, PartialOrderEmbedding, certify, export_model, score_candidate
from verification.algorithm1 import ITEM_COUNT, compute_distances, compute_objective, compute_terms, make_instance

KERNELS, TRIPLETS = make_instance(0)
BETA, GAMMA = 300, 2000
IDENTITY = np.eye(ITEM_COUNT)


@pytest.fixture(scope="module")
def estimator():
    return PartialOrderEmbedding(kernels=KERNELS, beta=BETA, gamma=GAMMA, tol=1e-7).fit(TRIPLETS)


@given(st.integers(0, 1000), st.floats(-9, 3))
def test_random_candidate_scores_as_in_the_paper(estimator, seed, log_scale):
    factors = np.random.default_rng(seed).normal(size=(2, 3, ITEM_COUNT))
    metrics = {name: 10**log_scale * N.T @ N + estimator.W_[name] for name, N in zip(KERNELS, factors, strict=True)}
    score, max_distance = score_candidate(estimator.model_, metrics), compute_distances(KERNELS, metrics).max()
    expected_terms = compute_terms(KERNELS, metrics, TRIPLETS, BETA, GAMMA)
    assert (score.variance, score.slack, score.trace) == pytest.approx(expected_terms)
    assert score.feasible == (max_distance <= estimator.delta_)
    assert score.delta_excess == pytest.approx(max(0, max_distance - estimator.delta_))
    rescaled = {name: score.best_scale * W for name, W in metrics.items()}
    assert score.rescaled_objective == pytest.approx(compute_objective(KERNELS, rescaled, TRIPLETS, BETA, GAMMA))
    assert score.rescaled_objective <= score.bound


@pytest.mark.parametrize(
    "parameters", [{}, {"gamma": 50, "tol": 1e-3}, {"loss": "logistic"}, {"diagonal": True}], ids=str
)
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_best_scale_undoes_a_scaling(parameters, scale):
    fitted = PartialOrderEmbedding(kernels=KERNELS, **{"beta": BETA, "gamma": GAMMA, "tol": 1e-7} | parameters)
    fitted.fit(TRIPLETS)
    score = score_candidate(fitted.model_, {name: scale * W for name, W in fitted.W_.items()})
    assert score.best_scale == pytest.approx(1 / scale, rel=1e-3)
    assert score.rescaled_gap <= fitted.certificate_.gap + 1e-7


def test_indefinite_candidate_is_infeasible(estimator):
    metrics = estimator.W_ | {"a": estimator.W_["a"] - 1e-3 * IDENTITY}
    score = score_candidate(estimator.model_, metrics)
    assert not score.feasible
    assert score.least_eigenvalues["a"] == pytest.approx(-1e-3)
    assert score.candidate_objective == pytest.approx(compute_objective(KERNELS, metrics, TRIPLETS, BETA, GAMMA))


def test_full_candidate_is_infeasible_for_a_diagonal_program(estimator):
    model = PartialOrderEmbedding(kernels=KERNELS, beta=BETA, gamma=GAMMA, diagonal=True).fit(TRIPLETS).model_
    assert "not diagonal" in score_candidate(model, estimator.W_).violations[0]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((3, ITEM_COUNT)), "if it is the factor N"),
        (np.eye(4), r"shape \(4, 4\); expected \(10, 10\)"),
        (np.triu(IDENTITY + 1), "not symmetric"),
        (IDENTITY * np.nan, r"nan at \[0, 0\]"),
        (IDENTITY * 1j, "expected real numbers"),
        (IDENTITY * 1e308, "overflows"),
        (IDENTITY.astype(object), "not a complete .npy array"),
    ],
)
def test_invalid_candidate_is_rejected(estimator, tmp_path, array, message):
    np.save(tmp_path / "W_a.npy", IDENTITY)
    np.save(tmp_path / "W_b.npy", array)
    with pytest.raises(InputError, match=message):
        score_candidate(estimator.model_, tmp_path)


def test_certify_warns_when_given_w_for_n(estimator):
    with pytest.warns(DataWarning, match="symmetric like W"):
        certify(estimator.model_.problem, tuple(estimator.W_.values()), estimator.model_.solution.multipliers)


def test_export_scores_as_its_model(run_json, small_model, tmp_path):
    model = Model.load(small_model)
    export_model(model, tmp_path)
    result = run_json("verify", small_model, "--candidate", tmp_path)
    assert result["feasible"]
    assert result["candidate_objective"] == pytest.approx(model.solution.certificate.objective, rel=1e-8)
    assert result["candidate_gap"] == pytest.approx(model.solution.certificate.gap, abs=1e-8)


def test_candidate_may_set_the_prior_weights(run_json, small_model, tmp_path):
    export_model(Model.load(small_model), tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"priors": {name: {"weight": 9} for name in ("tag", "bio")}}))
    result = run_json("verify", small_model, "--candidate", tmp_path)
    assert result["prior_weights"] == {"tag": 9, "bio": 9}
    assert result["candidate_gap"] > 0.01


def test_text_output_names_the_violation(run, estimator, tmp_path):
    estimator.model_.save(tmp_path / "m.poe")
    assert "W_a.npy does not exist" in run("verify", tmp_path / "m.poe", "--candidate", tmp_path, code=1).stderr
    for name in KERNELS:
        np.save(tmp_path / f"W_{name}.npy", 1e3 * IDENTITY)
    assert "past Delta" in run("verify", tmp_path / "m.poe", "--candidate", tmp_path).stdout
