"""A block's columns on the common scales from which kernels and scanned functions are built."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from kstat.adaptive.features import ReferenceSample
from kstat.arrays import Floats, Integers
from kstat.codes import stratum_means
from kstat.formula import Block
from kstat.inference.encode import block_points
from kstat.kernels.points import Points, Rows
from kstat.kernels.scaling import (
    NARROW_GAP,
    normal_scores,
    root_mean_square,
    soft_winsorised,
    standardised,
)
from kstat.masses import Masses, weighed
from kstat.runtime import parallel_map, spans

# Derived: two unequal levels are as far apart, in the square, as two standardised numbers are on
# average.
MISMATCH = 2.0
BATCH_VALUES = 2**17
# A function with no more spread than this varies by single-precision rounding alone.
FLAT = 1e-4
# More columns than this count as unrelated. Set by judgement, for time.
MOST_CORRELATED = 256
# Further rows are interpolated over steps of so much in normal scores. Set by judgement, for time.
KNOT_STEP = 1 / 8


@dataclass(frozen=True, eq=False)
class Columns:
    """Numeric columns and then nominal ones, with their ``names``.

    Without ``scale`` the numeric ones keep their relative lengths.
    """

    points: Points
    names: Sequence[str]
    scale: bool = True

    @classmethod
    def of(cls, block: Block, scale: bool = True, masses: Masses | None = None) -> "Columns":
        """The columns of a block that `has_columns`."""
        numeric = [v for v in block.variables if v.kind != "nominal"]
        names = [name for v in numeric for name in v.column_names]
        names += [v.name for v in block.variables if v.kind == "nominal"]
        return cls(block_points(block, masses), names, scale)

    @property
    def mass(self) -> Floats | None:
        """Each row's mass, under ``weights`` or ``counts``."""
        return self.points.mass

    @cached_property
    def scaled(self) -> Points:
        """The points standardised, with far values drawn in."""
        return self.points.standardised(gap=NARROW_GAP)

    @cached_property
    def tamed(self) -> Floats:
        """The numeric columns, softly winsorised."""
        return _by_column(soft_winsorised, self.scaled)

    @cached_property
    def scores(self) -> Floats:
        """The normal scores, with signs that follow from the values, for columns to be summed."""
        scores = _by_column(normal_scores, self.points)
        scores *= np.where(
            weighed(np.einsum("ij,ij->i", scores, scores), self.mass) @ scores < 0, -1, 1
        )
        return scores

    @cached_property
    def lengths(self) -> Floats:
        """The numeric columns' lengths, which are equal unless their own units are to count."""
        if self.scale or self.scaled.spread is None:
            return np.ones(self.points.width)
        spreads = self.scaled.spread / self.scaled.spread.max()
        return np.asarray(spreads / np.sqrt(np.mean(spreads**2)))

    @cached_property
    def sample(self) -> ReferenceSample:
        """The tamed points, and the rows on which kernels are fitted to them."""
        numeric = (np.ascontiguousarray(self.tamed),) if self.points.numeric else ()
        # Rows are sampled by their distance from a centre, so the columns' order plays no part.
        centre = np.zeros(self.points.width)
        points = replace(self.points, numeric=numeric, centre=centre, spread=1 / self.lengths)
        return ReferenceSample(points)

    @cached_property
    def dimension(self) -> float:
        """The number of columns, less what they repeat: (Σ√λ)²/Σλ of the numbers' correlations."""
        width, count = self.points.width, len(self.names)
        if not 1 < width <= min(self.points.cases / 4, MOST_CORRELATED):
            return count
        spectrum = np.linalg.svdvals(self.tamed[self.sample.rows])
        return count - width + float(spectrum.sum() ** 2 / max(spectrum @ spectrum, 1e-9))

    def waves(self, half_periods: range, some: Rows = slice(None)) -> Iterator[Floats]:
        """cos(kπu) for each k, with u the ranks of some numeric columns, from 0 to 1."""
        angles = self._angles[:, some]
        return (np.cos(count * angles) for count in half_periods)

    @cached_property
    def _angles(self) -> Floats:
        return np.asarray(np.pi * ndtr(self.scores.astype(np.float32)))


