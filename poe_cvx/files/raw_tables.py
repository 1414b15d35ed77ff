"""Raw tables: a file of any supported format as rows of text cells, before its header is detected."""

import csv
import gzip
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError

SEPARATORS = ",;\t| "
_QUOTED_CELL_OR_UNQUOTED_NA = re.compile(rb'("[^"]*")|(?<=[,;\t \n])NA(?=[,;\t\r\n]|\Z| ["\dN])')


@dataclass(frozen=True)
class RawTable:
    """Either UTF-8 `text`, from which rows are streamed without a second copy, or already parsed `cells`."""

    path: Path
    text: bytes = b""
    cells: list[list[str]] | None = None

    @property
    def separators(self) -> str:
        return SEPARATORS if self.cells is None else ","

    @property
    def is_quoted(self) -> bool:
        """Whether the file starts with a quote, as every table that R writes does."""
        return self.text.startswith(b'"')

    def __len__(self) -> int:
        """Return the number of lines, without parsing them."""
        return max(self.text.count(b"\n"), self.text.count(b"\r")) if self.cells is None else len(self.cells)

    def iter_rows(self, separator: str, strict: bool = True) -> Iterator[list[str]]:
        if self.cells is not None:
            return iter(self.cells)
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARACTERS))
        lines = io.TextIOWrapper(io.BytesIO(self.text), encoding="utf-8")
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    def get_first_line(self) -> str:
        """Return the first line, for error messages."""
        lines = (
            self.text[:4096].decode(errors="replace") if self.cells is None else ",".join(next(self.iter_rows(","), []))
        )
        return lines.strip().partition("\n")[0].strip()

    def blank_unquoted_na(self) -> "RawTable":
        """Replace unquoted NA by an empty cell. R quotes all text, so an unquoted NA is a missing value."""
        has_missing_values = self.is_quoted and b"NA" in self.text
        return (
            RawTable(self.path, _QUOTED_CELL_OR_UNQUOTED_NA.sub(lambda match: match[1] or b'""', self.text))
            if has_missing_values
            else self
        )


def open_raw_table(path: Path) -> RawTable:
    if not path.is_file():
        raise InputError(f"{path} is not a file; check the path")
    _check_byte_count(path, path.stat().st_size)
    read_cells = {".xlsx": _read_workbook, ".parquet": _read_parquet, ".npy": _read_npy}.get(path.suffix.lower())
    if read_cells is None:
        return RawTable(path, _read_text(path))
    try:
        return RawTable(path, cells=read_cells(path))
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # the Parquet library's panic on a corrupt file is not an Exception
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} cannot be read as {path.suffix} ({cause}); save it again, or as CSV") from error


def read_array(path: Path) -> FloatArray:
    """Read the matrix in a .npy file, without unpickling. Its size is checked before it is loaded."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise InputError(f"{path} is not a numeric array ({error}); save one with numpy.save") from error
    if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.size:
        raise InputError(f"{path} has shape {array.shape} and dtype {array.dtype}; expected a 2-D numeric array")
    limits.check_limit(
        8 * array.size, limits.MAX_ARCHIVE_BYTES, f"bytes of numbers in {path}", "use a subset of the data"
    )
    return np.array(array, dtype=float)


def check_cell_count(path: Path, count: int) -> None:
    limits.check_limit(count, limits.MAX_TABLE_CELLS, f"cells in {path}", "use a subset of the data")


def _check_byte_count(path: Path, count: int) -> None:
    limits.check_limit(count, limits.MAX_TABLE_BYTES, f"bytes in {path}", "use a subset of the data")


def _read_text(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(limits.MAX_TABLE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a complete gzip file ({error}); copy or compress it again") from error
    _check_byte_count(path, len(content))
    try:
        text = content.decode(json.detect_encoding(content))  # UTF-8, -16 or -32
    except UnicodeDecodeError as error:
        row_number = len(error.object[: error.start + 1].splitlines())
        cause = f"byte {error.object[error.start]:#x} is not {error.encoding.upper()}"
        raise InputError(f"{path}, row {row_number}: {cause}; save the file as CSV UTF-8") from error
    if "\0" in text:
        raise InputError(f"{path} is not a text table; save it as CSV UTF-8")
    return text.encode()


def _read_workbook(path: Path) -> list[list[str]]:
    from python_calamine import CalamineWorkbook

    with zipfile.ZipFile(path) as archive:
        _check_byte_count(path, sum(member.file_size for member in archive.infolist()))
    with CalamineWorkbook.from_path(path) as workbook:
        worksheets = [
            worksheet for worksheet in map(workbook.get_sheet_by_name, workbook.sheet_names) if worksheet.height
        ]
    if len(worksheets) != 1:
        raise InputError(f"{path} has {len(worksheets)} non-empty worksheets; save the one to read as a separate file")
    check_cell_count(path, (worksheets[0].total_height + 1) * (worksheets[0].total_width + 1))
    return [list(map(_format_cell, row)) for row in worksheets[0].to_python(skip_empty_area=False)]


def _read_parquet(path: Path) -> list[list[str]]:
    from arro3.io import read_parquet

    if not path.read_bytes().endswith(b"PAR1"):  # the library would panic and print to stderr
        raise InputError(f"{path} is not a complete Parquet file; copy or save it again")
    reader = read_parquet(path)
    rows = [reader.schema.names]
    for batch in reader:
        check_cell_count(path, (len(rows) + batch.num_rows) * batch.num_columns)
        rows += map(list, zip(*(map(_format_cell, column.to_pylist()) for column in batch.columns), strict=True))
    return rows


def _read_npy(path: Path) -> list[list[str]]:
    array = read_array(path)
    check_cell_count(path, array.size)
    return [list(map(_format_cell, row)) for row in array.tolist()]


def _format_cell(value: object) -> str:
    """Format a cell as text. A spreadsheet stores the id 12 as 12.0, so a trailing ".0" is removed."""
    if value is None or value != value:
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
