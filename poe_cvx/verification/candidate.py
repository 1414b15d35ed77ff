"""Scoring of another solver's W against a model's program and its proved upper bound."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from poe_cvx.certificate import Certificate, ObjectiveTerms, repair_multipliers
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.memory import check_memory
from poe_cvx.export import SUMMARY_FILENAME, make_array_filename
from poe_cvx.model import Model
from poe_cvx.program.kernel_matrix import SYMMETRY_RTOL
from poe_cvx.program.pairs import convert_gram_to_distances
from poe_cvx.program.problem import Problem
from poe_cvx.solvers.solution import compute_psd_root

FEASIBILITY_RTOL = 1e-7  # round-off allowed in a dense W, relative to its largest eigenvalue and to Delta
DENSE_ARRAY_COUNT = 6  # n x n arrays in memory besides the candidate
SEARCHED_SCALES = 2.0 ** np.arange(-80, 81)


@dataclass(frozen=True)
class CandidateScore:
    """The result of `score_candidate`. The field names are JSON keys.

    Attributes
    ----------
    candidate_objective : float
        variance - slack - trace at W as given, with the least slacks. If W is infeasible, it may exceed `bound`.
    variance, slack, trace : float
        The three terms, as in `Certificate`.
    bound : float
        The model's upper bound, recomputed from its multipliers.
    candidate_gap : float
        The relative gap between `candidate_objective` and `bound`.
    feasible : bool
        Whether `violations` is empty.
    violations : list of str
        A description of each constraint that W violates by more than round-off.
    least_eigenvalues : dict of str to float
        The least eigenvalue of each kernel's W.
    max_distance : float
        The largest d(i,j).
    delta_excess : float
        How far `max_distance` is past Delta; 0 if it is not, or if there is no Delta.
    best_scale : float
        The feasible t with the best objective of t W+, where W+ is the projection of W on the program's cone.
    rescaled_objective, rescaled_gap : float
        The objective and the gap of that point, which is always feasible.
    prior_weights : dict of str to float
        The priors' weights that were scored with W.
    """

    candidate_objective: float
    variance: float
    slack: float
    trace: float
    bound: float
    candidate_gap: float
    feasible: bool
    violations: list[str]
    least_eigenvalues: dict[str, float]
    max_distance: float
    delta_excess: float
    best_scale: float
    rescaled_objective: float
    rescaled_gap: float
    prior_weights: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON of `verify --candidate`."""
        return asdict(self)


class _DenseRay(NamedTuple):
    """The multiples t W of a dense W, which need not be semidefinite and so may have no factor."""

    problem: Problem
    variance: float
    trace: float
    distance_differences: FloatArray
    max_distance: float

    @classmethod
    def from_metrics(cls, problem: Problem, metrics: Sequence[FloatArray], prior_weights: FloatArray) -> "_DenseRay":
        distances, trace = np.zeros((problem.n, problem.n)), 0.0
        for kernel, W in zip(problem.kernels, metrics, strict=True):
            RWR, HR = kernel.root.T @ W @ kernel.root, kernel.root - kernel.root.mean(axis=0)
            distances += convert_gram_to_distances(HR @ RWR @ HR.T)
            trace += problem.gamma * np.trace(RWR)
        variance = float(distances.sum()) if problem.delta else 0.0
        for prior, weight in zip(problem.priors, prior_weights, strict=True):
            distances += weight * prior.to_dense()
        a, b, c, d = problem.comparisons.pairs.T
        trace += float(problem.prior_costs @ prior_weights)
        return cls(problem, variance, float(trace), distances[c, d] - distances[a, b], float(distances.max()))

    def compute_terms(self, t: float) -> ObjectiveTerms:
        slack = self.problem.compute_slack_term(t * self.distance_differences)
        return ObjectiveTerms(t * self.variance, slack, t * self.trace)

    def find_best_scale(self) -> float:
        """Maximise the concave objective of t W: on a geometric grid, and then between the best point's neighbours."""
        from scipy.optimize import minimize_scalar  # slow to import

        delta = self.problem.delta
        max_scale = delta / self.max_distance if delta and self.max_distance > 0 else np.inf

        def compute_cost(t: float) -> float:
            variance, slack, trace = self.compute_terms(t)
            return slack + trace - variance

        scales = np.r_[1.0, 0.0, SEARCHED_SCALES] * min(1.0, max_scale)  # of tied scales, the first is chosen
        t = min(np.minimum(scales, max_scale), key=compute_cost)
        refined = minimize_scalar(compute_cost, bounds=(t / 2, min(2 * t, max_scale)), options={"xatol": 1e-12 * t})
        return float(min(t, refined.x, key=compute_cost))


