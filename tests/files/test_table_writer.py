"""Tables are written in the format given by the file's suffix."""

import pytest

from poe_cvx.files.table_writer import write_table


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
def test_written_table_round_trips_through_polars(tmp_path, suffix):
    pl = pytest.importorskip("polars")
    path, rows = tmp_path / f"t{suffix}", [("björk, 1", 1, 0.5), ("b", 2, -1.25)]
    write_table(path, ["id", "rank", "distance"], iter(rows))
    separator = "\t" if suffix == ".tsv" else ","
    assert (pl.read_parquet(path) if suffix == ".parquet" else pl.read_csv(path, separator=separator)).rows() == rows
