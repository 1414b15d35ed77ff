"""Accuracy of the tagger's word correlations, extra sources, vocabulary selection, review mining and listener groups.

    python benchmarks/words.py SHARED/data [--only correlation sources selection mining listeners] [--seed 2]

It reads the directories moods, emotify and aset400. All of this was designed on the folds of seeds 0 and 1, and mining
on every other biography, so the default seed and the remaining biographies are the ones to report.
"""

import argparse
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from poe_cvx.common.terms import is_stop_word, parse_tag, tokenize_text
from poe_cvx.data.sources import Sources
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.files.tables import read_table
from poe_cvx.tagger import metrics, regression
from poe_cvx.tagger.annotations import Annotations
from poe_cvx.tagger.corpus import Corpus
from poe_cvx.tagger.evaluation import DEFAULT_SYSTEM, assign_artist_folds, evaluate_tagger
from poe_cvx.tagger.mining import mine, propose_words
from poe_cvx.tagger.scorer import WordScorer
from poe_cvx.tagger.selection import compute_audio_points, select_words
from poe_cvx.tagger.song_sources import SongSource, read_source
from poe_cvx.tagger.vocabulary import Vocabulary

SELECTED_WORD_COUNT, PERMUTED_WORD_COUNT, MINED_WORD_COUNT, PROPOSED_WORD_COUNT = 30, 40, 100, 30


@cache
def load_corpus(name):
    return Corpus.read(options.data / name, seed=options.seed)


def make_test_masks(corpus):
    fold_indices = assign_artist_folds(
        corpus.songs, [recording.digest for recording in corpus.recordings], 5, options.seed
    )
    return [fold_indices == fold for fold in range(5)]


def restrict_vocabulary(corpus, words):
    annotations = corpus.annotations
    restricted = Annotations(
        annotations.vocabulary.select_words(words),
        annotations.weights[:, words],
        annotations.positive[:, words],
        annotations.labelled,
    )
    return replace(corpus, annotations=restricted, sheets=None)


def compute_one_word_aroc(scores, truth):
    return np.nanmean(metrics.compute_aroc(scores, truth, np.arange(truth.shape[1])[:, None]))


def print_evaluation(title, corpus, systems=(DEFAULT_SYSTEM,)):
    result = evaluate_tagger(corpus, systems, seed=options.seed)
    for name, score in result.systems.items():
        arocs = " ".join(f"{aroc:.3f}" for aroc in score.aroc.values())
        print(f"  {title:32} {name:27} precision {score.precision:.3f}, recall {score.recall:.3f}, AROC {arocs}")
    return result


def benchmark_correlation():
    for name in ("moods", "emotify"):
        with patch.object(regression, "compute_word_mixing", lambda _, targets: np.eye(targets.shape[1])):
            print_evaluation(f"{name}, each word alone", load_corpus(name), ("hierarchies", DEFAULT_SYSTEM))
        result = print_evaluation(f"{name}, with correlations", load_corpus(name))
        for category, score in result.systems[DEFAULT_SYSTEM].categories.items():
            print(f"    {category}: precision {score.precision:.3f}, recall {score.recall:.3f}, AROC {score.aroc:.3f}")
        if human := result.human:
            for row, score in {"random": human.random, **human.systems, "human": human.listener}.items():
                print(f"    against one listener, {row}: precision {score.precision:.3f}, recall {score.recall:.3f}")


