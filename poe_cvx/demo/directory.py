"""The demo's data directory, generated in the cache on first use."""

import zlib
from pathlib import Path

from poe_cvx.files.atomic_write import write_atomically
from poe_cvx.files.cache import get_cache_directory
from poe_cvx.files.csv_writer import write_csv

_DIRECTORY_NAME = "demo-1"  # change this name whenever the generated data changes
_TABLE_FILENAMES = ("items.csv", "tags.csv", "bios.csv", "listeners.csv", "choices.csv", "features/profile.csv")


def get_demo_directory() -> Path:
    """Return the demo's data directory in the cache, regenerating it if it is missing or corrupt."""
    data_directory = get_cache_directory() / _DIRECTORY_NAME
    checksum_path = data_directory / "checksum"
    if not all(
        (data_directory / name).is_file() for name in (*_TABLE_FILENAMES, checksum_path.name)
    ) or checksum_path.read_bytes() != _compute_checksum(data_directory):
        write_demo(data_directory)
        with write_atomically(checksum_path) as temporary_path:
            temporary_path.write_bytes(_compute_checksum(data_directory))
    return data_directory


def write_demo(folder: str | Path) -> None:
    """Write the demo's tables, as an example of a data directory.

    Parameters
    ----------
    folder : str or pathlib.Path
        The output directory, which is created if necessary. Files with the tables' names are overwritten.
    """
    from poe_cvx.demo.tables import generate_demo_tables

    for name, (header, rows) in generate_demo_tables().items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        write_csv(Path(folder, name), header, rows)


def _compute_checksum(data_directory: Path) -> bytes:
    return b"%d" % zlib.crc32(b"".join((data_directory / name).read_bytes() for name in _TABLE_FILENAMES))
