"""Helpers that drive the participant's page in Chromium at a person's pace."""

from playwright.sync_api import expect

PHONE_DEVICE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
DEBOUNCE_WAIT_MS = 300  # longer than DEBOUNCE_MS in survey.js


def start_survey(page, url):
    page.goto(url)
    page.get_by_role("button", name="Start").click(delay=60)
    expect(page.locator(".question")).to_be_visible()
    page.wait_for_timeout(DEBOUNCE_WAIT_MS)


def wait_for_question(page, answer_count):
    """Wait until the next question accepts an answer."""
    expect(page.locator("header")).to_contain_text(f"{answer_count} of ")
    expect(page.locator(".question [aria-disabled=true]")).to_have_count(0)
    page.wait_for_timeout(DEBOUNCE_WAIT_MS)
