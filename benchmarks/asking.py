"""The gain of active over random question selection, by replaying real answers and with simulated judges.

    python benchmarks/asking.py replay DIR [KERNELS]   DIR has triplets.csv and heldout.csv, as zappos does
    python benchmarks/asking.py repeat DIR             one budget of the replay, on more seeds
    python benchmarks/asking.py simulate [features]
    python benchmarks/asking.py speed

The acquisition function was tuned on seeds from 100 up, which are not used here.
"""

import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit
from timing import print_table

from poe_cvx import DataWarning, Settings, Sources, Study, load_data
from poe_cvx.asking import next_questions
from poe_cvx.data.dataset import Dataset
from poe_cvx.data.items import Items
from poe_cvx.data.survey import Survey
from poe_cvx.program.comparisons import Comparisons, is_degenerate

SEEDS = range(5)
IDENTITY_GAMMA_FACTORS, FEATURE_GAMMA_FACTORS = (1.0, 1.4, 0.7, 0.5), (1.0, 0.5, 0.25, 0.125)  # of the default gamma
SIMULATED_AXIS_STDS = np.array([1.0, 0.8, 0.6, 0.5, 0.4])  # the standard deviations of the simulated items


def replace_answers(study, triplets):
    return replace(study, survey=Survey.from_comparisons(Comparisons.from_rows(triplets)))


class ReplayOracle:
    """An oracle that allows only the questions that people answered, and returns their answers."""

    def __init__(self, data_directory, kernels="identity"):
        data = load_data(data_directory)
        self.study = Study.prepare(data, Settings(kernels=kernels))
        self.test = data.read_comparisons(Path(data_directory, "heldout.csv")).comparisons
        self.allowed_questions = data.comparisons.pairs[:, [0, 1, 3]]
        self._is_recorded = np.zeros((len(data.items),) * 3, dtype=bool)
        self._is_recorded[*self.allowed_questions.T] = True
        self.allowed_questions[:, 1:].sort(axis=1)  # the order would leak the answer

    def sample_questions(self, count, rng):
        return rng.choice(self.allowed_questions, count, replace=False)

    def answer_questions(self, questions, rng):
        return np.where(self._is_recorded[*questions.T][:, None], questions, questions[:, [0, 2, 1]])


class SimulatedOracle:
    """An oracle whose logit is the distance difference. The features are 32 noisy mixtures of the true axes."""

    allowed_questions = None

    def __init__(self, n_items, features):
        rng = np.random.default_rng(0)
        self._points = rng.normal(size=(n_items, len(SIMULATED_AXIS_STDS))) * SIMULATED_AXIS_STDS
        mixtures = self._points @ rng.normal(size=(len(SIMULATED_AXIS_STDS), 32)) + rng.normal(size=(n_items, 32)) * 1.5
        items = Items.from_ids(map(str, range(n_items)))
        self.test = Comparisons.from_rows(self.answer_questions(self.sample_questions(30_000, rng), rng))
        sources = Sources(items.ids, features={"mixtures": mixtures} if features else None)
        self.study = Study.prepare(Dataset(items, Survey.from_comparisons(self.test[:0]), sources), Settings())

    def sample_questions(self, count, rng):
        rows = rng.integers(len(self._points), size=(2 * count, 3))
        return rows[~is_degenerate(Comparisons.from_rows(rows).pairs)][:count]

    def answer_questions(self, questions, rng):
        is_a_closer = rng.random(len(questions)) < expit(
            Comparisons.from_rows(questions).compute_distance_differences(self._points)
        )
        return np.where(is_a_closer[:, None], questions, questions[:, [0, 2, 1]])


def collect_active_answers(oracle, count, batch_size, seed):
    rng, triplets, model = np.random.default_rng(seed), np.empty((0, 3), dtype=int), None
    while len(triplets) < count:
        study = replace_answers(oracle.study, triplets)
        questions = next_questions(study, batch_size, start=model, among=oracle.allowed_questions, seed=seed)
        triplets, model = np.vstack([triplets, oracle.answer_questions(questions.rows, rng)]), questions.model
    return triplets


