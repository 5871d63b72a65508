"""Mutual information from nearest neighbours, by Kraskov's first estimator.

Points at the same distance as the k-th neighbour all count as neighbours, and as inside each
margin's window. Without ties that changes nothing; with them it needs no random jitter.
"""

import math
from typing import Any

import numpy as np
from scipy.special import digamma

from kstat.arrays import Floats, Integers
from kstat.checks import require_whole
from kstat.classical.orders import Mass, Orders
from kstat.classical.runner import ClassicalTest, run
from kstat.classical.sample import Sample
from kstat.classical.scores import points_and_slack, rounding_error
from kstat.codes import dense_codes
from kstat.errors import KstatError
from kstat.inference.call import Call, entry_point
from kstat.inference.documented import documented
from kstat.inference.options import RESAMPLES, NaAction, NullChoice, Seed
from kstat.inference.samples import FormulaOrX
from kstat.masses import spelt_out
from kstat.results import About, HTest
from kstat.runtime import checkpoint, compiled, cost, spans

KRASKOV = About(
    "Mutual information, in nats, was estimated from nearest neighbours in the maximum norm, "
    "within strata where there were any. Rows tied with the last neighbour counted as neighbours.",
    ("kraskov2004",),
)

# Cited: Kraskov et al. (2004) suggest 2 to 4 for an estimate.
NEIGHBOURS = 3
MOST_NEIGHBOURS = 1000
# Compiled loops return after about this time, so that Ctrl-C is heard.
PIECE_SECONDS = 0.1
# So many bisections fit in the fastest cache.
SEARCHES = 256


@entry_point
@documented(cite=("kraskov2004",))
def mi_test(
    formula: FormulaOrX,
    data: Any = None,
    *,
    k: int = NEIGHBOURS,
    scale: bool = True,
    null: NullChoice = "auto",
    n_resamples: int = RESAMPLES,
    rng: Seed = None,
    counts: str | None = None,
    na_action: NaAction = "omit",
    n_jobs: int | None = None,
    progress: bool = True,
) -> HTest:
    """Test independence by mutual information, estimated from nearest neighbours.

    Parameters
    ----------
    formula : str
        ``"y1 + y2 ~ x1 + x2"``, of numbers, categories or both. With ``| stratum`` the estimate
        is the conditional mutual information.
    k : int, default 3
        The number of neighbours. More of them favour smooth dependence.
    scale : bool, default True
        Whether to standardise each numeric column first.
    {shared}

    Returns
    -------
    HTest
        The statistic is Kraskov's first estimate, in nats. It can fall below 0.

    Notes
    -----
    MI = ψ(k) + ψ(n) - Σᵢ(ψ(aᵢ + 1) + ψ(bᵢ + 1))/n over the n rows, where ψ is the digamma
    function. With εᵢ the distance from row i to its k-th neighbour in the maximum norm, aᵢ and bᵢ
    count the other rows nearer than εᵢ in x alone and in y alone.

    Examples
    --------
    >>> import kstat
    >>> penguins = kstat.datasets.load("penguins")
    >>> kstat.mi_test("bill_length_mm ~ bill_depth_mm", penguins, n_resamples=999, rng=1).pvalue
    0.001
    """
    call = Call.of(mi_test, locals())
    require_whole("k", k, 1, MOST_NEIGHBOURS)
    sample = Sample.of(call)
    if (largest := int(np.bincount(sample.strata, sample.mass).max())) <= k:
        rows = "rows in a stratum" if sample.is_stratified else "rows"
        raise KstatError(
            f"k={k} neighbours need {k + 1} {rows}, and there are at most {largest}; "
            "lower k, or use kernel_test"
        )
    y, x = sample.split(0), sample.split(1)
    neighbours = KraskovEstimator(y, x, sample.strata, int(k), scale, sample.mass)
    test = ClassicalTest(
        title="Mutual information test",
        name="MI",
        permuted=neighbours.information,
        about=KRASKOV,
        hypothesis="true mutual information is greater than 0",
        seconds=neighbours.seconds,
        parameters={"k": k},
        effect="MI",
    )
    return run(sample, test)


def search_seconds(n: int, columns: int, k: int, ties: float) -> float:
    """A guess at the time of one estimate, when a row is tied with so many others."""
    window = _window(n, columns, k)
    # Strips narrow the search by a second column, but no margin of several columns.
    visits = 2 * ties if columns == 2 else 1.5 * columns * min(n, window + ties)
    return cost.seconds(values=n * (400 + 30 * k + visits))


