"""The base of all survey types: assigning questions to participants, and recording each answer exactly once."""

import json
import random
import time
from abc import ABC, abstractmethod
from sqlite3 import Connection, Row
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

from poe_cvx.collect.participants import finish_participant
from poe_cvx.collect.plan import Plan
from poe_cvx.collect.stimuli import Stimuli

MAX_PENDING_QUESTIONS = 2  # the displayed question and one that the page prefetches


class QuestionRecord(NamedTuple):
    """The columns of the store's `questions` table that define a question."""

    subject: str | None
    options: list[str]
    chosen_by: str
    repeats: int | None = None
    round: int | None = None


class Questionnaire(ABC):
    choice_count: int | None = 1  # the number of options in an answer; None allows any number

    def __init__(self, plan: Plan, stimuli: Stimuli) -> None:
        self.plan, self.stimuli = plan, stimuli
        self.rng = random.Random(plan.seed)

    @property
    def question_count(self) -> int:
        """The number of questions for a participant who joins now."""
        return self.plan.questions

    @abstractmethod
    def update_pending_questions(
        self, db: Connection, participant_id: int, answer_count: int, question_count: int
    ) -> dict[str, Any]:
        """Assign questions as needed. Return the pending "questions", and any other state that the page needs."""

    @abstractmethod
    def get_option_card(self, option: str) -> dict[str, str] | None:
        """Return the display data of an option, or None if it is no longer in the data directory."""

    def get_state(self, db: Connection, participant: Row) -> dict[str, Any]:
        """Return the state that the participant's page renders, assigning questions as needed."""
        query = "SELECT count(answered) FROM questions WHERE participant = ?"
        answer_count = db.execute(query, (participant["id"],)).fetchone()[0]
        if participant["finished"] is not None:
            question_count = answer_count
        elif self.stimuli.ids and self.question_count:  # a restart never adds to the count that they agreed to
            question_count = min(self.question_count, participant["question_count"] or self.question_count)
        else:
            raise HTTPException(503, "The survey's pictures or sounds are missing. Tell the researcher.")
        state = {"participant": participant["name"], "answered": answer_count, "total": question_count}
        if answer_count >= question_count:
            state["done"] = finish_participant(db, self.plan, participant)
        return state | self.update_pending_questions(db, participant["id"], answer_count, question_count)

    def record_answer(
        self, db: Connection, participant_id: int, question_id: int, choice: list[int] | None, milliseconds: int
    ) -> None:
        """Store the first answer to a question. Later ones are ignored, so a page can retry safely."""
        query = "SELECT * FROM questions WHERE id = ? AND participant = ?"
        row = db.execute(query, (question_id, participant_id)).fetchone()
        if row is not None and row["answered"] is not None:
            return
        if row is None or not self.is_answerable(row):
            raise HTTPException(409, "That question is not open to you.")
        if choice is not None:
            valid_indices = set(choice) & set(range(len(json.loads(row["options"]))))
            if len(valid_indices) != len(choice) or self.choice_count not in (None, len(choice)):
                raise HTTPException(400, "That is no answer to this question.")
        values = time.time(), None if choice is None else json.dumps(choice), milliseconds, question_id
        db.execute("UPDATE questions SET answered = ?, choice = ?, milliseconds = ? WHERE id = ?", values)

    def is_answerable(self, row: Row) -> bool:
        return True

    def insert_question(self, db: Connection, participant_id: int, question: QuestionRecord) -> Row:
        question_id = db.execute(
            "INSERT INTO questions (participant, subject, options, chosen_by, repeats, round) VALUES (?,?,?,?,?,?)",
            (participant_id, question.subject, json.dumps(question.options), *question[2:]),
        ).lastrowid
        return db.execute("SELECT * FROM questions WHERE id = ?", (question_id,)).fetchone()

    def serialize_question(self, row: Row) -> dict[str, Any] | None:
        """Return the question for the page, without revealing `chosen_by`; or None if one of its cards is missing."""
        subject = self.stimuli.cards.get(row["subject"])
        options = list(map(self.get_option_card, json.loads(row["options"])))
        is_displayable = None not in options and (subject or row["subject"] is None)
        return {"id": row["id"], "subject": subject, "options": options} if is_displayable else None


class SelfPacedQuestionnaire(Questionnaire):
    """A survey in which each participant has an independent sequence of questions."""

    @abstractmethod
    def select_question(self, db: Connection, participant_id: int, question_index: int) -> QuestionRecord:
        """Return the question at the zero-based `question_index` of the participant's sequence."""

    def update_pending_questions(
        self, db: Connection, participant_id: int, answer_count: int, question_count: int
    ) -> dict[str, Any]:
        questions: list[dict[str, Any]] = []
        query = "SELECT * FROM questions WHERE participant = ? AND answered IS NULL ORDER BY id"
        for row in db.execute(query, (participant_id,)).fetchall():
            if answer_count + len(questions) < question_count and (question := self.serialize_question(row)):
                questions.append(question)
            else:  # the data or the plan has changed since it was assigned
                db.execute("DELETE FROM questions WHERE id = ?", (row["id"],))
        end_index = min(answer_count + MAX_PENDING_QUESTIONS, question_count)
        for question_index in range(answer_count + len(questions), end_index):
            row = self.insert_question(db, participant_id, self.select_question(db, participant_id, question_index))
            questions.append(self.serialize_question(row) or {})
        return {"questions": questions}
