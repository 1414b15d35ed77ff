"""Decoding and frame-level features, with librosa as the oracle."""

import warnings

import numpy as np
import pytest
import soundfile
from threadpoolctl import threadpool_limits

from poe_cvx import DataWarning, InputError
from poe_cvx.audio import decoding, frames
from poe_cvx.audio.decoding import decode_audio
from poe_cvx.audio.features import extract_features
from poe_cvx.audio.recordings import analyse_files
from poe_cvx.common import limits

from .clips import CLIP_SAMPLE_RATE, make_clip, write_clip


@pytest.mark.slow
def test_mfcc_frames_match_librosa(banks):
    import librosa

    samples = make_clip(0, noisy=True)
    mfcc = librosa.feature.mfcc(
        y=samples, sr=CLIP_SAMPLE_RATE, n_mfcc=13, n_fft=512, hop_length=256, n_mels=40, center=False
    )
    expected = np.vstack([mfcc, librosa.feature.delta(mfcc), librosa.feature.delta(mfcc, order=2)]).T
    np.testing.assert_allclose(
        frames.compute_mfcc_frames(frames.compute_log_mel_spectrogram(samples, banks)), expected, atol=2e-3
    )


@pytest.mark.slow
def test_chroma_frames_match_librosa(banks, tmp_path):
    import librosa

    path = write_clip(tmp_path / "a.wav", seconds=5)
    samples, _ = soundfile.read(path)
    expected = librosa.feature.chroma_stft(
        y=samples, sr=CLIP_SAMPLE_RATE, n_fft=4096, hop_length=5512, tuning=0, center=False
    )
    assert expected.shape == (12, 20)
    np.testing.assert_allclose(extract_features(path, banks).chroma, expected.T, atol=1e-4)


def test_long_song_is_subsampled_evenly_to_10000_frames(banks):
    log_mel = np.repeat(np.linspace(0, 50, 25_000, dtype=np.float32)[:, None], 40, axis=1)
    loudness = frames.compute_mfcc_frames(log_mel)[:, 0] / np.sqrt(40)
    np.testing.assert_allclose(loudness, np.linspace(0, 50, 10_000), atol=0.01)


def test_silent_windows_are_dropped(banks, tmp_path):
    soundfile.write(
        tmp_path / "gap.wav", np.concatenate([make_clip(0), np.zeros(5 * CLIP_SAMPLE_RATE)]), CLIP_SAMPLE_RATE
    )
    assert len(extract_features(tmp_path / "gap.wav", banks).frames) == pytest.approx(
        1.5 * CLIP_SAMPLE_RATE / 256, abs=3
    )


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "aiff", "mp3"])
@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (22050, 1), (44100, 2)])
def test_decoded_tone_is_independent_of_file_format(tmp_path, suffix, rate, channels):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(2 * rate) / rate)
    soundfile.write(tmp_path / f"a.{suffix}", np.outer(tone, [1] if channels == 1 else [1.5, 0.5]), rate)
    samples = decode_audio(tmp_path / f"a.{suffix}", CLIP_SAMPLE_RATE)
    assert len(samples) == pytest.approx(2 * CLIP_SAMPLE_RATE, rel=0.01)
    spectrum = np.abs(np.fft.rfft(samples[CLIP_SAMPLE_RATE // 2 :][:CLIP_SAMPLE_RATE])) * 2 / CLIP_SAMPLE_RATE
    assert (spectrum.argmax(), spectrum.max()) == (440, pytest.approx(0.5, rel=0.07))


def test_decoded_samples_are_independent_of_block_size(tmp_path, monkeypatch):
    path = write_clip(tmp_path / "a.flac", rate=48000)
    expected = decode_audio(path, CLIP_SAMPLE_RATE)
    monkeypatch.setattr(decoding, "DECODE_BLOCK_SAMPLES", 9000)
    np.testing.assert_allclose(decode_audio(path, CLIP_SAMPLE_RATE), expected, atol=1e-5)


def test_pitfall_20_short_clip_error_reports_minimum_duration(cache, tmp_path):
    with pytest.raises(InputError, match=r"blip\.wav: duration is 0\.05 s, and the minimum is 0\.2 s"):
        analyse_files([write_clip(tmp_path / "blip.wav", seconds=0.05)], cache)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [("a.wav", b"some text", "corrupt"), ("a.m4a", b"\0\0\0 ftypM4A " + bytes(99), "format"), ("a.mp3", b"", "empty")],
)
def test_pitfall_21_undecodable_file_is_skipped_with_warning(cache, tmp_path, name, content, reason):
    (tmp_path / name).write_bytes(content)
    with pytest.warns(DataWarning, match=f"skipped .*{name}: .*{reason}.*WAV, FLAC, OGG, AIFF, MP3 or M4A"):
        skipped, recording = analyse_files([tmp_path / name, write_clip(tmp_path / "good.wav")], cache)
    assert skipped is None
    assert recording.path.name == "good.wav"


def test_pitfall_22_mixed_sample_formats_give_similar_features_without_warnings(cache, tmp_path):
    soundfile.write(tmp_path / "stereo.wav", np.outer(make_clip(0, rate=44100), [1, 1]), 44100)
    with warnings.catch_warnings(action="error"):
        banks = frames.FilterBanks.from_librosa()
        recordings = analyse_files([write_clip(tmp_path / "phone.wav", rate=8000), tmp_path / "stereo.wav"], cache)
    low, high = (recording.load_features() for recording in recordings)
    assert banks.to_dict()["rate"] == CLIP_SAMPLE_RATE
    assert low.frames.shape == high.frames.shape == (128, 39)
    np.testing.assert_allclose(low.chroma, high.chroma, atol=0.01)


def test_pitfall_23_decibel_floor_is_per_clip(cache, banks, tmp_path):
    soundfile.write(tmp_path / "quiet.wav", make_clip(0, noisy=True) / 1000, CLIP_SAMPLE_RATE, "FLOAT")
    loud, quiet = analyse_files([write_clip(tmp_path / "loud.wav", noisy=True), tmp_path / "quiet.wav"], cache)
    with threadpool_limits(1):  # as in `analyse_files`, or the last digits differ
        expected = extract_features(quiet.path, banks).frames.astype(np.float16)
    np.testing.assert_array_equal(quiet.load_features().frames, expected)
    np.testing.assert_allclose(quiet.load_features().frames[:, 1:], loud.load_features().frames[:, 1:], atol=0.1)


@pytest.mark.parametrize(("value", "reason"), [(0, "is silent"), (np.nan, "nan, inf"), (1e30, "out of range")])
def test_silent_or_out_of_range_samples_are_rejected(cache, tmp_path, value, reason):
    soundfile.write(tmp_path / "a.wav", np.full(2 * CLIP_SAMPLE_RATE, value, float), CLIP_SAMPLE_RATE, "FLOAT")
    with pytest.raises(InputError, match=reason):
        analyse_files([tmp_path / "a.wav"], cache)


def test_overlong_audio_is_rejected_from_header(cache, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.ones(limits.MAX_AUDIO_SECONDS + 60), 1)
    with pytest.raises(InputError, match=r"a\.wav: duration is 121\.0 minutes, and the limit is 120"):
        analyse_files([tmp_path / "a.wav"], cache)
