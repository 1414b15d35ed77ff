"""Ranking quality of two- and three-word queries and of relevance feedback, on songs by held-out artists.

    python benchmarks/search.py DATA... [--folds 5] [--queries 1000] [--seed 0]

Each song is annotated by a tagger trained on the other folds, and all the songs are then searched together. A song is
relevant if it is positive for every word of the query. "weakest word" ranks by the minimum of the words' probabilities.
"""

import argparse
from itertools import compress
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from poe_cvx.tagger import Tagger, metrics
from poe_cvx.tagger.corpus import Corpus
from poe_cvx.tagger.evaluation import assign_artist_folds
from poe_cvx.tagger.index import SongIndex
from poe_cvx.tagger.scorer import WordScorer
from poe_cvx.tagger.search import search

TOP_K = 10


def build_held_out_tagger(corpus, folds, seed):
    annotations = corpus.annotations
    fold_indices = assign_artist_folds(corpus.songs, [recording.digest for recording in corpus.recordings], folds, seed)
    log_multinomials = np.empty(annotations.weights.shape)
    for test in (fold_indices == fold for fold in range(folds)):
        training = list(compress(corpus.recordings, ~test))
        scorer = WordScorer.fit(annotations.vocabulary, training, annotations.weights[~test], seed=seed)
        log_multinomials[test] = scorer.predict_log_multinomials(list(compress(corpus.recordings, test)))
    return Tagger(scorer, SongIndex.from_songs(corpus.songs, log_multinomials))


def rank_songs(tagger, words, **options):
    result = search(tagger, ", ".join(tagger.vocabulary.words[word] for word in words), **options)
    return np.array([hit.song_index for hit in result.hits])


def compare_rankings(tagger, truth, queries):
    log_multinomials, rows, match_counts = tagger.index.log_probabilities, {}, []
    for words in queries:
        relevant, is_good_match = (
            truth[:, words].all(axis=1),
            (log_multinomials[words] > -np.log(len(log_multinomials))).all(axis=0),
        )
        match_counts.append(
            [
                is_good_match.sum(),
                (is_good_match & relevant).sum(),
                (~is_good_match).sum(),
                (~is_good_match & relevant).sum(),
            ]
        )
        rankings = {name: rank_songs(tagger, words, ranking=name, limit=len(truth)) for name in ("kl", "every-word")}
        for name, songs in (rankings | {"weakest word": np.argsort(-log_multinomials[words].min(axis=0))}).items():
            aroc = roc_auc_score(relevant[songs], -np.arange(len(songs)))
            rows.setdefault(name, []).append(
                [aroc, relevant[songs[:TOP_K]].mean(), is_good_match[songs[:TOP_K]].mean()]
            )
    for name, scores in rows.items():
        print(
            "    {:13} AROC {:.3f}  relevant in top ten {:.3f}  fit every word {:.3f}".format(name, *np.mean(scores, 0))
        )
    good_count, relevant_good_count, other_count, relevant_other_count = np.sum(match_counts, axis=0)
    print(
        f"    relevant: {relevant_good_count / good_count:.3f} of the good matches, "
        f"{relevant_other_count / other_count:.3f} of the rest"
    )


def compare_feedback(tagger, truth):
    """Give each word's top ten songs as feedback, and print the annotation overlap of each with the new top ten."""
    overlaps = {"unsteered": [], "more": [], "less": []}
    for word in metrics.enumerate_queries(truth, 1, 0):
        for song in rank_songs(tagger, word, limit=TOP_K).tolist():
            for feedback, jaccard_indices in overlaps.items():
                songs = rank_songs(
                    tagger, word, limit=TOP_K + 1, **({} if feedback == "unsteered" else {feedback: [song]})
                )
                result_labels = truth[songs[songs != song][:TOP_K]]
                jaccard_indices += list(
                    (result_labels & truth[song]).sum(axis=1) / np.maximum((result_labels | truth[song]).sum(axis=1), 1)
                )
    print(
        "  Jaccard overlap with the example:",
        *(f"{feedback} {np.mean(jaccard_indices):.3f}" for feedback, jaccard_indices in overlaps.items()),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--queries", type=int, default=1000, help="maximum number of queries of each length")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for data_directory in options.data:
        corpus = Corpus.read(data_directory)
        tagger, truth = build_held_out_tagger(corpus, options.folds, options.seed), corpus.annotations.positive
        print(data_directory.name)
        for length in (2, 3):
            queries = np.random.default_rng(options.seed).permutation(
                metrics.enumerate_queries(truth, length, options.seed)
            )
            print(f"  {len(queries[: options.queries]):,} queries of {length} words")
            compare_rankings(tagger, truth, queries[: options.queries])
        compare_feedback(tagger, truth)


if __name__ == "__main__":
    main()
