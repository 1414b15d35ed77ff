"""Model and browser fixtures for the tests of every page. Playwright is imported only by `browser`."""

import shutil
from dataclasses import replace
from itertools import permutations

import pytest
from audio.clips import get_clip_options, write_clip
from PIL import Image

from poe_cvx import Model, Settings, learn, load_data
from poe_cvx.data.items import Items
from web.site import HTML_MARKUP_NAME, SCRIPT_TAG_NAME


@pytest.fixture(scope="session")
def model(small_model):
    """30 artists, of whom a29 has no features and a00 and a01 have names that look like markup."""
    base_model = Model.load(small_model)
    metadata = {"side": ("<i>left",) * 15 + ("right",) * 15, "age": tuple(map(str, range(30)))}
    return replace(
        base_model,
        keep_columns=tuple(metadata),
        items=Items(base_model.items.ids, (SCRIPT_TAG_NAME, HTML_MARKUP_NAME, *base_model.items.names[2:]), metadata),
    )


@pytest.fixture(scope="session")
def media_model(tmp_path_factory):
    """Items i0 to i11 with kernel mfcc. Item n has an image with red = 20 n, and audio similar to that of n + 4."""
    data_directory = tmp_path_factory.mktemp("media")
    (data_directory / "images").mkdir()
    for n in range(12):
        Image.new("RGB", (300, 200), (20 * n, 0, 200)).save(data_directory / "images" / f"i{n}.png")
        write_clip(data_directory / "sounds" / f"i{n}.wav", n, **get_clip_options(n))
    rows = [f"i{a},i{b},i{c}" for a, b, c in permutations(range(12), 3) if a % 4 == b % 4 != c % 4]
    (data_directory / "triplets.csv").write_text("\n".join(["anchor,closer,farther", *rows]))
    return learn(load_data(data_directory), Settings(kernels=("mfcc",)))


@pytest.fixture(scope="module")  # Playwright holds the thread's event loop, which other modules need
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium on the PATH, such as Debian's package chromium")
    sync_api.expect.set_options(timeout=15_000)
    with sync_api.sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as chromium:
        yield chromium


@pytest.fixture
def page(browser, request):
    """A page that fails the test on a script error, a CSP violation, an executed name or an external request."""
    errors = []
    context_options = getattr(request, "param", {"viewport": {"width": 1200, "height": 800}})
    with browser.new_context(**context_options) as context:
        browser_page = context.new_page()
        browser_page.on("pageerror", lambda error: errors.append(error))
        browser_page.on(
            "console", lambda message: "Content Security Policy" in message.text and errors.append(message.text)
        )
        allowed_url_prefixes = ("http://127.0.0.1:", "blob:http://127.0.0.1:", "file:", "data:")
        browser_page.on(
            "request",
            lambda page_request: page_request.url.startswith(allowed_url_prefixes) or errors.append(page_request.url),
        )
        yield browser_page
        assert browser_page.evaluate("window.ran") is None
    assert not errors


@pytest.fixture(scope="module")
def firefox():
    from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService

    if not (shutil.which("firefox") and shutil.which("geckodriver")):
        pytest.skip("needs firefox and geckodriver on the PATH, such as conda-forge's")
    options = FirefoxOptions()
    options.add_argument("-headless")
    options.set_preference("media.cubeb.force_mock_context", True)  # playback fails without an audio device
    with Firefox(options, FirefoxService(shutil.which("geckodriver"))) as driver:
        driver.set_window_size(1200, 900)
        yield driver
