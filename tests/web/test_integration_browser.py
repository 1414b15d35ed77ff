"""Paths through the whole application: the text encoder, a dropped sound, and a path prefix."""

import pytest
import soundfile
from audio.clips import get_clip_options, make_clip
from fastapi import FastAPI
from fastapi.responses import Response

from poe_cvx.encoders.checkpoints import is_installed
from poe_cvx.encoders.encoder import Encoder
from poe_cvx.server.http_server import HttpServer
from web.interactions import drop_file, expect, expect_status, locate_button, locate_search_inputs
from web.site import serve_app, serve_site

pytestmark = [pytest.mark.browser, pytest.mark.slow]

PATH_PREFIX = "/lab/music"
IS_PLAYING_JS = "() => [...document.querySelectorAll('audio')].some((audio) => !audio.paused && audio.currentTime > 0)"


def mount_under_prefix(app):
    parent_app = FastAPI()
    parent_app.mount(PATH_PREFIX, app)
    return parent_app


def proxy_under_prefix(app):
    """Strip the prefix as a reverse proxy does, so that `app` is not told of it."""

    async def forward_request(scope, receive, send):
        if scope["type"] != "http":
            await app(scope, receive, send)
        elif scope["path"].startswith(f"{PATH_PREFIX}/"):
            await app(scope | {"path": scope["path"].removeprefix(PATH_PREFIX)}, receive, send)
        else:
            await Response(status_code=404)(scope, receive, send)

    return forward_request


@pytest.mark.skipif(not is_installed(), reason='needs the extra: pip install ".[encoders]"')
def test_synonym_ranks_songs_as_its_vocabulary_word(page, site, tagger, monkeypatch):
    monkeypatch.delenv("POE_CVX_SYNONYMS")
    tagger.vocabulary.find_synonym("loud", Encoder.named("text"))  # loading PyTorch can exceed the browser's timeout
    page.goto(f"{site}/?word=bright,+no+noise")
    expect_status(page, "24 songs, ranked by bright + not noise")
    expected_titles = page.locator(".songs h2").all_inner_texts()
    page.goto(site)
    locate_search_inputs(page)[0].press_sequentially("something sunny, no hiss\n", delay=30)
    expect_status(page, "24 songs, ranked by bright (for “sunny”) + not noise (for “hiss”)")
    expect(page.locator(".songs h2")).to_have_text(expected_titles)


def test_dropped_stereo_mp3_is_nearest_to_similar_sounds(page, media_model, tmp_path):
    samples = make_clip(99, rate=44100, **get_clip_options(3))
    soundfile.write(tmp_path / "new.mp3", samples[:, None] * [1, 0.8], 44100)
    with serve_site(media_model, None) as url:
        page.goto(url)
        page.wait_for_selector(".tile")
        drop_file(page, tmp_path / "new.mp3")
        expect(page.locator(".neighbours a")).to_have_count(10)
        assert set(page.locator(".neighbours a").all_inner_texts()[:3]) == {"i3", "i7", "i11"}
        locate_button(page, "Play new.mp3").click()
        page.wait_for_function(IS_PLAYING_JS)


@pytest.mark.parametrize("add_prefix", [mount_under_prefix, proxy_under_prefix])
def test_serve_works_under_path_prefix(looping_page, run, small_model, tagger, tmp_path, monkeypatch, add_prefix):
    page, apps, failed_urls = looping_page, [], []
    tagger.save(tmp_path / "songs.tagger")
    with monkeypatch.context() as patch:
        patch.setattr(HttpServer, "run", lambda _, app: apps.append(app))
        run("serve", "--port", 0, "--model", small_model, "--tagger", tmp_path / "songs.tagger")
    page.on("response", lambda response: response.status >= 400 and failed_urls.append(response.url))
    with serve_app(add_prefix(*apps)) as url:
        page.goto(f"{url}{PATH_PREFIX}/")
        locate_search_inputs(page)[0].press_sequentially("bright 90s\n", delay=30)
        expect_status(page, "20 songs from the 1990s, ranked by bright")
        locate_button(page, "Play on").click()
        page.wait_for_function(IS_PLAYING_JS)
        page.locator(".playing a").click()
        page.locator(".lead .credits a").click()
        page.wait_for_selector(".dot")
        assert page.url.startswith(f"{url}{PATH_PREFIX}/artist?id=")
        page.reload()
        locate_button(page, "Play").click()
        page.wait_for_function(IS_PLAYING_JS)
        page.get_by_role("link", name="New artist").click()
        page.get_by_role("button", name="jazz").click()
        expect(page.locator(".neighbours a")).to_have_count(10)
        assert failed_urls == []
        page.goto(f"{url}{PATH_PREFIX}/no/such/page")
        page.get_by_role("link", name="Start again").click()
        expect_status(page, "24 songs")
