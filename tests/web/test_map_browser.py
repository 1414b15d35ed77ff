"""The map in headless Chromium, with slow clicks, touch input and delayed responses."""

import csv
import html
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from fastapi import FastAPI

from poe_cvx import Sources
from poe_cvx.data.items import Items
from poe_cvx.files.csv_writer import escape_formula
from poe_cvx.maps import ItemMap, save_map
from poe_cvx.maps.page import render_map_page
from poe_cvx.web.app import create_app
from web.downloads import download_text
from web.site import SCRIPT_TAG_NAME, serve_app, serve_site

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = [pytest.mark.browser, pytest.mark.slow]

PHONE_CONTEXT = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True}
with_phone_viewport = pytest.mark.parametrize("page", [PHONE_CONTEXT], indirect=True, ids=["phone"])
HOVER_WAIT_MS = 450
SVG_NAMESPACES = {"": "http://www.w3.org/2000/svg"}


@pytest.fixture
def open_map(page, model, tmp_path):
    def load_map(item_map=None, **options):
        save_map(item_map or ItemMap.of(model), tmp_path / "map.html", **options)
        page.context.set_offline(True)
        page.goto((tmp_path / "map.html").as_uri())
        page.wait_for_selector(".dot")

    return load_map


@pytest.fixture
def embedded_map(page, model, tmp_path):
    """The frame of a map at the top of a long page."""
    map_page = html.escape(render_map_page(ItemMap.of(model)))
    (tmp_path / "long.html").write_text(
        '<!doctype html><meta name="viewport" content="width=device-width"><body style="margin: 0; height: 4000px">'
        f'<iframe style="width: 100%; border: 0" srcdoc="{map_page}"></iframe>',
        encoding="utf-8",
    )
    page.goto((tmp_path / "long.html").as_uri())
    page.frames[1].wait_for_selector(".dot")
    return page.frames[1]


@pytest.fixture(scope="module")
def crowded_map(model):
    """A map of 329 items, on which names cover other items' dots."""
    tag_counts = np.random.default_rng(0).integers(1, 20, (300, 3)).tolist()
    tags = {
        f"Newcomer {index}": dict(zip(["rock", "soul", "jazz"], counts, strict=True))
        for index, counts in enumerate(tag_counts)
    }
    return ItemMap.of(model, model.place(Sources(list(tags), tags=tags)))


def swipe_fingers(page, start_positions, offset):
    """Touch the screen at `start_positions`, move every finger by `offset` in ten steps, and release."""
    cdp_session = page.context.new_cdp_session(page)
    for step in range(11):
        positions = np.array(start_positions) + np.array(offset) * step / 10
        event = {"type": "touchMove" if step else "touchStart", "touchPoints": [{"x": x, "y": y} for x, y in positions]}
        cdp_session.send("Input.dispatchTouchEvent", event)
        page.wait_for_timeout(20)
    cdp_session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def find_on_map(page, text):
    page.get_by_label("Find on the map").fill(text)
    expect(page.get_by_role("listbox")).to_be_visible()
    page.keyboard.press("Enter")


def get_centres(page, selector):
    """Return the screen centres of the elements matching `selector` after the next frame, of shape (n, 2)."""
    script = """async (selector) => {
        await new Promise(requestAnimationFrame);
        const boxes = [...document.querySelectorAll(selector)].map((part) => part.getBoundingClientRect());
        return boxes.map((box) => [box.x + box.width / 2, box.y + box.height / 2]);
    }"""
    return np.array(page.evaluate(script, selector))


def get_dot_position(page, index):
    return get_centres(page, f'.dot[data-index="{index}"]')[0]


def get_empty_position(page):
    """Return a screen position on the map's background."""
    box = page.locator(".map-plot").bounding_box()
    return box["x"] + 3, box["y"] + 3


def locate_outlined_dots(page):
    return page.locator(".dot.outlined")


def sort_items_by_isolation(model):
    """Return item indices by descending distance to the nearest other point on the map."""
    points = ItemMap.of(model).points
    return np.argsort(-np.sort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1]).tolist()


