from dataclasses import replace

import numpy as np
import pytest

from poe_cvx.common.errors import InputError
from poe_cvx.data.survey import Survey
from poe_cvx.inference import resample
from poe_cvx.inference.uncertainty import Regions, align_to_points
from poe_cvx.maps.layout import ItemMap
from poe_cvx.program.comparisons import merge_duplicates

ALL_PAIRS = np.triu_indices(20, 1)


def compute_mean_interval_width(study):
    _, low, high = resample(study, study.learn(), 10).compute_percentile_intervals(*ALL_PAIRS).T
    return (high - low).mean()


@pytest.fixture(scope="module")
def fitted(true_points, make_study):
    study = make_study([true_points] * 30, 50, rank=2)
    model = study.learn()
    return study, model, resample(study, model)


@pytest.mark.parametrize(("study_tol", "expected_tol"), [(None, 1e-3), (1e-7, 1e-3), (1e-2, 1e-2)])
def test_refit_tolerance_has_a_lower_bound(fitted, monkeypatch, study_tol, expected_tol):
    study, model, _ = fitted
    refit_settings = []
    monkeypatch.setattr(
        "poe_cvx.inference.uncertainty.refit_embeddings",
        lambda _, settings, *rest: refit_settings.append(settings) or [],
    )
    resample(replace(study, settings=replace(study.settings, tol=study_tol)), model)
    assert refit_settings[0].tol == expected_tol


@pytest.mark.slow
def test_resampling_by_judge_widens_intervals_for_heterogeneous_judges(true_points, make_study):
    rng = np.random.default_rng(1)
    study = make_study([true_points + 0.6 * rng.normal(size=true_points.shape) for _ in range(10)], 1500, rank=2)
    assert compute_mean_interval_width(study) > 1.5 * compute_mean_interval_width(
        replace(study, survey=Survey.from_comparisons(study.survey.comparisons))
    )


@pytest.mark.slow
def test_vote_counts_give_the_same_interval_width_as_repeated_rows(true_points, make_study):
    study = make_study([true_points[:8]], 4000, rank=2)
    votes = replace(study, survey=Survey.from_comparisons(merge_duplicates(study.survey.comparisons), weighted=True))
    widths = [
        np.diff(resample(variant, variant.learn()).compute_percentile_intervals(*np.triu_indices(8, 1))[:, 1:]).mean()
        for variant in (study, votes)
    ]
    assert widths[1] == pytest.approx(widths[0], rel=0.35)


def test_interval_contains_the_model_distance(fitted):
    _, model, uncertainty = fitted
    neighbour = model.embedding.neighbours("i3", 8)[-1]
    interval = uncertainty.interval("i3", neighbour.id)
    assert interval.low < interval.distance == pytest.approx(neighbour.distance)
    assert interval.distance < interval.high


def test_stability_is_the_fraction_of_resamples_that_retain_a_neighbour(fitted):
    _, model, uncertainty = fitted
    neighbor_sets = [{entry.id for entry in embedding.neighbours(4, 5)} for embedding in uncertainty.resamples]
    expected = [
        np.mean([entry.id in neighbor_ids for neighbor_ids in neighbor_sets])
        for entry in model.embedding.neighbours(4, 5)
    ]
    assert uncertainty.stability(5, "i4")[0].tolist() == uncertainty.stability(5)[4].tolist() == expected


@pytest.fixture(scope="module")
def rare_item_uncertainty(fitted):
    """The uncertainty and map points of a study in which item 0 has an eighth of its comparisons."""
    study, _, _ = fitted
    drop_mask = (study.survey.comparisons.pairs == 0).any(axis=1) & (np.arange(len(study.survey)) % 8 > 0)
    study = replace(study, survey=study.survey[~drop_mask])
    model = study.learn()
    return resample(study, model), ItemMap.of(model).points


def test_regions_contain_most_resamples(rare_item_uncertainty):
    uncertainty, points = rare_item_uncertainty
    regions = uncertainty.regions(points)
    assert (
        0.88
        < np.mean([regions.contains_points(align_to_points(fit.coordinates, points)) for fit in uncertainty.resamples])
        < 0.99
    )


def test_rarely_compared_item_has_the_largest_region(rare_item_uncertainty):
    uncertainty, points = rare_item_uncertainty
    assert uncertainty.regions(points).radii.prod(axis=1).argmax() == 0


def test_alignment_inverts_a_similarity_transform(true_points):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0][:2]
    assert align_to_points(3 * true_points @ rotation + 1, true_points) == pytest.approx(true_points)


def test_ellipse_major_axis_follows_its_angle():
    regions = Regions(np.zeros((2, 2)), np.array([[2.0, 0.1]] * 2), np.array([45.0, 45.0]))
    assert regions.contains_points(np.array([[1.0, 1.0], [1.0, -1.0]])).tolist() == [True, False]


def test_invalid_arguments_are_rejected(fitted):
    study, model, uncertainty = fitted
    with pytest.raises(InputError, match="two different"):
        uncertainty.interval("i1", 1)
    with pytest.raises(InputError, match="level"):
        resample(study, model, level=90)
    with pytest.raises(InputError, match="too few"):
        resample(replace(study, survey=study.survey[np.arange(5)]), model)
    with pytest.raises(InputError, match="different items"):
        resample(study.subset(np.arange(10)), model)
