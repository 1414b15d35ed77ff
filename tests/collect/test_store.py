"""Reading the store. tests/fixtures/answers-1.sqlite is synthetic, and has every kind of question in format 1."""

import hashlib
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from collect.helpers import SurveyClient, query_store, serve_survey
from poe_cvx import DataWarning, InputError, Settings, Study, load_data
from poe_cvx.data import store
from poe_cvx.evaluation import make_folds
from poe_cvx.tagger.sheets import read_labels

STORE_V1_PATH = Path(__file__).parents[1] / "fixtures" / "answers-1.sqlite"


@pytest.fixture
def store_path(tmp_path):
    return Path(shutil.copy(STORE_V1_PATH, tmp_path / "answers.sqlite"))


def list_comparisons(data):
    survey = data.survey
    rows = zip(survey.comparisons.pairs.tolist(), survey.judges, survey.held_out.tolist(), strict=True)
    return [
        ("".join(data.ids[item] for item in pair), survey.judge_names[judge], is_held_out)
        for pair, judge, is_held_out in rows
    ]


def test_version_1_store_loads_the_recorded_answers(store_path):
    data = load_data(store_path.parent)
    assert list_comparisons(data) == list_comparisons(load_data(store_path))
    assert list_comparisons(data) == [
        ("abac", "ann", False),
        ("bdba", "ann", True),
        ("abac", "ann", False),
        ("abad", "bob", False),
        ("babd", "bob", False),
        ("cdca", "cy", False),
        ("cdcb", "cy", False),
    ]
    assert len(set(data.survey.queries)) == 5
    labels, _ = read_labels(store_path.parent, ["s1", "s2"])
    assert labels.vocabulary.words == ("calm", "loud", "sad")
    assert labels.weights.tolist() == [[1, 0, 1], [0.5, 0.5, 0]]
    assert store_path.read_bytes() == STORE_V1_PATH.read_bytes()


@pytest.mark.usefixtures("no_background_jobs")
def test_version_1_store_accepts_new_answers(store_path):
    with serve_survey(store_path.parent) as url:
        SurveyClient(url, "new").submit_answer([0])
    assert len(load_data(store_path).survey) == 8


def test_migration_preserves_every_row(store_path):
    queries = ["SELECT * FROM questions", "SELECT id, kind, name, token, code, joined FROM participants"]
    expected_rows = [query_store(store_path.parent, query) for query in queries]
    store.close_store(store.open_store(store_path, for_serving=True))
    assert [query_store(store_path.parent, query) for query in queries] == expected_rows
    assert query_store(store_path.parent, "PRAGMA user_version") == [(store.FORMAT_VERSION,)]


def test_migrated_schema_equals_a_new_one(store_path):
    def read_schema(path):
        with closing(store.open_store(path, for_serving=True)) as db:
            rows = db.execute("SELECT name, replace(sql, '\"', '') FROM sqlite_master ORDER BY 1").fetchall()
            statements = [(name, sql and re.sub("--.*", "", sql)) for name, sql in rows]
            return statements, db.execute("PRAGMA foreign_keys").fetchall()

    assert read_schema(store_path) == read_schema(store_path.with_name("new.sqlite"))


def test_failed_migration_leaves_version_1_intact(store_path, monkeypatch):
    failing_script = store._MIGRATION_FROM_VERSION_1.replace("COMMIT", "SELECT missing_function()")
    monkeypatch.setattr(store, "_MIGRATION_FROM_VERSION_1", failing_script)
    with pytest.raises(InputError, match="missing_function"):
        store.open_store(store_path, for_serving=True)
    assert store_path.read_bytes() == STORE_V1_PATH.read_bytes()


@pytest.mark.usefixtures("no_background_jobs")
@pytest.mark.parametrize("has_finished", [True, False])
def test_migrated_participant_keeps_their_status(store_path, has_finished):
    ann = SurveyClient("")
    with closing(sqlite3.connect(store_path)) as db, db:
        token_hash = hashlib.sha256(ann.token.encode()).hexdigest()
        db.execute("UPDATE participants SET token = ?, code = 'OLD' WHERE id = 1", (token_hash,))
        db.execute("DELETE FROM questions WHERE answered IS NULL")
        if not has_finished:
            db.execute("UPDATE questions SET answered = NULL, choice = NULL WHERE id = 1")
    with serve_survey(store_path.parent, code="NEW", return_url="https://example.org/new") as ann.url:
        assert ann.call_api("state").get("done") == ({"code": "OLD", "url": ""} if has_finished else None)


