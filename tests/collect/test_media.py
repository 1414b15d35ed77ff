"""The images and sounds that the survey serves."""

import io

import numpy as np
import pytest
import requests
import soundfile
from PIL import Image

from collect.helpers import RESEARCHER_SECRET, SurveyClient, find_sound_index, query_store, serve_survey
from poe_cvx import DataWarning

pytestmark = pytest.mark.usefixtures("no_background_jobs")


def test_image_url_keeps_its_item_when_a_restart_adds_a_file(image_directory):
    with serve_survey(image_directory, "pick") as url:
        question = SurveyClient(url, "ann").question
    Image.new("RGB", (9, 9)).save(image_directory / "a-first.png")
    items = query_store(image_directory, "SELECT value FROM questions, json_each(options) WHERE questions.id = 1")
    with serve_survey(image_directory, "pick") as url:
        for card, (item,) in zip(question["options"], items, strict=True):
            served_image = Image.open(io.BytesIO(requests.get(f"{url}/{card['image']}").content))
            with Image.open(image_directory / f"{item}.png") as expected_image:
                assert served_image.getpixel((0, 0)) == pytest.approx(expected_image.getpixel((0, 0)), abs=3)


@pytest.mark.parametrize("kind", ["odd", "words"])
def test_unplayable_sounds_are_not_asked_about(tone_directory, kind):
    (tone_directory / "bad-empty.wav").touch()
    (tone_directory / "bad-text.mp3").write_text("not audio")
    soundfile.write(tone_directory / "bad-header-only.wav", np.empty(0), 8000)
    with pytest.warns(DataWarning) as records, serve_survey(tone_directory, kind) as url:
        assert SurveyClient(url, "ann").complete_survey(lambda _: [0]).state["answered"] == 4
    assert sum("skipped the sound" in str(record.message) for record in records) == 3
    assert "bad-" not in str(query_store(tone_directory, "SELECT subject, options FROM questions"))


@pytest.mark.parametrize("kind", ["words", "game"])
@pytest.mark.parametrize("is_deleted", [True, False])
def test_question_is_replaced_when_its_sound_changes(tone_directory, kind, is_deleted):
    paths = sorted(tone_directory.glob("*.wav"))
    with serve_survey(tone_directory, kind, questions=2) as url:
        ann = SurveyClient(url, "ann")
        path = paths[find_sound_index(ann.question, paths)]
        path.unlink() if is_deleted else soundfile.write(path, np.zeros(800), 8000)
        assert requests.get(f"{url}/{ann.question['subject']['sound']}").status_code == 404
        state = ann.call_api("state")
        assert requests.get(f"{url}/{state['questions'][0]['subject']['sound']}").status_code == 200
        assert (state["answered"], state["total"]) == (0, 2)
        assert path.name in SurveyClient(url, token=RESEARCHER_SECRET).call_api("researcher/progress")["problems"][0]


def test_losing_every_question_gives_no_completion_code(tone_directory):
    with serve_survey(tone_directory) as url:
        ann = SurveyClient(url, "ann")
        for path in tone_directory.glob("*.wav"):
            path.unlink()
        for card in ann.question["options"]:
            requests.get(f"{url}/{card['sound']}")
        assert "missing" in ann.call_api("state", 503)["error"]


def test_ogg_is_served_as_wav(tone_directory):
    for path in tone_directory.glob("*.wav"):
        soundfile.write(path.with_suffix(".ogg"), *soundfile.read(path))
        path.unlink()
    with serve_survey(tone_directory) as url:
        response = requests.get(f"{url}/{SurveyClient(url, 'ann').question['subject']['sound']}")
    sound = soundfile.info(io.BytesIO(response.content))
    assert (response.headers["content-type"], sound.format) == ("audio/wav", "WAV")
    assert sound.duration == pytest.approx(0.4, abs=0.05)
