import pytest

from poe_cvx.certificate import Certificate
from poe_cvx.commands.progress import estimate_remaining_seconds
from poe_cvx.solvers import Progress


def make_progress(seconds, gap):
    return Progress(0, seconds, Certificate(1.0, 0.0, 0.0, 1 + gap, 1.0), 1e-4)


def test_remaining_time_extrapolates_convergence_rate():
    assert estimate_remaining_seconds(make_progress(2, 1e-1), make_progress(5, 1e-2)) == pytest.approx(6)


def test_remaining_time_is_none_if_gap_is_constant():
    assert estimate_remaining_seconds(make_progress(2, 1e-2), make_progress(5, 1e-2)) is None


def test_remaining_time_is_none_below_tolerance():
    assert estimate_remaining_seconds(make_progress(2, 1e-2), make_progress(5, 1e-5)) is None
