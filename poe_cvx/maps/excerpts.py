"""Short MP3 excerpts of audio files, for inlining in an HTML map."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import soundfile

from poe_cvx.audio.decoding import open_audio, read_audio_blocks, resample_blocks
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.parallel import Workers, map_in_batches

ENCODING_BATCH_SIZE = 32  # encoding this many takes about as long as starting the workers
EXCERPT_SECONDS = 10
EXCERPT_SAMPLE_RATE = 32_000


def encode_excerpts(paths: Mapping[int, Path], workers: Workers | None = None) -> dict[int, bytes]:
    """Encode the first EXCERPT_SECONDS of each file as untagged mono MP3. Skip unreadable files with a warning."""
    encoded = map_in_batches(_try_encode_excerpt, list(paths.values()), "Excerpts", workers, None, ENCODING_BATCH_SIZE)
    return {index: mp3 for index, mp3 in zip(paths, encoded, strict=True) if mp3 is not None}


def _try_encode_excerpt(path: Path) -> bytes | None:
    try:
        return _encode_excerpt(path)
    except InputError as error:
        warnings.warn(f"skipped {error}", DataWarning, stacklevel=2)
        return None


def _encode_excerpt(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path}: the file does not exist; check the path")
    buffer = io.BytesIO()
    with open_audio(path) as audio, soundfile.SoundFile(buffer, "w", EXCERPT_SAMPLE_RATE, 1, format="MP3") as mp3:
        mono_blocks = ((rate, block.mean(axis=1, keepdims=True)) for rate, block in read_audio_blocks(path, audio))
        remaining_samples = EXCERPT_SECONDS * EXCERPT_SAMPLE_RATE
        for block in resample_blocks(mono_blocks, EXCERPT_SAMPLE_RATE, 1):
            mp3.write(np.clip(block[:remaining_samples], -1, 1))
            if (remaining_samples := remaining_samples - len(block)) <= 0:
                break
    return buffer.getvalue()
