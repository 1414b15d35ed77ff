"""Principal component analysis of a point cloud."""

from typing import NamedTuple

import numpy as np

from poe_cvx.common.arrays import FloatArray

VARIANCE_RTOL = 1e-14  # relative to the largest; a smaller eigenvalue of the covariance is rounding error


class PrincipalAxes(NamedTuple):
    """An orthonormal basis in order of decreasing variance. Each axis has its largest entry positive."""

    center: FloatArray  # (n_features,)
    axes: FloatArray  # (n_features, n_features), one axis per column
    variances: FloatArray  # (n_features,)

    @classmethod
    def from_points(cls, points: FloatArray) -> "PrincipalAxes":
        """Compute the axes of `points`, of shape (n_points, n_features)."""
        center = points.mean(axis=0)
        centered = points - center
        eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered)
        axes = eigenvectors[:, ::-1]
        if axes.size:
            axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
        return cls(center, axes, eigenvalues[::-1].clip(0) / len(points))

    @property
    def rank(self) -> int:
        """The number of axes with nonzero variance."""
        return int(np.count_nonzero(self.variances > VARIANCE_RTOL * self.variances.max(initial=0)))

    def project(self, points: FloatArray, max_dims: int) -> FloatArray:
        """Return the coordinates of `points` on the leading axes, of shape (n_points, min(max_dims, rank))."""
        return (points - self.center) @ self.axes[:, : min(max_dims, self.rank)]