def benchmark_sources():
    """Use the genres as tags, and predict the other words."""
    for name in ("moods", "emotify"):
        corpus = load_corpus(name)
        annotations, song_count = corpus.annotations, len(corpus.songs)
        is_genre = np.equal(annotations.vocabulary.categories, "genre")
        rows = [
            (corpus.songs[song].id, annotations.vocabulary.words[word])
            for song, word in np.argwhere(annotations.positive & is_genre)
        ]
        with TemporaryDirectory() as data_directory:
            write_csv(Path(data_directory, "tags.csv"), ["id", "tag"], rows)
            tags = read_source(Path(data_directory), "tags", corpus.songs)
        noise = SongSource(
            "noise", (), np.random.default_rng(0).normal(size=(song_count, 50)), np.ones(song_count, bool)
        )
        corpus = restrict_vocabulary(corpus, np.flatnonzero(~is_genre))
        print_evaluation(f"{name}, genres as tags", replace(corpus, sources=(tags,)))
        print_evaluation(f"{name}, synthetic noise", replace(corpus, sources=(noise,)))
        annotations, test_masks, fold_indices = (
            corpus.annotations,
            make_test_masks(corpus),
            np.argmax(make_test_masks(corpus), axis=0),
        )
        points = tags.rows / np.sqrt(tags.rows.var(axis=0).mean())
        tag_only_scores = regression.predict_out_of_fold(
            points, regression.standardize_columns(annotations.weights), fold_indices
        )
        arocs = metrics.compute_mean_fold_aroc(
            tag_only_scores, annotations.positive, metrics.enumerate_queries(annotations.positive, 1, 0), test_masks
        )
        print(f"  {name}, regression on the tags alone: one-word AROC {np.nanmean(arocs):.3f}")


def benchmark_selection():
    """Select words inside each training fold, among real words and negative controls with permuted labels."""
    corpus, rng = load_corpus("moods"), np.random.default_rng(options.seed)
    annotations, real_word_count = corpus.annotations, len(corpus.annotations.vocabulary)
    weights = np.hstack(
        [
            annotations.weights,
            rng.permuted(annotations.weights[:, rng.choice(real_word_count, PERMUTED_WORD_COUNT)], axis=0),
        ]
    )
    vocabulary = Vocabulary(
        tuple(map(str, range(real_word_count + PERMUTED_WORD_COUNT))), ("",) * (real_word_count + PERMUTED_WORD_COUNT)
    )
    corpus = replace(corpus, annotations=Annotations(vocabulary, weights, weights > 0, annotations.labelled))

    def rank_by_inner_aroc(training):
        (points, folds), truth = compute_audio_points(training), training.annotations.positive
        scores = regression.predict_out_of_fold(
            points, regression.standardize_columns(training.annotations.weights), folds
        )
        arocs = metrics.compute_mean_fold_aroc(
            scores, truth, np.arange(truth.shape[1])[:, None], [folds == k for k in range(5)]
        )
        return np.argsort(-np.nan_to_num(arocs))

    rules = {
        "sparse CCA": lambda training: list(map(int, select_words(training, SELECTED_WORD_COUNT).vocabulary.words)),
        "inner-fold AROC": rank_by_inner_aroc,
        "commonest real words": lambda training: np.argsort(
            -training.annotations.weights[:, :real_word_count].sum(axis=0)
        ),
    }
    for name, rule in rules.items():
        arocs, permuted_count = [], 0
        for test in make_test_masks(corpus):
            words = np.array(rule(corpus.select_songs(~test))[:SELECTED_WORD_COUNT])
            permuted_count += (words >= real_word_count).sum()
            training, test_corpus = (restrict_vocabulary(corpus.select_songs(songs), words) for songs in (~test, test))
            training_annotations, artists = training.annotations, [song.artist for song in training.songs]
            scorer = WordScorer.fit(
                training_annotations.vocabulary,
                training.recordings,
                training_annotations.weights,
                artists=artists,
                seed=options.seed,
            )
            arocs.append(
                compute_one_word_aroc(
                    scorer.predict_log_multinomials(test_corpus.recordings), test_corpus.annotations.positive
                )
            )
        print(
            f"  {name:21} AROC {np.mean(arocs):.3f}, folds {np.round(arocs, 3)}, "
            f"permuted words selected: {permuted_count}"
        )


