"""EM and the closed-form kernels, with numerical integration, SciPy and scikit-learn as oracles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from poe_cvx.audio.mixtures import Mixture, fit_hierarchy, fit_mixture
from poe_cvx.audio.similarity import (
    Gaussians,
    compute_log_product,
    compute_multinomial_kernel,
    compute_product_kernel,
    compute_symmetrised_kl,
)
from poe_cvx.tagger.word_mixtures import WordMixtures

SEEDS = st.integers(0, 2**32 - 1)
GRID_AXIS, GRID_STEP = np.linspace(-14, 14, 281, retstep=True)
GRID = np.stack(np.meshgrid(GRID_AXIS, GRID_AXIS), axis=-1).reshape(-1, 2)


def make_random_mixtures(rng, count, component_count, dimension_count):
    shape = (count, component_count, dimension_count)
    return Mixture(rng.dirichlet(np.ones(component_count), count), rng.normal(size=shape), rng.uniform(0.3, 2, shape))


def compute_component_log_densities(mixture, points):
    """Return log(weight * density), of shape (n_points, n_components)."""
    return np.log(mixture.weights) + norm.logpdf(points[:, None], mixture.means, np.sqrt(mixture.variances)).sum(axis=2)


def compute_mean_log_likelihood(mixture, points):
    return logsumexp(compute_component_log_densities(mixture, points.astype(float)), axis=1).mean()


@pytest.mark.parametrize("component_count", [1, 3])
def test_product_kernel_matches_numerical_integration(component_count):
    mixtures = make_random_mixtures(np.random.default_rng(component_count), 3, component_count, 2)
    sqrt_densities = np.array(
        [np.exp(compute_component_log_densities(mixtures.take(i), GRID) / 2).sum(axis=1) for i in range(3)]
    )
    integrals = sqrt_densities @ sqrt_densities.T * GRID_STEP**2
    np.testing.assert_allclose(np.exp(compute_log_product(mixtures.take(0), mixtures)), integrals[0], rtol=1e-7)
    norms = np.sqrt(integrals.diagonal())
    np.testing.assert_allclose(
        compute_product_kernel(mixtures, mixtures), integrals / np.outer(norms, norms), rtol=1e-7
    )


def test_log_product_does_not_underflow_in_39_dimensions():
    pair = make_random_mixtures(np.random.default_rng(0), 2, 1, 39)
    sqrt_densities = np.sqrt(norm.pdf(GRID_AXIS, pair.means[:, 0, :, None], np.sqrt(pair.variances[:, 0, :, None])))
    expected = np.log((sqrt_densities[0] * sqrt_densities[1]).sum(axis=1) * GRID_STEP).sum()
    assert compute_log_product(pair.take(0), pair)[1] == pytest.approx(expected)
    distant_mixture = Mixture(np.ones(1), pair.means[0] + 100, pair.variances[0])
    assert compute_log_product(distant_mixture, pair)[0] == pytest.approx(-(100**2 / 8 / pair.variances[0]).sum())


@given(SEEDS)
def test_product_kernel_is_positive_semidefinite(seed):
    mixtures = make_random_mixtures(np.random.default_rng(seed), 5, 3, 4)
    kernel = compute_product_kernel(mixtures, mixtures)
    assert np.linalg.eigvalsh(kernel).min() > -1e-12


@given(SEEDS, st.sampled_from([1e-3, 1, 1e4]))
def test_product_kernel_rows_are_scale_invariant(seed, scale):
    mixtures = make_random_mixtures(np.random.default_rng(seed), 5, 3, 4)
    kernel = compute_product_kernel(mixtures, mixtures)
    scaled = Mixture(mixtures.weights, mixtures.means * scale, mixtures.variances * scale**2)
    np.testing.assert_allclose(compute_product_kernel(scaled.take([3, 1]), scaled), kernel[[3, 1]], rtol=1e-9)


def test_symmetrised_kl_matches_numerical_integration():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(3, 2, 2)) * 0.7
    gaussians = Gaussians(rng.normal(size=(3, 2)), factors @ factors.transpose(0, 2, 1) + 0.3 * np.eye(2))
    log_densities = [multivariate_normal.logpdf(GRID, *parameters) for parameters in zip(*gaussians, strict=True)]
    expected = [
        [((np.exp(p) - np.exp(q)) * (p - q)).sum() * GRID_STEP**2 for q in log_densities] for p in log_densities
    ]
    np.testing.assert_allclose(compute_symmetrised_kl(gaussians, gaussians), expected, atol=1e-6)


def test_multinomial_kernel_matches_sum_over_counts():
    from scipy.stats import binom

    counts = np.arange(76)
    expected = np.sqrt(binom.pmf(counts, 75, 0.3) * binom.pmf(counts, 75, 0.45)).sum()
    assert compute_multinomial_kernel(np.array([[0.3, 0.7]]), np.array([[0.45, 0.55]]), 75)[0, 0] == pytest.approx(
        expected
    )


@pytest.mark.slow
def test_em_likelihood_matches_scikit_learn():
    from sklearn.mixture import GaussianMixture

    rng = np.random.default_rng(0)
    assignments = rng.choice(3, 9000, p=[0.2, 0.3, 0.5])
    points = rng.normal(
        np.array([[0, 0], [5, 1], [1, 6]])[assignments], np.array([[1, 2], [1, 0.5], [1.5, 1]])[assignments]
    )
    reference = GaussianMixture(3, covariance_type="diag", tol=1e-6, n_init=2, random_state=0).fit(points)
    mixture = fit_mixture(points, 3, seed=0)
    assert compute_mean_log_likelihood(mixture, points) == pytest.approx(reference.score(points), abs=2e-3)
    np.testing.assert_allclose(np.sort(mixture.weights), [0.2, 0.3, 0.5], atol=0.02)


@given(SEEDS, st.integers(1, 6))
def test_hierarchy_preserves_weighted_moments_of_children(seed, component_count):
    rng = np.random.default_rng(seed)
    children, child_weights = make_random_mixtures(rng, 4, 3, 2), rng.uniform(0.05, 1, 4)
    parent = fit_hierarchy(children, child_weights, component_count, seed)
    component_weights = child_weights[:, None] * children.weights / child_weights.sum()
    for moment in (lambda mixture: mixture.means, lambda mixture: mixture.means**2 + mixture.variances):
        np.testing.assert_allclose(
            parent.weights @ moment(parent), np.tensordot(component_weights, moment(children)), atol=1e-4
        )


def test_hierarchy_is_fixed_point_of_vasconcelos_updates(monkeypatch):
    monkeypatch.setattr("poe_cvx.audio.mixtures.EM_TOLERANCE", 0)
    rng = np.random.default_rng(1)
    children, child_weights = make_random_mixtures(rng, 10, 4, 2), rng.uniform(0.1, 1, 10)
    children.means[:] *= 2
    parent = fit_hierarchy(children, child_weights, 2, seed=0)
    means, variances = children.means.reshape(-1, 2), children.variances.reshape(-1, 2)
    expected_log_densities = (
        compute_component_log_densities(parent, means) - np.log(parent.weights) - variances @ (0.5 / parent.variances).T
    )
    log_densities = 4 * children.weights.reshape(-1, 1) * expected_log_densities + np.log(parent.weights)
    responsibilities = np.exp(log_densities - logsumexp(log_densities, axis=1, keepdims=True))
    responsibilities *= (child_weights[:, None] * children.weights).reshape(-1, 1)
    np.testing.assert_allclose(parent.weights, responsibilities.sum(axis=0) / responsibilities.sum(), atol=1e-3)
    np.testing.assert_allclose(
        parent.means, responsibilities.T @ means / responsibilities.sum(axis=0)[:, None], atol=1e-3
    )


@given(SEEDS, st.integers(1, 12), st.sampled_from([0, 9999, 1e6]), st.sampled_from([0, 1e-3, 1, 100]))
def test_pitfall_24_offset_or_repeated_frames_give_floored_variances(seed, unique_count, offset, std):
    points = offset + std * np.random.default_rng(seed).normal(size=(unique_count, 3))
    frames = np.tile(points, (50, 1)).astype(np.float32)
    mixture = fit_mixture(frames, 8, seed)
    assert mixture.variances.min() >= 0.999e-6
    assert mixture.weights.sum() == pytest.approx(1)
    assert np.isfinite(compute_mean_log_likelihood(mixture, frames))


def test_pitfall_24_a_small_variance_survives_a_large_offset():
    frames = np.random.default_rng(0).normal(9999, np.sqrt(0.1), (5000, 1)).astype(np.float32)
    assert fit_mixture(frames, 1, 0).variances.item() == pytest.approx(frames.astype(float).var(), rel=1e-4)


def test_pitfall_25_scores_of_30000_frames_are_mean_log_likelihoods():
    rng = np.random.default_rng(0)
    words, frames = make_random_mixtures(rng, 2, 2, 39), rng.normal(0, 8, (30_000, 39))
    scores = WordMixtures(words.weights[:, None], words.means, words.variances).compute_log_likelihoods(frames)
    assert scores.max() < np.log(np.finfo(float).tiny)
    np.testing.assert_allclose(
        scores, [compute_mean_log_likelihood(words.take(word), frames) for word in range(2)], rtol=1e-5
    )
