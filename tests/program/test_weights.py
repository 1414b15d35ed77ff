"""The default beta, gamma, kernel scales, priors and implied comparisons."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poe_cvx import PartialOrderEmbedding
from poe_cvx.bench.synthetic import make_synthetic_problem
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.implied import make_implied_comparisons
from poe_cvx.program.prior import Prior
from poe_cvx.program.problem import Problem
from poe_cvx.program.weights import NoiseModel
from poe_cvx.solvers import solve

pytestmark = pytest.mark.filterwarnings("ignore:no comparison links")


def sample_triplets(points, triplet_count, rng):
    rows = np.array([rng.choice(len(points), 3, replace=False) for _ in range(triplet_count)])
    return np.where(
        Comparisons.from_rows(rows).compute_distance_differences(points)[:, None] > 0, rows, rows[:, [0, 2, 1]]
    )


@given(st.integers(0, 2**32 - 1), st.integers(4, 10), st.booleans(), st.booleans(), st.sampled_from([0.2, 1.0]))
@pytest.mark.slow
def test_small_separable_problem_is_fitted_exactly(seed, n, variance, uses_identity, sampled_fraction):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(n, 3)) * [1, 1, 3]  # the feature of largest variance is irrelevant
    all_comparisons = Comparisons.from_rows(list(itertools.permutations(range(n), 3)))
    differences = all_comparisons.compute_distance_differences(features[:, :2])
    separable_indices = rng.permutation(np.flatnonzero(differences > 0.1 * differences.max()))
    rows = all_comparisons.pairs[separable_indices[: int(np.ceil(sampled_fraction * len(separable_indices)))]]
    estimator = PartialOrderEmbedding(None if uses_identity else features, n_items=n, variance=variance).fit(rows)
    assert estimator.certified_
    assert estimator.score(rows) == 1


@pytest.mark.parametrize("variance", [True, False])
@pytest.mark.parametrize(
    ("kernel_scales", "weight"), [((1e-9, 1e-9), 1), ((1e6, 1e-3), 1), ((1, 1), 1e3), ((1, 1), 0.01)]
)
def test_default_fit_is_invariant_to_input_scales(variance, kernel_scales, weight):
    problem = make_synthetic_problem(30, 200, n_features=6)
    grams, rows = [kernel.to_dense() for kernel in problem.kernels], problem.comparisons.pairs
    expected = PartialOrderEmbedding(kernels=grams, variance=variance).fit(rows).decision_function(rows)
    estimator = PartialOrderEmbedding(
        kernels=[scale * gram for scale, gram in zip(kernel_scales, grams, strict=True)], variance=variance
    )
    scaled = estimator.fit(rows, sample_weight=np.full(len(rows), weight)).decision_function(rows)
    assert expected.any()
    assert scaled == pytest.approx(expected, abs=0.02 * np.abs(expected).max())


def test_random_responses_give_nonzero_w_only_below_noise_floor():
    problem, rng = (
        make_synthetic_problem(60, 2000, n_kernels=1, n_features=30, variance=False),
        np.random.default_rng(1),
    )
    pairs = problem.comparisons.pairs
    random_comparisons = Comparisons.from_rows(
        np.where(rng.random((len(pairs), 1)) < 0.5, pairs, pairs[:, [2, 3, 0, 1]])
    )
    noise_floor = NoiseModel(random_comparisons, 60).estimate_floor(problem.kernels[0])
    ranks = [
        len(solve(Problem(problem.kernels, random_comparisons, 1, fraction * noise_floor, None)).factors[0])
        for fraction in (0.5, 1.5)
    ]
    assert ranks[0] > ranks[1] == 0


@pytest.fixture(scope="module")
def noise_floors():
    """The noise floor with unit weights, with nearly all weights 4, and with those weights expanded into duplicates."""
    problem = make_synthetic_problem(40, 500, n_kernels=1, variance=False)
    (kernel,), pairs = problem.kernels, problem.comparisons.pairs
    counts = np.r_[1, np.full(len(pairs) - 1, 4)]
    variants = (
        Comparisons.from_rows(pairs),
        Comparisons.from_rows(pairs, counts),
        Comparisons.from_rows(pairs.repeat(counts, axis=0)),
    )
    return [NoiseModel(comparisons, 40).estimate_floor(kernel) for comparisons in variants]


def test_noise_floor_treats_integer_weights_as_duplicates(noise_floors):
    _, weighted, duplicated = noise_floors
    assert weighted == pytest.approx(duplicated)


def test_noise_floor_grows_as_square_root_of_response_count(noise_floors):
    unweighted, weighted, _ = noise_floors
    assert weighted == pytest.approx(2 * unweighted, rel=0.02)


def test_minority_contradictions_do_not_remove_comparisons():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(30, 2))
    rows = sample_triplets(points, 1000, rng)
    estimator = PartialOrderEmbedding().fit(np.vstack([rows.repeat(29, axis=0), rows[:, [0, 2, 1]]]))
    assert estimator.score(sample_triplets(points, 300, rng)) > 0.85


@pytest.fixture(scope="module")
def noisy_data():
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(60, 3)), rng.normal(size=(60, 40))
    return signal, noise, sample_triplets(signal, 1500, rng), sample_triplets(signal, 500, rng)


@pytest.fixture(scope="module")
def estimator_with_noise_kernel(noisy_data):
    signal, noise, train, _ = noisy_data
    return PartialOrderEmbedding(kernels={"signal": signal @ signal.T, "noise": 1e6 * noise @ noise.T}).fit(train)


def test_large_noise_kernel_does_not_reduce_accuracy(noisy_data, estimator_with_noise_kernel):
    *_, test = noisy_data
    assert estimator_with_noise_kernel.score(test) > 0.95


def test_noise_kernel_gets_no_prior(estimator_with_noise_kernel):
    assert estimator_with_noise_kernel.prior_weights_.keys() == {"signal"}


@pytest.mark.parametrize("noise_column_count", [2, 40])
def test_noise_column_in_large_units_does_not_reduce_accuracy(noisy_data, noise_column_count):
    signal, noise, train, test = noisy_data
    features = np.hstack([signal, noise[:, :noise_column_count]])
    column_scales = np.r_[[1] * (noise_column_count + 2), 1e4]
    baseline, score = (PartialOrderEmbedding(features * scale).fit(train).score(test) for scale in (1, column_scales))
    assert score > max(0.85, baseline - 0.02)


def sample_near_triplets(points, rng):
    nearest = np.argsort(np.square(points[:, None] - points).sum(axis=2))
    anchors = list(range(len(points))) * 10
    return [(a, *nearest[a, np.sort(rng.choice(np.arange(1, 12), 2, replace=False))]) for a in anchors]


def test_implied_comparisons_are_added_only_for_near_candidates():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(80, 4))
    assert PartialOrderEmbedding(points, tol=0.01).fit(sample_near_triplets(points, rng)).model_.n_implied
    assert not PartialOrderEmbedding(points, tol=0.01).fit(sample_triplets(points, 800, rng)).model_.n_implied


def test_adding_comparisons_preserves_earlier_implied_comparisons():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(80, 4))
    triplets, priors = sample_near_triplets(points, rng), [Prior(points / np.linalg.norm(points, axis=1)[:, None], 1.0)]
    earlier, later = (
        set(map(tuple, make_implied_comparisons(Comparisons.from_rows(rows), priors).pairs))
        for rows in (triplets[:99], triplets)
    )
    assert earlier < later


@pytest.mark.parametrize("as_kernels", [False, True])
def test_feature_that_ties_every_comparison_does_not_inflate_beta(as_kernels):
    rng = np.random.default_rng(0)
    points, never_compared = rng.normal(size=(60, 3)), (np.arange(60) >= 40)[:, None] * 1.0
    rows = sample_triplets(points[:40], 500, rng)
    sources = [features @ features.T if as_kernels else features for features in (points, never_compared)]
    baseline, combined = (
        PartialOrderEmbedding(**{"kernels" if as_kernels else "features": sources[:source_count]}).fit(rows)
        for source_count in (1, 2)
    )
    assert combined.certified_
    assert combined.model_.problem.beta < 10 * baseline.model_.problem.beta
    assert combined.score(rows) > 0.95
