"""Table output in the format given by the file's suffix."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from poe_cvx.files.atomic_write import write_atomically
from poe_cvx.files.csv_writer import write_rows
from poe_cvx.files.output_paths import TABLE_FORMAT, check_suffix

PARQUET_BATCH_ROWS = 2_000  # rows held as Python objects at once; these take five times the memory of arrays


def write_table(path: str | Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write Parquet, TSV or (for any other suffix) CSV atomically. Each column must be all text or all numbers."""
    check_suffix(path, TABLE_FORMAT)
    suffix = Path(path).suffix.lower()
    with write_atomically(path) as temporary_path:
        if suffix == ".parquet":
            _write_parquet(temporary_path, header, rows)
        else:
            with temporary_path.open("w", encoding="utf-8", newline="") as file:
                write_rows(file, header, rows, "\t" if suffix == ".tsv" else ",")


def _write_parquet(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    from arro3.core import Array, DataType, Table
    from arro3.io import write_parquet

    columns: list[list[np.ndarray]] = [[] for _ in header]
    row_iterator = iter(rows)
    while batch := list(islice(row_iterator, PARQUET_BATCH_ROWS)):
        for chunks, cells in zip(columns, zip(*batch, strict=True), strict=True):
            chunks.append(np.array(cells, object if isinstance(cells[0], str) else None))
    arrays = []
    while columns:
        column = np.concatenate(columns.pop(0) or [np.empty(0, object)])
        arrays.append(Array(column.tolist(), DataType.string()) if column.dtype == object else Array.from_numpy(column))
    write_parquet(Table.from_arrays(arrays, names=list(header)), path, compression="snappy")
