"""Auxiliary song features: tags.csv, features/NAME.csv and pretrained audio encodings."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poe_cvx.audio.songs import Song
from poe_cvx.common import limits
from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.common.terms import parse_tag
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.numeric import match_columns
from poe_cvx.data.sources import Sources
from poe_cvx.encoders.encoder import Encoder

TAGS_SOURCE_NAME, SOUND_SOURCE_NAME = "tags", "sound"
MAX_TAG_TERMS = 1000  # the most frequent terms are kept


class SongSource(NamedTuple):
    name: str  # "tags", "sound", or the NAME of features/NAME.csv
    columns: tuple[str, ...]
    rows: FloatArray  # (n_songs, n_columns)
    has_data: BoolArray  # (n_songs,)
    encoder: Encoder | None = None  # set only for "sound"

    def select_songs(self, song_mask: BoolArray) -> "SongSource":
        return self._replace(rows=self.rows[song_mask], has_data=self.has_data[song_mask])


def list_source_names(data_directory: Path) -> list[str]:
    """Return the names of the sources in `data_directory`."""
    sources = Sources([], data_directory)
    return [TAGS_SOURCE_NAME] * sources.has_source(TAGS_SOURCE_NAME) + sources.list_names("features")


def is_encoded_sound(data_directory: Path, name: str) -> bool:
    """Return whether `name` refers to the pretrained audio encoding. A file features/sound.csv takes precedence."""
    return name == SOUND_SOURCE_NAME and not Sources([], data_directory).has_source(f"features/{SOUND_SOURCE_NAME}")


def encode_sound_source(
    paths: Sequence[Path], encoder: Encoder, progress: ProgressCallback | None = None
) -> SongSource:
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # the tagger reports bad files itself
        vectors = encoder.encode(paths, progress)
    column_count = max((len(vector) for vector in vectors if vector is not None), default=0)
    rows = np.array([np.zeros(column_count) if vector is None else vector for vector in vectors])
    has_data = np.array([vector is not None for vector in vectors])
    return SongSource(SOUND_SOURCE_NAME, tuple(map(str, range(column_count))), rows, has_data, encoder)


def read_source(
    data_directory: Path, name: str, songs: Sequence[Song], columns: Sequence[str] | None = None
) -> SongSource:
    """Read a source, optionally aligned to a trained tagger's `columns`. A song without a row uses its artist's."""
    key = name if name == TAGS_SOURCE_NAME else f"features/{name}"
    ids, source_ids = dict.fromkeys(song.id for song in songs), set(Sources([], data_directory).read_source_ids(key))
    artists = dict.fromkeys(song.artist for song in songs if song.artist in source_ids)
    sources = Sources([*(artists if artists and source_ids.isdisjoint(ids) else ids | artists)], data_directory)
    source_data = sources.read_source(key)
    if source_data is None:
        available_names = ", ".join(list_source_names(data_directory))
        remedy = f"choose among {available_names}" if available_names else "add tags.csv or features/NAME.csv"
        raise InputError(f"{data_directory} has no source {quote_for_message(name)}; {remedy}")
    columns, rows = (
        _make_tag_rows(source_data, columns)
        if name == TAGS_SOURCE_NAME
        else _make_feature_rows(source_data, sources.ids, columns)
    )
    description = f"values of {name} ({len(songs):,} songs x {len(columns):,} columns)"
    limits.check_limit(len(songs) * len(columns), limits.MAX_SONG_WORDS, description, "use fewer songs or columns")
    source = SongSource(name, tuple(columns), np.zeros((len(songs), len(columns))), np.zeros(len(songs), bool))
    for song_index, song in enumerate(songs):
        row_id = song.id if song.id in rows or song.artist in ids else song.artist
        if row_id in rows:
            column_indices, values = rows[row_id]
            source.rows[song_index, column_indices], source.has_data[song_index] = values, True
    return source


SparseRowsById = dict[str, tuple[Any, FloatArray]]  # (column indices, values) by id


def _make_feature_rows(
    source_data: Any, ids: Sequence[str], columns: Sequence[str] | None
) -> tuple[Sequence[str], SparseRowsById]:
    """Apply arcsinh, which is nearly linear for encodings and logarithmic for counts such as plays."""
    column_count = max((len(row) for row in source_data.rows if row is not None), default=0)
    headings = source_data.headings or list(map(str, range(column_count)))
    columns = headings if columns is None else columns
    column_order = match_columns(headings, columns, source_data.location)
    rows = zip(ids, source_data.rows, strict=True)
    return columns, {id_: (slice(None), np.arcsinh(row[column_order])) for id_, row in rows if row is not None}


def _make_tag_rows(
    tags: Mapping[str, Sequence[tuple[str, float]]], columns: Sequence[str] | None
) -> tuple[Sequence[str], SparseRowsById]:
    """Return log1p term counts, normalised to unit Euclidean length."""
    bags: dict[str, dict[str, float]] = {}
    for id_, tag_counts in tags.items():
        bag = bags[id_] = {}
        for tag, count in tag_counts:
            for term in parse_tag(tag)[1] if count else ():
                bag[term] = bag.get(term, 0) + count
    if columns is None:
        document_frequencies = Counter(chain.from_iterable(bags.values()))
        columns = sorted(document_frequencies, key=lambda term: (-document_frequencies[term], term))[:MAX_TAG_TERMS]
    index_by_term = {term: index for index, term in enumerate(columns)}
    rows: SparseRowsById = {}
    for id_, bag in bags.items():
        if terms := [term for term in bag if term in index_by_term]:
            values = np.log1p([bag[term] for term in terms])
            rows[id_] = [index_by_term[term] for term in terms], values / np.linalg.norm(values)
    return columns, rows
