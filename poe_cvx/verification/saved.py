"""Verification of a saved model against the problem that it stores."""

import math
from dataclasses import dataclass

import numpy as np

from poe_cvx.certificate import CERTIFICATE_RTOL
from poe_cvx.common.errors import InputError, Parameter
from poe_cvx.model import Model
from poe_cvx.order import recover_order
from poe_cvx.order.graph import compute_longest_path_length
from poe_cvx.program.comparisons import compute_edge_keys
from poe_cvx.verification.recheck import CertificateCheck, RigorousBounds, Verdict

MAP_RTOL = 1e-4  # relative to the largest coordinate; a tiny eigenvalue can amplify round-off this much
MAX_STORED_TOLERANCE = 1e-2  # a file could otherwise pass by stating a tolerance that proves nothing
# What a model holds no evidence for, by JSON value.
UNCHECKED_CONTENT = {
    "labels": "the ids and names of items, tags and words, and the headings of feature columns",
    "data": "whether the kernels and comparisons are those of your data",
    "audio_analysis": "the analysis of new audio",
    "calibration_split": "which answers were held out together to calibrate probabilities",
    "calibration_answers": "those answers themselves",
}


@dataclass(frozen=True)
class DiameterCheck:
    """An independent recomputation of a model's diameter bound. The field names are JSON keys.

    Attributes
    ----------
    longest_path : float
        The length of the longest path in the model's cleaned constraints, computed by networkx.
    delta : float
        The Delta_C that follows from it.
    holds : bool
        Whether both equal the stored values.
    """

    longest_path: float
    delta: float
    holds: bool

    @classmethod
    def from_model(cls, model: Model) -> "DiameterCheck | None":
        """Return None for a model without a diameter bound, or with one that its settings give."""
        if model.problem.delta is None or model.problem.delta == model.settings.delta:
            return None
        stored_length = model.diameter or 0.0
        order = recover_order(model.answers, stored_length, model.settings.seed)
        length = compute_longest_path_length(order.common, expected=stored_length)
        delta = (4 * model.problem.n + 1) * (length + 1)  # deliberately independent of compute_diameter_bound
        return cls(
            length,
            delta,
            np.allclose([stored_length, model.problem.delta], [length, delta], rtol=CERTIFICATE_RTOL, atol=0),
        )


@dataclass(frozen=True)
class ModelCheck:
    """The result of `check_model`.

    Attributes
    ----------
    certificate_check : CertificateCheck
        The stored certificate, and the one recomputed in float64.
    rigorous_bounds : RigorousBounds
        The bounds with every rounding error accounted for.
    map_errors : dict of str to float or None
        The error of each kernel's out-of-sample map on the training items; None if it cannot be recomputed.
    diameter : DiameterCheck or None
        None if the model has no diameter bound, or was given one.
    calibration_holds : bool or None
        Whether the answers held out for calibration are among the problem's comparisons. None if there are none, or
        if the problem has only the reduced order.
    tol : float
        The relative gap that the verdict requires.
    rank : int or None
        The rank that the model states.
    """

    certificate_check: CertificateCheck
    rigorous_bounds: RigorousBounds
    map_errors: dict[str, float | None]
    diameter: DiameterCheck | None
    calibration_holds: bool | None
    tol: float
    rank: int | None

    @property
    def rank_holds(self) -> bool:
        """Whether a fit of fixed rank has no more axes than it states."""
        return self.rank is None or sum(map(len, self.certificate_check.solution.factors)) <= self.rank

    @property
    def not_checked(self) -> dict[str, str]:
        """The content that the verdict does not cover, as a description for each key."""
        checked_keys = () if self.calibration_holds is None else ("calibration_answers",)
        return {key: text for key, text in UNCHECKED_CONTENT.items() if key not in checked_keys}

    @property
    def misplacing(self) -> list[str]:
        """The names of the kernels whose out-of-sample map does not reproduce the training coordinates."""
        return [name for name, error in self.map_errors.items() if error is not None and not error <= MAP_RTOL]

    @property
    def certificate_verdict(self) -> Verdict:
        """The verdict on the bounds: "agree" if they are as stored, and the rigorous gap is within the tolerance."""
        recomputed, rigorous = self.certificate_check.certificate, self.rigorous_bounds
        if (
            max(recomputed.objective - rigorous.bound, rigorous.objective - recomputed.bound)
            > CERTIFICATE_RTOL * recomputed.gap_denominator
        ):
            return "disagree"
        if self.certificate_check.verdict == "disagree":
            return "disagree"
        if self.rank is not None and self.certificate_check.solution.stopped == "rank":  # it claims no optimality
            return "agree" if math.isfinite(rigorous.gap) else "inconclusive"
        is_proved = recomputed.is_within_tolerance(self.tol + CERTIFICATE_RTOL) and rigorous.gap <= self.tol
        return "agree" if is_proved else "inconclusive"

    @property
    def verdict(self) -> Verdict:
        """The overall verdict on all that is checked: "agree", "disagree" or "inconclusive"."""
        is_wrong = self.misplacing or (self.diameter and not self.diameter.holds) or self.calibration_holds is False
        return "disagree" if is_wrong or not self.rank_holds else self.certificate_verdict


def check_model(model: Model, tol: float | None = None) -> ModelCheck:
    """Verify a model's certificate, out-of-sample map, diameter bound and calibration answers.

    Parameters
    ----------
    model : Model
    tol : float, optional
        The relative gap to require. By default, the model's own tolerance, but at most 0.01.

    Returns
    -------
    ModelCheck
        A failed check is reported in its `verdict`, and raises nothing.

    Raises
    ------
    InputError
        If `tol` is not between 0 and 1.
    """
    if tol is not None and not 0 < tol < 1:
        raise InputError(Parameter("tol"), f" is {tol:g}; expected a relative gap between 0 and 1")
    assert model.settings.tol is not None
    certificate_check = CertificateCheck.from_solution(model.problem, model.solution, model.settings.tol)
    return ModelCheck(
        certificate_check,
        RigorousBounds.from_solution(model.problem, model.solution),
        model.compute_map_errors(),
        DiameterCheck.from_model(model),
        _check_calibration_answers(model),
        tol or min(model.settings.tol, MAX_STORED_TOLERANCE),
        model.settings.rank if model.solution.is_finished else None,
    )


def _check_calibration_answers(model: Model) -> bool | None:
    """Return whether no comparison has more weight in the disjoint calibration parts than in the problem."""
    if not model.calibration_parts or model.settings.constraints == "order":
        return None
    observed, parts = model.prepared.observed_comparisons, [part.comparisons for part in model.calibration_parts]
    keys = compute_edge_keys(np.vstack([observed.pairs, *(part.pairs for part in parts)]))[0]
    weights = np.concatenate([observed.weights * (1 + CERTIFICATE_RTOL), *(-part.weights for part in parts)])
    return bool((np.bincount(np.unique(keys, return_inverse=True)[1], weights) >= 0).all())
