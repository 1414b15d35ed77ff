"""Longest paths and transitive reduction of a directed acyclic graph, given as arrays of edge tails and heads."""

import numpy as np
from scipy.sparse import csr_array

from poe_cvx.common.arrays import BoolArray, FloatArray, IntArray
from poe_cvx.common.jit import compile_with_numba

MIN_VECTORIZED_FRONTIER_SIZE = 32  # with fewer nodes, a Python loop is faster than array operations
MAX_REACHABILITY_BITS = 2**31  # memory limit of the reachability bitsets
MAX_BITSET_PASSES = 12  # passes over all edges; if more are needed, a search from each node is faster


def build_adjacency(tails: IntArray, heads: IntArray) -> csr_array:
    """Return the square Boolean adjacency matrix, with tails as rows and heads as columns."""
    node_count = int(max(tails.max(initial=0), heads.max(initial=0))) + 1
    return csr_array((np.ones(len(tails), dtype=bool), (tails, heads)), shape=(node_count, node_count))


def compute_depths(tails: IntArray, heads: IntArray, lengths: FloatArray) -> FloatArray:
    """Return the length of the longest path that ends at each node, by Kahn's algorithm."""
    node_count = int(max(tails.max(initial=0), heads.max(initial=0))) + 1
    length_matrix = csr_array((lengths, (tails, heads)), shape=(node_count, node_count))
    node_depths, in_degrees = np.zeros(node_count), np.bincount(heads, minlength=node_count)
    frontier = np.flatnonzero(in_degrees == 0)
    while len(frontier) >= MIN_VECTORIZED_FRONTIER_SIZE:
        edges = length_matrix[frontier].tocoo()
        np.maximum.at(node_depths, edges.col, node_depths[frontier[edges.row]] + edges.data)
        successors, counts = np.unique(edges.col, return_counts=True)
        in_degrees[successors] -= counts
        frontier = successors[in_degrees[successors] == 0]
    queue, starts, targets, edge_lengths = (
        frontier.tolist(),
        length_matrix.indptr,
        length_matrix.indices,
        length_matrix.data,
    )
    for node in queue:  # extended during the iteration
        for edge in range(starts[node], starts[node + 1]):
            head = targets[edge]
            node_depths[head] = max(node_depths[head], node_depths[node] + edge_lengths[edge])
            in_degrees[head] -= 1
            if not in_degrees[head]:
                queue.append(head)
    return node_depths


def find_longest_path(tails: IntArray, heads: IntArray, lengths: FloatArray, node_depths: FloatArray) -> IntArray:
    """Return the edge indices of one longest path, in order, given the `node_depths` of `compute_depths`."""
    tight_edges = np.flatnonzero(node_depths[tails] + lengths == node_depths[heads])
    incoming_edges = np.full(len(node_depths), -1)
    incoming_edges[heads[tight_edges]] = tight_edges
    path, edge = [], incoming_edges[node_depths.argmax()]
    while edge >= 0:
        path.append(edge)
        edge = incoming_edges[tails[edge]]
    return np.array(path[::-1], dtype=np.int64)


def compute_transitive_reduction(tails: IntArray, heads: IntArray, levels: FloatArray) -> BoolArray:
    """Return the mask of the edges that no longer path implies. `levels` are the node depths for unit lengths."""
    node_count = len(levels)
    out_degrees, in_degrees = np.bincount(tails, minlength=node_count), np.bincount(heads, minlength=node_count)
    may_be_redundant = (levels[heads] - levels[tails] > 1) & (out_degrees[tails] > 1) & (in_degrees[heads] > 1)
    targets = np.unique(heads[may_be_redundant])
    block_size = max(64, MAX_REACHABILITY_BITS // (2 * node_count))
    if len(targets) <= MAX_BITSET_PASSES * block_size:
        return _reduce_by_bitsets(tails, heads, levels, targets[np.argsort(levels[targets])], block_size)
    max_levels = np.zeros(node_count)
    np.maximum.at(max_levels, tails[may_be_redundant], levels[heads[may_be_redundant]])
    order = np.argsort(tails)
    starts = np.searchsorted(tails[order], np.arange(node_count + 1))
    arrays = (starts, heads[order], levels[heads[order]], max_levels, np.argsort(-levels))
    is_retained = compile_with_numba(_reduce_by_search)(
        *(array.astype(np.int32) for array in arrays)
    )  # int32, for cache locality
    return is_retained[np.argsort(order)]


def _reduce_by_bitsets(
    tails: IntArray, heads: IntArray, levels: FloatArray, targets: IntArray, block_size: int
) -> BoolArray:
    """Reduce by computing which `targets` each node reaches, `block_size` targets per pass."""
    node_count = len(levels)
    # Deepest tails first, so that a head's set is complete when it is used; then nearest heads first.
    order = np.lexsort((levels[heads], -levels[tails]))
    is_retained = np.ones(len(tails), dtype=bool)
    for start in range(0, len(targets), block_size):
        block_targets = targets[start : start + block_size]
        target_bits, reachable = [0] * node_count, [0] * node_count  # subsets of block_targets, as integer bitsets
        for bit_index, target in enumerate(block_targets[::-1].tolist()):
            target_bits[target] = reachable[target] = 1 << bit_index
        edges = order[levels[heads[order]] <= levels[block_targets[-1]]]
        for edge, tail, head in zip(edges.tolist(), tails[edges].tolist(), heads[edges].tolist(), strict=True):
            if reachable[tail] & target_bits[head]:
                is_retained[edge] = False
            elif reachable[head]:
                reachable[tail] |= reachable[head]
    return is_retained


def _reduce_by_search(
    starts: IntArray, heads: IntArray, head_levels: IntArray, max_levels: IntArray, deepest_first: IntArray
) -> BoolArray:
    """Reduce by marking, from each tail, the nodes two or more retained edges away, up to its `max_levels` entry."""
    is_retained = np.ones(len(heads), dtype=np.bool_)
    marks = np.full(len(max_levels), -1, dtype=np.int32)
    for tail in deepest_first:
        max_level, outgoing_edges = max_levels[tail], range(starts[tail], starts[tail + 1])
        queue = [heads[edge] for edge in outgoing_edges if head_levels[edge] < max_level]
        for node in queue:  # extended during the iteration
            for edge in range(starts[node], starts[node + 1]):
                if head_levels[edge] <= max_level and is_retained[edge] and marks[heads[edge]] != tail:
                    marks[heads[edge]] = tail
                    if head_levels[edge] < max_level:
                        queue.append(heads[edge])
        for edge in outgoing_edges:
            is_retained[edge] = marks[heads[edge]] != tail
    return is_retained
