"""The figures of docs/uncertainty.md.

python benchmarks/uncertainty.py coverage [STUDIES [CASE...]]     synthetic studies with known ground truth
python benchmarks/uncertainty.py groups [CASE...]
python benchmarks/uncertainty.py noise|new
python benchmarks/uncertainty.py repeat|coins|tastes|time DATA    a data directory with judges
"""

import sys
import time
from dataclasses import replace

import numpy as np
from scipy.stats import sem

from poe_cvx import Settings, Study, learn, load_data
from poe_cvx.bench.coverage import compute_coverage
from poe_cvx.bench.judged import Observer, simulate_matrices, simulate_triplets
from poe_cvx.data.sources import Sources
from poe_cvx.data.survey import Survey
from poe_cvx.evaluation import evaluate, make_folds
from poe_cvx.inference import Tastes, judge_reliability, resample, screened
from poe_cvx.inference.uncertainty import align_to_points
from poe_cvx.maps.layout import ItemMap
from poe_cvx.model.probability import compute_calibration_error
from poe_cvx.parallel import Workers

# Items, dimensions, judges, answers per judge (None for a matrix), nearest items offered, and the judges' noise.
DESIGNS = {
    "additive noise, 4 dimensions": (30, 4, 50, 100, None, Observer("additive", 0.15)),
    "10% lapses, 3 dimensions": (30, 3, 50, 100, None, Observer(lapse_rate=0.1)),
    "near questions": (40, 2, 30, 100, 12, Observer()),
    "3,000 answers": (30, 2, 30, 100, None, Observer()),
    "20,000 answers": (30, 2, 100, 200, None, Observer()),
    "one matrix": (20, 2, 1, None, None, Observer()),
    "one matrix, additive noise": (20, 2, 1, None, None, Observer("additive")),
    "five matrices": (20, 2, 5, None, None, Observer()),
    "five matrices, additive noise": (20, 2, 5, None, None, Observer("additive")),
}
SEED = 100


def compute_accuracy(survey, embedding):
    return survey.compute_accuracy(survey.right(embedding.coordinates, embedding.offsets))


def measure_coverage(study_count="10", *design_indices):
    """Each study has new items. True distances and positions are brought to the model's scale."""
    print("design: true percentile, true distance, true position; their standard errors; the ranks selected")
    for index, (name, (item_count, dims, judge_count, answer_count, neighbor_count, observer)) in enumerate(
        DESIGNS.items()
    ):
        if design_indices and str(index) not in design_indices:
            continue
        coverages, ranks = [], []
        for seed in range(int(study_count)):
            rng = np.random.default_rng([SEED, index, seed])
            points = rng.normal(size=(item_count, dims)) * np.linspace(1, 0.6, dims)
            judges = [points] * judge_count, [observer] * judge_count
            data = (
                simulate_triplets(*judges, answer_count, rng, neighbor_count)
                if answer_count
                else simulate_matrices(*judges, rng)
            )
            study = Study.prepare(data, Settings(tol=1e-3))
            model = study.learn()
            uncertainty = resample(study, model, 10)
            coverages.append(compute_coverage(uncertainty, ItemMap.of(model).points, points))
            ranks.append(uncertainty.rank)
        print(name, np.mean(coverages, axis=0).round(3), sem(coverages).round(3), ranks, flush=True)


def measure_null_accuracy():
    """Ten matrices of random numbers, of 20 items each."""
    accuracies = []
    for seed in range(10):
        rng = np.random.default_rng([SEED + 2, seed])
        data = simulate_matrices([rng.normal(size=(20, 2))], [Observer(lapse_rate=1)], rng)
        study = Study.prepare(data, Settings(tol=1e-2))
        accuracies.append(evaluate(study, make_folds(study, 5)).scores["accuracy"])
    print(f"held-out accuracy {np.mean(accuracies):.3f}, standard error {sem(accuracies):.3f}")


