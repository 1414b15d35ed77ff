"""Atomic file updates: a killed process, a full disk or a concurrent writer leaves a complete file."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from poe_cvx.common.errors import InputError


def check_writable(path: str | Path) -> None:
    """Raise InputError if `path` cannot be written, so that a long computation fails before it starts."""
    path = Path(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file; give the path of an output file")
    if path.is_symlink() and (target := Path(os.path.realpath(path))).suffix.lower() != path.suffix.lower():
        raise InputError(f"{path} is a link to {target}, which has a different suffix; choose another output path")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no directory {path.parent}; create it first")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the directory is read-only; choose another")


@contextmanager
def write_atomically(path: str | Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` only if the block succeeds.

    With `durable`, the file is fsynced so that it survives a power failure. A cache entry does not need this, since it
    is validated on reading and can be recomputed.
    """
    with stage_files(durable=durable) as stage_file:
        yield stage_file(Path(path))


@contextmanager
def stage_files(stale_paths: Iterable[Path] = (), *, durable: bool = True) -> Iterator[Callable[[Path], Path]]:
    """Write several files, and change none unless all are written.

    Yield a function that takes an output path, and returns the temporary path to write in its place. If the block
    succeeds, `stale_paths` are deleted, and the temporary files are renamed in the order in which they were staged.
    """
    temporary_paths: dict[Path, Path] = {}
    current_path = None  # the file that an OSError is attributed to

    def stage_file(path: Path) -> Path:
        nonlocal current_path
        check_writable(current_path := path)
        target = path.resolve()
        # Beside the target, to inherit its permissions: on Windows the temporary directory's would be inherited.
        temporary_paths[path] = target.with_name(f".poe-cvx-{token_hex(8)}-{path.name[-40:]}")
        temporary_paths[path].touch(0o600 if target.exists() else 0o666, exist_ok=False)  # a private file stays private
        return temporary_paths[path]

    try:
        yield stage_file
        for current_path, temporary_path in temporary_paths.items():
            if durable:
                with temporary_path.open("rb+") as file:
                    os.fsync(file.fileno())
            if current_path.exists():
                shutil.copymode(current_path, temporary_path)
        for current_path in stale_paths:
            current_path.unlink(missing_ok=True)
        for current_path, temporary_path in temporary_paths.items():
            temporary_path.replace(current_path.resolve())
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(current_path)) from error
    finally:
        for temporary_path in temporary_paths.values():
            with suppress(OSError):
                temporary_path.unlink()


@contextmanager
def lock_file(path: str | Path, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Hold an exclusive lock for reading and then replacing `path`.

    The lock is on a separate file, since a rename replaces `path`. It is released even if the process is killed.

    Parameters
    ----------
    path : str or Path
    on_wait : callable, optional
        Called with no arguments if another holder must finish first.
    """
    from filelock import FileLock, Timeout  # slow to import

    target = Path(path).resolve()
    lock = FileLock(target.with_name(f".poe-cvx-{target.name[-40:]}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if on_wait:
            on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
