"""An output must not overwrite an input, become a source, or have a misleading suffix."""

import os
import shutil
from pathlib import Path

import pytest

from poe_cvx import InputError, Model
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.files.output_paths import CSV_FORMAT, check_output_path

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Change to a directory with data directory D, a model, a tagger, and hard and symbolic links to them."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FIXTURES / "model-1", "D")
    shutil.copy(FIXTURES / "model-1.poe", "m.poe")
    shutil.copy(FIXTURES / "version-1.tagger", "t.tagger")
    shutil.copy("D/triplets.csv", "test.csv")
    os.link("D/features/f.csv", "hard.csv")
    Path("soft.csv").symlink_to("D/tags.csv")
    Path("dangling.csv").symlink_to("D/choices.csv")
    Path("m.html").symlink_to("m.poe")
    os.link("m.poe", "m")
    Path("alias").symlink_to("D")
    Path("arrays").mkdir()
    os.link("m.poe", "arrays/alpha.npy")


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate --data D --predictions D/triplets.csv", "an input"),
        ("evaluate --predictions hard.csv --data D", "an input"),
        ("evaluate --data D --folds-out soft.csv", "an input"),
        ("evaluate --data D --predictions test.csv --test test.csv", "an input"),
        ("evaluate --data D --predictions x.csv --folds-out D/../x.csv", "two outputs"),
        ("evaluate --data D --predictions alias/Quadruplets.CSV", "would be read"),
        ("evaluate --data D --predictions dangling.csv", "would be read"),
        ("evaluate --data D --predictions x.xlsx", "end the name in .csv"),
        ("solve --data D --out D/triplets.csv", "an input"),
        ("solve --data D --out x.csv", "end the name in .poe"),
        ("embed m.poe --out m.poe", "would hold vectors"),
        ("embed m --out m", "an input"),
        ("embed m.poe --out D/items.csv", "is a source"),
        ("embed m.poe --out D/features/new.csv", "would be read"),
        ("embed m.poe --out x.xlsx", "end the name in .csv"),
        ("map m.poe --out m.html", "is a link"),
        ("export m.poe D/features", "would be read"),
        ("export m.poe arrays", "an input"),
        ("tagger index t.tagger D --out t.tagger", "an input"),
    ],
)
def test_unsafe_output_path_is_rejected_without_writing(run, command, cause):
    original_files = read_all_files()
    assert cause in run(*command.split(), code=1).stderr
    assert read_all_files() == original_files


@pytest.mark.parametrize("path", ["D/points.csv", "items.csv", "points.v2"])
def test_safe_output_path_can_be_written_repeatedly(run, path):
    for _ in range(2):
        run("embed", "m.poe", "--out", path)
        assert Path(path).read_text().startswith("id,")


def test_new_source_may_be_created_but_not_overwritten():
    path = Path("D/vocabulary.csv")
    check_output_path(path, CSV_FORMAT, [Path("D")], new_source=path.name)
    path.touch()
    with pytest.raises(InputError, match="an input"):
        check_output_path(path, CSV_FORMAT, [Path("D")], new_source=path.name)


@pytest.mark.slow
def test_python_writers_reject_unsafe_paths():
    original_files = read_all_files()
    with pytest.raises(InputError, match="is a source"):
        Model.load("m.poe").save("soft.csv")
    with pytest.raises(InputError, match="end the name"):
        write_csv("m.poe", ["id"], [])
    with pytest.raises(InputError, match="is a link"):
        write_csv(shutil.move("m.html", "m.csv"), ["id"], [])
    assert Path("m.poe").read_bytes() == original_files[Path("m.poe")]
