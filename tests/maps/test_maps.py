import json
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA
from web.site import HTML_MARKUP_NAME

from poe_cvx import DataWarning, InputError, Sources, learn, load_data
from poe_cvx.data.items import Items
from poe_cvx.maps import ItemMap, save_map
from poe_cvx.maps.colouring import PALETTE, Colouring
from poe_cvx.maps.figure import map_figure
from poe_cvx.maps.page import build_map_data


def make_map_with_new_items(model, count):
    rng, ids = np.random.default_rng(0), [f"new {index}" for index in range(count)]
    tags = {item: dict(zip(["rock", "punk", "soul", "jazz"], rng.random(4) ** 3, strict=True)) for item in ids}
    return ItemMap.of(model, model.place(Sources(ids, tags=tags)))


def truncate_rank(model, rank):
    first, *others = model.solution.factors
    factors = (first[:rank], *(factor[:0] for factor in others))
    return replace(model, rotations={}, solution=replace(model.solution, factors=factors))


def test_plane_layout_matches_pca_of_training_items(model):
    item_map = make_map_with_new_items(model, 5)
    pca = PCA(2).fit(model.embedding.coordinates[:29])
    assert item_map.explained_variance_ratio == pytest.approx(pca.explained_variance_ratio_)
    assert pdist(item_map.points) == pytest.approx(pdist(pca.transform(item_map.coordinates)))
    assert f"{pca.explained_variance_ratio_.sum():.0%} of the variance" in item_map.caption
    assert (item_map.n_training, len(item_map), item_map.n_omitted) == (29, 34, 1)


def test_neighbours_are_nearest_training_items_in_full_embedding(model):
    item_map = make_map_with_new_items(model, 5)
    distances = cdist(item_map.coordinates, item_map.coordinates[:29], "sqeuclidean") + model.embedding.offsets[:29]
    np.fill_diagonal(distances, np.inf)
    neighbour_distances = np.take_along_axis(distances, np.array(item_map.find_neighbours(4)), axis=1)
    assert neighbour_distances == pytest.approx(np.sort(distances)[:, :4])


def test_rank_one_model_maps_to_line(model):
    item_map = ItemMap.of(truncate_rank(model, 1))
    assert item_map.explained_variance_ratio == pytest.approx([1, 0])
    assert not item_map.points[:, 1].any()
    assert len(map_figure(item_map).axes[0].collections[0].get_offsets()) == 29


def test_rank_zero_model_is_rejected(model):
    with pytest.raises(InputError, match="rank 0"):
        ItemMap.of(truncate_rank(model, 0))


@given(st.lists(st.sampled_from([*"abcdefghijklm", "", "nan", "1"]), min_size=1, max_size=60))
def test_most_frequent_values_get_distinct_colours(values):
    colouring = Colouring.from_values("column", values)
    labels = [colouring.labels[group] for group in colouring.groups]
    coloured_values = {value for value, label in zip(values, labels, strict=True) if value == label}
    assert set(labels) - coloured_values <= {"(other)", "(none)"}
    assert len(coloured_values) == min(len(PALETTE), len(set(values) - {""}))
    assert all(
        values.count(grey_value) <= values.count(coloured_value)
        for grey_value in set(values) - coloured_values - {""}
        for coloured_value in coloured_values
    )
    assert len(set(colouring.colours)) == len(colouring.labels)


@given(st.lists(st.integers(-(10**7), 10**7), min_size=11, max_size=60, unique=True))
def test_numeric_column_is_coloured_by_bins(values):
    colouring = Colouring.from_values("year", [*map(str, values), ""])
    assert colouring.labels[colouring.groups[-1]] == "(none)"
    for value, group in zip(values, colouring.groups, strict=False):
        low, high = map(int, colouring.labels[group].split(" to "))
        assert low <= value <= high


def test_default_colour_is_low_cardinality_column(model):
    assert ItemMap.of(model).make_colouring().name == "side"


def test_default_colour_falls_back_to_top_tag(model):
    assert ItemMap.of(replace(model, items=Items.from_ids(model.items.ids))).make_colouring().name == "top tag"


def test_high_cardinality_columns_fall_back_to_cluster_colouring(model):
    numeric_values = tuple(map(str, range(30)))
    columns = {"survey_id": numeric_values, "artistID": numeric_values, "url": model.items.ids, "acid": numeric_values}
    item_map = ItemMap.of(replace(model, items=replace(model.items, metadata=columns), top_tags=model.items.ids))
    first, *others = build_map_data(item_map, columns=list(columns))["colourings"]
    assert [colouring["name"] for colouring in (first, *others)] == ["cluster", "acid", "none"]
    assert set(first["colours"]) == set(PALETTE)
    groups = np.array(first["groups"])
    means = [item_map.coordinates[groups == group].mean(axis=0) for group in range(len(PALETTE))]
    assert (cdist(item_map.coordinates, means).argmin(axis=1) == groups).all()


