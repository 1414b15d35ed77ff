"""Validating the items' image and sound files, and identifying them by content."""

import hashlib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from poe_cvx.audio.decoding import open_audio, read_audio_blocks
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.data.media import open_image

DIGEST_LENGTH = 24  # hexadecimal digits


class MediaFile(NamedTuple):
    path: Path
    digest: str
    modification_time: int

    @classmethod
    def from_path(cls, path: Path) -> "MediaFile":
        modification_time = path.stat().st_mtime_ns
        with path.open("rb") as file:
            return cls(path, hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH], modification_time)

    def is_unchanged(self) -> bool:
        """Return whether the file still exists and has the content that `digest` names."""
        try:
            is_untouched = self.path.stat().st_mtime_ns == self.modification_time
            return is_untouched or MediaFile.from_path(self.path).digest == self.digest
        except OSError:
            return False


def inspect_media_files(field: str, paths: Mapping[str, Path]) -> dict[str, MediaFile]:
    """Return the usable files of the `field` "image" or "sound", by item id. Warn about each corrupt one."""
    check_file, files = {"image": _check_image, "sound": _check_sound}[field], {}
    for item, path in paths.items():
        try:
            if path.is_file():
                check_file(path)
                files[item] = MediaFile.from_path(path)
        except InputError as error:
            warnings.warn(DataWarning(f"skipped the {field} ", *error.args), stacklevel=2)
    return files


def _check_image(path: Path) -> None:
    open_image(path, max_size=16)


def _check_sound(path: Path) -> None:
    """Decode only the first block, since decoding a whole collection would delay the start by minutes."""
    with open_audio(path) as container:
        if next(read_audio_blocks(path, container), None) is None:
            raise InputError(f"{path}: contains no samples; export it again")
