"""The L-BFGS approximation of the inverse Hessian, with the preconditioner as its initial matrix H0."""

from collections import deque

import numpy as np

from poe_cvx.common.arrays import FloatArray

HISTORY_SIZE = 9
_UPPER_TRIANGLE = np.triu(np.ones((HISTORY_SIZE, HISTORY_SIZE)))


class LbfgsHistory:
    """A ring buffer of correction pairs (s, y): steps and gradient changes.

    It uses the compact representation of Byrd, Nocedal and Schnabel (1994), in their symbols. That costs three
    matrix-vector products per iteration.
    """

    def __init__(self, size: int, dtype: type) -> None:
        self._vectors: FloatArray = np.zeros((HISTORY_SIZE, 2, size), dtype=dtype)  # s_i and H0 y_i
        self._inner_products = np.zeros((2, HISTORY_SIZE, HISTORY_SIZE))  # s_i' y_j and y_i' H0 y_j, for i <= j
        self._slots: deque[int] = deque(maxlen=HISTORY_SIZE)  # oldest first

    def _compute_inner_products(self, vector: FloatArray) -> FloatArray:
        """Return s_i' `vector` and (H0 y_i)' `vector`, with shape (2, HISTORY_SIZE)."""
        return (self._vectors.reshape(2 * HISTORY_SIZE, len(vector)) @ vector).reshape(HISTORY_SIZE, 2).T

    def add_pair(self, step: FloatArray, gradient_change: FloatArray, preconditioned_change: FloatArray) -> None:
        """Store a correction pair, unless it fails the curvature condition."""
        if step @ gradient_change > 0 and preconditioned_change @ gradient_change > 0:
            slot = self._slots[0] if len(self._slots) == HISTORY_SIZE else len(self._slots)
            self._vectors[slot, 0], self._vectors[slot, 1] = step, preconditioned_change
            self._inner_products[:, :, slot] = self._compute_inner_products(gradient_change)
            self._slots.append(slot)

    def clear(self) -> None:
        self._slots.clear()

    def compute_direction(self, gradient: FloatArray, preconditioned_gradient: FloatArray) -> FloatArray:
        """Return the quasi-Newton direction -H g, for g = `gradient`."""
        if not (slots := list(self._slots)):
            return -preconditioned_gradient
        mask = _UPPER_TRIANGLE[: len(slots), : len(slots)]
        R, YHY = self._inner_products.take(slots, axis=1).take(slots, axis=2) * mask  # upper triangles
        Sg, YHg = self._compute_inner_products(gradient)[:, slots]
        scale, R_inverse = float(R[-1, -1] / YHY[-1, -1]), np.linalg.inv(R)
        p = R_inverse @ Sg
        YHYp = YHY @ p + p @ YHY - YHY.diagonal() * p
        q = R.diagonal() * p + scale * (YHYp - YHg)
        coefficients = np.zeros((HISTORY_SIZE, 2), dtype=gradient.dtype)
        coefficients[slots, 0], coefficients[slots, 1] = -q @ R_inverse, scale * p
        correction = coefficients.ravel() @ self._vectors.reshape(2 * HISTORY_SIZE, len(gradient))
        return correction - scale * preconditioned_gradient