def _window(n: int, columns: int, k: int) -> float:
    """About how many rows lie as near in one column as the k-th neighbour does in all."""
    return float(min(n, 2 * n * (k / n) ** (1 / columns)))


class KraskovEstimator:
    """Each side is its numeric columns and one code for its levels, strata included."""

    def __init__(
        self,
        y: tuple[Floats, Integers],
        x: tuple[Floats, Integers],
        strata: Integers,
        k: int,
        scale: bool,
        mass: Mass,
    ) -> None:
        self.k, self.n = k, len(strata)
        (left, left_error), (right, right_error) = (_scaled(s[0], scale, mass) for s in (y, x))
        self.far = 3 * (max(np.abs(left).max(), np.abs(right).max()) or 1.0)
        # Levels are set so far apart along the first column that no neighbourhood spans two.
        left[:, 0] += 2 * self.far * dense_codes(strata, y[1])
        right[:, 0] += 2 * self.far * dense_codes(strata, x[1])
        self.slack = max(left_error, right_error, rounding_error(left), rounding_error(right))
        # The search sweeps along one column, which should be the one with the fewest ties.
        ties = [_mean_ties(side[:, 0]) for side in (left, right)]
        self.is_swapped = ties[1] < ties[0]
        columns = left.shape[1] + right.shape[1]
        self.seconds = search_seconds(self.n, columns, k, min(ties))
        # A strip is as wide as a neighbourhood, or less if the other side's ties crowd it.
        self.strip = max(1, int(_window(self.n, columns, k) / math.sqrt(max(ties))))
        self.sides = (right, left) if self.is_swapped else (left, right)
        self.totals = digamma(np.bincount(strata, mass))[strata]
        self.mass = spelt_out(mass, self.n)
        rows = [np.argsort(side[:, 0], kind="stable") for side in self.sides]
        # For each side: its sorted rows, the cases before each, and each row's place.
        self.margins = [
            (side[order], np.append(0, self.mass[order].cumsum()), np.argsort(order))
            for side, order in zip(self.sides, rows, strict=True)
        ]

    def information(self, orders: Orders) -> Floats:
        """The estimate in nats."""
        swept, other = self.sides
        along = orders.along if self.is_swapped else orders.along_left
        own, partners, mass = along(self.margins[0][2])
        partners, mass = np.ascontiguousarray(partners), spelt_out(mass, partners.shape)
        radii, inside = np.empty(mass.shape), np.empty(mass.shape)
        # Each strip of the sweep, with its slots in the order of the other side's first column.
        places, strips = self.margins[1][2][partners], np.arange(len(own)) // self.strip
        by_strip = np.sort(
            (strips * self.n + places) * self.strip + np.arange(len(own)) % self.strip
        )
        by_strip = by_strip % self.strip + strips * self.strip
        pieces = spans(len(own), max(1, int(self.n * PIECE_SECONDS / self.seconds)))
        search = swept[own], other, partners, by_strip, mass, self.strip, self.k, self.far
        for piece in pieces:
            checkpoint()
            _find_neighbours(*search, self.slack, piece.start, piece.stop, radii, inside)
        terms = self.totals[own] + self._digamma(inside)
        slots = np.tile(self.margins[0][2][own], (len(orders), 1)), places
        for (side, before, _), at in zip(self.margins, slots, strict=True):
            for piece in pieces:
                checkpoint()
                _count_margin(side, before, at, radii, self.slack, piece.start, piece.stop, inside)
            terms -= self._digamma(inside)
        # A row whose level holds too few others has no neighbourhood, and tells nothing.
        return np.asarray(np.vecdot(np.where(radii < self.far, terms, 0), mass) / self.mass.sum())

    def _digamma(self, counts: Floats) -> Floats:
        """ψ of whole numbers, taken as at least 1. Most of them repeat."""
        counts = np.maximum(counts, 1)
        if (most := int(counts.max())) > counts.size:
            return np.asarray(digamma(counts))
        return np.asarray(digamma(np.arange(most + 1.0))[counts.astype(np.intp)])


def _mean_ties(column: Floats) -> float:
    """How many rows share a row's value, on average."""
    codes = dense_codes(column)
    return float(np.mean(np.bincount(codes)[codes]))


def _scaled(columns: Floats, scale: bool, mass: Mass) -> tuple[Floats, float]:
    if columns.shape[1] == 0:
        return np.zeros((len(columns), 1)), 0.0
    return points_and_slack(columns, np.zeros(len(columns), dtype=np.intp), scale, mass)


