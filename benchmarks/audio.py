"""Speed and accuracy of the audio kernels, the tagger and search.

    python benchmarks/audio.py DATA [--only mixtures kernel search tagger nested commands embedding]

DATA is a directory with songs.csv, annotations.csv and comparisons between the artists. The run uses an empty temporary
cache. Timings are on one core unless a row says otherwise. It takes about four minutes.

The tagger was designed on emotify with the folds of seeds 0 and 1. Other seeds give new folds of the same songs, so
`nested` also scores the regression with its settings chosen inside each training fold.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits
from timing import time_call

from poe_cvx.audio.cache import AudioCache
from poe_cvx.audio.mixtures import Mixture
from poe_cvx.audio.recordings import analyse_files
from poe_cvx.audio.similarity import compute_product_kernel
from poe_cvx.audio.songs import Song, read_songs
from poe_cvx.parallel import Workers
from poe_cvx.tagger import Tagger
from poe_cvx.tagger.corpus import Corpus
from poe_cvx.tagger.evaluation import DEFAULT_SYSTEM, SYSTEM_NAMES, assign_artist_folds, evaluate_tagger
from poe_cvx.tagger.index import SongIndex
from poe_cvx.tagger.word_mixtures import WordMixtures

INDEXED_SONG_COUNT, INDEXED_WORD_COUNT = 100_000, 174


def run_command(*arguments, **environment):
    argv = [sys.executable, "-c", "from poe_cvx.commands import main; main()", *map(str, arguments)]
    return subprocess.run(argv, check=True, capture_output=True, text=True, env=os.environ | environment).stdout


def fit_baseline_mixture(path):
    """Fit a song's mixture with librosa and scikit-learn, as the baseline."""
    import librosa
    from sklearn.mixture import GaussianMixture

    samples, rate = librosa.load(path, sr=22050)
    mfcc = librosa.feature.mfcc(y=samples, sr=rate, n_mfcc=13, n_fft=512, hop_length=256, n_mels=40)
    frames = np.vstack([mfcc, librosa.feature.delta(mfcc), librosa.feature.delta(mfcc, order=2)]).T[:10_000]
    return GaussianMixture(8, covariance_type="diag", random_state=0).fit(frames.astype(np.float64))


def benchmark_mixtures(options, temporary_directory):
    paths = [song.path for song in read_songs(options.data)]
    fit_baseline_mixture(paths[0])  # warm-up, to exclude JIT compilation from the baseline
    with threadpool_limits(1):
        baseline_seconds, baseline_models = time_call(lambda: [fit_baseline_mixture(path) for path in paths])
    cache = AudioCache()
    serial_seconds, recordings = time_call(analyse_files, paths, cache, seed=0, workers=Workers(1))
    cached_seconds, _ = time_call(analyse_files, paths, cache, seed=0, workers=Workers(1))
    parallel_seconds, _ = time_call(
        analyse_files, paths, AudioCache(directory=temporary_directory / "other"), seed=0, workers=Workers(options.jobs)
    )
    print(f"{len(paths)} files to song mixtures (target: 2x). Ours also makes chroma and statistics, and caches all.")
    print(f"  librosa and scikit-learn {baseline_seconds:6.1f} s")
    for name, seconds in (
        ("poe-cvx", serial_seconds),
        (f"poe-cvx, {options.jobs} jobs", parallel_seconds),
        ("poe-cvx, cached", cached_seconds),
    ):
        print(f"  {name:24} {seconds:6.1f} s  {baseline_seconds / seconds:.1f}x")
    log_likelihoods = []
    for recording, model in zip(recordings, baseline_models, strict=True):
        frames, (weights, means, variances) = recording.load_features().frames, recording.mixture
        log_likelihood = WordMixtures(weights[None, None], means[None], variances[None]).compute_log_likelihoods(
            frames
        )[0]
        log_likelihoods.append((log_likelihood, model.score(frames)))
    print(
        "  mean log-likelihood of a frame: ours {:.2f}, scikit-learn's {:.2f}".format(*np.mean(log_likelihoods, axis=0))
    )


