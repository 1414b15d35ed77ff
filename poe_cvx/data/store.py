"""The survey store: the SQLite file in which `collect` saves questions and answers, and functions that read it."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from poe_cvx.common import limits
from poe_cvx.common.choices import COMPARISON_QUESTION_KINDS
from poe_cvx.common.errors import InputError
from poe_cvx.files.tables import Table

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"POEc")
HELD_OUT = "held_out"  # the `chosen_by` value of a random question that is reserved for testing
BUSY_TIMEOUT_MILLISECONDS = 10_000
_PARTICIPANT_COLUMNS = """
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,                  -- what they are asked: triplet, odd, pick, words or game
    name TEXT NOT NULL,                  -- from the link, or random
    token TEXT NOT NULL,                 -- the SHA-256 of the key that their page holds
    code TEXT NOT NULL DEFAULT '',       -- their completion code, set when they finish
    joined REAL NOT NULL,                -- seconds since 1970
    study TEXT NOT NULL DEFAULT '',      -- the recruitment platform's study id, from the link
    question_count INTEGER,              -- announced when they joined; none if they joined under format 1
    finished REAL,                       -- seconds since 1970; none until they finish
    return_url TEXT NOT NULL DEFAULT '', -- their completion link, set when they finish
    UNIQUE (name, kind, study),
    UNIQUE (token, kind)
"""
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE participants ({_PARTICIPANT_COLUMNS});
CREATE TABLE questions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    participant INTEGER NOT NULL REFERENCES participants ON DELETE CASCADE,
    subject TEXT,            -- the anchor's or the song's id; none for odd
    options TEXT NOT NULL,   -- a JSON list of ids or words, in the order shown
    chosen_by TEXT NOT NULL, -- random, held_out, model, repeat, least_heard or replay
    repeats INTEGER,         -- the question that this one asks again
    round INTEGER,           -- shared by the players of one round of the game
    answered REAL,           -- seconds since 1970; none while the question is open
    choice TEXT,             -- a JSON list of indices into options, from 0; none for "I don't know"
    milliseconds INTEGER,    -- from showing to answering
    score INTEGER            -- in the game
);
CREATE INDEX by_participant ON questions (participant, answered);
CREATE INDEX by_round ON questions (round) WHERE round IS NOT NULL;
COMMIT;
"""
# SQLite cannot alter a UNIQUE constraint, so the table is rebuilt. Outside the game, a participant has a pending
# question until they finish.
_MIGRATION_FROM_VERSION_1 = f"""
PRAGMA foreign_keys = OFF;
BEGIN IMMEDIATE;
CREATE TABLE migrated ({_PARTICIPANT_COLUMNS});
INSERT INTO migrated (id, kind, name, token, code, joined, finished)
    SELECT id, kind, name, token, code, joined, (
        SELECT CASE WHEN kind != 'game' AND count(answered) = count(*) THEN max(answered) END
        FROM questions WHERE participant = participants.id
    ) FROM participants;
DROP TABLE participants;
ALTER TABLE migrated RENAME TO participants;
PRAGMA user_version = 2;
COMMIT;
PRAGMA foreign_keys = ON;
"""


class StoredAnswer(NamedTuple):
    """An answered question, as returned by `read_answers`.

    Attributes
    ----------
    question_id : int
        The question's primary key in the store.
    judge : str
        The participant's name.
    kind : {"triplet", "odd", "pick", "words", "game"}
        The kind of question.
    subject : str or None
        The id of the anchor or the song. None for "odd".
    options : list of str
        The ids or words, in display order.
    selected_options : list of str or None
        One option, any number of words, or the best and the worst word. None for "I don't know".
    chosen_by : str
        How the question was selected, such as "random", "held_out" or "model".
    repeats : int or None
        The id of the question that this one repeats.
    milliseconds : int
        The response time.
    """

    question_id: int
    judge: str
    kind: str
    subject: str | None
    options: list[str]
    selected_options: list[str] | None
    chosen_by: str
    repeats: int | None
    milliseconds: int


def is_store(path: Path) -> bool:
    return path.suffix.lower() == ".sqlite"


def open_store(path: Path, for_serving: bool = False) -> sqlite3.Connection:
    """Open the store in autocommit mode. It is always writable, so that a reader can recover it after a crash.

    With `for_serving`, the store is created or migrated, and put in WAL mode, in which readers cannot block a writer.
    Close such a connection with `close_store`.
    """
    if not for_serving and not path.is_file():
        raise InputError(f"{path} is not a file; check the path")
    with translate_store_errors(path):
        # Not a URI, in which SQLite rejects the host of a Windows network path.
        connection = sqlite3.connect(
            path.absolute(), BUSY_TIMEOUT_MILLISECONDS / 1000, isolation_level=None, check_same_thread=False
        )
        try:
            _initialize_connection(connection, path, for_serving)
        except BaseException:
            connection.close()
            raise
    return connection


def checkpoint_store(connection: sqlite3.Connection) -> None:
    """Move the write-ahead log into the main file, so that it alone has every answer and deleted rows are erased.

    This does not wait for readers. If one prevents it, the commits remain durable in the log until a later call.
    """
    _execute_unless_blocked(connection, "PRAGMA wal_checkpoint(TRUNCATE)")


