"""Readers of the training labels: annotations.csv and vocabulary.csv."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.text import quote_for_message, warn_unmatched_ids
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.data.numeric import is_numeric_column
from poe_cvx.files.directories import find_file
from poe_cvx.files.headers import is_index_heading
from poe_cvx.files.raw_tables import open_raw_table
from poe_cvx.files.tables import Table, find_header_with_columns, format_missing_header_message, parse_table, read_table
from poe_cvx.tagger.vocabulary import Vocabulary

ANNOTATIONS_FILENAME = "annotations.csv"
COLUMN_ALIASES = {
    **dict.fromkeys([f"{noun}{gap}id" for noun in ("clip", "track", "song") for gap in ("_", " ", "")], "id"),
    **dict.fromkeys(["words", "tag", "tags", "label", "labels"], "word"),
    **dict.fromkeys(["weights", "score"], "weight"),
}
MIN_POSITIVE_WEIGHT = 0.3
BOOLEAN_LITERALS = {
    "1": True,
    "1.0": True,
    "true": True,
    "yes": True,
    "0": False,
    "0.0": False,
    "false": False,
    "no": False,
}


@dataclass(frozen=True, eq=False)
class Annotations:
    """Word labels of songs.

    Attributes
    ----------
    vocabulary : Vocabulary
        The word of each column.
    weights : ndarray of shape (n_songs, n_words)
        Non-negative training weights.
    positive : ndarray of bool, shape (n_songs, n_words)
        Binary ground truth for evaluation.
    labelled : ndarray of bool, shape (n_songs,)
        False for a song with no row in the file, which is excluded from training.
    """

    vocabulary: Vocabulary
    weights: FloatArray
    positive: BoolArray
    labelled: BoolArray


def read_annotations(data_directory: Path, song_ids: Sequence[str]) -> Annotations:
    """Read annotations.csv, in long or wide format, with one output row per element of `song_ids`."""
    path = find_file(data_directory, ANNOTATIONS_FILENAME)
    if path is None:
        raise InputError(f"{data_directory} has no {ANNOTATIONS_FILENAME}; add one with the columns id,word,weight")
    table = _read_long_table(path, song_ids)
    words = table.get_text_column("word")
    vocabulary = read_vocabulary(data_directory, words)
    vocabulary.check_song_count(len(song_ids))
    weights = table.parse_numeric_column("weight", minimum=0) if "weight" in table else None
    positive = _parse_positive_column(table) if "positive" in table else None
    if weights is None:
        weights = np.ones(len(table)) if positive is None else positive.astype(float)
    if positive is None:
        positive = weights >= MIN_POSITIVE_WEIGHT

    (song_indices,) = ItemIndex(song_ids).get_indices(table, "id")
    word_indices = _find_word_indices(table, words, vocabulary.words)
    matched_rows = np.flatnonzero((song_indices >= 0) & (word_indices >= 0))
    if not weights[matched_rows].any():
        raise InputError(f"{path} has no weight above 0 for any matched song and word; check the id and word columns")
    shape, cells = (len(song_ids), len(vocabulary)), (song_indices[matched_rows], word_indices[matched_rows])
    annotations = Annotations(vocabulary, np.zeros(shape), np.zeros(shape, bool), np.zeros(shape[0], bool))
    annotations.weights[cells], annotations.positive[cells], annotations.labelled[song_indices[song_indices >= 0]] = (
        weights[matched_rows],
        positive[matched_rows],
        True,
    )
    conflicting_rows = matched_rows[
        (annotations.weights[cells] != weights[matched_rows]) | (annotations.positive[cells] != positive[matched_rows])
    ]
    if len(conflicting_rows):
        row = conflicting_rows[0]
        cause = f"song {quote_for_message(song_ids[song_indices[row]])} has the word {quote_for_message(words[row])}"
        raise table.make_row_error(row, f"{cause} again in a later row, with a different value; remove one of the rows")
    return annotations


def _read_long_table(path: Path, song_ids: Sequence[str]) -> Table:
    """Return one row per (song, word) pair, converting from wide format (one column per word) if necessary."""
    raw_table = open_raw_table(path)
    if header := find_header_with_columns(raw_table, ["id", "word"], COLUMN_ALIASES):
        return _select_id_column(parse_table(raw_table, header, COLUMN_ALIASES), song_ids)
    header = find_header_with_columns(raw_table, ["id"], COLUMN_ALIASES)
    if header is None:
        raise InputError(format_missing_header_message(raw_table, [["id", "word"], ["id", "then one for each word"]]))
    wide_table = parse_table(raw_table, header, {alias: name for alias, name in COLUMN_ALIASES.items() if name == "id"})
    wide_table = _select_id_column(wide_table, song_ids)
    candidate_indices = [
        index
        for index, name in enumerate(wide_table.columns)
        if name not in ("id", "path") and not is_index_heading(name)
    ]
    column_indices = [index for index in candidate_indices if is_numeric_column(wide_table, index)]
    if not column_indices or "weight" in wide_table:
        raise InputError(format_missing_header_message(raw_table, [["id", "word"]]))
    weights, ids = wide_table.parse_matrix(column_indices, default=0), wide_table.get_key_column("id")
    if (is_out_of_range := (weights < 0) | (weights > 1)).any():
        row, column = np.argwhere(is_out_of_range)[0]
        cause = f"column {quote_for_message(wide_table.header[column_indices[column]])} is {weights[row, column]:g}"
        raise wide_table.make_row_error(row, f"{cause}; expected weights from 0 to 1, so rescale or remove the column")
    # Emit the first column and the first row even where zero, so that every song and every word appears.
    is_emitted = weights > 0
    is_emitted[:, 0] = is_emitted[:1] = True
    rows, columns = np.nonzero(is_emitted)
    cells = {
        "id": [ids[row] for row in rows],
        "word": [wide_table.header[column_indices[column]] for column in columns],
        "weight": [f"{weight:.17e}" for weight in weights[is_emitted]],
    }
    return Table.from_columns(wide_table, cells, [wide_table.row_numbers[row] for row in rows.tolist()])


def _select_id_column(table: Table, song_ids: Sequence[str]) -> Table:
    """Use a path column as `id` if only it matches `song_ids`. Songs without an explicit id are identified by path."""
    valid_ids = set(song_ids)
    path_columns = [
        name
        for name in table.columns
        if name.endswith("path") and valid_ids & set(table.get_text_column(name, optional=True))
    ]
    if not path_columns or valid_ids & set(table.get_text_column("id")):
        return table
    return replace(
        table, columns=tuple({"id": "path", path_columns[0]: "id"}.get(name, name) for name in table.columns)
    )


def read_vocabulary(data_directory: Path, default_words: Sequence[str]) -> Vocabulary:
    """Read vocabulary.csv, or build a vocabulary from `default_words` if the file does not exist."""
    path = find_file(data_directory, "vocabulary.csv")
    if path:
        table = read_table(path, ["word"])
        categories = [category.lower() for category in table.get_text_column("category", optional=True)]
        vocabulary = Vocabulary(tuple(table.get_key_column("word")), tuple(categories))
        if not len(vocabulary):
            raise InputError(f"{path} lists no words; add a row for each, or delete the file")
    else:
        spellings = {word.casefold(): word for word in sorted(set(default_words))}
        vocabulary = Vocabulary(tuple(spellings[key] for key in sorted(spellings)), ("",) * len(spellings))
    limits.check_limit(len(vocabulary), limits.MAX_WORDS, f"words in {data_directory}", "list fewer in vocabulary.csv")
    return vocabulary


def _parse_positive_column(table: Table) -> BoolArray:
    cells = table.get_text_column("positive", optional=True)
    values = [BOOLEAN_LITERALS.get(cell.lower().replace(",", ".") or "0") for cell in cells]
    if None in values:
        row = values.index(None)
        raise table.make_row_error(row, f"positive is {quote_for_message(cells[row])}; expected 1 or 0")
    return np.array(values, dtype=bool)


def _find_word_indices(table: Table, cells: list[str], vocabulary_words: Sequence[str]) -> IntArray:
    """Return each cell's index in `vocabulary_words`, ignoring case. Unmatched cells get -1 and a warning."""
    index_by_word = {word: index for index, word in enumerate(vocabulary_words)}
    index_by_folded_word = {word.casefold(): index for word, index in index_by_word.items()}
    index_by_cell = {
        cell: index_by_word.get(cell, index_by_folded_word.get(cell.casefold(), -1)) for cell in dict.fromkeys(cells)
    }
    word_indices = np.array([index_by_cell[cell] for cell in cells], dtype=np.int64)
    if unmatched_words := [cell for cell, index in index_by_cell.items() if index < 0]:
        unmatched_rows = np.flatnonzero(word_indices < 0)
        first_row_number = table.row_numbers[unmatched_rows[0]]
        consequence = f"so {len(unmatched_rows):,} of {len(table):,} rows are left out (first: row {first_row_number})"
        warn_unmatched_ids(
            f"{table.path}, column word against vocabulary.csv", unmatched_words, vocabulary_words, consequence, "word"
        )
    return word_indices
