"""The survey's HTTP API, on a loopback server."""

import json
import sqlite3
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest
import requests

from collect.helpers import (
    RESEARCHER_SECRET,
    SurveyClient,
    choose_by_hue,
    find_content_index,
    query_store,
    serve_survey,
    wait_until,
)
from poe_cvx import DataWarning, InputError, load_data
from poe_cvx.collect import app, writer
from poe_cvx.collect.plan import Plan
from poe_cvx.data.store import open_store, read_answers

without_jobs = pytest.mark.usefixtures("no_background_jobs")


@without_jobs
def test_question_schedule_meets_held_out_and_repeat_fractions(image_directory):
    with serve_survey(image_directory, questions=40, held_out=0.25, repeats=0.1) as url:
        SurveyClient(url, "steady").complete_survey(choose_by_url)
        SurveyClient(url, "left").complete_survey(lambda _: [0])
        participants = {
            row["name"]: row
            for row in SurveyClient(url, token=RESEARCHER_SECRET).call_api("researcher/progress")["participants"]
        }
    answers = {answer.question_id: answer for answer in read_answers(image_directory / "answers.sqlite", ["triplet"])}
    source_counts = Counter(answer.chosen_by for answer in answers.values())
    assert (source_counts["held_out"], len(answers)) == (20, 80)
    assert 6 <= source_counts["repeat"] <= 8
    repeats = [(answer, answers[answer.repeats]) for answer in answers.values() if answer.repeats]
    for repeat, first in repeats:
        assert (repeat.judge, repeat.subject, {*repeat.options}) == (first.judge, first.subject, {*first.options})
        assert first.chosen_by == "random"
    assert {repeat.options == first.options for repeat, first in repeats} == {True, False}
    assert participants["steady"]["consistent"] == participants["steady"]["repeated"] > 0
    assert participants["left"]["consistent"] == sum(
        a.selected_options == b.selected_options for a, b in repeats if a.judge == "left"
    )


def choose_by_url(question):
    return [int(question["options"][0]["image"] > question["options"][1]["image"])]


@without_jobs
@pytest.mark.parametrize(("kind", "options", "comparisons"), [("triplet", 2, 1), ("odd", 3, 2), ("pick", 10, 9)])
def test_choice_is_loaded_as_comparisons(image_directory, kind, options, comparisons):
    with serve_survey(image_directory, kind, questions=2) as url:
        client = SurveyClient(url, "ann")
        question = client.question
        client.submit_answer([1])
        client.submit_answer(None)
    option_ids = [f"c{find_content_index(option['image']):02}" for option in question["options"]]
    data = load_data(image_directory)
    stored_rows = [[data.ids[item] for item in row] for row in data.comparisons.pairs]
    assert (len(set(option_ids)), len(stored_rows), data.survey.judge_names) == (options, comparisons, ("ann",))
    if kind == "odd":
        assert stored_rows == [
            [option_ids[0], option_ids[2], option_ids[0], option_ids[1]],
            [option_ids[2], option_ids[0], option_ids[2], option_ids[1]],
        ]
    else:
        anchor = f"c{find_content_index(question['subject']['image']):02}"
        assert stored_rows == [[anchor, option_ids[1], anchor, other] for other in option_ids if other != option_ids[1]]


@without_jobs
def test_answer_from_another_participant_is_rejected(image_directory):
    with serve_survey(image_directory, questions=3) as url:
        ann, bob = SurveyClient(url, "ann"), SurveyClient(url, "")
        body = {"question": ann.question["id"], "milliseconds": 5}
        bob.call_api("answer", 409, choice=[0], **body)
        ann.call_api("answer", choice=[0], **body)


@without_jobs
def test_invalid_choice_is_rejected(image_directory):
    with serve_survey(image_directory, questions=3) as url:
        ann = SurveyClient(url, "ann")
        body = {"question": ann.question["id"], "milliseconds": 5}
        for choice in ([2], [-1], [], [0, 1], [0, 0], ["0"], [True]):
            ann.call_api("answer", 400, choice=choice, **body)
        ann.call_api("answer", choice=[1], **body)


