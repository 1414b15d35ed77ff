"""Registering, authenticating and deleting participants."""

import hashlib
import re
import secrets
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from starlette.exceptions import HTTPException

from poe_cvx.collect.plan import Plan
from poe_cvx.common.errors import InputError
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.store import checkpoint_store, open_store, translate_store_errors
from poe_cvx.files.directories import STORE_FILENAME, find_file

MAX_PARTICIPANTS = 100_000
_PARTICIPANT_NAME_PATTERN = re.compile(r"\w[\w.@+'-]{0,99}")


def check_eligibility(db: sqlite3.Connection, kind: str, name: str, study: str) -> None:
    """Raise an HTTPException unless a new participant may join `study` as `name`."""
    if name and not _PARTICIPANT_NAME_PATTERN.fullmatch(name):
        raise HTTPException(400, "The id in your link is not valid. Open the link that you were given again.")
    query = "SELECT 1 FROM participants WHERE name = ? AND kind = ? AND study = ?"
    if db.execute(query, (name, kind, study)).fetchone():
        # Otherwise anyone who knew an id could impersonate that participant.
        raise HTTPException(409, "This id has begun in another browser. Go on there, or ask the researcher for help.")
    if db.execute("SELECT count(*) FROM participants").fetchone()[0] >= MAX_PARTICIPANTS:
        raise HTTPException(403, "This survey is full.")


def register_participant(
    db: sqlite3.Connection, kind: str, token: str, name: str, study: str, question_count: int
) -> sqlite3.Row:
    """Get or create the participant whose page generated `token`. An empty `name` is replaced by a random one."""
    if participant := _find_participant(db, kind, token):
        return participant
    check_eligibility(db, kind, name, study)
    db.execute(
        "INSERT INTO participants (kind, name, token, joined, study, question_count) VALUES (?, ?, ?, ?, ?, ?)",
        (kind, name or f"p{secrets.token_hex(5)}", _hash_token(token), time.time(), study, question_count),
    )
    return authenticate_participant(db, kind, token)


def finish_participant(db: sqlite3.Connection, plan: Plan, participant: sqlite3.Row) -> dict[str, str]:
    """Return the completion "code" and "url". The first call stores those of `plan`, so no restart changes them."""
    if participant["finished"] is not None:
        return {"code": participant["code"], "url": participant["return_url"]}
    code = plan.code or participant["code"] or secrets.token_hex(4).upper()
    query = "UPDATE participants SET finished = ?, code = ?, return_url = ? WHERE id = ?"
    db.execute(query, (time.time(), code, plan.return_url, participant["id"]))
    return {"code": code, "url": plan.return_url}


def authenticate_participant(db: sqlite3.Connection, kind: str, token: str) -> sqlite3.Row:
    if participant := _find_participant(db, kind, token):
        return participant
    raise HTTPException(401, "You have not joined this survey.")


def forget(folder: str | Path, participant: str) -> int:
    """Delete a participant and their answers, in every study and kind of question. The survey may be running.

    Parameters
    ----------
    folder : str or Path
        The data directory that contains answers.sqlite.
    participant : str
        The participant's id, as listed on the researcher's page.

    Returns
    -------
    int
        The number of deleted answers.

    Raises
    ------
    InputError
        If the participant does not exist, or the store is missing, corrupt or not writable.
    """
    path = find_file(Path(folder), STORE_FILENAME) or Path(folder, STORE_FILENAME)
    with closing(open_store(path)) as db, translate_store_errors(path):
        db.execute("BEGIN IMMEDIATE")
        with db:
            answer_count = delete_participant(db, participant)
        checkpoint_store(db)
    return answer_count


def delete_participant(db: sqlite3.Connection, name: str, **column_values: str) -> int:
    """Delete the participants that match `name` and `column_values`. Return the number of their deleted answers."""
    column_values["name"] = name
    condition = " AND ".join(f"{column} = :{column}" for column in column_values)
    query = (
        f"SELECT count(answered) FROM questions JOIN participants ON participant = participants.id WHERE {condition}"
    )
    answer_count = db.execute(query, column_values).fetchone()[0]
    if not db.execute(f"DELETE FROM participants WHERE {condition}", column_values).rowcount:
        raise InputError(f"there is no participant {quote_for_message(name)}; give an id from the researcher's page")
    return answer_count


def _find_participant(db: sqlite3.Connection, kind: str, token: str) -> sqlite3.Row | None:
    return db.execute("SELECT * FROM participants WHERE token = ? AND kind = ?", (_hash_token(token), kind)).fetchone()


def _hash_token(token: str) -> str:
    """Stores get copied to other people, so they hold only hashes, which do not allow impersonation."""
    return hashlib.sha256(token.encode()).hexdigest()
