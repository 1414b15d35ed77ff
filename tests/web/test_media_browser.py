"""Images, audio and neighbour explanations, in the HTML map and on the served page."""

from itertools import combinations

import pytest
import requests
from audio.clips import get_clip_options, write_clip
from fastapi import FastAPI

from poe_cvx import Settings, learn, load_data
from poe_cvx.encoders.checkpoints import is_installed
from poe_cvx.maps import ItemMap, save_map
from poe_cvx.web import app
from web.interactions import drop_file, expect
from web.site import serve_app, serve_site
from web.test_map_browser import get_centres, with_phone_viewport

IS_PLAYING_JS = "() => document.querySelector('body > audio').currentTime > 0"


@pytest.fixture(scope="module")
def prefixed_site(media_model):
    parent_app = FastAPI()
    parent_app.mount("/study", app.create_app(media_model, noun="person/people"))
    with serve_app(parent_app) as url:
        yield f"{url}/study"


@pytest.mark.browser
@pytest.mark.slow
@with_phone_viewport
def test_tap_on_thumbnail_selects_item_with_audio(page, media_model, tmp_path):
    item_map = ItemMap.of(media_model)
    save_map(item_map, tmp_path / "map.html")
    page.goto((tmp_path / "map.html").as_uri())
    for layout in ("plane", "neighbours"):
        page.get_by_label("Layout").select_option(layout)
        expect(page.locator(".map-note")).to_have_text(item_map.laid_out(layout).caption)
        tiles, side = get_centres(page, ".tile rect"), page.locator(".tile rect").first.bounding_box()["width"]
        assert len(tiles) >= 4
        assert all(abs(a - b).max() >= side for a, b in combinations(tiles, 2))
    name = item_map.items.names[int(page.locator(".tile").first.get_attribute("data-index"))]
    page.touchscreen.tap(*tiles[0] + 0.4 * side)
    expect(page.locator(".map-card h2")).to_have_text(name)
    page.wait_for_function(IS_PLAYING_JS)
    expect(page.locator(".map-card li img")).to_have_count(6)


@pytest.mark.browser
@pytest.mark.slow
def test_media_site_with_custom_noun_works_under_path_prefix(page, prefixed_site):
    page.goto(f"{prefixed_site}/artists")
    expect(page.get_by_role("status")).to_have_text("12 people")
    page.locator(".names").get_by_role("link", name="i5").click()
    expect(page.locator("th").first).to_have_text("Nearest people")
    expect(page.locator(".neighbours img").first).to_have_js_property("naturalWidth", 256)
    page.locator(".neighbours").get_by_role("button", name="Play i1", exact=True).click()
    page.wait_for_function(IS_PLAYING_JS)
    page.get_by_label("Layout").select_option("neighbours")
    expect(page.locator(".map-note")).to_contain_text("t-SNE")
    assert "artist" not in page.locator("body").inner_text().lower()


@pytest.mark.browser
@pytest.mark.slow
def test_dropped_audio_is_embedded_near_similar_items(page, prefixed_site, tmp_path):
    page.goto(f"{prefixed_site}/artists")
    page.wait_for_selector(".tile")
    drop_file(page, write_clip(tmp_path / "<b>new.wav", 99, **get_clip_options(3)))
    expect(page.locator(".selected")).to_have_text("<b>new.wav")
    expect(page.locator(".neighbours a")).to_have_count(10)
    assert set(page.locator(".neighbours a").all_inner_texts()[:3]) == {"i3", "i7", "i11"}
    expect(page.locator("path.dot.outlined")).to_have_count(1)
    page.set_input_files("input[type=file]", {"name": "notes.wav", "mimeType": "audio/wav", "buffer": b"notes"})
    expect(page.get_by_role("alert")).to_contain_text("That sound: cannot be decoded")


def test_upload_size_limit_applies_only_to_put(media_model, monkeypatch):
    monkeypatch.setattr(app, "MAX_UPLOAD_BYTES", 2 * app.MAX_BODY_BYTES)
    with serve_site(media_model, None) as url, requests.Session() as client:
        client.trust_env = False
        large_body = bytes(app.MAX_BODY_BYTES + 1)
        assert client.post(f"{url}/api/place", data=large_body).status_code == 413
        assert client.put(f"{url}/api/place/sound", data=2 * large_body).status_code == 413
        assert client.put(f"{url}/api/place/sound", data=large_body).json()["error"].startswith("that sound: cannot be")
        assert "no kernel that reads a picture" in client.put(f"{url}/api/place/picture", data=b"x").json()["error"]
        assert client.get(f"{url}/picture", params={"id": "../triplets.csv"}).status_code == 400


@pytest.mark.browser
@pytest.mark.slow
def test_new_artist_view_explains_query_terms(page, model):
    with serve_site(model, None) as url:
        page.goto(f"{url}/new")
        page.get_by_label("Tags").fill("jazz, <b>qqq")
        page.get_by_label("Biography").fill("blorfing")
        expected_hints = ["Tags that the model does not know: <b>qqq", "Words that the model does not know: blorfing"]
        expect(page.locator(".hint")).to_have_text(expected_hints)
        expect(page.locator(".common-terms").first).to_have_text("In common: jazz")
        page.locator(".neighbours a").first.click()
        expect(page.locator(".hint")).to_have_count(0)
        expect(page.locator(".common-terms").first).to_contain_text("jazz")


@pytest.mark.skipif(not is_installed(), reason='needs the extra: pip install ".[encoders]"')
@pytest.mark.browser
@pytest.mark.slow
def test_uploaded_image_is_nearest_to_its_duplicate(page, media_model):
    data_directory = media_model.media.data_directory
    with serve_site(learn(load_data(data_directory), Settings(kernels=("image",))), None) as url:
        page.goto(f"{url}/new")
        page.set_input_files("input[type=file]", data_directory / "images/i7.png")
        expect(page.locator(".neighbours a").first).to_have_text("i7")
        expect(page.locator(".tile.new image")).to_have_count(1)
        expect(page.locator(".selected img")).to_have_js_property("naturalWidth", 300)
        page.set_input_files("input[type=file]", {"name": "cut.png", "mimeType": "image/png", "buffer": b"\x89PNG"})
        expect(page.get_by_role("alert")).to_contain_text("That picture is damaged")
