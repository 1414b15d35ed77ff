"""Natural-language search, such as "a calm song with piano, no drums, from the 90s"."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.tagger.index import SearchHit, SongIndex
from poe_cvx.tagger.query import QueryCondition, parse_query
from poe_cvx.tagger.ranking import RANKING_METHODS, RankingQuery, match_all_words
from poe_cvx.tagger.tagger import Tagger

SongExample = int | FloatArray  # a song index or a multinomial


class SearchResult(NamedTuple):
    """The result of `search`.

    Attributes
    ----------
    understood : list of QueryCondition
        The parsed query.
    total : int
        Number of songs that pass the filters, over all pages.
    good : int or None
        Number of songs that match every word, which are ranked first. None if the query has no words or `ranking` is
        "kl".
    hits : list of SearchHit
        The requested page, best first.
    """

    understood: list[QueryCondition]
    total: int
    good: int | None
    hits: list[SearchHit]

    @property
    def word_indices(self) -> list[int]:
        """The vocabulary indices of the words that are not negated."""
        return list(
            dict.fromkeys(
                index for condition in self.understood if not condition.negated for index in condition.word_indices
            )
        )


class UnknownQueryError(InputError):
    """Raised if no part of a query is recognised. `conditions` holds its unknown words."""

    conditions: Sequence[QueryCondition] = ()


def search(
    tagger: Tagger,
    text: str = "",
    *,
    metadata: str = "",
    like: SongExample | None = None,
    more: Sequence[SongExample] = (),
    less: Sequence[SongExample] = (),
    ranking: str = "every-word",
    offset: int = 0,
    limit: int = 10,
) -> SearchResult:
    """Parse a natural-language query and return one page of ranked songs. docs/search.md gives the grammar.

    An example song is a song index or a multinomial of shape (n_words,). Examples given by index, or named after
    "like" in `text`, are excluded from the results.

    Parameters
    ----------
    tagger : Tagger
        The vocabulary and the song index.
    text : str
        The query.
    metadata : str
        Keep the songs whose title, artist, album and year together contain every term.
    like : int or ndarray, optional
        An example that is part of the query distribution, as in `SongIndex.search`.
    more, less : sequence of int or ndarray
        Positive and negative relevance feedback: similar songs rank higher and lower respectively.
    ranking : {"every-word", "kl"}
        "every-word" puts the songs that match every word first; "kl" ranks by divergence alone.
    offset, limit : int
        Number of results to skip, and maximum number to return.

    Returns
    -------
    SearchResult
        The parsed conditions, the counts and the page.

    Raises
    ------
    InputError
        If no word of `text` is recognised, `text` is too long, or `ranking`, `offset` or `limit` is invalid.
    """
    if ranking not in RANKING_METHODS:
        raise InputError(f"ranking must be {' or '.join(map(repr, RANKING_METHODS))}")
    index = tagger.index
    conditions = parse_query(text, tagger.vocabulary, index)
    if conditions and all(condition.kind == "unknown" for condition in conditions):
        error = UnknownQueryError(*tagger.vocabulary.make_unknown_word_error(conditions[0].typed).args)
        error.conditions = conditions
        raise error
    sound_conditions = [condition for condition in conditions if condition.kind == "sound"]
    like_examples = [] if like is None else [index.resolve_example(like)]
    like_examples += _compute_example_multinomials(index, conditions, negated=False)
    query = RankingQuery(
        [condition.word_indices for condition in sound_conditions if not condition.negated],
        [condition.word_indices for condition in sound_conditions if condition.negated],
        np.mean(like_examples, axis=0) if like_examples else None,
        [index.resolve_example(example) for example in more],
        [*map(index.resolve_example, less), *_compute_example_multinomials(index, conditions, negated=True)],
    )
    song_indices = _filter_songs(index, conditions, metadata, [like, *more, *less])
    matches_all_words = (
        match_all_words(index.log_probabilities, query)[song_indices]
        if sound_conditions and ranking == "every-word"
        else None
    )
    hits = index.rank_page(song_indices, query, offset, limit, priority_mask=matches_all_words)
    return SearchResult(
        conditions, len(song_indices), None if matches_all_words is None else int(matches_all_words.sum()), hits
    )


def _compute_example_multinomials(
    index: SongIndex, conditions: list[QueryCondition], negated: bool
) -> list[FloatArray]:
    """Return the mean multinomial of the songs of each "like" condition whose negation equals `negated`."""
    return [
        np.mean([index.get_multinomial(song_index) for song_index in condition.song_indices], axis=0)
        for condition in conditions
        if condition.kind == "like" and condition.negated == negated and condition.song_indices is not None
    ]


def _filter_songs(
    index: SongIndex, conditions: list[QueryCondition], metadata: str, examples: list[SongExample | None]
) -> IntArray:
    """Return the indices of the songs that pass all filters and are not examples."""
    song_mask = np.zeros(len(index), dtype=bool)
    song_mask[index.filter_by_metadata(metadata)] = True
    song_mask[[example for example in examples if isinstance(example, int | np.integer)]] = False
    masks_by_constraint: dict[str, np.ndarray] = {}
    for condition in conditions:
        if condition.song_indices is not None and (condition.negated or condition.kind == "like"):
            song_mask[condition.song_indices] = False
        elif condition.song_indices is not None:
            masks_by_constraint.setdefault(
                condition.kind if condition.is_disjunctive else condition.description, np.zeros_like(song_mask)
            )[condition.song_indices] = True
    return np.flatnonzero(np.all([song_mask, *masks_by_constraint.values()], axis=0))
