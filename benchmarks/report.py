"""Accuracy of the report's estimates, and calibration of `predict`'s probabilities.

    python benchmarks/report.py SHARED/data [dimensions] [calibration] [doubling]

dimensions: how often the recommended number is the true one, on synthetic studies of 30 items.
calibration: the calibration error on unseen judges of eggs and aset400.
doubling: the gain that the learning curve predicts for twice the answers, and the measured gain.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit

from poe_cvx import Settings, Study, load_data
from poe_cvx.bench.judged import judged_dataset
from poe_cvx.evaluation import evaluate, make_folds
from poe_cvx.evaluation.folds import make_answer_folds
from poe_cvx.evaluation.learning_curve import learning_curve
from poe_cvx.model.probability import compute_calibration_error


def measure_dimension_recovery(_):
    for dims in (1, 2, 3, 5):
        recommended_counts = Counter()
        for seed in range(10):
            rng = np.random.default_rng(seed)
            study = Study.prepare(judged_dataset(40 * [rng.normal(size=(30, dims))], 100, rng), Settings())
            recommended_counts[evaluate(study, make_answer_folds(study), dims=10).dimensions.recommended] += 1
        print(f"Synthetic, {dims} dimensions, 4,000 answers: recommended {dict(recommended_counts)}", flush=True)


def measure_calibration(data_root):
    for name, kernels in [("eggs", "identity"), ("aset400", "identity"), ("aset400", "tag,bio")]:
        study, raw, calibrated = Study.prepare(load_data(data_root / name), Settings(kernels, tol=1e-2, seed=1)), [], []
        for fold in make_folds(study, 5, "judges"):
            model = fold.make_training_study(study).learn()
            raw += expit(
                fold.test.comparisons.compute_distance_differences(model.embedding.coordinates, model.embedding.offsets)
            ).tolist()
            calibrated += model.predict_probabilities(fold.test).tolist()
        for label, probabilities in {"raw": np.array(raw), "calibrated": np.array(calibrated)}.items():
            scores = (
                f"error {compute_calibration_error(probabilities):.3f}, log loss {-np.log(probabilities).mean():.3f}"
            )
            print(f"{name}, {kernels}, {label}: {scores}", flush=True)


def measure_doubling_gain(data_root):
    for name, size in [("eggs", 2000), ("eggs", 8000), ("zappos", 2000), ("zappos", 8000), ("aset400", 6000)]:
        full_study = Study.prepare(load_data(data_root / name), Settings("identity"))
        fold = make_answer_folds(full_study)[0]
        training = fold.get_training_survey(full_study)
        rng = np.random.default_rng(0)
        order = np.lexsort((rng.random(len(training)), rng.permutation(len(training.judge_names) + 1)[training.judges]))
        small_study, large_study = (replace(full_study, survey=training[order[:count]]) for count in (size, 2 * size))
        before, after = (
            evaluate(study, [replace(fold, train_rows=None)]).scores["accuracy"] for study in (small_study, large_study)
        )
        predicted_gain = learning_curve(small_study).gain
        print(f"{name}, {size:,} answers: predicted {predicted_gain:+.3f}, measured {after - before:+.3f}", flush=True)


if __name__ == "__main__":
    benchmarks = {
        "dimensions": measure_dimension_recovery,
        "calibration": measure_calibration,
        "doubling": measure_doubling_gain,
    }
    for name in sys.argv[2:] or benchmarks:
        benchmarks[name](Path(sys.argv[1]))
