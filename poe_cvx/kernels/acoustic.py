"""Kernels `mfcc` and `chroma` (sections 3.2.1 and 3.2.2 of the paper), and the base class of audio kernels."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from poe_cvx.audio import recordings, similarity
from poe_cvx.audio.cache import AudioCache
from poe_cvx.audio.frames import FRAME_DIMENSION, PITCH_CLASS_COUNT, FilterBanks
from poe_cvx.audio.mixtures import Mixture
from poe_cvx.audio.recordings import Recording
from poe_cvx.audio.similarity import Gaussians
from poe_cvx.audio.songs import Song, list_item_songs
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import DataWarning
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.data.sources import Sources
from poe_cvx.files.validation import MIN_POSITIVE_VALUE, validate_float_array
from poe_cvx.kernels.builder import KernelBuilder, Summary
from poe_cvx.parallel import map_in_batches

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers

CHROMA_RIDGE = 1e-3  # chroma lies in [0, 1]; a short or one-note clip has a singular covariance


class AudioKernel(KernelBuilder[Summary]):
    source = "songs"
    banks: FilterBanks | None = None  # set by load_dict for a saved model

    def analyze_songs(
        self,
        songs: Sequence[Song],
        item_indices: Sequence[int],
        item_count: int,
        seed: int | None,
        workers: "Workers | None",
        progress: ProgressCallback | None,
    ) -> list[dict[int, Recording]]:
        """Return, for each of `item_count` items, its usable recordings keyed by their index in `songs`.

        `item_indices` has each song's item, or a negative value for a song to ignore.
        """
        by_item: list[dict[int, Recording]] = [{} for _ in range(item_count)]
        song_indices = [song_index for song_index, item_index in enumerate(item_indices) if item_index >= 0]
        if not song_indices:
            return by_item
        cache = AudioCache(self.banks) if self.banks else AudioCache()
        self.banks = cache.banks
        paths = [songs[song_index].path for song_index in song_indices]
        song_recordings = recordings.analyse_files(paths, cache, seed=seed, workers=workers, progress=progress)
        for song_index, recording in zip(song_indices, song_recordings, strict=True):
            if recording:
                by_item[item_indices[song_index]][song_index] = recording
        if None in song_recordings:
            warnings.warn(
                f"{song_recordings.count(None):,} of {len(song_recordings):,} audio files were skipped", DataWarning, 1
            )
        return by_item

    def _load_recordings_by_item(
        self, sources: Sources, workers: "Workers | None", progress: ProgressCallback | None
    ) -> list[list[Recording]]:
        by_item = self.analyze_songs(*list_item_songs(sources), len(sources.ids), None, workers, progress)
        return [list(item_recordings.values()) for item_recordings in by_item]


class MfccKernel(AudioKernel[Mixture]):
    """The probability product kernel between artists' mixtures of delta-MFCC frames."""

    seed: int | None = None  # set by load_dict for a saved model

    def summarize_items(
        self, sources: Sources, workers: "Workers | None" = None, progress: ProgressCallback | None = None
    ) -> list[Mixture | None]:
        self.seed = self.options.seed if self.seed is None else self.seed
        artist_recordings = self._load_recordings_by_item(sources, workers, progress)
        return map_in_batches(partial(_fit_mixture, self.seed), artist_recordings, "Fitting artists", workers, progress)

    def fit(self, summaries: Sequence[Mixture]) -> None:
        mixtures = Mixture.stack(summaries)
        self.widening = similarity.estimate_smoothing_variance(mixtures)
        self.training = mixtures.add_variance(self.widening)

    def compute_rows(self, summaries: Sequence[Mixture]) -> FloatArray:
        return similarity.compute_product_kernel(Mixture.stack(summaries).add_variance(self.widening), self.training)

    def recompute_training_rows(self, ids: Sequence[str], gram: FloatArray) -> FloatArray:
        return similarity.compute_product_kernel(
            Mixture(*(array[: len(gram)] for array in self.training)), self.training
        )

    def to_dict(self) -> dict[str, Any]:
        banks = self.banks and self.banks.to_dict()
        return {"filter_banks": banks, "seed": self.seed, "widening": self.widening, **self.training._asdict()}

    def load_dict(self, state: dict[str, Any]) -> None:
        self.banks, self.seed = FilterBanks.from_dict(state["filter_banks"]), abs(int(state["seed"]))
        self.training = Mixture.from_dict(state, None, recordings.SONG_COMPONENT_COUNT, FRAME_DIMENSION)
        self.widening = validate_float_array(state["widening"], FRAME_DIMENSION, minimum=0)


