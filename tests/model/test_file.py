"""The model file: earlier formats, corrupt files and failed writes."""

import errno
import io
import json
import os
import subprocess
import sys
import zipfile
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from poe_cvx import InputError, Model, Settings, learn, load_data
from poe_cvx.certificate import certify
from poe_cvx.commands import main
from poe_cvx.common import limits
from poe_cvx.files.archive import write_archive
from poe_cvx.model.file import MODEL_FORMAT

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1_PATH = FIXTURES / "model-1.poe"  # solved from the synthetic data in model-1/, with a kernel of each kind
with zipfile.ZipFile(FORMAT_1_PATH) as _archive:
    MEMBERS = {name: _archive.read(name) for name in _archive.namelist()}


def write_modified_archive(path, changes):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (MEMBERS | changes).items():
            archive.writestr(name, content)
    return path


def serialize_array(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_format_1_model_has_valid_certificate():
    model = Model.load(FORMAT_1_PATH)
    assert certify(model.problem, model.solution.factors, model.solution.multipliers).gap <= 1e-4


def test_format_1_model_embeds_new_items():
    model = Model.load(FORMAT_1_PATH)
    assert model.place_folder(FIXTURES / "model-1").coordinates == pytest.approx(model.embedding.coordinates)
    assert model.place_one(tags=["Hip-Hop"]).neighbours(0, 1, model.embedding)[0].id in "ef"


def test_format_2_model_has_valid_certificate(run):
    assert "certificate holds" in run("verify", FIXTURES / "model-2.poe").stdout


def test_format_2_model_gives_released_neighbours():
    model = Model.load(FIXTURES / "model-2.poe")  # of 40 of the demo's invented artists, with priors and a join
    (training_neighbour,), (new_neighbour,) = (
        embedding.neighbours(0, 1, model.embedding) for embedding in (model.embedding, model.place_one(tags=["rnb"]))
    )
    assert (training_neighbour.id, new_neighbour.id) == ("feral_pylons", "opal_herons")
    assert (training_neighbour.distance, new_neighbour.distance) == pytest.approx((1.0299, 0.8726), abs=1e-4)


def test_unreadable_file_error_names_the_cause(run, tmp_path):
    (tmp_path / "cut").write_bytes(FORMAT_1_PATH.read_bytes()[:-100])
    (tmp_path / "text").write_text("id,name\n")
    write_archive(tmp_path / "other", "tagger", 1, {})
    write_archive(tmp_path / "newer", "model", MODEL_FORMAT + 1, {})
    for name, message in {
        "cut": "is truncated",
        "text": "is not a poe-cvx model",
        "other": "is a poe-cvx tagger",
        "newer": "upgrade poe-cvx",
        "absent": "is not a file",
    }.items():
        assert message in run("embed", tmp_path / name, code=1).stderr


def test_pickled_array_is_rejected_without_unpickling(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="not numeric"):
        Model.load(write_modified_archive(tmp_path / "m", {"0.npy": serialize_array(np.array([Payload()]))}))
    assert not (tmp_path / "ran").exists()


def test_archive_above_size_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARCHIVE_BYTES", 1000)
    with pytest.raises(InputError, match="past the limit"):
        Model.load(FORMAT_1_PATH)


def list_json_paths(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node[:9]) if isinstance(node, list) else ()
    return [path, *(descendant for key, child in children for descendant in list_json_paths(child, (*path, key)))]


def run_commands(path):
    """Return the exit codes of `recommend` and `embed` on `path`. Neither may raise or print NaN."""
    exit_codes = []
    for command in (["recommend", path, "a"], ["embed", path, "--data", FIXTURES / "model-1", "--dims", 2]):
        result = CliRunner().invoke(main, list(map(str, command)), catch_exceptions=False)
        assert result.exit_code == 0 or result.stderr.splitlines()[-1].startswith("Error: ")
        assert "nan" not in result.stdout
        exit_codes.append(result.exit_code)
    return exit_codes


def write_modified_header(path, json_path, value):
    header = json.loads(MEMBERS["header.json"])
    reduce(getitem, json_path[:-1], header)[json_path[-1]] = value
    return write_modified_archive(path, {"header.json": json.dumps(header)})


def write_modified_array(path, name, transform):
    array = transform(np.load(io.BytesIO(MEMBERS[name])) * 1)
    return write_modified_archive(path, {name: serialize_array(array)})


@pytest.fixture(scope="module")
def modified_path(tmp_path_factory):
    """A path for modified files. A valid modification must be accepted there, so rejecting everything fails."""
    path = tmp_path_factory.mktemp("modified") / "m"
    assert run_commands(write_modified_header(path, ("content", "solve", "iterations"), 7)) == [0, 0]
    assert Model.load(path).solution.iterations == 7
    assert run_commands(write_modified_array(path, "0.npy", np.copy)) == [0, 0]
    return path


INVALID_HEADER_VALUES = [
    (("items", "ids"), []),
    (("items", "names"), ["a"]),
    (("settings", "beta"), -1),
    (("settings", "gamma"), float("nan")),
    (("settings", "solver"), "tag"),
    (("settings", "kernels"), ["a"]),
    (("kernels", 0, "kind"), ""),
    (("kernels", 0, "root"), None),
    (("constraints", "pairs"), {}),
    (("certificate", "unit"), 0),
    (("certificate", "bound"), None),
    (("top_tags",), ["a"]),
]
REQUIRED_ARRAYS = [
    ("kernels", 0, "root"),
    ("kernels", 0, "has_source"),
    ("constraints", "pairs"),
    ("constraints", "weights"),
    ("constraints", "margins"),
    ("multipliers", "alpha"),
]
INVALID_TRANSFORMS = {"missing row": lambda a: a[1:], "nan": lambda a: a * np.nan, "extra axis": np.atleast_3d}


@pytest.mark.parametrize(("json_path", "value"), INVALID_HEADER_VALUES, ids=repr)
def test_invalid_header_value_is_rejected(modified_path, json_path, value):
    with pytest.raises(InputError):
        Model.load(write_modified_header(modified_path, ("content", *json_path), value))


@pytest.mark.parametrize("transform", INVALID_TRANSFORMS.values(), ids=INVALID_TRANSFORMS)
@pytest.mark.parametrize("json_path", REQUIRED_ARRAYS, ids=repr)
def test_invalid_array_is_rejected(modified_path, json_path, transform):
    name = reduce(getitem, json_path, json.loads(MEMBERS["header.json"])["content"])["$array"]
    array = transform(np.load(io.BytesIO(MEMBERS[name])))
    with pytest.raises(InputError):
        Model.load(write_modified_archive(modified_path, {name: serialize_array(array)}))


REPLACEMENT_VALUES = [
    None,
    -1,
    0,
    10**30,
    float("nan"),
    True,
    "",
    "tag",
    "\ud800",
    [],
    ["a"],
    [[1]],
    {},
    {"$array": "1.npy"},
]
ARRAY_TRANSFORMS = [
    np.ravel,
    np.transpose,
    np.negative,
    np.zeros_like,
    np.atleast_3d,
    lambda a: a[1:],
    lambda a: a[..., 1:],
]
ARRAY_TRANSFORMS += [lambda a: a * np.nan, lambda a: a + 100, lambda a: a > 0, lambda a: a.astype(np.int8)]


@settings(max_examples=60)
@given(st.sampled_from(list_json_paths(json.loads(MEMBERS["header.json"]))[1:]), st.sampled_from(REPLACEMENT_VALUES))
def test_modified_header_never_crashes(modified_path, json_path, value):
    run_commands(write_modified_header(modified_path, json_path, value))


@settings(max_examples=40)
@given(st.sampled_from(list(MEMBERS)[1:]), st.sampled_from(ARRAY_TRANSFORMS))
def test_modified_array_never_crashes(modified_path, name, transform):
    run_commands(write_modified_array(modified_path, name, transform))


@settings(max_examples=60)
@given(st.integers(0, FORMAT_1_PATH.stat().st_size - 1), st.integers(1, 255))
def test_flipped_byte_is_rejected_or_has_no_effect(modified_path, byte_index, bit_mask):
    content = bytearray(FORMAT_1_PATH.read_bytes())
    content[byte_index] ^= bit_mask
    modified_path.write_bytes(content)
    try:
        coordinates = Model.load(modified_path).embedding.coordinates
    except InputError:
        return
    assert np.array_equal(coordinates, Model.load(FORMAT_1_PATH).embedding.coordinates)


@pytest.mark.parametrize(
    "command", ["solve --kernels tag --out", "evaluate --kernels tag --folds 2 --jobs 1 --predictions"]
)
def test_full_disk_preserves_existing_file(run, small, tmp_path, monkeypatch, command):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    (path := tmp_path / "existing").write_text("original")
    assert f"{path}: No space left" in run(*command.split(), path, "--data", small, code=1).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["original"]


def test_crash_during_write_preserves_existing_file(tmp_path):
    (path := tmp_path / "existing").write_text("original")
    script = (
        "import os, sys; from poe_cvx.files.csv_writer import write_csv; "
        "write_csv(sys.argv[1], ['n'], ([n if n < 10**5 else os._exit(9)] for n in range(10**6)))"
    )
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == 9
    assert path.read_text() == "original"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_replaced_file_keeps_permissions(tmp_path):
    (path := tmp_path / "m").touch(0o600)
    Model.load(FORMAT_1_PATH).save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_paper_preset_reproduces_format_1_problem():
    stored_model = Model.load(FORMAT_1_PATH)
    settings = Settings(
        stored_model.settings.kernels, paper=True, beta=stored_model.problem.beta, gamma=stored_model.problem.gamma
    )
    new = learn(load_data(FIXTURES / "model-1"), settings)
    assert (new.problem.comparisons.pairs == stored_model.problem.comparisons.pairs).all()
    assert new.problem.delta == stored_model.problem.delta
    assert new.solution.certificate.objective == pytest.approx(stored_model.solution.certificate.objective, rel=2e-4)
