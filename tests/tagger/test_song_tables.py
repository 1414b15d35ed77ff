"""Reading songs.csv, annotations.csv and vocabulary.csv in their common dialects."""

import os
import sys
import unicodedata

import numpy as np
import pytest
import soundfile

from poe_cvx import DataWarning, InputError
from poe_cvx.audio.songs import list_audio_files, read_songs
from poe_cvx.common import limits
from poe_cvx.tagger.annotations import read_annotations


def read_tables(data_directory):
    songs = read_songs(data_directory)
    annotations = read_annotations(data_directory, [song.id for song in songs])
    relative_songs = [song._replace(path=song.path.relative_to(data_directory)) for song in songs]
    return relative_songs, annotations.vocabulary, annotations.weights.tolist(), annotations.positive.tolist()


@pytest.mark.parametrize(
    "encode_table",
    [
        lambda text: text.replace(",", ";").replace("0.75", "0,75").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").replace("/", "\\").encode("utf-16"),
        lambda text: ("My songs\n\n" + text.replace("word,", " Word ,").replace("\n", "\n,,\n")).encode("utf-8-sig"),
        lambda text: unicodedata.normalize(
            "NFD", text.replace(",deep,", ",DEEP,").replace(",1990", ",1990.0")
        ).encode(),
        lambda text: "\n".join(",".join([*line.split(",")[::-1], "x"]) for line in text.splitlines()).encode(),
    ],
    ids=["excel", "windows", "titled", "respelled", "reordered"],
)
def test_table_contents_are_independent_of_dialect(collection, collection_copy, encode_table):
    for name in ("songs.csv", "annotations.csv", "vocabulary.csv"):
        (collection_copy / name).write_bytes(encode_table((collection_copy / name).read_text(encoding="utf-8")))
    assert read_tables(collection_copy) == read_tables(collection)


@pytest.mark.parametrize(
    ("text", "weights", "positive"),
    [
        ("id,word,weight\n1,a,0.3\n1,b,0.29", [0.3, 0.29], [True, False]),
        ("id,word,weight,positive\n1,a,0.9,0\n1,b,0.1,TRUE", [0.9, 0.1], [False, True]),
        ("id,word,positive\n1,a,yes\n1,b,no", [1, 0], [True, False]),
        ("id,word\n1,a\n1,b\n1,b", [1, 1], [True, True]),
    ],
)
def test_positive_column_overrides_weight_threshold(make_folder, text, weights, positive):
    annotations = read_annotations(make_folder(annotations=text), ["1", "2"])
    assert (annotations.weights[0].tolist(), annotations.positive[0].tolist()) == (weights, positive)
    assert annotations.labelled.tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,word,weight\n1,a,1\n1,b,-1", "row 3: weight is -1"),
        ("id,word,weight\n1,a,1\n1,a,0.5", "row 2: song '1' has the word 'a' again"),
        ("id,word,positive\n1,a,maybe", "row 2: positive is 'maybe'"),
        ("id,word,weight\n1,a,0", "has no weight above 0"),
    ],
)
def test_invalid_annotations_are_rejected(make_folder, text, message):
    with pytest.raises(InputError, match=f"annotations.csv.*{message}"):
        read_annotations(make_folder(annotations=text), ["1"])


@pytest.mark.parametrize(("row", "hint"), [("1,calm", r"'1' \(nearest: '01'\)"), ("01,clam", r"nearest: 'calm'")])
def test_unmatched_rows_warn_with_nearest_match(make_folder, row, hint):
    data_directory = make_folder(annotations=f"id,word\n01,calm\n{row}", vocabulary="word\ncalm")
    with pytest.warns(DataWarning, match=f"1 of 2 rows are left out .first: row 3.*{hint}"):
        assert np.array_equal(read_annotations(data_directory, ["01"]).weights, [[1]])


@pytest.mark.parametrize(
    ("text", "message"),
    [("id,path\n1,a\n1,b", "row 3: id '1' is also"), ("id,path\n1,", "row 2: column 'path'"), ("id,path", "no songs")],
)
def test_invalid_songs_table_is_rejected(make_folder, text, message):
    with pytest.raises(InputError, match=message):
        read_songs(make_folder(songs=text))


def test_path_matches_nfd_filename(make_folder):
    data_directory = make_folder(songs="path\nforró.wav")
    (data_directory / unicodedata.normalize("NFD", "forró.wav")).touch()
    assert read_songs(data_directory)[0].path.exists()


@pytest.mark.parametrize(("limit", "value"), [("MAX_SONGS", 23), ("MAX_WORDS", 3), ("MAX_SONG_WORDS", 95)])
def test_size_limits_are_enforced(collection, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"^{value + 1} .* past the limit of {value}"):
        read_tables(collection)


@pytest.mark.parametrize(
    ("table", "expected_artists"),
    [("path\na.flac\nb.flac", ["Zoë", "Zoë"]), ("path,artist\na.flac,\nb.flac,Ana", ["Zoë", "Ana"])],
)
def test_omitted_artist_is_read_from_the_tags(make_folder, table, expected_artists):
    data_directory = make_folder(songs=table)
    for filename in ("a.flac", "b.flac"):
        with soundfile.SoundFile(data_directory / filename, "w", 8000, 1) as file:
            file.artist = "Zoë"
            file.write(np.zeros(800))
    assert [song.artist for song in read_songs(data_directory)] == expected_artists


def test_symlink_cycle_lists_each_file_once(tmp_path):
    for name in ("library/own/a.mp3", "disk/b.mp3"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    for link, target in {"library/linked": "disk", "library/alias": "library/own", "disk/back": "library"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert [song.id for song in read_songs(tmp_path / "library")] == ["linked/b.mp3", "own/a.mp3"]


def test_unreadable_directory_warns(tmp_path):
    with pytest.warns(DataWarning, match="skipped the directory .*gone"):
        assert not list_audio_files(tmp_path / "gone")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject non-UTF-8 filenames")
def test_non_utf8_filenames_get_distinct_ids(tmp_path):
    for name in (b"caf\xe8.mp3", b"caf\xe9.mp3"):
        (tmp_path / os.fsdecode(name)).touch()
    assert len({song.id.encode() for song in read_songs(tmp_path)}) == 2
