"""End-to-end certificates on data directories, checked against Clarabel. POE_CVX_FOLDERS sets the number of seeds."""

import os
import warnings

import cvxpy as cp
import numpy as np
import pytest

from poe_cvx import DataWarning, InputError, Settings, Study, load_data
from poe_cvx.files.csv_writer import write_csv
from solvers.random_datasets import write_random_dataset

OSCILLATING_SEEDS = (922, 1137)  # the outer loop may oscillate on these, without the interior-point fallback
SEEDS = sorted({*range(int(os.environ.get("POE_CVX_FOLDERS", "30"))), *OSCILLATING_SEEDS})


def compute_clarabel_lower_bound(problem):
    """Return the objective of a feasible point from Clarabel, using the kernel roots and no change of variables.

    Every feasible point lies below a valid upper bound, so Clarabel's accuracy cannot fail a test. Its failure
    to return any point does, since the comparison would then check nothing.
    """
    (a, b, c, d), margins = problem.comparisons.pairs.T, problem.comparisons.margins
    i, j = np.triu_indices(problem.n, 1)
    roots = [kernel.root / (np.linalg.norm(kernel.root) or 1) for kernel in problem.kernels]
    trace_costs = [problem.gamma / (np.square(kernel.root).sum() or 1) for kernel in problem.kernels]
    if problem.diagonal:
        roots = [root @ root.T / np.linalg.norm(root, axis=1).clip(1e-9) for root in roots]
    sizes = [root.shape[1] for root in roots]
    variables = [
        cp.diag(cp.Variable(k, nonneg=True)) if problem.diagonal else cp.Variable((k, k), PSD=True) for k in sizes
    ]

    if problem.priors:
        variables.append(cp.diag(cp.Variable(len(problem.priors), nonneg=True)))

    def evaluate_program(metrics, xp):
        """Return the objective and all pairwise distances. `xp` is the cvxpy or numpy module."""
        weighted_priors = [(metrics[-1][q, q], prior) for q, prior in enumerate(problem.priors)]

        def compute_prior_distances(first, second):
            return sum(
                weight * (2 - 2 * (prior.unit_vectors[first] * prior.unit_vectors[second]).sum(axis=1))
                for weight, prior in weighted_priors
            )

        def compute_distances(first, second):
            differences = [root[first] - root[second] for root in roots]
            return sum(xp.sum(xp.multiply(D @ M, D), axis=1) for D, M in zip(differences, metrics, strict=False))

        distances = compute_distances(i, j)
        residuals = margins + compute_distances(a, b) + compute_prior_distances(a, b)
        residuals = residuals - compute_distances(c, d) - compute_prior_distances(c, d)
        logistic = cp.logistic if xp is cp else lambda values: np.logaddexp(0, values)
        slack = problem.slack_costs @ (logistic(residuals) if problem.loss.is_smooth else xp.maximum(residuals, 0))
        trace = sum(cost * xp.trace(M) for cost, M in zip(trace_costs, metrics, strict=False))
        trace += problem.gamma * sum(weight * prior.kappa for weight, prior in weighted_priors)
        variance = 2 * xp.sum(distances) if problem.delta else 0
        return variance - slack - trace, distances + compute_prior_distances(i, j)

    objective, distances = evaluate_program(variables, cp)
    program = cp.Problem(
        cp.Maximize(objective / problem.slack_costs.mean()), [distances <= problem.delta] if problem.delta else []
    )
    with warnings.catch_warnings(action="ignore"):
        program.solve("CLARABEL", accept_unknown=True)  # its last iterate is made feasible below
    assert program.status in cp.settings.SOLUTION_PRESENT, f"Clarabel returned no point: {program.status}"
    metrics = [vectors * values.clip(0) @ vectors.T for values, vectors in (np.linalg.eigh(M.value) for M in variables)]
    scale = problem.delta / max(problem.delta, evaluate_program(metrics, np)[1].max()) if problem.delta else 1
    return evaluate_program([scale * M for M in metrics], np)[0]


