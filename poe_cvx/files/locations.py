"""Paths in shareable files. A model or tagger stores relative paths; absolute paths stay in the local cache."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from poe_cvx.common.errors import InputError
from poe_cvx.files.archive import read_archive, write_archive
from poe_cvx.files.cache import get_cache_directory
from poe_cvx.files.validation import validate_strings

LOCATIONS_ARCHIVE_KIND = "list of song locations"
LOCATIONS_FORMAT_VERSION = 1

StringColumns = Mapping[str, Sequence[str]]  # by field name


def make_relative_path(path: str, base_directory: str) -> str | None:
    """Return `path` relative to `base_directory`, with forward slashes, or None across Windows drives."""
    try:
        return os.path.relpath(path or ".", base_directory).replace(os.path.sep, "/")
    except ValueError:
        return None


def make_shareable_path(path: str, base_directory: str, home_directory: str) -> str:
    """Return `path` relative to `base_directory`, or elsewhere/FILENAME if that would reveal the absolute path.

    It would if the common ancestor is the file system root, or if the relative path includes the name of
    `home_directory`.
    """
    path = os.path.abspath(path)
    if relative_path := make_relative_path(path, base_directory):
        common_ancestor = os.path.commonpath([path, base_directory])
        reveals_username = path.startswith(home_directory + os.path.sep) and len(common_ancestor) < len(home_directory)
        if common_ancestor != os.path.dirname(common_ancestor) and not reveals_username:
            return relative_path
    return f"elsewhere/{os.path.basename(path)}"


def store_private_columns(columns: StringColumns, content: bytes, fields: Sequence[str]) -> str:
    """Write the `fields` of `columns` to the local cache, and return the key for `load_private_columns`."""
    private_columns = {field: columns[field] for field in fields}
    # The key is stored in the shareable file. It includes a hash of the paths, so that two copies of a library get
    # separate entries, but only 16 bits of it, which is too few to recover the paths.
    key = (
        hashlib.sha256(content).hexdigest()[:32] + hashlib.sha256(json.dumps(private_columns).encode()).hexdigest()[:4]
    )
    with suppress(InputError, OSError):  # the relative paths remain as a fallback
        _get_cache_path(key).parent.mkdir(parents=True, exist_ok=True)
        write_archive(_get_cache_path(key), LOCATIONS_ARCHIVE_KIND, LOCATIONS_FORMAT_VERSION, private_columns)
    return key


def load_private_columns(key: str, row_count: int, fields: Sequence[str]) -> StringColumns:
    """Return the cached columns, of `row_count` rows each, or {} if the entry is missing or invalid."""
    with (
        suppress(InputError, OSError),
        read_archive(_get_cache_path(key), LOCATIONS_ARCHIVE_KIND, LOCATIONS_FORMAT_VERSION) as private_columns,
    ):
        return {field: validate_strings(private_columns[field], row_count) for field in fields}
    return {}


def _get_cache_path(key: str) -> Path:
    return get_cache_directory() / "locations" / bytes.fromhex(key).hex()
