"""Locators, assertions and input that the browser tests of the served page share."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

PHONE_CONTEXT = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


def locate_search_inputs(page):
    return page.get_by_label("Sounds like"), page.get_by_label("Title, artist")


def locate_word_chip(page, label):
    return page.locator(".vocabulary").get_by_role("link", name=label)


def locate_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def expect_status(page, status):
    expect(page.get_by_role("status")).to_have_text(status)


def expect_current_song(page, title):
    expect(page.locator(".playing a")).to_have_text(title)


def drop_file(page, path):
    """Drag the file `path` across the page and drop it, through the browser's input pipeline."""
    session = page.context.new_cdp_session(page)
    drag_data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for event_type, y in (("dragEnter", 100), ("dragOver", 200), ("dragOver", 300), ("drop", 300)):
        session.send("Input.dispatchDragEvent", {"type": event_type, "x": 200, "y": y, "data": drag_data})
        page.wait_for_timeout(50)
