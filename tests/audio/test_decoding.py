"""Decoding of irregular files, as real encoders, rippers and editors produce them."""

import av
import numpy as np
import pytest
import soundfile

from poe_cvx import InputError
from poe_cvx.audio.decoding import decode_audio

from .clips import CLIP_SAMPLE_RATE, make_clip, write_clip


def write_with_codec(path, codec, samples, sample_format=None, options=None):
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, CLIP_SAMPLE_RATE, options, layout="mono")
        if sample_format:
            stream.codec_context.format = sample_format
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.rate = CLIP_SAMPLE_RATE
        file.mux(stream.encode(frame) + stream.encode(None))
    return path


def test_vbr_mp3_without_xing_header_is_fully_decoded(tmp_path):
    soundfile.write(
        tmp_path / "a.mp3", np.concatenate([make_clip(0, noisy=True), np.zeros(6 * CLIP_SAMPLE_RATE)]), CLIP_SAMPLE_RATE
    )
    content = (tmp_path / "a.mp3").read_bytes()
    (tmp_path / "a.mp3").write_bytes(content[content.index(content[:2], 100) :])
    assert b"Xing" in content
    assert b"Xing" not in (tmp_path / "a.mp3").read_bytes()
    assert len(decode_audio(tmp_path / "a.mp3", CLIP_SAMPLE_RATE)) / CLIP_SAMPLE_RATE == pytest.approx(7.5, abs=0.15)


@pytest.mark.parametrize(
    ("suffix", "rate", "channels"),
    [
        ("mp3", CLIP_SAMPLE_RATE, 1),
        ("mp3", 44100, 2),
        ("ogg", CLIP_SAMPLE_RATE, 1),
        ("ogg", 44100, 2),
        ("ogg", 44100, 1),
        ("flac", CLIP_SAMPLE_RATE, 1),
    ],
)
def test_concatenated_files_are_fully_decoded(tmp_path, suffix, rate, channels):
    first, second = write_clip(tmp_path / f"a.{suffix}"), tmp_path / f"b.{suffix}"
    with soundfile.SoundFile(second, "w", rate, channels) as file:
        file.title = "Second"
        file.write(np.outer(make_clip(1, bright=True, rate=rate), np.ones(channels)))
    first.write_bytes(first.read_bytes() + second.read_bytes())
    samples = decode_audio(first, CLIP_SAMPLE_RATE)
    assert len(samples) / CLIP_SAMPLE_RATE == pytest.approx(3, abs=0.2)
    assert np.abs(np.fft.rfft(samples[-CLIP_SAMPLE_RATE:])).argmax() > 1000


def test_flac_without_sample_count_is_decoded(tmp_path):
    path = write_clip(tmp_path / "a.flac")
    expected, content = decode_audio(path, CLIP_SAMPLE_RATE), bytearray(path.read_bytes())
    content[22:42] = bytes(20)  # the sample count and the checksum
    path.write_bytes(content)
    np.testing.assert_array_equal(decode_audio(path, CLIP_SAMPLE_RATE), expected)


def test_flac_with_corrupt_frames_is_rejected(tmp_path):
    path = write_clip(tmp_path / "a.flac", seconds=20)
    content = path.read_bytes()
    path.write_bytes(content[:50_000] + bytes(5000) + content[55_000:])
    with pytest.raises(InputError, match="corrupt"):
        decode_audio(path, CLIP_SAMPLE_RATE)


def test_32_bit_flac_is_decoded(tmp_path):
    path = write_with_codec(
        tmp_path / "a.flac", "flac", make_clip(0), "s32", {"bits_per_raw_sample": "32", "strict": "-2"}
    )
    assert (int.from_bytes(path.read_bytes()[20:22]) >> 4 & 31) + 1 == 32
    np.testing.assert_allclose(decode_audio(path, CLIP_SAMPLE_RATE), make_clip(0), atol=1e-7)


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.aac", "aac"), ("a.m4a", "alac")])
def test_mpeg4_codecs_are_decoded(tmp_path, name, codec):
    samples = decode_audio(write_with_codec(tmp_path / name, codec, make_clip(0)), CLIP_SAMPLE_RATE)
    assert len(samples) / CLIP_SAMPLE_RATE == pytest.approx(1.5, abs=0.1)
    assert samples.std() == pytest.approx(make_clip(0).std(), rel=0.1)


def test_out_of_phase_stereo_does_not_cancel(tmp_path):
    left = make_clip(0)
    soundfile.write(tmp_path / "a.wav", np.column_stack([left, -left]), CLIP_SAMPLE_RATE, "FLOAT")
    np.testing.assert_allclose(decode_audio(tmp_path / "a.wav", CLIP_SAMPLE_RATE), left, atol=1e-6)


def test_wide_stereo_is_averaged(tmp_path):
    left = make_clip(0)
    right = make_clip(1, bright=True) - left / 4
    soundfile.write(tmp_path / "a.wav", np.column_stack([left, right]), CLIP_SAMPLE_RATE, "FLOAT")
    np.testing.assert_allclose(decode_audio(tmp_path / "a.wav", CLIP_SAMPLE_RATE), (left + right) / 2, atol=1e-6)


def test_playlist_is_rejected(tmp_path):
    write_clip(tmp_path / "a.wav")
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile a.wav\n")
    with pytest.raises(InputError, match="cannot be decoded"):
        decode_audio(tmp_path / "list.wav", CLIP_SAMPLE_RATE)


def test_non_utf8_tags_do_not_prevent_decoding(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", CLIP_SAMPLE_RATE, 1) as file:
        file.title = "cafe"
        file.write(make_clip(0))
    (tmp_path / "a.wav").write_bytes((tmp_path / "a.wav").read_bytes().replace(b"cafe", b"caf\xe9"))
    assert len(decode_audio(tmp_path / "a.wav", CLIP_SAMPLE_RATE)) == 1.5 * CLIP_SAMPLE_RATE


@pytest.mark.parametrize("rate", [8000, CLIP_SAMPLE_RATE])
@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.wav", "G721_32"), ("a.au", "G721_32"), ("a.au", "G723_24"), ("a.au", "G723_40"), ("a.wav", "GSM610")]
    + [("a.wav", f"NMS_ADPCM_{bits}") for bits in (16, 24, 32)],
)
def test_telephone_codecs_round_trip(tmp_path, name, codec, rate):
    samples = 0.4 * np.sin(np.arange(16000) / 3) + 0.2 * np.sin(np.arange(16000) / 7)
    soundfile.write(tmp_path / name, samples, rate, codec)
    assert np.corrcoef(decode_audio(tmp_path / name, rate)[:16000], samples)[0, 1] > 0.99
