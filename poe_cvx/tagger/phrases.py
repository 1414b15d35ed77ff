"""Segmentation of a search query into phrases, with negation scope."""

import re
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from poe_cvx.common.terms import count_terms
from poe_cvx.tagger import negation

MatchValue = TypeVar("MatchValue")

_NEGATION_BIGRAM_REGEX = "|".join([*negation.NEGATION_BIGRAMS, "can['\u2019]?t stand"])
_TOKEN_PATTERN = re.compile(
    rf'["“„][^"“”]*["“”]|[,;+]|\bnon?-(?=\w)|(?:{_NEGATION_BIGRAM_REGEX})\b|[^\s,;+]+', re.IGNORECASE
)
_EXCLUSION_CUES = ("w/o", "except", "excluding", "exclude", "avoid", "hate", "cant stand", "less", "instead", "than")
_VERB_CUES = frozenset(["i", "id", "we", "would", "do", "dont"])  # "like" is a verb within two tokens after these
_FILLER_TEXT = """
    song songs music musical track tracks tune tunes piece pieces something anything stuff kind sort type style feel
    feeling feels mood vibe vibes sound sounds sounding want need find play give show get looking look listen
    hear please id im can just really quite rather bit little lot lots plenty much many featuring features good nice
    also around & +
"""
NEGATIONS = negation.NEGATIONS.union(negation.NEGATION_BIGRAMS, _EXCLUSION_CUES)
FILLER_WORDS = frozenset(_FILLER_TEXT.split())
EXAMPLE_MARKERS = frozenset(["like", "unlike", "similar", "resembling", "reminiscent"])
NAME_MARKERS = EXAMPLE_MARKERS | {"by", "called", "named", "titled"}
_SCOPE_TERMINATORS = frozenset(["but", "just", "only", ",", ";"])  # as in "no drums but piano"
MAX_PHRASE_TOKENS = 16


class QueryPhrase(NamedTuple, Generic[MatchValue]):
    text: str
    value: MatchValue | None
    is_negated: bool
    is_alternative: bool  # joined to the phrase before it by "or"


def normalize_token(token: str) -> str:
    return token.casefold().replace("'", "").replace("\u2019", "").strip('.,;:!?()-"“”')


def is_filler(token: str) -> bool:
    """Return whether `token`, such as "the", "not" or "song", is not a content word by itself."""
    return any(normalize_token(token) in words for words in (FILLER_WORDS, NEGATIONS, NAME_MARKERS)) or not count_terms(
        token
    )


def parse_phrases(text: str, match: Callable[[str, str], MatchValue | None]) -> list[QueryPhrase[MatchValue]]:
    """Segment `text` greedily into the longest spans for which `match(span, name_marker)` is not None.

    Unmatched tokens other than filler words are returned with the value None. `name_marker` is the preceding word that
    introduces a name, such as "by" or "like", or "". A negation applies to the next phrase and to those joined to it by
    "or"; the scope of "without" also extends past "and". The scope of "like" extends past both.
    """
    tokens = list(_TOKEN_PATTERN.finditer(text))
    phrases: list[QueryPhrase[MatchValue]] = []
    active_negation = ""  # applies to the next phrase
    previous_negation = ""  # applied to the previous phrase
    name_marker, previous_marker, is_alternative = "", "", False
    position = 0
    while position < len(tokens):
        for end in range(min(len(tokens), position + MAX_PHRASE_TOKENS), position, -1):
            span = text[tokens[position].start() : tokens[end - 1].end()]
            if (value := match(span, name_marker)) is not None:
                break
        position, word = end, normalize_token(span)
        if value is not None or not is_filler(span):
            phrases.append(QueryPhrase(span, value, bool(active_negation), is_alternative))
            previous_negation, is_alternative = active_negation, False
            previous_marker = name_marker if name_marker in EXAMPLE_MARKERS else ""
            # An unmatched word may be a modifier ("no loud drums"), so it ends the scope only if plural ("no vocals").
            if value is not None or word.endswith("s"):
                active_negation, name_marker = "", ""
        elif word in NEGATIONS:
            active_negation, previous_negation = word, ""
        elif word == "like" and _VERB_CUES & {normalize_token(token[0]) for token in tokens[: end - 1][-2:]}:
            continue
        elif word in NAME_MARKERS:
            name_marker = name_marker if name_marker in EXAMPLE_MARKERS else word  # as in "like songs by Dylan"
            active_negation = word if word == "unlike" else active_negation
        elif word == "or":
            active_negation, is_alternative = active_negation or previous_negation, True
            name_marker = name_marker or previous_marker
        elif word in ("and", "&"):
            name_marker = name_marker or previous_marker
            active_negation = next(
                (cue for cue in (active_negation, previous_negation) if cue in negation.CONJUNCTION_SCOPE_NEGATIONS), ""
            )
        elif (word or span) in _SCOPE_TERMINATORS or (
            word == "with" and previous_negation
        ):  # but not in "no songs with drums"
            active_negation = previous_negation = name_marker = previous_marker = ""
        if span.endswith(tuple(".!?")):
            active_negation = previous_negation = name_marker = previous_marker = ""
    return phrases
