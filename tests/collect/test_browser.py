"""The survey's pages, in Chromium."""

import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect
from web.site import HTML_MARKUP_NAME

from collect.browsing import DEBOUNCE_WAIT_MS, PHONE_DEVICE, wait_for_question
from collect.helpers import RESEARCHER_SECRET, SurveyClient, choose_by_hue, find_nearest_hue, query_store, serve_survey
from poe_cvx.collect.service import SurveyService
from poe_cvx.tagger.sheets import read_sheets

pytestmark = [pytest.mark.browser, pytest.mark.slow]
without_jobs = pytest.mark.usefixtures("no_background_jobs")


def test_image_survey_end_to_end_produces_a_report(page, image_directory, run_json, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(
        SurveyService, "_mark_answers_changed", lambda _: None
    )  # without refits, the questions are deterministic
    texts = {
        "instructions": HTML_MARKUP_NAME,
        "consent": "You may stop.",
        "code": "C0DE",
        "return_url": "https://example.org/x",
    }
    with serve_survey(image_directory, questions=4, **texts) as url:
        page.goto(f"{url}/?PROLIFIC_PID=ann&STUDY_ID=7")
        expect(page.locator("main")).to_contain_text(HTML_MARKUP_NAME)
        page.get_by_role("button", name="Start").click()
        assert not query_store(image_directory, "SELECT * FROM participants")  # consent is required
        page.get_by_label("I agree").check()
        page.get_by_role("button", name="Start").click()
        for answer_count in range(4):
            wait_for_question(page, answer_count)
            image_urls = [image.get_attribute("src") for image in page.locator("img").all()]
            if answer_count == 2:
                page.reload()
                wait_for_question(page, answer_count)
                assert [image.get_attribute("src") for image in page.locator("img").all()] == image_urls
            option_index = find_nearest_hue(image_urls[0], image_urls[1:])
            if answer_count % 2:
                page.keyboard.press(["ArrowLeft", "ArrowRight"][option_index])
            else:
                page.locator(".choice").nth(option_index).dblclick(delay=40)
        expect(page.locator(".code")).to_have_text("C0DE")
        expect(page.get_by_role("link")).to_have_attribute("href", texts["return_url"])
    assert query_store(image_directory, "SELECT count(*), min(milliseconds) >= 300 FROM questions") == [(4, 1)]

    with serve_survey(image_directory, questions=40) as url:
        for name in "abcde":
            SurveyClient(url, name).complete_survey(choose_by_hue)
        SurveyClient(url, "contrary").complete_survey(lambda question: [1 - choose_by_hue(question)[0]])
        page.goto(f"{url}/researcher#a-wrong-secret-of-some-length")
        expect(page.get_by_role("alert")).to_contain_text("needs its secret")
        page.goto(f"{url}/researcher#{RESEARCHER_SECRET}")
        expect(page.locator(".statistics")).to_contain_text("244answers")
        expect(page.locator(".curve")).to_be_visible(timeout=120_000)
        expect(page.locator(".map-plot image").first).to_have_attribute("href", re.compile("^image/"))
        expect(page.locator("td:has(.badge)")).to_have_text("contraryflagged")
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_label("Delete contrary").click()
        expect(page.locator(".statistics")).to_contain_text("204answers")

    evaluation = run_json("evaluate", "--data", image_directory, "--jobs", 1)
    assert evaluation["split"] == "held_out"
    assert evaluation["accuracy"] > 0.75
    report_path = tmp_path_factory.mktemp("report") / "report.html"
    report = run_json("report", "--data", image_directory, "--out", report_path, "--jobs", 1)
    assert {row["judge"]: row["answers"] for row in report["judges"]} == {"ann": 4} | dict.fromkeys("abcde", 40)
    page.goto(report_path.as_uri())
    expect(page.locator("h1").first).to_be_visible()


@without_jobs
@pytest.mark.parametrize("page", [PHONE_DEVICE], indirect=True)
def test_sound_survey_on_a_phone_requires_playback_then_retries_failed_submissions(page, tone_directory):
    with serve_survey(tone_directory, "odd", questions=2) as url:
        page.goto(url)
        page.get_by_role("button", name="Start").tap()
        for player_index in range(3):
            page.wait_for_timeout(DEBOUNCE_WAIT_MS)
            page.locator(".choice").first.tap(force=True)
            page.locator(".player").nth(player_index).tap()
            expect(page.locator(".player").nth(player_index)).to_have_text("Play again")
        assert query_store(tone_directory, "SELECT count(answered) FROM questions") == [(0,)]
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        page.route("**/api/answer", lambda route: (route.fetch(), route.abort()), times=1)  # the response is lost
        page.locator(".choice").last.tap()
        expect(page.get_by_role("alert")).to_contain_text("Trying again")
        expect(page.locator("header")).to_contain_text("1 of 2")
        page.wait_for_timeout(DEBOUNCE_WAIT_MS)

        page.route("**/api/answer", lambda route: route.fulfill(status=507, json={"error": "It is full."}), times=1)
        page.get_by_text("I don't know these").tap()
        expect(page.get_by_role("alert")).to_have_text("It is full.")
        page.wait_for_timeout(3 * DEBOUNCE_WAIT_MS)  # or this would be a double tap
        page.get_by_text("I don't know these").tap()
        expect(page.locator(".code")).to_have_text(query_store(tone_directory, "SELECT code FROM participants")[0][0])
        expect(page.locator("#notice")).to_be_empty()
    assert query_store(tone_directory, "SELECT choice FROM questions WHERE answered") == [("[2]",), (None,)]


def test_word_checkboxes_are_stored_by_category(page, tone_directory):
    with serve_survey(tone_directory, "words", questions=1) as url:
        page.goto(url)
        page.get_by_role("button", name="Start").click()
        page.get_by_role("group", name="mood").get_by_label("calm").check()
        page.get_by_role("group", name="pitch").get_by_label("middle").check()
        page.keyboard.press("a")
        wait_for_question(page, 0)
        page.get_by_role("button", name="Next (2 marked)").click()
        expect(page.locator("h1")).to_have_text("Thank you")
    assert read_sheets(tone_directory, [f"t{k}.wav" for k in range(4)]).ratings.tolist() == [[1, 0, 0, 0, 0, 1]]


def test_multiplayer_round_is_replayed_for_a_solo_player(browser, tone_directory):
    with serve_survey(tone_directory, "game", questions=1, round_seconds=120) as url, ExitStack() as stack:
        *group_pages, solo_page = pages = [stack.enter_context(browser.new_context()).new_page() for _ in range(4)]
        for page in pages:
            page.goto(url)

        def play_round(players, picks):
            for page in players:
                page.get_by_role("button", name="Start").click()
            for page in players:
                expect(page.locator(".hint")).to_have_text("Which word fits best?")
            words = {tuple(page.locator(".choice").all_inner_texts()) for page in players}
            for page, (best, worst) in zip(players, picks, strict=True):
                page.locator(".choice").nth(best).click()
                page.keyboard.press(str(worst + 1))
            return words

        words = play_round(group_pages, [(0, 1), (0, 1), (0, 2)])
        for page, points in zip(group_pages, ["+75", "+75", "+50"], strict=True):
            expect(page.locator(".points")).to_have_text(points)
        assert len(words | play_round([solo_page], [(1, 2)])) == 1
        expect(solo_page.locator(".points")).to_have_text("+17")
        expect(solo_page.locator(".result")).to_contain_text("1 of 3 recorded players")
    assert query_store(
        tone_directory, "SELECT count(*), count(DISTINCT subject), count(DISTINCT round) FROM questions"
    ) == [(4, 1, 1)]
