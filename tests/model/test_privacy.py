"""A saved model contains no listener id and no unused metadata column."""

import json
import os
import zipfile
from pathlib import Path

import pytest

from poe_cvx import DataWarning, Model, Sources

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def key_path(tmp_path, monkeypatch):
    monkeypatch.setenv("POE_CVX_KEY", str(path := tmp_path / "keys" / "mine"))
    return path


@pytest.fixture
def data_directory(make_folder):
    return make_folder(
        items="id,side,year,Notes,contact\n"
        + "".join(f"i{n},{n % 2}s,{1990 + n},secret {n},boss@example.org\n" for n in range(12)),
        listeners="id,user\n" + "".join(f"i{n},fan{n + k}@example.org\n" for n in range(12) for k in range(3)),
        triplets="anchor,closer,farther\n" + "".join(f"i{n},i{n + 1},i{n + 4}\n" for n in range(8)),
    )


def read_listener_terms(path):
    with zipfile.ZipFile(path) as archive:
        kernels = json.loads(archive.read("header.json"))["content"]["kernels"]
    return next(kernel["state"]["terms"] for kernel in kernels if kernel["kind"] == "cf")


def test_listener_digests_require_the_secret_key(run, data_directory, key_path, tmp_path):
    run("solve", "--data", data_directory, "--out", path := tmp_path / "m")
    for secret in (b"example.org", b"secret", key_path.read_bytes().strip()):
        assert secret not in path.read_bytes()
    assert os.name != "posix" or key_path.stat().st_mode & 0o777 == 0o600
    model = Model.load(path)
    assert model.place_folder(data_directory).coordinates == pytest.approx(model.embedding.coordinates, abs=1e-9)

    key_path.unlink()
    assert not run("recommend", path, "i0").stderr
    assert "POE_CVX_KEY" in run("embed", path, "--data", data_directory).stderr
    run("solve", "--data", data_directory, "--out", other_path := tmp_path / "other")
    assert not set(read_listener_terms(path)) & set(read_listener_terms(other_path))
    with pytest.warns(DataWarning, match="without their listeners"):
        assert model.place(Sources(["n"], listeners={"n": ["fan1@example.org"]})).featureless.all()


def test_unwritable_key_path_still_hides_listener_ids(run, data_directory, key_path, tmp_path):
    key_path.parent.touch()
    assert "no key can be kept" in run("solve", "--data", data_directory, "--out", tmp_path / "m").stderr
    assert b"example.org" not in (tmp_path / "m").read_bytes()


def test_resaved_format_1_model_hashes_listener_ids(tmp_path):
    original = Model.load(FIXTURES / "model-1.poe")
    original.save(tmp_path / "m")
    assert not set(read_listener_terms(FIXTURES / "model-1.poe")) & set(read_listener_terms(tmp_path / "m"))
    resaved = Model.load(tmp_path / "m")
    assert resaved.place_folder(FIXTURES / "model-1").coordinates == pytest.approx(original.embedding.coordinates)
    for model in (original, resaved):
        negated, plain = (model.place_one(tags=[tag]).coordinates for tag in ("no rock", "rock"))
        assert negated == pytest.approx(plain)
    resaved.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()
