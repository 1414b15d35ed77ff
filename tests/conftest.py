import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

from poe_cvx.commands import main
from poe_cvx.files.csv_writer import write_csv

pytest_plugins = ["audio.fixtures", "web.fixtures"]
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The directory of real data sets, which is not part of the project."""
    data_directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not data_directory.is_dir():
        pytest.skip("needs the real data sets in ../shared/data")
    return data_directory


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or writes the user's cache or key, or depends on which encoders are downloaded."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POE_CVX_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("POE_CVX_KEY", str(tmp_path_factory.mktemp("key") / "key"))
        patch.setenv("POE_CVX_SYNONYMS", "off")
        yield


@pytest.fixture(scope="session")
def run():
    """Run `poe-cvx ARGUMENTS` in this process and check its exit code. A traceback fails the test."""

    def invoke_command(*arguments, code=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke_command


@pytest.fixture(scope="session")
def make_folder(tmp_path_factory):
    """Create a data directory from file contents: make_folder(triplets="...", features__x="...") for features/x.csv."""

    def write_directory(**files):
        data_directory = tmp_path_factory.mktemp("data")
        for name, text in files.items():
            path = data_directory / f"{name.replace('__', '/')}.csv"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        return data_directory

    return write_directory


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A read-only synthetic data directory: 30 artists on a ring of genres, with every source but audio.

    a29 has no source, a28 has no biography, and judge "contrary" reverses every answer.
    """
    rng = np.random.default_rng(0)
    genres = np.array(["rock", "metal", "punk", "soul", "funk", "jazz"])
    ids = np.array([f"a{k:02}" for k in range(30)])
    angles = np.exp(2j * np.pi * np.arange(30) / 30)
    distances = np.abs(angles[:, None] - angles)
    counts = rng.poisson(12 * np.exp(-2 * distances[:, ::5] ** 2))
    triplets = []
    for trial_index in range(600):
        anchor, *others = rng.choice(30, 3, replace=False)
        judge = "contrary" if trial_index % 30 == 0 else f"j{trial_index % 6}"
        others.sort(key=lambda other: distances[anchor, other], reverse=judge == "contrary")
        triplets.append([*ids[[anchor, *others]], judge])
    described_indices = range(29)
    features = np.column_stack([angles.real, angles.imag, rng.normal(size=(30, 3))]).round(4)
    tables = {
        "items.csv": (["id", "name"], [(item, f"Artist {k}") for k, item in enumerate(ids)]),
        "triplets.csv": (["anchor", "closer", "farther", "judge"], triplets),
        "tags.csv": (
            ["id", "tag", "count"],
            [(ids[k], *t) for k in described_indices for t in zip(genres, counts[k], strict=True)],
        ),
        "bios.csv": (["id", "text"], [(ids[k], " ".join([f"own{k}", *genres[counts[k] > 3]])) for k in range(28)]),
        "listeners.csv": (
            ["id", "user"],
            [(ids[k], f"u{u}") for k in described_indices for u in np.flatnonzero(distances[k] < 0.5)],
        ),
        "features/x.csv": (["id", *"fghij"], [(ids[k], *features[k]) for k in described_indices]),
    }
    data_directory = tmp_path_factory.mktemp("small")
    (data_directory / "features").mkdir()
    for name, (header, rows) in tables.items():
        write_csv(data_directory / name, header, rows)
    return data_directory


@pytest.fixture(scope="session")
def small_model(run, small, tmp_path_factory):
    """The file of a model of `small`, with kernels tag and bio."""
    path = tmp_path_factory.mktemp("model") / "small.poe"
    run("solve", "--data", small, "--kernels", "tag,bio", "--out", path)
    return path


@pytest.fixture(scope="session")
def run_json(run):
    """`run` with --json, returning the parsed output."""
    return lambda *arguments, code=0: json.loads(run(*arguments, "--json", code=code).stdout)
