"""The songs of a directory: the rows of its songs.csv, or else its audio files with their metadata tags."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from poe_cvx.audio.decoding import SUPPORTED_FORMATS
from poe_cvx.common import limits
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.text import normalize_text
from poe_cvx.data.sources import Sources
from poe_cvx.files.directories import AUDIO_SUFFIXES, find_file, resolve_path
from poe_cvx.files.tables import Table, read_table

SONGS_FILENAME = "songs.csv"
# Copy-protected files are listed too, so that each is skipped with a warning instead of silently.
UNREADABLE_SUFFIXES = frozenset({".m4p"})


class Song(NamedTuple):
    """An audio file's id, path and metadata. The field names are also columns of songs.csv and JSON keys."""

    id: str
    path: Path
    title: str = ""
    artist: str = ""
    album: str = ""
    year: str = ""


def read_songs(directory: Path) -> list[Song]:
    """List the songs of a directory, without decoding them.

    Parameters
    ----------
    directory : pathlib.Path
        A directory with a songs.csv. Without one, it is searched recursively for audio files, and the metadata comes
        from their tags. An artist that songs.csv omits comes from the tags too.

    Returns
    -------
    list of Song
        In the order of songs.csv, or else sorted by path.

    Raises
    ------
    InputError
        If `directory` is not a directory, has no songs or too many, or has an invalid songs.csv.

    Warns
    -----
    DataWarning
        If a subdirectory cannot be read.
    """
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory; pass one that contains {SONGS_FILENAME} or audio files")
    table_path = find_file(directory, SONGS_FILENAME)
    if table_path:
        # Cross-validation groups songs by artist, so a missing one would leak into the test folds.
        return [
            song._replace(artist=song.artist or read_song_tags(song.path, song.id).artist)
            for song in parse_song_table(read_table(table_path, ["path"]))
        ]
    songs = [read_song_tags(path, _make_song_id(path, directory)) for path in list_audio_files(directory)]
    if not songs:
        raise InputError(
            f"{directory} contains neither {SONGS_FILENAME} nor audio files; add {SUPPORTED_FORMATS} files"
        )
    return songs


def parse_song_table(table: Table) -> list[Song]:
    """Return the songs of a songs.csv. Without an id column, a song's id is its path."""
    if not len(table):
        raise InputError(f"{table.path} lists no songs; add one row per song")
    limits.check_limit(len(table), limits.MAX_SONGS, f"songs in {table.path}", "use a subset")
    ids = table.get_key_column("id" if "id" in table else "path")
    directory = table.path.parent.resolve()
    paths = [resolve_path(directory, text) for text in table.get_text_column("path")]
    rows = zip(ids, paths, *(table.get_text_column(column, optional=True) for column in Song._fields[2:]), strict=True)
    # pandas writes 1997 as 1997.0 once any year is missing.
    return [
        Song(song_id, path, title or song_id, artist, album, year.removesuffix(".0"))
        for song_id, path, title, artist, album, year in rows
    ]


def list_item_songs(sources: Sources) -> tuple[list[Song], list[int]]:
    """Return every song in `sources`, and the item index of each song's artist (-1 if it is not an item)."""
    song_source = sources.read_source("songs")
    if isinstance(song_source, Table):
        return parse_song_table(song_source), sources.get_indices(song_source, "artist")[0].tolist()
    files = [(Path(path), artist) for artist, paths in (song_source or {}).items() for path in paths]
    songs = [Song(_make_song_id(path, sources.data_directory), path, artist=artist) for path, artist in files]
    return songs, [sources.index_by_id.get(song.artist, -1) for song in songs]


def _make_song_id(path: Path, directory: Path | None) -> str:
    """Return the path relative to `directory`, which identifies a song in other tables if there is no songs.csv."""
    return (path.relative_to(directory) if directory and path.is_relative_to(directory) else path).as_posix()


def list_audio_files(directory: Path) -> Sequence[Path]:
    """List the audio files under `directory` recursively, following symlinks and skipping hidden entries."""
    suffixes = AUDIO_SUFFIXES | UNREADABLE_SUFFIXES
    paths: list[Path] = []
    visited: set[str] = set()  # symlinks may form a cycle, or reach one directory twice
    for parent, subdirectories, filenames in os.walk(directory, onerror=_warn_unreadable_directory, followlinks=True):
        if (real_path := os.path.realpath(parent)) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        visible_names = (name for name in sorted(subdirectories) if not name.startswith("."))
        subdirectories[:] = sorted(visible_names, key=lambda name: os.path.islink(Path(parent, name)))
        paths += [
            Path(parent, filename)
            for filename in filenames
            if not filename.startswith(".") and Path(filename).suffix.lower() in suffixes
        ]
        limits.check_limit(len(paths), limits.MAX_SONGS, f"audio files in {directory}", "pass a smaller directory")
    return sorted(paths)


def _warn_unreadable_directory(error: OSError) -> None:
    warnings.warn(f"skipped the directory {error.filename}: {error.strerror}", DataWarning, stacklevel=1)


def read_song_tags(path: Path, raw_id: str) -> Song:
    """Return a song with the metadata of its file's tags. The title defaults to the filename's stem."""
    from tinytag import TinyTag, TinyTagException

    try:
        tags = TinyTag.get(path, duration=False) if path.is_file() else TinyTag()
    except (TinyTagException, OSError):
        tags = TinyTag()  # decoding reports the error if the audio is invalid too
    texts = (raw_id, tags.title or path.stem, tags.artist or tags.albumartist, tags.album, (tags.year or "")[:4])
    # A filename may contain undecodable bytes; escaping them keeps the ids distinct.
    song_id, *metadata = (normalize_text(text or "").encode(errors="backslashreplace").decode() for text in texts)
    return Song(song_id, path.parent.resolve() / path.name, *metadata)
