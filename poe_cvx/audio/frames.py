"""Frame-level features: delta-MFCC vectors and chroma vectors (section 3.2 of the paper).

librosa designs the filter banks, and tests compare the frames with `librosa.feature`. The banks are stored in the cache
and in every tagger or model, because importing librosa costs seconds of JIT compilation.
"""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.files.validation import validate_float_array

SAMPLE_RATE = 22050
MFCC_WINDOW_SAMPLES = 512  # 23 ms
MFCC_HOP_SAMPLES = MFCC_WINDOW_SAMPLES // 2
CHROMA_WINDOW_SAMPLES = 4096  # resolves semitones down to about 90 Hz
CHROMA_HOP_SAMPLES = SAMPLE_RATE // 4
MEL_BAND_COUNT = 40  # librosa's default of 128 would leave some filters narrower than a frequency bin
PITCH_CLASS_COUNT = 12
MFCC_COUNT = 13
FRAME_DIMENSION = 3 * MFCC_COUNT
DELTA_WIDTH = 9
MAX_SONG_FRAMES = 10_000
DYNAMIC_RANGE_DB = 80.0  # below the clip's peak; a frame with no band in this range is silent
MIN_POWER = 1e-10
FFT_BLOCK_SAMPLES = 2**18  # windows are transformed in blocks that fit in the CPU cache


@dataclass(frozen=True, eq=False)
class FilterBanks:
    """Mel and chroma filters, each of shape (n_bands, n_frequency_bins), for audio at `sample_rate` Hz."""

    sample_rate: int
    mel: FloatArray
    chroma: FloatArray

    @classmethod
    def from_librosa(cls) -> "FilterBanks":
        from librosa import filters

        mel = filters.mel(sr=SAMPLE_RATE, n_fft=MFCC_WINDOW_SAMPLES, n_mels=MEL_BAND_COUNT)
        return cls(SAMPLE_RATE, mel, filters.chroma(sr=SAMPLE_RATE, n_fft=CHROMA_WINDOW_SAMPLES, tuning=0.0))

    def to_dict(self) -> dict[str, Any]:
        return {"rate": self.sample_rate, "mel": self.mel, "chroma": self.chroma}

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "FilterBanks":
        if state["rate"] != SAMPLE_RATE:
            raise ValueError(f"the sample rate is {state['rate']!r}; expected {SAMPLE_RATE}")
        mel = validate_float_array(state["mel"], MEL_BAND_COUNT, MFCC_WINDOW_SAMPLES // 2 + 1, minimum=0)
        if not mel.astype(np.float32).any():  # spectra are float32
            raise ValueError("the mel filter bank is all zero")
        return cls(
            SAMPLE_RATE,
            mel,
            validate_float_array(state["chroma"], PITCH_CLASS_COUNT, CHROMA_WINDOW_SAMPLES // 2 + 1, minimum=0),
        )

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(str(self.sample_rate).encode() + self.mel.tobytes() + self.chroma.tobytes()).hexdigest()


def iterate_power_spectra(samples: FloatArray, window_length: int, hop_length: int) -> Iterator[FloatArray]:
    """Yield blocks of Hann-windowed power spectra, of shape (n_windows, n_frequency_bins)."""
    from scipy.fft import rfft  # three times as fast as numpy's in float32

    taper = np.hanning(window_length + 1)[:-1].astype(np.float32)
    windows = sliding_window_view(samples, window_length)[::hop_length]
    windows_per_block = FFT_BLOCK_SAMPLES // window_length
    for start in range(0, len(windows), windows_per_block):
        yield np.square(np.abs(rfft(windows[start : start + windows_per_block] * taper)))


def convert_to_decibels(power: FloatArray) -> FloatArray:
    return 10 / math.log(10) * np.log(np.maximum(power, MIN_POWER))  # numpy's log10 is slower


def compute_log_mel_spectrogram(samples: FloatArray, banks: FilterBanks) -> FloatArray:
    """Return decibels of shape (n_windows, n_mel_bands), floored at DYNAMIC_RANGE_DB below this clip's peak."""
    log_mel = convert_to_decibels(
        np.vstack(
            [power @ banks.mel.T for power in iterate_power_spectra(samples, MFCC_WINDOW_SAMPLES, MFCC_HOP_SAMPLES)]
        )
    )
    return np.maximum(log_mel, log_mel.max() - DYNAMIC_RANGE_DB)


def compute_mfcc_frames(log_mel: FloatArray) -> FloatArray:
    """Return MFCCs with first and second deltas, for up to MAX_SONG_FRAMES evenly spaced non-silent windows."""
    from scipy.fft import dct

    cepstra = log_mel @ dct(np.eye(MEL_BAND_COUNT, dtype=np.float32), norm="ortho")[:, :MFCC_COUNT]
    audible_indices = np.flatnonzero(
        log_mel.max(axis=1) > max(log_mel.max() - DYNAMIC_RANGE_DB, 10 * np.log10(MIN_POWER)) + 1
    )
    selected_indices = audible_indices[select_evenly_spaced_indices(len(audible_indices), MAX_SONG_FRAMES)]
    # Savitzky-Golay derivatives: the slope of a fitted line and the curvature of a fitted parabola.
    offsets = np.arange(DELTA_WIDTH) - DELTA_WIDTH // 2
    quadratic = offsets**2 - np.mean(offsets**2)
    starts = np.clip(selected_indices - DELTA_WIDTH // 2, 0, len(cepstra) - DELTA_WIDTH)
    delta_windows = sliding_window_view(cepstra, DELTA_WIDTH, axis=0)
    delta_filters = (offsets / (offsets @ offsets), 2 * quadratic / (quadratic @ quadratic))
    deltas = [
        np.einsum("tcw,w->tc", delta_windows, delta_filter.astype(np.float32))[starts] for delta_filter in delta_filters
    ]
    return np.hstack([cepstra[selected_indices], *deltas])


def compute_chroma_frames(power: FloatArray, banks: FilterBanks) -> FloatArray:
    """Return the energy of the pitch classes, of shape (n_windows, 12), relative to each window's maximum."""
    energy = power @ banks.chroma.T
    return energy / np.maximum(energy.max(axis=1, keepdims=True), MIN_POWER)


def select_evenly_spaced_indices(total_count: int, max_count: int) -> IntArray:
    """Return up to `max_count` distinct, evenly spaced indices in range(total_count)."""
    count = min(total_count, max_count)
    return np.arange(count) * total_count // max(count, 1)
