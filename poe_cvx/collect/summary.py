"""Answer statistics for the researcher's page. SQLite aggregates them, which releases the GIL for other requests."""

import json
import sqlite3
from pathlib import Path
from typing import Any

from poe_cvx.data.store import open_snapshot

LATEST_ANSWER_COUNT = 12
_SELECTED_OPTION_SQL = "json_extract({0}.options, '$[' || json_extract({0}.choice, '$[0]') || ']')"
_PARTICIPANTS_QUERY = f"""
    SELECT name, study, code, finished IS NOT NULL AS finished, count(question.answered) AS answers,
        (SELECT count(answered) FROM participants AS other JOIN questions ON participant = other.id
            WHERE other.name = participants.name AND other.id != participants.id) AS other_answers,
        count(question.answered) - count(question.choice) AS skipped,
        avg(question.milliseconds) / 1000 AS seconds, sum(question.score) AS points,
        count(question.choice || original.choice) AS repeated,
        total({_SELECTED_OPTION_SQL.format("question")} = {_SELECTED_OPTION_SQL.format("original")}) AS consistent
    FROM participants LEFT JOIN questions AS question ON question.participant = participants.id
        LEFT JOIN questions AS original ON original.id = question.repeats
    WHERE kind = ? GROUP BY participants.id ORDER BY participants.id DESC
"""
_FROM_ANSWERS_SQL = (
    "FROM questions JOIN participants ON participant = participants.id WHERE kind = ? AND answered IS NOT NULL"
)


def summarize_answers(store_path: Path, kind: str) -> dict[str, Any]:
    """Return statistics of the "participants", counts by "chosen_by" and of "subjects", and the "latest" answers."""
    latest_query = f"SELECT * {_FROM_ANSWERS_SQL} ORDER BY answered DESC LIMIT {LATEST_ANSWER_COUNT}"
    counts_query = f"SELECT chosen_by, count(*) {_FROM_ANSWERS_SQL} GROUP BY 1"
    with open_snapshot(store_path) as db:
        db.row_factory = sqlite3.Row
        latest_rows = db.execute(latest_query, (kind,)).fetchall()
        return {
            "participants": list(map(dict, db.execute(_PARTICIPANTS_QUERY, (kind,)))),
            "chosen_by": dict(db.execute(counts_query, (kind,)).fetchall()),
            "subjects": db.execute(f"SELECT count(DISTINCT subject) {_FROM_ANSWERS_SQL}", (kind,)).fetchone()[0],
            "latest": [
                {key: row[key] for key in ("name", "subject", "chosen_by", "milliseconds")}
                | {key: json.loads(row[key] or "null") for key in ("options", "choice")}
                for row in latest_rows
            ],
        }
