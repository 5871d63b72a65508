"""Wald and Wolfowitz's runs test, and Friedman and Rafsky's tests on the minimum spanning tree.

Identical rows share a node. A forest on nodes 0, 1... is held as each node's parent, and a root is
its own parent. The order of one column is the forest in which each node's parent is the one before.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.special import gammaln, poch

from kstat.arrays import Floats, Integers
from kstat.checks import require_choice
from kstat.classical.kolmogorov_smirnov import comparable, smirnov_statistic
from kstat.classical.laws import Normal
from kstat.classical.orders import Mass, Orders
from kstat.classical.runner import ClassicalTest, run
from kstat.classical.sample import Sample
from kstat.classical.scores import points_and_slack, snapped
from kstat.classical.spanning_tree import spanning_tree
from kstat.codes import dense_codes, owners
from kstat.errors import KstatError
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, NaAction, NullChoice, Seed
from kstat.inference.samples import FormulaOrGroup, Values
from kstat.results import About, HTest
from kstat.runtime import cost

RUNS = About(
    "The groups were compared by the number of runs of one group in the pooled order, averaged "
    "over the orders of tied values. Few runs speak against the null.",
    ("wald1940",),
)
FRIEDMAN_RAFSKY = About(
    "The groups were compared along the minimum spanning tree of the pooled rows: by the edges "
    "that join different groups, or by Smirnov's statistic in the order of a walk through it.",
    ("friedman1979",),
)

MOST_GROUPS = 100
# Beyond a few columns the tree takes quadratic time, and time in proportion to them.
MOST_NODES, CHEAP_COLUMNS = 100_000, 10
# The rest are set by judgement, and checked by the panels classical-runs and classical-tree-runs.
# Strata with fewer rows than this, on average, have no runs of their own.
ROWS_FOR_RUNS = 8
# With fewer distinct rows the count of runs is skewed, and with less variance it is too discrete.
NORMAL_NODES, NORMAL_VARIANCE = 1000, 200


@entry_point
@documented(cite=("wald1940",))
def runs_test(
    formula: FormulaOrGroup,
    data: Any = None,
    *samples: Values,
    paired: bool = False,
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test whether groups have the same distribution, by Wald and Wolfowitz's count of runs.

    Parameters
    ----------
    formula : str
        ``"y ~ group"``, or ``"y ~ group | stratum"`` to add up the runs in the strata.
    {shared}

    Returns
    -------
    HTest
        The statistic counts runs of one group in the pooled order, averaged over the orders of
        tied values. The effect, ``separation``, is 0 for chance's count and 1 for a single run.

    Notes
    -----
    R = 1 + the number of adjacent rows, in the order of y, that belong to different groups. With n
    rows in groups of n₁, n₂... its mean under the null is n + 1 - Σnₐ²/n, and it is normal in the
    limit. For two groups without ties, under 1,000 rows, the p-value is exact. The separation is
    1 - (R - 1)/(E R - 1).

    Examples
    --------
    >>> import kstat
    >>> data = {"y": [1, 2, 3, 4, 11, 12, 13, 14], "group": list("aaaabbbb")}
    >>> result = kstat.runs_test("y ~ group", data)
    >>> result.statistic, round(70 * result.pvalue, 9)
    (2.0, 2.0)
    """
    sample = Sample.of(Call.of(runs_test, locals()), groups=True, ranked=True)
    return run(sample, _runs_statistic(sample, *_line(sample, _tree_codes(sample))))


