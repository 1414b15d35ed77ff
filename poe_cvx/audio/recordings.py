"""Batch analysis of audio files. Frames stay in the disk cache, and a `Recording` is a small handle to them."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from poe_cvx.audio.cache import AudioCache
from poe_cvx.audio.decoding import check_header
from poe_cvx.audio.features import Features
from poe_cvx.audio.frames import select_evenly_spaced_indices
from poe_cvx.audio.mixtures import Mixture, fit_mixture
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.parallel import Workers, map_in_batches

SONG_COMPONENT_COUNT = 8
MAX_POOLED_FRAMES = 40_000  # per fitted mixture, regardless of the number of songs


@dataclass(frozen=True, eq=False)
class Recording:
    path: Path
    digest: str
    statistics: FloatArray
    mixture: Mixture | None  # None unless `analyse_files` was given a seed
    cache: AudioCache

    def load_features(self) -> Features:
        return self.cache.load_features(self.path, self.digest)


def analyse_files(
    paths: Sequence[Path],
    cache: AudioCache,
    *,
    seed: int | None = None,
    workers: Workers | None = None,
    progress: ProgressCallback | None = None,
) -> list[Recording | None]:
    """Extract the features of uncached files and, if `seed` is given, fit a mixture to each file.

    An unusable file gives None and a DataWarning with its path. Raise InputError if every file is unusable.
    """
    cache.check_configuration()
    results = map_in_batches(partial(_analyse_file, cache, seed), paths, "Reading audio", workers, progress)
    error_messages = [result for result in results if isinstance(result, str)]
    if error_messages and len(error_messages) == len(paths):
        raise InputError(
            error_messages[0] if len(paths) == 1 else f"none of {len(paths):,} files can be used: {error_messages[0]}"
        )
    for message in error_messages:
        warnings.warn(f"skipped {message}", DataWarning, stacklevel=1)
    return [
        None if isinstance(result, str) else Recording(path, *result, cache)
        for path, result in zip(paths, results, strict=True)
    ]


def _analyse_file(cache: AudioCache, seed: int | None, path: Path) -> tuple[str, FloatArray, Mixture | None] | str:
    """Return (digest, statistics, mixture), or the error message if the file is unusable."""
    try:
        if not path.is_file():
            return f"{path}: no such file; check the path"
        with path.open("rb") as file:
            if path.stat().st_size > 2**26:  # reject an overlong file before hashing all of it
                check_header(path)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        features = cache.load_features(path, digest)
    except InputError as error:
        return str(error)
    except OSError as error:
        return f"{path}: {error.strerror}"
    if seed is None:
        return digest, features.statistics.copy(), None
    mixture = cache.load_mixture((seed, digest), lambda: fit_mixture(features.frames, SONG_COMPONENT_COUNT, seed))
    return digest, features.statistics.copy(), mixture


def pool_frames(recordings: Sequence[Recording], song_weights: FloatArray) -> FloatArray:
    """Return at most MAX_POOLED_FRAMES frames, sampled from the songs in proportion to `song_weights`."""
    quotas = np.diff(np.round(np.cumsum(song_weights) / song_weights.sum() * MAX_POOLED_FRAMES), prepend=0).astype(int)
    frame_blocks = []
    for recording, quota, relative_weight in zip(recordings, quotas, song_weights / song_weights.max(), strict=True):
        if quota:
            frames = recording.load_features().frames
            frame_blocks.append(
                frames[
                    select_evenly_spaced_indices(len(frames), min(quota, int(np.ceil(relative_weight * len(frames)))))
                ]
            )
    return np.vstack(frame_blocks)


def fit_pooled_mixture(recordings: Sequence[Recording], seed: int) -> Mixture:
    """Fit one mixture to the frames of all `recordings`. The result does not depend on their order."""
    sorted_recordings = sorted(recordings, key=lambda recording: recording.digest)
    return sorted_recordings[0].cache.load_mixture(
        ("pooled", seed, *(recording.digest for recording in sorted_recordings)),
        lambda: fit_mixture(
            pool_frames(sorted_recordings, np.ones(len(sorted_recordings))), SONG_COMPONENT_COUNT, seed
        ),
    )
