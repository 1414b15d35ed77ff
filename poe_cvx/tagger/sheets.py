"""Annotation sheets (one listener's ratings of one song), and their aggregation into annotations."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.common.choices import ANNOTATION_QUESTION_KINDS
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.text import quote_for_message, warn_unmatched_ids
from poe_cvx.data.item_index import ItemIndex
from poe_cvx.data.numeric import is_numeric_column
from poe_cvx.data.store import read_answers
from poe_cvx.files.directories import STORE_FILENAME, find_file
from poe_cvx.files.headers import is_index_heading
from poe_cvx.files.tables import Table, read_table
from poe_cvx.tagger.annotations import (
    ANNOTATIONS_FILENAME,
    COLUMN_ALIASES,
    MIN_POSITIVE_WEIGHT,
    Annotations,
    read_annotations,
)
from poe_cvx.tagger.annotations import read_vocabulary as read_vocabulary
from poe_cvx.tagger.vocabulary import Vocabulary

JUDGEMENTS_FILENAME = "judgements.csv"
ID_COLUMN_ALIASES = {alias: name for alias, name in COLUMN_ALIASES.items() if name == "id"}
ListenerFilter = Mapping[str, Collection[object]]  # the accepted values of each sheet attribute


@dataclass(frozen=True, eq=False)
class AnnotationSheets:
    """Ratings of songs by individual listeners. A sheet is one listener's ratings of one song."""

    vocabulary: Vocabulary
    song_indices: IntArray  # (n_sheets,)
    ratings: FloatArray  # (n_sheets, n_words), in [0, 1]; -1 for the game's worst word; NaN if not asked
    attributes: dict[str, np.ndarray]  # string metadata per sheet, such as "listener_mood"

    @staticmethod
    def concatenate_sheets(
        first: "AnnotationSheets | None", second: "AnnotationSheets | None"
    ) -> "AnnotationSheets | None":
        """Concatenate sheets over one vocabulary. An attribute that one part lacks is filled with ""."""
        if not (first and second):
            return first or second
        parts = first, second
        attributes = {
            name: np.concatenate(
                [part.attributes.get(name, np.full(len(part.song_indices), "", object)) for part in parts]
            )
            for name in first.attributes | second.attributes
        }
        return AnnotationSheets(
            first.vocabulary,
            np.r_[first.song_indices, second.song_indices],
            np.r_[first.ratings, second.ratings],
            attributes,
        )

    def select_sheets(self, sheet_mask: BoolArray) -> "AnnotationSheets":
        attributes = {name: values[sheet_mask] for name, values in self.attributes.items()}
        return AnnotationSheets(self.vocabulary, self.song_indices[sheet_mask], self.ratings[sheet_mask], attributes)

    def select_songs(self, song_mask: BoolArray) -> "AnnotationSheets":
        """Return the sheets of the songs in `song_mask`, with song indices renumbered."""
        sheets = self.select_sheets(song_mask[self.song_indices])
        return replace(sheets, song_indices=(np.cumsum(song_mask) - 1)[sheets.song_indices])

    def match_listeners(self, listeners: ListenerFilter) -> BoolArray:
        """Return a mask of the sheets that have an accepted value for every attribute in `listeners`."""
        group_mask = np.ones(len(self.song_indices), bool)
        for attribute, accepted_values in listeners.items():
            if (cells := self.attributes.get(attribute.strip().lower())) is None:
                remedy = f"choose among {', '.join(self.attributes)}" if self.attributes else "add a column for it"
                raise InputError(f"the listeners' sheets have no attribute {quote_for_message(attribute)}; {remedy}")
            values = [
                _normalize_attribute(str(value))
                for value in ([accepted_values] if isinstance(accepted_values, str | int) else accepted_values)
            ]
            if missing_values := [value for value in values if value not in cells]:
                example_values = ", ".join(map(quote_for_message, sorted(set(cells))[:10]))
                raise InputError(
                    f"no sheet has {attribute} = {quote_for_message(missing_values[0])}; the values "
                    f"include {example_values}"
                )
            group_mask &= np.isin(cells, values)
        if not group_mask.any():
            raise InputError("no sheet satisfies all the listener conditions; remove some conditions")
        return group_mask

    def sum_ratings(self, song_count: int) -> tuple[FloatArray, FloatArray]:
        """Return the sum and the count of the ratings, each of shape (song_count, n_words)."""
        rating_sums, rating_counts = np.zeros((2, song_count, len(self.vocabulary)))
        np.add.at(rating_sums, self.song_indices, np.nan_to_num(self.ratings))
        np.add.at(rating_counts, self.song_indices, np.isfinite(self.ratings))
        return rating_sums, rating_counts

    def to_annotations(self, song_count: int) -> Annotations:
        """Return annotations whose weights are the mean ratings, clipped below at 0."""
        rating_sums, rating_counts = self.sum_ratings(song_count)
        weights = np.maximum(rating_sums, 0) / np.maximum(rating_counts, 1)
        return Annotations(self.vocabulary, weights, weights >= MIN_POSITIVE_WEIGHT, rating_counts.sum(axis=1) > 0)


