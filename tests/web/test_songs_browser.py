"""The song views in Chromium, with keyboard input, delayed responses, missing files and a phone viewport."""

import re

import pytest

from web.interactions import (
    PHONE_CONTEXT,
    expect,
    expect_current_song,
    expect_status,
    locate_button,
    locate_search_inputs,
    locate_word_chip,
)

pytestmark = [pytest.mark.browser, pytest.mark.slow]

SEARCH_URL_PATTERN = re.compile(r"/api/search\?")


def test_search_response_preserves_typed_input(page, site):
    page.goto(site)
    word_input, text_input = locate_search_inputs(page)
    text_input.click()
    page.keyboard.type("cancao\n")
    expect_status(page, "23 songs matching “cancao”")
    page.keyboard.type(" 1995")
    expect(text_input).to_have_value("cancao 1995")

    delayed_routes = []
    page.route(SEARCH_URL_PATTERN, lambda route: delayed_routes.append(route), times=1)
    word_input.click()
    with page.expect_request(SEARCH_URL_PATTERN):
        page.keyboard.type("bright\n")
    page.keyboard.type(" no")
    delayed_routes[0].continue_()
    expect_status(page, "2 songs matching “cancao 1995”, ranked by bright")
    page.keyboard.type("ise")
    expect(word_input).to_have_value("bright noise")


def test_word_selection_extends_current_form_state(page, site):
    page.goto(f"{site}/?text=1995")
    word_input, text_input = locate_search_inputs(page)
    word_input.press_sequentially("bright pure t")
    page.get_by_role("option", name="pure tone").click()
    expect_status(page, "2 songs matching “1995”, ranked by bright + pure tone")
    text_input.clear()
    locate_word_chip(page, "bright").click()
    expect_status(page, "24 songs, ranked by pure tone")
    word_input.press("End")
    page.keyboard.type(" 90s")
    text_input.press_sequentially("album")
    locate_word_chip(page, "deep").click()
    expect_status(page, "19 songs from the 1990s, matching “album”, ranked by pure tone + deep")
    page.go_back()
    expect(word_input).to_have_value("pure tone")
    expect(text_input).to_have_value("")


def test_sentence_query_displays_parsed_conditions(page, site):
    page.goto(site)
    locate_search_inputs(page)[0].press_sequentially("a brighter song, no noise or vocals, from the 90s\n")
    expect(page.locator(".conditions a")).to_have_text(["bright \u00d7", "not noise \u00d7", "from the 1990s \u00d7"])
    expect(page.locator(".notice")).to_have_text("Left out “no vocals”: the tagger has no word “vocals”.")
    expect(page.locator(".songs > li").nth(6)).to_contain_text("The good matches end here")
    expect(page.locator(".song:not(:has(.unmatched))")).to_have_count(6)
    page.get_by_role("link", name="Remove bright").click()
    expect_status(page, "20 songs from the 1990s, ranked by not noise")


def test_sentence_query_ranks_by_named_song(page, site, tagger):
    page.goto(site)
    locate_search_inputs(page)[0].press_sequentially("something bright like cancao 4\n", delay=30)
    expect_status(page, "23 songs, ranked by bright + like “Canção 4”")
    page.get_by_role("link", name="Remove bright").click()
    expect(page.locator(".songs h2")).to_have_text([hit.song.title for hit in tagger.index.search(like=4).hits])


@pytest.mark.parametrize("negation", ["not brighter", "no emotions"])
def test_word_chip_replaces_its_negation(page, site, negation):
    page.goto(site)
    word_input, _ = locate_search_inputs(page)
    word_input.press_sequentially(f"{negation}, noise\n", delay=30)
    expect(page.locator(".conditions a")).to_have_count(2)
    locate_word_chip(page, "bright").click()
    expect_status(page, "24 songs, ranked by bright + noise")
    expect(word_input).to_have_value("bright, noise")


def test_typo_correction_preserves_like_parameter(page, site):
    page.goto(f"{site}/song?id=s4")
    page.get_by_role("link", name="More similar songs").click()
    word_input, _ = locate_search_inputs(page)
    word_input.press_sequentially("depe\n")
    expect(page.get_by_role("alert")).to_contain_text("no word “depe”")
    page.keyboard.press("Backspace")
    page.keyboard.press("Backspace")
    page.keyboard.type("ep\n")
    expect_status(page, "23 songs, ranked by deep + likeness to Canção 4")
    word_input.fill("brigt")
    word_input.press("Enter")
    page.get_by_role("alert").get_by_role("link", name="bright").click()
    expect_status(page, "23 songs, ranked by bright + likeness to Canção 4")


def test_radio_skips_missing_file_in_both_directions(looping_page, site):
    looping_page.route(re.compile(r"/audio\?id=s11$"), lambda route: route.fulfill(status=400))
    looping_page.goto(f"{site}/?page=2")
    locate_button(looping_page, "Play on").click()
    expect_current_song(looping_page, "Canção 10")
    for name, title in {"Next song": "Canção 12", "Previous song": "Canção 10"}.items():
        locate_button(looping_page, name).click()
        expect_current_song(looping_page, title)
        expect(looping_page.locator(".playing")).to_contain_text("Skipped Canção 11")
    expect(locate_button(looping_page, "Pause")).to_be_focused()


def test_radio_retries_failed_request(looping_page, site):
    looping_page.goto(site)
    expect_status(looping_page, "24 songs")
    looping_page.route(SEARCH_URL_PATTERN, lambda route: route.abort(), times=1)
    locate_button(looping_page, "Play on").click()
    expect(looping_page.locator(".playing")).to_contain_text("Waiting for more songs")
    expect(looping_page.locator(".playing")).to_contain_text("Radio: all songs")


