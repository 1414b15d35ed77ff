"""Validation of settings, the `paper` preset, and the options that it sets."""

import ast
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import poe_cvx
from poe_cvx import InputError, Settings, Study, learn, load_data
from poe_cvx.model.departures import list_departures

TRIPLETS = "anchor,closer,farther\nx,y,z\ny,x,z\n"
TAGS = "id,tag\nx,pop\ny,pop\nz,rock\n"


@pytest.mark.parametrize("command", ["solve", "evaluate", "verify", "uncertainty"])
@pytest.mark.parametrize("option", [("--term-counts", "raw"), ("--pooling", "max"), ("--text-model", "any")])
def test_option_of_absent_kernel_is_rejected(run, make_folder, command, option):
    error = run(command, "--data", make_folder(triplets=TRIPLETS), *option, code=1).stderr
    assert f"{option[0]} is only for kernel" in error


def test_python_error_names_the_parameter(make_folder):
    data = load_data(make_folder(triplets=TRIPLETS, tags=TAGS))
    with pytest.raises(InputError, match=r"tagger=\.\.\. is only for kernel sm"):
        learn(data, Settings(tagger="songs.tagger"))


def test_option_of_joined_kernel_is_accepted(make_folder):
    data = load_data(make_folder(triplets=TRIPLETS, tags=TAGS))
    assert learn(data, Settings("tag+identity", term_counts="raw")).settings.term_counts == "raw"


def test_tolerance_of_one_is_rejected():
    with pytest.raises(InputError, match="below 1"):
        Settings(tol=1)


def test_media_columns_are_not_reported_as_omitted(run, make_folder, tmp_path):
    rows = "".join(f"{k},{k}.png,{k}.wav,{k}@example.org\n" for k in ["x", "y", "z", *"abcdefghij"])
    data_directory = make_folder(triplets=TRIPLETS, items=f"id,image,sound,contact\n{rows}")
    assert "leaves out 'contact' of" in run("solve", "--data", data_directory, "--out", tmp_path / "m.poe").stderr


def test_reprs_fit_on_one_line():
    data = load_data()
    for instance in (data, data.items, data.survey, Study.prepare(data, Settings("identity")).pose()):
        assert len(repr(instance)) < 160


@pytest.mark.parametrize("entry_point", [learn, Study.prepare])
@pytest.mark.parametrize("options", [{"backend": "CLARABEL"}, {"term_counts": "raw"}, {"pooling": "max"}], ids=str)
def test_prepare_rejects_the_options_that_learn_rejects(make_folder, entry_point, options):
    data = load_data(make_folder(triplets=TRIPLETS))
    entry_point(data, Settings())
    with pytest.raises(InputError, match=next(iter(options))):
        entry_point(data, Settings(**options))


def test_at_most_three_modules_read_the_paper_attribute():
    modules = {
        path
        for path in Path(poe_cvx.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and node.attr == "paper" and isinstance(node.ctx, ast.Load)
    }
    assert "settings.py" in {path.name for path in modules}
    assert len(modules) <= 3


@pytest.fixture(scope="module")
def near_option_data(make_folder):
    """Synthetic data to which `impute`, `scale_kernels` and `implied` all apply.

    Source g is larger than f and lacks an item, and every question offers only items near its anchor.
    """
    points = np.random.default_rng(0).normal(size=(40, 4))
    nearest = np.argsort(cdist(points, points))
    rows = [f"{row[0]},{row[rank]},{row[rank + 3]}\n" for row in nearest for rank in (1, 2, 3)]

    def format_features(matrix):
        return "id,w,x,y,z\n" + "".join(f"{index},{','.join(map(str, row))}\n" for index, row in enumerate(matrix))

    files = {"features__f": format_features(points), "features__g": format_features(10 * points[:-1])}
    return load_data(make_folder(triplets="anchor,closer,farther\n" + "".join(rows), **files))


def list_departure_settings(model):
    return {departure.setting for departure in list_departures(model)}


@pytest.mark.parametrize("field", ["impute", "scale_kernels", "implied"])
def test_departure_can_be_disabled_alone(near_option_data, field):
    default, modified = (
        learn(near_option_data, Settings("f,g", tol=0.1, **options)) for options in ({}, {field: False})
    )
    assert list_departure_settings(default) ^ list_departure_settings(modified) == {field}
    is_changed = {
        "impute": not np.allclose(*(model.problem.kernels[1].to_dense() for model in (default, modified))),
        "scale_kernels": set(modified.ensemble.scales.values()) == {1} != set(default.ensemble.scales.values()),
        "implied": modified.n_implied == 0 < default.n_implied,
    }
    assert is_changed[field]