def benchmark_kernel(options, temporary_directory):
    models = [recording.mixture for recording in Corpus.read(options.data).recordings]
    stack = Mixture.stack([models[index % len(models)] for index in range(400)])
    with threadpool_limits(1):
        seconds, _ = time_call(compute_product_kernel, stack, stack)
    print(f"The mfcc kernel of 400 fitted mixtures (target: about 1 s): {seconds:.2f} s")


def benchmark_search(options, temporary_directory):
    rng, real_songs = np.random.default_rng(0), read_songs(options.data)
    songs = [
        Song(str(song_index), *real_songs[song_index % len(real_songs)][1:]) for song_index in range(INDEXED_SONG_COUNT)
    ]
    # Repeated titles would make the filter unrealistically fast, so each gets one of 50,000 synthetic words.
    songs = [song._replace(title=f"{song.title} w{rng.integers(50_000):x}") for song in songs]
    log_multinomials = np.log(rng.dirichlet(np.full(INDEXED_WORD_COUNT, 2.0), INDEXED_SONG_COUNT))
    index, artist = SongIndex.from_songs(songs, log_multinomials), real_songs[0].artist
    queries = {
        "one word": {"words": [3]},
        "three words": {"words": [3, 50, 120]},
        "filter": {"metadata": artist},
        "words and filter": {"words": [3, 50], "metadata": artist},
        "words and a broad filter": {"words": [3, 50], "metadata": "e a o"},
        "by example": {"like": 7},
        "example and a broad filter": {"like": 7, "metadata": "e a o"},
        "one word, last page": {"words": [3], "offset": INDEXED_SONG_COUNT - 10},
    }
    print(
        f"Search of {INDEXED_SONG_COUNT:,} songs with {INDEXED_WORD_COUNT} synthetic words (target: 50 ms); "
        "20 runs each"
    )
    for name, query in queries.items():
        times = [1000 * time_call(index.search, **query)[0] for _ in range(20)]
        print(f"  {name:27} median {np.median(times):5.1f} ms, slowest {max(times):5.1f} ms")
    tagger = Tagger.train(options.data)
    log_multinomials = np.log(rng.dirichlet(np.full(len(tagger.vocabulary), 2.0), INDEXED_SONG_COUNT))
    replace(tagger, index=SongIndex.from_songs(songs, log_multinomials)).save(temporary_directory / "large.tagger")
    seconds, _ = time_call(Tagger.load, temporary_directory / "large.tagger")
    print(f"  loading a tagger of that many songs and {len(tagger.vocabulary)} words: {seconds:.2f} s")


def benchmark_tagger(options, temporary_directory):
    workers = Workers(options.jobs)
    print(f"Tagger, 5 folds by artist (targets for one-word AROC: hierarchies 0.72, {DEFAULT_SYSTEM} 0.745)")
    print(f"  {'':27} seed precision recall  AROC 1, 2, 3 words   training, annotating")
    for seed_index, seed in enumerate(options.seeds):
        systems = (
            ("hierarchies", DEFAULT_SYSTEM) if seed_index else SYSTEM_NAMES
        )  # the slow methods run on the first seed only
        corpus = Corpus.read(options.data, seed=seed, workers=workers)
        result = evaluate_tagger(corpus, systems, seed=seed, workers=workers)
        references = {} if seed_index else {"random": result.random, "upper bound": result.upper_bound}
        for name, score in (references | result.systems).items():
            arocs = "  ".join("  -  " if aroc is None else f"{aroc:.3f}" for aroc in score.aroc.values())
            times = f"{score.train_seconds:6.1f} s {score.annotate_seconds:6.1f} s" if name in systems else ""
            print(f"  {name:27} {seed:4} {score.precision:9.3f} {score.recall:6.3f}  {arocs} {times}")


