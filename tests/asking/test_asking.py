from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from poe_cvx import InputError, Settings, Sources, Study, load_data
from poe_cvx.asking import next_questions
from poe_cvx.asking.candidates import sample_candidates
from poe_cvx.asking.scores import _compute_difference_variances, _compute_fisher_information
from poe_cvx.data.dataset import Dataset
from poe_cvx.data.items import Items
from poe_cvx.data.survey import Survey
from poe_cvx.program.comparisons import Comparisons

NO_TRIPLETS = np.empty((0, 3), dtype=int)


def make_study(n_items, triplets=NO_TRIPLETS, features=None, **settings):
    items = Items.from_ids(map(str, range(n_items)))
    sources = Sources(items.ids, features=None if features is None else {"x": features})
    return Study.prepare(
        Dataset(items, Survey.from_comparisons(Comparisons.from_rows(triplets)), sources), Settings(**settings)
    )


def get_unique_questions(rows):
    return {(anchor, frozenset(options)) for anchor, *options in np.asarray(rows).tolist()}


def enumerate_questions(n_items):
    return np.array([(k, *pair) for k in range(n_items) for pair in combinations(set(range(n_items)) - {k}, 2)])


def simulate_answers(questions, points, rng):
    is_a_closer = rng.random(len(questions)) < expit(
        Comparisons.from_rows(questions).compute_distance_differences(points)
    )
    return np.where(is_a_closer[:, None], questions, questions[:, [0, 2, 1]])


@given(st.integers(3, 8), st.integers(1, 60), st.integers(0, 40), st.integers(0, 99))
def test_candidates_repeat_only_when_no_unanswered_question_remains(n_items, n, n_answers, seed):
    rng, all_questions = np.random.default_rng(seed), enumerate_questions(n_items)
    answered_questions = rng.permutation(all_questions)[:n_answers]
    pool = sample_candidates(n_items, n, Comparisons.from_rows(answered_questions[:, [0, 2, 1]]), None, rng)
    assert len(pool) >= n
    assert get_unique_questions(pool) <= get_unique_questions(all_questions)
    assert len(get_unique_questions(pool)) == min(len(pool), len(all_questions))
    assert len(get_unique_questions(pool) - get_unique_questions(answered_questions)) == min(
        len(pool), len(all_questions) - len(answered_questions)
    )


def test_odd_one_out_answer_marks_its_questions_as_answered():
    pool = sample_candidates(3, 1, Comparisons.from_rows([[0, 1, 0, 2], [0, 1, 1, 2]]), None, np.random.default_rng(0))
    assert pool.tolist() == [[2, 0, 1]]


def test_laplace_approximation_matches_finite_differences():
    rng = np.random.default_rng(0)
    points, questions = rng.normal(size=(6, 2)), enumerate_questions(6)

    def compute_gradients(rows):
        steps = 1e-5 * np.eye(12).reshape(12, 6, 2)
        return (
            np.reshape(
                [
                    rows.compute_distance_differences(points + step) - rows.compute_distance_differences(points - step)
                    for step in steps
                ],
                (6, 2, -1),
            )
            / 2e-5
        )

    rows = Comparisons.from_rows(questions, 2.0).concatenate(Comparisons.from_rows([[0, 1, 2, 3], [0, 1, 1, 2]]))
    probabilities = expit(rows.compute_distance_differences(points))
    expected = np.einsum(
        "q,niq,njq->nij",
        3 * rows.weights * probabilities * (1 - probabilities),
        compute_gradients(rows),
        compute_gradients(rows),
    )
    np.testing.assert_allclose(_compute_fisher_information(points, rows, 3.0), expected, rtol=1e-6)
    gradients = compute_gradients(Comparisons.from_rows(questions))
    variances = np.einsum("niq,nij,njq->q", gradients, expected, gradients)
    np.testing.assert_allclose(_compute_difference_variances(points, expected, questions), variances, rtol=1e-6)


@pytest.mark.slow
def test_selected_questions_give_higher_accuracy_than_random_ones():
    rng = np.random.default_rng(0)
    points, all_questions = rng.normal(size=(40, 3)) * [1.5, 1, 0.7], enumerate_questions(40)
    study, triplets, model = make_study(40), NO_TRIPLETS, None
    for _ in range(10):
        questions = next_questions(
            replace(study, survey=Survey.from_comparisons(Comparisons.from_rows(triplets))), 150, start=model
        )
        triplets, model = np.vstack([triplets, simulate_answers(questions.rows, points, rng)]), questions.model
    truth = Comparisons.from_rows(simulate_answers(all_questions, 1000 * points, rng))
    random_samples = [simulate_answers(rng.permutation(all_questions)[:1500], points, rng) for _ in range(3)]
    active_accuracy, *random_accuracies = (
        truth.compute_accuracy(make_study(40, rows).learn().embedding.coordinates)
        for rows in [triplets, *random_samples]
    )
    assert active_accuracy > max(random_accuracies)


