"""Interactions with the survey's pages, in Chromium."""

import pytest
from fastapi import FastAPI
from playwright.sync_api import expect
from web.site import serve_app

from collect.browsing import DEBOUNCE_WAIT_MS, PHONE_DEVICE, start_survey, wait_for_question
from collect.helpers import RESEARCHER_SECRET, SurveyClient, query_store, serve_survey, write_tones
from poe_cvx.collect import game
from poe_cvx.collect.app import create_app
from poe_cvx.collect.plan import Plan

pytestmark = [pytest.mark.browser, pytest.mark.slow, pytest.mark.usefixtures("no_background_jobs")]


@pytest.mark.parametrize("page", [PHONE_DEVICE], indirect=True)
def test_early_answer_shows_which_sounds_lack_two_seconds(page, tmp_path):
    with serve_survey(write_tones(tmp_path, count=11, seconds=5), "pick") as url:
        start_survey(page, url)
        players, hint = page.locator(".player"), page.locator(".hint")
        players.nth(0).tap()
        expect(hint).to_contain_text("hear: option 1")
        players.nth(1).tap()
        page.wait_for_timeout(500)
        page.locator(".choice").first.tap(force=True)
        expect(hint).to_be_in_viewport(ratio=1)
        expect(hint).to_contain_text("for 2 seconds. Still to hear: option 1, option 2, option 3 and 7 more.")
        expect(page.locator(".required")).to_have_count(10)
        expect(page.locator(".required")).to_have_count(9)
    assert query_store(tmp_path, "SELECT count(answered) FROM questions") == [(0,)]


def test_only_the_playing_sound_is_downloaded_on_a_slow_connection(page, tmp_path):
    open_requests, requested_urls = set(), set()
    page.on("request", lambda request: "/sound/" in request.url and open_requests.add(request))
    page.on("request", lambda request: "/sound/" in request.url and requested_urls.add(request.url))
    for event in ("requestfinished", "requestfailed"):
        page.on(event, lambda request: open_requests.discard(request))
    with serve_survey(write_tones(tmp_path, count=12, seconds=120), "pick") as url:
        session = page.context.new_cdp_session(page)
        session.send("Network.enable")
        conditions = {"offline": False, "latency": 20, "downloadThroughput": 500_000, "uploadThroughput": -1}
        session.send("Network.emulateNetworkConditions", conditions)
        start_survey(page, url)
        assert not requested_urls
        for key in "aqwerty":  # more than a browser has connections
            with page.expect_response("**/sound/*"):
                page.keyboard.press(key)
            page.wait_for_timeout(200)
        assert len(requested_urls) == 7
        assert len({request.url for request in open_requests}) <= 1
        expect(page.locator(".playing")).to_have_count(1)
        page.keyboard.press("s")
        expect(page.locator("header")).to_contain_text("1 of ")
        expect(page.locator("#notice")).to_be_empty()


def test_lost_sound_is_replaced_without_using_a_question(page, tone_directory):
    with serve_survey(tone_directory, "words", questions=2) as url:
        start_survey(page, url)
        (tone_directory / query_store(tone_directory, "SELECT subject FROM questions ORDER BY id")[0][0]).unlink()
        page.locator(".player").click()
        expect(page.locator(".hint")).to_contain_text("did not load")
        expect(page.locator(".hint")).to_contain_text("Listen for 2 seconds")
        page.locator(".player").click()
        wait_for_question(page, 0)


def test_game_reports_each_round_then_the_total(page, tone_directory, monkeypatch):
    monkeypatch.setattr(game, "COUNTDOWN_SECONDS", 2)
    with serve_survey(tone_directory, "game", questions=2, round_seconds=4) as url:
        recorder = SurveyClient(url, "recorder")
        page.wait_for_timeout(2000)
        recorder.submit_answer([0, 1])
        page.wait_for_timeout(1000 * game.PLAYER_TIMEOUT_SECONDS)  # until the recorder counts as absent

        def play_round():
            expect(page.locator(".hint")).to_have_text("Which word fits best?")
            page.keyboard.type("12", delay=100)

        start_survey(page, url)
        play_round()
        expect(page.locator(".points")).to_have_text("+100")
        ((missed_song,),) = query_store(tone_directory, "SELECT subject FROM questions WHERE answered IS NULL")
        expect(page.locator(".result")).to_have_text(f"That was {missed_song[:2]}+0Time ran out before you answered.")
        play_round()
        expect(page.locator(".total")).to_have_text("You scored 100 points")


