"""Fallbacks for systems on which both the installation and the home directory are read-only."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@cache
def get_temporary_directory() -> Path:
    """Return a temporary directory that is private to this user and is deleted when the process exits."""
    temporary_directory = tempfile.mkdtemp(prefix="poe-cvx-")
    atexit.register(shutil.rmtree, temporary_directory, ignore_errors=True)
    return Path(temporary_directory)


def call_with_numba_cache(load: Callable[[], T]) -> T:
    """Call `load`, which defines or imports numba functions. Without a writable cache, retry with a temporary one."""
    try:
        return load()
    except RuntimeError as error:
        if "cannot cache function" not in str(error):
            raise
    from numba.core import config

    os.environ["NUMBA_CACHE_DIR"] = str(get_temporary_directory() / "numba")
    config.reload_config()
    return load()
