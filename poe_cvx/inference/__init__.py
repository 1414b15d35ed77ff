"""Uncertainty of a model, reliability of judges, and differences among them. See docs/uncertainty.md."""

from poe_cvx.inference.groups import read_groups
from poe_cvx.inference.judges import Judge, judge_reliability, screened
from poe_cvx.inference.tastes import Taste, Tastes
from poe_cvx.inference.uncertainty import Uncertainty, resample

__all__ = ["Judge", "Taste", "Tastes", "Uncertainty", "judge_reliability", "read_groups", "resample", "screened"]
