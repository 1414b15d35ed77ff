"""Audio decoding with FFmpeg (through PyAV), and with libsndfile for a few telephone codecs."""

import mmap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream, Packet
    from av.container import InputContainer

SUPPORTED_FORMATS = "WAV, FLAC, OGG, AIFF, MP3 or M4A"
# Excludes playlist formats, which would make FFmpeg open other files and URLs.
ALLOWED_CONTAINERS = "wav,w64,flac,ogg,aiff,mp3,mov,aac,asf,ape,wv,matroska,dsf,caf,au,nistsphere"
ESTIMATED_DURATION_FORMATS = ("mp3", "aac")  # FFmpeg may extrapolate from the first frames' bit rate
# G.721, G.723 and NMS ADPCM, as (container, codec tag). FFmpeg misidentifies them and decodes noise.
TELEPHONE_CODECS = {("wav", 0x40), ("wav", 0x38), ("au", 23), ("au", 25), ("au", 26)}
MIN_DURATION_SECONDS = 0.2  # at least one chroma window
DECODE_BLOCK_SAMPLES = 2**16
MAX_INVALID_PACKET_FRACTION = 0.05  # metadata between concatenated files is invalid too; more than this is corruption
OGG_STREAM_SIGNATURE = b"OggS\0\2"  # the first page of a stream
PHASE_INVERSION_POWER_RATIO = 4.0  # invert channels if that multiplies the downmix's power by more than this


def check_header(path: Path) -> None:
    """Raise InputError if the header is not that of audio or exceeds the duration limit. Nothing is decoded."""
    with open_audio(path):
        pass


def decode_audio(path: Path, rate: int) -> FloatArray:
    """Return the mono samples at `rate` Hz: the mean of the channels, after inverting any that are out of phase."""
    samples, channel_grams = _decode_to_mono(path, rate, {})
    signs = {}
    for channel_count, gram in channel_grams.items():
        sign = np.where(gram[gram.diagonal().argmax()] < 0, -1, 1)
        if sign @ gram @ sign > PHASE_INVERSION_POWER_RATIO * gram.sum():
            signs[channel_count] = sign
    if len(samples) < round(MIN_DURATION_SECONDS * rate) - 2:  # resampling rounds the length
        seconds = len(samples) / rate
        raise InputError(
            f"{path}: duration is {seconds:.3g} s, and the minimum is {MIN_DURATION_SECONDS:g} s; use a longer clip"
        )
    if signs:
        del samples
        samples, _ = _decode_to_mono(path, rate, signs)
    return samples


def _decode_to_mono(path: Path, rate: int, signs: dict[int, FloatArray]) -> tuple[FloatArray, dict[int, FloatArray]]:
    """Return the mono samples and the Gram matrices of the channels.

    The Gram matrices and `signs` (the polarity of each channel) are keyed by channel count.
    """
    samples = bytearray()  # grows in place; concatenating arrays would double the peak memory
    channel_grams: dict[int, FloatArray] = {}

    def downmix_block(block: FloatArray) -> FloatArray:
        channel_count = block.shape[1]
        if channel_count == 1:
            return block
        channel_grams[channel_count] = channel_grams.get(channel_count, np.zeros(1)) + block.T @ block
        return (block @ (signs.get(channel_count, np.ones(channel_count)) / channel_count).astype(np.float32))[:, None]

    with open_audio(path) as container:
        for block in resample_blocks(
            ((source_rate, downmix_block(block)) for source_rate, block in read_audio_blocks(path, container)), rate, 1
        ):
            samples += block.tobytes()
    return np.frombuffer(samples, np.float32), channel_grams


def resample_blocks(
    source_blocks: Iterator[tuple[int, FloatArray]], rate: int, channel_count: int
) -> Iterator[FloatArray]:
    """Resample (source rate, block) pairs to `rate` Hz. Blocks have shape (n_samples, channel_count)."""
    import soxr

    for source_rate, segment in groupby(source_blocks, key=lambda source_block: source_block[0]):
        if source_rate == rate:
            yield from (block for _, block in segment)
            continue
        resampler = soxr.ResampleStream(source_rate, rate, channel_count)
        yield from (resampler.resample_chunk(np.ascontiguousarray(block)) for _, block in segment)
        yield resampler.resample_chunk(np.empty((0, channel_count), np.float32), last=True)


