"""The order-independent PC algorithm, for any test: the skeleton, then its orientation.

A test of y and x given z has no power if z nearly fixes x, as a rounded copy does. Then x and z
each seem to separate y from the other, though y depends on both. No graph allows that, by the
intersection property of conditional independence. Such a separation is void, and both edges stay.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from kstat.arrays import Booleans, Floats
from kstat.errors import KstatError

Pair = tuple[int, int]
Nodes = tuple[int, ...]
# A pair that is to be tested, and the nodes given.
Task = tuple[Pair, Nodes]

MOST_TESTS = 200_000
# Only a dependence whose p-value is this many times below α makes a separation void. A weaker one
# can vanish given any further variable, by chance. Set by judgement; the benchmark `learning`
# checks the graphs.
CLEAR = 100


class EdgeTest(NamedTuple):
    """One test of a pair: its p-value, what was given, and on how many rows."""

    pvalue: float
    given: Nodes
    n: int


# It gives None where a test cannot be made.
Tester = Callable[[Sequence[Task]], list[EdgeTest | None]]
TestsBySet = dict[Nodes, EdgeTest | None]


class _UntestedError(Exception):
    """A check needs the test that is its argument, which has not been made yet."""


def edges_of(adjacent: Booleans) -> list[Pair]:
    """The adjacent pairs, each once."""
    return [(a, b) for a, b in np.argwhere(np.triu(adjacent)).tolist()]


@dataclass(eq=False)
class Skeleton:
    """Tests of pairs of nodes, each made once. ``adjacent`` loses the pairs that are separated.

    All tests of one size are chosen before any edge goes, so the nodes' order does not matter.
    ``void`` holds the void separations, each with the y, x and z that make it so.

    ``tiers`` gives each node's place in time, or NaN. A node that is later than both ends of a pair
    is no cause of either, so it is never needed to separate them, and is not tried.
    """

    tester: Tester
    adjacent: Booleans
    required: Booleans
    alpha: float
    max_given: int
    tiers: Floats | None = None
    most_tests: int = MOST_TESTS
    made: dict[Pair, TestsBySet] = field(default_factory=lambda: defaultdict(dict))
    void: dict[Task, Nodes] = field(default_factory=dict)
    _checks: dict[Task, EdgeTest | None] = field(default_factory=dict)

    def separate(self) -> None:
        """Remove each edge that some set of its ends' neighbours separates, small sets first."""
        for size in range(self.max_given + 1):
            edges = edges_of(self.adjacent)
            self._test_pairs(edges, [size])
            self._check_all(edges)
            for pair in edges:
                weakest = self.weakest(pair)
                # A pair that can never be tested has nothing to show for an edge.
                if (weakest is None or weakest.pvalue > self.alpha) and not self.required[pair]:
                    self.adjacent[pair] = self.adjacent[pair[::-1]] = False

    def tests(self, pair: Pair) -> list[EdgeTest]:
        """The tests made of a pair so far, less the void ones."""
        made, void = self.made[pair], self.void
        return [test for z, test in made.items() if test and not (void and (pair, z) in void)]

    @property
    def n_tests(self) -> int:
        """The number of tests made."""
        checks = [test for (pair, z), test in self._checks.items() if z not in self.made[pair]]
        return sum(sum(map(bool, made.values())) for made in self.made.values()) + sum(
            map(bool, checks)
        )

    def proxies(self) -> list[Nodes]:
        """Each y, x and z where y keeps its edge to x only because z is a proxy for x."""
        return sorted({found for (pair, _), found in self.void.items() if self.adjacent[pair]})

    def weakest(self, pair: Pair) -> EdgeTest | None:
        """The test that came closest to separating the pair."""
        return max(self.tests(pair), key=itemgetter(0), default=None)

    def colliders(self) -> dict[tuple[int, int, int], float]:
        """For each a - c - b with a and b apart, the evidence that both arrows point at c.

        It is the log of the best p-value of a and b without c over the best with c. Comparing the
        two is far more reliable than asking whether c was in the first set to separate them.
        """
        neighbours = self._neighbours()
        middles: dict[Pair, list[int]] = defaultdict(list)
        for c, near in enumerate(neighbours):
            for a, b in combinations(near, 2):
                if b not in neighbours[a]:
                    middles[a, b].append(c)
        self._test_pairs(sorted(middles), range(self.max_given + 1))
        evidence, alike = {}, {c: {c} for c in range(len(neighbours))}
        for _, x, z in self.proxies():
            alike[x].add(z)
            alike[z].add(x)
        for (a, b), between in middles.items():
            tests = sorted(self.tests((a, b)), reverse=True)
            for c in between:
                lacks_c = alike[c].isdisjoint
                without = next((test.pvalue for test in tests if lacks_c(test.given)), 0.0)
                with_c = next((test.pvalue for test in tests if not lacks_c(test.given)), 0.0)
                is_told = min(without, with_c) > 0 and max(without, with_c) > self.alpha
                evidence[a, c, b] = math.log(without) - math.log(with_c) if is_told else 0.0
        return dict(sorted(evidence.items(), key=lambda item: (item[0][1], item[0])))

    def _check_all(self, pairs: list[Pair]) -> None:
        """Check each pair, in rounds between which the tests that they lack are made together."""
        while pairs:
            needs: dict[Pair, Task] = {}
            for pair in pairs:
                try:
                    self._check(pair)
                except _UntestedError as lack:
                    needs[pair] = lack.args[0]
            pairs, tasks = list(needs), list(dict.fromkeys(needs.values()))
            self._checks.update(zip(tasks, self.tester(tasks), strict=True))

    def _check(self, pair: Pair) -> None:
        """Set aside the pair's void separations, from the best down to the first sound one."""
        while (test := self.weakest(pair)) and test.pvalue > self.alpha:
            if not (found := self._proxy(pair, test.given)):
                return
            self.void[pair, test.given] = found

    def _proxy(self, pair: Pair, given: Nodes) -> Nodes:
        """The ends y and x and a given z that can change places with x; or nothing."""
        for z in given:
            rest = tuple(node for node in given if node != z)
            without = self._result(pair, rest)
            if without is None:
                continue
            # A further copy among the rest may be what hides the dependence.
            is_hidden = without.pvalue > self.alpha / CLEAR
            earlier = self._proxy(pair, rest) if is_hidden else ()
            if is_hidden and not earlier:
                continue
            for y, x in (pair, pair[::-1]):
                swapped = self._result((min(y, z), max(y, z)), tuple(sorted((*rest, x))))
                if swapped is None or swapped.pvalue > self.alpha:
                    return earlier or (y, x, z)
        return ()

    def _result(self, pair: Pair, given: Nodes) -> EdgeTest | None:
        if given in self.made.get(pair, ()):
            return self.made[pair][given]
        if (pair, given) not in self._checks:
            raise _UntestedError((pair, given))
        return self._checks[pair, given]

    def _neighbours(self) -> list[list[int]]:
        return [np.flatnonzero(row).tolist() for row in self.adjacent]

    def _test_pairs(self, pairs: list[Pair], sizes: Sequence[int]) -> None:
        """Test each pair given each set of these sizes among either end's neighbours."""
        neighbours = self._neighbours() if any(sizes) else [[]] * len(self.adjacent)
        plans = [(p, [z for z in neighbours[end] if z not in p]) for p in pairs for end in p]
        if self.tiers is not None:
            is_later = (self.tiers[:, None] > self.tiers).tolist()
            plans = [
                ((a, b), [z for z in near if not (is_later[z][a] and is_later[z][b])])
                for (a, b), near in plans
            ]
        count = sum(math.comb(len(near), size) for _, near in plans for size in sizes)
        if count > self.most_tests:
            raise KstatError(
                f"the graph is so dense that the next step takes up to {count:,} tests, and the "
                f"limit is {self.most_tests:,}; lower max_given or alpha, or take fewer variables"
            )
        tasks, answers = [], []
        for pair, near in plans:
            made = self.made[pair]
            for size in sizes:
                for given in combinations(near, size):
                    if given not in made:
                        made[given] = None
                        tasks.append((pair, given))
                        answers.append(made)
        for made, (_, given), test in zip(answers, tasks, self.tester(tasks), strict=True):
            made[given] = test


