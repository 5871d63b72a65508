"""The permutations of a table of counts, in a time that does not depend on the counts.

To permute the cases of one side is to draw a contingency table with the same margins. Its cells
are drawn in turn, each from the hypergeometric law that the earlier ones leave (Patefield 1981).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kstat.arrays import Floats, Integers
from kstat.codes import dense_codes, one_row_each, stratum_means
from kstat.kernels.pca import principal_axes
from kstat.masses import mean
from kstat.runtime import checkpoint, cost, require_memory

# NumPy's hypergeometric sampler takes fewer cases than this.
LARGEST_URN = 10**9
# A drawn cell costs as much as so many values of the cost model, and a normal variate so many.
CELL_VALUES, NORMAL_VALUES = 100, 10
# The most classes of a side, and cells, that `CrossProducts` draws exactly. Set by judgement, for
# time; the panel counts-level checks the level beyond them.
MOST_CLASSES, MOST_CELLS = 64, 400
# Squares below this share of the largest are rounding error.
ROUNDING = 1e-10


def hypergeometric(
    good: Integers, bad: Integers, sample: Integers, rng: np.random.Generator
) -> Integers:
    """The good ones in a sample without replacement, from urns of any size.

    Beyond NumPy's limit it takes the binomial law with the same mean and variance, for the cell
    whose margins are least. For a rare cell that is all but the exact law.
    """
    if max(good.max(), bad.max()) < LARGEST_URN:
        return np.asarray(rng.hypergeometric(good, bad, sample))
    total = good + bad
    kind, part = np.minimum(good, bad), np.minimum(sample, total - sample)
    fewer, share = np.minimum(kind, part), np.maximum(kind, part) / np.maximum(total, 1)
    chance = 1 - (1 - share) * (total - fewer) / np.maximum(total - 1, 1)
    trials = np.minimum(np.rint(fewer * share / np.maximum(chance, 1e-300)), fewer).astype(np.int64)
    cell = rng.binomial(trials, np.minimum(fewer * share / np.maximum(trials, 1), 1))
    is_small = np.maximum(good, bad) < LARGEST_URN
    cell[is_small] = rng.hypergeometric(kind[is_small], (total - kind)[is_small], part[is_small])
    cell = np.where(part == sample, cell, kind - cell)
    return np.asarray(np.where(kind == good, cell, sample - cell))


def random_tables(table: Integers, count: int, rng: np.random.Generator) -> Integers:
    """``count`` tables with the margins of this one, or of each one of a stack.

    >>> drawn = random_tables(np.array([[10**12, 3], [5, 1]]), 2, np.random.default_rng(0))
    >>> drawn.sum(axis=1).tolist()
    [[1000000000005, 4], [1000000000005, 4]]
    """
    height, width = table.shape[-2:]
    drawn = np.empty((height, width, count, *table.shape[:-2]), dtype=np.int64)
    # The last row holds what the rows so far have left of each column.
    left = drawn[-1]
    left[:] = np.moveaxis(table.sum(axis=-2), -1, 0)[:, None]
    for i in range(height - 1):
        checkpoint()
        others = left.sum(axis=0)
        sample = drawn[i, -1]
        sample[:] = table[..., i, :].sum(axis=-1)
        for j in range(width - 1):
            others -= left[j]
            drawn[i, j] = hypergeometric(left[j], others, sample, rng)
            sample -= drawn[i, j]
        left -= drawn[i]
    return np.moveaxis(drawn, (0, 1), (-2, -1))


def cross_tables(
    y: Integers, x: Integers, counts: Integers | None, strata: Integers | None = None
) -> Integers:
    """The cases in each stratum, level of y and level of x, from the rows' codes."""
    strata = np.zeros_like(y) if strata is None else strata
    shape = tuple(int(codes.max()) + 1 for codes in (strata, y, x))
    require_memory(32 * np.prod(shape, dtype=float), "the table of counts", "merge some levels")
    tables = np.zeros(shape, dtype=np.int64)
    np.add.at(tables, (strata, y, x), 1 if counts is None else counts)
    return tables


def table_seconds(cells: int, count: int) -> float:
    """The cost model's time for ``count`` `random_tables` of so many cells."""
    return cost.seconds(values=CELL_VALUES * cells * count, tasks=4 * cells)