def benchmark_mining():
    """Use biographies as reviews, and the artists' tags as the ground truth."""
    data_directory = options.data / "aset400"
    sources = Sources(read_table(data_directory / "items.csv", ["id"]).get_text_column("id"), data_directory)
    bios, tags = (
        sources.read_source("bios"),
        {item_id: {tag for tag, _ in entries} for item_id, entries in sources.read_source("tags").items()},
    )
    texts = {item_id: bios[item_id] for item_id in sorted(bios.keys() & tags.keys())[1::2]}
    tag_counts = Counter(tag for item_id in texts for tag in sorted(tags[item_id]))
    words = [tag for tag, _ in tag_counts.most_common(MINED_WORD_COUNT)]
    truth = np.array([[word in tags[item_id] for word in words] for item_id in texts])
    mined, patterns = mine(texts, words).weights, [re.compile(rf"(?<!\w){re.escape(word)}(?!\w)") for word in words]
    print(f"  {len(texts)} biographies, the {MINED_WORD_COUNT} commonest tags; chance precision {truth.mean():.3f}")
    for name, scores in {
        "whole-word search": np.array(
            [[len(pattern.findall(text.lower())) for pattern in patterns] for text in texts.values()]
        ),
        "tagger mine": np.array([[mined[item_id].get(word, 0) for word in words] for item_id in texts]),
    }.items():
        true_positive_count = ((scores > 0) & truth).sum()
        summary = (
            f"precision {true_positive_count / (scores > 0).sum():.3f}, recall {true_positive_count / truth.sum():.3f}"
        )
        print(f"  {name:18} {summary}, AROC {compute_one_word_aroc(scores, truth):.3f}")
    print("  denied in all:", sum(weight == 0 for entries in mined.values() for weight in entries.values()))
    frequent_tags = {parse_tag(tag)[0] for tag, count in tag_counts.items() if count >= 3}
    document_frequencies = Counter(
        word for text in texts.values() for word in sorted(set(tokenize_text(text))) if not is_stop_word(word)
    )
    for name, candidate_words in {
        "commonest words": [word for word, _ in document_frequencies.most_common(PROPOSED_WORD_COUNT)],
        "proposed words": propose_words(texts.values(), PROPOSED_WORD_COUNT),
    }.items():
        match_count = sum(parse_tag(word)[0] in frequent_tags for word in candidate_words)
        print(
            f"  {name}: {match_count} of {len(candidate_words)} are tags of three or more artists: "
            f"{', '.join(candidate_words)}"
        )


def benchmark_listeners():
    for name, moods in (("low mood", [1, 2]), ("good mood", [4, 5])):
        group = Corpus.read(options.data / "emotify", listeners={"listener_mood": moods}, seed=options.seed)
        print_evaluation(f"{name}, {len(group.sheets.song_indices):,} sheets", group)
    sheets, song_count = load_corpus("emotify").sheets, len(load_corpus("emotify").songs)
    low, good = (
        sheets.select_sheets(sheets.match_listeners({"listener_mood": moods})).to_annotations(song_count)
        for moods in ([1, 2], [4, 5])
    )
    differences = (good.weights - low.weights)[low.labelled & good.labelled]
    print(f"  Fraction of good-mood minus low-mood listeners who mark a word, over {len(differences)} songs")
    for word, word_differences in zip(sheets.vocabulary.words, differences.T, strict=True):
        if word_differences.any():
            print(
                f"    {word:18} {word_differences.mean():+.3f}, "
                f"standard error {word_differences.std(ddof=1) / np.sqrt(len(word_differences)):.3f}"
            )


BENCHMARKS = {
    "correlation": benchmark_correlation,
    "sources": benchmark_sources,
    "selection": benchmark_selection,
    "mining": benchmark_mining,
    "listeners": benchmark_listeners,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--seed", type=int, default=2, help="random seed of the fold assignment")
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.only:
            print(name, flush=True)
            BENCHMARKS[name]()
