"""Download public data sets, verify their checksums and write them as data directories."""

import filecmp
import re
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch
import requests

from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.fetch import aset400
from poe_cvx.files.atomic_write import write_atomically
from poe_cvx.files.cache import get_cache_directory
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.files.directories import find_file

DEFAULT_BASE_URL = "https://raw.githubusercontent.com"
DOWNLOAD_RETRY_COUNT = 2  # per file, after delays of one and two seconds


def fetch_aset400(
    folder: str | Path, mirror: str | None = None, progress: ProgressCallback | None = None
) -> dict[str, int]:
    """Download the aset400 survey, tags and listeners, and write them as a data directory.

    Parameters
    ----------
    folder : str or pathlib.Path
        The output directory, which is created if necessary.
    mirror : str, optional
        The base URL of a server with the same paths as raw.githubusercontent.com.
    progress : callable, optional
        Called as ``progress(label, completed, total)`` after each file.

    Returns
    -------
    dict of str to int
        The row count of each table, by filename.

    Raises
    ------
    InputError
        If `mirror` is not an HTTP(S) URL, a download fails or does not match its checksum, or an output file already
        exists with different content. No file in `folder` is changed in those cases.
    """
    if mirror is not None:
        _check_mirror(mirror)
    raw_paths = {}
    for url_path, checksum in aset400.RAW_FILE_CHECKSUMS.items():
        raw_paths[Path(url_path).name] = _download_file(
            f"{(mirror or DEFAULT_BASE_URL).rstrip('/')}/{url_path}", checksum
        )
        if progress:
            progress("Downloading", len(raw_paths), len(aset400.RAW_FILE_CHECKSUMS))
    tables = aset400.convert_raw_files(raw_paths)
    with TemporaryDirectory() as temporary_directory:
        for name, (header, rows) in tables.items():
            write_csv(Path(temporary_directory, name), header, rows)
        Path(temporary_directory, "CREDIT.txt").write_text(aset400.CREDIT + "\n", encoding="utf-8")
        _copy_without_overwriting(sorted(Path(temporary_directory).iterdir()), Path(folder))
    return {name: len(rows) for name, (_, rows) in tables.items()}


def _check_mirror(mirror: str) -> None:
    with suppress(requests.RequestException):
        requests.Request("GET", mirror).prepare()  # parses the host and the port, and sends nothing
        if re.fullmatch(r"https?://[^\s?#]+", mirror, re.IGNORECASE):
            return
    raise InputError(f"the mirror {mirror!r} is not an HTTP(S) URL; expected one like https://example.org/path")


def _download_file(url: str, checksum: str) -> Path:
    """Return the file's path in the cache, downloading it if it is missing or fails its checksum."""
    pooch.get_logger().setLevel("WARNING")
    name = Path(url).name
    downloader = pooch.Pooch(
        get_cache_directory() / "aset400", "", {name: f"sha256:{checksum}"}, {name: url}, DOWNLOAD_RETRY_COUNT
    )
    try:
        return Path(downloader.fetch(name))
    except requests.HTTPError as error:
        raise InputError(f"{error}; try again later, or use ", Parameter("mirror")) from error
    except requests.RequestException as error:
        raise InputError(f"cannot reach {url}; check the network connection, or use ", Parameter("mirror")) from error
    except ValueError as error:
        raise InputError(f"{url} does not match its checksum; try again later, or use ", Parameter("mirror")) from error


def _copy_without_overwriting(paths: list[Path], output_directory: Path) -> None:
    for path in paths:
        if (existing_path := find_file(output_directory, path.name)) and not filecmp.cmp(
            path, existing_path, shallow=False
        ):
            raise InputError(f"{existing_path} exists with different content; move it, or choose another directory")
    output_directory.mkdir(parents=True, exist_ok=True)
    for path in paths:
        with write_atomically(find_file(output_directory, path.name) or output_directory / path.name) as temporary_path:
            temporary_path.write_bytes(path.read_bytes())
