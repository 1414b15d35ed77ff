import os
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from poe_cvx import DataWarning, InputError
from poe_cvx.audio import cache as audio_cache
from poe_cvx.audio.recordings import MAX_POOLED_FRAMES, analyse_files, pool_frames
from poe_cvx.files import cache as disk_cache
from poe_cvx.parallel import Workers

from .clips import write_clip


@pytest.fixture
def decoded_names(monkeypatch):
    """The names of the files that are decoded, in order."""
    names, extract_features = [], audio_cache.extract_features
    monkeypatch.setattr(
        audio_cache, "extract_features", lambda path, banks: names.append(path.name) or extract_features(path, banks)
    )
    return names


def test_cache_key_depends_on_content_and_filter_banks_not_filename(cache, tmp_path, decoded_names):
    first = write_clip(tmp_path / "a.wav")
    analyse_files([first, first, shutil.copy(first, tmp_path / "copy.wav")], cache)
    assert decoded_names == ["a.wav"]
    analyse_files([write_clip(first, seed=1)], cache)
    analyse_files([first], replace(cache, banks=replace(cache.banks, mel=2 * cache.banks.mel)))
    assert decoded_names == ["a.wav"] * 3


def test_full_cache_evicts_least_recently_used_entry(cache, tmp_path, decoded_names, monkeypatch):
    a, b, c = (write_clip(tmp_path / f"{name}.wav", seed) for seed, name in enumerate("abc"))
    names = (f"00{digit * 38}" for digit in "010201")  # all in one shard
    digest = SimpleNamespace(hexdigest=lambda: next(names))
    monkeypatch.setattr(disk_cache, "hashlib", SimpleNamespace(sha256=lambda _: digest))
    analyse_files([a], cache)
    size = next(cache.directory.glob("*/*")).stat().st_size
    monkeypatch.setenv("POE_CVX_CACHE_GB", str(2.5 * size * disk_cache.SHARD_COUNT / 1e9))
    for path in (b, a, c, a, b):
        for entry in cache.directory.glob("*/*"):  # age every entry by a minute
            os.utime(entry, (0, entry.stat().st_mtime - 60))
        analyse_files([path], cache)
    assert decoded_names == ["a.wav", "b.wav", "c.wav", "b.wav"]
    assert len(list(cache.directory.glob("*/*"))) == 2


def test_non_numeric_cache_size_is_rejected(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("POE_CVX_CACHE_GB", "lots")
    with pytest.raises(InputError, match="POE_CVX_CACHE_GB is 'lots'"):
        analyse_files([write_clip(tmp_path / "a.wav")], cache)


def test_mixture_cache_key_includes_seed(cache, tmp_path):
    paths = [write_clip(tmp_path / "a.wav")]
    first, other, repeated = (analyse_files(paths, cache, seed=seed)[0].mixture.means for seed in (0, 1, 0))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


def test_interrupted_analysis_resumes_from_cache(cache, collection, decoded_names):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    paths = sorted(collection.glob("audio/*"))
    with pytest.raises(KeyboardInterrupt):
        analyse_files(paths, cache, progress=raise_interrupt)
    assert 0 < len(decoded_names) < len(paths)
    analyse_files(paths, cache)
    assert decoded_names == [path.name for path in paths]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda _: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:2000] + bytes(50) + content[2050:],
    ],
)
def test_corrupt_cache_entry_is_recomputed(cache, tmp_path, corrupt):
    paths = [write_clip(tmp_path / "a.wav")]
    analyse_files(paths, cache, seed=0)
    entries = {path: path.read_bytes() for path in cache.directory.glob("*/*")}
    assert len(entries) == 2
    for path, content in entries.items():
        path.write_bytes(corrupt(content))
    analyse_files(paths, cache, seed=0)
    assert {path: path.read_bytes() for path in entries} == entries


def test_unwritable_cache_does_not_change_results(cache, tmp_path):
    paths = [write_clip(tmp_path / "a.wav")]
    with pytest.warns(DataWarning, match="cannot write to"):
        (uncached,) = analyse_files(paths, replace(cache, directory=paths[0] / "below a file"), seed=0)
    np.testing.assert_array_equal(uncached.mixture.means, analyse_files(paths, cache, seed=0)[0].mixture.means)


@pytest.mark.slow
def test_parallel_analysis_matches_serial(cache, corpus):
    recordings = analyse_files([song.path for song in corpus.songs], cache, seed=0, workers=Workers(2))
    np.testing.assert_array_equal(
        [recording.mixture.means for recording in recordings],
        [expected.mixture.means for expected in corpus.recordings],
    )


def test_pooled_frame_count_is_bounded(corpus):
    assert len(pool_frames(corpus.recordings * 20, np.ones(480))) == MAX_POOLED_FRAMES
