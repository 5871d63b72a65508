"""Permutations of the rows, within strata if there are any, drawn or enumerated.

They come as a grid. One block is shuffled in a ways and the other in c ways, the first of each
being the identity, and each of the a·c pairings is one permutation. Under the null the observed
pairing is exchangeable with the rest, so the level is exact; the pairings are independent two by
two, so the Monte Carlo error is that of independent draws. The gain is that a + c shuffles and one
matrix product do the work of a·c shuffles.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, owners, rows_by_code
from kstat.runtime import require_memory, seeded_map, spans

Sampler = Callable[[int, np.random.Generator], Integers]

BATCH_VALUES = 2**19
ENUMERATED_VALUES = 10**8


@dataclass(frozen=True, eq=False)
class Permutations:
    """Pairing (i, j) puts the rows ``left[i]`` of one block beside ``right[j]`` of the other.

    ``cells`` lists the pairings in use, as i·c + j, the observed one first. Where the distinct
    ``arrangements`` could be listed if more draws were asked for, their number is given.
    """

    left: Integers
    right: Integers
    cells: Integers
    exhaustive: bool = False
    arrangements: float = math.inf

    def __len__(self) -> int:
        return len(self.cells)

    def select(self, grid: NDArray[Any]) -> Floats:
        """From values on the a by c grid, those in use: the observed one, then the draws."""
        return np.asarray(grid.reshape(-1, *grid.shape[2:])[self.cells])

    def batches(self) -> list[slice]:
        """Spans of the pairings whose ``orders`` are small enough to hold."""
        return spans(len(self), max(1, BATCH_VALUES // self.left.shape[1]))

    def orders(self, batch: slice) -> Integers:
        """Some pairings as orders of the right block's rows, against the left block unmoved."""
        i, j = np.divmod(self.cells[batch], len(self.right))
        out = np.empty((len(i), self.left.shape[1]), dtype=self.left.dtype)
        np.put_along_axis(out, self.left[i], self.right[j], axis=1)
        return out


def no_permutations(n: int) -> Permutations:
    """The observed pairing alone."""
    identity = np.arange(n, dtype=np.int32)[None]
    return Permutations(identity, identity, np.zeros(1, dtype=np.intp))


def permutations(
    n: int,
    count: int,
    rng: np.random.Generator,
    *,
    strata: Integers | None = None,
    classes: tuple[Integers | None, Integers | None] = (None, None),
    balance: float = 1.0,
) -> Permutations:
    """``count`` random permutations, or all distinct ones if there are no more than that.

    ``classes`` marks the identical rows of the left and the right block, where known. ``balance``
    is the cost of shuffling the left block over that of the right.
    """
    identity = np.arange(n, dtype=np.int32)[None]
    within = np.zeros(n, dtype=np.intp) if strata is None else strata
    known = [
        (_log_arrangements(c, within), side, c) for side, c in enumerate(classes) if c is not None
    ]
    if strata is not None or n <= 12:
        known.append((_log_arrangements(identity[0], within), 2, identity[0]))
    arrangements = math.inf
    if known:
        log_size, side, codes = min(known, key=lambda entry: entry[:2])
        if log_size <= math.log(ENUMERATED_VALUES / n) + 1e-9:
            arrangements = round(math.exp(log_size))
        if arrangements <= count:
            every = _enumerate(codes, within)
            left, right = (identity, every) if side else (every, identity)
            return Permutations(left, right, np.arange(len(every)), True, arrangements)
    drawn = grid_of(partial(shuffles, n, strata), n, count, rng, balance)
    return replace(drawn, arrangements=arrangements)


