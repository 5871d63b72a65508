"""Resampling of rows that form a series."""

from functools import partial

import numpy as np
from scipy import fft

from kstat.arrays import Floats, Integers
from kstat.nulls.permutations import Permutations, grid_of

# The share of the statistic's variance that the cuts of a series may destroy.
SHIFT_LOSS = 0.03
BLOCK_LOSS = 0.08
SHORTEST_STRETCH = 8
FEWEST_BLOCKS = 8
LONGEST_SAMPLE = 2**17
MOST_LISTED_SHIFTS = 2000


def mean_lag(x: Floats, y: Floats) -> float:
    """How far apart, on average, the rows lie whose products x_i·y_i are correlated under the null.

    ``x`` and ``y`` are centred features, in the order of time. Cutting a series every L rows loses
    about mean_lag/L of the variance of a sum of such products.
    """
    products = autocorrelation(x[:LONGEST_SAMPLE]) * autocorrelation(y[:LONGEST_SAMPLE])
    products = products[: np.argmax(np.append(products, 0) <= 0)]
    return float(np.arange(len(products)) @ products / (products.sum() - 0.5))


def autocorrelation(features: Floats) -> Floats:
    """At each lag from 0, pooled over centred features in the order of time."""
    n = len(features)
    size = fft.next_fast_len(2 * n)
    power = np.square(np.abs(fft.rfft(features, size, axis=0))).sum(axis=1)
    covariance = fft.irfft(power, size)[:n]
    return np.asarray(covariance / covariance[0]) if covariance[0] > 0 else np.eye(1, n)[0]


def stretch_length(lag: float) -> float:
    """How many rows to shift as one."""
    return max(lag / SHIFT_LOSS, SHORTEST_STRETCH)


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
    n, length = len(sequence), 2 * stretch_length(lag)

    def within_strata(orders: Integers) -> Integers:
        """Each stratum's places get its own rows, in the order in which the shift brings them."""
        if strata is not None:
            brought = orders[:, sequence]
            places = sequence[np.argsort(strata[sequence], kind="stable")]
            by_stratum = np.argsort(strata[brought], axis=1, kind="stable")
            orders[:, places] = np.take_along_axis(brought, by_stratum, axis=1)
        return orders

    if n >= 3 * length or n > min(count, MOST_LISTED_SHIFTS):
        draw = partial(shifted, sequence, length)
        return grid_of(lambda *args: within_strata(draw(*args)), n, count, rng, balance)
    every = np.empty((n, n), dtype=np.int32)
    every[:, sequence] = sequence[np.add.outer(np.arange(n), np.arange(n)) % n]
    return Permutations(every[:1], within_strata(every), np.arange(n), exhaustive=True)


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