def has_labels(data_directory: Path) -> bool:
    if find_file(data_directory, ANNOTATIONS_FILENAME) or find_file(data_directory, JUDGEMENTS_FILENAME):
        return True
    return bool((store := find_file(data_directory, STORE_FILENAME)) and read_answers(store, ANNOTATION_QUESTION_KINDS))


def read_labels(data_directory: Path, song_ids: Sequence[str]) -> tuple[Annotations, AnnotationSheets | None]:
    """Return the annotations (annotations.csv, or else the mean of the sheets) and the sheets.

    annotations.csv is assumed to summarise judgements.csv already. Sheets in the survey store are averaged into it.
    """
    if not find_file(data_directory, ANNOTATIONS_FILENAME) and (sheets := read_sheets(data_directory, song_ids)):
        return sheets.to_annotations(len(song_ids)), sheets
    annotations = read_annotations(data_directory, song_ids)
    try:
        csv_sheets = _read_csv_sheets(data_directory, song_ids, annotations.vocabulary)
    except InputError as error:  # annotations.csv is sufficient without the sheets
        warnings.warn(f"the listeners' sheets are not used: {error}", DataWarning, stacklevel=2)
        csv_sheets = None
    store_sheets = _read_store_sheets(data_directory, song_ids, annotations.vocabulary)
    return _merge_collected_ratings(
        annotations, csv_sheets, store_sheets
    ) if store_sheets else annotations, AnnotationSheets.concatenate_sheets(csv_sheets, store_sheets)


def _merge_collected_ratings(
    annotations: Annotations, csv_sheets: AnnotationSheets | None, store_sheets: AnnotationSheets
) -> Annotations:
    """Return the mean over all listeners. An annotation is weighted by its count in `csv_sheets`, at least 1."""
    song_count, weight_scale = len(annotations.weights), max(1.0, annotations.weights.max())
    rating_sums, rating_counts = store_sheets.sum_ratings(song_count)
    prior_counts = np.maximum(csv_sheets.sum_ratings(song_count)[1] if csv_sheets else 0, annotations.labelled[:, None])
    means = np.maximum(prior_counts * annotations.weights / weight_scale + rating_sums, 0) / np.maximum(
        prior_counts + rating_counts, 1
    )
    weights = np.where(rating_counts > 0, weight_scale * means, annotations.weights)
    positive = np.where(rating_counts > 0, means >= MIN_POSITIVE_WEIGHT, annotations.positive)
    return Annotations(annotations.vocabulary, weights, positive, annotations.labelled | rating_counts.any(axis=1))