def test_html_map_includes_only_requested_columns(model, tmp_path):
    email_addresses = tuple(f"owner{index}@example.org" for index in range(30))
    items = replace(model.items, metadata={**model.items.metadata, "e_mail": email_addresses})
    item_map, path = ItemMap.of(replace(model, items=items)), tmp_path / "map.html"

    def find_included_values(**options):
        save_map(item_map, path, **options)
        text = path.read_text(encoding="utf-8")
        return {value for value in ("Artist 12", "i>left", "owner7@", '"a12"') if value in text}

    assert find_included_values() == {"Artist 12", "i>left"}
    assert find_included_values(colour="none") == {"Artist 12"}
    assert find_included_values(colour="age", columns=["E mail", "id"]) == {"Artist 12", "owner7@", '"a12"'}
    with pytest.raises(InputError, match="unknown column 'mail' to show; expected one of 'id', 'side'"):
        find_included_values(columns=["mail"])
    with pytest.raises(InputError, match=r"only an \.html map"):
        save_map(item_map, tmp_path / "map.png", columns=["age"])


@pytest.mark.slow
def test_figure_labels_do_not_overlap(model):
    figure = map_figure(make_map_with_new_items(model, 60))
    assert len(figure.axes) == 3
    for axes in figure.axes:
        boxes = [text.get_window_extent() for text in axes.texts]
        assert len(boxes) >= 10
        assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_svg_with_text_labels_is_reproducible(model, tmp_path):
    renamed_model = replace(
        model, items=Items(model.items.ids, (HTML_MARKUP_NAME[:17], "bell\x07", *model.items.names[2:]))
    )
    for name in ("first.svg", "second.svg"):
        save_map(make_map_with_new_items(renamed_model, 1), tmp_path / name, near=["a00"])
    texts = {node.text for node in ElementTree.parse(tmp_path / "first.svg").iterfind(".//{*}text")}
    assert {HTML_MARKUP_NAME[:17], "bell", "new 0", "new artist", "top tag"} <= texts
    assert (tmp_path / "first.svg").read_bytes() == (tmp_path / "second.svg").read_bytes()


def test_missing_glyphs_warn_once(model, tmp_path, monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    renamed_model = replace(model, items=Items(model.items.ids, ("東京事変", *model.items.names[1:])))
    with pytest.warns(DataWarning, match="no installed font") as caught_warnings:
        save_map(ItemMap.of(renamed_model), tmp_path / "map.png")
    assert len(caught_warnings) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["map.png", "map.pdf"])
def test_fallback_font_supplies_missing_glyphs(model, tmp_path, name):
    if not any("CJK" in path for path in font_manager.findSystemFonts()):
        pytest.skip("needs a CJK font, such as Debian's package fonts-noto-cjk")
    renamed_model = replace(model, items=Items(model.items.ids, ("東京事変 서울", *model.items.names[1:])))
    save_map(ItemMap.of(renamed_model), tmp_path / name, near=["a00"])
    assert name == "map.png" or b"CJK" in (tmp_path / name).read_bytes()


@pytest.mark.parametrize(("name", "signature"), [("m.PNG", b"\x89PNG"), ("m.pdf", b"%PDF"), ("m.html", b"<!doctype")])
def test_map_command_selects_format_by_suffix(run, small_model, make_folder, tmp_path, name, signature):
    new_data_directory = make_folder(tags="id,tag\nfresh,jazz\nblank,unheard of\n")
    result = json.loads(
        run("map", small_model, "--data", new_data_directory, "--out", tmp_path / name, "--json").stdout
    )
    assert (result["n_items"], result["n_new"], result["left_out"]) == (29, 1, 2)
    assert (tmp_path / name).read_bytes().startswith(signature)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("map.gif", [], "end the name in .html"),
        ("map.html", ["--colour", "height"], "expected one of 'top tag', 'cluster', 'none'"),
        ("map.png", ["--near", "Artst 12"], "did you mean 'Artist 12'"),
        ("map.png", ["--near", "a29"], "not on the map"),
        ("map.png", ["--near", "a01"] * 7, "past the limit of 6"),
    ],
)
def test_rejected_map_command_preserves_existing_file(run, small_model, tmp_path, name, options, message):
    (tmp_path / name).write_text("earlier")
    assert message in run("map", small_model, "--out", tmp_path / name, *options, code=1).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_ellipse_has_95_percent_coverage(model):
    base_map, covariance = ItemMap.of(model), np.array([[3.0, -1.5], [-1.5, 1.0]])
    covariances = np.full((29, 2, 2), np.nan)
    covariances[4] = covariance
    item_map = base_map.with_ellipses(base_map.points, covariances)
    assert [index for index, row in enumerate(build_map_data(item_map)["ellipses"]) if row] == [4]
    axes = map_figure(item_map).axes[0]
    (ellipse,) = axes.patches
    samples = np.random.default_rng(0).multivariate_normal(base_map.points[4], covariance, 20_000)
    assert ellipse.contains_points(axes.transData.transform(samples), radius=0).mean() == pytest.approx(0.95, abs=0.01)
    with pytest.raises(InputError, match=r"expected \(29, 2\) and \(29, 2, 2\)"):
        base_map.with_ellipses(base_map.points, covariance)


def test_model_without_features_omits_items_for_lack_of_comparisons(tmp_path):
    (tmp_path / "items.csv").write_text("id\nw\nx\ny\nz\nuncompared\n")
    (tmp_path / "triplets.csv").write_text("anchor,closer,farther\nw,x,y\nx,w,z\ny,z,w\nz,y,x\n")
    item_map = ItemMap.of(learn(load_data(tmp_path)))
    assert "Left out for lack of comparisons: 1." in item_map.caption
