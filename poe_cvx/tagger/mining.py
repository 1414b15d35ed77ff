"""Extraction of annotations, and optionally a vocabulary, from review texts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from poe_cvx.common import limits
from poe_cvx.common.errors import InputError, Parameter, check_integer
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.common.terms import is_stop_word, stem_word
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.files.directories import check_directory, find_file
from poe_cvx.files.output_paths import CSV_FORMAT, check_output_path
from poe_cvx.files.tables import read_table
from poe_cvx.tagger.annotations import ANNOTATIONS_FILENAME
from poe_cvx.tagger.annotations import read_vocabulary as read_vocabulary
from poe_cvx.tagger.mentions import MentionParser, Tokens, tokenize_sentences
from poe_cvx.tagger.sheets import ID_COLUMN_ALIASES
from poe_cvx.tagger.vocabulary import Vocabulary

REVIEWS_FILENAME = "reviews.csv"
DEFAULT_PROPOSED_WORD_COUNT = 100
MIN_DOCUMENT_FREQUENCY = 3
MIN_DESCRIPTIVE_FRACTION = 0.05  # of a word's occurrences; excludes "album", which occasionally precedes "track"
MIN_BIGRAM_FRACTION = 0.15  # of the first word's occurrences that the second must follow
MIN_FRAGMENT_FRACTION = 0.8  # a word such as "hop" is dropped if this fraction of its occurrences is in one bigram

# An occurrence is descriptive if it precedes a head noun or follows one of _PRECEDING_CUES.
_HEAD_NOUN_TEXT = """
    music song track tune piece ballad anthem sound style genre influence element feel mood vibe atmosphere
    band group duo trio act artist singer musician scene vocal voice melody harmony beat rhythm groove riff solo player
"""
_HEAD_NOUN_STEMS = frozenset(map(stem_word, _HEAD_NOUN_TEXT.split()))
_PRECEDING_CUES = frozenset(["very", "so", "quite", "sounds", "feels", "plays", "playing"])
_GENERIC_WORD_TEXT = """
    one two three four five first second third last next new old best good great many several another also well much
    lead main original popular successful favorite favourite title hit debut former early later different various like
    greatest top known selling