def test_html_map_is_interactive_offline(page, model, open_map):
    new_embedding = model.place(Sources(["Newcomer"], tags={"Newcomer": ["jazz"]}))
    item_map = ItemMap.of(model, new_embedding)
    open_map(item_map, colour="age", columns=["side"])
    card = page.locator(".map-card")
    expect(page.locator(".map-note")).to_have_text(item_map.caption)
    boxes = page.locator(".map-plot text").evaluate_all("all => all.map(text => text.getBoundingClientRect())")
    assert len(boxes) > 10
    for a, b in combinations(boxes, 2):
        assert any(
            a[origin] + a[size] <= b[origin] or b[origin] + b[size] <= a[origin]
            for origin, size in (("x", "width"), ("y", "height"))
        )

    page.locator("path.dot").hover(force=True)  # the only diamond marker
    expect(card.locator("h2")).to_have_text("Newcomernew")
    expect(card.locator("li")).to_have_text(
        [neighbour.name for neighbour in new_embedding.neighbours(0, 6, among=model.embedding)]
    )

    page.get_by_label("Colour by").select_option("side")
    expect(page.locator(".legend li")).to_have_text(["<i>left", "right", "(none)", "new artist"])
    page.wait_for_function(
        "() => new Set([...document.querySelectorAll('.dot')].map(d => d.getAttribute('fill'))).size === 3"
    )
    page.get_by_label("Find on the map").fill("</SCRIPT")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_text([SCRIPT_TAG_NAME])
    page.keyboard.press("Enter")
    expect(card.locator("h2")).to_have_text(SCRIPT_TAG_NAME)
    expect(page.locator(".map-plot text").first).to_have_text(f"{SCRIPT_TAG_NAME[:31]}…")


def test_viewport_follows_wheel_drag_keyboard_input(page, model, open_map):
    open_map()
    first, second = np.argsort(np.linalg.norm(ItemMap.of(model).points, axis=1))[:2]
    first_position, second_position = get_dot_position(page, first), get_dot_position(page, second)
    page.mouse.move(*first_position)
    page.mouse.wheel(0, -100)
    page.wait_for_timeout(HOVER_WAIT_MS)
    assert get_dot_position(page, first) == pytest.approx(first_position, abs=1)
    assert get_dot_position(page, second) - first_position == pytest.approx(
        2**0.25 * (second_position - first_position), abs=1
    )

    page.get_by_role("button", name="Show the whole map").click()
    page.mouse.move(*get_dot_position(page, first))
    page.mouse.down()
    page.mouse.move(first_position[0] - 100, first_position[1], steps=3)
    page.mouse.up()
    page.keyboard.press("ArrowLeft")
    assert get_dot_position(page, first) - first_position == pytest.approx([-100 + 60, 0], abs=1)
    expect(page.get_by_role("button", name="Clear")).to_have_count(0)  # a drag selects nothing
    page.keyboard.press("-")
    assert get_dot_position(page, second) - get_dot_position(page, first) == pytest.approx(
        (second_position - first_position) / 1.6, abs=1
    )


@pytest.mark.parametrize("press_duration_ms", [0, 100, 400])
def test_click_with_jitter_selects_dot(page, model, open_map, press_duration_ms):
    open_map()
    index = sort_items_by_isolation(model)[0]
    x, y = get_dot_position(page, index)
    page.mouse.move(x, y)
    page.mouse.down()
    page.wait_for_timeout(press_duration_ms)
    page.mouse.move(x + 2, y + 1)
    page.mouse.up()
    expect(page.get_by_role("button", name="Clear")).to_be_visible()
    expect(page.locator(".map-card h2")).to_have_text(model.items.names[index])


@with_phone_viewport
def test_tap_on_label_selects_item(page, model, open_map):
    unnamed_model = replace(model, items=Items.from_ids(model.items.ids))
    open_map(ItemMap.of(unnamed_model))
    names = page.locator(".map-plot text").all_text_contents()
    assert len(names) >= 6
    for name, position in zip(names[:6], get_centres(page, ".map-plot text"), strict=False):
        page.touchscreen.tap(*position)
        expect(page.locator(".map-card h2")).to_have_text(name)
        page.get_by_role("button", name="Clear").tap()
        page.evaluate("scrollTo(0, 0)")
        expect(locate_outlined_dots(page)).to_have_count(0)


