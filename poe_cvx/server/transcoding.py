"""Serves audio files in a format that browsers can play, transcoding them if necessary."""

from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import numpy as np
import soundfile
from av.container import InputContainer

from poe_cvx.audio.decoding import open_audio, read_audio_blocks, resample_blocks
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.files.atomic_write import write_atomically

# The formats that all browsers play, by container and codec. Safari plays Ogg only from version 18.4.
PLAYABLE_MEDIA_TYPES = {
    ("wav", "pcm_s16le"): "audio/wav",
    ("flac", "flac"): "audio/flac",
    ("mp3", "mp3"): "audio/mpeg",
}
PLAYABLE_SAMPLE_RATES = range(8000, 96001)
FALLBACK_SAMPLE_RATE = 48000
TRANSCODE_CACHE_SIZE = 16


class AudioTranscoder:
    """Transcodes audio files to WAV on demand, with an LRU cache of `cache_size` temporary files."""

    def __init__(self, cache_size: int = TRANSCODE_CACHE_SIZE) -> None:
        self._cache_size = cache_size
        self._cache_directory: TemporaryDirectory[str] | None = None
        self._cached_paths: dict[int | str, Path] = {}  # by cache key, least recently used first
        self._lock = Lock()

    def get_playable_file(self, cache_key: int | str, path: Path, error_message: str) -> tuple[Path, str]:
        """Return the path and media type to serve. Raise InputError(`error_message`) unless `path` decodes as audio."""
        if not path.is_file():
            raise InputError(error_message)
        try:
            with open_audio(path) as audio:
                if media_type := _get_playable_media_type(path, audio):
                    next(read_audio_blocks(path, audio), None)
                    return path, media_type
                return self._transcode_to_wav(cache_key, path, audio), "audio/wav"
        except InputError as error:  # the original message would disclose the path
            raise InputError(error_message) from error

    def close(self) -> None:
        if self._cache_directory:
            self._cache_directory.cleanup()
        self._cache_directory, self._cached_paths = None, {}

    def _transcode_to_wav(self, cache_key: int | str, source_path: Path, audio: InputContainer) -> Path:
        """Return the path of a cached WAV copy. Seeking needs a complete file, so the output is not streamed."""
        with self._lock:
            self._cache_directory = self._cache_directory or TemporaryDirectory(prefix="poe-cvx-")
            path = Path(self._cache_directory.name, f"{cache_key}.wav")
            if not self._cached_paths.pop(cache_key, None):
                with write_atomically(path, durable=False) as temporary_path:
                    _write_wav(temporary_path, source_path, audio)
            self._cached_paths[cache_key] = path
            if len(self._cached_paths) > self._cache_size:
                self._cached_paths.pop(next(iter(self._cached_paths))).unlink()
            return path


def _get_playable_media_type(path: Path, audio: InputContainer) -> str | None:
    """Return the file's media type, or None if some browser cannot play it without transcoding."""
    codec = audio.streams.audio[0].codec_context
    with path.open("rb") as file:
        is_non_riff_wav = audio.format.name == "wav" and file.read(4) != b"RIFF"
    is_high_bit_depth_flac = audio.format.name == "flac" and (not codec.format or codec.format.bits > 16)
    if (
        is_non_riff_wav
        or is_high_bit_depth_flac
        or codec.channels > 2
        or codec.sample_rate not in PLAYABLE_SAMPLE_RATES
    ):
        return None
    return PLAYABLE_MEDIA_TYPES.get((audio.format.name, codec.codec.canonical_name))


def _write_wav(path: Path, source_path: Path, audio: InputContainer) -> None:
    """Write 16-bit PCM: stereo if the source is stereo, and mono otherwise."""
    codec = audio.streams.audio[0].codec_context
    rate = codec.sample_rate if codec.sample_rate in PLAYABLE_SAMPLE_RATES else FALLBACK_SAMPLE_RATE
    channel_count = 2 if codec.channels == 2 else 1

    def convert_channels(block: FloatArray) -> FloatArray:
        return (
            block
            if block.shape[1] == channel_count
            else np.repeat(block.mean(axis=1, keepdims=True), channel_count, axis=1)
        )

    with soundfile.SoundFile(path, "w", rate, channel_count) as wav:
        for block in resample_blocks(
            ((block_rate, convert_channels(block)) for block_rate, block in read_audio_blocks(source_path, audio)),
            rate,
            channel_count,
        ):
            wav.write(block)
