"""The partial order of the paper's sections 2.1 and 4.1: a graph with a node per pair and an edge per comparison."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.order.acyclic import run_acyclic_trials
from poe_cvx.order.dag import compute_depths, compute_transitive_reduction, find_longest_path
from poe_cvx.program.canonical import compute_canonical_ranks
from poe_cvx.program.comparisons import Comparisons, index_pairs, is_degenerate

ACYCLIC_TRIAL_COUNT = 10


@dataclass(frozen=True, eq=False, repr=False)
class PartialOrder:
    """The comparisons after each of the paper's cleaning steps. The steps after Algorithm 2 are computed lazily.

    Attributes
    ----------
    edges : Comparisons
        The distinct comparisons that are neither degenerate nor directly contradicted.
    edge_nodes : ndarray of int, shape (2, n_edges)
        The node indices of each edge's closer pair (its tail) and farther pair (its head).
    acyclic_masks : ndarray of bool, shape (n_trials, n_edges)
        The edges that each trial of Algorithm 2 retains.
    """

    edges: Comparisons
    edge_nodes: IntArray
    acyclic_masks: BoolArray

    @cached_property
    def common(self) -> Comparisons:
        """The edges that every trial retains."""
        return self.edges[self.acyclic_masks.min(axis=0)]

    @cached_property
    def reduced(self) -> Comparisons:
        """The transitive reduction of `common`, with unit weights and margins."""
        tails, heads = self._common_edge_nodes
        levels = self._depths if (self.common.margins == 1).all() else compute_depths(tails, heads, np.ones(len(tails)))
        return Comparisons.from_rows(self.common.pairs[compute_transitive_reduction(tails, heads, levels)])

    @property
    def diameter(self) -> float:
        """The length of the longest path, with margins as lengths."""
        return float(self._depths.max())

    @property
    def longest_chain(self) -> Comparisons:
        """The edges of one longest path, from the most similar pair to the least similar."""
        tails, heads = self._common_edge_nodes
        return self.common[find_longest_path(tails, heads, self.common.margins, self._depths)]

    @cached_property
    def _common_edge_nodes(self) -> IntArray:
        return self.edge_nodes[:, self.acyclic_masks.min(axis=0)]

    @cached_property
    def _depths(self) -> FloatArray:
        tails, heads = self._common_edge_nodes
        return compute_depths(tails, heads, self.common.margins)


def build_partial_order(comparisons: Comparisons, seed: int = 0) -> PartialOrder:
    """Drop duplicate, degenerate and directly contradicted comparisons, and run ten trials of Algorithm 2.

    >>> order = build_partial_order(Comparisons.from_rows([[0, 1, 2], [0, 2, 3], [0, 1, 3]]))
    >>> len(order.common), len(order.reduced), order.diameter
    (3, 2, 2.0)
    """
    rows = np.flatnonzero(~is_degenerate(comparisons.pairs))
    rows = rows[np.argsort(-comparisons.margins[rows], kind="stable")]  # of duplicates, keep the largest margin
    tails, heads = index_pairs(comparisons.pairs[rows])
    max_node_count = 2 * len(rows)
    keys, edge_indices = np.unique(tails * max_node_count + heads, return_index=True)
    edge_indices = edge_indices[
        ~np.isin(keys, heads[edge_indices] * max_node_count + tails[edge_indices], assume_unique=True)
    ]
    tails, heads = tails[edge_indices], heads[edge_indices]
    return PartialOrder(
        comparisons[rows[edge_indices]],
        np.array([tails, heads]),
        run_acyclic_trials(tails, heads, ACYCLIC_TRIAL_COUNT, seed),
    )


def build_canonical_order(comparisons: Comparisons) -> PartialOrder:
    """Return a partial order that depends on no seed, and not on the order or numbering of the items or the rows."""
    ranks = compute_canonical_ranks(comparisons, int(comparisons.pairs.max()) + 1)
    order = build_partial_order(replace(comparisons, pairs=ranks[comparisons.pairs]))
    return replace(order, edges=replace(order.edges, pairs=np.argsort(ranks)[order.edges.pairs]))


def recover_order(constraints: Comparisons, diameter: float | None, seed: int) -> PartialOrder:
    """Rebuild the order of a model's `constraints`: the canonical or a seeded one, whichever gives its `diameter`."""
    order = build_canonical_order(constraints)
    for candidate_seed in dict.fromkeys((0, seed)):
        if diameter not in (None, order.diameter):
            order = build_partial_order(constraints, candidate_seed)
    return order


def compute_diameter_bound(n_items: int, diameter: float) -> float:
    """Return a Delta_C that can satisfy any partial order of this `diameter` (McFee and Lanckriet, ICML 2009)."""
    return (4 * n_items + 1) * (diameter + 1)
