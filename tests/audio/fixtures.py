"""Synthetic clips and a tagger trained on them, for the audio, kernel and tagger tests."""

import shutil

import pytest

from poe_cvx.audio.cache import AudioCache
from poe_cvx.audio.frames import FilterBanks
from poe_cvx.tagger import Tagger
from poe_cvx.tagger.corpus import Corpus

from .clips import write_collection


@pytest.fixture(scope="session")
def collection(tmp_path_factory):
    return write_collection(tmp_path_factory.mktemp("collection"))


@pytest.fixture
def collection_copy(collection, tmp_path):
    """A copy of the collection that a test may modify."""
    return shutil.copytree(collection, tmp_path / "copied")


@pytest.fixture(scope="session")
def corpus(collection):
    return Corpus.read(collection)


@pytest.fixture(scope="session")
def tagger(corpus):
    return Tagger.train(corpus)


@pytest.fixture(scope="session")
def tagger_file(tagger, tmp_path_factory):
    path = tmp_path_factory.mktemp("tagger") / "clips.tagger"
    tagger.save(path)
    return path


@pytest.fixture(scope="session")
def banks():
    return FilterBanks.from_librosa()


@pytest.fixture
def cache(banks, tmp_path):
    """An empty audio cache."""
    return AudioCache(banks, tmp_path / "cache")
