"""Kernels between feature vectors. Each is invariant to multiplying all features by one scalar."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from poe_cvx.common import limits
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.errors import InputError
from poe_cvx.common.text import quote_for_message
from poe_cvx.data.numeric import match_columns
from poe_cvx.data.sources import Sources
from poe_cvx.kernels.builder import KernelBuilder, KernelOptions

STORED_SAMPLE_COUNT = 16
MAX_STANDARDIZED_COLUMNS = 30
# Larger ratios between columns' standard deviations are interpreted as different units:
MAX_STD_RATIO = 5.0
MAX_ADJACENT_STD_RATIO = 3.0


class FeatureKernel(KernelBuilder[FloatArray]):
    column_names: list[str] | None = None
    feature_count = 0  # 0 until features have been read
    parameters: dict[str, Any]
    samples: FloatArray | None  # the first training rows, untransformed, for recompute_training_rows

    def __init__(self, name: str, options: KernelOptions) -> None:
        super().__init__(name, options)
        self.stem = name.partition(":")[0]
        self.source = f"features/{self.stem}"

    def summarize_items(self, sources: Sources, *_: Any, **__: Any) -> Sequence[FloatArray | None]:
        if (table := sources.read_features(self.source, self.column_names or ())) is None:
            return [None] * len(sources.ids)
        column_names, rows, location = table
        if (
            column_names and self.column_names and column_names != self.column_names
        ):  # new items' columns are matched by name
            columns = match_columns(column_names, self.column_names, location)
            rows = [None if row is None else row[columns] for row in rows]
        feature_count = next((len(row) for row in rows if row is not None), self.feature_count)
        if not self.feature_count:
            self.column_names, self.feature_count = column_names, feature_count
        elif feature_count != self.feature_count:
            raise InputError(
                f"{self.stem} has {feature_count} features for the new items; the model expects {self.feature_count}"
            )
        return rows

    def fit(self, summaries: Sequence[FloatArray]) -> None:
        self.samples = np.array([row for row in summaries if self.has_known_features(row)][:STORED_SAMPLE_COUNT])
        self.parameters = self._fit_parameters(summaries)

    @abstractmethod
    def _fit_parameters(self, summaries: Sequence[FloatArray]) -> dict[str, Any]: ...

    def recompute_training_rows(self, ids: Sequence[str], gram: FloatArray) -> FloatArray | None:
        return None if self.samples is None else self.compute_rows(list(self.samples))

    def to_dict(self) -> dict[str, Any]:
        return {
            "headings": self.column_names,
            "width": self.feature_count,
            "learned": self.parameters,
            "samples": self.samples,
        }

    def load_dict(self, state: dict[str, Any]) -> None:
        self.column_names, self.feature_count, self.parameters = state["headings"], state["width"], state["learned"]
        self.samples = state["samples"]
        limits.check_limit(self.feature_count, limits.MAX_TABLE_CELLS, "features", "use fewer")
        if self.column_names is not None:
            self.column_names = [str(heading) for heading in self.column_names]
        # If the stored entries are inconsistent, a test row raises or has the wrong shape.
        if self.compute_rows([np.ones(self.feature_count)]).ndim != 2 or (
            self.column_names and len(self.column_names) != self.feature_count
        ):
            raise ValueError("the stored feature parameters have inconsistent shapes")


def _compute_stable_norm(values: FloatArray, axis: int | None = None) -> FloatArray:
    """Return the Euclidean norm with its axis retained, without overflow or underflow in the squares."""
    max_magnitudes = np.abs(values).max(axis=axis, keepdims=True)
    return max_magnitudes * np.linalg.norm(
        values / np.where(max_magnitudes > 0, max_magnitudes, 1), axis=axis, keepdims=True
    )


def _compute_column_moments(rows: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray]:
    """Return each column's mean and standard deviation."""
    values = np.array(rows)
    centre = values.mean(axis=0).clip(values.min(axis=0), values.max(axis=0))  # exact for a constant column
    return centre, _compute_stable_norm(values - centre, axis=0)[0] / len(values) ** 0.5


