"""Features of one audio file: its frames, and summary statistics of timbre, rhythm, texture and harmony."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from poe_cvx.audio import frames as framing
from poe_cvx.audio.decoding import decode_audio
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError

AUDIO_STATISTIC_COUNT = 127
OCTAVE_EDGE_BINS = (4, 37, 74, 148, 297, 594, 1188)  # chroma FFT bins: 20 Hz, then octaves from 200 Hz to 6.4 kHz
RHYTHM_LAG_EDGES = (8, 22, 86, 344)  # in frames: subdivisions, beats (0.25 to 1 s) and bars
STATISTIC_EPSILON = 1e-3  # keeps logarithms and quotients finite for a constant signal


class Features(NamedTuple):
    frames: FloatArray  # (n_frames, 39): MFCCs with first and second deltas
    chroma: FloatArray  # (n_windows, 12), one window every 250 ms
    statistics: FloatArray  # (127,)


def extract_features(path: Path, banks: framing.FilterBanks) -> Features:
    """Decode `path` and compute its features. Raise InputError if it is undecodable or silent."""
    samples = decode_audio(path, banks.sample_rate)
    log_mel = framing.compute_log_mel_spectrogram(samples, banks)
    frames = framing.compute_mfcc_frames(log_mel)
    chroma_blocks, texture_blocks = [], []
    for power in framing.iterate_power_spectra(samples, framing.CHROMA_WINDOW_SAMPLES, framing.CHROMA_HOP_SAMPLES):
        power = power[power.max(axis=1) > framing.MIN_POWER]
        if len(power):
            chroma_blocks.append(framing.compute_chroma_frames(power, banks))
            texture_blocks.append(_compute_texture_features(power))
    if len(frames) < framing.DELTA_WIDTH or not chroma_blocks:
        raise InputError(f"{path}: is silent or nearly silent; use a clip with an audible signal")
    chroma, texture = np.vstack(chroma_blocks), np.vstack(texture_blocks)
    octave_count = len(OCTAVE_EDGE_BINS) - 1
    statistics = [
        frames[:, : framing.MFCC_COUNT].mean(axis=0),
        np.log(frames.std(axis=0) + STATISTIC_EPSILON),
        texture.mean(axis=0),
        texture[:, :octave_count].std(axis=0),
        _compute_rhythm_statistics(log_mel),
        _compute_harmony_statistics(chroma),
    ]
    return Features(frames, chroma, np.concatenate(statistics).astype(np.float32))


def _compute_texture_features(power: FloatArray) -> FloatArray:
    """Return, per window and octave, the negative spectral flatness in dB and the correlation with the last window."""
    power = power[:, : OCTAVE_EDGE_BINS[-1]]
    power = np.maximum(power, power.max() * 1e-10)
    power_db = framing.convert_to_decibels(power)
    negative_flatness, correlations = [], []
    for low, high in pairwise(OCTAVE_EDGE_BINS):
        mean_db = power_db[:, low:high].mean(axis=1)
        negative_flatness.append(framing.convert_to_decibels(power[:, low:high].mean(axis=1)) - mean_db)
        normalised_db = power_db[:, low:high] - mean_db[:, None]
        normalised_db /= np.linalg.norm(normalised_db, axis=1, keepdims=True) + STATISTIC_EPSILON
        correlations.append((normalised_db * np.roll(normalised_db, 1, axis=0)).sum(axis=1))
    return np.column_stack(negative_flatness + correlations)


def _compute_rhythm_statistics(log_mel: FloatArray) -> FloatArray:
    """Return the mean, standard deviation, skewness and periodicity of onset strength, in five bands and overall."""
    from scipy.fft import irfft, next_fast_len, rfft

    band_groups = np.repeat(np.eye(5, dtype=np.float32), framing.MEL_BAND_COUNT // 5, axis=1)
    band_groups = np.vstack([band_groups, np.ones_like(band_groups[0])])
    onsets = band_groups / band_groups.sum(axis=1, keepdims=True) @ np.maximum(log_mel[2:] - log_mel[:-2], 0).T
    mean, std = onsets.mean(axis=1) + STATISTIC_EPSILON, onsets.std(axis=1) + STATISTIC_EPSILON
    onsets = (onsets - mean[:, None]) / std[:, None]
    frame_count = onsets.shape[1]
    fft_length = next_fast_len(frame_count + RHYTHM_LAG_EDGES[-1], real=True)
    autocorrelation = irfft(np.square(np.abs(rfft(onsets, fft_length))), fft_length) / frame_count
    periodicity = [autocorrelation[:, low:high].max(axis=1) for low, high in pairwise(RHYTHM_LAG_EDGES)]
    return np.concatenate([np.log(mean), np.log(std), np.cbrt((onsets * np.square(onsets)).mean(axis=1)), *periodicity])


def _compute_harmony_statistics(chroma: FloatArray) -> FloatArray:
    """Return key-invariant statistics: per-frame and global intervals, chroma flux, and major minus minor triads."""
    amplitude = np.sqrt(chroma)

    def compute_interval_spectrum(profile: FloatArray) -> FloatArray:
        return np.abs(np.fft.rfft(profile))[..., 1:] / (profile.sum(axis=-1, keepdims=True) + STATISTIC_EPSILON)

    def compute_triad_strength(third_semitones: int) -> float:
        notes = [np.roll(amplitude, -step, axis=1) for step in (0, third_semitones, 7)]
        return float(np.min(notes, axis=0).max(axis=1).mean())

    frame_intervals = compute_interval_spectrum(amplitude)
    chroma_flux = np.abs(amplitude - np.roll(amplitude, 1, axis=0)).mean()
    global_statistics = [chroma_flux, amplitude.mean(), compute_triad_strength(4) - compute_triad_strength(3)]
    return np.concatenate(
        [
            frame_intervals.mean(axis=0),
            frame_intervals.std(axis=0),
            compute_interval_spectrum(amplitude.mean(axis=0)),
            global_statistics,
        ]
    )
