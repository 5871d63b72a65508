"""Kendall's score, with its variance under permutation, within strata and with ties."""

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.classical.orders import Mass, Orders
from kstat.codes import dense_codes, owners
from kstat.masses import spelt_out
from kstat.runtime import compiled


class KendallScore:
    """Kendall's S: the concordant pairs less the discordant, among those within a stratum."""

    def __init__(self, y: Floats, x: Floats, strata: Integers, mass: Mass) -> None:
        self.y, self.x = dense_codes(strata, y), dense_codes(strata, x)
        n = np.bincount(strata, mass) * 1.0
        pairs, triples = n * (n - 1), n * (n - 1) * (n - 2)
        (y2, y3), (x2, x3) = (_untied(c, strata, mass, pairs, triples) for c in (self.y, self.x))
        self.variance = float(
            (y2 * x2 / np.maximum(2 * pairs, 1) + y3 * x3 / np.maximum(9 * triples, 1)).sum()
        )
        self.most = float(np.sqrt(y2 * x2).sum() / 2)
        # The codes rise with the stratum on both sides, so every pair across strata is concordant.
        self.across = (n.sum() ** 2 - n @ n) / 2

    def score(self, orders: Orders) -> Floats:
        left, right, mass = orders.along_left(self.y)
        scores, x = np.empty(len(orders)), np.ascontiguousarray(self.x[right])
        _count_pairs(self.y[left], x, spelt_out(mass, (1, len(left))), scores)
        return np.asarray(scores - self.across)


def _untied(
    codes: Integers, strata: Integers, mass: Mass, pairs: Floats, triples: Floats
) -> tuple[Floats, Floats]:
    """Each stratum's ordered pairs and triples that do not lie in one run of ties."""
    t, home = np.bincount(codes, mass) * 1.0, owners(codes, strata)
    tied = t * (t - 1)
    return pairs - np.bincount(home, tied), triples - np.bincount(home, tied * (t - 2))


@compiled
def _count_pairs(y: Integers, xs: Integers, masses: Floats, scores: Floats) -> None:
    """Walk up y, holding the x of the cases passed in a Fenwick tree."""
    n = len(y)
    tree, tally = np.empty(n + 1), np.empty(n)
    for draw in range(len(xs)):
        for i in range(n):
            tree[i + 1], tally[i] = 0, 0
        x, mass, score, passed, cases = xs[draw], masses[draw % len(masses)], 0.0, 0, 0.0
        for i in range(n):
            while y[passed] < y[i]:
                node, held = x[passed] + 1, mass[passed]
                tally[x[passed]] += held
                passed, cases = passed + 1, cases + held
                while node <= n:
                    tree[node] += held
                    node += node & -node
            node, below = x[i], 0.0
            while node > 0:
                below += tree[node]
                node -= node & -node
            score += mass[i] * (2 * below + tally[x[i]] - cases)
        scores[draw] = score