def compute_group_annotations(
    all_annotations: Annotations, sheets: AnnotationSheets, group_mask: BoolArray
) -> Annotations:
    """Return the annotations of the sheets in `group_mask`. Words on no sheet keep the values of `all_annotations`.

    `positive` comes from the group's own ratings. A mean of few sheets is noisy, so each weight is shrunk from the
    group mean toward the overall mean by the fraction of their difference that is sampling noise (empirical Bayes).
    """
    song_count, group_sheets = len(all_annotations.weights), sheets.select_sheets(group_mask)
    group_annotations, overall_means = (
        group_sheets.to_annotations(song_count),
        sheets.to_annotations(song_count).weights,
    )
    rating_counts, overall_counts = group_sheets.sum_ratings(song_count)[1], sheets.sum_ratings(song_count)[1]
    is_rated = rating_counts > 0
    noise_variance = is_rated * _compute_within_group_variance(
        [group_sheets, sheets.select_sheets(~group_mask)], song_count
    )
    noise_variance *= 1 / np.maximum(rating_counts, 1) - 1 / np.maximum(overall_counts, 1)
    difference = is_rated * (group_annotations.weights - overall_means)
    signal_variance = np.maximum((difference**2 - noise_variance).sum(axis=0), 0) / np.maximum(is_rated.sum(axis=0), 1)
    weights = overall_means + difference * np.divide(
        signal_variance, signal_variance + noise_variance, out=np.ones(noise_variance.shape), where=noise_variance > 0
    )
    return replace(
        group_annotations,
        weights=np.where(overall_counts > 0, weights, all_annotations.weights) * group_annotations.labelled[:, None],
        positive=np.where(is_rated, group_annotations.positive, all_annotations.positive)
        & group_annotations.labelled[:, None],
    )


def _compute_within_group_variance(groups: Sequence[AnnotationSheets], song_count: int) -> FloatArray:
    """Return each word's pooled variance among the ratings of one song by one group."""
    sum_of_squares = sum(
        np.nansum((group.ratings - group.to_annotations(song_count).weights[group.song_indices]) ** 2, axis=0)
        for group in groups
    )
    degrees_of_freedom = sum(np.maximum(group.sum_ratings(song_count)[1] - 1, 0).sum(axis=0) for group in groups)
    return sum_of_squares / np.maximum(degrees_of_freedom, 1)


def read_sheets(
    data_directory: Path, song_ids: Sequence[str], vocabulary: Vocabulary | None = None
) -> AnnotationSheets | None:
    """Return the sheets of judgements.csv and the survey store, or None. `vocabulary` defaults to the directory's."""
    csv_sheets = _read_csv_sheets(data_directory, song_ids, vocabulary)
    return AnnotationSheets.concatenate_sheets(
        csv_sheets, _read_store_sheets(data_directory, song_ids, csv_sheets.vocabulary if csv_sheets else vocabulary)
    )


def _read_store_sheets(
    data_directory: Path, song_ids: Sequence[str], vocabulary: Vocabulary | None
) -> AnnotationSheets | None:
    """Read the survey store's sheets. In a game round the best word is rated 1, the worst -1 and other options 0."""
    path = find_file(data_directory, STORE_FILENAME)
    answers = (
        [answer for answer in read_answers(path, ANNOTATION_QUESTION_KINDS) if answer.selected_options is not None]
        if path
        else []
    )
    index_by_song_id = {song_id: index for index, song_id in enumerate(song_ids)}
    if unmatched_ids := {str(answer.subject) for answer in answers} - index_by_song_id.keys():
        warn_unmatched_ids(path, sorted(unmatched_ids), song_ids, "so their sheets are left out", "song")
    if not (answers := [answer for answer in answers if answer.subject in index_by_song_id]):
        return None
    vocabulary = vocabulary or read_vocabulary(
        data_directory, list({word for answer in answers for word in answer.options})
    )
    index_by_word = {word.casefold(): index for index, word in enumerate(vocabulary.words)}
    ratings = _allocate_ratings(len(answers), vocabulary)
    for row, answer in zip(ratings, answers, strict=True):
        rating_by_word = dict(
            zip(answer.selected_options or (), (1, -1) if answer.kind == "game" else repeat(1), strict=False)
        )
        for word in answer.options:
            if (index := index_by_word.get(word.casefold())) is not None:  # the word may have been removed since
                row[index] = rating_by_word.get(word, 0)
    attributes = {
        "listener": np.array([_normalize_attribute(answer.judge) for answer in answers], dtype=object),
        "question": np.array([answer.kind for answer in answers], dtype=object),
    }
    return AnnotationSheets(
        vocabulary, np.array([index_by_song_id[str(answer.subject)] for answer in answers]), ratings, attributes
    )