def measure_new_item_calibration():
    """Six studies of 80 items with 100 weak features, tested on questions that have some of 80 new items."""
    ids, probabilities = [f"i{index}" for index in range(160)], []
    for seed in range(6):
        rng = np.random.default_rng([SEED + 3, seed])
        points = rng.normal(size=(160, 3))
        features = points @ rng.normal(size=(3, 100)) + 12 * rng.normal(size=(160, 100))
        data = simulate_triplets([points[:80]] * 30, [Observer()] * 30, 100, rng)
        model = learn(replace(data, sources=Sources(ids[:80], features={"x": features[:80]})), Settings(tol=1e-2))
        test = simulate_triplets([points], [Observer()], 5000, rng).survey
        test = test[test.comparisons.pairs.max(axis=1) >= 80]
        probabilities.append(model.predict_probabilities(test, model.place(Sources(ids, features={"x": features}))))
    pooled, errors = np.concatenate(probabilities), list(map(compute_calibration_error, probabilities))
    print(f"calibration error {compute_calibration_error(pooled):.3f}; by study {np.round(errors, 3)}")
    print(f"log loss {-np.log(pooled).mean():.3f}, where guessing has {np.log(2):.3f}")


def measure_split_half_agreement(data_directory):
    """Real data has no ground truth, so test whether the intervals from half of the judges cover the other half."""
    study = Study.prepare(load_data(data_directory), Settings(tol=1e-3))
    first, second = (fold.make_training_study(study) for fold in make_folds(study, 2, "judges"))
    model, other = first.learn(), second.learn().embedding
    uncertainty, points = resample(first, model, 10), ItemMap.of(model).points
    embedded_indices = np.flatnonzero(~model.embedding.featureless)
    pairs = embedded_indices[np.array(np.triu_indices(len(embedded_indices), 1))]
    percentiles, low, high = uncertainty.compute_percentile_intervals(*pairs).T
    other_percentiles = percentiles + (
        replace(uncertainty, embedding=other).compute_percentile_intervals(*pairs)[:, 0] - percentiles
    ) / np.sqrt(2)
    other_points = points + (align_to_points(other.coordinates[embedded_indices], points) - points) / np.sqrt(2)
    is_retained = [
        np.isin(neighbors[1], other_neighbors[1])
        for neighbors, other_neighbors in zip(model.embedding.find_nearest(), other.find_nearest(), strict=True)
    ]
    stabilities = uncertainty.stability()
    print(f"percentiles {((low <= other_percentiles) & (other_percentiles <= high)).mean():.3f}")
    print(f"regions {uncertainty.regions(points).contains_points(other_points).mean():.3f}")
    for name, mask in {"90% or more": stabilities >= 0.9, "under 60%": stabilities < 0.6}.items():
        print(f"neighbours that stay in {name}: {mask.sum()}, and {np.array(is_retained)[mask].mean():.3f} recur")


def measure_group_test(*case_indices):
    """30 items in 3 dimensions, and 40 judges of 50 answers. In the last two cases their weights vary by about 40%."""
    weber, noisy, guessing = Observer(), Observer(std=0.6), Observer(lapse_rate=0.3)
    cases = {  # the second group's size, both groups' observers, its weight on axis 2, and the number of studies
        "three times noisier": (20, weber, noisy, 1, 200),
        "guesses 30% of the time": (20, weber, guessing, 1, 200),
        "a third of the additive noise, 8 judges": (8, Observer("additive", 0.45), Observer("additive", 0.15), 1, 200),
        "one axis weighs double": (20, weber, weber, 2, 50),
        "alike": (20, weber, weber, 1, 100),
    }
    for case_index, (name, (count, first, second, weight, study_count)) in enumerate(cases.items()):
        if case_indices and str(case_index) not in case_indices:
            continue
        p_values, groups = [], {f"j{index}": "ab"[index < count] for index in range(40)}
        for seed in range(study_count):
            rng = np.random.default_rng([SEED + 1, case_index, seed])
            points = rng.normal(size=(30, 3)) * [0.9, 0.7, 0.5]
            axis_scales = np.exp(0.2 * (first == second) * rng.normal(size=(40, 1, 3)))
            axis_scales[:count, :, 1] *= np.sqrt(weight)
            data = simulate_triplets(points * axis_scales, [second] * count + [first] * (40 - count), 50, rng)
            tastes = Tastes.of(learn(data, Settings(tol=1e-2)), data)
            p_values.append([tastes.p_value(groups, 99, seed), tastes.compute_reliability_p_value(groups, 99, seed)])
        rates = (np.array(p_values) <= 0.05).mean(axis=0)
        print(f"{name}, {study_count} studies: p <= 0.05 for weights and for reliability", rates, flush=True)


