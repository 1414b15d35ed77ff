"""PartialOrderEmbedding, through scikit-learn's interface."""

import zlib

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.metaestimators import available_if

from poe_cvx import DataWarning, PartialOrderEmbedding

_rng = np.random.default_rng(0)
FEATURES = _rng.normal(size=(25, 5))  # only the first two columns matter to the judges
_distances = cdist(FEATURES[:, :2], FEATURES[:, :2])
_rows = np.array([_rng.choice(25, 3, replace=False) for _ in range(500)])
IS_ORDERED = _distances[_rows[:, 0], _rows[:, 1]] < _distances[_rows[:, 0], _rows[:, 2]]
TRIPLETS = np.where(IS_ORDERED[:, None], _rows, _rows[:, [0, 2, 1]]).astype(np.uint32)  # as cblearn gives them
TRAIN, TEST = TRIPLETS[:350], TRIPLETS[350:]


@pytest.fixture(scope="module")
def fitted():
    return PartialOrderEmbedding(FEATURES).fit(TRAIN)


def test_default_fit_generalises_to_test_triplets(fitted):
    assert fitted.certified_
    assert fitted.certificate_.gap <= 1e-4
    distances = cdist(fitted.embedding_, fitted.embedding_)
    is_satisfied = distances[TEST[:, 0], TEST[:, 1]] < distances[TEST[:, 0], TEST[:, 2]]
    assert fitted.predict(TEST).tolist() == is_satisfied.tolist()
    assert fitted.score(TEST) == pytest.approx(is_satisfied.mean())
    assert is_satisfied.mean() > 0.85


