import re
import sys
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import kstat
from kstat.learning.pc import EdgeTest, Orientation, Skeleton, edges_of


@pytest.fixture(scope="module")
def data():
    a, e, f, u = np.random.default_rng(1).normal(size=(4, 400))
    b = np.where(u > 0, "on", "off")
    c = np.abs(a) + (b == "on") + e / 2
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": np.tanh(c - 1) + f / 2})


def arrows_of(graph):
    return {(e.source, e.target, e.directed) for e in graph.edges.itertuples()}


TRUE = {("a", "c", True), ("b", "c", True), ("c", "d", True)}


def colliders(edges):
    return {
        (a, c, b)
        for (a, c), (b, d) in permutations(edges, 2)
        if c == d and not {(a, b), (b, a)} & edges
    }


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sets(st.sampled_from(list(combinations(range(5), 2)))),
    st.permutations(range(5)),
    st.booleans(),
)
def test_with_an_oracle_the_arrows_are_those_of_every_equivalent_graph(pairs, names, informed):
    edges = {(names[a], names[b]) for a, b in pairs}
    known = set(sorted(edges)[:informed])
    dag = nx.DiGraph(edges)
    dag.add_nodes_from(range(5))
    orders = permutations(range(5))
    turned = ({(a, b) if o[a] < o[b] else (b, a) for a, b in edges} for o in orders)
    alike = [each for each in turned if colliders(each) == colliders(edges) and known <= each]

    def oracle(asked):
        return [
            EdgeTest(0.5 if nx.is_d_separator(dag, a, b, set(z)) else 1e-9, z, 1)
            for (a, b), z in asked
        ]

    required, nothing = np.zeros((2, 5, 5), dtype=bool)
    for edge in known:
        required[edge] = True
    search = Skeleton(oracle, ~np.eye(5, dtype=bool), required | required.T, 0.05, 3)
    search.separate()
    arrows = Orientation(search.adjacent, search.colliders())
    arrows.orient(required, nothing)
    assert set(edges_of(search.adjacent)) == {tuple(sorted(edge)) for edge in edges}
    assert set(arrows.reasons) == set.intersection(*alike)


def test_mixed_nonlinear_graph_with_the_pvalues_of_the_test(data):
    graph = kstat.causal_graph("~ .", data.assign(id=[f"r{i}x" for i in range(400)], one=1))
    assert arrows_of(graph) == TRUE
    assert graph.nodes == tuple("abcd")
    removed = graph.removed.set_index(["source", "target"])
    assert removed.separating_set["a", "b"] == ()
    assert removed.separating_set["a", "d"] == ("c",)
    assert removed.p_value["a", "d"] == pytest.approx(kstat.kci_test("a ~ d | c", data).pvalue)
    assert "causal sufficiency" in graph.report().html


def test_marginal_test_holds_its_level():
    rng = np.random.default_rng(0)
    draws = (
        rng.normal,
        rng.exponential,
        rng.standard_cauchy,
        lambda size: rng.choice(list("pqr"), size),
    )
    frame = {f"v{i}": draws[i % 4](size=100) for i in range(24)}
    graph = kstat.causal_graph("~ .", frame, max_given=0)
    assert 0.01 < len(graph.edges) / 276 < 0.085


def test_order_of_rows_and_columns_and_threads_do_not_matter(data):
    other = kstat.causal_graph("~ .", data.iloc[::-1, ::-1], n_jobs=1)
    pd.testing.assert_frame_equal(kstat.causal_graph("~ .", data).edges, other.edges)


def test_rows_are_dropped_test_by_test(data):
    gappy = data.assign(a=data.a.mask(data.index < 60), d=data.d.mask(data.index >= 360))
    graph = kstat.causal_graph("~ .", gappy)
    assert arrows_of(graph) == TRUE
    removed = graph.removed.set_index(["source", "target"])
    assert removed.n.to_dict() == {("a", "b"): 340, ("a", "d"): 300, ("b", "d"): 360}
    assert removed.p_value["b", "d"] == pytest.approx(kstat.kci_test("b ~ d | c", gappy).pvalue)
    with pytest.raises(kstat.KstatError, match="missing"):
        kstat.causal_graph("~ .", gappy, na_action="raise")


def test_penguins_sex_is_tested_and_joined_to_their_mass():
    graph = kstat.causal_graph("~ sex + species + body_mass_g", kstat.datasets.load("penguins"))
    assert arrows_of(graph) == {("sex", "body_mass_g", True), ("species", "body_mass_g", True)}


def test_a_pair_never_seen_together_gets_a_note(data):
    apart = data.assign(a=data.a.mask(data.index < 200), d=data.d.mask(data.index >= 200))
    assert any("a with d" in note for note in kstat.causal_graph("~ a + c + d", apart).notes)


def test_a_copy_does_not_hide_an_edge(data):
    graph = kstat.causal_graph("~ c + d + copy", data.assign(copy=2 * data.c))
    assert {("c", "d", False), ("c", "copy", False)} <= arrows_of(graph)


def test_required_and_forbidden_arrows(data):
    def arrows(formula, **knowledge):
        return arrows_of(kstat.causal_graph(formula, data, **knowledge))

    assert arrows("~ a + c + d") == {("a", "c", False), ("c", "d", False)}
    assert arrows("~ a + c + d", required=[("a", "c")]) == {("a", "c", True), ("c", "d", True)}
    assert arrows("~ a + c + d", forbidden=[("c", "d")]) == {("d", "c", True), ("c", "a", True)}
    assert arrows("~ a + b", required=[("b", "a")]) == {("b", "a", True)}
    assert arrows("~ c + d", forbidden=[("c", "d"), ("d", "c")]) == set()


