"""Pairs of near rows, within which a conditional test permutes.

Coordinates come one *row* each, and rows of different strata are never near.
"""

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes

ROUNDS = 6
SURVEYED_ROWS, EXACT_ROWS = 1000, 10_000
# The farthest pairs make most of the error and little of the power. Those this near make none.
KEPT_SHARE, NEGLIGIBLE_GAP = 0.8, 0.05
STRATA_APART = 1e4


def near_pairs(coordinates: Floats, strata: Integers | None, ties: Floats) -> Integers:
    """Rows that are each other's nearest, then the same among the rest; one *column* a pair.

    ``ties`` are random numbers below 1, which decide among equal rows.
    """
    places = as_places(np.vstack([coordinates, 1e-6 * ties]), strata)
    free, found = np.arange(len(places)), []
    for _ in range(ROUNDS):
        nearest, own = nearest_others(places[free]), np.arange(len(free))
        first = own[(nearest[nearest] == own) & (own < nearest)]
        found.append(free[np.stack([first, nearest[first]])])
        free = np.delete(free, [first, nearest[first]])
        if len(free) < 2:
            break
    pairs = np.concatenate(found, axis=1)
    gaps = np.linalg.norm(places[pairs[0]] - places[pairs[1]], axis=1)
    is_near = gaps.argsort().argsort() < KEPT_SHARE * len(places) / 2
    return pairs[:, (is_near | (gaps < NEGLIGIBLE_GAP)) & (gaps < STRATA_APART)]


def cells_of(pairs: Integers, n: int) -> Integers:
    """A code for each pair, and one for each other row."""
    cells = np.arange(n)
    cells[pairs[1]] = pairs[0]
    return dense_codes(cells)


def sparseness(coordinates: Floats, strata: Integers | None, ties: Floats) -> float:
    """The mean variance of a coordinate between a row and the nearest in its stratum."""
    places = as_places(np.vstack([coordinates, 1e-6 * ties]), strata)
    rows = ties.argsort()[:SURVEYED_ROWS]
    gaps = np.linalg.norm(places[rows] - places[nearest_others(places, rows)], axis=1)
    gaps = gaps[gaps < STRATA_APART]
    return float(gaps @ gaps / (2 * len(coordinates) * max(len(gaps), 1)))


def as_places(coordinates: Floats, strata: Integers | None) -> Floats:
    """Points for a search, one *row* each, with the strata far apart."""
    return (coordinates if strata is None else np.vstack([coordinates, STRATA_APART * strata])).T


def nearest_others(places: Floats, rows: Integers | None = None) -> Integers:
    """For each of the places, or of these, the nearest other one."""
    from scipy.spatial import KDTree

    rows = np.arange(len(places)) if rows is None else rows
    # Among many rows one that is nearly the nearest will do, and is much quicker to find.
    slack = 0.0 if len(places) <= EXACT_ROWS else 1.0
    # Of two rows at one place, either may be listed first.
    first, second = np.asarray(KDTree(places).query(places[rows], k=2, eps=slack)[1]).T
    return np.asarray(np.where(first == rows, second, first))