def test_store_opens_without_a_uri_or_the_schema_alias(store_path, monkeypatch):
    """SQLite rejects the URI of a Windows network path, and has `sqlite_schema` only from version 3.33."""
    statements, connect = [], sqlite3.connect

    def connect_with_trace(database, *args, **kwargs):
        assert database == store_path
        connection = connect(database, *args, **kwargs)
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_trace)
    store.close_store(store.open_store(store_path, for_serving=True))
    assert "sqlite_master" in str(statements)
    assert "sqlite_schema" not in str(statements)


def test_locked_store_error_names_the_other_program(store_path, monkeypatch):
    monkeypatch.setattr(store, "BUSY_TIMEOUT_MILLISECONDS", 0)
    with closing(sqlite3.connect(store_path)) as db:
        db.execute("BEGIN EXCLUSIVE")
        with pytest.raises(InputError, match="close the other program"):
            store.read_answers(store_path, ["triplet"])


@pytest.mark.usefixtures("no_background_jobs")
def test_open_cursor_does_not_block_answers(image_directory):
    with serve_survey(image_directory) as url, closing(sqlite3.connect(image_directory / "answers.sqlite")) as reader:
        ann = SurveyClient(url, "ann")
        cursor = reader.execute("SELECT * FROM questions")
        ann.submit_answer([0])
        assert len(load_data(image_directory).survey) == 1
        assert len(cursor.fetchall()) == 2
    assert query_store(image_directory, "PRAGMA journal_mode") == [("delete",)]


@pytest.mark.usefixtures("no_background_jobs")
def test_main_file_alone_has_every_acknowledged_answer(image_directory):
    with serve_survey(image_directory) as url:
        SurveyClient(url, "ann").submit_answer([0])
        copy_path = shutil.copy(image_directory / "answers.sqlite", image_directory / "copy.sqlite")
    assert len(store.read_answers(copy_path, ["triplet"])) == 1


def test_import_preserves_all_store_columns(store_path, run_json):
    result = run_json("import", store_path, store_path.parent / "copy")
    assert (result["layout"], result["rows"], result["used"], result["dropped"]) == ("collect", 6, 5, 1)
    assert Path(result["file"]).read_text(encoding="utf-8-sig").splitlines()[:2] == [
        "anchor,closer,farther,judge,query,milliseconds,chosen_by",
        "a,b,c,ann,1,1500,model",
    ]
    assert list_comparisons(load_data(store_path.parent / "copy")) == list_comparisons(load_data(store_path))


def test_import_into_the_store_directory_is_rejected(store_path, run):
    assert "count twice" in run("import", store_path, store_path.parent, code=1).stderr


def test_held_out_questions_are_the_default_test_set(store_path):
    (store_path.parent / "triplets.csv").write_text("anchor,closer,farther\nd,c,a\n")
    study = Study.prepare(load_data(store_path.parent), Settings())
    with pytest.warns(DataWarning, match="held out only 1 of its questions"):
        (fold,) = make_folds(study)
    assert fold.test.comparisons.pairs.tolist() == [[1, 3, 1, 0]]
    assert (len(fold.make_training_study(study).survey), len(study.survey)) == (7, 8)
    assert [fold.split for fold in make_folds(study, 2)] == ["comparisons"] * 2


def test_output_cannot_overwrite_the_store(store_path, run):
    assert "is an input" in run("solve", "--data", store_path.parent, "--out", store_path, code=1).stderr
    assert "is a source of" in run("solve", "--out", store_path, code=1).stderr


@pytest.mark.parametrize(
    ("sql_script", "message"),
    [
        ("PRAGMA user_version = 3", "upgrade poe-cvx"),
        ("PRAGMA application_id = 0", "not written by"),
        ("DROP TABLE questions", "not written by"),
        ("UPDATE questions SET choice = '[7]'", "cannot be used"),
        ("UPDATE questions SET options = 'x'", "cannot be used"),
        (None, "cannot be used"),
    ],
)
def test_corrupt_or_newer_store_is_rejected(store_path, run, sql_script, message):
    if sql_script:
        with closing(sqlite3.connect(store_path)) as db:
            db.executescript(sql_script)
    else:
        store_path.write_bytes(STORE_V1_PATH.read_bytes()[:5000])
    assert message in run("solve", "--data", store_path.parent, code=1).stderr
