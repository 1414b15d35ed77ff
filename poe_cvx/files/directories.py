"""The standard file names in a data directory, and lookup that tolerates other letter cases and table formats."""

import difflib
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from poe_cvx.common.errors import InputError

# In order of precedence, if one source has several files.
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".xlsx", ".parquet", ".npy")
COMPARISON_TABLES = (
    "triplets",
    "quadruplets",
    "odd_one_out",
    "choices",
    "dissimilarities",
    "similarities",
    "responses",
)
STORE_FILENAME = "answers.sqlite"  # the database of `collect`
METADATA_TABLES = ("items", "tags", "bios", "listeners")
AUDIO_TABLES = ("judgements", "songs", "annotations", "vocabulary", "reviews")
MATRIX_DIRECTORIES = ("features", "kernels")
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif"})
AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".aifc", ".mp3", ".m4a", ".m4b", ".mp4", ".aac"}
    | {".wma", ".ape", ".wv", ".mka", ".dsf"}
)


class DirectoryListing:
    """File lookup under `root` that lists each directory at most once, on first use, and caches every result."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._entries: dict[Path, list[Path]] = {}
        self._matches: dict[str, list[Path]] = {}
        self._table_names: dict[str, list[str]] = {}

    def list_entries(self, directory: Path) -> list[Path]:
        """Return the sorted entries of `directory`, or an empty list if it is not a directory."""
        if directory not in self._entries:
            self._entries[directory] = sorted(directory.iterdir()) if directory.is_dir() else []
        return self._entries[directory]

    def find_files(self, name: str) -> list[Path]:
        """Return the matches of the relative path `name` in order of precedence, ignoring case.

        NAME.csv matches a table of any format.
        """
        if name not in self._matches:
            self._matches[name] = self._match_path(self.root, name)
        return self._matches[name]

    def find_file(self, name: str) -> Path | None:
        """Return the first result of `find_files`, or None."""
        return next(iter(self.find_files(name)), None)

    def list_table_names(self, subdirectory: str) -> list[str]:
        """Return the table names in a subdirectory such as "features". A file of another format raises InputError."""
        if subdirectory not in self._table_names:
            directory = self.find_file(subdirectory)
            self._table_names[subdirectory] = _get_table_names(self.list_entries(directory) if directory else [])
        return self._table_names[subdirectory]

    def _match_path(self, directory: Path, name: str) -> list[Path]:
        head, _, tail = name.partition("/")
        entries = {entry.name.lower(): entry for entry in reversed(self.list_entries(directory))}
        stem = head.removesuffix(".csv")
        candidates = [stem + suffix for suffix in TABLE_SUFFIXES] if head.endswith(".csv") else [head]
        paths = [
            directory / candidate if (directory / candidate).exists() else entries.get(candidate.lower())
            for candidate in candidates
        ]
        matches = [path for path in paths if path and path.exists()]
        return self._match_path(matches[0], tail) if tail and matches else matches


def check_directory(directory: str | Path) -> Path:
    """Return `directory` as a Path, or raise InputError if it is not a directory."""
    if not Path(directory).is_dir():
        raise InputError(f"{directory} is not a directory; give the directory that contains the CSV files")
    return Path(directory)


def find_file(directory: Path, name: str) -> Path | None:
    """Return `directory / name` in any letter case, or None. NAME.csv matches a table of any format."""
    return DirectoryListing(directory).find_file(name)


def resolve_path(directory: Path, text: str) -> Path:
    """Resolve the path `text` from a table cell, also with Windows separators or macOS's decomposed file names."""
    if os.path.exists(directory / text):
        return directory / text
    text = text.replace("\\", "/")
    decomposed = directory / unicodedata.normalize("NFD", text)
    return decomposed if os.path.exists(decomposed) else directory / text


def get_table_name(file: Path) -> str | None:
    """Return the file name without its table suffix, or None if it has no table suffix."""
    return next((file.name[: -len(suffix)] for suffix in TABLE_SUFFIXES if file.name.lower().endswith(suffix)), None)


def _get_table_names(entries: Iterable[Path]) -> list[str]:
    names = []
    for file in entries:
        if file.is_dir() or re.match(r"[.~]|readme|licen[cs]e|thumbs\.db|desktop\.ini|.*(\.md|~)$", file.name.lower()):
            continue
        if (name := get_table_name(file)) is None:
            raise InputError(f"{file} has an unsupported format; move it, or save it as CSV, Parquet or .npy")
        names.append(name)
    return list({name.lower(): name for name in names}.values())


def describe_misnamed_files(listing: DirectoryListing, names: Iterable[str]) -> list[str]:
    """Return a message for each file that appears intended as one of `names` but is not read."""
    filename_by_stem = {
        re.sub(r"[- ]", "_", (get_table_name(file) or file.stem).lower()): file.name
        for file in listing.list_entries(listing.root)
        if file.is_file() and (get_table_name(file) or "").lower() not in COMPARISON_TABLES
    }
    messages = []
    for name in names:
        files = listing.find_files(name)
        messages += [f"{other.name} is not read, since {files[0].name} is; remove one of them" for other in files[1:]]
        if not listing.find_file(head := name.partition("/")[0]):
            similar_stems = difflib.get_close_matches(Path(head).stem, filename_by_stem, 1, cutoff=0.85)
            messages += [f"{filename_by_stem[stem]} is not read, so save it as {name}" for stem in similar_stems]
            if head in MATRIX_DIRECTORIES and (singular := listing.find_file(head[:-1])) and singular.is_dir():
                messages.append(f"the directory {singular.name} is not read, so name it {head}")
    return messages
