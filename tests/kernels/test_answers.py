"""The answers' prior, on synthetic items whose popularity is independent of their features."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from poe_cvx import Model, Settings, Study, learn, load_data
from poe_cvx.data.survey import Survey
from poe_cvx.evaluation import evaluate, make_folds
from poe_cvx.export import export_model
from poe_cvx.kernels.answers import ANSWER_SOURCE_NAME, AnswerSource
from poe_cvx.model.departures import list_departures
from poe_cvx.model.fitting import fit_embedding
from poe_cvx.model.holdout import refit_without_items
from poe_cvx.model.vectors import as_vectors
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.verification import check_model

ITEM_COUNT = 150
SETTINGS = Settings("x", tol=0.02)


def simulate_survey(popularity_scale):
    """Return features, and triplets that put each item's five most attractive items before random ones."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(ITEM_COUNT, 6))
    features = normalize(features - features.mean(axis=0))
    attraction = features @ features.T + popularity_scale * (rng.random(ITEM_COUNT) < 0.2)
    np.fill_diagonal(attraction, -np.inf)
    triplets = [
        (anchor, closer, farther)
        for anchor, ranking in enumerate(np.argsort(-attraction))
        for closer in ranking[:5]
        for farther in rng.choice(ranking[5:-1], 2)
    ]
    return features, np.array(triplets)


def write_survey(data_directory, order=slice(None)):
    features, triplets = simulate_survey(0.5)
    ids = np.array([f"item{index}" for index in range(ITEM_COUNT)])
    (data_directory / "features").mkdir()
    pd.DataFrame({"id": ids[order]}).to_csv(data_directory / "items.csv", index=False)
    pd.DataFrame(features, index=pd.Index(ids, name="id")).add_prefix("f").to_csv(data_directory / "features/x.csv")
    table = pd.DataFrame(ids[triplets][order], columns=["anchor", "closer", "farther"])
    table.to_csv(data_directory / "triplets.csv", index=False)
    return data_directory


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return write_survey(tmp_path_factory.mktemp("popular"))


@pytest.fixture(scope="module")
def model(data_directory):
    model = learn(load_data(data_directory), SETTINGS)
    assert model.map.prior_weights[ANSWER_SOURCE_NAME] > 0
    return model


def test_inner_products_are_ridge_predictions():
    features, triplets = simulate_survey(0.5)
    source = AnswerSource.from_comparisons(Comparisons.from_rows(triplets), features)
    T = np.zeros((ITEM_COUNT, ITEM_COUNT))
    T[triplets[:, 0], triplets[:, 1]] = T[triplets[:, 1], triplets[:, 0]] = 1
    ridge = Ridge(fit_intercept=False)
    P = np.vstack([ridge.fit(np.delete(features, i, 0), np.delete(T, i, 0)).predict(features[[i]]) for i in range(6)])
    expected, actual = (
        matrix[:6, :6][np.triu_indices(6, 1)] for matrix in (P[:, :6] + P[:, :6].T, source.root @ source.root.T)
    )
    scale = 2 * actual[0] / expected[0]
    assert 2 * actual == pytest.approx(scale * expected)
    new_features = normalize(np.ones((1, 6)))
    new_products = source.compute_unit_vectors(new_features, features) @ source.root.T
    assert new_products == pytest.approx(scale * ridge.fit(features, T).predict(new_features))


@pytest.mark.parametrize("seed", range(3))
def test_random_answers_get_no_prior(seed):
    features = simulate_survey(0)[0]
    triplets = np.random.default_rng(seed).random((600, ITEM_COUNT)).argsort(axis=1)[:, :3]
    assert AnswerSource.from_comparisons(Comparisons.from_rows(triplets), features) is None


def test_prior_raises_recall_of_unseen_items(data_directory):
    recalls = []
    for answer_prior in (False, True):
        study = Study.prepare(load_data(data_directory), replace(SETTINGS, answer_prior=answer_prior))
        recalls.append(evaluate(study, make_folds(study, 4)[:2]).scores["recall_at_10"])
    assert recalls[1] > recalls[0] + 0.1


def test_model_distances_are_those_of_the_program(model):
    problem, factors = model.problem, model.solution.factors
    expected = problem.compute_distance_differences(problem.place(factors), problem.compute_prior_weights(factors))
    actual = problem.comparisons.compute_distance_differences(model.embedding.coordinates, model.embedding.offsets)
    assert actual == pytest.approx(expected, abs=1e-6)