@entry_point
@documented(cite=("friedman1979",))
def friedman_rafsky_test(
    formula: FormulaOrGroup,
    data: Any = None,
    *samples: Values,
    paired: bool = False,
    method: Literal["runs", "ks"] = "runs",
    scale: bool = True,
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test whether groups have the same joint distribution, on the minimum spanning tree.

    Parameters
    ----------
    formula : str
        ``"y1 + y2 ~ group"``, or with ``| stratum`` to centre and permute within strata.
    method : {"runs", "ks"}, default "runs"
        "runs" counts the pieces left when the edges between groups are cut. "ks" is the
        Kolmogorov-Smirnov test of two groups, in the order of a walk from one end of the tree.
    scale : bool, default True
        Whether to standardise each column first.
    {shared}

    Returns
    -------
    HTest
        As from `runs_test` or `ks_test`, which it equals for one column.

    Notes
    -----
    The tree joins the pooled rows by edges of the least total Euclidean length. R = 1 + the number
    of its edges that join different groups, and few speak against the null. For "ks",
    D = maxᵢ |F₁(i) - F₂(i)|, where Fₐ(i) is the share of the rows of group a that a depth-first
    walk has reached by its i-th node.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> kstat.friedman_rafsky_test("bill_length_mm + bill_depth_mm ~ sex", penguins, rng=1).pvalue
    0.0001
    """
    call = Call.of(friedman_rafsky_test, locals())
    require_choice("method", method, ("runs", "ks"))
    sample = Sample.of(call, groups=True)
    if method == "ks":
        sample.require_two_groups('method="runs"')
    trees = _tree_codes(sample) if method == "runs" else np.zeros_like(sample.strata)
    is_line = sample.y.shape[1] == 1
    nodes, parents = _line(sample, trees) if is_line else _forest(sample, trees, scale)
    if method == "runs":
        test = _runs_statistic(sample, nodes, parents)
    else:
        places = nodes if is_line else _walk_places(parents)[nodes]
        test = smirnov_statistic(sample, places)
    title = f"Friedman-Rafsky {'runs' if method == 'runs' else 'Kolmogorov-Smirnov'} test"
    return run(sample, replace(test, title=title, about=FRIEDMAN_RAFSKY))


def _runs_statistic(sample: Sample, nodes: Integers, parents: Integers) -> ClassicalTest:
    groups = len(sample.levels)
    if groups > MOST_GROUPS:
        raise KstatError(
            f"{sample.call.name} compares up to {MOST_GROUPS} groups, and {sample.name(1)} has "
            f"{groups:,}; use kruskal_test or kernel_test"
        )
    runs = Runs(nodes, parents, sample.labels, sample.mass)
    mean, variance = runs.moments()
    is_plain = not sample.is_stratified and variance > 1e-9
    separation = (mean - sample.observed(runs.count)) / (mean - 1)
    is_textbook = is_plain and groups == 2 and runs.is_untied_line
    return ClassicalTest(
        title="Wald-Wolfowitz runs test",
        name="runs",
        permuted=runs.count,
        about=RUNS,
        hypothesis="there are fewer runs than if the distributions were the same",
        alternative="less",
        tail="lower",
        law=Normal(mean, math.sqrt(variance)) if is_plain else None,
        is_law_safe=is_plain and len(parents) >= NORMAL_NODES and variance >= NORMAL_VARIANCE,
        exact=partial(_exact_tail, *sample.sizes.tolist()) if is_textbook else None,
        seconds=cost.seconds(values=5 * groups * sample.n),
        estimate={} if sample.is_stratified else {"separation": separation},
    )


def _exact_tail(first: int, second: int, runs: float) -> float:
    """The chance of at most so many runs in a line of two groups (Wald and Wolfowitz 1940).

    Either group may begin, and m rows can be cut into k runs in C(m - 1, k - 1) ways.
    """

    def log_choose(n: int, k: Integers | int) -> Floats:
        return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))

    counts = np.arange(2, round(runs) + 1)
    halves = np.array([counts // 2, counts - counts // 2])
    ways = log_choose(first - 1, halves - 1) + log_choose(second - 1, halves[::-1] - 1)
    return min(float(np.exp(ways - log_choose(first + second, first)).sum()), 1.0)


class Runs:
    """The pieces into which a forest falls when the edges between different groups are cut.

    The count is averaged over the ways to chain a node's rows and to attach its edges to them, so
    it needs no breaking of ties.
    """

    def __init__(
        self, nodes: Integers, parents: Integers, labels: Integers, mass: Mass = None
    ) -> None:
        self.nodes, self.labels = nodes, labels
        self.ties = ties = np.bincount(nodes, mass) * 1.0
        self.parents = parents
        self.links = (parents != np.arange(len(ties))) / (ties * ties[parents])
        self.sizes = np.bincount(labels, mass)

    @property
    def is_untied_line(self) -> bool:
        """Whether each node is one case, whose parent is the node before."""
        is_line = np.array_equal(self.parents[1:], np.arange(len(self.parents) - 1))
        return is_line and bool(self.ties.max() == 1)

    def count(self, orders: Orders) -> Floats:
        left, right, mass = orders.along_left(self.nodes)
        labels, n = np.ascontiguousarray(self.labels[right].T), self.ties.sum()
        ends = np.append(0, np.bincount(self.nodes[left]).cumsum())
        members = csr_array((np.ones(len(left)), np.arange(len(left)), ends))
        alike = np.full(len(orders), -float(len(self.ties)))
        for group in range(len(self.sizes)):
            counts = members @ (labels == group if mass is None else (labels == group) * mass.T)
            alike += (1 / self.ties) @ counts**2 + self.links @ (counts * counts[self.parents])
        return np.asarray(np.round(n - alike, 9))

    def moments(self) -> tuple[float, float]:
        """The count's mean and variance over all permutations, for a single tree."""
        n, ties = self.ties.sum(), self.ties
        edges = np.bincount(self.parents[1:], minlength=len(ties)) + (np.arange(len(ties)) > 0)
        squares = (2 - 2 / ties).sum() + self.links.sum()
        # The edges' weights are taken about their means, so that many cases cost no digits.
        degrees = (2 * (ties - 1) + edges) / ties - 2 * (n - 1) / n
        spread = ties @ degrees**2
        # The chances that two rows, three rows, and two pairs of rows are alike.
        twos, threes, fours = (poch(self.sizes - j + 1, j) for j in (2, 3, 4))
        two, three = twos.sum() / poch(n - 1, 2), threes.sum() / poch(n - 2, 3)
        four = (fours.sum() + twos.sum() ** 2 - twos @ twos) / max(poch(n - 3, 4), 1)
        variance = (squares - 2 * (n - 1) / n) * (two - 2 * three + four) + spread * (three - four)
        return float(n - (n - 1) * two), float(variance)


def _tree_codes(sample: Sample) -> Integers:
    """The tree that each row belongs to: its stratum's, or one for all if strata are small."""
    has_room = sample.cases >= ROWS_FOR_RUNS * (sample.strata.max() + 1)
    return sample.strata if has_room else np.zeros_like(sample.strata)


def _line(sample: Sample, trees: Integers) -> tuple[Integers, Integers]:
    """Each row's node, and the nodes' parents, in the order of one column."""
    nodes = dense_codes(trees, comparable(sample))
    is_joined = np.diff(owners(nodes, trees), prepend=-1) == 0
    return nodes, np.arange(len(is_joined)) - is_joined


def _forest(sample: Sample, trees: Integers, scale: bool) -> tuple[Integers, Integers]:
    """Each row's node, and the nodes' parents, in the spanning tree or in each stratum's."""
    points, slack = points_and_slack(sample.y, sample.strata, scale, sample.mass)
    peak, columns = np.abs(points).max(), points.shape[1]
    points = np.column_stack([snapped(column, slack) for column in points.T]) / peak
    nodes = dense_codes(trees, *points.T)
    firsts = np.unique(nodes, return_index=True)[1]
    most = int(MOST_NODES * min(1, math.sqrt(CHEAP_COLUMNS / columns)))
    if len(firsts) > most:
        raise KstatError(
            f"friedman_rafsky_test takes up to {most:,} distinct rows of {columns:,} columns, and "
            f"there are {len(firsts):,}; test a random sample of them, or use kernel_test"
        )
    ends = np.bincount(trees[firsts]).cumsum()
    slack = slack / peak * math.sqrt(columns)
    parents = [a + spanning_tree(points[firsts[a:b]], slack) for a, b in pairwise([0, *ends])]
    return nodes, np.concatenate(parents)


def _walk_places(parents: Integers) -> Integers:
    """Each node's place in a walk from one end of the tree that takes shallow branches first."""
    from scipy.sparse.csgraph import breadth_first_order

    n = len(parents)
    graph = coo_array((np.ones(n), (np.arange(n), parents)), shape=(n, n)).tocsr()
    root = int(breadth_first_order(graph, 0, directed=False)[0][-1])
    order, above = breadth_first_order(graph, root, directed=False)
    heights = [0] * n
    children: list[list[int]] = [[] for _ in range(n)]
    for node, parent in zip(order[:0:-1].tolist(), above[order[:0:-1]].tolist(), strict=True):
        heights[parent] = max(heights[parent], heights[node] + 1)
        children[parent].append(node)
    walk, stack = [], [root]
    while stack:
        walk.append(stack.pop())
        stack += sorted(children[walk[-1]], key=heights.__getitem__, reverse=True)
    return np.argsort(walk)