@compiled
def _find_neighbours(
    swept: Floats,
    other: Floats,
    partners: Integers,
    by_strip: Integers,
    masses: Floats,
    strip: int,
    k: int,
    far: float,
    slack: float,
    start: int,
    stop: int,
    radii: Floats,
    inside: Floats,
) -> None:
    """Each slot's distance to its k-th neighbour in the maximum norm, and the cases within it.

    The search moves outwards strip by strip, and within each from the slot's own height.
    """
    n = len(swept)
    nearest, seen, held_by, across = np.empty(k), np.empty(n), np.empty(n), np.empty(n)
    for draw in range(len(partners)):
        at, slots, mass = partners[draw], by_strip[draw], masses[draw]
        for place in range(n):
            across[place] = other[at[slots[place]], 0]
        for own in range(start, stop):
            i, height, found = slots[own], across[own], 0
            for slot in range(k):
                nearest[slot] = 0.0 if slot < mass[i] - 1 else far
            reach, home = min(nearest[k - 1] + slack, far), own - own % strip
            offset, is_open = 0, mass[i] > 0
            while is_open:
                is_open = False
                for side in range(2 if offset else 1):
                    low = home + offset if side else home - offset
                    high = min(low + strip, n)
                    if low < 0 or low >= n:
                        continue
                    if max(swept[low, 0] - swept[i, 0], swept[i, 0] - swept[high - 1, 0]) > reach:
                        continue
                    is_open, middle, width = True, low if offset else own, high - low
                    while offset and width > 1:
                        half = width // 2
                        middle += half * (across[middle + half] <= height)
                        width -= half
                    step, is_near = 0, True
                    while is_near:
                        is_near = False
                        for place in (middle - step, middle + step + 1):
                            if place < low or place >= high or abs(across[place] - height) > reach:
                                continue
                            is_near, j, distance = True, slots[place], abs(across[place] - height)
                            for c in range(swept.shape[1]):
                                distance = max(distance, abs(swept[j, c] - swept[i, c]))
                            if distance > reach or j == i:
                                continue
                            for c in range(1, other.shape[1]):
                                distance = max(distance, abs(other[at[j], c] - other[at[i], c]))
                            seen[found], held_by[found] = distance, mass[j]
                            found += 1
                            for _ in range(int(min(mass[j], k))):
                                moved = distance
                                for slot in range(k):
                                    held = nearest[slot]
                                    moved, nearest[slot] = max(moved, held), min(moved, held)
                            reach = nearest[k - 1] + slack
                        step += 1
                offset += strip
            count = mass[i] - 1
            for j in range(found):
                count += held_by[j] * (seen[j] <= reach)
            radii[draw, i], inside[draw, i] = nearest[k - 1], count


@compiled
def _count_margin(
    side: Floats,
    before: Floats,
    places: Integers,
    radii: Floats,
    slack: float,
    start: int,
    stop: int,
    inside: Floats,
) -> None:
    """The other cases within each radius on one side, plus one unless some lie on its edge."""
    line, size = side[:, 0].copy(), stop - start
    floors, ceilings = np.empty(size), np.empty(size)
    lows, highs = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for draw in range(len(places)):
        for i in range(size):
            centre, reach = line[places[draw, start + i]], radii[draw, start + i] + slack
            floors[i], ceilings[i], lows[i], highs[i] = centre - reach, centre + reach, 0, 0
        # Many bisections advance together, since each step of one must wait for its last.
        for first in range(0, size, SEARCHES):
            width = len(line)
            while width > 1:
                half = width // 2
                below, above = line[half - 1 :], line[half:]
                for i in range(np.uint32(first), np.uint32(min(first + SEARCHES, size))):
                    lows[i] += half * (below[lows[i]] < floors[i])
                    highs[i] += half * (above[highs[i]] <= ceilings[i])
                width -= half
        for i in range(start, stop):
            at, reach = places[draw, i], radii[draw, i] + slack
            centre, low, high = line[at], int(lows[i - start]), int(highs[i - start])
            count = before[high + 1] - before[low]
            widest = max(centre - side[low, 0], side[high, 0] - centre)
            if side.shape[1] > 1:
                count, widest = 0.0, 0.0
                for j in range(low, high + 1):
                    distance = 0.0
                    for c in range(side.shape[1]):
                        distance = max(distance, abs(side[j, c] - side[at, c]))
                    count += (before[j + 1] - before[j]) * (distance <= reach)
                    widest = max(widest, distance * (distance <= reach))
            inside[draw, i] = count - (widest >= reach - 2 * slack)
