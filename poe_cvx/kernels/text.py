"""Cosine kernels between bags of terms: tag words and biography words (section 3.1 of the paper), and listeners."""

import math
import re
import warnings
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.terms import count_terms, find_most_common_words, parse_tag
from poe_cvx.common.text import find_close_matches, quote_for_message
from poe_cvx.data.sources import Sources
from poe_cvx.kernels.builder import KernelBuilder, Summary
from poe_cvx.kernels.listener_key import KeyFingerprint, compute_digest, get_key_path

MAX_TAGS_PER_ITEM = 100
MAX_STORED_TAGS = 30  # per item, stored in the model to explain recommendations
# A text is foreign if its mean document frequency, relative to the training texts', and its largest cosine are
# both below these thresholds.
FOREIGN_FREQUENCY_RATIO, FOREIGN_COSINE_THRESHOLD = 0.4, 0.12
MIN_PREFIX_LENGTH = 3  # of a tag that is suggested for a longer one
TermCounts = Mapping[str, float]
_FRAGMENT = re.compile(r"\d+(st|nd|rd|th)?|[a-z]")  # a number or a single letter, which explains nothing


def _rank_readable_terms(weights: Mapping[str, float]) -> list[str]:
    return sorted((term for term in weights if not _FRAGMENT.fullmatch(term)), key=weights.__getitem__, reverse=True)


class BagKernel(KernelBuilder[Summary]):
    """TF-IDF vectors of unit length, with idf = 1 + log((1 + n) / (1 + df)) over the training items."""

    has_exact_zero_eigenvalues = has_unit_diagonal = True
    uses_idf: ClassVar[bool] = True
    terms: dict[str, int]
    idf: FloatArray
    vectors: csr_array

    @abstractmethod
    def count_terms(self, summary: Summary) -> TermCounts: ...

    def fit(self, summaries: Sequence[Summary]) -> None:
        bags = [self.count_terms(summary) for summary in summaries]
        document_frequencies = Counter(chain.from_iterable(bags))
        self.terms = {term: index for index, term in enumerate(sorted(document_frequencies))}
        self.idf = self._compute_idf(np.array([document_frequencies[term] for term in self.terms]), len(bags))
        self.vectors = self._compute_tfidf(bags, len(bags))

    def compute_rows(self, summaries: Sequence[Summary]) -> FloatArray:
        return self._compute_cosines([self.count_terms(summary) for summary in summaries])

    def _compute_cosines(self, bags: Sequence[TermCounts]) -> FloatArray:
        return (self._compute_tfidf(bags, self.vectors.shape[0]) @ self.vectors.T).toarray()

    def recompute_training_rows(self, ids: Sequence[str], gram: FloatArray) -> FloatArray:
        """Recover the term order, the idf and proportional counts from the stored vectors alone, and re-vectorise."""
        terms, vectors = sorted(self.terms), self.vectors[: len(gram)]
        idf = self._compute_idf(np.bincount(self.vectors.indices, minlength=len(terms)), self.vectors.shape[0])
        counts = vectors.data / idf[vectors.indices]
        counts = np.expm1(counts) if self.options.term_counts == "log" else counts
        row_slices = map(slice, vectors.indptr, vectors.indptr[1:])
        return self._compute_cosines(
            [
                {
                    terms[column]: count
                    for column, count in zip(vectors.indices[row_slice], counts[row_slice], strict=True)
                }
                for row_slice in row_slices
            ]
        )

    def compute_vector(self, summary: Summary) -> csr_array:
        """Return an item's TF-IDF vector, of shape (1, n_terms)."""
        return self._compute_tfidf([self.count_terms(summary)], self.vectors.shape[0])

    def _compute_term_contributions(self, vector: csr_array, row: int) -> dict[str, float]:
        """Return each term's contribution to the cosine between `vector` and the training item `row`."""
        products, terms = vector.multiply(self.vectors[[row]]).tocoo(), list(self.terms)
        return {terms[column]: value for column, value in zip(products.col, products.data.tolist(), strict=True)}

    def has_known_features(self, summary: Summary) -> bool:
        return any(term in self.terms for term in self.count_terms(summary))

    def _compute_idf(self, document_frequencies: FloatArray | IntArray, n_fitted: int) -> FloatArray:
        return 1 + self.uses_idf * np.log((1 + n_fitted) / (1 + document_frequencies))

    def _compute_tfidf(self, bags: Sequence[TermCounts], n_fitted: int) -> csr_array:
        rows = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
        columns = np.array([self.terms.get(term, -1) for bag in bags for term in bag], dtype=np.int64)
        values = np.array([count for bag in bags for count in bag.values()], dtype=float)
        if self.options.term_counts == "log":
            values = np.log1p(values)
        # Out-of-vocabulary terms are ignored. With plain_terms they add to the norm, with document frequency 0.
        values *= np.append(self.idf, self.options.plain_terms * self._compute_idf(np.zeros(1), n_fitted))[columns]
        norms = np.zeros(len(bags))
        np.hypot.at(norms, rows, values)
        is_in_vocabulary = columns >= 0
        return csr_array(
            (
                values[is_in_vocabulary] / norms[rows[is_in_vocabulary]],
                (rows[is_in_vocabulary], columns[is_in_vocabulary]),
            ),
            shape=(len(bags), len(self.terms)),
        )

    def to_dict(self) -> dict[str, Any]:
        return self._serialize(list(self.terms), self.idf, self.vectors)

    def _serialize(self, terms: list[str], idf: FloatArray, vectors: csr_array) -> dict[str, Any]:
        csr_arrays = {"values": vectors.data, "columns": vectors.indices, "starts": vectors.indptr}
        return {"terms": terms, "idf": idf, **csr_arrays, "plain_terms": self.options.plain_terms}

    def load_dict(self, state: dict[str, Any]) -> None:
        self.options = replace(self.options, plain_terms=bool(state["plain_terms"]))
        self.terms = {term: index for index, term in enumerate(state["terms"])}
        self.idf = state["idf"].reshape(len(self.terms))
        shape = (len(state["starts"]) - 1, len(self.terms))
        self.vectors = csr_array((state["values"], state["columns"], state["starts"]), shape=shape, copy=True)
        self.vectors.check_format(full_check=True)


