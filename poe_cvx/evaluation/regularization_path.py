"""The regularisation path: the certified optimum at each gamma, from the one at which W = 0."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from poe_cvx.certificate import Multipliers
from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.files.atomic_write import write_atomically
from poe_cvx.files.output_paths import CHART_FORMAT, check_suffix
from poe_cvx.model.fitting import Fit, fit_embedding
from poe_cvx.program.problem import Problem
from poe_cvx.solvers.solution import Incumbent
from poe_cvx.study import Study

DEFAULT_STEP_COUNT = 10
# The default path ends at the lesser of these fractions of gamma_max and of the default gamma.
GAMMA_MAX_FRACTION, DEFAULT_GAMMA_FRACTION = 0.1, 0.5


@dataclass(frozen=True)
class PathStep:
    """The solution at one gamma. The field names are JSON keys.

    Attributes
    ----------
    gamma, objective, bound, gap : float
    certified : bool
    ranks : dict of str to int
        The rank of each kernel's W.
    prior_weights : dict of str to float
    support_count : int
        The number of the program's comparisons with a positive multiplier.
    training_accuracy : float
        The weighted fraction of the program's observed comparisons that are satisfied.
    """

    gamma: float
    objective: float
    bound: float
    gap: float
    certified: bool
    ranks: dict[str, int]
    prior_weights: dict[str, float]
    support_count: int
    training_accuracy: float

    @classmethod
    def from_fit(cls, fit: Fit) -> "PathStep":
        solution, embedding = fit.solution, fit.training_embedding
        accuracy = fit.prepared.observed_comparisons.compute_accuracy(embedding.coordinates, embedding.offsets)
        return cls(
            gamma=fit.prepared.problem.gamma,
            objective=solution.certificate.objective,
            bound=solution.certificate.bound,
            gap=solution.certificate.gap,
            certified=solution.certified,
            ranks=dict(zip(fit.prepared.ensemble.parts, map(len, solution.factors), strict=False)),
            prior_weights=fit.map.prior_weights,
            support_count=int(np.count_nonzero(solution.multipliers.alpha > 0)),
            training_accuracy=accuracy,
        )


@dataclass(frozen=True)
class RegularizationPath:
    """The result of `solve_path`. The field names are JSON keys.

    Attributes
    ----------
    gamma_max : float
        The gamma from which W = 0 is optimal, with every prior's weight at 0.
    default_gamma : float
        The default gamma at this `beta`.
    beta : float
    n_constraints : int
    path : list of PathStep
        In order of decreasing gamma, each with gamma, objective, bound, gap, certified, ranks, prior_weights,
        support_count and training_accuracy.
    synthetic : bool
    """

    gamma_max: float
    default_gamma: float
    beta: float
    n_constraints: int
    path: list[PathStep]
    synthetic: bool

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON of `path`."""
        return asdict(self)

    def save_plot(self, path: str | Path) -> None:
        """Plot the objective, the ranks and the support against gamma.

        Parameters
        ----------
        path : str or Path
            A .png, .svg or .pdf file.
        """
        from matplotlib.figure import Figure  # slow to import

        check_suffix(path, CHART_FORMAT)
        figure = Figure(figsize=(11, 3.8), layout="constrained")
        objective_axes, rank_axes, support_axes = panels = figure.subplots(1, 3, sharex=True)
        gammas = [step.gamma for step in self.path]
        objective_axes.plot(gammas, [step.objective for step in self.path], "o-", ms=4)
        if uncertified := [(step.gamma, step.objective) for step in self.path if not step.certified]:
            objective_axes.plot(*np.transpose(uncertified), "x", color="C3", ms=10, label="Not certified")
            objective_axes.legend(frameon=False)
        names = list(self.path[0].ranks)
        lines = [rank_axes.plot(gammas, [step.ranks[name] for step in self.path], "o-", ms=4)[0] for name in names]
        rank_axes.legend(lines, [name.replace("$", r"\$") for name in names], frameon=False)
        support_axes.plot(gammas, [step.support_count for step in self.path], "o-", ms=4)
        for axes, label in zip(panels, ("Objective", "Rank of W", "Comparisons with a multiplier"), strict=True):
            axes.axvline(self.default_gamma, color="0.5", linestyle=":")
            axes.set(xscale="log" if min(gammas) > 0 else "linear", xlabel="gamma", ylabel=label)
            axes.spines[["top", "right"]].set_visible(False)
        for axes in (rank_axes, support_axes):
            axes.locator_params("y", integer=True)
        data_note = " on synthetic data" if self.synthetic else ""
        title = f"Regularisation path{data_note}, at beta = {self.beta:.4g}. The dotted line is the default gamma."
        figure.suptitle(title, fontsize="medium")
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path, dpi=100)