@with_phone_viewport
def test_pinch_zooms_without_selecting(page, model, open_map):
    open_map(ItemMap.of(replace(model, items=Items.from_ids(model.items.ids))))
    before, (middle,) = get_centres(page, ".dot"), get_centres(page, ".map-plot")
    cdp_session = page.context.new_cdp_session(page)
    for event_type, offset in [("touchStart", 100), ("touchMove", 80), ("touchMove", 50), ("touchEnd", None)]:
        touch_points = [{"x": middle[0] + side * offset, "y": middle[1]} for side in (-1, 1) if offset]
        cdp_session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})
    assert get_centres(page, ".dot") - middle == pytest.approx((before - middle) / 2, abs=1)
    expect(locate_outlined_dots(page)).to_have_count(0)


def test_keyboard_focus_survives_card_updates(page, open_map):
    open_map(near=["a05"])
    plot, card = page.locator(".map-plot"), page.locator(".map-card")
    page.get_by_role("button", name="Show the whole map").focus()
    unfocused = plot.screenshot()
    page.keyboard.press("Tab")
    expect(plot).to_be_focused()
    assert plot.screenshot() != unfocused
    neighbour = card.locator("li").first.inner_text()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(card.locator("h2")).to_have_text(neighbour)
    expect(card.locator("h2")).to_be_focused()
    page.get_by_role("button", name="Clear").press("Enter")
    expect(plot).to_be_focused()


