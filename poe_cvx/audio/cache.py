"""Disk cache of filter banks, features and mixtures, keyed by the audio's content and the settings.

Increment `files.cache.CACHE_VERSION` when any of them is computed differently.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from poe_cvx.audio.features import AUDIO_STATISTIC_COUNT, Features, extract_features
from poe_cvx.audio.frames import FRAME_DIMENSION, PITCH_CLASS_COUNT, FilterBanks
from poe_cvx.audio.mixtures import Mixture
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.read_only import call_with_numba_cache
from poe_cvx.files.atomic_write import check_writable
from poe_cvx.files.cache import get_cache_directory, get_cache_limit_bytes, load_or_compute
from poe_cvx.files.validation import validate_float_array


def _get_default_directory() -> Path:
    return get_cache_directory() / "audio"


def load_default_banks() -> FilterBanks:
    def compute_state() -> dict[str, Any]:
        return call_with_numba_cache(FilterBanks.from_librosa).to_dict()  # librosa depends on numba

    return load_or_compute(_get_default_directory(), ("banks",), compute_state, FilterBanks.from_dict)


@dataclass(frozen=True, eq=False)
class AudioCache:
    banks: FilterBanks = field(default_factory=load_default_banks)
    directory: Path = field(default_factory=_get_default_directory)

    def load_features(self, path: Path, digest: str) -> Features:
        """Return the features of `path`, whose content has `digest`, extracting them on a cache miss."""

        def compute_state() -> dict[str, Any]:
            features = extract_features(path, self.banks)
            # Half precision rounds a coefficient by 0.05% at most, and halves the cache size.
            return features._replace(frames=features.frames.astype(np.float16))._asdict()

        def parse_state(state: dict[str, Any]) -> Features:
            frames = validate_float_array(state["frames"].astype(np.float32), None, FRAME_DIMENSION)
            chroma = validate_float_array(state["chroma"], None, PITCH_CLASS_COUNT)
            return Features(frames, chroma, validate_float_array(state["statistics"], AUDIO_STATISTIC_COUNT))

        return load_or_compute(self.directory, ("features", self.banks.digest, digest), compute_state, parse_state)

    def load_mixture(self, key: tuple[object, ...], fit_mixture: Callable[[], Mixture]) -> Mixture:
        """Return the memoised result of `fit_mixture`, which `key` must determine."""
        return load_or_compute(
            self.directory,
            ("mixture", self.banks.digest, key),
            lambda: fit_mixture()._asdict(),
            lambda state: Mixture.from_dict(state, None, FRAME_DIMENSION),
        )

    def check_configuration(self) -> None:
        """Raise InputError if the size limit is invalid, and warn if the directory is not writable."""
        get_cache_limit_bytes()
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            check_writable(self.directory / "entry")
        except (InputError, OSError):
            message = f"cannot write to {self.directory}, so audio is decoded again at each use; set POE_CVX_CACHE"
            warnings.warn(message, DataWarning, stacklevel=1)
