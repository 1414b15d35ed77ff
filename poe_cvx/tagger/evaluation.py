"""Cross-validation of the tagger, with folds grouped by artist."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from poe_cvx.audio.songs import Song
from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.common.errors import DataWarning, InputError
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.parallel import map_in_batches
from poe_cvx.tagger import metrics
from poe_cvx.tagger.annotations import MIN_POSITIVE_WEIGHT
from poe_cvx.tagger.corpus import Corpus
from poe_cvx.tagger.human_baseline import HumanComparison, compare_with_listeners
from poe_cvx.tagger.scorer import WordScorer
from poe_cvx.tagger.vocabulary import Vocabulary
from poe_cvx.tagger.word_mixtures import ESTIMATION_METHODS

if TYPE_CHECKING:
    from poe_cvx.parallel import Workers

DEFAULT_SYSTEM = "hierarchies+discriminative"
SYSTEM_NAMES = (*ESTIMATION_METHODS, DEFAULT_SYSTEM)
WITH_SOURCES_SYSTEM = "with other sources"
ALL_LISTENERS_SYSTEM = "trained on all listeners"
QUERY_LENGTHS = (1, 2, 3)
UNSEEN_WORD_LOG_PROBABILITY = -1e6  # for a word that is absent from a training fold


# The field names of the result classes are JSON keys of `poe-cvx tagger evaluate`.
class WordScore(NamedTuple):
    """Scores of one word. `songs` is its number of positive songs."""

    word: str
    songs: int
    precision: float | None
    recall: float | None
    aroc: float | None


@dataclass(frozen=True)
class CategoryScore:
    """Mean scores over one category. `words` is its number of words."""

    words: int
    precision: float | None
    recall: float | None
    aroc: float | None  # of one-word queries


@dataclass(frozen=True)
class SystemScore:
    """Scores of one system. A mean over an empty set is None.

    Attributes
    ----------
    precision, recall : float or None
        Annotation scores, averaged over words.
    aroc : dict of int to float or None
        Mean area under the ROC curve, by query length.
    train_seconds, annotate_seconds : float
        Total time over all folds, starting from cached frames and song mixtures.
    words : tuple of WordScore
        Scores per word.
    categories : dict of str to CategoryScore
        Scores per category.
    """

    precision: float | None
    recall: float | None
    aroc: dict[int, float | None]
    train_seconds: float = 0.0
    annotate_seconds: float = 0.0
    words: tuple[WordScore, ...] = ()
    categories: dict[str, CategoryScore] = field(default_factory=dict)


@dataclass(frozen=True)
class TaggerEvaluation:
    """The result of `evaluate_tagger`.

    Attributes
    ----------
    systems : dict of str to SystemScore
        Scores by system name.
    random, upper_bound : SystemScore
        Expected scores of random annotation and of an oracle.
    songs : int
        Number of labelled songs.
    annotation_length : int
        Number of words predicted per song.
    queries : dict of int to int
        Number of scored queries, by query length.
    human : HumanComparison or None
        The human baseline, if two listeners rated the same word of a song.
    """

    systems: dict[str, SystemScore]
    random: SystemScore
    upper_bound: SystemScore
    songs: int
    annotation_length: int
    queries: dict[int, int]
    human: HumanComparison | None = None


def evaluate_tagger(
    corpus: Corpus,
    systems: Sequence[str] = SYSTEM_NAMES,
    *,
    folds: int = 5,
    length: int | None = None,
    seed: int = 0,
    workers: "Workers | None" = None,
    progress: ProgressCallback | None = None,
) -> TaggerEvaluation:
    """Cross-validate annotation and retrieval. No artist is in both the training and the test set of a fold.

    Parameters
    ----------
    corpus : Corpus
        The data. Unlabelled songs are ignored.
    systems : sequence of str
        Any of "direct", "averaging", "hierarchies" and "hierarchies+discriminative".
    folds : int
        Number of folds, from 2 to the number of artists.
    length : int, optional
        Number of words predicted per song. The default is `Vocabulary.annotation_length`.
    seed : int
        Random seed of the folds, the query sample and the mixtures.
    workers : Workers, optional
        Parallel backend. The default is one process.
    progress : callable, optional
        Called with a stage name, the completed count and the total count.

    Returns
    -------
    TaggerEvaluation
        Its `systems` also include "with other sources" if the corpus has auxiliary sources, and "trained on all
        listeners" if it is restricted to a listener group.

    Raises
    ------
    InputError
        If `systems`, `folds` or `length` is invalid, or no song is positive for any word.

    Warns
    -----
    DataWarning
        If some songs have no artist.
    """
    corpus = corpus.select_songs(corpus.annotations.labelled)
    songs, vocabulary, truth = corpus.songs, corpus.annotations.vocabulary, corpus.annotations.positive
    length = vocabulary.annotation_length if length is None else length
    if not 1 <= length <= len(vocabulary):
        raise InputError(
            f"cannot annotate with {length} of {len(vocabulary)} words; expected a length from 1 to {len(vocabulary)}"
        )
    if not systems or not set(systems) <= set(SYSTEM_NAMES):
        raise InputError(f"systems is {systems!r}; expected one or more of {', '.join(SYSTEM_NAMES)}")
    if not truth.any():
        raise InputError(
            f"no song is positive for any word; give weights of {MIN_POSITIVE_WEIGHT} or more, or positive = 1"
        )
    if missing_artist_count := sum(not song.artist for song in songs):
        message = (
            f"{missing_artist_count:,} of {len(songs):,} songs have no artist, so an artist may be in both the "
            "training and the test set, which inflates the scores; fill in the column artist of songs.csv"
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    fold_indices = assign_artist_folds(songs, [recording.digest for recording in corpus.recordings], folds, seed)
    test_masks = [fold_indices == fold for fold in range(folds)]
    queries_by_length = {
        query_length: metrics.enumerate_queries(truth, query_length, seed) for query_length in QUERY_LENGTHS
    }

    # Add ablations: the tagger without auxiliary sources, and the tagger trained on all listeners.
    audio_only_corpus = replace(corpus, sources=())
    variants = {system: (system, audio_only_corpus) for system in systems}
    if corpus.sources:
        variants[DEFAULT_SYSTEM], variants[WITH_SOURCES_SYSTEM] = (
            (DEFAULT_SYSTEM, audio_only_corpus),
            (DEFAULT_SYSTEM, corpus),
        )
    if corpus.all_listener_annotations:
        system, final_corpus = variants[list(variants)[-1]]
        variants = {
            ALL_LISTENERS_SYSTEM: (system, replace(final_corpus, annotations=corpus.all_listener_annotations)),
            **variants,
        }
    tasks = [(*variant, test_mask) for variant in variants.values() for test_mask in test_masks]
    fold_results = map_in_batches(partial(_run_fold, seed), tasks, "Evaluating folds", workers, progress, batch_size=1)
    scores, log_multinomials = {}, {}
    for index, name in enumerate(variants):
        fold_predictions, train_seconds, annotate_seconds = zip(
            *fold_results[index * folds : (index + 1) * folds], strict=True
        )
        log_multinomials[name] = np.vstack(fold_predictions)[np.argsort(np.argsort(fold_indices, kind="stable"))]
        aroc_by_length = {
            query_length: metrics.compute_mean_fold_aroc(
                log_multinomials[name], truth, queries_by_length[query_length], test_masks
            )
            for query_length in QUERY_LENGTHS
        }
        score = _compute_system_score(
            vocabulary,
            metrics.select_top_words(log_multinomials[name], length),
            truth,
            aroc_by_length,
            queries_by_length[1][:, 0],
        )
        scores[name] = replace(score, train_seconds=sum(train_seconds), annotate_seconds=sum(annotate_seconds))
    query_counts = {
        query_length: int(np.isfinite(aroc_by_length[query_length]).sum()) for query_length in QUERY_LENGTHS
    }

    def score_baseline(selection_probabilities: FloatArray, baseline_aroc: float) -> SystemScore:
        precision, recall = map(
            metrics.compute_nanmean, metrics.compute_precision_recall(selection_probabilities, truth)
        )
        return SystemScore(
            precision,
            recall,
            {query_length: baseline_aroc if query_counts[query_length] else None for query_length in QUERY_LENGTHS},
        )

    random = score_baseline(metrics.compute_random_baseline(truth, length), 0.5)
    upper_bound = score_baseline(metrics.compute_oracle_baseline(truth, length), 1.0)
    human = compare_with_listeners(corpus.sheets, log_multinomials) if corpus.sheets else None
    return TaggerEvaluation(scores, random, upper_bound, len(truth), length, query_counts, human)


def assign_artist_folds(songs: Sequence[Song], digests: Sequence[str], fold_count: int, seed: int) -> IntArray:
    """Return each song's fold index. Artists are visited in random order and assigned to the smallest fold.

    Artists that share an audio file (equal `digests`) form one group. A song with no artist is its own group.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    artist_keys = [song.artist.casefold() or f"\0{song.id}" for song in songs]
    artist_indices, file_indices = (
        np.unique(np.array(keys, dtype=object), return_inverse=True)[1] for keys in (artist_keys, digests)
    )
    incidence = coo_array((np.ones(len(songs)), (artist_indices, file_indices)))
    group_indices = connected_components(incidence @ incidence.T)[1][artist_indices]
    group_sizes = np.bincount(group_indices)
    if not 2 <= fold_count <= len(group_sizes):
        raise InputError(
            f"cannot split {len(group_sizes)} artists into {fold_count} folds; folds must be from 2 to the artist count"
        )
    fold_by_group, fold_sizes = np.empty(len(group_sizes), dtype=np.int64), np.zeros(fold_count)
    for group_index in np.random.default_rng(seed).permutation(len(group_sizes)):
        fold_by_group[group_index] = fold_sizes.argmin()
        fold_sizes[fold_by_group[group_index]] += group_sizes[group_index]
    return fold_by_group[group_indices]


