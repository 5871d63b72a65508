"""Hodges and Lehmann's shift, which Wilcoxon's tests estimate, and its interval.

Both are order statistics of pairwise sums, which are selected without listing them all.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from kstat.arrays import Floats, Integers
from kstat.classical.laws import LEAST_EVIDENCE, LEAST_INFLATION, Sidedness
from kstat.classical.orders import Mass
from kstat.classical.sample import Sample
from kstat.classical.scores import FAR, mass_at, rounding_error, snapped, within_reach
from kstat.codes import dense_codes
from kstat.masses import order_statistics, spelt_out
from kstat.results import Interval

MOST_LISTED, PROBES = 2**17, 2**15


@dataclass(frozen=True, eq=False)
class PairwiseSums:
    """The sums a[i] + b[j] with j ≥ starts[i], for ascending a and b, and the cases of each."""

    a: Floats
    b: Floats
    starts: Integers
    a_mass: Mass = None
    b_mass: Mass = None

    @classmethod
    def differences(
        cls, first: Floats, second: Floats, masses: tuple[Mass, Mass] = (None, None)
    ) -> "PairwiseSums":
        """Every value of one group less every value of the other."""
        sides = _ascending(first, masses[0]), _ascending(-second, masses[1])
        (a, a_mass), (b, b_mass) = sorted(sides, key=lambda side: len(side[0]))
        return cls(a, b, np.zeros(len(a), dtype=np.intp), a_mass, b_mass)

    @classmethod
    def walsh_averages(cls, values: Floats, mass: Mass = None) -> "PairwiseSums":
        """The mean of every two values, and each value itself."""
        halves, mass = _ascending(values / 2, mass)
        return cls(halves, halves, np.arange(len(values)), mass, mass)

    @cached_property
    def size(self) -> float:
        """The number of sums over all cases."""
        return self._count(np.full(len(self.a), len(self.b)))

    @cached_property
    def _masses(self) -> tuple[Floats, Floats]:
        return spelt_out(self.a_mass, len(self.a)), spelt_out(self.b_mass, len(self.b))

    @cached_property
    def _before(self) -> Floats:
        """The cases of b before each place."""
        return np.append(0, self._masses[1].cumsum())

    def median(self) -> float:
        return float(np.mean(self.select((self.size - 1) // 2, self.size // 2)))

    def count_sd(self) -> float:
        """The standard deviation of how many sums fall below the true shift, given the ties."""
        a, b = map(np.bincount, map(dense_codes, (self.a, self.b)), self._masses)
        if self.a is self.b:
            n = a.sum()
            return float(np.sqrt(n * (n + 1) * (2 * n + 1) / 24 - (a**3 - a).sum() / 48))
        n, tied = a.sum() + b.sum(), (a**3 - a).sum() + (b**3 - b).sum()
        return float(np.sqrt(self.size / 12 * (n + 1 - tied / (n * (n - 1)))))

    def fligner_policello_sd(self) -> float | None:
        """Fligner and Policello's (1981) estimate of it, if two groups clearly differ in spread.

        It comes from each value's place in the other group, once the shift is taken off.
        """
        fewer = min(mass.sum() for mass in self._masses)
        if self.a is self.b or fewer < 2:
            return None
        shift, variance = self.median(), 0.0
        for side in (self, PairwiseSums(self.b, self.a, self.starts, self.b_mass, self.a_mass)):
            (under, over), mass = side._around(shift), side._masses[0]
            places, n = (side._before[under] + side._before[over]) / 2, mass.sum()
            variance += n / (n - 1) * (mass @ (places - mass @ places / n) ** 2)
        # The variance of m uniform places has the relative standard error √(0.8/m).
        least = max(LEAST_INFLATION, 1 + LEAST_EVIDENCE * np.sqrt(0.8 / fewer))
        return float(np.sqrt(variance)) if variance > least * self.count_sd() ** 2 else None

    def select(self, first: float, last: float) -> tuple[float, float]:
        """The sums at two equal or adjacent places in rising order, counted from 0."""
        low, high = self.starts, np.full(len(self.a), len(self.b))
        while (left := int((high - low).sum())) > MOST_LISTED:
            # Two probes close in on the places from both sides. Uneven masses can mislead them,
            # and then a third halves what is left.
            probes = np.sort(self._sums(low, high, np.linspace(0, left - 1, PROBES).astype(int))[0])
            middle = (first - self._count(low)) / max(self._count(high) - self._count(low), 1)
            near = np.clip(middle * PROBES + np.array([-1.5, 1.5]) * PROBES**0.5, 0, PROBES - 1)
            near = near if self.a_mass is None else np.append(near, PROBES / 2)
            for pivot in probes[near.astype(int)]:
                under, over = (np.clip(ends, low, high) for ends in self._around(pivot))
                below, up_to = self._count(under), self._count(over)
                if last < below:
                    high = under
                elif first >= up_to:
                    low = over
                elif below <= first and last < up_to:
                    return pivot, pivot
                else:
                    return self.select(first, first)[0], self.select(last, last)[0]
        places = np.array([first, last]) - self._count(low)
        lower, upper = order_statistics(*self._sums(low, high, np.arange(left)), places)
        return lower, upper

    def _count(self, ends: Integers) -> float:
        """The sums with j below these ends. The m cases of a value pair up in m(m + 1)/2 ways."""
        mass, partners = self._masses[0], self._before[ends] - self._before[self.starts]
        if self.a is self.b:
            partners = partners - (ends > self.starts) * (mass - 1) / 2
        return float(mass @ partners)

    def _around(self, pivot: float) -> tuple[Integers, Integers]:
        """For each a, where the sums that equal the pivot up to rounding begin and end."""
        wanted = (pivot - self.a)[::-1]
        slack = np.abs(wanted) * rounding_error(np.ones(1)) + rounding_error(np.array(pivot))
        under = np.searchsorted(self.b, wanted - slack)
        return under[::-1], np.searchsorted(self.b, wanted + slack, side="right")[::-1]

    def _sums(self, low: Integers, high: Integers, picks: Integers) -> tuple[Floats, Mass]:
        """Some of the sums with low ≤ j < high, which are numbered row by row, and their cases."""
        ends = (high - low).cumsum()
        rows = np.searchsorted(ends, picks, side="right")
        columns = high[rows] - ends[rows] + picks
        sums = self.a[rows] + self.b[columns]
        if self.a_mass is None or self.b_mass is None:
            return sums, None
        own, is_itself = self.a_mass[rows], (rows == columns) & (self.a is self.b)
        return sums, own * np.where(is_itself, (own + 1) / 2, self.b_mass[columns])


def _ascending(values: Floats, mass: Mass) -> tuple[Floats, Mass]:
    order = np.argsort(values)
    return values[order], mass_at(mass, order)


def shift_fields(
    sample: Sample, sums: PairwiseSums, continuity: float, untied_law: Callable[[], Floats] | None
) -> dict[str, Any]:
    """A test's estimate, which is ``mu`` plus the median of the sums, with its interval.

    ``untied_law`` counts the statistic's law without ties, for a small sample.
    """
    estimate = _or_infinite(sample.mu + sums.median())
    values = within_reach(sample.response.with_infinities[:, 0])
    options = sample.call.options
    share = sample.direction.tail_share(options.conf_level)
    is_textbook = options.null == "asymptotic"
    beyond = partial(_count_beyond, sums, share, continuity, untied_law, is_textbook)
    name = "(pseudo)median" if sums.a is sums.b else "difference in location"
    return {
        "estimate": {name: estimate},
        "direction": sample.comparison(estimate),
        "interval": partial(_interval, sums, beyond, sample.mu, sample.direction, values),
    }


def _count_beyond(
    sums: PairwiseSums,
    share: float,
    continuity: float,
    untied_law: Callable[[], Floats] | None,
    is_textbook: bool,
) -> int:
    """How many sums lie at or beyond an end that misses with this chance.

    The textbook's count is by the normal law, and takes the groups to have one shape.
    """
    middle, z = sums.size / 2 - continuity, ndtri(share)
    if untied_law is None or is_textbook:
        count = math.ceil(middle + z * sums.count_sd())
    else:
        count = int((np.trim_zeros(untied_law(), "f").cumsum() < share - 1e-14).sum())
    sd = None if is_textbook else sums.fligner_policello_sd()
    return min(count, math.ceil(middle + z * sd)) if sd else count


def _interval(
    sums: PairwiseSums, beyond: Callable[[], int], mu: float, direction: Sidedness, values: Floats
) -> Interval:
    """The shifts that the test accepts; every shift, if there are too few rows to reject."""
    if (outside := beyond()) < 1:
        return -math.inf, math.inf
    places = np.clip([outside - 1.0, sums.size - outside], 0, np.nextafter(sums.size, 0) // 1)
    low, high = (mu + sums.select(place, place)[0] for place in places)
    if high - low <= rounding_error(values):
        # The values were rounded, so the shift is known to half their step at best.
        steps = np.diff(np.unique(snapped(values, rounding_error(values))))
        half = steps.min() / 2 if len(steps) else 0.0
        low, high = low - half, high + half
    return direction.interval(_or_infinite(low), _or_infinite(high))


def _or_infinite(value: float) -> float:
    """The value, or the infinity that it stands for."""
    return value if abs(value) < FAR / 8 else math.copysign(math.inf, value)