@without_jobs
def test_repeated_requests_are_idempotent(image_directory):
    with serve_survey(image_directory, questions=3) as url:
        ann = SurveyClient(url, "ann")
        body = {"question": ann.question["id"], "milliseconds": 5}
        with ThreadPoolExecutor(4) as pool:
            states = list(pool.map(lambda _: ann.call_api("answer", choice=[1], **body), range(4)))
        assert states == [ann.call_api("answer", choice=[0], **body)] * 4
        assert ann.call_api("join", participant="ann") == ann.call_api("state") == states[0]
    assert query_store(image_directory, "SELECT choice, milliseconds FROM questions WHERE answered") == [("[1]", 5)]


@without_jobs
def test_duplicate_or_malformed_participant_id_is_rejected(image_directory):
    with serve_survey(image_directory) as url:
        SurveyClient(url, "ann")
        SurveyClient(url).call_api("join", 409, participant="ann")
        SurveyClient(url).call_api("join", 400, participant="{{%PROLIFIC_PID%}}")


@without_jobs
def test_store_contains_no_token_or_client_details(image_directory):
    with serve_survey(image_directory) as url:
        ann = SurveyClient(url, "ann")
        ann.submit_answer([1])
    for private_value in (ann.token, "127.0.0.1", "python-requests", RESEARCHER_SECRET):
        assert private_value.encode() not in (image_directory / "answers.sqlite").read_bytes()


@without_jobs
def test_rate_limits_return_429(image_directory, monkeypatch):
    monkeypatch.setattr(app, "RATE_LIMIT_WINDOW_SECONDS", 10**12)
    monkeypatch.setattr(app, "MAX_REQUESTS_PER_PARTICIPANT", 3)
    monkeypatch.setattr(app, "MAX_JOINS_PER_ADDRESS", 2)
    with serve_survey(image_directory) as url:
        ann, bob = SurveyClient(url, "ann"), SurveyClient(url, "bob")
        SurveyClient(url).call_api("join", 429, participant="cy")
        for status in (200, 200, 429):
            ann.call_api("state", status)
        bob.call_api("state")


@without_jobs
def test_participant_can_access_only_their_questions(image_directory):
    with serve_survey(image_directory) as url:
        ann, bob = SurveyClient(url, "ann"), SurveyClient(url, "bob")
        SurveyClient(url).call_api("state", 401)
        ann.call_api("researcher/progress", 401)
        ann.call_api("researcher/forget", 401, participant="bob")
        assert requests.get(f"{url}/{ann.question['subject']['image']}").status_code == 200
        assert "chosen_by" not in json.dumps(bob.call_api("state"))
        for path in ("answers.sqlite", "c00.png", "image/0", "image/-1", "sound/0", "openapi.json"):
            assert requests.get(f"{url}/{path}").status_code in (400, 404)


@without_jobs
def test_oversized_body_or_unknown_host_is_rejected(image_directory):
    with serve_survey(image_directory) as url:
        assert requests.get(url).status_code == 200
        assert requests.post(f"{url}/api/answer", json={"choice": [0] * 5000}).status_code == 413
        assert requests.get(url, headers={"Host": "other.example"}).status_code == 400


@without_jobs
def test_full_disk_is_reported_without_losing_answers(image_directory, monkeypatch):
    connections = []
    monkeypatch.setattr(writer, "open_store", lambda *a, **k: connections.append(open_store(*a, **k)) or connections[0])
    with serve_survey(image_directory, "pick", questions=90) as url:
        ann = SurveyClient(url, "ann")
        connections[0].execute("PRAGMA max_page_count = 1")  # SQLite clamps this to the current size
        with pytest.raises(AssertionError, match="disk is full, so this was not saved"):
            ann.complete_survey(lambda _: [0])
        assert query_store(image_directory, "SELECT count(answered) FROM questions") == [(ann.state["answered"],)]
        researcher = SurveyClient(url, token=RESEARCHER_SECRET)
        assert "disk is full" in researcher.call_api("researcher/progress")["problems"][0]
        connections[0].execute("PRAGMA max_page_count = 1000")
        ann.submit_answer([0])
        assert not researcher.call_api("researcher/progress")["problems"]


