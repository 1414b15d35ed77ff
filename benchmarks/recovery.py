"""Measures how well known synthetic shapes are recovered, beside soft ordinal embedding and non-metric MDS.

python benchmarks/recovery.py [shapes] [matrices] [dimensions] [scaling] [--seed 100]
"""

import sys
from itertools import combinations, product
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from sklearn.manifold import MDS
from timing import print_table, time_process

from poe_cvx import PartialOrderEmbedding, Settings, Study, evaluate, learn, load_data
from poe_cvx.bench import designs
from poe_cvx.evaluation.folds import make_answer_folds
from poe_cvx.files.csv_writer import write_csv

STUDY_COUNT = 5
PEER_START_COUNT = 10
DESIGNS = {  # shape, item count, and the questions about its points
    "Difference scaling, quadruples": ("line", 11, lambda points, _: designs.list_scaling_questions(11, 4)),
    "Difference scaling, triads": ("line", 11, lambda points, _: designs.list_scaling_questions(11, 3)),
    "Plane, 15 nearest": ("plane", 60, lambda points, rng: designs.sample_triplets(points, 4000, rng, 15)),
    "Plane, 10 nearest": ("plane", 40, lambda points, rng: designs.sample_triplets(points, 2000, rng, 10)),
    "Line, 10 nearest": ("line", 40, lambda points, rng: designs.sample_triplets(points, 2000, rng, 10)),
    "Circle, 10 nearest": ("circle", 40, lambda points, rng: designs.sample_triplets(points, 2000, rng, 10)),
    "Clusters, 15 nearest": ("clusters", 40, lambda points, rng: designs.sample_triplets(points, 2000, rng, 15)),
    "Plane, random": ("plane", 40, lambda points, rng: designs.sample_triplets(points, 2000, rng)),
    "Line, random": ("line", 40, lambda points, rng: designs.sample_triplets(points, 2000, rng)),
    "Circle, random": ("circle", 24, lambda points, rng: designs.sample_triplets(points, 1500, rng)),
    "Clusters, random": ("clusters", 40, lambda points, rng: designs.sample_triplets(points, 2000, rng)),
    "Plane, exhaustive": ("plane", 15, lambda points, _: designs.list_all_triplets(15)),
}


def fit_soft_ordinal_embedding(rows, n_items, dims, rng):
    """Terada and von Luxburg (2014): a squared hinge on distances. Of several starts, the least loss is kept."""

    def evaluate_loss(flat):
        points = flat.reshape(n_items, dims)
        differences = points[rows[:, ::2]] - points[rows[:, 1::2]]
        distances = np.sqrt(np.square(differences).sum(axis=2) + 1e-12)
        violations = (1 + distances @ [1, -1]).clip(0)
        terms = (2 * violations[:, None] * [1, -1] / distances)[:, :, None] * differences
        signed = np.stack([terms, -terms], axis=2).reshape(-1, dims)
        gradient = np.column_stack([np.bincount(rows.ravel(), column, n_items) for column in signed.T])
        return violations @ violations, gradient.ravel()

    starts = 3 * rng.normal(size=(PEER_START_COUNT, n_items * dims))
    results = [
        minimize(evaluate_loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}) for start in starts
    ]
    return min(results, key=lambda result: result.fun).x.reshape(n_items, dims)


def iterate_shape_rows(seed):
    for name, (shape, n_items, make_questions) in DESIGNS.items():
        disparities = []
        for rng in np.random.default_rng(seed).spawn(STUDY_COUNT):
            points = designs.make_shape(shape, n_items, rng)
            rows, dims = designs.answer_questions(points, make_questions(points, rng), rng), points.shape[1]
            estimators = [PartialOrderEmbedding(), PartialOrderEmbedding(rank=dims)]
            fits = [estimator.fit(rows).embedding_ for estimator in estimators]
            fits += [fit_soft_ordinal_embedding(rows, n_items, dims, rng), rng.normal(size=points.shape)]
            disparities.append([designs.compute_disparity(points, fit) for fit in fits])
        yield name, f"{np.max(disparities, axis=0)[0]:.3f}", *(f"{mean:.4f}" for mean in np.mean(disparities, axis=0))


