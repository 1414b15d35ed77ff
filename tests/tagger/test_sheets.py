"""Annotation sheets: aggregation, listener groups and the human baseline."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poe_cvx import DataWarning, InputError
from poe_cvx.tagger import Tagger
from poe_cvx.tagger.corpus import Corpus
from poe_cvx.tagger.human_baseline import compare_with_listeners
from poe_cvx.tagger.sheets import AnnotationSheets, compute_group_annotations, read_labels
from poe_cvx.tagger.vocabulary import Vocabulary

VOCABULARY = Vocabulary(("a", "b", "c"), ("x", "x", "y"))


def read_labels_from_text(data_directory, text):
    (data_directory / "judgements.csv").write_text(text)
    return read_labels(data_directory, ["s0", "s1", "s2"])


@pytest.fixture
def data_with_sheets(collection_copy, corpus):
    """A data directory in which young listeners agree with annotations.csv, and old ones swap deep and bright."""
    rows = ["id,sheet,deep,bright,listener_age"]
    for song, (deep, bright, *_) in zip(corpus.songs, corpus.annotations.positive.astype(int), strict=True):
        rows += [f"{song.id},0,{deep},{bright},young"] * 5 + [f"{song.id},0,{bright},{deep},Old"] * 2
    (collection_copy / "judgements.csv").write_text("\n".join(rows))
    return collection_copy


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("id,sheet,calm,sad,listener\ns0,1,1,0,ann\ns0,2,0,0,bo\ns1,3,1,,bo\ns1,4,1,1,cy\n", [[0.5, 0], [1, 1]]),
        ("My survey\n\n;ID;Calm;Sad;Note\n0;s0;1;\n1;s0;;\n2;s1;1;1;ok\n3;s1;1;\n", [[0.5, 0], [1, 0.5]]),
    ],
)
def test_weight_is_mean_rating_without_annotations_file(tmp_path, text, weights):
    annotations, _ = read_labels_from_text(tmp_path, text)
    assert [word.lower() for word in annotations.vocabulary.words] == ["calm", "sad"]
    assert (annotations.weights[:2].tolist(), annotations.labelled.tolist()) == (weights, [True, True, False])


INVALID_SHEETS = [
    ("id,calm,age\ns0,1,34\n", "row 2: column 'age' is 34.*'listener'"),
    ("id,calm\n", "has no ratings"),
    ("id,sheet\ns0,1\n", "has no ratings"),
    ("id,calm,Calm\ns0,1,0\n", "two columns for one word"),
]


@pytest.mark.parametrize(("text", "message"), INVALID_SHEETS)
def test_invalid_sheets_are_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_labels_from_text(tmp_path, text)


@pytest.mark.parametrize("text", [text for text, _ in INVALID_SHEETS])
def test_invalid_sheets_only_warn_if_annotations_file_exists(tmp_path, text):
    (tmp_path / "annotations.csv").write_text("id,word\ns0,calm\ns1,age\n")
    with pytest.warns(DataWarning, match="sheets are not used"):
        assert read_labels_from_text(tmp_path, text)[1] is None


def test_listener_group_trains_different_tagger(run, data_with_sheets, tmp_path):
    def find_deep_artists(*options):
        run("tagger", "train", "--data", data_with_sheets, "--out", tmp_path / "t", "--jobs", 1, *options)
        return {hit.song.artist for hit in Tagger.load(tmp_path / "t").index.search([0], limit=12).hits}

    assert not find_deep_artists() & find_deep_artists("--listeners", "Listener_age=old")


def test_evaluate_reports_listener_baselines_by_category(run, data_with_sheets):
    (data_with_sheets / "audio" / "0.wav").write_text("a skipped song must not shift the sheets")
    arguments = ("tagger", "evaluate", "--data", data_with_sheets, "--folds", 3, "--method", "hierarchies", "--jobs", 1)
    result = json.loads(run(*arguments, "--listeners", "listener_age=old", "--json").stdout)
    group_scores, all_listener_scores = (
        result["systems"][name]["categories"] for name in ("hierarchies", "trained on all listeners")
    )
    assert (
        all_listener_scores["emotion"]["aroc"]
        < 0.2
        < 0.8
        < min(group_scores["emotion"]["aroc"], all_listener_scores["genre"]["aroc"])
    )
    human = result["human"]
    assert (human["sheets"], human["words"], human["listener"]["precision"]) == (46, 2, 1)
    table = [line.split()[:2] for line in run(*arguments).stdout.splitlines()]
    assert {"human", "emotion", "genre"} <= {row[0] for row in table if row}


@pytest.mark.parametrize(
    ("group", "message"), [({"mood": [1]}, "choose among sheet, listener_age"), ({"listener_age": "ol"}, "'old', 'y")]
)
def test_nonexistent_listener_group_is_rejected(data_with_sheets, collection, group, message):
    with pytest.raises(InputError, match=message):
        Corpus.read(data_with_sheets, listeners=group)
    with pytest.raises(InputError, match="no sheets"):
        Corpus.read(collection, listeners=group)


def test_group_weights_shrink_to_overall_mean_when_difference_is_noise():
    rng = np.random.default_rng(0)
    truth, songs = rng.random((300, 3)), np.repeat(np.arange(300), 12)
    group_mask = np.arange(len(songs)) % 12 < 2
    group_truth = truth.copy()
    group_truth[:, 2] = 1 - truth[:, 2]
    probabilities = np.where(group_mask[:, None], group_truth[songs], truth[songs])
    sheets = AnnotationSheets(VOCABULARY, songs, (rng.random(probabilities.shape) < probabilities).astype(float), {})
    overall, group_only = sheets.to_annotations(300), sheets.select_sheets(group_mask).to_annotations(300)
    shrunk = compute_group_annotations(overall, sheets, group_mask)
    errors, group_only_errors, overall_errors = (
        ((estimate.weights - group_truth) ** 2).mean(axis=0) for estimate in (shrunk, group_only, overall)
    )
    assert (errors < 1.15 * np.minimum(group_only_errors, overall_errors)).all()
    assert (shrunk.positive == group_only.positive).all()


@given(st.integers(0, 999))
def test_human_baseline_matches_brute_force(seed):
    from sklearn.metrics import recall_score

    rng = np.random.default_rng(seed)
    songs, scores = rng.integers(8, size=30), rng.random((8, 3))
    ratings = rng.choice([0, 1, np.nan], (30, 3), p=[0.4, 0.4, 0.2])
    samples_by_word = [[], [], []]
    for sheet, song in enumerate(songs):
        other_ratings = ratings[(songs == song) & (np.arange(30) != sheet)]
        words = [
            word for word in range(3) if np.isfinite(ratings[sheet, word]) and np.isfinite(other_ratings[:, word]).any()
        ]
        predicted = sorted(words, key=lambda word: -scores[song, word])[: int(ratings[sheet, words].sum())]
        for word in words:
            sample_weight = 1 / np.isfinite(ratings[songs == song, word]).sum()
            samples_by_word[word].append(
                (np.nanmean(other_ratings[:, word]) >= 0.3, ratings[sheet, word], word in predicted, sample_weight)
            )
    comparison = compare_with_listeners(AnnotationSheets(VOCABULARY, songs, ratings, {}), {"system": scores})
    for column, score in ((1, comparison.listener), (2, comparison.systems["system"])):
        recalls = [
            recall_score(samples[:, 0], samples[:, column], sample_weight=samples[:, 3])
            for samples in map(np.array, samples_by_word)
        ]
        assert score.recall == pytest.approx(np.mean(recalls))
        assert score.categories["y"]["recall"] == pytest.approx(recalls[2])
