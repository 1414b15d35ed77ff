"""The comparison survey: scheduling held-out, repeated and model-selected questions."""

import json
import math
from collections import deque
from collections.abc import Sequence
from sqlite3 import Connection, Row

from poe_cvx.collect.plan import Plan
from poe_cvx.collect.questionnaire import QuestionRecord, SelfPacedQuestionnaire
from poe_cvx.collect.stimuli import Stimuli
from poe_cvx.common.errors import InputError
from poe_cvx.data.store import HELD_OUT

PICK_OPTION_COUNT = 10  # as in the paper's survey
MIN_REPEAT_LAG = 4  # questions between a question and its repeat
# Its multiples modulo 1 form a low-discrepancy sequence, so even short sessions meet the fractions in aggregate.
_INVERSE_GOLDEN_RATIO = 0.6180339887498949


class _QuestionHistory:
    """The questions that have been assigned to one participant."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._option_sets_by_anchor: dict[str | None, list[set[str]]] = {}
        for row in rows:
            self._option_sets_by_anchor.setdefault(row["subject"], []).append(set(json.loads(row["options"])))

    def contains_question(self, anchor: str | None, options: Sequence[str]) -> bool:
        """Return whether some question about `anchor` offered all of `options`."""
        return any(option_set.issuperset(options) for option_set in self._option_sets_by_anchor.get(anchor, ()))


class ComparisonQuestionnaire(SelfPacedQuestionnaire):
    def __init__(self, plan: Plan, stimuli: Stimuli) -> None:
        super().__init__(plan, stimuli)
        if len(stimuli.ids) < 3:
            raise InputError(f"a question needs three displayable items, but there are {len(stimuli.ids)}; add items")
        self.question_queue: deque[Sequence[str]] = deque()  # the model's questions, as ids (anchor, a, b)

    @property
    def question_count(self) -> int:
        """The planned number of questions, or the number of distinct ones if that is smaller."""
        anchor_choices = 1 if self.plan.question == "odd" else self._items_per_question
        return min(self.plan.questions, anchor_choices * math.comb(len(self.stimuli.ids), self._items_per_question))

    @property
    def _items_per_question(self) -> int:
        return max(3, min(1 + PICK_OPTION_COUNT, len(self.stimuli.ids))) if self.plan.question == "pick" else 3

    def get_option_card(self, option: str) -> dict[str, str] | None:
        return self.stimuli.cards.get(option)

    def select_question(self, db: Connection, participant_id: int, question_index: int) -> QuestionRecord:
        def compute_quota(fraction: float, question_count: int) -> int:
            return int(question_count * fraction + participant_id * _INVERSE_GOLDEN_RATIO % 1)

        rows = db.execute("SELECT * FROM questions WHERE participant = ? ORDER BY id", (participant_id,)).fetchall()
        history = _QuestionHistory(rows)
        if compute_quota(self.plan.held_out, question_index + 1) > compute_quota(self.plan.held_out, question_index):
            return self._build_question([], HELD_OUT, history)
        if repeat := self._select_repeat(rows, compute_quota(self.plan.repeats, question_index + 1)):
            return repeat
        queue = self.question_queue  # read once, since the refit thread may replace it
        for items in queue:
            # A refit does not know the pending questions, nor who has answered what, so it proposes them again.
            if all(item in self.stimuli.cards for item in items) and not history.contains_question(
                *self._split_anchor(items)
            ):
                queue.remove(items)
                return self._build_question(items, "model", history)
        return self._build_question([], "random", history)

    def _split_anchor(self, items: Sequence[str]) -> tuple[str | None, Sequence[str]]:
        return (None, items) if self.plan.question == "odd" else (items[0], items[1:])

    def _build_question(self, items: Sequence[str], chosen_by: str, history: _QuestionHistory) -> QuestionRecord:
        """Pad `items`, anchor first, with random items to a question not in `history`.

        One exists, because `question_count` is at most the number of distinct questions.
        """
        while True:
            random_items = self.rng.sample(self.stimuli.ids, self._items_per_question)
            anchor, options = self._split_anchor(list(dict.fromkeys([*items, *random_items]))[: len(random_items)])
            if not history.contains_question(anchor, options):
                return QuestionRecord(anchor, self.rng.sample(options, len(options)), chosen_by)

    def _select_repeat(self, rows: Sequence[Row], quota: int) -> QuestionRecord | None:
        """Return one of a participant's earlier `rows`, if fewer than `quota` of them are repeats.

        Held-out questions are never repeated, since their answers would leak into the training set.
        """
        if sum(row["repeats"] is not None for row in rows) >= quota:
            return None
        repeated_ids = {row["repeats"] for row in rows}
        eligible_rows = [
            row
            for row in rows[:-MIN_REPEAT_LAG]
            if row["choice"] and row["chosen_by"] in ("model", "random") and row["id"] not in repeated_ids
        ]
        if not eligible_rows or not self.serialize_question(row := self.rng.choice(eligible_rows)):
            return None
        options = json.loads(row["options"])
        return QuestionRecord(row["subject"], self.rng.sample(options, len(options)), "repeat", row["id"])
