"""The order as a graph: chains, cycles, groups, GraphML and Delta_C, against networkx and brute force."""

from dataclasses import replace
from itertools import combinations, pairwise
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poe_cvx import Model, load_data
from poe_cvx.order import build_partial_order, graph, recover_order
from poe_cvx.order.audit import audit, order_graph
from poe_cvx.order.groups import find_item_components
from poe_cvx.program.comparisons import Comparisons, merge_duplicates

SEEDS = st.integers(0, 10**6)


def make_random_data(seed, item_count=9, row_count=70):
    rng = np.random.default_rng(seed)
    comparisons = Comparisons.from_rows(
        rng.integers(item_count, size=(row_count, 4)), margins=rng.choice([0.1, 1, 2.5], row_count)
    )
    return SimpleNamespace(comparisons=comparisons, ids=tuple("abcdefghijklmnopqrstuvwxyz"[:item_count]))


@given(SEEDS)
def test_audit_chain_is_a_longest_path(seed):
    data = make_random_data(seed)
    result, cleaned = audit(data, seed, max_cycles=4), order_graph(data, seed)
    chain = [tuple(sorted(pair)) for pair in result.longest_chain]
    assert nx.path_weight(cleaned, chain, "margin") == pytest.approx(nx.dag_longest_path_length(cleaned, "margin"))


@given(SEEDS)
def test_audit_cycles_start_with_a_shortest_cycle(seed):
    data = make_random_data(seed)
    result = audit(data, seed, max_cycles=4)
    edge_graph = graph.to_digraph(build_partial_order(data.comparisons).edges, data.ids)
    cycles = [[tuple(sorted(pair)) for pair in cycle] for cycle in result.shortest_cycles]
    assert all(edge_graph.has_edge(*edge) for cycle in cycles for edge in pairwise([*cycle, cycle[0]]))
    lengths = [len(set(cycle)) for cycle in cycles]
    assert lengths == sorted(map(len, cycles))
    cycle_lengths = [
        nx.shortest_path_length(edge_graph, b, a) + 1 for a, b in edge_graph.edges if nx.has_path(edge_graph, b, a)
    ]
    assert lengths[:1] == sorted(cycle_lengths)[:1]


@given(SEEDS, st.floats(0, 30))
def test_longest_path_length_is_independent_of_expected_length(seed, expected):
    order = build_partial_order(make_random_data(seed, 12, 40).comparisons)
    assert graph.compute_longest_path_length(order.common, expected) == pytest.approx(order.diameter)


@given(SEEDS, st.integers(0, 8))
def test_groups_are_the_connected_components(seed, row_count):
    pairs = np.random.default_rng(seed).integers(40, size=(row_count, 4))
    item_graph = nx.Graph(edge for row in pairs.tolist() for edge in combinations(row, 2))
    groups = find_item_components(pairs)
    assert sorted(map(list, groups)) == sorted(map(sorted, nx.connected_components(item_graph)))
    assert [len(group) for group in groups] == sorted(map(len, groups), reverse=True)


@given(SEEDS, st.booleans())
def test_the_diameter_is_recovered_from_merged_votes(seed, uses_seed_zero):
    comparisons = make_random_data(seed, 6, 60).comparisons
    diameter = build_partial_order(comparisons, 0 if uses_seed_zero else seed).diameter
    assert recover_order(merge_duplicates(comparisons), diameter, seed).diameter == diameter


def test_audit_prints_graph_structure(run, make_folder):
    rows = "anchor,closer,farther p,q,r p,r,s p,s,q a,b,c a,c,d a,d,e"
    output = run("audit", "--data", make_folder(triplets=rows.replace(" ", "\n"))).stdout
    assert "next:\n  a and b\n  a and c\n  a and d\n  a and e\n" in output
    assert output.count("A cycle of 3") == 1
    assert "5 items  a, b, c, d, ...\n  4 items  p, q, r, s" in output


def test_graphml_escapes_special_characters():
    lines = graph.generate_graphml_lines(
        Comparisons.from_rows([[1, 0, 2]], margins=2), ["<a>", "b&", "c"], ["Dvořák", "]]>\0", "c"]
    )
    parsed_graph = nx.parse_graphml("".join(lines))
    assert parsed_graph.nodes["0-1"] == {"a": "<a>", "b": "b&", "label": "Dvořák / ]]> "}
    assert list(parsed_graph.edges(data="margin")) == [("0-1", "1-2", 2.0)]


@pytest.mark.parametrize("constraints", ["order", "votes"])
def test_verify_checks_diameter_bound_against_exported_order(run, run_json, small, tmp_path, constraints):
    path = tmp_path / "model.poe"
    run("solve", "--data", small, "--kernels", "tag", "--variance", "--constraints", constraints, "--out", path)
    run("export", path, tmp_path / "arrays")
    parsed_graph, model = nx.read_graphml(tmp_path / "arrays" / "order.graphml"), Model.load(path)
    parsed_graph = nx.relabel_nodes(
        parsed_graph, {node: (ids["a"], ids["b"]) for node, ids in parsed_graph.nodes.items()}
    )
    assert set(parsed_graph.edges) == set(order_graph(load_data(small), reduced=constraints == "order").edges)
    expected = {"longest_path": nx.dag_longest_path_length(parsed_graph), "delta": model.problem.delta, "holds": True}
    assert run_json("verify", path)["diameter"] == expected
    for change in [
        {"diameter": model.diameter + 1},
        {"problem": replace(model.problem, delta=model.problem.delta + 1)},
    ]:
        replace(model, **change).save(path)
        assert "DIAMETER BOUND IS WRONG" in run("verify", path, code=1).stdout
