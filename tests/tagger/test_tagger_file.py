"""Saving, loading, migration and validation of tagger files."""

import io
import json
import ntpath
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from audio.clips import write_clip
from hypothesis import given
from hypothesis import strategies as st

from poe_cvx import InputError
from poe_cvx.audio.songs import read_songs
from poe_cvx.files import locations
from poe_cvx.files.archive import read_archive
from poe_cvx.tagger import Tagger
from poe_cvx.tagger.migration import migrate_format_1
from poe_cvx.tagger.review import review_text

VERSION_1_PATH = Path(__file__).parents[1] / "fixtures" / "version-1.tagger"
VERSION_2_PATH = VERSION_1_PATH.with_name("version-2.tagger")

# Each array is scaled by each factor. None removes its first row instead.
SCALE_FACTORS = [0, -1, 1e-300, 1e30, np.nan, None]
# The factors that leave an array valid, by field. Every other combination must be rejected.
VALID_SCALE_FACTORS = {
    "scorer.filter_banks.chroma": [0, 1e-300],
    "scorer.mixtures.means": [0, -1, 1e-300],
    "scorer.discriminative.centre": [0, -1, 1e-300],
    "scorer.discriminative.landmarks": [0, -1, 1e-300],
    "scorer.discriminative.coefficients": [0, -1, 1e-300],
    "scorer.discriminative.mixture_centre": [0, -1, 1e-300],
    "scorer.discriminative.mixture_gain": [0, -1, 1e-300],
    "scorer.discriminative.word_mixing": [0, -1, 1e-300],
}
REPLACEMENT_VALUES = [None, "", "\0", -1, [], [[]], {}]
STRINGS = ["", "\0"]
# The replacements that leave the header valid, by field; * is a list element. Every other one must be rejected.
VALID_REPLACEMENTS = {
    "scorer.words.*": ["\0"],
    "scorer.categories.*": STRINGS,
    "scorer.method": REPLACEMENT_VALUES,  # informational
    "scorer.discriminative": [None, "", [], {}],  # a false value means that the stage is absent
    "scorer.discriminative.word_mixing": [None],
    "scorer.fusion": [None, "", [], {}],
    **{f"index.songs.{field}.*": STRINGS for field in ("id", "path", "title", "artist", "album", "year")},
    "index.saved_in": STRINGS,
    "index.locations": [""],  # a cache miss
    "training_artists": [[]],
    "training_artists.*": STRINGS,
    "training_digests": [[]],
    "training_digests.*": STRINGS,
    "synthetic": REPLACEMENT_VALUES,  # converted to bool
}

parametrize_versions = pytest.mark.parametrize("fixture_path", [VERSION_1_PATH, VERSION_2_PATH], ids=["v1", "v2"])


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def serialize_array(array):
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=True)
    return stream.getvalue()


def walk_fields(node, prefix=""):
    """Yield (dotted field name, container, key) for each dict entry, and each list's first and last element."""
    for key in list(node) if isinstance(node, dict) else [0, -1] if isinstance(node, list) else []:
        field = prefix + (key if isinstance(key, str) else "*")
        yield field, node, key
        yield from walk_fields(node[key], f"{field}.")


def assert_valid_predictions(tagger, audio_path):
    for multinomial in (*tagger.annotate([audio_path]), tagger.index.get_multinomial(0)):
        assert multinomial.sum() == pytest.approx(1)
        assert review_text(tagger.vocabulary, multinomial).endswith(".")
    assert np.isfinite([hit.divergence for hit in tagger.index.search([0], like=0).hits]).all()


def is_accepted(path, audio_path):
    """Return whether the file loads. If it does, assert that its predictions are valid."""
    try:
        tagger = Tagger.load(path)
    except InputError:
        return False
    assert_valid_predictions(tagger, audio_path)
    return True


@pytest.mark.parametrize(
    ("fixture_path", "expected"),
    [(VERSION_1_PATH, [0.1027, 0.4099, 0.1138, 0.3736]), (VERSION_2_PATH, [0.1269, 0.3773, 0.1278, 0.3680])],
    ids=["v1", "v2"],
)
def test_released_format_gives_recorded_annotation(tmp_path, fixture_path, expected):
    tagger = Tagger.load(fixture_path)
    (multinomial,) = tagger.annotate([write_clip(tmp_path / "new.wav", 100, bright=True)])
    assert tagger.vocabulary.words == ("deep", "bright", "noise", "pure tone")
    assert multinomial == pytest.approx(expected, abs=2e-3)


def test_version_1_index_is_searchable():
    assert {hit.song.artist for hit in Tagger.load(VERSION_1_PATH).index.search([1, 3], limit=2).hits} == {"a1"}


