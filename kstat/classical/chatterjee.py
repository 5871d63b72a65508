"""Chatterjee's ξ, which measures how far y is a function of x, within strata and with ties."""

import math

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.classical.laws import Normal, Sidedness
from kstat.classical.orders import Mass, Orders
from kstat.classical.runner import ClassicalTest
from kstat.classical.sample import Sample
from kstat.codes import dense_codes, owners
from kstat.errors import KstatError
from kstat.masses import spelt_out
from kstat.results import About
from kstat.runtime import cost

CHATTERJEE = About(
    "How far the left variable is a function of the right was measured by Chatterjee's xi, "
    "averaged over the orders of tied values of the right.",
    ("chatterjee2021",),
)

# ξ is near normal with this many rows if x has no ties, or this many distinct values if it has.
# Set by judgement, and checked by the panel classical-xi.
XI_ROWS, XI_RUNS = 200, 1000


def xi_statistic(sample: Sample, y: Floats, x: Floats) -> ClassicalTest:
    if sample.direction.sign < 0:
        raise KstatError('any dependence raises xi, so alternative="less" has no meaning for it')
    xi, n = ChatterjeeXi(y, x, sample.strata, sample.mass), sample.cases
    variance = 0.0 if sample.is_stratified else xi.variance()
    # Steps between the rows outside y's commonest value must not be rare events.
    varying = (n - xi.counts.max()) ** 2 / n
    is_safe = variance > 0 and varying >= XI_ROWS / 2
    return ClassicalTest(
        title=sample.titled("Chatterjee's rank correlation xi"),
        name="xi",
        permuted=xi.permuted,
        about=CHATTERJEE,
        hypothesis=Sidedness(1).claim("xi"),
        law=Normal(0.0, math.sqrt(variance)) if variance > 0 else None,
        is_law_safe=is_safe and xi.runs >= (XI_ROWS if xi.runs == n else XI_RUNS),
        seconds=cost.seconds(values=40 * sample.n),
        estimate={"xi": sample.observed(xi.permuted)},
    )


class ChatterjeeXi:
    """1 - Σ|rᵢ₊₁ - rᵢ| over its mean under the null, for y's ranks r in the order of x.

    The sum is averaged over the orders of x's ties. The mean step within a run of ties, and from
    one run to the next, follows from sums of all distances within runs and within pairs of
    adjacent runs. Each is linear in the sorted ranks.
    """

    def __init__(self, y: Floats, x: Floats, strata: Integers, mass: Mass = None) -> None:
        codes, self.codes = dense_codes(strata, y), dense_codes(strata, x)
        self.counts, ties = np.bincount(codes, mass) * 1.0, np.bincount(self.codes, mass) * 1.0
        self.ranks, self.n = self.counts.cumsum()[codes], float(ties.sum())
        links = (np.diff(owners(self.codes, strata)) == 0) / (ties[1:] * ties[:-1])
        before, after = np.append(0, links), np.append(links, 0)
        at = np.arange(len(ties))
        # Each layer puts the runs in sets, and gives a weight to the distances within each set.
        self.layers = [
            (at, 2 / ties - before - after),
            (at // 2, np.where(at % 2, before, after)),
            ((at + 1) // 2, np.where(at % 2, after, before)),
        ]
        rows = np.argsort(strata)
        weights = 2 / np.bincount(strata, mass)[strata[rows]]
        held = None if mass is None else mass[None, rows]
        self.expected = float(
            self._distances(self.ranks[None, rows], held, strata[rows], weights)[0]
        )
        self.runs = len(ties)
        # Averaging takes off variance: this is what is left, as a share.
        self.variance_share = float((2 - 2 / ties).sum() + links.sum()) / (self.n - 1)

    def permuted(self, orders: Orders) -> Floats:
        right, left, mass = orders.along(self.codes)
        along_x, runs = self.ranks[left], self.codes[right]
        steps = sum(self._distances(along_x, mass, s[runs], w[runs]) for s, w in self.layers)
        return np.asarray(1 - steps / self.expected)

    def variance(self) -> float:
        """Chatterjee's variance of ξ under independence, for any law of y and no strata."""
        n, shares = self.n, self.counts / self.n
        u = shares.cumsum()
        pairs = shares * (2 * (1 - u) + shares)
        a, c = pairs @ u**2, pairs @ u
        b = shares @ ((shares * u).cumsum() + (1 - u) * u) ** 2
        return float((a - 2 * b + c**2) / (self.expected / 2 / n**2) ** 2 / n * self.variance_share)

    def _distances(self, ranks: Floats, mass: Mass, sets: Integers, weights: Floats) -> Floats:
        """The weighted sum of all distances between cases of one set, for slots listed by set."""
        lift = sets * (self.n + 1)  # It keeps the sets apart in a sort.
        lifted = ranks + lift
        if mass is not None:
            mass = np.take_along_axis(mass, np.argsort(lifted), 1)
        mass = spelt_out(mass, (1, len(sets)))
        sizes = np.bincount(sets, mass[0])
        below_less_above = 2 * mass.cumsum(axis=1) - mass - (2 * sizes.cumsum() - sizes)[sets]
        lifted.sort()
        lifted -= lift
        return np.asarray(np.vecdot(lifted, weights * mass * below_less_above))
