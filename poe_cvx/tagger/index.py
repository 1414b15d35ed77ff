"""The song index: semantic multinomials, searchable by words, metadata and example."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poe_cvx.audio.songs import Song
from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.text import find_close_matches, normalize_text, quote_for_message
from poe_cvx.files import locations
from poe_cvx.files.validation import validate_float_array, validate_strings
from poe_cvx.tagger.labels import normalize_search_text
from poe_cvx.tagger.ranking import RankingQuery, argsort_smallest, compute_ranking_costs
from poe_cvx.tagger.text_filter import TextFilter

PRIVATE_FIELDS = ("id", "path", "title")  # id and title default to the path, so they can be absolute paths too
_YEAR_PATTERN = re.compile(r"\d{4}")
_NAME_SEPARATOR_PATTERN = re.compile(r"[-_/.,!?]")


class SearchHit(NamedTuple):
    """One search result.

    Attributes
    ----------
    song_index : int
        Position of the song in the `SongIndex`.
    song : Song
        Its metadata and audio path.
    divergence : float or None
        KL(query || song), or None if the search has only a filter.
    """

    song_index: int
    song: Song
    divergence: float | None


class IndexSearchResult(NamedTuple):
    """The result of `SongIndex.search`.

    Attributes
    ----------
    total : int
        Number of matching songs over all pages.
    hits : list of SearchHit
        The requested page, best first.
    """

    total: int
    hits: list[SearchHit]


class SongIndex:
    """Songs with their semantic multinomials. Construct one with `from_songs`.

    Attributes
    ----------
    log_probabilities : ndarray of shape (n_words, n_songs)
        log P(word | song). A song is identified by its column index.
    """

    def __init__(
        self,
        columns: locations.StringColumns,
        log_probabilities: FloatArray,
        get_relocated_path: Callable[[int], str] | None = None,
    ) -> None:
        self._columns = columns
        self._get_relocated_path = get_relocated_path  # fallback for audio that moved together with the tagger file
        self.log_probabilities = log_probabilities

    @classmethod
    def from_songs(cls, songs: Sequence[Song], log_multinomials: FloatArray) -> "SongIndex":
        """Build an index.

        Parameters
        ----------
        songs : sequence of Song
            The songs to index.
        log_multinomials : ndarray of shape (n_songs, n_words)
            log P(word | song).

        Returns
        -------
        SongIndex
            The index, in the order of `songs`.
        """
        columns = {field: [str(song[field_index]) for song in songs] for field_index, field in enumerate(Song._fields)}
        return cls(dict(columns), np.ascontiguousarray(log_multinomials.T, dtype=np.float32))

    def merge_index(self, other: "SongIndex") -> "SongIndex":
        """Return a new index with the songs of `other` appended.

        Parameters
        ----------
        other : SongIndex
            An index over the same vocabulary. Its entry replaces one with the same path. If its id is already in use,
            its path becomes its id.

        Returns
        -------
        SongIndex
            The merged index.
        """
        songs, other_songs = ([index.song(song_index) for song_index in range(len(index))] for index in (self, other))
        other_paths = {song.path for song in other_songs}
        retained_indices = [song_index for song_index, song in enumerate(songs) if song.path not in other_paths]
        used_ids = {songs[song_index].id for song_index in retained_indices}
        other_songs = [song._replace(id=str(song.path)) if song.id in used_ids else song for song in other_songs]
        return self.from_songs(
            [songs[song_index] for song_index in retained_indices] + other_songs,
            np.hstack([self.log_probabilities[:, retained_indices], other.log_probabilities]).T,
        )

    def relocate_songs(self, songs: Sequence[Song]) -> "SongIndex":
        """Return a copy with the audio paths of `songs`, matched by id. Raise `InputError` if no id matches."""
        path_by_id = {song.id: song.path for song in songs}
        if not path_by_id.keys() & self._index_by_id.keys():
            raise InputError("no song id in the directory matches an indexed song; pass the directory that was indexed")
        indexed_songs = map(self.song, range(len(self)))
        return self.from_songs(
            [song._replace(path=path_by_id.get(song.id, song.path)) for song in indexed_songs], self.log_probabilities.T
        )

    def __len__(self) -> int:
        return self.log_probabilities.shape[1]

    def song(self, song_index: int) -> Song:
        """Return a song's metadata and audio path.

        Parameters
        ----------
        song_index : int
            Position of the song.

        Returns
        -------
        Song
            If the recorded path does not exist but the path relative to the tagger file does, it has the latter.
        """
        id_, path, *metadata = (self._columns[field][song_index] for field in Song._fields)
        if (
            self._get_relocated_path
            and not os.path.exists(path)
            and os.path.exists(relocated_path := self._get_relocated_path(song_index))
        ):
            path = relocated_path
        return Song(id_, Path(path), *metadata)

    def get_multinomial(self, song_index: int) -> FloatArray:
        """Return a song's semantic multinomial.

        Parameters
        ----------
        song_index : int
            Position of the song.

        Returns
        -------
        ndarray of shape (n_words,)
            P(word | song).
        """
        probabilities = np.exp(self.log_probabilities[:, song_index].astype(np.float64))
        return probabilities / probabilities.sum()

    def find(self, text: str) -> int:
        """Look up a song by id or, failing that, by title.

        Parameters
        ----------
        text : str
            An id, or a title that exactly one song has.

        Returns
        -------
        int
            Position of the song.

        Raises
        ------
        InputError
            If no song matches, or several songs have that title.
        """
        ids, titles = self._columns["id"], self._columns["title"]
        if (song_index := self._index_by_id.get(normalize_text(text))) is not None:
            return song_index
        matches = self.find_by_title(text)
        if len(matches) == 1:
            return matches[0]
        if matches:
            example_ids = ", ".join(quote_for_message(ids[song_index]) for song_index in matches[:5])
            raise InputError(
                f"{len(matches)} songs are called {quote_for_message(text)}; give an id, such as {example_ids}"
            )
        partial_matches = [titles[song_index] for song_index in self.filter_by_metadata(text)[:3]]
        suggestions = partial_matches or find_close_matches(text, [*titles[:5000], *ids[:5000]], 3)
        hint = (
            f"did you mean {' or '.join(map(quote_for_message, suggestions))}?"
            if suggestions
            else "give its id or its title"
        )
        raise InputError(f"no indexed song is called {quote_for_message(text)}; {hint}")

    def find_by_title(self, text: str) -> list[int]:
        """Return the indices of the songs whose normalised title equals `text`."""
        normalized_title, titles = normalize_search_text(text.strip()), self._columns["title"]
        return [
            song_index
            for song_index in self.filter_by_metadata(text).tolist()
            if normalize_search_text(titles[song_index]) == normalized_title
        ]

    def find_artist_songs(self, artist: str) -> list[int]:
        """Return the indices of the songs whose artist is exactly `artist`."""
        return list(self._song_indices_by_artist.get(artist, ()))

    def search(
        self,
        words: Sequence[int] = (),
        metadata: str = "",
        like: int | FloatArray | None = None,
        offset: int = 0,
        limit: int = 10,
    ) -> IndexSearchResult:
        """Rank songs by KL(query || song) and return one page. Ties keep the index order.

        Parameters
        ----------
        words : sequence of int
            Vocabulary indices. The query is uniform over them.
        metadata : str
            Keep the songs whose title, artist, album and year together contain every term.
        like : int or ndarray of shape (n_words,), optional
            An example as the query: a multinomial, or the index of a song, which is excluded from the results. With
            `words`, the query is the mean of the two distributions.
        offset, limit : int
            Number of results to skip, and maximum number to return.

        Returns
        -------
        IndexSearchResult
            The tuple ``(total, hits)``.

        Raises
        ------
        InputError
            If `offset` or `limit` is negative.
        """
        song_indices = self.filter_by_metadata(metadata)
        if isinstance(like, int | np.integer):
            song_indices = song_indices[song_indices != like]
        query = RankingQuery([[word] for word in words], example=None if like is None else self.resolve_example(like))
        return IndexSearchResult(len(song_indices), self.rank_page(song_indices, query, offset, limit))

    def resolve_example(self, example: int | FloatArray) -> FloatArray:
        """Return the multinomial of `example`, which is a song index or already a multinomial."""
        return self.get_multinomial(int(example)) if isinstance(example, int | np.integer) else example

    def rank_page(
        self,
        song_indices: IntArray,
        query: RankingQuery,
        offset: int,
        limit: int,
        priority_mask: BoolArray | None = None,
    ) -> list[SearchHit]:
        """Return one page of `song_indices` by increasing cost, with the songs in `priority_mask` first."""
        if offset < 0 or limit < 0:
            raise InputError("offset and limit must be 0 or more")
        ranking_costs, divergences = compute_ranking_costs(self.log_probabilities, query)
        if ranking_costs is not None:
            tiers = (
                [song_indices] if priority_mask is None else [song_indices[priority_mask], song_indices[~priority_mask]]
            )
            song_indices = np.concatenate(
                [tier[argsort_smallest(ranking_costs[tier], offset + limit)] for tier in tiers]
            )
        return [
            SearchHit(
                song_index,
                self.song(song_index),
                None if divergences is None else max(float(divergences[song_index]), 0.0),
            )
            for song_index in song_indices[offset : offset + limit].tolist()
        ]

    def filter_by_metadata(self, metadata: str) -> IntArray:
        """Return the indices of the songs whose title, artist, album and year contain every term of `metadata`."""
        return self._metadata_filter.find_matches(re.sub('[,"“”]', " ", normalize_search_text(metadata)).split())

    def filter_by_years(self, first_year: int, last_year: int) -> IntArray:
        """Return the indices of the songs from `first_year` to `last_year` inclusive."""
        return np.flatnonzero((first_year <= self._years) & (self._years <= last_year))

    def find_artists(self, text: str) -> list[str]:
        """Return the artists named `text`, ignoring a leading "The", or else those whose last word is `text`."""
        artists_by_name, artists_by_last_word = self._artist_lookup_tables
        key = _normalize_artist_name(text)
        return artists_by_name.get(key) or artists_by_last_word.get(key, [])

    @cached_property
    def _artist_lookup_tables(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        artists_by_name: dict[str, list[str]] = {}
        artists_by_last_word: dict[str, list[str]] = {}
        for artist in self._song_indices_by_artist:
            if key := _normalize_artist_name(artist):
                artists_by_name.setdefault(key, []).append(artist)
                if (last_word := key.rpartition(" ")[2]).isalpha():
                    artists_by_last_word.setdefault(last_word, []).append(artist)
        return artists_by_name, artists_by_last_word

    @cached_property
    def _years(self) -> IntArray:
        """Each song's year, or 0 if it is missing."""
        matches = (_YEAR_PATTERN.search(year) for year in self._columns["year"])
        return np.array([int(year[0]) if year else 0 for year in matches], dtype=np.int64)

    @cached_property
    def _metadata_filter(self) -> TextFilter:
        metadata_rows = zip(*(self._columns[field] for field in Song._fields[2:]), strict=True)
        return TextFilter(normalize_search_text(" ".join(parts)) for parts in metadata_rows)

    @cached_property
    def _index_by_id(self) -> dict[str, int]:
        return {id_: song_index for song_index, id_ in enumerate(self._columns["id"])}

    @cached_property
    def _song_indices_by_artist(self) -> dict[str, list[int]]:
        indices_by_artist: dict[str, list[int]] = {}
        for song_index, artist in enumerate(self._columns["artist"]):
            indices_by_artist.setdefault(artist, []).append(song_index)
        return indices_by_artist

    def to_dict(self, tagger_directory: Path) -> dict[str, Any]:
        """Serialise for a tagger file in `tagger_directory`. Absolute paths go to the local cache instead."""
        columns = dict(self._columns)
        if self._get_relocated_path:
            columns["path"] = [str(self.song(song_index).path) for song_index in range(len(self))]
        songs = _make_shareable_columns(columns, tagger_directory)
        return {
            "songs": songs,
            "log_multinomials": self.log_probabilities,
            "locations": locations.store_private_columns(columns, self.log_probabilities.tobytes(), PRIVATE_FIELDS),
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any], word_count: int, tagger_directory: Path) -> "SongIndex":
        """Deserialise from a tagger file in `tagger_directory`."""
        log_probabilities = validate_float_array(state["log_multinomials"], word_count, None)
        if log_probabilities.max(initial=0) > 0 or not np.allclose(np.exp(log_probabilities).sum(axis=0), 1, atol=1e-2):
            raise ValueError("a song's probabilities do not sum to 1")
        columns = {field: validate_strings(state["songs"][field], log_probabilities.shape[1]) for field in Song._fields}
        relative_paths = columns["path"]

        def resolve_path(song_index: int) -> str:
            return os.path.normpath(os.path.join(tagger_directory, relative_paths[song_index]))

        song_count = len(relative_paths)
        if isinstance(state["locations"], dict):  # the private columns themselves, instead of their cache key
            private_columns: locations.StringColumns = {
                "path": validate_strings(state["locations"]["path"], song_count)
            }
        else:
            private_columns = locations.load_private_columns(state["locations"], song_count, PRIVATE_FIELDS)
        private_columns = private_columns or {"path": list(map(resolve_path, range(song_count)))}
        return cls({**columns, **private_columns}, log_probabilities, resolve_path)


def _make_shareable_columns(columns: locations.StringColumns, tagger_directory: Path) -> locations.StringColumns:
    """Return `columns` without absolute paths, for a tagger file in `tagger_directory`."""
    home_directory = os.path.realpath(os.path.expanduser("~"))
    ids, titles = list(columns["id"]), list(columns["title"])
    for song_index, id_ in enumerate(ids):
        if os.path.isabs(id_):
            filename = os.path.basename(id_)
            ids[song_index] = f"{filename} #{song_index + 1}"
            titles[song_index] = filename if titles[song_index] == id_ else titles[song_index]
    paths = [locations.make_shareable_path(path, str(tagger_directory), home_directory) for path in columns["path"]]
    return {**columns, "id": ids, "path": paths, "title": titles}


def _normalize_artist_name(name: str) -> str:
    words = _NAME_SEPARATOR_PATTERN.sub(" ", normalize_search_text(name)).replace("&", " and ").split()
    return " ".join(words or name.split()).removeprefix("the ")
