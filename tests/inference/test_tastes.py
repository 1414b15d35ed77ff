import numpy as np
import pytest
from scipy.spatial.distance import pdist

from poe_cvx import Settings, learn, load_data
from poe_cvx.bench.judged import judged_dataset
from poe_cvx.common.errors import InputError
from poe_cvx.inference import Tastes, read_groups

GROUP_BY_JUDGE = {f"j{index}": "ab"[index % 2] for index in range(20)}
TRIPLETS_CSV = "anchor,closer,farther,participant,site\nx,y,z,ann,north\ny,x,z,bob,south\nz,x,y,ann,north\n"


def fit_tastes(views, answers=80, seed=0):
    data = judged_dataset(views, answers, np.random.default_rng(seed))
    model = learn(data, Settings(loss="logistic", tol=1e-3))
    return model, Tastes.of(model, data)


@pytest.mark.parametrize("angle", [0, np.pi / 4])
def test_group_metrics_are_recovered_in_any_direction(true_points, angle):
    rotated_points = true_points @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    views = {"a": rotated_points * [1.2, 0.5], "b": rotated_points * [0.5, 1.2]}
    model, tastes = fit_tastes(10 * list(views.values()), 200)
    assert tastes.p_value(GROUP_BY_JUDGE, 199) == 1 / 200

    def compute_correlation(embedding, group):
        return np.corrcoef(pdist(embedding.coordinates), pdist(views[group]))[0, 1]

    for group, taste in tastes.of_groups(GROUP_BY_JUDGE).items():
        assert (taste.judge_count, taste.answer_count) == (10, 2000)
        assert compute_correlation(taste(model.embedding), group) > compute_correlation(model.embedding, group) + 0.03
    judge_correlations = [
        compute_correlation(taste(model.embedding), GROUP_BY_JUDGE[judge])
        for judge, taste in tastes.of_judges().items()
    ]
    assert (
        np.mean(judge_correlations) > np.mean([compute_correlation(model.embedding, group) for group in views]) + 0.02
    )


def test_permutation_test_controls_the_type_1_error_rate(true_points):
    rng = np.random.default_rng(0)
    _, tastes = fit_tastes([true_points * np.exp(0.4 * rng.normal(size=2)) for _ in GROUP_BY_JUDGE])
    assignments = [
        dict(zip(GROUP_BY_JUDGE, rng.permutation(list(GROUP_BY_JUDGE.values())), strict=True)) for _ in range(100)
    ]
    assert (
        0.1
        < np.mean([tastes.p_value(assignment, 19, seed) <= 0.2 for seed, assignment in enumerate(assignments)])
        < 0.3
    )


def test_low_discrimination_does_not_change_axis_weights(true_points):
    _, tastes = fit_tastes(10 * [true_points, 0.5 * true_points], 200)
    assert np.array([taste.weights[:2] for taste in tastes.of_judges().values()]) == pytest.approx(1, abs=0.1)


def test_permutation_test_requires_two_groups(true_points):
    _, tastes = fit_tastes(2 * [true_points])
    with pytest.raises(InputError, match="two or more groups"):
        tastes.p_value({"j0": "a"})


def test_groups_are_read_from_judges_csv_or_a_comparison_column(make_folder):
    data = load_data(make_folder(triplets=TRIPLETS_CSV, judges="Who\n\nSubject;Group\nann;Old\nbob;old\ncy;\n"))
    assert read_groups(data) == {"ann": "Old", "bob": "Old"}
    assert read_groups(data, "Site", only=["SOUTH"]) == {"bob": "south"}
    with pytest.raises(InputError, match="no group 'east'"):
        read_groups(data, "site", ["east"])
    with pytest.raises(InputError, match="columns judge,age"):
        read_groups(data, "age")
    with pytest.raises(InputError, match="row 5: judge 'bob' is in both"):
        read_groups(load_data(make_folder(triplets=TRIPLETS_CSV + "x,y,z,bob,north\n")), "site")
