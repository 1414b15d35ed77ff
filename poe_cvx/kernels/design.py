"""The design kernel as a source. It is fitted on the questions, not on anything that describes the items."""

import copy
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.files.validation import validate_array
from poe_cvx.kernels.builder import KernelOptions
from poe_cvx.kernels.fitted import FittedKernel
from poe_cvx.kernels.precomputed import IdentityKernel
from poe_cvx.program.comparisons import Comparisons
from poe_cvx.program.design_kernel import DesignKernelMatrix
from poe_cvx.program.pairs import PairList

DESIGN = "design"  # the kernel's name and its kind


class FittedDesignKernel(FittedKernel):
    """An item's vector is its sparse indicator, which selects its row of K N'. A new item's is zero, unless imputed."""

    @cached_property
    def training_vectors(self) -> Any:
        return sp.eye_array(len(self.matrix), format="csr")

    matrix: DesignKernelMatrix

    @classmethod
    def from_questions(cls, ids: Sequence[str], comparisons: Comparisons) -> "FittedDesignKernel":
        """Fit on `comparisons` between the items with these `ids`."""
        builder = IdentityKernel(DESIGN, KernelOptions())
        builder.fit(ids)
        matrix = DesignKernelMatrix.from_comparisons(comparisons, len(ids))
        return cls(DESIGN, DESIGN, matrix, np.ones(len(ids), dtype=bool), partial(copy.copy, builder))

    def compute_vectors(self, summaries: Sequence[str]) -> tuple[Any, BoolArray]:
        index_by_id = {item_id: index for index, item_id in enumerate(self.builder.to_dict()["ids"])}
        indices = np.array([index_by_id.get(item_id, -1) for item_id in summaries], dtype=np.int64)
        is_training = indices >= 0
        return sp.diags_array(is_training.astype(float)) @ self.training_vectors[indices], is_training

    def compute_projection(self, factor: FloatArray, training_vectors: Any) -> FloatArray:
        return self.matrix.compute_coordinates(factor)

    def recompute_training_vectors(self, ids: Sequence[str]) -> tuple[IntArray, Any]:
        return np.arange(len(ids)), self.compute_vectors(ids)[0]


def encode_design(matrix: DesignKernelMatrix) -> dict[str, Any]:
    """Return the question graph as arrays for a model file."""
    return {"codes": matrix.pairs.codes, "weights": matrix.pair_weights}


def decode_design(stored: dict[str, Any], item_count: int) -> DesignKernelMatrix:
    """Validate and restore the result of `encode_design`."""
    codes = validate_array(stored["codes"], "i", None)
    pairs, weights = PairList(codes, item_count), validate_array(stored["weights"], "f", len(codes))
    if (np.diff(codes, prepend=0) <= 0).any() or (pairs.first >= pairs.second).any() or (weights <= 0).any():
        raise ValueError("the design kernel has an invalid pair, or a weight that is not positive")
    return DesignKernelMatrix(pairs, weights)