def iterate_matrix_rows(seed, directory):
    cases = [("line", 1), ("plane", 2), ("circle", 2), ("clusters", 2), ("cube", 2), ("cube", 3)]
    for noise, (shape, dims) in product((0.2, 0), cases):
        correlations = []
        for rng in np.random.default_rng(seed).spawn(STUDY_COUNT):
            ratings = designs.rate_pairs(designs.make_shape(shape, 20, rng), rng, noise)
            rows = [(a, b, rating) for (a, b), rating in zip(combinations(range(20), 2), ratings, strict=True)]
            write_csv(directory / "dissimilarities.csv", ["a", "b", "dissimilarity"], rows)
            data = load_data(directory)
            order = np.argsort(np.array(data.items.ids, dtype=int))
            fits = [learn(data, Settings(rank=dims)).embedding.coordinates[order]]
            for options in ({"init": "random", "n_init": PEER_START_COUNT}, {"init": "classical_mds", "n_init": 1}):
                peer = MDS(dims, metric_mds=False, metric="precomputed", random_state=0, **options)
                fits.append(peer.fit_transform(squareform(ratings)))
            correlations.append([spearmanr(pdist(fit), ratings)[0] for fit in fits])
        yield shape, noise, dims, *(f"{mean:.4f}" for mean in np.mean(correlations, axis=0))


def iterate_dimension_rows(seed, directory):
    for shape, nearest in [("line", None), ("plane", None), ("cube", None), ("circle", 10), ("plane", 15)]:
        recommendations = []
        for rng in np.random.default_rng(seed).spawn(10):
            points = designs.make_shape(shape, 40, rng)
            rows = designs.answer_questions(points, designs.sample_triplets(points, 4000, rng, nearest), rng)
            write_csv(directory / "quadruplets.csv", list("abcd"), rows.tolist())
            study = Study.prepare(load_data(directory), Settings())
            recommendations.append(evaluate(study, make_answer_folds(study), dims=6).dimensions.recommended)
        yield shape, nearest or "all", f"{recommendations.count(points.shape[1])} of 10", recommendations


def iterate_scaling_rows(seed, directory):
    for n_items in (300, 3000):
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(n_items, 4))
        rows = designs.answer_questions(points, designs.sample_triplets(points, 30 * n_items, rng), rng)
        write_csv(directory / "triplets.csv", ["anchor", "closer", "farther"], rows[:, [0, 1, 3]].tolist())
        path = directory / "model.poe"
        argv = [sys.executable, "-c", "from poe_cvx.commands import main; main()", "solve", "--data", directory]
        run = time_process(*argv, "--out", path)
        yield n_items, f"{run.seconds:.1f}", f"{run.peak_mebibytes:.0f}", f"{path.stat().st_size / 2**20:.1f}"


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(["shapes", "matrices", "dimensions", "scaling"]))
@click.option("--seed", default=100)
def main(sections, seed):
    tables = {
        "shapes": (
            lambda _: iterate_shape_rows(seed),
            ["Design", "Default, worst", "Default", "`--rank`", "Soft ordinal embedding", "Chance"],
        ),
        "matrices": (
            lambda directory: iterate_matrix_rows(seed, directory),
            ["Shape", "Noise", "Rank", "`--rank`", "Non-metric MDS, random starts", "classical start"],
        ),
        "dimensions": (
            lambda directory: iterate_dimension_rows(seed, directory),
            ["Shape", "Options from the nearest", "True number", "Recommended"],
        ),
        "scaling": (lambda directory: iterate_scaling_rows(seed, directory), ["Items", "Seconds", "MiB", "File, MiB"]),
    }
    for name in sections or tables:
        with TemporaryDirectory() as directory:
            iterate_rows, header = tables[name]
            print_table(name.capitalize(), header, iterate_rows(Path(directory)))


if __name__ == "__main__":
    main()
