"""Fits the baselines of benchmarks/peers.py. It runs in a baseline's virtual environment, so it never imports poe_cvx.

    python peers_fit.py METHOD FOLD.npz DIMENSIONS

It prints a line of JSON for each setting of the method's sweep, and saves the coordinates next to FOLD.npz.
"""

import json
import sys
import time
import warnings
from itertools import product

import numpy as np


def fit_soe(fold, dimensions):
    from cblearn.embedding import SOE

    # n_init=1 instead of the default 10, which takes ten times as long; the timing thus favours SOE.
    return _fit_ordinal(SOE(dimensions, n_init=1, random_state=0), fold)


def fit_tste(fold, dimensions):
    from cblearn.embedding import TSTE

    return _fit_ordinal(TSTE(dimensions, random_state=0), fold)


def _fit_ordinal(estimator, fold):
    start_time = time.process_time()
    estimator.fit(fold["triplets"], n_objects=len(fold["train"]))
    return estimator.embedding_, time.process_time() - start_time


def sweep_ordinal(method, fold):
    for dimensions in fold["dimensions"].tolist():
        yield f"{dimensions} dimensions", *method(fold, dimensions)


def sweep_soe_ridge(fold):
    """Embed the training items with SOE, and unseen items by kernel ridge regression on the sum of the kernels."""
    from sklearn.kernel_ridge import KernelRidge

    train_indices, features = fold["train"], fold["features"]
    gram = features @ features[train_indices].T
    for dimensions in (10, 20, 40):
        points, seconds = fit_soe(fold, dimensions)
        points = points - points.mean(axis=0)
        for ridge, predict_training_items in product((1.0, 3.0, 10.0, 30.0, 100.0), (False, True)):
            start_time = time.process_time()
            coordinates = KernelRidge(alpha=ridge, kernel="precomputed").fit(gram[train_indices], points).predict(gram)
            if not predict_training_items:
                coordinates[train_indices] = points
            setting = f"{dimensions} dimensions, ridge {ridge:g} for {'all' if predict_training_items else 'new'} items"
            yield setting, coordinates, seconds + time.process_time() - start_time


def sweep_scml(fold):
    """Fit SCML on the kernel principal components of the sum of the kernels."""
    from metric_learn import SCML
    from sklearn.decomposition import PCA

    train_indices, features = fold["train"], fold["features"]
    components = PCA(svd_solver="full").fit(features[train_indices]).transform(features)
    for dimensions, sparsity in product((20, 40, 80), (1e-5, 1e-4, 1e-3)):
        start_time = time.process_time()
        points = components[:, :dimensions]
        learner = SCML(beta=sparsity, n_basis=20 * dimensions, random_state=0, preprocessor=points[train_indices])
        coordinates = learner.fit(fold["triplets"]).transform(points)
        yield f"{dimensions} components, beta {sparsity:g}", coordinates, time.process_time() - start_time


SWEEPS = {
    "soe": lambda fold: sweep_ordinal(fit_soe, fold),
    "tste": lambda fold: sweep_ordinal(fit_tste, fold),
    "soe-ridge": sweep_soe_ridge,
    "scml": sweep_scml,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    method, path, dimensions = sys.argv[1:]
    fold = dict(np.load(path), dimensions=np.array(dimensions.split(","), dtype=int))
    for index, (setting, coordinates, seconds) in enumerate(SWEEPS[method](fold)):
        np.save(file := f"{path}.{method}.{index}.npy", coordinates)
        print(json.dumps({"setting": setting, "file": file, "seconds": seconds}))
