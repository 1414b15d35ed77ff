"""The state of the served page after a reload or Back, and its keyboard, contrast and phone layout."""

import pytest
from audio.clips import write_clip

from web.interactions import (
    PHONE_CONTEXT,
    drop_file,
    expect,
    expect_current_song,
    expect_status,
    locate_button,
    locate_search_inputs,
)
from web.site import serve_site

pytestmark = [pytest.mark.browser, pytest.mark.slow]

CURRENT_TIME_JS = "document.querySelector('#player audio').currentTime"
# The WCAG contrast ratio of each element that has text of its own, against its nearest opaque background.
CONTRAST_RATIOS_JS = """() => {
    const getLuminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
        .map((value) => (value <= 10 ? value / 3294 : (value / 269 + 0.0521) ** 2.4))
        .reduce((sum, value, index) => sum + value * [0.2126, 0.7152, 0.0722][index], 0.05);
    const getBackground = (element, colour = getComputedStyle(element).backgroundColor) =>
        colour.startsWith("rgba") ? getBackground(element.parentElement) : colour;
    const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
    return [...document.querySelectorAll("body *")].filter((element) => element.offsetParent && hasText(element))
        .map((element) => {
            const ratio = getLuminance(getComputedStyle(element).color) / getLuminance(getBackground(element));
            return [Math.max(ratio, 1 / ratio), element.outerHTML];
        });
}"""


@pytest.fixture(scope="module")
def media_site(media_model):
    with serve_site(media_model, None) as url:
        yield url


def test_reload_restores_radio_with_feedback(looping_page, site):
    status = looping_page.locator(".playing")
    looping_page.goto(f"{site}/?word=bright+90s")
    for name in ("Play on", "More like this", "Next song"):
        locate_button(looping_page, name).click()
    expect(locate_button(looping_page, "Previous song")).to_be_enabled()
    locate_button(looping_page, "Less like this").click()
    expect(status).to_contain_text("more like 1 song · less like 1 song · next is")
    looping_page.wait_for_function(f"() => {CURRENT_TIME_JS} > 0.2")
    locate_button(looping_page, "Pause").click()
    looping_page.get_by_label("Volume").press("ArrowLeft")
    expected_status, expected_time = status.text_content(), looping_page.evaluate(CURRENT_TIME_JS)

    looping_page.reload()
    expect(status).to_have_text(expected_status)
    expect(looping_page.get_by_label("Volume")).to_have_value("0.95")
    assert looping_page.evaluate(CURRENT_TIME_JS) == pytest.approx(expected_time, abs=0.1)
    locate_button(looping_page, "Play").click()
    locate_button(looping_page, "Next song").click()
    expect_current_song(looping_page, expected_status.partition("next is ")[2])
    with looping_page.expect_request(lambda request: request.url.count("more=") == 2 and "less=" in request.url):
        locate_button(looping_page, "More like this").click()


def test_reload_does_not_skip_unplayable_song(looping_page, site):
    looping_page.goto(f"{site}/artist?id=a02")
    locate_button(looping_page, "Play on").click()
    expect_current_song(looping_page, "Canção 4")
    looping_page.route("**/audio?id=s4", lambda route: route.fulfill(status=400))
    looping_page.reload()
    expect(looping_page.locator(".playing")).to_contain_text("Cannot play this song")
    locate_button(looping_page, "Next song").click()
    expect_current_song(looping_page, "Canção 5")


def test_reload_restores_map_settings(page, site):
    page.goto(f"{site}/artists")
    page.get_by_label("Colour by").select_option("age")
    page.get_by_label("Layout").select_option("neighbours")
    expect(page.locator(".map-note")).to_contain_text("t-SNE")
    expected_legend = page.locator(".legend").text_content()
    page.reload()
    expect(page.locator(".map-note")).to_contain_text("t-SNE")
    expect(page.locator(".legend")).to_have_text(expected_legend)
    expect(page.get_by_label("Colour by")).to_have_value("age")


