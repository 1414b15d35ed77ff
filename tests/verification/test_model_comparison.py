"""`compare`, against distances and neighbour lists computed with SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from poe_cvx import InputError, PartialOrderEmbedding, compare_models
from verification.algorithm1 import ITEM_COUNT, make_instance

IDS = np.array([f"item {index}" for index in range(ITEM_COUNT)])


def fit_estimator(seed, ids=IDS):
    features = pd.DataFrame(np.random.default_rng(seed).normal(size=(ITEM_COUNT, 6)), index=ids)
    return PartialOrderEmbedding(features).set_output(transform="pandas").fit(ids[make_instance(seed)[1]])


def test_figures_use_the_common_items_by_id():
    estimators = fit_estimator(0), fit_estimator(1, np.r_[IDS[:1:-1], ["x", "y"]])
    first, second = (pdist(estimator.transform().loc[IDS[2:]]) for estimator in estimators)
    lists = (np.argsort(squareform(distances))[:, 1:4] for distances in (first, second))
    overlap = np.mean([len(set(a) & set(b)) / 3 for a, b in zip(*lists, strict=True)])
    result = compare_models(estimators[0].model_, estimators[1].model_, k=3)
    assert result.n_common_items == 8
    assert result.distance_correlation == pytest.approx(np.corrcoef(first, second)[0, 1])
    assert result.distance_ratio == pytest.approx(np.linalg.norm(second) / np.linalg.norm(first))
    assert result.neighbour_overlap == pytest.approx(overlap)


def test_model_equals_itself(run, run_json, small_model):
    result = run_json("compare", small_model, small_model)
    assert (result["distance_correlation"], result["neighbour_overlap"]) == pytest.approx((1, 1))
    assert "100.0% (chance" in run("compare", small_model, small_model).stdout


def test_models_without_common_items_are_rejected():
    with pytest.raises(InputError, match="0 items in common"):
        compare_models(fit_estimator(0).model_, fit_estimator(0, np.char.upper(IDS)).model_)
