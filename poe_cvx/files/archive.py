"""The container format of models, taggers and caches: a zip of header.json and .npy arrays. Loading runs no code.

header.json is {"format": "poe-cvx KIND", "version": V, "content": ...}. Each array in the content is replaced by the
reference {"$array": "N.npy"}.
"""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.errors import InputError
from poe_cvx.files.atomic_write import write_atomically
from poe_cvx.files.output_paths import MODEL_FORMAT, TAGGER_FORMAT, check_output_path

HEADER_FILENAME = "header.json"
_OUTPUT_FORMATS = {"model": MODEL_FORMAT, "tagger": TAGGER_FORMAT}  # the kinds whose paths users choose
_ARRAY_KEY = "$array"
_NUMERIC_KINDS = "biuf"
_CONTENT_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)
_DECODE_ERRORS = (
    *_CONTENT_ERRORS,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    OSError,
    SyntaxError,
    TokenError,
)


def write_archive(
    path: str | Path, kind: str, version: int, content: Mapping[str, Any], *, durable: bool = True
) -> None:
    """Write JSON-like `content`, with numeric arrays at any depth. The output bytes are deterministic."""
    if kind in _OUTPUT_FORMATS:
        check_output_path(path, _OUTPUT_FORMATS[kind])
    arrays: dict[str, np.ndarray] = {}

    def encode_value(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in _NUMERIC_KINDS:
            raise TypeError(f"an archive stores only JSON values and numeric arrays; got {value!r}")
        name = f"{len(arrays)}.npy"
        arrays[name] = value
        return {_ARRAY_KEY: name}

    header = json.dumps({"format": f"poe-cvx {kind}", "version": version, "content": content}, default=encode_value)
    _check_size(path, len(header), len(header) + sum(array.nbytes for array in arrays.values()))
    with write_atomically(path, durable=durable) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER_FILENAME), header)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


@contextmanager
def read_archive(path: str | Path, kind: str, version: int) -> Iterator[dict[str, Any]]:
    """Yield the content of a `kind` archive whose format version is at most `version`. Its arrays are read-only.

    Construct and validate the object inside the `with` block, where a ValueError, KeyError or TypeError is re-raised
    as an InputError that reports a corrupt file.
    """
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file; give the path of a poe-cvx {kind}")
    with Path(path).open("rb") as file:
        if HEADER_FILENAME.encode() not in file.read(256):  # the name of the first member
            raise InputError(f"{path} is not a poe-cvx {kind}; give a file that poe-cvx wrote")
        if not zipfile.is_zipfile(file):
            raise InputError(f"{path} is truncated or corrupt; copy it again, or recreate the {kind}")
        with translate_corruption_errors(path, kind, _DECODE_ERRORS), zipfile.ZipFile(file) as archive:
            _check_size(
                path, archive.getinfo(HEADER_FILENAME).file_size, sum(info.file_size for info in archive.infolist())
            )
            text = archive.read(HEADER_FILENAME)
            _check_format(path, json.loads(text), kind, version)
            arrays = {name: _parse_array(archive.read(name)) for name in set(archive.namelist()) - {HEADER_FILENAME}}
            content = json.loads(
                text,
                object_hook=lambda node: arrays[node[_ARRAY_KEY]] if isinstance(node.get(_ARRAY_KEY), str) else node,
            )["content"]
    with translate_corruption_errors(path, kind):
        yield content


@contextmanager
def translate_corruption_errors(
    path: str | Path, kind: str, errors: tuple[type[Exception], ...] = _CONTENT_ERRORS
) -> Iterator[None]:
    """Re-raise `errors` from the block as an InputError that reports the archive at `path` as corrupt."""
    try:
        yield
    except errors as error:
        if isinstance(error, InputError) and str(path) in str(error):
            raise
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:120]
        raise InputError(f"{path} is corrupt ({cause}); copy it again, or recreate the {kind}") from error


def _check_size(path: str | Path, header_bytes: int, total_bytes: int) -> None:
    limits.check_limit(header_bytes, limits.MAX_ARCHIVE_HEADER_BYTES, f"bytes of text in {path}", "use less data")
    limits.check_limit(total_bytes, limits.MAX_ARCHIVE_BYTES, f"bytes in {path}", "use less data")


def _check_format(path: str | Path, header: dict[str, Any], kind: str, version: int) -> None:
    format_name = str(header.get("format"))
    if format_name != f"poe-cvx {kind}":
        actual = f"a {format_name}, " if format_name.startswith("poe-cvx ") and format_name.isprintable() else ""
        raise InputError(f"{path} is {actual}not a poe-cvx {kind}; give a {kind} file")
    if header["version"] > version:
        raise InputError(f"{path} has format version {header['version']}, newer than {version}; upgrade poe-cvx")


def _parse_array(member: bytes) -> np.ndarray:
    """Parse a .npy member. Unlike numpy's loader, this never allocates the size that a corrupt header declares."""
    stream = io.BytesIO(member)
    np.lib.format.read_magic(stream)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in _NUMERIC_KINDS:
        raise ValueError("an array is not numeric")
    return np.frombuffer(member, dtype, math.prod(shape), stream.tell()).reshape(
        shape, order="F" if fortran_order else "C"
    )
