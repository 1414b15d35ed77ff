"""Tokenisation of tags and prose into terms: in any script, without English stop words, and stemmed.

A saved model stores terms, so a change to the stop words, the stemmer or a rule changes its results. `plain=True`
selects the rules of the paper's preset and of version 1 models, which do not handle negation, C++ or rock'n'roll.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

import regex
import Stemmer

_STOP_WORD_TEXT = """
    a about above after again against all am an and any are arent as at be because been before being below between
    both but by cannot cant could couldnt did didnt do does doesnt doing dont down during each few for from further
    had hadnt has hasnt have havent having he her here hers herself him himself his how i if in into is isnt it its
    itself me more most mustnt my myself no nor not of off on once only or other ought our ours ourselves out over
    own same shant she should shouldnt so some such than that the their theirs them themselves then there these they
    this those through to too under until up very was wasnt we were werent what when where which while who whom why
    with wont would wouldnt you your yours yourself yourselves
"""
_STOP_WORDS = frozenset(_STOP_WORD_TEXT.split())
_NEGATIONS = frozenset(["no", "not", "non", "without", "never", "dont", "doesnt", "didnt", "isnt", "cant", "cannot"])
_CLAUSE_END = regex.compile(r"[,;|()]|\s(?:but|with)\s", regex.IGNORECASE)
_SYMBOLS_ONLY = regex.compile(r"[!*+$]+")  # the band !!!, a rating of ***
_UNSPACED_CHARACTERS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc"
_SPACED_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED_CHARACTERS}]]+"
_PLAIN_WORD = regex.compile(rf"[{_UNSPACED_CHARACTERS}]+|{_SPACED_WORD}|\p{{So}}", regex.VERSION1)
# c#, b flat and .net; c++ and 18+, but not the plus of drum+bass
_WORD = regex.compile(
    rf"[a-z][#\u266d]|(?<!\S)\.net\b|{_SPACED_WORD}\+(?:\++|(?!\w))|{_PLAIN_WORD.pattern}", regex.VERSION1
)
_IS_UNSPACED = regex.compile(f"[{_UNSPACED_CHARACTERS}]").match
_PLAIN_SUBSTITUTIONS = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in [
        (r"['\u2019]", ""),  # 80's
        (r"\b(\p{L})(?:[ -]*&[ -]*|[ -]+(?:and|n)[ -]+)(\p{L})\b", r"\1n\2"),  # r&b, r-and-b, r n b
        (r"\b(\p{L})-(?=\p{L})", r"\1"),  # j-pop
        (r"\b19(\d0s)\b", r"\1"),  # 1980s
    ]
]
_QUOTE = r"['`\u2018\u2019\u02bc\u0301]"  # the last is the NFKC form of an acute accent
_SUBSTITUTIONS = [
    (regex.compile(rf"(?<=\w)(?: ?{_QUOTE}|[ _-])n(?: ?{_QUOTE}|[ _-])[ -]?(?=\w)"), " and "),  # rock'n'roll
    (regex.compile(r"&(?:amp;)?|(?<=\p{L}) ?\+ ?(?<!\w\+ )(?=\p{L})"), " and "),  # drum&bass, drum+bass
    (regex.compile(r"\bw/o\b"), "without"),
    (regex.compile(r"\u266f"), "#"),  # the sharp sign
    (regex.compile(r"\band(?= +\p{L}[+#])"), "/"),  # c & c++ is not one word, as r & b is
    *_PLAIN_SUBSTITUTIONS,
]


def _split_words(text: str, plain: bool) -> list[str]:
    text = unicodedata.normalize("NFKC", text).casefold()
    if text.isascii() and text.isalpha():  # fast path: most tokens need none of the patterns
        return [text]
    for pattern, replacement in _PLAIN_SUBSTITUTIONS if plain else _SUBSTITUTIONS:
        text = pattern.sub(replacement, text)
    words = []
    for word in (_PLAIN_WORD if plain else _WORD).findall(text):
        # Scripts that are written without spaces are split into character bigrams.
        words += [word[k : k + 2] for k in range(max(1, len(word) - 1))] if _IS_UNSPACED(word) else [word]
    return words


def _stem_words(words: Iterable[str]) -> tuple[str, ...]:
    # A stemmer is not thread-safe, and one without a cache is cheap to construct.
    return tuple(Stemmer.Stemmer("english", 0).stemWords([word for word in words if word not in _STOP_WORDS]))


def tokenize_text(text: str) -> list[str]:
    """Return the words of `text` in order, case-folded and unstemmed, including stop words."""
    return _split_words(text, plain=False)


def is_stop_word(word: str) -> bool:
    return word in _STOP_WORDS


@lru_cache(maxsize=2**17)
def stem_word(word: str) -> str:
    """Return the stem of `word`. A stop word is returned unchanged."""
    return "".join(_stem_words([word])) or word


@lru_cache(maxsize=2**17)
def _extract_terms(token: str, plain: bool) -> tuple[str, ...]:
    return _stem_words(_split_words(token.strip('.,;:()"'), plain))


def count_terms(text: str, plain: bool = False) -> dict[str, float]:
    """Return the number of occurrences of each term in `text`."""
    counts: dict[str, float] = {}
    for token, count in Counter(text.split()).items():
        for term in _extract_terms(token, plain):
            counts[term] = counts.get(term, 0) + count
    return counts


def find_most_common_words(texts: Iterable[str], plain: bool = False) -> dict[str, str]:
    """Map each term of `texts` to its most frequent unstemmed word."""
    word_by_term: dict[str, str] = {}
    for token, _ in Counter(token for text in texts for token in text.split()).most_common():
        terms = _extract_terms(token, plain)
        if not word_by_term.keys() >= set(terms):
            unstemmed_words = [word for word in _split_words(token.strip('.,;:()"'), plain) if word not in _STOP_WORDS]
            for term, word in zip(terms, unstemmed_words, strict=True):
                word_by_term.setdefault(term, word)
    return word_by_term


@lru_cache(maxsize=2**17)
def parse_tag(tag: str, plain: bool = False) -> tuple[str, tuple[str, ...]]:
    """Return a key common to all spellings of `tag` (hip-hop, Hip Hop, hiphop), and the terms of this spelling."""
    all_words = _split_words(tag, plain)
    words = _remove_conjunctions(all_words) or all_words
    letters = tuple(word for word in words if len(word) == 1)
    if plain:
        return "".join(words), _stem_words(words) or letters
    if _SYMBOLS_ONLY.fullmatch(symbols := tag.strip()):
        return symbols, (symbols,)
    clauses = [_remove_conjunctions(_split_words(clause, plain)) for clause in _CLAUSE_END.split(tag)]
    terms = tuple(term for clause in clauses for term in _stem_with_negation(clause))
    return "".join("n" if word == "and" else word for word in all_words), terms or letters


def _remove_conjunctions(words: list[str]) -> list[str]:
    return [word for word in words if word not in ("and", "n")]  # rock n roll, rock & roll


def _stem_with_negation(words: list[str]) -> tuple[str, ...]:
    """Stem `words`, prefixing "not " to those after a negation, so that "no vocals" does not match "vocals"."""
    for index, (word, next_word) in enumerate(pairwise(words)):
        if word in _NEGATIONS and not (word == "no" and next_word.isdigit()):  # symphony no. 5
            negated_words = [later_word for later_word in words[index:] if later_word not in _NEGATIONS]
            return (
                *_stem_words(words[:index]),
                *(f"not {term}" for term in _stem_words(negated_words) or negated_words),
            )
    return _stem_words(words)