def add_random_responders(survey, count, rng):
    """Add `count` judges who answer at random. Each gets the questions of a real judge with at least 20 answers."""
    template_judges = rng.choice(np.flatnonzero(np.bincount(survey.judges) >= 20), count, replace=False)
    templates = survey[np.isin(survey.judges, template_judges)]
    pairs = templates.comparisons.pairs
    random_pairs = np.where(rng.random((len(templates), 1)) < 0.5, pairs, np.roll(pairs, 2, axis=1))
    names = tuple(f"random {name}" for name in survey.judge_names)
    return Survey.concatenate(
        [survey, replace(templates, comparisons=replace(templates.comparisons, pairs=random_pairs), judge_names=names)]
    )


def measure_screening(data_directory):
    study, rng = Study.prepare(load_data(data_directory), Settings(tol=1e-3)), np.random.default_rng(SEED)
    for count in (0, 10, 40, 150):
        counts = []
        for _ in range(5 if count else 1):
            judges = judge_reliability(replace(study, survey=add_random_responders(study.survey, count, rng)))
            is_random_responder = np.array([judge.judge.startswith("random ") for judge in judges])
            flagged = np.array([judge.flagged for judge in judges])
            lowest = np.argsort([judge.agreement for judge in judges], kind="stable")[: flagged.sum()]
            counts.append(
                [
                    (flagged & is_random_responder).sum(),
                    (flagged & ~is_random_responder).sum(),
                    is_random_responder[lowest].sum(),
                ]
            )
        print(
            f"{count} random responders: true positives, false positives, true positives by lowest agreement",
            np.mean(counts, 0),
        )
    for count in (0, 150):
        scores = []
        for fold in make_folds(study, 5, "judges"):
            training = fold.make_training_study(study)
            training = replace(training, survey=add_random_responders(training.survey, count, rng))
            models = (screened(training, mode).learn() for mode in ("all", "unflagged", "weighted"))
            scores.append([compute_accuracy(fold.test, model.embedding) for model in models])
        print(
            f"{count} random responders: accuracy on unseen judges with all, unflagged, weighted",
            np.mean(scores, 0).round(4),
        )


def measure_judge_weight_gain(data_directory):
    """A fifth of each judge's anchors is held out at a time, both from the model and from the weights."""
    data = load_data(data_directory)
    study = Study.prepare(data, Settings(tol=1e-3))
    survey = study.survey
    units = np.unique(survey.judges * len(data.ids) + survey.comparisons.pairs[:, 0], return_inverse=True)[1]
    fold_indices = np.random.default_rng(SEED).integers(5, size=units.max() + 1)[units]
    pooled_correct, judge_correct, weight_stds = np.zeros(len(survey)), np.zeros(len(survey)), []
    for fold in range(5):
        model = replace(study, survey=survey[fold_indices != fold]).learn()
        fitted = Tastes.of(model, replace(data, survey=survey[fold_indices != fold]))
        weight_stds.append(round(fitted.weight_std, 2))
        pooled_embedding, taste_by_judge = model.embedding, fitted.of_judges()
        for judge, name in enumerate(survey.judge_names):
            if (rows := (fold_indices == fold) & (survey.judges == judge)).any():
                judge_embedding = taste_by_judge[name](pooled_embedding) if name in taste_by_judge else pooled_embedding
                pooled_correct[rows], judge_correct[rows] = (
                    survey[rows].right(fit.coordinates, fit.offsets) for fit in (pooled_embedding, judge_embedding)
                )
    gains = np.bincount(survey.judges, judge_correct - pooled_correct)
    print(f"pooled {pooled_correct.mean():.4f}, per-judge weights {judge_correct.mean():.4f}, weight std {weight_stds}")
    print(f"standard error of the gain, by judge: {gains.std() * len(gains) ** 0.5 / len(survey):.4f}")


def measure_runtime(data_directory):
    study, workers = Study.prepare(load_data(data_directory), Settings()), Workers()
    model, start = study.learn(), time.perf_counter()
    resample(study, model, workers=workers)
    print(f"resample: {time.perf_counter() - start:.1f} s")
    if study.survey.judge_names:
        start = time.perf_counter()
        judge_reliability(study, workers)
        print(f"judge_reliability: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    benchmarks = {
        "coverage": measure_coverage,
        "noise": measure_null_accuracy,
        "new": measure_new_item_calibration,
        "repeat": measure_split_half_agreement,
        "groups": measure_group_test,
        "coins": measure_screening,
        "tastes": measure_judge_weight_gain,
        "time": measure_runtime,
    }
    benchmarks[sys.argv[1]](*sys.argv[2:])
