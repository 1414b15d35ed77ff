"""Every command and its Python counterpart, cold and warm, on the demo and on each real data set.

    python benchmarks/interfaces.py DATA [--only demo aset400 things emotify]

DATA holds the directories aset400, things and emotify. A command is cold with an empty cache, and warm when run again.
A function is cold on its first call in a process, with a populated cache, and warm on its second.
"""

import argparse
import os
import subprocess
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import POE_CVX_EXECUTABLE, print_table, time_call, time_process

KERNELS = {"demo": "tag,bio", "aset400": "tag,bio", "things": "clip,word2vec", "emotify": "mfcc,chroma,sm"}
JUDGE_ANSWER_FILES = {"demo": "choices.csv", "aset400": "triplets.csv"}
SEARCH_QUERIES = {"demo": "calm", "emotify": "calmness"}


def get_first_song_path(data_directory):
    from poe_cvx.audio.songs import read_songs
    from poe_cvx.demo import get_demo_directory
    from poe_cvx.demo.songs import add_songs

    return read_songs(data_directory or add_songs(get_demo_directory()))[0].path


def generate_commands(dataset_name, data_directory, temporary_directory):
    from poe_cvx import Model
    from poe_cvx.demo import get_demo_directory

    data, model, tagger = (
        ["--data", data_directory] if data_directory else [],
        temporary_directory / "model",
        temporary_directory / "tagger",
    )
    solve_options = [*data, "--kernels", KERNELS[dataset_name], *(["--tol", 1e-3] if dataset_name == "things" else [])]
    yield "solve", ["solve", *solve_options, "--out", model]
    yield "verify", ["verify", *solve_options]
    yield "verify MODEL", ["verify", model]
    yield "audit", ["audit", *data]
    test_options = ["--test", data_directory / "odd_one_out_test.csv"] if dataset_name == "things" else []
    yield "evaluate", ["evaluate", *solve_options, *test_options]
    yield (
        "ask",
        ["ask", *data, "--kernels", KERNELS[dataset_name], "-n", 250, "--out", temporary_directory / "next.csv"],
    )
    if dataset_name in JUDGE_ANSWER_FILES:
        yield "predict", ["predict", model, (data_directory or get_demo_directory()) / JUDGE_ANSWER_FILES[dataset_name]]
        yield "judges", ["judges", *solve_options]
        yield "uncertainty", ["uncertainty", *solve_options]
        yield "report", ["report", *solve_options, "--out", temporary_directory / "report.html"]
    yield "recommend --all", ["recommend", model, "--all"]
    yield "embed", ["embed", model]
    yield "recommend", ["recommend", model, Model.load(model).items.ids[0]]
    media_options = (
        ["--media", data_directory] if dataset_name == "emotify" else []
    )  # an empty cache has no paths to the audio files
    yield "map (HTML)", ["map", model, *media_options, "--out", temporary_directory / "map.html"]
    yield "map (PNG)", ["map", model, "--out", temporary_directory / "map.png"]
    yield "export", ["export", model, temporary_directory / "arrays-{run}"]
    if dataset_name in SEARCH_QUERIES:
        yield "tagger train", ["tagger", "train", *data, "--out", tagger]
        yield "tagger annotate", ["tagger", "annotate", tagger, get_first_song_path(data_directory)]
        yield "tagger search", ["tagger", "search", tagger, SEARCH_QUERIES[dataset_name]]
        yield "tagger evaluate", ["tagger", "evaluate", *data, "--method", "hierarchies"]
    yield (
        "serve, until it listens",
        ["serve", "--model", model, "--port", 0, *(["--tagger", tagger] * (dataset_name in SEARCH_QUERIES))],
    )


def time_server_startup(argv, env):
    start = time.perf_counter()
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env) as server:
        next(output_line for output_line in server.stdout if "http://" in output_line)
        seconds = time.perf_counter() - start
        server.terminate()
    return seconds


