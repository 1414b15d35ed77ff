"""The word survey: a participant hears a song and marks the words that describe it."""

from collections import Counter
from sqlite3 import Connection

from poe_cvx.collect.plan import Plan
from poe_cvx.collect.questionnaire import QuestionRecord, SelfPacedQuestionnaire
from poe_cvx.collect.stimuli import Stimuli
from poe_cvx.tagger.vocabulary import Vocabulary

MAX_WORDS_PER_QUESTION = 200  # enough for the 174 words of Lanckriet (2007); a larger vocabulary is sampled


def build_word_cards(vocabulary: Vocabulary) -> dict[str, dict[str, str]]:
    rows = zip(vocabulary.words, vocabulary.labels, vocabulary.categories, strict=True)
    return {word: {"name": label, "category": category} for word, label, category in rows}


class WordQuestionnaire(SelfPacedQuestionnaire):
    choice_count = None

    def __init__(self, plan: Plan, stimuli: Stimuli, vocabulary: Vocabulary) -> None:
        super().__init__(plan, stimuli)
        self._words, self._word_cards = vocabulary.words, build_word_cards(vocabulary)
        self._songs = self.rng.sample(stimuli.ids, len(stimuli.ids))  # shuffled, to break ties
        self._listener_counts: Counter[str] = Counter()

    @property
    def question_count(self) -> int:
        return min(self.plan.questions, len(self.stimuli.ids))

    def get_option_card(self, option: str) -> dict[str, str] | None:
        return self._word_cards.get(option)

    def select_question(self, db: Connection, participant_id: int, question_index: int) -> QuestionRecord:
        """Select the song with the fewest listeners, among those not yet assigned to this participant."""
        if not self._listener_counts:
            query = "SELECT subject FROM questions JOIN participants ON participant = participants.id WHERE kind = ?"
            rows = db.execute(f"{query} AND choice IS NOT NULL", (self.plan.question,))
            self._listener_counts.update(song for (song,) in rows)
        rows = db.execute("SELECT subject FROM questions WHERE participant = ?", (participant_id,))
        assigned_songs = {song for (song,) in rows}
        candidates = (song for song in self._songs if song in self.stimuli.cards and song not in assigned_songs)
        song = min(candidates, key=self._listener_counts.__getitem__)
        self._listener_counts[song] += 1
        word_indices = sorted(self.rng.sample(range(len(self._words)), min(MAX_WORDS_PER_QUESTION, len(self._words))))
        return QuestionRecord(song, [self._words[index] for index in word_indices], "least_heard")