def read_audio_blocks(path: Path, container: "InputContainer") -> Iterator[tuple[int, FloatArray]]:
    """Yield (sample rate, block of shape (n_samples, n_channels)). Both may change in a concatenated file."""
    import av

    seconds = 0.0
    codec_tag = int.from_bytes(container.streams.audio[0].codec_context.codec_tag.encode("latin-1"), "little")
    is_telephone_codec = (container.format.name, codec_tag) in TELEPHONE_CODECS
    for rate, block in _read_libsndfile_blocks(path) if is_telephone_codec else _read_ffmpeg_blocks(path, container):
        seconds += len(block) / rate
        _check_duration(path, seconds)
        if not max(block.max(), -block.min()) < 2**32:
            raise InputError(f"{path}: contains samples that are nan, inf or far out of range; export it again")
        yield rate, block
    if container.format.name == "flac" and seconds < (container.duration or 0) / av.time_base - 0.01:
        # A FLAC header has the exact duration, and FFmpeg skips corrupt frames without an error.
        raise _make_decode_error(path)


def _read_ffmpeg_blocks(path: Path, container: "InputContainer") -> Iterator[tuple[int, FloatArray]]:
    import av

    segments = groupby(
        _decode_frames(path, container), key=lambda frame: (frame.rate, frame.layout.name, frame.format.name)
    )
    for (rate, _, _), frames in segments:
        converter = av.AudioResampler("flt", frame_size=DECODE_BLOCK_SAMPLES)
        for frame in chain.from_iterable(map(converter.resample, chain(frames, [None]))):
            yield rate, np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1)


def _read_libsndfile_blocks(path: Path) -> Iterator[tuple[int, FloatArray]]:
    import soundfile

    try:
        with path.open("rb") as binary_file, soundfile.SoundFile(binary_file) as sound_file:
            while len(block := sound_file.read(DECODE_BLOCK_SAMPLES, "float32", always_2d=True)):
                yield sound_file.samplerate, block
    except soundfile.LibsndfileError as error:
        raise _make_decode_error(path) from error


def _decode_frames(path: Path, container: "InputContainer") -> Iterator["AudioFrame"]:
    import av

    frame_count = invalid_packet_count = 0
    for packet in _demux_packets(path, container):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            invalid_packet_count += 1
            continue
        frame_count += len(frames)
        for frame in frames:
            frame.pts = None  # timestamps restart in concatenated files
            yield frame
    if invalid_packet_count > MAX_INVALID_PACKET_FRACTION * (frame_count + invalid_packet_count):
        raise _make_decode_error(path)


def _demux_packets(path: Path, container: "InputContainer") -> Iterator["Packet[AudioStream]"]:
    """Yield audio packets, reopening the file where FFmpeg stops at a chained Ogg stream's new layout or codec."""
    import av

    byte_offset = 0
    with ExitStack() as exit_stack:
        while True:
            try:
                for packet in container.demux(container.streams.audio[0]):
                    byte_offset = max(byte_offset, packet.pos or 0)
                    yield packet
                return
            except av.FFmpegError:
                with (
                    path.open("rb") as binary_file,
                    mmap.mmap(binary_file.fileno(), 0, access=mmap.ACCESS_READ) as content,
                ):
                    byte_offset = content.find(OGG_STREAM_SIGNATURE, byte_offset + 1)
                if container.format.name != "ogg" or byte_offset < 0:
                    raise
            exit_stack.close()
            container = exit_stack.enter_context(open_audio(path, byte_offset))


@contextmanager
def open_audio(path: Path, byte_offset: int = 0) -> Iterator["InputContainer"]:
    """Open an audio container at `byte_offset`. Raise InputError if it is corrupt, too long or has no audio."""
    import av

    if not path.stat().st_size:
        raise _make_decode_error(path, "the file is empty")
    url = f"subfile,,start,{byte_offset},end,0,,:file:{path}" if byte_offset else f"file:{path}"
    try:
        with av.open(url, container_options={"format_whitelist": ALLOWED_CONTAINERS}) as container:
            if not container.streams.audio or not container.streams.audio[0].codec_context:
                raise _make_decode_error(path)
            if container.duration and container.format.name not in ESTIMATED_DURATION_FORMATS:
                _check_duration(path, container.duration / av.time_base)
            yield container
    except av.FFmpegError as error:
        raise _make_decode_error(path) from error


def _make_decode_error(path: Path, reason: str = "the file is corrupt or in an unsupported format") -> InputError:
    return InputError(f"{path}: cannot be decoded because {reason}; use {SUPPORTED_FORMATS}")


def _check_duration(path: Path, seconds: float) -> None:
    if seconds > limits.MAX_AUDIO_SECONDS:
        raise InputError(
            f"{path}: duration is {seconds / 60:,.1f} minutes, and the limit is {limits.MAX_AUDIO_SECONDS / 60:g}; "
            "split it into songs"
        )
