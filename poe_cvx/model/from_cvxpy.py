"""The conversion of a modified CVXPY program's solution to a `Model`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from poe_cvx.certificate import PrimalRay, certify
from poe_cvx.common.errors import InputError
from poe_cvx.model.mapping import LearnedMap
from poe_cvx.model.model import Model
from poe_cvx.solvers.solution import Solution, truncate_to_principal_axes

if TYPE_CHECKING:
    from poe_cvx.solvers.programs import CvxpyProgram

AXIS_RTOL = 1e-8  # an axis with less than this fraction of the total variance is the backend's round-off


def make_model(program: "CvxpyProgram", template: Model) -> Model:
    """Return an uncertified model with the solution of a CVXPY program, which may have been modified.

    Parameters
    ----------
    program : CvxpyProgram
        `verbatim` or `reduced` of `template.problem`, after a solve. If a distance exceeds its Delta, all distances
        are scaled down to meet it.
    template : Model
        Supplies the items, kernels and settings.

    Returns
    -------
    Model
        With the program's current beta, gamma and Delta, and ``solution.stopped == "modified"``. Its certificate
        bounds the unmodified program at those values.

    Raises
    ------
    InputError
        If `program` has no solution or is of another problem, or if `template` is a catalogue.
    """
    if program.source is not template.problem:
        raise InputError("program was built from another problem; build it from template.problem")
    if template.catalogue:
        raise InputError("template has items outside its problem; learn it on the compared items only")
    if program.distances.value is None:
        raise InputError(f"program has no solution (status {program.problem.status}); solve a feasible program first")
    beta, gamma = float(np.asarray(program.beta.value)), float(np.asarray(program.gamma.value))
    delta = None if program.delta is None else float(np.asarray(program.delta.value))
    problem = replace(template.problem, beta=beta, gamma=gamma, delta=delta)

    factors = program.get_factors()
    threshold = AXIS_RTOL * np.square(problem.place(factors)).sum()
    kernel_factors = (
        truncate_to_principal_axes(kernel, factor, problem, threshold)
        for kernel, factor in zip(problem.kernels, factors, strict=False)
    )
    factors = *kernel_factors, *factors[len(problem.kernels) :]
    scale = min(1.0, PrimalRay(problem, factors).max_scale)
    factors, multipliers = tuple(np.sqrt(scale) * factor for factor in factors), program.get_multipliers()
    certificate = certify(problem, factors, multipliers)
    solution = Solution(factors, multipliers, certificate, "modified CVXPY program", 0, 0.0, "modified")
    settings = replace(template.settings, beta=beta, gamma=gamma, solver="sdp", rank=None)
    return replace(
        template,
        settings=settings if delta == template.problem.delta else replace(settings, delta=delta),
        problem=problem,
        solution=solution,
        rotations=LearnedMap(template.ensemble, factors).compute_principal_rotations(),
    )