def grid_of(
    draw: Sampler, n: int, count: int, rng: np.random.Generator, balance: float = 1.0
) -> Permutations:
    """``count`` pairings of orders that ``draw`` makes."""
    a = int(np.clip(round(math.sqrt((count + 1) / balance)), 1, count + 1))
    c = math.ceil((count + 1) / a)
    require_memory(
        4 * n * (a + c),
        f"{count:,} permutations of {n:,} rows",
        'lower n_resamples, or leave null="auto"',
    )
    orders = np.empty((a + c - 1, n), dtype=np.int32)
    batches = spans(len(orders), max(1, BATCH_VALUES // n))

    def fill(batch: slice, stream: np.random.Generator) -> None:
        orders[batch] = draw(batch.stop - batch.start, stream)

    list(seeded_map(fill, batches, rng, "Shuffling"))
    # The identity stands between the two sides, so that both are views of one array.
    orders[a - 1] = np.arange(n)
    # The cells left over are dropped at random, which keeps the observed one exchangeable.
    dropped = 1 + rng.choice(a * c - 1, a * c - 1 - count, replace=False)
    return Permutations(orders[a - 1 :: -1], orders[a - 1 :], np.delete(np.arange(a * c), dropped))


def shuffles(n: int, strata: Integers | None, count: int, rng: np.random.Generator) -> Integers:
    """``count`` uniformly random orders, each row staying in its stratum."""
    orders = np.tile(np.arange(n), (count, 1))
    if strata is None:
        return rng.permuted(orders, axis=1, out=orders)
    orders[:, np.argsort(strata, kind="stable")] = np.argsort(strata + rng.random(orders.shape) / 2)
    return orders


def _log_arrangements(classes: Integers, strata: Integers) -> float:
    cells = np.unique(strata * (int(classes.max()) + 1) + classes, return_counts=True)[1]
    return float(gammaln(np.bincount(strata) + 1).sum() - gammaln(cells + 1).sum())


def _enumerate(classes: Integers, strata: Integers) -> Integers:
    """Every distinct arrangement of the classes within strata, the identity first."""
    orders = np.arange(len(classes), dtype=np.int32)[None]
    for rows in rows_by_code(strata):
        _, codes, sizes = np.unique(classes[rows], return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            continue
        sources = rows[np.argsort(codes, kind="stable")].astype(np.int32)
        moves, repeats = _interleavings(sources, sizes), len(orders)
        orders = np.repeat(orders, len(moves), axis=0)
        orders[:, sources] = np.tile(moves, (repeats, 1))
    return orders


def _interleavings(sources: Integers, sizes: Integers) -> Integers:
    """A row for each way to merge runs of these sizes in their order, the first as they stand.

    They are the leaves of a tree, in which each step takes the next source of an unfinished run.
    """
    ends = np.cumsum(sizes, dtype=np.int32)
    heads, steps = (ends - sizes).astype(np.int32)[None], []
    for _ in sources:
        parents, runs = np.divmod(np.flatnonzero(heads < ends), len(sizes))
        heads, taken = heads.take(parents, axis=0), np.arange(len(runs)) * len(sizes) + runs
        steps.append((parents.astype(np.int32), sources[heads.take(taken)]))
        heads.ravel()[taken] += 1
    merged = np.empty((len(sources), len(heads)), np.int32)
    nodes: Integers = np.arange(len(heads))
    for place in merged[::-1]:
        parents, picked = steps.pop()
        place[:], nodes = picked.take(nodes), parents.take(nodes)
    return merged.T


@dataclass(frozen=True, eq=False)
class WholeClusters:
    """Clusters of one size in one stratum are exchangeable, if a side is constant within them.

    ``classes`` numbers each cluster's size and stratum, and ``values`` its value on that ``side``.
    """

    codes: Integers
    classes: Integers
    values: Integers
    side: int

    def permutations(self, count: int, rng: np.random.Generator, balance: float) -> Permutations:
        """Pairings of the rows in which each cluster meets a whole one of its class."""
        alike = (None, self.values) if self.side else (self.values, None)
        strata = self.classes if self.classes.any() else None
        drawn = permutations(
            len(self.classes), count, rng, strata=strata, classes=alike, balance=balance
        )
        return replace(drawn, left=self._rows(drawn.left), right=self._rows(drawn.right))

    def _rows(self, orders: Integers) -> Integers:
        rows, sizes = np.argsort(self.codes, kind="stable"), np.bincount(self.codes)
        starts, places = np.cumsum(sizes) - sizes, np.empty_like(rows)
        places[rows] = np.arange(len(rows)) - np.repeat(starts, sizes)
        return rows.astype(np.int32)[starts[orders][:, self.codes] + places]


def exchangeable_classes(clusters: Integers, strata: Integers | None) -> Integers | None:
    """Each cluster's class of size and stratum, unless some cluster spans two strata."""
    sizes = np.bincount(clusters)
    if strata is None:
        return dense_codes(sizes)
    homes = cluster_values(clusters, strata)
    return None if homes is None else dense_codes(sizes, homes)


def cluster_values(clusters: Integers, codes: Integers) -> Integers | None:
    """Each cluster's one code, unless the codes vary within some cluster."""
    values = owners(clusters, codes)
    return values if np.array_equal(values[clusters], codes) else None