@pytest.mark.parametrize("page", [PHONE_CONTEXT, {"viewport": {"width": 1280, "height": 720}}], indirect=True)
def test_back_restores_position_of_filtered_list(page, site):
    link = page.locator(".names").get_by_role("link", name="Artist 12")
    page.goto(f"{site}/artists")
    page.wait_for_selector(".dot")
    page.get_by_label("Filter by name").click()
    page.keyboard.type("artist 12", delay=30)
    expect_status(page, "1 artist matching “artist 12”")
    link.hover()
    expected_y = link.bounding_box()["y"]
    link.click()
    expect(page.locator("h1")).to_have_text("Artist 12")
    for navigate in (page.go_back, page.reload):
        navigate()
        page.wait_for_selector(".wide .dot")
        expect(link).to_be_in_viewport()
        assert link.bounding_box()["y"] == pytest.approx(expected_y, abs=2)


def test_history_restores_result_of_each_dropped_file(page, media_site, tmp_path):
    names, expected_names = page.locator(".neighbours a"), {}
    page.goto(f"{media_site}/new")
    page.wait_for_selector(".tile")
    for file_name, is_bright in (("low.wav", False), ("high.wav", True)):
        drop_file(page, write_clip(tmp_path / file_name, bright=is_bright))
        expect(page.locator(".selected:has(~ .panel)")).to_have_text(file_name)
        expected_names[file_name] = names.all_inner_texts()
    assert expected_names["low.wav"] != expected_names["high.wav"]
    names.first.click()
    expect(page.locator("h1")).to_have_text(expected_names["high.wav"][0])
    for navigate, file_name in ((page.go_back, "high.wav"), (page.go_back, "low.wav"), (page.reload, "low.wav")):
        navigate()
        expect(page.locator(".selected")).to_have_text(file_name)
        expect(names).to_have_text(expected_names[file_name])
        expect(page.locator(".selected button")).to_have_count(0 if navigate == page.reload else 1)


@pytest.mark.parametrize("page", [PHONE_CONTEXT], indirect=True)
def test_phone_shows_new_artist_result_without_scrolling(page, site):
    page.goto(f"{site}/new")
    page.get_by_label("Tags").tap()
    page.keyboard.type("qqq", delay=30)
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    page.keyboard.type(", jazz", delay=30)
    expect(page.locator(".neighbours a").first).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("page", [{"viewport": {"width": 667, "height": 320}}], indirect=True)
def test_upload_result_is_scrolled_into_view(page, media_site, tmp_path):
    (tmp_path / "notes.wav").write_text("notes")
    page.goto(f"{media_site}/new")
    page.set_input_files("input[type=file]", write_clip(tmp_path / "new.wav"))
    expect(page.locator(".neighbours a").first).to_be_in_viewport(ratio=1)
    page.set_input_files("input[type=file]", tmp_path / "notes.wav")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)


def test_slash_focuses_search_input_from_every_view(page, site):
    expected_labels = {
        "/artist?id=a03": "Find on the map",
        "/artist?id=a29": "Filter by name",
        "/artists": "Filter by name",
        "/song?id=s4": "Sounds like",
    }
    for path, label in expected_labels.items():
        page.goto(site + path, wait_until="networkidle")
        page.keyboard.press("/")
        expect(page.get_by_label(label)).to_be_focused()
    expect(locate_search_inputs(page)[0]).to_have_value("")


def test_text_contrast_meets_wcag_aa(page, site):
    for path in ("/artist?id=a03", "/song?id=s4", "/?word=bright,+no+noise,+qqq", "/new#tags=qqq"):
        page.goto(site + path, wait_until="networkidle")
        ratios = page.evaluate(CONTRAST_RATIOS_JS)
        assert len(ratios) > 10
        assert [markup for ratio, markup in ratios if ratio < 4.5] == []