def test_large_map_selects_item_beyond_draw_limit(page, model, open_map):
    ids = [f"n{index}" for index in range(3100)]
    tags = {item: {"rock": 1 + index % 61, "soul": 1 + index // 61} for index, item in enumerate(ids)}
    open_map(ItemMap.of(model, model.place(Sources(ids, tags=tags))), near=["n3099"])
    expect(page.locator(".map-card h2")).to_have_text("n3099new")
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(".map-note")).to_contain_text("3000 of 3129 points are drawn")


def test_map_search_matches_list_filter_normalisation(page, model):
    names = (
        "Dr. Dre",
        "blink-182",
        "Bob Dylan",
        "Extreme",
        "R.E.M.",
        "Björk",
        "!!!",
        "Simon & Garfunkel",
        "Sly and the Family Stone",
        *model.items.names[9:29],
        "Spin Doctors",
    )
    search_box, options = page.get_by_label("Find on the map"), page.get_by_role("listbox").get_by_role("option")
    expected_indices = {
        "dr dre": 0,
        "blink 182": 1,
        "dylan bob": 2,
        "r.e.m": 4,
        "rem": 4,
        "BJORK": 5,
        "!!!": 6,
        "simon and garfunkel": 7,
        "sly & the": 8,
        "spin doctors": 29,
    }
    with serve_site(replace(model, items=Items(model.items.ids, names), keep_columns=()), None) as url:
        page.goto(url)
        for text, index in expected_indices.items():
            search_box.fill(text)
            expect(options.first).to_contain_text(names[index])
            option_names = sorted(options.evaluate_all("all => all.map(option => option.firstChild.data)"))
            page.get_by_label("Filter by name").fill(text)
            expect(page.locator(".names a")).to_have_text(option_names)
        search_box.fill("spin")
        search_box.press("Enter")
        expect(options).to_contain_text(["has no features"])
        page.get_by_label("Filter by name").clear()
        expect(page.locator(".names a")).to_have_count(30)


def test_viewport_is_restored_after_following_hover_card_link(page, site, model):
    page.goto(f"{site}/artists")
    page.get_by_role("button", name="Zoom out").click()
    zoomed_positions, index = get_centres(page, ".dot"), sort_items_by_isolation(model)[0]
    page.mouse.move(*get_dot_position(page, index))
    link = page.locator(".map-card li button").first
    nearest = model.embedding.neighbours(index)[0].name
    expect(link).to_have_text(nearest)
    page.mouse.move(*get_centres(page, ".map-card li button")[0], steps=8)
    page.wait_for_timeout(HOVER_WAIT_MS)
    expect(link).to_have_text(nearest)
    link.click(delay=100)
    expect(page.locator("h1")).to_have_text(nearest)
    page.wait_for_selector(".side-map .focused")
    page.go_back()
    page.wait_for_selector(".wide .dot")
    assert get_centres(page, ".dot") == pytest.approx(zoomed_positions, abs=1)


def test_selection_survives_stale_hover(page, site, model):
    first = sort_items_by_isolation(model)[0]
    page.goto(f"{site}/artist?id=a{first:02}")
    expect(locate_outlined_dots(page)).to_have_attribute("data-index", str(first))
    other = page.locator(".dot.strong:not(.outlined)").first.get_attribute("data-index")
    position = get_dot_position(page, other)
    page.mouse.move(*position)
    expect(locate_outlined_dots(page)).not_to_have_attribute("data-index", str(first))
    page.mouse.move(*get_empty_position(page))
    expect(locate_outlined_dots(page)).to_have_attribute("data-index", str(first))

    delayed_routes = []
    page.route("**/api/artist?*k=6", lambda route: delayed_routes.append(route))
    with page.expect_request("**/api/artist?*k=6"):
        page.mouse.move(*position)
    page.mouse.move(*get_empty_position(page))
    page.wait_for_timeout(HOVER_WAIT_MS)
    delayed_routes.pop().continue_()
    page.unroute_all()
    page.wait_for_timeout(HOVER_WAIT_MS)
    expect(locate_outlined_dots(page)).to_have_attribute("data-index", str(first))

    page.mouse.move(*position)
    page.reload()
    page.wait_for_selector(".focused")
    page.wait_for_timeout(HOVER_WAIT_MS)
    expect(locate_outlined_dots(page)).to_have_attribute("data-index", str(first))


@with_phone_viewport
def test_repeated_tag_chip_tap_maps_single_tag_in_phone_viewport(page, site):
    page.goto(f"{site}/new")
    chip = page.locator(".chip").first
    chip.tap()
    chip.tap()
    expect(page.get_by_label("Tags")).to_have_value(chip.inner_text())
    expect(page.locator(".neighbours a")).to_have_count(10)
    expect(page.locator(".neighbours a").first).to_be_in_viewport()
    expect(page.locator(".map-plot")).to_be_visible()


def test_site_works_under_path_prefix(page, model, tagger):
    parent_app, paths = FastAPI(), []
    parent_app.mount("/lab/music", create_app(model, tagger))
    page.on("request", lambda request: paths.append(request.url))
    with serve_app(parent_app) as url:
        page.goto(f"{url}/lab/music")
        page.get_by_role("button", name="Play on").click()
        page.wait_for_function("() => document.querySelector('audio').currentTime > 0")
        page.get_by_role("link", name="New artist").click()
        page.get_by_label("Tags").fill("jazz")
        page.locator(".neighbours a").first.click()
        page.wait_for_url("**/lab/music/artist?id=*")
        page.reload()
        expect(locate_outlined_dots(page)).to_have_count(1)
        expect(page.locator("[aria-current]")).to_have_text("Artists")
    assert all(path.startswith(f"{url}/lab/music") for path in paths if path.startswith("http"))


def test_ellipse_orientation_matches_covariance(page, model, open_map):
    item_map, covariances = ItemMap.of(model), np.full((29, 2, 2), np.nan)
    covariances[4] = np.array([[1, 0.9], [0.9, 1]]) * item_map.points.var() / 10
    open_map(item_map.with_ellipses(item_map.points, covariances))
    assert get_centres(page, "ellipse")[0] == pytest.approx(get_dot_position(page, 4), abs=1)
    contains_point_js = """(shape, ySign) => {
        const offset = Math.max(shape.rx.baseVal.value, shape.ry.baseVal.value) / 2, matrix = shape.getCTM();
        const point = new DOMPoint(matrix.e + offset, matrix.f + ySign * offset);
        return shape.isPointInFill(point.matrixTransform(matrix.inverse()));
    }"""
    assert [page.locator("ellipse").evaluate(contains_point_js, y_sign) for y_sign in (-1, 1)] == [True, False]


def test_click_on_name_selects_it_over_covered_dot(page, crowded_map, open_map):
    open_map(crowded_map)
    names, positions = page.locator(".map-plot text").all_text_contents(), get_centres(page, ".map-plot text")
    dot_distances = np.linalg.norm(positions[:, None] - get_centres(page, ".dot"), axis=2).min(axis=1)
    covering_indices = np.flatnonzero(dot_distances < 5)[:3]
    assert len(covering_indices)
    for index in covering_indices:
        page.mouse.move(*positions[index], steps=5)
        page.wait_for_timeout(HOVER_WAIT_MS)
        page.mouse.click(*positions[index], delay=80)
        expect(page.locator(".map-card h2")).to_have_text(f"{names[index]}new")
        page.get_by_role("button", name="Clear").click()


def test_hover_does_not_move_other_names(page, crowded_map, open_map):
    def get_name_positions():
        positions = get_centres(page, ".map-plot text:not(.strong)").round().tolist()
        return set(
            zip(page.locator(".map-plot text:not(.strong)").all_text_contents(), map(tuple, positions), strict=True)
        )

    open_map(crowded_map)
    initial_positions = get_name_positions()
    page.mouse.move(*get_dot_position(page, 200), steps=5)
    expect(page.locator(".map-card h2")).to_be_visible()
    hover_positions = get_name_positions()
    assert hover_positions <= initial_positions
    assert len(hover_positions) >= len(initial_positions) - 7  # the hovered item and its six neighbours


def test_double_click_selects_first_target(page, crowded_map, open_map):
    def double_click(position):
        page.mouse.move(*position, steps=5)
        for click_count in (1, 2):
            page.mouse.down(click_count=click_count)
            page.mouse.up(click_count=click_count)
            page.wait_for_timeout(150)

    open_map(crowded_map)
    heading, name = page.locator(".map-card h2"), page.locator(".map-plot text").first.text_content()
    double_click(get_centres(page, ".map-plot text")[0])
    expect(heading).to_have_text(f"{name}new")
    neighbour_name = page.locator(".map-card li").first.inner_text()
    double_click(get_centres(page, ".map-card li button")[0])
    expect(heading).to_have_text(neighbour_name)


def test_escape_closes_suggestions_before_clearing_selection(page, open_map):
    open_map(near=["a05"])
    page.get_by_label("Find on the map").fill("artist")
    expect(page.get_by_role("listbox")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("listbox")).to_be_hidden()
    expect(page.locator(".map-card h2")).to_have_text("Artist 5")
    page.locator("h1").click()
    page.keyboard.press("Escape")
    expect(page.locator(".map-card h2")).to_have_count(0)


def test_selection_shows_only_its_whole_region(page, crowded_map, open_map):
    covariances = np.tile(np.eye(2) * crowded_map.points.var() / 20, (len(crowded_map), 1, 1))
    open_map(crowded_map.with_ellipses(crowded_map.points, covariances))
    expect(page.locator("ellipse")).to_have_count(0)
    find_on_map(page, "artist 12")
    expect(page.locator("ellipse")).to_have_count(1)
    assert get_centres(page, "ellipse")[0] == pytest.approx(get_dot_position(page, 12), abs=1)
    region_box, plot_box = page.locator("ellipse").bounding_box(), page.locator(".map-plot").bounding_box()
    assert plot_box["y"] < region_box["y"] < plot_box["y"] + plot_box["height"] - region_box["height"]


def test_narrowed_window_keeps_every_item_in_view(page, open_map):
    open_map()
    page.get_by_label("Map. Arrow keys").press("ArrowLeft")
    page.keyboard.press("ArrowRight")
    page.set_viewport_size({"width": 375, "height": 740})
    page.wait_for_timeout(HOVER_WAIT_MS)
    x, plot_box = get_centres(page, ".dot")[:, 0], page.locator(".map-plot").bounding_box()
    assert len(x) == 29
    assert np.ptp(x) == pytest.approx(plot_box["width"], rel=0.25)


def test_embedded_map_zooms_only_with_control_key(page, embedded_map):
    initial_positions = get_centres(embedded_map, ".dot")
    page.mouse.move(*get_centres(embedded_map, ".map-plot")[0])
    page.mouse.wheel(0, 100)
    page.wait_for_function("scrollY === 100")
    expect(embedded_map.locator(".map-scroll-hint")).to_contain_text("Ctrl")
    assert np.ptp(get_centres(embedded_map, ".dot")) == pytest.approx(np.ptp(initial_positions))
    page.wait_for_timeout(HOVER_WAIT_MS)
    page.keyboard.down("Control")
    page.mouse.wheel(0, 400)
    page.wait_for_timeout(HOVER_WAIT_MS)
    assert np.ptp(get_centres(embedded_map, ".dot"), axis=0) == pytest.approx(
        np.ptp(initial_positions, axis=0) / 2, abs=1
    )
    assert page.evaluate("scrollY") == 100


@with_phone_viewport
def test_embedded_map_pans_only_with_two_fingers(page, embedded_map):
    (centre,) = get_centres(embedded_map, ".map-plot")
    embedded_map.get_by_role("button", name="Zoom out").tap()
    initial_positions = get_centres(embedded_map, ".dot")
    swipe_fingers(page, [centre - [50, 0], centre + np.array([50, 0])], [0, -40])
    panned_positions = get_centres(embedded_map, ".dot")
    assert (panned_positions - initial_positions).mean(axis=0) == pytest.approx([0, -40], abs=3)
    assert page.evaluate("scrollY") == 0
    swipe_fingers(page, [centre], [0, -150])
    page.wait_for_function("scrollY > 100")
    assert get_centres(embedded_map, ".dot") == pytest.approx(panned_positions)


def test_csv_download_holds_every_position(page, model, open_map):
    names = ("=1+1", 'a,"b";@c', "-2.5", *model.items.names[3:])
    item_map = ItemMap.of(replace(model, items=replace(model.items, names=names)))
    open_map(item_map, colour="side", near=["a05"])
    rows = list(csv.DictReader(download_text(page, page.get_by_label("Download CSV")).splitlines()))
    assert list(rows[0]) == ["name", "x", "y", "side"]
    assert [row["name"] for row in rows] == [escape_formula(name) for name in item_map.items.names]
    assert np.array([[row["x"], row["y"]] for row in rows], float) == pytest.approx(item_map.points, rel=1e-5)


def test_svg_download_is_labelled_figure(page, model, open_map):
    item_map = ItemMap.of(model)
    open_map(item_map, colour="side")
    svg = ElementTree.fromstring(download_text(page, page.get_by_label("Download SVG")))
    assert len(svg.findall("svg//circle", SVG_NAMESPACES)) == 29
    assert {*item_map.axis_labels, "<i>left", "right", "Artist 12"} <= set(svg.itertext())


def test_svg_download_from_server_embeds_pictures(page, media_model):
    with serve_site(media_model, None) as url:
        page.goto(url)
        page.wait_for_selector(".tile")
        svg = ElementTree.fromstring(download_text(page, page.get_by_label("Download SVG")))
    assert {image.get("href")[:15] for image in svg.iterfind(".//image", SVG_NAMESPACES)} == {"data:image/jpeg"}


def test_map_without_columns_offers_clusters(page, media_model, open_map):
    open_map(ItemMap.of(media_model, media=False))
    page.get_by_label("Colour by").select_option("cluster")
    expect(page.locator(".legend li").first).to_have_text("A")


def test_explorer_restores_saved_settings(page, site):
    page.goto(f"{site}/artists")
    restore_js = """async () => {
        const { MapExplorer } = await import("./maps/explorer.js");
        const getJson = async (path) => (await fetch(`api/${path}`)).json();
        const getLayout = (name) => getJson(`layout?name=${name}`);
        const explorer = new MapExplorer(await getJson("map"), { neighbours: () => [], getLayout });
        await explorer.applySettings({ colour: "none", layout: "neighbours" });
        await explorer.applySettings({ colour: "removed column" });
        return [explorer.settings, [...explorer.element.querySelectorAll("select")].map(({ value }) => value)];
    }"""
    assert page.evaluate(restore_js) == [{"colour": "none", "layout": "neighbours"}, ["none", "neighbours"]]