def learn_model(data_directory, **settings):
    """Learn a model. DataWarning is ignored, and every other warning, such as numpy's, is an error."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", DataWarning)
        return Study.prepare(load_data(data_directory), Settings(**settings)).learn()


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=pytest.mark.slow if seed >= 30 else ()) for seed in SEEDS])
def test_random_dataset_gets_valid_certificate(seed, tmp_path):
    """Every generated dataset is valid input, so an InputError fails. Default weights must also converge."""
    settings = write_random_dataset(seed, tmp_path)
    must_converge = not {"beta", "max_iter"} & set(settings)
    model = learn_model(tmp_path, **{"max_iter": 20_000 if must_converge else 2_000} | settings)
    certificate, reference_objective = model.solution.certificate, compute_clarabel_lower_bound(model.problem)
    sum_of_terms = certificate.variance + certificate.slack + certificate.trace
    assert reference_objective <= certificate.bound + 1e-7 * sum_of_terms
    assert model.solution.certified or not must_converge
    if model.solution.certified:
        assert certificate.bound - certificate.objective <= 1e-4 * sum_of_terms
        assert reference_objective - certificate.objective <= 1.01e-4 * certificate.gap_denominator


VALID_FILES = {"triplets": "anchor,closer,farther\na,b,c\n", "kernels__k": "id,a,b,c\na,2,1,0\nb,1,2,0\nc,0,0,2\n"}
VALID_SETTINGS = {"kernels": ("k",), "constraints": "order", "variance": False, "beta": 1.0, "gamma": 0.1}
# Each is one change to the valid input: (files, settings, a pattern of the error message).
INVALID_INPUTS = {
    "asymmetric kernel": ({"kernels__k": "id,a,b,c\na,2,1,0\nb,0,2,0\nc,0,0,2\n"}, {}, "symmetric"),
    "distance matrix as kernel": ({"kernels__k": "id,a,b,c\na,0,1,2\nb,1,0,2\nc,2,2,0\n"}, {}, "diagonal"),
    "empty partial order": ({"triplets": "anchor,closer,farther\na,b,c\na,c,b\n"}, {}, "votes"),
    "unknown kernel": ({}, {"kernels": ("nonexistent",)}, "nonexistent"),
    "zero gamma without variance": ({}, {"gamma": 0.0}, "gamma"),
}


def test_valid_control_input_is_certified(make_folder):
    assert learn_model(make_folder(**VALID_FILES), **VALID_SETTINGS).solution.certified


@pytest.mark.parametrize(("files", "settings", "pattern"), INVALID_INPUTS.values(), ids=INVALID_INPUTS)
def test_invalid_input_is_rejected(make_folder, files, settings, pattern):
    data_directory = make_folder(**VALID_FILES | files)
    with pytest.raises(InputError, match=pattern):
        learn_model(data_directory, **VALID_SETTINGS | settings)


@pytest.fixture
def separable_data(tmp_path):
    """Twelve points whose comparisons depend on two features. One kernel adds a third, 3e6 times as large."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(12, 3))
    d = np.square(points[:, None, 1:] - points[:, 1:]).sum(axis=2)
    triplets = [rng.choice(12, 3, replace=False).tolist() for _ in range(40)]
    triplets = [[a, b, c] if d[a, b] < d[a, c] else [a, c, b] for a, b, c in triplets]
    write_csv(tmp_path / "triplets.csv", ["anchor", "closer", "farther"], triplets)
    (tmp_path / "kernels").mkdir()
    for name, scales in {"ill_conditioned": [3e6, 1, 1], "well_conditioned": [0, 1, 1]}.items():
        gram = (points * scales) @ (points * scales).T
        rows = [[item, *row] for item, row in enumerate(gram.tolist())]
        write_csv(tmp_path / "kernels" / f"{name}.csv", ["id", *map(str, range(12))], rows)
    return tmp_path


LARGE_BETA_SETTINGS = {"kernels": ("identity",), "beta": 1e7, "gamma": 1, "loss": "hinge"}


def test_large_beta_does_not_certify_early_iterate(separable_data):
    assert not learn_model(separable_data, max_iter=30, **LARGE_BETA_SETTINGS).solution.certified


def test_large_beta_certifies_hard_margin_optimum(separable_data):
    solution = learn_model(separable_data, **LARGE_BETA_SETTINGS).solution
    reference_problem = learn_model(separable_data, **LARGE_BETA_SETTINGS | {"beta": 1e3}).problem
    assert solution.certified
    assert solution.certificate.objective == pytest.approx(compute_clarabel_lower_bound(reference_problem), rel=2e-4)


@pytest.mark.slow
def test_upper_bound_covers_eigenvalues_below_cutoff(separable_data):
    settings = {"variance": False, "beta": 1, "gamma": 0.1, "prior": False}
    reference = learn_model(separable_data, kernels=("well_conditioned",), **settings).solution
    solution = learn_model(separable_data, kernels=("ill_conditioned",), **settings).solution
    assert solution.certificate.objective < reference.certificate.objective <= solution.certificate.bound
    assert "eigenvalues below 1e-12" in solution.stop_message


@pytest.mark.parametrize("variance", [True, False])
@pytest.mark.parametrize(("beta", "gamma"), [(1e60, 1), (1e-60, 1), (1, 1e60), (1e200, 1e-200)])
def test_extreme_weights_give_correct_status_without_numpy_warnings(separable_data, variance, beta, gamma):
    model = learn_model(separable_data, kernels=("identity",), beta=beta, gamma=gamma, variance=variance, max_iter=300)
    assert model.solution.certified == (-1e-8 <= model.solution.certificate.gap <= 1e-4)