class LinearKernel(FeatureKernel):
    """The linear kernel of centred features, scaled to a mean diagonal of 1."""

    has_explicit_features, has_quadratic_memory = True, False

    def _fit_parameters(self, summaries: Sequence[FloatArray]) -> dict[str, Any]:
        centre, stds = _compute_column_moments(summaries)
        return {"centre": centre, "scale": self._compute_scale(stds)}

    def compute_rows(self, summaries: Sequence[FloatArray]) -> FloatArray:
        return (np.array(summaries) - self.parameters["centre"]) / self.parameters["scale"]

    def _compute_scale(self, stds: FloatArray) -> FloatArray:
        divisors = np.ones(len(stds))
        if varying_columns := np.flatnonzero(stds).tolist():
            divisors[varying_columns] = self._compute_column_divisors(stds[varying_columns])
        return divisors * (_compute_stable_norm(stds / divisors).item() or 1.0)

    def _compute_column_divisors(self, stds: FloatArray) -> FloatArray:
        """Return each column's divisor. Columns that appear to have the same unit get the same divisor.

        With many columns, a change of unit appears as a large ratio between adjacent sorted standard deviations.
        A few columns are too sparse a sample for that test, so they are standardised if their range is large.
        """
        if self.options.raw_units:
            return np.ones(len(stds))
        if len(stds) <= MAX_STANDARDIZED_COLUMNS and stds.max() > MAX_STD_RATIO * stds.min():
            return stds
        order = np.argsort(stds)
        adjacent_ratios = stds[order[1:]] / stds[order[:-1]]
        return np.cumprod(
            np.r_[1, np.where(adjacent_ratios > MAX_ADJACENT_STD_RATIO, adjacent_ratios, 1)], dtype=float
        )[np.argsort(order)]


class ZscoreKernel(LinearKernel):
    """The linear kernel of standardised columns."""

    def _compute_column_divisors(self, stds: FloatArray) -> FloatArray:
        return stds


class CosineKernel(FeatureKernel):
    has_explicit_features, has_quadratic_memory = True, False

    def _fit_parameters(self, summaries: Sequence[FloatArray]) -> dict[str, Any]:
        return {}

    def compute_rows(self, summaries: Sequence[FloatArray]) -> FloatArray:
        values = np.array(summaries)
        return values / _compute_stable_norm(values, axis=1)

    def has_known_features(self, summary: FloatArray) -> bool:
        return bool(summary.any())  # a zero vector has no direction


class RbfKernel(LinearKernel):
    """exp(-d / mean d), where d is the squared distance and the mean is over pairs of training items."""

    has_explicit_features, has_quadratic_memory = False, True

    def _fit_parameters(self, summaries: Sequence[FloatArray]) -> dict[str, Any]:
        parameters = super()._fit_parameters(summaries)
        return {**parameters, "points": (np.array(summaries) - parameters["centre"]) / parameters["scale"]}

    def compute_rows(self, summaries: Sequence[FloatArray]) -> FloatArray:
        points, training_points = super().compute_rows(summaries), self.parameters["points"]
        distances = (
            np.square(points).sum(axis=1)[:, None]
            + np.square(training_points).sum(axis=1)
            - 2 * points @ training_points.T
        )
        return np.exp(-distances / 2)  # a mean diagonal of 1 makes the mean squared distance 2


class Chi2Kernel(FeatureKernel):
    """exp(-d / mean d), where d is the sum of (x - y)^2 / (x + y): for histograms."""

    def summarize_items(self, sources: Sources, *_: Any, **__: Any) -> Sequence[FloatArray | None]:
        rows = super().summarize_items(sources)
        for item_id, row in zip(sources.ids, rows, strict=True):
            if row is not None and row.min() < 0:
                raise InputError(
                    f"kernel {self.name} requires features >= 0, but {quote_for_message(item_id)} has {row.min():g}"
                )
        return rows

    def _fit_parameters(self, summaries: Sequence[FloatArray]) -> dict[str, Any]:
        points = np.array(summaries)
        return {"points": points, "scale": float(self._compute_distances(points, points).mean()) or 1.0}

    def compute_rows(self, summaries: Sequence[FloatArray]) -> FloatArray:
        return np.exp(
            -self._compute_distances(np.array(summaries), self.parameters["points"]) / self.parameters["scale"]
        )

    @staticmethod
    def _compute_distances(points: FloatArray, training_points: FloatArray) -> FloatArray:
        from sklearn.metrics.pairwise import additive_chi2_kernel  # slow to import

        return -additive_chi2_kernel(points, training_points.copy())  # it rejects a loaded model's read-only arrays
