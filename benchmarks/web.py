"""Search latency of `poe-cvx serve` over 100,000 synthetic songs, with several clients on loopback.

    python benchmarks/web.py [--songs 100000] [--words 174] [--clients 1 4 8] [--seconds 12] [--seed 0]

The server is the real command, in a separate process. Each client keeps one connection and sends its next search as
soon as it has read the last response. Search kinds are sampled uniformly at random. Needs the extra `web`.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from string import ascii_lowercase
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import numpy as np
import psutil
import soundfile
from scipy.special import log_softmax

from poe_cvx.audio.songs import Song
from poe_cvx.files.csv_writer import write_csv
from poe_cvx.parallel import Workers
from poe_cvx.tagger import Tagger
from poe_cvx.tagger.index import SongIndex

SEARCH_KINDS = ("metadata", "semantic", "combined", "similar", "sentence", "steered")
CATEGORIES = ("genre", "emotion", "instrument", "vocals", "song", "usage")
CLIP_COUNT = 6


def make_synthetic_tagger(directory, n_songs, n_words, rng):
    """Train a tagger on a few noise clips to obtain a vocabulary, then replace its index with a random one."""
    words = [f"word{index}" for index in range(n_words)]
    for clip in range(CLIP_COUNT):
        soundfile.write(directory / f"{clip}.wav", rng.uniform(-0.5, 0.5, 44_100), 22_050)
    write_csv(directory / "songs.csv", ["id", "path"], [(clip, f"{clip}.wav") for clip in range(CLIP_COUNT)])
    write_csv(directory / "annotations.csv", ["id", "word"], [(n % CLIP_COUNT, word) for n, word in enumerate(words)])
    write_csv(directory / "vocabulary.csv", ["word", "category"], [(word, rng.choice(CATEGORIES)) for word in words])
    tagger = Tagger.train(directory, method="averaging", discriminative=False, workers=Workers(1))

    terms = ["".join(rng.choice(list(ascii_lowercase), rng.integers(2, 10))) for _ in range(20_000)]
    zipf_weights = 1 / np.arange(1, len(terms) + 1)  # Zipf's law: a few terms occur in a large fraction of the songs
    song_terms = np.array(terms)[rng.choice(len(terms), (n_songs, 8), p=zipf_weights / zipf_weights.sum())].tolist()
    songs = [
        Song(f"s{n}", directory / "0.wav", " ".join(row[:3]), " ".join(row[3:5]), " ".join(row[5:]), str(1960 + n % 60))
        for n, row in enumerate(song_terms)
    ]
    log_probabilities = log_softmax(rng.normal(size=(n_songs, n_words)), axis=1)
    return replace(tagger, index=SongIndex.from_songs(songs, log_probabilities), synthetic=True)


def sample_query(kind, tagger, rng):
    song = tagger.index.song(rng.integers(len(tagger.index)))
    text = " ".join(rng.choice(" ".join(song[2:]).split(), rng.integers(1, 3), replace=False))
    words = rng.choice(tagger.vocabulary.words, rng.integers(1, 4), replace=False).tolist()
    negated_word = rng.choice(tagger.vocabulary.words)
    sentence = f"a {words[0]} song by {song.artist} from the {song.year[2]}0s, no {negated_word} or vocals"
    return {
        "metadata": {"text": text},
        "semantic": {"word": words, "page": rng.integers(1, 6)},
        "combined": {"text": text, "word": words},
        "similar": {"like": song.id},
        "sentence": {"word": sentence},
        "steered": {"word": words, "more": song.id, "less": f"s{rng.integers(len(tagger.index))}"},
    }[kind]


def run_client(port, tagger, seconds, rng):
    timings, deadline = [], time.perf_counter() + seconds
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        while time.perf_counter() < deadline:
            kind = rng.choice(SEARCH_KINDS)
            url = f"/api/search?{urlencode(sample_query(kind, tagger, rng), doseq=True)}"
            start_time = time.perf_counter()
            connection.request("GET", url)
            body = connection.getresponse().read()
            timings.append((kind, time.perf_counter() - start_time))
            assert json.loads(body).get("songs"), (url, body)
    return timings


def measure_latency(port, tagger, clients, seconds, rng):
    with ThreadPoolExecutor(clients) as pool:
        runs = pool.map(lambda client_rng: run_client(port, tagger, seconds, client_rng), rng.spawn(clients))
        timings = [timing for run in runs for timing in run]
    for kind in (*SEARCH_KINDS, "all"):
        latencies_ms = 1000 * np.array([latency for search_kind, latency in timings if kind in (search_kind, "all")])
        median, p95, maximum = np.percentile(latencies_ms, [50, 95, 100])
        count = len(latencies_ms)
        print(f"{clients:7}  {kind:9}{count:9}{count / seconds:9.0f}{median:11.1f}{p95:9.1f}{maximum:9.1f}")
    return len(timings)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--songs", type=int, default=100_000)
    parser.add_argument("--words", type=int, default=174)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 4, 8])
    parser.add_argument("--seconds", type=float, default=12, help="for each number of clients")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    with TemporaryDirectory() as temp_directory:
        os.environ["POE_CVX_CACHE"] = temp_directory
        tagger, path = (
            make_synthetic_tagger(Path(temp_directory), options.songs, options.words, rng),
            Path(temp_directory, "big.tagger"),
        )
        tagger.save(path)
        command = [sys.executable, "-c", "from poe_cvx.commands import main; main()", "serve", "--port", "0"]
        start_time = time.perf_counter()
        with subprocess.Popen([*command, "--tagger", path], stdout=subprocess.PIPE, text=True) as server:
            try:
                port = int(re.search(r":(\d+)/", server.stdout.readline())[1])
                startup_seconds = time.perf_counter() - start_time
                size = f"{options.songs:,} synthetic songs, {options.words} words"
                print(f"{size}; the server started in {startup_seconds:.1f} s")
                print("clients  search    requests  per sec  median ms   95% ms   max ms")
                for clients in options.clients:
                    cpu_start = sum(psutil.Process(server.pid).cpu_times()[:2])
                    count = measure_latency(port, tagger, clients, options.seconds, rng)
                    cpu_seconds = sum(psutil.Process(server.pid).cpu_times()[:2]) - cpu_start
                    print(f"{'':9}the server used {1000 * cpu_seconds / count:.1f} ms of CPU time a search")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
