"""The protocol of section 4.2.1, tuning, the sweep and parallel runs."""

import csv
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from poe_cvx import Settings, Study, load_data
from poe_cvx.evaluation import evaluate, held_out_fold, make_folds, paired_difference, tuning
from poe_cvx.evaluation.sweep import sweep
from poe_cvx.parallel import Workers

FAST_OPTIONS = ("--no-variance", "--beta", 1, "--gamma", 2, "--jobs", 1)


@pytest.fixture(scope="module")
def study(small):
    return Study.prepare(load_data(small), Settings("tag,bio", variance=False, beta=1, gamma=2))


def test_item_folds_follow_paper_protocol(study):
    folds = make_folds(study, 3)
    rows = [tuple(row) for row in study.survey.comparisons.pairs[:, [0, 1, 3]].tolist()]
    unseen = [set(range(30)) - set(fold.train_items) for fold in folds]
    assert sorted(item for items in unseen for item in items) == list(range(30))
    for fold, test_items in zip(folds, unseen, strict=True):
        expected = [(a, b, c) for a, b, c in rows if test_items & {a, b, c} == {a}]
        assert list(map(tuple, fold.test.comparisons.pairs[fold.is_scored][:, [0, 1, 3]])) == expected
        assert fold.is_uncontradicted.tolist() == [(a, c, b) not in rows for a, b, c in expected]
        assert len(fold.make_training_study(study).survey) == sum(not test_items & set(row) for row in rows)


def test_judge_folds_have_disjoint_judges(study):
    folds = make_folds(study, 3, "judges")
    assert sum(len(fold.test) for fold in folds) == len(study.survey)
    for fold in folds:
        assert not set(fold.test.judges) & set(fold.make_training_study(study).survey.judges)


def get_question_keys(survey):
    return {frozenset([frozenset(row[:2]), frozenset(row[2:])]) for row in survey.comparisons.pairs.tolist()}


