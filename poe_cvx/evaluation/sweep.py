"""Test accuracy over a grid of beta and gamma, as in the paper."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray
from poe_cvx.common.paper_grid import PAPER_BETAS, PAPER_GAMMAS
from poe_cvx.common.progress import ProgressCallback
from poe_cvx.evaluation.fold_evaluator import Candidate, cross_validate_path
from poe_cvx.evaluation.folds import Fold
from poe_cvx.parallel import Workers
from poe_cvx.study import Study


@dataclass(frozen=True, eq=False)
class Sweep:
    """The result of `sweep`. Its best cell is selected on the test folds, so it is a biased estimate.

    Attributes
    ----------
    betas, gammas : list of float
    accuracy : ndarray of shape (n_betas, n_gammas)
        The mean over folds.
    certified : ndarray of shape (n_betas, n_gammas)
        Whether the solve was certified in every fold.
    """

    betas: list[float]
    gammas: list[float]
    accuracy: FloatArray
    certified: BoolArray


def sweep(
    study: Study,
    folds: Sequence[Fold],
    betas: Sequence[float] | None = None,
    gammas: Sequence[float] | None = None,
    workers: Workers | None = None,
    progress: ProgressCallback | None = None,
) -> Sweep:
    """Cross-validate every cell of a grid, with warm starts along it.

    Parameters
    ----------
    study : Study
    folds : sequence of Fold
    betas, gammas : sequence of float, optional
        By default, three values around the study's own or, with the `paper` preset, over the paper's ranges.
    workers : Workers, optional
    progress : callable, optional
        Called with (label, done, total) as folds finish.

    Returns
    -------
    Sweep
    """
    if study.settings.paper:
        betas, gammas = betas or PAPER_BETAS, gammas or PAPER_GAMMAS
    if not betas or not gammas:
        problem = study.pose().problem
        betas = betas or _scale_and_round(problem.beta, (0.1, 1, 10))
        gammas = gammas or _scale_and_round(problem.gamma, (0.3, 1, 3))
    betas, gammas = sorted(set(betas)), sorted(set(gammas))
    cells = order_grid_for_warm_start(betas, gammas)
    path = [Candidate(replace(study.settings, beta=beta, gamma=gamma)) for beta, gamma in cells]
    means = cross_validate_path(study, path, folds, workers, progress, "Sweeping, folds").mean(axis=0)
    grid = np.array([[means[cells.index((beta, gamma))] for gamma in gammas] for beta in betas])
    return Sweep(betas, gammas, grid[:, :, 0], grid[:, :, 1] == 1)


def order_grid_for_warm_start(betas: Sequence[float], gammas: Sequence[float]) -> list[tuple[float, float]]:
    """Order the cells so that each is adjacent to the previous one, from the strongest regularisation."""
    return [(beta, gamma) for row, beta in enumerate(sorted(betas)) for gamma in sorted(gammas, reverse=row % 2 == 0)]


def _scale_and_round(value: float, factors: Sequence[float]) -> list[float]:
    return [float(f"{value * factor:.2g}") for factor in factors]