class Tag(NamedTuple):
    """One of an item's tags, with its spelling variants merged."""

    label: str  # the item's highest-scoring spelling
    score: float


class TagKernel(BagKernel[list[Tag]]):
    source = "tags"
    spellings: dict[str, Sequence[str]]  # per tag key: the terms of its most frequent training spelling
    labels: list[list[str]]  # each training item's top tags

    def summarize_items(self, sources: Sources, *_: Any, **__: Any) -> list[list[Tag] | None]:
        """Return each item's top tags, by descending score."""
        scored_tags = sources.read_source(self.source) or {}
        return [self._select_top_tags(scored_tags.get(item_id, [])) or None for item_id in sources.ids]

    def _select_top_tags(self, scored_tags: list[tuple[str, float]]) -> list[Tag]:
        merged: dict[str, Tag] = {}
        for label, score in sorted(scored_tags, key=lambda tag: (-tag[1], tag[0])):
            if not 0 <= score < math.inf:
                raise InputError(f"tag {quote_for_message(label)} has count {score}; expected a finite count >= 0")
            key, terms = parse_tag(label, self.options.plain_terms)
            if terms and score:
                merged[key] = Tag(merged[key].label, merged[key].score + score) if key in merged else Tag(label, score)
        return sorted(merged.values(), key=lambda tag: -tag.score)[:MAX_TAGS_PER_ITEM]

    def fit(self, summaries: Sequence[list[Tag]]) -> None:
        spelling_counts = Counter(parse_tag(tag.label, self.options.plain_terms) for tags in summaries for tag in tags)
        self.spellings = dict(sorted(spelling_counts, key=lambda spelling: (spelling_counts[spelling], spelling)))
        self.labels = [[tag.label for tag in tags[:MAX_STORED_TAGS]] for tags in summaries]
        super().fit(summaries)

    def find_common_terms(self, vector: csr_array, row: int) -> list[str]:
        """Return the tags of training item `row` that `vector` matches: by descending weight, with disjoint terms."""
        weights, matched_tags = self._compute_term_contributions(vector, row), []
        tags = {label: set(self.count_terms([Tag(label, 1)])) for label in (self.labels[row] if self.labels else ())}
        while tags := {label: terms for label, terms in tags.items() if terms and terms <= weights.keys()}:
            matched_tags.append(max(tags, key=lambda label: sum(map(weights.__getitem__, tags[label]))))
            weights = {term: weight for term, weight in weights.items() if term not in tags[matched_tags[-1]]}
        return matched_tags or _rank_readable_terms(weights)

    def suggest_tag(self, label: str) -> str | None:
        """Return a known tag for an unknown one: the most frequent that begins it, or else a similar spelling."""
        labels = [known for known, _ in Counter(map(str.casefold, chain.from_iterable(self.labels))).most_common()]
        prefixes = [known for known in labels if len(known) >= MIN_PREFIX_LENGTH and label.casefold().startswith(known)]
        return next(iter(prefixes or find_close_matches(label, labels, cutoff=0.75)), None)

    def count_terms(self, summary: list[Tag]) -> TermCounts:
        bag: dict[str, float] = {}
        for label, score in summary:
            key, label_terms = parse_tag(label, self.options.plain_terms)
            for term in self.spellings.get(key, label_terms):
                bag[term] = bag.get(term, 0) + score
        return bag

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "spellings": self.spellings, "labels": self.labels}

    def load_dict(self, state: dict[str, Any]) -> None:
        super().load_dict(state)
        self.spellings = {key: tuple(map(str, terms)) for key, terms in state["spellings"].items()}
        self.labels = [list(map(str, labels)) for labels in state["labels"]]