def test_networkx_export(data, monkeypatch):
    graph = kstat.causal_graph("~ b + c + d", data, required=[("c", "d")])
    exported = graph.to_networkx()
    assert set(exported.edges) == {("b", "c"), ("c", "b"), ("c", "d")}
    assert exported.edges["c", "d"]["direction_from"] == "knowledge"
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(kstat.KstatError, match="pip install networkx"):
        graph.to_networkx()


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("a ~ c", {}, "one side"),
        ("~ .", {"alpha": 5}, "alpha"),
        ("~ .", {"required": ("a", "c")}, "pairs"),
        ("~ .", {"required": [("a", "cc")]}, "'cc'"),
        ("~ .", {"required": [("a", "c"), ("c", "d"), ("d", "a")]}, "cycle"),
        ("~ .", {"required": [("a", "c")], "forbidden": [("a", "c")]}, "both"),
    ],
)
def test_refusals(data, formula, options, words):
    with pytest.raises(kstat.KstatError, match=words):
        kstat.causal_graph(formula, data, **options)


@pytest.mark.parametrize(
    "copies",
    [
        lambda x: {"copy": x.round(1)},
        lambda x: {"copy": np.exp(x).round(2), "other": (3 * x).round(1)},
        lambda x: {"copy": x + np.random.default_rng(9).normal(size=len(x)) / 100},
    ],
)
def test_copies_of_a_cause_leave_it_its_edge(copies):
    x, e, apart = np.random.default_rng(3).normal(size=(3, 300))
    data = {"x": x, "y": x + e / 2, "apart": apart, **copies(x)}
    graph = kstat.causal_graph("~ .", data, alpha=0.01)
    edges = {frozenset(ends) for ends in graph.edges[["source", "target"]].values}
    assert {"x", "y"} in edges
    assert not any("apart" in edge for edge in edges)
    assert "cannot choose" in " ".join(graph.notes)
    assert len(kstat.select_variables("y ~ .", data).selected) == 1


def chain(n=300, seed=0):
    """a → b → c → d, which independences alone cannot direct."""
    values = np.random.default_rng(seed).normal(size=(n, 4)).cumsum(axis=1)
    return pd.DataFrame(values, columns=list("abcd"))


@pytest.mark.parametrize("test", ["cor_test", "spearman"])
def test_correlations_give_the_pvalues_of_the_single_calls(test):
    data = chain(120).assign(e=lambda d: (d.b + d.d > 4) * 1.0, f=lambda d: d.a > 0)
    data.loc[::7, "b"] = data.loc[::5, "c"] = np.nan
    graph = kstat.causal_graph("~ .", data, test=test, max_given=2, rng=1)
    tables = graph.edges, graph.removed.rename(columns={"separating_set": "given"})
    for row in pd.concat(tables).itertuples():
        formula = " ~ ".join(sorted([row.source, row.target])) + " | " * bool(row.given)
        method = "pearson" if test == "cor_test" else test
        single = kstat.cor_test(formula + " + ".join(row.given), data, method=method, rng=1)
        assert (row.p_value, row.n) == (pytest.approx(single.pvalue, rel=1e-6), single.n)


def test_tiers_direct_a_chain_and_keep_later_variables_out_of_the_tests():
    data = chain()

    def partial_correlation(formula, data):
        y, x, *given = re.findall(r"\w", formula)
        z = np.column_stack([np.ones(len(data)), data[given]])
        return stats.pearsonr(*(data[[y, x]] - z @ np.linalg.lstsq(z, data[[y, x]])[0]).T.values)

    assert not kstat.causal_graph("~ .", data, test="cor_test").edges.directed.any()
    graph = kstat.causal_graph("~ .", data, test=partial_correlation, tiers=list("abcd"))
    assert list(graph.edges.source + graph.edges.target) == ["ab", "bc", "cd"]
    assert set(graph.edges.direction_from) == {"knowledge"}
    assert list(graph.edges.given[:2]) == [(), ("a",)]
    # One known arrow implies the rest, whether those share a tier or have none.
    for tiers in (["d", ["a", "b", "c"]], ["d", "c"]):
        edges = kstat.causal_graph("~ .", data, test="cor_test", tiers=tiers).edges
        assert list(edges.source + edges.target) == ["ba", "cb", "dc"]
        assert list(edges.direction_from) == ["implied", "implied", "knowledge"]


def test_categories_are_tested_within_strata():
    rng = np.random.default_rng(1)
    a, b = rng.integers(3, size=(2, 600))
    data = pd.DataFrame({"a": a, "b": b, "c": (a + b + rng.integers(2, size=600)) // 2})
    graph = kstat.causal_graph("~ .", data.astype("category"), test="chisq_test", rng=1)
    assert list(graph.edges.source + graph.edges.target) == ["ac", "bc"]
    assert graph.edges.directed.all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tiers": "a"}, "order in time"),
        ({"tiers": ["a", ["b", "a"]]}, "two tiers"),
        ({"tiers": ["a", "z"]}, "not in the graph"),
        ({"tiers": ["a", "b"], "required": [("b", "a")]}, "earlier tier"),
        ({"test": "kendall"}, "categories only"),
        ({"test": "t_test"}, "group"),
        ({"test": "cor_test", "regressor": "linear"}, "takes no regressor"),
    ],
)
def test_tiers_and_tests_that_do_not_fit_are_refused(options, words):
    with pytest.raises(kstat.KstatError, match=words):
        kstat.causal_graph("~ .", chain(60), **options)