def _run_fold(seed: int, task: tuple[str, Corpus, BoolArray]) -> tuple[FloatArray, float, float]:
    """Return the test songs' log multinomials, the training time and the annotation time in seconds."""
    system, corpus, test_mask = task
    method, _, stage_suffix = system.partition("+")
    start_time = time.perf_counter()
    training_corpus, test_corpus = (
        corpus.select_songs(~test_mask & corpus.annotations.labelled),
        corpus.select_songs(test_mask),
    )
    annotations = training_corpus.annotations
    scorer = WordScorer.fit(
        annotations.vocabulary,
        training_corpus.recordings,
        annotations.weights,
        artists=[song.artist for song in training_corpus.songs],
        sources=training_corpus.sources,
        method=method,
        discriminative=bool(stage_suffix),
        seed=seed,
    )
    train_end_time = time.perf_counter()
    log_multinomials = np.full((test_mask.sum(), len(annotations.vocabulary)), UNSEEN_WORD_LOG_PROBABILITY)
    log_multinomials[:, annotations.weights.any(axis=0)] = scorer.predict_log_multinomials(
        test_corpus.recordings, sources=test_corpus.sources
    )
    return log_multinomials, train_end_time - start_time, time.perf_counter() - train_end_time


def _compute_system_score(
    vocabulary: Vocabulary,
    predicted: BoolArray,
    truth: BoolArray,
    aroc_by_length: dict[int, FloatArray],
    query_word_indices: IntArray,
) -> SystemScore:
    """Aggregate the metrics. `query_word_indices` holds the word of each one-word query."""
    precision, recall = metrics.compute_precision_recall(predicted, truth)
    word_aroc = np.full(len(vocabulary), np.nan)
    word_aroc[query_word_indices] = aroc_by_length[1]
    word_metrics = np.column_stack([precision, recall, word_aroc])
    rows = zip(vocabulary.words, truth.sum(axis=0).tolist(), word_metrics, strict=True)
    categories = {
        name: word_metrics[np.equal(vocabulary.categories, name)] for name in dict.fromkeys(vocabulary.categories)
    }
    return SystemScore(
        metrics.compute_nanmean(precision),
        metrics.compute_nanmean(recall),
        {query_length: metrics.compute_nanmean(aroc_values) for query_length, aroc_values in aroc_by_length.items()},
        words=tuple(
            WordScore(word, song_count, *map(metrics.compute_nanmean, values)) for word, song_count, values in rows
        ),
        categories={
            name: CategoryScore(len(category_metrics), *map(metrics.compute_nanmean, category_metrics.T))
            for name, category_metrics in categories.items()
        },
    )