@pytest.mark.parametrize(("button_name", "expect_similar"), [("More like this", True), ("Less like this", False)])
def test_radio_applies_feedback_without_repeats(looping_page, site, button_name, expect_similar):
    def get_current_song_index():
        return int(looping_page.locator(".playing a").inner_text().split()[-1])

    looping_page.goto(f"{site}/?word=bright+90s")
    locate_button(looping_page, "Play on").click()
    played_indices = [get_current_song_index()]
    locate_button(looping_page, button_name).click()
    for step in range(3):
        if expect_similar or step:
            locate_button(looping_page, "Next song").click()
        expect(looping_page.locator(".playing a")).not_to_have_text(f"Canção {played_indices[-1]}")
        played_indices.append(get_current_song_index())
    assert len(set(played_indices)) == 4
    assert [song // 2 % 4 == played_indices[0] // 2 % 4 for song in played_indices[1:]] == [
        expect_similar
    ] * 3  # artists a and a + 4 are similar


def test_feedback_on_single_song_keeps_search(looping_page, site):
    looping_page.goto(f"{site}/?word=not+bright,+90s")
    locate_button(looping_page, "Play Canção 4").click()
    expect(locate_button(looping_page, "Next song")).to_be_disabled()
    locate_button(looping_page, "More like this").click()
    expect(looping_page.locator(".playing")).to_contain_text("Radio: not bright, from the 1990s · more like 1 song")
    played_indices = []
    for _ in range(5):
        with looping_page.expect_request(re.compile(r"/audio\?")) as audio_request:
            locate_button(looping_page, "Next song").click()
        played_indices.append(int(audio_request.value.url.partition("id=s")[2]))
    assert all(index < 20 and index // 2 % 2 == 0 for index in played_indices)  # odd artists are bright


def test_feedback_after_title_lookup_uses_all_songs(looping_page, site):
    looping_page.goto(f"{site}/?text=cancao+14")
    for name in ("Play Canção 14", "More like this"):
        locate_button(looping_page, name).click()
    expect(looping_page.locator(".playing")).to_contain_text("Radio: all songs · more like 1 song · next is")


def test_keyboard_shortcuts_move_focus(looping_page, site):
    looping_page.goto(site)
    locate_search_inputs(looping_page)[1].click()
    for key in ("Tab", "Tab", "Enter"):  # Search, Play on
        looping_page.keyboard.press(key)
    expect(locate_button(looping_page, "Pause")).to_be_visible()
    for key in ("Tab", "Enter", "Enter"):  # Skip to the pages, Next
        looping_page.keyboard.press(key)
    expect(looping_page.locator(".pager")).to_contain_text("Page 2 of 3")
    for key in ("p", "Space"):
        looping_page.keyboard.press(key)
    expect(locate_button(looping_page, "Play")).to_be_focused()
    looping_page.keyboard.type("/pn")
    expect(locate_search_inputs(looping_page)[0]).to_have_value("pn")


def test_history_navigation_restores_scroll_position(page, site):
    def scroll_by(delta_y):
        before = page.evaluate("scrollY")
        page.mouse.wheel(0, delta_y)
        page.wait_for_function("(y) => scrollY === y", arg=before + delta_y)

    def expect_scroll_position(scroll_y, heading):
        expect(page.locator("h1")).to_have_text(heading)
        page.wait_for_function("(y) => scrollY === y", arg=scroll_y)

    page.set_viewport_size({"width": 1200, "height": 500})
    page.goto(site)
    expect_status(page, "24 songs")
    scroll_by(300)
    page.get_by_role("link", name="Canção 3").click()
    expect_scroll_position(0, "Canção 3")
    scroll_by(200)
    page.go_back()
    expect_scroll_position(300, "Songs")
    scroll_by(100)
    page.go_forward()
    expect_scroll_position(200, "Canção 3")
    scroll_by(50)
    page.reload()
    expect_scroll_position(250, "Canção 3")
    page.go_back()
    expect_scroll_position(400, "Songs")


@pytest.mark.parametrize("page", [PHONE_CONTEXT], indirect=True)
def test_phone_layout_has_large_touch_targets(looping_page, site):
    looping_page.goto(site)
    looping_page.get_by_text("words to search by").tap()
    expect(locate_word_chip(looping_page, "bright")).to_be_in_viewport()
    locate_word_chip(looping_page, "bright").tap()
    expect_status(looping_page, "24 songs, ranked by bright")
    locate_button(looping_page, "Play on").tap()
    locate_button(looping_page, "Pause").tap()
    targets = looping_page.locator(
        ":is(a, button, input, summary):not(.skip, .review a, .credits a, .playing a):visible"
    )
    sizes = targets.evaluate_all(
        "(all) => all.map((element) => [element.offsetWidth, element.offsetHeight, element.outerHTML])"
    )
    assert len(sizes) > 40
    assert [markup for *size, markup in sizes if min(size) < 44] == []
    seek_slider = looping_page.get_by_label("Position in the song")
    width = seek_slider.bounding_box()["width"]
    assert width > 250
    looping_page.wait_for_function("() => document.querySelector('audio').duration > 0")
    seek_slider.tap(position={"x": 0.75 * width, "y": 22})
    played_fraction = looping_page.evaluate("(audio = document.querySelector('audio')).currentTime / audio.duration")
    assert played_fraction == pytest.approx(0.75, abs=0.05)
    assert looping_page.evaluate("document.documentElement.scrollWidth") == 375
