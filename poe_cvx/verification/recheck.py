"""Recomputation of a solution's certificate, in float64 and with bounded rounding errors."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from poe_cvx.certificate import CERTIFICATE_RTOL, Certificate, certify, repair_multipliers
from poe_cvx.program.problem import Problem
from poe_cvx.solvers import Solution
from poe_cvx.verification.rounding import compute_lower_bound, compute_upper_bound

Verdict = Literal["agree", "disagree", "inconclusive"]


@dataclass(frozen=True)
class CertificateCheck:
    """A solution with its reported certificate, and the certificate recomputed from its factors and multipliers.

    Attributes
    ----------
    solution : Solution
    certificate : Certificate
        The recomputed certificate.
    tol : float
        The relative gap that it must prove.
    """

    solution: Solution
    certificate: Certificate
    tol: float

    @classmethod
    def from_solution(cls, problem: Problem, solution: Solution, tol: float) -> "CertificateCheck":
        return cls(solution, certify(problem, solution.factors, solution.multipliers), tol)

    @property
    def certified(self) -> bool:
        return self.certificate.is_within_tolerance(self.tol + CERTIFICATE_RTOL)

    @property
    def verdict(self) -> Verdict:
        """The verdict: "disagree" if the solution reports more than the recomputed certificate proves."""
        reported, recomputed = self.solution.certificate, self.certificate
        tolerance = CERTIFICATE_RTOL * min(reported.gap_denominator, recomputed.gap_denominator)
        is_consistent = (
            abs(reported.objective - recomputed.objective) <= tolerance
            and reported.bound >= recomputed.bound - tolerance
        )
        if not is_consistent or (self.solution.certified and not self.certified):
            return "disagree"
        return "agree" if self.certified else "inconclusive"


@dataclass(frozen=True)
class RigorousBounds:
    """Bounds on the optimum and on the solution's objective that hold despite rounding errors.

    Attributes
    ----------
    objective, bound : float
        The lower and the upper bound; infinite if no finite one is proved.
    gap : float
        Their relative gap. With the prefix "rigorous_", the three field names are JSON keys.
    """

    objective: float
    bound: float
    gap: float

    @classmethod
    def from_solution(cls, problem: Problem, solution: Solution) -> "RigorousBounds":
        repaired = repair_multipliers(
            problem, solution.multipliers
        )  # not trusted: compute_upper_bound proves feasibility
        multipliers = repaired.multipliers
        with np.errstate(all="ignore"):  # overflow gives an infinite bound
            lower = compute_lower_bound(problem, solution.factors)
            upper = compute_upper_bound(
                problem, multipliers.alpha, multipliers.pairs, multipliers.mu, repaired.uniform_mu_shift
            )
        return cls(lower, upper, (upper - lower) / solution.certificate.gap_denominator)
