"""The demo's synthetic songs and its tagger, generated when an audio command first needs them."""

import zlib
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from poe_cvx.common.errors import InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.demo import get_demo_directory
from poe_cvx.demo.songs_catalogue import VOCABULARY, DemoSong, generate_songs
from poe_cvx.demo.songs_synthesis import SYNTHESIS_SAMPLE_RATE, render_song
from poe_cvx.files.atomic_write import write_atomically
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.parallel import map_in_batches
from poe_cvx.tagger import Tagger

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers

_SONGS_VERSION = 1  # increment it when the songs or the tagger's training change
_SONG_TABLE_FILENAMES = ("songs.csv", "annotations.csv", "vocabulary.csv")
_CHECKSUM_FILENAME = "songs-checksum"


def add_songs(data_directory: Path, workers: "Workers | None" = None, progress: ProgressCallback | None = None) -> Path:
    """Write the audio and its three tables into a copy of the demo, unless they are intact. Return `data_directory`."""
    with suppress(OSError):
        if (data_directory / _CHECKSUM_FILENAME).read_bytes() == _compute_checksum(data_directory):
            return data_directory
    songs = generate_songs()
    (data_directory / "audio").mkdir(parents=True, exist_ok=True)
    map_in_batches(partial(_write_song, data_directory), songs, "Synthesising the demo's songs", workers, progress)
    song_rows = [(song.id, _get_relative_path(song), song.artist, song.title, song.album, song.year) for song in songs]
    write_csv(data_directory / "songs.csv", ("id", "path", "artist", "title", "album", "year"), song_rows)
    annotation_rows = [(song.id, word, weight) for song in songs for word, weight in song.words.items()]
    write_csv(data_directory / "annotations.csv", ("id", "word", "weight"), annotation_rows)
    vocabulary_rows = [(word, category) for category, category_words in VOCABULARY.items() for word in category_words]
    write_csv(data_directory / "vocabulary.csv", ("word", "category"), vocabulary_rows)
    with write_atomically(data_directory / _CHECKSUM_FILENAME) as temporary_path:
        temporary_path.write_bytes(_compute_checksum(data_directory))
    return data_directory


def demo_tagger(workers: "Workers | None" = None, progress: ProgressCallback | None = None) -> Tagger:
    """Return the default tagger trained on the demo's synthetic songs, with those songs indexed.

    The first call synthesises the songs and trains the tagger. Later calls load it from the cache.

    Parameters
    ----------
    workers : Workers, optional
        The parallel backend. By default, one process.
    progress : callable, optional
        Called as ``progress(label, completed, total)``.

    Returns
    -------
    Tagger
    """
    data_directory = add_songs(get_demo_directory(), workers, progress)
    path = data_directory / f"songs-{_SONGS_VERSION}.tagger"
    with suppress(InputError):
        return Tagger.load(path)
    tagger = replace(Tagger.train(data_directory, workers=workers, progress=progress), synthetic=True)
    tagger.save(path)
    return tagger


def _get_relative_path(song: DemoSong) -> str:
    return f"audio/{song.id}.flac"


def _write_song(data_directory: Path, song: DemoSong) -> None:
    import soundfile

    samples = render_song(song.arrangement, np.random.default_rng(int(song.id)))
    with (
        write_atomically(data_directory / _get_relative_path(song)) as temporary_path,
        soundfile.SoundFile(temporary_path, "w", SYNTHESIS_SAMPLE_RATE, 1) as file,
    ):
        file.title, file.artist, file.album, file.date = song.title, song.artist, song.album, str(song.year)
        file.write(samples)


def _compute_checksum(data_directory: Path) -> bytes:
    checksum = _SONGS_VERSION
    for path in [
        *(data_directory / name for name in _SONG_TABLE_FILENAMES),
        *sorted(data_directory.glob("audio/*.flac")),
    ]:
        checksum = zlib.crc32(path.read_bytes(), checksum)
    return b"%d" % checksum
