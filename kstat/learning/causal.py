"""Causal graphs by the PC search on a test of conditional independence."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from operator import countOf
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kstat.arrays import Booleans, Floats
from kstat.checks import require_share, require_whole
from kstat.errors import KstatError
from kstat.formula import Source, Term
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import NaAction, Seed
from kstat.learning.edge_tests import LEAST_ROWS, KciTester, NamedTester
from kstat.learning.pc import MOST_TESTS, EdgeTest, Orientation, Pair, Skeleton, edges_of
from kstat.registry import Test, lookup
from kstat.regression.covariates import Regressor
from kstat.render.figures import Axis, Edge, Figure, Graph, Panel, Rule, row_bars
from kstat.render.numbers import count, listing, p_clause
from kstat.results import About, Description, Result
from kstat.studies.named import NamedTest

if TYPE_CHECKING:
    import networkx

Edges = Iterable[tuple[str, str]]
Tiers = Iterable[str | Iterable[str]]

MOST_VARIABLES = 200
# Correlations are so quick that a step may take so many times the usual number of tests.
QUICK_TESTS = 10
SHOWN_EDGES, MOST_DIGITS = 25, 16

ASSUMPTIONS = (
    "The arrows are causal only under these assumptions, which the data cannot confirm: no "
    "unmeasured variable causes two measured ones (causal sufficiency); nothing feeds back "
    "(acyclicity); no effects cancel exactly (faithfulness); and the rows are independent, not "
    "selected on these variables, and enough for every test to be right."
)
ABOUT = About(
    "The graph was learnt by the order-independent PC search. An edge was removed once {}, given "
    "some neighbours of either end, had a p-value above α. "
    "Two arrows were made to meet at a variable if their sources were better separated without it "
    "than with it, the surest such colliders first, and Meek's rules then directed the edges that "
    "could run only one way. An edge's p-value is the largest of its tests; none is corrected for "
    "the number of tests.",
    ("colombo2014", "ramsey2016", "meek1995"),
)
IN_TIERS = About(
    "No arrow was allowed to point back in time, and no pair was separated by a variable that came "
    "after both."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CausalGraph(Result):
    """A graph whose arrows are the directions that the tests settle.

    Attributes
    ----------
    nodes : tuple of str
        The variables.
    alpha : float
        The level of each test.
    n, n_tests : int
        The numbers of rows, complete or not, and of tests made.
    notes : tuple of str
        What a reader should know before trusting it.
    """

    nodes: tuple[str, ...]
    alpha: float
    n: int
    n_tests: int
    notes: tuple[str, ...]
    _edges: pd.DataFrame
    _removed: pd.DataFrame
    _call: str
    _about: About

    @property
    def edges(self) -> pd.DataFrame:
        """A row for each edge: ``source``, ``target``, ``directed``, and its evidence.

        ``p_value``, ``given`` and ``n`` are those of its weakest test. ``direction_from`` is
        "knowledge", "collider", "implied", or empty.
        """
        return self._edges.copy()

    @property
    def removed(self) -> pd.DataFrame:
        """A row for each pair that a test separated, with its ``separating_set``."""
        return self._removed.copy()

    def tidy(self) -> pd.DataFrame:
        """The edges, with the names in ``given`` joined into text."""
        return self._edges.assign(given=[", ".join(names) for names in self._edges.given])

    def to_networkx(self) -> "networkx.DiGraph[str]":
        """A directed graph, in which an edge without a direction runs both ways."""
        try:
            import networkx
        except ImportError as error:
            raise KstatError("to_networkx needs networkx: pip install networkx") from error
        graph: networkx.DiGraph[str] = networkx.DiGraph()
        graph.add_nodes_from(self.nodes)
        for edge in self._edges.to_dict("records"):
            ends = edge.pop("source"), edge.pop("target")
            ways = [ends] if edge["directed"] else [ends, ends[::-1]]
            graph.add_edges_from([(*way, edge) for way in ways])
        return graph

    def _describe(self) -> Description:
        edges, directed = len(self._edges), int(self._edges.directed.sum())
        return Description(
            title=f"Causal graph of {count(len(self.nodes), 'variable')}",
            summary=(
                "An edge joins two variables that stay dependent given the others that were tried. "
                f"With n = {self.n:,}, {count(self.n_tests, 'test')} at α = {self.alpha:g} left "
                f"{count(edges, 'edge')}, {directed or 'none'} with a direction."
            ),
            facts=(
                ("Edges", f"{edges:,}"),
                ("Directed", f"{directed:,}"),
                ("Tests", f"{self.n_tests:,}"),
            ),
            notes=(ASSUMPTIONS, *self.notes),
            figures={"graph": self._graph_figure, "evidence": self._evidence_figure},
            about=self._about,
            call=self._call,
        )

    def _digits(self) -> pd.Series:
        return pd.Series(-np.log10(self._edges.p_value.to_numpy())).clip(upper=MOST_DIGITS)

    def _graph_figure(self) -> Figure:
        edges = self._edges
        weights = self._digits() / MOST_DIGITS
        links = list(map(Edge, edges.source, edges.target, edges.directed, weights))
        caption = (
            "An arrow is a direction that the tests settle, and a line one that they leave open. "
            "Thicker edges have stronger evidence, not larger effects."
        )
        return Figure("The graph", caption, [Panel([Graph(self.nodes, links)])])

    def _evidence_figure(self) -> Figure | None:
        if self._edges.empty:
            return None
        digits = self._digits().sort_values(kind="stable").head(SHOWN_EDGES)
        edges = self._edges.loc[digits.index]
        names = list(edges.source + np.where(edges.directed, " → ", " — ") + edges.target)
        layers = (
            row_bars(digits),
            Rule(x=-np.log10(self.alpha), label=f"α = {self.alpha:g}"),
        )
        caption = (
            f"The weakest test of each edge, cut off at p = 10⁻¹⁶. The least sure is {names[0]}, "
            f"with {p_clause(edges.p_value.iloc[0])}."
        )
        panel = Panel(layers, Axis("−log₁₀ p"), Axis(categories=names))
        return Figure("The evidence for the edges", caption, [panel])


@entry_point
@documented(cite=ABOUT.references)
def causal_graph(
    formula: str,
    data: Any,
    *,
    test: Test = "kci_test",
    alpha: float = 0.05,
    max_given: int = 3,
    tiers: Tiers | None = None,
    required: Edges = (),
    forbidden: Edges = (),
    rng: Seed = None,
    regressor: Regressor = "auto",
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> CausalGraph:
    """Learn which variables act on which, as far as conditional independences can tell.

    This is the order-independent PC search. Its arrows are causal only if no common cause
    is unmeasured, nothing feeds back, and no effects cancel.

    Parameters
    ----------
    formula : str
        ``"~ ."`` or ``"~ a + b + c"``. Each term, of any type, is a node.
    test : str or function, default "kci_test"
        The test of two variables given others. "cor_test" tests partial correlations, which is far
        quicker and suits straight-line effects; "spearman" does so on ranks, and "chisq_test" suits
        categories. Any other test that takes ``y ~ x | z`` will do, as in `screen`.
    alpha : float, default 0.05
        An edge goes once a test of its ends has a p-value above this. Lower gives fewer edges.
    max_given : int, default 3
        The most variables that one test conditions on.
    tiers : list of lists of str, optional
        The variables in their order in time, as in ``[["age", "sex"], ["dose"], ["response"]]``.
        No arrow points to an earlier tier. Variables in one tier, or in none, may act either way.
    required : list of (str, str), optional
        Arrows, as (source, target), that the graph must have.
    forbidden : list of (str, str), optional
        Arrows that it must not have. An edge may still run the other way; list both to bar it.
    na_action : "omit" or "raise", default "omit"
        Whether each test leaves out the rows that are incomplete for it, or they are refused.
    {shared}

    Returns
    -------
    CausalGraph
        It has ``edges``, ``removed`` and ``to_networkx()``.

    Notes
    -----
    This is PC-stable. From the complete graph, and for sets S of size 0, 1, …, ``max_given`` among
    the neighbours of a or of b, the edge a — b is removed once p(a ⫫ b | S) > α. The neighbours are
    fixed within each size, so the order of the variables does not matter. A triple a — c — b with a
    and b apart becomes the collider a → c ← b if

        max p(a ⫫ b | S) over S without c   >   max p(a ⫫ b | S) over S with c,

    the maximum-p rule, with the largest ratios first. Meek's four rules then direct what follows.
    No p-value is corrected for the number of tests.

    Examples
    --------
    >>> import numpy as np, kstat
    >>> a, b, e, f = np.random.default_rng(2).normal(size=(4, 400))
    >>> c = a**2 + np.sin(2 * b) + e / 2
    >>> graph = kstat.causal_graph("~ .", {"a": a, "b": b, "c": c, "d": np.tanh(c) + f / 2})
    >>> graph.edges[["source", "target", "directed"]]
      source target  directed
    0      a      c      True
    1      b      c      True
    2      c      d      True
    """
    required, forbidden = _pairs("required", required), _pairs("forbidden", forbidden)
    tiers = _listed_tiers(tiers)
    call = Call.of(causal_graph, locals())
    require_share("alpha", alpha)
    require_whole("max_given", max_given, 0, MOST_VARIABLES)
    chosen, source = lookup(test), call.source()
    terms, notes = _nodes(source)
    # Working in the order of the names settles even exact ties alike for any order of the columns.
    ordered = sorted(terms, key=lambda term: term.name)
    names = [term.name for term in ordered]
    must, barred = _matrix("required", required, names), _matrix("forbidden", forbidden, names)
    times = _times(tiers or [], names, must)
    barred |= times[:, None] > times
    _require_consistent(must, barred, names)
    possible = ~(barred & barred.T) & ~np.eye(len(names), dtype=bool)
    named = None
    if not (chosen.is_own and chosen.name == "kci_test"):
        named = NamedTester(NamedTest(chosen, call, source, data), ordered)
    skeleton = Skeleton(
        named or KciTester(source, ordered, regressor),
        possible.copy(),
        must | must.T,
        alpha,
        max_given,
        times if tiers else None,
        MOST_TESTS * (QUICK_TESTS if named and named.correlations else 1),
    )
    skeleton.separate()
    # Read before the search for colliders, which makes further tests.
    weakest = {pair: skeleton.weakest(pair) for pair in edges_of(possible)}
    arrows = Orientation(skeleton.adjacent, skeleton.colliders())
    arrows.orient(must, barred)
    edges, removed = _tables(weakest, arrows, names)
    words = chosen.name if named else "the kernel conditional independence test"
    about = About(ABOUT.text.format(words), ABOUT.references)
    return CausalGraph(
        nodes=tuple(term.name for term in terms),
        alpha=alpha,
        n=source.frame.cases(),
        n_tests=skeleton.n_tests,
        notes=(*notes, *_search_notes(skeleton, arrows, names, named.refusals if named else [])),
        _edges=edges,
        _removed=removed,
        _call=call.text(seeded=named is not None),
        _about=about + IN_TIERS if tiers else about,
    )


def _nodes(source: Source) -> tuple[list[Term], list[str]]:
    """The terms that vary, and what there is to say of them."""
    if not source.one_sided or source.given:
        raise KstatError('causal_graph needs a formula with one side and no bar, as in "~ ."')
    if len(source.terms) > MOST_VARIABLES:
        raise KstatError(
            f"there are {len(source.terms):,} variables, and the limit is {MOST_VARIABLES}; "
            "name fewer"
        )
    models = {term: source.subset(given=[term]) for term in source.terms}
    terms = [term for term, model in models.items() if model.given]
    if len(terms) < 2:
        is_array = any(np.ndim(source.frame[t.name].values) > 1 for t in terms if t.is_column)
        advice = ". A 2-D array is one variable; pass a DataFrame of its columns" * is_array
        raise KstatError(
            f"a graph needs two or more variables that vary; found {len(terms)}{advice}"
        )
    for term in terms:
        if models[term].cases < LEAST_ROWS:
            raise KstatError(
                f"a graph needs {LEAST_ROWS} values or more of each variable; {term.name} has "
                f"{models[term].cases}. Leave it out, or collect more rows"
            )
    notes = list(dict.fromkeys(note for model in models.values() for note in model.notes))
    if any(models[term].n_dropped for term in terms):
        notes.append(
            "Each test left out the rows that are incomplete for it. If whether a value is missing "
            "depends on other variables, that can add false edges."
        )
    return terms, notes


def _pairs(option: str, edges: Edges | None) -> tuple[tuple[str, str], ...]:
    if edges is None:
        return ()
    listed = list(edges) if isinstance(edges, Iterable) else [edges]
    for edge in listed:
        if not (isinstance(edge, tuple | list | np.ndarray) and len(edge) == 2):
            raise KstatError(
                f'{option} must be a list of (source, target) pairs, such as [("a", "b")]; '
                f"found {edge!r} in it"
            )
    return tuple((str(source), str(target)) for source, target in listed)


def _listed_tiers(tiers: Tiers | None) -> list[list[str]] | None:
    if tiers is None:
        return None
    if isinstance(tiers, str | Mapping | Set) or not isinstance(tiers, Iterable):
        raise KstatError(
            f'tiers must list the variables in their order in time, as in [["a", "b"], ["c"]]; '
            f"found {tiers!r}"
        )
    return [
        [str(tier)]
        if isinstance(tier, str) or not isinstance(tier, Iterable)
        else [*map(str, tier)]
        for tier in tiers
    ]


def _times(tiers: Tiers, names: list[str], required: Booleans) -> Floats:
    """The tier of each variable, or NaN."""
    times = np.full(len(names), np.nan)
    for time, tier in enumerate(tiers):
        for name in tier:
            if times[node := _node("tiers", name, names)] < time:
                raise KstatError(f"{name!r} stands in two tiers; keep it in one")
            times[node] = time
    for a, b in np.argwhere(required & (times[:, None] > times)):
        raise KstatError(f"{names[a]} → {names[b]} is required, but points to an earlier tier")
    return times


def _node(option: str, name: str, names: list[str]) -> int:
    if name not in names:
        near = listing(get_close_matches(name, names, 3, 0))
        raise KstatError(
            f"{option} names {name!r}, which is not in the graph; the nearest are {near}"
        )
    return names.index(name)


def _matrix(option: str, edges: Edges, names: list[str]) -> Booleans:
    matrix = np.zeros((len(names),) * 2, dtype=bool)
    for source, target in edges:
        matrix[_node(option, source, names), _node(option, target, names)] = True
        if source == target:
            raise KstatError(f"{option} has an arrow from {source!r} to itself; leave it out")
    return matrix


def _require_consistent(required: Booleans, forbidden: Booleans, names: list[str]) -> None:
    if (required & forbidden).any():
        a, b = np.argwhere(required & forbidden)[0]
        raise KstatError(f"{names[a]} → {names[b]} is both required and forbidden; choose one")
    parents = {
        name: [names[a] for a in np.flatnonzero(required[:, b])] for b, name in enumerate(names)
    }
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = " → ".join(error.args[1])
        raise KstatError(f"the required arrows form a cycle, {cycle}; leave one out") from None


def _tables(
    weakest: dict[Pair, EdgeTest | None], arrows: Orientation, names: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The edges that stay and those that were removed, each with its weakest test."""
    kept: list[tuple[object, ...]] = []
    gone: list[tuple[object, ...]] = []
    adjacent = arrows.adjacent.tolist()
    for pair, found in weakest.items():
        pvalue, nodes, n = found or (1.0, (), 0)
        a, b = pair[::-1] if pair[::-1] in arrows.reasons else pair
        reason, given = arrows.reasons.get((a, b), ""), tuple([names[z] for z in nodes])
        row = names[a], names[b], bool(reason), pvalue, given, n, reason
        (kept if adjacent[a][b] else gone).append(row)
    types = {"source": str, "target": str, "directed": bool, "p_value": float, "given": object}
    types |= {"n": int, "direction_from": str}
    table = pd.DataFrame([*sorted(kept), *gone], columns=list(types)).astype(types)
    edges, removed = table[: len(kept)], table[len(kept) :].reset_index(drop=True)
    removed = removed.drop(columns=["directed", "direction_from"])
    return edges, removed.rename(columns={"given": "separating_set"})


