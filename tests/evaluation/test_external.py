"""`evaluate --test` on the items of another synthetic study."""

import numpy as np
import pytest

from evaluation.synthetic import simulate_triplets
from poe_cvx import DataWarning, InputError, Settings, Study, evaluate, learn, load_data, load_external_test
from poe_cvx.files.csv_writer import write_csv

POINTS = np.random.default_rng(0).normal(size=(50, 2)) * 2
FEATURES = np.column_stack([POINTS, np.random.default_rng(1).normal(size=(50, 3)) * 2])
TRAINING_INDICES = range(25)


def write_study(directory, indices, ids=None, feature_indices=None):
    """Write answers about the `POINTS` at `indices`, and the features of those or of `feature_indices`."""
    ids = ids or [f"i{index}" for index in indices]
    (directory / "features").mkdir(parents=True)
    triplets = np.array(ids)[simulate_triplets(POINTS[indices], 400, indices.stop)]
    write_csv(directory / "triplets.csv", ["anchor", "closer", "farther"], triplets.tolist())
    feature_ids = [f"i{index}" for index in feature_indices] if feature_indices else ids
    rows = zip(feature_ids, FEATURES[feature_indices or indices].tolist(), strict=True)
    write_csv(directory / "features" / "x.csv", ["id", *"pqrst"], [[item, *row] for item, row in rows])
    return directory


@pytest.fixture
def training_directory(tmp_path):
    return write_study(tmp_path / "training", TRAINING_INDICES)


def load_test(training_directory, path, kernels="x"):
    data = load_data(training_directory)
    return load_external_test(Study.prepare(data, Settings(kernels, tol=1e-2)), data, path)


def compute_accuracy(test):
    return evaluate(test.study, [test.fold]).scores["accuracy"]


def test_new_items_score_as_model_places_them(training_directory, tmp_path):
    other = load_data(write_study(tmp_path / "other", range(25, 50)))
    embedding = learn(load_data(training_directory), Settings("x", tol=1e-2)).place(other.sources)
    expected = other.comparisons.compute_accuracy(embedding.coordinates, embedding.offsets)
    assert compute_accuracy(load_test(training_directory, tmp_path / "other")) == pytest.approx(expected)
    assert expected > 0.8


def test_common_items_are_matched(training_directory, tmp_path):
    test = load_test(training_directory, write_study(tmp_path / "other", range(15, 40)))
    assert (test.matched_count, test.embedded_count) == (10, 15)


@pytest.mark.parametrize("kernels", ["x", "x,design"])
def test_reused_id_with_other_features_is_new_item(training_directory, tmp_path, kernels):
    reused = write_study(tmp_path / "reused", range(25, 50), [f"i{index}" for index in TRAINING_INDICES])
    distinct = write_study(tmp_path / "distinct", range(25, 50))
    reused_test, distinct_test = (load_test(training_directory, path, kernels) for path in (reused, distinct))
    assert reused_test.embedded_count == 25
    assert compute_accuracy(reused_test) == pytest.approx(compute_accuracy(distinct_test))


def test_file_items_use_training_directory_features(tmp_path):
    training = write_study(tmp_path / "training", TRAINING_INDICES, feature_indices=range(50))
    path = write_study(tmp_path / "other", range(25, 50)) / "triplets.csv"
    test = load_test(training, path)
    assert test.embedded_count == 25
    assert compute_accuracy(test) > 0.8


def test_featureless_model_tests_only_common_items(training_directory, tmp_path):
    with pytest.warns(DataWarning, match=r"10 items are not training items.* of 400 answers are left out"):
        test = load_test(training_directory, write_study(tmp_path / "other", range(10, 35)), "design")
    assert (test.matched_count, test.embedded_count) == (15, 0)


def test_featureless_model_rejects_disjoint_study(training_directory, tmp_path):
    with pytest.raises(InputError, match="no answer is left to test"):
        load_test(training_directory, write_study(tmp_path / "other", range(25, 50)), "design")


def test_training_directory_is_rejected_as_test(training_directory):
    with pytest.raises(InputError, match="is learned from"):
        load_test(training_directory, training_directory)


def test_command_says_how_items_were_located(run, run_json, training_directory, tmp_path):
    other = write_study(tmp_path / "other", range(15, 40))
    arguments = ("evaluate", "--data", training_directory, "--test", other, "--tol", 0.01, "--jobs", 1)
    assert run_json(*arguments)["test_items"] == {"matched": 10, "embedded": 15}
    assert "10 are training items, matched by id, and 15 are embedded from their features" in run(*arguments).stdout
