"""Consistency statistics of a set of comparisons, as in the paper's Figure 3."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from poe_cvx.order.cleaning import build_partial_order, compute_diameter_bound
from poe_cvx.order.graph import find_shortest_cycles, to_digraph
from poe_cvx.order.groups import find_item_components
from poe_cvx.program.comparisons import Comparisons, compute_edge_keys, is_degenerate

if TYPE_CHECKING:
    import networkx as nx

ItemIdPair = tuple[str, str]  # two item ids


class HasComparisons(Protocol):
    """An object with comparisons and item ids, such as a `Dataset`."""

    @property
    def comparisons(self) -> Comparisons: ...

    @property
    def ids(self) -> tuple[str, ...]: ...


@dataclass(frozen=True)
class Contradiction:
    """A comparison that was answered both ways. The field names are JSON keys.

    Attributes
    ----------
    items : tuple of str
        The item ids (a, b, c, d).
    votes_for, votes_against : int
        The number of rows that say d(a, b) < d(c, d), and the number that say the reverse.
    """

    items: tuple[str, ...]
    votes_for: int
    votes_against: int


@dataclass(frozen=True)
class Audit:
    """The result of `audit`. The field names are the JSON keys of `poe-cvx audit`.

    Attributes
    ----------
    n_items, uncompared_items : int
        The number of items, and of items that occur in no comparison.
    total, distinct, degenerate : int
        The number of comparisons, of distinct ones, and of degenerate ones.
    uncontradicted : int
        The number whose reverse does not occur. As in the paper, it includes duplicate and degenerate rows.
    edges : int
        The same, without duplicate or degenerate rows.
    acyclic_mean : float
        The mean number of edges that a trial of Algorithm 2 retains.
    common, reduced : int
        The number of edges that every trial retains, and the size of their transitive reduction.
    diameter, delta : float
        The length of the longest path, and the diameter bound Delta_C.
    most_contradicted : list of Contradiction
        In descending order of `votes_against`.
    longest_chain : list of (str, str)
        The item pairs along a longest path. Each is more similar than the next.
    shortest_cycles : list of list of (str, str)
        The item pairs along each cycle. The last is more similar than the first.
    groups : list of list of str
        The item ids of each connected component, largest first.
    """

    n_items: int
    uncompared_items: int
    total: int
    distinct: int
    degenerate: int
    uncontradicted: int
    edges: int
    acyclic_mean: float
    common: int
    reduced: int
    diameter: float
    delta: float
    most_contradicted: list[Contradiction]
    longest_chain: list[ItemIdPair]
    shortest_cycles: list[list[ItemIdPair]]
    groups: list[list[str]]


def audit(data: HasComparisons, seed: int = 0, max_contradictions: int = 10, max_cycles: int = 3) -> Audit:
    """Count the comparisons that remain after each cleaning step, and list the inconsistencies.

    Parameters
    ----------
    data : Dataset
        Or any object with `comparisons` and `ids`. Comparisons of weight 0 are ignored.
    seed : int, default 0
        The seed of Algorithm 2's edge orders.
    max_contradictions : int, default 10
        The maximum length of `most_contradicted`.
    max_cycles : int, default 3
        The maximum length of `shortest_cycles`.

    Returns
    -------
    Audit
    """
    comparisons, ids = _select_positive_weights(data), data.ids
    pairs, order = comparisons.pairs, build_partial_order(comparisons, seed)
    keys, reversed_keys = compute_edge_keys(pairs)
    distinct_keys, first_rows, votes = np.unique(keys, return_index=True, return_counts=True)
    votes_against = np.zeros_like(votes)
    _, contradicted_indices, reversed_indices = np.intersect1d(
        reversed_keys[first_rows], distinct_keys, assume_unique=True, return_indices=True
    )
    votes_against[contradicted_indices] = votes[reversed_indices]
    # Rank contradictions by the minority's count, and report each in the majority's direction.
    is_majority = (votes > votes_against) | ((votes == votes_against) & (distinct_keys < reversed_keys[first_rows]))
    contradictions = np.flatnonzero((votes_against > 0) & is_majority & ~is_degenerate(pairs[first_rows]))
    top_contradictions = contradictions[
        np.lexsort((-votes[contradictions], -votes_against[contradictions]))[:max_contradictions]
    ]
    chain, groups = order.longest_chain.pairs, find_item_components(pairs)
    return Audit(
        n_items=len(ids),
        uncompared_items=len(ids) - sum(map(len, groups)),
        total=len(pairs),
        distinct=len(distinct_keys),
        degenerate=int(is_degenerate(pairs).sum()),
        uncontradicted=int(votes[votes_against == 0].sum()),
        edges=len(order.edges),
        acyclic_mean=float(order.acyclic_masks.sum(axis=1).mean()),
        common=len(order.common),
        reduced=len(order.reduced),
        diameter=order.diameter,
        delta=compute_diameter_bound(len(ids), order.diameter),
        most_contradicted=[
            Contradiction(tuple(ids[item] for item in pairs[first_rows[row]]), int(votes[row]), int(votes_against[row]))
            for row in top_contradictions
        ],
        longest_chain=[(ids[a], ids[b]) for a, b in [*chain[:, :2], *chain[-1:, 2:]]],
        shortest_cycles=[
            [(ids[a], ids[b]) for a, b in cycle.pairs[:, :2]] for cycle in find_shortest_cycles(order, max_cycles)
        ],
        groups=[[ids[item] for item in group] for group in groups],
    )


def order_graph(data: HasComparisons, seed: int = 0, reduced: bool = False) -> "nx.DiGraph":
    """Build the cleaned partial order as a directed graph.

    Parameters
    ----------
    data : Dataset
        Or any object with `comparisons` and `ids`. Comparisons of weight 0 are ignored.
    seed : int, default 0
        The seed of Algorithm 2's edge orders.
    reduced : bool, default False
        Return the transitive reduction, in which every `margin` is 1.

    Returns
    -------
    networkx.DiGraph
        A node (id, id) per item pair, and an edge with the attribute `margin` from each closer pair to its farther one.
    """
    order = build_partial_order(_select_positive_weights(data), seed)
    return to_digraph(order.reduced if reduced else order.common, data.ids)


def _select_positive_weights(data: HasComparisons) -> Comparisons:
    return data.comparisons[data.comparisons.weights > 0]