def test_migration_produces_format_2_fields():
    with read_archive(VERSION_1_PATH, "tagger", 2) as format_1, read_archive(VERSION_2_PATH, "tagger", 2) as format_2:
        migrated = migrate_format_1(format_1)
    expected_fields = {field for field, _, _ in walk_fields(format_2)}
    assert {field for field, _, _ in walk_fields(migrated)} == expected_fields | {"index.locations.path"}
    assert migrated["index"]["songs"]["path"][0] == "audio/0.wav"
    assert migrated["index"]["locations"]["path"][0] == format_1["index"]["songs"]["path"][0] == "/music/audio/0.wav"


def test_migration_leaves_format_2_unchanged():
    content = json.loads(read_members(VERSION_2_PATH)["header.json"])["content"]
    assert migrate_format_1(content) == content


def test_resaved_version_1_file_gives_same_annotation(collection, tmp_path):
    tagger, audio_paths = Tagger.load(VERSION_1_PATH), [collection / "audio" / "0.wav"]
    tagger.save(tmp_path / "a.tagger")
    np.testing.assert_array_equal(
        Tagger.load(tmp_path / "a.tagger").annotate(audio_paths), tagger.annotate(audio_paths)
    )


def test_version_1_audio_is_found_after_moving_with_tagger(collection_copy):
    assert (
        Tagger.load(shutil.copy(VERSION_1_PATH, collection_copy)).index.song(3).path
        == collection_copy / "audio" / "3.wav"
    )


def test_loaded_tagger_reproduces_indexed_multinomials(tagger, tagger_file, corpus):
    actual = Tagger.load(tagger_file).annotate([song.path for song in corpus.songs])
    np.testing.assert_allclose(actual, [tagger.index.get_multinomial(song) for song in range(24)], atol=1e-6)


def test_saved_bytes_are_independent_of_cache_state(collection, tagger_file, tmp_path, monkeypatch):
    monkeypatch.setenv("POE_CVX_CACHE", str(tmp_path))
    Tagger.train(collection).save(tagger_file.with_name("retrained"))
    assert tagger_file.with_name("retrained").read_bytes() == tagger_file.read_bytes()


def test_audio_is_found_after_moving_with_tagger(collection_copy, tmp_path):
    Tagger.train(collection_copy).save(collection_copy / "a.tagger")
    new_directory = shutil.move(collection_copy, tmp_path / "moved")
    assert Tagger.load(new_directory / "a.tagger").index.song(3).path == new_directory / "audio" / "3.wav"


def test_moved_tagger_finds_audio_through_location_cache(tagger_file, collection, tmp_path):
    (tmp_path / "deep").mkdir()
    assert Tagger.load(shutil.copy(tagger_file, tmp_path / "deep")).index.song(3).path == collection / "audio" / "3.wav"


def test_relative_path_is_used_without_location_cache(tagger_file, collection, tmp_path, monkeypatch):
    monkeypatch.setenv("POE_CVX_CACHE", str(tmp_path / "other cache"))
    assert Tagger.load(tagger_file).index.song(3).path == collection / "audio" / "3.wav"


def test_with_audio_relocates_songs(tagger_file, collection_copy, tmp_path, monkeypatch):
    monkeypatch.setenv("POE_CVX_CACHE", str(tmp_path / "other cache"))
    moved_tagger = Tagger.load(shutil.copy(tagger_file, collection_copy))
    assert not moved_tagger.index.song(3).path.exists()
    assert moved_tagger.with_audio(collection_copy).index.song(3).path == collection_copy / "audio" / "3.wav"


def test_with_audio_rejects_directory_without_matching_ids(tagger, collection):
    with pytest.raises(InputError, match="pass the directory that was indexed"):
        tagger.with_audio(collection / "audio")


def test_absolute_path_is_not_stored_as_id_or_title(tagger, tmp_path):
    path = write_clip(tmp_path / "music" / "a.wav")
    (tmp_path / "songs.csv").write_text(f"path\n{path}\n")
    tagger.with_songs(read_songs(tmp_path)).save(tmp_path / "a.tagger")
    assert tmp_path.name.encode() not in (tmp_path / "a.tagger").read_bytes()
    assert Tagger.load(tmp_path / "a.tagger").index.find(str(path)) == 0


def test_resaved_version_1_file_has_no_absolute_paths(tmp_path):
    Tagger.load(VERSION_1_PATH).save(tmp_path / "a.tagger")
    assert b"/music" not in (tmp_path / "a.tagger").read_bytes()
    assert Tagger.load(tmp_path / "a.tagger").index.song(0) == Tagger.load(VERSION_1_PATH).index.song(0)