def test_saved_model_verifies(model, tmp_path):
    model.save(tmp_path / "model.poe")
    assert check_model(Model.load(tmp_path / "model.poe")).verdict == "agree"


def test_training_features_embed_at_training_coordinates(model, data_directory):
    assert model.place_folder(data_directory).coordinates == pytest.approx(model.embedding.coordinates)


def test_vectors_of_new_item_reproduce_its_distances(model, make_folder):
    new = model.place_folder(make_folder(features__x="id,f0,f1,f2,f3,f4,f5\nnew,1,0,0,0,0,0\n"))
    known = model.embedding
    distances = cdist(as_vectors(new, known).coordinates, as_vectors(known, known).coordinates)[0]
    assert [neighbour.distance for neighbour in new.neighbours(0, among=known)] == pytest.approx(
        np.sort(distances)[:10]
    )


def test_prior_is_independent_of_item_order(model, tmp_path):
    reversed_problem = Study.prepare(load_data(write_survey(tmp_path, slice(None, None, -1))), SETTINGS).pose().problem
    assert reversed_problem.priors[-1].to_dense()[::-1, ::-1] == pytest.approx(model.problem.priors[-1].to_dense())
    assert reversed_problem.beta == pytest.approx(model.problem.beta)


def test_warm_start_keeps_distances(model, data_directory):
    restarted = learn(load_data(data_directory), SETTINGS, start=model)
    assert restarted.solution.iterations < model.solution.iterations
    assert pdist(restarted.embedding.coordinates) == pytest.approx(pdist(model.embedding.coordinates), rel=0.05)


def test_export_includes_the_prior(model, tmp_path):
    export_model(model, tmp_path / "export")
    assert np.load(tmp_path / "export/U_answers%3Aridge.npy") == pytest.approx(model.problem.priors[-1].unit_vectors)


def test_prior_is_listed_as_departure(model):
    assert "answer_prior" in {departure.setting for departure in list_departures(model)}


def test_paper_preset_has_no_answer_prior(data_directory):
    assert Study.prepare(
        load_data(data_directory), Settings("x", paper=True, prior=True)
    ).pose().ensemble.prior_names == ["x"]


def test_catalogue_has_no_answer_prior(data_directory):
    study = replace(Study.prepare(load_data(data_directory), SETTINGS), is_catalogue_subset=True)
    assert study.pose().ensemble.prior_names == ["x"]


def test_clean_answers_lower_default_gamma(data_directory):
    study = Study.prepare(load_data(data_directory), SETTINGS)
    comparisons = study.survey.comparisons
    is_flipped = np.random.default_rng(0).random(len(comparisons)) < 0.25
    pairs = np.where(is_flipped[:, None], comparisons.pairs[:, [2, 3, 0, 1]], comparisons.pairs)
    noisy_study = replace(study, survey=replace(study.survey, comparisons=replace(comparisons, pairs=pairs)))
    clean, noisy = study.pose().problem, noisy_study.pose().problem
    assert clean.gamma / clean.beta < 0.5 * noisy.gamma / noisy.beta


def test_refit_without_items_does_not_depend_on_their_answers(data_directory):
    study, is_held_out = Study.prepare(load_data(data_directory), SETTINGS), np.arange(ITEM_COUNT) % 10 == 0
    prepared, pairs = study.pose(), study.survey.comparisons.pairs
    without_picks = prepared.ensemble.refit_answer_source(study.survey.comparisons[~is_held_out[pairs].any(axis=1)])
    other = replace(prepared, ensemble=without_picks, problem=replace(prepared.problem, priors=without_picks.priors))
    fit = fit_embedding(prepared)
    first, second = (refit_without_items(replace(fit, prepared=source), is_held_out) for source in (prepared, other))
    assert pdist(first.coordinates) == pytest.approx(pdist(second.coordinates))


def test_noisy_answers_get_the_prior_only_on_request(data_directory):
    study = Study.prepare(load_data(data_directory), SETTINGS)
    comparisons = study.survey.comparisons
    dissent = Comparisons.from_rows(comparisons.pairs[:, [2, 3, 0, 1]][::25], weights=5)
    noisy_study = replace(study, survey=Survey.from_comparisons(comparisons.concatenate(dissent)))
    assert not noisy_study.pose().ensemble.answer_source
    assert noisy_study.pose(replace(SETTINGS, answer_prior=True)).ensemble.answer_source
