"""The partial order as a networkx graph and as GraphML, and the networkx searches behind `audit` and `verify`."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING
from xml.sax.saxutils import escape

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from poe_cvx.common.arrays import IntArray
from poe_cvx.order.cleaning import PartialOrder
from poe_cvx.order.dag import build_adjacency
from poe_cvx.program.comparisons import Comparisons, index_pairs

if TYPE_CHECKING:
    import networkx as nx

MAX_CYCLE_LENGTH = 20  # longer cycles are too long to interpret
CYCLE_SEARCH_BATCH_SIZE = 512  # edges

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def to_digraph(comparisons: Comparisons, ids: Sequence[object]) -> "nx.DiGraph":
    """Return a graph with a node (id, id) per pair, in item order, and an edge with a `margin` per comparison.

    >>> list(to_digraph(Comparisons.from_rows([[1, 0, 2]]), ["oasis", "blur", "slayer"]).edges)
    [(('oasis', 'blur'), ('blur', 'slayer'))]
    """
    import networkx as nx  # slow to import

    graph = nx.DiGraph()
    edges = (((ids[a], ids[b]), (ids[c], ids[d]), margin) for a, b, c, d, margin in _iterate_sorted_rows(comparisons))
    graph.add_weighted_edges_from(edges, weight="margin")
    return graph


def generate_graphml_lines(comparisons: Comparisons, ids: Sequence[str], names: Sequence[str]) -> Iterator[str]:
    """Stream the graph of `to_digraph` as GraphML. networkx's writer buffers the document, and is much slower."""
    ids, names = ([escape(_INVALID_XML_CHARACTERS.sub(" ", text)) for text in texts] for texts in (ids, names))
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for key in ("a", "b", "label"):
        yield f'<key id="{key}" for="node" attr.name="{key}" attr.type="string"/>\n'
    yield '<key id="margin" for="edge" attr.name="margin" attr.type="double"/>\n<graph edgedefault="directed">\n'
    pairs = np.sort(comparisons.pairs.reshape(-1, 2))
    first_indices = np.unique(pairs[:, 0] * len(ids) + pairs[:, 1], return_index=True)[1]
    for a, b in zip(*pairs[first_indices].T.tolist(), strict=True):
        yield (
            f'<node id="{a}-{b}"><data key="a">{ids[a]}</data><data key="b">{ids[b]}</data>'
            f'<data key="label">{names[a]} / {names[b]}</data></node>\n'
        )
    for a, b, c, d, margin in _iterate_sorted_rows(comparisons):
        yield f'<edge source="{a}-{b}" target="{c}-{d}"><data key="margin">{margin}</data></edge>\n'
    yield "</graph>\n</graphml>\n"


def _iterate_sorted_rows(comparisons: Comparisons) -> Iterator[tuple[int, int, int, int, float]]:
    """Iterate over (a, b, c, d, margin), with a < b and c < d."""
    columns = np.sort(comparisons.pairs.reshape(-1, 2)).reshape(-1, 4).T
    return zip(*columns.tolist(), comparisons.margins.tolist(), strict=True)


def compute_longest_path_length(acyclic_comparisons: Comparisons, expected: float = 0.0) -> float:
    """Compute the length with networkx, independently of `PartialOrder.diameter`.

    `expected` only prunes the search. The result does not depend on it.
    """
    import networkx as nx

    tails, heads = index_pairs(acyclic_comparisons.pairs)
    component_labels = connected_components(build_adjacency(tails, heads), connection="weak")[1][tails]
    is_candidate = (
        np.bincount(component_labels, acyclic_comparisons.margins)[component_labels] >= expected
    )  # other components have only shorter paths
    graph = nx.DiGraph()
    edges = zip(
        tails[is_candidate].tolist(),
        heads[is_candidate].tolist(),
        acyclic_comparisons.margins[is_candidate].tolist(),
        strict=True,
    )
    graph.add_weighted_edges_from(edges)
    length = float(nx.dag_longest_path_length(graph))
    return length if length >= expected or is_candidate.all() else compute_longest_path_length(acyclic_comparisons)


def find_shortest_cycles(order: PartialOrder, max_cycles: int) -> list[Comparisons]:
    """Return up to `max_cycles` cycles of `order.edges`, shortest first. The first is a globally shortest cycle.

    Every cycle contains an edge that Algorithm 2 rejects. Each result is the shortest cycle through one such edge.
    """
    tails, heads = order.edge_nodes
    graph, cycles = build_adjacency(tails, heads), {}
    for tail, head, length in _iterate_cycle_edges(graph, order.edge_nodes[:, ~order.acyclic_masks[0]]):
        nodes = _find_shortest_path(graph, head, tail, length - 1)
        edges = [np.argmax((tails == a) & (heads == b)) for a, b in zip(nodes, [*nodes[1:], head], strict=True)]
        cycles[frozenset(edges)] = order.edges[np.array(edges)]
        if len(cycles) >= max_cycles:
            break
    return list(cycles.values())[:max_cycles]


def _iterate_cycle_edges(graph: csr_array, edge_nodes: IntArray) -> Iterator[tuple[int, int, int]]:
    """Yield (tail, head, length of the shortest cycle through it) for each edge on a cycle, by ascending length."""
    for length in range(3, MAX_CYCLE_LENGTH + 1):
        is_on_cycle = np.zeros(edge_nodes.shape[1], dtype=bool)
        for start in range(0, len(is_on_cycle), CYCLE_SEARCH_BATCH_SIZE):
            tails, heads = edge_nodes[:, start : start + CYCLE_SEARCH_BATCH_SIZE]
            reached = graph[heads]
            for _ in range(length - 2):
                reached = reached @ graph
            for row in np.flatnonzero(reached[np.arange(len(tails)), tails]):
                is_on_cycle[start + row] = True
                yield int(tails[row]), int(heads[row]), length
        edge_nodes = edge_nodes[:, ~is_on_cycle]


def _find_shortest_path(graph: csr_array, source: int, target: int, length: int) -> list[int]:
    """Return the nodes of a shortest path. networkx searches only those that can lie on a path of this `length`."""
    import networkx as nx

    source_distances = dijkstra(graph, indices=source, unweighted=True, limit=length)
    target_distances = dijkstra(graph.T, indices=target, unweighted=True, limit=length)
    candidate_nodes = np.flatnonzero(source_distances + target_distances <= length)
    subgraph = nx.from_scipy_sparse_array(graph[candidate_nodes][:, candidate_nodes], create_using=nx.DiGraph)
    return nx.shortest_path(nx.relabel_nodes(subgraph, dict(enumerate(candidate_nodes.tolist()))), source, target)
