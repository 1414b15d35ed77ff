"""Kernel `sm` (section 3.2.3 of the paper): the multinomial product kernel between auto-tagged artists."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from poe_cvx.audio.recordings import Recording
from poe_cvx.audio.similarity import compute_multinomial_kernel
from poe_cvx.audio.songs import list_item_songs
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.sources import Sources
from poe_cvx.files.validation import validate_float_array
from poe_cvx.kernels.acoustic import AudioKernel
from poe_cvx.tagger import Tagger
from poe_cvx.tagger.annotations import ANNOTATIONS_FILENAME
from poe_cvx.tagger.migration import migrate_format_1
from poe_cvx.tagger.scorer import WordScorer
from poe_cvx.tagger.sheets import has_labels, read_labels

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers

PRODUCT_KERNEL_EXPONENT = 75
POOLING_FUNCTIONS: dict[str, Any] = {"mean": np.mean, "max": np.max}


class ArtistRecordings(NamedTuple):
    id: str
    recordings: list[Recording]
    annotated_recordings: list[tuple[Recording, FloatArray]]  # with word weights; empty if the tagger is pretrained


class SemanticKernel(AudioKernel[ArtistRecordings]):
    """Kernel `sm`. Without a pretrained tagger, `fit` trains one on the training artists' annotations only."""

    pretrained_scorer: WordScorer | None = None  # from the `tagger` option or a saved model
    leaked_artist_ids: frozenset[str] = frozenset()  # non-training artists that the pretrained tagger was trained on
    multinomial_by_digest: dict[str, FloatArray]  # cache of the current scorer's predictions

    def summarize_items(
        self, sources: Sources, workers: "Workers | None" = None, progress: ProgressCallback | None = None
    ) -> list[ArtistRecordings | None]:
        songs, item_indices = list_item_songs(sources)
        if not songs:
            return [None] * len(sources.ids)
        tagger = annotations = None
        if self.pretrained_scorer is None and self.options.tagger:
            tagger = Tagger.load(self.options.tagger)
            self.pretrained_scorer = replace(tagger.scorer, fusion=None)  # the kernel uses audio only
            self.banks, self.multinomial_by_digest = tagger.scorer.filter_banks, {}
        elif self.pretrained_scorer is None:
            has_annotations = sources.data_directory and has_labels(sources.data_directory)
            if sources.data_directory is None or "songs" in sources.in_memory or not has_annotations:
                raise InputError(
                    "kernel sm needs a tagger; pass ",
                    Parameter("tagger"),
                    f", or add {ANNOTATIONS_FILENAME} to the data directory",
                )
            annotations, _ = read_labels(sources.data_directory, [song.id for song in songs])
            self.vocabulary = annotations.vocabulary
        recordings_by_artist = self.analyze_songs(
            songs, item_indices, len(sources.ids), self.options.seed if annotations else None, workers, progress
        )
        artists = [
            ArtistRecordings(
                id_,
                list(recording_by_song.values()),
                [
                    (recording, annotations.weights[song_index])
                    for song_index, recording in recording_by_song.items()
                    if annotations and annotations.labelled[song_index]
                ],
            )
            for id_, recording_by_song in zip(sources.ids, recordings_by_artist, strict=True)
        ]
        if tagger:
            self.leaked_artist_ids = frozenset(artist.id for artist in artists if _is_training_artist(tagger, artist))
        if self.pretrained_scorer:
            self._cache_multinomials(self.pretrained_scorer, artists, workers, progress)
        return [artist if artist.recordings else None for artist in artists]

    def fit(self, summaries: Sequence[ArtistRecordings]) -> None:
        self.leaked_artist_ids = self.leaked_artist_ids - {artist.id for artist in summaries}
        if self.options.pooling not in POOLING_FUNCTIONS:
            raise InputError(f"pooling is {self.options.pooling!r}; expected 'mean' or 'max'")
        self.pooling = self.options.pooling
        if self.pretrained_scorer:
            self.scorer = self.pretrained_scorer
        else:
            examples = [example for artist in summaries for example in artist.annotated_recordings]
            weights = np.reshape([row for _, row in examples], (len(examples), len(self.vocabulary)))
            recordings, artist_ids = (
                [recording for recording, _ in examples],
                [artist.id for artist in summaries for _ in artist.annotated_recordings],
            )
            self.scorer = WordScorer.fit(
                self.vocabulary, recordings, weights, artists=artist_ids, seed=self.options.seed
            )
            self.multinomial_by_digest = {}
        self.training_multinomials = self._pool_multinomials(summaries)

    def compute_rows(self, summaries: Sequence[ArtistRecordings]) -> FloatArray:
        if leaked_ids := [artist.id for artist in summaries if artist.id in self.leaked_artist_ids]:
            raise InputError(
                f"{self.options.tagger} was trained on annotations of test artists such as "
                f"{quote_for_message(leaked_ids[0])}; "
                "omit ",
                Parameter("tagger"),
                " so that each fold trains its own, or pass one trained on other artists",
            )
        return compute_multinomial_kernel(
            self._pool_multinomials(summaries), self.training_multinomials, PRODUCT_KERNEL_EXPONENT
        )

    def recompute_training_rows(self, ids: Sequence[str], gram: FloatArray) -> FloatArray:
        return compute_multinomial_kernel(
            self.training_multinomials[: len(gram)], self.training_multinomials, PRODUCT_KERNEL_EXPONENT
        )

    def _cache_multinomials(
        self,
        scorer: WordScorer,
        artists: Sequence[ArtistRecordings],
        workers: "Workers | None" = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        if uncached := [
            recording
            for artist in artists
            for recording in artist.recordings
            if recording.digest not in self.multinomial_by_digest
        ]:
            rows = np.exp(scorer.predict_log_multinomials(uncached, workers, progress))
            self.multinomial_by_digest = self.multinomial_by_digest | {
                recording.digest: row for recording, row in zip(uncached, rows, strict=True)
            }

    def _pool_multinomials(self, artists: Sequence[ArtistRecordings]) -> FloatArray:
        """Return one normalised multinomial per artist, of shape (n_artists, n_words)."""
        self._cache_multinomials(self.scorer, artists)
        pool = POOLING_FUNCTIONS[self.pooling]
        rows = np.array(
            [
                pool([self.multinomial_by_digest[recording.digest] for recording in artist.recordings], axis=0)
                for artist in artists
            ]
        )
        return rows / rows.sum(axis=1, keepdims=True)

    def to_dict(self) -> dict[str, Any]:
        return {"tagger": self.scorer.to_dict(), "pooling": self.pooling, "multinomials": self.training_multinomials}

    def load_dict(self, state: dict[str, Any]) -> None:
        content = migrate_format_1({"scorer": state["tagger"]})
        self.scorer = self.pretrained_scorer = WordScorer.from_dict(content["scorer"])
        self.banks, self.pooling, self.multinomial_by_digest = self.scorer.filter_banks, state["pooling"], {}
        self.training_multinomials = validate_float_array(
            state["multinomials"], None, len(self.scorer.vocabulary), minimum=0
        )
        if self.pooling not in POOLING_FUNCTIONS:
            raise ValueError(f"pooling is {self.pooling!r}; expected 'mean' or 'max'")


def _is_training_artist(tagger: Tagger, artist: ArtistRecordings) -> bool:
    has_training_recording = any(recording.digest in tagger.training_digests for recording in artist.recordings)
    return has_training_recording or (bool(artist.recordings) and artist.id in tagger.training_artists)
