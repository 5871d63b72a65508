"""Resampling of rows that form a series: shifts, blocks, and signs for cosine coefficients.

The cosine coefficients (DCT-II) of a stationary series, or of a random walk, are nearly
uncorrelated however long its memory (Müller and Watson 2008), so each slow one may take a random
sign. The fast ones are turned back into a series and take signs in blocks of time, which allows for
a changing variance. A trend or a season is different, as its coefficients have fixed signs. So the
frequencies at which both sides peak take one sign together, and count as a single observation.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import fft

from kstat.arrays import Booleans, Floats, Integers
from kstat.codes import dense_codes, rows_by_code
from kstat.nulls.permutations import Permutations, grid_of

# These constants are set by judgement. The panels series-level and dependence-level check them, and
# untuned-dependence-level does so on designs that played no part.
# The share of the statistic's variance that the cuts of a series may destroy.
SHIFT_LOSS = 0.03
BLOCK_LOSS = 0.08
SHORTEST_STRETCH = 8
FEWEST_BLOCKS = 8
LONGEST_SAMPLE = 2**17
MOST_LISTED_SHIFTS = 2000
# The slow cosines are this share of all, within these bounds; there are twice as many blocks.
SLOW_SHARE, FEWEST_SLOW, MOST_SLOW = 1 / 6, 4, 64
MOST_HARMONICS = 8
# A wave leaks up to a fifth of its energy beyond its two nearest cosines, and its harmonics may go
# unseen. So the draws take the tied frequencies to be this much stronger than they are.
LEAKAGE = 1.2
# A series' two ends leave its cosines slightly correlated. That tells where one side's kernel is
# nearly diagonal in them, as a narrow kernel on time is, so all draws are made this much larger.
END_EFFECT = 1.02


def mean_lag(y: Floats, x: Floats) -> float:
    """How far apart, on average, the rows lie whose products y_i·x_i are correlated under the null.

    ``y`` and ``x`` are centred features, in the order of time. Cutting a series every L rows loses
    about mean_lag/L of the variance of a sum of such products.
    """
    of_y, of_x = (autocorrelation(side[:LONGEST_SAMPLE]) for side in (y, x))
    products = initial_positive(of_y * of_x)
    return float(np.arange(len(products)) @ products / (products.sum() - 0.5))


def initial_positive(correlations: Floats) -> Floats:
    """Those before the first that is not positive, beyond which they are mostly noise."""
    return correlations[: np.argmax(np.append(correlations, 0) <= 0)]


def autocorrelation(features: Floats) -> Floats:
    """At each lag from 0, pooled over centred features in the order of time."""
    n = len(features)
    size = fft.next_fast_len(2 * n)
    power = np.square(np.abs(fft.rfft(features, size, axis=0))).sum(axis=1)
    covariance = fft.irfft(power, size)[:n]
    return np.asarray(covariance / covariance[0]) if covariance[0] > 0 else np.eye(1, n)[0]


def shifts(
    sequence: Integers,
    strata: Integers | None,
    lag: float,
    count: int,
    rng: np.random.Generator,
    balance: float,
) -> Permutations:
    """Pairings of two series that keep each one's memory: all circular shifts, if they are few."""
    # Both sides are cut, so each gets half the cuts.
    n, length = len(sequence), 2 * max(lag / SHIFT_LOSS, SHORTEST_STRETCH)

    def within_strata(orders: Integers) -> Integers:
        """Each stratum's places get its own rows, in the order in which the shift brings them."""
        if strata is not None:
            brought = orders[:, sequence]
            places = sequence[np.argsort(strata[sequence], kind="stable")]
            by_stratum = np.argsort(strata[brought], axis=1, kind="stable")
            orders[:, places] = np.take_along_axis(brought, by_stratum, axis=1)
        return orders

    arrangements = np.inf if n >= 3 * length or n > MOST_LISTED_SHIFTS else n
    if arrangements > count:
        draw = partial(shifted, sequence, length)
        drawn = grid_of(lambda *args: within_strata(draw(*args)), n, count, rng, balance)
        return replace(drawn, arrangements=arrangements)
    every = np.empty((n, n), dtype=np.int32)
    every[:, sequence] = sequence[np.add.outer(np.arange(n), np.arange(n)) % n]
    return Permutations(every[:1], within_strata(every), np.arange(n), True, n)


def shifted(rows: Integers, length: float, count: int, rng: np.random.Generator) -> Integers:
    """``count`` orders of a series: bent into a circle, cut about every ``length`` rows, shuffled.

    With one or two cuts this is a circular shift.
    """
    n = len(rows)
    cuts = max(1, int(n / length))
    orders = np.empty((count, n), dtype=np.int32)
    for order in orders:
        starts = np.sort(rng.choice(n, cuts, replace=False))
        shuffle = rng.permutation(cuts)
        sizes = np.diff(starts, append=starts[0] + n)[shuffle]
        moves = np.repeat(starts[shuffle] - (np.cumsum(sizes) - sizes), sizes)
        order[rows] = rows[np.roll(moves + np.arange(n), rng.integers(n)) % n]
    return orders