@dataclass(frozen=True, eq=False)
class FurtherColumns(Columns):
    """Other rows of some columns, on those columns' scales.

    For each numeric column, ``knots`` has three rows: some values, their scores, and them tamed.
    """

    knots: Sequence[Floats] = ()

    @classmethod
    def like(cls, columns: Columns, values: Floats, repeats: int) -> "FurtherColumns":
        """As yet without rows. Of the ``values``, those that have so many ``repeats`` are exact."""
        knots = []
        for own, scores, tamed in zip(values, columns.scores.T, columns.tamed.T, strict=True):
            _, rows, counts = np.unique(own, return_index=True, return_counts=True)
            is_step = np.diff(scores[rows] // KNOT_STEP, prepend=np.inf, append=np.inf) != 0
            rows = rows[is_step[:-1] | is_step[1:] | (counts >= repeats)]
            knots.append(np.array([own[rows], scores[rows], tamed[rows]]))
        return cls(Points(0), columns.names, knots=knots)

    @cached_property
    def scores(self) -> Floats:
        return self._interpolated(1)

    @cached_property
    def tamed(self) -> Floats:
        return self._interpolated(2)

    def _interpolated(self, at: int) -> Floats:
        columns = zip(self.points.coordinates, self.knots, strict=True)
        values = [np.interp(column, knots[0], knots[at]) for column, knots in columns]
        return np.reshape(values, (-1, self.points.n)).T


def distance_of(scores: Floats) -> Floats:
    """The distance of standardised values from 0, rounded off near it."""
    return np.asarray(np.sqrt(np.square(scores) + 0.25))


def spread_of(scores: Floats, mass: Floats | None = None) -> Floats:
    """That distance, standardised."""
    return standardised(distance_of(scores), flat=FLAT, mass=mass)


def standard_functions(
    make: Callable[[slice], Iterable[Floats]],
    shape: tuple[int, int, int],
    mass: Floats | None,
    strata: Integers | None = None,
    breadth: int = 1,
    units: Floats | None = None,
    counts: Integers | None = None,
) -> tuple[Floats, Floats]:
    """Functions of columns, standardised within any strata, in single precision; and their units.

    The ``shape`` counts the functions, the columns and the rows. ``make`` yields each function of
    a few columns, which are then still in the cache; it reads ``breadth`` values for each. In the
    result all columns of the first function come first.

    A function's units are its mean in each stratum, and last its scale. They may be given.
    A stratum's mean heeds only the ``counts``, for the reason given in `hsic.alignment`.
    """
    out, layers = np.empty(shape, np.float32), 1 if strata is None else int(strata.max()) + 1
    found = np.empty((*shape[:2], layers + 1), np.float32) if units is None else units
    cases = None if counts is None else counts * 1.0

    def fill(some: slice) -> None:
        for place, own, values in zip(out[:, some], found[:, some], make(some), strict=True):
            place[:], means = values.T, own[:, :-1]
            if units is None and strata is None:
                means[:, 0] = np.average(place, 1, mass)
            elif units is None and strata is not None:
                means[:] = stratum_means(place.T, strata, cases).T
            place -= means if strata is None else means.take(strata, axis=1)
            if units is None:
                spread = root_mean_square(place, 1, mass)
                own[:, -1] = 1 / np.where(spread > FLAT, spread, np.inf)
            place *= own[:, -1:]

    _by_batch(fill, shape[1], shape[2] * breadth)
    return out.reshape(-1, shape[2]).T, found


def _by_column(transform: Callable[[Floats, Floats | None], Floats], points: Points) -> Floats:
    out = points.take(slice(None)).coordinates

    def fill(some: slice) -> None:
        out[some] = transform(out[some], points.mass)

    _by_batch(fill, points.width, points.n)
    return out.T


def _by_batch(work: Callable[[slice], None], width: int, n: int) -> None:
    list(parallel_map(work, spans(width, max(1, BATCH_VALUES // n)), "Columns"))
