"""Algorithm 2: insert the edges in random order, and retain each one that closes no cycle.

Cycles are detected by incremental topological ordering. Every node has a real label, with label[tail] < label[head]
for every retained edge. A new edge that satisfies this closes no cycle, so only the others need a search. The functions
from `_insert_edges` on run either as Python on lists, or compiled on arrays.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.common.jit import compile_with_numba
from poe_cvx.order.dag import build_adjacency

NUMBA_EDGE_THRESHOLD = 8_000  # of edges on cycles; with fewer, Python finishes before numba is imported
MIN_LABEL_SPACING = 1e-8  # closer labels could round to the same value
FORWARD, BACKWARD = 0, 1  # the directions of a bidirectional search


class _IncrementalGraph(NamedTuple):
    """The retained edges. Adjacency list 2 * node has a node's successors, and list 2 * node + 1 its predecessors."""

    labels: Any
    marks: Any  # per node: the id of the last search that reached it, negated for the backward direction
    starts: Any  # per adjacency list: its start index in `neighbours`
    ends: Any  # per adjacency list: its current end index
    neighbours: Any
    queues: Any  # shape (2, n_nodes): the breadth-first queue of each direction


def run_acyclic_trials(tails: IntArray, heads: IntArray, trial_count: int, seed: int) -> BoolArray:
    """Return the mask of the edges that each trial of Algorithm 2 retains, of shape (trial_count, n_edges)."""
    is_retained = np.ones((trial_count, len(tails)), dtype=bool)
    component_labels = connected_components(build_adjacency(tails, heads), connection="strong")[1]
    cyclic_edges = np.flatnonzero(
        component_labels[tails] == component_labels[heads]
    )  # every other edge is always retained
    if not len(cyclic_edges):
        return is_retained
    tails, heads = np.unique([tails[cyclic_edges], heads[cyclic_edges]], return_inverse=True)[1].reshape(2, -1)
    # The result does not depend on the initial labels, but nearly topological ones save searches. So each trial
    # starts from the previous trial's final labels.
    labels: FloatArray = np.bincount(heads) / np.bincount(tails)
    rng = np.random.default_rng(seed)
    for trial_mask in is_retained:
        order = rng.permutation(len(cyclic_edges))
        trial_mask[cyclic_edges[order]], labels = select_acyclic_edges(tails[order], heads[order], labels)
    return is_retained


def select_acyclic_edges(tails: IntArray, heads: IntArray, labels: FloatArray) -> tuple[BoolArray, FloatArray]:
    """Run one trial on the edges in order, from any initial `labels`. Return the edge mask and the final labels."""
    capacities = np.bincount(np.concatenate([2 * tails, 2 * heads + 1]), minlength=2 * len(labels))
    starts = (np.cumsum(capacities) - capacities).astype(np.int32)
    marks, neighbours = np.zeros(len(labels), dtype=np.int32), np.zeros(2 * len(tails), dtype=np.int32)
    graph = _IncrementalGraph(
        _compute_ranks(labels), marks, starts, starts.copy(), neighbours, np.zeros((2, len(labels)), np.int32)
    )
    if len(tails) < NUMBA_EDGE_THRESHOLD:
        graph = _IncrementalGraph(*(array.tolist() for array in graph))
        is_retained = _insert_edges(graph, tails.tolist(), heads.tolist())
    else:
        is_retained = compile_with_numba(_insert_edges, helpers=(_reorder_for_edge, _relabel_nodes, _compute_ranks))(
            graph, tails, heads
        )
    return is_retained, np.asarray(graph.labels)


def _insert_edges(graph: _IncrementalGraph, tails: Any, heads: Any) -> BoolArray:
    labels, _, _, ends, neighbours, _ = graph
    is_retained, search_id = np.ones(len(tails), dtype=np.bool_), 0
    for edge in range(len(tails)):
        tail, head = tails[edge], heads[edge]
        while labels[tail] >= labels[head] and is_retained[edge]:  # repeats only after a global relabelling
            search_id += 1
            is_retained[edge] = _reorder_for_edge(graph, tail, head, search_id)
        if is_retained[edge]:
            for list_index, neighbour in ((2 * tail, head), (2 * head + 1, tail)):
                neighbours[ends[list_index]] = neighbour
                ends[list_index] += 1
    return is_retained


def _reorder_for_edge(graph: _IncrementalGraph, tail: int, head: int, search_id: int) -> bool:
    """Relabel nodes so that label[tail] < label[head]. Return False if the edge closes a cycle.

    Two breadth-first searches alternate over the nodes with labels between those of `head` and `tail`: forward from
    `head`, and backward from `tail`. If they meet, there is a cycle. If one is exhausted, its nodes are relabelled
    beyond the edge's other endpoint.
    """
    labels, marks, starts, ends, neighbours, queues = graph
    marks[head], marks[tail] = search_id, -search_id
    queues[FORWARD][0], queues[BACKWARD][0] = head, tail
    queue_starts, queue_ends = [0, 0], [1, 1]  # per direction: indices into its queue
    bounds = (labels[tail], -labels[head])  # backward labels are negated, so that both searches ascend
    limits = [np.inf, np.inf]  # per direction: the least label seen beyond the bound
    while True:
        direction = (
            FORWARD
            if queue_ends[FORWARD] - queue_starts[FORWARD] <= queue_ends[BACKWARD] - queue_starts[BACKWARD]
            else BACKWARD
        )
        sign = 1 if direction == FORWARD else -1
        if queue_starts[direction] == queue_ends[direction]:
            _relabel_nodes(
                labels,
                np.asarray(queues[direction][: queue_ends[direction]]),
                sign,
                bounds[direction],
                limits[direction],
            )
            return True
        list_index = 2 * queues[direction][queue_starts[direction]] + direction
        queue_starts[direction] += 1
        for index in range(starts[list_index], ends[list_index]):
            node = neighbours[index]
            if marks[node] == -sign * search_id:
                return False
            if sign * labels[node] > bounds[direction]:
                limits[direction] = min(limits[direction], sign * labels[node])
            elif marks[node] != sign * search_id:
                marks[node] = sign * search_id
                queues[direction][queue_ends[direction]] = node
                queue_ends[direction] += 1


def _relabel_nodes(labels: Any, nodes: IntArray, sign: int, bound: float, limit: float) -> None:
    """Space the signed labels of `nodes` evenly between `bound` and `limit`, preserving their order.

    If the spacing would be below MIN_LABEL_SPACING, replace every label by its rank instead.
    """
    spacing = min(1.0, (limit - bound) / (len(nodes) + 1))
    if spacing < MIN_LABEL_SPACING:
        for node, rank in enumerate(_compute_ranks(np.asarray(labels))):
            labels[node] = float(rank)
        return
    for index, rank in enumerate(_compute_ranks(np.array([sign * labels[node] for node in nodes]))):
        labels[nodes[index]] = sign * (bound + (float(rank) + 1) * spacing)


def _compute_ranks(labels: FloatArray) -> FloatArray:
    ranks = np.empty(len(labels))
    ranks[np.argsort(labels)] = np.arange(len(labels))
    return ranks