@dataclass(frozen=True, eq=False)
class Classes:
    """Centred ``features`` of rows with ``counts``, and each row's class of near or equal rows."""

    features: Floats
    counts: Integers
    codes: Integers
    is_exact: bool

    @classmethod
    def of(cls, features: Floats, counts: Integers, most: int) -> "Classes":
        """Each class is founded by the row farthest from those so far.

        So rare and outlying rows are the first to have classes of their own.
        """
        norms = np.vecdot(features, features)
        gaps, codes = np.full(len(norms), np.inf), np.zeros(len(norms), dtype=np.intp)
        for code in range(most):
            founder = np.argmax(gaps if code else norms)
            apart = norms - 2 * features @ features[founder] + norms[founder]
            apart[apart <= ROUNDING * norms] = 0
            codes[apart < gaps] = code
            if not np.minimum(gaps, apart, out=gaps).any():
                break
        return cls(features, counts, dense_codes(codes), not gaps.any())

    @cached_property
    def means(self) -> Floats:
        """The mean features of each class."""
        if self.is_exact:
            return self.features[one_row_each(self.codes)]
        return stratum_means(self.features, self.codes, self.counts * 1.0)

    @cached_property
    def axes(self) -> tuple[Floats, Floats]:
        """A root L of the features' scatter, and the share of each column that the classes hold."""
        values, axes = principal_axes((self.features.T * self.counts) @ self.features, ROUNDING)
        between = self.means @ (axes / np.sqrt(values))
        shares, turn = principal_axes((between.T * np.bincount(self.codes, self.counts)) @ between)
        return axes * np.sqrt(values) @ turn, np.minimum(shares, 1)


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """Σ f·g' over the cases, for centred features f of y and g of x, as the cases are permuted.

    It is exact where the sides have few distinct rows. Otherwise near rows are pooled in classes,
    whose table is drawn exactly; what varies within them is a sum of many small terms, and is drawn
    from the normal law with its exact covariance.
    """

    y: Classes
    x: Classes

    @classmethod
    def of(cls, y: Floats, x: Floats, counts: Integers) -> "CrossProducts":
        """From a row of features for each row of the table. They need not be centred."""
        sides = [side - mean(side, counts * 1.0) for side in (y, x)]
        found = [Classes.of(side, counts, MOST_CLASSES) for side in sides]
        sizes = [len(classes.means) for classes in found]
        most = MOST_CELLS // min(*sizes, int(MOST_CELLS**0.5))
        return cls(
            *(Classes.of(c.features, counts, most) if len(c.means) > most else c for c in found)
        )

    @property
    def is_exact(self) -> bool:
        """Whether each class holds equal rows."""
        return self.y.is_exact and self.x.is_exact

    @cached_property
    def _table(self) -> Integers:
        return np.asarray(cross_tables(self.y.codes, self.x.codes, self.y.counts)[0])

    @property
    def observed(self) -> Floats:
        """The products as the cases are paired."""
        if self.is_exact:
            return self._of_tables(self._table)
        return np.asarray((self.y.features.T * self.y.counts) @ self.x.features)

    def _of_tables(self, tables: Integers) -> Floats:
        table = self._table.astype(float)
        # The features are centred, so this changes nothing but the rounding error.
        departures = tables - np.outer(table.sum(axis=1), table.sum(axis=0) / table.sum())
        return np.asarray(self.y.means.T @ departures @ self.x.means)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """The products under ``count`` random permutations."""
        products = self._of_tables(random_tables(self._table, count, rng))
        if self.is_exact:
            return products
        (left, a), (right, b) = self.y.axes, self.x.axes
        spread = np.sqrt((1 - np.outer(a, b)) / (self._table.sum() - 1))
        noise = spread * rng.standard_normal((count, *spread.shape))
        return np.asarray(products + left @ noise @ right.T)

    def seconds(self, count: int) -> float:
        """The cost model's time for so many draws."""
        (p, q), (r, c) = (side.features.shape[1] for side in (self.y, self.x)), self._table.shape
        noise = 0 if self.is_exact else p * q
        return table_seconds(r * c, count) + cost.seconds(
            multiply_adds=2 * count * (p * c * (r + q) + noise * (p + q)),
            values=count * (2 * p * q + NORMAL_VALUES * noise),
        )
