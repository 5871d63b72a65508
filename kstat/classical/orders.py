"""Batches of pairings of the two sides' rows, on which every classical statistic is written.

A pairing is a list of slots. Each slot joins a row of the left side to a row of the right, and
holds some number of cases, its mass. A permutation moves the right rows among the slots. A random
table has a slot for each of its cells, and moves the masses.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, owners, rows_by_code
from kstat.nulls.tables import random_tables

# The cases that each row stands for; None is one each. Floats, so that no product overflows.
Mass = Floats | None


@dataclass(eq=False)
class Orders:
    """In pairing b, slot i joins the row ``left[i]`` to the row ``sources[moves[b, i]]``.

    Each row of ``moves`` is a permutation. By default each row has one slot, of ``mass`` 1.
    """

    moves: Integers
    left: Integers | slice = field(default_factory=lambda: slice(None))
    sources: Integers | None = None
    mass: Mass = None

    def __len__(self) -> int:
        return len(self.moves)

    @cached_property
    def right(self) -> Integers:
        """Each slot's row of the right side, in each pairing."""
        return self.moves if self.sources is None else self.sources[self.moves]

    @property
    def masses(self) -> Floats:
        """The masses, spelt out."""
        return np.broadcast_to(1.0, self.moves.shape) if self.mass is None else self.mass

    def weighted(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values of the slots, times their masses."""
        return values if self.mass is None else self.mass * values

    def products(self, y: Floats, x: NDArray[Any]) -> Floats:
        """Σ xy over the cases, for a value of each row on either side."""
        return np.asarray(self.weighted(x[self.right]) @ y[self.left])

    def sums(self, codes: Integers, size: int, values: Floats | None = None) -> Floats:
        """For each code of the slots, the sum of their values over its cases, or its count."""
        weights = self.mass if values is None else self.weighted(values)
        return group_sums(codes, size, weights)

    def along(self, codes: Integers) -> tuple[Integers, Integers, Mass]:
        """The slots, sorted by a code of their right rows.

        It gives those rows, which all pairings share, and each pairing's left rows and masses.
        """
        places = np.arange(self.moves.shape[1])
        sources = places if self.sources is None else self.sources
        order = _stable_order(codes[sources])
        slots = np.take(lined_up(places, self.moves), order, axis=1)
        left = slots if isinstance(self.left, slice) else self.left[slots]
        mass = None if self.mass is None else np.take_along_axis(self.mass, slots, 1)
        return sources[order], left, mass

    def along_left(self, codes: Integers) -> tuple[Integers, Integers, Mass]:
        """The same, by a code of their left rows: those rows, the right rows and the masses."""
        rows = np.arange(len(codes))[self.left]
        order = _stable_order(codes[rows])
        return rows[order], self.right[:, order], None if self.mass is None else self.mass[:, order]


def _stable_order(codes: Integers) -> Integers:
    """A stable `argsort`, by a sort of numbers alone, which is several times quicker."""
    n = len(codes)
    return np.sort(codes.astype(np.int64) * n + np.arange(n)) % n


# From a batch of pairings to the statistic of each.
Permuted = Callable[[Orders], Floats]


class RandomTables:
    """The permutations of rows with counts, as tables between the sides' distinct rows.

    ``size`` is the number of cells in all strata. Strata of one shape are drawn together.
    """

    def __init__(self, y: Integers, x: Integers, strata: Integers, counts: Integers) -> None:
        self.strata, self.counts = strata, counts
        self.codes = dense_codes(strata, y), dense_codes(strata, x)
        self.shapes = [np.bincount(owners(codes, strata)) for codes in self.codes]
        self.size = int(self.shapes[0] @ self.shapes[1])

    @cached_property
    def _stacks(self) -> list[tuple[Integers, Integers, Integers]]:
        """For each shape: its strata's tables, and a left and a right row for each cell."""
        stacks, kinds = [], dense_codes(*self.shapes)
        firsts = [(sizes.cumsum() - sizes)[self.strata] for sizes in self.shapes]
        for rows in rows_by_code(kinds[self.strata]):
            s = dense_codes(self.strata[rows])
            i, j = ((codes - first)[rows] for codes, first in zip(self.codes, firsts, strict=True))
            table, left, right = np.zeros((3, s.max() + 1, i.max() + 1, j.max() + 1), np.int64)
            np.add.at(table, (s, i, j), self.counts[rows])
            left[s, i, 0], right[s, 0, j] = rows, rows
            left[:], right[:] = left[:, :, :1], right[:, :1]
            stacks.append((table, left.ravel(), right.ravel()))
        return stacks

    def draw(self, count: int, rng: np.random.Generator, size: int) -> Iterator[Orders]:
        """``count`` tables, in batches of this size."""
        tables, lefts, rights = zip(*self._stacks, strict=True)
        drawn = np.hstack([random_tables(t, count, rng).reshape(count, -1) for t in tables])
        left, right = np.concatenate(lefts), np.concatenate(rights)
        for start in range(0, count, size):
            mass = drawn[start : start + size].astype(float, order="C")
            yield Orders(np.broadcast_to(np.arange(self.size), mass.shape), left, right, mass)


def unmoved(n: int, mass: Mass = None) -> Orders:
    """The batch that holds the observed pairing alone."""
    return Orders(np.arange(n)[None], mass=None if mass is None else mass[None])


def lined_up(values: NDArray[Any], places: Integers) -> NDArray[Any]:
    """For each row of a batch of places, the values with the i-th put in the i-th place."""
    lines = np.empty(places.shape, dtype=values.dtype)
    np.put_along_axis(lines, places, values[None], axis=1)
    return lines


def group_cells(labels: Integers, groups: int) -> Integers:
    """Each label's place in a flattened table, which has a row for each row of the batch."""
    return labels + groups * np.arange(len(labels))[:, None] if len(labels) > 1 else labels


def group_sums(labels: Integers, groups: int, values: Floats | None = None) -> Floats:
    """For each row of a batch of labels, the sum of ``values`` in each group, or its count."""
    if values is not None and values.size != labels.size:
        values = np.broadcast_to(values, labels.shape)
    weights = None if values is None else values.ravel()
    sums = np.bincount(group_cells(labels, groups).ravel(), weights, groups * len(labels))
    return np.asarray(sums.reshape(-1, groups), dtype=float)