@dataclass(eq=False)
class Orientation:
    """Directions for the edges of ``adjacent``, each with its reason. They never form a cycle.

    ``colliders`` is above 0 for a → c ← b, below 0 for any other directions, and 0 if in doubt.
    """

    adjacent: Booleans
    colliders: Mapping[tuple[int, int, int], float]
    reasons: dict[Pair, str] = field(default_factory=dict)
    conflicts: int = 0
    _forbidden: set[Pair] = field(default_factory=set)
    _parents: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))

    def orient(self, required: Booleans, forbidden: Booleans) -> None:
        """Set the known arrows, then the colliders from the surest down, then what follows."""
        self._forbidden = {(a, b) for a, b in np.argwhere(forbidden).tolist()}
        for known in (required, forbidden.T):
            for a, b in np.argwhere(known & self.adjacent).tolist():
                self._add([(a, b)], "knowledge")
        for (a, c, b), evidence in sorted(self.colliders.items(), key=lambda item: -item[1]):
            if evidence > 0:
                self._add([(a, c), (b, c)], "collider")
        settled: set[Pair] = set()
        while implied := {edge for edge in self._undirected() if self._follows(*edge)} - settled:
            settled |= implied
            disputed = {edge for edge in implied if edge[::-1] in implied}
            self.conflicts += len(disputed) // 2
            for edge in sorted(implied - disputed):
                self._add([edge], "implied")

    def _add(self, arrows: list[Pair], reason: str) -> None:
        if any(self.leads(b, a) or (a, b) in self._forbidden for a, b in arrows):
            self.conflicts += 1
            return
        for a, b in arrows:
            self.reasons.setdefault((a, b), reason)
            self._parents[b].add(a)

    def leads(self, start: int, end: int) -> bool:
        """Whether arrows lead from one node to another."""
        reached, latest = {end}, {end}
        while latest := set().union(*map(self._parents.__getitem__, latest)) - reached:
            reached |= latest
        return start in reached

    def _undirected(self) -> set[Pair]:
        """The edges without a direction, each both ways round."""
        both = {(a, b) for a, b in np.argwhere(self.adjacent).tolist()}
        return both - {ends for a, b in self.reasons for ends in ((a, b), (b, a))}

    def _is_noncollider(self, a: int, c: int, b: int) -> bool:
        """Whether a and b are apart, and their arrows are known not to meet at c."""
        return self.colliders.get((min(a, b), c, max(a, b)), 0) < 0

    def _follows(self, a: int, b: int) -> bool:
        """Meek's four rules: whether b → a would make a cycle or a collider that is not there."""
        into_a, into_b = self._parents[a], self._parents[b]
        return (
            any(self._is_noncollider(c, a, b) for c in into_a)
            or self.leads(a, b)
            or any(self._is_noncollider(c, a, d) for c, d in combinations(into_b, 2))
            or any(
                self.adjacent[a, d] and self._is_noncollider(c, a, b)
                for d in into_b
                for c in self._parents[d]
            )
        )
