"""The loss of a comparison, as a function of its violation s_c = m_c + d(closer_c) - d(farther_c).

The objective subtracts sum_c beta w_c loss(s_c). With the hinge, loss(s_c) is the paper's slack xi_c. `slack_costs`
is beta w_c, which is also the upper bound of the multiplier alpha_c. Every array has shape (n_comparisons,).
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from poe_cvx.common.arrays import FloatArray


class Loss(ABC):
    """The interface through which the certificate and the solvers use a loss."""

    name: ClassVar[str]
    is_smooth: ClassVar[bool]  # if True, alpha_c = beta w_c loss'(s_c), and no augmented Lagrangian is needed

    def __repr__(self) -> str:
        return f"<{self.name} loss>"

    @abstractmethod
    def compute_losses(self, violations: FloatArray) -> FloatArray:
        """Return loss(s_c) for each violation s_c."""

    @abstractmethod
    def compute_conjugate(self, alpha: FloatArray, slack_costs: FloatArray) -> float:
        """Return sum_c beta w_c loss*(alpha_c / (beta w_c)), where loss* is the convex conjugate.

        The upper bound adds this to -sum_c alpha_c m_c. It requires 0 <= alpha <= slack_costs.
        """

    @abstractmethod
    def apply_conjugate_prox(
        self, shifted_alpha: FloatArray, slack_costs: FloatArray, rho: FloatArray | float
    ) -> FloatArray:
        """Return the updated alpha: the conjugate's proximal map of step `rho` at `shifted_alpha` = alpha + rho s."""

    def compute_derivatives(self, violations: FloatArray) -> FloatArray:
        """Return loss'(s_c). Only a smooth loss implements this."""
        raise NotImplementedError

    def find_best_scale(
        self, linear_coefficient: float, distance_differences: FloatArray, margins: FloatArray, slack_costs: FloatArray
    ) -> float:
        """Return a scale t that approximately maximises the objective of t W.

        That objective is t linear_coefficient - slack_costs @ loss(margins - t distance_differences). The default, 1,
        is adequate near the optimum of a smooth loss.
        """
        return 1.0

    @abstractmethod
    def build_cvxpy_loss(self, weights: FloatArray, distance_scale: float = 1.0) -> tuple[Any, Any]:
        """Return the CVXPY variable xi for the violations, and its weighted loss, both in units of `distance_scale`."""


class Hinge(Loss):
    """max(0, s), as in the paper."""

    name, is_smooth = "hinge", False

    def compute_losses(self, violations: FloatArray) -> FloatArray:
        return np.maximum(violations, 0)

    def compute_conjugate(self, alpha: FloatArray, slack_costs: FloatArray) -> float:
        return 0.0

    def apply_conjugate_prox(
        self, shifted_alpha: FloatArray, slack_costs: FloatArray, rho: FloatArray | float
    ) -> FloatArray:
        return np.minimum(np.maximum(shifted_alpha, 0), slack_costs)

    def find_best_scale(
        self, linear_coefficient: float, distance_differences: FloatArray, margins: FloatArray, slack_costs: FloatArray
    ) -> float:
        """Return the exact maximiser. At a high beta, scaling W up to meet nearly met margins raises the objective."""
        slope_terms, satisfied_indices = slack_costs * distance_differences, np.flatnonzero(distance_differences > 0)
        # Beyond its breakpoint, a comparison has xi = 0.
        breakpoints = margins[satisfied_indices] / distance_differences[satisfied_indices]
        order = np.argsort(-breakpoints)
        slopes = (
            linear_coefficient
            + slope_terms[distance_differences < 0].sum()
            + np.cumsum(np.r_[0, slope_terms[satisfied_indices[order]]])
        )
        best_scale = np.r_[np.inf, breakpoints[order], 0.0][np.searchsorted(slopes, 0, side="right")]
        return float(best_scale * (1 + 1e-9))  # just beyond the breakpoint, where beta would amplify round-off

    def build_cvxpy_loss(self, weights: FloatArray, distance_scale: float = 1.0) -> tuple[Any, Any]:
        import cvxpy as cp  # slow to import

        xi = cp.Variable(len(weights), nonneg=True, name="xi")
        return xi, weights @ xi


class Logistic(Loss):
    """log(1 + exp(s)): the negative log-likelihood of a logistic response model."""

    name, is_smooth = "logistic", True

    def compute_losses(self, violations: FloatArray) -> FloatArray:
        return np.logaddexp(0, violations)

    def compute_derivatives(self, violations: FloatArray) -> FloatArray:
        return (1 + np.tanh(violations / 2)) / 2

    def compute_conjugate(self, alpha: FloatArray, slack_costs: FloatArray) -> float:
        """Return -sum_c beta w_c h(alpha_c / (beta w_c)), where h is the binary entropy."""
        probabilities = np.divide(alpha, slack_costs, out=np.zeros(len(slack_costs)), where=slack_costs > 0)
        return float(sum(slack_costs @ (p * np.log(np.where(p > 0, p, 1))) for p in (probabilities, 1 - probabilities)))

    def apply_conjugate_prox(
        self, shifted_alpha: FloatArray, slack_costs: FloatArray, rho: FloatArray | float
    ) -> FloatArray:
        # Newton's method on slack_costs loss'(s) + rho s = shifted_alpha. Started at the inflection point s = 0,
        # it never overshoots.
        violations = np.zeros_like(shifted_alpha)
        for _ in range(8):
            derivatives = self.compute_derivatives(violations)
            violations -= (slack_costs * derivatives + rho * violations - shifted_alpha) / (
                slack_costs * derivatives * (1 - derivatives) + rho
            )
        return slack_costs * self.compute_derivatives(violations)

    def build_cvxpy_loss(self, weights: FloatArray, distance_scale: float = 1.0) -> tuple[Any, Any]:
        import cvxpy as cp  # slow to import

        xi = cp.Variable(len(weights), name="xi")
        return xi, weights @ cp.logistic(distance_scale * xi) / distance_scale


HINGE, LOGISTIC = Hinge(), Logistic()
LOSSES = {loss.name: loss for loss in (HINGE, LOGISTIC)}
