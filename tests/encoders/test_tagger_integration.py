from pathlib import Path

import numpy as np
import pytest

from poe_cvx.audio.songs import Song
from poe_cvx.encoders.encoder import Encoder
from poe_cvx.tagger import Tagger
from poe_cvx.tagger.index import SongIndex
from poe_cvx.tagger.query import parse_query
from poe_cvx.tagger.vocabulary import Vocabulary


@pytest.fixture
def parse_labels(monkeypatch):
    monkeypatch.delenv("POE_CVX_SYNONYMS")
    words = ("calm", "not calm", "cheerful", "sad", "drums", "piano", "violin")
    vocabulary = Vocabulary(words, ("",) * len(words))
    index = SongIndex.from_songs(
        [Song("1", Path("1.wav"), "Gloomy Sunday")], np.log(np.full((1, len(words)), 1 / len(words)))
    )
    return lambda query: [term.label for term in parse_query(query, vocabulary, index)]


@pytest.mark.parametrize(
    ("query", "labels"),
    [
        ("a peaceful song, no percussion", ["calm (for “peaceful”)", "not drums (for “percussion”)"]),
        ("gloomy piano", ["sad (for “gloomy”)", "piano"]),  # the unadjusted cosine would select cheerful
        ("cello or piano", ["(violin (for “cello”) or piano)"]),
        ("piano invoice", ["piano", "invoice"]),
    ],
)
def test_synonym_is_labelled_with_matched_word(text_encoder, parse_labels, query, labels):
    assert parse_labels(query) == labels


def test_exact_matches_do_not_load_encoder(parse_labels, monkeypatch):
    monkeypatch.setattr(Encoder, "named", lambda *_, **__: pytest.fail("an encoder was requested"))
    assert parse_labels("a calming song with piano") == ["calm", "piano"]
    assert parse_labels("gloomy sunday") == ["matching “gloomy sunday”"]


def test_search_does_not_download_encoder(encoders_extra, parse_labels, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert parse_labels("peaceful piano") == ["peaceful", "piano"]
    assert not list(tmp_path.iterdir())


def test_saved_tagger_uses_its_sound_encoder_for_new_files(random_ast_directory, collection, run, tmp_path):
    options = "--sources", "sound", "--sound-model", random_ast_directory, "--jobs", 1
    output = run("tagger", "train", "--data", collection, "--out", tmp_path / "a.tagger", *options).stdout
    assert "The source sound describes" in output
    tagger = Tagger.load(tmp_path / "a.tagger")
    assert tagger.scorer.fusion.sources[0].encoder == Encoder.named("sound", random_ast_directory)
    song, expected = tagger.index.song(0), np.log(tagger.index.get_multinomial(0))
    assert np.log(tagger.annotate([song.path])[0]) == pytest.approx(expected, abs=1e-4)
    assert np.log(tagger.with_songs([song]).index.get_multinomial(0)) == pytest.approx(expected, abs=1e-4)