def block_count(n: int, lag: float) -> int:
    """Into how many nearly independent blocks a series of n rows can be cut."""
    return int(n * BLOCK_LOSS / max(lag, BLOCK_LOSS * 2))


def blocks(sequence: Integers, lag: float, least: int = FEWEST_BLOCKS) -> Integers:
    """Each row's block of consecutive rows. There are ``least`` blocks or more."""
    n = len(sequence)
    codes = np.empty(n, dtype=np.intp)
    codes[sequence] = np.arange(n) * min(max(block_count(n, lag), least), n) // n
    return codes


@dataclass(frozen=True, eq=False)
class Cosines:
    """The cosine transform of each series. Its k-th row comes to hold its k-th coefficient.

    Each of the ``stacks`` holds the rows of series of one length and duration, a series to a row,
    in the order of time. ``frequency`` counts a coefficient's half-cycles in the longest duration.
    """

    stacks: tuple[Integers, ...]
    frequency: Integers

    @classmethod
    def of(cls, members: Integers, moments: Integers) -> "Cosines":
        """From each row's series and time, both numbered from 0."""
        sequence, lengths = np.lexsort((moments, members)), np.bincount(members)
        ends = np.cumsum(lengths)
        spans = moments[sequence[ends - 1]] - moments[sequence[ends - lengths]]
        durations = np.maximum(spans / np.maximum(lengths - 1, 1), 1) * lengths
        stacks, frequency = [], np.empty(len(members), dtype=np.intp)
        for places in rows_by_code(dense_codes(lengths, spans)[members[sequence]]):
            first = members[sequence[places[0]]]
            stacks.append(sequence[places].reshape(-1, lengths[first]))
            rate = durations.max() / durations[first]
            frequency[stacks[-1]] = np.rint(rate * np.arange(lengths[first]))
        return cls(tuple(stacks), frequency)

    def transform(self, values: Floats) -> Floats:
        """The coefficients of each column. Inner products between columns stay as they were."""
        out = np.empty_like(values)
        for stack in self.stacks:
            out[stack] = fft.dct(values[stack], axis=1, norm="ortho")
        return out


@dataclass(frozen=True, eq=False)
class Bands:
    """The slow cosines, the ``tied`` frequencies, and the rest as a shorter series.

    At the ``common`` frequencies all series take one sign.
    """

    cosines: Cosines
    common: Booleans
    tied: Booleans

    @property
    def slow(self) -> int:
        """The highest frequency that counts as slow."""
        return int(np.clip(SLOW_SHARE * len(self.tied), FEWEST_SLOW, MOST_SLOW))

    def transform(self, values: Floats) -> Floats:
        """An orthogonal transform of each column, into rows that fall into the `units`."""
        out = self.cosines.transform(values)
        for stack in self.cosines.stacks:
            if len(fast := self._fast(stack)):
                out[stack[:, np.sort(fast)]] = fft.idct(out[stack[:, fast]], axis=1, norm="ortho")
        return out

    def units(self) -> Integers:
        """Each transformed row's unit."""
        frequency, blocks = self.cosines.frequency, 2 * self.slow
        series, codes = np.zeros_like(frequency), 1 + blocks + frequency
        is_common, first = self.common[frequency], 1
        for stack in self.cosines.stacks:
            series[stack] = first + np.arange(len(stack))[:, None]
            first += len(stack)
            if len(fast := np.sort(self._fast(stack))):
                codes[stack[:, fast]] = 1 + np.arange(len(fast)) * blocks // len(fast)
                is_common[stack[:, fast]] = self.common[self.slow :].mean() > 0.5
        is_free = ~self.tied[frequency]
        return dense_codes(codes * is_free, series * (is_free & ~is_common))

    def _fast(self, stack: Integers) -> Integers:
        """The places of the other coefficients. The last fill the gaps, so that most stay put."""
        frequency = self.cosines.frequency[stack[0]]
        is_fast = (frequency > self.slow) & ~self.tied[frequency]
        places = np.arange(np.count_nonzero(is_fast))
        places[~is_fast[: len(places)]] = np.flatnonzero(is_fast[len(places) :]) + len(places)
        return places


def harmonics(periods: Integers, count: int) -> Floats:
    """The frequencies of each period's first harmonics, in a series of ``count`` times."""
    return np.outer(2 * count / periods, np.arange(1, MOST_HARMONICS + 1))