def test_clone_refits_to_identical_embedding(fitted):
    cloned = clone(fitted)
    assert not hasattr(cloned, "embedding_")
    assert np.array_equal(cloned.set_params(random_state=None).fit(TRAIN).embedding_, fitted.embedding_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_grid_search_avoids_zero_embedding():
    search = GridSearchCV(PartialOrderEmbedding(FEATURES, variance=False, beta=1), {"gamma": [1e9, 1]}, cv=2)
    assert search.fit(TRAIN).best_params_ == {"gamma": 1}


def test_labelled_triplets_equal_ordered_triplets(fitted):
    for rows, labels in [(_rows, IS_ORDERED), (_rows, IS_ORDERED * 2 - 1)]:
        assert np.array_equal(clone(fitted).fit(rows[:350], labels[:350]).embedding_, fitted.embedding_)


def test_quadruplets_score_like_triplets(fitted):
    assert fitted.score(TEST[:, [1, 0, 2, 0]]) == fitted.score(TEST)


@pytest.mark.parametrize(
    "labels", [IS_ORDERED, IS_ORDERED * 1, IS_ORDERED * 2 - 1, IS_ORDERED * 2.0 - 1, IS_ORDERED.astype(object)]
)
def test_predict_returns_labels_of_y(fitted, labels):
    estimator = clone(fitted).fit(_rows[:350], labels[:350])
    assert set(estimator.predict(_rows)) == set(labels)
    assert np.mean(estimator.predict(_rows) == labels) == pytest.approx(fitted.score(TRIPLETS))


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", "f1"])
def test_sklearn_scorers_work(scoring):
    estimator = PartialOrderEmbedding(FEATURES, variance=False)
    assert cross_val_score(estimator, _rows, IS_ORDERED * 2 - 1, scoring=scoring, cv=2).min() > 0.85


def test_transform_rejects_comparisons():
    estimator = PartialOrderEmbedding(FEATURES[:, :3], variance=False).fit(TRAIN)
    labelled = pd.DataFrame(TEST, columns=["anchor", "closer", "farther"])
    with pytest.raises(ValueError, match="has a column 'label'"):
        estimator.score(labelled.assign(label=np.arange(len(TEST)) % 2))
    for rows in (TEST, TEST.astype(float), TEST.tolist(), pd.DataFrame(TEST), labelled):
        with pytest.raises(ValueError, match="looks like comparisons"):
            estimator.transform(rows)
    assert estimator.transform([TEST]) == pytest.approx(estimator.transform({"features": TEST}))
    assert estimator.transform(np.eye(3)) == pytest.approx(estimator.transform([np.eye(3)]))


CHECK_FEATURES = FEATURES[:12]
INAPPLICABLE_CHECKS = {
    "X has no fixed width, since triplets and quadruplets may follow each other": """
        n_features_in n_features_in_after_fitting classifiers_train
    """,
    "the input is rejected, but with a message about comparisons, not scikit-learn's": """
        positive_only_tag_during_fit complex_data estimators_empty_data_messages estimators_nan_inf
        fit2d_predict1d all_zero_sample_weights_error supervised_y_2d
        classifiers_regression_target classifier_not_supporting_multiclass
    """,
    "y says whether a comparison holds, so its labels are fixed and both can always be predicted": """
        classifiers_one_label classifiers_classes
    """,
    "it compares probabilities, whose calibration holds out rows": "sample_weight_equivalence_on_dense_data",
    "they give transform the X of fit, where it takes new items": """
        transformer_data_not_an_array transformer_general transformer_n_iter
    """,
}


def convert_to_triplets(X):
    """Replace each row of a check's numbers with a valid triplet. Equal rows give equal triplets."""
    seeds = [zlib.crc32(row.tobytes()) for row in np.asarray(X, dtype=np.float32)]
    return np.array([np.random.default_rng(seed).choice(len(CHECK_FEATURES), 3, replace=False) for seed in seeds])


def convert_to_labels(y):
    """Replace a check's classes with 0 and 1."""
    return None if y is None else np.unique(np.asarray(y), return_inverse=True)[1] % 2


class TripletAdapter(PartialOrderEmbedding):
    """The estimator on valid triplets. It has no `transform`, to which the checks would give the X of `fit`."""

    transform = available_if(lambda _: False)(PartialOrderEmbedding.transform)

    def fit(self, X, y=None, sample_weight=None):
        return super().fit(convert_to_triplets(X), convert_to_labels(y), sample_weight)

    def score(self, X, y=None):
        return super().score(convert_to_triplets(X), convert_to_labels(y))

    def predict(self, X):
        return super().predict(convert_to_triplets(X))

    def predict_proba(self, X):
        return super().predict_proba(convert_to_triplets(X))

    def decision_function(self, X):
        return super().decision_function(convert_to_triplets(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_applicable_sklearn_checks_pass():
    # The checks of invalid input need the estimator itself, since the adapter makes any input valid.
    estimators = (
        TripletAdapter(CHECK_FEATURES, variance=False, loss="logistic", max_iter=20),
        PartialOrderEmbedding(max_iter=20),
    )
    results = [result for estimator in estimators for result in check_estimator(estimator, on_fail=None)]
    failed, passed = (
        {result["check_name"] for result in results if result["status"] == status} for status in ("failed", "passed")
    )
    assert failed - passed == {f"check_{name}" for names in INAPPLICABLE_CHECKS.values() for name in names.split()}


def test_sample_weight_of_two_equals_repeated_row():
    estimator = PartialOrderEmbedding(FEATURES, constraints="votes", beta=10, gamma=50)
    weighted = clone(estimator).fit(TRAIN, sample_weight=1 + (np.arange(350) < 99))
    assert weighted.certificate_ == estimator.fit(np.vstack([TRAIN, TRAIN[:99]])).certificate_


def test_transform_reproduces_training_coordinates_with_rank_deficient_kernel():
    gram = FEATURES[:, :3] @ FEATURES[:, :3].T
    estimator = PartialOrderEmbedding({"f": FEATURES[:, 1:]}, kernels={"k": gram}).fit(TRAIN)
    assert estimator.transform([FEATURES[:4, 1:], gram[:4]]) == pytest.approx(estimator.embedding_[:4], abs=1e-8)
    assert estimator.transform({"k": gram, "f": FEATURES[:, 1:]}) == pytest.approx(estimator.embedding_, abs=1e-8)


def test_fit_without_features_is_ordinal_embedding():
    estimator = PartialOrderEmbedding(n_components=2).fit(TRAIN)
    assert estimator.embedding_.shape == (25, 2)
    assert estimator.score(TEST) > 0.75


def test_zero_embedding_scores_zero():
    with pytest.warns(ConvergenceWarning, match="every item at one point"):
        estimator = PartialOrderEmbedding(FEATURES, beta=1, gamma=1e9).fit(TRAIN)
    assert estimator.predict(TEST).dtype == bool
    assert estimator.score(TEST) == 0


def test_degenerate_triplets_are_dropped_with_warning(fitted):
    with pytest.warns(DataWarning, match="dropped 3 degenerate"):
        estimator = clone(fitted).fit(np.vstack([TRAIN, [[0, 0, 1], [0, 1, 0], [0, 1, 1]]]))
    assert np.array_equal(estimator.embedding_, fitted.embedding_)


@pytest.mark.parametrize("method", ["transform", "predict", "score", "decision_function"])
def test_use_before_fit_raises_not_fitted(method):
    with pytest.raises(NotFittedError):
        getattr(PartialOrderEmbedding(FEATURES), method)(TEST)


@pytest.mark.parametrize("n_components", [0, -1])
def test_nonpositive_n_components_is_rejected(n_components):
    with pytest.raises(ValueError, match="n_components"):
        PartialOrderEmbedding(FEATURES, n_components=n_components).fit(TRAIN)
    with pytest.raises(ValueError, match="n_components"):
        GridSearchCV(PartialOrderEmbedding(FEATURES), {"n_components": [n_components]}, error_score="raise").fit(TRAIN)


@pytest.mark.parametrize(
    ("parameters", "rows", "message"),
    [
        ({"features": np.where(FEATURES[3, 1] == FEATURES, np.inf, FEATURES)}, TRAIN, r"features\[3, 1\] is inf"),
        ({"kernels": np.diag([np.nan] * 25)}, TRAIN, r"kernel\[0, 0\] is nan"),
        ({"beta": np.nan}, TRAIN, "beta is nan"),
        ({"features": FEATURES}, [[0, 1, 25]], r"X\[0, 2\] is 25, but items are numbered 0 to 24"),
        ({}, [[0, 1, 2.5]], r"X\[0, 2\] is 2.5"),
        ({"backend": "CLARABEL"}, TRAIN, "only the solver sdp uses one"),
        ({"feature_kernel": "rbf"}, TRAIN, "there are no features"),
        ({"features": FEATURES, "feature_kernel": "rfb"}, TRAIN, "rfb"),
        ({"features": FEATURES, "n_items": 30}, TRAIN, "n_items is 30"),
        ({}, [[0, 1]], "rows of 3 or 4"),
    ],
)
def test_invalid_input_error_names_the_value(parameters, rows, message):
    with pytest.raises(ValueError, match=message):
        PartialOrderEmbedding(**parameters).fit(rows)


def test_max_iter_returns_uncertified_solution():
    with pytest.warns(ConvergenceWarning, match=r"not certified.*after 5 iterations with a gap of"):
        stopped = PartialOrderEmbedding(FEATURES, tol=1e-15, max_iter=5).fit(TRAIN)
    assert (stopped.n_iter_, stopped.certified_) == (5, False)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_dataframes_are_aligned_by_label(fitted, library):
    dataframe_class = pytest.importorskip(library).DataFrame
    ids, permutation = np.array([f"song {k}" for k in range(25)]), np.random.default_rng(1).permutation(25)
    features = {"id": ids[permutation], **dict(zip("vwxyz", FEATURES[permutation].T, strict=True))}
    answers = dataframe_class({"farther": ids[TRAIN[:, 2]], "anchor": ids[TRAIN[:, 0]], "closer": ids[TRAIN[:, 1]]})
    estimator = clone(PartialOrderEmbedding(dataframe_class(features)).set_output(transform=library)).fit(answers)
    assert estimator.ids_ == tuple(ids[permutation])
    assert estimator.score(ids[TEST]) == pytest.approx(fitted.score(TEST), abs=0.02)
    transformed = estimator.transform(dataframe_class(dict(reversed(features.items()))))
    assert list(transformed.columns) == list(estimator.get_feature_names_out())
    assert transformed.to_numpy() == pytest.approx(estimator.embedding_, abs=1e-8)
    with pytest.raises(ValueError, match="no item has that id"):
        estimator.predict([["song 1", "song 2", "song 99"]])


def test_shuffled_index_with_weight_column_equals_arrays():
    pd = pytest.importorskip("pandas")
    weights, gram = 1 + np.arange(350) % 3, FEATURES @ FEATURES.T
    from_arrays = PartialOrderEmbedding(FEATURES, kernels=gram).fit(TRAIN, sample_weight=weights)
    answers = pd.DataFrame(TRAIN, columns=["anchor", "closer", "farther"]).assign(weight=weights)
    features, kernel = pd.DataFrame(FEATURES).sample(frac=1, random_state=0), pd.DataFrame(gram).iloc[::-1, ::-1]
    from_dataframes = PartialOrderEmbedding(features, kernels=kernel).fit(answers)
    assert from_dataframes.certificate_.objective == pytest.approx(from_arrays.certificate_.objective, rel=1e-3)
    with pytest.raises(ValueError, match="column 'response'"):
        from_dataframes.fit(answers.assign(response=1))


def test_sparse_triplets_equal_dense_rows(fitted):
    rows, first_indices = np.unique(_rows, axis=0, return_index=True)
    tensor = coo_array((IS_ORDERED[first_indices] * 2 - 1, (rows[:, 0], rows[:, 1] * 25 + rows[:, 2])), shape=(25, 625))
    assert fitted.score(tensor) == fitted.score(TRIPLETS[first_indices])
    assert clone(fitted).fit(tensor).certificate_ == clone(fitted).fit(TRIPLETS[first_indices]).certificate_
