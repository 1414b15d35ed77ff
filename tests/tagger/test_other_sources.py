"""Fusion of audio with tags and features."""

import json
import shutil

import numpy as np
import pytest

from poe_cvx import DataWarning, InputError
from poe_cvx.audio.songs import Song, read_songs
from poe_cvx.tagger import Tagger, regression
from poe_cvx.tagger.corpus import Corpus
from poe_cvx.tagger.fusion import SourceFusion
from poe_cvx.tagger.song_sources import SongSource, read_source

HIT_ARTISTS = {0, 1, 2, 3, 8, 9}  # covers every kind of clip


@pytest.fixture
def data_with_sources(collection_copy):
    """Data in which the word "hit" is independent of the audio, but predictable from tags and play counts."""
    hit_songs = [song for song in range(24) if song // 2 in HIT_ARTISTS]
    rows = [f"s{song},{'hit' if song in hit_songs else 'miss'}" for song in range(24)]
    (collection_copy / "annotations.csv").write_text("\n".join(["id,word", *rows]))
    (collection_copy / "vocabulary.csv").unlink()
    tags = [f"a{artist},{'Top charts' if artist in HIT_ARTISTS else 'obscure'}" for artist in range(12)]
    (collection_copy / "tags.csv").write_text("\n".join(["id,tag", *tags]))
    (collection_copy / "features").mkdir()
    plays = [f"s{song},{10 ** (5 * (song in hit_songs) + song % 2)},{song % 3}" for song in range(24)]
    (collection_copy / "features" / "popularity.csv").write_text("\n".join(["id,plays,noise", *plays]))
    return collection_copy


@pytest.mark.parametrize("source", ["tags", "popularity"])
def test_source_predicts_word_independent_of_audio(run, data_with_sources, source):
    arguments = (
        "--data",
        data_with_sources,
        "--sources",
        source,
        "--method",
        "hierarchies+discriminative",
        "--folds",
        3,
    )
    systems = json.loads(run("tagger", "evaluate", *arguments, "--jobs", 1, "--json").stdout)["systems"]
    assert systems["hierarchies+discriminative"]["aroc"]["1"] < 0.7 < 0.95 < systems["with other sources"]["aroc"]["1"]


def test_saved_tagger_reads_sources_from_indexed_directory(run, data_with_sources, tmp_path):
    run(
        "tagger",
        "train",
        "--data",
        data_with_sources,
        "--sources",
        "tags,popularity",
        "--out",
        tmp_path / "t",
        "--jobs",
        1,
    )
    tagger, audio_scores = Tagger.load(tmp_path / "t"), Tagger.train(data_with_sources).index.log_probabilities
    feature_path = data_with_sources / "features" / "popularity.csv"
    feature_path.write_text(
        "\n".join(",".join(row.split(",")[::-1]) for row in feature_path.read_text().upper().split())
    )
    feature_path.write_text(feature_path.read_text().replace(",S", ",s"))
    run("tagger", "index", tmp_path / "t", data_with_sources, "--out", tmp_path / "u", "--jobs", 1)
    np.testing.assert_allclose(
        Tagger.load(tmp_path / "u").index.log_probabilities, tagger.index.log_probabilities, atol=1e-6
    )
    assert np.abs(tagger.index.log_probabilities - audio_scores).max() > 0.1


def test_missing_sources_fall_back_to_audio_scores(data_with_sources):
    tagger = Tagger.train(Corpus.read(data_with_sources, sources=["tags", "popularity"]))
    audio_scores = Tagger.train(data_with_sources).index.log_probabilities
    shutil.rmtree(data_with_sources / "features")
    (data_with_sources / "tags.csv").unlink()
    with pytest.warns(DataWarning, match="are ignored: tags, popularity"):
        audio_only_tagger = tagger.with_songs(read_songs(data_with_sources), folder=data_with_sources)
    np.testing.assert_allclose(audio_only_tagger.index.log_probabilities, audio_scores, atol=1e-6)


def test_song_row_takes_precedence_over_artist_row(tmp_path):
    (tmp_path / "tags.csv").write_text("id,tag\nBlur,britpop\nsong 2,grunge\n")
    songs = [Song(id_, tmp_path, artist=artist) for id_, artist in [("song 2", "Blur"), ("b", "Blur"), ("c", "")]]
    source = read_source(tmp_path, "tags", songs)
    assert (source.rows.tolist(), source.has_data.tolist()) == ([[0, 1], [1, 0], [0, 0]], [True, True, False])


def test_fusion_improves_only_words_that_source_predicts():
    rng = np.random.default_rng(0)
    targets, has_data = rng.normal(size=(400, 2)), rng.random(400) < 0.8
    informative, noise = targets[:, 1:] + 0.2 * rng.normal(size=(400, 1)), rng.normal(size=(400, 1))
    sources = [SongSource(name, ("x",), rows, has_data) for name, rows in (("useful", informative), ("noise", noise))]
    audio_scores = (targets + rng.normal(size=(400, 2))) / 2
    scores = SourceFusion.fit(sources, audio_scores, targets, regression.assign_inner_folds([""] * 400)).predict_scores(
        audio_scores, sources
    )
    audio_error, fused_error = (
        ((predictions - targets)[has_data] ** 2).mean(axis=0) for predictions in (audio_scores, scores)
    )
    assert fused_error[0] < 1.1 * audio_error[0]
    assert fused_error[1] < 0.25 * audio_error[1]
    assert (scores[~has_data] == audio_scores[~has_data]).all()


def test_constant_source_preserves_audio_score_scale():
    rng = np.random.default_rng(0)
    targets, audio_scores = rng.normal(size=(2, 200, 2))  # plain least squares would shrink these scores to near 0
    audio_scores, constant_sources = (
        audio_scores + 0.2 * targets,
        [SongSource("same", ("x",), np.ones((200, 1)), np.ones(200, bool))],
    )
    targets = regression.standardize_columns(targets)
    scores = SourceFusion.fit(constant_sources, audio_scores, targets, np.arange(200) % 5).predict_scores(
        audio_scores, constant_sources
    )
    np.testing.assert_allclose(scores, audio_scores, atol=0.05)


def test_unknown_source_is_rejected(data_with_sources):
    with pytest.raises(InputError, match="no source 'plays'; choose among tags, popularity"):
        Corpus.read(data_with_sources, sources=["plays"])


def test_sources_require_discriminative_stage(data_with_sources):
    with pytest.raises(InputError, match="discriminative stage"):
        Tagger.train(Corpus.read(data_with_sources, sources=["tags"]), discriminative=False)


def test_source_with_too_few_songs_is_rejected(data_with_sources):
    (data_with_sources / "tags.csv").write_text("id,tag\ns0,rock\n")
    with pytest.raises(InputError, match="has data for 1 training songs"):
        Tagger.train(Corpus.read(data_with_sources, sources=["tags"]))