@without_jobs
def test_deleted_participant_is_erased_from_the_store(image_directory, run, run_json):
    with serve_survey(image_directory, questions=2) as url:
        first, *_ = (
            SurveyClient(url, name).complete_survey(choose_by_hue) for name in ("first-to-go", "second-to-go", "stays")
        )
        assert SurveyClient(url, token=RESEARCHER_SECRET).call_api("researcher/forget", participant="first-to-go") == {
            "answers": 2
        }
        assert run_json("collect", "--data", image_directory, "--forget", "second-to-go")["answers"] == 2
        first.call_api("state", 401)
    assert "no participant 'x'" in run("collect", "--data", image_directory, "--forget", "x", code=1).stderr
    assert b"-to-go" not in (image_directory / "answers.sqlite").read_bytes()
    assert query_store(image_directory, "SELECT count(*) FROM questions") == [(2,)]


@without_jobs
def test_survey_resumes_without_a_corrupt_image(image_directory):
    with serve_survey(image_directory, "pick") as url:
        ann = SurveyClient(url, "ann")
    corrupt_id = query_store(image_directory, "SELECT subject FROM questions")[0][0]
    (image_directory / f"{corrupt_id}.png").write_text("no picture")
    with pytest.warns(DataWarning, match=corrupt_id), serve_survey(image_directory, "pick") as ann.url:
        assert len(ann.call_api("state")["questions"]) == 2
    assert corrupt_id not in str(query_store(image_directory, "SELECT subject, options FROM questions"))


def find_refit_processes(parent):
    return [child for child in parent.children() if "refit" in child.cmdline()]


@pytest.mark.slow
def test_questions_fall_back_to_random_when_the_refit_process_dies(image_directory):
    with serve_survey(image_directory, questions=500, held_out=0, repeats=0) as url:
        ann, researcher = SurveyClient(url, "ann"), SurveyClient(url, token=RESEARCHER_SECRET)

        def answer_and_get_next_source():
            ann.submit_answer(choose_by_hue(ann.question))
            return query_store(image_directory, "SELECT chosen_by FROM questions ORDER BY id DESC")[0][0]

        wait_until(lambda: answer_and_get_next_source() == "model")
        (refit,) = find_refit_processes(psutil.Process())
        refit.kill()
        wait_until(lambda: answer_and_get_next_source() == "random")
        assert "questions are random" in researcher.call_api("researcher/progress")["problems"][0]


@pytest.mark.slow
def test_demo_survey_keeps_answers_after_sigkill(tmp_path):
    command = [sys.executable, "-c", "from poe_cvx.commands import main; main()", "collect", "--port", "0", "--json"]
    ann = SurveyClient("")
    for answered in (1, 2):
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
            try:
                ann.url = json.loads(server.stdout.readline())["url"][:-1]
                ann.state = ann.call_api("join", participant="ann")
                ann.submit_answer([0])
                wait_until(partial(find_refit_processes, psutil.Process(server.pid)))
            finally:
                server.kill()
            assert b"synthetic demo, in " in server.stderr.read()  # EOF requires the refit process to exit too
        assert ann.state["answered"] == answered
        assert ann.question["subject"].keys() == {"name", "text"}
    assert len(read_answers(tmp_path / "poe-cvx-demo" / "answers.sqlite", ["triplet"])) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--return-url", "javascript:alert(1)"], "not an http or https URL"),
        (["--held-out", "0.9", "--repeats", "0.2"], "--held-out 0.9 and --repeats 0.2 are invalid"),
        (["--show", "colour"], "choose among name"),
        (["--show", "text"], "no text to show"),
        (["--question", "words"], "audio files"),
    ],
)
def test_invalid_options_are_rejected_before_creating_the_store(image_directory, run, arguments, message):
    assert message in run("collect", "--data", image_directory, "--port", 0, *arguments, code=1).stderr
    assert not (image_directory / "answers.sqlite").exists()


def test_data_directory_in_the_cache_is_rejected():
    with pytest.raises(InputError, match="in the cache"):
        app.create_app(load_data().sources.data_directory, secret=RESEARCHER_SECRET)


def test_foreign_database_is_rejected(image_directory):
    with sqlite3.connect(image_directory / "answers.sqlite") as db:
        db.execute("CREATE TABLE unrelated (x)")
    with pytest.raises(InputError, match="not written by"):
        app.create_app(image_directory, Plan(), secret=RESEARCHER_SECRET)