def solve_path(
    study: Study, gammas: Sequence[float] | None = None, progress: ProgressCallback | None = None
) -> RegularizationPath:
    """Solve the study's program at each gamma, from the largest, with warm starts. beta and the kernels stay fixed.

    Parameters
    ----------
    study : Study
    gammas : sequence of float, optional
        By default, ten geometrically spaced values from the gamma at which W = 0 to below the default gamma.
    progress : callable, optional
        Called with (label, done, total).

    Returns
    -------
    RegularizationPath

    Raises
    ------
    InputError
        If a gamma is invalid, the study's settings give `gamma` or `rank`, or W = 0 is optimal at every gamma.
    """
    for name in ("gamma", "rank"):
        if getattr(study.settings, name) is not None:
            raise InputError(Parameter(name), " does not apply to a path, which is set by ", Parameter("gammas"))
    prepared = study.training_study.pose()
    base = prepared.problem
    gamma_max = compute_gamma_max(base)
    if gammas is None:
        if not gamma_max:
            raise InputError("W = 0 is optimal at every gamma, since no kernel favours the comparisons; use others")
        last_gamma = min(GAMMA_MAX_FRACTION * gamma_max, DEFAULT_GAMMA_FRACTION * base.gamma)
        gammas = np.geomspace(gamma_max, last_gamma, DEFAULT_STEP_COUNT).tolist()
    problems = [replace(base, gamma=float(gamma)) for gamma in sorted(set(gammas), reverse=True)]
    if not problems:
        raise InputError(Parameter("gammas"), " is empty; give at least one value")
    steps, start = [], None
    for problem in problems:
        step = replace(prepared.with_settings(gamma=problem.gamma), problem=problem)
        if problem.gamma >= gamma_max:  # at gamma_max itself, a solver could return another optimum than W = 0
            incumbent = Incumbent(problem, step.settings.tol or 0.0)
            incumbent.update(problem.make_zero_factors(), _compute_zero_multipliers(problem))
            fit = Fit(step, incumbent.to_solution())
        else:
            fit = fit_embedding(step, start)
            start = fit.solution
        steps.append(PathStep.from_fit(fit))
        if progress:
            progress("Solving, gammas", len(steps), len(problems))
    return RegularizationPath(gamma_max, base.gamma, base.beta, len(base.comparisons), steps, study.synthetic)


def compute_gamma_max(problem: Problem) -> float:
    """Return the least gamma at which the multipliers of W = 0 are dual feasible, so that W = 0 is optimal."""
    no_bounded_codes = np.empty(0, dtype=np.int64)
    alpha = _compute_zero_multipliers(problem).alpha
    pairs, constraint_matrix = problem.build_constraint_matrix(no_bounded_codes)
    pair_weights = constraint_matrix.T @ alpha
    prior_gradients = -problem.compute_prior_coefficients(no_bounded_codes) @ alpha
    thresholds = [gradient / prior.kappa for gradient, prior in zip(prior_gradients, problem.priors, strict=True)]
    for kernel in problem.kernels:  # S = gamma I - R'(2n H - L) R
        HR = kernel.root - kernel.root.mean(axis=0)
        M = HR.T @ (problem.variance_coefficient * HR - pairs.apply_laplacian(pair_weights, HR))
        if problem.diagonal:
            R = kernel.root[kernel.root.any(axis=1)]
            thresholds += ((R @ M * R).sum(axis=1) / np.square(R).sum(axis=1)).tolist()
        else:
            thresholds += np.linalg.eigvalsh(M)[-1:].tolist()
    return float(max([0.0, *thresholds]))


def _compute_zero_multipliers(problem: Problem) -> Multipliers:
    """Return alpha_c = beta w_c loss'(m_c). The hinge's slope at a zero margin is taken as 1."""
    slopes = problem.loss.compute_derivatives(problem.comparisons.margins) if problem.loss.is_smooth else 1.0
    return Multipliers.from_alpha(problem.slack_costs * slopes)