@pytest.mark.parametrize(
    ("base_directory", "path", "expected"),
    [
        (r"C:\Users\ann\taggers", r"C:\Users\ann\Music\a.mp3", "../Music/a.mp3"),
        (r"C:\Users\Public", r"C:\Users\ann\Music\a.mp3", "elsewhere/a.mp3"),
        (r"C:\Temp", r"C:\Data\a.mp3", "elsewhere/a.mp3"),
        (r"C:\Users\ann", r"D:\Music\a.mp3", "elsewhere/a.mp3"),
    ],
)
def test_stored_windows_path_has_no_username_or_drive(monkeypatch, base_directory, path, expected):
    monkeypatch.setattr(locations, "os", SimpleNamespace(path=ntpath))
    assert locations.make_shareable_path(path, base_directory, r"C:\Users\ann") == expected


def test_version_1_file_loads_with_songs_on_another_drive(tmp_path, monkeypatch):
    members = read_members(VERSION_1_PATH)
    members["header.json"] = members["header.json"].replace(b'"/music/', b'"D:/').replace(b'"/music"', b'"C:/x"')
    monkeypatch.setattr(locations, "os", SimpleNamespace(path=ntpath))
    assert Tagger.load(write_members(tmp_path / "a", members)).index.song(0).path == Path("D:/audio/0.wav")


def test_failed_save_preserves_existing_file(tagger, tmp_path, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    path = shutil.copy(VERSION_1_PATH, tmp_path / "a.tagger")
    monkeypatch.setattr(np.lib.format, "write_array", raise_disk_full)
    with pytest.raises(OSError, match="No space left"):
        tagger.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == VERSION_1_PATH.read_bytes()


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 3}, "upgrade poe-cvx"), ({"format": "poe-cvx model"}, "is a poe-cvx model")]
)
def test_newer_version_or_model_file_is_rejected(tmp_path, change, message):
    members = read_members(VERSION_1_PATH)
    members["header.json"] = json.dumps(json.loads(members["header.json"]) | change)
    with pytest.raises(InputError, match=message):
        Tagger.load(write_members(tmp_path / "a", members))


def test_object_array_is_rejected_without_unpickling(tmp_path):
    members = read_members(VERSION_1_PATH) | {"0.npy": serialize_array(np.array([{}]))}
    with pytest.raises(InputError, match="not numeric"):
        Tagger.load(write_members(tmp_path / "a", members))


@given(st.floats(0, 0.999))
def test_truncated_file_is_rejected(tagger_file, fraction):
    content, path = tagger_file.read_bytes(), tagger_file.with_name("prefix")
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(InputError, match=r"truncated|not a poe-cvx tagger"):
        Tagger.load(path)


@parametrize_versions
def test_rewritten_unmodified_archive_is_accepted(collection, tmp_path, fixture_path):
    """The control for the two tests below: their serialisation alone does not invalidate a file."""
    members = read_members(fixture_path)
    header = json.dumps(json.loads(members.pop("header.json")))
    arrays = {name: serialize_array(np.load(io.BytesIO(data)).astype(float)) for name, data in members.items()}
    path = write_members(tmp_path / "a", {"header.json": header, **arrays})
    assert_valid_predictions(Tagger.load(path), collection / "audio" / "0.wav")


@pytest.mark.filterwarnings("error")
@parametrize_versions
@pytest.mark.parametrize("factor", SCALE_FACTORS)
def test_modified_array_is_accepted_only_if_valid(collection, tmp_path, fixture_path, factor):
    members = read_members(fixture_path)
    actual, expected = {}, {}
    for field, container, key in walk_fields(json.loads(members["header.json"])["content"]):
        if key == "$array":
            array = np.load(io.BytesIO(members[container[key]])).astype(float)
            modified = serialize_array(array[1:] if factor is None else array * factor)
            path = write_members(tmp_path / "a", members | {container[key]: modified})
            actual[field] = is_accepted(path, collection / "audio" / "0.wav")
            expected[field] = factor in VALID_SCALE_FACTORS.get(field.removesuffix(".$array"), [])
    assert len(actual) == len(members) - 1
    assert actual == expected


@parametrize_versions
@pytest.mark.parametrize("value", REPLACEMENT_VALUES, ids=repr)
def test_modified_header_is_accepted_only_if_valid(collection, tmp_path, fixture_path, value):
    members = read_members(fixture_path)
    header = json.loads(members["header.json"])
    actual, expected = {}, {}
    for field, container, key in list(walk_fields(header["content"])):
        original, container[key] = container[key], value
        path = write_members(tmp_path / "a", members | {"header.json": json.dumps(header)})
        container[key] = original
        actual[field, key] = is_accepted(path, collection / "audio" / "0.wav")
        expected[field, key] = value in VALID_REPLACEMENTS.get(field, [])
    assert actual == expected


@pytest.mark.parametrize("word", ["", " "])
def test_empty_genre_word_is_rejected(tmp_path, word):
    members = read_members(VERSION_2_PATH)
    members["header.json"] = members["header.json"].replace(b'"pure tone"', json.dumps(word).encode())
    with pytest.raises(InputError, match="empty word"):
        Tagger.load(write_members(tmp_path / "a", members))
