"""The report's number of dimensions, with further fits if the main cross-validation leaves it open."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from poe_cvx.evaluation.dimensions import MAX_STANDARD_ERRORS, NEGLIGIBLE_ACCURACY_LOSS, DimensionCurve
from poe_cvx.report.features import make_design_study
from poe_cvx.results.evaluate import serialize_dimensions
from poe_cvx.study import Study

INITIAL_MAX_DIMS = 20
MAX_DIMS = 80
DIMENSION_RULE = (
    f"the lowest rank whose held-out accuracy was within {100 * NEGLIGIBLE_ACCURACY_LOSS:g} percentage points of the "
    f"best rank's, or within {MAX_STANDARD_ERRORS:g} standard errors of their paired difference"
)


def summarize_dimensions(
    study: Study, curve: DimensionCurve, compute_curve: Callable[[Study, int], DimensionCurve]
) -> dict[str, Any]:
    """Return a dimension curve that gives an answer. `curve` is that of `study`, up to INITIAL_MAX_DIMS.

    Features can add many weak axes, or predict nothing. The count then comes from the answers alone.
    """
    max_dims = INITIAL_MAX_DIMS
    if study.settings.rank:  # it would cap the curve
        study = replace(study, settings=replace(study.settings, rank=None))
        curve = compute_curve(study, max_dims)
    if not curve.recommended and study.settings.has_features:
        study = make_design_study(study)
        curve = compute_curve(study, max_dims)
    while curve.recommended is None and curve.dims[-1] == max_dims < MAX_DIMS:
        max_dims *= 2
        curve = compute_curve(study, max_dims)
    if curve.recommended is None and curve.dims[-1] < max_dims:  # no fold has more axes
        curve = replace(curve, recommended=curve.dims[-1])
    return serialize_dimensions(curve) | {"kernels": study.settings.kernels, "rule": DIMENSION_RULE}
