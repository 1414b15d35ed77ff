import numpy as np
import pytest

from poe_cvx.bench.judged import judged_dataset
from poe_cvx.settings import Settings
from poe_cvx.study import Study


@pytest.fixture(scope="session")
def true_points():
    return np.random.default_rng(0).normal(size=(20, 2)) * [1.0, 0.7]


@pytest.fixture(scope="session")
def make_study():
    def make_judged_study(views, answers_per_judge, seed=0, **settings):
        data = judged_dataset(views, answers_per_judge, np.random.default_rng(seed))
        return Study.prepare(data, Settings(**{"loss": "logistic", **settings}))

    return make_judged_study
