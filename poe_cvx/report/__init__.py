"""The report of a study: held-out accuracy, dimensionality, learning curve, uncertainty, axes, judges and features."""

from poe_cvx.report.builder import Report, make_report

__all__ = ["Report", "make_report"]
