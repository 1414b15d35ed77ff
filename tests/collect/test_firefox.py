"""The participant's path in Firefox."""

import time

import pytest
from selenium.webdriver import ActionChains
from web.test_firefox import click_with_delay, wait_for_element

from collect.helpers import query_store, serve_survey

pytestmark = [pytest.mark.browser, pytest.mark.slow, pytest.mark.usefixtures("no_background_jobs")]


def click_element(firefox, selector, text=""):
    element = wait_for_element(firefox, selector, text)
    time.sleep(0.3)  # longer than DEBOUNCE_MS in survey.js
    click_with_delay(firefox, element)


def test_image_survey_runs_from_consent_to_code(firefox, image_directory):
    with serve_survey(image_directory, questions=2, consent="You may stop.", code="C0DE") as url:
        firefox.get(f"{url}/?PROLIFIC_PID=a+b@x.org&STUDY_ID=7")
        click_element(firefox, "label", "I agree")
        click_element(firefox, "button", "Start")
        click_element(firefox, ".choice[aria-disabled=false]")
        wait_for_element(firefox, "header", "1 of 2")
        firefox.refresh()
        wait_for_element(firefox, ".choice[aria-disabled=false]")
        ActionChains(firefox).pause(0.3).send_keys("2").perform()
        wait_for_element(firefox, ".code", "C0DE")
    assert query_store(image_directory, "SELECT choice FROM questions") == [("[0]",), ("[1]",)]


def test_word_survey_keeps_marks_across_a_reload(firefox, tone_directory):
    with serve_survey(tone_directory, "words", questions=1) as url:
        firefox.get(url)
        click_element(firefox, "button", "Start")
        click_element(firefox, "label", "angry")
        firefox.refresh()
        click_element(firefox, ".player")
        click_element(firefox, "[aria-disabled=false]", "Next (1 marked)")
        wait_for_element(firefox, ".code")
    assert query_store(tone_directory, "SELECT choice FROM questions") == [("[1]",)]