def time_commands(dataset_name, data_directory, temporary_directory):
    for index, (label, arguments) in enumerate(generate_commands(dataset_name, data_directory, temporary_directory)):
        env = os.environ | {"POE_CVX_CACHE": str(temporary_directory / f"cache-{index}")}
        argvs = [[str(part).replace("{run}", str(k)) for part in (POE_CVX_EXECUTABLE, *arguments)] for k in range(2)]
        is_server = arguments[0] == "serve"
        yield (
            f"`{label}`",
            [time_server_startup(argv, env) if is_server else time_process(*argv, env=env).seconds for argv in argvs],
        )


def time_functions(dataset_name, data_directory, temporary_directory):
    os.environ["POE_CVX_CACHE"] = str(temporary_directory / "cache-0")
    warnings.simplefilter("ignore")
    import poe_cvx
    from poe_cvx.maps import ItemMap, save_map
    from poe_cvx.order.audit import audit
    from poe_cvx.tagger import Tagger

    times, song = {}, dataset_name in SEARCH_QUERIES and get_first_song_path(data_directory)

    def time_cold_and_warm(label, function, *arguments):
        (cold, _), (warm, result) = time_call(function, *arguments), time_call(function, *arguments)
        times[f"`{label}`"] = [cold, warm]
        return result

    data = time_cold_and_warm("load_data", poe_cvx.load_data, data_directory)
    time_cold_and_warm("audit()", audit, data)
    time_cold_and_warm(
        "learn",
        poe_cvx.learn,
        data,
        poe_cvx.Settings(KERNELS[dataset_name], tol=1e-3 if dataset_name == "things" else None),
    )
    model = time_cold_and_warm("Model.load", poe_cvx.Model.load, temporary_directory / "model")
    time_cold_and_warm("Model.save", model.save, temporary_directory / "copy")
    time_cold_and_warm("Embedding.neighbours", lambda: model.embedding.neighbours(0))
    if "tag" in KERNELS[dataset_name]:
        time_cold_and_warm("Model.place_one", lambda: model.place_one(tags=["rock", "soul"]))
    time_cold_and_warm("save_map", lambda: save_map(ItemMap.of(model), temporary_directory / "map.html"))
    features, rows = (
        model.embedding.coordinates[:, model.embedding.leading_axes(50)],
        data.survey.comparisons.pairs[:5000],
    )
    estimator = time_cold_and_warm(
        "PartialOrderEmbedding.fit", lambda: poe_cvx.PartialOrderEmbedding(features).fit(rows)
    )
    time_cold_and_warm("PartialOrderEmbedding.transform", estimator.transform, features)
    time_cold_and_warm("PartialOrderEmbedding.predict", estimator.predict, rows)
    if dataset_name in SEARCH_QUERIES:
        tagger = time_cold_and_warm("Tagger.load", Tagger.load, temporary_directory / "tagger")
        time_cold_and_warm("Tagger.annotate", tagger.annotate, [song])
        time_cold_and_warm(
            "SongIndex.search", tagger.index.search, tagger.vocabulary.parse(SEARCH_QUERIES[dataset_name])
        )
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=KERNELS, default=list(KERNELS))
    args = parser.parse_args()
    cells = {}
    for dataset_name in args.only:
        data_directory = None if dataset_name == "demo" else args.data / dataset_name
        with TemporaryDirectory() as temporary_directory, ProcessPoolExecutor(1, get_context("spawn")) as executor:
            times = dict(time_commands(dataset_name, data_directory, Path(temporary_directory)))
            times |= executor.submit(time_functions, dataset_name, data_directory, Path(temporary_directory)).result()
        for label, cold_and_warm in times.items():
            cells.setdefault(label, {})[dataset_name] = " / ".join(
                f"{s:.{3 if s < 0.1 else 2 if s < 1 else 1}f}" for s in cold_and_warm
            )
    rows = [(label, *(row.get(dataset_name, "") for dataset_name in args.only)) for label, row in cells.items()]
    print_table("Seconds, cold / warm", ["", *args.only], rows)


if __name__ == "__main__":
    main()
