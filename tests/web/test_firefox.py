"""Smoke tests in Firefox. They use Selenium, because Playwright drives only its own Firefox build."""

import pytest
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from poe_cvx.maps import ItemMap, save_map

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def wait_for_element(firefox, selector, text=""):
    """Wait for the first element that matches `selector` and contains `text`, and return it."""

    def find_element(_):
        matches = firefox.find_elements(By.CSS_SELECTOR, selector)
        return next((element for element in matches if text in element.get_attribute("textContent")), None)

    return WebDriverWait(firefox, 15, 0.05, [StaleElementReferenceException]).until(find_element)


def click_with_delay(firefox, element):
    ActionChains(firefox, duration=0).move_to_element(element).click_and_hold().pause(0.1).release().perform()


def test_html_map_selects_items(firefox, model, tmp_path):
    save_map(ItemMap.of(model), tmp_path / "map.html")
    firefox.get((tmp_path / "map.html").as_uri())
    label = wait_for_element(firefox, ".map-plot text", "Artist")
    name = label.text
    click_with_delay(firefox, label)
    wait_for_element(firefox, ".map-card button", "Clear")
    assert wait_for_element(firefox, ".map-card h2").text == name
    wait_for_element(firefox, "#find").send_keys("12 artist")
    wait_for_element(firefox, "[role=option]", "Artist 12")
    wait_for_element(firefox, "#find").send_keys(Keys.ENTER)
    wait_for_element(firefox, ".map-card h2", "Artist 12")
    assert wait_for_element(firefox, ".map-card li").text == model.embedding.neighbours("a12")[0].name


def test_filtered_artist_list_links_to_detail_view(firefox, site, model):
    firefox.get(f"{site}/artists")
    wait_for_element(firefox, "#name").send_keys("artist 12")
    wait_for_element(firefox, "[role=status]", "matching “artist 12”")
    wait_for_element(firefox, ".names a", "Artist 12").click()
    wait_for_element(firefox, ".side-map text.strong", "Artist 12")
    assert wait_for_element(firefox, ".neighbours a").text == model.embedding.neighbours("a12")[0].name


def test_new_artist_appears_on_map(firefox, site):
    firefox.get(f"{site}/artists")
    wait_for_element(firefox, "nav a", "New artist").click()
    wait_for_element(firefox, "#tags").send_keys("jazz")
    wait_for_element(firefox, "text.strong", "New artist")


def test_song_search_ranks_by_word(firefox, site):
    firefox.get(f"{site}/new")
    wait_for_element(firefox, "nav a", "Songs").click()
    wait_for_element(firefox, "[role=combobox]:not(#find)").send_keys("bright", Keys.ENTER)
    wait_for_element(firefox, "[role=status]", "ranked by bright")