def score_candidate(
    model: Model, candidate: str | Path | Mapping[str, ArrayLike], prior_weights: Mapping[str, float] | None = None
) -> CandidateScore:
    """Evaluate somebody else's W in a model's program, and compare it with the model's upper bound.

    Parameters
    ----------
    model : Model
    candidate : str, Path, or mapping of str to array-like
        W of shape (n_items, n_items) by kernel name, or a directory with a file W_NAME.npy for each kernel. Each W
        is for the kernel K that `export_model` writes.
    prior_weights : mapping of str to float, optional
        The weight of each prior, by source name. By default, those in the directory's model.json, or else the model's.

    Returns
    -------
    CandidateScore
        An infeasible W is reported there, and raises nothing.

    Raises
    ------
    InputError
        If a W is missing, has the wrong shape, is not symmetric or is not finite, or a prior's weight is invalid.

    Examples
    --------
    >>> from poe_cvx import Settings, learn, load_data
    >>> model = learn(load_data(), Settings("tag"))
    >>> score = score_candidate(model, {"tag": np.zeros((240, 240))})
    >>> score.feasible, score.candidate_gap > 0.01
    (True, True)
    """
    problem, names = model.problem, list(model.ensemble.parts)
    required_bytes = (DENSE_ARRAY_COUNT + 2 * len(names)) * 8 * problem.n**2
    check_memory(required_bytes, f"scoring a dense W of {problem.n:,} items", "use fewer items")
    if isinstance(candidate, Mapping):
        if set(candidate) != set(names):
            raise InputError(f"candidate has the keys {list(candidate)}; expected the kernel names {names}")
        metrics = [_validate_metric(candidate[name], f"W of kernel {name}", problem.n) for name in names]
    else:
        metrics = [_read_metric(Path(candidate) / make_array_filename(f"W_{name}"), problem.n) for name in names]
        if prior_weights is None and problem.priors:
            prior_weights = _read_prior_weights(Path(candidate) / SUMMARY_FILENAME)
    weight_by_source = _validate_prior_weights(prior_weights, model.map.prior_weights)
    weights = np.array(list(weight_by_source.values()))

    with np.errstate(over="ignore", invalid="ignore"):
        ray = _DenseRay.from_metrics(problem, metrics, weights)
        if not np.isfinite(ray.compute_terms(1.0)).all():
            raise InputError("the candidate's objective overflows; scale W down")
        roots = [compute_psd_root(W, problem.diagonal) for W in metrics]
        projected_ray = _DenseRay.from_metrics(problem, [root @ root.T for root in roots], weights)
        best_scale = projected_ray.find_best_scale()
    bound = repair_multipliers(problem, model.solution.multipliers).bound
    given = Certificate(*ray.compute_terms(1.0), bound, problem.tie_cost)
    rescaled = Certificate(*projected_ray.compute_terms(best_scale), bound, problem.tie_cost)

    violations, least_eigenvalues = [], {}
    for name, kernel, W in zip(names, problem.kernels, metrics, strict=True):
        eigenvalues = np.linalg.eigvalsh(W)
        least_eigenvalues[name] = float(eigenvalues[0])
        # A large component in the null space of K could hide a negative eigenvalue of W that changes distances.
        if _is_indefinite(eigenvalues) or _is_indefinite(np.linalg.eigvalsh(kernel.root.T @ W @ kernel.root)):
            violations.append(f"W of kernel {name} is not positive semidefinite")
        if problem.diagonal and np.abs(W - np.diag(W.diagonal())).max() > FEASIBILITY_RTOL * np.abs(W).max():
            violations.append(f"W of kernel {name} is not diagonal")
    delta_excess = max(0.0, ray.max_distance - (problem.delta or np.inf))
    if problem.delta and delta_excess > FEASIBILITY_RTOL * problem.delta:
        violations.append(f"the largest distance is {delta_excess:.6g} past Delta = {problem.delta:.6g}")
    return CandidateScore(
        candidate_objective=given.objective,
        variance=given.variance,
        slack=given.slack,
        trace=given.trace,
        bound=bound,
        candidate_gap=given.gap,
        feasible=not violations,
        violations=violations,
        least_eigenvalues=least_eigenvalues,
        max_distance=ray.max_distance,
        delta_excess=delta_excess,
        best_scale=best_scale,
        rescaled_objective=rescaled.objective,
        rescaled_gap=rescaled.gap,
        prior_weights=weight_by_source,
    )


def _is_indefinite(eigenvalues: FloatArray) -> bool:
    return bool(eigenvalues.min(initial=0) < -FEASIBILITY_RTOL * eigenvalues.max(initial=0))


def _read_metric(path: Path, item_count: int) -> FloatArray:
    if not path.is_file():
        raise InputError(f"{path} does not exist; save each kernel's W under the name that export gives it")
    try:
        array = np.lib.format.open_memmap(path, "r")  # so that the shape is checked before the data is read
    except ValueError as error:
        raise InputError(f"{path} is not a complete .npy array of numbers; write it with numpy.save") from error
    return _validate_metric(array, str(path), item_count)


def _validate_metric(matrix: ArrayLike, label: str, item_count: int) -> FloatArray:
    W = np.asarray(matrix)
    if W.shape != (item_count, item_count):
        remedy = "if it is the factor N, give W = N'N" if W.shape[1:] == (item_count,) else "see export's W"
        raise InputError(f"{label} has shape {W.shape}; expected {(item_count, item_count)}; {remedy}")
    if W.dtype.kind not in "iuf":
        raise InputError(f"{label} has dtype {W.dtype}; expected real numbers")
    W = np.array(W, dtype=float)
    if not np.isfinite(W).all():
        row, column = np.argwhere(~np.isfinite(W))[0]
        raise InputError(
            f"{label} has {W[row, column]} at [{row}, {column}]; every entry must be finite, not NaN or inf"
        )
    if np.abs(W - W.T).max() > SYMMETRY_RTOL * np.abs(W).max():
        raise InputError(f"{label} is not symmetric; give W = N'N, or average W with its transpose")
    return W / 2 + W.T / 2


def _read_prior_weights(path: Path) -> dict[str, float] | None:
    if not path.exists():
        return None
    try:
        return {name: float(prior["weight"]) for name, prior in json.loads(path.read_bytes())["priors"].items()}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f'{path} needs {{"priors": {{NAME: {{"weight": NUMBER}}}}}}; correct or delete it') from error


def _validate_prior_weights(weights: Mapping[str, float] | None, defaults: dict[str, float]) -> dict[str, float]:
    if weights is None:
        return defaults
    if set(weights) != set(defaults) or not all(0 <= weight < np.inf for weight in weights.values()):
        raise InputError(f"the prior weights are {dict(weights)}; expected a finite number >= 0 for {list(defaults)}")
    return {name: float(weights[name]) for name in defaults}
