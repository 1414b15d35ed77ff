import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import ndcg_score
from sklearn.preprocessing import normalize

from poe_cvx import InputError, Model, Settings, Study, load_data
from poe_cvx.evaluation import evaluate, make_folds, tuning


def make_study(data_directory, features, triplets, **options):
    (data_directory / "features").mkdir()
    ids = np.array([f"item{index:03}" for index in range(len(features))])
    pd.DataFrame({"id": ids}).to_csv(data_directory / "items.csv", index=False)
    pd.DataFrame(features, index=pd.Index(ids, name="id")).add_prefix("f").to_csv(data_directory / "features/x.csv")
    table = pd.DataFrame(ids[triplets], columns=["anchor", "closer", "farther"])
    table.to_csv(data_directory / "triplets.csv", index=False)
    return Study.prepare(load_data(data_directory), Settings("x", tol=0.05, **options))


def make_noise_study(data_directory, item_count, triplet_count):
    rng = np.random.default_rng(0)
    triplets = rng.random((triplet_count, item_count)).argsort(axis=1)[:, :3]
    return make_study(data_directory, rng.normal(size=(item_count, 6)), triplets)


@pytest.mark.parametrize("method", ["chance", "popularity", "cosine", "ridge"])
def test_list_baseline_matches_scikit_learn(tmp_path, method):
    study = make_noise_study(tmp_path, 50, 200)  # no query has more than ten picks
    fold = make_folds(study, 4)[0]
    features = np.array(study.summaries[0].item_summaries)
    features = normalize(features - features[fold.train_items].mean(axis=0))
    picks, relevance = np.zeros((2, 50, 50))
    np.add.at(picks, tuple(fold.get_training_survey(study).comparisons.pairs[:, :2].T), 1)
    relevance[tuple(fold.test.comparisons.pairs[:, :2].T)] = 1
    queries = relevance.any(axis=1)
    relevance = relevance[queries][:, fold.train_items]
    T = np.log1p(picks + picks.T)[np.ix_(fold.train_items, fold.train_items)]
    cosines = features[queries] @ features[fold.train_items].T
    ridge = KernelRidge(alpha=1).fit(features[fold.train_items], T / T[T > 0].mean())
    similarities = {
        "chance": np.zeros_like(cosines),
        "popularity": np.tile((T > 0).sum(axis=1), (len(cosines), 1)),
        "cosine": cosines,
        "ridge": cosines + ridge.predict(features[queries]),
    }[method]
    tie_breakers = 1e-9 * np.random.default_rng(0).random((2000, *cosines.shape))
    lists = np.argsort(tie_breakers - similarities)[..., :10]
    hit_counts = np.take_along_axis(relevance[None], lists, axis=2).sum(axis=2)
    scores = evaluate(study, [fold]).scores
    assert scores[f"{method}_ndcg_at_10"] == pytest.approx(ndcg_score(relevance, similarities, k=10))
    assert scores[f"{method}_recall_at_10"] == pytest.approx(np.mean(hit_counts / relevance.sum(axis=1)), abs=0.01)


def test_recall_on_dense_noise_is_at_chance(tmp_path):
    study = make_noise_study(tmp_path, 40, 6000)  # nearly every item is picked for every other
    scores = evaluate(study, make_folds(study, 4)).scores
    assert scores["chance_recall_at_10"] == pytest.approx(10 / 30)
    assert scores["recall_at_10_low"] < 10 / 30 < scores["recall_at_10_high"] < 0.42


def test_recall_on_dense_exact_answers_is_high(tmp_path):
    rng = np.random.default_rng(0)
    points, triplets = rng.normal(size=(40, 3)), rng.random((12000, 40)).argsort(axis=1)[:, :3]
    distances = np.square(points[triplets[:, 1:]] - points[triplets[:, :1]]).sum(axis=2)
    triplets[:, 1:] = np.take_along_axis(triplets[:, 1:], distances.argsort(axis=1), axis=1)
    study = make_study(tmp_path, points, triplets)
    assert evaluate(study, make_folds(study, 4)).scores["recall_at_10_low"] > 0.75


def test_evaluate_prints_every_list_baseline(run, tmp_path):
    make_noise_study(tmp_path, 40, 300)
    stdout = run("evaluate", "--data", tmp_path, "--folds", 3, "--jobs", 1).stdout
    rows = stdout.split("NDCG at 10\n")[1].splitlines()[:5]
    assert [row.split()[1] for row in rows] == ["Random", "Popularity", "Cosine", "Ridge", "Learned"]


def test_tuning_for_recall_rejects_too_few_items(tmp_path):
    with pytest.raises(InputError, match="more than 20 training items"):
        tuning.tuned_settings(make_noise_study(tmp_path, 15, 200), metric="recall")


def test_metric_option_tunes_for_recall(run_json, tmp_path, monkeypatch):
    def compute_scores(study, path, folds, workers, progress, label, metric):
        return np.array([[[metric == "recall" and c.settings.implied_weight == 1, 1] for c in path]], dtype=float)

    monkeypatch.setattr(tuning, "cross_validate_path", compute_scores)
    make_noise_study(tmp_path, 40, 300)
    model_path = tmp_path / "model.poe"
    assert run_json("solve", "--data", tmp_path, "--metric", "recall", "--jobs", 1, "--out", model_path)["tuned"]
    assert Model.load(model_path).settings.implied_weight == 1
