"""The served page, in headless Chromium."""

import re
from urllib.parse import quote

import pytest

from poe_cvx.maps import ItemMap
from web.site import HTML_MARKUP_NAME, SCRIPT_TAG_NAME, URL_UNSAFE_ID, serve_site

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = [pytest.mark.browser, pytest.mark.slow]

AUDIO_ELEMENT_JS = "document.querySelector('audio')"


def locate_song_titles(page):
    return page.locator(".songs h2")


def get_ranked_titles(tagger, words=(), **query):
    return [hit.song.title for hit in tagger.index.search(list(map(tagger.vocabulary.find_word, words)), **query).hits]


def test_keyboard_search_updates_browser_history(page, site, tagger):
    page.goto(site)
    expect(page.get_by_role("status")).to_have_text("24 songs")
    page.get_by_label("Sounds like").press_sequentially("bri")
    expect(page.get_by_role("option")).to_have_text(["brightemotion"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(locate_song_titles(page)).to_have_text(get_ranked_titles(tagger, ["bright"]))
    expect(page.get_by_label("Sounds like")).to_be_focused()

    page.keyboard.press("Tab")
    page.keyboard.type("199")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("20 songs matching “199”, ranked by bright")
    page.get_by_role("link", name="Next").press("Enter")
    second_page = get_ranked_titles(tagger, ["bright"], metadata="199", offset=10)
    expect(locate_song_titles(page)).to_have_text(second_page)
    expect(page).to_have_url(f"{site}/?word=bright&text=199&page=2")
    page.reload()
    expect(locate_song_titles(page)).to_have_text(second_page)
    page.go_back()
    page.go_back()
    expect(locate_song_titles(page)).to_have_text(get_ranked_titles(tagger, ["bright"]))
    expect(page.get_by_label("Title, artist")).to_have_value("")


def test_song_view_renders_details_with_escaped_names(page, site, tagger):
    page.goto(f"{site}/song?id={quote(URL_UNSAFE_ID, safe='')}")
    expect(locate_song_titles(page)).to_have_text(get_ranked_titles(tagger, like=1, limit=5))
    page.get_by_role("link", name=SCRIPT_TAG_NAME, exact=True).and_(page.locator("h2 a")).click()
    expect(page.locator("h1")).to_have_text(SCRIPT_TAG_NAME)
    expect(page.locator(".lead .credits")).to_have_text(f"{SCRIPT_TAG_NAME} · {HTML_MARKUP_NAME} · 1990")
    widths = {
        bar.locator("a").inner_text(): bar.locator("i").bounding_box()["width"] for bar in page.locator(".bar").all()
    }
    width_fractions = [widths[label] / sum(widths.values()) for label in tagger.vocabulary.labels]
    assert width_fractions == pytest.approx(tagger.index.get_multinomial(0), abs=0.01)
    page.locator(".lead .review").get_by_role("link", name="deep").click()
    expect(locate_song_titles(page)).to_have_text(get_ranked_titles(tagger, ["deep"]))


def test_radio_plays_across_pages_to_end_of_queue(page, site):
    page.goto(site)
    current_title = page.locator(".playing a")
    page.get_by_role("button", name="Play on").click()
    page.wait_for_function(f"() => {AUDIO_ELEMENT_JS}.currentTime > 0")
    page.evaluate(f"{AUDIO_ELEMENT_JS}.pause(); {AUDIO_ELEMENT_JS}.currentTime = 1.25")
    page.wait_for_function(f"() => !{AUDIO_ELEMENT_JS}.seeking && {AUDIO_ELEMENT_JS}.currentTime === 1.25")
    page.get_by_role("link", name="Next").click()  # the queue persists across views
    page.evaluate(f"{AUDIO_ELEMENT_JS}.defaultPlaybackRate = 16; {AUDIO_ELEMENT_JS}.play()")
    expect(current_title).to_have_text("Canção 23")
    expect(page.locator(".playing")).to_contain_text("Cannot play this song")
    page.get_by_role("button", name="Play Canção 12").click()
    expect(current_title).to_have_text("Canção 12")
    expect(page.get_by_role("button", name="Next song")).to_be_disabled()


def test_artist_view_shows_neighbours(page, site, model):
    names = page.locator(".neighbours a")
    page.goto(f"{site}/artist?id=a01")
    expect(page.locator("h1")).to_have_text(HTML_MARKUP_NAME)
    nearest = model.embedding.neighbours("a01")
    expect(names).to_have_text([neighbour.name for neighbour in nearest])
    expect(page.locator(".kernel-fractions").first).to_have_attribute(
        "title", re.compile(f"tag {nearest[0].shares['tag']:.0%}")
    )
    expect(locate_song_titles(page)).to_have_text(["Canção 2", "Canção 3"])
    expect(page.locator(".map-plot text").first).to_have_text(f"{HTML_MARKUP_NAME[:31]}…")


def test_new_artist_view_embeds_typed_text(page, site, model):
    names = page.locator(".neighbours a")
    page.goto(f"{site}/artist?id=a01")
    page.get_by_role("link", name="New artist").click()
    page.get_by_label("Tags").fill("qqq")
    expect(page.get_by_role("alert")).to_contain_text("knows none of these words")
    page.get_by_label("Biography").fill("They play funk and jazz.")
    expected_names = [
        neighbour.name for neighbour in model.place_one(text="funk jazz They play").neighbours(0, among=model.embedding)
    ]
    expect(names).to_have_text(expected_names)
    expect(page.get_by_text("Tags that the model does not know: qqq")).to_be_visible()
    expect(page.locator(".map-plot text").first).to_have_text("New artist")
    names.first.click()
    expect(page.locator("h1")).to_have_text(expected_names[0])
    page.go_back()
    expect(page.get_by_label("Biography")).to_have_value("They play funk and jazz.")
    expect(names).to_have_text(expected_names)


def test_edge_case_views_render_within_phone_width(page, site):
    page.set_viewport_size({"width": 340, "height": 700})
    expected_text_by_path = {
        "/?text=zzz": "Check the spelling",
        "/?word=brigt": "did you mean bright?",
        "/?page=9": "The last page is 3",
        "/song?id=s0": "Semantic multinomial",
        "/song?id=qqqq": "No indexed song",
        "/songs": "no page at this address",
        "/a/deeper/one/": "Start again",
        "/?page=abc": "Page 1 of 3",
        "/artists?page=-1": "30 artists",
        "/?like=qqqq": "like qqqq",
        "/artist?id=a29": "no neighbours",
        "/artist?id=Stranger": "2 songs",
        "/artist?id=a00": "of the variance",
    }
    for path, text in expected_text_by_path.items():
        page.goto(site + path)
        expect(page.locator("main")).to_contain_text(text)
        assert page.evaluate("document.documentElement.scrollWidth") == 340, path


def test_site_works_without_tagger(page, model):
    sections = page.get_by_role("navigation", name="Sections").get_by_role("link")
    with serve_site(model, None) as url:
        page.goto(url)
        expect(sections).to_have_text(["Artists", "New artist"])
        page.locator(".dot").last.hover(force=True)  # the most compared item is drawn on top
        nearest = model.embedding.neighbours(int(ItemMap.of(model).prominence[0]), 6)
        expect(page.locator(".map-card li")).to_have_text([neighbour.name for neighbour in nearest])
        page.get_by_label("Find on the map").fill("artist 12")
        page.get_by_role("option", name="Artist 12").click()
        expect(page.locator("h1")).to_have_text("Artist 12")


def test_tagger_only_site_works_until_server_stops(page, tagger):
    sections = page.get_by_role("navigation", name="Sections").get_by_role("link")
    with serve_site(None, tagger) as url:
        page.goto(url)
        expect(sections).to_have_text(["Songs"])
        page.get_by_role("link", name="a02").first.click()
        expect(locate_song_titles(page)).to_have_text(["Canção 4", "Canção 5"])
    sections.click()
    expect(page.get_by_role("alert")).to_contain_text("still running")