class BioKernel(BagKernel[TermCounts]):
    source = "bios"
    words: Mapping[str, str] = {}  # the most frequent surface form of each stem
    expands_short_texts = True  # see short_texts.py

    def summarize_items(self, sources: Sources, *_: Any, **__: Any) -> list[TermCounts | None]:
        texts = sources.read_source(self.source) or {}
        self.words = self.words or find_most_common_words(texts.values(), self.options.plain_terms)
        return [count_terms(texts.get(item_id, ""), self.options.plain_terms) or None for item_id in sources.ids]

    def count_terms(self, summary: TermCounts) -> TermCounts:
        return summary

    def find_common_terms(self, vector: csr_array, row: int) -> list[str]:
        """Return the words that `vector` and training item `row` have in common, by descending weight."""
        terms = _rank_readable_terms(self._compute_term_contributions(vector, row))
        return [self.words.get(term, term) for term in terms]

    def find_unknown_words(self, text: str) -> list[str]:
        words = find_most_common_words([text], self.options.plain_terms)
        return [word for term, word in words.items() if term not in self.terms]

    def is_foreign(self, text: str) -> bool:
        """Return whether the words of `text` are rare in the training texts, and it is similar to none of them."""
        bag, document_frequencies = count_terms(text, self.options.plain_terms), np.bincount(self.vectors.indices)
        term_frequencies = [document_frequencies[self.terms[term]] for term in bag if term in self.terms]
        if not term_frequencies:
            return True
        is_rare = (
            sum(term_frequencies) / len(bag)
            < FOREIGN_FREQUENCY_RATIO * document_frequencies[self.vectors.indices].mean()
        )
        return bool(
            is_rare and self._compute_cosines([bag]).max() * len(term_frequencies) / len(bag) < FOREIGN_COSINE_THRESHOLD
        )

    def to_dict(self) -> dict[str, Any]:
        words = [self.words.get(term, term) for term in self.terms]
        return {**super().to_dict(), "words": words, "expands_short_texts": self.expands_short_texts}

    def load_dict(self, state: dict[str, Any]) -> None:
        super().load_dict(state)
        self.words = dict(zip(self.terms, map(str, state["words"]), strict=True))
        self.expands_short_texts = bool(state["expands_short_texts"])


class ListenerKernel(BagKernel[TermCounts]):
    """The cosine between sets of listeners. `to_dict` stores keyed digests instead of their ids."""

    source = "listeners"
    uses_idf = False
    key_fingerprint: KeyFingerprint | None = None  # set if `terms` are digests

    def summarize_items(self, sources: Sources, *_: Any, **__: Any) -> list[TermCounts | None]:
        listeners = sources.read_source(self.source) or {}
        if self.key_fingerprint and any(listeners.values()):
            listeners = self._digest_listeners(listeners, self.key_fingerprint)
        return [dict.fromkeys(listeners.get(item_id, ()), 1.0) or None for item_id in sources.ids]

    @staticmethod
    def _digest_listeners(listeners: dict[str, list[str]], key_fingerprint: KeyFingerprint) -> dict[str, list[str]]:
        if key := key_fingerprint.derive_model_key():
            return {item_id: [compute_digest(key, user) for user in users] for item_id, users in listeners.items()}
        message = (
            f"new items are embedded without their listeners, since the model's key is not in {get_key_path()}; "
            "set POE_CVX_KEY to a copy of the key file that the model was saved with"
        )
        warnings.warn(message, DataWarning, stacklevel=2)
        return {}

    def to_dict(self) -> dict[str, Any]:
        if self.key_fingerprint:
            return {**super().to_dict(), "lock": self.key_fingerprint._asdict()}
        key_fingerprint, key = KeyFingerprint.from_listeners(self.terms)
        digests = [compute_digest(key, user) for user in self.terms]
        order = np.argsort(digests)  # sorting by id would leak information about the ids
        state = self._serialize(sorted(digests), self.idf[order], self.vectors[:, order].sorted_indices())
        return {**state, "lock": key_fingerprint._asdict()}

    def load_dict(self, state: dict[str, Any]) -> None:
        super().load_dict(state)
        self.key_fingerprint = KeyFingerprint(**state["lock"]) if state["lock"] else None  # None if the ids are plain

    def count_terms(self, summary: TermCounts) -> TermCounts:
        return summary
