"""Connected components of the items, where a comparison connects all the items in it."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from poe_cvx.common.arrays import IntArray
from poe_cvx.order.dag import build_adjacency


def find_item_components(pairs: IntArray) -> list[IntArray]:
    """Return the item indices of each component, largest first, from rows (a, b, c, d).

    An item that occurs in no comparison belongs to no component.

    >>> find_item_components(np.array([[0, 1, 0, 2], [4, 5, 6, 7]]))
    [array([4, 5, 6, 7]), array([0, 1, 2])]
    """
    compared_items = np.flatnonzero(np.bincount(pairs.ravel()))
    graph = build_adjacency(pairs[:, 0].repeat(3), pairs[:, 1:].ravel())
    component_labels = connected_components(graph, connection="weak")[1][compared_items]
    sizes = np.unique(component_labels, return_counts=True)[1]
    components = np.split(compared_items[np.argsort(component_labels, kind="stable")], np.cumsum(sizes))[:-1]
    return sorted(components, key=len, reverse=True)
