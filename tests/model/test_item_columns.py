"""A model, a map and a report hold only the columns of items.csv that the user names."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import requests
from web.site import serve_site

from poe_cvx import Model, learn, load_data
from poe_cvx.files.archive import read_archive, write_archive
from poe_cvx.maps import ItemMap

ITEM_ROWS = [f"i{n},{['sick', 'healthy'][n % 2]},{5550100 + n},{['north', 'south'][n < 6]}\n" for n in range(12)]
HEADER = "id,Diagnosis,phone,site\n"
PRIVATE_TEXTS = (b"diagnosis", b"healthy", b"5550101", b"north")


@pytest.fixture
def data_directory(make_folder):
    triplets = "".join(f"i{n},i{(n + 1) % 12},i{(n + 4) % 12}\n" for n in range(12))
    return make_folder(items=HEADER + "".join(ITEM_ROWS), triplets="anchor,closer,farther\n" + triplets)


@pytest.fixture
def model_path(run, data_directory, tmp_path):
    run("solve", "--data", data_directory, "--out", tmp_path / "m.poe")
    return tmp_path / "m.poe"


def find_private_texts(path):
    return [text for text in PRIVATE_TEXTS if text in path.read_bytes()]


def test_model_stores_no_column_by_default(model_path):
    assert find_private_texts(model_path) == []


@pytest.mark.parametrize(
    "options", [["--keep-columns", "site, Phone"], ["--keep-column", "phone", "--keep-column", "site"]]
)
def test_named_columns_are_stored(run, data_directory, tmp_path, options):
    path = tmp_path / "m.poe"
    assert "leaves out 'diagnosis' of" in run("solve", "--data", data_directory, "--out", path, *options).stderr
    Model.load(path).save(path)
    assert list(Model.load(path).items.metadata) == ["phone", "site"]
    assert ItemMap.of(Model.load(path)).default_colour == "site"


def test_unknown_column_is_rejected(run, data_directory):
    assert "no column 'sit'" in run("solve", "--data", data_directory, "--keep-columns", "sit", code=1).stderr


def test_unsaved_model_is_not_coloured_by_a_column(data_directory):
    assert ItemMap.of(learn(load_data(data_directory))).default_colour == "none"


@pytest.mark.parametrize(
    ("options", "expected"), [([], []), (["--colour", "Site"], [b"north"]), (["--columns", "phone"], [b"5550101"])]
)
def test_map_holds_only_named_columns(run, model_path, tmp_path, options, expected):
    run("map", model_path, "--out", tmp_path / "map.html", *options)
    assert find_private_texts(tmp_path / "map.html") == expected


def test_columns_of_edited_items_file_are_matched_by_id(model_path, data_directory):
    (data_directory / "items.csv").write_text(HEADER + "".join(ITEM_ROWS[:0:-1]))
    colouring = ItemMap.of(Model.load(model_path)).make_colouring("diagnosis")
    assert [colouring.labels[group] for group in colouring.groups[:3]] == ["(none)", "healthy", "sick"]


def test_moved_items_file_is_needed_only_for_its_columns(run, model_path, data_directory, tmp_path):
    moved_path = shutil.move(data_directory / "items.csv", tmp_path / "moved.csv")
    command = ("map", model_path, "--out", tmp_path / "map.html")
    run(*command)
    assert "--items" in run(*command, "--colour", "site", code=1).stderr
    run(*command, "--colour", "site", "--items", moved_path)
    assert find_private_texts(tmp_path / "map.html") == [b"north"]


def test_columns_of_format_2_survive_without_becoming_the_default_colour(tmp_path):
    path = tmp_path / "m.poe"
    with read_archive(Path(__file__).parents[1] / "fixtures" / "model-2.poe", "model", 2) as content:
        cells = tuple(["sick", "healthy"][index % 2] for index in range(len(content["items"]["ids"])))
        content["items"]["metadata"], content["synthetic"] = {"diagnosis": cells}, False
    write_archive(path, "model", 2, content)
    model = Model.load(Model.load(path).save(path))
    assert model.items.metadata == {"diagnosis": cells}
    assert ItemMap.of(model).default_colour != "diagnosis"
    assert Model.load(replace(model, inherited_columns=()).save(path)).items.metadata == {}


def test_server_omits_columns_that_are_not_named(data_directory):
    with serve_site(replace(learn(load_data(data_directory)), keep_columns=("site",)), None) as url:
        assert list(requests.get(f"{url}/api/map", timeout=60).json()["metadata"]) == ["site"]
