"""The directory listing that a `Sources` caches."""

from collections import Counter
from pathlib import Path

import pytest

from poe_cvx import Sources
from poe_cvx.kernels.registry import list_default_kernels

TAGS = "id,tag\na,rock\n"
FEATURES = "id,x\na,1\n"


def test_each_directory_is_listed_once(make_folder, monkeypatch):
    data_directory = make_folder(tags=TAGS, features__f=FEATURES, kernels__k="id,a\na,1\n")
    listing_counts = Counter()
    iterdir = Path.iterdir

    def count_iterdir(directory):
        listing_counts[directory] += 1
        return iterdir(directory)

    monkeypatch.setattr(Path, "iterdir", count_iterdir)
    sources = Sources(["a"], data_directory)
    for _ in range(2):
        assert list_default_kernels(sources) == ("tag", "f", "k")
        assert not sources.has_source("images")
        assert sources.read_source("tags") == {"a": [("rock", 1)]}
        assert sources.read_source("features/f").headings == ["x"]
    assert listing_counts == {data_directory: 1, data_directory / "features": 1, data_directory / "kernels": 1}


def test_source_created_after_listing_is_read(make_folder):
    data_directory = make_folder(tags=TAGS)
    sources = Sources(["a"], data_directory)
    assert not sources.has_source("songs")
    (data_directory / "songs.csv").write_text("path,artist\n1.mp3,a\n")
    assert sources.find_sounds() == {"a": data_directory / "1.mp3"}
    assert sources.has_source("songs")


@pytest.mark.parametrize(("source", "filename"), [("tags", "tags.csv"), ("images", "a.png")])
def test_source_deleted_after_listing_is_absent(tmp_path, source, filename):
    (tmp_path / filename).touch()
    sources = Sources(["a"], tmp_path)
    assert sources.has_source(source)
    (tmp_path / filename).unlink()
    assert sources.read_source(source) is None
    assert not sources.has_source(source)


def test_file_contents_are_not_cached(make_folder):
    data_directory = make_folder(tags=TAGS)
    sources = Sources(["a"], data_directory)
    assert sources.read_source("tags") == {"a": [("rock", 1)]}
    (data_directory / "tags.csv").write_text("id,tag\na,jazz\n")
    assert sources.read_source("tags") == {"a": [("jazz", 1)]}
