"""Detection of vocabulary words in English prose, with negation scope."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import regex

from poe_cvx.common.terms import is_stop_word, stem_word, tokenize_text
from poe_cvx.tagger.labels import fold_case_and_accents, split_synonyms
from poe_cvx.tagger.negation import CONJUNCTION_SCOPE_NEGATIONS, NEGATION_BIGRAMS, NEGATIONS
from poe_cvx.tagger.vocabulary import Vocabulary

COMMA = ","
NEGATION_SCOPE_TOKENS = 4  # a negation's scope ends after this many other tokens
LIST_LOOKAHEAD_TOKENS = 12  # maximum distance to the "or" in "no piano, guitar or drums"

_SENTENCE_END_PATTERN = regex.compile(r"[.!?](?=[\s\"'\u201d\u2019]|$)|[;:()\[\]\u2013\u2014\u3002]|\s-+\s|--|\n\s*\n")
_QUOTED_TITLE_PATTERN = regex.compile(r"[\"\u201c]\p{Lu}[^\s\"\u201c\u201d]*(?: [^\s\"\u201c\u201d]+){0,7}[\"\u201d]")
# Such as "Rock and Roll Hall of Fame".
_PROPER_NAME_PATTERN = regex.compile(r"(?<=[\w,] )\p{Lu}\p{Ll}+(?: (?:(?:of|and|the) )?\p{Lu}\p{Ll}+)+")
_NEGATIONS = NEGATIONS | {"cannot", "cant", "wasnt", "werent", "didnt", "wont", "hasnt", "havent", "aint"}
# These end a negation's scope ("no drums, just piano") or mark a pseudo-negation ("not only", "no doubt").
_SCOPE_TERMINATOR_TEXT = """
    but yet with just only merely simply instead though although while which who because until except than
    doubt less more shortage stop help short
