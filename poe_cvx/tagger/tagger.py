"""The trained tagger with its song index, and its file format."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from poe_cvx.audio.cache import AudioCache
from poe_cvx.audio.recordings import Recording, analyse_files
from poe_cvx.audio.songs import Song, read_songs
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import DataWarning
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.common.text import quote_for_message
from poe_cvx.files.archive import read_archive, write_archive
from poe_cvx.files.validation import validate_strings
from poe_cvx.tagger.corpus import Corpus
from poe_cvx.tagger.index import SongIndex
from poe_cvx.tagger.migration import migrate_format_1
from poe_cvx.tagger.scorer import WordScorer
from poe_cvx.tagger.song_sources import SongSource, encode_sound_source, list_source_names, read_source
from poe_cvx.tagger.vocabulary import Vocabulary

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers

TAGGER_ARCHIVE_KIND = "tagger"
TAGGER_FORMAT_VERSION = 2


@dataclass(frozen=True, eq=False)
class Tagger:
    """A music auto-tagger with a searchable song index. Create one with `train` or `load`.

    Attributes
    ----------
    scorer : WordScorer
        The model that maps audio to semantic multinomials.
    index : SongIndex
        The indexed songs.
    training_artists, training_digests : frozenset of str
        Artists and audio digests of the training songs, used to detect test-set leakage.
    synthetic : bool
        Whether it was trained on the synthetic demo.
    """

    scorer: WordScorer
    index: SongIndex
    training_artists: frozenset[str] = frozenset()
    training_digests: frozenset[str] = frozenset()
    synthetic: bool = False

    @property
    def vocabulary(self) -> Vocabulary:
        """The words that the tagger predicts."""
        return self.scorer.vocabulary

    @classmethod
    def train(
        cls,
        data: str | Path | Corpus,
        *,
        method: str = "hierarchies",
        discriminative: bool = True,
        seed: int = 0,
        workers: "Workers | None" = None,
        progress: ProgressCallback | None = None,
    ) -> "Tagger":
        """Train on the annotated songs, and index all songs.

        Parameters
        ----------
        data : str, Path or Corpus
            A data directory. To use auxiliary sources or a listener group, pass a `Corpus` that was read with them.
        method : {"hierarchies", "direct", "averaging"}
            How each word's Gaussian mixture is estimated.
        discriminative : bool
            Whether to add the kernel ridge regression stage.
        seed : int
            Random seed of the mixtures.
        workers : Workers, optional
            Parallel backend. The default is one process.
        progress : callable, optional
            Called with a stage name, the completed count and the total count.

        Returns
        -------
        Tagger
            The trained tagger.

        Raises
        ------
        InputError
            If the data or `method` is invalid, there are fewer than 2 annotated songs or 2 words, or the corpus has
            auxiliary sources and `discriminative` is False.

        Warns
        -----
        DataWarning
            If audio files are skipped, or words that no song has are dropped.
        """
        corpus = data if isinstance(data, Corpus) else Corpus.read(data, seed=seed, workers=workers, progress=progress)
        training_corpus = corpus.select_songs(corpus.annotations.labelled)
        annotations, artists = training_corpus.annotations, [song.artist for song in training_corpus.songs]
        scorer = WordScorer.fit(
            annotations.vocabulary,
            training_corpus.recordings,
            annotations.weights,
            artists=artists,
            sources=training_corpus.sources,
            method=method,
            discriminative=discriminative,
            seed=seed,
            workers=workers,
            progress=progress,
        )
        if unused_words := list(compress(annotations.vocabulary.words, annotations.weights.sum(axis=0) == 0)):
            example_words = ", ".join(map(quote_for_message, unused_words[:5]))
            warnings.warn(
                f"no song has {len(unused_words)} of the words, which are left out: {example_words}", DataWarning, 2
            )
        return cls(
            scorer,
            SongIndex.from_songs(
                corpus.songs, scorer.predict_log_multinomials(corpus.recordings, workers, progress, corpus.sources)
            ),
            frozenset(filter(None, artists)),
            frozenset(recording.digest for recording in training_corpus.recordings),
        )

    def annotate(
        self, paths: Sequence[str | Path], *, workers: "Workers | None" = None, progress: ProgressCallback | None = None
    ) -> list[FloatArray | None]:
        """Predict the semantic multinomial of each audio file.

        Parameters
        ----------
        paths : sequence of str or Path
            The audio files.
        workers : Workers, optional
            Parallel backend. The default is one process.
        progress : callable, optional
            Called with a stage name, the completed count and the total count.

        Returns
        -------
        list of (ndarray of shape (n_words,) or None)
            P(word | song) for each file, or None for a file that cannot be used.

        Raises
        ------
        InputError
            If none of the files can be used.

        Warns
        -----
        DataWarning
            If a file is skipped.
        """
        recordings = self._analyze_audio(list(map(Path, paths)), workers, progress)
        valid_recordings = list(filter(None, recordings))
        sources = self._encode_sound_sources([recording.path for recording in valid_recordings], progress)
        multinomials = iter(np.exp(self.scorer.predict_log_multinomials(valid_recordings, workers, progress, sources)))
        return [next(multinomials) if recording else None for recording in recordings]

    def with_songs(
        self,
        songs: Sequence[Song],
        *,
        folder: str | Path | None = None,
        workers: "Workers | None" = None,
        progress: ProgressCallback | None = None,
    ) -> "Tagger":
        """Return a copy whose index is replaced by an index of `songs`.

        Parameters
        ----------
        songs : sequence of Song
            The songs to index. They need no annotations.
        folder : str or Path, optional
            The data directory with the auxiliary sources, if the tagger was trained with any.
        workers : Workers, optional
            Parallel backend. The default is one process.
        progress : callable, optional
            Called with a stage name, the completed count and the total count.

        Returns
        -------
        Tagger
            A tagger that indexes the songs whose audio can be used.

        Raises
        ------
        InputError
            If there are too many songs, or none of the files can be used.

        Warns
        -----
        DataWarning
            If a file is skipped, or `folder` lacks a source.
        """
        self.vocabulary.check_song_count(len(songs))
        sources = self._read_sources(Path(folder), songs) if folder else []
        recordings = self._analyze_audio([song.path for song in songs], workers, progress)
        sources = [source.select_songs(np.array(list(map(bool, recordings)))) for source in sources]
        sources += self._encode_sound_sources([recording.path for recording in recordings if recording], progress)
        log_multinomials = self.scorer.predict_log_multinomials(
            list(filter(None, recordings)), workers, progress, sources
        )
        return replace(self, index=SongIndex.from_songs(list(compress(songs, recordings)), log_multinomials))

    def with_audio(self, folder: str | Path) -> "Tagger":
        """Return a copy whose audio paths point into `folder`.

        Parameters
        ----------
        folder : str or Path
            The new location of the indexed directory. Songs are matched by id.

        Returns
        -------
        Tagger
            A tagger with the same scores and updated paths.

        Raises
        ------
        InputError
            If no song in `folder` has the id of an indexed song.
        """
        return replace(self, index=self.index.relocate_songs(read_songs(Path(folder))))

    def _read_sources(self, data_directory: Path, songs: Sequence[Song]) -> list[SongSource]:
        if not self.scorer.fusion:
            return []
        file_sources = [source for source in self.scorer.fusion.sources if not source.encoder]
        available_names = {name.casefold() for name in list_source_names(data_directory)}
        if missing_names := [source.name for source in file_sources if source.name.casefold() not in available_names]:
            message = f"{data_directory} lacks training sources, which are ignored: {', '.join(missing_names)}"
            warnings.warn(message, DataWarning, stacklevel=3)
        return [
            read_source(data_directory, source.name, songs, source.columns)
            for source in file_sources
            if source.name not in missing_names
        ]

    def _encode_sound_sources(self, paths: list[Path], progress: ProgressCallback | None) -> list[SongSource]:
        sources = self.scorer.fusion.sources if self.scorer.fusion else ()
        return [encode_sound_source(paths, source.encoder, progress) for source in sources if source.encoder and paths]

    def _analyze_audio(
        self, paths: list[Path], workers: "Workers | None", progress: ProgressCallback | None
    ) -> list[Recording | None]:
        return analyse_files(paths, AudioCache(self.scorer.filter_banks), workers=workers, progress=progress)

    def save(self, path: str | Path) -> None:
        """Write the tagger atomically. The file contains no audio and no absolute paths.

        Parameters
        ----------
        path : str or Path
            The output file.

        Raises
        ------
        InputError
            If `path` is not a valid destination, or the tagger exceeds the archive size limit.
        """
        content = {
            "scorer": self.scorer.to_dict(),
            "index": self.index.to_dict(Path(path).resolve().parent),
            "training_artists": sorted(self.training_artists),
            "training_digests": sorted(self.training_digests),
            "synthetic": self.synthetic,
        }
        write_archive(path, TAGGER_ARCHIVE_KIND, TAGGER_FORMAT_VERSION, content)

    @classmethod
    def load(cls, path: str | Path) -> "Tagger":
        """Read a tagger file of any released format version. Loading executes no code.

        Parameters
        ----------
        path : str or Path
            A file written by `save`.

        Returns
        -------
        Tagger
            The stored tagger.

        Raises
        ------
        InputError
            If the file is missing, corrupt, not a tagger, or of a newer format version.
        """
        with read_archive(path, TAGGER_ARCHIVE_KIND, TAGGER_FORMAT_VERSION) as stored_content:
            content = migrate_format_1(stored_content)
            scorer = WordScorer.from_dict(content["scorer"])
            return cls(
                scorer,
                SongIndex.from_dict(content["index"], len(scorer.vocabulary), Path(path).resolve().parent),
                frozenset(validate_strings(content["training_artists"])),
                frozenset(validate_strings(content["training_digests"])),
                bool(content["synthetic"]),
            )