@pytest.mark.parametrize("page", [{"viewport": {"width": 500, "height": 300}}], indirect=True)
def test_down_arrow_scrolls_without_answering(page, image_directory):
    with serve_survey(image_directory, "odd") as url:
        start_survey(page, url)
        wait_for_question(page, 0)
        page.keyboard.press("ArrowDown", delay=60)
        page.wait_for_timeout(500)
        assert page.evaluate("scrollY") > 0
    assert query_store(image_directory, "SELECT count(answered) FROM questions") == [(0,)]


def test_reload_keeps_the_marks_of_the_current_song(page, tone_directory):
    with serve_survey(tone_directory, "words") as url:
        start_survey(page, url)
        page.get_by_label("calm").check()
        page.reload()
        expect(page.get_by_label("calm")).to_be_checked()
        page.keyboard.press("a")
        wait_for_question(page, 0)
        page.get_by_role("button", name="Next (1 marked)").click()
        expect(page.locator("header")).to_contain_text("1 of ")
        page.reload()
        expect(page.get_by_label("calm")).not_to_be_checked()


@pytest.mark.parametrize(
    ("query", "expected_ids"),
    [("participant=a+b@x.org", ("a+b@x.org", "")), ("participantId=C1&assignmentId=9&projectId=P2", ("C1", "P2"))],
)
def test_link_ids_are_stored(page, image_directory, query, expected_ids):
    with serve_survey(image_directory) as url:
        start_survey(page, f"{url}/?{query}")
    assert query_store(image_directory, "SELECT name, study FROM participants") == [expected_ids]


def test_unusable_id_is_rejected_before_consent(page, image_directory):
    with serve_survey(image_directory, consent="You may stop.") as url:
        SurveyClient(url, "taken")
        for name, message in {"{{%PROLIFIC_PID%}}": "not valid", "taken": "another browser"}.items():
            page.goto(f"{url}/?PROLIFIC_PID={name}")
            expect(page.locator("main")).to_contain_text(message)
            expect(page.get_by_label("I agree")).to_have_count(0)


def test_second_study_needs_its_own_answers(page, image_directory):
    with serve_survey(image_directory, questions=1) as url:
        for study in "AB":
            start_survey(page, f"{url}/?PROLIFIC_PID=ann&STUDY_ID={study}")
            wait_for_question(page, 0)
            page.keyboard.press("1")
            expect(page.locator(".code")).to_be_visible()
    assert query_store(image_directory, "SELECT study FROM participants WHERE finished") == [("A",), ("B",)]


def test_both_pages_work_under_a_path_prefix(page, image_directory):
    failed_urls = []
    page.on("response", lambda response: response.status == 404 and failed_urls.append(response.url))
    survey_app = create_app(image_directory, Plan(questions=1), secret=RESEARCHER_SECRET)
    site = FastAPI(lifespan=survey_app.router.lifespan_context)
    site.mount("/lab/shoes", survey_app)
    with serve_app(site) as url:
        start_survey(page, f"{url}/lab/shoes/")
        wait_for_question(page, 0)
        page.locator(".choice").first.click(delay=60)
        expect(page.locator(".code")).to_be_visible()
        page.goto(f"{url}/lab/shoes/researcher#{RESEARCHER_SECRET}")
        expect(page.locator("td img").last).to_have_js_property("naturalWidth", 120)
    assert not failed_urls


def test_researcher_page_shows_one_answer_with_its_pictures(page, image_directory):
    with serve_survey(image_directory) as url:
        SurveyClient(url, "ann").submit_answer([1])
        page.goto(f"{url}/researcher#{RESEARCHER_SECRET}")
        expect(page.locator(".statistics div")).to_have_text(
            ["1answer", "0skipped", "1participant", "0finished", "0refits"]
        )
        page.wait_for_timeout(DEBOUNCE_WAIT_MS)
        query = "SELECT subject, json_extract(options, '$[0]'), json_extract(options, '$[1]') FROM questions"
        anchor, first, second = query_store(image_directory, f"{query} WHERE answered")[0]
        names = [image.get_attribute("alt") for image in page.locator("td img").all()]
        assert names == [anchor, first, second, second]


def test_delete_confirmation_states_what_is_erased(page, image_directory):
    with serve_survey(image_directory, "odd", questions=20) as url:
        SurveyClient(url, "ann").complete_survey(lambda _: [0])
    messages = []
    page.on("dialog", lambda dialog: (messages.append(dialog.message), dialog.accept()))
    with serve_survey(image_directory) as url:
        SurveyClient(url, "ann", study="A").submit_answer([0])
        page.goto(f"{url}/researcher#{RESEARCHER_SECRET}")
        page.get_by_label("Delete ann").click(delay=60)
        expect(page.locator(".statistics")).to_contain_text("0participants")
    assert "their 1 answer? This cannot be undone. This keeps their 20 answers" in messages[0]
    assert query_store(image_directory, "SELECT count(answered) FROM questions") == [(20,)]