@pytest.mark.parametrize("split", ["comparisons", "items"])
@pytest.mark.parametrize("seed", range(5))
def test_folds_share_no_question_or_query(make_folder, seed, split):
    rng = np.random.default_rng(seed)
    pool = [rng.choice(15, 3, replace=False) for _ in range(120)]

    def format_table(header, row):
        sampled_triplets = (rng.permutation(pool[k]) for k in rng.choice(len(pool), 40))
        return (
            header
            + "\n"
            + "".join(row.format(*items, k=k, pair=k // 2) + "\n" for k, items in enumerate(sampled_triplets))
        )

    data_directory = make_folder(
        triplets=format_table("anchor,closer,farther,query", "{0},{1},{2},{pair}"),
        quadruplets=format_table("a,b,c,d", "{1},{0},{2},{0}"),
        odd_one_out=format_table("a,b,odd", "{0},{1},{2}"),
        choices=format_table("query,anchor,candidate,rank", "{k},{0},{1},1\n{k},{0},{2},"),
    )
    study = Study.prepare(load_data(data_directory), Settings("identity", constraints="votes"))
    folds = make_folds(study, 4, split)
    assert split == "items" or sum(len(fold.test) for fold in folds) == len(study.survey)
    for fold in folds:
        assert not get_question_keys(fold.test) & get_question_keys(fold.get_training_survey(study))
        assert not set(fold.test.queries) & set(fold.make_training_study(study).survey.queries)
        assert not fold.test.is_asked_in(fold.get_training_survey(study)).any()


def make_random_triplets(count):
    rng = np.random.default_rng(0)
    return [rng.choice(40, 3, replace=False) for _ in range(count)]


def test_repeated_random_choices_score_near_chance(run_json, make_folder):
    rows = [
        f"{j},{k},{a},{b},1\n{j},{k},{a},{c},2\n"
        for j in range(6)
        for k, (a, b, c) in enumerate(make_random_triplets(200))
    ]
    data_directory = make_folder(choices="judge,query,anchor,candidate,rank\n" + "".join(rows))
    summary = run_json("evaluate", "--data", data_directory, "--folds", 3, "--jobs", 1)
    assert (summary["accuracy"], summary["n_repeated_answers"]) == (pytest.approx(0.5, abs=0.1), 0)


def test_headline_accuracy_counts_contradicted_answers(run, run_json, make_folder):
    """Every question gets the true answer three times, and half of them get the opposite twice as well."""
    positions = 1.3 ** np.arange(12)
    rows = []
    for a, others in enumerate(np.argsort(np.abs(positions[:, None] - positions))[:, 1:]):
        rows += [f"{a},{others[0]},{others[5]}\n", f"{a},{others[1]},{others[6]}\n"] * 3
        rows += [f"{a},{others[5]},{others[0]}\n"] * 2
    features = "id,x\n" + "".join(f"{k},{x}\n" for k, x in enumerate(positions))
    data_directory = make_folder(triplets="anchor,closer,farther\n" + "".join(rows), features__f=features)
    arguments = (
        "evaluate",
        "--data",
        data_directory,
        "--constraints",
        "votes",
        "--folds",
        12,
        *FAST_OPTIONS,
        "--gamma",
        0.01,
    )
    summary = run_json(*arguments, "--betas", 1, "--gammas", 0.01)
    assert summary["accuracy"] == summary["accuracy_all_answers"] == summary["ceiling"] == 0.75
    assert summary["sweep"]["accuracy"] == [[0.75]]  # the score that tuning maximises
    assert (summary["accuracy_uncontradicted"], summary["n_test_answers"], summary["n_repeated_answers"]) == (1, 96, 0)
    assert re.search(r"all answers +Uncontradicted only +Log loss\n.*0\.750 \+- 0\.000 +1\.000", run(*arguments).stdout)


def test_test_answers_repeated_in_training_are_reported(run, run_json, collinear_data, tmp_path):
    (tmp_path / "test.csv").write_text("a,b,c,d\nb,a,c,a\nb,d,b,c\na,b,a,d\n")  # a repeat, an opposite, a new one
    arguments = ("evaluate", "--data", collinear_data, "--test", tmp_path / "test.csv", *FAST_OPTIONS, "--gamma", 0.01)
    summary = run_json(*arguments)
    assert (summary["n_repeated_answers"], summary["accuracy"], summary["accuracy_without_repeated"]) == (2, 2 / 3, 1)
    assert "2 of the 3 test answers are to questions that are also learned from" in run(*arguments).stdout


def test_unused_backend_is_rejected(run, collinear_data):
    assert "only the solver sdp" in run("evaluate", "--data", collinear_data, "--backend", "CLARABEL", code=1).stderr


def test_tuning_preserves_backend(small, monkeypatch):
    monkeypatch.setattr(tuning, "cross_validate_path", lambda _, path, *rest: np.ones((5, len(path), 2)))
    settings = Settings("x", solver="sdp", backend="CLARABEL", variance=False, beta=1, gamma=2)
    assert tuning.tuned_settings(Study.prepare(load_data(small), settings)).backend == "CLARABEL"


@pytest.mark.parametrize("options", [{}, {"impute": False}, {"paper": True}, {"kernels": "tag+bio"}], ids=str)
def test_fold_embeds_unseen_items_like_model_place(study, small, tmp_path, options):
    study = Study.prepare(load_data(small), replace(study.settings, **options))
    fold = make_folds(study, 3)[0]
    data_directory = shutil.copytree(small, tmp_path / "data")
    test_items = {study.items.ids[item] for item in set(range(30)) - set(fold.train_items)}
    for file in data_directory.glob("*.csv"):
        lines = file.read_text().splitlines()
        file.write_text("\n".join(line for line in lines if not test_items & set(line.split(","))))
    model = Study.prepare(load_data(data_directory), replace(study.settings, tol=1e-3)).learn()
    (result,) = evaluate(study, [fold]).folds
    placed, training = model.place_folder(small), model.embedding
    training_indices = [placed.items.ids.index(item_id) for item_id in training.items.ids]
    coordinates, offsets = placed.coordinates.copy(), placed.offsets.copy()
    coordinates[training_indices], offsets[training_indices] = training.coordinates, training.offsets
    expected = fold.test.comparisons.compute_distance_differences(coordinates, offsets)
    assert expected.any()
    assert result.distance_differences == pytest.approx(expected, abs=1e-6)


def test_held_out_fold_matches_command_under_paper_preset(run_json, small, tmp_path):
    test_path = tmp_path / "test.csv"
    test_path.write_text("anchor,closer,farther\na01,a02,a15\na01,a15,a02\na04,a05,a20\na10,a11,a25\n")
    summary = run_json("evaluate", "--data", small, "--kernels", "x", "--paper", "--test", test_path, "--jobs", 1)
    data = load_data(small)
    study = Study.prepare(data, Settings("x", paper=True))
    scores = evaluate(study, [held_out_fold(data.read_comparisons(test_path))]).scores
    assert scores["accuracy"] == summary["accuracy"] == summary["accuracy_uncontradicted"]
    assert scores["accuracy"] != scores["accuracy_all_answers"]


@pytest.mark.slow
def test_tuning_is_independent_of_test_items(small):
    study = Study.prepare(load_data(small), Settings("tag", variance=False, constraints="votes", term_counts="raw"))
    fold = make_folds(study, 5)[0]
    (tags,) = study.summaries
    is_training = np.isin(np.arange(30), fold.train_items)
    summaries = [
        summary if is_training[item] else tags.item_summaries[0] for item, summary in enumerate(tags.item_summaries)
    ]
    pairs = study.survey.comparisons.pairs
    flipped = np.where(is_training[pairs].all(axis=1, keepdims=True), pairs, pairs[:, [2, 3, 0, 1]])
    survey = replace(study.survey, comparisons=replace(study.survey.comparisons, pairs=flipped))
    perturbed_study = replace(study, survey=survey, summaries=(replace(tags, item_summaries=summaries),))
    first, second = (evaluate(variant, [fold], tune=True).folds[0] for variant in (study, perturbed_study))
    assert (first.settings, first.gap) == (second.settings, second.gap)


def test_native_accuracy_uses_distances_between_kernel_rows(study):
    fold = make_folds(study, 3, "comparisons")[0]
    rows = np.hstack([source.matrix.to_dense() for source in study.pose().ensemble.sources])
    distances = cdist(rows, rows)
    a, b, c, d = fold.test.comparisons.pairs[fold.is_scored].T
    assert evaluate(study, [fold]).scores["native_accuracy"] == pytest.approx(
        np.mean(distances[a, b] < distances[c, d])
    )


def test_accuracy_has_converged_at_evaluation_tolerance(study):
    tight = replace(study, settings=replace(study.settings, tol=1e-5))
    loose, exact = (evaluate(variant, make_folds(study, 3)).scores["accuracy"] for variant in (study, tight))
    assert loose == pytest.approx(exact, abs=0.01)
    assert exact > 0.75


@pytest.fixture(scope="module")
def collinear_data(make_folder):
    """Items on a line, at 0, 1, 3, 7 and 7: any model with a nonzero W gives these distances, scaled."""
    return make_folder(
        features__f="id,x\na,0\nb,1\nc,3\nd,7\ne,7\n", triplets="anchor,closer,farther\na,b,c\nb,c,d\nd,e,a\n"
    )


@pytest.mark.parametrize(
    ("test", "accuracy", "ceiling"),
    [
        ("anchor,closer,farther\na,b,d\na,b,c\nd,a,c\n", 2 / 3, 1),
        ("query,anchor,candidate,rank\n1,a,b,1\n1,a,d,\n1,a,c,\n2,d,a,1\n2,d,c,\n", 2 / 3, 1),
        ("anchor,closer,farther\na,d,e\na,e,d\na,b,c\n", 1 / 3, 2 / 3),
        ("a,b,odd\na,b,c\nb,c,a\nb,a,c\nc,d,a\n", 2 / 4, 3 / 4),
        ("a,b,c,d,weight\na,b,c,d,3\nc,d,b,c,1\n", 3 / 4, 1),
    ],
    ids=["triplets", "the same as choices", "a tie is wrong", "an odd one out is right only whole", "weights"],
)
def test_test_file_score_matches_hand_calculation(run_json, collinear_data, tmp_path, test, accuracy, ceiling):
    (tmp_path / "test.csv").write_text(test)
    summary = run_json(
        "evaluate", "--data", collinear_data, "--test", tmp_path / "test.csv", *FAST_OPTIONS, "--gamma", 0.01
    )
    assert (summary["accuracy"], summary["ceiling"]) == pytest.approx((accuracy, ceiling))


@pytest.mark.slow
def test_outputs_of_kernel_sets_are_consistent(run, run_json, small, tmp_path):
    arguments = ("evaluate", "--data", small, "--kernels", "tag", "--kernels", "x,bio", "--folds", 3, *FAST_OPTIONS)
    outputs = ("--plot", tmp_path / "a.svg", "--folds-out", tmp_path / "f.csv", "--predictions", tmp_path / "p.csv")
    table, summary = run(*arguments, *outputs, "--diagnose").stdout, run_json(*arguments)
    folds, predictions = (list(csv.DictReader((tmp_path / f"{n}.csv").read_text().splitlines())) for n in "fp")
    assert len(folds) == 6
    for fold in folds:
        fold_rows = [row for row in predictions if (row["kernels"], row["fold"]) == (fold["kernels"], fold["fold"])]
        scored_rows = [row for row in fold_rows if row["counted"] == "1"]
        rows_with_features = [row for row in scored_rows if "a29" not in row.values()]
        for name, rows in {"accuracy": scored_rows, "accuracy_without_featureless": rows_with_features}.items():
            assert float(fold[name]) == pytest.approx(np.mean([float(row["lead"]) > 1e-9 for row in rows]))
    for kernel_set in summary["sets"]:
        assert f"{kernel_set['accuracy']:.3f}" in table
        assert f"{kernel_set['accuracy']:.3f}" in (tmp_path / "a.svg").read_text()
    first, second = ([fold["accuracy"] for fold in kernel_set["folds"]] for kernel_set in summary["sets"])
    (difference,) = summary["differences"]
    fold_count, differences = len(first), np.subtract(second, first)
    error = differences.std(ddof=1) * np.sqrt(1 / fold_count + 1 / (fold_count - 1))
    expected = np.clip(stats.t.interval(0.95, fold_count - 1, differences.mean(), error), -1, 1)
    assert [difference["low"], difference["high"]] == pytest.approx(expected)
    assert "contrary" in table


def test_paired_interval_has_its_nominal_coverage_on_random_labels():
    """Two linear classifiers stand in for the solver, so that 1,000 studies are affordable. Both have accuracy 0.5."""
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(1000):
        signed_features = rng.normal(size=(2, 5, 60, 3))  # classifier, fold, answer, feature
        weights = signed_features.sum(axis=(1, 2), keepdims=True) - signed_features.sum(axis=2, keepdims=True)
        evaluations = (
            SimpleNamespace(folds=[SimpleNamespace(scores={"accuracy": accuracy}) for accuracy in accuracies])
            for accuracies in ((signed_features * weights).sum(axis=3) > 0).mean(axis=2)
        )
        _, low, high = paired_difference(*evaluations)
        is_covered.append(low <= 0 <= high)
    assert 0.93 < np.mean(is_covered) < 0.98


def test_single_fold_paired_interval_is_over_questions(study):
    fold = make_folds(study, 2, "comparisons")[0]
    unique_answers = fold.test[np.unique(fold.test.label_questions(), return_index=True)[1]]
    fold = replace(fold, test=unique_answers)
    first, second = (evaluate(study.with_kernels((name,)), [fold]) for name in ("tag", "bio"))
    interval = stats.ttest_rel(first.folds[0].correct * 1, second.folds[0].correct * 1).confidence_interval()
    assert paired_difference(first, second)[1:] == pytest.approx(interval)


def test_identity_kernel_defaults_to_comparison_split(run, run_json, small):
    arguments = ("evaluate", "--data", small, "--kernels", "identity", "--folds", 3, *FAST_OPTIONS)
    summary = run_json(*arguments)
    assert "Native" not in run(*arguments).stdout
    assert (summary["split"], summary["native_accuracy"]) == ("comparisons", None)  # N = I leaves every distance tied
    assert summary["accuracy"] > 0.8


@pytest.mark.slow
def test_sweep_cell_equals_separate_evaluation(run, study, small):
    folds = make_folds(study, 2)
    grid = sweep(study, folds, [3, 1], [2, 1e6])
    reference = evaluate(replace(study, settings=replace(study.settings, beta=3, gamma=2)), folds)
    assert grid.accuracy[1, 0] == pytest.approx(reference.scores["accuracy"], abs=0.02)
    assert grid.accuracy[:, 1].tolist() == [0, 0]  # the zero embedding
    stdout = run("evaluate", "--data", small, "--kernels", "tag", "--folds", 2, "--sweep", *FAST_OPTIONS).stdout
    assert "over beta (rows) and gamma (columns)" in stdout


@pytest.mark.parametrize("change", [{"variance": False}, {"prior": False}, {"term_counts": "raw"}])
def test_tuning_selects_maximum_of_inner_accuracy(small, monkeypatch, change):
    def compute_accuracy(settings, weight_factors):
        return 0.1 * (replace(settings, **change) == settings) - 0.001 * np.abs(np.log2(weight_factors) - [1, 0]).sum()

    monkeypatch.setattr(
        tuning, "cross_validate_path", lambda _, path, *rest: np.array([[[compute_accuracy(*c), 1] for c in path]])
    )
    study = Study.prepare(load_data(small), Settings("tag"))
    assert tuning.tuned_settings(study) == replace(study.pose(Settings("tag", **change), (2, 1)).settings, tol=None)


def test_tuning_ignores_gain_from_single_fold(small, monkeypatch):
    def compute_scores(_, path, *rest):
        gains = [0.1, -0.01, -0.01, 0, -0.01]
        return np.array([[[0.7 + gain * (c.settings.term_counts == "raw"), 1] for c in path] for gain in gains])

    monkeypatch.setattr(tuning, "cross_validate_path", compute_scores)
    assert tuning.tuned_settings(Study.prepare(load_data(small), Settings("tag"))).term_counts == "log"


def test_tuning_keeps_explicit_settings(run_json, small):
    options = ("--kernels", "tag", "--beta", 3, "--constraints", "order", "--no-variance")
    summary = run_json("solve", "--data", small, *options, "--tune", "--jobs", 1)
    assert (summary["beta"], summary["constraints"], summary["variance"]) == (3, "order", False)
    assert summary["gap"] <= 1e-4
    assert summary["training_accuracy"] > 0.75


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--folds", 10], "5 items cannot fill 10 folds"), (["--split", "judges"], "needs a judge for every comparison")],
)
def test_impossible_split_is_rejected(run, collinear_data, options, message):
    assert message in run("evaluate", "--data", collinear_data, *options, code=1).stderr


def compute_fold_differences(study, workers):
    return [fold.distance_differences.tolist() for fold in evaluate(study, make_folds(study, 3), workers=workers).folds]


@pytest.mark.slow
def test_worker_processes_match_serial_result(study):
    assert compute_fold_differences(study, Workers(jobs=2)) == compute_fold_differences(study, Workers(jobs=1))


@pytest.mark.slow
def test_dask_cluster_matches_serial_result(study):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster:
        assert compute_fold_differences(
            study, Workers(scheduler=cluster.scheduler_address)
        ) == compute_fold_differences(study, Workers(jobs=1))
        assert cluster.scheduler.n_tasks > 0


@pytest.mark.slow
def test_learned_accuracy_exceeds_baselines_on_demo(run_json):
    summary = run_json("evaluate", "--kernels", "tag,bio,cf,profile", "--folds", 3, "--jobs", 1)
    assert summary["accuracy"] > max(summary["native_accuracy"], summary["cosine_accuracy"]) + 0.01


def test_default_fold_count_is_capped_by_unit_count(run_json, small):
    assert (
        len(run_json("evaluate", "--data", small, "--kernels", "x", "--split", "judges", *FAST_OPTIONS)["folds"]) == 7
    )


def test_training_file_is_rejected_as_test_file(run, small):
    assert "is learned from" in run("evaluate", "--data", small, "--test", small / "triplets.csv", code=1).stderr


def test_answer_tested_in_several_folds_is_counted_once(run, make_folder):
    rows = "".join(f"{k},{(k + 1) % 6},{(k + 2) % 6},{(k + 4) % 6}\n" for k in range(6))
    features = "id,x\n" + "".join(f"{k},{k}\n" for k in range(6))
    result = run(
        "evaluate",
        "--data",
        make_folder(quadruplets="a,b,c,d\n" + rows, features__f=features),
        *FAST_OPTIONS,
        "--diagnose",
    )
    assert "6 folds: 6 test answers, in 24 tests" in result.stdout
    assert "no judges to list" in result.stderr


def test_cosine_baseline_matches_brute_force(small):
    study = Study.prepare(load_data(small), Settings("x", variance=False))
    fold = make_folds(study, 5)[0]
    training_items = np.array([item for item in fold.train_items if item != 29])
    features = np.array([*study.summaries[0].item_summaries[:29], np.zeros(5)])
    distances = cdist(*[features - features[training_items].mean(axis=0)] * 2, "cosine")
    distances[29] = distances[:, 29] = 1
    a, b, _, c = fold.test.comparisons.pairs.T
    scores = evaluate(study, [fold]).scores
    assert scores["cosine_accuracy"] == pytest.approx(np.mean(distances[a, b] < distances[a, c]))
    assert scores["recall_at_10"] > scores["cosine_recall_at_10"]  # three of the five features are noise


def test_paper_headline_excludes_contradicted_answers(run_json):
    summary = run_json("evaluate", "--kernels", "profile", "--folds", 2, "--paper", "--jobs", 1)
    assert summary["accuracy"] == summary["accuracy_uncontradicted"] != summary["accuracy_all_answers"]
