"""Vocabulary selection by sparse canonical correlation analysis (CCA) between audio and words."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from poe_cvx.common.arrays import FloatArray, IntArray
from poe_cvx.common.errors import DataWarning, InputError, check_integer
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.files.output_paths import CSV_FORMAT, check_output_path
from poe_cvx.tagger import regression
from poe_cvx.tagger.corpus import Corpus
from poe_cvx.tagger.metrics import MIN_POSITIVE_SONGS
from poe_cvx.tagger.vocabulary import Vocabulary

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers

CCA_COMPONENT_COUNT = 4


class WordSelection(NamedTuple):
    """The result of `select_words`.

    Attributes
    ----------
    vocabulary : Vocabulary
        The selected words, by decreasing score.
    scores : ndarray of shape (n_words,)
        Their sparse CCA scores.
    candidate_count : int
        Number of words that were eligible.
    """

    vocabulary: Vocabulary
    scores: FloatArray
    candidate_count: int

    def save(self, path: str | Path) -> None:
        """Write the words in the format of vocabulary.csv.

        Parameters
        ----------
        path : str or Path
            The output file.

        Raises
        ------
        InputError
            If `path` is not a valid destination.
        """
        check_output_path(path, CSV_FORMAT, new_source="vocabulary.csv")
        write_csv(path, ["word", "category"], zip(self.vocabulary.words, self.vocabulary.categories, strict=True))


def select_words(
    data: str | Path | Corpus,
    count: int,
    *,
    seed: int = 0,
    workers: "Workers | None" = None,
    progress: ProgressCallback | None = None,
) -> WordSelection:
    """Select the words that are most predictable from the audio.

    A word is eligible if five or more songs have it and its weight is not constant.

    Parameters
    ----------
    data : str, Path or Corpus
        A data directory, or a corpus read from one.
    count : int
        Number of words to select, at least 2.
    seed : int
        Random seed.
    workers : Workers, optional
        Parallel backend for reading the audio. The default is one process.
    progress : callable, optional
        Called with a stage name, the completed count and the total count.

    Returns
    -------
    WordSelection
        The words and their scores.

    Raises
    ------
    InputError
        If `count` is invalid, or fewer than 2 words are eligible.

    Warns
    -----
    DataWarning
        If fewer than `count` words are eligible.
    """
    check_integer("count", count, 2)
    corpus = data if isinstance(data, Corpus) else Corpus.read(data, seed=seed, workers=workers, progress=progress)
    corpus = corpus.select_songs(corpus.annotations.labelled)
    annotations = corpus.annotations
    is_frequent = np.count_nonzero(annotations.weights, axis=0) >= MIN_POSITIVE_SONGS
    candidate_indices = np.flatnonzero(is_frequent & (annotations.weights != annotations.weights[:1]).any(axis=0))
    description = f"{len(candidate_indices):,} words are on {MIN_POSITIVE_SONGS} or more songs and differ between songs"
    if len(candidate_indices) < 2:
        raise InputError(f"only {description}; annotate more songs")
    if len(candidate_indices) < count:
        warnings.warn(f"only {description}, so all of them are selected", DataWarning, stacklevel=2)
    scores = compute_word_scores(*compute_audio_points(corpus), annotations.weights[:, candidate_indices], count, seed)
    top_indices = np.argsort(-scores, kind="stable")[:count]
    return WordSelection(
        annotations.vocabulary.select_words(candidate_indices[top_indices]), scores[top_indices], len(candidate_indices)
    )


def compute_audio_points(corpus: Corpus) -> tuple[FloatArray, IntArray]:
    """Return the regression's input points, of shape (n_songs, n_statistics), and each song's inner fold index."""
    statistics = np.array([recording.statistics for recording in corpus.recordings], dtype=np.float64)
    points = regression.standardize_and_clip(
        statistics, statistics.mean(axis=0), regression.compute_column_std(statistics)
    )
    return points, regression.assign_inner_folds([song.artist for song in corpus.songs])


def compute_word_scores(
    points: FloatArray, folds: IntArray, weights: FloatArray, count: int, seed: int = 0
) -> FloatArray:
    """Return the norm of each word's correlation-weighted loadings on canonical components of `count` words each.

    `weights` has shape (n_songs, n_words). The audio view is the whitened leading principal components of the
    out-of-fold predictions, so it cannot overfit a word. The word view is only standardised, as is usual in sparse CCA.
    """
    from cca_zoo.sparse import SpanCCA
    from sklearn.decomposition import PCA

    word_view = regression.standardize_columns(weights)
    component_count = min(CCA_COMPONENT_COUNT, word_view.shape[1] // 2)
    audio_view = PCA(component_count, whiten=True, random_state=seed).fit_transform(
        regression.predict_out_of_fold(points, word_view, folds)
    )
    cca = SpanCCA(component_count, span=[component_count, min(count, word_view.shape[1])], random_state=seed).fit(
        [audio_view, word_view]
    )
    audio_loadings, word_loadings = cca.weights_
    return np.linalg.norm(
        word_loadings * ((audio_view @ audio_loadings) * (word_view @ word_loadings)).mean(axis=0), axis=1
    )
