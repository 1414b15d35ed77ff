"""Prediction of semantic multinomials from word mixtures, the discriminative stage and auxiliary sources."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from poe_cvx.audio.frames import FilterBanks, select_evenly_spaced_indices
from poe_cvx.audio.recordings import Recording
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.files.validation import validate_strings
from poe_cvx.parallel import map_in_batches
from poe_cvx.tagger import regression
from poe_cvx.tagger.discriminative import DiscriminativeStage
from poe_cvx.tagger.fusion import SourceFusion
from poe_cvx.tagger.song_sources import SongSource
from poe_cvx.tagger.vocabulary import Vocabulary
from poe_cvx.tagger.word_mixtures import WordMixtures

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers

SCALING_SAMPLE_SIZE = 128  # songs used to standardise the mixture scores
SCORING_BATCH_SIZE = 64


@dataclass(frozen=True, eq=False)
class WordScorer:
    vocabulary: Vocabulary
    filter_banks: FilterBanks
    method: str
    mixtures: WordMixtures
    discriminative: DiscriminativeStage | None = None
    fusion: SourceFusion | None = None

    @classmethod
    def fit(
        cls,
        vocabulary: Vocabulary,
        recordings: Sequence[Recording],
        weights: FloatArray,
        *,
        artists: Sequence[str] = (),
        sources: Sequence[SongSource] = (),
        method: str = "hierarchies",
        discriminative: bool = True,
        seed: int = 0,
        workers: "Workers | None" = None,
        progress: ProgressCallback | None = None,
    ) -> "WordScorer":
        """Fit the words that have a nonzero entry in `weights`, of shape (n_songs, n_words), and drop the others.

        `artists` groups the inner folds, which estimate how well each word is predicted.
        """
        if sources and not discriminative:
            raise InputError(
                "auxiliary sources require the discriminative stage; remove ",
                Parameter("discriminative", False),
                " or the sources",
            )
        word_indices = np.flatnonzero(weights.any(axis=0))
        if len(word_indices) < 2 or len(recordings) < 2:
            raise InputError(
                f"a tagger needs at least 2 annotated songs and 2 words, but the training set has "
                f"{len(recordings)} and {len(word_indices)}; annotate more songs"
            )
        weights = weights[:, word_indices]
        mixtures = WordMixtures.fit(recordings, weights, method, seed, workers, progress)
        scorer = cls(vocabulary.select_words(word_indices), recordings[0].cache.banks, method, mixtures)
        if not discriminative:
            return scorer
        sample = [recordings[index] for index in select_evenly_spaced_indices(len(recordings), SCALING_SAMPLE_SIZE)]
        scores = np.array(
            map_in_batches(
                scorer._compute_audio_scores, sample, "Scaling scores", workers, progress, SCORING_BATCH_SIZE
            )
        )
        statistics = np.array([recording.statistics for recording in recordings])
        targets, folds = (
            regression.compute_targets(weights),
            regression.assign_inner_folds(artists or [""] * len(recordings)),
        )
        stage, audio_predictions = DiscriminativeStage.fit(statistics, targets, scores, folds)
        fusion = SourceFusion.fit(sources, audio_predictions, targets, folds) if sources else None
        return replace(scorer, discriminative=stage, fusion=fusion)

    def predict_log_multinomials(
        self,
        recordings: Sequence[Recording],
        workers: "Workers | None" = None,
        progress: ProgressCallback | None = None,
        sources: Sequence[SongSource] = (),
    ) -> FloatArray:
        """Return log P(word | song) under a uniform prior, as (n_songs, n_words). `sources` align with `recordings`."""
        rows = map_in_batches(
            self._compute_audio_scores, recordings, "Annotating songs", workers, progress, SCORING_BATCH_SIZE
        )
        scores = np.reshape(rows, (len(recordings), len(self.vocabulary)))
        if self.fusion:
            scores = self.fusion.predict_scores(scores, sources)
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)

    def _compute_audio_scores(self, recording: Recording) -> FloatArray:
        scores = self.mixtures.compute_log_likelihoods(recording.load_features().frames)
        return self.discriminative.predict_scores(recording.statistics, scores) if self.discriminative else scores

    def to_dict(self) -> dict[str, Any]:
        return {
            "words": self.vocabulary.words,
            "categories": self.vocabulary.categories,
            "filter_banks": self.filter_banks.to_dict(),
            "method": self.method,
            "mixtures": self.mixtures.to_dict(),
            "discriminative": self.discriminative.to_dict() if self.discriminative else None,
            "fusion": self.fusion.to_dict() if self.fusion else None,
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "WordScorer":
        words = validate_strings(state["words"])
        if not all(word.strip() for word in words):
            raise ValueError("the vocabulary has an empty word")
        return cls(
            Vocabulary(words, validate_strings(state["categories"], len(words))),
            FilterBanks.from_dict(state["filter_banks"]),
            str(state["method"]),
            WordMixtures.from_dict(state["mixtures"], len(words)),
            DiscriminativeStage.from_dict(state["discriminative"], len(words)) if state["discriminative"] else None,
            SourceFusion.from_dict(state["fusion"], len(words)) if state["fusion"] else None,
        )
