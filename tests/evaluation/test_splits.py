"""Null tests of the splits: random answers of each kind must give chance accuracy."""

from itertools import combinations

import numpy as np
import pytest

from poe_cvx import Settings, Study, load_data
from poe_cvx.evaluation import evaluate, make_folds
from poe_cvx.evaluation.folds import make_answer_folds
from poe_cvx.evaluation.means import compute_pooled_mean

ITEM_COUNT = 20
PAIRS = list(combinations(range(ITEM_COUNT), 2))


def make_random_ratings(rng, judge_count=1):
    rows = [f"i{a},i{b},{rng.random()},j{judge}\n" for judge in range(judge_count) for a, b in PAIRS]
    return {"dissimilarities": "a,b,dissimilarity,judge\n" + "".join(rows)}


def make_random_sortings(rng, judge_count=6):
    sortings = enumerate(rng.integers(4, size=(judge_count, ITEM_COUNT)))
    rows = [f"i{a},i{b},{int(groups[a] == groups[b])},j{judge}\n" for judge, groups in sortings for a, b in PAIRS]
    return {"similarities": "a,b,similarity,judge\n" + "".join(rows)}


def make_random_rankings(rng):
    rows = [
        f"q{query},i{anchor},i{candidate},{rank + 1}\n"
        for query, (anchor, *candidates) in enumerate(rng.permutation(60)[:7] for _ in range(120))
        for rank, candidate in enumerate(candidates)
    ]
    return {"choices": "query,anchor,candidate,rank\n" + "".join(rows)}


NULL_INPUTS = {
    "one matrix": (make_random_ratings, "pairs"),
    "three matrices": (lambda rng: make_random_ratings(rng, 3), "pairs"),
    "sortings": (make_random_sortings, "judges"),
    "rankings": (make_random_rankings, "comparisons"),
}


@pytest.fixture
def make_study(make_folder):
    return lambda files: Study.prepare(load_data(make_folder(**files)), Settings(tol=0.02))


@pytest.mark.parametrize("kind", NULL_INPUTS)
def test_random_answers_give_chance_accuracy(make_study, kind):
    make_files, expected_split = NULL_INPUTS[kind]
    study = make_study(make_files(np.random.default_rng(0)))
    folds = make_folds(study, 4)
    assert {fold.split for fold in folds + make_answer_folds(study)} == {expected_split}
    assert evaluate(study, folds).scores["accuracy"] < 0.58


@pytest.mark.parametrize("kind", NULL_INPUTS)
def test_random_answers_give_probabilities_near_one_half(make_study, kind):
    study = make_study(NULL_INPUTS[kind][0](np.random.default_rng(1)))
    assert study.learn().predict_probabilities(study.survey).mean() < 0.6


def test_split_by_pair_predicts_a_true_distance_matrix(make_study):
    points = np.random.default_rng(0).normal(size=(ITEM_COUNT, 2))
    rows = [f"i{a},i{b},{np.linalg.norm(points[a] - points[b])}\n" for a, b in PAIRS]
    study = make_study({"dissimilarities": "a,b,dissimilarity\n" + "".join(rows)})
    assert evaluate(study, make_folds(study, 4)).scores["accuracy"] > 0.9


def test_standard_error_by_pair_matches_the_sampling_deviation(make_study):
    study = make_study(make_random_ratings(np.random.default_rng(0)))
    folds, rng, estimates = make_folds(study, 3), np.random.default_rng(1), []
    for _ in range(200):
        ratings = rng.random((ITEM_COUNT, ITEM_COUNT))
        ratings += ratings.T
        is_correct = [ratings[a, b] < ratings[c, d] for a, b, c, d in (fold.test.comparisons.pairs.T for fold in folds)]
        estimates.append(compute_pooled_mean(folds, is_correct))
    means, errors = np.transpose(estimates)
    assert errors.mean() == pytest.approx(means.std(), rel=0.15)


@pytest.mark.parametrize("split", ["items", "comparisons", "pairs", "judges"])
def test_folds_do_not_depend_on_the_order_of_rows_or_items(make_study, split):
    rng = np.random.default_rng(0)
    rows = ["i{},i{},i{}".format(*rng.permutation(12)[:3]) + f",j{index % 7}\n" for index in range(300)]
    ids = [f"i{index}\n" for index in range(12)]

    def list_test_rows(rows, ids):
        study = make_study(
            {"triplets": "anchor,closer,farther,judge\n" + "".join(rows), "items": "id\n" + "".join(ids)}
        )
        names = np.array(study.items.ids)
        return [sorted(names[fold.test.comparisons.pairs].tolist()) for fold in make_folds(study, 3, split)]

    assert list_test_rows(rows, ids) == list_test_rows(rng.permutation(rows), rng.permutation(ids))
