"""Verification of one solver against another, and of a saved model against its problem."""

from poe_cvx.verification.candidate import CandidateScore, score_candidate
from poe_cvx.verification.cross import (
    CrossCheck,
    combine_verdicts,
    connected_subset,
    cross_checks,
    full_check,
    run_cross_check,
)
from poe_cvx.verification.model_comparison import ModelComparison, compare_models
from poe_cvx.verification.recheck import CertificateCheck, RigorousBounds, Verdict
from poe_cvx.verification.saved import ModelCheck, check_model
from poe_cvx.verification.uniqueness import Uniqueness, check_uniqueness

__all__ = [
    "CandidateScore",
    "CertificateCheck",
    "CrossCheck",
    "ModelCheck",
    "ModelComparison",
    "RigorousBounds",
    "Uniqueness",
    "Verdict",
    "check_model",
    "check_uniqueness",
    "combine_verdicts",
    "compare_models",
    "connected_subset",
    "cross_checks",
    "full_check",
    "run_cross_check",
    "score_candidate",
]
