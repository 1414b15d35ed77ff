"""Parser of natural-language queries into conditions on words, example songs, artists, years and metadata text."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from poe_cvx.common.arrays import IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.encoders.synonyms import find_synonym_encoder
from poe_cvx.tagger import phrases
from poe_cvx.tagger.index import SongIndex
from poe_cvx.tagger.labels import normalize_search_text
from poe_cvx.tagger.phrases import QueryPhrase
from poe_cvx.tagger.vocabulary import Vocabulary

MAX_QUERY_TOKENS = 100  # each unknown token costs a scan of all titles
MAX_NAME_TOKENS = 3  # after "by", for a name that matches no artist
MAX_NAMES_PER_LABEL = 3  # words or artists

_DECADE_NAMES = ("twenties", "thirties", "forties", "fifties", "sixties", "seventies", "eighties", "nineties")
_YEAR_REGEX = r"((?:1[5-9]|20)\d\d)"
_QUOTED_TEXT_PATTERN = re.compile(r'["“„]([^"“”]*)["“”]')


@dataclass(frozen=True)
class QueryCondition:
    """One condition of a parsed query.

    Attributes
    ----------
    kind : {"sound", "like", "artist", "years", "text", "unknown"}
        What the condition constrains.
    typed : str
        The span of the query that it was parsed from.
    description : str
        Its interpretation, without the negation.
    word_indices : tuple of int
        For "sound", the vocabulary words, any of which satisfies it.
    song_indices : ndarray of int or None
        For "artist", "years" and "text", the matching songs. For "like", the example songs.
    negated : bool
        Whether the condition is negated.
    is_disjunctive : bool
        Whether conditions of this kind are combined with OR, because a song has only one artist and one year.
    suggestions : tuple of str
        For "unknown", replacement query texts.
    """

    kind: Literal["sound", "like", "artist", "years", "text", "unknown"]
    typed: str
    description: str
    word_indices: tuple[int, ...] = ()
    song_indices: IntArray | None = field(default=None, repr=False, compare=False)
    negated: bool = False
    is_disjunctive: bool = False
    suggestions: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """The interpretation for display, such as "not (drum set or drum machine)"."""
        description = f"({self.description})" if len(self.word_indices) > 1 else self.description
        return f"not {description}" if self.negated else description

    @property
    def text(self) -> str:
        """A query that parses to this condition alone."""
        text = {"like": "like {}", "artist": "by {}", "text": '"{}"'}.get(self.kind, "{}").format(self.typed)
        return f"no {text}" if self.negated and self.kind in ("sound", "unknown") else "not " * self.negated + text

    def to_dict(self, vocabulary: Vocabulary) -> dict[str, Any]:
        """Return the JSON representation, with word indices resolved in `vocabulary`."""
        return {
            "kind": self.kind,
            "typed": self.typed,
            "label": self.label,
            "text": self.text,
            "negated": self.negated,
            "suggestions": self.suggestions,
            "words": [vocabulary.words[word_index] for word_index in self.word_indices],
        }


def parse_query(text: str, vocabulary: Vocabulary, index: SongIndex) -> list[QueryCondition]:
    """Parse a query such as "a calm song with piano, no drums, from the 90s" into conditions, in query order."""
    tokens = text.replace(",", " ").split()
    # Exact vocabulary words take precedence over artists and titles if they cover the whole query.
    query_phrases = phrases.parse_phrases(text, lambda span, _: _match_sound(vocabulary, span, exact=True))
    if (
        not query_phrases
        or not all(phrase.value for phrase in query_phrases)
        or phrases.NAME_MARKERS & set(map(phrases.normalize_token, tokens))
    ):
        if len(tokens) > MAX_QUERY_TOKENS:
            raise InputError(f"the search has {len(tokens):,} words; use at most {MAX_QUERY_TOKENS}")
        query_phrases = phrases.parse_phrases(text, partial(_match_condition, vocabulary, index))
    conditions = _resolve_unknown_as_metadata(_merge_phrases(query_phrases), text, vocabulary, index) if tokens else []
    if any(condition.kind == "unknown" for condition in conditions):  # last resort: loading the encoder is slow
        query_phrases = [
            phrase._replace(value=phrase.value or _match_synonym(vocabulary, phrase.text)) for phrase in query_phrases
        ]
        conditions = _resolve_unknown_as_metadata(_merge_phrases(query_phrases), text, vocabulary, index)
    return [
        _add_suggestions(condition, vocabulary, index) if condition.kind == "unknown" else condition
        for condition in conditions
    ]


def _resolve_unknown_as_metadata(
    conditions: list[QueryCondition], text: str, vocabulary: Vocabulary, index: SongIndex
) -> list[QueryCondition]:
    """Match unknown words against song metadata, unless they may describe a sound, as in "dreamy jazz"."""
    unknown_conditions = [condition for condition in conditions if condition.kind == "unknown"]
    # A title such as Like a Prayer can also parse as an example.
    if conditions and not any(condition.kind in ("unknown", "like") for condition in conditions):
        return conditions
    whole_query, has_negation = _make_text_condition(index, text), any(condition.negated for condition in conditions)
    may_be_name = not all(vocabulary.match_thesaurus(condition.typed) for condition in unknown_conditions)
    if _has_songs(whole_query) and ((may_be_name and not has_negation) or index.find_by_title(text)):
        return [whole_query]
    affirmed_unknowns = [condition for condition in unknown_conditions if not condition.negated]
    if not (may_be_name and affirmed_unknowns) or any(condition.kind in ("sound", "like") for condition in conditions):
        return conditions
    text_condition = _make_text_condition(index, " ".join(condition.typed for condition in affirmed_unknowns))
    return (
        [*(condition for condition in conditions if condition not in affirmed_unknowns), text_condition]
        if _has_songs(text_condition)
        else conditions
    )


def _add_suggestions(condition: QueryCondition, vocabulary: Vocabulary, index: SongIndex) -> QueryCondition:
    word_labels = [vocabulary.labels[word_index] for word_index in vocabulary.suggest_words(condition.typed)]
    text_condition = _make_text_condition(index, condition.typed)
    return replace(
        condition, suggestions=(*word_labels, *([text_condition.text] if _has_songs(text_condition) else []))
    )


def _merge_phrases(query_phrases: list[QueryPhrase[QueryCondition]]) -> list[QueryCondition]:
    """Convert phrases to conditions, removing duplicates and merging alternatives such as "piano or organ".

    A condition replaces an earlier one that it contradicts.
    """
    conditions: list[QueryCondition] = []
    for text, value, is_phrase_negated, is_alternative in query_phrases:
        negated = is_phrase_negated != bool(value and value.negated)
        typed = text.strip(".!?:()") or text
        current = replace(value or QueryCondition("unknown", typed, typed), negated=negated)
        previous = conditions[-1] if conditions else None
        if (
            is_alternative
            and previous
            and previous.kind == current.kind == "sound"
            and not (previous.negated or negated)
        ):
            word_indices = tuple(sorted({*previous.word_indices, *current.word_indices}))
            conditions[-1] = QueryCondition(
                "sound",
                f"{previous.typed} or {typed}",
                f"{previous.description} or {current.description}",
                word_indices,
            )
        elif not any((condition.kind, condition.label) == (current.kind, current.label) for condition in conditions):
            conditions = [*(condition for condition in conditions if not _are_opposites(condition, current)), current]
    return conditions


def _are_opposites(first: QueryCondition, second: QueryCondition) -> bool:
    if first.word_indices and first.word_indices == second.word_indices:
        return first.negated != second.negated
    return first.label == f"not {second.label}" or second.label == f"not {first.label}"


def _match_condition(vocabulary: Vocabulary, index: SongIndex, text: str, name_marker: str) -> QueryCondition | None:
    is_example = name_marker in phrases.EXAMPLE_MARKERS
    if quoted := _QUOTED_TEXT_PATTERN.fullmatch(text):
        if not quoted[1].strip():
            return None
        return (_match_example(index, text) if is_example else None) or _make_text_condition(index, quoted[1])
    if is_example or not name_marker:
        sound = _match_sound(vocabulary, text) or _match_privative(vocabulary, text)
        if condition := sound or _match_years(index, text):
            return condition
        if is_example:
            return None if _is_description(vocabulary, text) else _match_example(index, text)
        return _match_artist(vocabulary, index, text)
    if artist := _match_artist(vocabulary, index, text, has_name_marker=True):
        return artist
    if name_marker == "by" and (sound := _match_sound(vocabulary, text)):  # as in "led by piano"
        return sound
    tokens = text.split()
    is_plausible_name = (
        len(tokens) <= MAX_NAME_TOKENS and not any(map(phrases.is_filler, tokens)) and not re.search("[,;]", text)
    )
    return (
        text_condition
        if is_plausible_name and _has_songs(text_condition := _make_text_condition(index, text))
        else None
    )


def _match_sound(vocabulary: Vocabulary, text: str, exact: bool = False) -> QueryCondition | None:
    if not (word_indices := vocabulary.match_words(text, exact)):
        return None
    typed = text if text in vocabulary else text.strip(".!?:()")
    return QueryCondition(
        "sound",
        typed,
        _format_alternatives([vocabulary.labels[word_index] for word_index in word_indices]),
        word_indices,
    )


def _match_privative(vocabulary: Vocabulary, text: str) -> QueryCondition | None:
    """Return the negated sound of a privative such as "drumless" or "piano-free"."""
    match = re.fullmatch(r"(\w+)(?:-?less|-free)", phrases.normalize_token(text))
    sound = _match_sound(vocabulary, match[1]) if match else None
    return sound and replace(sound, negated=True)


def _match_synonym(vocabulary: Vocabulary, text: str) -> QueryCondition | None:
    typed, encoder = text.strip(".!?:()"), find_synonym_encoder()
    word_indices = vocabulary.find_synonym(typed, encoder) if encoder else ()
    return (
        QueryCondition("sound", typed, f"{vocabulary.labels[word_indices[0]]} (for “{typed}”)", word_indices)
        if word_indices
        else None
    )


def _match_artist(
    vocabulary: Vocabulary, index: SongIndex, text: str, has_name_marker: bool = False
) -> QueryCondition | None:
    """Match an artist. A name made of vocabulary words, such as The Piano, matches only if `has_name_marker`."""
    tokens = text.split()
    if (len(tokens) == 1 and phrases.is_filler(text) and not has_name_marker) or text[-1] in ",;" or text[0] in ",;":
        return None
    if not (artists := index.find_artists(text)):
        return None
    if not has_name_marker and (_is_description(vocabulary, text) or vocabulary.match_thesaurus(text)):
        return None
    song_indices = _find_songs_by_artists(index, artists)
    return QueryCondition(
        "artist", text, f"by {_format_alternatives(artists)}", song_indices=song_indices, is_disjunctive=True
    )


def _is_description(vocabulary: Vocabulary, text: str) -> bool:
    """Return whether `text` has content words, and all of them match the vocabulary."""
    content_tokens = [token for token in text.split() if not phrases.is_filler(token)]
    return bool(content_tokens) and all(map(vocabulary.match_words, content_tokens))


def _find_songs_by_artists(index: SongIndex, artists: list[str]) -> IntArray:
    return np.array(
        [song_index for artist in artists for song_index in index.find_artist_songs(artist)], dtype=np.int64
    )


def _match_example(index: SongIndex, text: str) -> QueryCondition | None:
    """Match the name after "like": an artist, a title, part of a title or album, or "TITLE by ARTIST"."""
    name = _strip_quotes(text)
    if not index.find_by_title(name):
        name = name.rstrip(".!?")
    if (
        not name
        or {name[0], name[-1]} & set(",;")
        or (text.startswith(name) and phrases.is_filler(name) and " " not in name)
    ):
        return None
    artists = index.find_artists(name)
    song_indices = _find_songs_by_artists(index, artists)
    if artists and set(index.find_by_title(name)) <= set(song_indices):  # another artist's title takes precedence
        return QueryCondition("like", text, f"like {_format_alternatives(artists)}", song_indices=song_indices)
    song_indices, artist_suffix = _find_songs_by_name(index, name), ""
    if not song_indices.size and (credit := re.fullmatch(r"(.+) by (.*[^,;])", name, re.IGNORECASE)):
        artists = index.find_artists(credit[2])
        song_indices = np.intersect1d(_find_songs_by_name(index, credit[1]), _find_songs_by_artists(index, artists))
        name, artist_suffix = credit[1], f" by {_format_alternatives(artists)}"
    if not song_indices.size:
        return None
    is_unique = len(song_indices) == 1
    subject = (
        f"“{index.song(song_indices[0]).title}”" if is_unique else f"the {len(song_indices):,} songs with “{name}”"
    )
    return QueryCondition("like", text, f"like {subject}{artist_suffix}", song_indices=song_indices)


def _find_songs_by_name(index: SongIndex, name: str) -> IntArray:
    """Return the songs with the title `name`, or else those whose title or album contains it as whole words."""
    song_indices = index.find_by_title(name)
    if not song_indices and not all(map(phrases.is_filler, name.split())):
        pattern = re.compile(rf"(?<!\w){re.escape(normalize_search_text(name))}(?!\w)")
        songs = {song_index: index.song(song_index) for song_index in index.filter_by_metadata(name).tolist()}
        song_indices = [
            song_index
            for song_index, song in songs.items()
            if any(pattern.search(normalize_search_text(_strip_quotes(value))) for value in (song.title, song.album))
        ]
    return np.array(song_indices, dtype=np.int64)


def _strip_quotes(text: str) -> str:
    return " ".join(re.sub('["“”„]', " ", text).split())


def _match_years(index: SongIndex, text: str) -> QueryCondition | None:
    normalized_text = " ".join(map(phrases.normalize_token, text.split()))
    if text[-1] in ",;":
        return None
    if normalized_text in _DECADE_NAMES:
        normalized_text = f"{20 + 10 * _DECADE_NAMES.index(normalized_text)}s"
    if decade := re.fullmatch(r"(1[5-9]|20)?(\d0)s", normalized_text):
        first_year = int((decade[1] or ("20" if decade[2] < "30" else "19")) + decade[2])
        last_year, description = first_year + 9, f"from the {first_year}s"
    elif year_range := re.fullmatch(
        rf"{_YEAR_REGEX} *(?:[-\u2013]| to ) *{_YEAR_REGEX}|between {_YEAR_REGEX} and {_YEAR_REGEX}", text.casefold()
    ):
        first_year, last_year = sorted(int(year) for year in year_range.groups() if year)
        description = f"from {first_year} to {last_year}"
    elif single_year := re.fullmatch(rf"(?:(before|after|since) )?{_YEAR_REGEX}", normalized_text):
        year = int(single_year[2])
        first_year, last_year = {"before": (1, year - 1), "after": (year + 1, 9999), "since": (year, 9999)}.get(
            single_year[1], (year, year)
        )
        description = f"{single_year[1] or 'from'} {year}"
    else:
        return None
    return QueryCondition(
        "years",
        text,
        description,
        song_indices=index.filter_by_years(first_year, last_year),
        is_disjunctive=first_year > 1 and last_year < 9999,
    )


def _make_text_condition(index: SongIndex, text: str) -> QueryCondition:
    text = _strip_quotes(text)
    return QueryCondition("text", text, f"matching “{text}”", song_indices=index.filter_by_metadata(text))


def _has_songs(condition: QueryCondition) -> bool:
    return condition.song_indices is not None and len(condition.song_indices) > 0


def _format_alternatives(names: list[str]) -> str:
    if len(names) <= MAX_NAMES_PER_LABEL:
        return " or ".join(names)
    return f"{', '.join(names[: MAX_NAMES_PER_LABEL - 1])} or {len(names) - MAX_NAMES_PER_LABEL + 1} more"
