"""What each participant is asked, given at the end, and loses on deletion."""

import sqlite3
from collections import deque

import pytest

from collect.helpers import RESEARCHER_SECRET, SurveyClient, query_store, serve_survey
from poe_cvx.collect.comparisons import ComparisonQuestionnaire
from poe_cvx.data.store import read_answers

pytestmark = pytest.mark.usefixtures("no_background_jobs")


def choose_first(_):
    return [0]


@pytest.mark.parametrize("kind", ["triplet", "odd", "pick"])
def test_model_question_is_asked_once_per_participant(image_directory, monkeypatch, kind):
    select_question = ComparisonQuestionnaire.select_question

    def select_after_refit(questionnaire, *args):
        questionnaire.question_queue = deque([("c00", "c01", "c02"), ("c00", "c02", "c01"), ("c05", "c06", "c07")])
        return select_question(questionnaire, *args)

    monkeypatch.setattr(ComparisonQuestionnaire, "select_question", select_after_refit)
    with serve_survey(image_directory, kind, questions=4, held_out=0, repeats=0) as url:
        for name in ("ann", "bob"):
            SurveyClient(url, name).complete_survey(choose_first)
    sources = [answer.chosen_by for answer in read_answers(image_directory / "answers.sqlite", [kind])]
    assert sources == ["model", "model", "random", "random"] * 2


@pytest.mark.parametrize(("kind", "distinct_count"), [("triplet", 12), ("odd", 4), ("pick", 4)])
def test_four_items_give_each_distinct_question_once(tone_directory, kind, distinct_count):
    with serve_survey(tone_directory, kind, repeats=0) as url:
        SurveyClient(url, "ann").complete_survey(choose_first)
    answers = read_answers(tone_directory / "answers.sqlite", [kind])
    assert len(answers) == len({(answer.subject, frozenset(answer.options)) for answer in answers}) == distinct_count


def test_finished_participant_keeps_their_code_after_a_restart(image_directory):
    with serve_survey(image_directory, questions=1, code="OLD", return_url="https://example.org/old") as url:
        ann = SurveyClient(url, "ann").complete_survey(choose_first)
    with serve_survey(image_directory, questions=5, code="NEW", return_url="https://example.org/new") as ann.url:
        assert ann.call_api("state") == ann.state
    assert ann.state["done"] == {"code": "OLD", "url": "https://example.org/old"}


@pytest.mark.parametrize(("question_count", "expected_count"), [(2, 2), (9, 3)])
def test_unfinished_participant_gets_the_current_code(image_directory, question_count, expected_count):
    with serve_survey(image_directory, questions=3, code="OLD") as url:
        ann = SurveyClient(url, "ann")
    with serve_survey(image_directory, questions=question_count, code="NEW") as ann.url:
        ann.complete_survey(choose_first)
    assert (ann.state["done"]["code"], ann.state["answered"]) == ("NEW", expected_count)


@pytest.fixture
def three_survey_directory(image_directory):
    """One participant has 3 `odd` answers, and 2 `triplet` answers in each of the studies A and B."""
    with serve_survey(image_directory, "odd", questions=3) as url:
        SurveyClient(url, "ann-to-go", study="A").complete_survey(choose_first)
    with serve_survey(image_directory, questions=2) as url:
        for study in "AB":
            SurveyClient(url, "ann-to-go", study=study).complete_survey(choose_first)
    return image_directory


def test_delete_erases_only_the_listed_answers(three_survey_directory):
    with serve_survey(three_survey_directory) as url:
        researcher = SurveyClient(url, token=RESEARCHER_SECRET)
        row = researcher.call_api("researcher/progress")["participants"][-1]
        result = researcher.call_api("researcher/forget", participant=row["name"], study=row["study"])
    assert (row["answers"], result["answers"], row["other_answers"]) == (2, 2, 5)
    assert query_store(three_survey_directory, "SELECT count(answered) FROM questions") == [(5,)]


def test_forget_erases_every_survey_from_all_files(three_survey_directory, run_json):
    with serve_survey(three_survey_directory) as url:
        SurveyClient(url, "bob")
        assert run_json("collect", "--data", three_survey_directory, "--forget", "ann-to-go")["answers"] == 7
        assert not any(b"-to-go" in path.read_bytes() for path in three_survey_directory.glob("answers.sqlite*"))


def test_stop_with_an_open_reader_loses_no_answer(image_directory):
    with serve_survey(image_directory) as url:
        ann, reader = SurveyClient(url, "ann"), sqlite3.connect(image_directory / "answers.sqlite")
        cursor = reader.execute("SELECT * FROM questions")
        ann.submit_answer([0])
    cursor.close()
    reader.close()
    assert len(read_answers(image_directory / "answers.sqlite", ["triplet"])) == 1