@pytest.mark.parametrize("n_answers", [0, 1, 5, 200])
@pytest.mark.parametrize("features", [None, np.ones((30, 2)), np.random.default_rng(0).normal(size=(30, 20))])
def test_questions_are_balanced_across_items(n_answers, features):
    triplets = np.random.default_rng(0).permutation(enumerate_questions(30))[:n_answers]
    questions = next_questions(make_study(30, triplets, features), 100)
    item_counts = np.bincount(questions.rows.ravel(), minlength=30)
    assert item_counts.min() >= 1
    assert item_counts.max() <= 15
    assert len(get_unique_questions(questions.rows) - get_unique_questions(triplets)) == 100
    assert (questions.model is None) == (n_answers == 0)


def test_cold_start_avoids_options_with_identical_features():
    groups = np.arange(40) % 10
    rows = next_questions(make_study(40, features=np.random.default_rng(0).normal(size=(10, 6))[groups]), 100).rows
    assert (groups[rows[:, 1]] != groups[rows[:, 2]]).all()


def test_seed_determines_the_questions():
    study, among = make_study(20), enumerate_questions(20)
    first, repeated, other = (next_questions(study, 200, among=among, seed=seed).rows for seed in (0, 0, 1))
    assert first.tolist() == repeated.tolist() != other.tolist()


def test_option_order_is_shuffled():
    rows = next_questions(make_study(20), 200, among=enumerate_questions(20)).rows
    assert 0.35 < (rows[:, 1] < rows[:, 2]).mean() < 0.65


def test_paper_settings_use_the_logistic_loss_for_selection():
    assert next_questions(make_study(6, enumerate_questions(6)[:30], paper=True), 5).model.settings.loss == "logistic"


@pytest.mark.parametrize(
    ("n_items", "options", "message"),
    [
        (2, {"n": 1}, "three items"),
        (5, {"n": 0}, "n is 0"),
        (5, {"n": 10**6}, "past the limit"),
        (5, {"n": 1, "among": [[0, 1, 5]]}, "from 0 to 4"),
        (5, {"n": 1, "among": [[0, 1, 0]]}, "three distinct"),
        (5, {"n": 1, "among": [["0", "1", "2"]]}, "integer item indices"),
    ],
)
def test_invalid_arguments_are_rejected(n_items, options, message):
    with pytest.raises(InputError, match=message):
        next_questions(make_study(n_items), **options)


@pytest.mark.parametrize(
    "files",
    [
        {"items": "id\np\nq\nr\ns"},
        {"items": "id\np\nq\nr\ns", "triplets": "anchor,closer,farther\n"},
        {"features__x": "id,f\np,1\nq,2\nr,4\ns,8"},
        {"tags": "id,tag\np,x\nq,x\nr,y\ns,y", "triplets": "anchor,closer,farther\np,q,r"},
    ],
)
def test_ask_command_needs_only_items(run, make_folder, tmp_path, files):
    run("ask", "--data", make_folder(**files), "-n", 8, "--out", tmp_path / "next.csv")
    header, *rows = (line.split(",") for line in (tmp_path / "next.csv").read_text().splitlines())
    assert header == ["anchor", "a", "b"]
    assert len(get_unique_questions(rows)) == 8
    assert set(np.ravel(rows)) == set("pqrs")


def test_media_files_define_the_items(run_json, tmp_path):
    for name in ("p.png", "q.JPG", "r.wav"):
        (tmp_path / name).touch()
    (question,) = run_json("ask", "--data", tmp_path, "-n", 1)["questions"]
    assert sorted(question.values()) == ["p", "q", "r"]


def test_load_data_requires_answers_by_default(make_folder):
    with pytest.raises(InputError, match="has no comparisons"):
        load_data(make_folder(items="id\np\nq\nr"))


def test_ask_command_rejects_a_directory_without_items(run, make_folder):
    assert "has no items" in run("ask", "--data", make_folder(), code=1).output


def test_among_option_restricts_the_questions(run, run_json, small, small_model, tmp_path):
    among, allowed = tmp_path / "among.csv", [["a00", "a01", "a02"], ["a03", "a04", "a29"]]
    among.write_text("\ufeffAnchor;A;B\n\n" + "\n".join(map(";".join, allowed)), encoding="utf-8")
    result = run_json("ask", "--data", small, "-n", 2, "--among", among, "--start", small_model)
    assert get_unique_questions([list(row.values()) for row in result["questions"]]) == get_unique_questions(allowed)
    assert "different ones: 2" in run("ask", "--data", small, "-n", 5, "--among", among).stderr
    assert "is an input" in run("ask", "--data", small, "--among", among, "--out", among, code=1).output
    among.write_text("anchor,a,b\na00,a01,a02\na00,a01,a01\n")
    assert "row 3: this question names an item twice" in run("ask", "--data", small, "--among", among, code=1).output
