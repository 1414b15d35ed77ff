"""An export directory holds one complete export, whatever it held before and however the write ends."""

import errno
from pathlib import Path

import pytest

from files.disk import limit_file_size
from poe_cvx import Model
from poe_cvx.export import export_model

OTHER_MODEL_PATH = Path(__file__).parents[1] / "fixtures" / "model-1.poe"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_export_into_used_directory_equals_fresh_export(small_model, tmp_path):
    export_model(Model.load(OTHER_MODEL_PATH), tmp_path / "used", sdpa=True)
    for name in ("used", "fresh"):
        export_model(Model.load(small_model), tmp_path / name)
    assert read_files(tmp_path / "used") == read_files(tmp_path / "fresh")


def test_export_keeps_arrays_that_it_did_not_write(small_model, tmp_path):
    (tmp_path / "W_mine.npy").write_bytes(b"user data")
    for path in (OTHER_MODEL_PATH, small_model):
        export_model(Model.load(path), tmp_path)
    assert (tmp_path / "W_mine.npy").read_bytes() == b"user data"


@pytest.mark.parametrize("missing_byte_count", [1, 10_000])
def test_failed_export_leaves_earlier_export_unchanged(small_model, tmp_path, missing_byte_count):
    model = Model.load(small_model)
    largest_size = max(path.stat().st_size for path in export_model(model, tmp_path / "fresh") if path.suffix == ".npy")
    export_model(Model.load(OTHER_MODEL_PATH), tmp_path / "used")
    original_files = read_files(tmp_path / "used")
    with pytest.raises(OSError, match=r"used.\w+\.npy") as failure, limit_file_size(largest_size - missing_byte_count):
        export_model(model, tmp_path / "used")
    assert failure.value.errno == errno.EFBIG
    assert read_files(tmp_path / "used") == original_files
