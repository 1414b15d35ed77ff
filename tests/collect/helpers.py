"""Synthetic data directories, a loopback survey server, and an API client."""

import colorsys
import hashlib
import io
import secrets
import sqlite3
import time
from contextlib import closing, contextmanager

import numpy as np
import requests
import soundfile
from PIL import Image
from web.site import serve_app

from poe_cvx.collect.app import create_app
from poe_cvx.collect.plan import Plan

RESEARCHER_SECRET = "the researcher's secret"
HUE_COUNT = 12
WORDS_BY_CATEGORY = {"mood": ["calm", "angry", "sad"], "pitch": ["low", "high", "<b>middle"]}


def encode_hue_image(index):
    color = tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(index / HUE_COUNT, 0.8, 0.9))
    Image.new("RGB", (120, 90), color).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


HUE_IMAGES = [encode_hue_image(index) for index in range(HUE_COUNT)]


def write_images(directory):
    """Write solid images of evenly spaced hues."""
    for index, content in enumerate(HUE_IMAGES):
        (directory / f"c{index:02}.png").write_bytes(content)
    return directory


def find_content_index(url, contents=HUE_IMAGES):
    """Return the index of the file content that a media URL names."""
    digest = url.rpartition("/")[2]
    return [hashlib.sha256(content).hexdigest().startswith(digest) for content in contents].index(True)


def find_sound_index(question, paths):
    return find_content_index(question["subject"]["sound"], [path.read_bytes() for path in paths])


def write_tones(directory, count=4, seconds=0.4):
    noise = np.random.default_rng(0).normal(size=int(8000 * seconds)) / 50
    for index in range(count):
        samples = 0.3 * np.sin(np.arange(len(noise)) * (index + 1) / 5) + noise
        soundfile.write(directory / f"t{index}.wav", samples, 8000)
    rows = [f"{word},{category}" for category, words in WORDS_BY_CATEGORY.items() for word in words]
    (directory / "vocabulary.csv").write_text("\n".join(["word,category", *rows]))
    return directory


def find_nearest_hue(anchor_url, option_urls):
    """Return the index of the option that is nearest to the anchor on the hue circle."""
    anchor, *options = map(find_content_index, [anchor_url, *option_urls])
    return int(np.argmin([min((anchor - option) % HUE_COUNT, (option - anchor) % HUE_COUNT) for option in options]))


def choose_by_hue(question):
    return [find_nearest_hue(question["subject"]["image"], [option["image"] for option in question["options"]])]


@contextmanager
def serve_survey(data_directory, *plan_args, **plan_kwargs):
    with serve_app(
        create_app(data_directory, Plan(*plan_args, seed=0, **plan_kwargs), secret=RESEARCHER_SECRET)
    ) as url:
        yield url


def query_store(data_directory, query):
    with closing(sqlite3.connect(data_directory / "answers.sqlite")) as db:
        return db.execute(query).fetchall()


def wait_until(predicate, timeout=60):
    """Poll `predicate` and return its first truthy result."""
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"{predicate.__qualname__} was still false after {timeout} s"
        time.sleep(0.1)
    return result


class SurveyClient:
    """An API client. With a `name`, which may be empty, it joins the survey."""

    def __init__(self, url, name=None, token=None, study=""):
        self.url, self.token = url, token or secrets.token_hex(12)
        if name is not None:
            self.state = self.call_api("join", participant=name, study=study)

    def call_api(self, endpoint, expected_status=200, **body):
        method, headers = "POST" if body else "GET", {"Authorization": f"Bearer {self.token}"}
        response = requests.request(method, f"{self.url}/api/{endpoint}", json=body or None, headers=headers)
        assert response.status_code == expected_status, response.text
        return response.json()

    @property
    def question(self):
        return self.state["questions"][0]

    def submit_answer(self, choice):
        self.state = self.call_api("answer", question=self.question["id"], choice=choice, milliseconds=700)

    def complete_survey(self, choose_options):
        while not self.state.get("done"):
            self.submit_answer(choose_options(self.question))
        return self
