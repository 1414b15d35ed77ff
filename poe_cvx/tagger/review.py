"""Template-based review generation from the most probable words of each category."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from poe_cvx.common.arrays import FloatArray
from poe_cvx.tagger.labels import split_synonyms
from poe_cvx.tagger.vocabulary import Vocabulary

# Maps category names to the roles that have their own sentence template.
ROLE_BY_CATEGORY = {
    "genre": "genre",
    "style": "genre",
    "emotion": "emotion",
    "mood": "emotion",
    "instrument": "instrument",
    "instrumentation": "instrument",
    "vocal": "vocals",
    "voice": "vocals",
    "song": "song",
    "usage": "usage",
    "use": "usage",
    "activity": "usage",
}
MAX_WORDS_BY_ROLE = {"instrument": 3, "song": 3, "": 4}
DEFAULT_MAX_WORDS_PER_ROLE = 2
MIN_LOG_LIFT_FRACTION = 0.5  # a role's later words need this fraction of its first word's log lift over uniform

_EMOTION_NOUN_PATTERN = re.compile(
    r".*(ness|ment|ity|ion|ia|nce|ism)|power|joy|anger|fear|love|hope|wonder|awe|grief|energy"
)
_COUNT_NOUN_PATTERN = re.compile(
    r".* (tempo|beat|texture|tonality|key|rhythm|groove|melody|solo|section|ensemble|set|machine)"
)
_MASS_NOUN_PATTERN = re.compile(r".* (energy|feelings|harmonies|vocals)")
_PREPOSITION_PATTERN = re.compile(r"(at|in|on|with|while|when|during|before|after|for) .*")


class ReviewSegment(NamedTuple):
    """A span of a review: template text, or the label of the vocabulary word at `word_index`."""

    text: str
    word_index: int | None = None


ReviewPhrase = list[ReviewSegment]


def generate_review(vocabulary: Vocabulary, multinomial: FloatArray) -> list[ReviewSegment]:
    """Return the segments of a review of the words with above-uniform probability."""
    words_by_role = _select_words_by_role(vocabulary, multinomial)
    sentences = _make_opening_sentences(words_by_role.pop("genre", []), words_by_role.pop("emotion", []))
    instruments, vocals = (
        _format_list(words_by_role.pop("instrument", []), _add_article_if_countable),
        _format_list(words_by_role.pop("vocals", []), _format_vocals),
    )
    if instruments or vocals:
        sentences.append(_concatenate_parts("It features ", _join_clauses(instruments, vocals, ", with ")))
    if qualities := words_by_role.pop("song", []):
        nouns, adjectives = _partition_words(qualities, _COUNT_NOUN_PATTERN, _MASS_NOUN_PATTERN)
        has_clause, is_clause = (
            _concatenate_parts("has ", _format_list(nouns, _add_article_if_countable)),
            _concatenate_parts("is ", _format_list(adjectives)),
        )
        sentences.append(
            _concatenate_parts("It ", _join_clauses(has_clause if nouns else [], is_clause if adjectives else []))
        )
    usages = words_by_role.pop("usage", [])
    for category, words in words_by_role.items():
        opening = f"For {category}, the best match is " if len(words) == 1 else f"For {category}, the best matches are "
        sentences.append(_concatenate_parts(opening if category else "It can be described as ", _format_list(words)))
    if usages:
        sentences.append(
            _concatenate_parts("You might like to listen to it ", _format_list(usages, _format_usage, " or "))
        )

    segments: ReviewPhrase = []
    for index, sentence in enumerate(sentences):
        for segment in _concatenate_parts(" " if index else "", sentence, "."):
            if segments and segment.word_index is None and segments[-1].word_index is None:
                segment = ReviewSegment(segments.pop().text + segment.text)
            segments.append(segment)
    return segments


def review_text(vocabulary: Vocabulary, multinomial: FloatArray) -> str:
    """Generate an English review of a song.

    Parameters
    ----------
    vocabulary : Vocabulary
        The tagger's vocabulary.
    multinomial : ndarray of shape (n_words,)
        P(word | song), as returned by `Tagger.annotate`.

    Returns
    -------
    str
        Sentences about the most probable words of each category.
    """
    return "".join(segment.text for segment in generate_review(vocabulary, multinomial))


def _select_words_by_role(vocabulary: Vocabulary, multinomial: FloatArray) -> dict[str, ReviewPhrase]:
    """Return the most probable words of each role, excluding duplicates and opposites of selected words."""
    log_lifts = np.log(np.maximum(multinomial * len(vocabulary), np.finfo(np.float32).tiny)).tolist()
    words_by_role: dict[str, ReviewPhrase] = {}
    top_log_lift: dict[str, float] = {}
    used_subjects: set[str] = set()
    for word_index in vocabulary.top(multinomial, len(vocabulary)):
        if words_by_role and log_lifts[word_index] <= 0:
            break
        category = vocabulary.categories[word_index].lower()
        role = ROLE_BY_CATEGORY.get(category, ROLE_BY_CATEGORY.get(category.removesuffix("s"), category))
        words = words_by_role.get(role, [])
        if words and (
            len(words) == MAX_WORDS_BY_ROLE.get(role, DEFAULT_MAX_WORDS_PER_ROLE)
            or log_lifts[word_index] < MIN_LOG_LIFT_FRACTION * top_log_lift[role]
        ):
            continue
        text = split_synonyms(vocabulary.labels[word_index])[0]
        subjects = {vocabulary.words[word_index].removeprefix("NOT-"), text.removeprefix("not ").removesuffix(" solo")}
        if role == "genre":  # avoids "a classic rock song that also has a rock feel"
            subjects.add(f"genre {text.split()[-1]}")
        if not subjects & used_subjects:
            top_log_lift.setdefault(role, log_lifts[word_index])
            words_by_role[role] = [*words, ReviewSegment(text, word_index)]
            used_subjects |= subjects
    return words_by_role


def _make_opening_sentences(genres: ReviewPhrase, emotions: ReviewPhrase) -> list[ReviewPhrase]:
    nouns, adjectives = _partition_words(emotions, _EMOTION_NOUN_PATTERN)
    is_clause, evokes_clause = (
        _concatenate_parts("is ", _format_list(adjectives)),
        _concatenate_parts("evokes ", _format_list(nouns)),
    )
    predicate = _join_clauses(is_clause if adjectives else [], evokes_clause if nouns else [])
    if not genres:
        return [_concatenate_parts("This song ", predicate)] if predicate else []
    main_clause = _concatenate_parts("This is ", _add_article(genres[0]), " song")
    if len(genres) == 1:
        return [_concatenate_parts(main_clause, " that ", predicate) if predicate else main_clause]
    return [
        _concatenate_parts(main_clause, " that also has ", _add_article(genres[1]), " feel"),
        *([_concatenate_parts("It ", predicate)] * bool(predicate)),
    ]


def _concatenate_parts(*parts: str | ReviewPhrase) -> ReviewPhrase:
    return [segment for part in parts for segment in ([ReviewSegment(part)] if isinstance(part, str) else part)]


def _format_list(
    words: Sequence[ReviewSegment],
    format_word: Callable[[ReviewSegment], ReviewPhrase] | None = None,
    last_separator: str = " and ",
) -> ReviewPhrase:
    phrase: ReviewPhrase = []
    # Negated words go last, since "not angry and calming" is ambiguous.
    for index, word in enumerate(sorted(words, key=lambda word: word.text.startswith("not "))):
        if index:
            phrase.append(ReviewSegment(last_separator if index == len(words) - 1 else ", "))
        phrase += format_word(word) if format_word else [word]
    return phrase


def _join_clauses(first: ReviewPhrase, second: ReviewPhrase, separator: str = ", and ") -> ReviewPhrase:
    return _concatenate_parts(first, separator, second) if first and second else first or second


def _partition_words(words: ReviewPhrase, *patterns: re.Pattern[str]) -> tuple[ReviewPhrase, ReviewPhrase]:
    matching = [word for word in words if any(pattern.fullmatch(word.text.lower()) for pattern in patterns)]
    return matching, [word for word in words if word not in matching]


def _add_article(word: ReviewSegment) -> ReviewPhrase:
    return _concatenate_parts("an " if re.match(r"[aeio]|u(?!k|ni)|r&b|8", word.text.lower()) else "a ", [word])


def _add_article_if_countable(word: ReviewSegment) -> ReviewPhrase:
    return _add_article(word) if _COUNT_NOUN_PATTERN.fullmatch(word.text) else [word]


def _format_vocals(word: ReviewSegment) -> ReviewPhrase:
    return _concatenate_parts([word], "" if re.search("vocal|voice", word.text.lower()) else " vocals")


def _format_usage(word: ReviewSegment) -> ReviewPhrase:
    text = word.text.lower()
    if _PREPOSITION_PATTERN.fullmatch(text):
        return [word]
    return _concatenate_parts("while " if re.search(r"ing\b", text) else "for ", [word])
