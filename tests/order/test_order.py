"""The constraint graph, against brute force and networkx."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poe_cvx.order import acyclic, build_partial_order, dag
from poe_cvx.program.comparisons import Comparisons, is_contradicted, is_degenerate, merge_duplicates

SEEDS = st.integers(0, 10**6)


def make_random_edges(seed, node_count, edge_count):
    edges = np.random.default_rng(seed).integers(node_count, size=(edge_count, 2)).tolist()
    return np.array(list(dict.fromkeys((tail, head) for tail, head in [(0, 1), *edges] if tail != head)))


def run_reference_algorithm_2(edges):
    graph = nx.empty_graph(edges.max() + 1, nx.DiGraph)
    for tail, head in edges:
        if not nx.has_path(graph, head, tail):
            graph.add_edge(tail, head)
    return [graph.has_edge(*edge) for edge in edges]


def to_edges(pairs):
    return [(frozenset(row[:2]), frozenset(row[2:])) for row in pairs.tolist()]


@given(SEEDS, st.integers(2, 40), st.integers(1, 200))
def test_algorithm_2_keeps_exactly_the_edges_that_close_no_cycle(seed, node_count, edge_count):
    edges = make_random_edges(seed, node_count, edge_count)
    assert acyclic.select_acyclic_edges(*edges.T, np.zeros(edges.max() + 1))[0].tolist() == run_reference_algorithm_2(
        edges
    )


@pytest.mark.parametrize(("name", "value"), [("NUMBA_EDGE_THRESHOLD", 0), ("MIN_LABEL_SPACING", 1e-3)])
@pytest.mark.slow
def test_algorithm_2_alternative_code_paths_match_reference(monkeypatch, name, value):
    monkeypatch.setattr(acyclic, name, value)
    edges = make_random_edges(0, 150, 2000)
    assert acyclic.select_acyclic_edges(*edges.T, np.zeros(edges.max() + 1))[0].tolist() == run_reference_algorithm_2(
        edges
    )


@given(SEEDS)
def test_each_trial_is_a_maximal_acyclic_subgraph(seed):
    edges = make_random_edges(seed, 15, 35)
    for is_retained in acyclic.run_acyclic_trials(*edges.T, 3, seed):
        graph = nx.DiGraph(edges[is_retained].tolist())
        assert nx.is_directed_acyclic_graph(graph)
        assert all(nx.has_path(graph, head, tail) for tail, head in edges[~is_retained])


def make_random_dag(seed):
    edges = np.unique(np.sort(make_random_edges(seed, 120, 500)), axis=0)
    return np.random.default_rng(seed).permutation(120)[edges]


@given(SEEDS, st.sampled_from([{}, {"MAX_REACHABILITY_BITS": 1}, {"MAX_BITSET_PASSES": 0}]))
@pytest.mark.slow
def test_transitive_reduction_matches_networkx(seed, constants):
    edges = make_random_dag(seed)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in constants.items():
            patch.setattr(dag, name, value)
        is_retained = dag.compute_transitive_reduction(*edges.T, dag.compute_depths(*edges.T, np.ones(len(edges))))
    assert set(map(tuple, edges[is_retained].tolist())) == set(
        nx.transitive_reduction(nx.DiGraph(edges.tolist())).edges
    )


@given(SEEDS)
def test_longest_path_length_matches_networkx(seed):
    edges = make_random_dag(seed)
    lengths = np.random.default_rng(seed).random(len(edges))
    graph = nx.DiGraph((*edge, {"weight": length}) for edge, length in zip(edges.tolist(), lengths, strict=True))
    assert dag.compute_depths(*edges.T, lengths).max() == pytest.approx(nx.dag_longest_path_length(graph))


def make_random_pairs(seed):
    pairs = np.random.default_rng(seed).integers(5, size=(40, 4))
    return pairs, to_edges(pairs)


@given(SEEDS)
def test_contradicted_rows_match_brute_force(seed):
    pairs, edges = make_random_pairs(seed)
    assert is_contradicted(pairs).tolist() == [(farther, closer) in edges for closer, farther in edges]


@given(SEEDS)
def test_degenerate_rows_match_brute_force(seed):
    pairs, edges = make_random_pairs(seed)
    assert is_degenerate(pairs).tolist() == [
        closer == farther or 1 in (len(closer), len(farther)) for closer, farther in edges
    ]


@given(SEEDS)
def test_merged_duplicate_weights_match_brute_force(seed):
    pairs, edges = make_random_pairs(seed)
    merged = merge_duplicates(Comparisons.from_rows(pairs))
    assert dict(zip(to_edges(merged.pairs), merged.weights, strict=True)) == {e: edges.count(e) for e in edges}


@given(SEEDS)
def test_cleaned_order_is_a_reduced_dag_of_uncontradicted_comparisons(seed):
    comparisons = Comparisons.from_rows(np.random.default_rng(seed).integers(8, size=(90, 3)))
    order, input_edges = build_partial_order(comparisons, seed), to_edges(comparisons.pairs)
    graph = nx.DiGraph(to_edges(order.reduced.pairs))
    assert all(edge in input_edges and edge[::-1] not in input_edges for edge in graph.edges)
    assert len(nx.transitive_reduction(graph).edges) == len(order.reduced)
    assert order.diameter == nx.dag_longest_path_length(graph)


@pytest.fixture
def contradictory_data_directory(make_folder):
    rows = "p,q,r p,q,r p,r,q  a,b,c a,b,c a,c,d a,b,d  a,a,b"
    return make_folder(triplets="\n".join(["anchor,closer,farther", *rows.split()]))


def test_audit_counts_each_cleaning_step(run_json, contradictory_data_directory):
    counts = {"total": 8, "distinct": 6, "degenerate": 1, "uncontradicted": 5, "acyclic_mean": 3, "common": 3}
    expected = counts | {"reduced": 2, "diameter": 2, "delta": (4 * 7 + 1) * 3}
    assert expected.items() <= run_json("audit", "--data", contradictory_data_directory).items()


def test_audit_prints_most_contradicted_comparison(run, contradictory_data_directory):
    assert "2        1  p is more like q than like r" in run("audit", "--data", contradictory_data_directory).stdout


def test_audit_reproduces_the_papers_counts_on_aset400(run_json, shared):
    expected = {"total": 16385, "distinct": 10743, "degenerate": 54, "uncontradicted": 13420}
    result = run_json("audit", "--data", shared / "aset400")
    assert expected.items() <= result.items()
    assert result["acyclic_mean"] == pytest.approx(8975.2, rel=0.005)