def close_store(connection: sqlite3.Connection) -> None:
    """Close the store, and leave WAL mode if possible, since that mode cannot be read in a read-only directory."""
    _execute_unless_blocked(connection, "PRAGMA journal_mode = DELETE")
    connection.close()


def _execute_unless_blocked(connection: sqlite3.Connection, statement: str) -> None:
    connection.execute("PRAGMA busy_timeout = 0")
    with suppress(sqlite3.OperationalError):
        connection.execute(statement).fetchall()
    connection.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_MILLISECONDS}")


def _initialize_connection(connection: sqlite3.Connection, path: Path, for_serving: bool) -> None:
    for pragma in ("trusted_schema = OFF", "foreign_keys = ON", "secure_delete = ON", "synchronous = EXTRA"):
        connection.execute(f"PRAGMA {pragma}")
    # The alias sqlite_schema needs SQLite 3.33.
    if for_serving and not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
        connection.executescript(_SCHEMA)
    table_names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    has_application_id = connection.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if has_application_id and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this poe-cvx reads {FORMAT_VERSION}; upgrade poe-cvx"
        )
    if not has_application_id or not {"participants", "questions"} <= table_names:
        raise InputError(f"{path} was not written by `poe-cvx collect`; move it, or export its table as CSV")
    if for_serving:
        if version == 1:  # readers use only the columns that both versions have
            connection.executescript(_MIGRATION_FROM_VERSION_1)
        connection.execute("PRAGMA journal_mode = WAL").fetchall()


@contextmanager
def translate_store_errors(path: Path) -> Iterator[None]:
    """Convert the errors of SQLite and of corrupt rows to an InputError, with the remedy for their cause."""
    try:
        yield
    except (sqlite3.Error, json.JSONDecodeError, IndexError, TypeError) as error:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:  # the primary result code
            case sqlite3.SQLITE_BUSY:
                remedy = "close the other program that has it open"
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                remedy = "check that its disk is connected and has free space"
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                remedy = "check that it and its directory are writable"
            case _:
                remedy = "restore it from a backup"
        raise InputError(f"{path} cannot be used as a survey store ({error}); {remedy}") from error


@contextmanager
def open_snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield an in-memory copy of the store, so that a slow reader holds no lock on the file."""
    with closing(sqlite3.connect(":memory:")) as copy, translate_store_errors(path):
        with closing(open_store(path)) as connection:
            limits.check_limit(path.stat().st_size, limits.MAX_ARCHIVE_BYTES, f"bytes in {path}", "use a subset of it")
            connection.backup(copy)
        yield copy


def read_answers(path: str | Path, kinds: Collection[str]) -> list[StoredAnswer]:
    """Read the answered questions from a survey store.

    Parameters
    ----------
    path : str or Path
        The store, usually answers.sqlite in a data directory.
    kinds : collection of str
        The kinds of question to read, among "triplet", "odd", "pick", "words" and "game".

    Returns
    -------
    list of StoredAnswer
        The answers, in the order in which the questions were asked.

    Raises
    ------
    InputError
        If the file is missing, corrupt, not a survey store, or of a newer format version.
    """
    query = """
        SELECT questions.id, name, kind, subject, options, choice, chosen_by, repeats, milliseconds
        FROM questions JOIN participants ON participant = participants.id WHERE answered IS NOT NULL ORDER BY 1
    """
    answers = []
    with open_snapshot(Path(path)) as connection:
        for question_id, judge, kind, subject, options_json, choice_json, *other_fields in connection.execute(query):
            if kind in kinds:
                options = json.loads(options_json)
                selection = choice_json and [options[index] for index in json.loads(choice_json)]
                answers.append(StoredAnswer(question_id, judge, kind, subject, options, selection, *other_fields))
    return answers


def read_comparison_table(path: Path) -> tuple[Table, int, int]:
    """Return the store's comparisons as a table, the number of answers, and the number that are "I don't know".

    The layout is that of odd_one_out.csv if all answers are odd-one-out, else that of triplets.csv. The row numbers
    are question ids.
    """
    answers = read_answers(path, COMPARISON_QUESTION_KINDS)
    is_odd_only = {answer.kind for answer in answers} == {"odd"}
    rows = [
        (*items, answer.judge, str(answer.question_id), str(answer.milliseconds), answer.chosen_by)
        for answer in answers
        for items in _expand_answer(answer)[: 1 if is_odd_only else None]
    ]
    items = ("a", "b", "odd") if is_odd_only else ("anchor", "closer", "farther")
    header = (*items, "judge", "query", "milliseconds", "chosen_by")
    cells = [[row[column_index] for row in rows] for column_index in range(len(header))]
    table = Table(path, header, header, ".", cells, [int(row[4]) for row in rows])
    return table, len(answers), sum(not answer.selected_options for answer in answers)


def _expand_answer(answer: StoredAnswer) -> Sequence[tuple[str, ...]]:
    if not answer.selected_options:
        return []
    selected = answer.selected_options[0]
    others = [option for option in answer.options if option != selected]
    if answer.kind == "odd":
        return [(*others, selected), (*reversed(others), selected)]
    return [(str(answer.subject), selected, other) for other in others]
