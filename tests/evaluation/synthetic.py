"""Synthetic studies of known points, answered by logistic judges."""

import numpy as np
from scipy.special import expit

from poe_cvx.files.csv_writer import write_csv
from poe_cvx.program.comparisons import Comparisons


def simulate_triplets(points, answer_count, seed=0):
    """Return random triplets (anchor, closer, farther), whose log odds of being correct is the distance difference."""
    rng = np.random.default_rng(seed)
    questions = rng.random((answer_count, len(points))).argsort(axis=1)[:, :3]
    is_correct = rng.random(answer_count) < expit(Comparisons.from_rows(questions).compute_distance_differences(points))
    return np.where(is_correct[:, None], questions, questions[:, [0, 2, 1]])


def write_study(data_directory, points, answer_count, judge_count=0, seed=0):
    rows = simulate_triplets(points, answer_count, seed).tolist()
    if judge_count:
        rows = [[*row, f"j{k % judge_count}"] for k, row in enumerate(rows)]
    write_csv(data_directory / "triplets.csv", ["anchor", "closer", "farther", "judge"][: len(rows[0])], rows)
    return data_directory