class ChromaKernel(AudioKernel[Gaussians]):
    """exp(-(KL(i, j) + KL(j, i)) / mu) between artists' Gaussians of chroma; mu is the mean KL over training pairs."""

    def summarize_items(
        self, sources: Sources, workers: "Workers | None" = None, progress: ProgressCallback | None = None
    ) -> list[Gaussians | None]:
        return map_in_batches(
            _fit_chroma_gaussian,
            self._load_recordings_by_item(sources, workers, progress),
            "Fitting chroma",
            None,
            progress,
            64,
        )

    def fit(self, summaries: Sequence[Gaussians]) -> None:
        self.training = _stack_gaussians(summaries)
        divergence_sum = similarity.compute_symmetrised_kl(self.training, self.training).sum() / 2
        self.mu = max(
            float(divergence_sum) / max(len(summaries) * (len(summaries) - 1), 1), 1e-3
        )  # identical artists give 0

    def compute_rows(self, summaries: Sequence[Gaussians]) -> FloatArray:
        return np.exp(-similarity.compute_symmetrised_kl(_stack_gaussians(summaries), self.training) / self.mu)

    def recompute_training_rows(self, ids: Sequence[str], gram: FloatArray) -> FloatArray:
        return self.compute_rows([Gaussians(*(array[: len(gram)] for array in self.training))])

    def to_dict(self) -> dict[str, Any]:
        return {"filter_banks": self.banks and self.banks.to_dict(), "mu": self.mu, **self.training._asdict()}

    def load_dict(self, state: dict[str, Any]) -> None:
        self.banks = FilterBanks.from_dict(state["filter_banks"])
        self.mu = float(validate_float_array(np.array(float(state["mu"])), minimum=MIN_POSITIVE_VALUE))
        means = validate_float_array(state["means"], None, PITCH_CLASS_COUNT)
        self.training = Gaussians(means, validate_float_array(state["covariances"], *means.shape, PITCH_CLASS_COUNT))
        np.linalg.cholesky(self.training.covariances)  # raises a ValueError unless they are positive definite


def _fit_mixture(seed: int, songs: list[Recording]) -> Mixture | None:
    return recordings.fit_pooled_mixture(songs, seed) if songs else None


def _fit_chroma_gaussian(songs: list[Recording]) -> Gaussians | None:
    if not songs:
        return None
    frame_count, chroma_sum, outer_product_sum = (
        0,
        np.zeros(PITCH_CLASS_COUNT),
        np.zeros((PITCH_CLASS_COUNT, PITCH_CLASS_COUNT)),
    )
    for song in songs:
        chroma = song.load_features().chroma.astype(np.float64)
        frame_count, chroma_sum, outer_product_sum = (
            frame_count + len(chroma),
            chroma_sum + chroma.sum(axis=0),
            outer_product_sum + chroma.T @ chroma,
        )
    mean = chroma_sum / frame_count
    return Gaussians(
        mean[None],
        (outer_product_sum / frame_count - np.outer(mean, mean) + CHROMA_RIDGE * np.eye(PITCH_CLASS_COUNT))[None],
    )


def _stack_gaussians(summaries: Sequence[Gaussians]) -> Gaussians:
    return Gaussians(*map(np.concatenate, zip(*summaries, strict=True)))
