"""Regression on z for rows that lie in partitions: functions from a sample, and a fit on all rows.

What two regressions both miss shifts a test in proportion to √n, so no coefficient may be left as
the sample has it. A `Residualiser` proposes functions, and least squares needs only their sums of
products, which add up over partitions. So many rows also afford a mean for each of thousands of
small cells of z, which removes much that was too faint for the sample to show.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from kstat.arrays import Floats, Integers
from kstat.codes import indicators
from kstat.errors import KstatError
from kstat.kernels.points import Points, even_ranks
from kstat.masses import spelt_out
from kstat.regression.bases import Places, cosines
from kstat.regression.canonical import MixedTable, rescaled, winsorised
from kstat.regression.covariates import Covariates
from kstat.regression.projection import (
    DEPENDENT,
    add_by_cell,
    cbind,
    combine,
    crossprod,
    unit_length,
)
from kstat.regression.residualiser import Residualiser
from kstat.regression.selection import Encoding

# These are set by judgement, and checked by the panels of `benchmarks/partitions`.
KNOTS = 256
# The most crossed levels that get means of their own, and the most indicators beside them.
MOST_STRATA, MOST_INDICATORS = 4096, 300
# The cosines along a column whatever the sample shows.
FEWEST_COSINES = 6


@dataclass(frozen=True, eq=False)
class Warp:
    """A monotone function of one column, known on the sample and interpolated for other rows."""

    knots: Floats
    values: Floats

    @classmethod
    def of(cls, column: Floats, image: Floats) -> "Warp":
        """From the sample's values, which include the extremes, and their images."""
        distinct, rows = np.unique(column, return_index=True)
        image = image[rows]
        ends = cls(distinct[[0, -1]], image[[0, -1]])
        if np.allclose(ends(distinct), image, atol=1e-9):
            return ends
        steps = np.append(0, np.cumsum(np.abs(np.diff(image))))
        even = np.searchsorted(steps, np.linspace(0, steps[-1], KNOTS))
        kept = np.union1d(even_ranks(len(steps), KNOTS), np.append(even[:-1], len(steps) - 1))
        return cls(distinct[kept], image[kept])

    def __call__(self, column: Floats) -> Floats:
        return np.asarray(np.interp(column, self.knots, self.values))


@dataclass(frozen=True, eq=False)
class PortableFunctions:
    """Functions of z that can be evaluated on any rows, beside a mean for each stratum.

    The strata cross the factors that are ``crossed``, and the others have indicators. Each column
    has so many ``cosines`` along its warp, and a slope if it is ``plain`` too. Then come the
    functions that were ``learnt``. Only those of all these that are ``kept`` are given.
    """

    warps: list[Warp]
    plain: dict[int, Warp]
    levels: list[int]
    crossed: list[int]
    cosines: int
    learnt: tuple[tuple[Encoding, list[Callable[[Places], Floats]]], ...] = ()
    kept: Integers | slice = field(default_factory=lambda: slice(None))

    @classmethod
    def fixed(cls, z: Covariates) -> "PortableFunctions":
        """The levels and slopes of a sample, and unless z acts linearly a few cosines."""
        levels = [int(codes.max()) + 1 for codes in z.factors]
        crossed: list[int] = []
        for at in np.argsort(levels)[::-1].tolist():
            crossed += [at] * (prod(levels[k] for k in crossed) * levels[at] <= MOST_STRATA)
        if (count := sum(levels) - sum(levels[at] for at in crossed)) > MOST_INDICATORS:
            raise KstatError(
                f"beside its largest factors, {z.name} has {count:,} levels, and the limit on a "
                f"Dask DataFrame is {MOST_INDICATORS}; merge levels, or pass data.compute()"
            )
        warps, plain = [], {}
        for at, (column, image) in enumerate(zip(z.points.coordinates, z.columns.T, strict=True)):
            warps.append(Warp.of(column, image))
            if not np.allclose(unwarped := rescaled(winsorised(column)), image):
                plain[at] = Warp.of(column, unwarped)
        return cls(warps, plain, levels, crossed, 1 if z.is_linear else FEWEST_COSINES)

    def joined(self, regressions: list[Residualiser], z: Points) -> "PortableFunctions":
        """With what these have learnt on a sample, less each function that the others span."""
        every = replace(self, learnt=tuple((each.encoding, each.accepted) for each in regressions))
        gram = crossprod(unit_length(every(z, self.table(z))))
        _, pivots, rank, _ = lapack.dpstrf(gram, tol=DEPENDENT)
        return replace(every, kept=np.sort(pivots[:rank] - 1)) if rank < len(gram) else every

    @property
    def strata(self) -> int:
        """The number of strata, some of which may be empty."""
        return prod(self.levels[at] for at in self.crossed)

    def stratum(self, z: Points) -> Integers:
        """That of each of these rows."""
        strata = np.zeros(z.n, np.intp)
        for at in self.crossed:
            strata = strata * self.levels[at] + z.nominal[at]
        return strata

    def table(self, z: Points) -> MixedTable:
        """Any rows, on the scale that the learners see."""
        columns = (warp(column) for warp, column in zip(self.warps, z.coordinates, strict=True))
        return MixedTable(cbind([np.empty((z.n, 0)), *columns]), z.nominal)

    def __call__(self, z: Points, table: MixedTable) -> Floats:
        parts = [cosines(column, self.cosines) for column in table.columns.T]
        parts += [warp(z.coordinates[at]) for at, warp in self.plain.items()]
        for at in sorted(set(range(len(self.levels))) - set(self.crossed)):
            parts.append(indicators(z.nominal[at], levels=self.levels[at]))
        for encoding, functions in self.learnt:
            places = encoding(table)
            parts += [function(places) for function in functions]
        return cbind([np.empty((z.n, 0)), *parts])[:, self.kept]


