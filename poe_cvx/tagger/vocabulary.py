"""The tagger's vocabulary, and the matching of query text to its words."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.terms import count_terms
from poe_cvx.common.text import find_close_matches, quote_for_message
from poe_cvx.encoders.encoder import Encoder
from poe_cvx.encoders.synonyms import MIN_SYNONYM_COSINE, compute_word_vectors
from poe_cvx.tagger import phrases
from poe_cvx.tagger.labels import fold_case_and_accents, make_readable_label, split_synonyms
from poe_cvx.tagger.thesaurus import SYNONYM_GROUPS

MAX_DEFAULT_ANNOTATION_LENGTH = 10
# Suffixes that remain after stemming jazzy, calmer, happiest, tension and danceable.
_RESIDUAL_SUFFIX_PATTERN = re.compile(r"(?<=\w{4})(i|i?er|i?est|ish|ia|ion|ica?|e?abl)$")


def _normalize_name(text: str) -> str:
    return " ".join(re.sub(r"[-_/]", " ", fold_case_and_accents(text)).split())


@lru_cache(maxsize=2**12)
def _extract_roots(text: str) -> frozenset[str]:
    return frozenset(
        _RESIDUAL_SUFFIX_PATTERN.sub("", stem) for stem in count_terms(fold_case_and_accents(text).replace("_", " "))
    )


@dataclass(frozen=True)
class Vocabulary:
    """An ordered list of words. A word is identified by its index.

    Attributes
    ----------
    words : tuple of str
        The words as spelled in the data.
    categories : tuple of str
        Each word's category, or "" if it has none.
    """

    words: tuple[str, ...]
    categories: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.words)

    def select_words(self, indices: Iterable[int]) -> "Vocabulary":
        """Return the vocabulary of the words at `indices`, in that order."""
        indices = list(indices)
        return Vocabulary(
            tuple(self.words[index] for index in indices), tuple(self.categories[index] for index in indices)
        )

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Unique display labels. Words whose labels would collide keep their original spelling."""
        labels = [make_readable_label(word) for word in self.words]
        counts = Counter(labels)
        return tuple(label if counts[label] == 1 else word for word, label in zip(self.words, labels, strict=True))

    @property
    def annotation_length(self) -> int:
        """The default number of words per annotation: a quarter of the vocabulary, from 1 to 10."""
        return min(MAX_DEFAULT_ANNOTATION_LENGTH, max(1, len(self) // 4))

    def check_song_count(self, song_count: int) -> None:
        """Raise `InputError` if `song_count` * n_words exceeds the size limit. Call it before decoding any audio."""
        description = f"scores ({song_count:,} songs x {len(self):,} words)"
        limits.check_limit(song_count * len(self), limits.MAX_SONG_WORDS, description, "use fewer songs or words")

    def top(self, multinomial: FloatArray, count: int | None = None) -> list[int]:
        """Return the most probable words.

        Parameters
        ----------
        multinomial : ndarray of shape (n_words,)
            P(word | song).
        count : int, optional
            Number of words. The default is `annotation_length`.

        Returns
        -------
        list of int
            Word indices by decreasing probability.
        """
        return np.argsort(-multinomial, kind="stable")[: count or self.annotation_length].tolist()

    def __contains__(self, text: str) -> bool:
        return self._look_up_word(text) is not None

    def find_word(self, text: str) -> int:
        """Look up one word.

        Parameters
        ----------
        text : str
            The word's spelling, its label or a synonym in its label.

        Returns
        -------
        int
            The word index.

        Raises
        ------
        InputError
            If no word matches.
        """
        index = self._look_up_word(text)
        if index is None:
            raise self.make_unknown_word_error(text)
        return index

    def match_words(self, text: str, exact: bool = False) -> tuple[int, ...]:
        """Return the words that a query term may refer to, by the first rule that matches.

        The rules are: a word's name; another spelling or inflection ("hiphop", "calm" for calmness); a category
        ("vocals") or a part of names ("guitar" for acoustic guitar and electric guitar).

        Parameters
        ----------
        text : str
            A word or phrase.
        exact : bool
            Apply only the first rule.

        Returns
        -------
        tuple of int
            Word indices in ascending order; empty if no rule matches.
        """
        if (index := self._look_up_word(text)) is not None:
            return (index,)
        if exact or re.search("[,;]", text) or any(map(phrases.is_filler, text.split())):
            return ()
        if (index := self._index_by_unspaced_name.get(_normalize_name(text).replace(" ", ""))) is not None:
            return (index,)
        if not (roots := _extract_roots(text)):
            return ()
        if root_matches := self._indices_by_roots.get(roots):  # the first match takes precedence, as for names
            return (root_matches[0],)
        category_matches = self._indices_by_category.get(phrases.normalize_token(text).removesuffix("s"), [])
        partial_matches = (
            index for name_roots, indices in self._indices_by_roots.items() if roots < name_roots for index in indices
        )
        return tuple(sorted({*category_matches, *partial_matches}))

    def find_synonym(self, text: str, encoder: Encoder) -> tuple[int, ...]:
        """Find the nearest word by embedding similarity. This is slow, so try `match_words` first.

        Parameters
        ----------
        text : str
            A word or phrase.
        encoder : Encoder
            A text encoder.

        Returns
        -------
        tuple of int
            One word index, or none if the highest cosine similarity is below the threshold.
        """
        if not (names := self._affirmative_names):
            return ()
        if encoder not in self._name_vectors_by_encoder:
            self._name_vectors_by_encoder[encoder] = compute_word_vectors([name for _, name in names], encoder)
        cosines = self._name_vectors_by_encoder[encoder] @ compute_word_vectors([_normalize_name(text)], encoder)[0]
        return (names[cosines.argmax()][0],) if cosines.max() >= MIN_SYNONYM_COSINE else ()

    def parse(self, text: str) -> list[int]:
        """Parse a list of words. For full sentences use `poe_cvx.tagger.search.search`.

        Parameters
        ----------
        text : str
            Words such as "calm, acoustic guitar and pop".

        Returns
        -------
        list of int
            Unique word indices, in order of appearance.

        Raises
        ------
        InputError
            If a word is unknown or negated.
        """
        indices = []
        for phrase in phrases.parse_phrases(text, lambda span, _: self._look_up_word(span)):
            if phrase.value is None:
                raise self.make_unknown_word_error(phrase.text)
            if phrase.is_negated:
                raise InputError(
                    f"a word list cannot negate {quote_for_message(phrase.text)}; use poe_cvx.tagger.search"
                )
            indices.append(phrase.value)
        return list(dict.fromkeys(indices))

    def complete_prefix(self, prefix: str, limit: int = 10) -> list[int]:
        """Autocomplete a word.

        Parameters
        ----------
        prefix : str
            The start of a name, or of a later token in a name.
        limit : int
            Maximum number of results.

        Returns
        -------
        list of int
            Word indices, with matches at the start of a name first.
        """
        key = _normalize_name(prefix)
        prefix_matches = [index for name, index in self._index_by_name.items() if name.startswith(key)]
        inner_matches = [index for name, index in self._index_by_name.items() if f" {key}" in name]
        return list(dict.fromkeys(prefix_matches + inner_matches))[:limit]

    def suggest_words(self, text: str, limit: int = 3) -> list[int]:
        """Suggest near-synonyms or spelling corrections.

        Parameters
        ----------
        text : str
            A word that is misspelled, partial or not in the vocabulary.
        limit : int
            Maximum number of results.

        Returns
        -------
        list of int
            Word indices: the thesaurus's matches if it has any, and otherwise completions, then fuzzy matches.
        """
        if synonym_indices := self.match_thesaurus(text):
            return synonym_indices[:limit]
        key = _normalize_name(text)
        for names in (
            self._index_by_name,
            {name[: len(key)]: index for name, index in reversed(self._index_by_name.items())},
        ):
            # Typos rarely change the first letter. Without this filter, "vocals" would suggest "calm".
            candidates = [name for name in names if any(part[:1] == key[:1] for part in name.split())]
            fuzzy_matches = [names[name] for name in find_close_matches(key, candidates, limit) if name in names]
            if suggestions := list(dict.fromkeys(self.complete_prefix(text, limit) + fuzzy_matches)):
                return suggestions[:limit]
        return []

    def match_thesaurus(self, text: str) -> list[int]:
        """Return the indices of the words that the built-in thesaurus lists as near-synonyms of `text`."""
        roots = _extract_roots(text)
        synonyms = (word for group in SYNONYM_GROUPS if roots in map(_extract_roots, group) for word in group)
        return list(dict.fromkeys(index for synonym in synonyms for index in self.match_words(synonym)))

    def make_unknown_word_error(self, text: str) -> InputError:
        """Return the error for a `text` that matches no word, with suggestions."""
        if suggestions := [self.labels[index] for index in self.suggest_words(text)]:
            return InputError(
                f"the tagger has no word {quote_for_message(text)}; did you mean {' or '.join(suggestions)}?"
            )
        example_labels = ", ".join(self.labels[:: max(1, len(self) // 8)][:12])
        return InputError(f"the tagger has no word {quote_for_message(text)}; its words include {example_labels}")

    def _look_up_word(self, text: str) -> int | None:
        return self._index_by_exact_name.get(text.strip(), self._index_by_name.get(_normalize_name(text)))

    @cached_property
    def _index_by_exact_name(self) -> dict[str, int]:
        return {name: index for names in (self.labels, self.words) for index, name in enumerate(names)}

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        names: dict[str, int] = {}
        alternatives = [(index, name) for index, label in enumerate(self.labels) for name in split_synonyms(label)]
        for index, name in [*enumerate(self.labels), *alternatives, *enumerate(self.words)]:
            names.setdefault(_normalize_name(name) or name, index)
        return names

    @cached_property
    def _index_by_unspaced_name(self) -> dict[str, int]:
        return {name.replace(" ", ""): index for name, index in reversed(self._index_by_name.items())}

    @cached_property
    def _affirmative_names(self) -> list[tuple[int, str]]:
        """(index, name) pairs, without negated labels such as "not calming", which would match their opposites."""
        affirmative_labels = (
            entry for entry in enumerate(self.labels) if phrases.NEGATIONS.isdisjoint(_normalize_name(entry[1]).split())
        )
        return [(index, name) for index, label in affirmative_labels for name in split_synonyms(label)]

    @cached_property
    def _name_vectors_by_encoder(self) -> dict[Encoder, FloatArray]:
        """Cached embeddings of `_affirmative_names`, filled by `find_synonym`."""
        return {}

    @cached_property
    def _indices_by_roots(self) -> dict[frozenset[str], list[int]]:
        indices: dict[frozenset[str], list[int]] = {}
        for index, name in self._affirmative_names:
            indices.setdefault(_extract_roots(name), []).append(index)
        return indices

    @cached_property
    def _indices_by_category(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index in sorted({index for root_indices in self._indices_by_roots.values() for index in root_indices}):
            indices.setdefault(self.categories[index].casefold().removesuffix("s"), []).append(index)
        return indices
