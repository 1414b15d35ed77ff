"""Detect a line that the convex program has bent into a horseshoe.

A chord grows with its arc, so an arc satisfies the same comparisons as a line, and the trace penalty prefers the arc.
"""

import numpy as np
from numpy.polynomial import Polynomial

from poe_cvx.common.arrays import FloatArray
from poe_cvx.model.model import Model

MIN_CURVE_R_SQUARED = 0.5  # of the second principal component on a cubic in the first; below it there is no horseshoe
MAX_ACCURACY_LOSS = 0.005


def fit_line(model: Model) -> FloatArray | None:
    """Return each item's position on a line, if that fits the answers as well as the principal plane; or else None.

    Only a model without features is tested, since its items have no other positions to stay consistent with.
    """
    embedding, answers = model.embedding, model.answers
    plane = model.principal_axes.project(embedding.coordinates, 2)
    x, y = plane[~embedding.featureless].T if plane.shape[1] == 2 else (np.zeros(0),) * 2
    if model.settings.has_features or model.problem.diagonal or len(np.unique(x.round(9))) <= 4:
        return None
    if (y - Polynomial.fit(x, y, 3)(x)).var() > (1 - MIN_CURVE_R_SQUARED) * y.var():
        return None
    from poe_cvx.solvers.fixed_rank import iterate_rank_path  # scipy.optimize is slow to import

    line = model.problem.place(next(iterate_rank_path(model.problem, model.solution.factors, 1, thorough=True)))
    if answers.compute_accuracy(line) < answers.compute_accuracy(plane) - MAX_ACCURACY_LOSS:
        return None
    positions = line[:, 0] - line[~embedding.featureless, 0].mean()
    return (
        positions
        * np.sign(positions @ plane[:, 0])
        * np.sqrt((x.var() + y.var()) / positions[~embedding.featureless].var())
    )
