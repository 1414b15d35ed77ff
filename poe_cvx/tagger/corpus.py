"""The tagger's training data: the decodable songs of a data directory, with their annotations."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from poe_cvx.audio.cache import AudioCache
from poe_cvx.audio.recordings import Recording, analyse_files
from poe_cvx.audio.songs import Song, read_songs
from poe_cvx.common.arrays import BoolArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.encoders.encoder import Encoder
from poe_cvx.tagger.annotations import Annotations
from poe_cvx.tagger.sheets import (
    JUDGEMENTS_FILENAME,
    AnnotationSheets,
    ListenerFilter,
    compute_group_annotations,
    read_labels,
)
from poe_cvx.tagger.song_sources import SongSource, encode_sound_source, is_encoded_sound, read_source

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers


@dataclass(frozen=True, eq=False)
class Corpus:
    """Decodable songs with their audio features and annotations.

    Attributes
    ----------
    songs : list of Song
        Metadata of each song.
    recordings : list of Recording
        Cached audio analysis of each song.
    annotations : Annotations
        Word labels, with one row per song.
    skipped_file_count : int
        Number of audio files that could not be used.
    sources : tuple of SongSource
        Auxiliary feature sources, with one row per song.
    sheets : AnnotationSheets or None
        Ratings by individual listeners, if the data has any.
    all_listener_annotations : Annotations or None
        Labels from all listeners. Set only if `annotations` and `sheets` are restricted to a listener group.
    """

    songs: list[Song]
    recordings: list[Recording]
    annotations: Annotations
    skipped_file_count: int
    sources: tuple[SongSource, ...] = ()
    sheets: AnnotationSheets | None = None
    all_listener_annotations: Annotations | None = None

    @classmethod
    def read(
        cls,
        folder: str | Path,
        *,
        sources: Sequence[str] = (),
        sound_model: str | Path | None = None,
        listeners: ListenerFilter | None = None,
        seed: int = 0,
        workers: "Workers | None" = None,
        progress: ProgressCallback | None = None,
    ) -> "Corpus":
        """Read the tables, then decode each song and fit its Gaussian mixture, using the cache where possible.

        Parameters
        ----------
        folder : str or Path
            The data directory.
        sources : sequence of str
            Auxiliary sources: "tags", the NAME of features/NAME.csv, or "sound" for encodings by `sound_model`.
        sound_model : str or Path, optional
            The pretrained encoder of the source "sound".
        listeners : mapping of str to collection, optional
            Keep only the sheets with these attribute values, such as ``{"listener_mood": [4, 5]}``.
        seed : int
            Random seed of the song mixtures.
        workers : Workers, optional
            Parallel backend. The default is one process.
        progress : callable, optional
            Called with a stage name, the completed count and the total count.

        Returns
        -------
        Corpus
            The songs whose audio can be decoded.

        Raises
        ------
        InputError
            If a table is missing or invalid, a source does not exist, or `listeners` matches no sheet.

        Warns
        -----
        DataWarning
            If audio files or table rows are skipped.
        """
        folder = Path(folder)
        songs = read_songs(folder)
        annotations, sheets = read_labels(folder, [song.id for song in songs])
        all_listener_annotations = None
        if listeners:
            if sheets is None:
                raise InputError(f"{folder} has no sheets to filter by listener; add {JUDGEMENTS_FILENAME}")
            group_mask = sheets.match_listeners(listeners)
            all_listener_annotations, annotations, sheets = (
                annotations,
                compute_group_annotations(annotations, sheets, group_mask),
                sheets.select_sheets(group_mask),
            )
        unique_source_names = dict.fromkeys([sources] if isinstance(sources, str) else sources)
        song_sources = tuple(
            encode_sound_source([song.path for song in songs], Encoder.named("sound", sound_model), progress)
            if is_encoded_sound(folder, name)
            else read_source(folder, name, songs)
            for name in unique_source_names
        )
        recordings = analyse_files(
            [song.path for song in songs], AudioCache(), seed=seed, workers=workers, progress=progress
        )
        is_decoded = np.array([recording is not None for recording in recordings])
        # `select_songs` drops the None entries, which makes the cast valid.
        unfiltered_corpus = cls(
            songs,
            cast("list[Recording]", recordings),
            annotations,
            recordings.count(None),
            song_sources,
            sheets,
            all_listener_annotations,
        )
        return unfiltered_corpus.select_songs(is_decoded)

    def select_songs(self, song_mask: BoolArray) -> "Corpus":
        """Return the corpus restricted to some songs.

        Parameters
        ----------
        song_mask : ndarray of bool, shape (n_songs,)
            True for each song to keep.

        Returns
        -------
        Corpus
            The selected songs, in their original order.
        """
        return Corpus(
            list(compress(self.songs, song_mask)),
            list(compress(self.recordings, song_mask)),
            _select_annotation_rows(self.annotations, song_mask),
            self.skipped_file_count,
            tuple(source.select_songs(song_mask) for source in self.sources),
            self.sheets and self.sheets.select_songs(song_mask),
            self.all_listener_annotations and _select_annotation_rows(self.all_listener_annotations, song_mask),
        )


def _select_annotation_rows(annotations: Annotations, song_mask: BoolArray) -> Annotations:
    return Annotations(
        annotations.vocabulary,
        annotations.weights[song_mask],
        annotations.positive[song_mask],
        annotations.labelled[song_mask],
    )