def _read_csv_sheets(
    data_directory: Path, song_ids: Sequence[str], vocabulary: Vocabulary | None
) -> AnnotationSheets | None:
    path = find_file(data_directory, JUDGEMENTS_FILENAME)
    if path is None:
        return None
    table = read_table(path, ["id"], ID_COLUMN_ALIASES)
    column_indices = [
        column_index
        for column_index, column in enumerate(table.columns)
        if column != "id" and not is_index_heading(column)
    ]
    vocabulary = vocabulary or read_vocabulary(
        data_directory, [table.header[index] for index in column_indices if _is_word_column(table, index)]
    )
    index_by_word = {word.casefold(): index for index, word in enumerate(vocabulary.words)}
    word_by_column = {
        column_index: index_by_word[key]
        for column_index in column_indices
        if (key := table.header[column_index].casefold()) in index_by_word
    }
    if not word_by_column or not len(table):
        raise InputError(f"{path} has no ratings; expected one row per sheet and one column of 1 and 0 per word")
    if len(set(word_by_column.values())) < len(word_by_column):
        raise InputError(f"{path} has two columns for one word; remove one of them")
    ratings = _allocate_ratings(len(table), vocabulary)
    ratings[:, list(word_by_column.values())] = _parse_ratings(table, list(word_by_column))
    attributes = {
        table.columns[column_index]: np.array(
            [_normalize_attribute(cell) for cell in table.get_raw_column(column_index)], dtype=object
        )
        for column_index in column_indices
        if column_index not in word_by_column
    }
    (song_indices,) = ItemIndex(song_ids).get_indices(table, "id")
    if (song_indices < 0).all():
        raise InputError(f"{path} matches no song id; check its id column")
    return AnnotationSheets(vocabulary, song_indices, ratings, attributes).select_sheets(song_indices >= 0)


def _allocate_ratings(sheet_count: int, vocabulary: Vocabulary) -> FloatArray:
    description = f"ratings ({sheet_count:,} sheets x {len(vocabulary):,} words)"
    limits.check_limit(sheet_count * len(vocabulary), limits.MAX_SONG_WORDS, description, "use fewer sheets or words")
    return np.full((sheet_count, len(vocabulary)), np.nan)


def _is_word_column(table: Table, column_index: int) -> bool:
    heading = table.columns[column_index]
    return heading != "sheet" and not heading.startswith("listener") and is_numeric_column(table, column_index)


def _parse_ratings(table: Table, column_indices: list[int]) -> FloatArray:
    ratings = table.parse_matrix(column_indices, default=np.nan)
    if len(invalid_cells := np.argwhere((ratings < 0) | (ratings > 1))):
        row, column = invalid_cells[0]
        cause = f"column {quote_for_message(table.header[column_indices[column]])} is {ratings[row, column]:g}"
        raise table.make_row_error(
            row, f"{cause}; expected a rating from 0 to 1, or a heading that starts with 'listener'"
        )
    if np.nanmin(ratings, initial=1) > 0:  # if the table has no 0, an empty cell means 0 instead of "not asked"
        return np.nan_to_num(ratings)
    return ratings


def _normalize_attribute(cell: str) -> str:
    return cell.strip().casefold().removesuffix(".0")  # pandas writes 4 as 4.0 once any value is missing