def collect_random_answers(oracle, count, seed):
    rng = np.random.default_rng(seed)
    return oracle.answer_questions(oracle.sample_questions(count, rng), rng)


def compute_accuracies(oracle, triplets):
    """Return test accuracies: with the defaults of `solve`, then with the logistic loss at several gammas."""
    study = replace_answers(oracle.study, triplets)
    models = [study.learn(replace(study.settings, tol=1e-3))]
    settings = replace(study.settings, loss="logistic", variance=False, tol=1e-3)
    for gamma_factor in IDENTITY_GAMMA_FACTORS if settings.kernels == ("identity",) else FEATURE_GAMMA_FACTORS:
        models.append(study.learn(study.pose(settings, (1.0, gamma_factor)).settings, start=models[-1]))
    return [oracle.test.compute_accuracy(model.embedding.coordinates, model.embedding.offsets) for model in models]


def format_accuracy_cells(oracle, surveys, budget):
    """Format the best fit's mean accuracy with its standard error, and the default fit's mean accuracy."""
    if budget > len(surveys[0]):
        return "", ""
    scores = np.array([compute_accuracies(oracle, triplets[:budget]) for triplets in surveys])
    best_scores, default_scores = scores[:, scores.mean(axis=0).argmax()], scores[:, 0]
    return (
        f"{best_scores.mean():.4f} ± {best_scores.std(ddof=1) / len(best_scores) ** 0.5:.4f}",
        f"{default_scores.mean():.4f}",
    )


def compare_strategies(title, oracle, batch_size, budgets, random_only_budgets, seeds=SEEDS):
    """Print the accuracy of active and random selection at each budget of answers."""
    active_surveys = [collect_active_answers(oracle, budgets[-1], batch_size, seed) for seed in seeds]
    random_surveys = [collect_random_answers(oracle, random_only_budgets[-1], seed) for seed in seeds]
    header = ["Answers", "Random, best gamma", "Random, defaults", "Chosen, best gamma", "Chosen, defaults"]
    rows = (
        [
            f"{budget:,}",
            *format_accuracy_cells(oracle, random_surveys, budget),
            *format_accuracy_cells(oracle, active_surveys, budget),
        ]
        for budget in budgets + random_only_budgets
    )
    print_table(f"{title}: {batch_size} questions a round, {len(seeds)} seeds", header, rows)


def measure_speed():
    rows = []
    for features in (False, True):
        oracle = SimulatedOracle(2_000, features)
        for count in (0, 2_000, 40_000):
            study = replace_answers(oracle.study, collect_random_answers(oracle, count, 0))
            start = time.process_time()
            next_questions(study, 250)
            rows.append([", ".join(study.joins), f"{count:,}", f"{time.process_time() - start:.1f}"])
    print_table(
        "250 questions among 2,000 synthetic items, without a warm start", ["Kernel", "Answers", "CPU seconds"], rows
    )


def main(task, *arguments):
    warnings.simplefilter("ignore", DataWarning)
    if task == "replay":
        compare_strategies("Replay", ReplayOracle(*arguments), 250, [250, 500, 1_000, 2_000, 4_000], [5_600, 8_000])
    elif task == "repeat":
        compare_strategies("Replay", ReplayOracle(*arguments), 250, [4_000], [5_600], range(5, 20))
    elif task == "simulate" and arguments:
        compare_strategies(
            "Synthetic judges", SimulatedOracle(500, True), 250, [500, 1_000, 2_000], [2_800, 4_000], range(3)
        )
    elif task == "simulate":
        compare_strategies(
            "Synthetic judges", SimulatedOracle(500, False), 1_000, [2_000, 8_000, 16_000], [22_400, 32_000], range(3)
        )
    else:
        measure_speed()


if __name__ == "__main__":
    main(*sys.argv[1:])