@dataclass(frozen=True, eq=False)
class Fit:
    """Least squares on some functions and a mean for each cell.

    ``scatter`` holds the residuals' sums of products, and ``df`` counts the coefficients.
    """

    slopes: Floats
    means: Floats
    scatter: Floats
    df: int

    def __call__(self, functions: Floats, cells: Integers) -> Floats:
        fitted = combine(functions, self.slopes)
        fitted += self.means.take(cells, axis=1).T
        return fitted


@dataclass(frozen=True, eq=False)
class Moments:
    """For u = (functions, targets): Σ uu', and in each cell Σ u and the rows' mass."""

    gram: Floats
    totals: Floats
    sizes: Floats

    @classmethod
    def empty(cls, width: int, cells: int) -> "Moments":
        """Those of no rows."""
        return cls(np.zeros((width, width)), np.zeros((width, cells)), np.zeros(cells))

    def add(self, values: Floats, cells: Integers, mass: Floats | None) -> "Moments":
        """Take in more rows, in place."""
        rooted = values if mass is None else values * np.sqrt(mass)[:, None]
        self.gram[:] += crossprod(rooted)
        mass = spelt_out(mass, len(cells))
        add_by_cell(np.ascontiguousarray(values.T), cells, mass, self.totals)
        self.sizes[:] += np.bincount(cells, mass, len(self.sizes))
        return self

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.gram + other.gram, self.totals + other.totals, self.sizes + other.sizes)

    def merged(self, count: int) -> "Moments":
        """With so many adjacent cells as one."""
        totals = self.totals.reshape(len(self.totals), -1, count).sum(axis=2)
        return Moments(self.gram, totals, self.sizes.reshape(-1, count).sum(axis=1))

    def fit(self, targets: int) -> Fit:
        """The regression of the last so many columns on the others."""
        k, means = len(self.gram) - targets, self.totals / (self.sizes + 1e-300)
        within, lengths = self.gram - means @ self.totals.T, np.sqrt(self.gram.diagonal()[:k])
        lengths = np.where(lengths > 0, lengths, 1)[:, None]
        gram = within[:k, :k] / lengths / lengths.T + DEPENDENT * np.eye(k)
        slopes = linalg.cho_solve(linalg.cho_factor(gram), within[:k, k:] / lengths) / lengths
        scatter = within[k:, k:] - within[k:, :k] @ slopes
        return Fit(
            slopes, means[k:] - slopes.T @ means[:k], scatter, k + int((self.sizes > 0).sum())
        )