def _search_notes(
    skeleton: Skeleton, arrows: Orientation, names: list[str], refusals: list[str]
) -> Iterable[str]:
    untested = [pair for pair, made in skeleton.made.items() if made and not any(made.values())]
    if untested:
        a, b = untested[0]
        yield (
            f"Too few rows are complete to test {count(len(untested), 'pair')}, such as {names[a]} "
            f"with {names[b]}; the lack of an edge there says nothing."
        )
    tests = (test for made in skeleton.made.values() for z, test in made.items() if z)
    if skipped := countOf(tests, None):
        cause = "the rows were too few, or the given variables fix another exactly"
        yield (
            f"{count(skipped, 'test')} could not be made, so edges that they would have removed "
            f"remain: {min(refusals, default=cause)}."
        )
    if proxies := skeleton.proxies():
        y, x, z = (names[node] for node in proxies[0])
        edges = count(len({frozenset(found[:2]) for found in proxies}), "edge")
        yield (
            f"Some variables tell so nearly the same that the tests cannot choose among them, as "
            f"{x} and {z} do of {y}. That keeps {edges}, not all of which need be real; leave "
            "copies and totals out."
        )
    if skeleton.adjacent.sum(axis=1).max() - 1 > skeleton.max_given:
        yield (
            f"No test conditioned on more than {count(skeleton.max_given, 'variable')}; a larger "
            "max_given may remove more edges."
        )
    if arrows.conflicts:
        yield (
            f"The tests contradict each other on {count(arrows.conflicts, 'direction')}, where the "
            "weaker evidence was overruled. That can be chance, or a hidden common cause."
        )
