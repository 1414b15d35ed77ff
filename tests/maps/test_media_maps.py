import base64
import io
import json
import re
import shutil
import zipfile
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import soundfile
from audio.clips import write_clip
from PIL import Image
from scipy.spatial.distance import cdist

from poe_cvx import DataWarning, InputError, Model, Sources
from poe_cvx.data.items import Items
from poe_cvx.maps import ItemMap, page
from poe_cvx.maps.excerpts import EXCERPT_SECONDS, encode_excerpts
from poe_cvx.maps.figure import map_figure
from poe_cvx.parallel import Workers


def parse_map_data(html):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])


def decode_data_url(url):
    return io.BytesIO(base64.b64decode(url.partition(",")[2]))


def test_saved_model_has_no_absolute_media_path(media_model, tmp_path):
    media_model.save(tmp_path / "a.model")
    with zipfile.ZipFile(tmp_path / "a.model") as archive:
        assert str(tmp_path.parent) not in archive.read("header.json").decode()


def test_html_map_inlines_media_of_each_item(media_model, run, tmp_path):
    media_model.save(tmp_path / "a.model")
    run("map", tmp_path / "a.model", "--out", tmp_path / "a.html", "--noun", "shoe")
    data = parse_map_data((tmp_path / "a.html").read_text())
    assert data["noun"] == "shoe"
    for index, name in enumerate(data["names"]):
        red = Image.open(decode_data_url(data["pictures"][str(index)])).getpixel((9, 9))[0]
        assert red == pytest.approx(20 * int(name[1:]), abs=3)
        samples, rate = soundfile.read(decode_data_url(data["sounds"][str(index)]))
        pitch = np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
        assert (pitch > 1000) == bool(int(name[1:]) % 2)
    run("map", tmp_path / "a.model", "--out", tmp_path / "b.html", "--no-media")
    assert "base64" not in (tmp_path / "b.html").read_text()


def test_media_directory_resolves_after_move(media_model, tmp_path):
    shutil.copytree(media_model.media.data_directory, tmp_path / "original/data")
    media_model.with_media(tmp_path / "original/data").save(tmp_path / "original/a.model")
    moved_directory = (tmp_path / "original").rename(tmp_path / "moved")
    assert ItemMap.of(Model.load(moved_directory / "a.model")).image_paths[0] == moved_directory / "data/images/i0.png"
    (moved_directory / "data").rename(tmp_path / "relocated")
    with pytest.warns(DataWarning, match="does not exist"):
        assert not ItemMap.of(Model.load(moved_directory / "a.model")).image_paths
    assert len(ItemMap.of(Model.load(moved_directory / "a.model").with_media(tmp_path / "relocated")).audio_paths) == 12
    with pytest.raises(InputError, match="no picture or sound"):
        media_model.with_media(moved_directory)


def test_new_item_with_duplicate_id_keeps_its_image(media_model):
    data_directory = media_model.media.data_directory
    new_sources = Sources(
        ["i0"], songs={"i0": [data_directory / "sounds/i1.wav"]}, images={"i0": data_directory / "images/i5.png"}
    )
    pictures = ItemMap.of(media_model, media_model.place(new_sources)).image_paths
    assert (pictures[0].name, pictures[12].name) == ("i0.png", "i5.png")


@pytest.mark.parametrize("has_names", [False, True])
def test_figure_thumbnails_do_not_overlap(media_model, has_names):
    ids = media_model.items.ids
    figure = map_figure(
        ItemMap.of(replace(media_model, items=Items(ids, tuple(map(str.upper, ids)) if has_names else ids)))
    )
    figure.draw_without_rendering()
    boxes = [tile.get_window_extent() for tile in figure.axes[0].artists]
    assert 4 <= len(boxes) < 12  # the items form four tight clusters
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert bool(figure.axes[0].texts) == has_names


@pytest.mark.slow
def test_excerpts_truncate_decodable_files(tmp_path, monkeypatch):
    (tmp_path / "bad.wav").write_text("notes")
    files = {0: tmp_path / "bad.wav", 1: write_clip(tmp_path / "long.wav", seconds=EXCERPT_SECONDS + 3)}
    monkeypatch.setattr("poe_cvx.maps.excerpts.ENCODING_BATCH_SIZE", 1)
    with pytest.warns(DataWarning, match="bad.wav"):
        encoded = encode_excerpts(files, Workers(2))
    assert {key: round(soundfile.info(io.BytesIO(mp3)).duration) for key, mp3 in encoded.items()} == {
        1: EXCERPT_SECONDS
    }


def test_html_map_limits_inline_sound_count(media_model, monkeypatch):
    monkeypatch.setattr(page, "MAX_INLINE_SOUNDS", 2)
    with pytest.warns(DataWarning, match="only the 2 most compared"):
        assert len(parse_map_data(page.render_map_page(ItemMap.of(media_model)))["sounds"]) == 2


def test_tsne_layout_separates_clusters_that_pca_merges(model):
    groups = np.arange(30) % 6
    coordinates = np.eye(6)[groups] * [9, 9, 1, 1, 1, 1] + np.random.default_rng(0).normal(0, 0.05, (30, 6))
    training_embedding = replace(model.embedding, coordinates=coordinates, kernel_offsets=np.zeros((30, 1)))
    item_map = replace(ItemMap.of(model), embeddings=(training_embedding,))

    def compute_neighbour_purity(points):
        return (groups[np.argsort(cdist(points, points))[:, 1]] == groups[:29]).mean()

    assert compute_neighbour_purity(item_map.points) < 0.8
    assert compute_neighbour_purity(item_map.laid_out("neighbours").points) == 1


def test_noun_is_inferred_from_model(model, media_model):
    audio_model = replace(media_model, media=Sources(["i0"], songs={"i0": ["i0.wav"]}))
    assert [ItemMap.of(candidate).noun.plural for candidate in (model, media_model, audio_model)] == [
        "artists",
        "pictures",
        "sounds",
    ]


def test_blank_noun_is_rejected(model):
    with pytest.raises(InputError, match="such as shoe"):
        ItemMap.of(model, noun=" ")
