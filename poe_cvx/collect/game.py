"""The Listen Game: all active players hear one clip, pick the best and the worst word, and score by agreement."""

import json
import time
from dataclasses import dataclass
from sqlite3 import Connection, Row
from typing import Any

from poe_cvx.collect.plan import Plan
from poe_cvx.collect.questionnaire import Questionnaire, QuestionRecord
from poe_cvx.collect.stimuli import Stimuli
from poe_cvx.collect.words import build_word_cards
from poe_cvx.common.errors import InputError
from poe_cvx.tagger.vocabulary import Vocabulary

MAX_ROUND_WORDS, MIN_ROUND_WORDS = 6, 3
MAX_POINTS_PER_CHOICE = 50  # for the best word and for the worst, if all other players agree
PLAYER_TIMEOUT_SECONDS = 3  # a page polls twice a second
COUNTDOWN_SECONDS = 4  # before a round, while the previous scores are shown and the clip loads
_FROM_UNANSWERED_SQL = "FROM questions WHERE round IS NOT NULL AND answered IS NULL"
_UNSCORED_QUERY = "SELECT * FROM questions WHERE round IS NOT NULL AND answered IS NOT NULL AND score IS NULL"


@dataclass(frozen=True)
class GameRound:
    question: QuestionRecord
    start_time: float
    end_time: float
    previous_max_id: int  # rows of this round with a greater id are live players'; the rest are recorded answers


