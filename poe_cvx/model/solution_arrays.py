"""A model's solution in its caller's terms: the kernels before scaling, the features' units, and the rows as given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from poe_cvx.certificate import Multipliers
from poe_cvx.common.arrays import FloatArray
from poe_cvx.common.memory import check_memory
from poe_cvx.model.constraint_values import compute_feasible_multipliers, compute_row_values
from poe_cvx.model.model import Model
from poe_cvx.program.comparisons import Comparisons


@dataclass(frozen=True, eq=False, repr=False)
class SolutionArrays:
    """Each array is computed on first use, since it takes n x n memory or an eigendecomposition."""

    model: Model
    rows: Comparisons  # those that the model was learned from, before any was merged or dropped

    @cached_property
    def kernels(self) -> dict[str, FloatArray]:
        self._check_dense_memory("K")
        scaled_kernels = zip(self._scales.items(), self.model.problem.kernels, strict=True)
        return {name: kernel.to_dense() / scale for (name, scale), kernel in scaled_kernels}

    @cached_property
    def metrics(self) -> dict[str, FloatArray]:
        """The W that give the model's distances with `kernels`."""
        self._check_dense_memory("W")
        factors = zip(self._scales.items(), self.model.solution.factors, strict=False)
        return {name: scale**2 * (N.T @ N) for (name, scale), N in factors}

    @cached_property
    def row_values(self) -> tuple[FloatArray, FloatArray]:
        """The slack and the multiplier of each of `rows`."""
        return compute_row_values(self.model, self.rows, self._multipliers.alpha)

    @cached_property
    def diameter_multipliers(self) -> csr_array:
        _, pairs, mu = self._multipliers
        return csr_array((mu, tuple(np.sort(pairs).T)), shape=(self.model.problem.n,) * 2)

    @cached_property
    def components(self) -> FloatArray | None:
        """The embedding's linear term, with the sources' features side by side; None if a kernel is not linear."""
        from scipy.linalg import block_diag  # slow to import

        model, blocks = self.model, []
        if any(source.kind not in ("linear", "zscore") for source in model.kernels):
            return None
        for (name, parts), N in zip(model.ensemble.parts.items(), model.solution.factors, strict=False):
            block = np.hstack(
                [
                    part.scale * N @ part.source.training_vectors / part.source.builder.to_dict()["learned"]["scale"]
                    for part in parts
                ]
            )
            axis_count = sum(kernel_name == name for kernel_name, _ in model.embedding.axes)  # includes the priors'
            blocks.append(model.rotations.get(name, np.eye(axis_count))[: len(N)].T @ block)
        components = block_diag(*blocks)
        return np.pad(components, ((0, len(model.embedding.axes) - len(components)), (0, 0)))  # the answer prior's axes

    @cached_property
    def _multipliers(self) -> Multipliers:
        return compute_feasible_multipliers(self.model)

    @property
    def _scales(self) -> dict[str, float]:
        """Each kernel's scale. A join's scales are the weights of its sum, and so stay in its kernel."""
        return {name: parts[0].scale if len(parts) == 1 else 1.0 for name, parts in self.model.ensemble.parts.items()}

    def _check_dense_memory(self, symbol: str) -> None:
        n = self.model.problem.n
        check_memory((len(self._scales) + 1) * 8 * n**2, f"a dense {symbol} of {n:,} items", "use embedding_")
