"""The cache directory, and size-limited memoisation on disk. Any entry may be missing or corrupt."""

import hashlib
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_cache_path

from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.read_only import get_temporary_directory
from poe_cvx.files.archive import read_archive, write_archive

CACHE_ARCHIVE_KIND = "cache entry"
CACHE_VERSION = 2  # part of every key: increment it when audio features or mixtures are computed differently
DEFAULT_CACHE_GB = 5.0
SHARD_COUNT = 256  # subdirectories, named by the first two hexadecimal digits of the key's hash

CachedValue = TypeVar("CachedValue")


def get_cache_directory() -> Path:
    """Return POE_CVX_CACHE (which may not exist yet), or else the user's cache directory, or else a temporary one."""
    if configured_path := os.environ.get("POE_CVX_CACHE"):
        return Path(configured_path)
    with suppress(OSError, RuntimeError):  # RuntimeError if the user has no home directory
        if os.access(directory := user_cache_path("poe-cvx", appauthor=False, ensure_exists=True), os.W_OK):
            return directory
    message = "the user cache directory is not writable, so nothing is cached between runs; set POE_CVX_CACHE"
    warnings.warn(message, DataWarning, stacklevel=1)
    return get_temporary_directory()


def load_or_compute(
    cache_directory: Path,
    key: tuple[object, ...],
    compute_state: Callable[[], dict[str, Any]],
    parse_state: Callable[[dict[str, Any]], CachedValue],
) -> CachedValue:
    """Return `parse_state` of the entry for `key`, computing and storing the entry if it is missing or corrupt."""
    key_hash = hashlib.sha256(repr((CACHE_VERSION, key)).encode()).hexdigest()[:40]
    path = cache_directory / key_hash[:2] / key_hash[2:]
    with suppress(InputError, OSError), read_archive(path, CACHE_ARCHIVE_KIND, CACHE_VERSION) as state:
        with suppress(OSError):
            os.utime(path)  # marks the entry as recently used
        return parse_state(state)
    state = compute_state()
    with suppress(InputError, OSError):  # an unwritable cache only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        write_archive(path, CACHE_ARCHIVE_KIND, CACHE_VERSION, state, durable=False)
        _evict_entries(path.parent, get_cache_limit_bytes() / SHARD_COUNT)
    return parse_state(state)


def get_cache_limit_bytes() -> float:
    """Return the size limit from POE_CVX_CACHE_GB. Raise InputError if it is not a positive number."""
    text = os.environ.get("POE_CVX_CACHE_GB") or str(DEFAULT_CACHE_GB)
    with suppress(ValueError):
        if float(text) > 0:
            return float(text) * 1e9
    raise InputError(f"POE_CVX_CACHE_GB is {text!r}; set it to a number above 0, such as {DEFAULT_CACHE_GB:g}")


def _evict_entries(shard_directory: Path, available_bytes: float) -> None:
    """Delete the least recently used entries beyond `available_bytes`.

    Hashing fills the shards uniformly, so a limit per shard enforces the total.
    """
    entries = [(entry.stat(), entry) for entry in shard_directory.glob("[0-9a-f]" * 38)]
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime_ns):
        available_bytes -= status.st_size
        if available_bytes < 0:
            entry.unlink(missing_ok=True)