class ListenGame(Questionnaire):
    """Answers and scores are in the store, so a restart loses only the current round."""

    choice_count = 2

    def __init__(self, plan: Plan, stimuli: Stimuli, vocabulary: Vocabulary) -> None:
        super().__init__(plan, stimuli)
        if len(vocabulary) < MIN_ROUND_WORDS:
            raise InputError(f"the game needs at least {MIN_ROUND_WORDS} words; add words to vocabulary.csv")
        self._word_cards = build_word_cards(vocabulary)
        words_by_category: dict[str, list[str]] = {}
        for word, category in zip(vocabulary.words, vocabulary.categories, strict=True):
            words_by_category.setdefault(category, []).append(word)
        self._word_pools = [words for words in words_by_category.values() if len(words) >= MIN_ROUND_WORDS]
        # Words in smaller categories are covered by one more pool, of the whole vocabulary.
        self._word_pools += [list(vocabulary.words)] * (len(self._word_pools) < len(words_by_category))
        self._last_poll_times: dict[int, float] = {}  # by participant id, for active players
        self._current_round: GameRound | None = None
        self._missed_songs: dict[int, str] = {}  # by participant id, for players whose latest round timed out

    def get_option_card(self, option: str) -> dict[str, str] | None:
        return self._word_cards.get(option)

    def is_answerable(self, row: Row) -> bool:
        game_round = self._current_round
        return (
            game_round is not None
            and row["id"] > game_round.previous_max_id
            and game_round.start_time <= time.monotonic() < game_round.end_time
        )

    def update_pending_questions(
        self, db: Connection, participant_id: int, answer_count: int, question_count: int
    ) -> dict[str, Any]:
        now, is_playing = time.monotonic(), answer_count < question_count
        self._last_poll_times = {
            player_id: poll_time
            for player_id, poll_time in self._last_poll_times.items()
            if now - poll_time < PLAYER_TIMEOUT_SECONDS
        }
        self._last_poll_times.pop(participant_id, None)
        if is_playing:
            self._last_poll_times[participant_id] = now
        if self._current_round is None or self._is_round_finished(db, self._current_round, now):
            self._score_round(db)
            self._current_round = self._create_round(db, participant_id, now) if is_playing else None
        scores = self._summarize_scores(db, participant_id)
        state: dict[str, Any] = {"questions": [], "players": len(self._last_poll_times), **scores}
        game_round = self._current_round
        if game_round and is_playing and (row := self._join_round(db, participant_id, game_round, now)):
            timing = {"elapsed": now - game_round.start_time, "seconds": self.plan.round_seconds}
            state["questions"] = [(self.serialize_question(row) or {}) | timing] if row["answered"] is None else []
        if db.execute(f"{_UNSCORED_QUERY} AND participant = ?", (participant_id,)).fetchone():
            state["done"] = None  # the player finishes only once their last round is scored
        return state

    def _is_round_finished(self, db: Connection, game_round: GameRound, now: float) -> bool:
        """Return whether the round has timed out or lost its clip, or every active player has answered."""
        if game_round.question.subject not in self.stimuli.cards:
            return True
        query = "SELECT participant FROM questions WHERE round = ? AND id > ? AND answered IS NULL"
        pending_rows = db.execute(query, (game_round.question.round, game_round.previous_max_id)).fetchall()
        return now >= game_round.end_time or not any(
            player_id in self._last_poll_times for (player_id,) in pending_rows
        )

    def _score_round(self, db: Connection) -> None:
        self._missed_songs.update(db.execute(f"SELECT participant, subject {_FROM_UNANSWERED_SQL}").fetchall())
        db.execute(f"DELETE {_FROM_UNANSWERED_SQL}")
        for row in db.execute(_UNSCORED_QUERY).fetchall():
            self._missed_songs.pop(row["participant"], None)
            other_choices, choice = _read_other_choices(db, row), json.loads(row["choice"] or "[]")
            match_count = sum(
                index == other_index
                for other_choice in other_choices
                for index, other_index in zip(choice, other_choice, strict=False)
            )
            score = round(MAX_POINTS_PER_CHOICE * match_count / max(len(other_choices), 1))
            db.execute("UPDATE questions SET score = ? WHERE id = ?", (score, row["id"]))

    def _create_round(self, db: Connection, participant_id: int, now: float) -> GameRound:
        question = self._select_replay(db, participant_id) if len(self._last_poll_times) == 1 else None
        if question is None:
            words = self.rng.choices(self._word_pools, list(map(len, self._word_pools)))[0]
            query = "SELECT coalesce(max(round), 0) + 1 FROM questions WHERE round IS NOT NULL"
            round_id = db.execute(query).fetchone()[0]
            options = self.rng.sample(words, min(MAX_ROUND_WORDS, len(words)))
            question = QuestionRecord(self.rng.choice(self.stimuli.ids), options, "random", round=round_id)
        start_time = now + COUNTDOWN_SECONDS
        max_id = db.execute("SELECT coalesce(max(id), 0) FROM questions").fetchone()[0]
        return GameRound(question, start_time, start_time + self.plan.round_seconds, max_id)

    def _select_replay(self, db: Connection, participant_id: int) -> QuestionRecord | None:
        """Return the recorded round with the fewest answers, among those that this participant has not played."""
        query = """
            SELECT * FROM questions WHERE round IS NOT NULL GROUP BY round
            HAVING count(choice) AND NOT max(participant = ?) ORDER BY count(choice), round
        """
        row = next(filter(self.serialize_question, db.execute(query, (participant_id,)).fetchall()), None)
        return row and QuestionRecord(row["subject"], json.loads(row["options"]), "replay", round=row["round"])

    def _join_round(self, db: Connection, participant_id: int, game_round: GameRound, now: float) -> Row | None:
        """Get or create the player's question in this round. Return None if they arrive in its second half."""
        query = "SELECT * FROM questions WHERE round = ? AND participant = ?"
        row = db.execute(query, (game_round.question.round, participant_id)).fetchone()
        if row is None and now < (game_round.start_time + game_round.end_time) / 2:
            return self.insert_question(db, participant_id, game_round.question)
        return row

    def _summarize_scores(self, db: Connection, participant_id: int) -> dict[str, Any]:
        """Return the player's total "points", and the result of their "last" round."""
        query = "SELECT * FROM questions WHERE participant = ? AND score IS NOT NULL ORDER BY id"
        rows = db.execute(query, (participant_id,)).fetchall()
        last_result: dict[str, Any] | None = None
        if missed_song := self._missed_songs.get(participant_id):
            if missed_song in self.stimuli.cards:
                last_result = {"song": self.stimuli.names[missed_song], "points": 0, "timed_out": True}
        elif rows and (question := self.serialize_question(row := rows[-1])):
            other_choices, choice = _read_other_choices(db, row), json.loads(row["choice"] or "[]")
            picks = [
                {
                    "word": question["options"][option_index]["name"],
                    "agreed": sum(other_choice[pick_index] == option_index for other_choice in other_choices),
                }
                for pick_index, option_index in enumerate(choice)
            ]
            last_result = {
                "song": self.stimuli.names[row["subject"]],
                "points": row["score"],
                "picks": picks,
                "others": len(other_choices),
                "recorded": row["chosen_by"] == "replay",
            }
        return {"points": sum(row["score"] for row in rows), "last": last_result}


def _read_other_choices(db: Connection, row: Row) -> list[list[int]]:
    """Return the [best, worst] option indices of the other players of `row`'s round."""
    query = "SELECT choice FROM questions WHERE round = ? AND id != ? AND choice IS NOT NULL"
    return [json.loads(choice) for (choice,) in db.execute(query, (row["round"], row["id"]))]