"""
_GENERIC_WORDS = frozenset(_GENERIC_WORD_TEXT.split())


class MinedAnnotations(NamedTuple):
    """The result of `mine`.

    Attributes
    ----------
    vocabulary : Vocabulary
        The words that were searched for.
    is_proposed : bool
        Whether the vocabulary was extracted from the texts.
    weights : dict of str to dict of str to float
        For each song id, the weight of each mentioned word. A negated word has weight 0.
    """

    vocabulary: Vocabulary
    is_proposed: bool
    weights: dict[str, dict[str, float]]

    def save(self, path: str | Path) -> None:
        """Write the weights in the format of annotations.csv.

        Parameters
        ----------
        path : str or Path
            The output file.

        Raises
        ------
        InputError
            If `path` is not a valid destination.
        """
        check_output_path(path, CSV_FORMAT, new_source=ANNOTATIONS_FILENAME)
        rows = (
            (song_id, word, round(weight, 4))
            for song_id, word_weights in self.weights.items()
            for word, weight in word_weights.items()
        )
        write_csv(path, ["id", "word", "weight"], rows)


def mine(
    reviews: str | Path | Mapping[str, str],
    words: Sequence[str] | None = None,
    *,
    propose: int | None = None,
    progress: ProgressCallback | None = None,
) -> MinedAnnotations:
    """Annotate songs from English reviews.

    A word with n more affirmed than negated mentions has weight n / (n + 1).

    Parameters
    ----------
    reviews : str, Path or mapping of str to str
        A data directory with reviews.csv, or a text for each song id.
    words : sequence of str, optional
        The vocabulary. The default is the directory's vocabulary.csv, or else 100 words extracted from the texts.
    propose : int, optional
        Extract a vocabulary of at most this many words from the texts. Mutually exclusive with `words`.
    progress : callable, optional
        Called with a stage name, the completed count and the total count.

    Returns
    -------
    MinedAnnotations
        The vocabulary and the weights.

    Raises
    ------
    InputError
        If both `words` and `propose` are given, reviews.csv is missing or empty, or no word is affirmed.

    Examples
    --------
    >>> mine({"s1": "Hard rock, not jazz."}, ["rock", "jazz", "piano"]).weights
    {'s1': {'rock': 0.5, 'jazz': 0.0}}
    """
    if words is not None and propose is not None:
        raise InputError("words and propose are mutually exclusive; pass only one")
    texts, vocabulary = (reviews, None) if isinstance(reviews, Mapping) else _read_reviews(check_directory(reviews))
    if words is not None:
        vocabulary = _make_uncategorized_vocabulary(words)
    is_proposed = propose is not None or vocabulary is None
    if vocabulary is None or propose is not None:
        vocabulary = _make_uncategorized_vocabulary(
            propose_words(texts.values(), DEFAULT_PROPOSED_WORD_COUNT if propose is None else propose)
        )
    parser, weights = MentionParser(vocabulary), {}
    for completed_count, (song_id, text) in enumerate(texts.items(), 1):
        net_counts: Counter[int] = Counter()
        for word_index, is_affirmed in parser.find_mentions(text):
            net_counts[word_index] += 1 if is_affirmed else -1
        weights[song_id] = {
            vocabulary.words[word_index]: max(net_count, 0) / (max(net_count, 0) + 1)
            for word_index, net_count in sorted(net_counts.items())
        }
        if progress:
            progress("Reading reviews", completed_count, len(texts))
    if not any(any(word_weights.values()) for word_weights in weights.values()):
        raise InputError("no review affirms a word of the vocabulary; list other words, or use ", Parameter("propose"))
    return MinedAnnotations(vocabulary, is_proposed, weights)


def propose_words(texts: Iterable[str], count: int = DEFAULT_PROPOSED_WORD_COUNT) -> list[str]:
    """Return at most `count` unigrams and bigrams that describe music in English `texts`, highest score first."""
    check_integer("the number of words to propose", count, 1)
    limits.check_limit(count, limits.MAX_WORDS, "words to propose", "request fewer")
    term_counts: Counter[Tokens] = Counter()
    descriptive_counts: Counter[Tokens] = Counter()  # number of texts with a descriptive occurrence
    for text in texts:
        candidates = [
            candidate for sentence in tokenize_sentences(text) for candidate in _generate_candidates(sentence)
        ]
        term_counts.update(phrase for phrase, _ in candidates)
        descriptive_counts.update({phrase for phrase, is_descriptive in candidates if is_descriptive})
    phrases = [
        phrase
        for phrase, text_count in descriptive_counts.items()
        if text_count >= max(MIN_DOCUMENT_FREQUENCY, MIN_DESCRIPTIVE_FRACTION * term_counts[phrase])
        and term_counts[phrase] >= MIN_BIGRAM_FRACTION * term_counts[phrase[:1]]
    ]
    fragments = {
        (word,)
        for term in phrases
        if len(term) > 1
        for word in term
        if term_counts[term] >= MIN_FRAGMENT_FRACTION * term_counts[(word,)]
    }
    phrase_by_stem: dict[str, str] = {}  # the highest-scoring inflection of each stem
    for phrase in sorted(
        set(phrases) - fragments, key=lambda term: (-(descriptive_counts[term] ** 2) / term_counts[term], term)
    ):
        phrase_by_stem.setdefault(stem_word("".join(phrase)), " ".join(phrase))
    if not phrase_by_stem:
        raise InputError(
            f"no word describes {MIN_DOCUMENT_FREQUENCY} or more songs; add reviews, or list words in vocabulary.csv"
        )
    return list(phrase_by_stem.values())[:count]


def _generate_candidates(tokens: Tokens) -> Iterable[tuple[Tokens, bool]]:
    """Yield each eligible unigram and bigram, and whether that occurrence is descriptive."""
    is_eligible = [
        len(token) > 1
        and not (
            token.isdigit() or is_stop_word(token) or token in _GENERIC_WORDS or stem_word(token) in _HEAD_NOUN_STEMS
        )
        for token in tokens
    ]
    for start in range(len(tokens)):
        for end in (start + 1, start + 2):
            if end <= len(tokens) and all(is_eligible[start:end]):
                follows_cue = start > 0 and tokens[start - 1] in _PRECEDING_CUES
                yield (
                    tokens[start:end],
                    follows_cue or (end < len(tokens) and stem_word(tokens[end]) in _HEAD_NOUN_STEMS),
                )


def _read_reviews(data_directory: Path) -> tuple[dict[str, str], Vocabulary | None]:
    """Return each song's concatenated reviews, and the directory's vocabulary if it has one."""
    path = find_file(data_directory, REVIEWS_FILENAME)
    if path is None:
        raise InputError(f"{data_directory} has no {REVIEWS_FILENAME}; add one with the columns id,text")
    table = read_table(path, ["id", "text"], ID_COLUMN_ALIASES | {"review": "text"})
    if not len(table):
        raise InputError(f"{path} has no reviews; add one row per review")
    reviews_by_song: dict[str, list[str]] = {}
    for song_id, text in zip(table.get_text_column("id"), table.get_raw_column("text"), strict=True):
        reviews_by_song.setdefault(song_id, []).append(text)
    # An empty line ends a sentence, so a negation stays within its review.
    return {song_id: "\n\n".join(reviews) for song_id, reviews in reviews_by_song.items()}, read_vocabulary(
        data_directory, []
    ) or None


def _make_uncategorized_vocabulary(words: Iterable[str]) -> Vocabulary:
    unique_words = tuple(dict.fromkeys(words))
    return Vocabulary(unique_words, ("",) * len(unique_words))