def benchmark_nested(options, temporary_directory):
    """Score the regression alone and a logistic baseline, both fitted and scored by scikit-learn."""
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import GridSearchCV, GroupKFold
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler, scale

    corpus = Corpus.read(options.data)
    artists, annotations = np.array([song.artist for song in corpus.songs]), corpus.annotations
    statistics = np.array([recording.statistics for recording in corpus.recordings], dtype=float)
    digests = [recording.digest for recording in corpus.recordings]
    frames = (recording.load_features().frames for recording in corpus.recordings)
    frame_statistics = np.array(
        [np.concatenate([song_frames.mean(axis=0), song_frames.std(axis=0)]) for song_frames in frames]
    )

    def predict_logistic(train, test):
        model = make_pipeline(StandardScaler(), OneVsRestClassifier(LogisticRegression(max_iter=1000)))
        return model.fit(frame_statistics[train], annotations.positive[train]).decision_function(frame_statistics[test])

    def predict_ridge(train, test):
        grid = {"kernelridge__alpha": [0.1, 1, 10], "kernelridge__gamma": np.array([0.1, 1, 10]) / statistics.shape[1]}
        search = GridSearchCV(make_pipeline(StandardScaler(), KernelRidge(kernel="rbf")), grid, cv=GroupKFold(4))
        search.fit(statistics[train], scale(annotations.weights[train]), groups=artists[train])
        return search.predict(statistics[test])

    def compute_mean_aroc(predict, seed):
        fold_indices, arocs_by_word = (
            assign_artist_folds(corpus.songs, digests, 5, seed),
            [[] for _ in annotations.vocabulary.words],
        )
        for test in (fold_indices == fold for fold in range(5)):
            for arocs, truth, scores in zip(
                arocs_by_word, annotations.positive[test].T, predict(~test, test).T, strict=True
            ):
                if 0 < truth.sum() < len(truth):
                    arocs.append(roc_auc_score(truth, scores))
        return np.mean([np.mean(arocs) for arocs in arocs_by_word if arocs])

    print(f"One-word AROC on the same folds by scikit-learn, seeds {', '.join(map(str, options.seeds))}")
    systems = {
        "logistic regression on frame means and stds": predict_logistic,
        "kernel ridge, tuned on inner folds": predict_ridge,
    }
    for name, predict in systems.items():
        with threadpool_limits(1):
            print(f"  {name:47}", *(f"{compute_mean_aroc(predict, seed):.3f}" for seed in options.seeds))


def benchmark_commands(options, temporary_directory):
    path, song_path = temporary_directory / "songs.tagger", read_songs(options.data)[0].path
    train_arguments = ("tagger", "train", "--data", options.data, "--out", path, "--jobs", options.jobs)
    print(f"Whole commands, {options.jobs} jobs. A new install has an empty cache.")

    def print_timing_row(name, cache_name, *arguments):
        cold_seconds, warm_seconds = (
            time_call(run_command, *arguments, POE_CVX_CACHE=str(temporary_directory / cache_name))[0] for _ in range(2)
        )
        print(f"  {name:18} new install {cold_seconds:5.2f} s, again {warm_seconds:5.2f} s")

    print_timing_row("train", "train", *train_arguments)
    print_timing_row("annotate one file", "annotate", "tagger", "annotate", path, song_path)
    print_timing_row("search", "search", "tagger", "search", path, Tagger.load(path).vocabulary.words[0])
    print_timing_row("train on the demo", "demo", "tagger", "train", "--out", path, "--jobs", options.jobs)


def benchmark_embedding(options, temporary_directory):
    print(
        "evaluate --kernels mfcc,chroma,sm (target: above native). Emotify's comparisons are derived from its labels."
    )
    seed = options.seeds[0]
    arguments = ("--data", options.data, "--kernels", "mfcc,chroma,sm", "--seed", seed, "--jobs", options.jobs)
    seconds, text = time_call(run_command, "evaluate", *arguments, "--json")
    result = json.loads(text)
    print(f"  seed {seed}: learned {result['accuracy']:.3f}, native {result['native_accuracy']:.3f}, {seconds:.0f} s")


BENCHMARKS = {
    "mixtures": benchmark_mixtures,
    "kernel": benchmark_kernel,
    "search": benchmark_search,
    "tagger": benchmark_tagger,
    "nested": benchmark_nested,
    "commands": benchmark_commands,
    "embedding": benchmark_embedding,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[2, 3, 4], help="random seeds of the fold assignment")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    with TemporaryDirectory() as cache_directory:
        os.environ["POE_CVX_CACHE"] = cache_directory
        for name, benchmark in BENCHMARKS.items():
            if name in options.only:
                seconds, _ = time_call(benchmark, options, Path(cache_directory))
                print(f"  ({name}: {seconds:.0f} s)\n", flush=True)
