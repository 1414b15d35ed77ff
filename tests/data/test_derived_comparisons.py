"""Comparisons from interactions and from large matrices, and items that only a source names. All data is synthetic."""

import numpy as np
import pytest
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist

from poe_cvx import DataWarning, InputError, Settings, Study, learn, load_data, make_folds
from poe_cvx.data.sampling import sample_ranked_pairs

TRIPLETS = "anchor,closer,farther\nblur,oasis,slayer\noasis,blur,metallica\nslayer,metallica,blur\n"
TAGS = "id,tag\nblur,britpop\noasis,britpop\nslayer,metal\n"


def list_comparisons(data):
    return sorted(map(tuple, np.array(data.ids)[data.comparisons.pairs].tolist()))


def write_matrix(directory, points, order):
    directory.mkdir()
    rows = [[f"p{row}", *map(str, cdist(points[[row]], points[order])[0])] for row in order]
    lines = [",".join(["id", *(row[0] for row in rows)]), *map(",".join, rows)]
    (directory / "dissimilarities.csv").write_text("\n".join(lines))
    (directory / "items.csv").write_text("\n".join(["id", *(row[0] for row in rows)]))
    with pytest.warns(DataWarning, match="of which a sample of"):
        return load_data(directory)


@pytest.fixture
def plane_points(monkeypatch):
    monkeypatch.setattr("poe_cvx.common.limits.MAX_COMPARISONS", 20_000)
    monkeypatch.setattr("poe_cvx.data.sampling.RATING_SAMPLE_SIZE", 4_000)
    return np.random.default_rng(0).uniform(size=(50, 2))


@pytest.mark.parametrize("seed", range(10))
def test_sampled_pairs_are_distinct_true_comparisons(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, rng.integers(1, 6), rng.integers(1, 40)).astype(float)
    pairs = sample_ranked_pairs(values, 30, 30, rng)
    assert (values[pairs[:, 0]] < values[pairs[:, 1]]).all()
    assert len(np.unique(pairs, axis=0)) == len(pairs)
    assert bool(len(pairs)) == (np.ptp(values) > 0)


def test_sampled_matrix_recovers_the_configuration(tmp_path, plane_points):
    model = learn(write_matrix(tmp_path / "data", plane_points, np.arange(50)), Settings(tol=1e-2))
    assert procrustes(plane_points, model.embedding.project(model.principal_axes, 2).coordinates)[2] < 0.05


def test_matrix_sample_ignores_the_order_of_items(tmp_path, plane_points):
    forward = write_matrix(tmp_path / "forward", plane_points, np.arange(50))
    backward = write_matrix(tmp_path / "backward", plane_points, np.arange(50)[::-1])
    assert list_comparisons(forward) == list_comparisons(backward)


def test_sampled_matrix_is_held_out_by_pair(tmp_path, plane_points):
    study = Study.prepare(write_matrix(tmp_path / "data", plane_points, np.arange(50)), Settings())
    assert {fold.split for fold in make_folds(study)} == {"pairs"}


def test_listener_comparisons_follow_the_cosine():
    data = load_data(learn_from="listeners")
    listeners = load_data().sources.read_source("listeners")
    users = [set(listeners.get(item, ())) for item in data.ids]
    assert len(data.survey) > 1_000
    for anchor, closer, _, farther in data.comparisons.pairs.tolist():
        cosines = [len(users[anchor] & users[other]) / len(users[other]) ** 0.5 for other in (closer, farther)]
        assert cosines[0] > cosines[1]


def test_listeners_are_not_a_feature(small):
    data = load_data(small, learn_from="listeners")
    assert Study.prepare(data, Settings()).settings.kernels == ("tag", "bio", "x")
    with pytest.raises(InputError, match="not a feature; omit kernel cf"):
        Study.prepare(data, Settings("cf"))


def test_solve_embeds_an_item_without_listeners(run, run_json, make_folder, tmp_path):
    bands = {f"{genre}{index}": genre for genre in ("pop", "metal") for index in range(4)}
    data_directory = make_folder(
        listeners="id,user\n" + "".join(f"{item},{bands[item]}fan{user}\n" for item in bands for user in range(5)),
        tags="id,tag\nnew,metal\n" + "".join(f"{item},{genre}\n" for item, genre in bands.items()),
    )
    assert "--learn-from listeners" in run("solve", "--data", data_directory, code=1).stderr
    run("solve", "--data", data_directory, "--learn-from", "listeners", "--out", tmp_path / "m.poe")
    neighbours = run_json("recommend", tmp_path / "m.poe", "new", "-k", 4)["neighbours"]
    assert {bands[neighbour["id"]] for neighbour in neighbours} == {"metal"}


def test_too_few_listeners_are_rejected(make_folder):
    with pytest.raises(InputError, match="0 items have 5 or more listeners"):
        load_data(make_folder(listeners="id,user\na,u\nb,u\n"), learn_from="listeners")


def test_described_item_without_comparisons_is_an_item(make_folder):
    data = load_data(make_folder(triplets=TRIPLETS, tags=TAGS + "metallica,metal\npulp,britpop\n"))
    assert data.sources.read_source("tags")["pulp"] == [("britpop", 1)]


def test_misspelling_of_an_undescribed_item_is_not_an_item(make_folder):
    data = load_data(make_folder(triplets=TRIPLETS, tags=TAGS + "metalica,metal\npulp,britpop\n"))
    assert data.ids == ("blur", "metallica", "oasis", "pulp", "slayer")
    with pytest.warns(DataWarning, match="'metalica' .nearest: 'metallica'"):
        data.sources.read_source("tags")