"""
_SCOPE_TERMINATORS = frozenset(_SCOPE_TERMINATOR_TEXT.split())
_POSTFIX_NEGATION_PATTERN = regex.compile(r"free(?! \w)|(?:is|are) (?:\w+ly )?(?:absent|missing|gone)\b")

Tokens = tuple[str, ...]


class WordSense(NamedTuple):
    word_index: int
    is_affirmative: bool  # False for a word such as "not happy", which is looked up by "happy"


class MentionParser:
    """Finds vocabulary words in any inflection ("calming" for calm) and spelling (hip-hop, hip hop, hiphop).

    >>> parser = MentionParser(Vocabulary(("calm", "piano", "drums"), ("", "", "")))
    >>> list(parser.find_mentions("A calming tune, with no piano or drums."))
    [(0, True), (1, False), (2, False)]
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._senses_by_key: dict[Tokens | str, set[WordSense]] = {}
        self._max_phrase_tokens = 2  # one word may be written as two
        for word_index, label in enumerate(vocabulary.labels):
            for name in filter(None, map(tokenize_with_commas, split_synonyms(label))):
                self._max_phrase_tokens = max(self._max_phrase_tokens, len(name))
                if len(name) > 1 and name[0] in _NEGATIONS:
                    name, sense = name[1:], WordSense(word_index, False)
                else:
                    sense = WordSense(word_index, True)
                for key in _generate_lookup_keys(name):
                    self._senses_by_key.setdefault(key, set()).add(sense)

    def find_mentions(self, text: str) -> Iterator[tuple[int, bool]]:
        """Yield (word index, is affirmed) for each mention in `text`."""
        for sentence in tokenize_sentences(text, self):
            for senses, is_negated in self._parse_sentence(sentence):
                yield from ((word_index, is_affirmative != is_negated) for word_index, is_affirmative in sorted(senses))

    def find_senses(self, phrase: Tokens) -> set[WordSense]:
        """Return the senses that match `phrase` exactly or, failing that, after stemming."""
        return next(
            (self._senses_by_key[key] for key in _generate_lookup_keys(phrase) if key in self._senses_by_key), set()
        )

    def _parse_sentence(self, tokens: Tokens) -> Iterator[tuple[set[WordSense], bool]]:
        """Yield (senses, is negated) for each matched phrase."""
        negation, remaining_scope, position, follows_match = "", 0, 0, False
        while position < len(tokens):
            token, end = tokens[position], position + 1
            if phrase := self._match_longest_phrase(tokens, position):
                end = position + len(phrase)
                is_negated = (remaining_scope > 0) != bool(
                    _POSTFIX_NEGATION_PATTERN.match(" ".join(tokens[end : end + 3]))
                )
                # "hard rock" implies "rock", but "no hard rock" does not negate "rock".
                head_senses = (
                    [] if is_negated else [self.find_senses(phrase[start:]) for start in range(1, len(phrase))]
                )
                yield self.find_senses(phrase).union(*head_senses), is_negated
            elif token.endswith("less") and (absent_senses := self.find_senses((token.removesuffix("less"),))):
                yield absent_senses, True
            elif token in _NEGATIONS or " ".join(tokens[position : position + 2]) in NEGATION_BIGRAMS:
                is_double_negation = (
                    token == "without" and remaining_scope == NEGATION_SCOPE_TOKENS
                )  # not without charm
                remaining_scope = 0 if is_double_negation else 1 if token == "non" else NEGATION_SCOPE_TOKENS
                negation, end = token, end + (token not in _NEGATIONS)
            elif token in (COMMA, "and"):
                remaining_scope *= follows_match and _is_list_continued(
                    negation, tokens[position : position + LIST_LOOKAHEAD_TOKENS]
                )
            elif token in _SCOPE_TERMINATORS:
                remaining_scope = 0
            elif token != "or":
                remaining_scope = max(remaining_scope - 1, 0)
            position, follows_match = end, bool(phrase) or (follows_match and token == COMMA)

    def _match_longest_phrase(self, tokens: Tokens, position: int) -> Tokens:
        ends = range(min(len(tokens), position + self._max_phrase_tokens), position, -1)
        return next((tokens[position:end] for end in ends if self.find_senses(tokens[position:end])), ())


def tokenize_sentences(text: str, parser: MentionParser | None = None) -> Iterator[Tokens]:
    """Yield each sentence's tokens. Quoted titles and multi-word names are masked unless `parser` matches them."""

    def mask_unknown_name(name: regex.Match[str]) -> str:
        return name[0] if parser and parser.find_senses(tokenize_with_commas(name[0])) else COMMA

    for sentence in _SENTENCE_END_PATTERN.split(
        _PROPER_NAME_PATTERN.sub(mask_unknown_name, _QUOTED_TITLE_PATTERN.sub(mask_unknown_name, text))
    ):
        if tokens := tokenize_with_commas(sentence):
            yield tokens


def tokenize_with_commas(text: str) -> Tokens:
    """Return the words, case-folded and without accents, and the commas."""
    return tuple(token for part in fold_case_and_accents(text).split(COMMA) for token in (COMMA, *tokenize_text(part)))[
        1:
    ]


def _generate_lookup_keys(phrase: Tokens) -> Iterator[Tokens | str]:
    """Yield keys from strictest to loosest. Stop words are not concatenated, or "a live" would match "alive"."""
    yield " ".join(phrase)
    yield tuple(map(stem_word, phrase))
    if len(phrase) == 2 and not any(map(is_stop_word, phrase)):
        yield (stem_word("".join(phrase)),)


def _is_list_continued(negation: str, following_tokens: Sequence[str]) -> bool:
    conjunctions = ("or", "nor", "and") if negation in CONJUNCTION_SCOPE_NEGATIONS else ("or", "nor")
    return any(
        token in conjunctions for token in takewhile(lambda token: token not in _SCOPE_TERMINATORS, following_tokens)
    )
