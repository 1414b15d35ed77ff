"""Validation of output paths: an output must not overwrite an input, become a source, or have a misleading suffix."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from poe_cvx.common.errors import InputError
from poe_cvx.files.atomic_write import check_writable
from poe_cvx.files.directories import (
    AUDIO_TABLES,
    COMPARISON_TABLES,
    MATRIX_DIRECTORIES,
    METADATA_TABLES,
    STORE_FILENAME,
    TABLE_SUFFIXES,
)


class OutputFormat(NamedTuple):
    """A type of output file and its suffixes, of which the first is the default."""

    name: str
    suffixes: tuple[str, ...]
    requires_suffix: bool = False  # if false, an unrecognised or absent suffix is also accepted


CSV_FORMAT = OutputFormat("CSV", (".csv", ".txt"))
TABLE_FORMAT = OutputFormat("a table", (*CSV_FORMAT.suffixes, ".tsv", ".parquet"))
ARRAY_FORMAT = OutputFormat("an array", (".npy",), requires_suffix=True)
VECTORS_FORMAT = OutputFormat("vectors", (*TABLE_FORMAT.suffixes, *ARRAY_FORMAT.suffixes))
MODEL_FORMAT = OutputFormat("a model", (".poe", ".model", ".zip"))
TAGGER_FORMAT = OutputFormat("a tagger", (".tagger", *MODEL_FORMAT.suffixes))
CHART_FORMAT = OutputFormat("a chart", (".png", ".svg", ".pdf"), requires_suffix=True)
PAGE_FORMAT = OutputFormat("a web page", (".html",), requires_suffix=True)
MAP_FORMAT = OutputFormat("a map", (*PAGE_FORMAT.suffixes, *CHART_FORMAT.suffixes), requires_suffix=True)

_FORMAT_SUFFIX = re.compile(
    r"\.(csv|tsv|tab|txt|md|tex|jsonl?|ya?ml|toml|xml|html?|xls[xm]?|ods|docx?|parquet|feather|arrow|sqlite|db"
    r"|np[yz]|mat|h5|hdf5?|pkl|pickle|joblib|pth?|onnx|safetensors|rds|rdata|sav|dta|py|ipynb"
    r"|zip|gz|bz2|xz|zst|tar|7z|png|svg|pdf|eps|jpe?g|gif|tiff?|webp|bmp"
    r"|wav|mp3|flac|ogg|opus|m4a|aiff?|au|poe|model|tagger)"
)
_TABLE_SUFFIX_PATTERN = f"({'|'.join(map(re.escape, TABLE_SUFFIXES))})"
_STORE_PATTERN = f"{re.escape(STORE_FILENAME)}(-journal)?"
_DATA_DIRECTORY_MARKER = re.compile(
    rf"({'|'.join([*COMPARISON_TABLES, 'songs', 'annotations'])}){_TABLE_SUFFIX_PATTERN}|{_STORE_PATTERN}",
    re.IGNORECASE,
)
_TABLE_NAME_PATTERNS = (
    *COMPARISON_TABLES,
    "judges",
    *METADATA_TABLES,
    *AUDIO_TABLES,
    *(f"{directory}/.+" for directory in MATRIX_DIRECTORIES),
)
_SOURCE_PATH = re.compile(
    rf"({'|'.join(_TABLE_NAME_PATTERNS)}){_TABLE_SUFFIX_PATTERN}|{_STORE_PATTERN}|images/.+", re.IGNORECASE
)


def check_output_path(
    path: str | Path, output_format: OutputFormat | None = None, inputs: Iterable[Path] = (), new_source: str = ""
) -> None:
    """Raise InputError if writing to `path` would destroy data or misrepresent the format. Call it before long work.

    `inputs` are the files and data directories that the computation reads. Any directory that contains comparisons or
    songs is also treated as a data directory. `new_source` is the name of a source file, such as "vocabulary.csv",
    that the output may create.
    """
    path, inputs = Path(path), list(inputs)
    data_directories = [input_path for input_path in inputs if input_path.is_dir()]
    for input_path in [
        *inputs,
        *(source for directory in data_directories for source in _list_source_files(directory)),
    ]:
        if is_same_file(path, input_path):
            alias = "" if input_path == path else f" the same file as {input_path},"
            raise InputError(f"{path} is{alias} an input, and would be overwritten; choose another output path")
    for absolute_path in (Path(os.path.abspath(path)), Path(os.path.realpath(path))):
        if (path.exists() or absolute_path.name.lower() != new_source) and (
            directory := _find_owning_directory(absolute_path, data_directories)
        ):
            conflict = "is a source of" if path.exists() else "would be read as a source of"
            raise InputError(f"{path} {conflict} the data directory {directory}; choose another output path")
    check_writable(path)
    if output_format:
        check_suffix(path, output_format)


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether two paths refer to one file, through any kind of link. The file need not exist."""
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def check_suffix(path: str | Path, output_format: OutputFormat) -> None:
    """Raise InputError if the suffix of `path` denotes a format other than `output_format`."""
    suffix = Path(path).suffix.lower()
    if suffix not in output_format.suffixes and (output_format.requires_suffix or _FORMAT_SUFFIX.fullmatch(suffix)):
        suffixes = " or ".join(output_format.suffixes if output_format.requires_suffix else output_format.suffixes[:1])
        raise InputError(
            f"{path} would hold {output_format.name}, but its suffix does not match; end the name in {suffixes}"
        )


def _list_source_files(directory: Path) -> Iterator[Path]:
    for entry in directory.glob("*"):
        files = entry.glob("*") if _SOURCE_PATH.fullmatch(f"{entry.name}/any.csv") else [entry]
        yield from (file for file in files if _SOURCE_PATH.fullmatch(file.relative_to(directory).as_posix()))


def _find_owning_directory(path: Path, data_directories: list[Path]) -> Path | None:
    """Return the data directory that would read a file at the absolute `path` as a source, or None."""
    for directory in path.parents[:2]:
        if _SOURCE_PATH.fullmatch(path.relative_to(directory).as_posix()) and (
            any(is_same_file(directory, data_directory) for data_directory in data_directories)
            or any(_DATA_DIRECTORY_MARKER.fullmatch(entry.name) for entry in directory.glob("*"))
        ):
            return directory
    return None
