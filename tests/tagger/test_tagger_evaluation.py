"""Metrics, folds and cross-validation of the tagger."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poe_cvx import DataWarning, InputError
from poe_cvx.audio.songs import Song
from poe_cvx.tagger import evaluation, metrics
from poe_cvx.tagger.evaluation import DEFAULT_SYSTEM, assign_artist_folds, evaluate_tagger

SEEDS = st.integers(0, 999)


def test_aroc_matches_published_example():
    romantic = np.array([[1], [0], [1], [0], [0]], bool)
    assert metrics.compute_aroc(-np.arange(5.0)[:, None], romantic, np.array([[0]])) == pytest.approx([5 / 6])


@given(SEEDS, st.integers(1, 3))
def test_query_arocs_match_brute_force(seed, length):
    rng = np.random.default_rng(seed)
    truth, log_multinomials = rng.random((30, 5)) < 0.55, rng.integers(-4, 0, (30, 5)).astype(float)
    expected = {}
    for words in map(list, combinations(range(5), length)):
        relevant, scores = truth[:, words].all(axis=1), log_multinomials[:, words].sum(axis=1)
        if relevant.sum() >= 5:
            expected[tuple(words)] = (np.sign(scores[relevant, None] - scores[~relevant]).mean() + 1) / 2
    queries = metrics.enumerate_queries(truth, length, seed)
    actual = dict(
        zip(map(tuple, queries.tolist()), metrics.compute_aroc(log_multinomials, truth, queries), strict=True)
    )
    assert actual == pytest.approx(expected)


def test_precision_recall_matches_scikit_learn():
    from sklearn.metrics import precision_recall_fscore_support

    rng = np.random.default_rng(0)
    truth, predicted = rng.random((40, 6)) < 0.4, metrics.select_top_words(rng.random((40, 6)), 2)
    assert (predicted.sum(axis=1) == 2).all()
    np.testing.assert_allclose(
        metrics.compute_precision_recall(predicted, truth), precision_recall_fscore_support(truth, predicted)[:2]
    )


@pytest.mark.parametrize(
    ("compute_baseline", "truth_weight"), [(metrics.compute_random_baseline, 0), (metrics.compute_oracle_baseline, 1)]
)
def test_baselines_match_simulation(compute_baseline, truth_weight):
    rng = np.random.default_rng(0)
    truth = rng.random((10, 6)) < 0.4
    draws = [metrics.select_top_words(truth_weight * truth + rng.random(truth.shape), 3) for _ in range(2000)]
    np.testing.assert_allclose(compute_baseline(truth, 3), np.mean(draws, axis=0), atol=0.05)


@given(SEEDS, st.lists(st.sampled_from("abcdefgABC"), max_size=30), st.integers(2, 4))
def test_artist_folds_partition_artists_into_nonempty_folds(seed, names, folds):
    artists = [*"abcd", *names]
    songs = [Song(str(n), Path(), artist=name) for n, name in enumerate(artists)]
    fold_indices = assign_artist_folds(songs, [song.id for song in songs], folds, seed)
    assert len(set(zip(map(str.lower, artists), fold_indices, strict=True))) == len(set(map(str.lower, artists)))
    assert set(fold_indices) == set(range(folds))


@given(SEEDS)
def test_duplicate_recordings_are_in_same_fold(seed):
    songs = [Song(str(n), Path(), artist=name) for n, name in enumerate(["a", "b", "b", "c", "", "", "d", "e"])]
    fold_indices = assign_artist_folds(songs, list("xxyyzzvw"), 4, seed)
    assert len({*fold_indices[:4]}) == len({*fold_indices[4:6]}) == 1


def test_missing_artists_warn(corpus):
    corpus_without_artists = replace(corpus, songs=[song._replace(artist="") for song in corpus.songs])
    with pytest.warns(DataWarning, match="24 of 24 songs have no artist"):
        evaluate_tagger(corpus_without_artists, ["averaging"], folds=2)


def test_each_song_is_tested_once_with_its_artist_held_out(corpus, monkeypatch):
    training_sets, fit = [], evaluation.WordScorer.fit

    def record_fit(vocabulary, recordings, *arguments, **keywords):
        training_sets.append({int(recording.path.stem) for recording in recordings})
        return fit(vocabulary, recordings, *arguments, **keywords)

    monkeypatch.setattr(evaluation.WordScorer, "fit", record_fit)
    result = evaluate_tagger(corpus, [DEFAULT_SYSTEM], folds=3, length=2)
    assert sorted(song for songs in training_sets for song in set(range(24)) - songs) == [*range(24)]
    assert all(song ^ 1 in songs for songs in training_sets for song in songs)
    score = result.systems[DEFAULT_SYSTEM]
    assert min(score.precision, score.recall, score.aroc[1], score.aroc[2]) > 0.95
    assert (result.queries, score.aroc[3]) == ({1: 4, 2: 4, 3: 0}, None)
    assert (result.random.precision, result.random.recall, result.upper_bound.recall) == (0.5, 0.5, 1)


@pytest.mark.slow
def test_shuffled_labels_score_at_chance(corpus):
    deviations = []
    for rng in map(np.random.default_rng, range(5)):
        truth = rng.permuted(corpus.annotations.positive, axis=0)
        annotations = replace(corpus.annotations, weights=truth.astype(float), positive=truth)
        result = evaluate_tagger(replace(corpus, annotations=annotations), [DEFAULT_SYSTEM], folds=3, length=2)
        score, chance = result.systems[DEFAULT_SYSTEM], result.random
        deviations.append([score.precision - chance.precision, score.recall - chance.recall, score.aroc[1] - 0.5])
    assert np.mean(deviations, axis=0) == pytest.approx([0, 0, 0], abs=0.08)


@pytest.mark.parametrize(("keywords", "message"), [({"folds": 13}, "12 artists"), ({"length": 5}, "5 of 4 words")])
def test_invalid_evaluation_parameters_are_rejected(corpus, keywords, message):
    with pytest.raises(InputError, match=message):
        evaluate_tagger(corpus, **keywords)
