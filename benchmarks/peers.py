"""poe-cvx compared with cblearn and metric-learn, on the same folds, with the same kernels, one core for each fit.

    python benchmarks/peers.py DATA [--kernels tag,bio] [--seed 0] [--item-folds 10] [--comparison-folds 4]
        [--dimensions 2,5,10,20] [--answers N]

DATA is a data directory of triplets; without features, give --item-folds 0. The baselines need different versions of
scikit-learn, so each gets a virtual environment under --environments, created on first use.

Accuracy counts every test answer. Without features the split is by judge if there are many judges, and otherwise
by comparison. --answers limits the training set in that case, since t-STE is slow.

A baseline is shown at its best setting on the test folds, which biases the result in its favour; its time is that of
this one setting. poe-cvx is shown untuned, and its time includes the certificate. Times are CPU seconds.
"""

import argparse
import json
import os
import subprocess
import time
import venv
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from poe_cvx import Settings, Study, load_data
from poe_cvx.evaluation import make_folds
from poe_cvx.evaluation.fold_evaluator import Candidate, FoldEvaluator
from poe_cvx.files.cache import get_cache_directory
from poe_cvx.parallel import Workers

REQUIREMENTS = {"cblearn": ["cblearn==0.4.0", "numpy<2"], "metric-learn": ["metric-learn==0.7.0", "scikit-learn<1.6"]}
POE_CVX_SETTINGS = {
    "items": {"poe-cvx, defaults": {}},
    "answers": {"poe-cvx design, defaults": {}, "poe-cvx design, hinge": {"loss": "hinge"}},
}
BASELINE_PACKAGES = {
    "items": {"soe-ridge": "cblearn", "scml": "metric-learn"},
    "answers": {"soe": "cblearn", "tste": "cblearn"},
}


def prepare_environment(environments_directory, package):
    interpreter = environments_directory / package / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not (environments_directory / package).exists():
        venv.create(environments_directory / package, with_pip=True)
    subprocess.run(
        [interpreter, "-m", "pip", "install", "-q", "--disable-pip-version-check", *REQUIREMENTS[package]], check=True
    )
    return interpreter


def run_fold(study, interpreters, dimensions, fold):
    """Return (accuracy, seconds) for each (method, setting)."""
    results, held_out_unit = {}, "items" if fold.split == "items" else "answers"
    for name, overrides in POE_CVX_SETTINGS[held_out_unit].items():
        evaluator, settings = FoldEvaluator(study, fold), replace(study.settings, **overrides)
        evaluator.training.fit_sources(
            settings.kernel_options
        )  # untimed, since the baselines also get precomputed kernels
        start_time = time.process_time()
        (fold_fit,) = evaluator.solve_path([Candidate(settings)])
        results[name, "fixed"] = evaluator.compute_accuracy(fold_fit.embedding), time.process_time() - start_time
        if not fold_fit.fit.solution.certified:
            raise RuntimeError(f"{name} was not certified")
    if fold.split == "items":
        results["cosine", "no learning"] = evaluator.compute_accuracy(evaluator.cosine_embedding), 0.0

    pairs = evaluator.training.survey.comparisons.pairs
    if (pairs[:, 0] != pairs[:, 2]).any():
        raise SystemExit("the baselines support only triplets, but DATA contains quadruplets")
    train_indices = np.arange(len(study.items)) if fold.train_items is None else fold.train_items
    features = np.hstack([evaluator.compute_vectors(source) for source in fold_fit.fit.map.ensemble.sources])
    with TemporaryDirectory() as temporary_directory:
        np.savez(
            path := Path(temporary_directory, "fold.npz"),
            triplets=pairs[:, [0, 1, 3]],
            train=train_indices,
            features=features,
        )
        for method, package in BASELINE_PACKAGES[held_out_unit].items():
            argv = [interpreters[package], Path(__file__).with_name("peers_fit.py"), method, path, dimensions]
            single_thread_env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            output = subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, env=single_thread_env).stdout
            for fit in map(json.loads, output.splitlines()):
                accuracy = fold.test.compute_accuracy(fold.test.right(np.load(fit["file"])))
                results[f"{package} {method}", fit["setting"]] = accuracy, fit["seconds"]
    return results


def subsample_training_rows(fold, max_answers):
    """Return `fold` with at most `max_answers` training rows, sampled at random."""
    if fold.train_items is not None or max_answers is None:
        return fold
    sampled_indices = np.random.default_rng(0).permutation(np.flatnonzero(fold.train_rows))[:max_answers]
    return replace(fold, train_rows=np.isin(np.arange(len(fold.train_rows)), sampled_indices))


def print_scores(title, fold_results, show_all_settings):
    scores = {key: np.array([fold[key] for fold in fold_results]) for key in fold_results[0]}
    print(f"\n{title}, {len(fold_results)} folds\n\n| Method | Setting | Accuracy | Deviation | Seconds a fit |")
    print("|---|---|---|---|---|")
    for method in dict.fromkeys(method for method, _ in scores):
        ranked = sorted((key for key in scores if key[0] == method), key=lambda key: -scores[key][:, 0].mean())
        for key in ranked if show_all_settings else ranked[:1]:
            accuracies, seconds = scores[key].T
            setting = key[1] + (f" (best of {len(ranked)})" if len(ranked) > 1 and key == ranked[0] else "")
            print(f"| {method} | {setting} | {accuracies.mean():.3f} | {accuracies.std():.3f} | {seconds.mean():.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--kernels", default="tag,bio")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--item-folds", type=int, default=10, help="how many of the ten folds by item to run")
    parser.add_argument(
        "--comparison-folds", type=int, default=4, help="how many of the ten folds without features to run"
    )
    parser.add_argument(
        "--dimensions", default="2,5,10,20", help="the baselines' embedding dimensions without features"
    )
    parser.add_argument("--answers", type=int, help="the maximum number of training answers without features")
    parser.add_argument("--environments", type=Path, default=get_cache_directory() / "peers")
    parser.add_argument("--every-setting", action="store_true", help="print every setting of the baselines")
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()

    data = load_data(args.data)
    for kernels, split, n_folds in [
        (args.kernels, "items", args.item_folds),
        ("design", "judges" if data.survey.has_many_judges else "comparisons", args.comparison_folds),
    ]:
        if n_folds:
            packages = BASELINE_PACKAGES["items" if split == "items" else "answers"].values()
            interpreters = {package: prepare_environment(args.environments, package) for package in set(packages)}
            study = Study.prepare(data, Settings(kernels, seed=args.seed))
            folds = [subsample_training_rows(fold, args.answers) for fold in make_folds(study, 10, split)[:n_folds]]
            fold_results = list(Workers(args.jobs).map(partial(run_fold, study, interpreters, args.dimensions), folds))
            print_scores(f"Unseen {split}, kernels {kernels}", fold_results, args.every_setting)


if __name__ == "__main__":
    main()
